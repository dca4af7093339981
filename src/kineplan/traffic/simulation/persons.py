"""Persons go from activity to leg and back. Those who are off the road wait in the agenda, a heap."""

import numpy as np

from kineplan.compiled import inline
from kineplan.traffic.base.arrays import Record
from kineplan.traffic.base.heap import least_key, pop, push
from kineplan.traffic.model.plans import NO_RIDE
from kineplan.traffic.model.times import departure_after
from kineplan.traffic.model.windows import NEVER
from kineplan.traffic.simulation.lists import append, set_timers
from kineplan.traffic.simulation.state import ACTIVITY_ENDS, NONE, TELEPORT_ENDS, WAITING, State


@inline
def work_through_agenda(state: State, now: int, event: int) -> None:
    while state.agenda[0] and least_key(state.agenda) <= 2 * now + event:
        arrives = least_key(state.agenda) & 1 == TELEPORT_ENDS
        move_on(state, state.by_rank[pop(state.agenda)], now, arrives)


@inline
def move_on(state: State, person: int, now: int, arrives: bool) -> None:
    """End a person's leg, or her activity. An activity whose end has passed ends on arrival."""
    if arrives:
        end = _arrive(state, person, now)
        if end > now:
            if end < np.inf:
                _put_on_agenda(state, person, end, ACTIVITY_ENDS)
            return
    _depart(state, person, now, arrives)


@inline
def join(state: State, riders: Record, person: int) -> None:
    """Put a person last among the riders at a stop, or on board."""
    state.agents[person].behind = NONE
    if riders.count:
        state.agents[riders.tail].behind = person
    else:
        riders.head = person
    riders.tail = person
    riders.count += 1


@inline
def drive_off(state: State, agent: int, number: int, now: int, has_arrived: bool) -> None:
    """Put an agent's vehicle on the waiting list of its first link.

    One who `has_arrived` in this second is too late for it, unless that list is served after the queue.
    """
    state.agents[agent].ready = now + (has_arrived and state.clock[0].departures_first)
    append(state, state.links[number], WAITING, agent)
    set_timers(state, number, now + has_arrived)


@inline
def _put_on_agenda(state: State, person: int, time: float, event: int) -> None:
    push(state.agenda, 2 * int(min(np.ceil(time), NEVER)) + event, state.rank[person])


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
def _depart(state: State, person: int, now: int, has_arrived: bool) -> None:
    """Begin a person's next leg."""
    agent = state.agents[person]
    legs = state.legs
    leg = agent.leg
    if leg == legs.first[state.activity[person]]:
        state.times.departure[state.activity[person]] = now
    state.times.leg_departure[leg] = now
    if legs.route_first[leg] < legs.route_first[leg + 1]:
        agent.at = legs.route_first[leg]
        agent.stops_at = legs.route_first[leg + 1] - 1
        agent.vehicle = legs.vehicle_type[leg]
        drive_off(state, person, legs.route_links[agent.at], now, has_arrived)
    elif len(state.transit.waiting) and legs.ride[leg].route != NO_RIDE:
        join(state, state.transit.waiting[legs.ride[leg].access_stop], person)
    else:
        _put_on_agenda(state, person, now + legs.seconds[leg], TELEPORT_ENDS)
