"""The queue model's kernel: MATSim's QSim, driven by events.

A link has a *queue* of the cars that drive on it, a *waiting* list of those that depart from it, and a
*buffer* of those that have spent their flow credit and are about to cross its end node. Each second ends
activities, empties buffers across nodes, lets links fill their buffers, and lands teleported legs.

Only what is due is touched. Persons off the road wait in a heap. A link has two alarms in a ring of seconds,
one for its queue and one for its waiting list. An alarm may ring in vain, but never late.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, int64, lean_kernel, part, prefetch
from kineplan.traffic.basics import Heap, Record, Records, least_key, pop, push, uniform
from kineplan.traffic.scenario import CAR, Floats, Indices, Plans
from kineplan.traffic.timetable import NEVER, Timetable, look_up

NOBODY = -1
QUEUE, WAITING, BUFFER = range(3)
ENDS, LANDS = range(2)
RING = 2**12

LINK = np.dtype(
    [
        ("credit", "f8"),
        ("rate", "f8"),  # Cars per second, now.
        ("credited", "i4"),  # The last second whose credit is counted.
        ("changes", "i4"),  # When `rate` does.
        ("space", "i4"),  # How many more cars the queue admits.
        ("drive", "i4"),
        ("head", "i4", 3),  # The first and last car of each of the three lists.
        ("tail", "i4", 3),
        ("moved", "i4"),  # When the buffer last filled from empty or released a car.
        ("node", "i4"),
        ("alarm", "i4", 2),  # When each rings, or NOBODY.
        ("next_alarm", "i4", 2),
        ("rival", "i4"),  # The next link with cars at the same node.
        ("lot", "f4"),  # Of rivals, the least goes first.
        ("full_rate", "f8"),
    ]
)
AGENT = np.dtype(
    [
        ("at", "i8"),  # The position in `route_links`; NOBODY off the road.
        ("stop", "i8"),
        ("act", "i4"),  # The activity that she is at, or has left.
        ("ready", "i4"),  # When she may leave the queue.
        ("behind", "i4"),
        ("rank", "i4"),
    ]
)
CLOCK = np.dtype(
    [(name, "i8") for name in ("now", "alarms", "crossing", "forced_moves", "seed")]
    + [("stuck_seconds", "f8"), ("remove_stuck", "?"), ("departures_first", "?")],
    align=True,
)


class State(NamedTuple):
    clock: Records
    """One record: the next second to run, some counts, and the settings."""
    links: Records
    agents: Records
    plans: Plans
    """Unset times are infinite here; an activity ends at the earlier of the two."""
    mode: Indices
    leg_seconds: Floats
    capacity_factors: Timetable
    by_rank: Indices
    """Persons in the order in which they depart within a second."""
    diary: Heap
    ring: Indices
    """By second modulo its length, the first alarm: 2·link + list."""
    crossing: Indices
    """The links whose buffers hold cars."""
    first_rival: Indices
    """By node."""
    arrival: Floats
    departure: Floats
    stuck: Floats
    left: Indices
    blocked: NDArray[np.uint16]


@inline
def _append(state: State, link: Record, which: int, person: int) -> None:
    state.agents[person].behind = NOBODY
    if link.head[which] == NOBODY:
        link.head[which] = person
    else:
        state.agents[link.tail[which]].behind = person
    link.tail[which] = person


@inline
def _take(state: State, link: Record, which: int) -> int:
    person = link.head[which]
    link.head[which] = state.agents[person].behind
    return int64(person)


@inline
def _accrue(link: Record, now: int) -> None:
    if link.head[BUFFER] == NOBODY and link.credited < now:
        link.credit = min(link.rate, link.credit + (now - link.credited) * link.rate)
        link.credited = now


@inline
def _has_credit(state: State, number: int, now: int) -> bool:
    link = state.links[number]
    while link.changes <= now:
        _accrue(link, link.changes - 1)
        factor, until = look_up(state.capacity_factors, number, link.changes)
        link.rate, link.changes = factor * link.full_rate, until
        link.credit = min(link.credit, link.rate)
    _accrue(link, now)
    return link.credit > 0


@inline
def _credit_due(link: Record) -> int:
    """The first second in which the link may have credit. With cars in the buffer it gains none."""
    if link.credit > 0:
        return 0
    if link.head[BUFFER] != NOBODY:
        return NEVER
    return int(min(link.changes, link.credited + 1 - link.credit / max(link.rate, 1e-300)))


@inline
def _hang(state: State, number: int, which: int) -> None:
    link = state.links[number]
    slot = link.alarm[which] & RING - 1
    link.next_alarm[which], state.ring[slot] = state.ring[slot], 2 * number + which


@inline
def _set_alarms(state: State, number: int, soonest: int) -> None:
    link = state.links[number]
    for which in range(2):
        if link.head[which] != NOBODY and link.alarm[which] == NOBODY:
            car = state.agents[link.head[which]]
            prefetch(state.agents, car.behind)
            due = 0 if which == QUEUE and car.at + 1 == car.stop else _credit_due(link)
            if due < NEVER:
                link.alarm[which] = max(soonest, car.ready, due)
                state.clock[0].alarms += 1
                _hang(state, number, which)


@inline
def _note(state: State, person: int, time: float, event: int) -> None:
    push(state.diary, 2 * int(min(np.ceil(time), NEVER)) + event, state.agents[person].rank)


@part
def _move_on(state: State, person: int, now: int, arrives: bool) -> None:
    """End a person's leg, or her activity. An activity whose end has passed ends on arrival."""
    agent, plans = state.agents[person], state.plans
    if arrives:
        agent.at, agent.act = NOBODY, agent.act + 1
        state.arrival[agent.act] = now
        end = min(plans.end_time[agent.act], now + plans.duration[agent.act])
        if end > now:
            if end < np.inf:
                _note(state, person, end, ENDS)
            return
    state.departure[agent.act] = now
    if state.mode[agent.act] != CAR:
        _note(state, person, now + state.leg_seconds[agent.act], LANDS)
        return
    agent.at, agent.stop = plans.route_first[agent.act], plans.route_first[agent.act + 1]
    agent.ready = now + arrives
    number = plans.route_links[agent.at]
    _append(state, state.links[number], WAITING, person)
    _set_alarms(state, number, now + arrives)


@inline
def _serve(state: State, number: int, which: int, now: int) -> None:
    """Move cars from the head of the queue, or of the waiting list, into the buffer or to their activity."""
    link = state.links[number]
    while link.head[which] != NOBODY:
        car = state.agents[link.head[which]]
        arrives = car.at + 1 == car.stop
        if car.ready > now or not ((arrives and which == QUEUE) or _has_credit(state, number, now)):
            return
        person = _take(state, link, which)
        link.space += which == QUEUE
        if arrives:
            state.left[car.at] = now
            _move_on(state, person, now, arrives)
            continue
        if link.head[BUFFER] == NOBODY:
            clock = state.clock[0]
            state.crossing[clock.crossing] = number
            link.moved, clock.crossing = now, clock.crossing + 1
        link.credit, link.credited = link.credit - 1, now
        _append(state, link, BUFFER, person)
        prefetch(state.plans.route_links, car.at + 1)  # For the crossing, a second from now.
        prefetch(state.left, car.at)


@inline
def _ring_alarms(state: State, now: int) -> None:
    clock, slot = state.clock[0], now & RING - 1
    alarm, state.ring[slot] = state.ring[slot], NOBODY
    while alarm != NOBODY:
        number, which = alarm >> 1, alarm & 1
        link = state.links[number]
        alarm = link.next_alarm[which]
        if link.alarm[which] > now:
            _hang(state, number, which)
            continue
        link.alarm[which], clock.alarms = NOBODY, clock.alarms - 1
        for turn in range(2):
            _serve(state, number, turn ^ clock.departures_first, now)
        _set_alarms(state, number, now + 1)


@inline
def _empty_buffer(state: State, number: int, now: int) -> None:
    """Move cars across the node until one finds its next link full and has not yet waited too long."""
    clock, link = state.clock[0], state.links[number]
    while link.head[BUFFER] != NOBODY:
        car = state.agents[link.head[BUFFER]]
        onto = state.plans.route_links[car.at + 1]
        ahead, stood = state.links[onto], now - link.moved
        full = ahead.space <= 0
        if full and stood <= clock.stuck_seconds:
            return
        person = _take(state, link, BUFFER)
        if stood > 1:
            state.blocked[car.at] = min(stood - 1, 65535)
        link.moved, link.credited = now, now - 1
        if full and clock.remove_stuck:
            state.stuck[person], car.at = now, NOBODY
            continue
        clock.forced_moves += full
        state.left[car.at] = now
        car.at, car.ready, ahead.space = car.at + 1, now + ahead.drive, ahead.space - 1
        _append(state, ahead, QUEUE, person)
        _set_alarms(state, onto, now)
    _set_alarms(state, number, now)


@inline
def _join_rivals(state: State, number: int, now: int) -> None:
    """Put a link among those that feed its node, in a random order weighted by capacity."""
    link = state.links[number]
    link.rival, link.lot = state.first_rival[link.node], -1
    state.first_rival[link.node] = number
    if link.rival == NOBODY:
        return
    for each in (int64(number), int64(link.rival)):
        if state.links[each].lot < 0:
            state.links[each].lot = (
                -np.log(uniform(state.clock[0].seed, now, each)) / state.links[each].full_rate
            )
    before = NOBODY
    while link.rival != NOBODY and state.links[link.rival].lot < link.lot:
        passed = link.rival
        link.rival, state.links[passed].rival = state.links[passed].rival, number
        if before == NOBODY:
            state.first_rival[link.node] = passed
        else:
            state.links[before].rival = passed
        before = passed


@inline
def _cross_nodes(state: State, now: int) -> None:
    clock = state.clock[0]
    crossing = state.crossing[: clock.crossing]
    for number in crossing:
        _join_rivals(state, number, now)
    clock.crossing = 0
    for number in crossing:
        node = state.links[number].node
        rival, state.first_rival[node] = state.first_rival[node], NOBODY
        while rival != NOBODY:
            _empty_buffer(state, rival, now)
            rival = state.links[rival].rival
        if state.links[number].head[BUFFER] != NOBODY:
            state.crossing[clock.crossing] = number
            clock.crossing += 1


@inline
def _open_diary(state: State, now: int, event: int) -> None:
    while state.diary[0] and least_key(state.diary) <= 2 * now + event:
        lands = least_key(state.diary) & 1 == LANDS
        _move_on(state, int64(state.by_rank[pop(state.diary)]), now, lands)


@lean_kernel
def advance(state: State, until: int) -> None:
    """Run the seconds before `until`."""
    clock = state.clock[0]
    while True:
        if not (clock.alarms or clock.crossing):
            clock.now = max(clock.now, min(until, least_key(state.diary) >> 1 if state.diary[0] else until))
        now = clock.now
        if now >= until:
            return
        _open_diary(state, now, ENDS)
        _cross_nodes(state, now)
        _ring_alarms(state, now)
        _open_diary(state, now, LANDS)
        clock.now += 1
