"""Which nodes of a network lie within the polygons of a GeoJSON file."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.tables import read_text
from kineplan.traffic.base.arrays import Flags, Floats
from kineplan.traffic.formats.crs import WGS84, epsg, system_and_unit, transform
from kineplan.traffic.model.network import Network

MOST_BYTES = 20_000_000


def nodes_inside(path: StrPath, network: Network) -> Flags:
    """By node. Raises unless some are inside and some are not.

    The file is in the system that its `crs` member names. With none, it has longitudes and latitudes if it
    could and the network's system is known, and otherwise the network's own coordinates.
    """
    try:
        document = json.loads(read_text(path, MOST_BYTES))
        polygons = [[_ring(points) for points in rings] for rings in _polygons(document)]
        declared = str((document.get("crs") or {}).get("properties", {}).get("name", ""))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is no GeoJSON ({error.msg}).") from None
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise InputError(
            f"{path}: a polygon must be a list of rings, each of three or more [x, y]."
        ) from None
    if not any(polygons):
        raise InputError(f"{path} has no Polygon or MultiPolygon. Draw the zone as one.")
    could_be_degrees = all((np.abs(ring) <= [180, 90]).all() for rings in polygons for ring in rings)
    named = re.search(r"EPSG:+(\d+)", declared.upper())
    x, y = _nodes_in(network, int(named[1]) if named else WGS84 if could_be_degrees else None)
    inside = np.any([sum(_encloses(ring, x, y) for ring in rings) % 2 for rings in polygons if rings], axis=0)
    if inside.all():
        raise InputError(f"{path}: the whole network lies within it. Draw a smaller zone.")
    if not inside.any():
        fix = (
            ""
            if epsg(network.crs)
            else " The network names no coordinate system, so use its own coordinates."
        )
        span = f"x {x.min():.6g} to {x.max():.6g} and y {y.min():.6g} to {y.max():.6g}"
        raise InputError(f"{path}: no node lies within it. The nodes span {span}.{fix}")
    return inside


def _polygons(item: Any) -> Iterator[Any]:
    kind = item["type"].lower() if item else ""
    if kind in ("polygon", "multipolygon"):
        yield from [item["coordinates"]] if kind == "polygon" else item["coordinates"]
    elif kind:
        for part in [*item.get("features", []), *item.get("geometries", []), item.get("geometry")]:
            yield from _polygons(part)


def _ring(points: Any) -> Floats:
    ring = np.array([point[:2] for point in points], float).reshape(len(points), 2)
    if len(ring) < 3 or not np.isfinite(ring).all():
        raise ValueError
    return ring


def _nodes_in(network: Network, system: int | None) -> tuple[Floats, Floats]:
    own, unit = system_and_unit(network.crs)
    if not (own and system):
        return network.node_x, network.node_y
    return transform(network.node_x / unit, network.node_y / unit, own, system)


def _encloses(ring: Floats, x: Floats, y: Floats) -> np.ndarray:
    """1 for each point from which a ray to the east crosses the ring an odd number of times, else 0."""
    crossings = np.zeros(len(x), np.int64)
    by_y = np.argsort(y)
    sorted_y = y[by_y]
    for (x0, y0), (x1, y1) in zip(ring.tolist(), np.roll(ring, 1, axis=0).tolist(), strict=True):
        level = by_y[slice(*np.searchsorted(sorted_y, sorted([y0, y1])))]
        crossings[level] += x[level] < x0 + (y[level] - y0) * (x1 - x0) / (y1 - y0)
    return crossings % 2
