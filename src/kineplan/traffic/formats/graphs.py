"""The tables of links and nodes of an OSMnx graph."""

import re
from typing import TYPE_CHECKING, Any

from kineplan.traffic.formats.units import MILE

if TYPE_CHECKING:
    import pandas as pd

ROADS: dict[str, tuple[float, float, float]] = {
    "motorway": (110, 2, 2000),
    "trunk": (80, 1, 2000),
    "primary": (60, 1, 1500),
    "secondary": (50, 1, 1000),
    "tertiary": (40, 1, 600),
    "living_street": (10, 1, 300),
    "service": (15, 1, 300),
}
"""By kind of road: km/h and lanes each way where no tag gives them, and vehicles per hour and lane."""
OTHER_ROADS = (30, 1, 600)
_NO_CARS = {"footway", "path", "cycleway", "steps", "pedestrian", "bridleway", "corridor", "busway", "track"}


def graph_tables(graph: Any) -> "tuple[pd.DataFrame, pd.DataFrame]":
    """The links and the nodes of a directed graph with OSMnx's attributes."""
    import pandas as pd

    links = []
    for start, stop, tags in graph.edges(data=True):
        kinds = [str(kind).removesuffix("_link") for kind in _each(tags.get("highway"))]
        speed, lanes, flow = min(ROADS.get(kind, OTHER_ROADS) for kind in kinds)
        ways = 1 if str(tags.get("oneway")).lower() in ("true", "yes") else 2
        lanes = max(1, (_least(tags.get("lanes")) or lanes * ways) // ways)
        links.append(
            {
                "from": start,
                "to": stop,
                "length_m": tags.get("length"),
                "speed_kph": _least(tags.get("speed_kph")) or _least(tags.get("maxspeed")) or speed,
                "lanes": lanes,
                "capacity": flow * lanes,
                "modes": "car" if _NO_CARS.isdisjoint(kinds) else "walk",
                "directed": graph.is_directed(),
            }
        )
    nodes = [{"id": node, "x": tags.get("x"), "y": tags.get("y")} for node, tags in graph.nodes(data=True)]
    return pd.DataFrame(links), pd.DataFrame(nodes)


def _each(tag: Any) -> list:
    """A simplified edge has a list of the values of the ways that it joins."""
    return tag if isinstance(tag, list) else [tag]


def _least(tag: Any) -> float | None:
    """The least number in a tag, with miles an hour as km/h."""
    found = re.findall(r"(\d+(?:\.\d+)?) ?(mph)?", str(tag))
    return min((float(value) * (MILE / 1000 if miles else 1) for value, miles in found), default=None)
