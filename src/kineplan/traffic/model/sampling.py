"""Dropping and copying persons."""

import json
from collections.abc import Collection
from dataclasses import fields, replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Objects, items_of, objects
from kineplan.traffic.model.attributes import Attributes
from kineplan.traffic.model.checks import checked_plans
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.population import ActivityDetails, PersonDetails
from kineplan.traffic.model.scenario import Scenario

Details = TypeVar("Details", PersonDetails, ActivityDetails)

_VEHICLES = "vehicles"
"""The attribute in which today's MATSim lists a person's vehicle for each mode."""


def select_persons(scenario: Scenario, persons: ArrayLike) -> Scenario:
    """The scenario with just some of its persons.

    Args:
        scenario: Any scenario.
        persons: Their positions, or a flag for each. One who repeats is copied, as "7_2", "7_3" and so on.
            A copy has vehicles of her own.
    """
    plans = checked_plans(scenario)
    old = scenario.population
    chosen = np.asarray(persons)
    if chosen.dtype == np.bool_:
        chosen = np.flatnonzero(chosen)
    if len(chosen) == 0 or chosen.min() < 0 or chosen.max() >= len(old):
        raise InputError(f"Choose at least one person, by positions from 0 to {len(old) - 1}.")
    first, activities = items_of(old.first, chosen)
    old_ids = old.ids[chosen]
    ids = objects(unique_ids(old_ids))
    population = replace(
        old,
        ids=ids,
        group=old.group[chosen],
        first=first,
        kind=old.kind[activities],
        link=old.link[activities],
        x=old.x[activities],
        y=old.y[activities],
        person_details=_as_copies(_rows(old.person_details, chosen), old_ids, ids),
        activity_details=_rows(old.activity_details, activities),
    )
    legs = plans.legs.of_trips(activities)
    person = population.person[legs.origin]
    vehicle = legs.vehicle.copy()
    for leg in np.flatnonzero((vehicle != "") & (ids != old_ids)[person]):
        vehicle[leg] = copied_vehicle(vehicle[leg], old_ids[person[leg]], ids[person[leg]])
    plans = Plans(plans.end_time[activities], plans.duration[activities], replace(legs, vehicle=vehicle))
    return replace(scenario, population=population, plans=plans)


def unique_ids(ids: Collection[str] | Objects) -> list[str]:
    """`ids`, with "_2", "_3" and so on after those that repeat."""
    copies: dict[str, int] = {}
    taken = set(ids)
    result = []
    for original in ids:
        copy = copies.get(original, 0) + 1
        while copy > 1 and f"{original}_{copy}" in taken:
            copy += 1
        copies[original] = copy
        result.append(f"{original}_{copy}" if copy > 1 else original)
    return result


def copied_vehicle(vehicle: str, person: str, copy: str) -> str:
    """The id of the vehicle that a `copy` has where `person` has `vehicle`: "7_bike" becomes "7_2_bike"."""
    if vehicle.startswith(person):
        return copy + vehicle.removeprefix(person)
    return f"{vehicle}_{copy}"


def listed_vehicles(attributes: Attributes, name: str = _VEHICLES) -> dict[str, str]:
    """A person's vehicle for each mode, where her attribute of that name lists them."""
    if not attributes.get(name):
        return {}
    try:
        return {mode: str(vehicle) for mode, vehicle in json.loads(attributes.get(name)).items()}
    except (ValueError, AttributeError):  # The attribute is then something else, such as a number of cars.
        return {}


def _rows(details: Details, rows: np.ndarray) -> Details:
    return replace(details, **{field.name: getattr(details, field.name)[rows] for field in fields(details)})


def _as_copies(details: PersonDetails, old_ids: Objects, ids: Objects) -> PersonDetails:
    attributes = details.attributes.copy()
    for person in np.flatnonzero(ids != old_ids):
        if vehicles := listed_vehicles(attributes[person]):
            own = {
                mode: copied_vehicle(each, old_ids[person], ids[person]) for mode, each in vehicles.items()
            }
            attributes[person] = attributes[person].with_value(_VEHICLES, json.dumps(own))
    original_id = np.where((ids != old_ids) & (details.original_id == ""), old_ids, details.original_id)
    return replace(details, attributes=attributes, original_id=original_id)
