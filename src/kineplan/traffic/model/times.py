"""When activities and legs begin and end: as a plan intends, and as a day turns out."""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.base.arrays import Flags, Floats, Offsets
from kineplan.traffic.model.parameters import EndRule
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario


class Times(NamedTuple):
    """What never happens has the time NaN."""

    arrival: Floats
    """When each activity begins; NaN for a person's first."""
    departure: Floats
    """When each activity ends."""
    leg_departure: Floats
    leg_arrival: Floats

    @classmethod
    def unknown(cls, plans: Plans) -> "Times":
        activities = len(plans.end_time)
        legs = len(plans.legs)
        return cls._make(np.full(count, np.nan) for count in (activities, activities, legs, legs))


class Deadlines(NamedTuple):
    """An activity ends at the earlier of its end time and its duration.

    One that does not count is infinite.
    """

    end_time: Floats
    duration: Floats


def deadlines(scenario: Scenario, plans: Plans, noise: Floats | float = 0.0) -> Deadlines:
    """By activity, with `noise` added."""
    rule = scenario.settings.end_rule
    end_time, duration = _by_rule(rule, plans.end_time, plans.duration, scenario.population.has_trip)
    return Deadlines(end_time + noise, duration + noise)


def stage_deadlines(scenario: Scenario, plans: Plans) -> Deadlines:
    """By leg, those of the stage activity that follows it."""
    stage = plans.legs.stage
    return _by_rule(scenario.settings.end_rule, stage["end_time"], stage["duration"], stage["kind"] >= 0)


def _by_rule(rule: EndRule, end_time: Floats, duration: Floats, ends: Flags) -> Deadlines:
    by_time = ends & ~np.isnan(end_time)
    by_duration = ends & ~np.isnan(duration)
    if rule != "minOfDurationAndEndTime":
        by_duration &= ~by_time & (rule != "endTimeOnly")
    return Deadlines(np.where(by_time, end_time, np.inf), np.where(by_duration, duration, np.inf))


@inline
def departure_after(ends: Deadlines, number: int, begins: float) -> float:
    """The second in which an activity that `begins` then is left."""
    return max(begins, np.ceil(min(ends.end_time[number], begins + ends.duration[number])))


def intended_departures(scenario: Scenario, trip_seconds: Floats) -> Floats:
    """When each activity of the scenario's plans ends, if the trip that leaves it takes so many seconds.

    One that never ends, or is never reached, has an infinite time.
    """
    departure = np.empty(len(trip_seconds))
    ends = deadlines(scenario, scenario.plans)
    start = max(0.0, float(scenario.settings.start_time))
    _follow_plans(scenario.population.first, ends, trip_seconds, start, departure)
    return departure


@lean_kernel
def _follow_plans(
    first: Offsets, ends: Deadlines, trip_seconds: Floats, start: float, departure: Floats
) -> None:
    for person in range(len(first) - 1):
        arrival = start
        for activity in range(first[person], first[person + 1]):
            departure[activity] = departure_after(ends, activity, arrival)
            arrival = departure[activity] + trip_seconds[activity]
