"""A team, its targets and its costs."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kineplan.errors import InputError
from kineplan.swarm import checks
from kineplan.swarm.agents import Agent
from kineplan.swarm.checks import Floats
from kineplan.swarm.costs import FactorGraph, Term
from kineplan.swarm.obstacles import Terrain
from kineplan.swarm.safety.distances import closest_approach
from kineplan.swarm.safety.settings import Safety
from kineplan.swarm.solvers.choice import Settings, choose_solver
from kineplan.swarm.solvers.gaussian import Gaussian, Solver
from kineplan.swarm.targets import Tracks, Waypoints


class Problem:
    """Agents that must reach targets by the time `horizon`, at the least expected cost.

    agents: one `Agent` for all, or a list with one for each. Agents that are alike should share one object.
    start: a row for each agent. A row as short as the position is filled up with zeros.
    targets: a row for each target. In one dimension, both may be flat lists.
    target_velocity: for targets that move, one velocity for all or a row for each. `targets` are then the
        places at time 0, and the attribute `targets` holds those at the horizon.
    waypoints: a `Waypoints` for each target that follows a path instead.
    arrival_velocity: the velocity at which inertial agents with `at_rest` should arrive, one for all or a row
        for each target. The default is the target's own at the horizon.
    arrival_radius: an agent that ends within this distance of a target is reported as arrived.
    costs: terms of the end cost E(s), such as `Spread` and `Relation`.
    stiffness: α, where missing a target by r costs ½α|r|². It may be a diagonal, a matrix or `math.inf`.
    steps: the control steps in an episode.
    solver: `Grid`, `Routes` or `Sampling`, for agents without a closed form. The default is the best that
        fits.
    safety: the settings of the safety filter. By default it keeps agents out of solid obstacles.
    name: the title of the results.
    """

    def __init__(
        self,
        agents: Agent | Sequence[Agent],
        *,
        start: ArrayLike | Sequence[ArrayLike],
        targets: ArrayLike,
        target_velocity: ArrayLike | None = None,
        waypoints: Iterable[Waypoints] = (),
        arrival_velocity: ArrayLike | None = None,
        arrival_radius: float | None = None,
        costs: Iterable[Term] = (),
        horizon: float = 1.0,
        stiffness: ArrayLike = 20.0,
        steps: int = 100,
        solver: Settings | None = None,
        safety: Safety | None = None,
        name: str = "swarm",
    ) -> None:
        self.name = str(name)
        self.solver = solver
        if not isinstance(solver, Settings | None):
            raise InputError(f"solver must be Grid(...), Routes(...) or Sampling(...), not {solver!r:.60}.")
        if not isinstance(safety, Safety | None):
            raise InputError(f"safety must be Safety(...), not {safety!r:.60}.")
        self.safety = safety or Safety()
        self.horizon = checks.positive(horizon, "horizon")
        self.steps = checks.whole(steps, "steps", 1, checks.MAX_STEPS)
        places = _rows(targets)
        velocities = _velocities(target_velocity, "target_velocity", np.zeros(places.shape))
        self.tracks = Tracks(places, velocities, waypoints)
        self.target_velocity = self.tracks.velocities_before(self.horizon)
        self.arrival_velocity = _velocities(arrival_velocity, "arrival_velocity", self.target_velocity)
        self.targets = self.tracks.places_at(self.horizon)
        self.arrival_radius = (
            None if arrival_radius is None else checks.positive(arrival_radius, "arrival_radius")
        )
        quadratic = checks.numbers(stiffness, "stiffness", infinite=True)
        self.stiffness = None if (quadratic == math.inf).all() else quadratic

        rows = start if isinstance(start, Sequence) else np.atleast_1d(np.asarray(start))
        check_size(len(rows), len(self.targets))
        self.agents = (agents,) * len(rows) if isinstance(agents, Agent) else tuple(agents)
        if len(self.agents) != len(rows):
            raise InputError(f"There are {len(self.agents)} agents, but start has {len(rows)} rows.")
        self.kinds = _kinds(self.agents, self.targets.shape[1])
        self.kind_numbers = np.empty(len(rows), np.int64)
        for kind, members in enumerate(self.kinds.values()):
            self.kind_numbers[members] = kind
        self.temperature = self.agents[0].temperature
        self.control_size = max(agent.control_size for agent in self.kinds)
        self.closed_forms = {
            agent: Gaussian(agent, self.targets, self.arrival_velocity, self.stiffness, self.horizon)
            for agent in self.kinds
        }
        self.start = np.zeros((len(rows), max(agent.state_size for agent in self.kinds)))
        for index, (agent, row) in enumerate(zip(self.agents, rows, strict=True)):
            state = checks.numbers(row, "start").ravel()
            if len(state) not in (agent.dimension, agent.state_size, self.start.shape[1]):
                raise InputError(
                    f"The start of agent {index} has {len(state)} numbers, not {agent.state_size}."
                )
            self.start[index, : min(len(state), agent.state_size)] = state[: agent.state_size]
        self.graph = FactorGraph(len(rows), len(self.targets), costs)
        self.terrain = Terrain(
            dict.fromkeys(each for agent in self.kinds for each in agent.terrain.obstacles)
        )
        self.times = self.terrain.timeline(0.0, self.horizon, self.horizon / self.steps)
        self.keeps_distance = self.safety.distance > 0 and len(rows) > 1
        self._check_obstacles()
        self._check_distances()
        self._check_velocities(is_given=arrival_velocity is not None)

    def __repr__(self) -> str:
        return f"<Problem {self.name!r}: {len(self.agents)} agents, {len(self.targets)} targets>"

    def positions(self, states: Floats) -> Floats:
        """The positions of team states, which fill the last two axes."""
        result = np.empty((*states.shape[:-1], self.targets.shape[1]))
        for agent, members in self.kinds.items():
            result[..., members, :] = agent.position(states[..., members, : agent.state_size])
        return result

    def targets_at(self, time: float) -> Floats:
        """Where the targets are at `time`, with a row for each."""
        return self.tracks.places_at(time)

    def solve(self, agent: Agent) -> Solver:
        """Solve one kind of agent for each target."""
        starts = self.start[self.kinds[agent], : agent.state_size]
        room = checks.MAX_STORED // max(sum(not kind.is_linear for kind in self.kinds), 1)
        return choose_solver(self.closed_forms[agent], self.solver, starts, self.steps, room)

    def _check_distances(self) -> None:
        if not self.keeps_distance:
            return
        starts = self.positions(self.start)[None]
        least, too_close = closest_approach(starts, starts, self.safety.distance)
        if too_close.any():
            raise InputError(
                f"Agent {too_close.argmax()} starts nearer to another than the safety distance, "
                f"{self.safety.distance:g}: the nearest two are {least[0]:.3g} apart. Move them apart."
            )

    def _check_velocities(self, *, is_given: bool) -> None:
        if is_given and not any(agent.steers_velocity for agent in self.kinds):
            raise InputError(
                "arrival_velocity needs inertial agents with `at_rest`, which pay for missing it."
            )
        arrival = np.linalg.norm(self.arrival_velocity, axis=1).min()
        for agent, members in self.kinds.items():
            speeds = np.linalg.norm(agent.velocity(self.start[members, : agent.state_size]), axis=1)
            if speeds.max() > agent.max_speed:
                raise InputError(
                    f"Agent {members[speeds.argmax()]} starts at the speed {speeds.max():.3g}, above its "
                    f"max_speed, {agent.max_speed:g}."
                )
            if agent.steers_velocity and arrival > agent.max_speed:
                raise InputError(
                    f"Agent {members[0]} must arrive at a speed of at least {arrival:.3g}, above its "
                    f"max_speed, {agent.max_speed:g}."
                )

    def _check_obstacles(self) -> None:
        for each in self.terrain.obstacles:
            if each.first == each.last and not 0 < each.first < self.horizon:
                raise InputError(
                    f"An obstacle's instant, {each.first:g}, must lie between 0 and the horizon."
                )
        for agent, members in self.kinds.items():
            starts = agent.position(self.start[members, : agent.state_size])
            for each in agent.terrain.standing(0.0):
                if each.is_solid and (inside := each.contains(starts)).any():
                    raise InputError(f"Agent {members[inside.argmax()]} starts inside a solid obstacle.")


def check_size(agents: int, targets: int) -> None:
    """Refuse a team past the limits."""
    if (
        not (0 < agents <= checks.MAX_AGENTS and targets <= checks.MAX_TARGETS)
        or agents * targets > checks.MAX_PAIRS
    ):
        raise InputError(
            f"The problem has {agents:,} agents and {targets:,} targets. The limits are "
            f"1 to {checks.MAX_AGENTS:,} agents, {checks.MAX_TARGETS:,} targets and "
            f"{checks.MAX_PAIRS:,} pairs of the two."
        )


def _rows(targets: ArrayLike) -> Floats:
    array = checks.numbers(targets, "targets")
    if array.ndim > 2:
        raise InputError("targets must have one row of coordinates for each target.")
    return array if array.ndim == 2 else array.reshape(-1, 1)


def _velocities(value: ArrayLike | None, name: str, default: Floats) -> Floats:
    """A velocity for each target, from one for all or a row for each."""
    if value is None:
        return default
    array = checks.numbers(value, name)
    targets, dimension = default.shape
    if dimension == 1 and array.ndim < 2:
        array = array.reshape(-1, 1)
    if array.shape not in ((dimension,), (1, dimension), default.shape):
        raise InputError(
            f"{name} must be one velocity with {dimension} coordinates, or a list of {targets}, one for each "
            f"target. It has the shape {array.shape}."
        )
    return np.broadcast_to(array, default.shape).copy()


def _kinds(agents: Sequence[Agent], dimension: int) -> dict[Agent, NDArray[np.intp]]:
    """The members of the team that share each `Agent`."""
    members: dict[Agent, list[int]] = {}
    for index, agent in enumerate(agents):
        if not isinstance(agent, Agent):
            raise InputError(f"agents must hold Agent objects, not {agent!r:.60}.")
        if agent.dimension != dimension:
            raise InputError(
                f"Agent {index} has dimension {agent.dimension}, but the targets have {dimension}."
            )
        if not math.isclose(agent.temperature, agents[0].temperature, rel_tol=1e-6):
            raise InputError(
                "Path-integral control needs ν = λR⁻¹ with one λ for the whole team, but noise times "
                f"control_cost is {agents[0].temperature:g} for agent 0 and {agent.temperature:g} for agent "
                f"{index}. Give all the same temperature and leave out control_cost."
            )
        members.setdefault(agent, []).append(index)
    return {agent: np.array(indices) for agent, indices in members.items()}
