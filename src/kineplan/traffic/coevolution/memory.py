"""The plans that each person remembers, with their scores.

Each person has a few *slots* for plans, and one of them is selected: it is the one that she carries out next.
A plan says when each of her activities ends, and which trip of the pool leaves it.
"""

from dataclasses import dataclass, replace

import numpy as np

from kineplan.traffic.base.arrays import Floats, Indices, Offsets, items_of
from kineplan.traffic.coevolution.schedule import Terms
from kineplan.traffic.coevolution.trip_pool import TripPool
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.population import Population

ARRAYS = ("selected", "score", "correction", "days", "end_time", "duration", "trip")


@dataclass(eq=False, repr=False)
class Memory:
    """Everyone's remembered plans."""

    people: Population
    pool: TripPool
    selected: Offsets
    """By person, a slot."""

    # By slot and person
    score: Floats
    """NaN where the slot is free."""
    correction: Floats
    """Utils that count in a choice among plans, and are no part of the score."""
    days: Indices
    """How many days the score is the mean of."""

    # By slot and activity
    end_time: Floats
    duration: Floats
    trip: Indices

    @classmethod
    def of(cls, people: Population, plans: Plans, pool: TripPool, slots: int) -> "Memory":
        """With one plan each, whose trips are the first in the `pool`. Free slots hold copies of it."""
        shape = slots, len(people)
        by_activity: tuple[np.ndarray, ...] = (
            plans.end_time,
            plans.duration,
            np.arange(len(plans.end_time), dtype=np.int32),
        )
        end_time, duration, trip = (np.tile(each, (slots, 1)) for each in by_activity)
        scores = np.full(shape, np.nan), np.zeros(shape), np.zeros(shape, np.int32)
        return cls(people, pool, np.zeros(len(people), np.int64), *scores, end_time, duration, trip)

    def copy(self) -> "Memory":
        """The two share the pool."""
        return replace(self, **{name: getattr(self, name).copy() for name in ARRAYS})

    @property
    def known(self) -> np.ndarray:
        """By slot and person, whether it holds a plan that has been scored."""
        return ~np.isnan(self.score)

    def activities(self, persons: Offsets) -> Offsets:
        return items_of(self.people.first, persons)[1]

    def at(self, activities: Offsets) -> tuple[Offsets, Offsets]:
        """Where the selected plans have these activities, in the arrays that go by slot and activity."""
        return self.selected[self.people.person[activities]], activities

    def plans(self, slot: int | Offsets | None = None, *, annotated: bool = True) -> Plans:
        """Everyone's plan in a slot, which may go by person. By default, the selected ones.

        Plans that are not `annotated` can be simulated, but lack what only files need.
        """
        at = self._positions(np.broadcast_to(self.selected if slot is None else slot, len(self.people)))
        return Plans(
            self.end_time.take(at),
            self.duration.take(at),
            self.pool.legs(self.trip.take(at), annotated=annotated),
        )

    def selected_trips(self) -> Indices:
        return self.trip.take(self._positions(self.selected))

    def _positions(self, slots: Offsets) -> Offsets:
        """Where the flattened arrays have each activity of the plan in each person's slot."""
        activities = len(self.people.person)
        return np.repeat(slots * activities, np.diff(self.people.first)) + np.arange(activities)

    def learn(self, score: Floats, terms: Terms) -> None:
        """Take a day's scores into those of the selected plans."""
        at = self.selected, np.arange(len(self.people))
        old = self.score[at]
        rate: float | Floats = terms.learning_rate
        if terms.averages:
            self.days[at] += ~np.isnan(old)
            rate = 1 / np.maximum(1, self.days[at])
        self.score[at] = np.where(np.isnan(old), score, rate * score + (1 - rate) * old)

    def select_copies(self, persons: Offsets) -> None:
        """Let these persons copy their selected plans to a free slot, and select the copy."""
        activities = self.activities(persons)
        source = self.at(activities)
        self.selected[persons] = np.isnan(self.score[:, persons]).argmax(axis=0)
        target = self.at(activities)
        for array in (self.end_time, self.duration, self.trip):
            array[target] = array[source]
        self.correction[self.selected[persons], persons] = 0
        self.days[self.selected[persons], persons] = 0

    def packed(self, kept: int) -> "Memory":
        """The same plans, with a pool of just the `trips_in_use`."""
        used, trip = self.trips_in_use(kept)
        return replace(self, pool=self.pool.of_trips(used), trip=trip)

    def trips_in_use(self, kept: int) -> tuple[Offsets, Indices]:
        """The pool's first `kept` trips and those that a slot holds; and `trip` as positions among them."""
        is_used = np.arange(len(self.pool)) < kept
        is_used[self.trip] = True
        return np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[self.trip]
