"""Transit drivers go through their runs, and pull into bays at the stops that do not block the lane."""

import numpy as np

from kineplan.compiled import Switch, inline
from kineplan.traffic.base.heap import least_key, pop, push
from kineplan.traffic.model.windows import NEVER
from kineplan.traffic.simulation.lists import cut_in, set_timers, take
from kineplan.traffic.simulation.persons import drive_off
from kineplan.traffic.simulation.state import LEAVES_BAY, NONE, QUEUE, RUN_STARTS, State
from kineplan.traffic.simulation.stops import dwell
from kineplan.traffic.simulation.storage import free_room


@inline
def is_driver(state: State, agent: int) -> bool:
    return state.has_drivers is not None and agent >= len(state.activity)


@inline
def work_through_timetable(has_drivers: Switch, state: State, now: int, event: int) -> None:
    if has_drivers is None:
        return
    agenda = state.transit.agenda
    while agenda[0] and least_key(agenda) <= 2 * now + event:
        starts = least_key(agenda) & 1 == RUN_STARTS
        number = pop(agenda)
        if starts:
            _start_run(state, number, now, False)
        else:
            _leave_bay(state, len(state.activity) + number, now)


@inline
def halt_or_end_run(has_drivers: Switch, state: State, link: int, which: int, now: int) -> None:
    """Serve the transit vehicle at the head of one of a link's lists, which has come to its `stops_at`."""
    if has_drivers is None:
        return
    transit = state.transit
    table = transit.record.table
    agent = state.agents[state.links[link].head[which]]
    number = state.links[link].head[which] - len(state.activity)
    halt = transit.drivers[number].halt
    is_over = halt == table.runs[agent.leg].stop_halt
    if not is_over:
        seconds = dwell(state, number, now)
        agent.ready = now + seconds
        _aim_at_next_stop(state, number)
        if not seconds or (which == QUEUE and table.halts[halt].blocks_lane):
            return
        push(transit.agenda, 2 * agent.ready + LEAVES_BAY, number)
    take(state, state.links[link], which)
    if which == QUEUE:
        free_room(state, link, state.vehicles[agent.vehicle], now)
    if is_over:
        _end_run(state, number, now)


@inline
def strand_riders(state: State, agent: int, now: int) -> None:
    """Take those on board out of the simulation, with their vehicle."""
    riders = state.transit.on_board[agent - len(state.activity)]
    person = riders.head
    for _ in range(riders.count):
        state.stuck[person] = now
        person = state.agents[person].behind


@inline
def _start_run(state: State, number: int, now: int, has_arrived: bool) -> None:
    transit = state.transit
    table = transit.record.table
    agent = state.agents[len(state.activity) + number]
    run = table.runs[agent.leg]
    transit.record.passages.leg_departure[agent.leg] = now
    transit.drivers[number].halt = run.first_halt
    agent.at = table.route_first[agent.leg]
    agent.vehicle = transit.first_vehicle + run.vehicle_type
    _aim_at_next_stop(state, number)
    drive_off(state, len(state.activity) + number, table.route_links[agent.at], now, has_arrived)


@inline
def _aim_at_next_stop(state: State, number: int) -> None:
    table = state.transit.record.table
    agent = state.agents[len(state.activity) + number]
    halt = state.transit.drivers[number].halt
    if halt < table.runs[agent.leg].stop_halt:
        agent.stops_at = table.route_first[agent.leg] + table.halts[halt].step
    else:
        agent.stops_at = table.route_first[agent.leg + 1] - 1


@inline
def _end_run(state: State, number: int, now: int) -> None:
    record = state.transit.record
    agent = state.agents[len(state.activity) + number]
    record.passages.left[agent.at] = now
    agent.at = NONE
    agent.leg += 1
    if agent.leg == record.table.block_first[number + 1]:
        return
    due = int(min(np.ceil(record.table.runs[agent.leg].time), NEVER))
    if due > now:
        push(state.transit.agenda, 2 * due + RUN_STARTS, number)
    else:
        _start_run(state, number, now, True)


@inline
def _leave_bay(state: State, agent: int, now: int) -> None:
    """Go back to the head of the queue.

    As in MATSim, the vehicle takes no storage on coming back, but frees its share each time it leaves the
    queue. So a link with a bay holds more as the day goes on. Without this, trips in Sioux Falls are 2% to
    10% longer than in MATSim.
    """
    link = state.transit.record.table.route_links[state.agents[agent].at]
    cut_in(state, link, agent, NONE)
    set_timers(state, link, now)
