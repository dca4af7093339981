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

_ROUNDS = 6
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
        rng = np.random.default_rng([self._seed, int(np.float64(abs(time)).view(np.uint64))])
        noise = rng.standard_normal((len(steps), self._paths, agent.state_size))
        noise = np.concatenate([noise, noise], 1)
        noise[0, self._paths :] *= -1
        flow, _, covariance = steps[0].natural
        to_control = (
            agent.noise @ agent.control_matrix.T @ flow.T @ np.linalg.pinv(covariance) @ steps[0].spread
        )
        for state, target in np.ndindex(log_z.shape):
            goal, pair = self._linear.goals[target], (state, target)
            log_ratio, first_noise, effective[pair] = self._estimate(states[state], goal, steps, noise)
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

    def _estimate(
        self, state: Floats, goal: Floats, steps: list[_Step], noise: Floats
    ) -> tuple[float, Floats, float]:
        """log(Z / the linear part's Z), the weighted mean of the first noise, and the effective paths."""
        block = np.arange(len(steps)) * min(_BLOCKS, len(steps)) // len(steps)
        shift = np.zeros((len(steps), len(state)))
        best = -1e3, shift[0], 0.0  # If every path is lost, the linear control is all that there is.
        for _ in range(_ROUNDS):
            log_weights = self._log_weights(state, goal, steps, noise + shift[:, None])
            if log_weights.max() == -np.inf:
                break
            log_weights -= np.einsum("spk,sk->p", noise, shift) + (shift**2).sum() / 2
            weights = np.exp(log_weights - (top := log_weights.max()))
            if _effective(weights) > best[2]:
                first_noise = shift[0] + weights @ noise[0] / weights.sum()
                best = top + np.log(weights.mean()), first_noise, _effective(weights)
            if best[2] > self._paths / 2:
                break
            for _ in range(30):  # Flatten the weights until enough paths have a say in the shift.
                if _effective(weights) >= np.isfinite(log_weights).sum() / 20:
                    break
                log_weights /= 2
                weights = np.exp(log_weights - log_weights.max())
            mean = weights @ noise / weights.sum()
            shift = shift + np.array([mean[block == each].mean(0) for each in range(block[-1] + 1)])[block]
        return best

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


def _effective(weights: Floats) -> float:
    """The effective sample size, in which twins count as one path."""
    pairs = weights.reshape(2, -1).sum(0)
    return float(pairs.sum() ** 2 / (pairs @ pairs))
