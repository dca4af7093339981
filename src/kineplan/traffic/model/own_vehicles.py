"""Which vehicle a person drives, by the config's `vehiclesSource`."""

from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Indices, Objects, objects
from kineplan.traffic.base.frozen import frozen, once_each
from kineplan.traffic.model.sampling import listed_vehicles
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.vehicles import STANDARD_CAR

NO_VEHICLE = -1


class OwnVehicles(NamedTuple):
    """By person, her vehicle for one mode."""

    kind: Indices
    """Its position in the scenario's `vehicle_types`, or `NO_VEHICLE`."""
    id: Objects
    """Empty if no route names it."""


def vehicle_type(scenario: Scenario, person: int, mode: str, named: str = "") -> int | str:
    """The type of a person's vehicle for a mode, or words for what the vehicles file lacks.

    Args:
        scenario: Its `trip_rules` say where vehicles come from.
        person: Her position in the population.
        mode: A main mode.
        named: The id of the vehicle, if a route names one.
    """
    rules = scenario.trip_rules
    people = scenario.population
    attributes = people.person_details.attributes[person]
    if rules.vehicle_source == "defaultVehicle":
        return STANDARD_CAR
    if rules.vehicle_source == "modeVehicleTypesFromVehiclesData":
        name = listed_vehicles(attributes, "vehicleTypes").get(mode, mode)
        numbers = (n for n, each in enumerate(scenario.vehicle_types) if n and each.name == name)
        return max(numbers, default=f"the vehicle type {name!r}")
    own_id = people.ids[person]
    named = named or listed_vehicles(attributes).get(mode, "")
    names = [named] if named else [f"{own_id}_{mode}", own_id]
    if original := people.person_details.original_id[person]:  # A copy has the vehicles of her original.
        names = [name.replace(own_id, original, 1) for name in names]
    return next(
        (rules.vehicles[name] for name in names if name in rules.vehicles), f"the vehicle {names[-1]!r}"
    )


def own_vehicles(scenario: Scenario, mode: str) -> OwnVehicles:
    """Everyone's vehicle for a main mode. One who drives by it in her given plan keeps that vehicle."""
    known = _by_mode(scenario)
    if mode not in known:
        known[mode] = frozen(_find(scenario, mode))
    return known[mode]


@once_each
def _by_mode(scenario: Scenario) -> dict[str, OwnVehicles]:
    return {}


def _find(scenario: Scenario, mode: str) -> OwnVehicles:
    people = scenario.population
    legs = scenario.plans.legs
    vehicles = OwnVehicles(np.full(len(people), STANDARD_CAR, np.int32), objects("", len(people)))
    if scenario.trip_rules.vehicle_source != "defaultVehicle":
        found = (vehicle_type(scenario, person, mode) for person in range(len(people)))
        vehicles.kind[:] = [NO_VEHICLE if isinstance(each, str) else each for each in found]
    own = np.flatnonzero(legs.by_modes([mode]))
    person = people.person[legs.origin[own]]
    vehicles.kind[person] = legs.vehicle_type[own]
    vehicles.id[person] = legs.vehicle[own]
    return vehicles
