"""The network as the router sees it: car links only, with turn restrictions built in, and landmarks.

A vertex is a node together with what matters of the way there. Most are plain nodes. A car that has driven
the beginning of a banned sequence is at a vertex of its own, which lacks the arc that would complete it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.traffic.basics import Records, once_each
from kineplan.traffic.scenario import Floats, Indices, Network

LANDMARKS = 16
TICKS = 1024
"""Parts of a second in which the router compares routes."""
FAR = 1e6
"""Seconds that stand for "out of reach" in the landmark tables."""
ARC = np.dtype([("head", "i4"), ("link", "i4"), ("seconds", "f4"), ("metres", "f4")])


class Graph(NamedTuple):
    first: Indices
    """Vertex v has the arcs from first[v] up to first[v + 1]."""
    arcs: Records
    after: Indices
    """The vertex at the end of each link, for a car that starts on it."""
    before: Indices
    """The node at the start of each link."""
    potential: Indices
    """By vertex, the ticks from each landmark and minus those to it. Differences bound travel times."""


@once_each
def road_graph(network: Network) -> Graph:
    """The graph whose arcs take the simulator's whole seconds."""
    return with_seconds(_exact_graph(network), network.free_seconds)


def with_seconds(graph: Graph, seconds: Floats) -> Graph:
    """`graph` with other times by link, none of them less than length / freespeed."""
    arcs = graph.arcs.copy()
    arcs["seconds"] = seconds[arcs["link"]]
    return graph._replace(arcs=arcs)


@once_each
def _exact_graph(network: Network) -> Graph:
    seconds = network.length / network.freespeed
    link = np.flatnonzero(network.car & (network.capacity > 0))
    link = link[np.argsort(network.from_node[link], kind="stable")]
    potential = _potentials(network, link, seconds)
    after, node, extra = _remember_turns(network, link)
    tail = np.concatenate([network.from_node[link], extra[:, 0]])
    arcs = np.zeros(len(tail), ARC)
    arcs["link"], arcs["head"] = (
        np.concatenate([link, extra[:, 1]]),
        np.concatenate([after[link], extra[:, 2]]),
    )
    arcs["seconds"], arcs["metres"] = seconds[arcs["link"]], network.length[arcs["link"]]
    first = np.searchsorted(tail, np.arange(len(node) + 1)).astype(np.int32)
    return Graph(first, arcs, after, network.from_node.astype(np.int32), potential[node])


def _remember_turns(network: Network, links: NDArray[np.int64]) -> tuple[Indices, Indices, Indices]:
    """Return the vertex after each link, each vertex's node, and the new arcs as (tail, link, head)."""
    nodes, banned = len(network.node_ids), set(network.banned_turns)
    beginnings = sorted({turn[:length] for turn in banned for length in range(1, len(turn))})
    vertex = {beginning: nodes + number for number, beginning in enumerate(beginnings)}
    leaving = np.searchsorted(network.from_node[links], np.arange(nodes + 1))
    after, node, arcs = network.to_node.astype(np.int32), list(range(nodes)), []
    for beginning, tail in vertex.items():
        node.append(at := network.to_node[beginning[-1]])
        if len(beginning) == 1:
            after[beginning[0]] = tail
        for link in links[leaving[at] : leaving[at + 1]].tolist():
            endings = [(*beginning[cut:], link) for cut in range(len(beginning) + 1)]
            if banned.isdisjoint(endings):
                arcs.append(
                    (tail, link, next((vertex[e] for e in endings if e in vertex), network.to_node[link]))
                )
    return after, np.array(node, np.int32), np.array(arcs, np.int32).reshape(-1, 3)


def _potentials(network: Network, links: NDArray[np.int64], seconds: Floats) -> Indices:
    """Choose landmarks far from each other in the largest connected part, and measure from and to them."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components, dijkstra

    nodes = len(network.node_ids)
    links = links[np.argsort(seconds[links], kind="stable")]
    ends = network.from_node[links].astype(np.int64) * nodes + network.to_node[links]
    links = links[np.unique(ends, return_index=True)[1]]  # Of parallel links, the fastest.
    forward = csr_array((seconds[links], (network.from_node[links], network.to_node[links])), (nodes, nodes))
    backward = forward.T.tocsr()
    _, component = connected_components(forward, connection="strong")
    remoteness = np.where(component == np.bincount(component).argmax(), np.inf, -1.0)
    potential = np.empty((nodes, 2 * LANDMARKS), np.int32)
    for landmark in range(LANDMARKS):
        there, back = (
            np.minimum(dijkstra(way, indices=remoteness.argmax()), FAR) for way in (forward, backward)
        )
        potential[:, landmark], potential[:, LANDMARKS + landmark] = TICKS * there, -TICKS * back
        remoteness = np.minimum(remoteness, there + back)
    return potential
