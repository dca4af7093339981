"""Finding many journeys at once, on all threads."""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel
from kineplan.parallel import run_tasks
from kineplan.progress import progress_bar
from kineplan.traffic.base.arrays import Floats, Offsets, Records, offsets
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.routing.transit.raptor import (
    MOST_RIDES,
    NONE,
    Search,
    find_journey,
    new_search,
    walk_cost,
)
from kineplan.traffic.routing.transit.tables import Tables

REQUESTS_PER_TASK = 256
FIRST_LABELS_PER_STOP = 4
"""The room that a task starts with. It doubles whenever a search needs more."""

REQUEST = np.dtype(
    [
        ("from_x", "f8"),
        ("from_y", "f8"),
        ("to_x", "f8"),
        ("to_y", "f8"),
        ("time", "f8"),  # The second of departure.
        ("group", "i8"),  # Whose rates count.
    ]
)
TIMED_RIDE = np.dtype(
    [
        ("boarding", "i4"),  # A halt of the timetable.
        ("alighting", "i4"),
        ("departure", "i4"),  # A departure of the timetable.
        ("transfer", "i4"),  # The one that leads to it, in `Tables.transfers`; NONE for a journey's first.
    ]
)


class Journeys(NamedTuple):
    """Journey i has rides[first[i]:first[i + 1]], each a `TIMED_RIDE`. One with none is a direct walk."""

    first: Offsets
    rides: Records
    cost: Floats
    """In utils. That of a direct walk is without the factor on it."""


class _Router(NamedTuple):
    tables: Tables
    rates: Records
    direct_walk_factor: float


class _Found(NamedTuple):
    """What a task finds: by request, the number of rides and the cost; and the rides, one after another."""

    ride_count: Offsets
    cost: Floats
    rides: Records


def cheapest_journeys(
    tables: Tables,
    rates: Records,
    direct_walk_factor: float,
    requests: Records,
    *,
    threads: int | None = None,
) -> Journeys:
    """The cheapest journey for each request.

    Args:
        tables: The timetable, and the walks to and between its stops.
        rates: The `RATES` of each group.
        direct_walk_factor: A rider walks all the way unless a journey costs less than this times that walk.
        requests: Each a `REQUEST`.
        threads: How many to use; by default all.
    """
    router = _Router(tables, frozen(rates.copy()), float(direct_walk_factor))
    tasks = np.split(requests.copy(), range(REQUESTS_PER_TASK, len(requests), REQUESTS_PER_TASK))
    parts = []
    is_long = len(requests) * len(tables.halts) > 200_000_000
    with progress_bar("Routing transit trips", len(requests), show=is_long) as advance:
        for part in run_tasks(_route_task, router, tasks, threads=threads):
            parts.append(part)
            advance(len(part.ride_count))
    count, cost, rides = map(np.concatenate, zip(*parts, strict=True))
    return Journeys(offsets(count), rides, cost)


def _route_task(router: _Router, requests: Records) -> _Found:
    count = len(requests)
    found = _Found(np.zeros(count, np.int64), np.empty(count), np.empty(count * MOST_RIDES, TIMED_RIDE))
    room = FIRST_LABELS_PER_STOP * len(router.tables.stops.stop)
    done = 0
    while done < count:
        done = _route_requests(router, new_search(router.tables, room), requests, done, found)
        room *= 2
    return found._replace(rides=found.rides[: found.ride_count.sum()].copy())


@lean_kernel
def _route_requests(router: _Router, search: Search, requests: Records, begin: int, found: _Found) -> int:
    """Route from request `begin` on, until one needs more labels. Return how many are then done."""
    progress = search.progress[0]
    rides = 0
    for number in range(begin):
        rides += found.ride_count[number]
    for number in range(begin, len(requests)):
        request = requests[number]
        rates = router.rates[request.group]
        beeline = np.sqrt((request.to_x - request.from_x) ** 2 + (request.to_y - request.from_y) ** 2)
        walking = walk_cost(router.tables.stops, rates, beeline)
        limit = walking * router.direct_walk_factor if beeline > 0 else 0.0
        find_journey(router.tables, search, rates, request, limit)
        if progress.out_of_room:
            return number
        found.cost[number] = walking if progress.best == NONE else progress.best_cost
        found.ride_count[number] = _trace_back(search, found.rides[rides:])
        rides += found.ride_count[number]
    return len(requests)


@inline
def _trace_back(search: Search, rides: Records) -> int:
    """Write down the rides of the best journey in their order, and return how many they are."""
    count = 0
    number = search.progress[0].best
    while number != NONE:
        count += 1
        number = search.labels[search.labels[number].parent].parent
    number = search.progress[0].best
    for place in range(count - 1, -1, -1):
        alighted = search.labels[number]
        waiting = search.labels[alighted.parent]
        rides[place].boarding = alighted.boarding
        rides[place].alighting = alighted.alighting
        rides[place].departure = alighted.departure
        rides[place].transfer = waiting.transfer
        number = waiting.parent
    return count
