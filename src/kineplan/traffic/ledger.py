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

from kineplan.compiled import inline, int64, prefetch, uint64
from kineplan.traffic.basics import Record, Records
from kineplan.traffic.scenario import Floats, Indices, LinkWindows, Network
from kineplan.traffic.timetable import NEVER, Timetable, look_up, timetable

AWAY = -1.0
"""The worth of a leg whose tokens are handed back."""
PACE_STEP, PACE_STEPS = 256, 1024

PAGE = np.dtype(
    [
        ("start", "u4"),  # The link's first position in `entries` and `signposts`.
        ("count", "i4"),
        ("settled", "i4"),  # How many of them are in order and priced. The rest are newly appended.
        ("slots", "i4"),
        ("room", "i4"),
        ("headway", "f4"),
        ("drive", "f4"),
        ("spare", "f4"),  # The longest wait with which the queue stays clear of the link's start.
        ("spill", "f4"),  # The harm of each second beyond that.
        ("stale", "?"),  # Whether the page must be settled before it can quote.
        ("varies", "?"),  # Whether the link has a timetable of capacity, tolls or delays.
    ],
    align=True,
)
ENTRY = np.dtype(
    [
        ("ready", "f4"),  # When the car reaches the link's end.
        ("token", "f4"),  # When those ahead leave it a token.
        ("slope", "f4"),
        ("curve", "f4"),
        ("leg", "i4"),
        ("blocked", "u2"),
        ("hole", "?"),  # Whether this is a free place. It mirrors the entry behind, so quotes need not care.
    ],
    align=True,
)


class Ledger(NamedTuple):
    pages: Records
    """One for each link."""
    entries: Records
    """Each page ends with an entry that is never ready. Pages with no room share the one at position 0."""
    signposts: Indices
    """A page's hours are cut into about as many slots as it has entries. A search may start at this entry."""
    worth: NDArray[np.float32]
    """The score that each leg loses by a second of delay, or `AWAY`."""
    pace: Floats
    """The share of the day's traffic before each `PACE_STEP`, which makes the slots about equally full."""
    metres: Floats
    capacity_factors: Timetable
    tolls: Timetable
    relay: Floats
    """One number: the share of the harm to a follower's own followers that counts, from 0 to 1."""
    delays: Timetable
    """Seconds by which a car that reaches a link's end is held up, for routing on mean travel times."""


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
    pages["drive"] = network.drive_seconds
    pages["varies"][np.concatenate([capacity_factors.link, tolls.link])] = True
    steps = timetable(capacity_factors, len(pages), np.multiply), timetable(tolls, len(pages), np.add)
    end = np.array([(np.inf, 0, 0, 0, -1, 0, False)], ENTRY)
    return Ledger(
        pages,
        end,
        np.zeros(1, np.int32),
        np.empty(0, np.float32),
        np.zeros(PACE_STEPS + 1),
        network.length,
        *steps,
        np.ones(1),
        timetable(LinkWindows(), len(pages), np.add),
    )


@inline
def slot(ledger: Ledger, count: int, time: float) -> int:
    """Which of `count` slots a time falls in."""
    place = min(max(time, 0.0) * (1 / PACE_STEP), PACE_STEPS - 1.0)
    step = uint64(place)
    share = ledger.pace[step] + (ledger.pace[step + uint64(1)] - ledger.pace[step]) * (place - step)
    return uint64(share * count)


@inline
def near(ledger: Ledger, page: Record, time: float) -> int:
    """The position of the first passage that is ready after `time`, or one a little before it."""
    start = uint64(page.start)
    return start + uint64(ledger.signposts[start + slot(ledger, page.slots, time)])


@inline
def expect(ledger: Ledger, link: int, time: float) -> None:
    """Start loading from memory what a quote for about `time` will read."""
    page = ledger.pages[link]
    at = int64(page.start + slot(ledger, page.slots, time))
    prefetch(ledger.signposts, at)
    for offset in (-3, 0, 3):
        prefetch(ledger.entries, at + offset)


@inline
def _behind(ledger: Ledger, at: int, time: float) -> Record:
    """From `at` on, the first passage that is ready after `time`."""
    at = uint64(at)
    for _ in range(2):  # Steps without a branch, which would be mispredicted.
        at += uint64(ledger.entries[at].ready <= time)
    while ledger.entries[at].ready <= time:
        at += uint64(1)
    return ledger.entries[at]


@inline
def next_token(ledger: Ledger, link: int, time: float) -> tuple[float, float]:
    """When a car at the head of the queue at `time` gets its token, and the wait for the next one."""
    headway = float(ledger.pages[link].headway)
    if not ledger.pages[link].varies:
        return time, headway
    time += look_up(ledger.delays, link, time)[0]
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
    return quote_from(ledger, link, near(ledger, ledger.pages[link], ready), ready)


@inline
def quote_from(ledger: Ledger, link: int, at: int, ready: float) -> Quote:
    """`quote`, given the result of `near`."""
    behind = _behind(ledger, at, ready)
    leave, headway = next_token(ledger, link, max(ready, behind.token))
    held = headway + behind.blocked
    push = max(0.0, min(held, leave + held - max(behind.ready, behind.token)))
    page, harm = ledger.pages[link], push * (behind.slope + behind.curve * min(push, headway))
    spilled = page.spill * max(0.0, leave - ready - page.spare)
    return Quote(np.floor(leave), harm + spilled, int64(behind.leg))


@inline
def arrival(ledger: Ledger, link: int, ready: float) -> float:
    """When a car whose trip ends on `link` arrives. It needs no token, but cannot overtake."""
    page = ledger.pages[link]
    behind = _behind(ledger, near(ledger, page, ready), ready)
    return max(ready, np.floor(behind.token - behind.blocked - page.headway))


@inline
def crowding(page: Record) -> float:
    """A trace of harm for each hour that a link is in use, to spread cars over equal routes."""
    return page.count * page.headway * (1e-5 / 3600)


@inline
def toll(ledger: Ledger, link: int, time: float) -> float:
    return look_up(ledger.tolls, link, time)[0] if ledger.pages[link].varies else 0.0


@inline
def added_harm(offer: Quote, follower: int, paid: float) -> tuple[float, float]:
    """The part of a link's harm that the link before has not charged, and the new `paid`.

    A follower who is held up once is not held up again by the same car on the next link that they share.
    """
    paid *= offer.follower == follower
    return max(0.0, offer.harm - paid), max(paid, offer.harm)
