"""A round of draws: the E-step, in batches against a ledger that is frozen within each.

A batch gives back its tokens, draws in parallel, and enters what it has booked. So each person sees the
choices of all the batches before hers. Batches are cut by size alone: the threads change no result.
"""

from array import array
from dataclasses import replace
from itertools import pairwise
from queue import Empty, SimpleQueue

import numpy as np

from kineplan.compiled import switch
from kineplan.parallel import ONE_THREAD, Workers, run_tasks, stop_if_cancelled
from kineplan.traffic.base.arrays import Floats, Indices, Offsets
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.model.plans import Legs, Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.times import Times, deadlines, stage_deadlines
from kineplan.traffic.model.vehicles import vehicle_table
from kineplan.traffic.model.windows import AreaTolls
from kineplan.traffic.planning.choice.bounds import Bounds
from kineplan.traffic.planning.choice.context import Context, DrawSettings, Workspace, new_workspace
from kineplan.traffic.planning.choice.draws import (
    SPARE_BOOKINGS,
    Drawn,
    chosen_legs,
    draw_days,
    value_all_legs,
)
from kineplan.traffic.planning.choice.ways import Ways, present_ways
from kineplan.traffic.planning.ledger.keeper import NO_LEGS, LedgerKeeper
from kineplan.traffic.planning.ledger.transit import Seats, TransitDay, buses, transit_on
from kineplan.traffic.planning.ledger.updates import LINK
from kineplan.traffic.planning.options import MOST_CANDIDATES
from kineplan.traffic.planning.protection import no_protection
from kineplan.traffic.records.day_record import DayRecord
from kineplan.traffic.routing.roads import roads_of
from kineplan.traffic.routing.transit.services import NO_DEPARTURE
from kineplan.traffic.routing.transit.trips import with_ride_times
from kineplan.traffic.scoring.rules import leg_rules, scoring_rules

FEWEST_PER_TASK = 8
MOST_PER_TASK = 1024
"""Persons that a thread takes at a time."""
FEWEST_TO_EXTRAPOLATE = 2000
"""So many persons' draws show about where the loads of all will be."""
MOST_EXTRAPOLATION = 100
LONGEST_OVERRUN = 12 * 3600.0
"""A day that takes so many seconds longer than expected has fallen apart."""
SAME_TIME = 30.0
"""A held activity keeps its given end time or duration if the draw ends it within so many seconds of that."""


class Planner:
    """A scenario's ledger and plans, which rounds of draws improve. Begin with `start` or `refit`.

    Args:
        scenario: Its plans are the given ones. An end that may not move, or has not, stays as they have it.
        bounds: What may change.
        workers: The threads to use.
        modes: Whether it will be offered ways by other modes.
    """

    _context: Context

    def __init__(
        self, scenario: Scenario, bounds: Bounds, workers: Workers = ONE_THREAD, *, modes: bool = False
    ):
        self.scenario = scenario
        self.bounds = frozen(bounds)
        self.keeper = LedgerKeeper(scenario, workers)
        self.protection = no_protection(len(scenario.population))
        """Against losses. It holds from the next `start` or `refit`."""
        self._workers = workers
        self._has_ways = switch(modes or scenario.timetable is not None)

    @property
    def context(self) -> Context:
        if self._context.ledger is not self.keeper.ledger:
            self._context = self._context._replace(ledger=self.keeper.ledger)
        return self._context

    def start(self, plans: Plans, times: Times, transit: TransitDay, ways: Ways | None = None) -> None:
        """Take up `plans` on roads that hold only the vehicles of `transit`.

        Args:
            plans: Those to improve.
            times: What people expect of them.
            transit: When the vehicles come.
            ways: The legs of `plans`, with their alternatives. By default there are none.
        """
        self._take_up(plans, times, transit, ways)
        self._book_buses(transit)

    def refit(self, day: DayRecord, otherwise: Times, ways: Ways | None = None) -> None:
        """The M-step: take up the plans of `day`, and fit the ledger to it.

        Args:
            day: A day of the scenario.
            otherwise: The times that those expect whose day fell apart. Only the activities' count.
            ways: As for `start`.
        """
        transit = transit_on(day)
        self._take_up(day.plans, expected_times(day, otherwise), transit, ways)
        self.keeper.make_room(day.plans.legs.route_links)
        value_all_legs(self.context, self.keeper.ledger.value_of_time)
        self.keeper.enter_day(day.passages)
        self._seats.enter_day(day.transit)
        self._book_buses(transit)
        self.keeper.withdraw()

    def _take_up(self, plans: Plans, times: Times, transit: TransitDay, ways: Ways | None) -> None:
        legs, choices = ways or present_ways(plans.legs)
        self._legs = legs
        departures = times.departure[plans.legs.origin[plans.legs.driven]]
        self.keeper.clear(legs, departures[~np.isnan(departures)])
        self._seats = Seats(self.scenario, transit.record, legs.ride)
        self._context = Context(
            graph=roads_of(self.scenario, *self.scenario.settings.main_modes),
            ledger=self.keeper.ledger,
            services=self._seats.services,
            rules=scoring_rules(self.scenario),
            leg_rules=leg_rules(self.scenario, legs),
            legs=legs.arrays,
            choices=choices,
            has_ways=self._has_ways,
            vehicles=vehicle_table(self.scenario.vehicle_types),
            mode_bits=_mode_bits(self.scenario, legs),
            money=_utilities_of_tolls(self.scenario, plans.legs),
            weights=self.protection.weights,
            slack=self.protection.slack,
            bounds=self.bounds,
            ends=deadlines(self.scenario, plans),
            stage_ends=stage_deadlines(self.scenario, replace(plans, legs=legs)),
            times=Times(times.arrival.copy(), times.departure.copy(), *np.full((2, len(legs)), np.nan)),
        )
        self._idle_memory: SimpleQueue[tuple[Workspace, Indices]] = SimpleQueue()

    def _book_buses(self, transit: TransitDay) -> None:
        if len(transit.value_of_time):
            self.keeper.book_buses(buses(self.scenario, transit))

    def draw(
        self,
        persons: Indices,
        settings: DrawSettings,
        batches: int,
        *,
        book: bool = True,
        together: bool = False,
        extrapolate: bool = False,
    ) -> Plans:
        """Let some persons draw, and return everyone's plans.

        Args:
            persons: Who draws, in this order.
            settings: How they choose.
            batches: Into how many batches they are cut.
            book: Whether their choices go into the ledger, so that they see each other. Its memory is then
                freed after the round, so the next needs a `start` or `refit`.
            together: Whether all give back their tokens at the start, and not batch by batch.
            extrapolate: Whether the loads of those who have drawn are scaled up to all `persons`. On roads
                that start empty, the first would otherwise crowd into the peak.
        """
        keeper = self.keeper
        count = len(self._legs)
        drawn = Drawn(
            value_of_time=np.zeros(count, np.float32),
            route_length=np.zeros(count, np.int32),
            departure=np.full(count, NO_DEPARTURE, np.int32),
            boards=np.zeros(count),
        )
        routes = array("i")
        if together:
            keeper.forget_times(self._legs)
        self._withdraw(self._chosen_legs(persons) if together else NO_LEGS)
        for low, high in pairwise(np.unique(np.linspace(0, len(persons), batches + 1).astype(int)).tolist()):
            stop_if_cancelled()
            batch = persons[low:high]
            self._withdraw(self._chosen_legs(batch) if book and not together else NO_LEGS)
            if extrapolate:
                keeper.ledger = keeper.ledger._replace(load_factor=_extrapolation(low, len(persons)))
            bookings = self._draw_batch(settings, batch, drawn)
            if book:
                own = self._chosen_legs(batch)
                keeper.book(bookings)
                keeper.ledger.value_of_time[own] = drawn.value_of_time[own]
                self._seats.book(own, drawn.departure[own])
            routes.frombytes(bookings[:, LINK].tobytes())
        if book:
            keeper.free()
            self._context = self._context._replace(ledger=keeper.ledger)  # Or it would keep the old arrays.
        legs = self._chosen_legs(persons)
        if settings.reroute:
            driven = legs[drawn.route_length[legs] > 0]
            self._legs = self._legs.with_routes(
                driven, drawn.route_length[driven], np.frombuffer(routes, np.int32)
            )
            self._context = self._context._replace(legs=self._legs.arrays)
            self._idle_memory = SimpleQueue()  # It has room for the old routes only.
        rides = legs[drawn.departure[legs] != NO_DEPARTURE]
        if len(rides) and settings.reroute:
            times = self._context.times
            seconds = times.leg_arrival[rides] - times.leg_departure[rides]
            self._legs = with_ride_times(self._legs, rides, seconds, drawn.boards[rides])
        plans = self._plans()
        if book:
            del self._context
        return plans

    def _chosen_legs(self, persons: Indices) -> Offsets:
        """The legs by which `persons` travel, in their order."""
        context = self._context
        return chosen_legs(context.rules.first, context.choices.chosen, context.legs.first, persons)

    def _withdraw(self, legs: Offsets) -> None:
        self.keeper.withdraw(legs)
        self._seats.withdraw(legs)

    def _plans(self) -> Plans:
        """The plans with an end time for each departure that was chosen, and the others as given."""
        given = self.scenario.plans
        context = self._context
        ends = context.ends
        chosen = ~np.isnan(self.bounds.earliest) & np.isinf(ends.duration) & np.isfinite(ends.end_time)
        given_ends = deadlines(self.scenario, given)
        begins = np.nan_to_num(context.times.arrival)
        as_given = np.maximum(begins, np.minimum(given_ends.end_time, begins + given_ends.duration))
        same = np.isclose(np.maximum(begins, ends.end_time), as_given, rtol=0, atol=SAME_TIME)
        chosen &= ~(self.bounds.preferred.is_held & same)
        ways = context.choices.chosen
        has_alternatives = len(self._legs.first) > len(ways) + 1
        return Plans(
            end_time=np.where(chosen, ends.end_time, given.end_time),
            duration=np.where(chosen, np.nan, given.duration),
            legs=self._legs.of_trips(ways) if has_alternatives else self._legs,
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
            most_drives = len(work.day) * int(self._legs.by_trip(self._legs.driven).max())
            bookings = np.empty((most_drives * len(work.log) + SPARE_BOOKINGS, 3), np.int32)
        parts = []
        while len(persons):
            done, booked = draw_days(context, settings, work, bookings, persons, drawn)
            parts.append(bookings[:booked].copy())
            persons = persons[done:]
        self._idle_memory.put((work, bookings))
        return np.concatenate(parts)


def expected_times(day: DayRecord, otherwise: Times) -> Times:
    """The times of `day`, with those of the activities from `otherwise` for whoever's day fell apart.

    It did if she did not finish it, or if it took far longer. No draw could move her times back from there.
    """
    people = day.scenario.population
    since_first = [
        each.arrival - people.of_first_activity(each.departure)[people.person] for each in (day, otherwise)
    ]
    overran = np.bincount(people.person, since_first[0] > since_first[1] + LONGEST_OVERRUN, len(people)) > 0
    cut_off = (overran | ~np.isnan(day.stuck))[people.person]
    return day.times._replace(
        arrival=np.where(cut_off, otherwise.arrival, day.arrival),
        departure=np.where(cut_off, otherwise.departure, day.departure),
    )


def _extrapolation(drawn: int, persons: int) -> float:
    """The factor from the loads of the first few to those of all. It is damped while they are very few."""
    damping = max(FEWEST_TO_EXTRAPOLATE, persons / MOST_EXTRAPOLATION)
    return (persons + damping) / (drawn + damping)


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
