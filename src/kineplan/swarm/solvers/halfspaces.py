"""The likeliest path of a Gaussian bridge whose knots must lie in half-spaces.

Each constraint asks that normal · X[knot] ≥ bound. The likeliest path that meets them all is the mean path
plus Σ multiplier × Cov(X, normal · X[knot]), where only the few constraints that bind have a multiplier. They
are found by Lawson and Hanson's active-set method: take in the most violated constraint, solve for the
multipliers of those taken in, and let go of any whose multiplier would turn negative.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline
from kineplan.swarm.checks import Floats
from kineplan.swarm.geometry import dot

_RIDGE = 1e-12  # It lets constraints that repeat each other be solved together.


class Constraints(NamedTuple):
    """Half-spaces, with a row for each."""

    rows: NDArray[np.int64]  # one number: how many are in use
    binding: NDArray[np.int64]  # one number: how many bind. These come first.
    knot: NDArray[np.int64]
    segment: NDArray[np.int64]  # the piece of the path that the constraint keeps off an obstacle
    obstacle: NDArray[np.int64]
    normal: Floats
    bound: Floats
    multiplier: Floats


class Factorisation(NamedTuple):
    """Room to solve for the multipliers."""

    cholesky: Floats
    solution: Floats


def no_constraints(capacity: int, dimension: int) -> Constraints:
    """Room for `capacity` constraints."""
    knot, segment, obstacle = np.zeros((3, capacity), np.int64)
    bound, multiplier = np.zeros((2, capacity))
    normal = np.zeros((capacity, dimension))
    rows, binding = np.zeros((2, 1), np.int64)
    return Constraints(rows, binding, knot, segment, obstacle, normal, bound, multiplier)


@inline
def add_constraint(
    constraints: Constraints, knot: int, segment: int, obstacle: int, normal: Floats, bound: float
) -> None:
    """Append a constraint, if there is room."""
    row = constraints.rows[0]
    if row == len(constraints.knot):
        return
    constraints.rows[0] += 1
    constraints.knot[row] = knot
    constraints.segment[row] = segment
    constraints.obstacle[row] = obstacle
    constraints.bound[row] = bound
    constraints.multiplier[row] = 0.0
    for axis in range(len(normal)):
        constraints.normal[row, axis] = normal[axis]


@inline
def slack(constraints: Constraints, row: int, path: Floats) -> float:
    """How far `path` lies on the allowed side of a constraint."""
    return dot(constraints.normal[row], path[constraints.knot[row]]) - constraints.bound[row]


@inline
def coupling(constraints: Constraints, a: int, b: int, covariance: Floats) -> float:
    """The covariance of the slacks of two constraints."""
    d = constraints.normal.shape[1]
    total = 0.0
    for i in range(d):
        row = covariance[constraints.knot[a] * d + i]
        for j in range(d):
            total += constraints.normal[a, i] * row[constraints.knot[b] * d + j] * constraints.normal[b, j]
    return total


@inline
def solve_constraints(
    constraints: Constraints,
    mean: Floats,
    covariance: Floats,
    tolerance: float,
    room: Factorisation,
    path: Floats,
) -> float:
    """Find the likeliest `path`, and return how far its log density lies below the mean path's.

    The binding constraints of an earlier call are the first guess. The result is infinite if the
    constraints contradict each other by more than `tolerance`.
    """
    for _ in range(4 * len(room.solution)):
        if not _solve_binding(constraints, mean, covariance, room):
            break
        _move_path(constraints, mean, covariance, path)
        worst = -1
        violation = tolerance
        for row in range(constraints.rows[0]):
            if -slack(constraints, row, path) > violation:
                violation = -slack(constraints, row, path)
                worst = row
        binding = constraints.binding[0]
        if worst < 0:
            cost = 0.0
            for row in range(binding):
                cost -= constraints.multiplier[row] * slack(constraints, row, mean) / 2
            return cost
        if worst < binding or binding == len(room.solution):
            break
        _swap(constraints, worst, binding)
        constraints.binding[0] += 1
    return np.inf


@inline
def _solve_binding(constraints: Constraints, mean: Floats, covariance: Floats, room: Factorisation) -> bool:
    """Give the binding constraints no slack, letting go of those that would pull. False if that cannot be."""
    factor = room.cholesky
    solution = room.solution
    multiplier = constraints.multiplier
    while True:
        binding = constraints.binding[0]
        for i in range(binding):
            for j in range(i + 1):
                entry = coupling(constraints, i, j, covariance) * (1 + _RIDGE * (i == j))
                for k in range(j):
                    entry -= factor[i, k] * factor[j, k]
                if i == j and not entry > 0:
                    return False
                factor[i, j] = math.sqrt(entry) if i == j else entry / factor[j, j]
            rest = -slack(constraints, i, mean)
            for k in range(i):
                rest -= factor[i, k] * solution[k]
            solution[i] = rest / factor[i, i]
        for i in range(binding - 1, -1, -1):
            for k in range(i + 1, binding):
                solution[i] -= factor[k, i] * solution[k]
            solution[i] /= factor[i, i]

        # Go from the old multipliers towards the new ones, until the first of them reaches zero.
        share = 1.0
        leaving = -1
        for i in range(binding):
            if solution[i] < 0 and multiplier[i] <= share * (multiplier[i] - solution[i]):
                share = multiplier[i] / (multiplier[i] - solution[i])
                leaving = i
        for i in range(binding):
            multiplier[i] = max(multiplier[i] + share * (solution[i] - multiplier[i]), 0.0)
        if leaving < 0:
            return True
        multiplier[leaving] = 0.0
        _swap(constraints, leaving, binding - 1)
        constraints.binding[0] -= 1


@inline
def _move_path(constraints: Constraints, mean: Floats, covariance: Floats, path: Floats) -> None:
    d = mean.shape[1]
    flat_mean = mean.reshape(-1)
    flat_path = path.reshape(-1)
    for i in range(len(flat_path)):
        flat_path[i] = flat_mean[i]
    for row in range(constraints.binding[0]):
        for axis in range(d):
            force = constraints.multiplier[row] * constraints.normal[row, axis]
            response = covariance[constraints.knot[row] * d + axis]
            for i in range(len(flat_path)):
                flat_path[i] += force * response[i]


@inline
def _exchange(values: np.ndarray, a: int, b: int) -> None:
    values[a], values[b] = values[b], values[a]


@inline
def _swap(constraints: Constraints, a: int, b: int) -> None:
    _exchange(constraints.knot, a, b)
    _exchange(constraints.segment, a, b)
    _exchange(constraints.obstacle, a, b)
    _exchange(constraints.bound, a, b)
    _exchange(constraints.multiplier, a, b)
    for axis in range(constraints.normal.shape[1]):
        _exchange(constraints.normal[:, axis], a, b)
