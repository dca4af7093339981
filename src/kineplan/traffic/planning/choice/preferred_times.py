"""People's given times are their preference, wherever the scoring has no time of day for them.

A scoring without opening hours is indifferent between noon and midnight, and rewards any day whose activities
last closer to their typical durations. Neither is a better day. So such a departure is *held*: each second
that it moves costs a share of the value of time, plus whatever the scoring would pay for that second. Only
saved travel, her own or that of others, can outweigh the cost.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.base.arrays import Flags, Floats, Indices
from kineplan.traffic.model.drive_times import free_leg_seconds
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.times import Times, intended_departures
from kineplan.traffic.scoring.rules import Rules, scoring_rules, usual_values_of_time
from kineplan.traffic.scoring.utility import DAY, activity_score_within

SHIFT_COST = 0.1
"""What a minute of moving a held departure costs, in minutes of delay."""
INERTIA = 1e-7
"""Utils for each second that any other departure moves, so that none moves for nothing."""
SLOPE_SECONDS = 1.0
"""Slopes of the score are taken over this many seconds."""


class PreferredTimes(NamedTuple):
    """By activity, for its end."""

    time: Floats
    is_held: Flags
    cost_earlier: Floats
    """Utils for each second."""
    cost_later: Floats


def free_times_round(given: Floats) -> PreferredTimes:
    """No departure is held."""
    inertia = np.full(len(given), INERTIA)
    return PreferredTimes(given, np.zeros(len(given), np.bool_), inertia, inertia)


def preferred_times(scenario: Scenario, given: Floats, last: Indices) -> PreferredTimes:
    """Hold the departures that have no time of day, at the times that the plans give them on empty roads.

    Args:
        scenario: Its plans are the given ones.
        given: By activity, the time for a departure that is not held.
        last: By person, the last activity that she can get to.
    """
    people = scenario.population
    times = times_on_empty_roads(scenario)
    is_held = (~has_time_of_day(scenario) | lasts_several_days(scenario)) & np.isfinite(times.departure)
    gains = np.zeros((2, len(given)))
    _take_slopes(scoring_rules(scenario), times, last, gains)
    shift_cost = SHIFT_COST * usual_values_of_time(scenario)[people.group[people.person]]
    earlier, later = np.where(is_held, shift_cost + np.maximum(0, gains), INERTIA)
    return PreferredTimes(np.where(is_held, times.departure, given), is_held, earlier, later)


def has_time_of_day(scenario: Scenario) -> Flags:
    """By activity, whether it has an hour to end by or the next one an hour to begin by, that counts."""
    people = scenario.population
    kinds = scoring_rules(scenario).activities
    hours_count = (kinds["scale"] != 0) | (kinds["waiting"] != 0)
    for_end = hours_count & (kinds["closing"] < DAY) | (kinds["early"] != 0) & (kinds["earliest_end"] > 0)
    for_start = hours_count & (kinds["opening"] > 0) | (kinds["late"] != 0) & (kinds["latest_start"] < DAY)
    own = people.group[people.person], people.kind
    return (kinds["scored"] & for_end)[own] | np.roll((kinds["scored"] & for_start)[own], -1)


def lasts_several_days(scenario: Scenario) -> Flags:
    """By activity, whether its person's departures span several days. Opening hours know only the first."""
    people = scenario.population
    departure = times_on_empty_roads(scenario).departure
    after_first = departure - people.of_first_activity(departure)[people.person]
    return np.isin(people.person, people.person[after_first >= DAY])


@inline
def shift_cost(preferred: PreferredTimes, activity: int, departure: float) -> float:
    shift = departure - preferred.time[activity]
    return max(preferred.cost_later[activity] * shift, -preferred.cost_earlier[activity] * shift)


def total_shift_cost(preferred: PreferredTimes, shift: Floats) -> float:
    """The same for all activities, whose ends move by so many seconds."""
    return float(np.maximum(preferred.cost_later * shift, -preferred.cost_earlier * shift).sum())


def times_on_empty_roads(scenario: Scenario) -> Times:
    """Those of the activities, by the given plans. The legs' are left out."""
    legs = scenario.plans.legs
    trip_seconds = legs.by_trip(np.ceil(legs.seconds) + free_leg_seconds(scenario, legs))
    departure = intended_departures(scenario, trip_seconds)
    departure[np.isinf(departure)] = np.nan
    return Times(np.roll(departure + trip_seconds, 1), departure, np.empty(0), np.empty(0))


@lean_kernel
def _take_slopes(rules: Rules, times: Times, last: Indices, gains: Floats) -> None:
    """Fill in what the score gains for each second that a trip is earlier, and for each that it is later."""
    for person in range(len(last)):
        for origin in range(rules.first[person], last[person]):
            given = _score_beside_trip(rules, times, person, last[person], origin, 0.0)
            for side in range(2):
                shift = (2 * side - 1) * SLOPE_SECONDS
                moved = _score_beside_trip(rules, times, person, last[person], origin, shift)
                gains[side, origin] = (moved - given) / SLOPE_SECONDS


@inline
def _score_beside_trip(
    rules: Rules, times: Times, person: int, last: int, origin: int, shift: float
) -> float:
    """The score of the activities on either side of a trip that moves by `shift`."""
    reached = origin + 1
    ends = times.departure[origin] + shift
    begins = times.arrival[reached] + shift
    score = activity_score_within(rules, times, person, last, origin, times.arrival[origin], ends)
    return score + activity_score_within(
        rules, times, person, last, reached, begins, times.departure[reached]
    )
