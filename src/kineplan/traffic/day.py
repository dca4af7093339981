"""What happened on one simulated day."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kineplan.traffic.scenario import Floats, Indices, Plans, Scenario


@dataclass(frozen=True, eq=False, repr=False)
class Day:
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
