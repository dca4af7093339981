"""What a traveller is free to change: which departures, how far, and which part of each route."""

from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Flags, Floats, Indices
from kineplan.traffic.model.plans import NO_STAGE, Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.times import Deadlines, deadlines, stage_deadlines
from kineplan.traffic.records.day_record import DayRecord
from kineplan.traffic.scoring.rules import scoring_rules
from kineplan.traffic.scoring.utility import DAY


class Bounds(NamedTuple):
    earliest: Floats
    """By activity, for its end. Where this is NaN, the end stays as given."""
    latest: Floats
    given: Floats
    last: Indices
    """By person, the last activity that she can get to."""
    day_ends: float
    driven: Indices
    """By leg, the step of its route after which it may change: 0, unless the day is under way."""


def bounds_round(day: DayRecord, max_shift: float = np.inf) -> Bounds:
    """Bound each departure to `max_shift` seconds round its end time, or else its time on `day`."""
    scenario = day.scenario
    settings = scenario.settings
    ends = deadlines(scenario, scenario.plans)
    by_end_time = np.isfinite(ends.end_time) & ~np.isfinite(ends.duration)
    given = np.where(by_end_time, ends.end_time, day.departure)
    given = np.nan_to_num(given, nan=min(settings.end_time, DAY))
    movable = _held_by_scoring(scenario) & ~_rides_transit(scenario, day.plans) & (max_shift > 0)
    earliest = np.where(movable, np.maximum(np.ceil(given - max_shift), max(0, settings.start_time)), np.nan)
    return Bounds(
        earliest=earliest,
        latest=np.maximum(np.floor(given + max_shift), earliest),
        given=given,
        last=_last_activities(scenario, ends),
        day_ends=float(settings.end_time),
        driven=np.zeros(len(day.plans.legs), np.int32),
    )


def _held_by_scoring(scenario: Scenario) -> Flags:
    """By activity, whether the scoring has a best time for its end. Otherwise that would drift off.

    It has if two scored activities pull against each other, or if one has a time of day to begin or end by.
    """
    people = scenario.population
    origin, destination = people.trips
    by_kind = scoring_rules(scenario).activities
    group = people.group[people.person[origin]]
    left = by_kind[group, people.kind[origin]]
    reached = by_kind[group, people.kind[destination]]
    held = left["scored"] & reached["scored"] & (left["scale"] > 0)
    held |= left["scored"] & (np.isfinite(left["closing"]) | np.isfinite(left["earliest_end"]))
    held |= reached["scored"] & (np.isfinite(reached["opening"]) | np.isfinite(reached["latest_start"]))
    by_activity = np.zeros(len(people.kind), np.bool_)
    by_activity[origin] = held
    return by_activity


def _rides_transit(scenario: Scenario, plans: Plans) -> Flags:
    """By activity, whether its person has a bus or a train to catch that day.

    Moving any trip could miss it.
    """
    people = scenario.population
    legs = plans.legs
    changes_vehicle = np.array([*(kind == "pt interaction" for kind in legs.stage_kinds), False])
    rides = legs.by_modes(scenario.settings.transit_modes) | changes_vehicle[legs.stage["kind"]]
    return np.isin(people.person, people.person[legs.origin[rides]])


def _last_activities(scenario: Scenario, ends: Deadlines) -> Indices:
    """Each person's first activity that never ends, or whose trip halts for good at a stage activity."""
    people = scenario.population
    legs = scenario.plans.legs
    endless = np.minimum(*ends) == np.inf
    halts = (legs.stage["kind"] != NO_STAGE) & (
        np.minimum(*stage_deadlines(scenario, scenario.plans)) == np.inf
    )
    endless[legs.origin[halts]] = True
    first = people.first[:-1]
    candidates = np.append(np.flatnonzero(endless), len(endless))
    last = np.where(np.diff(people.first) > 0, candidates[np.searchsorted(candidates, first)], first)
    return last.astype(np.int32)
