"""Links that make an exported network strongly connected, and that no traveller takes.

Today's MATSim aborts if some link of a routed mode cannot be reached from another, as behind a closed street,
at the edge of a map or at a centroid. A parameter turns that check off, but older versions refuse a config
that has it. Removing such links would lose the trips that begin or end on them. So the export adds a way
back, which takes months to drive and is therefore on no route between links that were connected before:

1. Find the parts of the network that cannot be left, and those that cannot be entered.
2. Give one node of each a twin at the same place, with a link to the twin or from it.
3. Join all twins in a ring.

MATSim puts a point on the closest link at the nearest node. A twin comes after its node, and its link has no
extent and an id that sorts last, so they lose every tie and no activity moves. Reading leaves them out again.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from kineplan.traffic.base.arrays import Flags, objects, owners
from kineplan.traffic.formats.matsim.config import Config
from kineplan.traffic.model.network import Network
from kineplan.traffic.routing.graph import graph_over

RETURN_PREFIX = "~kineplan_return_"
"""The ids of the added nodes and links begin with this."""
_LINK = {"length": 1e7, "freespeed": 1.0, "capacity": 1.0, "lanes": 1.0}


def checked_modes(config: Config) -> list[str]:
    """The modes whose networks MATSim checks under a config."""
    routing = config["routing"]
    if routing.text("networkRouteConsistencyCheck") == "disable":
        return []
    return sorted(routing.names("networkModes", "car"))


def with_return_links(network: Network, modes: Iterable[str] = ("car",)) -> Network:
    """A network that is strongly connected for each of `modes`; `network` itself if it already is."""
    for mode in modes:
        exits, entrances = _dead_ends(network, mode)
        if len(exits):
            network = _with_ring(network, mode, exits, entrances)
    return network


def _open_in_file(network: Network, mode: str) -> Flags:
    """The links that have a mode in the file. One that we close for its lack of capacity keeps its modes."""
    usable = network.open_to(mode).copy()
    for link, attributes in network.attributes.links.items():
        if (modes := attributes.get("modes")) and link in network.link_index:
            usable[network.link_index[link]] = mode in modes.split(",")
    return usable


def _dead_ends(network: Network, mode: str) -> tuple[np.ndarray, np.ndarray]:
    """A node of each part that cannot be left, and of each that cannot be entered. None if all is one."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    usable = _open_in_file(network, mode)
    link: np.ndarray = np.flatnonzero(usable)
    tail = network.from_node[link]
    head = network.to_node[link]
    node = np.arange(len(network.node_ids))
    if mode == "car" and network.banned_turns:  # Then a node may be several vertices.
        graph = graph_over(replace(network, capacity=np.ones(len(usable))), usable, network.banned_turns)
        link = graph.arcs["link"]
        tail = owners(graph.first.astype(np.int64))
        head = graph.arcs["head"]
        node = np.arange(len(graph.first) - 1)
        node[head] = network.to_node[link]
        node[tail] = network.from_node[link]
    if not len(link):
        return link, link
    arcs = csr_array((np.ones(len(link)), (tail, head)), (len(node), len(node)))
    part = connected_components(arcs, connection="strong")[1]
    crosses = part[tail] != part[head]
    in_main_part = ~crosses & (part[tail] == np.bincount(part[tail], ~crosses).argmax())
    if np.isin(link, link[in_main_part]).all():
        return link[:0], link[:0]
    parts = np.unique(part[np.append(tail, head)])
    first_node = node[np.unique(part, return_index=True)[1]]
    exits = first_node[np.setdiff1d(parts, part[tail[crosses]])]
    entrances = first_node[np.setdiff1d(parts, part[head[crosses]])]
    return np.unique(exits), np.unique(entrances)


def _with_ring(network: Network, mode: str, exits: np.ndarray, entrances: np.ndarray) -> Network:
    doubled = np.union1d(exits, entrances)
    twins = len(network.node_ids) + np.arange(len(doubled))
    tails = np.concatenate([exits, twins[np.searchsorted(doubled, entrances)], twins])
    heads = np.concatenate([twins[np.searchsorted(doubled, exits)], entrances, np.roll(twins, -1)])
    names = objects(f"{RETURN_PREFIX}{mode}_{number}" for number in range(len(tails)))
    return network.extended(
        node_ids=names[: len(twins)],
        node_x=network.node_x[doubled],
        node_y=network.node_y[doubled],
        link_ids=names,
        from_node=tails,
        to_node=heads,
        modes=mode,
        **_LINK,
    )
