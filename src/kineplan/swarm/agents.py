"""How one agent moves, and what it pays on the way.

    dx = (A x + b(x, t)) dt + B (u dt + dξ),   ⟨dξ dξᵀ⟩ = ν dt,   running cost ½ uᵀR u + V(x, t)

The control problem is linear in Z = exp(−J/λ) only if ν = λR⁻¹: control is cheap just where noise is strong.
"""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError
from kineplan.swarm import checks
from kineplan.swarm.checks import Floats
from kineplan.swarm.obstacles import Flags, Obstacle, Terrain

Field = Callable[[Floats, float], ArrayLike]
MAX_OBSTACLES = 1_000
_POWERS = np.arange(32)


class Transition(NamedTuple):
    """Under a constant push p, the state after some time is N(flow x + response p, covariance)."""

    flow: Floats
    response: Floats
    covariance: Floats


class Agent:
    """The dynamics and running costs of an agent whose position has `dimension` coordinates.

    noise: ν. A number, a diagonal or a matrix.
    control_cost: R, likewise. The default is 1, or λν⁻¹ if `temperature` gives λ.
    temperature: λ, from which R follows.
    drift: b. A constant vector, or a function of states (one in each row) and the time.
    drift_matrix, control_matrix: A and B. Either may make the state longer than the position.
    output_matrix: H, such that Hx is the position. Rows past `dimension` are steered to zero at the end.
    state_cost: V, a function of states and the time that returns one cost for each. It may be infinite.
    obstacles: `Box` and `Ball` objects, which add to V.
    clearance: a margin by which the controller takes obstacles to be larger than they are.
    max_speed: the limit on an inertial agent's speed. For an agent that controls its velocity, it limits |u|.
    max_acceleration: the limit on |u| for an inertial agent.
    """

    def __init__(
        self,
        dimension: int = 1,
        *,
        noise: ArrayLike = 1.0,
        control_cost: ArrayLike | None = None,
        temperature: float | None = None,
        drift: ArrayLike | Field = 0.0,
        drift_matrix: ArrayLike | None = None,
        control_matrix: ArrayLike | None = None,
        output_matrix: ArrayLike | None = None,
        state_cost: Field | None = None,
        obstacles: Iterable[Obstacle] = (),
        clearance: float = 0.0,
        max_speed: float = math.inf,
        max_acceleration: float = math.inf,
    ) -> None:
        self.dimension = d = checks.whole(dimension, "dimension", 1, checks.MAX_DIMENSION)
        a = _matrix(drift_matrix, "drift_matrix")
        b = _matrix(control_matrix, "control_matrix")
        h = _matrix(output_matrix, "output_matrix")
        self.state_size = k = (
            len(a) if a is not None else len(b) if b is not None else d if h is None else len(h.T)
        )
        self.drift_matrix = np.zeros((k, k)) if a is None else checks.shaped(a, "drift_matrix", (k, k))
        self.control_matrix = np.eye(k) if b is None else checks.shaped(b, "control_matrix", (k, len(b.T)))
        self.output_matrix = np.eye(d, k) if h is None else checks.shaped(h, "output_matrix", (len(h), k))
        if not d <= len(self.output_matrix) <= k:
            raise InputError(
                f"A state of {k} and {len(self.output_matrix)} outputs cannot hold a position of {d}."
            )
        self.control_size = self.control_matrix.shape[1]
        if not checks.numbers(noise, "noise").any():
            raise InputError("noise must be positive. For agents that have next to none, give 1e-9.")
        self.noise = checks.positive_definite(noise, "noise", self.control_size)
        self.control_cost, self.temperature = _match(self.noise, control_cost, temperature)
        self.diffusion = self.control_matrix @ self.noise @ self.control_matrix.T

        self._drift = drift if callable(drift) else None
        self.constant_drift = checks.vector(0.0 if callable(drift) else drift, "drift", k)
        if state_cost is not None and not callable(state_cost):
            raise InputError("state_cost must be a function of states and the time.")
        self._state_cost = state_cost
        self.terrain = Terrain(_checked(list(obstacles), d))
        margin = checks.not_negative(clearance, "clearance")
        self.avoided = (
            Terrain(each.grown(margin) for each in self.terrain.obstacles) if margin else self.terrain
        )
        self.has_drift_function = self._drift is not None
        self.has_drift = self.has_drift_function or bool(self.constant_drift.any())
        self.has_state_cost = state_cost is not None
        self.has_functions = self.has_drift_function or self.has_state_cost
        self.is_linear = not (self.has_functions or self.terrain.obstacles)
        self._pull = float(np.abs(self.drift_matrix).sum(1).max())
        self._identity = np.eye(k)

        # An agent has inertia if its control does not move its position directly.
        to_position = self.output_matrix[:d]
        self.has_inertia = not (to_position @ self.control_matrix).any()
        self.velocity_matrix = to_position @ self.drift_matrix * self.has_inertia
        self.steers_velocity = self.has_inertia and np.array_equal(
            self.output_matrix[d:], self.velocity_matrix
        )
        self.max_speed = checks.limit(max_speed, "max_speed")
        self.max_acceleration = checks.limit(max_acceleration, "max_acceleration")
        self.control_limit = self.max_acceleration if self.has_inertia else self.max_speed
        self.has_limits = min(self.max_speed, self.max_acceleration) < math.inf
        if self.has_limits:
            self._check_limits()

    def _check_limits(self) -> None:
        d = self.dimension
        if self.has_inertia:
            friction = self.drift_matrix[-1, -1]
            is_plain = np.array_equal(self.drift_matrix, np.kron([[0, 1], [0, friction]], np.eye(d)))
            steered = self.velocity_matrix @ self.control_matrix
        elif self.max_acceleration < math.inf:
            raise InputError("max_acceleration needs an inertial agent. This one controls its velocity.")
        else:
            is_plain = True
            steered = self.output_matrix[:d] @ self.control_matrix
        if not (is_plain and np.array_equal(steered, np.eye(d))):
            raise InputError(
                "max_speed and max_acceleration need an agent whose control is its velocity or, with "
                "`inertial`, its acceleration. This one has other matrices."
            )

    @classmethod
    def inertial(
        cls, dimension: int = 1, *, at_rest: bool = False, friction: float = 0.0, **rest: Any
    ) -> "Agent":
        """An agent that controls its acceleration. Its state is the position, then the velocity.

        dimension: the coordinates of its position.
        at_rest: it also pays for missing the problem's `arrival_velocity`, by default that of its target.
        friction: the share of its velocity that it loses in a unit of time.
        rest: other arguments, which go to `Agent`.
        """
        eye = np.eye(checks.whole(dimension, "dimension", 1, checks.MAX_DIMENSION // 2))
        return cls(
            dimension,
            drift_matrix=np.kron([[0, 1], [0, -checks.number(friction, "friction")]], eye),
            control_matrix=np.kron([[0], [1]], eye),
            output_matrix=np.eye(2 * len(eye)) if at_rest else None,
            **rest,
        )

    def position(self, states: Floats) -> Floats:
        """The positions of states along the last axis."""
        return states @ self.output_matrix[: self.dimension].T

    def velocity(self, states: Floats) -> Floats:
        """The velocities that states along the last axis hold: zeros for an agent without inertia."""
        return states @ self.velocity_matrix.T

    def push(self, states: Floats, time: float) -> Floats:
        """The part of b(x, t) that was given as a function, for states along the last axis."""
        if self._drift is None:
            return np.zeros(states.shape)
        result = _call(self._drift, "drift", states, time, (self.state_size,))
        if not np.isfinite(result).all():
            raise InputError(f"The drift function returned a value that is not finite at time {time:g}.")
        return result

    def state_cost(self, states: Floats, time: float) -> Floats:
        """The part of V(x, t) that was given as a function, for states along the last axis."""
        if self._state_cost is None:
            return np.zeros(states.shape[:-1])
        result = _call(self._state_cost, "state_cost", states, time, ())
        if not (result > -math.inf).all():
            raise InputError(f"The state_cost function returned NaN or -inf at time {time:g}.")
        return result

    def running_cost(
        self, start: Floats, end: Floats, first: float, last: float, terrain: Terrain
    ) -> tuple[Floats, Flags]:
        """The finite part of ∫V dt over straight moves, and which moves had an infinite part."""
        cost, hit = terrain.passage(self.position(start), self.position(end), first, last)
        if self._state_cost is not None:
            rate = (self.state_cost(start, first) + self.state_cost(end, last)) / 2
            hit |= np.isinf(rate)
            cost += np.where(np.isinf(rate), 0.0, rate) * (last - first)
        return cost, hit

    def transition(self, duration: float) -> Transition:
        """The exact effect of A and the noise over `duration`."""
        if not self._pull:
            return Transition(self._identity, duration * self._identity, duration * self.diffusion)
        # One block exponential (Van Loan's) over a short time, then doubling, lest exp(−Aτ) overflow.
        doublings = max(0, math.frexp(self._pull * duration)[1])
        k = self.state_size
        short = math.ldexp(self._pull * duration, -doublings)
        top = self._series @ short**_POWERS
        flow = top[:, :k]
        response = top[:, 2 * k :]
        covariance = top[:, k : 2 * k] @ top[:, :k].T
        for _ in range(doublings):
            response = response + flow @ response
            covariance = covariance + flow @ covariance @ flow.T
            flow = flow @ flow
            if np.abs(flow).max() > checks.MAX_MAGNITUDE:
                raise InputError(
                    f"drift_matrix makes the state grow more than 1e30-fold in time {duration:g}."
                )
        return Transition(flow, response, covariance)

    @cached_property
    def _series(self) -> Floats:
        """The top rows of the block exponential's Taylor terms in ‖A‖τ, which is at most 1.

        SciPy's `expm` would wake the BLAS threads, which on a busy machine costs a thousand times the work.
        """
        k = self.state_size
        a = self.drift_matrix
        block = np.zeros((3 * k, 3 * k))
        block[:k] = np.hstack([a, self.diffusion, self._identity])
        block[k : 2 * k, k : 2 * k] = -a.T
        terms = [np.eye(k, 3 * k)]
        for power in _POWERS[1:]:
            terms.append(terms[-1] @ block / (self._pull * power))
        return np.stack(terms, axis=-1)


def square_root(covariance: Floats) -> Floats:
    """A matrix L with LLᵀ = `covariance`, which may be singular."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0.0)) @ vectors.T


def _match(noise: Floats, control_cost: ArrayLike | None, temperature: float | None) -> tuple[Floats, float]:
    """R and λ such that ν = λR⁻¹."""
    given = None if temperature is None else checks.positive(temperature, "temperature")
    if control_cost is None and given is not None:
        return given * np.linalg.inv(noise), given
    cost = checks.positive_definite(1.0 if control_cost is None else control_cost, "control_cost", len(noise))
    product = noise @ cost
    found = given or float(np.trace(product)) / len(noise)
    if not np.allclose(product / found, np.eye(len(noise)), rtol=0, atol=1e-6):
        raise InputError(
            "Path-integral control needs ν = λR⁻¹: noise times control_cost must be one number λ (the "
            f"temperature) in every direction, but it is {product.round(9).tolist()}"
            + (f" and λ is {given:g}" if given else "")
            + ". Give temperature and leave out control_cost, which then follows from the noise."
        )
    return cost, found


def _matrix(value: ArrayLike | None, name: str) -> Floats | None:
    if value is None:
        return None
    matrix = np.atleast_2d(checks.numbers(value, name))
    if matrix.ndim > 2 or max(matrix.shape) > checks.MAX_DIMENSION:
        raise InputError(f"{name} must be a matrix of at most {checks.MAX_DIMENSION} rows and columns.")
    return matrix


def _checked(obstacles: list[Obstacle], dimension: int) -> list[Obstacle]:
    if len(obstacles) > MAX_OBSTACLES:
        raise InputError(f"There are {len(obstacles):,} obstacles, and the limit is {MAX_OBSTACLES:,}.")
    for place, each in enumerate(obstacles, 1):
        if not isinstance(each, Obstacle) or len(each.lower) != dimension:
            raise InputError(f"Obstacle no. {place} must be a Box or a Ball with {dimension} coordinates.")
    return obstacles


def _call(function: Field, name: str, states: Floats, time: float, shape: tuple[int, ...]) -> Floats:
    rows = states.reshape(-1, states.shape[-1])
    result = np.asarray(function(rows, float(time)), dtype=float)
    if result.shape not in ((len(rows), *shape), shape):
        raise InputError(
            f"For states of shape {rows.shape}, the {name} function must return the shape "
            f"{(len(rows), *shape)}, not {result.shape}."
        )
    return np.broadcast_to(result, (len(rows), *shape)).reshape((*states.shape[:-1], *shape))
