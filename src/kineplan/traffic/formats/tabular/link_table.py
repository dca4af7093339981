"""A network from a table of links and one of nodes, with GMNS's column names or plainer ones.

1. Read the ids, and find each link's two nodes.
2. Read the lengths and speeds. Their units come from an option, a GMNS config or the header.
3. Read the capacities, as vehicles an hour on the whole link.
4. Bring the coordinates to metres and check them against the lengths, or lay out a network that has none.
5. Give each two-way link a reverse link.
"""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.errors import InputError
from kineplan.tables import Table, loose
from kineplan.traffic.base.arrays import Floats, Objects
from kineplan.traffic.formats.network_checks import checked, look_up, number_ids, spaceless
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.tabular.geometry import Projection, lay_out, project
from kineplan.traffic.formats.tabular.units import LENGTHS, SPEEDS, Units
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.sampling import unique_ids

NODE_ID = ("node_id", "id", "node")
"""The names that the column of node ids may have. In each such tuple, GMNS's name is first."""
X = ("x_coord", "x", "lon", "longitude")
"""The column of a node's x, or longitude."""
Y = ("y_coord", "y", "lat", "latitude")
"""The column of its y, or latitude."""
FROM = ("from_node_id", "from", "from_node", "a_node", "init_node", "source")
"""The column of the node at which a link begins."""
TO = ("to_node_id", "to", "to_node", "b_node", "term_node", "target")
"""The column of the node at which it ends."""
LANE_CAPACITY = 1800.0
"""Vehicles an hour in one lane, where the table gives no capacity or no lanes."""

_LINK_ID = ("link_id", "id", "link")
"""The column of link ids."""
_LANES = ("lanes", "permlanes", "num_lanes", "number_of_lanes")
"""The column of lanes."""
_CAPACITY = ("capacity", "capacity (veh/h)", "capacity_veh_h", "capacity_vph", "cap")
"""The column of vehicles an hour."""
_USES = ("allowed_uses", "modes")
"""The column of the modes that a link allows."""
_DIRECTED = ("directed", "oneway")
"""The column that says whether a link is one-way."""
_CAR_USES = {"", "all", "auto", "car", "sov", "drive"}
"""The words in the column of uses that let cars in."""


class Roads(NamedTuple):
    """An imported network, and how to place further coordinates on it."""

    network: Network
    projection: Projection | None
    """From the coordinates of the node table to the network's; None if they are not on a map."""


def read_roads(links: Table, nodes: Table | None, units: Units, problems: Problems) -> Roads:
    """The network that the tables describe. A link that is not `directed` gains a reverse, "<id>_r".

    Args:
        links: The table of links.
        nodes: The table of nodes, if there is one.
        units: What the user stated.
        problems: Gathers faults and notes.
    """
    if len(links) == 0:
        raise InputError(f"{links.source}: the table has no rows. Check the file.")
    starts = links.ids(FROM)
    stops = links.ids(TO)
    ids = _link_ids(links, starts, stops, problems)
    x: Floats
    y: Floats
    if nodes is None:
        node_ids = np.array(list(dict.fromkeys([*starts, *stops])), dtype=object)
        x = np.zeros(len(node_ids))
        y = np.zeros(len(node_ids))
    else:
        node_ids = nodes.ids(NODE_ID)
        x = nodes.numbers(X)
        y = nodes.numbers(Y)

    def link(i: int) -> str:
        return f"{links.place(i)}: link {ids[i]!r}"

    index = number_ids(node_ids, lambda i: f"{(nodes or links).place(i)}: node {node_ids[i]!r}", problems)
    start = look_up(starts, index, "node", link, problems)
    stop = look_up(stops, index, "node", link, problems)
    unused = np.setdiff1d(np.arange(len(node_ids)), [start, stop])
    if len(unused):
        if nodes and loose(node_ids[unused[-1]]) in ("total", "totals", "grandtotal", "sum"):
            problems.fault(f"{nodes.place(int(unused[-1]))}: this is a row of totals, not a node. Remove it.")
        problems.notes.append(f"{len(unused):,} nodes are on no link. The first is {node_ids[unused[0]]!r}.")

    modes = _modes(links)
    car = np.array(["car" in each.split(",") for each in modes])
    length, metres = _amounts(links, ("length", "distance"), LENGTHS, units.length, car, problems)
    speed, speed_unit = _amounts(
        links, ("free_speed", "speed", "speed_limit"), SPEEDS, units.speed, car, problems
    )
    on_map = nodes is not None and units.coordinates != "none"
    if speed is None or speed_unit is None:
        fix = "Add a column free_speed" if speed is None else "Give --speed-unit km/h, mph or m/s"
        problems.fault(f"{links.source}: speeds and their unit must be stated. {fix}.")
    if not on_map and (length is None or metres is None):
        fix = "Add a column length" if length is None else "Give --length-unit m, km, ft or mi"
        problems.fault(f"{links.source}: with no map, lengths and their unit must be stated. {fix}.")
    capacity, lanes = _capacities(links, units, car, problems)
    problems.stop_if_any()
    assert speed is not None and speed_unit is not None

    given = np.zeros(len(ids)) if length is None else length * (metres or 1.0)
    network = Network(
        node_ids=node_ids,
        node_x=x,
        node_y=y,
        link_ids=ids,
        from_node=start,
        to_node=stop,
        length=given,
        freespeed=speed * speed_unit,
        capacity=capacity,
        lanes=lanes,
        modes=modes,
    )
    projection = None
    if on_map:
        projection = project(
            network, None if length is None else metres or 1.0, units, links.source, problems
        )
        x, y = projection.apply(x, y)
        network = replace(network, node_x=x, node_y=y, crs=projection.crs)
        if length is None:
            problems.notes.append(f"{links.source} has no column length: links are taken as straight.")
            network = replace(network, length=network.beelines)
    elif nodes is None:
        network = lay_out(network)

    two_way = np.empty(0, int)
    if links.find(_DIRECTED):
        two_way = np.flatnonzero(~links.flags(_DIRECTED, default=True))
    network, row = _with_reverse_links(network, two_way)
    number_ids(network.link_ids, lambda i: link(row[i]), problems)
    if links.find("toll") and (links.numbers("toll", missing=True) > 0).any():
        problems.notes.append(
            f"{links.source}: the column toll is not read. Give tolls as a road-pricing file."
        )
    return Roads(checked(network, links.source, lambda i: link(row[i]), problems), projection)


def _with_reverse_links(network: Network, two_way: np.ndarray) -> tuple[Network, np.ndarray]:
    """The network with a reverse of each link in `two_way`, and the row of the table for every link."""
    row = np.concatenate([np.arange(len(network.link_ids)), two_way])
    both_ways = replace(
        network,
        link_ids=np.concatenate([network.link_ids, network.link_ids[two_way] + "_r"]),
        from_node=np.concatenate([network.from_node, network.to_node[two_way]]),
        to_node=np.concatenate([network.to_node, network.from_node[two_way]]),
        length=network.length[row],
        freespeed=network.freespeed[row],
        capacity=network.capacity[row],
        lanes=network.lanes[row],
        modes=network.modes[row],
    )
    return both_ways, row


def _link_ids(links: Table, starts: Objects, stops: Objects, problems: Problems) -> Objects:
    """The given ids without spaces, or else "<from>_<to>"."""
    if not links.find(_LINK_ID):
        return np.array(unique_ids(spaceless(starts + "_" + stops)), dtype=object)
    given = links.ids(_LINK_ID)
    ids = spaceless(given)
    changed = ids != given
    if changed.any():
        example = f"{given[changed][0]!r} is now {ids[changed][0]!r}"
        problems.notes.append(f"{changed.sum():,} link ids had spaces, which break routes: {example}.")
    return ids


def _modes(links: Table) -> Objects:
    """The modes that each link allows, joined by commas."""
    uses = links.text(_USES, missing=True) if links.find(_USES) else [""] * len(links)
    modes = {}
    for text in set(uses):
        words = [loose(word) for word in re.split(r"[,;|\s]+", text) if word] or [""]
        modes[text] = ",".join(dict.fromkeys("car" if word in _CAR_USES else word for word in words))
    return np.array([modes[text] for text in uses], dtype=object)


def _column(links: Table, names: tuple[str, ...], problems: Problems) -> str | None:
    """The column with one of `names`. A header that only begins like the first must not be passed over."""
    column = links.find(names)
    near = [header for header in links.names if loose(header).startswith(loose(names[0]))]
    if column is None and near:
        problems.fault(f"{links.source}: the column {near[0]!r} is not understood. Name it {names[0]}.")
    return column


def _amounts(
    links: Table,
    names: tuple[str, ...],
    known: dict[str, float],
    unit: str | None,
    car: np.ndarray,
    problems: Problems,
) -> tuple[Floats | None, float | None]:
    """A column of amounts, and their unit in metres and seconds: `unit`, or else the one in the header."""
    styles = ("{} {}", "{} ({})", "{} [{}]")
    headers = {style.format(name, word): word for name in names for word in known for style in styles}
    column = _column(links, (*names, *headers), problems)
    if column is None:
        return None, None
    in_header = next((word for header, word in headers.items() if loose(header) == loose(column)), None)
    if unit and in_header and known[unit] != known[in_header]:
        problems.fault(f"{links.source}: the column {column!r} is said to be in {unit}. Give the unit once.")
    values = links.numbers(column, missing=~car, minimum=0)
    return np.where(car | (values > 0), values, 1.0), known.get(unit or in_header or "")


def _capacities(links: Table, units: Units, car: np.ndarray, problems: Problems) -> tuple[Floats, Floats]:
    """Each link's vehicles per hour, and its lanes."""
    columns = [_column(links, names, problems) for names in (_CAPACITY, _LANES)]
    capacity, lanes = (
        links.numbers(column, missing=True, minimum=0) if column else np.full(len(links), np.nan)
        for column in columns
    )
    per_lane = units.capacity_per == "lane" or (
        units.capacity_per is None and links.find(FROM[0]) is not None
    )
    unstated = car & np.isnan(capacity)
    if unstated.any():
        problems.notes.append(
            f"{unstated.sum():,} links have no capacity, and get {LANE_CAPACITY:g} an hour a lane."
        )
    if units.capacity_per is None and (lanes > 1).any() and columns[0]:
        meaning = "of one lane, as in GMNS" if per_lane else "of the whole link"
        problems.notes.append(f"A capacity is taken as that {meaning}. --capacity-per changes this.")
    lanes = np.where(np.isnan(lanes), 1 if per_lane else np.fmax(1, np.rint(capacity / LANE_CAPACITY)), lanes)
    return np.where(np.isnan(capacity), LANE_CAPACITY * lanes, capacity * (lanes if per_lane else 1)), lanes
