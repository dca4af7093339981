"""The closed form for linear drift and no state cost.

Left alone, the agent's output Hx ends at N(m, HΣHᵀ). With the end cost ½(Hx − μ)ᵀQ(Hx − μ) and r = μ − m,

    S = HΣHᵀ + λQ⁻¹,   log Z = −½ rᵀS⁻¹r − ½ log det(SQ/λ),   u = νBᵀΦᵀHᵀS⁻¹r.

A hard target has Q⁻¹ = 0 and an infinite J. In its place Z is the density of ending at μ, which differs from
the limit by a constant factor.
"""

from typing import NamedTuple, Protocol

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.errors import InputError
from kineplan.swarm.agents import Agent
from kineplan.swarm.checks import Floats, positive_definite


class Options(NamedTuple):
    """What each target offers to agents in some states."""

    log_z: Floats  # (states, targets): −inf where no path leads to the target
    controls: Floats  # (states, targets, controls)
    effective_samples: Floats | None = None  # (states, targets), from sampling alone


class Solver(Protocol):
    """Solves one kind of agent, in a batch of states, for each target."""

    name: str

    def __call__(self, states: Floats, time: float) -> Options: ...


class Forecast(NamedTuple):
    """The output at the end is `reach` x + `offset`, with covariance S once the target's width is added."""

    reach: Floats
    offset: Floats
    covariance: Floats


class Gaussian:
    """A `Solver` for the linear part of an agent.

    targets, velocities: where the agent should be at the time `horizon`, and how it should move there.
    stiffness: Q, or None for hard targets.
    """

    name = "closed-form"

    def __init__(
        self, agent: Agent, targets: Floats, velocities: Floats, stiffness: Floats | None, horizon: float
    ) -> None:
        self.agent = agent
        self.horizon = horizon
        outputs = len(agent.output_matrix)
        self.goals = np.pad(targets, ((0, 0), (0, outputs - agent.dimension)))
        if agent.steers_velocity:
            self.goals[:, agent.dimension :] = velocities - agent.position(agent.constant_drift)
        self.is_hard = stiffness is None
        if stiffness is None:
            self._width = np.zeros((outputs, outputs))
            self._log_scale = -outputs * np.log(2 * np.pi) / 2
        else:
            self._width = agent.temperature * np.linalg.inv(
                positive_definite(stiffness, "stiffness", outputs)
            )
            self._log_scale = np.linalg.slogdet(self._width)[1] / 2
        self._steering = agent.noise @ agent.control_matrix.T

    def forecast(self, time: float) -> Forecast:
        flow, response, covariance = self.agent.transition(self.horizon - time)
        h = self.agent.output_matrix
        return Forecast(
            h @ flow, h @ (response @ self.agent.constant_drift), h @ covariance @ h.T + self._width
        )

    def __call__(self, states: Floats, time: float) -> Options:
        reach, offset, covariance = self.forecast(time)
        try:
            factor: np.ndarray = np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:
            raise InputError(
                "The controls cannot reach a hard target from every direction. Give a finite stiffness."
            ) from None
        shape = len(states), len(self.goals)
        options = Options(np.empty(shape), np.empty((*shape, self.agent.control_size)))
        ends = states @ reach.T + offset
        gain = self._steering @ reach.T
        _evaluate(ends, self.goals, factor, gain, self._log_scale, np.empty(len(offset)), *options[:2])
        return options


@lean_kernel
def _evaluate(
    ends: Floats,
    goals: Floats,
    factor: Floats,
    gain: Floats,
    log_scale: float,
    work: Floats,
    log_z: Floats,
    controls: Floats,
) -> None:
    d = len(factor)
    for i in range(d):
        log_scale -= np.log(factor[i, i])
    for state in range(len(ends)):
        for target in range(len(goals)):
            distance = 0.0
            for i in range(d):  # Two triangular solves make `work` S⁻¹r.
                rest = goals[target, i] - ends[state, i]
                for j in range(i):
                    rest -= factor[i, j] * work[j]
                work[i] = rest / factor[i, i]
                distance += work[i] * work[i]
            for i in range(d - 1, -1, -1):
                rest = work[i]
                for j in range(i + 1, d):
                    rest -= factor[j, i] * work[j]
                work[i] = rest / factor[i, i]
            log_z[state, target] = log_scale - distance / 2
            for i in range(len(gain)):
                control = 0.0
                for j in range(d):
                    control += gain[i, j] * work[j]
                controls[state, target, i] = control
