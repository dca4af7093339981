"""Choosing a better route for one leg, at its chosen departure time.

The search spends effort in proportion to the *excess*: the seconds by which the present route costs more than
the empty road would. A route that is found must still beat the present one, on time and off schedule.
"""

import numpy as np

from kineplan.compiled import inline, part
from kineplan.traffic.base.arrays import Floats, Indices
from kineplan.traffic.planning.choice.context import (
    Context,
    DrawSettings,
    Workspace,
    route_span,
    utilities,
    vehicle_of,
)
from kineplan.traffic.routing.graph import lower_bound
from kineplan.traffic.routing.ledger import Vehicle
from kineplan.traffic.routing.route_costs import Utilities, drive
from kineplan.traffic.routing.search import CostWeights, SearchLimits, find_route

LARGEST_WEIGHT = 3.0
"""On the lower bounds. With more, a search would head into a queue of days for the sake of a short cut."""
PUNCTUAL = np.zeros(1)
UNPUNCTUAL = np.sqrt(2) * np.array([-1.38, -0.67, -0.21, 0.21, 0.67, 1.38])
"""The middles of six equally likely ranges of how far two people, each unpunctual, drift apart."""


@part
def better_route(
    context: Context, settings: DrawSettings, work: Workspace, person: int, origin: int, leg: int
) -> tuple[int, float]:
    """Where a better route begins in `work.found`, or else the end; and the seconds that it saves."""
    none = len(work.found)
    present = context.legs.route_links[route_span(context, leg)]
    driven = context.bounds.driven[leg] if leg < len(context.bounds.driven) else 0
    if not settings.reroute or present[driven] == present[-1]:
        return none, 0.0
    vehicle = vehicle_of(context, leg)
    worth = utilities(context, settings, person, origin, leg)
    in_search = Utilities(worth.harm, worth.money, worth.metre, worth.second, settings.search_smoothing)
    time = context.times.leg_departure[leg]
    loss = _mean_loss(context, work, present, vehicle, in_search, time, 0.0, PUNCTUAL)
    limits = _search_limits(context, settings, present, (loss - settings.least_gain) / worth.second)
    if not limits.most_visits:
        return none, 0.0
    begins = find_route(
        context.graph,
        context.ledger,
        work.search,
        vehicle,
        _in_seconds(in_search),
        limits,
        present[driven],
        present[-1],
        work.log[driven].leave + 1,
    )
    if begins == none:
        return none, 0.0
    begins -= driven
    for step in range(driven):
        work.search.route[begins + step] = present[step]
    found = work.found[begins:]
    if _same(present, found):
        return none, 0.0
    gain = loss - _mean_loss(context, work, found, vehicle, in_search, time, 0.0, PUNCTUAL)
    if settings.noise_weight:
        noisy_loss = _mean_loss(context, work, present, vehicle, worth, time, settings.noise, UNPUNCTUAL)
        noisy_gain = noisy_loss - _mean_loss(
            context, work, found, vehicle, worth, time, settings.noise, UNPUNCTUAL
        )
        gain += settings.noise_weight * (noisy_gain - gain)
    return (begins, gain / worth.second) if gain > settings.least_gain else (none, 0.0)


@inline
def _in_seconds(worth: Utilities) -> CostWeights:
    seconds = 1 / worth.second
    metre = max(0.0, -worth.metre) * seconds
    return CostWeights(worth.harm * seconds, worth.money * seconds, metre, worth.smoothing)


@inline
def _search_limits(context: Context, settings: DrawSettings, route: Indices, to_beat: float) -> SearchLimits:
    """Limits for a search that must find a cost under `to_beat` seconds. No visits, if it is not worth it."""
    graph = context.graph
    least = lower_bound(graph, graph.after[route[0]], graph.before[route[-1]])
    to_beat -= context.ledger.links[route[-1]].drive  # Every route has the last link.
    excess = to_beat - least
    if settings.least_gain and excess * settings.visits_per_second < len(route):
        return SearchLimits(1.0, 0.0, 0.0)
    weight = settings.heuristic_weight + settings.heuristic_growth * max(0.0, excess) / (least + 60)
    weight = min(weight, max(LARGEST_WEIGHT, settings.heuristic_weight))
    visits = max(1.0, excess) * settings.visits_per_second + 2 * len(route) + 16
    overestimate = (weight - 1) * least
    return SearchLimits(weight, visits, to_beat + 0.5 * overestimate + 1)


@inline
def _mean_loss(
    context: Context,
    work: Workspace,
    route: Indices,
    vehicle: Vehicle,
    worth: Utilities,
    time: float,
    noise: float,
    deviations: Floats,
) -> float:
    """A route's mean cost in time, harm and money, for departures so many times `noise` off `time`."""
    cars = work.cars[: len(deviations)]
    for at in range(len(cars)):
        cars[at].time = np.rint(time + noise * deviations[at])
        cars[at].cost = -worth.second * cars[at].time
    drive(context.ledger, route, cars, vehicle, worth, work.log)
    loss = 0.0
    for car in cars:
        loss += car.cost + worth.second * car.time
    return loss / len(cars)


@inline
def _same(route: Indices, other: Indices) -> bool:
    step = 0
    while len(route) == len(other) and step < len(route) and route[step] == other[step]:
        step += 1
    return step == len(route)
