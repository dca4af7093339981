"""Paths of any agent, drawn from the optimal process of its linear part and weighted for the rest of b and V.

A path is a function of its noise: a standard normal number for each step and each coordinate of the state.
The paths are the last axis of every array, which keeps NumPy's inner loops long.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kineplan.swarm.agents import Transition, square_root
from kineplan.swarm.checks import Floats
from kineplan.swarm.solvers.gaussian import Forecast, Gaussian
from kineplan.swarm.solvers.path_costs import ObstacleTable, add_obstacle_costs


class _Step(NamedTuple):
    """One step of the linear part's optimal process."""

    first: float
    last: float
    natural: Transition
    ahead: Forecast  # from the end of the step
    precision: Floats  # S⁻¹ at its start
    pull: Floats  # from the miss r to the mean move
    spread: Floats  # a root of the move's covariance
    feedback: Floats  # The mean state after the step is `feedback` x + `offset` + `pull` goal.
    offset: Floats


class GuidedPaths:
    """The paths of the agent whose closed form is `linear`, in steps between `times`."""

    def __init__(self, linear: Gaussian, times: Floats) -> None:
        self._linear = linear
        self._agent = linear.agent
        self.steps = [self._prepare(first, last) for first, last in pairwise(times)]
        self._spreads = np.array([step.spread for step in self.steps])
        self._times = times
        self._spans = np.convolve(np.diff(times), [0.5, 0.5])  # each time's weight in the trapezoid rule

    def _prepare(self, first: float, last: float) -> _Step:
        natural = self._agent.transition(last - first)
        ahead = self._linear.forecast(last)
        cross = natural.covariance @ ahead.reach.T
        precision: np.ndarray = np.linalg.inv(ahead.reach @ cross + ahead.covariance)
        pull = cross @ precision
        spread = square_root(natural.covariance - pull @ cross.T)
        kept = np.eye(len(pull)) - pull @ ahead.reach
        offset = kept @ natural.response @ self._agent.constant_drift - pull @ ahead.offset
        return _Step(first, last, natural, ahead, precision, pull, spread, kept @ natural.flow, offset)

    def log_weights(self, state: Floats, goal: Floats, obstacles: ObstacleTable, noise: Floats) -> Floats:
        """The log weights of the paths from `state` to `goal` whose `noise` is (steps, state, paths)."""
        agent = self._agent
        states = np.empty((len(noise) + 1, *noise.shape[1:]))
        states[0] = state[:, None]
        np.matmul(self._spreads, noise, out=states[1:])
        log_weights = np.zeros(noise.shape[2])
        for step, before, after in zip(self.steps, states, states[1:], strict=False):
            after += step.feedback @ before
            after += (step.offset + step.pull @ goal)[:, None]
            if agent.has_drift_function:
                flow, response, _ = step.natural
                pushed = response @ agent.push(before.T, step.first).T
                closer = step.ahead.reach @ pushed
                aim = goal - step.ahead.offset - step.ahead.reach @ response @ agent.constant_drift
                miss = aim[:, None] - step.ahead.reach @ flow @ before
                log_weights += np.einsum("ip,ip->p", step.precision @ closer, miss - closer / 2)
                after += pushed - step.pull @ closer
        if np.isinf(agent.state_cost(state, self.steps[0].first)):  # From there, only the way out counts.
            states[0] = states[1]

        cost = np.zeros(len(log_weights))
        if len(obstacles.cost):
            add_obstacle_costs(obstacles, self._positions(states), np.empty((3, agent.dimension)), cost)
        if agent.has_state_cost:
            for time, span, now in zip(self._times, self._spans, states, strict=True):
                cost += span * agent.state_cost(now.T, time)
        return log_weights - cost / agent.temperature

    def _positions(self, states: Floats) -> Floats:
        to_position = self._agent.output_matrix[: self._agent.dimension]
        return states if np.array_equal(to_position, np.eye(states.shape[1])) else to_position @ states

    def shift_for(self, forces: Floats) -> Floats:
        """The mean noise when paths are weighted by exp(Σ force · position), with a force at each time."""
        agent = self._agent
        shift = np.empty((len(self.steps), agent.state_size))
        adjoint = np.zeros(agent.state_size)
        for index, step in reversed(list(enumerate(self.steps))):
            adjoint = adjoint + forces[index + 1] @ agent.output_matrix[: agent.dimension]
            shift[index] = step.spread @ adjoint
            adjoint = adjoint @ step.feedback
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
