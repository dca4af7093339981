"""Planning for the least distance and the speed limit, of which the optimal control knows nothing.

The filter acts at the last moment, which is dear: it brakes hard, undoes each step's noise, and holds an
agent at its top speed when it is too late to make up the time. So each agent's path to its likeliest target
is foreseen, and `conflicts` finds the forces that keep those paths apart and slow enough. They add to the
control as the forces of obstacles do in `routes`.

The foreseen paths leave out the obstacles. The filter still has the last word, so that costs only effort.
"""

import numpy as np

from kineplan.swarm.checks import Floats
from kineplan.swarm.problem import Problem
from kineplan.swarm.safety.barriers import LEAST_ROOM
from kineplan.swarm.safety.conflicts import Bridges, Conflicts, resolve
from kineplan.swarm.safety.reach import usable_speed
from kineplan.swarm.solvers.bridge import bridge_at

_SEGMENTS = 16
_NEIGHBOURS = 16  # Each agent plans for this many of the nearest others.
_BLUR_STEPS = 4  # What is nearer than this many steps is mostly left to the filter.


def needs_look_ahead(problem: Problem) -> bool:
    """Whether the problem has anything to plan for. Without inertia, the optimal speed is even already."""
    has_top_speed = any(agent.has_inertia and agent.max_speed < np.inf for agent in problem.kinds)
    return problem.safety.look_ahead and (problem.keeps_distance or has_top_speed)


class LookAhead:
    """Finds what to add to a team's optimal controls, so that the filter will have less to do later."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        step = problem.horizon / problem.steps
        self._blur, self._room, self._speed = np.zeros((3, len(problem.kinds)))
        for kind, agent in enumerate(problem.kinds):
            position = agent.output_matrix[: agent.dimension]
            ahead = position + step * agent.velocity_matrix
            blur = position @ agent.transition(_BLUR_STEPS * step).covariance @ position.T
            noise = ahead @ agent.transition(step).covariance @ ahead.T
            self._blur[kind] = blur.diagonal().mean()
            self._room[kind] = problem.safety.margin**2 * noise.diagonal().mean()
            self._speed[kind] = usable_speed(problem, agent, step) if agent.has_inertia else np.inf

    def __call__(self, states: Floats, time: float, targets: np.ndarray) -> Floats:
        """The extra controls in a batch of team states, for agents that are bound for these `targets`."""
        problem = self._problem
        teams, n = targets.shape
        extra = np.zeros((teams, n, problem.control_size))
        times = np.linspace(time, problem.horizon, _SEGMENTS + 1)
        if times[1] == time:
            return extra
        d = problem.targets.shape[1]
        paths = np.empty((teams, n, len(times), d))
        covariance = np.empty((len(problem.kinds), len(times), len(times)))
        gains = []
        for kind, (agent, members) in enumerate(problem.kinds.items()):
            bridge = bridge_at(problem.closed_forms[agent], times)
            from_state = bridge.from_state.reshape(-1, agent.state_size)
            own = (states[:, members, : agent.state_size] @ from_state.T).reshape(teams, len(members), -1, d)
            paths[:, members] = own + bridge.from_target[targets[:, members]]
            covariance[kind] = np.einsum("aibi->ab", bridge.covariance.reshape(len(times), d, -1, d)) / d
            gains.append(from_state @ agent.control_matrix @ agent.noise)

        pairs = self._pairs(paths[:, :, 0])
        bridges = Bridges(covariance, self._blur, self._room, self._speed * (times[1] - time))
        conflicts = Conflicts(
            np.empty((pairs.shape[1], 2)),
            np.empty((pairs.shape[1], 2, d)),
            np.empty((n, _SEGMENTS, d)),
            np.empty(d),
        )
        distance = float(problem.safety.distance)
        forces = np.zeros(paths.shape)
        resolve(
            bridges, problem.kind_numbers, pairs, distance, LEAST_ROOM * distance, conflicts, paths, forces
        )
        for gain, (agent, members) in zip(gains, problem.kinds.items(), strict=True):
            extra[:, members, : agent.control_size] = (
                forces[:, members].reshape(teams, len(members), -1) @ gain
            )
        return extra

    def _pairs(self, positions: Floats) -> np.ndarray:
        """The agents to keep apart, as (teams, pairs, 2). Rows to spare pair agent 0 with itself."""
        teams, n, _ = positions.shape
        if not self._problem.keeps_distance:
            return np.zeros((teams, 0, 2), np.int64)
        if n <= _NEIGHBOURS + 1:
            return np.tile(np.column_stack(np.tril_indices(n, -1)), (teams, 1, 1))
        from scipy.spatial import KDTree

        pairs = np.zeros((teams, n * (_NEIGHBOURS + 1), 2), np.int64)
        agents = np.arange(n)[:, None]
        for team, places in enumerate(positions):
            nearest = KDTree(places).query(places, _NEIGHBOURS + 1)[1]
            codes = np.unique(np.maximum(agents, nearest) * n + np.minimum(agents, nearest))
            pairs[team, : len(codes)] = np.column_stack(np.divmod(codes, n))
        return pairs
