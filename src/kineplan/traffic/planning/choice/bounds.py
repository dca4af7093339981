"""What a traveller is free to change: which departures, how far, and which part of each route."""

from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Flags, Floats, Indices
from kineplan.traffic.model.choices import may_move_times
from kineplan.traffic.model.plans import NO_STAGE
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.times import deadlines, stage_deadlines
from kineplan.traffic.planning.choice.preferred_times import (
    PreferredTimes,
    free_times_round,
    has_time_of_day,
    lasts_several_days,
    preferred_times,
)
from kineplan.traffic.records.day_record import DayRecord
from kineplan.traffic.scoring.rules import scoring_rules
from kineplan.traffic.scoring.utility import DAY


class Bounds(NamedTuple):
    earliest: Floats
    """By activity, for its end. Where this is NaN, the end stays as given."""
    latest: Floats
    given: Floats
    preferred: PreferredTimes
    last: Indices
    """By person, the last activity that she can get to."""
    day_ends: float
    driven: Indices
    """By leg, the step of its route after which it may change. It is empty unless the day is under way."""


def bounds_round(day: DayRecord, max_shift: float = np.inf, *, free_times: bool = False) -> Bounds:
    """Bound each departure round its end time, or else its time on `day`.

    Args:
        day: The given day.
        max_shift: How many seconds a departure may move.
        free_times: Whether the scoring alone says what a time is worth. If not, see `preferred_times`.
    """
    scenario = day.scenario
    settings = scenario.settings
    given = scheduled_ends(day)
    last = _last_activities(scenario)
    people = scenario.population
    movable = people.has_trip & may_move_times(scenario)[people.person] & (max_shift > 0)
    movable &= ~_has_unknown_timetable(scenario)
    earliest = np.maximum(np.ceil(given - max_shift), max(0, settings.start_time))
    latest = np.floor(given + max_shift)
    if free_times:
        preferred = free_times_round(given)
        movable &= _has_best_time(scenario)
    else:
        preferred = preferred_times(scenario, given, last)
        keeps_its_day = lasts_several_days(scenario)
        midnight = preferred.time // DAY * DAY
        earliest = np.where(keeps_its_day, np.clip(midnight, earliest, latest), earliest)
        latest = np.where(keeps_its_day, np.minimum(latest, midnight + DAY - 1), latest)
    earliest = np.where(movable, earliest, np.nan)
    return Bounds(
        earliest=earliest,
        latest=np.maximum(latest, earliest),
        given=given,
        preferred=preferred,
        last=last,
        day_ends=float(settings.end_time),
        driven=np.empty(0, np.int32),
    )


def scheduled_ends(day: DayRecord) -> Floats:
    """By activity, its end time or, where a duration counts, when it ended on `day`."""
    ends = deadlines(day.scenario, day.plans)
    by_end_time = np.isfinite(ends.end_time) & ~np.isfinite(ends.duration)
    times = np.where(by_end_time, ends.end_time, day.departure)
    return np.nan_to_num(times, nan=min(day.scenario.settings.end_time, DAY))


def _has_best_time(scenario: Scenario) -> Flags:
    """By activity, whether the scoring has a best time for its end. Otherwise that would drift off.

    It has if two scored activities pull against each other, or if one has a time of day to begin or end by.
    """
    people = scenario.population
    rule = scoring_rules(scenario).activities[people.group[people.person], people.kind]
    return rule["scored"] & (rule["scale"] > 0) & np.roll(rule["scored"], -1) | has_time_of_day(scenario)


def _has_unknown_timetable(scenario: Scenario) -> Flags:
    """By activity, whether its person has a bus or a train to catch that day, and no timetable says when.

    Moving any trip could miss it.
    """
    people = scenario.population
    legs = scenario.plans.legs
    changes_vehicle = np.array([*(kind == "pt interaction" for kind in legs.stage_kinds), False])
    rides = legs.by_modes(scenario.settings.transit_modes) | changes_vehicle[legs.stage["kind"]]
    unknown = (legs.by_trip(rides) > 0) & (legs.by_trip(legs.ridden) == 0)
    return np.isin(people.person, people.person[unknown])


def _last_activities(scenario: Scenario) -> Indices:
    """Each person's first activity that never ends, or whose trip halts for good at a stage activity."""
    people = scenario.population
    legs = scenario.plans.legs
    endless = np.minimum(*deadlines(scenario, scenario.plans)) == np.inf
    halts = (legs.stage["kind"] != NO_STAGE) & (
        np.minimum(*stage_deadlines(scenario, scenario.plans)) == np.inf
    )
    endless[legs.origin[halts]] = True
    first = people.first[:-1]
    candidates = np.append(np.flatnonzero(endless), len(endless))
    last = np.where(np.diff(people.first) > 0, candidates[np.searchsorted(candidates, first)], first)
    return last.astype(np.int32)
