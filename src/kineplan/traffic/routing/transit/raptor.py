"""The cheapest journey over a timetable, by RAPTOR with two criteria.

RAPTOR (Delling, Pajor and Werneck) works in rounds. Round k finds the journeys of k rides: it goes once along
each route that calls at a stop which the round before reached, and then makes the transfers from the stops at
which riders got off.

A *label* is one way of being at a stop, with its time and its cost. The cheapest alone will not do, since a
dearer but earlier rider may catch a vehicle that the other misses. So each stop has a *bag* of labels. One
label *dominates* another if it is no later, and no dearer even after waiting until the other's time. Bags
keep the labels that none dominates, which makes the result exact: a route's vehicles all keep the same
offsets, so an earlier one is never overtaken.

Labels that cannot beat the best journey so far, or walking all the way, are dropped.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, part
from kineplan.traffic.base.arrays import Floats, Indices, Record, Records, first_at_least
from kineplan.traffic.routing.transit.stops import StopMap, find_stops
from kineplan.traffic.routing.transit.tables import Tables

MOST_RIDES = 21
"""In one journey, as in MATSim."""
NONE = -1
_TIE = 1e-11
"""Costs that differ by less are equal."""
_WAITING, _ALIGHTED = range(2)
"""A stop's two bags: of riders who are ready to get on, and of those who have just got off."""

LABEL = np.dtype(
    [
        ("time", "f8"),
        ("cost", "f8"),
        ("stop", "i4"),
        ("next", "i4"),  # In its bag, which runs from the newest label to the oldest.
        ("parent", "i4"),  # The label that it comes from.
        ("transfer", "i4"),  # By which a waiting rider came; NONE from the origin.
        ("boarding", "i4"),  # The halts and the departure of the ride that a rider has ended.
        ("alighting", "i4"),
        ("departure", "i4"),
        ("dominated", "?"),
    ],
    align=True,
)
_RIDER = np.dtype(
    [
        ("cost", "f8"),  # Add the `_cost_along` of a halt for her cost there.
        ("start", "f8"),  # When her vehicle began the route.
        ("departure", "i4"),
        ("boarding", "i4"),
        ("parent", "i4"),
    ],
    align=True,
)
_PROGRESS = np.dtype(
    [
        ("labels", "i8"),  # How many are in use.
        ("best", "i8"),  # The label from which the best journey so far walks to the destination.
        ("best_cost", "f8"),
        ("least_egress", "f8"),
        ("out_of_room", "?"),
    ],
    align=True,
)


class Search(NamedTuple):
    """One thread's working memory. A search leaves it ready for the next."""

    progress: Records
    labels: Records
    bags: Indices
    """By kind and stop, the newest label."""
    riders: Records
    """The bag of those on board the route that is being scanned: at most one for each departure."""
    egress_cost: Floats
    """By stop, that of walking to the destination; infinite if it is too far."""
    routes: Indices
    """Those to scan in this round."""
    first_halt: Indices
    """By route, the first halt at which somebody newly waits, and below the last; NONE if there is none."""
    last_halt: Indices
    origin_stops: Indices
    destination_stops: Indices
    beelines: Floats


def new_search(tables: Tables, labels: int) -> Search:
    """Memory for searches that make at most so many labels."""
    stops = len(tables.boardings_first) - 1
    routes = len(tables.halts_first) - 1
    return Search(
        progress=np.zeros(1, _PROGRESS),
        labels=np.empty(labels, LABEL),
        bags=np.full((2, stops), NONE, np.int32),
        riders=np.empty(np.diff(tables.departures_first).max(initial=0) + 1, _RIDER),
        egress_cost=np.full(stops, np.inf),
        routes=np.empty(routes, np.int32),
        first_halt=np.full(routes, NONE, np.int32),
        last_halt=np.full(routes, NONE, np.int32),
        origin_stops=np.empty(stops, np.int32),
        destination_stops=np.empty(stops, np.int32),
        beelines=np.empty(stops),
    )


@inline
def walk_cost(stops: StopMap, rates: Record, beeline: float) -> float:
    seconds = np.ceil(beeline * stops.seconds_per_metre)
    return seconds * rates.walk_second + beeline * stops.detour * rates.walk_metre


@part
def find_journey(tables: Tables, search: Search, rates: Record, request: Record, limit: float) -> None:
    """Find the cheapest journey that costs less than `limit`, and note it in `search.progress`.

    Its `best` is then the journey's last label, or NONE. If it is `out_of_room`, the result is void.
    """
    progress = search.progress[0]
    progress.labels = 0
    progress.best = NONE
    progress.best_cost = limit
    progress.least_egress = np.inf
    stops = tables.stops
    exits = find_stops(stops, request.to_x, request.to_y, search.destination_stops, search.beelines)
    for number in range(exits):
        cost = walk_cost(stops, rates, search.beelines[number])
        search.egress_cost[search.destination_stops[number]] = cost
        progress.least_egress = min(progress.least_egress, cost)
    for number in range(
        find_stops(stops, request.from_x, request.from_y, search.origin_stops, search.beelines)
    ):
        beeline = search.beelines[number]
        time = request.time + np.ceil(beeline * stops.seconds_per_metre)
        _offer(search, rates, _WAITING, search.origin_stops[number], time, walk_cost(stops, rates, beeline))

    first_waiting = 0
    for _ in range(MOST_RIDES):
        first_alighted = progress.labels
        for number in range(_mark_routes(tables, search, first_waiting)):
            _scan_route(tables, search, rates, search.routes[number], first_waiting)
        first_waiting = progress.labels
        _transfer(tables, search, rates, first_alighted)
        if progress.labels == first_waiting:
            break

    for number in range(exits):
        search.egress_cost[search.destination_stops[number]] = np.inf
    for number in range(progress.labels):
        search.bags[_WAITING, search.labels[number].stop] = NONE
        search.bags[_ALIGHTED, search.labels[number].stop] = NONE


@inline
def _is_hopeless(search: Search, cost: float) -> bool:
    progress = search.progress[0]
    return cost + progress.least_egress >= progress.best_cost - _TIE


@inline
def _offer(search: Search, rates: Record, kind: int, stop: int, time: float, cost: float) -> int:
    """Put a label in a bag in place of those that it dominates, and return it; NONE if it is of no use."""
    if _is_hopeless(search, cost):
        return NONE
    newer = NONE
    number = search.bags[kind, stop]
    while number != NONE:
        other = search.labels[number]
        excess = other.cost + (time - other.time) * rates.wait_second - cost
        if other.time <= time and excess <= _TIE:
            return NONE
        if other.time >= time and excess >= -_TIE:
            other.dominated = True
            if newer == NONE:
                search.bags[kind, stop] = other.next
            else:
                search.labels[newer].next = other.next
        else:
            newer = number
        number = other.next
    progress = search.progress[0]
    number = progress.labels
    if number == len(search.labels):
        progress.out_of_room = True
        return NONE
    progress.labels += 1
    label = search.labels[number]
    label.time = time
    label.cost = cost
    label.stop = stop
    label.next = search.bags[kind, stop]
    label.parent = NONE
    label.transfer = NONE
    label.dominated = False
    search.bags[kind, stop] = number
    return number


@inline
def _mark_routes(tables: Tables, search: Search, first_waiting: int) -> int:
    """List the routes that the labels from `first_waiting` on can board. Return how many they are."""
    count = 0
    for number in range(first_waiting, search.progress[0].labels):
        label = search.labels[number]
        if search.bags[_WAITING, label.stop] != number:  # The newest at each stop stands for all.
            continue
        for at in range(tables.boardings_first[label.stop], tables.boardings_first[label.stop + 1]):
            halt = tables.boardings[at]
            route = tables.halt_route[halt]
            if search.first_halt[route] == NONE:
                search.routes[count] = route
                search.first_halt[route] = halt
                search.last_halt[route] = halt
                count += 1
            search.first_halt[route] = min(search.first_halt[route], halt)
            search.last_halt[route] = max(search.last_halt[route], halt)
    return count


@inline
def _cost_along(rates: Record, seconds: float, metres: float) -> float:
    return seconds * rates.ride_second + metres * rates.ride_metre


@inline
def _scan_route(tables: Tables, search: Search, rates: Record, route: int, first_waiting: int) -> None:
    """Go along a route. At each halt, let those on board get off, and those who newly wait get on."""
    riders = 0
    for at in range(search.first_halt[route], tables.halts_first[route + 1]):
        halt = tables.halts[at]
        if riders and halt.alighting:
            riders = _alight(search, rates, halt, at, riders)
        if not riders and at > search.last_halt[route]:
            break
        waiting = search.bags[_WAITING, halt.stop]
        while halt.boarding and waiting >= first_waiting:
            riders = _board(tables, search, rates, route, at, waiting, riders)
            waiting = search.labels[waiting].next
    search.first_halt[route] = NONE


@inline
def _alight(search: Search, rates: Record, halt: Record, at: int, riders: int) -> int:
    """Give each rider a label at a halt. Return how many have a reason to ride on."""
    progress = search.progress[0]
    along = _cost_along(rates, halt.arrival, halt.metres)
    for place in range(riders - 1, -1, -1):
        rider = search.riders[place]
        cost = rider.cost + along
        if _is_hopeless(search, cost):
            riders -= 1
            search.riders[place] = search.riders[riders]
            continue
        number = _offer(search, rates, _ALIGHTED, halt.stop, np.ceil(rider.start + halt.arrival), cost)
        if number == NONE:
            continue
        label = search.labels[number]
        label.parent = rider.parent
        label.boarding = rider.boarding
        label.alighting = at
        label.departure = rider.departure
        if cost + search.egress_cost[halt.stop] < progress.best_cost - _TIE:
            progress.best_cost = cost + search.egress_cost[halt.stop]
            progress.best = number
    return riders


@inline
def _board(
    tables: Tables, search: Search, rates: Record, route: int, at: int, waiting: int, riders: int
) -> int:
    """Put a waiting label on the next vehicle, unless a rider dominates it. Return how many then ride."""
    label = search.labels[waiting]
    halt = tables.halts[at]
    end = tables.departures_first[route + 1]
    earliest = label.time - halt.departure
    departure = first_at_least(tables.departure_time, tables.departures_first[route], end, earliest)
    if departure == end:
        return riders
    start = tables.departure_time[departure]
    cost = label.cost + (start - earliest) * rates.wait_second
    # The vehicle's dwell counts at the dearer rate, so that nobody gains by stepping out for it.
    cost += max(halt.departure - halt.arrival, 0.0) * max(rates.ride_second - rates.wait_second, 0.0)
    if _is_hopeless(search, cost):
        return riders
    cost -= _cost_along(rates, halt.departure, halt.metres)
    for place in range(riders - 1, -1, -1):
        other = search.riders[place]
        excess = other.cost + (start - other.start) * rates.wait_second - cost
        if other.start <= start and excess <= _TIE:
            return riders
        if other.start >= start and excess >= -_TIE:
            riders -= 1
            search.riders[place] = search.riders[riders]
    rider = search.riders[riders]
    rider.cost = cost
    rider.start = start
    rider.departure = departure
    rider.boarding = at
    rider.parent = waiting
    return riders + 1


@inline
def _transfer(tables: Tables, search: Search, rates: Record, first_alighted: int) -> None:
    """Let those who got off in this round go to the stops at which they can get on again."""
    for parent in range(first_alighted, search.progress[0].labels):
        label = search.labels[parent]
        if label.dominated or _is_hopeless(search, label.cost + rates.switch):
            continue
        for at in range(tables.transfers_first[label.stop], tables.transfers_first[label.stop + 1]):
            transfer = tables.transfers[at]
            cost = label.cost + rates.switch + transfer.walk_seconds * rates.walk_second
            cost += (transfer.seconds - transfer.walk_seconds) * rates.wait_second
            cost += transfer.beeline * rates.walk_metre  # Here MATSim counts no detour.
            number = _offer(search, rates, _WAITING, transfer.stop, label.time + transfer.seconds, cost)
            if number != NONE:
                search.labels[number].parent = parent
                search.labels[number].transfer = at
