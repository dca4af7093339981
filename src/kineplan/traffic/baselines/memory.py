"""The plans that each person remembers, with their scores, as MATSim's agents do."""

import numpy as np

from kineplan.traffic.day import Day
from kineplan.traffic.routing import gather_routes, offsets
from kineplan.traffic.scenario import Flags, Indices, Offsets, Plans, Scenario

STEP = np.dtype(
    [
        ("end_time", "f8"),
        ("duration", "f8"),
        ("departure", "f4"),  # When the plan was last carried out.
        ("length", "i4"),  # The route's place in the pool of links, which copies of a plan share.
        ("start", "i8"),
    ]
)
SWITCH_RATE = 0.01
"""The chance of changing to a plan of equal score."""


class Memory:
    """Each person has `size` slots, and one more for the plan that she is trying."""

    def __init__(self, scenario: Scenario, size: int, random: np.random.Generator):
        plans, people = scenario.plans, scenario.population
        self._person, self._random = people.person, random
        self._everyone, self._acts = np.arange(len(people)), np.arange(len(people.person))
        self.score = np.full((len(people), size + 1), np.nan)
        """By person and slot; NaN where the slot is free."""
        self.selected = np.zeros(len(people), np.int64)
        self.steps = np.zeros((len(self._acts), size + 1), STEP)
        """By activity and slot."""
        first = self.steps[:, 0]
        first["end_time"], first["duration"] = plans.end_time, plans.duration
        first["start"], first["length"] = plans.route_first[:-1], np.diff(plans.route_first)
        self._pool, self._packed = plans.route_links, len(plans.route_links)

    def at(self, acts: Offsets) -> tuple[Offsets, Offsets]:
        """Where in `steps` the selected plans have these activities."""
        return acts, self.selected[self._person[acts]]

    def plans(self) -> Plans:
        """The selected plans."""
        end_time, duration, start, length = (
            self.steps[name][self.at(self._acts)] for name in ("end_time", "duration", "start", "length")
        )
        return Plans(end_time, duration, *gather_routes(self._pool, start, length))

    def learn(self, day: Day) -> None:
        """Score the selected plans by `day`. Who then has too many forgets her worst."""
        self.score[self._everyone, self.selected] = day.score
        self.steps["departure"][self.at(self._acts)] = day.departure
        full = np.flatnonzero(~np.isnan(self.score).any(axis=1))
        self.score[full, self.score[full].argmin(axis=1)] = np.nan
        lost = np.isnan(self.score[self._everyone, self.selected])
        self.selected[lost] = self._any_plan(lost)

    def change(self, who: Flags, beta: float) -> None:
        """MATSim's ChangeExpBeta: look at one plan, and take it with a chance that grows with its lead."""
        other = self._any_plan(who)
        lead = self.score[who, other] - self.score[who, self.selected[who]]
        takes = np.log(1 - self._random.random(len(other))) < np.log(SWITCH_RATE) + beta * lead / 2
        self.selected[who] = np.where(takes, other, self.selected[who])

    def copy(self, who: Flags) -> None:
        """Select a copy of a random plan."""
        acts = np.flatnonzero(who[self._person])
        self.selected[who] = self._any_plan(who)
        original = self.steps[self.at(acts)]
        self.selected[who] = np.isnan(self.score[who]).argmax(axis=1)
        self.steps[self.at(acts)] = original

    def set_routes(self, legs: Offsets, lengths: Offsets, links: Indices) -> None:
        """Give legs of the selected plans new routes, which stand one after another in `links`."""
        self.steps["start"][self.at(legs)] = len(self._pool) + offsets(lengths)[:-1]
        self.steps["length"][self.at(legs)] = lengths
        self._pool = np.concatenate([self._pool, links])
        if len(self._pool) > 2 * self._packed:
            self._pack()

    def _any_plan(self, who: Flags) -> Offsets:
        known = ~np.isnan(self.score[who])
        return (known + self._random.random(known.shape)).argmax(axis=1)

    def _pack(self) -> None:
        """Drop the routes that no plan has any longer."""
        start, length = self.steps["start"], self.steps["length"]
        driven = length > 0
        starts, one, which = np.unique(start[driven], return_index=True, return_inverse=True)
        first, self._pool = gather_routes(self._pool, starts, length[driven][one])
        start[driven], self._packed = first[which], len(self._pool)
