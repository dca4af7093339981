"""A graph that is prepared for the many searches of a scenario's own trips.

Its landmarks are chosen for those trips, since a network often reaches far beyond where people drive. A
search also passes through the vertices at which a driver has no choice, without giving them labels: in a
network from a map, those are most.
"""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from kineplan.traffic.base.arrays import Indices, items_of, owners
from kineplan.traffic.base.frozen import frozen, once_each
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.population import Population
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.routing.graph import DEAD_END, JUNCTION, Graph, graph_over, node_matrix

LANDMARKS = 32
"""So many fill one line of the processor's cache."""
_CANDIDATES = 40
_SAMPLED_TRIPS = 2000
_FARTHEST = 2**15 - 1


def roads_of(scenario: Scenario, *modes: str) -> Graph:
    """The links that are open to any of `modes`, in whole seconds, and with the cars' banned turns."""
    network = scenario.network
    known = _known_roads(scenario.population).setdefault(network, {})
    if modes not in known:
        banned = network.banned_turns if "car" in modes else ()
        graph = graph_over(network, network.open_to_any(modes), banned, network.free_seconds, landmarks=False)
        onward = _onward_arcs(graph, len(network.node_ids))
        known[modes] = frozen(graph._replace(onward=onward, potential_seconds=_potentials(scenario, graph)))
    return known[modes]


@once_each
def _known_roads(people: Population) -> WeakKeyDictionary[Network, dict[tuple[str, ...], Graph]]:
    return WeakKeyDictionary()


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
    forward = node_matrix(network, np.unique(graph.arcs["link"]), network.free_seconds)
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
