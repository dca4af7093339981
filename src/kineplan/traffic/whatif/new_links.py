"""Adding links, and the nodes that they need."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.tables import Name, Table, read_table
from kineplan.traffic.base.arrays import Floats, Indices, objects
from kineplan.traffic.formats.crs import in_degrees
from kineplan.traffic.formats.network_checks import spaceless
from kineplan.traffic.formats.tabular.link_table import LANE_CAPACITY
from kineplan.traffic.model.network import Network
from kineplan.traffic.whatif.link_changes import SPEEDS, listed

if TYPE_CHECKING:
    import pandas as pd

NewLinks: TypeAlias = "Mapping[str, Mapping[str, Any]] | StrPath | pd.DataFrame"

BACK = "_back"
"""Ends the id of the link that runs the other way."""
_LINK = ("link", "link_id", "id")
_ENDS = {"from": ("from", "from_node", "from_node_id"), "to": ("to", "to_node", "to_node_id")}
_OTHERS = ("length", "lanes", "capacity", *SPEEDS, "modes", "from_x", "from_y", "to_x", "to_y", "note")


def with_new_links(
    network: Network, main_modes: tuple[str, ...], links: NewLinks, both_ways: bool
) -> tuple[Network, list[str]]:
    """The network with more links after its own, and notes on them."""
    table = _table(links)
    ids = spaceless(table.ids(_LINK))
    network, start, end = _with_nodes(network, table)
    beeline = np.hypot(
        network.node_x[end] - network.node_x[start], network.node_y[end] - network.node_y[start]
    )
    length = _numbers(table, "length", 0.1, np.nan if in_degrees(network) else np.maximum(1, beeline))
    table.reject(np.isnan(length), _LINK, "needs a length in metres, since the network is in degrees.")
    speeds = np.array([_numbers(table, name, 0.1, np.nan) * unit for name, unit in SPEEDS.items()])
    table.reject((~np.isnan(speeds)).sum(axis=0) != 1, _LINK, f"needs one of {', '.join(SPEEDS)}.")
    lanes = _numbers(table, "lanes", 0.1, 1.0)
    given_modes = table.optional_text("modes")
    usual = {
        mode for modes in set(network.modes[network.open_to_any(main_modes)]) for mode in modes.split(",")
    }
    columns = {
        "link_ids": ids,
        "from_node": start,
        "to_node": end,
        "length": length,
        "freespeed": np.nansum(speeds, axis=0),
        "capacity": _numbers(table, "capacity", 0.1, LANE_CAPACITY * lanes),
        "lanes": lanes,
        "modes": objects(",".join(re.findall(r"[^\s,+]+", each) or sorted(usual)) for each in given_modes),
    }
    if both_ways:
        back = columns | {"link_ids": ids + BACK, "from_node": end, "to_node": start}
        columns = {name: np.append(column, back[name]) for name, column in columns.items()}
    names, counts = np.unique(np.append(network.link_ids, columns["link_ids"]), return_counts=True)
    if counts.max() > 1:
        raise InputError(f"The id of a new link is taken: {listed(names[counts > 1])}. Choose another.")
    larger = network.extended(**columns)
    return larger, _notes(larger, len(network.link_ids))


def _table(links: NewLinks) -> Table:
    import pandas as pd

    if isinstance(links, Mapping):
        links = pd.DataFrame([{"link": name, **values} for name, values in links.items()], dtype=object)
    table = read_table(links, [_LINK, *_ENDS.values()], label="new links")
    # Any other column might be a value that was misspelt, and must not be passed over.
    known: list[Name] = [_LINK, *_ENDS.values(), *_OTHERS]
    if others := set(table.names) - {"", *map(table.find, known)}:
        fix = f"The names are link, from, to, {', '.join(_OTHERS)}."
        raise InputError(f"{table.source}: a link has no {listed(sorted(others))}. {fix}")
    return table


def _numbers(table: Table, name: str, least: float, default: Floats | float) -> Floats:
    values = table.optional_numbers(name, minimum=least, maximum=1e9)
    return np.where(np.isnan(values), default, values)


def _with_nodes(network: Network, table: Table) -> tuple[Network, Indices, Indices]:
    """The network with the nodes that the table gives coordinates for, and the nodes of each link."""
    number = {name: position for position, name in enumerate(network.node_ids)}
    names = {side: table.ids(column, number) for side, column in _ENDS.items()}
    new: dict[str, tuple[float, float]] = {}
    for side, column in _ENDS.items():
        x, y = (_numbers(table, f"{side}_{axis}", -1e9, np.nan) for axis in "xy")
        is_new = np.array([name not in number for name in names[side]], np.bool_)
        table.reject(
            ~is_new & ~np.isnan(x + y),
            column,
            "is a node already. Give it no coordinates, or choose another id.",
        )
        new |= {names[side][row]: (x[row], y[row]) for row in np.flatnonzero(~np.isnan(x + y))}
    number |= {name: len(network.node_ids) + position for position, name in enumerate(new)}
    for side, column in _ENDS.items():
        unknown = np.array([name not in number for name in names[side]], np.bool_)
        table.reject(
            unknown, column, f"is no node. Correct it or, for a new one, give {side}_x and {side}_y."
        )
    table.reject(names["from"] == names["to"], _ENDS["to"], "is where the link starts. Give another node.")
    x, y = np.array([*new.values()], float).reshape(-1, 2).T
    network = replace(
        network,
        node_ids=np.append(network.node_ids, objects(new)),
        node_x=np.append(network.node_x, x),
        node_y=np.append(network.node_y, y),
    )
    start, end = (np.array([number[name] for name in names[side]], np.int32) for side in _ENDS)
    return network, start, end


def _notes(network: Network, first_new: int) -> list[str]:
    nodes = network.node_ids
    notes = [
        f"Link {network.link_ids[link]!r} is new, from node {nodes[network.from_node[link]]!r} to "
        f"{nodes[network.to_node[link]]!r}: {network.length[link]:,.0f} m, "
        f"{network.capacity[link]:,.6g} cars/h, {network.lanes[link]:g} lanes, "
        f"{3.6 * network.freespeed[link]:.4g} km/h."
        for link in range(first_new, len(network.link_ids))[:5]
    ]
    more = network.link_ids[first_new + 5 :]
    return notes + ([f"Also new: {listed(more)}."] if len(more) else [])
