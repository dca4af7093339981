"""Putting one page of the ledger in order, and working out its tokens and prices."""

import numpy as np

from kineplan.compiled import float32, inline, int64, part, uint64
from kineplan.traffic.basics import Record, Records
from kineplan.traffic.ledger import AWAY, Ledger, next_token, slot

ENTRIES_PER_HOLE = 8
TOLERANCE = float32(1e-3)
"""A price that changes by less than this share is not passed further back."""


@inline
def reprice(ledger: Ledger, link: int, low: int, high: int, limit: int) -> bool:
    """Update a page whose entries from `low` to `high` have changed. Give up beyond `limit` others.

    Tokens are handed out forward, and harm is passed back, each until it finds nothing to change.
    """
    page = ledger.pages[link]
    entries, one = ledger.entries[page.start :], uint64(1)
    relay = float32(ledger.relay[0])
    at, token = uint64(low), np.float64(entries[low].token)
    while int64(at) < page.count:
        entry = entries[at]
        entry.token = token
        if not entry.hole:
            leave, headway = next_token(ledger, link, max(entry.ready, token))
            token = leave + (headway + entry.blocked)
        at += one
        if int64(at) > high and entries[at].token == float32(token):
            break
        if int64(at) > high + limit:
            return False
    entries[at].token = token
    while at:
        at -= one
        entry, behind = entries[at], entries[at + one]
        if entry.hole:
            entries[at] = behind
            entry.hole = True
        elif not _pass_back(entry, behind, ledger.worth[entry.leg], page, relay) and int64(at) < low:
            break
        if int64(at) < low - limit:
            return False
    return True


@inline
def _pass_back(entry: Record, behind: Record, worth: float, page: Record, relay: float) -> bool:
    """Price an entry from the one behind it, and say whether its price has changed."""
    headway, zero, slack = page.headway, float32(0), behind.ready - behind.token
    share = max(zero, min(headway, headway - slack)) / headway  # Of a push by one headway, what is passed on.
    worth = max(worth, zero) + page.spill * float32(entry.token - entry.ready > page.spare)
    standing = relay * behind.slope * float32(slack <= 0)
    slope = worth + standing
    curve = behind.curve * (relay * share * share) + (relay * share * behind.slope - standing) / headway
    changed = abs(slope - entry.slope) + abs(curve - entry.curve) * headway > TOLERANCE * slope
    entry.slope, entry.curve = slope, curve
    return changed


@part
def settle(ledger: Ledger, link: int, scratch: Records) -> None:
    """Rebuild a page: drop the legs that are `AWAY`, and sort in what was appended."""
    page = ledger.pages[link]
    fresh = scratch[0, : page.count - page.settled + 1]
    _sort_fresh(ledger, page, fresh)
    _spread(ledger, page, scratch[1, : _merge(ledger, page, fresh, scratch[1])])
    reprice(ledger, link, int64(0), int64(page.count), int64(1))
    page.stale = False


@inline
def _sort_fresh(ledger: Ledger, page: Record, fresh: Records) -> None:
    """Sort the appended entries into `fresh`: by slot first, which leaves little for an insertion sort."""
    count = len(fresh) - 1
    fresh[count].ready = np.inf
    if count == 0:
        return
    appended, ends = ledger.entries[page.start + page.settled :], ledger.signposts[page.start :]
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
def _merge(ledger: Ledger, page: Record, fresh: Records, merged: Records) -> int:
    """Merge the old and the fresh entries that are alive, and return their number."""
    old, one = ledger.entries[page.start :], uint64(1)
    old[page.settled].ready = np.inf
    from_old = from_fresh = count = uint64(0)
    for _ in range(page.count):
        if fresh[from_fresh].ready < old[from_old].ready or int64(from_old) == page.settled:
            merged[count], from_fresh = fresh[from_fresh], from_fresh + one
        else:
            merged[count], from_old = old[from_old], from_old + one
        count += uint64(not merged[count].hole and ledger.worth[merged[count].leg] != AWAY)
    return int64(count)


@inline
def _spread(ledger: Ledger, page: Record, alive: Records) -> None:
    """Write the entries back with holes between them, as far as there is room, and index them."""
    entries, index = ledger.entries[page.start :], ledger.signposts[page.start :]
    holes = min(len(alive) // ENTRIES_PER_HOLE, page.room - 1 - len(alive))
    count = page.count = page.settled = page.slots = len(alive) + holes
    end = entries[count]
    end.ready, end.slope, end.curve, end.blocked, end.hole, end.leg = np.inf, 0, 0, 0, False, -1
    for at in range(count + 1):
        index[at] = count
    for source in range(len(alive) - 1, -1, -1):
        at = source + holes
        entries[at] = alive[source]
        index[slot(ledger, count, alive[source].ready)] = at
        if source <= holes * ENTRIES_PER_HOLE and holes:
            entries[at - 1].hole, holes = True, holes - 1
    first = index[count]
    for at in range(count - 1, -1, -1):
        first = index[at] = min(first, index[at])
    entries[0].token = 0
