"""Coordinates: metres for the model, and what a map needs.

UTM is computed by Krüger's series, which is good to a millimetre within a zone.
"""

import re

import numpy as np

from kineplan.traffic.scenario import Floats

FOOT = 0.3048
FROM_FEET = " in metres"
"""Follows the name of a system in feet whose coordinates were multiplied by `FOOT`."""

_N = 1 / (2 * 298.257223563 - 1)  # WGS 84's third flattening.
_RADIUS = 0.9996 * 6378137 / (1 + _N) * (1 + _N**2 / 4 + _N**4 / 64)
_ECCENTRICITY = 2 * np.sqrt(_N) / (1 + _N)
_TO_GRID = (_N / 2 - 2 * _N**2 / 3 + 5 * _N**3 / 16, 13 * _N**2 / 48 - 3 * _N**3 / 5, 61 * _N**3 / 240)
_FROM_GRID = (_N / 2 - 2 * _N**2 / 3 + 37 * _N**3 / 96, _N**2 / 48 + _N**3 / 15, 17 * _N**3 / 480)
_TO_LATITUDE = (2 * _N - 2 * _N**2 / 3 - 2 * _N**3, 7 * _N**2 / 3 - 8 * _N**3 / 5, 56 * _N**3 / 15)
_MATSIM_NAMES = {
    "WGS84": 4326,
    "GK4": 31468,
    "DHDN_GK4": 31468,
    "CH1903_LV03": 21781,
    "CH1903_LV03_PLUS": 2056,
    "WGS84_SVY21": 3414,
}


def epsg(crs: str) -> int | None:
    """The EPSG code of "EPSG:25832", of "25832" or of one of MATSim's names."""
    if code := re.fullmatch(r"(?:EPSG:+ ?)?(\d{4,6})", name := crs.strip().upper()):
        return int(code[1])
    if utm := re.fullmatch(r"WGS84_UTM(\d\d)([NS])", name):
        return (32600 if utm[2] == "N" else 32700) + int(utm[1])
    return _MATSIM_NAMES.get(name)


def utm_code(longitude: float, latitude: float) -> int:
    """The EPSG code of the UTM zone of a point."""
    return (32600 if latitude >= 0 else 32700) + int((longitude + 180) // 6) % 60 + 1


def _series(terms: tuple[float, ...], angle: np.ndarray) -> np.ndarray:
    return np.sum([term * np.sin(2 * order * angle) for order, term in enumerate(terms, 1)], axis=0)


def _origin(code: int) -> tuple[float, complex]:
    """A zone's central meridian, and its false northing and easting."""
    return 6 * (code % 100) - 183, complex(1e7 * (code > 32700), 5e5)


def to_utm(longitude: Floats, latitude: Floats, code: int) -> tuple[Floats, Floats]:
    meridian, offset = _origin(code)
    sine, east = np.sin(np.radians(latitude)), np.radians(longitude - meridian)
    t = np.sinh(np.arctanh(sine) - _ECCENTRICITY * np.arctanh(_ECCENTRICITY * sine))
    angle = np.arctan2(t, np.cos(east)) + 1j * np.arctanh(np.sin(east) / np.hypot(1, t))
    point = _RADIUS * (angle + _series(_TO_GRID, angle)) + offset
    return point.imag.copy(), point.real.copy()


def for_maps(x: Floats, y: Floats, crs: str) -> tuple[Floats, Floats, int | None]:
    """Points as longitude and latitude if they are in UTM, or else in their own system; and its EPSG code."""
    code = epsg(crs.removesuffix(FROM_FEET))
    if code and crs.endswith(FROM_FEET):
        return x / FOOT, y / FOOT, code
    if not (code and ((code // 100 in (326, 327) and 1 <= code % 100 <= 60) or 25828 <= code <= 25838)):
        return x, y, code
    meridian, offset = _origin(code)
    angle = (y + 1j * x - offset) / _RADIUS
    angle -= _series(_FROM_GRID, angle)
    conformal = np.arcsin(np.sin(angle.real) / np.cosh(angle.imag))
    longitude = meridian + np.degrees(np.arctan2(np.sinh(angle.imag), np.cos(angle.real)))
    return longitude, np.degrees(conformal + _series(_TO_LATITUDE, conformal)), 4326
