"""The links of one mode, prepared for the many searches of a run.

*Landmarks* are nodes with the seconds from or to every other, which bound the time between any two nodes from
below. They are chosen here for the scenario's own trips: a network often reaches far beyond where people
drive.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline
from kineplan.traffic.base.arrays import Indices, Records, items_of, owners
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.routing.graph import Graph, graph_over, road_graph, with_seconds

JUNCTION, DEAD_END = -1, -2
"""In place of the arc that must follow."""
LANDMARKS = 32
"""So many fill one line of the processor's cache."""
_CANDIDATES = 40
_SAMPLED_TRIPS = 2000
_FARTHEST = 2**15 - 1


class Roads(NamedTuple):
    """The first four are as in a `Graph`."""

    first: Indices
    arcs: Records
    after: Indices
    before: Indices
    onward: Indices
    """By arc, the only one that it makes sense to take next, or `JUNCTION` or `DEAD_END`."""
    potential: NDArray[np.int16]
    """By vertex and landmark, the seconds from it, or `_FARTHEST` less those to it."""


def roads_of(scenario: Scenario, mode: str) -> Roads:
    network = scenario.network
    if mode == "car":
        graph = road_graph(network)
    else:
        graph = with_seconds(graph_over(network, network.open_to(mode)), network.free_seconds)
    onward = _onward_arcs(graph, len(network.node_ids))
    return frozen(
        Roads(graph.first, graph.arcs, graph.after, graph.before, onward, _potentials(scenario, graph))
    )


@inline
def lower_bound(roads: Roads, vertex: int, target: int) -> float:
    """Seconds that no way from `vertex` to `target` can beat."""
    there = roads.potential[target]
    here = roads.potential[vertex]
    bound = np.int16(0)
    for landmark in range(len(here)):
        bound = max(bound, np.int16(there[landmark] - here[landmark]))
    return float(bound)


def _onward_arcs(graph: Graph, nodes: int) -> Indices:
    """An arc ends at no junction if it joins plain nodes, and its head has at most one other neighbour."""
    first = graph.first.astype(np.int64)
    tail = owners(first)
    head = graph.arcs["head"]
    pairs = np.unique(np.minimum(tail, head).astype(np.int64) * len(first) + np.maximum(tail, head))
    neighbours = np.bincount(np.concatenate(np.divmod(pairs, len(first))), minlength=len(first))
    first_following, following = items_of(first, head)
    arc = owners(first_following)
    leads_on = head[following] != tail[arc]
    onward = np.full(len(head), DEAD_END, np.int32)
    onward[arc[leads_on]] = following[leads_on]
    has_choice = np.bincount(arc[leads_on], minlength=len(head)) > 1
    onward[has_choice | (neighbours[head] > 2) | (np.maximum(tail, head) >= nodes) | (head == tail)] = (
        JUNCTION
    )
    return onward


def _potentials(scenario: Scenario, graph: Graph) -> NDArray[np.int16]:
    """Of some ends of trips, take in turn the landmark that adds most to the bounds on a sample of trips."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    network = scenario.network
    people = scenario.population
    nodes = len(network.node_ids)
    links = np.unique(graph.arcs["link"])
    links = links[np.argsort(network.free_seconds[links], kind="stable")]
    ends = network.from_node[links].astype(np.int64) * nodes + network.to_node[links]
    links = links[np.unique(ends, return_index=True)[1]]  # Of parallel links, the fastest.
    forward = csr_array(
        (network.free_seconds[links], (network.from_node[links], network.to_node[links])), (nodes, nodes)
    )
    random = np.random.default_rng(0)
    trips = random.permutation(people.trips[0])[:_SAMPLED_TRIPS]
    origin = network.to_node[people.link[trips]]
    destination = network.from_node[people.link[trips + 1]]
    candidates = random.choice(np.concatenate([origin, destination, [0]]), _CANDIDATES)

    def seconds(matrix: csr_array) -> np.ndarray:
        return np.minimum(dijkstra(matrix, indices=candidates), _FARTHEST).astype(np.int16)

    potentials = np.concatenate([seconds(forward), _FARTHEST - seconds(forward.T.tocsr())])
    bounds = potentials[:, destination] - potentials[:, origin]
    best = np.zeros(len(trips), np.int16)
    chosen = []
    for _ in range(LANDMARKS):
        chosen.append(np.maximum(bounds, best).sum(axis=1).argmax())
        best = np.maximum(best, bounds[chosen[-1]])
    node = np.arange(len(graph.first) - 1)
    node[graph.arcs["head"]] = network.to_node[graph.arcs["link"]]
    node[graph.after] = network.to_node
    return np.ascontiguousarray(potentials[chosen].T[np.minimum(node, nodes - 1)])
