"""The main mode of each trip, and the vehicle of each leg."""

import numpy as np

from kineplan.traffic.base.arrays import Objects, Offsets, objects
from kineplan.traffic.base.frozen import once_each
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.runs import NO_RUN
from kineplan.traffic.records.day_record import DayRecord

_RANKS = {"walk": 0, "bike": 1, "ride": 3, "car": 4, "pt": 5}
"""A trip's main mode is its highest. A mode that is not listed has rank 2."""


def plain_modes(modes: tuple[str, ...]) -> list[str]:
    """With "walk" for each kind of walk."""
    return ["walk" if mode.endswith("_walk") else mode for mode in modes]


def main_legs(legs: Legs) -> Offsets:
    """For each trip that has legs, that of its main mode. Of legs that rank the same, the first counts."""
    rank = np.array([_RANKS.get(name, 2) for name in plain_modes(legs.modes)])[legs.mode]
    return np.lexsort([-rank, legs.origin])[legs.first[:-1][np.diff(legs.first) > 0]]


@once_each
def main_modes(day: DayRecord) -> Objects:
    """By trip."""
    legs = day.plans.legs
    return objects(plain_modes(legs.modes))[legs.mode[main_legs(legs)]]


def mode_shares(day: DayRecord) -> dict[str, float]:
    """The share of all planned trips that each main mode has."""
    modes = main_modes(day)
    counts = {name: int((modes == name).sum()) for name in sorted(set(plain_modes(day.plans.legs.modes)))}
    return {name: count / len(modes) for name, count in counts.items() if count}


def run_vehicles(day: DayRecord) -> Objects:
    """The id of each transit run's vehicle. One that the timetable does not name is named after its run."""
    timetable = day.scenario.timetable
    if timetable is None:
        return objects([])
    named = timetable.departure_vehicle[day.transit.table.runs["departure"]]
    return objects(name or f"transit_{run}" for run, name in enumerate(named))


@once_each
def leg_vehicles(day: DayRecord) -> Objects:
    """The id of each leg's vehicle; empty if it has none. Where a route names none, it is as in MATSim."""
    legs = day.plans.legs
    suffix = objects(["", *(f"_{mode}" for mode in legs.modes[1:])])
    vehicles = np.where(legs.driven, legs.vehicle, "")
    unnamed = legs.driven & (vehicles == "")
    vehicles[unnamed] = day.scenario.population.ids[day.leg_person[unnamed]] + suffix[legs.mode[unnamed]]
    on_board = day.transit.run != NO_RUN
    vehicles[on_board] = run_vehicles(day)[day.transit.run[on_board]]
    return vehicles
