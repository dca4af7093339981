"""Centroids: nodes that stand for zones, where trips begin and end but through which none may pass.

A centroid's connectors are often fast and wide, so they would make short cuts that no street offers. Each
centroid that could be passed through is therefore split. The node keeps the links that leave it, and a new
node at the same place, "<id>_in", takes those that enter it. Nothing joins the two, so the rule holds in
every router, MATSim's too.
"""

from dataclasses import replace

import numpy as np

from kineplan.tables import Table, loose
from kineplan.traffic.base.arrays import Flags, Indices, Objects, objects
from kineplan.traffic.formats.tabular.link_table import Roads
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.sampling import unique_ids

RULES = ("marked", "zones", "none")
"""Which nodes no trip passes through: those marked as centroids, also those with their zone's id, or none."""

_ZONE = ("zone_id", "zone", "taz")
"""The column of each node's zone."""
_IS_CENTROID = ("is_centroid", "centroid")
"""AequilibraE's column that marks centroids. GMNS has them as a node_type."""
_LINK_TYPE = ("facility_type", "link_type")
"""The column that may call a link a connector."""


def node_zones(nodes: Table | None, network: Network) -> Objects:
    """Each node's zone; empty if it has none."""
    if nodes and nodes.find(_ZONE):
        return nodes.ids(_ZONE, missing=True)
    return objects("", len(network.node_ids))


def marked_centroids(nodes: Table | None, links: Table, roads: Roads) -> Flags:
    """The nodes that are called centroids, and those with their zone's id whose links are all connectors.

    Args:
        nodes: The table of nodes, if there is one.
        links: The table of links.
        roads: The network that was read from them.
    """
    network = roads.network
    marked = np.zeros(len(network.node_ids), np.bool_)
    if nodes and nodes.find("node_type"):
        marked |= _mentions(nodes.text("node_type", missing=True), "centroid")
    if nodes and nodes.find(_IS_CENTROID):
        marked |= nodes.flags(_IS_CENTROID, default=False)
    if links.find(_LINK_TYPE):
        street = ~_mentions(links.text(_LINK_TYPE, missing=True), "connector")[roads.row]
        on_street = np.isin(np.arange(len(marked)), [network.from_node[street], network.to_node[street]])
        marked |= (node_zones(nodes, network) == network.node_ids) & ~on_street
    return marked


def split_centroids(network: Network, centroid: Flags) -> tuple[Network, Indices]:
    """The network in which no way leads through a `centroid`, and for each old node where trips to it end."""
    nodes = len(network.node_ids)
    tails = network.from_node[network.car]
    heads = network.to_node[network.car]
    # Through a centroid with one neighbour there is only the way back, which is no short cut.
    neighbours = np.unique([np.append(tails, heads), np.append(heads, tails)], axis=1)[0]
    passable = (np.bincount(neighbours, minlength=nodes) > 1) & np.isin(np.arange(nodes), tails)
    split = np.flatnonzero(centroid & passable & np.isin(np.arange(nodes), heads))
    arrival_node = np.arange(nodes, dtype=np.int32)
    arrival_node[split] = nodes + np.arange(len(split))
    divided = replace(
        network,
        node_ids=objects(unique_ids([*network.node_ids, *(network.node_ids[split] + "_in")])),
        node_x=np.append(network.node_x, network.node_x[split]),
        node_y=np.append(network.node_y, network.node_y[split]),
        to_node=arrival_node[network.to_node],
    )
    return divided, arrival_node


def legs_through(network: Network, legs: Legs, nodes: np.ndarray) -> int:
    """How many legs drive through one of `nodes`, given by number."""
    enters = np.isin(network.to_node, nodes) & (network.from_node != network.to_node)
    ends_there = np.isin(network.to_node[legs.end_link], nodes)
    return int(np.sum(legs.along_routes(enters.astype(float)) > ends_there))


def _mentions(cells: Objects, word: str) -> Flags:
    has_word = {cell: word in loose(cell) and not loose(cell).startswith("no") for cell in set(cells)}
    return np.array([has_word[cell] for cell in cells], dtype=np.bool_)
