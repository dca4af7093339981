"""A round of draws: the E-step, in batches against a ledger that is frozen within each.

A batch hands back its tokens, draws in parallel, and posts what it has booked, so each person sees the choices
of all the batches before hers. Batches and tasks are cut by size alone: the threads change no result.
"""

from concurrent.futures import Executor
from queue import Empty, SimpleQueue

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.parallel import run_tasks
from kineplan.traffic.basics import Records
from kineplan.traffic.day import Day
from kineplan.traffic.graph import road_graph
from kineplan.traffic.ledger import empty_ledger
from kineplan.traffic.planning.bookkeeping import (
    cleared,
    count_passages,
    hand_back,
    make_room,
    post,
    refit,
    set_pace,
    settle_all,
)
from kineplan.traffic.planning.departures import new_table
from kineplan.traffic.planning.draws import BOOKING, Desk, draw_days
from kineplan.traffic.planning.world import Freedom, Terms, World, worth
from kineplan.traffic.routing import gather_routes, new_search, offsets
from kineplan.traffic.scenario import Indices, Offsets, Plans, Scenario
from kineplan.traffic.scoring import Times, scoring_rules
from kineplan.traffic.simulation import deadlines

MOST_CANDIDATES = 63
TASKS_PER_BATCH = 8
PERSONS_PER_TASK = 24, 1024


class Planner:
    """A scenario's ledger and plans, which rounds of draws improve."""

    def __init__(self, scenario: Scenario, freedom: Freedom, pool: Executor | None = None):
        self.scenario, self._pool = scenario, pool
        self._desks: SimpleQueue[Desk] = SimpleQueue()
        legs = len(scenario.population.kind)
        ledger = empty_ledger(
            scenario.network,
            flow_factor=scenario.settings.flow_factor,
            capacity_factors=scenario.capacity_factors,
            tolls=scenario.tolls,
        )._replace(worth=np.zeros(legs, np.float32))
        self._worths = np.zeros(legs, np.float32)
        times = Times(np.zeros(legs), np.zeros(legs))
        self.world = World(
            road_graph(scenario.network), ledger, scoring_rules(scenario), freedom, scenario.plans, times
        )

    def start(self, plans: Plans, times: Times) -> None:
        """Take up `plans` on empty roads, expecting `times`."""
        ledger = make_room(cleared(self.world.ledger), count_passages(plans, len(self.world.ledger.pages)))
        set_pace(ledger, times.departure[(np.diff(plans.route_first) > 0) & ~np.isnan(times.departure)])
        self.world = self.world._replace(
            ledger=ledger,
            plans=deadlines(self.scenario, plans),
            times=Times(times.arrival.copy(), times.departure.copy()),
        )

    def observe(self, day: Day, otherwise: Times) -> None:
        """The M-step: refit the ledger to `day`. Persons who did not finish it expect the times `otherwise`."""
        cut_off = ~np.isnan(day.stuck)[self.scenario.population.person]
        self.start(day.plans, Times(*np.where(cut_off, otherwise, (day.arrival, day.departure))))
        self.world = self.world._replace(ledger=refit(self.world.ledger, day))
        _value_legs(self.world, self.world.ledger.worth)

    def draw(
        self, persons: Indices, terms: Terms, batches: int, *, book: bool = True, together: bool = False
    ) -> Plans:
        """Let `persons` draw, in this order, and return the new plans.

        Unless they `book`, none sees another. If they go `together`, all hand back their tokens at the start.
        """
        changes = []
        if together:
            hand_back(self.world.ledger, self.world.plans, self._legs(persons))
        for batch in np.array_split(persons, max(1, min(batches, len(persons)))):
            legs = self._legs(batch)
            if not together:
                hand_back(self.world.ledger, self.world.plans, legs)
            settle_all(self.world.ledger, self._pool)
            size = np.clip(-(-len(batch) // TASKS_PER_BATCH), *PERSONS_PER_TASK)
            tasks = np.split(batch, range(size, len(batch), size))
            bookings = np.concatenate(
                list(run_tasks(self._draw_some, terms, tasks, executor=self._pool, threads=1))
            )
            if book:
                self.world = self.world._replace(ledger=post(self.world.ledger, bookings))
                self.world.ledger.worth[legs] = self._worths[legs]
            if terms.greed:
                starts = np.flatnonzero(np.diff(bookings["leg"], prepend=-1))
                changes.append(
                    (bookings["leg"][starts], np.diff(starts, append=len(bookings)), bookings["link"].copy())
                )
        plans = self.world.plans
        if changes:
            plans = with_routes(plans, *map(np.concatenate, zip(*changes, strict=True)))
        self.world = self.world._replace(plans=plans)
        moved, given = ~np.isnan(self.world.freedom.earliest) & np.isinf(plans.duration), self.scenario.plans
        moved &= np.isfinite(plans.end_time)
        return plans._replace(
            end_time=np.where(moved, plans.end_time, given.end_time),
            duration=np.where(moved, np.nan, given.duration),
        )

    def _legs(self, persons: Indices) -> Offsets:
        first = self.scenario.population.first
        lengths = first[persons + 1] - first[persons]
        return np.repeat(first[persons] - offsets(lengths)[:-1], lengths) + np.arange(lengths.sum())

    def _draw_some(self, terms: Terms, persons: Indices) -> Records:
        try:
            desk = self._desks.get_nowait()
        except Empty:
            desk = self._new_desk()
        parts = [desk.bookings[:0]]
        while len(persons):
            done, booked = draw_days(self.world, terms, desk, persons, self._worths)
            parts.append(desk.bookings[:booked].copy())
            persons = persons[done:]
        self._desks.put(desk)
        return np.concatenate(parts)

    def _new_desk(self) -> Desk:
        search, legs = new_search(self.world.graph), int(np.diff(self.scenario.population.first).max())
        longest = max(len(search.route), np.diff(self.scenario.plans.route_first).max())
        search = search._replace(route=np.empty(longest, np.int32))
        return Desk(search, new_table(legs, MOST_CANDIDATES), np.empty(legs * longest + 2**16, BOOKING))


def with_routes(plans: Plans, legs: np.ndarray, lengths: np.ndarray, links: Indices) -> Plans:
    """`plans` with new routes for `legs`, which stand one after another in `links`."""
    starts, all_lengths = plans.route_first[:-1].copy(), np.diff(plans.route_first)
    starts[legs], all_lengths[legs] = len(plans.route_links) + offsets(lengths)[:-1], lengths
    first, links = gather_routes(np.concatenate([plans.route_links, links]), starts, all_lengths)
    return plans._replace(route_first=first, route_links=links)


@lean_kernel
def _value_legs(world: World, worths: np.ndarray) -> None:
    for person in range(len(world.freedom.last)):
        for leg in range(world.rules.first[person], world.freedom.last[person]):
            worths[leg] = worth(world, person, leg)
