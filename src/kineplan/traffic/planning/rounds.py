"""A round of draws: the E-step, in batches against a ledger that is frozen within each.

A batch hands back its tokens, draws in parallel, and posts what it has booked, so each person sees the
choices of all the batches before hers. Batches are cut by size alone: the threads change no result.
"""

from array import array
from itertools import pairwise
from queue import Empty, SimpleQueue

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.parallel import Workers, run_tasks
from kineplan.traffic.day import Day
from kineplan.traffic.graph import road_graph
from kineplan.traffic.ledger import empty_ledger
from kineplan.traffic.planning.bookkeeping import Books
from kineplan.traffic.planning.departures import Table, new_table
from kineplan.traffic.planning.draws import Drawn, draw_days
from kineplan.traffic.planning.posting import LINK
from kineplan.traffic.planning.world import Freedom, Terms, World, freedom, worth
from kineplan.traffic.routing import copy_routes, offsets
from kineplan.traffic.scenario import Indices, Plans, Scenario
from kineplan.traffic.scoring import Times, scoring_rules
from kineplan.traffic.simulation import deadlines

MOST_CANDIDATES = 63
PERSONS_PER_TASK = 8, 1024


class Planner:
    """A scenario's ledger and plans, which rounds of draws improve."""

    def __init__(self, scenario: Scenario, freedom: Freedom, workers: Workers = Workers()):  # noqa: B008
        self.scenario, self._workers = scenario, workers
        self._desks: SimpleQueue[tuple[Table, Indices]] = SimpleQueue()
        legs = len(scenario.population.kind)
        ledger = empty_ledger(
            scenario.network,
            flow_factor=scenario.settings.flow_factor,
            capacity_factors=scenario.capacity_factors,
            tolls=scenario.tolls,
        )._replace(worth=np.zeros(legs, np.float32))
        self.books, self._drawn = (
            Books(ledger, workers),
            Drawn(np.zeros(legs, np.float32), np.zeros(legs, np.int32)),
        )
        times = Times(np.zeros(legs), np.zeros(legs))
        self.world = World(
            road_graph(scenario.network), ledger, scoring_rules(scenario), freedom, scenario.plans, times
        )

    def start(self, plans: Plans, times: Times, *, room: bool = True) -> None:
        """Take up `plans` on empty roads, expecting `times`. With `room`, make it for their bookings now."""
        self.books.open(plans, times.departure[(np.diff(plans.route_first) > 0) & ~np.isnan(times.departure)])
        self.world = self.world._replace(
            ledger=self.books.ledger,
            plans=deadlines(self.scenario, plans),
            times=Times(times.arrival.copy(), times.departure.copy()),
        )
        if room:
            self.books.make_room(plans.route_links)
            self.world = self.world._replace(ledger=self.books.ledger)

    def observe(self, day: Day, otherwise: Times, *, relay: float = 1.0) -> World:
        """The M-step: refit the ledger to `day`. Those who did not finish it expect the times `otherwise`."""
        cut_off = ~np.isnan(day.stuck)[self.scenario.population.person]
        self.start(day.plans, Times(*np.where(cut_off, otherwise, (day.arrival, day.departure))))
        _value_legs(self.world, self.world.ledger.worth)
        self.books.ledger.relay[0] = relay
        self.books.enter_day(day)
        self.books.hand_back(np.empty(0, np.int64))
        return self.world

    def draw(
        self, persons: Indices, terms: Terms, batches: int, *, book: bool = True, together: bool = False
    ) -> Plans:
        """Let `persons` draw, in this order, and return the new plans.

        Unless they `book`, none sees another. If they go `together`, all hand back their tokens at the start.
        """
        books, first, routes = self.books, self.scenario.population.first, array("i")
        starts = offsets(first[persons + 1] - first[persons])
        legs = np.repeat(first[persons] - starts[:-1], np.diff(starts)) + np.arange(starts[-1])
        if together:
            books.forget_times(self.world.plans)
        books.hand_back(legs if together else legs[:0])
        for low, high in pairwise(np.unique(np.linspace(0, len(persons), batches + 1).astype(int)).tolist()):
            own = legs[starts[low] : starts[high]]
            books.hand_back(own[:0] if together or not book else own)
            bookings = self._draw_batch(terms, persons[low:high])
            if book:
                books.book(bookings)
                books.ledger.worth[own] = self._drawn.worth[own]
            if books.ledger is not self.world.ledger:
                self.world = self.world._replace(ledger=books.ledger)
            routes.frombytes(bookings[:, LINK].tobytes())
        if terms.greed:
            driven = legs[self._drawn.links[legs] > 0]
            plans = with_routes(
                self.world.plans, driven, self._drawn.links[driven], np.frombuffer(routes, np.int32)
            )
            self.world = self.world._replace(plans=plans)
        books.forget_times(self.world.plans)
        return self._as_written()

    def _as_written(self) -> Plans:
        """The plans with an end time for each departure that was chosen, and the others as given."""
        plans, given = self.world.plans, self.scenario.plans
        moved = (
            ~np.isnan(self.world.freedom.earliest) & np.isinf(plans.duration) & np.isfinite(plans.end_time)
        )
        return plans._replace(
            end_time=np.where(moved, plans.end_time, given.end_time),
            duration=np.where(moved, np.nan, given.duration),
        )

    def _draw_batch(self, terms: Terms, persons: Indices) -> Indices:
        pool, threads = self._workers
        least, most = PERSONS_PER_TASK
        size = min(most, max(least, -(-len(persons) // (4 * threads)))) if pool else most
        if len(persons) < 2 * size:
            return self._draw_some(terms, persons)
        tasks = (persons[low : low + size] for low in range(0, len(persons), size))
        return np.concatenate(list(run_tasks(self._draw_some, terms, tasks, executor=pool, threads=1)))

    def _draw_some(self, terms: Terms, persons: Indices) -> Indices:
        try:
            table, bookings = self._desks.get_nowait()
        except Empty:
            table = new_table(self.world, MOST_CANDIDATES)
            bookings = np.empty((len(table.options) * len(table.search.route) + 2**16, 3), np.int32)
        parts = []
        while len(persons):
            done, booked = draw_days(self.world, terms, table, bookings, persons, self._drawn)
            parts.append(bookings[:booked].copy())
            persons = persons[done:]
        self._desks.put((table, bookings))
        return np.concatenate(parts)


def observing(day: Day, bounds: Freedom | None = None, *, relay: float = 1.0) -> Planner:
    """A planner whose ledger holds `day`. By default any departure may move."""
    planner = Planner(day.scenario, bounds or freedom(day, np.inf))
    planner.observe(day, Times(*np.nan_to_num((day.arrival, day.departure))), relay=relay)
    return planner


def with_routes(plans: Plans, legs: np.ndarray, lengths: np.ndarray, links: Indices) -> Plans:
    """`plans` with new routes for `legs`, which stand one after another in `links`."""
    old_lengths, kept = np.diff(plans.route_first), np.ones(len(plans.end_time), np.bool_)
    all_lengths, kept[legs] = old_lengths.copy(), False
    all_lengths[legs] = lengths
    first = offsets(all_lengths)
    merged = np.empty(first[-1], np.int32)
    copy_routes(plans.route_links, plans.route_first[:-1][kept], old_lengths[kept], merged, first[:-1][kept])
    copy_routes(links, offsets(lengths)[:-1], all_lengths[legs], merged, first[legs])
    return plans._replace(route_first=first, route_links=merged)


@lean_kernel
def _value_legs(world: World, worths: np.ndarray) -> None:
    for person in range(len(world.freedom.last)):
        for leg in range(world.rules.first[person], world.freedom.last[person]):
            worths[leg] = worth(world, person, leg)
