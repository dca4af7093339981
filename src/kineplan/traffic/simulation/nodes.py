"""Vehicles cross nodes, from a link's buffer into the next link's queue."""

import numpy as np

from kineplan.compiled import inline, int64
from kineplan.traffic.base.hashed_random import uniform
from kineplan.traffic.model.drive_times import drive_time
from kineplan.traffic.model.passages import Passages
from kineplan.traffic.simulation.drivers import is_driver, strand_riders
from kineplan.traffic.simulation.lists import append, cut_in, preload_link, set_timers, take
from kineplan.traffic.simulation.state import BUFFER, NONE, QUEUE, State
from kineplan.traffic.simulation.storage import admits, take_room


@inline
def cross_nodes(state: State, now: int) -> None:
    clock = state.clock[0]
    crossing = state.crossing[: clock.crossing]
    for number in crossing:
        _line_up_at_node(state, number, now)
        first = state.links[number].head[BUFFER]
        preload_link(state, _passages_of(state, first).route_links[state.agents[first].at + 1])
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
            inlink.priority = -np.log(uniform(state.clock[0].seed, now, each)) / state.full_flow[each]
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
    """Move vehicles across the node until one finds its next link full and has not yet waited too long."""
    clock = state.clock[0]
    link = state.links[number]
    while link.head[BUFFER] != NONE:
        agent = state.agents[link.head[BUFFER]]
        passages = _passages_of(state, link.head[BUFFER])
        onto = passages.route_links[agent.at + 1]
        stood = now - link.moved
        full = not admits(state, onto, now)
        if full and stood <= clock.stuck_seconds:
            return
        moved = take(state, link, BUFFER)
        if stood > 1:
            passages.blocked[agent.at] = min(stood - 1, 65535)
        link.moved = now
        link.credited = now - 1
        if full and clock.remove_stuck:
            _remove(state, moved, now)
            continue
        clock.forced_moves += full
        passages.left[agent.at] = now
        agent.at += 1
        _enter(state, onto, moved, now)
    set_timers(state, number, now)


@inline
def _passages_of(state: State, agent: int) -> Passages:
    return state.transit.record.passages if is_driver(state, agent) else state.passages


@inline
def _remove(state: State, agent: int, now: int) -> None:
    state.agents[agent].at = NONE
    if is_driver(state, agent):
        strand_riders(state, agent, now)
    else:
        state.stuck[agent] = now


@inline
def _enter(state: State, number: int, entering: int, now: int) -> None:
    clock = state.clock[0]
    link = state.links[number]
    agent = state.agents[entering]
    vehicle = state.vehicles[agent.vehicle]
    if clock.plain:
        agent.ready = now + link.drive
    else:
        agent.ready = now + drive_time(state.passages.roads, number, now, vehicle.top_speed)
    take_room(state, number, vehicle)
    if clock.passing and link.head[QUEUE] != NONE and state.agents[link.tail[QUEUE]].ready > agent.ready:
        cut_in(state, number, entering, agent.ready)
    else:
        append(state, link, QUEUE, entering)
    set_timers(state, number, now)
