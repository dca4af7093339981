"""The token state: who passes each link when, and what one more car would cost.

A link issues a token every `headway` seconds, and a car spends one to leave it (equation 19). The ledger
holds each link's passages in order. From them it quotes, in constant time, the wait for a token and the
*harm*: the score that those behind lose. Pushing a passage back by d seconds does the harm
d·(slope + curve·d). That is exact for small d and in a standing queue, and is fitted at d = headway.

A passage holds the exit for the headway plus the time that it was seen to be blocked by a full link ahead, so
spillback makes the tokens of the links upstream scarce.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.basics import Record, Records
from kineplan.traffic.scenario import Indices, LinkWindows, Network
from kineplan.traffic.timetable import NEVER, Timetable, look_up, timetable

AWAY = -1.0
"""The worth of a leg whose tokens are handed back."""

PAGE = np.dtype(
    [
        ("start", "i8"),  # The link's first position in `entries` and `index`.
        ("count", "i4"),
        ("room", "i4"),
        ("headway", "f4"),
        ("drive", "f4"),
        ("metres", "f4"),
        ("varies", "?"),  # Whether the link has a timetable of capacity or tolls.
    ],
    align=True,
)
ENTRY = np.dtype(
    [
        ("ready", "f4"),  # When the car reaches the link's end.
        ("free", "f4"),  # When the token after its own is issued.
        ("slope", "f4"),
        ("curve", "f4"),
        ("blocked", "f4"),
        ("leg", "i4"),
    ]
)


class Ledger(NamedTuple):
    pages: Records
    """One for each link."""
    entries: Records
    index: Indices
    """A page's hours are cut into as many slots as it has entries. This is each slot's first entry."""
    worth: NDArray[np.float32]
    """The score that each leg loses by a second of delay, or `AWAY`."""
    opens: float
    """The start of the first slot."""
    per_second: float
    """One over the length of all slots together."""
    capacity_factors: Timetable
    tolls: Timetable


class Quote(NamedTuple):
    leave: float
    """The second in which the car gets its token."""
    harm: float
    follower: int
    """The leg that is pushed back first, or -1."""


def empty_ledger(
    network: Network,
    *,
    flow_factor: float = 1.0,
    capacity_factors: LinkWindows = LinkWindows(),  # noqa: B008
    tolls: LinkWindows = LinkWindows(),  # noqa: B008
) -> Ledger:
    pages = np.zeros(len(network.link_ids), PAGE)
    pages["headway"] = 3600 / np.clip(network.capacity * flow_factor, 1e-3, 1e9)
    pages["drive"], pages["metres"] = network.drive_seconds, network.length
    pages["varies"][np.concatenate([capacity_factors.link, tolls.link])] = True
    steps = timetable(capacity_factors, len(pages), np.multiply), timetable(tolls, len(pages), np.add)
    return Ledger(pages, np.empty(0, ENTRY), np.empty(0, np.int32), np.empty(0, np.float32), 0.0, 0.0, *steps)


@inline
def _slot(ledger: Ledger, count: int, time: float) -> int:
    return max(0, min(count - 1, int((time - ledger.opens) * ledger.per_second * count)))


@inline
def _behind(ledger: Ledger, page: Record, time: float) -> int:
    """The position of the first passage that is ready after `time`."""
    at, stop = page.start + ledger.index[page.start + _slot(ledger, page.count, time)], page.start + page.count
    while at < stop and ledger.entries[at].ready <= time:
        at += 1
    return at


@inline
def _token(ledger: Ledger, link: int, time: float) -> tuple[float, float]:
    """When a car at the head of the queue at `time` gets its token, and the wait for the next one."""
    headway = float(ledger.pages[link].headway)
    if not ledger.pages[link].varies:
        return time, headway
    factor, until = look_up(ledger.capacity_factors, link, time)
    while factor <= 0 and until < NEVER:
        time = until
        factor, until = look_up(ledger.capacity_factors, link, time)
    if factor <= 0:
        return float(NEVER), headway
    return time, min(headway / factor, until - time + headway)


@inline
def quote(ledger: Ledger, link: int, ready: float) -> Quote:
    """What it costs to leave `link` for a car that reaches its end at `ready`."""
    page = ledger.pages[link]
    if page.count == 0:
        return Quote(_token(ledger, link, ready)[0], 0.0, -1)
    at = _behind(ledger, page, ready)
    free, blocked = 0.0, 0.0
    if at > page.start:
        ahead = ledger.entries[at - 1]
        free, blocked = ahead.free, ahead.blocked if ahead.free > ready else 0.0
    leave, headway = _token(ledger, link, max(ready, free))
    if at == page.start + page.count:
        return Quote(np.floor(leave), 0.0, -1)
    behind = ledger.entries[at]
    push = max(0.0, min(headway + blocked, leave + headway + blocked - max(behind.ready, free)))
    return Quote(np.floor(leave), push * (behind.slope + behind.curve * min(push, headway)), np.int64(behind.leg))


@inline
def arrival(ledger: Ledger, link: int, ready: float) -> float:
    """When a car whose trip ends on `link` arrives. It needs no token, but cannot overtake."""
    page = ledger.pages[link]
    at = _behind(ledger, page, ready) if page.count else page.start
    if at == page.start:
        return ready
    ahead = ledger.entries[at - 1]
    return max(ready, np.floor(ahead.free - ahead.blocked - page.headway))


@inline
def toll(ledger: Ledger, link: int, time: float) -> float:
    return look_up(ledger.tolls, link, time)[0] if ledger.pages[link].varies else 0.0


@inline
def added_harm(offer: Quote, follower: int, paid: float) -> tuple[float, float]:
    """The part of a link's harm that the link before has not charged, and the new `paid`.

    A follower who is held up once is not held up again by the same car on the next link that they share.
    """
    if offer.follower == follower:
        return max(0.0, offer.harm - paid), max(paid, offer.harm)
    return max(0.0, offer.harm - paid), offer.harm


@lean_kernel
def settle(ledger: Ledger, first_link: int, stop_link: int, scratch: Records) -> None:
    """Bring pages up to date: drop the legs that are `AWAY`, sort in what was appended, queue and price."""
    for link in range(first_link, stop_link):
        page = ledger.pages[link]
        if page.count:
            _sort(ledger, page, scratch)
            _queue(ledger, link, scratch)
            _price(ledger, page)


@inline
def _sort(ledger: Ledger, page: Record, scratch: Records) -> None:
    """Copy the page's live entries into `scratch` in order, by a counting sort that leaves the index."""
    entries = ledger.entries[page.start : page.start + page.count]
    live = 0
    for entry in entries:
        entry.slope = ledger.worth[entry.leg]
        live += entry.slope != AWAY
    index = ledger.index[page.start : page.start + live]
    index[:] = 0
    for entry in entries:
        if entry.slope != AWAY:
            index[_slot(ledger, live, entry.ready)] += 1
    for slot in range(1, live):
        index[slot] += index[slot - 1]
    for at in range(page.count - 1, -1, -1):
        if entries[at].slope != AWAY:
            slot = _slot(ledger, live, entries[at].ready)
            index[slot] -= 1
            scratch[index[slot]] = entries[at]
    page.count = live


@inline
def _queue(ledger: Ledger, link: int, scratch: Records) -> None:
    """Finish the sort on the way back into the page, then hand out the tokens in order."""
    page = ledger.pages[link]
    entries = ledger.entries[page.start : page.start + page.count]
    for done in range(page.count):
        at = done
        while at > 0 and entries[at - 1].ready > scratch[done].ready:
            entries[at] = entries[at - 1]
            at -= 1
        entries[at] = scratch[done]
    free = 0.0
    for entry in entries:
        leave, headway = _token(ledger, link, max(entry.ready, free))
        free = leave + headway + entry.blocked
        entry.free = free


@inline
def _price(ledger: Ledger, page: Record) -> None:
    """Pass the harm back from the last passage to the first. Each `slope` comes in as the leg's worth."""
    headway, per_square = page.headway, 1 / page.headway**2
    slope, curve, ready = np.float32(0), np.float32(0), np.float32(0)
    for at in range(page.start + page.count - 1, page.start - 1, -1):
        entry = ledger.entries[at]
        slack = max(np.float32(0), ready - entry.free)
        passed_on = max(np.float32(0), headway - slack)
        standing = slope if slack == 0 else np.float32(0)
        curve = (passed_on * (slope + curve * passed_on) - standing * headway) * per_square
        slope, ready = entry.slope + standing, entry.ready
        entry.slope, entry.curve = slope, curve
