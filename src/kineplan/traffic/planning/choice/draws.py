"""The E-step's kernel: each person of a batch draws a new day against the frozen ledger, and books it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, int64, lean_kernel
from kineplan.traffic.base.arrays import Indices
from kineplan.traffic.model.times import departure_after
from kineplan.traffic.model.windows import NEVER
from kineplan.traffic.planning.choice.context import (
    Context,
    DrawSettings,
    Workspace,
    route_span,
    value_of_time,
    vehicle_of,
)
from kineplan.traffic.planning.choice.departures import draw_departures
from kineplan.traffic.planning.choice.routes import better_route
from kineplan.traffic.planning.ledger.updates import LEG, LINK, READY
from kineplan.traffic.routing.route_costs import Utilities, drive


class Drawn(NamedTuple):
    """What draws leave, by leg, besides their bookings."""

    value_of_time: NDArray[np.float32]
    route_length: Indices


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
        person = int64(persons[done])
        first = context.rules.first[person]
        last = context.bounds.last[person]
        if booked + (context.legs.first[last] - context.legs.first[first]) * len(work.log) > len(bookings):
            return done, booked
        if first < last and settings.window:
            draw_departures(context, settings, work, person)
        booked += _route_day(context, settings, work, person, bookings[booked:], drawn)
        _value_day(context, person, drawn.value_of_time)
    return len(persons), booked


@lean_kernel
def value_all_legs(context: Context, values: NDArray[np.float32]) -> None:
    """Fill in each leg's value of time."""
    for person in range(len(context.bounds.last)):
        _value_day(context, person, values)


@inline
def _value_day(context: Context, person: int, values: NDArray[np.float32]) -> None:
    for origin in range(context.rules.first[person], context.bounds.last[person]):
        for leg in range(context.legs.first[origin], context.legs.first[origin + 1]):
            values[leg] = value_of_time(context, person, origin, leg)


@inline
def _route_day(
    context: Context, settings: DrawSettings, work: Workspace, person: int, bookings: Indices, drawn: Drawn
) -> int:
    """Go through the day at the chosen times, taking a better route where there is one.

    Count the bookings.
    """
    times = context.times
    time = 0.0
    booked = 0
    for origin in range(context.rules.first[person], context.bounds.last[person]):
        time = times.departure[origin] = departure_after(context.ends, origin, time)
        first_leg = context.legs.first[origin]
        for leg in range(first_leg, context.legs.first[origin + 1]):
            if leg > first_leg:
                time = departure_after(context.stage_ends, leg - 1, time)
            times.leg_departure[leg] = time
            route = context.legs.route_links[route_span(context, leg)]
            if len(route):
                begins = better_route(context, settings, work, person, origin, leg)
                if begins < len(work.found):
                    route = work.found[begins:]
                time = _book(context, work, leg, route, time, bookings[booked:])
                drawn.route_length[leg] = len(route)
                booked += len(route)
            time = times.leg_arrival[leg] = time + np.ceil(context.legs.seconds[leg])
        times.arrival[origin + 1] = time
    return booked


@inline
def _book(
    context: Context, work: Workspace, leg: int, route: Indices, time: float, bookings: Indices
) -> float:
    """Note when a car that departs at `time` reaches the end of each link, and return when it arrives."""
    car = work.cars[:1]
    car[0].time = time
    drive(context.ledger, route, car, vehicle_of(context, leg), Utilities(0.0, 0.0, 0.0), work.log)
    for step in range(len(route)):
        bookings[step, LEG] = leg
        bookings[step, LINK] = route[step]
        bookings[step, READY] = min(work.log[step].ready, NEVER)
    return car[0].time
