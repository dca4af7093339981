"""The router: time-dependent A* with landmarks, over the prices of a ledger."""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, int64, lean_kernel, part
from kineplan.parallel import run_tasks
from kineplan.traffic.basics import Heap, Records, pop, push
from kineplan.traffic.graph import FAR, TICKS, Graph, road_graph, with_seconds
from kineplan.traffic.ledger import Ledger, added_harm, arrival, crowding, empty_ledger, expect, quote, toll
from kineplan.traffic.scenario import Floats, Indices, Network, Offsets

LABEL = np.dtype(
    [
        ("cost", "f8"),
        ("time", "f4"),
        ("remaining", "f4"),  # A lower bound on the cost from here on.
        ("paid", "f4"),
        ("follower", "i4"),
        ("parent", "i4"),
        ("link", "i4"),
        ("search", "i8"),  # The number of the search that wrote this label; minus it once the label is final.
    ]
)
PAIRS_PER_TASK = 2048


class Taste(NamedTuple):
    """What a driver would trade for one unit of each cost, in seconds."""

    harm: float = 0.0
    money: float = 0.0
    metre: float = 0.0
    greed: float = 1.0
    """A factor on the lower bounds. Above 1 the search is faster, and its route at most that much dearer."""
    patience: float = np.inf
    """How many vertices to visit before giving up."""
    ceiling: float = np.inf
    """A way that promises a cost above this, by the lower bound times the greed, is not followed."""


class Search(NamedTuple):
    """One thread's working memory."""

    labels: Records
    """By vertex. The last is the goal's."""
    heap: Heap
    route: Indices
    """The last route found fills the end of this."""


class Routes(NamedTuple):
    first: Offsets
    links: Indices
    seconds: Floats


def new_search(graph: Graph) -> Search:
    vertices = len(graph.first)
    return Search(
        np.zeros(vertices, LABEL), np.zeros(len(graph.arcs) + 3, np.int64), np.empty(vertices + 1, "i4")
    )


@inline
def lower_bound(graph: Graph, vertex: int, target: int) -> float:
    bound, there, here = np.int32(0), graph.potential[target], graph.potential[vertex]
    for landmark in range(
        len(here)
    ):  # A length that the compiler cannot see makes it use vector instructions.
        bound = max(bound, np.int32(there[landmark] - here[landmark]))
    return bound / TICKS


@part
def find_route(
    graph: Graph, ledger: Ledger, search: Search, taste: Taste, origin: int, destination: int, time: float
) -> int:
    """Find the cheapest route for a car that crosses the end of `origin` at `time`.

    Return where it begins in `search.route`: at the end, if there is none. The goal's label holds its cost.
    """
    labels, heap, goal = search.labels, search.heap, len(search.labels) - 1
    number, target, start = abs(labels[goal].search) + 1, graph.before[destination], graph.after[origin]
    labels[goal].search, labels[goal].cost, labels[goal].remaining = number, np.inf, 0
    here = labels[start]
    here.search, here.cost, here.time, here.paid, here.follower = number, 0, time, 0, -1
    heap[0] = visited = 0
    push(heap, 0, start)
    while heap[0] and visited < taste.patience:
        vertex = pop(heap)
        if vertex == goal:
            return _trace_back(search, start, origin)
        here = labels[vertex]
        if here.search != number:
            continue
        here.search, visited = -number, visited + 1
        for arc in graph.arcs[graph.first[vertex] : graph.first[vertex + 1]]:
            head = goal if arc.link == destination else arc.head
            there = labels[head]
            if there.search == -number:
                continue
            if there.search != number:
                there.search, there.cost = number, np.inf
                there.remaining = taste.greed * lower_bound(graph, head, target)
            cost = here.cost + arc.seconds + taste.metre * arc.metres
            if cost >= there.cost or there.remaining > FAR / 2 or cost + there.remaining > taste.ceiling:
                continue
            ready, harm, paid, follower = here.time + ledger.pages[arc.link].drive, 0.0, 0.0, -1
            if not (ledger.pages[arc.link].count or ledger.pages[arc.link].varies):
                leave = ready
            elif head == goal:
                leave = arrival(ledger, arc.link, ready)
            else:
                offer = quote(ledger, arc.link, ready)
                leave, follower = offer.leave, offer.follower
                harm, paid = added_harm(offer, here.follower, here.paid)
                harm += crowding(ledger.pages[arc.link])
            cost += leave - ready + taste.harm * harm + taste.money * toll(ledger, arc.link, here.time)
            if cost < there.cost and cost + there.remaining <= taste.ceiling:
                there.cost, there.time, there.paid, there.follower = cost, leave + 1, paid, follower
                there.parent, there.link = vertex, arc.link
                if head != goal and ledger.pages[arc.link].count:
                    for onward in graph.arcs[graph.first[head] : graph.first[head + 1]]:
                        expect(ledger, onward.link, leave + onward.seconds)
                push(heap, int(min(cost + there.remaining, 1e8) * TICKS), head)
    return len(search.route)


@inline
def _trace_back(search: Search, start: int, origin: int) -> int:
    vertex, at = len(search.labels) - 1, len(search.route) - 1
    while vertex != start:
        search.route[at] = search.labels[vertex].link
        vertex, at = search.labels[vertex].parent, at - 1
    search.route[at] = origin
    return at


@lean_kernel
def _route_pairs(
    graph: Graph, ledger: Ledger, taste: Taste, search: Search, pairs: Indices, found: Routes
) -> int:
    """Route rows of (origin, destination, time) until `found` is full, and return how many are done."""
    for pair in range(len(pairs)):
        origin, destination, at = int64(pairs[pair, 0]), int64(pairs[pair, 1]), found.first[pair]
        if origin == destination:
            route, found.seconds[pair] = search.route[:1], 0
            route[0] = origin
        else:
            begins = find_route(graph, ledger, search, taste, origin, destination, float(pairs[pair, 2]))
            route, found.seconds[pair] = search.route[begins:], search.labels[-1].cost
        if at + len(route) > len(found.links):
            return pair
        for step in range(len(route)):
            found.links[at + step] = route[step]
        found.first[pair + 1] = at + len(route)
    return len(pairs)


def _route_task(roads: tuple[Graph, Ledger, Taste], pairs: Indices) -> list[Routes]:
    search, parts = new_search(roads[0]), []
    while len(pairs):
        room = len(search.route) + 64 * len(pairs)
        found = Routes(np.zeros(len(pairs) + 1, np.int64), np.empty(room, np.int32), np.empty(len(pairs)))
        done = _route_pairs(*roads, search, pairs, found)
        parts.append(
            Routes(found.first[: done + 1], found.links[: found.first[done]].copy(), found.seconds[:done])
        )
        pairs = pairs[done:]
    return parts


def offsets(lengths: np.ndarray) -> Offsets:
    """Where each of a run of routes starts, and where the last ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


@lean_kernel
def copy_routes(source: Indices, starts: Offsets, lengths: Offsets, target: Indices, places: Offsets) -> None:
    for route in range(len(starts)):
        for step in range(lengths[route]):
            target[places[route] + step] = source[starts[route] + step]


def gather_routes(source: Indices, starts: Offsets, lengths: np.ndarray) -> tuple[Offsets, Indices]:
    """Pack the slices of `source` with these starts and lengths; return their offsets and links."""
    first = offsets(lengths)
    links = np.empty(first[-1], np.int32)
    copy_routes(source, starts, np.diff(first), links, first)
    return first, links


def cheapest_routes(
    graph: Graph, ledger: Ledger, taste: Taste, trips: np.ndarray, *, threads: int | None = None
) -> Routes:
    """A route for each of one or more rows of (origin, destination, second of departure)."""
    tasks = np.split(np.ascontiguousarray(trips, np.int32), range(PAIRS_PER_TASK, len(trips), PAIRS_PER_TASK))
    done = run_tasks(_route_task, (graph, ledger, taste), tasks, threads=threads)
    parts = [each for task in done for each in task]
    lengths = np.concatenate([np.diff(each.first) for each in parts])
    links, seconds = np.concatenate([p.links for p in parts]), np.concatenate([p.seconds for p in parts])
    return Routes(offsets(lengths), links, seconds)


def fastest_routes(
    network: Network, origins: Indices, destinations: Indices, *, threads: int | None = None
) -> Routes:
    """The fastest routes between links on the empty road, by length / freespeed like MATSim's first.

    The seconds count every link but the first. A pair with no route gets an empty one and infinite seconds.
    """
    links = len(network.link_ids)
    keys, which = np.unique(np.asarray(origins, np.int64) * links + destinations, return_inverse=True)
    if not len(keys):
        return Routes(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0))
    pairs = np.stack([*np.divmod(keys, links), np.zeros_like(keys)], axis=1)
    graph = with_seconds(road_graph(network), network.length / network.freespeed)
    found = cheapest_routes(graph, empty_ledger(network), Taste(), pairs, threads=threads)
    routes = gather_routes(found.links, found.first[which], np.diff(found.first)[which])
    return Routes(*routes, found.seconds[which])
