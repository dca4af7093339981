"""Where imported trips begin and end: at zones, nodes, links or coordinates.

A car starts at the end of a link and drives all of its last one. So that a trip between nodes uses just the
links between them, each such node gains a loop, "at_<node>", of one metre and ample capacity.
"""

from itertools import chain

import numpy as np

from kineplan.errors import InputError
from kineplan.tables import Table
from kineplan.traffic.base.arrays import Flags, Indices
from kineplan.traffic.formats.network_checks import snap, spaceless
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.tabular.centroids import node_zones, split_centroids
from kineplan.traffic.formats.tabular.link_table import Roads
from kineplan.traffic.model.network import Network, connected_core
from kineplan.traffic.model.sampling import unique_ids

_SIDES = (("origin", "o", "orig", "from"), ("destination", "d", "dest", "to"))
"""The words with which a column of origins, or of destinations, may begin."""
_SUFFIXES = {
    "node": ("", "_node", "_node_id"),
    "zone": ("_zone", "_zone_id", "_taz"),
    "link": ("_link", "_link_id"),
    "x": ("_x", "_lon"),
    "y": ("_y", "_lat"),
}
"""The endings that say what kind of place a column holds."""
COLUMNS = [
    {kind: tuple(word + end for word in side for end in ends) for kind, ends in _SUFFIXES.items()}
    for side in _SIDES
]
"""For origins and for destinations, the names that each kind of column may have."""
ENDS = [(*(names[0] for names in side.values()), *chain(*side.values())) for side in COLUMNS]
"""For origins and for destinations, all those names. A table of trips needs one of each."""
_LOOP: dict[str, float | str] = {
    "length": 1.0,
    "freespeed": 10.0,
    "capacity": 1e8,
    "lanes": 1.0,
    "modes": "car",
}
"""The attributes of the loop at a node."""


def trip_ends(
    trips: Table,
    row: np.ndarray,
    roads: Roads,
    nodes: Table | None,
    centroid: Flags,
    no_through: Flags,
    problems: Problems,
) -> tuple[Network, Indices]:
    """The network with its loops, and each person's link of origin and of destination.

    The links are in two rows. They are below 0 after a fault.

    Args:
        trips: The table of trips.
        row: For each person, her row of that table.
        roads: The imported network.
        nodes: The table of nodes, which may name zones.
        centroid: The nodes that take all the trips of their zones.
        no_through: The nodes that no trip may pass through.
        problems: Gathers faults and notes.
    """
    network, arrival_node = split_centroids(roads.network, no_through)
    ends = np.empty((2, len(row)), dtype=np.int32)
    at_node = np.zeros(ends.shape, dtype=np.bool_)
    for side, columns in enumerate(COLUMNS):
        if trips.find(columns["link"]):
            ids = spaceless(trips.ids(columns["link"]))
            ends[side] = _look_up(trips, columns["link"], ids, network.link_index, "link")[row]
        elif trips.find(columns["zone"]):
            ends[side] = _in_zones(trips, columns["zone"], row, side, roads.network, nodes, centroid)
            at_node[side] = True
        elif trips.find(columns["node"]):
            index = {node: number for number, node in enumerate(roads.network.node_ids)}
            ends[side] = _look_up(trips, columns["node"], trips.ids(columns["node"]), index, "node")[row]
            at_node[side] = True
        elif roads.projection is None:
            raise InputError(
                f"{trips.source}: trips have coordinates, but the nodes have none on a map. Add them."
            )
        else:
            x = trips.numbers(columns["x"])
            y = trips.numbers(columns["y"])
            problems.stop_if_any()
            x, y = roads.projection.apply(x, y)
            ends[side] = snap(connected_core(network), x, y, trips.source, problems)[row]
    at_node &= ends >= 0
    arrives = at_node[1] & ~(at_node[0] & (ends[0] == ends[1]))
    ends[1, arrives] = arrival_node[ends[1, arrives]]
    loops, which = np.unique(ends[at_node], return_inverse=True)
    ends[at_node] = len(network.link_ids) + which
    names = unique_ids([*network.link_ids, *spaceless("at_" + network.node_ids[loops])])
    added = np.array(names[len(network.link_ids) :], dtype=object)
    return network.extended(link_ids=added, from_node=loops, to_node=loops, **_LOOP), ends


def _look_up(
    trips: Table, column: tuple[str, ...], ids: np.ndarray, index: dict[str, int], what: str
) -> Indices:
    """The number of each of `ids` in `index`. One that is not there is reported, and gets −1."""
    found = np.array([index.get(each, -1) for each in ids], dtype=np.int32)
    trips.reject(
        (found < 0) & (ids != ""), column, f"is no {what} of the network. Correct it, or remove the row."
    )
    return found


def _in_zones(
    trips: Table,
    column: tuple[str, ...],
    row: np.ndarray,
    seed: int,
    network: Network,
    nodes: Table | None,
    centroid: Flags,
) -> Indices:
    """A zone's trips use its centroids, or else the node that has its id, or else all of its nodes."""
    zones = node_zones(nodes, network)
    on_road = np.isin(np.arange(len(zones)), network.from_node[network.car])
    best: dict[str, tuple[int, list[int]]] = {}
    for node, (name, zone) in enumerate(zip(network.node_ids, zones, strict=True)):
        # Of the nodes that claim a zone, those of the highest rank get it.
        if centroid[node]:
            rank = 4
        elif name == zone:
            rank = 3
        elif on_road[node]:
            rank = 2
        else:
            rank = 1
        for key, claim in ((zone, rank), (name, 0)):
            if key and claim > best.get(key, (-1,))[0]:
                best[key] = (claim, [node])
            elif key and claim == best[key][0]:
                best[key][1].append(node)
    index = {zone: number for number, zone in enumerate(best)}
    zone = _look_up(trips, column, trips.ids(column), index, "zone")[row]
    sizes = np.array([len(members) for _, members in best.values()])
    members = np.concatenate([members for _, members in best.values()])
    pick = np.cumsum(sizes)[zone] - 1 - np.random.default_rng(seed).integers(sizes[zone])
    return np.where(zone < 0, -1, members[pick]).astype(np.int32)
