"""Keeping a ledger: its memory, and the threads that update it."""

from collections.abc import Callable

import numpy as np

from kineplan.parallel import Workers, run_tasks
from kineplan.traffic.base.arrays import Flags, Floats, Indices, Offsets
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.model.passages import Passages
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.vehicles import vehicle_table
from kineplan.traffic.planning.ledger import updates
from kineplan.traffic.planning.ledger.transit import Buses
from kineplan.traffic.planning.ledger.updates import LARGEST_ROOM, LEG, LINK, USED, Shard
from kineplan.traffic.routing.ledger import (
    ENTRY,
    LOAD_STEPS,
    PROFILE_STEP,
    PROFILE_STEPS,
    SIZE_STEP,
    WITHDRAWN,
    Ledger,
    empty_ledger,
)

NO_LEGS = np.empty(0, np.int64)
PASSAGES_PER_SHARD = 1_000_000
"""A ledger with fewer for each thread has fewer shards: handing over would cost more than it saves."""
MOST_KEPT_ENTRIES = 8_000_000
"""The room for up to so many is used again, which is quicker than getting it anew."""
_NO_BOOKINGS = np.empty((0, 3), np.int32)


class LedgerKeeper:
    """A ledger under change. Its arrays are replaced when they must grow."""

    def __init__(self, scenario: Scenario, workers: Workers):
        ledger = empty_ledger(scenario)
        self.ledger = ledger._replace(load=np.zeros((len(ledger.links), LOAD_STEPS), np.float32))
        self._scenario = scenario
        self._workers = workers
        self._wanted = np.zeros(len(self.ledger.links), np.int32)
        self.free()

    def simplify(self, left_out: Flags, quiet: Flags) -> None:
        """From the next `clear` on, take some links to have no queue, and some a slight one."""
        self.free()
        self.ledger.links["left_out"] = left_out
        self.ledger.links["quiet"] = quiet & ~left_out

    def free(self) -> None:
        """Empty the ledger, and give back the memory of a large one."""
        links = self.ledger.links
        self.ledger.load[(links["room"] > 0) | links["quiet"]] = 0
        for field in ("start", "count", "ordered", "slots", "room", "longest_wait", "stale"):
            links[field] = 0
        self.ledger = self.ledger._replace(load_factor=1.0)
        if len(self.ledger.entries) > MOST_KEPT_ENTRIES:
            self.ledger = self.ledger._replace(
                entries=self.ledger.entries[:1].copy(), slot_start=np.zeros(1, np.int32)
            )
        self._memory = np.array([1, 0])
        self._bookings = _NO_BOOKINGS
        self._day: Passages | None = None

    def clear(self, legs: Legs, departures: Floats) -> None:
        """Empty the ledger, for about the traffic of `legs`, which leaves at about these times."""
        self.free()
        links = self.ledger.links
        steps = np.clip(departures // PROFILE_STEP, 0, PROFILE_STEPS - 2).astype(int)
        density = np.convolve(np.bincount(steps, minlength=PROFILE_STEPS), np.ones(15), "same")
        density = density + 1 + len(departures) / PROFILE_STEPS
        self.ledger.time_profile[1:] = np.cumsum(density) / (density.sum() + 1)
        shards = min(self._workers.count, 1 + len(legs.route_links) // PASSAGES_PER_SHARD)
        shard_of = np.arange(len(links)) // 16 % shards  # Neighbours in memory stay with one thread.
        self._shards = [
            Shard(
                (shard_of == shard) & ~links["left_out"],
                np.zeros(len(links) + 1, np.int32),
                np.empty((2, 1), ENTRY),
            )
            for shard in range(shards)
        ]
        sizes = _sizes(vehicle_table(self._scenario.vehicle_types)["flow_units"])[legs.vehicle_type]
        self.ledger = self.ledger._replace(value_of_time=np.zeros(len(legs), np.float32), size=sizes)
        self.forget_times(legs)

    def enter_day(self, day: Passages) -> None:
        """Enter the day whose legs the ledger was cleared for, and has room for."""
        self._each_shard(updates.enter_day, day)
        self._day = day._replace(blocked=frozen(np.empty(0, np.uint16)))

    def book_buses(self, buses: Buses) -> None:
        """Have transit vehicles entered at the next `withdraw`. Their runs are numbered on from the legs."""
        ledger = self.ledger
        self.ledger = ledger._replace(
            value_of_time=np.append(ledger.value_of_time, buses.value_of_time.astype(np.float32)),
            size=np.append(ledger.size, _sizes(buses.flow_units)),
        )
        bookings = buses.passages.copy()
        bookings[:, LEG] += len(ledger.size)
        self.book(bookings)

    def forget_times(self, legs: Legs) -> None:
        """Note that the ledger holds the routes of `legs`, at times that are not on record."""
        unknown = np.empty(0), np.empty(0, np.int32), np.empty(0, np.uint16)
        self._day = frozen(
            Passages(legs.route_first, legs.route_links, *unknown, np.empty(0), self.ledger.roads)
        )

    def book(self, bookings: Indices) -> None:
        """Have `bookings` entered at the next `withdraw`."""
        self.make_room(bookings[:, LINK].copy())
        self._bookings = bookings

    def withdraw(self, legs: Offsets = NO_LEGS) -> None:
        """Take out the passages of `legs`, and make the ledger ready to quote."""
        self.ledger.value_of_time[legs] = WITHDRAWN
        self._each_shard(updates.update, self._bookings, self._day, legs)
        self._bookings = _NO_BOOKINGS

    def make_room(self, links: Indices) -> None:
        """Make sure of a place for a passage on each of `links`."""
        links = frozen(links)
        while not updates.make_room(self.ledger, links, self._wanted, self._memory):
            # Memory that is never written takes no space, so a generous size is free.
            size = 2 * len(self.ledger.entries) + 3 * len(links) + 32 * len(self._wanted)
            used = self._memory[USED]
            entries = np.empty(size, ENTRY)
            entries[:used] = self.ledger.entries[:used]
            index = np.empty(size, np.int32)
            index[:used] = self.ledger.slot_start[:used]
            self.ledger = self.ledger._replace(entries=entries, slot_start=index)
        if self._memory[LARGEST_ROOM] > self._shards[0].scratch.shape[1]:
            shape = 2, 2 * self._memory[LARGEST_ROOM]
            self._shards = [shard._replace(scratch=np.empty(shape, ENTRY)) for shard in self._shards]

    def _each_shard(self, kernel: Callable[..., None], *arguments: object) -> None:
        def work(ledger: Ledger, shard: Shard) -> None:
            kernel(ledger, shard, *arguments)

        if len(self._shards) == 1:
            work(self.ledger, self._shards[0])
        else:
            list(run_tasks(work, self.ledger, self._shards, executor=self._workers.pool))


def _sizes(flow_units: Floats) -> np.ndarray:
    return np.minimum(np.rint(flow_units / SIZE_STEP), 255).astype(np.uint8)
