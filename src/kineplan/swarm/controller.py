"""The optimal control of a team: each agent's controls for each target, mixed by the marginals.

p(s) ∝ exp(−E(s)/λ) Π_a Z_a(s_a),   u_a = Σ_j p(s_a = j) u_a(j),   J = −λ log of p's normaliser

The look-ahead adds what keeps agents apart and within their speed limit later on. The safety filter then
changes the controls where they would break a distance or a limit now.
"""

from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kineplan.errors import InputError
from kineplan.swarm.checks import MAX_MAGNITUDE, Floats
from kineplan.swarm.inference import Method, compile_inference
from kineplan.swarm.problem import Problem
from kineplan.swarm.safety.filter import SafetyFilter, needs_filter
from kineplan.swarm.safety.lookahead import LookAhead, needs_look_ahead
from kineplan.swarm.safety.reach import Reach
from kineplan.swarm.solvers.gaussian import Options


class Decision(NamedTuple):
    """What the controller found. For a batch of states, each array gains a first axis."""

    controls: Floats  # (agents, controls)
    marginals: Floats  # p(s_a = j): (agents, targets)
    expected_targets: Floats  # (agents, dimension)
    cost_to_go: Floats  # J: an estimate if the inference is approximate; up to a constant for hard targets
    converged: NDArray[np.bool_]  # always true for exact inference
    effective_samples: Floats | None  # (agents,), for each one's likeliest target; None without sampling
    inference: str
    unfiltered_controls: Floats  # the optimal controls and the look-ahead, before the safety filter


class Controller:
    """Maps the team's state and the time to its controls. It holds no state, so threads may share it.

    All that can be prepared is prepared here: grids, roadmaps, the junction tree and compiled code.

    problem: the team to steer.
    inference: "auto", "exact", "junction-tree", "head-counts", "mean-field" or "belief-propagation".
    """

    def __init__(self, problem: Problem, *, inference: str = "auto") -> None:
        self.problem = problem
        self.inference = self._compile(inference)
        self.solvers = {agent: problem.solve(agent) for agent in problem.kinds}
        self._log_preferences = -problem.graph.preferences / problem.temperature
        self.filter = SafetyFilter(problem) if needs_filter(problem) else None
        self.look_ahead = LookAhead(problem) if needs_look_ahead(problem) else None
        self.reach = Reach(problem) if any(agent.has_limits for agent in problem.kinds) else None
        self.decide(problem.start, 0.0)  # This compiles the kernels, and refuses a problem without an answer.

    def __call__(self, state: ArrayLike, time: float) -> Floats:
        """The controls: a row for each agent, or a flat array if the state is one."""
        controls = self.decide(state, time).controls
        return controls.ravel() if np.ndim(state) < 2 else controls

    def decide(self, state: ArrayLike, time: float) -> Decision:
        """The controls and the reasons for them.

        state: a row for each agent, or a batch of such team states.
        time: from 0 to the problem's horizon.
        """
        problem = self.problem
        states, batched = self._checked(state, time)
        log_z, controls, effective = self.options(states, time)
        if self.reach is not None:
            log_z = self.reach.bound(log_z, states, time)
        field = log_z + self._log_preferences
        top = field.max(2, keepdims=True)
        log_scale = top.sum((1, 2))
        if not _all_possible(log_scale):
            raise _cut_off(f"agent {top.min(0).argmin()} off from every target that the costs allow it", time)
        field -= top
        if not self.inference.exact and log_z.min() == -np.inf:  # An approximate method would not notice.
            for eligible in np.isfinite(field):
                if not problem.graph.can_be_met(eligible):
                    raise _cut_off("the team off from every assignment that the costs allow", time)
        marginals, log_normaliser, converged = self.inference(field)
        if not _all_possible(log_normaliser):
            if log_z.min() == -np.inf:
                raise _cut_off("the team off from every assignment that the costs allow", time)
            raise InputError("The costs forbid every assignment of agents to targets.")
        optimal = (marginals[:, :, None] @ controls)[:, :, 0]
        if self.look_ahead is not None:
            optimal += self.look_ahead(states, time, marginals.argmax(2))
        expected_targets = marginals @ problem.targets
        safe = optimal if self.filter is None else self.filter(states, time, optimal, expected_targets)
        if effective is not None:
            effective = np.take_along_axis(effective, marginals.argmax(2)[..., None], 2)[..., 0]
        which = slice(None) if batched else 0
        return Decision(
            safe[which],
            marginals[which],
            expected_targets[which],
            -problem.temperature * (log_normaliser + log_scale)[which],
            converged[which],
            None if effective is None else effective[which],
            self.inference.name,
            optimal[which],
        )

    def without_safety(self) -> "Controller":
        """The optimal control alone, which keeps no distance and no limit."""
        bare = copy(self)
        bare.filter = bare.look_ahead = bare.reach = None
        return bare

    def options(self, states: Floats, time: float) -> Options:
        """log Z and u for each agent and target, in a batch of team states."""
        problem = self.problem
        shape = (*states.shape[:2], len(problem.targets))
        if len(self.solvers) == 1:
            log_z, controls, samples = self.solvers[problem.agents[0]](
                states.reshape(-1, states.shape[2]), time
            )
            effective = None if samples is None else samples.reshape(shape)
            return Options(log_z.reshape(shape), controls.reshape(*shape, -1), effective)
        log_z = np.empty(shape)
        controls = np.zeros((*shape, problem.control_size))
        effective = None
        for agent, members in problem.kinds.items():
            part = self.solvers[agent](
                states[:, members, : agent.state_size].reshape(-1, agent.state_size), time
            )
            own = len(states), len(members), shape[2]
            log_z[:, members] = part.log_z.reshape(own)
            controls[:, members, :, : agent.control_size] = part.controls.reshape(*own, -1)
            if part.effective_samples is not None:
                effective = np.full(shape, np.inf) if effective is None else effective
                effective[:, members] = part.effective_samples.reshape(own)
        return Options(log_z, controls, effective)

    def _compile(self, inference: str) -> Method:
        return compile_inference(self.problem.graph, self.problem.temperature, inference)

    def _checked(self, state: ArrayLike, time: float) -> tuple[Floats, bool]:
        problem = self.problem
        states = np.asarray(state, dtype=float)
        shape = problem.start.shape
        flat = states.ndim < 2 and 1 in shape and states.size == problem.start.size
        if not (flat or (states.shape[-2:] == shape and states.ndim <= 3 and states.size)):
            raise InputError(
                f"The state must have the shape {shape}, a row for each agent, not {states.shape}."
            )
        if not np.abs(states).max() <= MAX_MAGNITUDE:
            raise InputError(f"The state at time {time:g} holds NaN or a number beyond ±{MAX_MAGNITUDE:g}.")
        if not 0 <= time <= problem.horizon:
            raise InputError(
                f"The time must lie from 0 to the horizon, {problem.horizon:g}, not at {time!r}."
            )
        if time == problem.horizon and problem.stiffness is None:
            raise InputError(
                "Hard targets have no control at the horizon itself. Ask at the start of each step."
            )
        return states.reshape(-1, *shape), states.ndim == 3


def _all_possible(log_weights: Floats) -> bool:
    """Whether none is −inf or NaN. For one state, Python's sum is far quicker than a reduction in NumPy."""
    return sum(log_weights.tolist()) > -np.inf


def _cut_off(whom: str, time: float) -> InputError:
    return InputError(
        f"Obstacles cut {whom}: no path was found at time {time:g}. Check that the gaps between obstacles "
        "are wider than twice the clearance, and that a hard target lies outside it."
    )
