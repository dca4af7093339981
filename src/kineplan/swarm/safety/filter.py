"""The safety filter for a problem.

It looks one control step ahead. `barriers` turns the distances to keep into half-spaces of controls,
`projection` finds the nearest controls within them and the limits, and `deadlocks` frees agents that this
stops.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.swarm.checks import Floats
from kineplan.swarm.geometry import Shapes, as_shapes, gaps_between
from kineplan.swarm.problem import Problem
from kineplan.swarm.safety.barriers import (
    Barriers,
    Dynamics,
    Motion,
    Scratch,
    Solids,
    add_obstacle_barriers,
    add_pair_barriers,
)
from kineplan.swarm.safety.deadlocks import break_deadlocks
from kineplan.swarm.safety.projection import Taken, project
from kineplan.swarm.safety.reach import usable_speed, velocity_noise


class _Step(NamedTuple):
    """What depends on the length of a step alone."""

    dynamics: Dynamics
    flows: list[tuple[Floats, Floats]]  # each kind's flow and response, as in `Transition`


class _Neighbours(NamedTuple):
    """Which agents to pair up, in each team of a batch."""

    order: np.ndarray  # (teams, agents), by the coordinate `along`
    along: int
    reach: Floats  # (teams,): 0 if no distance is to be kept


def needs_filter(problem: Problem) -> bool:
    """Whether the problem has anything for the filter to keep."""
    has_solids = problem.safety.obstacles and any(each.is_solid for each in problem.terrain.obstacles)
    return has_solids or problem.keeps_distance or any(agent.has_limits for agent in problem.kinds)


class SafetyFilter:
    """Changes a team's controls as little as keeps `problem.safety` and the agents' limits."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._kinds = problem.kind_numbers
        d = problem.targets.shape[1]
        solids = [each for each in problem.terrain.obstacles if each.is_solid and problem.safety.obstacles]
        self._shapes = as_shapes(solids, d)
        self._gaps = gaps_between(self._shapes)
        self._faced = np.array(
            [
                [each in own for each in solids]
                for own in (set(agent.terrain.obstacles) for agent in problem.kinds)
            ],
            bool,
        )
        self._first = np.array([each.first for each in solids])
        self._last = np.array([each.last for each in solids])
        self._body = Shapes(np.zeros((1, d)), np.zeros((1, d)), np.array([float(problem.safety.distance)]))
        self._along = int(np.ptp(problem.positions(problem.start), axis=0).argmax())
        places = np.concatenate([problem.positions(problem.start), problem.targets])
        self._least_room = 1e-4 * float(np.ptp(places, axis=0).max())
        self._usual_step = problem.horizon / problem.steps
        lengths = {_rounded(length) for length in [*np.diff(problem.times), self._usual_step]}
        self._steps = {length: self._prepare(length) for length in sorted(lengths, reverse=True)}
        crowd = (len(problem.agents) / len(problem.targets)) ** (1 / d) * problem.safety.distance
        self._arrival_radius = problem.arrival_radius or crowd

    def __call__(self, states: Floats, time: float, controls: Floats, expected_targets: Floats) -> Floats:
        """Safe controls for a batch of team states, from the optimal `controls` and the expected targets."""
        problem = self._problem
        end = self._end_of_step(time)
        step = self._steps[_rounded(end - time if end in problem.times else self._usual_step)]
        motion = self._motion(step, states, time, controls)
        standing = (self._first <= time) & (time < self._last)
        appearing = (time < self._first) & (self._first <= end)
        solids = Solids(self._shapes, self._gaps, self._least_room, self._faced, standing, appearing)
        to_go = expected_targets - motion.position
        to_go[np.linalg.norm(to_go, axis=2) < self._arrival_radius] = 0.0
        needed = to_go / max(problem.horizon - time, self._usual_step)
        neighbours = self._neighbours(step.dynamics, motion, controls)

        n, size = controls.shape[1:]
        safe = np.empty(controls.shape)
        normal, trial, side, ahead, offset, course = np.empty((6, to_go.shape[2]))
        scratch = Scratch(normal, trial, side, ahead, offset, course, self._body)
        taken = Taken(np.empty((n, size)), np.empty((n, size)))
        rows = n * (16 + min(len(standing), 16))
        while True:
            barriers = Barriers(
                np.zeros(1, np.int64),
                np.empty((rows, 2), np.int64),
                np.empty((rows, 2, size)),
                np.empty(rows),
                np.empty(rows),
            )
            work = scratch, barriers, taken, np.empty(n, np.int64)
            margin = float(problem.safety.margin)
            if _filter(
                step.dynamics,
                self._kinds,
                motion,
                solids,
                neighbours,
                margin,
                needed,
                work,
                controls.copy(),
                safe,
            ):
                return safe
            rows = 2 * barriers.rows[0]

    def _end_of_step(self, time: float) -> float:
        """The problem's next time if `time` is one of its own, and otherwise a usual step later."""
        times = self._problem.times
        index = int(np.searchsorted(times, time))
        return (
            float(times[index + 1])
            if index + 1 < len(times) and times[index] == time
            else time + self._usual_step
        )

    def _prepare(self, length: float) -> _Step:
        problem = self._problem
        kinds = len(problem.kinds)
        d = problem.targets.shape[1]
        position_gain, velocity_gain = np.zeros((2, kinds, d, problem.control_size))
        noise = np.zeros((kinds, d, d))
        kick, braking, control_limit, speed_limit, mobility = np.zeros((5, kinds))
        flows = []
        for kind, agent in enumerate(problem.kinds):
            flow, response, covariance = agent.transition(length)
            flows.append((flow, response))
            to_position = agent.output_matrix[:d]
            to_velocity = agent.velocity_matrix
            position_gain[kind, :, : agent.control_size] = to_position @ response @ agent.control_matrix
            velocity_gain[kind, :, : agent.control_size] = to_velocity @ response @ agent.control_matrix
            ahead = to_position + length * to_velocity
            noise[kind] = ahead @ covariance @ ahead.T
            kick[kind] = velocity_noise(agent, length)
            braking[kind] = agent.max_acceleration if agent.has_inertia else 0.0
            control_limit[kind] = agent.control_limit
            speed_limit[kind] = usable_speed(problem, agent, length) if agent.has_inertia else np.inf
            mobility[kind] = agent.control_size / np.trace(agent.control_cost)
        dynamics = Dynamics(
            length,
            position_gain,
            velocity_gain,
            noise,
            kick,
            braking,
            control_limit,
            speed_limit,
            mobility,
        )
        return _Step(dynamics, flows)

    def _motion(self, step: _Step, states: Floats, time: float, controls: Floats) -> Motion:
        problem = self._problem
        motion = Motion(*np.zeros((5, *states.shape[:2], problem.targets.shape[1])))
        for kind, (agent, members) in enumerate(problem.kinds.items()):
            flow, response = step.flows[kind]
            now = states[:, members, : agent.state_size]
            drift = agent.constant_drift + agent.push(now, time)
            after = now @ flow.T + drift @ response.T
            motion.position[:, members] = agent.position(now)
            motion.next_position[:, members] = agent.position(after)
            if agent.has_inertia:
                motion.velocity[:, members] = agent.velocity(now) + agent.position(drift)
                motion.next_velocity[:, members] = agent.velocity(after) + agent.position(drift)
                motion.course[:, members] = motion.velocity[:, members]
            else:
                steered = controls[:, members]
                if agent.has_limits:
                    speed = np.linalg.norm(steered, axis=2, keepdims=True)
                    steered = steered * (agent.max_speed / np.maximum(speed, agent.max_speed))
                move = agent.position(after - now) + steered @ step.dynamics.position_gain[kind].T
                motion.course[:, members] = move / step.dynamics.step
        return motion

    def _neighbours(self, dynamics: Dynamics, motion: Motion, controls: Floats) -> _Neighbours:
        """Two agents can bind each other only within twice the longest stopping distance, and the margins."""
        safety = self._problem.safety
        teams = len(controls)
        if not self._problem.keeps_distance:
            return _Neighbours(np.zeros((teams, 0), np.int64), 0, np.zeros(teams))
        pushed = np.minimum(np.linalg.norm(controls, axis=2), dynamics.control_limit[self._kinds])
        gain = np.linalg.norm(dynamics.velocity_gain, axis=(1, 2))
        kick = safety.margin * dynamics.velocity_noise
        speed = np.linalg.norm(motion.course, axis=2) + gain[self._kinds] * pushed + kick[self._kinds]
        braking = np.where(dynamics.braking > 0, dynamics.braking, np.inf)[self._kinds]
        delay = 4 * dynamics.step + (kick[self._kinds] / braking) ** 2 / dynamics.step
        stopping = (delay * speed + 2 * speed**2 / braking).max(1)
        noise = safety.margin * np.sqrt(np.trace(dynamics.noise, axis1=1, axis2=2).max())
        order = np.argsort(motion.position[..., self._along], axis=1, kind="stable")
        return _Neighbours(order, self._along, 1.1 * safety.distance + 2 * (noise + stopping))


def _rounded(length: float) -> float:
    return float(f"{length:.9g}")


@lean_kernel
def _filter(
    dynamics: Dynamics,
    kinds: np.ndarray,
    motions: Motion,
    solids: Solids,
    neighbours: _Neighbours,
    margin: float,
    needed: Floats,
    work: tuple[Scratch, Barriers, Taken, np.ndarray],
    wanted: Floats,
    safe: Floats,
) -> bool:
    """Fill `safe` for each team of a batch. False if the barriers need more rows."""
    scratch, barriers, taken, roles = work
    for team in range(len(wanted)):
        motion = Motion(
            motions.position[team],
            motions.velocity[team],
            motions.next_position[team],
            motions.next_velocity[team],
            motions.course[team],
        )
        barriers.rows[0] = 0
        order = neighbours.order[team]
        reach = neighbours.reach[team]
        add_pair_barriers(dynamics, kinds, motion, order, neighbours.along, reach, margin, scratch, barriers)
        add_obstacle_barriers(dynamics, kinds, motion, solids, margin, scratch, barriers)
        if barriers.rows[0] >= len(barriers.bound):
            return False
        project(dynamics, kinds, motion, barriers, wanted[team], taken, safe[team])
        if break_deadlocks(
            dynamics, kinds, motion, barriers, needed[team], safe[team], roles, scratch, wanted[team]
        ):
            project(dynamics, kinds, motion, barriers, wanted[team], taken, safe[team])
    return True
