"""Linear dynamics among solid obstacles, at any noise: Z from the likeliest route.

Z is the closed form's Z times the chance that the agent's Gaussian bridge to the target misses every
obstacle. At low noise that chance is far too small to sample, and nearly all of it lies close to one path.
So:

1. Find the likeliest path that is clear, by improving several `guesses`.
2. Find the chance of staying clear from how the obstacles lie about that path (`survival`).
3. In space, add the chance of the other ways round a cluster of obstacles (`clusters`).

The log chance has a gradient in the mean position at each knot, the force. The mean is linear in the state,
so the forces give the obstacles' part of u = νBᵀ∇log Z. Nothing is random, so the control carries no sampling
noise.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kineplan.compiled import lean_kernel, part
from kineplan.errors import InputError
from kineplan.swarm import checks
from kineplan.swarm.agents import Agent
from kineplan.swarm.checks import Floats
from kineplan.swarm.geometry import Shapes, as_shapes, gaps_between, point_gap
from kineplan.swarm.solvers.bridge import Bridge, bridge_at
from kineplan.swarm.solvers.clusters import add_ways_round, new_swing
from kineplan.swarm.solvers.detours import Course, new_search
from kineplan.swarm.solvers.gaussian import Gaussian, Options
from kineplan.swarm.solvers.guesses import Room, find_route
from kineplan.swarm.solvers.roadmap import (
    Roadmap,
    build_roadmap,
    look_from,
    most_corners,
    new_outlook,
)
from kineplan.swarm.solvers.survival import log_survival, new_encounters

_MAX_COORDINATES = 4_000  # knots × dimension, the side of the bridge's covariance
_FEWEST_SEGMENTS = 24
_SKIN = 1e-6  # as a share of the size of the scene


@dataclass(frozen=True)
class Routes:
    """Solve from the likeliest route to each target. It needs linear drift, and solid obstacles only.

    segments: the straight pieces of a route. The default is 24, or four for each corner of the most winding
        way.
    """

    segments: int | None = None


class Detours(NamedTuple):
    """What the obstacles do to each state's bridge to each target."""

    log_survival: Floats  # (states, targets): −inf where no route was found
    forces: Floats  # (states, targets, knots, dimension)
    bridge: Bridge


def fits_routes(agent: Agent) -> bool:
    """Whether solid obstacles are all that the agent has beyond the closed form."""
    return not agent.has_functions and all(each.is_solid for each in agent.terrain.obstacles)


class RouteSolver:
    """A `Solver` for an agent's linear part and its solid obstacles.

    linear: the agent's closed form.
    routes: the settings.
    starts: the positions at which such agents start, which tell where the roadmap is needed.
    """

    name = "routes"

    def __init__(self, linear: Gaussian, routes: Routes, starts: Floats) -> None:
        self._linear = linear
        agent = linear.agent
        self._obstacles = [each for each in agent.avoided.obstacles if each.is_solid]
        self._first = np.array([each.first for each in self._obstacles])
        self._last = np.array([each.last for each in self._obstacles])
        shapes = as_shapes(self._obstacles, agent.dimension)
        targets = np.ascontiguousarray(linear.goals[:, : agent.dimension])
        places = np.concatenate([starts, targets])
        travel = max(np.ptp(places, axis=0).max(), np.sqrt(np.diag(linear.forecast(0.0).covariance)[0]))
        self._skin = _SKIN * max(travel, 1e-4 * np.abs(places).max())
        self._shapes = shapes._replace(radius=shapes.radius + self._skin)
        sizes = shapes.radius + np.linalg.norm(shapes.upper - shapes.lower, axis=1) / 2
        self._isolated = gaps_between(shapes).min(1, initial=np.inf) > sizes / 10
        walls = np.flatnonzero((self._first <= 0) & (self._last >= linear.horizon))
        self._roadmap = build_roadmap(self._shapes, walls, starts, targets, self._skin)
        most = _MAX_COORDINATES // agent.dimension - 1
        if routes.segments is None:
            self.segments = min(max(_FEWEST_SEGMENTS, 4 * most_corners(self._roadmap)), most)
        else:
            self.segments = checks.whole(routes.segments, "segments", 2, most)

    def __call__(self, states: Floats, time: float) -> Options:
        log_z, controls, _ = self._linear(states, time)
        if time < self._linear.horizon:
            agent = self._linear.agent
            detours = self.detours(states, self.knots(time))
            gain = (
                detours.bridge.from_state.reshape(-1, agent.state_size) @ agent.control_matrix @ agent.noise
            )
            log_z += detours.log_survival
            controls += (detours.forces.reshape(log_z.size, -1) @ gain).reshape(controls.shape)
        return Options(log_z, controls)

    def knots(self, time: float) -> Floats:
        """The times of the knots of a route that starts at `time`."""
        horizon = self._linear.horizon
        times = self._linear.agent.terrain.timeline(time, horizon, (horizon - time) / self.segments)
        if len(times) * self._linear.agent.dimension > 2 * _MAX_COORDINATES:
            raise InputError(
                f"Obstacles come and go at too many times: a route would need {len(times):,} knots."
            )
        return times

    def detours(self, states: Floats, times: Floats) -> Detours:
        """Solve from `states`. The knots' `times` include each time when an obstacle comes or goes."""
        bridge = bridge_at(self._linear, times)
        targets, knots, d = bridge.from_target.shape
        span = (self._first < self._last).astype(np.int64)
        begin = np.searchsorted(times, self._first)
        end = np.minimum(np.searchsorted(times, self._last), knots - 1) + 1 - span
        end[self._last <= times[0]] = 0
        shapes = Shapes(*(each.copy() for each in self._shapes))
        course = Course(
            shapes, self._skin, begin, end, span, self._isolated, bridge.covariance, bridge.spread
        )
        room = Room(
            np.empty((knots, d)),
            new_search(knots, d, len(span)),
            new_search(knots, d, len(span)),
            new_encounters(len(span)),
            new_outlook(self._roadmap),
            new_swing(d),
        )
        result = Detours(np.empty((len(states), targets)), np.zeros((len(states), targets, knots, d)), bridge)
        from_states = (states @ bridge.from_state.reshape(knots * d, -1).T).reshape(-1, knots, d)
        _solve_all(self._shapes, course, self._roadmap, from_states, bridge.from_target, room, *result[:2])
        return result


@lean_kernel
def _solve_all(
    shapes: Shapes,
    course: Course,
    roadmap: Roadmap,
    from_states: Floats,
    from_targets: Floats,
    room: Room,
    log_chances: Floats,
    forces: Floats,
) -> None:
    mean = room.mean
    for state in range(len(from_states)):
        position = from_states[state, 0]
        _make_room(shapes, course, position, room.search.normal)
        look_from(roadmap, position, room.outlook)
        for target in range(len(from_targets)):
            for knot in range(len(mean)):
                for axis in range(mean.shape[1]):
                    mean[knot, axis] = from_states[state, knot, axis] + from_targets[target, knot, axis]
            log_chances[state, target] = -np.inf
            if find_route(course, roadmap, target, room):
                best = room.best
                own = forces[state, target]
                log_chance = log_survival(
                    course, mean, best.path, best.constraints, room.encounters, best.normal, own
                )
                log_chances[state, target] = add_ways_round(
                    course, mean, best.constraints, log_chance, room.search, room.swing, own
                )


@part
def _make_room(shapes: Shapes, course: Course, position: Floats, normal: Floats) -> None:
    """Give `course` the `shapes`, with those that hold the agent shrunk until it is on their surface.

    Noise takes agents into their clearance, and from there they must still have a route.
    """
    for obstacle in range(len(shapes.radius)):
        depth = 0.0
        if course.begin[obstacle] == 0:
            depth = max(-point_gap(shapes, obstacle, position, normal), 0.0)
        from_radius = min(depth, shapes.radius[obstacle] - course.skin)
        course.shapes.radius[obstacle] = shapes.radius[obstacle] - from_radius
        for axis in range(len(position)):
            lower = shapes.lower[obstacle, axis]
            upper = shapes.upper[obstacle, axis]
            # Only the face that the agent is behind gives way, so that no gap opens to the next obstacle.
            if depth > from_radius and normal[axis] > 0:
                upper -= (depth - from_radius) * normal[axis]
            elif depth > from_radius and normal[axis] < 0:
                lower -= (depth - from_radius) * normal[axis]
            course.shapes.lower[obstacle, axis] = lower
            course.shapes.upper[obstacle, axis] = upper
