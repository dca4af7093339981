"""Any drift and state cost in one to three dimensions: log Z and u on a grid, solved once for each target.

The grid is laid in coordinates where the noise is 1 in every direction, so a step splits into one pass along
each axis. The last step before the horizon is in closed form, which serves targets of any stiffness.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError, TooLargeError
from kineplan.progress import progress_bar
from kineplan.swarm import checks
from kineplan.swarm.agents import Agent
from kineplan.swarm.checks import Floats
from kineplan.swarm.solvers.diffusion import diffuse
from kineplan.swarm.solvers.gaussian import Gaussian, Options

_CELLS = {1: 1024, 2: 96, 3: 32}
_MAX_CELLS = 10_000
_FEWEST_STEPS = 25


@dataclass(frozen=True)
class Grid:
    """Solve on a grid from the corner `lower` to `upper`. Its edge acts as a wall, so leave room.

    cells: the fewest along the longest side. There are more if the noise or a thin obstacle needs them.
    steps: the steps in time, by default as many as the problem has, or fewer if that would not fit.

    Without either, a grid that would still be too large hands over to another solver.
    """

    lower: ArrayLike | None = None
    upper: ArrayLike | None = None
    cells: int | None = None
    steps: int | None = None


def fits_grid(agent: Agent) -> bool:
    """Whether the agent's state is a position of up to three coordinates, each under direct control."""
    eye = np.eye(agent.dimension)
    return len(eye) <= 3 and all(np.array_equal(m, eye) for m in (agent.control_matrix, agent.output_matrix))


class Layout(NamedTuple):
    """A grid's times and cells, in coordinates where the noise is 1."""

    times: Floats
    shape: tuple[int, ...]
    lower: Floats
    sides: Floats
    size: int  # the numbers that the solution holds
    is_refined: bool  # whether the noise or an obstacle needs more cells than were asked for


def lay_grid(linear: Gaussian, grid: Grid, starts: Floats, steps: int, room: int) -> Layout:
    """A grid that encloses `starts` and holds at most `room` numbers, or else a `TooLargeError`.

    It has the problem's `steps`, unless `grid` gives its own. The problem's give way to fit.
    """
    agent = linear.agent
    if not fits_grid(agent):
        raise InputError(
            "A grid needs a state that is a position of one to three coordinates, each under direct "
            "control. Use routes or sampling for other agents."
        )
    colour = np.linalg.cholesky(agent.noise)
    corners = np.array(list(product(*_bounds(linear, grid, starts).T))) @ np.linalg.inv(colour).T
    sides = np.ptp(corners, axis=0)
    fewest = checks.whole(_CELLS[len(sides)] if grid.cells is None else grid.cells, "cells", 2, _MAX_CELLS)
    steps = checks.whole(steps if grid.steps is None else grid.steps, "steps", 1, checks.MAX_STEPS)
    thinnest = min(((each.upper - each.lower).min() for each in agent.avoided.obstacles), default=np.inf)
    while True:
        times = agent.avoided.timeline(0.0, linear.horizon, linear.horizon / steps)
        spacing, cause = min(
            (sides.max() / fewest, "Ask for fewer cells or steps."),
            (math.sqrt(np.diff(times).min()), "Cells must be finer than one step's noise."),
            (thinnest / 2 / np.linalg.norm(colour, 2), "Cells must be finer than each obstacle."),
        )
        shape = tuple(max(2, math.ceil(side / spacing - 1e-9)) for side in sides)
        size = math.prod(shape) * (len(times) - 1) * len(linear.goals) * (1 + len(shape))
        if size <= room and max(shape) <= _MAX_CELLS:
            return Layout(times, shape, corners.min(0), sides, size, max(shape) > fewest)
        if grid.steps is not None or steps <= _FEWEST_STEPS:
            raise TooLargeError(
                f"The grid needs {' × '.join(map(str, shape))} cells and {size:,} numbers; the limits "
                f"are {_MAX_CELLS:,} cells a side and {room:,} numbers. {cause} "
                "Give a smaller grid, or leave out its cells and steps so that another solver can take over."
            )
        steps = max(steps // 2, _FEWEST_STEPS)


class GridSolver:
    """A `Solver` that interpolates between the cells of `layout`. `linear` is the agent's closed form."""

    name = "grid"

    def __init__(self, linear: Gaussian, layout: Layout) -> None:
        self._linear = linear
        self._agent = linear.agent
        self._colour = np.linalg.cholesky(linear.agent.noise)
        self._whiten = np.linalg.inv(self._colour)
        self._times = layout.times
        self._shape = layout.shape
        self._spacing = layout.sides / layout.shape
        self._origin = layout.lower + self._spacing / 2
        self._cell = self._colour * self._spacing  # a move in cells, as a move of the state
        self._corners = np.array(list(product((0, 1), repeat=len(layout.shape))))[:, None]
        self._table = self._solve()

    def __call__(self, states: Floats, time: float) -> Options:
        step = int(np.searchsorted(self._times, time + 1e-12 * self._times[-1], "right")) - 1
        if step >= len(self._table) - 1:
            return self._last_step(states, time, has_strayed=True)
        first, last = self._times[step : step + 2]
        later = 0.0 if last in self._agent.terrain.changes else (time - first) / (last - first)
        place = (states @ self._whiten.T - self._origin) / self._spacing
        inside = np.clip(place, 0, np.subtract(self._shape, 1))
        below = np.minimum(inside.astype(int), np.subtract(self._shape, 2))
        weights = np.where(self._corners, inside - below, 1 - inside + below).prod(2)
        cells = np.ravel_multi_index(tuple(np.moveaxis(below + self._corners, 2, 0)), self._shape)
        around = self._table[step, cells]
        if later > 1e-9:
            around = np.concatenate([around, self._table[step + 1, cells]])
            weights = np.concatenate([(1 - later) * weights, later * weights])
        values = _interpolate(weights, around)
        back_inside = (inside - place) @ self._cell.T / (last - first)
        return Options(values[..., 0], values[..., 1:] + back_inside[:, None])

    def _solve(self) -> np.ndarray:
        """For each time but the last, each cell and each target: log Z, then u."""
        agent = self._agent
        k = len(self._shape)
        m = len(self._linear.goals)
        index = np.indices(self._shape).reshape(k, -1).T
        points = (self._origin + index * self._spacing) @ self._colour.T
        table = np.empty((len(self._times) - 1, len(points), m, 1 + k), np.float32)
        values = np.zeros((m, len(points), 1 + k))
        values[..., 0] = self._last_step(points, self._times[-2]).log_z.T
        to_cells = np.linalg.inv(self._cell)
        solid = np.zeros(len(points), bool)
        nearest = np.arange(len(points))
        with progress_bar("Solving the grid", len(table)) as advance:
            for step in range(len(table) - 1, -1, -1):
                first, last = self._times[step : step + 2]
                if step < len(table) - 1:
                    values[..., 0] += self._log_survival(points, last)
                    rate = self._cost_rate(points, (first + last) / 2)
                    hazard = (rate * (last - first) / (k * agent.temperature)).reshape(self._shape)
                    shift = self._drift_move(points, first, last) @ to_cells.T
                    for axis in range(k)[:: 1 if step % 2 else -1]:
                        spread = math.sqrt(last - first) / self._spacing[axis]
                        diffuse(values.reshape(m, *self._shape, -1), axis, shift[:, axis], hazard, spread)
                    if not np.array_equal(solid, solid := np.isinf(rate)):
                        nearest = _nearest_free(solid.reshape(self._shape))
                    # A solid cell stands for the nearest free one, and steers there.
                    near = values[:, nearest].transpose(1, 0, 2)
                    moves = (
                        np.where(near[..., :1] > -np.inf, near[..., 1:], 0)
                        + (index[nearest] - index)[:, None]
                    )
                    log_z = near[..., 0]
                    controls = moves @ self._cell.T / (last - first)
                else:
                    log_z, controls, _ = self._last_step(points, first)
                table[step, ..., 0] = log_z
                table[step, ..., 1:] = controls
                advance(1)
        return table

    def _cost_rate(self, points: Floats, time: float) -> Floats:
        rate = self._agent.state_cost(points, time).copy()
        for each in self._agent.avoided.standing(time):
            rate[each.contains(points)] += each.cost
        return rate

    def _drift_move(self, points: Floats, first: float, last: float) -> Floats:
        """The drift's move over one step, by the midpoint rule."""
        agent = self._agent
        move = np.zeros(points.shape)
        for time in (first, (first + last) / 2):
            at = points + move / 2
            move = (at @ agent.drift_matrix.T + agent.constant_drift + agent.push(at, time)) * (last - first)
        return move

    def _log_survival(self, points: Floats, time: float) -> Floats | float:
        """The log chance of passing the obstacles of one instant, averaged over each cell's diagonal."""
        if not (walls := self._agent.avoided.instant(time)):
            return 0.0
        survival = np.zeros(len(points))
        for along in np.linspace(-15 / 32, 15 / 32, 16):
            toll = sum(
                np.where(each.contains(points + along * self._cell.sum(1)), each.cost, 0) for each in walls
            )
            survival += np.exp(-toll / self._agent.temperature) / 16
        return np.log(survival, out=np.full(len(points), -np.inf), where=survival > 0)

    def _last_step(self, states: Floats, time: float, *, has_strayed: bool = False) -> Options:
        """The closed form with b and V held still. Where that leads through a wall, the agent stays put.

        Noise may have taken a real agent, unlike a cell, into its clearance or where V is infinite. One that
        `has_strayed` like this is not cut off for it.
        """
        agent = self._agent
        horizon = self._linear.horizon
        if (left := horizon - time) <= 0:
            return self._linear(states, horizon)
        log_z, controls, _ = self._linear(states + left * agent.push(states, time), time)
        starts = np.broadcast_to(states[:, None], controls.shape)
        toll, hit = agent.avoided.passage(starts, starts + left * controls, time, horizon)
        rate = agent.state_cost(states, time)
        if has_strayed:
            rate = np.where(np.isinf(rate), 0.0, rate)
            hit &= ~agent.avoided.passage(starts, starts, time, horizon)[1]
        log_z -= (toll + left * rate[:, None]) / agent.temperature
        if hit.any():
            log_z[hit] = -np.inf if self._linear.is_hard else self._linear(states, horizon).log_z[hit]
            controls[hit] = 0.0
        return Options(log_z, controls)


def _interpolate(weights: Floats, around: np.ndarray) -> Floats:
    """Average (corners, states, targets, values) over those corners from which the target can be reached."""
    if (reachable := around[..., 0] > -np.inf).all():
        return np.einsum("cs,csmv->smv", weights, around)
    shares = weights[..., None] * reachable
    total = shares.sum(0)
    values = np.einsum("csm,csmv->smv", shares, np.where(reachable[..., None], around, 0))
    values /= np.where(total > 0, total, 1.0)[..., None]
    values[total == 0, 0] = -np.inf
    return values


def _bounds(linear: Gaussian, grid: Grid, starts: Floats) -> Floats:
    """The lower and upper corner: as given, or around the starts, targets and obstacles."""
    agent = linear.agent
    places = np.concatenate([starts, linear.goals])
    if grid.lower is None and grid.upper is None:
        if agent.has_functions or agent.drift_matrix.any():
            raise InputError(
                "With a drift that varies or a state cost, say where the agents can go: give the solver "
                "Grid(lower, upper), or Sampling()."
            )
        edges = [corner for each in agent.avoided.obstacles for corner in (each.lower, each.upper)]
        seen = np.ma.masked_invalid([*places, *(starts + linear.horizon * agent.constant_drift), *edges])
        margin = 4 * np.sqrt(np.diag(agent.noise) * linear.horizon)
        return np.array([seen.min(0) - margin, seen.max(0) + margin])
    lower, upper = (checks.vector(getattr(grid, name), name, agent.dimension) for name in ("lower", "upper"))
    if (outside := ((places <= lower) | (places >= upper)).any(1)).any():
        raise InputError(
            f"The grid must enclose every start and target, and {places[outside][0].tolist()} is outside."
        )
    return np.array([lower, upper])


def _nearest_free(solid: np.ndarray) -> np.ndarray:
    """For each cell, the flat index of the nearest one that is not solid."""
    from scipy.ndimage import distance_transform_edt

    if solid.all():
        return np.arange(solid.size)
    nearest = distance_transform_edt(solid, return_distances=False, return_indices=True)
    return np.ravel_multi_index(tuple(nearest), solid.shape).ravel()
