"""The router: time-dependent A* with landmarks, over the costs in a ledger.

The search minimises a *generalised cost* in seconds: the travel time, plus harm, tolls and distance, each
converted at the driver's own rate. It visits vertices in the order of their cost so far plus a lower bound on
the rest, and reads each link's cost for the time at which the car would get there.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, part
from kineplan.traffic.base.arrays import Indices, Record, Records
from kineplan.traffic.base.heap import Heap, pop, push
from kineplan.traffic.routing.chance_queues import smoothing_change
from kineplan.traffic.routing.graph import DEAD_END, JUNCTION, OUT_OF_REACH, TICKS, Graph, lower_bound
from kineplan.traffic.routing.ledger import (
    NO_FOLLOWER,
    Ledger,
    Vehicle,
    added_harm,
    arrival,
    crowding,
    preload,
    preload_flow,
    quote,
    seconds_to_drive,
    toll,
)

MOSTLY_SMOOTHED = 0.8
SHORT_QUEUE = 16.0
"""Headways. In a search that is mostly smoothed, a link with no longer wait is priced by its load alone,"""
MILD_SPILLBACK = 50.0
"""unless a second of spillback there costs more seconds than these."""

LABEL = np.dtype(
    [
        ("cost", "f8"),
        ("time", "f4"),
        ("remaining", "f4"),  # An estimate of the cost from here on.
        ("charged", "f4"),  # The harm to `follower` that is already in the cost.
        ("paid", "f4"),  # As in `smoothing_change`.
        ("follower", "i4"),
        ("parent", "i4"),
        ("arc", "i4"),  # The first on the way from there,
        ("link", "i4"),  # and the last link.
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
    """A way is not followed if its cost and the estimate up to the last link add up to more."""


class Search(NamedTuple):
    """One thread's working memory."""

    labels: Records
    """By vertex. Then the goal's, and one for the way that is being tried."""
    heap: Heap
    route: Indices
    """The last route found fills the end of this."""


def new_search(graph: Graph, spare_links: int = 0) -> Search:
    """Memory for searches on `graph`, with room for `spare_links` before the route that is found."""
    vertices = len(graph.first)
    heap = np.zeros(len(graph.arcs) + 3, np.int64)
    return Search(np.zeros(vertices + 1, LABEL), heap, np.empty(len(graph.arcs) + 2 + spare_links, np.int32))


@inline
def cost_of_found(search: Search) -> float:
    """That of the last route; infinite if there was none."""
    return search.labels[-2].cost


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

    Return where it begins in `search.route`: at the end, if there is none.
    """
    labels = search.labels
    heap = search.heap
    way = labels[-1]
    start = graph.after[origin]
    target = graph.before[destination]
    number = _begin(search, start, origin, time)
    visited = 0
    while heap[0] and visited < limits.most_visits:
        vertex = pop(heap)
        here = labels[vertex]
        if here.search != number:
            continue
        here.search = -number
        visited += 1
        for first_arc in range(graph.first[vertex], graph.first[vertex + 1]):
            last_arc, free_cost = _to_next_choice(graph, first_arc, weights, start, target, destination)
            if last_arc == DEAD_END:
                continue
            arrives = graph.arcs[last_arc].link == destination
            head = len(labels) - 2 if arrives else graph.arcs[last_arc].head
            there = labels[head]
            if there.search == -number:
                continue
            if there.search != number:
                there.search = number
                there.cost = np.inf
                there.remaining = limits.heuristic_weight * lower_bound(graph, head, target)
            most_cost = there.cost if arrives else min(there.cost, limits.most_cost - there.remaining)
            if here.cost + free_cost >= most_cost or there.remaining > OUT_OF_REACH / 2:
                continue
            labels[-1] = here
            way.cost += free_cost
            at = first_arc
            while True:
                if at != last_arc:
                    following = graph.arcs[graph.onward[at]].link
                    _preload(ledger, following, way.time + graph.arcs[at].seconds, weights)
                _drive_link(ledger, way, graph.arcs[at].link, vehicle, weights, origin, destination)
                if at == last_arc or way.cost >= most_cost:
                    break
                at = graph.onward[at]
            if way.cost >= most_cost:
                continue
            way.parent = vertex
            way.arc = first_arc
            way.search = number
            way.remaining = there.remaining
            labels[head] = way
            if arrives:  # Every route ends with this link, so none that is still open can do better.
                return _trace_back(graph, search, start, origin)
            reached = ledger.links[way.link]
            if reached.count or reached.left_out or reached.quiet:
                for onward in graph.arcs[graph.first[head] : graph.first[head + 1]]:
                    _preload(ledger, onward.link, way.time + onward.seconds, weights)
            push(heap, int(min(way.cost + way.remaining, 1e8) * TICKS), head)
    return len(search.route)


@inline
def _to_next_choice(
    graph: Graph, at: int, weights: CostWeights, start: int, target: int, destination: int
) -> tuple[int, float]:
    """Follow the arcs from `at` while there is no other way. Return the last, and their cost when empty."""
    cost = 0.0
    while at != DEAD_END:
        arc = graph.arcs[at]
        cost += arc.seconds + weights.metre * arc.metres
        if graph.onward[at] == JUNCTION or arc.link == destination or arc.head == target or arc.head == start:
            break
        at = graph.onward[at]
    return at, cost


@inline
def _drive_link(
    ledger: Ledger,
    way: Record,
    number: int,
    vehicle: Vehicle,
    weights: CostWeights,
    origin: int,
    destination: int,
) -> None:
    """Take a way over one more link, and add what that costs beyond the empty road."""
    link = ledger.links[number]
    if link.closed_to & vehicle.mode_bit:
        way.cost = np.inf
    seconds = seconds_to_drive(ledger, number, way.time, vehicle)
    ready = way.time + seconds
    leave = ready
    if not (link.count or link.varies or link.quiet):
        if not link.left_out:  # Cars stay in line across a link that is.
            way.charged = way.paid = 0
    elif number == destination:
        leave = arrival(ledger, number, ready)
    elif _goes_by_load(link, weights):
        mean, way.paid = smoothing_change(ledger, number, ready, 0.0, way.paid)
        way.cost += mean + weights.harm * crowding(link)
        way.charged = 0
    else:
        offer = quote(ledger, number, ready, vehicle.flow_units)
        leave = offer.leave
        harm, way.charged = added_harm(offer, way.follower, way.charged)
        way.follower = offer.follower
        way.cost += weights.harm * (harm + crowding(link))
        if weights.smoothing:
            quoted = leave - ready + weights.harm * harm
            change, way.paid = smoothing_change(ledger, number, ready, quoted, way.paid)
            way.cost += weights.smoothing * change
    money = toll(ledger, number, way.time, way.link, way.link == origin)
    way.cost += leave - ready + (seconds - link.drive) + weights.money * money
    way.time = leave + 1
    way.link = number


@inline
def _goes_by_load(link: Record, weights: CostWeights) -> bool:
    """Whether the link's entries can go unread. Fetching them from memory is much of a search's time."""
    if link.quiet:
        return True
    may_lock = link.spillback_cost * weights.harm > MILD_SPILLBACK
    is_plain = not (link.varies or may_lock) and link.longest_wait < SHORT_QUEUE * link.headway
    return is_plain and weights.smoothing > MOSTLY_SMOOTHED


@inline
def _preload(ledger: Ledger, number: int, time: float, weights: CostWeights) -> None:
    if ledger.links[number].left_out:
        return
    if _goes_by_load(ledger.links[number], weights):
        preload_flow(ledger, number, time)
    else:
        preload(ledger, number, time)


@inline
def _begin(search: Search, start: int, origin: int, time: float) -> int:
    """Label the start and the goal, and return the new search's number. Older labels need no clearing."""
    goal = search.labels[-2]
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
def _trace_back(graph: Graph, search: Search, start: int, origin: int) -> int:
    vertex = len(search.labels) - 2
    begins = len(search.route)
    while vertex != start:
        label = search.labels[vertex]
        count = 1
        at = label.arc
        while graph.arcs[at].link != label.link:
            at = graph.onward[at]
            count += 1
        begins -= count
        at = label.arc
        for step in range(count):
            search.route[begins + step] = graph.arcs[at].link
            at = graph.onward[at]
        vertex = label.parent
    search.route[begins - 1] = origin
    return begins - 1
