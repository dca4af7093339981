"""Routing many trips at once, on all threads."""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.parallel import run_tasks
from kineplan.traffic.base.arrays import Floats, Indices, Offsets, gather, offsets
from kineplan.traffic.model.network import Network
from kineplan.traffic.routing.graph import Graph, road_graph, with_seconds
from kineplan.traffic.routing.ledger import Ledger, Vehicle, free_flow_ledger
from kineplan.traffic.routing.search import (
    CostWeights,
    Search,
    SearchLimits,
    cost_of_found,
    find_route,
    new_search,
)

TRIPS_PER_TASK = 2048


class Routes(NamedTuple):
    """Route i is links[first[i]:first[i + 1]]. Where there is none, that is empty."""

    first: Offsets
    links: Indices
    seconds: Floats
    """Its generalised cost, over every link but the first; infinite where there is none."""


class _Roads(NamedTuple):
    graph: Graph
    ledger: Ledger
    vehicle: Vehicle
    weights: CostWeights
    limits: SearchLimits


def cheapest_routes(
    graph: Graph, ledger: Ledger, weights: CostWeights, trips: np.ndarray, *, threads: int | None = None
) -> Routes:
    """A route for each of one or more rows of (origin link, destination link, second of departure)."""
    tasks = np.split(np.array(trips, np.int32, order="C"), range(TRIPS_PER_TASK, len(trips), TRIPS_PER_TASK))
    done = run_tasks(
        _route_task, _Roads(graph, ledger, Vehicle(), weights, SearchLimits()), tasks, threads=threads
    )
    parts = [part for task in done for part in task]
    return Routes(
        first=offsets(np.concatenate([np.diff(part.first) for part in parts])),
        links=np.concatenate([part.links for part in parts]),
        seconds=np.concatenate([part.seconds for part in parts]),
    )


def fastest_routes(
    network: Network,
    origins: Indices,
    destinations: Indices,
    *,
    graph: Graph | None = None,
    threads: int | None = None,
) -> Routes:
    """The fastest routes between links on the empty road, by length / freespeed like MATSim's first.

    Args:
        network: The roads.
        origins: The link on which each trip starts.
        destinations: The link on which it ends.
        graph: The links to use, if not those of the cars.
        threads: How many to use; by default all.
    """
    links = len(network.link_ids)
    pairs, which = np.unique(np.asarray(origins, np.int64) * links + destinations, return_inverse=True)
    if not len(pairs):
        return Routes(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0))
    trips = np.stack([pairs // links, pairs % links, np.zeros_like(pairs)], axis=1)
    graph = graph or with_seconds(road_graph(network), network.length / network.freespeed)
    found = cheapest_routes(graph, free_flow_ledger(network), CostWeights(), trips, threads=threads)
    first, route_links = gather(found.links, found.first[which], np.diff(found.first)[which])
    return Routes(first, route_links, found.seconds[which])


def _route_task(roads: _Roads, trips: Indices) -> list[Routes]:
    search = new_search(roads.graph)
    parts = []
    while len(trips):
        room = len(search.route) + 64 * len(trips)
        found = Routes(np.zeros(len(trips) + 1, np.int64), np.empty(room, np.int32), np.empty(len(trips)))
        done = _route_trips(roads, search, trips, found)
        links = found.links[: found.first[done]].copy()
        parts.append(Routes(found.first[: done + 1], links, found.seconds[:done]))
        trips = trips[done:]
    return parts


@lean_kernel
def _route_trips(roads: _Roads, search: Search, trips: Indices, found: Routes) -> int:
    """Route trips until `found` is full, and return how many are done."""
    graph, ledger, vehicle, weights, limits = roads
    for trip in range(len(trips)):
        origin = trips[trip, 0]
        destination = trips[trip, 1]
        if origin == destination:
            route = search.route[:1]
            route[0] = origin
            found.seconds[trip] = 0
        else:
            time = float(trips[trip, 2])
            begins = find_route(graph, ledger, search, vehicle, weights, limits, origin, destination, time)
            route = search.route[begins:]
            found.seconds[trip] = cost_of_found(search)
        at = found.first[trip]
        if at + len(route) > len(found.links):
            return trip
        for step in range(len(route)):
            found.links[at + step] = route[step]
        found.first[trip + 1] = at + len(route)
    return len(trips)
