"""Bringing a scenario's files into one coordinate system.

A file is in the system that it declares or, failing that, in the one that the config gives for it. All are
transformed to the config's global system. If that is unknown or in degrees, the network's takes its place.
"""

from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.formats.crs import epsg, is_projected, transform
from kineplan.traffic.formats.matsim.attributes import other_attributes, used
from kineplan.traffic.model.attributes import STRING, Attributes
from kineplan.traffic.model.network import Network

CRS = "coordinateReferenceSystem"


def declared_system(root: Element, default: str) -> str:
    return other_attributes(root, used()).get(CRS).strip() or default


def differ(source: str, target: str) -> bool:
    """Whether both systems are known, and are not the same."""
    return len({epsg(source), epsg(target)} - {None}) == 2


def transformed(x: Floats, y: Floats, source: str, target: str, path: Path) -> tuple[Floats, Floats]:
    """The points of a file in the `target` system. NaN stays NaN."""
    codes = epsg(source), epsg(target)
    if codes[0] is None or codes[1] is None or codes[0] == codes[1]:
        return x, y
    given = ~np.isnan(x + y)
    points = np.full((2, len(x)), np.nan)
    points[:, given] = transform(x[given], y[given], codes[0], codes[1])
    if np.isinf(points).any():
        at = np.isinf(points).any(axis=0).argmax()
        raise InputError(
            f"{path}: the point ({x[at]:g}, {y[at]:g}) cannot be transformed from {source} to {target}. "
            "Check which coordinate system the file is in."
        )
    return points[0], points[1]


def with_system(attributes: Attributes, crs: str) -> Attributes:
    """A file's attributes, once its points are transformed. What it declares goes before the config."""
    return attributes.with_value(CRS, crs, STRING)


def in_global_system(network: Network, crs: str, path: Path) -> Network:
    if not (differ(network.crs, crs) and is_projected(crs)):
        return network
    x, y = transformed(network.node_x, network.node_y, network.crs, crs, path)
    attributes = replace(network.attributes, network=with_system(network.attributes.network, crs))
    return replace(network, node_x=x, node_y=y, crs=crs, attributes=attributes)
