"""Where imported trips begin and end: at zones, nodes, links or coordinates.

A car starts at the end of a link and drives all of its last one. So that a trip between nodes uses just the
links between them, each such node gains a loop, "at_<node>", of one metre and ample capacity.
"""

from dataclasses import replace
from itertools import chain

import numpy as np

from kineplan.errors import InputError
from kineplan.tables import Table
from kineplan.traffic.formats.kept import own_ids
from kineplan.traffic.formats.link_table import Roads
from kineplan.traffic.formats.network import spaceless
from kineplan.traffic.formats.places import snap
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.scenario import Indices, Network

_SIDES = (("origin", "o", "orig", "from"), ("destination", "d", "dest", "to"))
_SUFFIXES = {
    "node": ("", "_node", "_node_id"),
    "zone": ("_zone", "_zone_id", "_taz"),
    "link": ("_link", "_link_id"),
    "x": ("_x", "_lon"),
    "y": ("_y", "_lat"),
}
COLUMNS = [
    {kind: tuple(word + end for word in side for end in ends) for kind, ends in _SUFFIXES.items()}
    for side in _SIDES
]
"""For origins and for destinations, the names that each kind of column may have."""
ENDS = [(*(names[0] for names in side.values()), *chain(*side.values())) for side in COLUMNS]
_LOOP = {"length": 1.0, "freespeed": 10.0, "capacity": 1e8, "lanes": 1.0, "modes": "car"}


def trip_ends(
    trips: Table, row: np.ndarray, roads: Roads, nodes: Table | None, problems: Problems
) -> tuple[Network, Indices]:
    """The network with its loops, and the two links of the trips from each `row`; below 0 after a fault."""
    network, ends = roads.network, np.empty((2, len(row)), dtype=np.int32)
    at_node = np.zeros(ends.shape, dtype=np.bool_)
    for side, columns in enumerate(COLUMNS):
        if trips.find(columns["link"]):
            ids = spaceless(trips.ids(columns["link"]))
            ends[side] = _found(trips, columns["link"], ids, network.link_index, "link")[row]
        elif trips.find(columns["zone"]):
            ends[side], at_node[side] = _in_zones(trips, columns["zone"], row, side, network, nodes), True
        elif trips.find(columns["node"]):
            index = {node: number for number, node in enumerate(network.node_ids)}
            ends[side] = _found(trips, columns["node"], trips.ids(columns["node"]), index, "node")[row]
            at_node[side] = True
        elif roads.projection is None:
            raise InputError(
                f"{trips.source}: trips have coordinates, but the nodes have none on a map. Add them."
            )
        else:
            x, y = trips.numbers(columns["x"]), trips.numbers(columns["y"])
            problems.stop_if_any()
            places = roads.projection.apply(x, y)
            ends[side] = snap(connected_core(network), *places, trips.source, problems)[row]
    at_node &= ends >= 0
    loops, which = np.unique(ends[at_node], return_inverse=True)
    ends[at_node] = len(network.link_ids) + which
    names = own_ids([*network.link_ids, *spaceless("at_" + network.node_ids[loops])])
    added = {"from_node": loops, "to_node": loops, **_LOOP}
    grown: dict = {
        name: np.append(getattr(network, name), np.full(len(loops), added[name])) for name in added
    }
    return replace(network, link_ids=np.array(names, dtype=object), **grown), ends


def _found(
    trips: Table, column: tuple[str, ...], ids: np.ndarray, index: dict[str, int], what: str
) -> Indices:
    found = np.array([index.get(each, -1) for each in ids], dtype=np.int32)
    trips.reject(
        (found < 0) & (ids != ""), column, f"is no {what} of the network. Correct it, or remove the row."
    )
    return found


def _in_zones(
    trips: Table, column: tuple[str, ...], row: np.ndarray, seed: int, network: Network, nodes: Table | None
) -> Indices:
    """A zone's trips use its centroids, or else the node that has its id, or else all of its nodes."""
    zones, kinds = (
        nodes.ids(name, missing=True) if nodes and nodes.find(name) else [""] * len(network.node_ids)
        for name in (("zone_id", "zone", "taz"), "node_type")
    )
    on_road = np.isin(np.arange(len(zones)), network.from_node[network.car])
    best: dict[str, tuple[int, list[int]]] = {}
    for node, (name, zone, kind) in enumerate(zip(network.node_ids, zones, kinds, strict=True)):
        rank = 4 if kind.lower() == "centroid" else 3 if name == zone else 1 + int(on_road[node])
        for key, claim in ((zone, rank), (name, 0)):
            if key and claim > best.get(key, (-1,))[0]:
                best[key] = (claim, [node])
            elif key and claim == best[key][0]:
                best[key][1].append(node)
    index = {zone: number for number, zone in enumerate(best)}
    zone = _found(trips, column, trips.ids(column), index, "zone")[row]
    sizes = np.array([len(members) for _, members in best.values()])
    members = np.concatenate([members for _, members in best.values()])
    pick = np.cumsum(sizes)[zone] - 1 - np.random.default_rng(seed).integers(sizes[zone])
    return np.where(zone < 0, -1, members[pick]).astype(np.int32)


def connected_core(network: Network) -> Network:
    """The network with just the car links of its largest part in which every node reaches every other."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    start, stop, size = network.from_node, network.to_node, len(network.node_ids)
    roads = csr_array((np.ones(network.car.sum()), (start[network.car], stop[network.car])), (size, size))
    part = connected_components(roads, connection="strong")[1]
    inside = part == np.bincount(part).argmax()
    keep = network.car & inside[start] & inside[stop]
    return replace(network, modes=np.where(keep, network.modes, "")) if keep.any() else network
