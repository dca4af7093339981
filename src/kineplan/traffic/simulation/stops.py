"""A transit vehicle at a stop, second by second.

Opening the doors takes a second, and so does closing them. In between, riders get off and on in the order in
which they came, each taking the door for the time that the vehicle's type says. A rider gets on any vehicle
of her line that has room and will call at her stop. With serial doors, nobody gets on until all are off.
"""

import numpy as np

from kineplan.compiled import inline
from kineplan.traffic.base.arrays import Record
from kineplan.traffic.simulation.persons import join, move_on
from kineplan.traffic.simulation.state import NONE, State

NOBODY = -2
"""In place of the rider ahead of one who is looked for. For the first of a list, that is `NONE`."""


@inline
def dwell(state: State, number: int, now: int) -> int:
    """Serve driver `number`'s next halt. Return the seconds until it is served again: 0 if it is over."""
    transit = state.transit
    record = transit.record
    driver = transit.drivers[number]
    run_number = state.agents[len(state.activity) + number].leg
    run = record.table.runs[run_number]
    call = run.first_call + driver.halt - run.first_halt
    if np.isnan(record.call_arrival[call]):
        record.call_arrival[call] = now
    if _exchange_riders(state, number, now):
        return 1
    early = record.passages.leg_departure[run_number] + record.table.halts[driver.halt].awaits - now
    if early > 0:
        return int(np.ceil(early))
    record.call_departure[call] = now
    driver.halt += 1
    return 0


@inline
def _exchange_riders(state: State, number: int, now: int) -> bool:
    """Do a second's work at the doors, and say whether there was any."""
    driver = state.transit.drivers[number]
    vehicle = state.vehicles[state.agents[len(state.activity) + number].vehicle]
    gets_off = _ahead_of_alighter(state, number) != NOBODY
    has_room = gets_off or state.transit.on_board[number].count < vehicle.places
    gets_on = has_room and _ahead_of_boarder(state, number) != NOBODY
    if not driver.doors_open:
        driver.doors_open = gets_off or gets_on
        return driver.doors_open
    if not (gets_off or gets_on):
        _close_doors_once_clear(driver)
        return True
    if vehicle.parallel_doors or not gets_off:
        _let_on(state, number, vehicle, now)
        driver.boarding = max(driver.boarding - 1, -np.inf if gets_on else 0.0)
    _let_off(state, number, vehicle, now)
    driver.alighting = max(driver.alighting - 1, -np.inf if gets_off else 0.0)
    return True


@inline
def _close_doors_once_clear(driver: Record) -> None:
    if driver.boarding < 1 and driver.alighting < 1:
        driver.doors_open = False
        driver.boarding = driver.alighting = 0
    driver.boarding -= driver.boarding >= 1
    driver.alighting -= driver.alighting >= 1


@inline
def _let_on(state: State, number: int, vehicle: Record, now: int) -> None:
    transit = state.transit
    driver = transit.drivers[number]
    waiting = transit.waiting[transit.record.table.halts[driver.halt].stop]
    while driver.boarding < 1 and transit.on_board[number].count < vehicle.places:
        ahead = _ahead_of_boarder(state, number)
        if ahead == NOBODY:
            return
        person = _take_rider(state, waiting, ahead)
        join(state, transit.on_board[number], person)
        leg = state.agents[person].leg
        transit.record.boarded[leg] = now
        transit.record.run[leg] = state.agents[len(state.activity) + number].leg
        driver.boarding += vehicle.boarding_seconds


@inline
def _let_off(state: State, number: int, vehicle: Record, now: int) -> None:
    driver = state.transit.drivers[number]
    while driver.alighting < 1:
        ahead = _ahead_of_alighter(state, number)
        arrives = ahead != NOBODY
        if not arrives:
            return
        move_on(state, _take_rider(state, state.transit.on_board[number], ahead), now, arrives)
        driver.alighting += vehicle.alighting_seconds


@inline
def _ahead_of_alighter(state: State, number: int) -> int:
    """Of the riders on board, the one ahead of the first who gets off here."""
    transit = state.transit
    stop = transit.record.table.halts[transit.drivers[number].halt].stop
    ahead = NONE
    person = transit.on_board[number].head
    for _ in range(transit.on_board[number].count):
        if state.legs.ride[state.agents[person].leg].egress_stop == stop:
            return ahead
        ahead = person
        person = state.agents[person].behind
    return NOBODY


@inline
def _ahead_of_boarder(state: State, number: int) -> int:
    """Of the riders at the stop, the one ahead of the first whom this vehicle suits."""
    table = state.transit.record.table
    halt = state.transit.drivers[number].halt
    run = table.runs[state.agents[len(state.activity) + number].leg]
    waiting = state.transit.waiting[table.halts[halt].stop]
    ahead = NONE
    person = waiting.head
    for _ in range(waiting.count):
        ride = state.legs.ride[state.agents[person].leg]
        if table.line[ride.route] == table.line[run.route]:
            for later in range(halt + 1, run.stop_halt):
                if table.halts[later].stop == ride.egress_stop:
                    return ahead
        ahead = person
        person = state.agents[person].behind
    return NOBODY


@inline
def _take_rider(state: State, riders: Record, ahead: int) -> int:
    """Take the rider behind `ahead` out of a list."""
    person = riders.head if ahead == NONE else state.agents[ahead].behind
    if ahead == NONE:
        riders.head = state.agents[person].behind
    else:
        state.agents[ahead].behind = state.agents[person].behind
    if person == riders.tail:
        riders.tail = ahead
    riders.count -= 1
    return person
