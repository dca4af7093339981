"""What copies of persons need in a scenario's other files: vehicles and attributes of their own."""

from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

import numpy as np

from kineplan.traffic.formats import xmlfile
from kineplan.traffic.model.sampling import copied_vehicle, listed_vehicles
from kineplan.traffic.model.scenario import Scenario

Copies = dict[str, list[str]]
"""By id, the ids of its copies."""


def person_copies(scenario: Scenario) -> Copies:
    people = scenario.population
    copies = defaultdict(list)
    for person in np.flatnonzero(people.person_details.original_id != ""):
        copies[people.person_details.original_id[person]].append(people.ids[person])
    return copies


def vehicle_copies(as_read: Scenario, persons: Copies) -> Copies:
    """For every id by which MATSim may look for a vehicle of these persons."""
    people = as_read.population
    legs = as_read.plans.legs
    copies: Copies = {}
    for person, name in enumerate(people.ids):
        if name in persons:
            own_legs = slice(*legs.first[people.first[person : person + 2]])
            vehicles = {name, *(f"{name}_{mode}" for mode in legs.modes), *legs.vehicle[own_legs]}
            vehicles.update(listed_vehicles(people.person_details.attributes[person]).values())
            copies |= {
                each: [copied_vehicle(each, name, copy) for copy in persons[name]] for each in vehicles
            }
    return copies


def with_copies(path: Path, tag: str, copies: Copies) -> Iterator[str]:
    """The text of a file, with each element of this tag followed by its copies."""
    from lxml import etree

    tree = xmlfile.whole(path)
    elements = list(tree.iter(f"{{*}}{tag}"))
    present = {element.get("id") for element in elements}
    for element in elements:
        for name in reversed(copies.get(element.get("id"), [])):
            if name not in present:
                element.addnext(deepcopy(element))
                element.getnext().set("id", name)
    yield xmlfile.DECLARATION + etree.tostring(tree, encoding="unicode") + "\n"
