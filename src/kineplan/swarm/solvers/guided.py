"""Paths of any agent, drawn from the optimal process of its linear part and weighted for the rest of b and V.

A path is a function of its noise: a standard normal number for each step and each coordinate of the state.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kineplan.swarm.agents import Transition, square_root
from kineplan.swarm.checks import Floats
from kineplan.swarm.obstacles import Terrain
from kineplan.swarm.solvers.gaussian import Forecast, Gaussian


class _Step(NamedTuple):
    """One step of the linear part's optimal process."""

    first: float
    last: float
    natural: Transition
    ahead: Forecast  # from the end of the step
    precision: Floats  # S⁻¹ at its start
    pull: Floats  # from the miss r to the mean move
    spread: Floats  # a root of the move's covariance


class GuidedPaths:
    """The paths of the agent whose closed form is `linear`, in steps between `times`."""

    def __init__(self, linear: Gaussian, times: Floats) -> None:
        self._linear = linear
        self._agent = linear.agent
        self.steps = [self._prepare(first, last) for first, last in pairwise(times)]

    def _prepare(self, first: float, last: float) -> _Step:
        natural = self._agent.transition(last - first)
        ahead = self._linear.forecast(last)
        cross = natural.covariance @ ahead.reach.T
        precision: np.ndarray = np.linalg.inv(ahead.reach @ cross + ahead.covariance)
        pull = cross @ precision
        spread = square_root(natural.covariance - pull @ cross.T)
        return _Step(first, last, natural, ahead, precision, pull, spread)

    def log_weights(self, state: Floats, goal: Floats, terrain: Terrain, noise: Floats) -> Floats:
        """The log weights of the paths from `state` to `goal` whose `noise` is (steps, paths, state)."""
        agent = self._agent
        states = np.tile(state, (noise.shape[1], 1))
        cost, log_weights = np.zeros((2, len(states)))
        has_strayed = np.isinf(agent.state_cost(state, self.steps[0].first))
        for step, draw in zip(self.steps, noise, strict=True):
            flow, response, _ = step.natural
            mean = states @ flow.T + response @ agent.constant_drift
            miss = goal - step.ahead.offset - mean @ step.ahead.reach.T
            if agent.has_functions:
                pushed = agent.push(states, step.first) @ response.T
                closer = pushed @ step.ahead.reach.T
                log_weights += np.einsum("pi,pi->p", closer @ step.precision, miss - closer / 2)
                mean = mean + pushed
                miss = miss - closer
            after = mean + miss @ step.pull.T + draw @ step.spread.T
            if has_strayed and step is self.steps[0]:  # Where V is infinite already, only the way out counts.
                states = after
            running, hit = agent.running_cost(states, after, step.first, step.last, terrain)
            cost += np.where(hit, np.inf, running)
            states = after
        return log_weights - cost / agent.temperature

    def shift_for(self, forces: Floats) -> Floats:
        """The mean noise when paths are weighted by exp(Σ force · position), with a force at each time."""
        agent = self._agent
        shift = np.empty((len(self.steps), agent.state_size))
        adjoint = np.zeros(agent.state_size)
        for index, step in reversed(list(enumerate(self.steps))):
            adjoint = adjoint + forces[index + 1] @ agent.output_matrix[: agent.dimension]
            shift[index] = step.spread @ adjoint
            adjoint = (adjoint - adjoint @ step.pull @ step.ahead.reach) @ step.natural.flow
        return shift

    def extra_control(self, state: Floats, first_noise: Floats) -> Floats:
        """What to add to the closed form's control, if the weighted paths start with this mean noise."""
        agent = self._agent
        step = self.steps[0]
        flow, response, covariance = step.natural
        steering = agent.noise @ agent.control_matrix.T @ flow.T
        # The paths know of b for this step, and the closed form does not.
        miss = step.ahead.reach @ response @ agent.push(state, step.first)
        from_noise = np.linalg.pinv(covariance) @ step.spread @ first_noise
        return steering @ (from_noise - step.ahead.reach.T @ step.precision @ miss)
