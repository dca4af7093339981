"""The tables of links and nodes of an OSMnx graph.

OpenStreetMap tags a road's kind, and often its speed limit and lanes, but never its capacity. What is not
tagged comes from a table by kind of road. An edge that joins several ways takes the least of their values,
and is closed to cars if one of them is.
"""

import re
from typing import TYPE_CHECKING, Any

from kineplan.traffic.formats.tabular.speed_limits import speed_limit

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
_PATHS = {
    *("footway", "path", "cycleway", "steps", "pedestrian", "bridleway", "corridor", "track"),
    *("elevator", "escalator", "platform"),
}
"""The kinds of way for people on foot."""
_NO_ROADS = {
    *("construction", "proposed", "planned", "abandoned", "disused", "razed", "no"),
    *("busway", "bus_guideway", "raceway", "escape", "emergency_bay", "rest_area", "services"),
}
"""The kinds of way that are not there, or not for traffic."""
_ACCESS = ("motorcar", "motor_vehicle", "vehicle", "access")
"""The tags that say who may use a way. The first that is present decides."""
_NO_ACCESS = {"no", "private", "agricultural", "forestry", "emergency", "military", "bus", "psv"}
"""Their values that keep the public's cars out."""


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
                or speed_limit(tags.get("maxspeed"))
                or speed,
                "lanes": lanes,
                "capacity": lane_capacity * lanes,
                "modes": _modes(kinds, tags),
                "name": "; ".join(sorted(_texts(tags.get("name")))),
                "directed": graph.is_directed(),
            }
        )
    nodes = [{"id": node, "x": tags.get("x"), "y": tags.get("y")} for node, tags in graph.nodes(data=True)]
    return pd.DataFrame(links), pd.DataFrame(nodes)


def _modes(kinds: list[str], tags: dict[str, Any]) -> str:
    if not _NO_ROADS.isdisjoint(kinds):
        return "none"
    if not _PATHS.isdisjoint(kinds):
        return "walk"
    access = next(filter(None, (_texts(tags.get(key)) for key in _ACCESS)), set())
    barred = any(_NO_ACCESS.issuperset(value.replace(" ", "").split(";")) for value in access)
    return "none" if barred or _texts(tags.get("service")) & {"emergency_access", "private"} else "car"


def _texts(tag: Any) -> set[str]:
    """A tag's values. A graph that was made from a table has NaN where it has none."""
    return {value for value in _as_list(tag) if isinstance(value, str) and value}


def _as_list(tag: Any) -> list:
    """A simplified edge has a list of the values of the ways that it joins."""
    return tag if isinstance(tag, list) else [tag]


def _least_number(tag: Any) -> float | None:
    """The least number in a tag."""
    return min(map(float, re.findall(r"\d+(?:\.\d+)?", str(tag))), default=None)
