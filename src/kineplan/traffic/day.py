"""What happened on one simulated day."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kineplan.traffic.results import Result, finite_mean
from kineplan.traffic.scenario import Floats, Indices, Offsets, Plans, Scenario
from kineplan.traffic.scoring import scoring_rules

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Day(Result):
    """The times and scores that `plans` gave. What never happened has the time NaN, or -1 in `left`."""

    scenario: Scenario
    plans: Plans
    seed: int
    arrival: Floats
    """When each activity began; NaN for a person's first."""
    departure: Floats
    """When each activity ended."""
    left: Indices
    """For each of `plans.route_links`, when the car entered the next link or, on the last, arrived."""
    blocked: NDArray[np.uint16]
    """For each of `plans.route_links`, the seconds for which the car held up its exit: the next was full."""
    stuck: Floats
    """When each person was taken out of the simulation, before the end of her plan."""
    score: Floats
    """Each person's score, tolls included."""
    tolls_paid: Floats
    """Each person's tolls, in money."""
    forced_moves: int
    """How often a car was pushed into a full link after the stuck time."""

    @cached_property
    def trip_seconds(self) -> Floats:
        """The length of each of `population.trips`; NaN if it was not finished."""
        origin, destination = self.scenario.population.trips
        return self.arrival[destination] - self.departure[origin]

    @cached_property
    def work_trips(self) -> Offsets:
        """Of `population.trips`, each person's first to an activity that has a latest start time."""
        due = np.flatnonzero(np.isfinite(self.due))
        people = self.scenario.population
        return due[np.unique(people.person[people.trips[0][due]], return_index=True)[1]]

    @property
    def due(self) -> Floats:
        """The latest start time of the activity that each trip reaches; infinite if it has none."""
        people, reached = self.scenario.population, self.scenario.population.trips[1]
        by_kind = scoring_rules(self.scenario).activities["latest_start"]
        return by_kind[people.group[people.person[reached]], people.kind[reached]]

    @property
    def on_time_ratio(self) -> float:
        """The share of `work_trips` that arrive by the latest start time. An unfinished one does not."""
        arrival = self.arrival[self.scenario.population.trips[1]]
        return finite_mean((arrival <= self.due)[self.work_trips])

    @property
    def mean_score(self) -> float:
        return finite_mean(self.score)

    @property
    def score_tolls_returned(self) -> float:
        """The mean score if each person got her tolls back."""
        rules = scoring_rules(self.scenario)
        return finite_mean(self.score + self.tolls_paid * rules.money[rules.group])

    @property
    def mean_trip_min(self) -> float:
        """The mean over finished trips."""
        return finite_mean(self.trip_seconds) / 60

    @property
    def unfinished_trips(self) -> int:
        return int(np.isnan(self.trip_seconds).sum())

    @property
    def trips(self) -> "pd.DataFrame":
        """A row for each trip."""
        from kineplan.traffic import frames

        return frames.trips(self)

    @property
    def persons(self) -> "pd.DataFrame":
        """A row for each person."""
        from kineplan.traffic import frames

        return frames.persons(self)

    @property
    def links(self) -> "pd.DataFrame":
        """A row for each link."""
        from kineplan.traffic import frames

        return frames.links(self)

    @property
    def headline(self) -> dict[str, Any]:
        names = "mean_score", "mean_trip_min", "unfinished_trips", "on_time_ratio"
        figures = {name: getattr(self, name) for name in names}
        if len(self.scenario.tolls.link):
            figures["score_tolls_returned"] = self.score_tolls_returned
        return figures

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "scenario": self.scenario.name,
            "seed": self.seed,
            "persons": len(self.score),
            "trips": len(self.trip_seconds),
            **self.headline,
            "trip_to_work_min": finite_mean(self.trip_seconds[self.work_trips]) / 60,
            "mean_toll": finite_mean(self.tolls_paid),
            "forced_moves": self.forced_moves,
            "notes": list(self.scenario.notes),
        }

    def figures(self) -> dict[str, dict[str, Any]]:
        return {"day": self.headline}

    def write_files(self, folder: Path) -> None:
        from kineplan.traffic import formats

        formats.write_tables(self, folder)
