"""What the safety filter did in a batch of episodes, and how well the distances and limits held."""

import numpy as np

from kineplan.swarm.checks import Floats
from kineplan.swarm.controller import Decision
from kineplan.swarm.problem import Problem
from kineplan.swarm.safety.distances import closest_approach


class SafetyRecord:
    """Gathers `arrays`, named as the fields of `Episodes`, over `count` episodes of `problem`."""

    def __init__(self, problem: Problem, count: int) -> None:
        self._problem = problem
        self._steps = len(problem.times) - 1
        self.arrays: dict[str, np.ndarray] = {
            "filter_share": np.zeros(count),
            "least_distances": np.empty((count, self._steps if problem.keeps_distance else 0)),
            "too_close": np.zeros((count, len(problem.agents)), bool),
            "limit_use": np.zeros(count),
        }

    def add(self, step: int, decision: Decision, before: Floats, after: Floats) -> None:
        """Take in one step, in which `decision` led from the states `before` to those `after`."""
        problem = self._problem
        arrays = self.arrays
        changes = decision.controls - decision.unfiltered_controls
        arrays["filter_share"] += changes.any(2).mean(1) / self._steps
        for agent, members in problem.kinds.items():
            if agent.has_limits:
                control = np.linalg.norm(decision.controls[:, members], axis=2).max(1)
                speed = np.linalg.norm(agent.velocity(after[:, members, : agent.state_size]), axis=2).max(1)
                use = np.maximum(control / agent.control_limit, speed / agent.max_speed)
                arrays["limit_use"] = np.maximum(arrays["limit_use"], use)
        if problem.keeps_distance:
            distance = problem.safety.distance
            least, too_close = closest_approach(problem.positions(before), problem.positions(after), distance)
            arrays["least_distances"][:, step] = least
            arrays["too_close"] |= too_close
