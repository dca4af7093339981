"""The likeliest path round solid obstacles, from a first guess, by sequential quadratic programming.

A path is its positions at the knots, joined by straight segments. Each round replaces the obstacles by planes
that separate them from the segments of the last round's path, the reference, and finds the likeliest path
behind those planes. Planes are added only for segments that would otherwise hit something. Where the
reference itself runs through an obstacle, the plane lies along the obstacle's nearest side.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, int64, part, uint64
from kineplan.swarm.checks import Floats
from kineplan.swarm.geometry import (
    Shapes,
    copy,
    distance,
    dot,
    may_meet,
    nearest_side,
    point_gap,
    segment_gap,
    support,
)
from kineplan.swarm.obstacles import Flags
from kineplan.swarm.solvers.halfspaces import (
    Constraints,
    Factorisation,
    add_constraint,
    no_constraints,
    solve_constraints,
)

_BLOCK = 4  # segments that are tested against an obstacle together
_MAX_ROUNDS = 30
_HOPELESS = 2.0  # A guess is given up when a round costs this many times the best path.
_SETTLED = 3e-3  # The rounds stop when one saves less than this share of the detour's cost.


class Course(NamedTuple):
    """The solid obstacles as a bridge meets them. Segment k runs from knot k to knot k + 1."""

    shapes: Shapes  # widened by `skin`
    skin: float  # a hair's breadth that keeps paths off the cores, where normals are not defined
    begin: NDArray[np.int64]  # Each obstacle stands for the segments from `begin` to before `end`.
    end: NDArray[np.int64]
    span: NDArray[np.int64]  # 1, or 0 for the obstacle of an instant, whose one segment is a single knot
    isolated: Flags  # whether there is room all round the obstacle
    covariance: Floats  # the bridge's
    spread: Floats


class Search(NamedTuple):
    """Room for the search."""

    constraints: Constraints
    factorisation: Factorisation
    reference: Floats  # (knots, dimension)
    path: Floats
    boxes: Floats  # (blocks, 2, dimension): the corners of a box round each block of a path
    sides: Floats  # (obstacles, dimension): the side on which to pass an obstacle that the reference hits
    has_side: Flags
    sweep: Floats  # unless it is 0, the side for every obstacle in the first round
    normal: Floats
    heading: Floats


def new_search(knots: int, dimension: int, obstacles: int) -> Search:
    """Room for paths of this many knots, the start included."""
    binding = min(knots * dimension, 2 * knots + 16)
    return Search(
        no_constraints(8 * knots + 2 * obstacles, dimension),
        Factorisation(np.zeros((binding, binding)), np.zeros(binding)),
        np.zeros((knots, dimension)),
        np.zeros((knots, dimension)),
        np.zeros(((knots - 1) // _BLOCK + 1, 2, dimension)),
        np.zeros((obstacles, dimension)),
        np.zeros(obstacles, bool),
        np.zeros(dimension),
        np.zeros(dimension),
        np.zeros(dimension),
    )


@inline
def copy_path(source: Floats, destination: Floats) -> None:
    copy(source.reshape(-1), destination.reshape(-1))


@part
def _enclose(path: Floats, boxes: Floats) -> None:
    """Find the box round each block of segments."""
    for block in range(len(boxes)):
        for axis in range(path.shape[1]):
            low = high = path[block * _BLOCK, axis]
            for step in range(1, _BLOCK + 1):
                value = path[min(block * _BLOCK + step, len(path) - 1), axis]
                low = min(low, value)
                high = max(high, value)
            boxes[block, 0, axis] = low
            boxes[block, 1, axis] = high


@inline
def _next_hit(course: Course, obstacle: int, path: Floats, segment: int, search: Search) -> int:
    """The first segment from `segment` on that hits the obstacle, or −1. `search.boxes` enclose the path."""
    shapes = course.shapes
    while segment < course.end[obstacle]:
        block = uint64(segment) // uint64(_BLOCK)
        if not may_meet(shapes, obstacle, search.boxes[block, 0], search.boxes[block, 1]):
            segment = (int64(block) + 1) * _BLOCK
            continue
        start = path[segment]
        end = path[segment + course.span[obstacle]]
        if may_meet(shapes, obstacle, start, end) and (
            segment_gap(shapes, obstacle, start, end, search.normal)[0] < -course.skin / 2
        ):
            return segment
        segment += 1
    return -1


@part
def is_clear(course: Course, path: Floats, search: Search) -> bool:
    """Whether `path` misses every obstacle."""
    _enclose(path, search.boxes)
    for obstacle in range(len(course.begin)):
        if _next_hit(course, obstacle, path, course.begin[obstacle], search) >= 0:
            return False
    return True


@inline
def choose_sides(course: Course, search: Search) -> int:
    """Choose a side for each obstacle that the reference hits, and return how many there are."""
    path = search.reference
    _enclose(path, search.boxes)
    search.sweep[:] = 0.0
    count = 0
    for obstacle in range(len(course.begin)):
        first = last = -1
        segment = course.begin[obstacle]
        while True:  # Find the first run of segments that hit it.
            hit = _next_hit(course, obstacle, path, segment, search)
            if hit < 0 or (first >= 0 and hit > segment):
                break
            first = hit if first < 0 else first
            last = hit
            segment = hit + 1
        search.has_side[obstacle] = first >= 0
        if first < 0:
            continue
        count += 1
        entry = path[first]
        leaving = path[last + course.span[obstacle]]
        side = search.sides[obstacle]
        comes_out = point_gap(course.shapes, obstacle, leaving, side) > -course.skin / 2
        for axis in range(len(side)):
            search.heading[axis] = leaving[axis] - entry[axis]
        if (
            not comes_out
            or nearest_side(course.shapes, obstacle, entry, search.heading, search.normal, side) == np.inf
        ):
            point_gap(course.shapes, obstacle, entry, side)
    return count


@inline
def improve(course: Course, mean: Floats, search: Search, limit: float) -> float:
    """Improve the reference, after `choose_sides`, and return the cost of the detour, in units of λ.

    The path is left in `search.path`, and what holds it there in `search.constraints`. The cost is infinite
    if no clear path was found, or if the search was given up because it would not come under `limit`.
    """
    constraints = search.constraints
    constraints.rows[0] = constraints.binding[0] = 0
    cost = np.inf
    for round_ in range(_MAX_ROUNDS):
        before = cost
        _turn_planes(course, search)
        while True:
            cost = solve_constraints(
                constraints, mean, course.covariance, course.skin / 8, search.factorisation, search.path
            )
            if cost >= _HOPELESS * limit:
                return np.inf
            count = constraints.rows[0]
            clear = _add_planes(course, search, round_ == 0)
            if constraints.rows[0] == count:
                break
        copy_path(search.path, search.reference)
        if not clear:
            cost = np.inf
            choose_sides(course, search)
        elif before - cost <= _SETTLED * cost:
            break
        elif cost - 10 * (before - cost) > limit:
            return np.inf
    return cost


@inline
def _plane(course: Course, search: Search, obstacle: int, segment: int, by_side: bool) -> float:
    """Put the normal of the plane for a segment in `search.normal`, and return the plane's bound."""
    if by_side and dot(search.sweep, search.sweep) > 0:
        bound = support(course.shapes, obstacle, search.sweep, 1.0)
        if bound < np.inf:
            copy(search.sweep, search.normal)
            return bound
    start = search.reference[segment]
    end = search.reference[segment + course.span[obstacle]]
    gap = segment_gap(course.shapes, obstacle, start, end, search.normal)[0]
    meets_core = gap + course.shapes.radius[obstacle] < course.skin / 4
    if search.has_side[obstacle] and (by_side or meets_core):
        copy(search.sides[obstacle], search.normal)
    return support(course.shapes, obstacle, search.normal, 1.0)


@inline
def _turn_planes(course: Course, search: Search) -> None:
    """Keep only the binding constraints, and fit their planes to the new reference."""
    constraints = search.constraints
    constraints.rows[0] = constraints.binding[0]
    for row in range(constraints.rows[0]):
        bound = _plane(course, search, constraints.obstacle[row], constraints.segment[row], False)
        constraints.bound[row] = bound
        copy(search.normal, constraints.normal[row])


@inline
def _add_planes(course: Course, search: Search, by_side: bool) -> bool:
    """Constrain both ends of each segment that hits an obstacle. True if there is none."""
    constraints = search.constraints
    known = constraints.rows[0]
    _enclose(search.path, search.boxes)
    clear = True
    for obstacle in range(len(course.begin)):
        segment = course.begin[obstacle] - 1
        while True:
            segment = _next_hit(course, obstacle, search.path, segment + 1, search)
            if segment < 0:
                break
            clear = False
            bound = _plane(course, search, obstacle, segment, by_side)
            for knot in range(max(segment, 1), segment + course.span[obstacle] + 1):
                is_new = True
                for row in range(known):
                    if constraints.knot[row] == knot and constraints.segment[row] == segment:
                        is_new &= constraints.obstacle[row] != obstacle
                if is_new:
                    add_constraint(constraints, knot, segment, obstacle, search.normal, bound)
    return clear


@part
def path_length(path: Floats) -> float:
    total = 0.0
    for knot in range(len(path) - 1):
        total += distance(path[knot], path[knot + 1])
    return total
