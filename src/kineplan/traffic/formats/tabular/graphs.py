"""The tables of links and nodes of an OSMnx graph.

OpenStreetMap tags a road's kind, and often its speed limit and lanes, but never its capacity. What is not
tagged comes from a table by kind of road. An edge that joins several ways takes the least of their values.
"""

import re
from typing import TYPE_CHECKING, Any

from kineplan.traffic.formats.tabular.units import MILE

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
"""The same for every other kind, such as a residential street."""
_NO_CARS = {"footway", "path", "cycleway", "steps", "pedestrian", "bridleway", "corridor", "busway", "track"}
"""The kinds of way that are closed to cars."""


def graph_tables(graph: Any) -> "tuple[pd.DataFrame, pd.DataFrame]":
    """The table of links and the table of nodes.

    Args:
        graph: A NetworkX graph with OSMnx's attributes.
    """
    import pandas as pd

    links = []
    for start, stop, tags in graph.edges(data=True):
        kinds = [str(kind).removesuffix("_link") for kind in _as_list(tags.get("highway"))]
        speed, lanes, lane_capacity = min(ROADS.get(kind, OTHER_ROADS) for kind in kinds)
        directions = 1 if str(tags.get("oneway")).lower() in ("true", "yes") else 2
        lanes = max(1, (_least_number(tags.get("lanes")) or lanes * directions) // directions)
        links.append(
            {
                "from": start,
                "to": stop,
                "length_m": tags.get("length"),
                "speed_kph": _least_number(tags.get("speed_kph"))
                or _least_number(tags.get("maxspeed"))
                or speed,
                "lanes": lanes,
                "capacity": lane_capacity * lanes,
                "modes": "car" if _NO_CARS.isdisjoint(kinds) else "walk",
                "directed": graph.is_directed(),
            }
        )
    nodes = [{"id": node, "x": tags.get("x"), "y": tags.get("y")} for node, tags in graph.nodes(data=True)]
    return pd.DataFrame(links), pd.DataFrame(nodes)


def _as_list(tag: Any) -> list:
    """A simplified edge has a list of the values of the ways that it joins."""
    return tag if isinstance(tag, list) else [tag]


def _least_number(tag: Any) -> float | None:
    """The least number in a tag, with miles an hour as km/h."""
    found = re.findall(r"(\d+(?:\.\d+)?) ?(mph)?", str(tag))
    return min((float(value) * (MILE / 1000 if miles else 1) for value, miles in found), default=None)
