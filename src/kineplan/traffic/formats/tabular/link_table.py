"""A network from a table of links and one of nodes, with GMNS's column names or plainer ones.

1. Read the ids, find each row's two nodes, and make a link for each way that it may be driven.
2. Read the lengths and speeds. Their units come from an option, a GMNS config or the header.
3. Read the capacities, as vehicles an hour on the whole link.
4. Bring the coordinates to metres and check them against the lengths, or lay out a network that has none.
"""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.errors import InputError
from kineplan.tables import Table, loose
from kineplan.traffic.base.arrays import Flags, Floats, Objects, Offsets
from kineplan.traffic.formats.network_checks import checked, look_up, number_ids, spaceless
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.tabular.directions import Directions, one_way_names, read_directions
from kineplan.traffic.formats.tabular.geometry import Projection, lay_out, project
from kineplan.traffic.formats.tabular.units import LENGTHS, SPEEDS, Units
from kineplan.traffic.formats.tabular.uses import UseGroups, read_modes
from kineplan.traffic.model.attributes import STRING, Attributes
from kineplan.traffic.model.network import Network, NetworkAttributes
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
_LENGTH = ("length", "distance")
"""The column of lengths."""
_SPEED = ("free_speed", "speed", "speed_limit")
"""The column of speeds on the empty road."""
_LANES = ("lanes", "permlanes", "num_lanes", "number_of_lanes")
"""The column of lanes."""
_CAPACITY = ("capacity", "capacity (veh/h)", "capacity_veh_h", "capacity_vph", "cap")
"""The column of vehicles an hour."""
_NAME = ("name", "street_name", "road_name", "street", "link_name")
"""The column of street names."""


class Roads(NamedTuple):
    """An imported network, and how to place further coordinates on it."""

    network: Network
    projection: Projection | None
    """From the coordinates of the node table to the network's; None if they are not on a map."""
    row: Offsets
    """Each link's row in the table. A row's first link has the same number."""
    capacity_per_lane: bool
    """Whether the table's capacities were those of one lane."""


def read_roads(
    links: Table, nodes: Table | None, units: Units, problems: Problems, groups: UseGroups
) -> Roads:
    """The network that the tables describe. A two-way link gains a reverse, "<id>_r".

    Args:
        links: The table of links.
        nodes: The table of nodes, if there is one.
        units: What the user stated.
        problems: Gathers faults and notes.
        groups: The groups of uses that the links may name.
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

    ways = read_directions(links, starts, stops, problems)
    row = ways.row
    modes = read_modes(links, groups)[row]
    car = np.array(["car" in each.split(",") for each in modes])
    on_map = nodes is not None and units.coordinates != "none"
    length, metres = _amounts(links, ways, _LENGTH, LENGTHS, units.length, car & (not on_map), problems)
    speed, speed_unit = _amounts(links, ways, _SPEED, SPEEDS, units.speed, car, problems)
    if speed is None or speed_unit is None:
        fix = "Add a column free_speed" if speed is None else "Give --speed-unit km/h, mph or m/s"
        problems.fault(f"{links.source}: speeds and their unit must be stated. {fix}.")
    if not on_map and (length is None or metres is None):
        fix = "Add a column length" if length is None else "Give --length-unit m, km, ft or mi"
        problems.fault(f"{links.source}: with no map, lengths and their unit must be stated. {fix}.")
    capacity, lanes, per_lane = _capacities(links, ways, units, car, problems)
    problems.stop_if_any()
    assert speed is not None and speed_unit is not None

    given = np.full(len(row), np.nan) if length is None else length * (metres or 1.0)
    unmeasured = np.isnan(given)
    if unmeasured.all():
        length = None
    link_ids = np.concatenate([ids, ids[row[len(ids) :]] + "_r"])
    network = Network(
        node_ids=node_ids,
        node_x=x,
        node_y=y,
        link_ids=link_ids,
        from_node=np.where(ways.backward, stop[row], start[row]),
        to_node=np.where(ways.backward, start[row], stop[row]),
        length=np.where(unmeasured, 0.0 if on_map else 1.0, given),
        freespeed=np.where(car | (speed > 0), speed, 1.0) * speed_unit,
        capacity=capacity,
        lanes=lanes,
        modes=modes,
        attributes=NetworkAttributes(links=_street_names(links, link_ids, row)),
    )
    projection = None
    if on_map:
        projection = project(
            network, None if length is None else metres or 1.0, units, links.source, problems
        )
        x, y = projection.apply(x, y)
        network = replace(network, node_x=x, node_y=y, crs=projection.crs)
        if unmeasured.any():
            problems.notes.append(f"{unmeasured.sum():,} links have no length, and are taken as straight.")
            network = replace(network, length=np.where(unmeasured, network.beelines, network.length))
    elif nodes is None:
        network = lay_out(network)

    number_ids(network.link_ids, lambda i: link(row[i]), problems)
    if (links.optional_numbers("toll") > 0).any():
        problems.notes.append(
            f"{links.source}: the column toll is not read. Give tolls as a road-pricing file."
        )
    return Roads(checked(network, links.source, lambda i: link(row[i]), problems), projection, row, per_lane)


def _street_names(links: Table, link_ids: Objects, row: Offsets) -> dict[str, Attributes]:
    """The attribute "name" of each link that has one."""
    if not links.find(_NAME):
        return {}
    names = links.text(_NAME, missing=True)[row]
    # XML cannot hold control characters.
    texts = {name: re.sub(r"[\x00-\x20]+", " ", name).strip() for name in set(names)}
    attributes = {name: Attributes([("name", STRING, text)]) for name, text in texts.items()}
    return {link: attributes[name] for link, name in zip(link_ids, names, strict=True) if name}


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


def _columns(links: Table, names: tuple[str, ...], problems: Problems) -> tuple[str, str] | None:
    """The column with one of `names` for the way forward, and that for the way back, which may be the same.

    A header that only begins like the first name must not be passed over.
    """
    forward = links.find((*one_way_names(names, "ab"), *names))
    backward = links.find((*one_way_names(names, "ba"), *names))
    if forward and backward:
        return forward, backward
    near = [header for header in links.names if loose(header).startswith(loose(names[0]))]
    if lone := forward or backward:
        problems.fault(f"{links.source}: the column {lone!r} is for one way. Add the other's, or rename it.")
    elif near:
        problems.fault(f"{links.source}: the column {near[0]!r} is not understood. Name it {names[0]}.")
    return None


def _by_link(links: Table, ways: Directions, columns: tuple[str, str], needed: Flags) -> Floats:
    """Each link's number from the column of its way. It is NaN if its cell is empty and not `needed`."""
    values = np.empty(len(ways.row))
    for column in dict.fromkeys(columns):
        reads = np.where(ways.backward, column == columns[1], column == columns[0])
        optional = ~np.isin(np.arange(len(links)), ways.row[reads & needed])
        values[reads] = links.numbers(column, missing=optional, minimum=0)[ways.row[reads]]
    return values


def _amounts(
    links: Table,
    ways: Directions,
    names: tuple[str, ...],
    known: dict[str, float],
    unit: str | None,
    needed: Flags,
    problems: Problems,
) -> tuple[Floats | None, float | None]:
    """Amounts by link, and their unit in metres and seconds: `unit`, or else the one in the header."""
    styles = ("{} {}", "{} ({})", "{} [{}]")
    headers = {style.format(name, word): word for name in names for word in known for style in styles}
    columns = _columns(links, (*names, *headers), problems)
    if columns is None:
        return None, None
    words = {
        loose(name): word
        for header, word in headers.items()
        for name in (header, *one_way_names((header,), "ab"), *one_way_names((header,), "ba"))
    }
    for column in columns:
        in_header = words.get(loose(column))
        if unit and in_header and known[unit] != known[in_header]:
            problems.fault(
                f"{links.source}: the column {column!r} is said to be in {unit}. Give the unit once."
            )
        unit = unit or in_header
    return _by_link(links, ways, columns, needed), known.get(unit or "")


def _capacities(
    links: Table, ways: Directions, units: Units, car: Flags, problems: Problems
) -> tuple[Floats, Floats, bool]:
    """Each link's vehicles per hour, its lanes, and whether the table's capacities are those of a lane."""
    columns = [_columns(links, names, problems) for names in (_CAPACITY, _LANES)]
    capacity, lanes = (
        _by_link(links, ways, pair, np.zeros_like(car)) if pair else np.full(len(car), np.nan)
        for pair in columns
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
    capacity = np.where(np.isnan(capacity), LANE_CAPACITY * lanes, capacity * (lanes if per_lane else 1))
    return capacity, lanes, per_lane
