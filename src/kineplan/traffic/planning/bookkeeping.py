"""Keeping a ledger: refitting it to a simulated day, and posting what travellers book and hand back."""

from concurrent.futures import Executor

import numpy as np

from kineplan.compiled import inline, lean_kernel
from kineplan.parallel import run_tasks
from kineplan.traffic.basics import Records
from kineplan.traffic.day import Day
from kineplan.traffic.ledger import AWAY, ENTRY, PACE_STEP, PACE_STEPS, Ledger
from kineplan.traffic.planning.settling import settle
from kineplan.traffic.scenario import Floats, Indices, Offsets, Plans

ENTRIES_PER_TASK = 100_000


def refit(ledger: Ledger, day: Day) -> Ledger:
    """Replace the passages by those of `day`. Like `post`, this reuses the ledger's memory and leaves it unsettled."""
    ledger = make_room(cleared(ledger), count_passages(day.plans, len(ledger.pages)))
    _enter_day(ledger, day.plans, day.departure, day.left, day.blocked)
    return ledger


def cleared(ledger: Ledger) -> Ledger:
    for field in ("start", "count", "settled", "room", "stale"):
        ledger.pages[field] = 0
    return ledger


def set_pace(ledger: Ledger, times: Floats) -> None:
    """Tell an empty ledger about when traffic is to be expected. This bears on speed alone."""
    counts = np.bincount(np.clip(times // PACE_STEP, 0, PACE_STEPS - 2).astype(int), minlength=PACE_STEPS)
    density = np.convolve(counts, np.ones(15), "same") + 1 + len(times) / PACE_STEPS
    ledger.pace[1:] = np.cumsum(density) / (density.sum() + 1)


@lean_kernel
def hand_back(ledger: Ledger, plans: Plans, legs: Offsets) -> None:
    for leg in legs:
        ledger.worth[leg] = AWAY
        for at in range(plans.route_first[leg], plans.route_first[leg + 1]):
            page = ledger.pages[plans.route_links[at]]
            page.stale |= page.count > 0


def count_passages(plans: Plans, links: int) -> Offsets:
    counts = np.zeros(links, np.int64)
    _count(plans.route_links, counts)
    return counts


def post(ledger: Ledger, bookings: Records) -> Ledger:
    """Append bookings to their pages."""
    ledger = make_room(ledger, np.bincount(bookings["link"], minlength=len(ledger.pages)))
    _enter_bookings(ledger, bookings)
    return ledger


def make_room(ledger: Ledger, more: Offsets) -> Ledger:
    """Move each page that cannot take `more` entries to a larger place after all the others."""
    pages = ledger.pages
    full = np.flatnonzero((pages["count"] + more >= pages["room"]) & (more > 0))
    if not len(full):
        return ledger
    used = (pages["start"] + pages["room"]).max(initial=1)
    room = (pages["count"][full] + more[full]) * 9 // 8 + 8
    ends = used + np.cumsum(room)
    if ends[-1] > len(ledger.entries):
        # Memory that is never written takes no space, so a generous size is free.
        entries, index = np.empty(3 * ends[-1], ENTRY), np.empty(3 * ends[-1], np.int32)
        entries[:used] = ledger.entries[:used]
        index[:used] = ledger.index[:used]
        ledger = ledger._replace(entries=entries, index=index)
    _move_pages(ledger, full, ends - room)
    pages["room"][full] = room
    return ledger


def settle_all(ledger: Ledger, pool: Executor | None) -> None:
    """Settle every page, so that the ledger can quote again."""
    links = np.flatnonzero(ledger.pages["stale"])
    task = np.cumsum(ledger.pages["count"][links]) // ENTRIES_PER_TASK
    tasks = np.split(links, np.flatnonzero(np.diff(task)) + 1)
    list(run_tasks(_settle_some, ledger, tasks, executor=pool, threads=1))


def _settle_some(ledger: Ledger, links: Offsets) -> None:
    settle(ledger, links, np.empty((2, ledger.pages["count"][links].max(initial=0) + 1), ENTRY))


@lean_kernel
def _count(links: Indices, counts: Offsets) -> None:
    for link in links:
        counts[link] += 1


@lean_kernel
def _move_pages(ledger: Ledger, links: Offsets, starts: Offsets) -> None:
    for moved in range(len(links)):
        page = ledger.pages[links[moved]]
        for at in range(page.count):
            ledger.entries[starts[moved] + at] = ledger.entries[page.start + at]
        page.start, page.stale = starts[moved], True


@inline
def _enter(ledger: Ledger, link: int, leg: int, ready: float, blocked: float) -> None:
    page = ledger.pages[link]
    entry = ledger.entries[page.start + page.count]
    entry.leg, entry.ready, entry.blocked = leg, ready, blocked
    page.count, page.stale = page.count + 1, True


@lean_kernel
def _enter_bookings(ledger: Ledger, bookings: Records) -> None:
    for at in range(len(bookings) - 1):
        if bookings[at].leg == bookings[at + 1].leg:  # A leg's last link costs no token.
            _enter(ledger, bookings[at].link, bookings[at].leg, bookings[at].ready, 0.0)


@lean_kernel
def _enter_day(ledger: Ledger, plans: Plans, departure: Floats, left: Indices, blocked: np.ndarray) -> None:
    for leg in range(len(departure)):
        ready = departure[leg]
        for at in range(plans.route_first[leg], plans.route_first[leg + 1] - 1):
            if np.isnan(ready):
                break
            _enter(ledger, plans.route_links[at], leg, ready, float(blocked[at]))
            ready = left[at] + ledger.pages[plans.route_links[at + 1]].drive if left[at] >= 0 else np.nan
