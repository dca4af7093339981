"""Coordinate systems: metres for the model, and longitudes and latitudes for maps."""

import re
from typing import Any

import numpy as np

from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.model.network import Network

FOOT = 0.3048
FROM_FEET = " in metres"
"""Follows the name of a system in feet whose coordinates were multiplied by `FOOT`."""
WGS84 = 4326

_MATSIM_NAMES = {
    "WGS84": WGS84,
    "GK4": 31468,
    "DHDN_GK4": 31468,
    "CH1903_LV03": 21781,
    "CH1903_LV03_PLUS": 2056,
    "WGS84_SVY21": 3414,
}


def epsg(crs: str) -> int | None:
    """The EPSG code of "EPSG:25832", of "25832" or of one of MATSim's names."""
    name = crs.strip().upper()
    if code := re.fullmatch(r"(?:EPSG:+ ?)?(\d{4,6})", name):
        return int(code[1])
    if utm := re.fullmatch(r"WGS84_UTM(\d\d)([NS])", name):
        return (32600 if utm[2] == "N" else 32700) + int(utm[1])
    return _MATSIM_NAMES.get(name)


def system_and_unit(crs: str) -> tuple[int | None, float]:
    """The EPSG code of a network's system, and what to divide its coordinates by to be in that system."""
    return epsg(crs.removesuffix(FROM_FEET)), FOOT if crs.endswith(FROM_FEET) else 1.0


def is_projected(crs: str) -> bool:
    """Whether a system is known, and is not in degrees."""
    system = _system(epsg(crs))
    return bool(system and not system.is_geographic)


def utm_code(longitude: float, latitude: float) -> int:
    """The EPSG code of the UTM zone of a point."""
    return (32600 if latitude >= 0 else 32700) + int((longitude + 180) // 6) % 60 + 1


def transform(x: Floats, y: Floats, source: int, target: int) -> tuple[Floats, Floats]:
    """Points in another system, with x to the east. They are infinite where PROJ cannot transform them."""
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    try:
        transformer = Transformer.from_crs(source, target, always_xy=True)
    except ProjError:
        return np.full(len(x), np.inf), np.full(len(y), np.inf)
    east, north = transformer.transform(x.tolist(), y.tolist())
    return np.array(east), np.array(north)


def in_degrees(network: Network) -> bool:
    """Whether the coordinates are longitudes and latitudes.

    Those that could be are taken as their system says. With none declared, the size of the links decides.
    """
    if np.abs(network.node_x).max() > 180 or np.abs(network.node_y).max() > 90:
        return False
    system = _system(epsg(network.crs))
    return bool(system.is_geographic if system else 0 < np.median(network.beelines) < 0.5)


def for_maps(network: Network) -> tuple[Floats, Floats, int | None]:
    """The nodes as longitudes and latitudes if they are in UTM, or else as they are; and that EPSG code."""
    x = network.node_x
    y = network.node_y
    code, unit = system_and_unit(network.crs)
    if in_degrees(network):
        return x, y, code or WGS84
    if code and unit != 1:
        return x / unit, y / unit, code
    system = _system(code)
    if code and system and system.utm_zone:
        return *transform(x, y, code, WGS84), WGS84
    return x, y, code


def _system(code: int | None) -> Any:
    """PROJ's description of a system; None if it knows none of that code."""
    if code is None:
        return None
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        return CRS.from_epsg(code)
    except CRSError:
        return None
