"""Any drift and state cost in any dimension: Z as an average over guided paths.

Paths are drawn from the optimal process of the agent's linear part, so their weights only have to carry the
rest of b and V. If few paths carry the weight, the noise is shifted towards theirs and the draw is repeated.
The control is the linear one, plus the weighted mean of the first step's noise. Each path has a twin that
differs only in the sign of that noise, so most of the error in the mean cancels.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kineplan.errors import InputError
from kineplan.swarm import checks
from kineplan.swarm.agents import Transition, square_root
from kineplan.swarm.checks import Floats
from kineplan.swarm.solvers.gaussian import Forecast, Gaussian, Options

_ROUNDS = 5
_LOG_ALL_LOST = -1e3
_BLOCKS = 8  # The shift of the noise is constant over each of this many stretches of time.


@dataclass(frozen=True)
class Sampling:
    """Solve by drawing `paths` paths for each agent and target at each call.

    steps: the steps in time over the whole horizon, by default as many as the problem has.
    """

    paths: int = 500
    steps: int | None = None
    seed: int = 0


class _Step(NamedTuple):
    """One step of the linear part's optimal process."""

    first: float
    last: float
    natural: Transition
    ahead: Forecast  # from the end of the step
    precision: Floats  # S⁻¹ at its start
    pull: Floats  # from the miss r to the mean move
    spread: Floats  # a root of the move's covariance


class PathSampler:
    """A `Solver` whose draws depend on the seed and the time alone, so a call can be repeated."""

    name = "sampling"

    def __init__(self, linear: Gaussian, sampling: Sampling, steps: int) -> None:
        self._linear, self._agent = linear, linear.agent
        self._paths = checks.whole(sampling.paths, "paths", 1, 10_000_000)
        steps = checks.whole(
            steps if sampling.steps is None else sampling.steps, "steps", 1, checks.MAX_STEPS
        )
        if (size := 2 * self._paths * steps * self._agent.state_size) > checks.MAX_STORED:
            raise InputError(
                f"The paths need {size:,} numbers, and the limit is {checks.MAX_STORED:,}. Use fewer."
            )
        self._step, self._seed = linear.horizon / steps, checks.whole(sampling.seed, "seed", 0, 2**63)

    def __call__(self, states: Floats, time: float) -> Options:
        log_z, controls, _ = self._linear(states, time)
        effective = np.full(log_z.shape, float(self._paths))
        if time >= self._linear.horizon:
            return Options(log_z, controls, effective)
        agent = self._agent
        times = agent.terrain.timeline(time, self._linear.horizon, self._step)
        steps = [self._prepare(first, last) for first, last in pairwise(times)]
        flow, _, covariance = steps[0].natural
        to_control = (
            agent.noise @ agent.control_matrix.T @ flow.T @ np.linalg.pinv(covariance) @ steps[0].spread
        )
        for state, target in np.ndindex(log_z.shape):
            goal, pair = self._linear.goals[target], (state, target)
            log_ratio, first_noise, effective[pair] = self._estimate(states[state], goal, steps)
            log_z[pair] += log_ratio
            # The guide knows of b for this step, and the closed form does not.
            miss = steps[0].ahead.reach @ steps[0].natural.response @ agent.push(states[state], time)
            gain = agent.noise @ agent.control_matrix.T @ (steps[0].ahead.reach @ flow).T @ steps[0].precision
            controls[pair] += to_control @ first_noise - gain @ miss
        return Options(log_z, controls, effective)

    def _prepare(self, first: float, last: float) -> _Step:
        natural, ahead = self._agent.transition(last - first), self._linear.forecast(last)
        cross = natural.covariance @ ahead.reach.T
        precision: np.ndarray = np.linalg.inv(ahead.reach @ cross + ahead.covariance)
        pull = cross @ precision
        return _Step(
            first, last, natural, ahead, precision, pull, square_root(natural.covariance - pull @ cross.T)
        )

    def _estimate(self, state: Floats, goal: Floats, steps: list[_Step]) -> tuple[float, Floats, float]:
        """log(Z / the linear part's Z), the weighted mean of the first noise, and the effective paths."""
        rng = np.random.default_rng([self._seed, int(np.float64(steps[0].first).view(np.uint64))])

        def draw(shift: Floats) -> tuple[Floats, Floats]:
            noise = np.tile(rng.standard_normal((len(steps), self._paths, len(state))), (1, 2, 1))
            noise[0, self._paths :] *= -1
            log_weights = self._log_weights(state, goal, steps, noise + shift[:, None])
            return noise, log_weights - np.einsum("spk,sk->p", noise, shift) - (shift**2).sum() / 2

        shift = best = np.zeros((len(steps), len(state)))
        most = 0.0
        for _ in range(_ROUNDS):
            noise, log_weights = draw(shift)
            if (effective := _effective(log_weights)) > self._paths / 2:
                break
            if effective > most:
                best, most = shift, effective
            if effective:
                shift = shift + _shift_towards(noise, log_weights)
        else:  # The best round was partly luck, so keeping its paths would bias Z upwards.
            shift = best
            noise, log_weights = draw(shift)
        if (top := log_weights.max()) == -np.inf:  # With every path lost, only the linear control is left.
            return _LOG_ALL_LOST, np.zeros(len(state)), 0.0
        weights = np.exp(log_weights - top)
        first_noise = shift[0] + weights @ noise[0] / weights.sum()
        return top + np.log(weights.mean()), first_noise, _effective(log_weights)

    def _log_weights(self, state: Floats, goal: Floats, steps: list[_Step], noise: Floats) -> Floats:
        agent = self._agent
        states = np.tile(state, (noise.shape[1], 1))
        cost, log_weights = np.zeros((2, len(states)))
        for step, draw in zip(steps, noise, strict=True):
            flow, response, _ = step.natural
            mean = states @ flow.T + response @ agent.constant_drift
            miss = goal - step.ahead.offset - mean @ step.ahead.reach.T
            if agent.has_functions:
                pushed = agent.push(states, step.first) @ response.T
                closer = pushed @ step.ahead.reach.T
                log_weights += np.einsum("pi,pi->p", closer @ step.precision, miss - closer / 2)
                mean, miss = mean + pushed, miss - closer
            after = mean + miss @ step.pull.T + draw @ step.spread.T
            running, hit = agent.running_cost(states, after, step.first, step.last, agent.avoided)
            cost += np.where(hit, np.inf, running)
            states = after
        return log_weights - cost / agent.temperature


def _shift_towards(noise: Floats, log_weights: Floats) -> Floats:
    """The weighted mean noise in each block of steps, with weights flattened so that many paths count."""
    while _effective(log_weights) < np.isfinite(log_weights).sum() / 20:
        log_weights = log_weights / 2
    weights = np.exp(log_weights - log_weights.max())
    blocks = np.array_split(weights @ noise / weights.sum(), min(_BLOCKS, len(noise)))
    return np.concatenate([np.broadcast_to(block.mean(0), block.shape) for block in blocks])


def _effective(log_weights: Floats) -> float:
    """The effective sample size, in which twins count as one path."""
    if (top := log_weights.max()) == -np.inf:
        return 0.0
    pairs = np.exp(log_weights - top).reshape(2, -1).sum(0)
    return float(pairs.sum() ** 2 / (pairs @ pairs))
