"""The record of one simulated day, and its main figures."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kineplan.traffic.base.arrays import Floats, Indices, Offsets, finite_mean
from kineplan.traffic.base.frozen import Frozen, derived
from kineplan.traffic.model.drive_times import drive_times, top_speeds
from kineplan.traffic.model.passages import Passages
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.runs import TransitRecord
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.times import Times
from kineplan.traffic.scoring.rules import scoring_rules
from kineplan.traffic.scoring.utility import DAY, leg_metres


@dataclass(frozen=True, eq=False, repr=False)
class DayRecord(Frozen):
    """The times and scores that `plans` gave. What never happened has the time NaN."""

    scenario: Scenario
    plans: Plans
    seed: int
    arrival: Floats
    """When each activity began; NaN for a person's first."""
    departure: Floats
    """When each activity ended."""
    leg_departure: Floats
    leg_arrival: Floats
    left: Indices
    """This and `blocked` are as in `Passages`."""
    blocked: NDArray[np.uint16]
    transit: TransitRecord
    stuck: Floats
    """When each person was taken out of the simulation, before the end of her plan."""
    score: Floats
    """Each person's score, tolls included; 0 for one who has no activity."""
    tolls_paid: Floats
    """Each person's tolls, in money."""
    forced_moves: int
    """How often a car was pushed into a full link after the stuck time."""

    @property
    def times(self) -> Times:
        return Times(self.arrival, self.departure, self.leg_departure, self.leg_arrival)

    @property
    def passages(self) -> Passages:
        legs = self.plans.legs
        return Passages(
            route_first=legs.route_first,
            route_links=legs.route_links,
            leg_departure=self.leg_departure,
            left=self.left,
            blocked=self.blocked,
            top_speed=top_speeds(self.scenario, legs),
            roads=drive_times(self.scenario),
        )

    @derived
    def leg_person(self) -> Indices:
        return self.scenario.population.person[self.plans.legs.origin]

    @derived
    def leg_metres(self) -> Floats:
        return leg_metres(self.scenario, self.plans.legs)

    @derived
    def leg_waits(self) -> Floats:
        """How long each leg waited at its stop; NaN if it never began, or the rider never got on."""
        on_timetable = self.plans.legs.ridden & self.scenario.settings.drives_transit
        return np.where(on_timetable, self.transit.boarded, self.leg_departure) - self.leg_departure

    @derived
    def waits_until(self) -> Floats:
        """By person, up to when her wait on a link counts if she never got off it.

        That is when she was taken out. A day with no end time goes on as long as anyone is held up, so there
        it is midnight or, if that is later, the last time that anyone moved.
        """
        end = self.scenario.settings.end_time
        if end == np.inf:
            moves = (self.left, self.leg_departure, self.leg_arrival)
            end = max(np.fmax.reduce(times, initial=DAY) for times in moves)
        return np.fmin(self.stuck, end)

    @derived
    def trip_seconds(self) -> Floats:
        """The length of each of `population.trips`; NaN if it was not finished."""
        origin, destination = self.scenario.population.trips
        return self.arrival[destination] - self.departure[origin]

    @derived
    def work_trips(self) -> Offsets:
        """Of `population.trips`, each person's first to an activity that has a latest start time."""
        people = self.scenario.population
        with_deadline = np.flatnonzero(np.isfinite(self.due))
        person = people.person[people.trips[0][with_deadline]]
        return with_deadline[np.unique(person, return_index=True)[1]]

    @property
    def due(self) -> Floats:
        """The latest start time of the activity that each trip reaches; infinite if it has none."""
        people = self.scenario.population
        reached = people.trips[1]
        by_kind = scoring_rules(self.scenario).activities["latest_start"]
        return by_kind[people.group[people.person[reached]], people.kind[reached]]

    @property
    def on_time_ratio(self) -> float:
        """The share of `work_trips` that arrive by the latest start time. An unfinished one does not."""
        arrival = self.arrival[self.scenario.population.trips[1]]
        return finite_mean((arrival <= self.due)[self.work_trips])

    @property
    def mean_score(self) -> float:
        return self.mean_by_person(self.score)

    @property
    def score_tolls_returned(self) -> float:
        """The mean score if each person got her tolls back."""
        rules = scoring_rules(self.scenario)
        return self.mean_by_person(self.score + self.tolls_paid * rules.money)

    @property
    def mean_trip_min(self) -> float:
        """The mean over finished trips."""
        return finite_mean(self.trip_seconds) / 60

    @property
    def unfinished_trips(self) -> int:
        return int(np.isnan(self.trip_seconds).sum())

    def mean_by_person(self, values: Floats) -> float:
        """The mean over the persons who have a day: at least one activity."""
        return finite_mean(values[np.diff(self.scenario.population.first) > 0])
