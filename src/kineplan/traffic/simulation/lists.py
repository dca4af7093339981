"""A link's lists of vehicles, its flow credit, and the timers that say when to look at it next.

A link has two timers in a timing wheel, one for its queue and one for its waiting list. A timer may fire in
vain, but never late.
"""

from kineplan.compiled import inline, prefetch
from kineplan.traffic.base.arrays import Record
from kineplan.traffic.model.windows import NEVER, look_up
from kineplan.traffic.simulation.state import BUFFER, NONE, QUEUE, WHEEL_SECONDS, State


@inline
def preload_link(state: State, number: int) -> None:
    """Start loading a link's record, which spans two lines of the processor's cache."""
    prefetch(state.links, number)
    prefetch(state.links, number + 1)


@inline
def append(state: State, link: Record, which: int, agent: int) -> None:
    state.agents[agent].behind = NONE
    if link.head[which] == NONE:
        link.head[which] = agent
    else:
        state.agents[link.tail[which]].behind = agent
    link.tail[which] = agent


@inline
def take(state: State, link: Record, which: int) -> int:
    agent = link.head[which]
    link.head[which] = state.agents[agent].behind
    return agent


@inline
def cut_in(state: State, number: int, agent: int, behind_ready: int) -> None:
    """Put a vehicle into a queue, behind just those at its head that are ready by a certain second.

    This may take a timer off the wheel, so it must not be called while timers fire.
    """
    link = state.links[number]
    ahead = NONE
    behind = link.head[QUEUE]
    while behind != NONE and state.agents[behind].ready <= behind_ready:
        ahead = behind
        behind = state.agents[behind].behind
    state.agents[agent].behind = behind
    if behind == NONE:
        link.tail[QUEUE] = agent
    if ahead != NONE:
        state.agents[ahead].behind = agent
        return
    link.head[QUEUE] = agent
    _cancel_queue_timer(state, number)


# Flow credit


@inline
def _accrue(link: Record, now: int) -> None:
    if link.head[BUFFER] == NONE and link.credited < now:
        link.credit = min(link.flow, link.credit + (now - link.credited) * link.flow)
        link.credited = now


@inline
def has_credit(state: State, number: int, now: int) -> bool:
    link = state.links[number]
    while link.flow_changes <= now:
        _accrue(link, link.flow_changes - 1)
        factor, link.flow_changes = look_up(state.capacity_factors, number, link.flow_changes)
        link.flow = factor * state.full_flow[number]
        link.credit = min(link.credit, link.flow)
    _accrue(link, now)
    return link.credit > 0


@inline
def _credit_due(link: Record) -> int:
    """The first second in which the link may have credit. With vehicles in the buffer it gains none."""
    if link.credit > 0:
        return 0
    if link.head[BUFFER] != NONE:
        return NEVER
    return int(min(link.flow_changes, link.credited + 1 - link.credit / max(link.flow, 1e-300)))


@inline
def _needs_credit(state: State, agent: Record, which: int) -> bool:
    """A vehicle needs none to halt or arrive on the link that it has driven, or if it takes no room."""
    return not (which == QUEUE and agent.at == agent.stops_at) and state.vehicles[agent.vehicle].car_units > 0


# Timers


@inline
def put_on_wheel(state: State, number: int, which: int) -> None:
    link = state.links[number]
    slot = link.timer[which] & WHEEL_SECONDS - 1
    link.next_timer[which] = state.wheel[slot]
    state.wheel[slot] = 2 * number + which


@inline
def set_timers(state: State, number: int, soonest: int) -> None:
    link = state.links[number]
    for which in range(2):
        if link.head[which] != NONE and link.timer[which] == NONE:
            agent = state.agents[link.head[which]]
            prefetch(state.agents, agent.behind)
            due = _credit_due(link) if _needs_credit(state, agent, which) else 0
            if due < NEVER:
                link.timer[which] = max(soonest, agent.ready, due)
                state.clock[0].timers += 1
                put_on_wheel(state, number, which)


@inline
def _cancel_queue_timer(state: State, number: int) -> None:
    link = state.links[number]
    if link.timer[QUEUE] == NONE:
        return
    own = 2 * number + QUEUE
    slot = link.timer[QUEUE] & WHEEL_SECONDS - 1
    timer = state.wheel[slot]
    if timer == own:
        state.wheel[slot] = link.next_timer[QUEUE]
    while timer != own:
        before = state.links[timer >> 1].next_timer
        following = before[timer & 1]
        if following == own:
            before[timer & 1] = link.next_timer[QUEUE]
        timer = following
    link.timer[QUEUE] = NONE
    state.clock[0].timers -= 1
