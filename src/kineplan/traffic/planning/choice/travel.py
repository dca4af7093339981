"""Taking a trip's candidate departures through the ledger, leg by leg, by the way that is chosen for it."""

import numpy as np

from kineplan.compiled import Switch, inline, part
from kineplan.traffic.base.arrays import Records
from kineplan.traffic.model.plans import NO_RIDE
from kineplan.traffic.model.times import departure_after
from kineplan.traffic.planning.choice.context import (
    Context,
    DrawSettings,
    Workspace,
    mode_rule,
    route_span,
    trip_legs,
    utilities,
    value_of_time,
    vehicle_of,
)
from kineplan.traffic.routing.route_costs import drive
from kineplan.traffic.routing.transit.services import NO_DEPARTURE, ride

UNFINISHED = 1e4
"""Utils for a trip that the end of the day might cut off, or that no vehicle serves."""


@part
def travel(
    context: Context, settings: DrawSettings, work: Workspace, person: int, origin: int, candidates: Records
) -> None:
    """Fill in each candidate's arrival, and the score of its trip less the harm that it does.

    What is the same at any time, such as a mode's constant, is left out.
    """
    cars = work.cars[: len(candidates)]
    for at in range(len(cars)):
        cars[at].time = candidates[at].departure
        cars[at].cost = 0
        candidates[at].value = 0
    first_leg, stop_leg = trip_legs(context, origin)
    for leg in range(first_leg, stop_leg):
        per_second = mode_rule(context, person, leg).per_second
        for at in range(len(cars)):
            if leg > first_leg:
                cars[at].time = departure_after(context.stage_ends, leg - 1, cars[at].time)
            candidates[at].value -= per_second * cars[at].time
        if context.legs.ride[leg].route == NO_RIDE:
            for car in cars:
                car.time += np.ceil(context.legs.seconds[leg])
            route = context.legs.route_links[route_span(context, leg)]
            if len(route):
                worth = utilities(context, settings, person, origin, leg)
                drive(context.ledger, route, cars, vehicle_of(context, leg), worth, work.log[:0])
        else:
            _ride_leg(context.has_ways, context, settings, work, person, origin, leg, cars)
        for at in range(len(cars)):
            candidates[at].value += per_second * cars[at].time
    delay_cost = value_of_time(context, person, origin, first_leg)
    for at in range(len(cars)):
        candidate = candidates[at]
        overtime = cars[at].time + 2 * settings.noise - context.bounds.day_ends
        candidate.arrival = cars[at].time
        candidate.own = candidate.value
        candidate.value -= cars[at].cost + (UNFINISHED + overtime if overtime > 0 else 0)
        candidate.loss = cars[at].cost + delay_cost * (candidate.arrival - candidate.departure)


@inline
def has_ride(context: Context, origin: int) -> bool:
    leg, stop_leg = trip_legs(context, origin)
    while leg < stop_leg and context.legs.ride[leg].route == NO_RIDE:
        leg += 1
    return leg < stop_leg


@inline
def _ride_leg(
    has_ways: Switch,
    context: Context,
    settings: DrawSettings,
    work: Workspace,
    person: int,
    origin: int,
    leg: int,
    cars: Records,
) -> None:
    """One whom no vehicle takes is charged for it, and goes on as if one had."""
    if has_ways is None:
        return
    ride(context.services, context.legs.ride[leg], cars, work.riders, settings.noise)
    waiting = mode_rule(context, person, leg).waiting
    harm = value_of_time(context, person, origin, leg) / context.weights[person]
    for at in range(len(cars)):
        rider = work.riders[at]
        if rider.departure == NO_DEPARTURE:
            cars[at].cost += UNFINISHED
            cars[at].time += np.ceil(context.legs.seconds[leg])
        else:
            cars[at].cost += harm * rider.harm - waiting * (rider.boards - cars[at].time)
            cars[at].time = rider.arrives
