"""The queue model's kernel: MATSim's QSim, driven by events.

A vehicle may leave a link once it has driven its length, is at the head of the queue, and the link has *flow
credit*, which accrues at the link's capacity. It then waits in the buffer until the next link has room, or
until it has stood for the stuck time. Each second does four things in turn, and touches only what is due:

1. Transit runs start, and activities end.
2. Buffers empty across their nodes. Where several links feed a node, they go in a random order.
3. Links fill their buffers. Transit vehicles serve their stops, and those on their last link arrive.
4. Teleported legs end.
"""

from kineplan.compiled import inline, lean_kernel, prefetch
from kineplan.traffic.base.heap import Heap, least_key
from kineplan.traffic.simulation.drivers import halt_or_end_run, is_driver, work_through_timetable
from kineplan.traffic.simulation.lists import append, has_credit, preload_link, put_on_wheel, set_timers, take
from kineplan.traffic.simulation.nodes import cross_nodes
from kineplan.traffic.simulation.persons import move_on, work_through_agenda
from kineplan.traffic.simulation.state import (
    ACTIVITY_ENDS,
    BUFFER,
    LEAVES_BAY,
    NONE,
    QUEUE,
    RUN_STARTS,
    TELEPORT_ENDS,
    WHEEL_SECONDS,
    State,
)
from kineplan.traffic.simulation.storage import free_room


@lean_kernel
def advance(state: State, until: int) -> bool:
    """Run the seconds before `until`. Return False if the state needs more holes to go on."""
    clock = state.clock[0]
    timetable = state.transit.agenda
    while True:
        if not (clock.timers or clock.crossing):
            clock.now = max(clock.now, _next_move(timetable, _next_move(state.agenda, until)))
        now = clock.now
        if now >= until:
            return True
        if len(state.waves) and clock.spare_holes < len(state.agents):
            return False
        work_through_timetable(state.has_drivers, state, now, RUN_STARTS)
        work_through_agenda(state, now, ACTIVITY_ENDS)
        cross_nodes(state, now)
        work_through_timetable(state.has_drivers, state, now, LEAVES_BAY)
        _fire_timers(state, now)
        work_through_agenda(state, now, TELEPORT_ENDS)
        clock.now += 1


@inline
def _next_move(agenda: Heap, until: int) -> int:
    return min(until, least_key(agenda) >> 1) if agenda[0] else until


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
        preload_link(state, timer >> 1)
        if link.timer[which] > now:  # It is for a later turn of the wheel.
            put_on_wheel(state, number, which)
            continue
        link.timer[which] = NONE
        clock.timers -= 1
        for turn in range(2):
            _serve(state, number, turn ^ clock.departures_first, now)
        set_timers(state, number, now + 1)


@inline
def _serve(state: State, number: int, which: int, now: int) -> None:
    """Move vehicles from the head of the queue or waiting list into the buffer, or let them stop."""
    link = state.links[number]
    while link.head[which] != NONE:
        agent = state.agents[link.head[which]]
        vehicle = state.vehicles[agent.vehicle]
        stops = agent.at == agent.stops_at
        if agent.ready > now:
            return
        if not (stops and which == QUEUE) and not has_credit(state, number, now) and vehicle.car_units > 0:
            return
        if stops and is_driver(state, link.head[which]):
            halt_or_end_run(state.has_drivers, state, number, which, now)
            continue
        moved = take(state, link, which)
        if which == QUEUE:
            free_room(state, number, vehicle, now)
        if stops:
            state.passages.left[agent.at] = now
            move_on(state, moved, now, stops)
            continue
        if link.head[BUFFER] == NONE:
            clock = state.clock[0]
            state.crossing[clock.crossing] = number
            clock.crossing += 1
            link.moved = now
        link.credit -= vehicle.flow_units
        link.credited = now
        append(state, link, BUFFER, moved)
        prefetch(state.legs.route_links, agent.at + 1)  # For the crossing, a second from now.
        prefetch(state.passages.left, agent.at)
