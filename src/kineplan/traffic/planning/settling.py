"""The kernel that brings a ledger's pages up to date after cars have booked or handed back tokens."""

import numpy as np

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.basics import Record, Records
from kineplan.traffic.ledger import AWAY, Ledger, next_token, slot
from kineplan.traffic.scenario import Offsets


@lean_kernel
def settle(ledger: Ledger, links: Offsets, scratch: Records) -> None:
    """Drop the legs that are `AWAY`, sort in what was appended, queue and price. `scratch` has two rows."""
    for link in links:
        page = ledger.pages[link]
        fresh = scratch[0, : page.count - page.settled + 1]
        _sort_fresh(ledger, page, fresh)
        page.count = page.settled = _queue(ledger, link, fresh, scratch[1])
        _price(ledger, page, scratch[1])
        page.stale = False


@inline
def _sort_fresh(ledger: Ledger, page: Record, fresh: Records) -> None:
    """Sort the appended entries into `fresh`: by slot first, which leaves little for an insertion sort."""
    count = len(fresh) - 1
    fresh[count].ready = np.inf
    if count == 0:
        return
    appended, ends = ledger.entries[page.start + page.settled :], ledger.index[page.start :]
    for at in range(count):
        ends[at] = 0
    for at in range(count):
        ends[slot(ledger, count, appended[at].ready)] += 1
    for at in range(1, count):
        ends[at] += ends[at - 1]
    for at in range(count - 1, -1, -1):
        own = slot(ledger, count, appended[at].ready)
        ends[own] -= 1
        fresh[ends[own]] = appended[at]
    for done in range(1, count):
        at, appended[0] = done, fresh[done]
        while at > 0 and fresh[at - 1].ready > appended[0].ready:
            fresh[at] = fresh[at - 1]
            at -= 1
        fresh[at] = appended[0]


@inline
def _queue(ledger: Ledger, link: int, fresh: Records, merged: Records) -> int:
    """Merge the old and the fresh entries, hand out tokens in that order, and return their number."""
    page = ledger.pages[link]
    old, one = ledger.entries[page.start :], np.uint64(1)
    old[page.settled].ready = np.inf
    from_old = from_fresh = count = np.uint64(0)
    token = 0.0
    for _ in range(page.count):
        entry = merged[count]
        if fresh[from_fresh].ready < old[from_old].ready:
            merged[count], from_fresh = fresh[from_fresh], from_fresh + one
        else:
            merged[count], from_old = old[from_old], from_old + one
        entry.slope, entry.token = ledger.worth[np.uint32(entry.leg)], token
        if entry.slope != AWAY:
            leave, headway = next_token(ledger, link, max(entry.ready, token))
            token, count = leave + (headway + entry.blocked), count + one
    end = merged[count]
    end.ready, end.token, end.slope, end.curve, end.blocked, end.leg = np.inf, token, 0, 0, 0, -1
    return np.int64(count)  # type: ignore[return-value]


@inline
def _price(ledger: Ledger, page: Record, merged: Records) -> None:
    """Copy the entries back from the last to the first, passing the harm along. `slope` comes in as worth."""
    entries, index, count = ledger.entries[page.start :], ledger.index[page.start :], np.int64(page.count)
    headway, zero = page.headway, np.float32(0)
    per_square = np.float32(1) / (headway * headway)
    entries[count] = merged[count]
    for at in range(count + 1):
        index[at] = count
    slope, curve, slack = zero, zero, zero
    for back in range(count):
        at = np.uint64(count - 1 - back)
        entries[at] = merged[at]
        entry = entries[at]
        passed_on = max(zero, headway - slack)
        standing = slope * np.float32(slack <= 0)
        curve = (
            curve * (passed_on * passed_on * per_square)
            + (passed_on * slope - headway * standing) * per_square
        )
        slope, slack = entry.slope + standing, max(zero, entry.ready - entry.token)
        entry.slope, entry.curve = slope, curve
        index[slot(ledger, count, entry.ready)] = at
    first = index[count]
    for back in range(count):
        at = np.uint64(count - 1 - back)
        first = index[at] = min(first, index[at])
