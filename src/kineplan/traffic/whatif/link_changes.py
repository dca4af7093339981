"""Closing links and changing their capacity, lanes and speed."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.tables import read_table
from kineplan.traffic.formats.tabular.link_column import LINK
from kineplan.traffic.model.network import Network, without_modes

if TYPE_CHECKING:
    import pandas as pd

Values = Mapping[str, float]
Changes: TypeAlias = "Mapping[str, Values] | StrPath | pd.DataFrame"

SPEEDS = {"freespeed": 1.0, "speed_kmh": 1 / 3.6, "speed_mph": 0.44704}
_LIMITS = {
    "capacity": (0, 1e9),
    "capacity_factor": (0, 100),
    "lanes": (0, 100),
    **dict.fromkeys(SPEEDS, (0.1, 1000)),
}


def changed_network(
    network: Network, main_modes: tuple[str, ...], close: Iterable[str], change: Changes, both_ways: bool
) -> tuple[Network, list[str]]:
    """The network after the changes, and a note on each kind of change. A closure is to all `main_modes`."""
    is_road = network.open_to_any(main_modes)
    asked = list(change.items()) if isinstance(change, Mapping) else _read_changes(change, network)
    by_link: dict[int, Values] = {}
    for name, values in [*asked, *((name, {"capacity": 0}) for name in close)]:
        link = _find_link(network, name)
        if not is_road[link]:
            raise InputError(f"Link {name!r} is closed to cars already. Choose a link that cars use.")
        _check(name, values)
        for each in [link, *(_opposite(network, is_road, link) if both_ways else [])]:
            if by_link.setdefault(each, values) != values:
                raise InputError(f"Link {network.link_ids[each]!r} has two different changes. Give it one.")
    capacity = network.capacity.copy()
    lanes = network.lanes.copy()
    speed = network.freespeed.copy()
    modes = network.modes.copy()
    for link, values in by_link.items():
        if 0 in values.values():
            modes[link] = without_modes(modes[link], main_modes)
            continue
        lanes[link] = values.get("lanes", lanes[link])
        widening = lanes[link] / network.lanes[link] if network.lanes[link] else 1.0
        capacity[link] = values.get("capacity", capacity[link] * values.get("capacity_factor", widening))
        for name in values.keys() & SPEEDS.keys():
            speed[link] = values[name] * SPEEDS[name]
    new = replace(network, capacity=capacity, lanes=lanes, freespeed=speed, modes=modes)
    return new, _notes(network, new, main_modes, list(by_link))


def _find_link(network: Network, name: str) -> int:
    """The number of a link. Spaces in its id stand for the underscores that an import gave it."""
    index = network.link_index
    link = index.get(str(name), index.get("_".join(str(name).split())))
    if link is None:
        similar = ", ".join(map(repr, get_close_matches(str(name)[:100], index)))
        fix = f"Similar ids are {similar}." if similar else "A report's map shows each link's id."
        raise InputError(f"The network has no link {name!r}. {fix}")
    return link


def listed(ids: Iterable[str], most: int = 5) -> str:
    names = [repr(name) for name in ids]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _opposite(network: Network, is_road: np.ndarray, link: int) -> list[int]:
    back = (network.from_node == network.to_node[link]) & (network.to_node == network.from_node[link])
    return np.flatnonzero(back & is_road).tolist()


def _check(link: str, values: Values) -> None:
    if not values or values.keys() - _LIMITS.keys():
        unknown = listed(values.keys() - _LIMITS.keys()) or "nothing"
        raise InputError(f"Link {link!r}: cannot change {unknown}. Give any of {', '.join(_LIMITS)}.")
    for name, value in values.items():
        low, high = _LIMITS[name]
        if not low <= value <= high:
            raise InputError(f"Link {link!r}: {name} must be from {low:g} to {high:g}, not {value:g}.")
    for alternatives in (SPEEDS.keys(), {"capacity", "capacity_factor"}):
        if len(given := values.keys() & alternatives) > 1:
            raise InputError(f"Link {link!r} has both {' and '.join(sorted(given))}. Give one.")


def _read_changes(source: "StrPath | pd.DataFrame", network: Network) -> list[tuple[str, Values]]:
    table = read_table(source, [LINK], label="changes")
    columns = {
        name: table.numbers(name, missing=True, minimum=low, maximum=high)
        for name, (low, high) in _LIMITS.items()
        if table.find(name)
    }
    # Any other column might be a change that was misspelt, and must not be passed over.
    if others := set(table.names) - {"", table.find(LINK), *map(table.find, ["note", *columns])}:
        fix = f"The columns are link, note, {', '.join(_LIMITS)}."
        raise InputError(f"{table.source}: cannot change {listed(sorted(others))}. {fix}")
    rows = [
        (link, {name: float(column[row]) for name, column in columns.items() if not np.isnan(column[row])})
        for row, link in enumerate(table.ids(LINK, network.link_index))
    ]
    if not any(values for _, values in rows):
        raise InputError(f"{table.source}: no row has a new value. Give any of {', '.join(_LIMITS)}.")
    return [(link, values) for link, values in rows if values]


def _notes(old: Network, new: Network, main_modes: tuple[str, ...], links: list[int]) -> list[str]:
    is_road = new.open_to_any(main_modes)
    closed = [link for link in links if not is_road[link]]
    changed = [link for link in links if is_road[link]]
    notes = (
        [f"Closed to {' and '.join(['cars', *main_modes[1:]])}: {listed(old.link_ids[closed])}."]
        if closed
        else []
    )
    for link in changed[:5]:
        states = [
            f"{each.capacity[link]:,.6g} cars/h, {each.lanes[link]:g} lanes, "
            f"{3.6 * each.freespeed[link]:.4g} km/h"
            for each in (old, new)
        ]
        notes.append(f"Link {old.link_ids[link]!r} had {states[0]}, and now has {states[1]}.")
    if len(changed) > 5:
        notes.append(f"Also changed: {listed(old.link_ids[changed[5:]])}.")
    return notes
