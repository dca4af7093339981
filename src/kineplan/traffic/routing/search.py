"""The router: time-dependent A* with landmarks, over the costs in a ledger.

The search minimises a *generalised cost* in seconds: the travel time, plus harm, tolls and distance, each
converted at the driver's own rate. It visits vertices in the order of their cost so far plus a lower bound on
the rest, and reads each link's cost for the time at which the car would get there.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, part
from kineplan.traffic.base.arrays import Indices, Records
from kineplan.traffic.base.heap import Heap, pop, push
from kineplan.traffic.routing.chance_queues import smoothing_change
from kineplan.traffic.routing.graph import OUT_OF_REACH, TICKS, Graph, lower_bound
from kineplan.traffic.routing.ledger import (
    NO_FOLLOWER,
    Ledger,
    Vehicle,
    added_harm,
    arrival,
    crowding,
    preload,
    quote,
    seconds_to_drive,
    toll,
)

LABEL = np.dtype(
    [
        ("cost", "f8"),
        ("time", "f4"),
        ("remaining", "f4"),  # An estimate of the cost from here on.
        ("charged", "f4"),  # The harm to `follower` that is already in the cost.
        ("paid", "f4"),  # As in `smoothing_change`.
        ("follower", "i4"),
        ("parent", "i4"),
        ("link", "i4"),
        ("search", "i4"),  # The number of the search that wrote this label; minus it once the label is final.
    ]
)


class CostWeights(NamedTuple):
    """The seconds that a driver would give to save one unit of each."""

    harm: float = 0.0
    money: float = 0.0
    metre: float = 0.0
    smoothing: float = 0.0
    """The share of each quote that `chance_queues` replace."""


class SearchLimits(NamedTuple):
    """How much exactness to give up for speed. By default, none."""

    heuristic_weight: float = 1.0
    """A factor on the lower bounds. Above 1 the search is faster, and its route at most that much dearer."""
    most_visits: float = np.inf
    """How many vertices to visit before giving up."""
    most_cost: float = np.inf
    """A way whose cost and estimate of the rest add up to more is not followed."""


class Search(NamedTuple):
    """One thread's working memory."""

    labels: Records
    """By vertex. The last is the goal's."""
    heap: Heap
    route: Indices
    """The last route found fills the end of this."""


def new_search(graph: Graph, spare_links: int = 0) -> Search:
    """Memory for searches on `graph`, with room for `spare_links` before the route that is found."""
    vertices = len(graph.first)
    heap = np.zeros(len(graph.arcs) + 3, np.int64)
    return Search(np.zeros(vertices, LABEL), heap, np.empty(vertices + 1 + spare_links, np.int32))


@part
def find_route(
    graph: Graph,
    ledger: Ledger,
    search: Search,
    vehicle: Vehicle,
    weights: CostWeights,
    limits: SearchLimits,
    origin: int,
    destination: int,
    time: float,
) -> int:
    """Find the cheapest route for a car that crosses the end of the link `origin` at `time`.

    Return where it begins in `search.route`: at the end, if there is none. The goal's label holds its cost.
    """
    labels = search.labels
    heap = search.heap
    goal = len(labels) - 1
    start = graph.after[origin]
    target = graph.before[destination]
    number = _begin(search, start, origin, time)
    visited = 0
    while heap[0] and visited < limits.most_visits:
        vertex = pop(heap)
        if vertex == goal:
            return _trace_back(search, start, origin)
        here = labels[vertex]
        if here.search != number:
            continue
        here.search = -number
        visited += 1
        for arc in graph.arcs[graph.first[vertex] : graph.first[vertex + 1]]:
            head = goal if arc.link == destination else arc.head
            there = labels[head]
            if there.search == -number:
                continue
            if there.search != number:
                there.search = number
                there.cost = np.inf
                there.remaining = limits.heuristic_weight * lower_bound(graph, head, target)
            cost = here.cost + arc.seconds + weights.metre * arc.metres
            hopeless = there.remaining > OUT_OF_REACH / 2 or cost + there.remaining > limits.most_cost
            if cost >= there.cost or hopeless:
                continue
            link = ledger.links[arc.link]
            if link.closed_to & vehicle.mode_bit:
                continue
            seconds = seconds_to_drive(ledger, arc.link, here.time, vehicle)
            ready = here.time + seconds
            harm = 0.0
            charged = 0.0
            paid = 0.0
            follower = NO_FOLLOWER
            if not (link.count or link.varies):
                leave = ready
            elif head == goal:
                leave = arrival(ledger, arc.link, ready)
            else:
                offer = quote(ledger, arc.link, ready, vehicle.flow_units)
                leave = offer.leave
                follower = offer.follower
                harm, charged = added_harm(offer, here.follower, here.charged)
                if weights.smoothing:
                    quoted = leave - ready + weights.harm * harm
                    change, paid = smoothing_change(ledger, arc.link, ready, quoted, here.paid)
                    cost += weights.smoothing * change
                harm += crowding(link)
            money = toll(ledger, arc.link, here.time, here.link, vertex == start)
            cost += leave - ready + (seconds - link.drive) + weights.harm * harm + weights.money * money
            if cost < there.cost and cost + there.remaining <= limits.most_cost:
                there.cost = cost
                there.time = leave + 1
                there.charged = charged
                there.paid = paid
                there.follower = follower
                there.parent = vertex
                there.link = arc.link
                if head != goal and link.count:
                    for onward in graph.arcs[graph.first[head] : graph.first[head + 1]]:
                        preload(ledger, onward.link, leave + onward.seconds)
                push(heap, int(min(cost + there.remaining, 1e8) * TICKS), head)
    return len(search.route)


@inline
def _begin(search: Search, start: int, origin: int, time: float) -> int:
    """Label the start and the goal, and return the new search's number. Older labels need no clearing."""
    goal = search.labels[-1]
    number = abs(goal.search) + 1
    goal.search = number
    goal.cost = np.inf
    goal.remaining = 0
    here = search.labels[start]
    here.search = number
    here.cost = 0
    here.time = time
    here.link = origin
    here.charged = 0
    here.paid = 0
    here.follower = NO_FOLLOWER
    search.heap[0] = 0
    push(search.heap, 0, start)
    return number


@inline
def _trace_back(search: Search, start: int, origin: int) -> int:
    vertex = len(search.labels) - 1
    at = len(search.route) - 1
    while vertex != start:
        search.route[at] = search.labels[vertex].link
        vertex = search.labels[vertex].parent
        at -= 1
    search.route[at] = origin
    return at
