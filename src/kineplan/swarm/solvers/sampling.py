"""Any drift and state cost in any dimension: Z by importance sampling round good paths.

Paths come from `guided`. A shift of their noise makes them follow a good path, and is moved towards the paths
that carry the weight. The first shift is none at all. If few paths count, the next is that of the likeliest
route round the solid obstacles. If still few do, the agent's own noise is too weak to find the way. The
search then explores with smooth noise as wide as the scene, which it narrows step by step.

A shift favours one way and starves the others, and the effective sample size cannot tell what was never
drawn. So no shift is trusted alone. Z comes from a fresh draw with each of them and with none, weighted as
one mixture (multiple importance sampling). That is unbiased, and about as good as the best of its parts.

The control is the linear one, plus the weighted mean of the first step's noise. Each path has a mirror image
that differs only in the sign of that noise, so most of the error in the mean cancels.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from kineplan.compiled import kernel
from kineplan.errors import InputError
from kineplan.swarm import checks
from kineplan.swarm.checks import Floats
from kineplan.swarm.obstacles import Obstacle
from kineplan.swarm.solvers.gaussian import Gaussian, Options
from kineplan.swarm.solvers.guided import GuidedPaths
from kineplan.swarm.solvers.path_costs import tabulate
from kineplan.swarm.solvers.routes import Routes, RouteSolver, fits_routes

Weigh = Callable[[Floats], Floats]  # from noise (steps, state, paths) to log weights

_ROUNDS = 5
_BLOCKS = 8  # A move of the shift is constant over each of this many stretches of time.
_FEW = 0.02  # Exploration starts when the effective sample size is under this share of the paths.
_MODES = 8  # Exploration varies this many of the slowest cosines in each coordinate's noise.
_EXPLORING_ROUNDS = 60
_LEARNING_RATE = 0.6
_SETTLED = 1e-3  # Exploration ends when the best paths' costs differ by less than this share.
_WIDENINGS = 3  # how often exploration doubles its width when no path gets through
_FEWEST_EXPLORERS = 400


@dataclass(frozen=True)
class Sampling:
    """Solve by drawing `paths` paths at a time, in a few rounds for each agent and target at each call.

    steps: the steps in time over the whole horizon, by default as many as the problem has.
    seed: of the draws, which also depend on the time and on nothing else.
    """

    paths: int = 500
    steps: int | None = None
    seed: int = 0


class _Estimate(NamedTuple):
    log_ratio: float  # log(Z / the linear part's Z): −inf if no path was found
    first_noise: Floats  # its weighted mean
    effective: float


class _Trial(NamedTuple):
    shift: Floats
    estimate: _Estimate  # The best of several is partly luck, and too high on average.


class PathSampler:
    """A `Solver` whose draws depend on the seed and the time alone, so a call can be repeated.

    linear: the agent's closed form.
    sampling: the settings.
    starts: the positions at which such agents start.
    steps: the problem's control steps.
    """

    name = "sampling"

    def __init__(self, linear: Gaussian, sampling: Sampling, starts: Floats, steps: int) -> None:
        self._linear = linear
        self._agent = linear.agent
        self._paths = checks.whole(sampling.paths, "paths", 1, 10_000_000)
        steps = checks.whole(
            steps if sampling.steps is None else sampling.steps, "steps", 1, checks.MAX_STEPS
        )
        if (size := 2 * self._paths * steps * self._agent.state_size) > checks.MAX_STORED:
            raise InputError(
                f"The paths need {size:,} numbers, and the limit is {checks.MAX_STORED:,}. Use fewer."
            )
        self._step = linear.horizon / steps
        self._seed = checks.whole(sampling.seed, "seed", 0, 2**63)
        has_solids = any(each.is_solid for each in self._agent.terrain.obstacles)
        self._routes = RouteSolver(linear, Routes(), starts) if has_solids else None

    def __call__(self, states: Floats, time: float) -> Options:
        log_z, controls, _ = self._linear(states, time)
        effective = np.full(log_z.shape, float(self._paths))
        if time >= self._linear.horizon:
            return Options(log_z, controls, effective)
        agent = self._agent
        times = agent.terrain.timeline(time, self._linear.horizon, self._step)
        paths = GuidedPaths(self._linear, times)
        by_route, forces = self._guide(states, times)
        spread = math.sqrt(self._linear.forecast(time).covariance[0, 0])
        for pair in np.ndindex(log_z.shape):
            state = states[pair[0]]
            goal = self._linear.goals[pair[1]]
            if by_route[pair] == -np.inf:
                log_z[pair] = -np.inf
                effective[pair] = 0.0
                continue
            obstacles = tabulate(self._obstacles_from(state, time), times, agent.dimension)
            weigh = partial(paths.log_weights, state, goal, obstacles)
            rng = np.random.default_rng([self._seed, int(np.float64(time).view(np.uint64))])
            width = max(math.dist(agent.position(state), goal[: agent.dimension]) / spread, 2.0)
            route = paths.shift_for(forces[pair])
            estimate = _estimate(weigh, route, self._paths, width, rng, is_likeliest=fits_routes(agent))
            log_z[pair] += estimate.log_ratio
            controls[pair] += paths.extra_control(state, estimate.first_noise)
            effective[pair] = estimate.effective
        return Options(log_z, controls, effective)

    def _guide(self, states: Floats, times: Floats) -> tuple[Floats, Floats]:
        """The likeliest routes' log chances, and their forces at each of `times`."""
        shape = len(states), len(self._linear.goals)
        forces = np.zeros((*shape, len(times), self._agent.dimension))
        if self._routes is None:
            return np.zeros(shape), forces
        is_knot = np.isin(times, self._agent.terrain.changes)
        is_knot[np.linspace(0, len(times) - 1, self._routes.segments + 1).round().astype(int)] = True
        detours = self._routes.detours(states, times[is_knot])
        forces[:, :, is_knot] = detours.forces
        return detours.log_survival, forces

    def _obstacles_from(self, state: Floats, time: float) -> list[Obstacle]:
        """The obstacles for paths from `state`, less the clearance or the solid that it has strayed into."""
        position = self._agent.position(state)
        kept = []
        for sizes in zip(self._agent.avoided.obstacles, self._agent.terrain.obstacles, strict=True):
            may_hold = sizes[0].is_solid and sizes[0].first <= time < sizes[0].last
            kept += [each for each in sizes if not (may_hold and each.contains(position))][:1]
        return kept


def _estimate(
    weigh: Weigh, route: Floats, paths: int, width: float, rng: np.random.Generator, *, is_likeliest: bool
) -> _Estimate:
    """Find good shifts, and sample from their mixture.

    route: the shift that follows the likeliest route round the solid obstacles.
    width: the size of the scene, in standard deviations of the noise.
    is_likeliest: whether the agent has only solid obstacles, so that no path is likelier than the route.
    """
    unshifted = np.zeros_like(route)
    trials = [_adapt(weigh, unshifted, paths, rng)]
    if trials[0].estimate.effective > paths / 2:
        return trials[0].estimate
    if route.any():
        trials.append(_adapt(weigh, route, paths, rng))
    most = max(each.estimate.effective for each in trials)
    are_few = most < max(_FEW * paths, 2)
    lone = _Estimate(-np.inf, unshifted[0], 0.0)
    if are_few and not (is_likeliest and most > 0):
        found, log_density = _explore(weigh, trials[-1].shift, max(2 * paths, _FEWEST_EXPLORERS), width, rng)
        if log_density > -np.inf:
            trials.append(_adapt(weigh, found, paths, rng))
            if trials[-1].estimate.effective == 0:  # Its neighbours are not clear, so it counts as one path.
                lone = _Estimate(log_density - math.log(2 * paths), found[0], 1.0)

    # A shift that rests on few paths is little to go by, so unshifted paths then get a larger share.
    shifts = [unshifted] * (_ROUNDS if are_few else 1)
    shifts += [each.shift for each in trials if each.estimate.effective > 0]
    estimate = _sample_mixture(weigh, shifts, paths, rng)
    if estimate.effective == 0:  # Bad luck in the last draw must not cut off a target that a trial reached.
        estimate = _highest(each.estimate for each in trials)
    return _highest([estimate, lone])


def _highest(estimates: Iterable[_Estimate]) -> _Estimate:
    return max(estimates, key=lambda each: each.log_ratio)


def _adapt(weigh: Weigh, shift: Floats, paths: int, rng: np.random.Generator) -> _Trial:
    """Move a shift until many paths count, and return the round in which most did."""
    trials = []
    for _ in range(_ROUNDS):
        noise, log_weights = _draw(weigh, shift, [shift], paths, rng)
        estimate = _summarise(noise[0], log_weights)
        trials.append(_Trial(shift, estimate))
        if estimate.effective == 0 or estimate.effective > paths / 2:
            break
        shift = shift + _shift_towards(noise, shift, log_weights)
    return max(trials, key=lambda each: each.estimate.effective)


def _sample_mixture(weigh: Weigh, shifts: list[Floats], paths: int, rng: np.random.Generator) -> _Estimate:
    """The estimate from `paths` fresh paths with each shift."""
    first_noises = []
    all_log_weights = []
    for shift in shifts:
        noise, log_weights = _draw(weigh, shift, shifts, paths, rng)
        first_noises.append(noise[0].copy())  # A view would keep the whole draw in memory.
        all_log_weights.append(log_weights)
    return _summarise(np.concatenate(first_noises, axis=1), np.concatenate(all_log_weights))


def _draw(
    weigh: Weigh, shift: Floats, mixture: list[Floats], paths: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The shifted noise of `paths` paths, each followed by its mirror image, and their log weights.

    The weights are those of a draw from the even `mixture` of shifts, of which `shift` is one.
    """
    noise = np.empty((*shift.shape, 2 * paths))
    _fill_noise(rng, shift, noise)
    shifts = np.reshape(mixture, (len(mixture), -1))
    log_densities = shifts @ noise.reshape(shift.size, -1) - (shifts**2).sum(1, keepdims=True) / 2
    top = log_densities.max(0)
    return noise, weigh(noise) - top - np.log(np.exp(log_densities - top).mean(0))


@kernel
def _fill_noise(rng: np.random.Generator, shift: Floats, noise: Floats) -> None:
    for step in range(len(shift)):
        mirror = -1.0 if step == 0 else 1.0
        for path in range(0, noise.shape[2], 2):
            for axis in range(shift.shape[1]):
                draw = rng.standard_normal()
                noise[step, axis, path] = shift[step, axis] + draw
                noise[step, axis, path + 1] = shift[step, axis] + mirror * draw


def _summarise(first_noise: Floats, log_weights: Floats) -> _Estimate:
    """The estimate from paths with these log weights, whose `first_noise` is (state, paths)."""
    if (top := log_weights.max()) == -np.inf:
        return _Estimate(-np.inf, np.zeros(len(first_noise)), 0.0)
    weights = np.exp(log_weights - top)
    mean_noise = first_noise @ weights / weights.sum()
    return _Estimate(top + np.log(weights.mean()), mean_noise, _effective(log_weights))


def _explore(
    weigh: Weigh, centre: Floats, paths: int, width: float, rng: np.random.Generator
) -> tuple[Floats, float]:
    """The noise of the likeliest smooth path that is found, and its log density times weight.

    This is the cross-entropy method, on the weights of slow cosines. It starts at `width` times the agent's
    own noise. The best paths of each round give the centre of the next, and draw its covariance towards
    theirs.
    """
    steps, size = centre.shape
    cosines = np.cos(np.pi * np.outer(np.arange(steps) + 0.5, np.arange(min(_MODES, steps))) / steps)
    cosines /= np.linalg.norm(cosines, axis=0)
    covariance = np.diag(width**2 / np.repeat(1.0 + np.arange(cosines.shape[1]), size) ** 2)
    best = centre
    highest = -np.inf
    for round_ in range(_EXPLORING_ROUNDS):
        weights = rng.standard_normal((paths, len(covariance))) @ np.linalg.cholesky(covariance).T
        noise = (cosines @ weights.T.reshape(-1, size * paths)).reshape(steps, size, paths)
        noise += centre[..., None]
        log_densities = weigh(noise) - np.einsum("skp,skp->p", noise, noise) / 2
        elite = np.argsort(-log_densities)[: min(paths // 10, np.isfinite(log_densities).sum())]
        if not len(elite):
            if round_ >= _WIDENINGS:
                break
            covariance *= 4
            continue
        if log_densities[elite[0]] > highest:
            best = noise[..., elite[0]]
            highest = log_densities[elite[0]]
        if len(elite) > 1 and highest - log_densities[elite[-1]] < max(1.0, _SETTLED * abs(highest)):
            break
        centre = noise[..., elite].mean(2)
        covariance += _LEARNING_RATE * (weights[elite].T @ weights[elite] / len(elite) - covariance)
    return best, highest


def _shift_towards(noise: Floats, shift: Floats, log_weights: Floats) -> Floats:
    """The mean noise beyond `shift` in each block of steps, by weights flattened so that many paths count."""
    while _effective(log_weights) < np.isfinite(log_weights).sum() / 20:
        log_weights = log_weights / 2
    weights = np.exp(log_weights - log_weights.max())
    blocks = np.array_split(noise @ weights / weights.sum() - shift, min(_BLOCKS, len(noise)))
    return np.concatenate([np.broadcast_to(block.mean(0), block.shape) for block in blocks])


def _effective(log_weights: Floats) -> float:
    """The effective sample size, in which a path and its mirror image count as one."""
    if (top := log_weights.max()) == -np.inf:
        return 0.0
    pairs = np.exp(log_weights - top).reshape(-1, 2).sum(1)
    return float(pairs.sum() ** 2 / (pairs @ pairs))
