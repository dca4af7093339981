"""The chance of going round a cluster of obstacles in space, on the sides that the likeliest path does not.

`survival` takes obstacles that overlap or nearly touch for walls without end. That loses most of the chance
if the cluster is only a few standard deviations wide, as when the likeliest path threads a hole in it.

Seen from along the path, the bridge swings sideways by a standard normal vector in a plane. Along each of
several rays in that plane, bisection finds the swing r from which on the path is clear, and the ray's sector
holds the chance exp(−r²/2) / rays. A ray counts only if it ends behind one of the walls, so nothing counts
twice.
"""

import math
from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, part
from kineplan.swarm.checks import Floats
from kineplan.swarm.geometry import dot, make_unit, support
from kineplan.swarm.solvers.detours import Course, Search, is_clear
from kineplan.swarm.solvers.halfspaces import Constraints, slack
from kineplan.swarm.solvers.survival import NARROW

_RAYS = 12
_BISECTIONS = 5
_NEGLIGIBLE = 2.5  # A ray is left out if its swing is this much less likely, in logs, than staying clear.
_LOG_HUGE = 300.0  # against overflow, should the search have missed a far likelier way
_NEARLY_SURE = math.log(0.9)


class Swing(NamedTuple):
    """Room for single vectors."""

    across: Floats  # (2, dimension): the plane of the rays
    ray: Floats
    pull: Floats  # the sum over the rays of their chance times their mean swing


def new_swing(dimension: int) -> Swing:
    return Swing(np.zeros((2, dimension)), np.zeros(dimension), np.zeros(dimension))


@part
def add_ways_round(
    course: Course,
    mean: Floats,
    constraints: Constraints,
    log_chance: float,
    search: Search,
    swing: Swing,
    forces: Floats,
) -> float:
    """Add the ways round to what `log_survival` left: its `log_chance`, `constraints` and `forces`."""
    if mean.shape[1] != 3 or log_chance > _NEARLY_SURE:
        return log_chance
    pivot = _pivot(course, constraints, forces)
    if pivot < 0 or not _lay_plane(mean, pivot, swing.across):
        return log_chance
    farthest = math.sqrt(2 * (_NEGLIGIBLE - log_chance))
    total = 1.0  # as a multiple of the chance so far
    swing.pull[:] = 0.0
    for number in range(_RAYS):
        angle = 2 * math.pi * number / _RAYS
        for axis in range(3):
            swing.ray[axis] = (
                math.cos(angle) * swing.across[0, axis] + math.sin(angle) * swing.across[1, axis]
            )
        spread = _spread_along(course, pivot, swing.ray)
        if spread <= course.skin:
            continue
        blocked = 0.0
        clear = farthest
        if not _goes_round(course, mean, constraints, pivot, swing.ray, clear / spread, search):
            continue
        for _ in range(_BISECTIONS):
            middle = (blocked + clear) / 2
            if _goes_round(course, mean, constraints, pivot, swing.ray, middle / spread, search):
                clear = middle
            else:
                blocked = middle
        edge = (blocked + clear) / 2
        chance = math.exp(min(-(edge**2) / 2 - log_chance, _LOG_HUGE)) / _RAYS
        total += chance
        mean_swing = edge + 2 / (edge + math.sqrt(edge**2 + 8 / math.pi))  # Mills' ratio, within 6%
        for axis in range(3):
            swing.pull[axis] += chance * mean_swing / spread * swing.ray[axis]
    for axis in range(3):
        forces[pivot, axis] += swing.pull[axis]
        for knot in range(len(forces)):
            forces[knot, axis] /= total
    return log_chance + math.log(total)


@inline
def _pivot(course: Course, constraints: Constraints, forces: Floats) -> int:
    """The knot that a narrow obstacle in a cluster presses hardest, or −1 if there is none."""
    pivot = -1
    hardest = 0.0
    for row in range(constraints.rows[0]):
        obstacle = constraints.obstacle[row]
        knot = constraints.knot[row]
        width = constraints.bound[row] + support(course.shapes, obstacle, constraints.normal[row], -1.0)
        force = dot(forces[knot], forces[knot])
        if not course.isolated[obstacle] and width < NARROW * course.spread[knot] and force > hardest:
            pivot = knot
            hardest = force
    return pivot


@inline
def _lay_plane(mean: Floats, pivot: int, across: Floats) -> bool:
    """Fill `across` with two directions square to the mean path at `pivot`. False if it is at rest there."""
    heading = across[1]
    least = 0
    for axis in range(3):
        heading[axis] = mean[min(pivot + 1, len(mean) - 1), axis] - mean[max(pivot - 1, 0), axis]
        if abs(heading[axis]) < abs(heading[least]):
            least = axis
    if make_unit(heading) == 0:
        return False
    first = across[0]
    for axis in range(3):
        first[axis] = (axis == least) - heading[least] * heading[axis]
    make_unit(first)
    x, y, z = heading[0], heading[1], heading[2]
    across[1, 0] = y * first[2] - z * first[1]
    across[1, 1] = z * first[0] - x * first[2]
    across[1, 2] = x * first[1] - y * first[0]
    return True


@inline
def _spread_along(course: Course, knot: int, direction: Floats) -> float:
    variance = 0.0
    for i in range(3):
        for j in range(3):
            variance += direction[i] * course.covariance[3 * knot + i, 3 * knot + j] * direction[j]
    return math.sqrt(max(variance, 0.0))


@part
def _goes_round(
    course: Course,
    mean: Floats,
    constraints: Constraints,
    pivot: int,
    ray: Floats,
    force: float,
    search: Search,
) -> bool:
    """Whether the path is clear, and behind a wall of the cluster, under a `force` along `ray` at `pivot`."""
    path = search.path
    for knot in range(len(path)):
        for axis in range(3):
            move = 0.0
            for along in range(3):
                move += course.covariance[3 * pivot + along, 3 * knot + axis] * ray[along]
            path[knot, axis] = mean[knot, axis] + force * move
    for row in range(constraints.rows[0]):
        is_wall = constraints.multiplier[row] > 0 and not course.isolated[constraints.obstacle[row]]
        if is_wall and slack(constraints, row, path) < 0:
            return is_clear(course, path, search)
    return False
