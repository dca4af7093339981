"""The chance that a Gaussian bridge stays clear of the obstacles, by expectation propagation.

Each obstacle near the likeliest path becomes one encounter: a linear measure y of the path's clearance, which
must be positive. For an obstacle that the path touches, y is the binding constraints' slack, averaged by
their multipliers, so that the chance has the right limit as the noise vanishes. For one that it passes, y is
the gap where that is fewest standard deviations wide.

The encounters are correlated. Expectation propagation replaces each by a Gaussian factor, its site, that
gives y the right mean and variance when the other sites stand in for the other encounters (the cavity). The
gradient of the log chance in the mean path comes with it, and gives the control.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, part
from kineplan.swarm.checks import Floats
from kineplan.swarm.geometry import core_distance, distance, point_gap, segment_gap, support
from kineplan.swarm.solvers.detours import Course
from kineplan.swarm.solvers.halfspaces import Constraints, add_constraint, coupling, slack

_REACH = 3.5  # An obstacle more standard deviations away than this is left out.
NARROW = 6.0  # Paths pass on all sides of an obstacle that is fewer standard deviations wide than this.
_MAX_SWEEPS = 50
_TOLERANCE = 1e-3
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Encounters(NamedTuple):
    """Room for the encounters of one path, with a row for each."""

    row_of: NDArray[np.int64]  # for each obstacle, its row or −1
    total: Floats  # the sum of its constraints' multipliers
    prior: Floats  # the mean of y on the bridge
    width: Floats  # how far below y = 0 the obstacle's other side lies
    girth: Floats  # half the obstacle's size in the other directions across the path
    mean: Floats  # of y, with the sites
    covariance: Floats
    precision: Floats  # Each site is exp(−precision y²/2 + shift y).
    shift: Floats
    gradient: Floats  # of the log chance in `prior`
    column: Floats


def new_encounters(obstacles: int) -> Encounters:
    """Room for an encounter with each obstacle."""
    total, prior, width, girth, mean, precision, shift, gradient, column = np.zeros((9, obstacles))
    covariance = np.empty((obstacles, obstacles))
    row_of = np.zeros(obstacles, np.int64)
    return Encounters(
        row_of, total, prior, width, girth, mean, covariance, precision, shift, gradient, column
    )


@part
def log_survival(
    course: Course,
    mean: Floats,
    path: Floats,
    constraints: Constraints,
    encounters: Encounters,
    normal: Floats,
    forces: Floats,
) -> float:
    """The log chance, given the likeliest `path` and its constraints. Its gradient is added to `forces`."""
    count = _find_encounters(course, path, constraints, encounters, normal)
    if count == 0:
        return 0.0
    _set_prior(course, mean, constraints, encounters, count)
    log_chance = _propagate(encounters, count, path.shape[1])
    for row in range(constraints.rows[0]):
        force = (
            constraints.multiplier[row] * encounters.gradient[encounters.row_of[constraints.obstacle[row]]]
        )
        for axis in range(len(normal)):
            forces[constraints.knot[row], axis] += force * constraints.normal[row, axis]
    return log_chance


@part
def _find_encounters(
    course: Course, path: Floats, constraints: Constraints, encounters: Encounters, normal: Floats
) -> int:
    """Leave in `constraints` those that make up the encounters, with multipliers that sum to 1 for each."""
    constraints.rows[0] = constraints.binding[0]
    stride = course.skin
    for knot in range(len(path) - 1):
        stride = max(stride, distance(path[knot], path[knot + 1]))
    widest = 0.0
    for spread in course.spread:
        widest = max(widest, spread)
    count = 0
    for obstacle in range(len(course.begin)):
        total = 0.0
        for row in range(constraints.binding[0]):
            if constraints.obstacle[row] == obstacle:
                total += constraints.multiplier[row]
        if total == 0 and _add_near_miss(course, obstacle, path, stride, widest, constraints, normal):
            total = 1.0
        encounters.row_of[obstacle] = count if total > 0 else -1
        if total > 0:
            encounters.total[count] = total
            count += 1
    for row in range(constraints.rows[0]):
        if constraints.multiplier[row] > 0:
            constraints.multiplier[row] /= encounters.total[encounters.row_of[constraints.obstacle[row]]]
    return count


@inline
def _add_near_miss(
    course: Course,
    obstacle: int,
    path: Floats,
    stride: float,
    widest: float,
    constraints: Constraints,
    normal: Floats,
) -> bool:
    """Add the constraints for the riskiest point at which the path passes an obstacle, if it is in reach.

    No segment is longer than `stride`, and no knot's spread is above `widest`.
    """
    shapes = course.shapes
    span = course.span[obstacle]
    least = _REACH
    riskiest = -1
    riskiest_share = 0.0
    segment = course.begin[obstacle]
    while segment < course.end[obstacle]:
        gap = core_distance(shapes, obstacle, path[segment]) - shapes.radius[obstacle]
        if gap - least * widest >= stride:
            segment += int(min((gap - least * widest) / stride, len(path)))
            continue
        if gap - least * max(course.spread[segment], course.spread[segment + span]) >= stride:
            segment += 1
            continue
        end = path[segment + span]
        gap, share = segment_gap(shapes, obstacle, path[segment], end, normal)
        if share == 0:  # The path is moving away, but its spread may grow faster.
            share = 1.0
            gap = core_distance(shapes, obstacle, end) - shapes.radius[obstacle]
        spread = (1 - share) * course.spread[segment] + share * course.spread[segment + span]
        if gap < least * spread and spread > course.skin:
            least = gap / spread
            riskiest = segment
            riskiest_share = share
        segment += 1
    if riskiest < 0 or constraints.rows[0] + 2 > len(constraints.knot):
        return False
    if riskiest_share == 1:
        point_gap(shapes, obstacle, path[riskiest + span], normal)
    else:
        segment_gap(shapes, obstacle, path[riskiest], path[riskiest + span], normal)
    bound = support(shapes, obstacle, normal, 1.0)
    add_constraint(constraints, riskiest, riskiest, obstacle, normal, bound)
    constraints.multiplier[constraints.rows[0] - 1] = 1 - riskiest_share
    add_constraint(constraints, riskiest + span, riskiest, obstacle, normal, bound)
    constraints.multiplier[constraints.rows[0] - 1] = riskiest_share
    return True


@part
def _set_prior(
    course: Course, mean: Floats, constraints: Constraints, encounters: Encounters, count: int
) -> None:
    shapes = course.shapes
    for i in range(count):
        encounters.prior[i] = encounters.width[i] = encounters.precision[i] = encounters.shift[i] = 0.0
        for j in range(count):
            encounters.covariance[i, j] = 0.0
    for a in range(constraints.rows[0]):
        weight = constraints.multiplier[a]
        if weight == 0:
            continue
        obstacle = constraints.obstacle[a]
        i = encounters.row_of[obstacle]
        encounters.prior[i] += weight * slack(constraints, a, mean)
        if course.isolated[obstacle]:
            other_side = support(shapes, obstacle, constraints.normal[a], -1.0)
            encounters.width[i] += weight * (constraints.bound[a] + other_side)
            diagonal = distance(shapes.lower[obstacle], shapes.upper[obstacle])
            encounters.girth[i] = shapes.radius[obstacle] + diagonal / 2
        else:
            encounters.width[i] = encounters.girth[i] = np.inf
        for b in range(constraints.rows[0]):
            if constraints.multiplier[b] > 0:
                j = encounters.row_of[constraints.obstacle[b]]
                covariance = coupling(constraints, a, b, course.covariance)
                encounters.covariance[i, j] += weight * constraints.multiplier[b] * covariance
    for i in range(count):
        encounters.mean[i] = encounters.prior[i]


@part
def _propagate(encounters: Encounters, count: int, dimension: int) -> float:
    """Update the sites in turn until they settle, and return the log chance."""
    mean = encounters.mean
    covariance = encounters.covariance
    log_determinant = 0.0
    log_sites = 0.0
    for _ in range(_MAX_SWEEPS):
        change = 0.0
        log_sites = 0.0
        for i in range(count):
            variance = covariance[i, i]
            cavity_variance = variance / (1 - variance * encounters.precision[i])
            cavity_mean = cavity_variance * (mean[i] / variance - encounters.shift[i])
            spread = math.sqrt(cavity_variance)
            log_chance, slope, shrinkage = _passing(
                cavity_mean / spread, encounters.width[i] / spread, encounters.girth[i] / spread, dimension
            )
            new_mean = cavity_mean + slope * spread
            new_variance = cavity_variance * (1 - shrinkage)
            log_sites += log_chance - math.log(1 - shrinkage) / 2 + slope**2 / 2
            encounters.precision[i] = shrinkage / new_variance
            encounters.shift[i] = encounters.precision[i] * new_mean + slope / spread

            # Give y its new mean and variance. The other encounters follow by regression.
            move = new_mean - mean[i]
            change = max(change, abs(move) / math.sqrt(new_variance), abs(new_variance / variance - 1))
            log_determinant += math.log(variance / new_variance)
            for j in range(count):
                encounters.column[j] = covariance[i, j] / variance
            for j in range(count):
                mean[j] += encounters.column[j] * move
                for k in range(count):
                    covariance[j, k] += (
                        encounters.column[j] * encounters.column[k] * (new_variance - variance)
                    )
        if change < _TOLERANCE or count == 1:
            break
    for i in range(count):
        encounters.gradient[i] = encounters.shift[i] - encounters.precision[i] * mean[i]
        log_sites -= encounters.gradient[i] * (mean[i] - encounters.prior[i]) / 2
    return log_sites - log_determinant / 2


@inline
def _passing(gap: float, width: float, girth: float, dimension: int) -> tuple[float, float, float]:
    """For y ~ N(gap, 1): the log chance of passing, its slope in `gap`, and the share of variance lost.

    A path passes if y > 0, or on the other side, where y < −`width`, or over or under the obstacle. For the
    last, the obstacle counts as a square whose size gives a ball's chance for a path through its centre.
    """
    log_chance = _log_normal_tail(gap)
    if dimension == 1 or width == np.inf or (width > NARROW and gap < -width / 2):
        if gap < -30:  # The asymptotic series, because the exact terms cancel.
            return log_chance, -gap - 1 / gap, 1 - max(1 / gap**2, 1e-6)
        slope = math.exp(-(gap**2) / 2 - _LOG_ROOT_TWO_PI - log_chance)
        return log_chance, slope, slope * (slope + gap)
    far = -width - gap
    log_chance = _log_sum(log_chance, _log_normal_tail(far))
    in_line = 1.0
    if dimension > 2:
        half_side = math.sqrt(max(girth**2 - 2, 0.64 * girth**2))
        in_line = math.erf(half_side / math.sqrt(2)) ** (dimension - 2)
        if in_line < 1 - 1e-12:
            log_chance = _log_sum(log_chance + math.log(in_line), math.log1p(-in_line))
    near_density = in_line * math.exp(-(gap**2) / 2 - _LOG_ROOT_TWO_PI - log_chance)
    far_density = in_line * math.exp(-(far**2) / 2 - _LOG_ROOT_TWO_PI - log_chance)
    if gap < -30 and far_density < 1e-6:
        return log_chance, -gap - 1 / gap, 1 - max(1 / gap**2, 1e-6)
    slope = near_density - far_density
    shrinkage = slope**2 + gap * near_density + far * far_density
    return log_chance, slope, min(max(shrinkage, 0.0), 1 - 1e-6)


@inline
def _log_normal_tail(value: float) -> float:
    """The log chance that a standard normal number is below `value`."""
    if value > -30:
        return math.log(math.erfc(-value / math.sqrt(2)) / 2)
    return -(value**2) / 2 - _LOG_ROOT_TWO_PI - math.log(-value - 1 / value)


@inline
def _log_sum(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))
