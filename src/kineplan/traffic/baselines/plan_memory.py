"""The plans that each person remembers, with their scores, as MATSim's agents do.

Each person has a few slots for plans, and one of them is selected: it is the one that she carries out next.
A plan says when each of her activities ends, and by which route each of her legs goes. Routes
are stored once, in a pool of links, so that copying a plan copies no route.
"""

from dataclasses import replace

import numpy as np

from kineplan.traffic.base.arrays import Flags, Indices, Offsets, gather, offsets
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.simulation.day import Day

TIMES = np.dtype([("end_time", "f8"), ("duration", "f8")])
"""One activity of one plan."""
ROUTE = np.dtype(
    [
        ("departure", "f4"),  # When the plan was last carried out.
        ("length", "i4"),  # The route's place in the pool of links, which copies of a plan share.
        ("start", "i8"),
    ]
)
"""One leg of one plan."""
SWITCH_RATE = 0.01
"""The chance of changing to a plan of equal score."""


class PlanMemory:
    """Everyone's remembered plans.

    Args:
        scenario: Its plans are the first that people remember.
        size: How many plans a person keeps. She has one more slot, for the plan that she is trying.
        random: The source of all choices.
    """

    def __init__(self, scenario: Scenario, size: int, random: np.random.Generator):
        plans = scenario.plans
        people = scenario.population
        self._person = people.person
        self._random = random
        self._everyone = np.arange(len(people))
        self._activities = np.arange(len(people.person))
        self.score = np.full((len(people), size + 1), np.nan)
        """By person and slot; NaN where the slot is free."""
        self.selected = np.zeros(len(people), np.int64)
        """By person, the slot of the selected plan."""
        self.times = np.zeros((len(self._activities), size + 1), TIMES)
        """By activity and slot."""
        self.times["end_time"][:, 0] = plans.end_time
        self.times["duration"][:, 0] = plans.duration
        self._legs = plans.legs
        self._leg_person = people.person[plans.legs.origin]
        self._all_legs = np.arange(len(plans.legs))
        self.routes = np.zeros((len(plans.legs), size + 1), ROUTE)
        """By leg and slot."""
        self.routes["start"][:, 0] = plans.legs.route_first[:-1]
        self.routes["length"][:, 0] = np.diff(plans.legs.route_first)
        self._pool = plans.legs.route_links
        self._pool_size_when_packed = len(self._pool)

    def at(self, activities: Offsets) -> tuple[Offsets, Offsets]:
        """Where in `times` the selected plans have these `activities`."""
        return activities, self.selected[self._person[activities]]

    def at_legs(self, legs: Offsets) -> tuple[Offsets, Offsets]:
        """Where in `routes` the selected plans have these `legs`."""
        return legs, self.selected[self._leg_person[legs]]

    def plans(self) -> Plans:
        """The selected plans."""
        times = self.times[self.at(self._activities)]
        routes = self.routes[self.at_legs(self._all_legs)]
        first, links = gather(self._pool, routes["start"], routes["length"])
        filled_in = self._legs.filled_in & ~self._legs.driven
        legs = replace(self._legs, route_first=first, route_links=links, filled_in=filled_in)
        return Plans(times["end_time"], times["duration"], legs)

    def learn(self, day: Day) -> None:
        """Score the selected plans by `day`. Who then has too many forgets her worst."""
        self.score[self._everyone, self.selected] = day.score
        self.routes["departure"][self.at_legs(self._all_legs)] = day.leg_departure
        full = np.flatnonzero(~np.isnan(self.score).any(axis=1))
        self.score[full, self.score[full].argmin(axis=1)] = np.nan
        lost = np.isnan(self.score[self._everyone, self.selected])
        self.selected[lost] = self._any_plan(lost)

    def change(self, who: Flags, beta: float) -> None:
        """MATSim's ChangeExpBeta: look at a random plan, and take it more often the better it is.

        Args:
            who: By person, whether she does so.
            beta: How sharply scores decide. In the long run, a plan's odds are exp(beta × score).
        """
        other = self._any_plan(who)
        advantage = self.score[who, other] - self.score[who, self.selected[who]]
        takes = np.log(1 - self._random.random(len(other))) < np.log(SWITCH_RATE) + beta * advantage / 2
        self.selected[who] = np.where(takes, other, self.selected[who])

    def copy(self, who: Flags) -> None:
        """Let the persons flagged in `who` copy a random plan to a free slot, and select the copy."""
        activities = np.flatnonzero(who[self._person])
        legs = np.flatnonzero(who[self._leg_person])
        self.selected[who] = self._any_plan(who)
        times = self.times[self.at(activities)]
        routes = self.routes[self.at_legs(legs)]
        self.selected[who] = np.isnan(self.score[who]).argmax(axis=1)
        self.times[self.at(activities)] = times
        self.routes[self.at_legs(legs)] = routes

    def set_routes(self, legs: Offsets, lengths: Offsets, links: Indices) -> None:
        """Give legs of the selected plans new routes.

        Args:
            legs: Which legs.
            lengths: The number of links in each new route.
            links: The routes, one after another.
        """
        self.routes["start"][self.at_legs(legs)] = len(self._pool) + offsets(lengths)[:-1]
        self.routes["length"][self.at_legs(legs)] = lengths
        self._pool = np.concatenate([self._pool, links])
        if len(self._pool) > 2 * self._pool_size_when_packed:
            self._pack()

    def _any_plan(self, who: Flags) -> Offsets:
        """For each person flagged in `who`, the slot of a random plan that has a score."""
        known = ~np.isnan(self.score[who])
        return (known + self._random.random(known.shape)).argmax(axis=1)

    def _pack(self) -> None:
        """Drop the routes that no plan has any longer."""
        start = self.routes["start"]
        length = self.routes["length"]
        driven = length > 0
        starts, one, which = np.unique(start[driven], return_index=True, return_inverse=True)
        first, self._pool = gather(self._pool, starts, length[driven][one])
        start[driven] = first[which]
        self._pool_size_when_packed = len(self._pool)
