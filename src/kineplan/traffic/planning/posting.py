"""The kernels that enter passages into the ledger and take them out.

A change is made in place, and touches only its neighbours. Where it would reach far, as in a long queue, the
page is marked stale and settled once, after all changes. The pages are shared out among clerks, one to a
thread. Each page sees its changes in the same order, whoever keeps it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, int64, lean_kernel
from kineplan.traffic.basics import Records
from kineplan.traffic.ledger import Ledger, expect, near
from kineplan.traffic.planning.settling import reprice, settle
from kineplan.traffic.scenario import Floats, Indices, Offsets

LEG, LINK, READY = range(3)
"""The columns of bookings: a row for each link of each route drawn, in order."""
NEARBY = 32
AHEAD = 4
"""How many passages ahead of its work a clerk asks for memory."""


class Clerk(NamedTuple):
    keeps: NDArray[np.bool_]
    """By link."""
    stale: Indices
    """The number of pages to settle, then their links."""
    scratch: Records


class Passages(NamedTuple):
    """The routes and times of a simulated day. Where the times are not known, `left` is empty."""

    route_first: Offsets
    route_links: Indices
    departure: Floats
    left: Indices
    blocked: NDArray[np.uint16]


@lean_kernel
def enter_day(ledger: Ledger, clerk: Clerk, day: Passages, first_leg: int, stop_leg: int) -> None:
    """Append the passages of a run of legs. The next `post` settles them."""
    for leg in range(first_leg, stop_leg):
        for at in range(day.route_first[leg], day.route_first[leg + 1] - 1):
            link = int64(day.route_links[at])
            if clerk.keeps[link]:
                ready = _ready(ledger, day, leg, at)
                if ready >= 0:
                    _append(ledger, clerk, link, leg, ready, day.blocked[at])


@lean_kernel
def post(ledger: Ledger, clerk: Clerk, bookings: Indices, day: Passages, away: Offsets) -> None:
    """Enter `bookings`, take out what the legs in `away` held on `day`, and settle."""
    for at in range(len(bookings) - 1):
        soon = bookings[min(at + AHEAD, len(bookings) - 1)]
        if clerk.keeps[soon[LINK]]:
            expect(ledger, soon[LINK], soon[READY])
        leg, link, ready = bookings[at, LEG], int64(bookings[at, LINK]), float(bookings[at, READY])
        uses_token = leg == bookings[at + 1, LEG]  # A leg's last link costs none.
        if uses_token and clerk.keeps[link] and not _insert(ledger, clerk, link, leg, ready):
            _append(ledger, clerk, link, leg, ready, 0)
    for leg in away:
        stop = day.route_first[leg + 1] - 1
        for at in range(day.route_first[leg], stop):
            link = int64(day.route_links[at])
            if len(day.left) and at + AHEAD < stop and clerk.keeps[day.route_links[at + AHEAD]]:
                expect(ledger, day.route_links[at + AHEAD], day.left[at + AHEAD])
            if clerk.keeps[link] and ledger.pages[link].count and not _remove(ledger, day, link, leg, at):
                _mark_stale(ledger, clerk, link)
    for link in clerk.stale[1 : clerk.stale[0] + 1]:
        settle(ledger, int64(link), clerk.scratch)
    clerk.stale[0] = 0


@inline
def _ready(ledger: Ledger, day: Passages, leg: int, at: int) -> float:
    """When a car reached the end of a link of its route; negative or NaN if it never did."""
    if at == day.route_first[leg]:
        return day.departure[leg]
    return day.left[at - 1] + ledger.pages[day.route_links[at]].drive if day.left[at - 1] >= 0 else -1.0


@inline
def _mark_stale(ledger: Ledger, clerk: Clerk, link: int) -> None:
    if not ledger.pages[link].stale:
        ledger.pages[link].stale = True
        clerk.stale[0] += 1
        clerk.stale[clerk.stale[0]] = link


@inline
def _append(ledger: Ledger, clerk: Clerk, link: int, leg: int, ready: float, blocked: int) -> None:
    page = ledger.pages[link]
    entry = ledger.entries[page.start + page.count]
    entry.leg, entry.ready, entry.blocked, entry.hole = leg, ready, blocked, False
    page.count += 1
    _mark_stale(ledger, clerk, link)


@inline
def _insert(ledger: Ledger, clerk: Clerk, link: int, leg: int, ready: float) -> bool:
    """Put a passage in its place by moving those behind it towards the next hole, if that is near."""
    page = ledger.pages[link]
    if page.stale or page.count > 2 * page.slots + 8:
        return False
    entries, at = ledger.entries[page.start :], int64(near(ledger, page, ready)) - page.start
    while entries[at].ready <= ready:
        at += 1
    hole = at
    while hole < page.count and not entries[hole].hole:
        hole += 1
        if hole > at + 2 * NEARBY:
            return False
    if hole == page.count:
        hole = page.count = page.settled = page.count + 1
    for moved in range(hole, at, -1):
        entries[moved] = entries[moved - 1]
    entry = entries[at]
    entry.leg, entry.ready, entry.blocked, entry.hole = leg, ready, 0, False
    if not reprice(ledger, link, at, at, NEARBY + page.count // 32):
        _mark_stale(ledger, clerk, link)
    return True


@inline
def _remove(ledger: Ledger, day: Passages, link: int, leg: int, step: int) -> bool:
    """Turn a passage into a hole, if it can be found and the change stays near."""
    page = ledger.pages[link]
    if page.stale or not len(day.left):
        return False
    ready = _ready(ledger, day, leg, step)
    if not ready >= 0:
        return True
    entries, at = ledger.entries[page.start :], int64(near(ledger, page, ready - 0.5)) - page.start
    while entries[at].leg != leg or entries[at].hole:
        if entries[at].ready > ready:
            return False
        at += 1
    entries[at].hole = True
    return reprice(ledger, link, at, at, NEARBY + page.count // 32)


@lean_kernel
def make_room(ledger: Ledger, links: Indices, wanted: Indices, marks: Offsets) -> bool:
    """Make sure of a place for an entry on each of `links`. Return False if the ledger must grow first.

    A page that is too small moves behind all the others. `marks` holds where that is, and the largest room.
    `wanted` is a count by link, and is zero before and after.
    """
    for link in links:
        wanted[link] += 1
    fits = True
    for link in links:
        page, more = ledger.pages[link], wanted[link]
        wanted[link] = 0
        if more and page.count + more >= page.room:
            start, room = marks[0], page.count * 2 + more * 6 // 5 + 8
            fits = fits and start + room <= len(ledger.entries)
            if fits:
                for at in range(page.count + 1):
                    ledger.entries[start + at] = ledger.entries[page.start + at]
                    ledger.signposts[start + at] = ledger.signposts[page.start + at]
                page.start, page.room, marks[0], marks[1] = start, room, start + room, max(marks[1], room)
    return fits
