"""Where links lie and what they are called."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from kineplan.traffic.base.arrays import Floats, Offsets
from kineplan.traffic.formats import crs
from kineplan.traffic.model.attributes import NO_ATTRIBUTES
from kineplan.traffic.model.network import Network

_NAME_ATTRIBUTES = ("name", "osm:way:name", "osm:name", "street_name", "osm:way:ref", "ref")
"""The attributes that may name a link's street, the best first."""
_METRES_PER_DEGREE = 111_195


def street_name(network: Network, link: str) -> str:
    """The street of the link with this id; empty if it has none."""
    attributes = network.attributes.links.get(link, NO_ATTRIBUTES)
    for name in _naming(attributes.kinds):
        if street := attributes.get(name).strip():
            return street
    return ""


@cache
def _naming(kinds: tuple[tuple[str, str], ...]) -> list[str]:
    """Those of a link's attributes that may name its street."""
    return [name for name in _NAME_ATTRIBUTES if name in dict(kinds)]


def street_numbers(network: Network) -> tuple[list[str], Offsets]:
    """The names of all streets, after an empty one; and the position of each link's among them."""
    streets = {"": 0}
    numbers = np.zeros(len(network.link_ids), np.int64)
    if any(map(_naming, {each.kinds for each in network.attributes.links.values()})):
        numbers[:] = [
            streets.setdefault(street_name(network, link), len(streets)) for link in network.link_ids
        ]
    return list(streets), numbers


def link_names(network: Network, links: Iterable[str], prefix: str = "") -> list[str]:
    """For each link's id, its street with the id in brackets, or else the id after `prefix`."""
    streets = [(street_name(network, link), link) for link in links]
    return [f"{street} ({link})" if street else f"{prefix}{link}" for street, link in streets]


def degree_factors(network: Network, x: Floats, y: Floats) -> Floats | None:
    """How to find the longitude and the latitude of a point of a map; None if the system is unknown.

    Each is a row of factors on 1, x, y, x², xy and y², which over a region is right to a few metres.

    Args:
        network: Its nodes' coordinates are those of the map, but for a shift and a scale.
        x: The nodes on the map.
        y: The same.
    """
    reach = max(np.abs(x).max(), np.abs(y).max())
    if not reach:
        return None
    across, up = np.mgrid[-1:1:5j, -1:1:5j].reshape(2, -1)
    east = network.node_x.mean() + reach * across
    north = network.node_y.mean() + reach * up
    code, unit = crs.system_and_unit(network.crs)
    if crs.in_degrees(network):
        east = network.node_x.mean() + reach * across / np.cos(np.radians(network.node_y.mean()))
    elif code:
        east, north = crs.transform(east / unit, north / unit, code, crs.WGS84)
    else:
        return None
    if not (np.abs(east).max() <= 180 and np.abs(north).max() <= 90):
        return None
    terms = np.column_stack([np.ones(len(up)), across, up, across**2, across * up, up**2])
    return np.linalg.lstsq(terms, np.column_stack([east, north]))[0].T / reach ** np.array([0, 1, 1, 2, 2, 2])


def metres_per_unit(network: Network, factors: Floats | None) -> float:
    """The scale of a map with these `degree_factors`; 0 for a sketch, whose links are not drawn to scale."""
    if factors is not None:
        return _METRES_PER_DEGREE * float(np.hypot(*factors[1, 1:3]))
    drawn = network.beelines > 0
    if not drawn.any():
        return 0.0
    low, median, high = np.quantile(network.length[drawn] / network.beelines[drawn], [0.2, 0.5, 0.8])
    if high > 1.3 * low:
        return 0.0
    return 1.0 if 0.9 < median < 1.3 else float(median)  # Bends make a link a little longer than its beeline.
