"""Coordinates for an imported network: in metres, and in agreement with its lengths.

Tables seldom say what their coordinates are in. But a road is about as long as the straight line between its
nodes, or somewhat longer. The ratio of the two is its circuity. So each possible unit is tried, and the first
under which the median circuity is plausible is taken. If there is none, the error names the likely mistake.

A network without coordinates is laid out from its lengths, for drawing only.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.formats.crs import FOOT, FROM_FEET, WGS84, epsg, in_degrees, transform, utm_code
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.tabular.units import LENGTHS, Units
from kineplan.traffic.model.network import Network

CIRCUITY = (0.9, 1.5)
"""The bounds on the median link's length over the distance between its nodes."""
_PIVOTS = 30
"""A layout uses the distances to so many nodes."""


class Projection(NamedTuple):
    """From given coordinates to metres in `crs`: into a UTM `zone`, or else by a `scale`."""

    crs: str
    scale: float = 1.0
    zone: int | None = None

    def apply(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The given coordinates `x` and `y`, in metres."""
        if self.zone and (np.abs(x).max() > 180 or np.abs(y).max() > 90):
            raise InputError(
                "The network is in degrees, but some x or y is no longitude or latitude. Convert it."
            )
        return transform(x, y, WGS84, self.zone) if self.zone else (x * self.scale, y * self.scale)


def project(
    network: Network, metres: float | None, units: Units, source: str, problems: Problems
) -> Projection:
    """The projection under which the coordinates agree with the lengths.

    Args:
        network: With the coordinates as given, and lengths in metres.
        metres: The metres in the unit in which lengths were given; None if there were none.
        units: What the user stated.
        source: The table's name, for messages.
        problems: Gathers faults and notes.
    """
    crs = f"EPSG:{epsg(units.crs)}" if epsg(units.crs) else units.crs
    if crs and not epsg(crs):
        problems.notes.append(f"The coordinate system {crs[:40]!r} is no EPSG code. For maps, give --crs.")
    choices = {"m": Projection(crs), "ft": Projection(crs and crs + FROM_FEET, FOOT)}
    if units.coordinates == "degrees" or (
        units.coordinates is None and (in_degrees(network) or epsg(crs) == WGS84)
    ):
        zone = utm_code(float(np.median(network.node_x)), float(np.median(network.node_y)))
        choices = {"degrees": Projection(f"EPSG:{zone}", zone=zone)}
    elif units.coordinates:
        choices = {units.coordinates: choices[units.coordinates]}
    if metres is None:
        if len(choices) > 1:
            problems.notes.append("Coordinates are taken as metres. --coordinates changes this.")
        return next(iter(choices.values()))
    ratios = {unit: _median_circuity(network, projection) for unit, projection in choices.items()}
    if len(choices) > 1 and (metres == 1 or LENGTHS.get(units.short_length or "") == 1):
        del ratios["ft"]  # Who measures in metres does not draw in feet: such lengths are more likely wrong.
    for unit, ratio in ratios.items():
        if np.isnan(ratio) or CIRCUITY[0] <= ratio <= CIRCUITY[1]:
            if unit != "m":
                system = f", in UTM ({choices[unit].crs})" if unit == "degrees" else ""
                problems.notes.append(f"Coordinates in {unit} are now metres{system}.")
            return choices[unit]
    if "ft" in ratios and LENGTHS.get(units.short_length or "") == FOOT:
        ratios = dict(reversed(ratios.items()))
    raise InputError(f"{source}: {_disagreement(ratios, metres)}")


def _median_circuity(network: Network, projection: Projection) -> float:
    """Over the links, length ÷ the straight distance between the nodes; NaN if none has both."""
    x, y = projection.apply(network.node_x, network.node_y)
    straight = replace(network, node_x=x, node_y=y).beelines
    known = (straight > 0) & (network.length > 0)
    return float(np.median(network.length[known] / straight[known])) if known.any() else np.nan


def _disagreement(ratios: dict[str, float], metres: float) -> str:
    """The message for circuities that are all implausible, with the options that would mend one."""
    names = {LENGTHS[name]: name for name in ("m", "km", "ft", "mi")}
    drawn, ratio = next(iter(ratios.items()))
    cause = f"lengths in {names[metres]} are {ratio:.4g} times the distances between their nodes in {drawn}."
    fixes = [
        f"--length-unit {name} (if the coordinates are in {unit})"
        for unit, ratio in ratios.items()
        for size, name in names.items()
        if CIRCUITY[0] <= ratio * size / metres <= CIRCUITY[1]
    ]
    if drawn == "m" and CIRCUITY[0] <= ratio / FOOT <= CIRCUITY[1]:
        fixes.append("--coordinates ft")
    likely = f"Most likely a unit is wrong: give {' or '.join(fixes)}. " if fixes else ""
    return f"{cause} {likely}If the coordinates are only a sketch, give --coordinates none."


def lay_out(network: Network) -> Network:
    """The network with coordinates for drawing, by multidimensional scaling of distances to some nodes.

    Args:
        network: Only its links and their lengths are used.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    nodes = len(network.node_ids)
    ends, link = np.unique(np.sort([network.from_node, network.to_node], axis=0), axis=1, return_index=True)
    roads = csr_array((network.length[link], tuple(ends)), (nodes, nodes))
    distance = dijkstra(roads, directed=False, indices=np.linspace(0, nodes - 1, _PIVOTS).astype(int))
    square = np.minimum(distance, distance[np.isfinite(distance)].max()) ** 2
    # Classical scaling: centre the squared distances both ways, and take the two main axes.
    square = square - square.mean(axis=0) - square.mean(axis=1, keepdims=True) + square.mean()
    _, weights, axes = np.linalg.svd(square, full_matrices=False)
    x, y = np.sqrt(weights[[0, 1 % nodes], None]) * axes[[0, 1 % nodes]]
    # No link may be shorter than its beeline, which MATSim's routers take as a lower bound.
    stretch = np.max(replace(network, node_x=x, node_y=y).beelines / np.maximum(network.length, 1)) or 1.0
    return replace(network, node_x=(x / stretch).round(2), node_y=(y / stretch).round(2))
