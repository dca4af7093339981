"""The ledger: who passes each link when, and what one more car would cost.

A link issues a *token* every `headway` seconds, and a car spends one to leave it (equation 19 of Yang et
al.). The ledger holds an *entry* for each passage, in the order in which the cars reach the link's end. From
these it *quotes*, in constant time, the two parts of a token's marginal cost:

- the car's own wait for it;
- the *harm*, or external cost: the score that the cars behind lose. Pushing an entry back by d seconds does
  the harm d·(slope + curve·d). That is exact for small d and in a standing queue, and is fitted at d =
  headway.

A vehicle holds the exit for a headway times its size, plus the time for which it was seen to be blocked by a
full link ahead. So spillback makes the tokens of the links upstream scarce.

This module reads a ledger. `planning.ledger` fills it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, int64, prefetch, uint64
from kineplan.traffic.base.arrays import Floats, Indices, Record, Records
from kineplan.traffic.model.drive_times import DriveTimes, drive_time, drive_times, drive_times_on
from kineplan.traffic.model.link_changes import LinkChanges
from kineplan.traffic.model.links import link_parameters
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import (
    NEVER,
    AreaTolls,
    CordonTolls,
    LinkWindows,
    StepFunctions,
    look_up,
    step_functions,
)

NO_FOLLOWER = -1
WITHDRAWN = -1.0
"""The value of time of a leg whose entries are to be taken out."""
SIZE_STEP = 0.05
PROFILE_STEP = 256
"""Seconds."""
PROFILE_STEPS = 1024
LOAD_STEP = 900
"""Seconds."""
LOAD_STEPS = 128
"""Later times begin again at the first."""
CROWDING_COST = 1e-5 / 3600
"""Utils for each second that a link is in use over the day. It only spreads cars over equal routes."""

LINK = np.dtype(
    [
        ("start", "u4"),  # The link's first position in `entries` and in `slot_start`.
        ("count", "i4"),
        ("ordered", "i4"),  # How many of its entries are in order and priced. The rest are newly appended.
        ("slots", "i4"),  # How many its day is cut into.
        ("room", "i4"),
        ("headway", "f4"),
        ("drive", "f4"),
        ("load_allowance", "f4"),  # See `chance_queues`.
        ("safe_wait", "f4"),  # The longest wait with which the queue stays clear of the link's start.
        ("spillback_cost", "f4"),  # The harm of each second beyond that.
        ("longest_wait", "f4"),  # No entry has waited longer since the link was last rebuilt.
        ("stale", "?"),  # Whether its entries must be rebuilt before it can quote.
        ("left_out", "?"),  # Whether it is taken to have no queue. It then keeps no entries and no load.
        ("quiet", "?"),  # Whether its queues are taken to be slight. It then keeps its load alone.
        ("varies", "?"),  # Whether its speed, capacity or toll changes over the day.
        ("closed_to", "u2"),  # A bit for each main mode.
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
        ("vacant", "?"),  # Kept free for an insertion. It mirrors the entry behind, so quotes need not care.
        ("size", "u1"),  # The vehicle's flow units, in steps of `SIZE_STEP`.
    ],
    align=True,
)


class Ledger(NamedTuple):
    links: Records
    entries: Records
    """Each link's end with one that is never ready. Links with no room share the one at position 0."""
    slot_start: Indices
    """A link's day is cut into about as many *slots* as it has entries. A search in a slot starts here."""
    time_profile: Floats
    """The share of the day's traffic before each `PROFILE_STEP`, which makes the slots about equally full."""
    value_of_time: NDArray[np.float32]
    """The score that each leg loses by a second of delay, or `WITHDRAWN`."""
    size: NDArray[np.uint8]
    """By leg, as in its entries."""
    load: NDArray[np.float32]
    """By link and `LOAD_STEP`, the flow units that reach its end. It is empty in a ledger with no traffic."""
    load_factor: float
    """On `load`. It is above 1 while the ledger holds only a part of the traffic that is to come."""
    roads: DriveTimes
    capacity_factors: StepFunctions
    tolls: StepFunctions
    toll_at_entry: bool
    """Whether a toll is due only on coming from a link that has none."""
    toll_at_start: bool
    """Whether it is also due on leaving a first link that has one."""


class Vehicle(NamedTuple):
    """The one that a quote is for."""

    top_speed: float = np.inf
    flow_units: float = 1.0
    mode_bit: int = 1
    """That of its mode in `closed_to`."""


class Quote(NamedTuple):
    leave: float
    """The second in which the car gets its token."""
    harm: float
    follower: int
    """The leg that is pushed back first, or `NO_FOLLOWER`."""


def free_flow_ledger(network: Network) -> Ledger:
    """Roads with no traffic, no incident and no toll."""
    links = np.zeros(len(network.link_ids), LINK)
    links["drive"] = network.drive_seconds
    return Ledger(
        links=links,
        entries=np.array([(np.inf, 0, 0, 0, NO_FOLLOWER, 0, False, 0)], ENTRY),
        slot_start=np.zeros(1, np.int32),
        time_profile=np.zeros(PROFILE_STEPS + 1),
        value_of_time=np.empty(0, np.float32),
        load=np.zeros((0, LOAD_STEPS), np.float32),
        load_factor=1.0,
        size=np.empty(0, np.uint8),
        roads=drive_times_on(network, LinkChanges()),
        toll_at_entry=False,
        toll_at_start=False,
        capacity_factors=step_functions(LinkWindows(), len(links), np.multiply),
        tolls=step_functions(LinkWindows(), len(links), np.add),
    )


def empty_ledger(scenario: Scenario) -> Ledger:
    """A scenario's roads, with its capacities, incidents and tolls, and no traffic yet."""
    parameters = link_parameters(scenario)
    ledger = free_flow_ledger(scenario.network)
    ledger.links["headway"] = parameters.headway
    ledger.links["load_allowance"] = 1 / (1 + np.sqrt(parameters.headway / LOAD_STEP))
    ledger.links["varies"][scenario.capacity_factors.link] = True
    ledger.links["varies"][scenario.tolls.link] = True
    ledger.links["varies"][scenario.speed_changes.link] = True
    for bit, mode in enumerate(scenario.settings.main_modes):
        ledger.links["closed_to"][~scenario.network.open_to(mode)] |= 1 << bit
    return ledger._replace(
        roads=drive_times(scenario),
        capacity_factors=parameters.capacity_factors,
        tolls=parameters.tolls,
        toll_at_entry=isinstance(scenario.tolls, CordonTolls | AreaTolls),
        toll_at_start=isinstance(scenario.tolls, AreaTolls),
    )


@inline
def slot(ledger: Ledger, count: int, time: float) -> int:
    """Which of `count` slots a time falls in."""
    place = min(max(time, 0.0) * (1 / PROFILE_STEP), PROFILE_STEPS - 1.0)
    step = uint64(place)
    before = ledger.time_profile[step]
    share = before + (ledger.time_profile[step + uint64(1)] - before) * (place - step)
    return uint64(share * count)


@inline
def near(ledger: Ledger, link: Record, time: float) -> int:
    """The position of the first entry that is ready after `time`, or one a little before it."""
    start = uint64(link.start)
    return start + uint64(ledger.slot_start[start + slot(ledger, link.slots, time)])


@inline
def preload(ledger: Ledger, number: int, time: float) -> None:
    """Start loading from memory what a quote for about `time` will read."""
    link = ledger.links[number]
    preload_flow(ledger, number, time)
    if link.quiet:
        return
    at = int64(link.start + slot(ledger, link.slots, time))
    prefetch(ledger.slot_start, at)
    for offset in (-3, 0, 3):
        prefetch(ledger.entries, at + offset)


@inline
def preload_flow(ledger: Ledger, number: int, time: float) -> None:
    """The same for the link's `load` alone."""
    prefetch(ledger.load, number * LOAD_STEPS + int64(time * (1 / LOAD_STEP)))


@inline
def _entry_behind(ledger: Ledger, at: int, time: float) -> Record:
    """From `at` on, the first entry that is ready after `time`."""
    at = uint64(at)
    for _ in range(2):  # Steps without a branch, which would be mispredicted.
        at += uint64(ledger.entries[at].ready <= time)
    while ledger.entries[at].ready <= time:
        at += uint64(1)
    return ledger.entries[at]


@inline
def next_token(ledger: Ledger, number: int, time: float) -> tuple[float, float]:
    """When a car at the head of the queue at `time` gets its token, and the wait for the next one."""
    headway = float(ledger.links[number].headway)
    if not ledger.links[number].varies:
        return time, headway
    factor, until = look_up(ledger.capacity_factors, number, time)
    while factor <= 0 and until < NEVER:
        time = until
        factor, until = look_up(ledger.capacity_factors, number, time)
    if factor <= 0:
        return float(NEVER), headway
    return time, min(headway / factor, until - time + headway)


@inline
def quote(ledger: Ledger, number: int, ready: float, flow_units: float) -> Quote:
    """What it costs to leave a link, for a car that reaches its end at `ready`."""
    return quote_from(ledger, number, near(ledger, ledger.links[number], ready), ready, flow_units)


@inline
def quote_from(ledger: Ledger, number: int, at: int, ready: float, flow_units: float) -> Quote:
    """`quote`, given the result of `near`."""
    link = ledger.links[number]
    behind = _entry_behind(ledger, at, ready)
    leave, headway = next_token(ledger, number, max(ready, behind.token))
    held = headway * flow_units + behind.blocked
    push = max(0.0, min(held, leave + held - max(behind.ready, behind.token)))
    harm = push * (behind.slope + behind.curve * min(push, headway))
    spillback = link.spillback_cost * max(0.0, leave - ready - link.safe_wait)
    return Quote(np.floor(leave), harm + spillback, int64(behind.leg))


@inline
def arrival(ledger: Ledger, number: int, ready: float) -> float:
    """When a car whose leg ends on a link arrives. It needs no token, but cannot overtake."""
    link = ledger.links[number]
    behind = _entry_behind(ledger, near(ledger, link, ready), ready)
    return max(ready, np.floor(behind.token - behind.blocked - link.headway))


@inline
def crowding(link: Record) -> float:
    return link.count * link.headway * CROWDING_COST


@inline
def seconds_to_drive(ledger: Ledger, number: int, entered: float, vehicle: Vehicle) -> float:
    link = ledger.links[number]
    if link.varies or vehicle.top_speed < np.inf:
        return float(drive_time(ledger.roads, number, entered, vehicle.top_speed))
    return float(link.drive)


@inline
def toll(ledger: Ledger, number: int, time: float, before: int, is_start: bool) -> float:
    """The toll for entering a link from the one `before`, which `is_start` if the leg began on it."""
    if not ledger.links[number].varies:
        return 0.0
    may_be_inside = ledger.toll_at_entry and not (is_start and ledger.toll_at_start)
    if may_be_inside and look_up(ledger.tolls, before, time)[0] != 0:
        return 0.0
    return look_up(ledger.tolls, number, time)[0]


@inline
def added_harm(offer: Quote, follower: int, charged: float) -> tuple[float, float]:
    """The part of a link's harm that the link before has not `charged`, and what is charged after it.

    A follower who is held up once is not held up again by the same car on the next link that they share.
    """
    charged *= offer.follower == follower
    return max(0.0, offer.harm - charged), max(charged, offer.harm)
