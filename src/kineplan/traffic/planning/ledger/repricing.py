"""Putting one link's entries in order, and working out their tokens and their harm.

Tokens are handed out forward in time: each car gets the first that the cars ahead leave. Harm is passed
backward: delaying a car costs its own value of time, plus the harm of whatever delay it passes on.
"""

import numpy as np

from kineplan.compiled import float32, inline, int64, part, uint64
from kineplan.traffic.base.arrays import Record, Records
from kineplan.traffic.routing.chance_queues import add_load
from kineplan.traffic.routing.ledger import (
    LOAD_STEPS,
    NO_FOLLOWER,
    SIZE_STEP,
    WITHDRAWN,
    Ledger,
    next_token,
    slot,
)

ENTRIES_PER_VACANCY = 8
TOLERANCE = float32(1e-3)
"""A harm that changes by less than this share is not passed further back."""
_ONE = uint64(1)


@inline
def reprice(ledger: Ledger, number: int, low: int, high: int, limit: int) -> bool:
    """Update a link whose entries from `low` to `high` have changed. Give up beyond `limit` others.

    Each of the two passes stops where it finds nothing to change.
    """
    link = ledger.links[number]
    entries = ledger.entries[link.start :]
    at = uint64(low)
    token = np.float64(entries[low].token)
    while int64(at) < link.count:
        entry = entries[at]
        entry.token = token
        if not entry.vacant:
            leave, headway = next_token(ledger, number, max(entry.ready, token))
            link.longest_wait = max(link.longest_wait, float32(leave - entry.ready))
            token = leave + (headway * (entry.size * SIZE_STEP) + entry.blocked)
        at += _ONE
        if int64(at) > high and entries[at].token == float32(token):
            break
        if int64(at) > high + limit:
            return False
    entries[at].token = token
    while at:
        at -= _ONE
        entry = entries[at]
        behind = entries[at + _ONE]
        if entry.vacant:
            entries[at] = behind
            entry.vacant = True
        else:
            changed = _pass_harm_back(entry, behind, ledger.value_of_time[entry.leg], link)
            if not changed and int64(at) < low:
                break
        if int64(at) < low - limit:
            return False
    return True


@inline
def _pass_harm_back(entry: Record, behind: Record, value_of_time: float, link: Record) -> bool:
    """Set an entry's harm from that of the one behind it, and say whether it has changed."""
    zero = float32(0)
    headway = link.headway
    slack = behind.ready - behind.token
    passed_on = max(zero, min(headway, headway - slack)) / headway  # The share of a push by one headway.
    spills_back = float32(entry.token - entry.ready > link.safe_wait)
    own = max(value_of_time, zero) + link.spillback_cost * spills_back
    standing = behind.slope * float32(slack <= 0)
    slope = own + standing
    curve = behind.curve * (passed_on * passed_on)
    curve += (passed_on * behind.slope - standing) / headway
    changed = abs(slope - entry.slope) + abs(curve - entry.curve) * headway > TOLERANCE * slope
    entry.slope = slope
    entry.curve = curve
    return changed


@part
def rebuild(ledger: Ledger, number: int, scratch: Records) -> None:
    """Drop a link's entries of `WITHDRAWN` legs, sort in those that were appended, and price all."""
    link = ledger.links[number]
    appended = scratch[0, : link.count - link.ordered + 1]
    _sort_appended(ledger, link, appended)
    count = _merge(ledger, link, appended, scratch[1])
    _write_back(ledger, link, scratch[1, :count])
    for step in range(LOAD_STEPS):
        ledger.load[number, step] = 0
    for entry in scratch[1, :count]:
        add_load(ledger, number, entry.ready, entry.size * SIZE_STEP)
    link.longest_wait = 0
    reprice(ledger, number, 0, link.count, 1)
    link.stale = False


@inline
def _sort_appended(ledger: Ledger, link: Record, result: Records) -> None:
    """Sort the appended entries into `result`: by slot first, which leaves little for an insertion sort."""
    count = len(result) - 1
    result[count].ready = np.inf
    if count == 0:
        return
    appended = ledger.entries[link.start + link.ordered :]
    slot_ends = ledger.slot_start[link.start :]
    for at in range(count):
        slot_ends[at] = 0
    for at in range(count):
        slot_ends[slot(ledger, count, appended[at].ready)] += 1
    for at in range(1, count):
        slot_ends[at] += slot_ends[at - 1]
    for at in range(count - 1, -1, -1):
        own = slot(ledger, count, appended[at].ready)
        slot_ends[own] -= 1
        result[slot_ends[own]] = appended[at]
    for done in range(1, count):
        appended[0] = result[done]  # A free place to hold it.
        at = done
        while at > 0 and result[at - 1].ready > appended[0].ready:
            result[at] = result[at - 1]
            at -= 1
        result[at] = appended[0]


@inline
def _merge(ledger: Ledger, link: Record, appended: Records, merged: Records) -> int:
    """Merge the ordered and the appended entries that still count, and return their number."""
    ordered = ledger.entries[link.start :]
    ordered[link.ordered].ready = np.inf
    next_ordered = next_appended = count = uint64(0)
    for _ in range(link.count):
        if appended[next_appended].ready < ordered[next_ordered].ready or int64(next_ordered) == link.ordered:
            merged[count] = appended[next_appended]
            next_appended += _ONE
        else:
            merged[count] = ordered[next_ordered]
            next_ordered += _ONE
        count += uint64(not merged[count].vacant and ledger.value_of_time[merged[count].leg] != WITHDRAWN)
    return int64(count)


@inline
def _write_back(ledger: Ledger, link: Record, merged: Records) -> None:
    """Write the entries back with vacancies between them, as far as there is room, and index them."""
    entries = ledger.entries[link.start :]
    index = ledger.slot_start[link.start :]
    vacancies = min(len(merged) // ENTRIES_PER_VACANCY, link.room - 1 - len(merged))
    count = link.count = link.ordered = link.slots = len(merged) + vacancies
    end = entries[count]
    end.ready = np.inf
    end.slope = end.curve = end.blocked = 0
    end.vacant = False
    end.leg = NO_FOLLOWER
    for at in range(count + 1):
        index[at] = count
    for source in range(len(merged) - 1, -1, -1):
        at = source + vacancies
        entries[at] = merged[source]
        index[slot(ledger, count, merged[source].ready)] = at
        if source <= vacancies * ENTRIES_PER_VACANCY and vacancies:
            entries[at - 1].vacant = True
            vacancies -= 1
    first = index[count]
    for at in range(count - 1, -1, -1):  # An empty slot points where the next does.
        first = index[at] = min(first, index[at])
    entries[0].token = 0
