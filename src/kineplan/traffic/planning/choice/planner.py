"""A round of draws: the E-step, in batches against a ledger that is frozen within each.

A batch gives back its tokens, draws in parallel, and enters what it has booked. So each person sees the
choices of all the batches before hers. Batches are cut by size alone: the threads change no result.
"""

from array import array
from itertools import pairwise
from queue import Empty, SimpleQueue

import numpy as np

from kineplan.parallel import ONE_THREAD, Workers, run_tasks, stop_if_cancelled
from kineplan.traffic.base.arrays import Floats, Indices, items_of
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.model.plans import Legs, Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.times import Times, deadlines, stage_deadlines
from kineplan.traffic.model.vehicles import vehicle_table
from kineplan.traffic.model.windows import AreaTolls
from kineplan.traffic.planning.choice.bounds import Bounds, bounds_round
from kineplan.traffic.planning.choice.context import Context, DrawSettings, Workspace, new_workspace
from kineplan.traffic.planning.choice.draws import Drawn, draw_days, value_all_legs
from kineplan.traffic.planning.ledger.keeper import NO_LEGS, LedgerKeeper
from kineplan.traffic.planning.ledger.updates import LINK
from kineplan.traffic.planning.options import MOST_CANDIDATES
from kineplan.traffic.records.day_record import DayRecord
from kineplan.traffic.routing.graph import main_mode_graph
from kineplan.traffic.scoring.rules import leg_rules, scoring_rules

FEWEST_PER_TASK = 8
MOST_PER_TASK = 1024
"""Persons that a thread takes at a time."""


class Planner:
    """A scenario's ledger and plans, which rounds of draws improve. Begin with `start` or `refit`.

    Args:
        scenario: Its plans are the given ones. An end that may not move, or has not, stays as they have it.
        bounds: What may change.
        workers: The threads to use.
    """

    _context: Context

    def __init__(self, scenario: Scenario, bounds: Bounds, workers: Workers = ONE_THREAD):
        self.scenario = scenario
        self.bounds = frozen(bounds)
        self.keeper = LedgerKeeper(scenario, workers)
        self._workers = workers

    @property
    def context(self) -> Context:
        if self._context.ledger is not self.keeper.ledger:
            self._context = self._context._replace(ledger=self.keeper.ledger)
        return self._context

    def start(self, plans: Plans, times: Times) -> None:
        """Take up `plans` on empty roads, expecting `times`."""
        self._legs = legs = plans.legs
        self.keeper.clear(legs, times.leg_departure[legs.driven & ~np.isnan(times.leg_departure)])
        self._context = Context(
            graph=main_mode_graph(self.scenario),
            ledger=self.keeper.ledger,
            rules=scoring_rules(self.scenario),
            leg_rules=leg_rules(self.scenario, legs),
            legs=legs.arrays,
            vehicles=vehicle_table(self.scenario.vehicle_types),
            mode_bits=_mode_bits(self.scenario, legs),
            money=_utilities_of_tolls(self.scenario, legs),
            bounds=self.bounds,
            ends=deadlines(self.scenario, plans),
            stage_ends=stage_deadlines(self.scenario, plans),
            times=Times._make(map(np.copy, times)),
        )
        self._idle_memory: SimpleQueue[tuple[Workspace, Indices]] = SimpleQueue()

    def refit(self, day: DayRecord, otherwise: Times, *, knock_on: float = 1.0) -> None:
        """The M-step: take up the plans of `day`, and fit the ledger to it.

        Args:
            day: A day of the scenario.
            otherwise: The times that those expect who did not finish it.
            knock_on: As in `Ledger`.
        """
        stuck = ~np.isnan(day.stuck)
        by_activity = stuck[self.scenario.population.person]
        by_leg = stuck[day.leg_person]
        cut_off = by_activity, by_activity, by_leg, by_leg
        self.start(day.plans, Times._make(map(np.where, cut_off, otherwise, day.times)))
        self.keeper.make_room(day.plans.legs.route_links)
        value_all_legs(self.context, self.keeper.ledger.value_of_time)
        self.keeper.ledger.knock_on[0] = knock_on
        self.keeper.enter_day(day.passages)
        self.keeper.withdraw()

    def draw(
        self,
        persons: Indices,
        settings: DrawSettings,
        batches: int,
        *,
        book: bool = True,
        together: bool = False,
    ) -> Plans:
        """Let some persons draw, and return everyone's plans.

        Args:
            persons: Who draws, in this order.
            settings: How they choose.
            batches: Into how many batches they are cut.
            book: Whether their choices go into the ledger. If not, none sees another.
            together: Whether all give back their tokens at the start, and not batch by batch.
        """
        keeper = self.keeper
        starts, legs = items_of(self._legs.first[self.scenario.population.first], persons)
        drawn = Drawn(np.zeros(len(self._legs), np.float32), np.zeros(len(self._legs), np.int32))
        routes = array("i")
        if together:
            keeper.forget_times(self._legs)
        keeper.withdraw(legs if together else NO_LEGS)
        for low, high in pairwise(np.unique(np.linspace(0, len(persons), batches + 1).astype(int)).tolist()):
            stop_if_cancelled()
            own = legs[starts[low] : starts[high]]
            keeper.withdraw(own if book and not together else NO_LEGS)
            bookings = self._draw_batch(settings, persons[low:high], drawn)
            if book:
                keeper.book(bookings)
                keeper.ledger.value_of_time[own] = drawn.value_of_time[own]
            routes.frombytes(bookings[:, LINK].tobytes())
        if settings.reroute:
            driven = legs[drawn.route_length[legs] > 0]
            self._legs = self._legs.with_routes(
                driven, drawn.route_length[driven], np.frombuffer(routes, np.int32)
            )
            self._context = self._context._replace(legs=self._legs.arrays)
            self._idle_memory = SimpleQueue()  # It has room for the old routes only.
        keeper.forget_times(self._legs)
        return self._plans()

    def _plans(self) -> Plans:
        """The plans with an end time for each departure that was chosen, and the others as given."""
        given = self.scenario.plans
        ends = self._context.ends
        chosen = ~np.isnan(self.bounds.earliest) & np.isinf(ends.duration) & np.isfinite(ends.end_time)
        return Plans(
            end_time=np.where(chosen, ends.end_time, given.end_time),
            duration=np.where(chosen, np.nan, given.duration),
            legs=self._legs,
        )

    def _draw_batch(self, settings: DrawSettings, persons: Indices, drawn: Drawn) -> Indices:
        """Return the batch's bookings."""
        pool, threads = self._workers
        shared = self.context, settings, drawn
        size = MOST_PER_TASK
        if pool:
            size = min(size, max(FEWEST_PER_TASK, -(-len(persons) // (4 * threads))))
        if len(persons) < 2 * size:
            return self._draw_task(shared, persons)
        tasks = (persons[low : low + size] for low in range(0, len(persons), size))
        return np.concatenate(list(run_tasks(self._draw_task, shared, tasks, executor=pool, threads=1)))

    def _draw_task(self, shared: tuple[Context, DrawSettings, Drawn], persons: Indices) -> Indices:
        context, settings, drawn = shared
        try:
            work, bookings = self._idle_memory.get_nowait()
        except Empty:
            work = new_workspace(context, MOST_CANDIDATES)
            most_legs = np.diff(context.legs.first[context.rules.first]).max()
            bookings = np.empty((most_legs * len(work.log) + 2**16, 3), np.int32)
        parts = []
        while len(persons):
            done, booked = draw_days(context, settings, work, bookings, persons, drawn)
            parts.append(bookings[:booked].copy())
            persons = persons[done:]
        self._idle_memory.put((work, bookings))
        return np.concatenate(parts)


def _mode_bits(scenario: Scenario, legs: Legs) -> Indices:
    bits = {mode: 1 << number for number, mode in enumerate(scenario.settings.main_modes)}
    return frozen(np.array([bits.get(mode, 0) for mode in legs.modes], np.int32))


def _utilities_of_tolls(scenario: Scenario, legs: Legs) -> Floats:
    """An area's toll is saved only if all of a person's legs keep out, so each is charged its share."""
    money = scoring_rules(scenario).money
    if not isinstance(scenario.tolls, AreaTolls):
        return money
    driven = np.bincount(scenario.population.person[legs.origin], legs.driven, len(money))
    return frozen(money / np.maximum(1, driven))


def fitted_to(day: DayRecord, bounds: Bounds | None = None, *, knock_on: float = 1.0) -> Planner:
    """A planner whose ledger holds `day`. By default any departure may move."""
    planner = Planner(day.scenario, bounds or bounds_round(day))
    planner.refit(day, Times._make(map(np.nan_to_num, day.times)), knock_on=knock_on)
    return planner
