"""The queue model's kernel: MATSim's QSim, driven by events.

A car may leave a link once it has driven its length, is at the head of the queue, and the link has *flow
credit*, which accrues at the link's capacity. It then waits in the buffer until the next link has room, or
until it has stood for the stuck time. Each second does four things in turn:

1. Activities end.
2. Buffers empty across their nodes. Where several links feed a node, they go in a random order.
3. Links fill their buffers, and cars that are on their last link arrive.
4. Teleported legs end.

Only what is due is touched. Persons off the road wait in the agenda, a heap. A link has two timers in a
timing wheel, one for its queue and one for its waiting list. A timer may fire in vain, but never late.
"""

import numpy as np

from kineplan.compiled import inline, int64, lean_kernel, part, prefetch
from kineplan.traffic.base.arrays import Record
from kineplan.traffic.base.hashed_random import uniform
from kineplan.traffic.base.heap import least_key, pop, push
from kineplan.traffic.model.times import departure_after
from kineplan.traffic.model.windows import NEVER, look_up
from kineplan.traffic.simulation.state import (
    ACTIVITY_ENDS,
    BUFFER,
    NONE,
    QUEUE,
    TELEPORT_ENDS,
    WAITING,
    WHEEL_SECONDS,
    State,
)


@lean_kernel
def advance(state: State, until: int) -> None:
    """Run the seconds before `until`."""
    clock = state.clock[0]
    while True:
        if not (clock.timers or clock.crossing):
            next_move = least_key(state.agenda) >> 1 if state.agenda[0] else until
            clock.now = max(clock.now, min(until, next_move))
        now = clock.now
        if now >= until:
            return
        _work_through_agenda(state, now, ACTIVITY_ENDS)
        _cross_nodes(state, now)
        _fire_timers(state, now)
        _work_through_agenda(state, now, TELEPORT_ENDS)
        clock.now += 1


# Persons


@inline
def _work_through_agenda(state: State, now: int, event: int) -> None:
    while state.agenda[0] and least_key(state.agenda) <= 2 * now + event:
        arrives = least_key(state.agenda) & 1 == TELEPORT_ENDS
        _move_on(state, int64(state.by_rank[pop(state.agenda)]), now, arrives)


@inline
def _put_on_agenda(state: State, person: int, time: float, event: int) -> None:
    push(state.agenda, 2 * int(min(np.ceil(time), NEVER)) + event, state.agents[person].rank)


@part
def _move_on(state: State, person: int, now: int, arrives: bool) -> None:
    """End a person's leg, or her activity. An activity whose end has passed ends on arrival."""
    if arrives:
        end = _arrive(state, person, now)
        if end > now:
            if end < np.inf:
                _put_on_agenda(state, person, end, ACTIVITY_ENDS)
            return
    _depart(state, person, now, now + arrives)


@inline
def _arrive(state: State, person: int, now: int) -> float:
    """Begin the activity after a person's leg, and return when it will end."""
    agent = state.agents[person]
    leg = agent.leg
    state.times.leg_arrival[leg] = now
    agent.at = NONE
    agent.leg = leg + 1
    reached = state.activity[person] + 1
    if agent.leg < state.legs.first[reached]:
        return departure_after(state.stage_ends, leg, float(now))
    state.activity[person] = reached
    state.times.arrival[reached] = now
    return departure_after(state.ends, reached, float(now))


@inline
def _depart(state: State, person: int, now: int, ready: int) -> None:
    """Begin a person's next leg. Her car is `ready` to move now or, if it has moved, in the next second."""
    agent = state.agents[person]
    legs = state.legs
    if agent.leg == legs.first[state.activity[person]]:
        state.times.departure[state.activity[person]] = now
    state.times.leg_departure[agent.leg] = now
    if legs.route_first[agent.leg] == legs.route_first[agent.leg + 1]:
        _put_on_agenda(state, person, now + legs.seconds[agent.leg], TELEPORT_ENDS)
        return
    agent.at = legs.route_first[agent.leg]
    agent.route_end = legs.route_first[agent.leg + 1]
    agent.ready = ready
    number = legs.route_links[agent.at]
    _append(state, state.links[number], WAITING, person)
    _set_timers(state, number, ready)


# The lists of a link, and its flow credit


@inline
def _append(state: State, link: Record, which: int, person: int) -> None:
    state.agents[person].behind = NONE
    if link.head[which] == NONE:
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
    if link.head[BUFFER] == NONE and link.credited < now:
        link.credit = min(link.flow, link.credit + (now - link.credited) * link.flow)
        link.credited = now


@inline
def _has_credit(state: State, number: int, now: int) -> bool:
    link = state.links[number]
    while link.flow_changes <= now:
        _accrue(link, link.flow_changes - 1)
        factor, link.flow_changes = look_up(state.capacity_factors, number, link.flow_changes)
        link.flow = factor * link.full_flow
        link.credit = min(link.credit, link.flow)
    _accrue(link, now)
    return link.credit > 0


@inline
def _credit_due(link: Record) -> int:
    """The first second in which the link may have credit. With cars in the buffer it gains none."""
    if link.credit > 0:
        return 0
    if link.head[BUFFER] != NONE:
        return NEVER
    return int(min(link.flow_changes, link.credited + 1 - link.credit / max(link.flow, 1e-300)))


# Links


@inline
def _put_on_wheel(state: State, number: int, which: int) -> None:
    link = state.links[number]
    slot = link.timer[which] & WHEEL_SECONDS - 1
    link.next_timer[which] = state.wheel[slot]
    state.wheel[slot] = 2 * number + which


@inline
def _set_timers(state: State, number: int, soonest: int) -> None:
    link = state.links[number]
    for which in range(2):
        if link.head[which] != NONE and link.timer[which] == NONE:
            car = state.agents[link.head[which]]
            prefetch(state.agents, car.behind)
            due = 0 if which == QUEUE and car.at + 1 == car.route_end else _credit_due(link)
            if due < NEVER:
                link.timer[which] = max(soonest, car.ready, due)
                state.clock[0].timers += 1
                _put_on_wheel(state, number, which)


@inline
def _fire_timers(state: State, now: int) -> None:
    clock = state.clock[0]
    slot = now & WHEEL_SECONDS - 1
    timer = state.wheel[slot]
    state.wheel[slot] = NONE
    while timer != NONE:
        number = timer >> 1
        which = timer & 1
        link = state.links[number]
        timer = link.next_timer[which]
        if link.timer[which] > now:  # It is for a later turn of the wheel.
            _put_on_wheel(state, number, which)
            continue
        link.timer[which] = NONE
        clock.timers -= 1
        for turn in range(2):
            _serve(state, number, turn ^ clock.departures_first, now)
        _set_timers(state, number, now + 1)


@inline
def _serve(state: State, number: int, which: int, now: int) -> None:
    """Move cars from the head of the queue, or of the waiting list, into the buffer or to their activity."""
    link = state.links[number]
    while link.head[which] != NONE:
        car = state.agents[link.head[which]]
        arrives = car.at + 1 == car.route_end
        if car.ready > now or not ((arrives and which == QUEUE) or _has_credit(state, number, now)):
            return
        person = _take(state, link, which)
        link.space += which == QUEUE
        if arrives:
            state.passages.left[car.at] = now
            _move_on(state, person, now, arrives)
            continue
        if link.head[BUFFER] == NONE:
            clock = state.clock[0]
            state.crossing[clock.crossing] = number
            clock.crossing += 1
            link.moved = now
        link.credit -= 1
        link.credited = now
        _append(state, link, BUFFER, person)
        prefetch(state.legs.route_links, car.at + 1)  # For the crossing, a second from now.
        prefetch(state.passages.left, car.at)


# Nodes


@inline
def _cross_nodes(state: State, now: int) -> None:
    clock = state.clock[0]
    crossing = state.crossing[: clock.crossing]
    for number in crossing:
        _line_up_at_node(state, number, now)
    clock.crossing = 0
    for number in crossing:
        node = state.links[number].node
        inlink = state.first_inlink[node]
        state.first_inlink[node] = NONE
        while inlink != NONE:
            _empty_buffer(state, inlink, now)
            inlink = state.links[inlink].next_inlink
        if state.links[number].head[BUFFER] != NONE:
            state.crossing[clock.crossing] = number
            clock.crossing += 1


@inline
def _line_up_at_node(state: State, number: int, now: int) -> None:
    """Put a link among those that feed its node.

    Exponential priorities give an order weighted by capacity.
    """
    link = state.links[number]
    link.next_inlink = state.first_inlink[link.node]
    link.priority = -1
    state.first_inlink[link.node] = number
    if link.next_inlink == NONE:
        return
    for each in (int64(number), int64(link.next_inlink)):
        inlink = state.links[each]
        if inlink.priority < 0:
            inlink.priority = -np.log(uniform(state.clock[0].seed, now, each)) / inlink.full_flow
    before = NONE
    while link.next_inlink != NONE and state.links[link.next_inlink].priority < link.priority:
        passed = link.next_inlink
        link.next_inlink = state.links[passed].next_inlink
        state.links[passed].next_inlink = number
        if before == NONE:
            state.first_inlink[link.node] = passed
        else:
            state.links[before].next_inlink = passed
        before = passed


@inline
def _empty_buffer(state: State, number: int, now: int) -> None:
    """Move cars across the node until one finds its next link full and has not yet waited too long."""
    clock = state.clock[0]
    link = state.links[number]
    while link.head[BUFFER] != NONE:
        car = state.agents[link.head[BUFFER]]
        onto = state.legs.route_links[car.at + 1]
        ahead = state.links[onto]
        stood = now - link.moved
        full = ahead.space <= 0
        if full and stood <= clock.stuck_seconds:
            return
        person = _take(state, link, BUFFER)
        if stood > 1:
            state.passages.blocked[car.at] = min(stood - 1, 65535)
        link.moved = now
        link.credited = now - 1
        if full and clock.remove_stuck:
            state.stuck[person] = now
            car.at = NONE
            continue
        clock.forced_moves += full
        state.passages.left[car.at] = now
        car.at += 1
        car.ready = now + ahead.drive
        ahead.space -= 1
        _append(state, ahead, QUEUE, person)
        _set_timers(state, onto, now)
    _set_timers(state, number, now)
