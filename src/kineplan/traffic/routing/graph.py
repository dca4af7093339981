"""The network as the router sees it: the links of one mode, with turn restrictions built in, and landmarks.

A *vertex* is a node together with what matters of the way there. Most are plain nodes. A car that has driven
the beginning of a banned sequence is at a vertex of its own, which lacks the arc that would complete it.

*Landmarks* are a few nodes at the network's edge, with the times from and to every other. By the triangle
inequality these bound the time between any two nodes from below, which directs the A* search.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline
from kineplan.traffic.base.arrays import Flags, Floats, Indices, Offsets, Records
from kineplan.traffic.base.frozen import frozen, once_each
from kineplan.traffic.model.network import Network

if TYPE_CHECKING:
    from scipy.sparse import csr_array

LANDMARKS = 16
TICKS = 1024
"""Parts of a second in which the router compares routes."""
OUT_OF_REACH = 1e6
"""Seconds that stand for "no way" in the landmark tables."""
JUNCTION, DEAD_END = -1, -2
"""In place of the arc that must follow."""
ARC = np.dtype([("head", "i4"), ("link", "i4"), ("seconds", "f4"), ("metres", "f4")])


class Graph(NamedTuple):
    first: Indices
    """Vertex v has the arcs from first[v] up to first[v + 1]."""
    arcs: Records
    after: Indices
    """The vertex at the end of each link, for a car that starts on it."""
    before: Indices
    """The node at the start of each link."""
    onward: Indices
    """By arc, the only one that it makes sense to take next, or `JUNCTION` or `DEAD_END`."""
    potential_ticks: Indices
    """By vertex, the time from each landmark and minus that to it, up to a constant."""
    potential_seconds: NDArray[np.int16]
    """The same in half the room, if arcs take whole seconds. One of the two tables has no landmarks."""


@once_each
def road_graph(network: Network) -> Graph:
    """The cars' graph, whose arcs take the simulator's whole seconds."""
    graph = graph_over(network, network.car, network.banned_turns)
    return with_seconds(graph, network.free_seconds)


def with_seconds(graph: Graph, seconds: Floats) -> Graph:
    """`graph` with other times by link, none of them less than length / freespeed."""
    arcs = graph.arcs.copy()
    arcs["seconds"] = seconds[arcs["link"]]
    return graph._replace(arcs=frozen(arcs))


def graph_over(
    network: Network,
    usable: Flags,
    banned_turns: tuple[tuple[int, ...], ...] = (),
    seconds: Floats | None = None,
    *,
    landmarks: bool = True,
) -> Graph:
    """The graph of the `usable` links, whose arcs take these `seconds`, by default length / freespeed."""
    if seconds is None:
        seconds = network.length / network.freespeed
    links = np.flatnonzero(usable & (network.capacity > 0))
    links = links[np.argsort(network.from_node[links], kind="stable")]
    after, node, turn_arcs = _turn_vertices(network, links, banned_turns)
    tail = np.concatenate([network.from_node[links], turn_arcs[:, 0]])
    arcs = np.zeros(len(tail), ARC)
    arcs["link"] = np.concatenate([links, turn_arcs[:, 1]])
    arcs["head"] = np.concatenate([after[links], turn_arcs[:, 2]])
    arcs["seconds"] = seconds[arcs["link"]]
    arcs["metres"] = network.length[arcs["link"]]
    first = np.searchsorted(tail, np.arange(len(node) + 1)).astype(np.int32)
    onward = np.full(len(arcs), JUNCTION, np.int32)
    potential = (
        _potentials(network, links, seconds)[node] if landmarks else np.zeros((len(node), 0), np.int32)
    )
    unused = np.zeros((len(node), 0), np.int16)
    return frozen(Graph(first, arcs, after, network.from_node, onward, potential, unused))


@inline
def lower_bound(graph: Graph, vertex: int, target: int) -> float:
    """Seconds that no way from `vertex` to `target` can beat."""
    if graph.potential_seconds.shape[1]:
        return float(_largest_rise(graph.potential_seconds, vertex, target))
    return _largest_rise(graph.potential_ticks, vertex, target) * (1 / TICKS)


@inline
def _largest_rise(potential: np.ndarray, vertex: int, target: int) -> int:
    there = potential[target]
    here = potential[vertex]
    whole = potential.dtype.type
    bound = whole(0)
    # A length that the compiler cannot see makes it use vector instructions.
    for landmark in range(len(here)):
        bound = max(bound, whole(there[landmark] - here[landmark]))
    return bound


def _turn_vertices(
    network: Network, links: Offsets, banned_turns: tuple[tuple[int, ...], ...]
) -> tuple[Indices, Indices, Indices]:
    """Return the vertex after each link, each vertex's node, and the new arcs as (tail, link, head)."""
    nodes = len(network.node_ids)
    banned = set(banned_turns)
    beginnings = sorted({turn[:length] for turn in banned for length in range(1, len(turn))})
    vertex = {beginning: nodes + number for number, beginning in enumerate(beginnings)}
    leaving = np.searchsorted(network.from_node[links], np.arange(nodes + 1))
    after = network.to_node.copy()
    node = list(range(nodes))
    arcs = []
    for beginning, tail in vertex.items():
        at = network.to_node[beginning[-1]]
        node.append(at)
        if len(beginning) == 1:
            after[beginning[0]] = tail
        for link in links[leaving[at] : leaving[at + 1]].tolist():
            endings = [(*beginning[cut:], link) for cut in range(len(beginning) + 1)]
            if banned.isdisjoint(endings):
                head = next((vertex[each] for each in endings if each in vertex), network.to_node[link])
                arcs.append((tail, link, head))
    return after, np.array(node, np.int32), np.array(arcs, np.int32).reshape(-1, 3)


def node_matrix(network: Network, links: np.ndarray, seconds: Floats) -> "csr_array":
    """The seconds from node to node by the fastest of `links` that joins them."""
    from scipy.sparse import csr_array

    nodes = len(network.node_ids)
    links = links[np.argsort(seconds[links], kind="stable")]
    ends = network.from_node[links].astype(np.int64) * nodes + network.to_node[links]
    links = links[np.unique(ends, return_index=True)[1]]
    return csr_array((seconds[links], (network.from_node[links], network.to_node[links])), (nodes, nodes))


def _potentials(network: Network, links: Offsets, seconds: Floats) -> Indices:
    """Choose landmarks far from each other in the largest connected part, and measure from and to them."""
    from scipy.sparse.csgraph import connected_components, dijkstra

    nodes = len(network.node_ids)
    forward = node_matrix(network, links, seconds)
    backward = forward.T.tocsr()
    _, component = connected_components(forward, connection="strong")
    remoteness = np.where(component == np.bincount(component).argmax(), np.inf, -1.0)
    potential = np.empty((nodes, 2 * LANDMARKS), np.int32)
    for landmark in range(LANDMARKS):
        from_landmark = np.minimum(dijkstra(forward, indices=remoteness.argmax()), OUT_OF_REACH)
        to_landmark = np.minimum(dijkstra(backward, indices=remoteness.argmax()), OUT_OF_REACH)
        potential[:, landmark] = TICKS * from_landmark
        potential[:, LANDMARKS + landmark] = -TICKS * to_landmark
        remoteness = np.minimum(remoteness, from_landmark + to_landmark)
    return potential
