"""Shortest ways through the obstacles that never move, as first guesses for paths.

Waypoints lie just off the obstacles: round balls, along the edges of boxes and in the middle of narrow gaps.
Those that see each other are joined, and Dijkstra's algorithm finds the way from each to each target, once.
An agent then only has to find the best waypoint that it can see.
"""

import math
from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, lean_kernel, part
from kineplan.swarm.checks import Floats
from kineplan.swarm.geometry import (
    Shapes,
    copy,
    core_distance,
    distance,
    gaps_between,
    point_gap,
    segment_gap,
)
from kineplan.swarm.obstacles import Flags

_RING = 16  # waypoints round a ball in a plane
_ALONG_EDGE = 5
_MAX_WAYPOINTS = 20_000
_SIGHT_TESTS = 100_000_000  # Past this many tests of a line against an obstacle, only neighbours are joined.
_FEWEST_NEIGHBOURS = 24


class Roadmap(NamedTuple):
    """The first waypoints are the targets."""

    walls: NDArray[np.int64]  # the obstacles that it goes round
    waypoints: Floats  # (waypoints, dimension)
    remaining: Floats  # (targets, waypoints): the length of the way to the target
    following: NDArray[np.int64]  # (targets, waypoints): the next waypoint on that way


class Outlook(NamedTuple):
    """Room for what one agent knows of the waypoints."""

    distances: Floats  # from the agent: infinite for a waypoint that turned out to be hidden
    way: NDArray[np.int64]
    normal: Floats


def build_roadmap(
    shapes: Shapes, walls: NDArray[np.int64], starts: Floats, targets: Floats, skin: float
) -> Roadmap:
    """The roadmap round the `shapes` whose numbers are in `walls`, which are widened by `skin` already."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import dijkstra
    from scipy.spatial import KDTree

    targets = targets.copy()
    _push_out(shapes, walls, targets, np.empty(targets.shape[1]))
    own = Shapes(*(each[walls] for each in shapes))
    around = np.unique(_waypoints(own, np.concatenate([starts, targets]), 4 * skin), axis=0)
    if len(around) > _MAX_WAYPOINTS:
        around = np.random.default_rng(0).permutation(around)[:_MAX_WAYPOINTS]
    for lower, upper, radius in zip(*own, strict=True):
        around = around[np.linalg.norm(around - np.clip(around, lower, upper), axis=1) > radius]
    waypoints = np.concatenate([targets, around])

    count = len(waypoints)
    neighbours = min(count, max(_SIGHT_TESTS // (count * max(len(walls), 1)), _FEWEST_NEIGHBOURS))
    joined = np.zeros((0, 2), np.int64)
    if len(around):
        nearest = KDTree(around).query(around, min(neighbours, len(around)))[1].reshape(len(around), -1)
        pairs = np.column_stack([np.arange(len(around)).repeat(nearest.shape[1]), nearest.ravel()])
        to_targets = np.indices((len(targets), len(around))).reshape(2, -1).T + np.array([0, len(targets)])
        joined = np.concatenate([to_targets, pairs + len(targets)])
    visible = np.empty(len(joined), bool)
    _test_sight(shapes, walls, waypoints, joined, skin, np.empty(targets.shape[1]), visible)
    tails, heads = joined[visible].T
    lengths = np.linalg.norm(waypoints[tails] - waypoints[heads], axis=1) + skin
    back = tails >= len(targets)  # No way leads through a target, which may lie inside an obstacle.
    edges = np.concatenate([[tails, heads], [heads[back], tails[back]]], axis=1)
    edges, kept = np.unique(edges[0] * count + edges[1], return_index=True)
    graph = coo_array(
        (np.concatenate([lengths, lengths[back]])[kept], np.divmod(edges, count)), (count, count)
    )
    remaining, following = dijkstra(graph.tocsr(), indices=np.arange(len(targets)), return_predecessors=True)
    return Roadmap(walls, waypoints, remaining, following.astype(np.int64))


def most_corners(roadmap: Roadmap) -> int:
    """The most waypoints on the way from any waypoint to any target."""
    target, waypoint = np.indices(roadmap.following.shape).reshape(2, -1)
    corners = 0
    while len(waypoint):
        corners += 1
        waypoint = roadmap.following[target, waypoint]
        target = target[waypoint >= 0]
        waypoint = waypoint[waypoint >= 0]
    return corners


def new_outlook(roadmap: Roadmap) -> Outlook:
    """Room for an agent's view of `roadmap`."""
    count, dimension = roadmap.waypoints.shape
    return Outlook(np.zeros(count), np.zeros(count, np.int64), np.zeros(dimension))


def _waypoints(shapes: Shapes, places: Floats, margin: float) -> Floats:
    """Points `margin` off the shapes. An endless edge has them as far as the `places` reach."""
    d = places.shape[1]
    gaps = gaps_between(shapes)
    lowest = places.min(0)
    highest = places.max(0)
    directions = _directions(d)
    found = [np.zeros((0, d))]
    for row, (lower, upper, radius) in enumerate(zip(*shapes, strict=True)):
        if (lower == upper).all():
            found.append(lower + (radius + margin) * directions)
            continue
        # An edge has waypoints at even distances, and where other obstacles meet the box.
        touching = np.append(np.flatnonzero(gaps[row] <= 0), row)
        padding = shapes.radius[touching, None] + margin
        ends = np.concatenate([shapes.lower[touching] - padding, shapes.upper[touching] + padding])
        even = np.linspace(np.clip(lowest, lower, upper), np.clip(highest, lower, upper), _ALONG_EDGE)
        stops = np.concatenate([even, np.where(np.isfinite(ends), np.clip(ends, lower, upper), even[0])])
        outside = np.array([lower - radius - margin, upper + radius + margin])
        for i, j in combinations(range(d), 2):
            for first, second in product(outside[:, i], outside[:, j]):
                if math.isfinite(first) and math.isfinite(second):
                    edge = stops.copy()
                    edge[:, [i, j]] = first, second
                    found.append(edge)
    return np.concatenate([*found, *_in_narrow_gaps(shapes, gaps, places)])


def _in_narrow_gaps(shapes: Shapes, gaps: Floats, places: Floats) -> Iterator[Floats]:
    """Waypoints in the middle of each narrow gap, and before and behind it, from where others can be seen."""
    d = places.shape[1]
    directions = _directions(d)
    sizes = shapes.radius + np.minimum(shapes.upper - shapes.lower, np.ptp(places, axis=0).max()).max(1)
    is_narrow = (gaps > 0) & (gaps < np.maximum.outer(sizes, sizes) / 2)
    for a, b in np.argwhere(np.triu(is_narrow)):
        in_b = np.clip(places.mean(0), shapes.lower[b], shapes.upper[b])
        near_a = np.clip(in_b, shapes.lower[a], shapes.upper[a])
        near_b = np.clip(near_a, shapes.lower[b], shapes.upper[b])
        across = (near_b - near_a) / np.linalg.norm(near_b - near_a)
        middle = near_a + (shapes.radius[a] + gaps[a, b] / 2) * across
        along = directions - np.outer(directions @ across, across)
        squarest = np.argsort(np.abs(directions @ across))[: 2 * d - 2]
        yield middle[None]
        yield middle + along[squarest] * min(sizes[a], sizes[b]) / 2


def _directions(dimension: int) -> Floats:
    """Points round the unit ball, so far out that the lines between neighbours miss it."""
    if dimension == 2:
        angles = np.arange(_RING) * 2 * np.pi / _RING
        return np.column_stack([np.cos(angles), np.sin(angles)]) / np.cos(np.pi / _RING)
    axes = np.concatenate([np.eye(dimension), -np.eye(dimension)])
    between = [
        (a + b) / math.sqrt(2) for a, b in combinations(axes[np.arange(2 * dimension) % dimension < 6], 2)
    ]
    return np.array([*axes, *(each for each in between if each.any())]) / np.cos(np.pi / 8)


@part
def sees(
    shapes: Shapes, walls: np.ndarray, place: Floats, other: Floats, skin: float, normal: Floats
) -> bool:
    """Whether the line between two places is clear. An obstacle that holds `place` does not count."""
    length = distance(place, other)
    for wall in walls:
        gap = core_distance(shapes, wall, place) - shapes.radius[wall]
        if -skin / 2 < gap < length and segment_gap(shapes, wall, place, other, normal)[0] < -skin / 2:
            return False
    return True


@lean_kernel
def _push_out(shapes: Shapes, walls: np.ndarray, places: Floats, normal: Floats) -> None:
    """Move each place that lies in a wall, as a target may in the clearance, to the wall's surface."""
    for place in places:
        for wall in walls:
            depth = max(-point_gap(shapes, wall, place, normal), 0.0)
            for axis in range(len(place)):
                place[axis] += depth * normal[axis]


@lean_kernel
def _test_sight(
    shapes: Shapes,
    walls: np.ndarray,
    waypoints: Floats,
    pairs: np.ndarray,
    skin: float,
    normal: Floats,
    visible: Flags,
) -> None:
    for row in range(len(pairs)):
        visible[row] = sees(shapes, walls, waypoints[pairs[row, 0]], waypoints[pairs[row, 1]], skin, normal)


@inline
def look_from(roadmap: Roadmap, position: Floats, outlook: Outlook) -> None:
    """Start afresh, for an agent at `position`."""
    for waypoint in range(len(roadmap.waypoints)):
        outlook.distances[waypoint] = distance(position, roadmap.waypoints[waypoint])


@part
def find_way(
    roadmap: Roadmap, shapes: Shapes, skin: float, position: Floats, target: int, outlook: Outlook
) -> tuple[int, float]:
    """List in `outlook.way` the shortest way to a target. Return its corners, or 0, and its length."""
    while True:
        best = -1
        shortest = np.inf
        for waypoint in range(len(roadmap.waypoints)):
            length = outlook.distances[waypoint] + roadmap.remaining[target, waypoint]
            if length < shortest:
                shortest = length
                best = waypoint
        if best < 0:
            return 0, shortest
        if sees(shapes, roadmap.walls, roadmap.waypoints[best], position, skin, outlook.normal):
            break
        outlook.distances[best] = np.inf
    count = 0
    while best >= 0:
        outlook.way[count] = best
        count += 1
        best = roadmap.following[target, best]
    return count, shortest


@part
def follow_way(
    roadmap: Roadmap, way: np.ndarray, length: float, free: Floats, free_length: float, path: Floats
) -> None:
    """Lay `path` along a way, at the pace of the `free` path. Each corner takes a knot, so none is cut."""
    last = len(path) - 1
    copy(free[0], path[0])
    knot = 0
    covered = 0.0  # along the way, at the end of the leg
    progress = 0.0  # along the free path, at `knot`
    for leg in range(len(way)):
        corner = roadmap.waypoints[way[leg]]
        first = knot
        first_progress = progress
        covered += distance(path[first], corner)
        latest = max(last - (len(way) - 1 - leg), first + 1)
        while knot < min(latest, last):
            step = distance(free[knot], free[knot + 1])
            if knot > first and leg < len(way) - 1 and (progress + step / 2) * length > covered * free_length:
                break
            progress += step
            knot += 1
            path[knot, 0] = progress
        for between in range(first + 1, knot + 1):
            share = (
                (path[between, 0] - first_progress) / (progress - first_progress)
                if progress > first_progress
                else 1.0
            )
            for axis in range(len(corner)):
                path[between, axis] = path[first, axis] + share * (corner[axis] - path[first, axis])
