"""MATSim's vehicles file, versions 1 and 2, and which type of vehicle each leg drives."""

from dataclasses import replace
from math import inf, isfinite
from pathlib import Path
from typing import Any, get_args
from xml.etree.ElementTree import Element

import numpy as np

from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.attributes import other_attributes, used
from kineplan.traffic.formats.matsim.config import Config
from kineplan.traffic.formats.problems import Place, Problems
from kineplan.traffic.model.own_vehicles import vehicle_type
from kineplan.traffic.model.parameters import VehicleSource
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.vehicles import Fleet, VehicleType

MOST_PLACES = 2**30


def read_fleet(path: Path, problems: Problems) -> Fleet:
    types: list[VehicleType] = []
    wanted: list[tuple[str, str, str]] = []
    for element in xmlfile.stream(path, ["vehicleDefinitions"], ["vehicleType", "vehicle"])[1]:
        if element.tag == "vehicleType":
            types.append(_vehicle_type(path, element, problems))
        else:
            wanted.append((element.get("id", ""), element.get("type", ""), element.get(xmlfile.LINE, "")))
    numbers = {each.name: number for number, each in enumerate(types)}
    for name, kind, line in wanted:
        if kind not in numbers:
            cause = f"vehicle {name!r} has the unknown type {kind!r}. Correct it, or add the type."
            problems.fault(f"{path}, line {line}: {cause}", (path, "type"))
    return Fleet(tuple(types), {name: numbers[kind] for name, kind, _ in wanted if kind in numbers})


def _vehicle_type(path: Path, element: Element, problems: Problems) -> VehicleType:
    """Version 2 has some values in other places than version 1. Either is taken."""
    name = element.get("id", "")
    attributes = other_attributes(element, used())

    def given(tag: str, attribute: str) -> str:
        return next(element.iter(tag), Element(tag)).get(attribute, "")

    def number(what: str, text: str, default: float, *, positive: bool = False) -> float:
        value = xmlfile.number(text.replace("INF", "inf")) if text.strip() else default
        if (value > 0 if positive else value >= 0) and (isfinite(value) or default == inf):
            return value
        wanted = "a number above 0" if positive else "a number of 0 or more"
        problems.fault(
            f"{xmlfile.place(path, element)}: type {name!r} has the {what} {text!r}. Give {wanted}."
        )
        return default

    seats = given("seats", "persons") or given("capacity", "seats")
    standing = given("standingRoom", "persons") or given("capacity", "standingRoomInPersons")
    boarding = given("accessTime", "secondsPerPerson") or attributes.get("accessTimeInSecondsPerPerson")
    alighting = given("egressTime", "secondsPerPerson") or attributes.get("egressTimeInSecondsPerPerson")
    doors = given("doorOperation", "mode") or attributes.get("doorOperationMode")
    places = number("seats", seats, 0 if standing else 4) + number("standing room", standing, 0)
    return VehicleType(
        name=name,
        car_units=number("passenger car equivalents", given("passengerCarEquivalents", "pce"), 1.0),
        top_speed=number("maximum velocity", given("maximumVelocity", "meterPerSecond"), inf, positive=True),
        flow_efficiency=number(
            "flow efficiency", given("flowEfficiencyFactor", "factor"), 1.0, positive=True
        ),
        places=int(min(places, MOST_PLACES)),
        boarding_seconds=number("access time", boarding, 1.0),
        alighting_seconds=number("egress time", alighting, 1.0),
        parallel_doors=doors.strip().lower() == "parallel",
    )


def private_fleet(config: Config, problems: Problems) -> Fleet:
    """The vehicles that persons drive. Its first type is the standard car."""
    if vehicle_source(config) == "defaultVehicle":
        return Fleet((VehicleType(),))
    fleet = read_fleet(config["vehicles"].needed_file("vehiclesFile"), problems)
    return Fleet((VehicleType(), *fleet.types), {name: kind + 1 for name, kind in fleet.vehicles.items()})


def vehicle_source(config: Config) -> VehicleSource:
    source: Any = config["qsim"].choice("vehiclesSource", get_args(VehicleSource))
    return source


def with_vehicle_types(
    config: Config, scenario: Scenario, legs: Legs, drives: np.ndarray, place: Place
) -> Legs:
    """`legs` with the type of vehicle for each that `drives`, by the config's `vehiclesSource`."""
    if scenario.trip_rules.vehicle_source == "defaultVehicle":
        return legs
    types = legs.vehicle_type.copy()
    which = np.flatnonzero(drives)
    persons = scenario.population.person[legs.origin[which]]
    for leg, person in zip(which.tolist(), persons.tolist(), strict=True):
        found = vehicle_type(scenario, person, legs.modes[legs.mode[leg]], legs.vehicle[leg])
        if isinstance(found, str):
            file = config["vehicles"].file("vehiclesFile")
            config["vehicles"].problems.fault(
                f"{place(leg)} needs {found}, which {file} lacks. Add it.", "vehicle"
            )
        else:
            types[leg] = found
    return replace(legs, vehicle_type=types)
