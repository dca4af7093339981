"""Distances to obstacles, for kernels.

Every obstacle is a box, its core, widened by a radius. A ball's core is one point, and a box's radius is 0.
Such a shape is convex, so a plane through its nearest point keeps a point or a segment off all of it. A gap
is a signed distance, and a normal is a unit vector that points away from the shape.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, part
from kineplan.swarm.checks import Floats
from kineplan.swarm.obstacles import Ball, Obstacle

_NEWTON_STEPS = 40


class Shapes(NamedTuple):
    """Obstacles as arrays, with a row for each."""

    lower: Floats  # the corners of the core
    upper: Floats
    radius: Floats


def as_shapes(obstacles: Sequence[Obstacle], dimension: int) -> Shapes:
    """The arrays for `obstacles`, which have `dimension` coordinates."""
    shapes = Shapes(
        np.empty((len(obstacles), dimension)), np.empty((len(obstacles), dimension)), np.zeros(len(obstacles))
    )
    for row, each in enumerate(obstacles):
        if isinstance(each, Ball):
            shapes.lower[row] = shapes.upper[row] = each.centre
            shapes.radius[row] = each.radius
        else:
            shapes.lower[row] = each.lower
            shapes.upper[row] = each.upper
    return shapes


def gaps_between(shapes: Shapes) -> Floats:
    """The distance between each two shapes: at most 0 where they touch, and infinite on the diagonal."""
    gaps = np.empty((len(shapes.radius), len(shapes.radius)))
    for row, (lower, upper, radius) in enumerate(zip(*shapes, strict=True)):
        apart = np.maximum(np.maximum(lower - shapes.upper, shapes.lower - upper), 0.0)
        gaps[row] = np.linalg.norm(apart, axis=1) - radius - shapes.radius
    np.fill_diagonal(gaps, np.inf)
    return gaps


@inline
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for axis in range(len(a)):
        total += a[axis] * b[axis]
    return total


@inline
def distance(a: Floats, b: Floats) -> float:
    total = 0.0
    for axis in range(len(a)):
        total += (a[axis] - b[axis]) ** 2
    return math.sqrt(total)


@inline
def copy(source: Floats, destination: Floats) -> None:
    for axis in range(len(source)):
        destination[axis] = source[axis]


@inline
def make_unit(vector: Floats) -> float:
    """Scale a vector that is not zero to length 1, and return the length that it had."""
    length = math.sqrt(dot(vector, vector))
    if length > 0:
        scale = 1 / length
        for axis in range(len(vector)):
            vector[axis] *= scale
    return length


@inline
def _beyond(shapes: Shapes, shape: int, axis: int, value: float) -> float:
    """How far a coordinate lies past the core, with its sign."""
    return value - min(max(value, shapes.lower[shape, axis]), shapes.upper[shape, axis])


@inline
def core_distance(shapes: Shapes, shape: int, point: Floats) -> float:
    total = 0.0
    for axis in range(len(point)):
        total += _beyond(shapes, shape, axis, point[axis]) ** 2
    return math.sqrt(total)


@inline
def may_meet(shapes: Shapes, shape: int, corner: Floats, opposite: Floats) -> bool:
    """Whether the box between two corners meets the box round a shape."""
    radius = shapes.radius[shape]
    for axis in range(len(corner)):
        if max(corner[axis], opposite[axis]) < shapes.lower[shape, axis] - radius:
            return False
        if min(corner[axis], opposite[axis]) > shapes.upper[shape, axis] + radius:
            return False
    return True


@inline
def support(shapes: Shapes, shape: int, normal: Floats, sign: float) -> float:
    """The most that `sign` × `normal` · x reaches in the shape. It may be infinite."""
    total = shapes.radius[shape]
    for axis in range(len(normal)):
        along = sign * normal[axis]
        if along > 0:
            total += along * shapes.upper[shape, axis]
        elif along < 0:
            total += along * shapes.lower[shape, axis]
    return total


@part
def point_gap(shapes: Shapes, shape: int, point: Floats, normal: Floats) -> float:
    """A point's gap. `normal` receives the way out, which from inside the core is by the nearest face."""
    for axis in range(len(point)):
        normal[axis] = _beyond(shapes, shape, axis, point[axis])
    outside = make_unit(normal)
    if outside > 0:
        return outside - shapes.radius[shape]
    depth = np.inf
    face = 0
    sign = 1.0
    for axis in range(len(point)):
        below_top = shapes.upper[shape, axis] - point[axis]
        above_bottom = point[axis] - shapes.lower[shape, axis]
        if min(below_top, above_bottom) < depth:
            depth = min(below_top, above_bottom)
            face = axis
            sign = 1.0 if below_top <= above_bottom else -1.0
    normal[face] = sign
    return -depth - shapes.radius[shape]


@inline
def nearest_share(shapes: Shapes, shape: int, start: Floats, end: Floats) -> float:
    """The share of the way from `start` to `end` that is nearest to the core.

    The squared distance is convex and piecewise quadratic, so Newton's method in a bracket ends in a few
    steps.
    """
    share = 0.0
    low = -1.0
    high = 2.0
    for _ in range(_NEWTON_STEPS):
        slope = 0.0
        curvature = 0.0
        for axis in range(len(start)):
            move = end[axis] - start[axis]
            beyond = _beyond(shapes, shape, axis, start[axis] + share * move)
            slope += beyond * move
            if beyond != 0 or shapes.lower[shape, axis] == shapes.upper[shape, axis]:
                curvature += move * move
        if slope == 0:
            break
        if slope < 0:
            low = share
        else:
            high = share
        proposal = min(max(share - slope / curvature, 0.0), 1.0)
        if abs(proposal - share) < 1e-13 or shapes.lower[shape, 0] == shapes.upper[shape, 0]:
            return proposal  # For a ball, one step is exact.
        share = proposal if low < proposal < high else (max(low, 0.0) + min(high, 1.0)) / 2
    return share


@inline
def segment_gap(
    shapes: Shapes, shape: int, start: Floats, end: Floats, normal: Floats
) -> tuple[float, float]:
    """A segment's gap, and the share of the way at which it has it. `normal` receives the normal there.

    A segment that meets the core has the gap −radius, and its normal means nothing.
    """
    share = nearest_share(shapes, shape, start, end)
    for axis in range(len(start)):
        normal[axis] = _beyond(shapes, shape, axis, start[axis] + share * (end[axis] - start[axis]))
    return make_unit(normal) - shapes.radius[shape], share


@part
def nearest_side(
    shapes: Shapes, shape: int, point: Floats, heading: Floats, trial: Floats, side: Floats
) -> float:
    """How far the line through `point` along `heading` must move to clear a shape. `side` receives the way.

    The candidates are the way from the centre to the line, and the ways across the line within each plane of
    two axes, which are those past a box's edges. The result is infinite if the shape has no end in any of
    them. `heading` is scaled to length 1, and `trial` is scratch.
    """
    d = len(side)
    for axis in range(d):
        trial[axis] = point[axis] - (shapes.lower[shape, axis] + shapes.upper[shape, axis]) / 2
    make_unit(heading)
    along = dot(trial, heading)
    for axis in range(d):
        trial[axis] -= along * heading[axis]
    least = np.inf
    if 1e-9 * abs(along) < make_unit(trial) < np.inf:
        least = support(shapes, shape, trial, 1.0) - dot(trial, point)
        copy(trial, side)
    for i in range(d):
        for j in range(d):
            for axis in range(d):
                trial[axis] = heading[j] if axis == i else -heading[i] if axis == j else 0.0
            if i != j and make_unit(trial) > 0:
                depth = support(shapes, shape, trial, 1.0) - dot(trial, point)
                if depth < least:
                    least = depth
                    copy(trial, side)
    return least
