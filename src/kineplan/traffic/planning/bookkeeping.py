"""Keeping a ledger: its memory, and the clerks who post to it."""

from collections.abc import Callable

import numpy as np

from kineplan.parallel import Workers, run_tasks
from kineplan.traffic.day import Day
from kineplan.traffic.ledger import AWAY, ENTRY, PACE_STEP, PACE_STEPS, Ledger
from kineplan.traffic.planning import posting
from kineplan.traffic.planning.posting import LINK, Clerk, Passages
from kineplan.traffic.scenario import Floats, Indices, Offsets, Plans

NO_BOOKINGS = np.empty((0, 3), np.int32)
PASSAGES_PER_CLERK = 1_000_000
"""A ledger with fewer for each thread has fewer clerks: handing over would cost more than it saves."""


class Books:
    """A ledger under change. Its arrays are reused from day to day, and replaced when they must grow."""

    def __init__(self, ledger: Ledger, workers: Workers):
        self.ledger, self._workers = ledger, workers
        self._wanted, self._marks = np.zeros(len(ledger.pages), np.int32), np.array([1, 0])

    def open(self, plans: Plans, departures: Floats) -> None:
        """Empty the ledger, for traffic of about the size of `plans` and with such departures."""
        pages, pace = self.ledger.pages, self.ledger.pace
        for field in ("start", "count", "settled", "slots", "room", "stale"):
            pages[field] = 0
        steps = np.clip(departures // PACE_STEP, 0, PACE_STEPS - 2).astype(int)
        density = np.convolve(np.bincount(steps, minlength=PACE_STEPS), np.ones(15), "same")
        density = density + 1 + len(departures) / PACE_STEPS
        pace[1:] = np.cumsum(density) / (density.sum() + 1)
        clerks = min(self._workers.count, 1 + len(plans.route_links) // PASSAGES_PER_CLERK)
        keeper = np.arange(len(pages)) // 16 % clerks
        lists = np.zeros((clerks, len(pages) + 1), np.int32)
        self._clerks = [Clerk(keeper == k, lists[k], np.empty((2, 1), ENTRY)) for k in range(clerks)]
        if self._marks[0] > 1.4 * len(plans.route_links) + 32 * len(
            pages
        ):  # Give back what moved pages left.
            first = {name: getattr(self.ledger, name)[:1].copy() for name in ("entries", "signposts")}
            self.ledger = self.ledger._replace(**first)
        self._marks, self._bookings = np.array([1, 0]), NO_BOOKINGS
        self.forget_times(plans)

    def enter_day(self, day: Day) -> None:
        """Enter the day whose plans the ledger was opened for."""
        self._held = Passages(
            day.plans.route_first, day.plans.route_links, day.departure, day.left, day.blocked
        )
        self._each_clerk(posting.enter_day, self._held, 0, len(day.departure))

    def enter_again(self, legs: Offsets, worth: np.ndarray) -> None:
        """Undo `hand_back` for a run of legs of the entered day."""
        low, high = int(legs[0]), int(legs[-1]) + 1
        self.ledger.worth[legs] = worth
        self.make_room(self._held.route_links[self._held.route_first[low] : self._held.route_first[high]])
        self._each_clerk(posting.enter_day, self._held, low, high)

    def forget_times(self, plans: Plans) -> None:
        """Note that the ledger holds the routes of `plans`, at times that are not on record."""
        unknown = np.empty(0), np.empty(0, np.int32), np.empty(0, np.uint16)
        self._held = Passages(plans.route_first, plans.route_links, *unknown)

    def book(self, bookings: Indices) -> None:
        """Have `bookings` entered at the next `hand_back`."""
        self.make_room(np.ascontiguousarray(bookings[:, LINK]))
        self._bookings = bookings

    def hand_back(self, legs: Offsets) -> None:
        """Take out the passages of `legs`, and make the ledger ready to quote."""
        self.ledger.worth[legs] = AWAY
        self._each_clerk(posting.post, self._bookings, self._held, legs)
        self._bookings = NO_BOOKINGS

    def _each_clerk(self, work: Callable[..., None], *arguments: object) -> None:
        def keep(ledger: Ledger, clerk: Clerk) -> None:
            work(ledger, clerk, *arguments)

        pool = self._workers.pool if len(self._clerks) > 1 else None
        list(run_tasks(keep, self.ledger, self._clerks, executor=pool, threads=1))

    def make_room(self, links: Indices) -> None:
        """Make sure of a place for a passage on each of `links`."""
        while not posting.make_room(self.ledger, links, self._wanted, self._marks):
            # Memory that is never written takes no space, so a generous size is free.
            used, size = (
                self._marks[0],
                2 * len(self.ledger.entries) + 3 * len(links) + 32 * len(self._wanted),
            )
            entries, signposts = np.empty(size, ENTRY), np.empty(size, np.int32)
            entries[:used], signposts[:used] = self.ledger.entries[:used], self.ledger.signposts[:used]
            self.ledger = self.ledger._replace(entries=entries, signposts=signposts)
        if self._marks[1] > self._clerks[0].scratch.shape[1]:
            shape = 2, 2 * self._marks[1]
            self._clerks = [clerk._replace(scratch=np.empty(shape, ENTRY)) for clerk in self._clerks]
