"""The E-step's kernel: each person of a batch draws a new day against the frozen ledger, and books it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import Switch, inline, kernel, lean_kernel, part
from kineplan.traffic.base.arrays import Floats, Indices, Offsets
from kineplan.traffic.model.plans import NO_RIDE
from kineplan.traffic.model.times import Deadlines, departure_after
from kineplan.traffic.model.windows import NEVER
from kineplan.traffic.planning.choice.context import (
    Context,
    DrawSettings,
    Workspace,
    route_span,
    trip_legs,
    value_of_time,
    vehicle_of,
)
from kineplan.traffic.planning.choice.departures import draw_departures
from kineplan.traffic.planning.choice.routes import better_route
from kineplan.traffic.planning.choice.trips import draw_trips
from kineplan.traffic.planning.ledger.updates import LEG, LINK, READY
from kineplan.traffic.routing.route_costs import Utilities, drive
from kineplan.traffic.routing.transit.services import NO_DEPARTURE, ride

LARGE_SAVING = 86400.0
"""If a new route saves so many seconds of delay and harm, the times drawn for the old one are dropped."""
SPARE_BOOKINGS = 2**16
"""The rows that an array of bookings has beyond the most that one person can need."""


class Drawn(NamedTuple):
    """What draws leave, by leg, besides their bookings."""

    value_of_time: NDArray[np.float32]
    route_length: Indices
    departure: Indices
    """For a ride, the timetable's departure that she should get, or `NO_DEPARTURE`."""
    boards: Floats


@lean_kernel
def draw_days(
    context: Context,
    settings: DrawSettings,
    work: Workspace,
    bookings: Indices,
    persons: Indices,
    drawn: Drawn,
) -> tuple[int, int]:
    """Draw until the bookings might overflow. Return the numbers of persons done and of bookings made."""
    booked = 0
    for done in range(len(persons)):
        person = persons[done]
        first = context.rules.first[person]
        last = context.bounds.last[person]
        if booked >= SPARE_BOOKINGS:
            return done, booked
        draws_times = first < last and settings.window > 0
        if draws_times:
            _copy_ends(context.ends, first, work.earlier_ends, 0, last - first)
            value = draw_departures(context, settings, work, person)
            draw_trips(context.has_ways, context, settings, work, person, value)
        made, saved = _route_day(context, settings, work, person, bookings[booked:], drawn)
        if draws_times and saved > LARGE_SAVING:
            _copy_ends(work.earlier_ends, 0, context.ends, first, last - first)
            made, _ = _route_day(context, settings, work, person, bookings[booked:], drawn)
        booked += made
        _value_day(context, person, drawn.value_of_time)
    return len(persons), booked


@kernel
def chosen_legs(first_activity: Offsets, chosen: Indices, first_leg: Offsets, persons: Indices) -> Offsets:
    """The legs of the ways that `persons` have chosen, in their order."""
    count = 0
    for person in persons:
        for way in chosen[first_activity[person] : first_activity[person + 1]]:
            count += first_leg[way + 1] - first_leg[way]
    legs = np.empty(count, np.int64)
    count = 0
    for person in persons:
        for way in chosen[first_activity[person] : first_activity[person + 1]]:
            for leg in range(first_leg[way], first_leg[way + 1]):
                legs[count] = leg
                count += 1
    return legs


@lean_kernel
def value_all_legs(context: Context, values: NDArray[np.float32]) -> None:
    """Fill in each leg's value of time, times its person's weight."""
    for person in range(len(context.bounds.last)):
        _value_day(context, person, values)


@inline
def _value_day(context: Context, person: int, values: NDArray[np.float32]) -> None:
    for origin in range(context.rules.first[person], context.bounds.last[person]):
        first_leg, stop_leg = trip_legs(context, origin)
        for leg in range(first_leg, stop_leg):
            values[leg] = context.weights[person] * value_of_time(context, person, origin, leg)


@inline
def _copy_ends(source: Deadlines, start: int, target: Deadlines, place: int, count: int) -> None:
    for step in range(count):
        target.end_time[place + step] = source.end_time[start + step]
        target.duration[place + step] = source.duration[start + step]


@part
def _route_day(
    context: Context, settings: DrawSettings, work: Workspace, person: int, bookings: Indices, drawn: Drawn
) -> tuple[int, float]:
    """Go through the day at the chosen times, taking a better route where there is one.

    Return the number of bookings, and the most that a new route saves.
    """
    times = context.times
    time = 0.0
    booked = 0
    saved = 0.0
    for origin in range(context.rules.first[person], context.bounds.last[person]):
        time = times.departure[origin] = departure_after(context.ends, origin, time)
        first_leg, stop_leg = trip_legs(context, origin)
        for leg in range(first_leg, stop_leg):
            if leg > first_leg:
                time = departure_after(context.stage_ends, leg - 1, time)
            times.leg_departure[leg] = time
            route = context.legs.route_links[route_span(context, leg)]
            if len(route):
                begins, seconds = better_route(context, settings, work, person, origin, leg)
                saved = max(saved, seconds)
                if begins < len(work.found):
                    route = work.found[begins:]
                time = _book(context, work, leg, route, time, bookings[booked:])
                drawn.route_length[leg] = len(route)
                booked += len(route)
            if context.legs.ride[leg].route == NO_RIDE:
                time += np.ceil(context.legs.seconds[leg])
            else:
                time = _board(context.has_ways, context, work, leg, time, drawn)
            times.leg_arrival[leg] = time
        times.arrival[origin + 1] = time
    return booked, saved


@inline
def _book(
    context: Context, work: Workspace, leg: int, route: Indices, time: float, bookings: Indices
) -> float:
    """Note when a car that departs at `time` reaches the end of each link, and return when it arrives."""
    car = work.cars[:1]
    car[0].time = time
    drive(context.ledger, route, car, vehicle_of(context, leg), Utilities(0.0, 0.0, 0.0, 1.0, 0.0), work.log)
    for step in range(len(route)):
        bookings[step, LEG] = leg
        bookings[step, LINK] = route[step]
        bookings[step, READY] = min(work.log[step].ready, NEVER)
    return car[0].time


@inline
def _board(has_ways: Switch, context: Context, work: Workspace, leg: int, time: float, drawn: Drawn) -> float:
    """Note which vehicle a rider gets who is at her stop at `time`, and return when she arrives."""
    if has_ways is None:
        return time
    work.cars[0].time = time
    ride(context.services, context.legs.ride[leg], work.cars[:1], work.riders, 0.0)
    rider = work.riders[0]
    drawn.departure[leg] = rider.departure
    drawn.boards[leg] = rider.boards
    return time + np.ceil(context.legs.seconds[leg]) if rider.departure == NO_DEPARTURE else rider.arrives
