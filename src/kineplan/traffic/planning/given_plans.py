"""Plans beside the given ones: which ends have moved, who is cut off, and giving people theirs back."""

import numpy as np

from kineplan.traffic.base.arrays import Flags, Floats
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.records.day_record import DayRecord


def moved_ends(given: Plans, plans: Plans) -> Flags:
    """By activity, whether its end time or its duration is another."""
    same_time = np.isclose(given.end_time, plans.end_time, rtol=0, equal_nan=True)
    return ~(same_time & np.isclose(given.duration, plans.duration, rtol=0, equal_nan=True))


def cut_off(given_trip_seconds: Floats, day: DayRecord) -> Flags:
    """By person, whether she finished a trip on the given day that she does not on `day`."""
    people = day.scenario.population
    lost = ~np.isnan(given_trip_seconds) & np.isnan(day.trip_seconds)
    return np.bincount(people.person[people.trips[0][lost]], minlength=len(people)) > 0


def with_given_plans(scenario: Scenario, plans: Plans, persons: Flags) -> Plans:
    """`plans`, but for some persons who have the scenario's."""
    given = scenario.plans
    back = persons[scenario.population.person]
    origins = np.flatnonzero(back)
    return Plans(
        end_time=np.where(back, given.end_time, plans.end_time),
        duration=np.where(back, given.duration, plans.duration),
        legs=plans.legs.with_trips(origins, given.legs.of_trips(origins)),
    )
