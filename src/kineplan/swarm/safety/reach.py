"""How far agents can get within their limits.

The optimal control knows no limits, so it may give a slow agent a far target while a fast one takes a near
one. But an agent that must end s short of a target pays at least ½αs², which bounds its Z for that target.
"""

from bisect import bisect_left

import numpy as np

from kineplan.errors import InputError
from kineplan.swarm.agents import Agent
from kineplan.swarm.checks import Floats, positive_definite
from kineplan.swarm.problem import Problem


def usable_speed(problem: Problem, agent: Agent, step: float) -> float:
    """The most speed that an agent may ask for. With inertia, it leaves room for a step's noise."""
    if not agent.has_inertia:
        return agent.max_speed
    room = problem.safety.margin * velocity_noise(agent, step)
    if room > agent.max_speed / 2:
        raise InputError(
            f"One step's noise can change the speed by {room:.3g}, which is over half of max_speed, "
            f"{agent.max_speed:g}. Give more steps, less noise or a smaller safety margin."
        )
    return agent.max_speed - room


def velocity_noise(agent: Agent, step: float) -> float:
    """The largest standard deviation of the velocity after a step."""
    covariance = agent.velocity_matrix @ agent.transition(step).covariance @ agent.velocity_matrix.T
    return float(np.sqrt(np.linalg.eigvalsh(covariance)[-1]))


class Reach:
    """Which targets the limits keep from which agents. Hard targets that are out of reach are refused.

    `least_miss` is by how much some agent must miss, because no allowed assignment is in reach. It is 0 if
    one is.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        step = problem.horizon / problem.steps
        self._speeds = {
            agent: usable_speed(problem, agent, step) for agent in problem.kinds if _is_bound_by_limits(agent)
        }
        self._at_start = self._shortfalls(problem.start[None], 0.0)[0]
        self.least_miss = self._least_miss() if self._at_start.any() else 0.0
        if problem.stiffness is not None:
            self._stiffness = np.empty((len(problem.agents), 1))  # in its softest direction
            for agent, members in problem.kinds.items():
                matrix = positive_definite(problem.stiffness, "stiffness", len(agent.output_matrix))
                self._stiffness[members] = np.linalg.eigvalsh(matrix)[0]
        elif self.least_miss > 0:
            raise InputError(
                f"The hard targets are out of reach: at its limits, an agent ends {self.least_miss:.3g} "
                "or more short. Give a longer horizon, higher limits or a finite stiffness."
            )

    def bound(self, log_z: Floats, states: Floats, time: float) -> Floats:
        """`log_z` for a batch of team states, lowered where the limits force a miss that costs more."""
        problem = self._problem
        if problem.stiffness is None:  # Falling behind on the way must not leave an agent without a target.
            return np.where(self._at_start > 0, -np.inf, log_z)
        if time == problem.horizon:
            return log_z
        cost = self._stiffness * self._shortfalls(states, time) ** 2 / 2
        return np.minimum(log_z, -cost / problem.temperature)

    def _shortfalls(self, states: Floats, time: float) -> Floats:
        """How far from each target each agent would end after a straight dash: (teams, agents, targets)."""
        problem = self._problem
        left = problem.horizon - time
        shortfalls = np.zeros((*states.shape[:2], len(problem.targets)))
        for agent, top_speed in self._speeds.items():
            members = problem.kinds[agent]
            own = states[:, members, : agent.state_size]
            reach = np.full(own.shape[:2], top_speed * left)
            if agent.max_acceleration < np.inf:
                speed = np.linalg.norm(agent.velocity(own), axis=2)
                speeding_up = np.clip((top_speed - speed) / agent.max_acceleration, 0, left)
                reached = speed + agent.max_acceleration * speeding_up
                reach = reached * left - (reached - speed) * speeding_up / 2
            if not agent.has_inertia:  # Its limit leaves out the noise, which may help.
                reach += problem.safety.margin * np.sqrt(agent.diffusion.trace() * left)
            distances = np.linalg.norm(agent.position(own)[:, :, None] - problem.targets, axis=3)
            shortfalls[:, members] = np.maximum(distances - reach[..., None], 0.0)
        return shortfalls

    def _least_miss(self) -> float:
        """The least, over the allowed assignments, of the largest shortfall at the start."""
        graph = self._problem.graph
        allowed = np.isfinite(graph.preferences)
        misses = np.unique(np.append(self._at_start, 0.0))
        first = bisect_left(
            misses, True, key=lambda miss: graph.can_be_met(allowed & (self._at_start <= miss))
        )
        return float(misses[first]) if first < len(misses) else 0.0


def _is_bound_by_limits(agent: Agent) -> bool:
    """Whether the agent has limits, and no drift that could carry it further than they allow."""
    is_damped = agent.drift_matrix[-1, -1] <= 0 if agent.has_inertia else not agent.drift_matrix.any()
    return agent.has_limits and is_damped and not agent.has_drift
