"""Whether a link has room for one more vehicle. `model.links` explains holes and kinematic waves.

Holes and the credit for entering are brought up to date only when a vehicle asks to enter.
"""

from kineplan.compiled import inline
from kineplan.traffic.base.arrays import Record
from kineplan.traffic.model.windows import look_up
from kineplan.traffic.simulation.state import NONE, QUEUE, State


@inline
def admits(state: State, number: int, now: int) -> bool:
    link = state.links[number]
    if state.clock[0].plain:
        return link.space > 0
    may_flow_in = _catch_up(state, number, now) if len(state.waves) else True
    return may_flow_in and link.space + look_up(state.added_storage, number, now)[0] > 0


@inline
def take_room(state: State, number: int, vehicle: Record) -> None:
    state.links[number].space -= vehicle.car_units
    if len(state.waves):
        state.waves[number].credit -= vehicle.flow_units


@inline
def free_room(state: State, number: int, vehicle: Record, now: int) -> None:
    if len(state.waves):
        _send_hole_back(state, number, vehicle.car_units, now)
    else:
        state.links[number].space += vehicle.car_units


@inline
def _send_hole_back(state: State, number: int, car_units: float, now: int) -> None:
    clock = state.clock[0]
    wave = state.waves[number]
    new = clock.spare_hole
    hole = state.holes[new]
    clock.spare_hole = hole.behind
    clock.spare_holes -= 1
    hole.car_units = car_units
    hole.due = wave.last_due = now + wave.hole_seconds
    hole.behind = NONE
    if wave.first_hole == NONE:
        wave.first_hole = new
    else:
        state.holes[wave.last_hole].behind = new
    wave.last_hole = new


@inline
def _catch_up(state: State, number: int, now: int) -> bool:
    """Count the holes that have arrived, and say whether the link has credit for entering."""
    clock = state.clock[0]
    link = state.links[number]
    wave = state.waves[number]
    while wave.first_hole != NONE and state.holes[wave.first_hole].due <= now:
        arrived = wave.first_hole
        hole = state.holes[arrived]
        link.space += hole.car_units
        wave.first_hole = hole.behind
        hole.behind = clock.spare_hole
        clock.spare_hole = arrived
        clock.spare_holes += 1
    # As in MATSim, credit accrues only while the link holds a vehicle or a hole.
    until = now if link.head[QUEUE] != NONE else min(now, wave.last_due)
    if wave.credited == NONE:
        # The first credit is a whole car, unless one has already departed from the link.
        wave.credit = 1.0 if link.credited == NONE else wave.inflow
    elif until > wave.credited:
        wave.credit = min(wave.inflow, wave.credit + (until - wave.credited) * wave.inflow)
    wave.credited = now
    return wave.credit > 0
