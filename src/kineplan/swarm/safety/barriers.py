"""Barrier constraints: half-spaces of controls that leave each agent able to stop in time.

A plane separates an agent from an obstacle, or from the ball round another agent. If the agent is h from the
plane and nears it at the speed w, it needs the stopping distance S(w) = w × reaction + w²/(2 × braking), and
its barrier is h − S(w). The barrier must still exceed a margin for noise at the end of the step. Positions
and velocities there are linear in the controls, so that is a half-space of controls.

Any separating plane will do, and the one with the largest barrier is taken. For an agent that will pass by,
it lies along the course and asks for nothing. For one on a collision course it asks for a swerve, if there is
still room for one, and for braking otherwise. An agent that controls its velocity stops at once, so its S is
0.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, int64, part
from kineplan.swarm.checks import Floats
from kineplan.swarm.geometry import Shapes, copy, core_distance, dot, nearest_side, point_gap, support
from kineplan.swarm.obstacles import Flags

_BISECTIONS = 10
_OBSTACLE_BRAKING = 0.5  # The share of the greatest acceleration to count on. The rest is for noise.
_PAIR_BRAKING = 0.25  # It is less between agents, who may have to avoid several at once.
_PAIR_REACTION = 3  # in steps. Agents stay close for long, and undoing each step's noise at once is dear.
_NOISE_DELAY = 0.5  # See `_reaction`.
LEAST_ROOM = 0.02  # Agents stay this share further apart than they must, however low the noise.
_SHARE_OF_GAP = 0.4  # In a gap between obstacles, the margin on each side takes at most this share.


class Dynamics(NamedTuple):
    """How each kind of agent responds within one step. The first axis is the kind."""

    step: float  # its length
    position_gain: Floats  # (kinds, dimension, controls): from the control to the position after the step
    velocity_gain: Floats  # likewise; 0 for an agent without inertia
    noise: Floats  # (kinds, dimension, dimension): the covariance of position + step × velocity after it
    velocity_noise: Floats  # the largest standard deviation of the velocity after the step
    braking: Floats  # the greatest acceleration, or 0 for an agent without inertia
    control_limit: Floats  # on the control's length
    speed_limit: Floats  # on an inertial agent's speed before noise
    mobility: Floats  # 1/R


class Motion(NamedTuple):
    """The team now, and after the step if it had no control. The axes are the agent and the coordinate."""

    position: Floats
    velocity: Floats  # 0 for an agent without inertia
    next_position: Floats
    next_velocity: Floats
    course: Floats  # the velocity, or without inertia that which the optimal control asks for


class Solids(NamedTuple):
    """The solid obstacles."""

    shapes: Shapes
    gaps: Floats  # between each two
    least_room: float  # to keep from them, however low the noise
    faced: Flags  # (kinds, obstacles): whether that kind of agent has the obstacle
    standing: Flags  # during the step
    appearing: Flags  # at its end


class Barriers(NamedTuple):
    """Constraints Σ_side gain[side] · u[agents[side]] ≥ bound, with a row for each."""

    rows: NDArray[np.int64]  # one number: how many are needed, which may be more than there is room for
    agents: NDArray[np.int64]  # (rows, 2): the second is −1 for an obstacle
    gain: Floats  # (rows, 2, controls)
    bound: Floats
    multiplier: Floats


class Scratch(NamedTuple):
    """Room for single vectors, and the shape of one agent as another sees it."""

    normal: Floats
    trial: Floats
    side: Floats
    ahead: Floats
    offset: Floats
    course: Floats
    body: Shapes  # a ball at the origin, whose radius is the least distance


@part
def add_obstacle_barriers(
    dynamics: Dynamics,
    kinds: np.ndarray,
    motion: Motion,
    solids: Solids,
    margin: float,
    scratch: Scratch,
    barriers: Barriers,
) -> None:
    """Add a constraint for each agent and each obstacle near it. `margin` is in standard deviations."""
    shapes = solids.shapes
    normal = scratch.normal
    for agent in range(len(kinds)):
        kind = kinds[agent]
        position = motion.position[agent]
        braking = _OBSTACLE_BRAKING * dynamics.braking[kind]
        reaction = _reaction(dynamics, kind, -1, margin)
        for obstacle in range(len(shapes.radius)):
            if not solids.faced[kind, obstacle]:
                continue
            if solids.standing[obstacle]:
                _best_plane(
                    shapes,
                    obstacle,
                    position,
                    motion.course[agent],
                    dynamics.step,
                    reaction,
                    braking,
                    scratch,
                )
            elif solids.appearing[obstacle]:
                for axis in range(len(position)):
                    scratch.ahead[axis] = position[axis] + dynamics.step * motion.course[agent, axis]
                point_gap(shapes, obstacle, scratch.ahead, normal)
            else:
                continue
            room = max(_noise_room(dynamics, kind, -1, normal, margin), solids.least_room)
            bound = support(shapes, obstacle, normal, 1.0) + _fit_gaps(solids, kind, obstacle, position, room)
            lookahead = 0.0
            if solids.standing[obstacle]:
                gap = dot(normal, position) - bound
                lookahead = _lookahead(
                    gap, -dot(normal, motion.velocity[agent]), dynamics.step, reaction, braking
                )
            _add(dynamics, kinds, motion, agent, -1, normal, bound, lookahead, barriers)


@part
def add_pair_barriers(
    dynamics: Dynamics,
    kinds: np.ndarray,
    motion: Motion,
    order: np.ndarray,
    along: int,
    reach: float,
    margin: float,
    scratch: Scratch,
    barriers: Barriers,
) -> None:
    """Add a constraint for each two agents within `reach`. `order` sorts the agents on the axis `along`."""
    normal = scratch.normal
    offset = scratch.offset
    for place in range(len(order)):
        a = order[place]
        for b in order[place + 1 :]:
            if motion.position[b, along] - motion.position[a, along] > reach:
                break
            for axis in range(len(offset)):
                offset[axis] = motion.position[a, axis] - motion.position[b, axis]
                scratch.course[axis] = motion.course[a, axis] - motion.course[b, axis]
            if dot(offset, offset) > reach**2:
                continue
            braking = _PAIR_BRAKING * (dynamics.braking[kinds[a]] + dynamics.braking[kinds[b]])
            reaction = _reaction(dynamics, kinds[a], kinds[b], margin)
            _best_plane(
                scratch.body,
                int64(0),
                offset,
                scratch.course,
                dynamics.step,
                max(reaction, _PAIR_REACTION * dynamics.step),
                braking,
                scratch,
            )
            room = _noise_room(dynamics, kinds[a], kinds[b], normal, margin)
            bound = scratch.body.radius[0] + max(room, LEAST_ROOM * scratch.body.radius[0])
            approach = dot(normal, motion.velocity[b]) - dot(normal, motion.velocity[a])
            lookahead = _lookahead(dot(normal, offset) - bound, approach, dynamics.step, reaction, braking)
            _add(dynamics, kinds, motion, a, b, normal, bound, lookahead, barriers)
            if braking > 0 and lookahead < _PAIR_REACTION * dynamics.step:
                _add(dynamics, kinds, motion, a, b, normal, bound, _PAIR_REACTION * dynamics.step, barriers)
            if (dynamics.braking[kinds[a]] > 0) != (dynamics.braking[kinds[b]] > 0):
                # The one without inertia must not move into room that the other has yet to make.
                _add(dynamics, kinds, motion, a, b, normal, bound, 0.0, barriers)


@part
def _best_plane(
    shapes: Shapes,
    shape: int,
    position: Floats,
    course: Floats,
    step: float,
    delay: float,
    braking: float,
    scratch: Scratch,
) -> None:
    """Put in `scratch.normal` the normal of the separating plane with the largest barrier.

    It is the normal at the point that the agent reaches in the time S′(w), which bisection finds. An
    agent with inertia reacts `delay` after this step.
    """
    trial = scratch.trial
    point_gap(shapes, shape, position, scratch.normal)
    if dot(scratch.normal, course) >= 0:
        return
    reaction = step + delay if braking > 0 else step
    slowness = 1 / braking if braking > 0 else 0.0
    early = 0.0
    late = reaction + slowness * math.sqrt(dot(course, course))
    for _ in range(_BISECTIONS):
        time = (early + late) / 2
        for axis in range(len(position)):
            scratch.ahead[axis] = position[axis] + time * course[axis]
        outside_core = point_gap(shapes, shape, scratch.ahead, trial) > -shapes.radius[shape]
        approach = -dot(trial, course)
        separates = dot(trial, position) >= support(shapes, shape, trial, 1.0)
        if outside_core and separates and approach > 0 and time < reaction + slowness * approach:
            early = time
            copy(trial, scratch.normal)
        else:
            late = time

    # Noise can turn a course that grazed the shape into one that hits it, when it is too late to brake.
    approach = -dot(scratch.normal, course)
    gap = dot(scratch.normal, position) - support(shapes, shape, scratch.normal, 1.0)
    shortfall = approach * (reaction + slowness * approach / 2) - gap
    if braking > 0 and gap > 0 and shortfall > 0:
        copy(course, scratch.ahead)
        if nearest_side(shapes, shape, position, scratch.ahead, trial, scratch.side) < shortfall:
            copy(scratch.side, scratch.normal)


@inline
def _noise_room(dynamics: Dynamics, kind: int, other: int, normal: Floats, margin: float) -> float:
    """The distance that `margin` standard deviations of noise take along a normal, for one agent or two."""
    variance = 0.0
    kick = 0.0
    braking = 0.0
    for each in (kind, other):
        if each >= 0:
            for axis in range(len(normal)):
                variance += normal[axis] * dot(dynamics.noise[each, axis], normal)
            kick += (margin * dynamics.velocity_noise[each]) ** 2
            braking += dynamics.braking[each]
    return margin * math.sqrt(variance) + (kick / (2 * braking) if braking > 0 else 0.0)


@inline
def _reaction(dynamics: Dynamics, kind: int, other: int, margin: float) -> float:
    """The time to allow before braking, for one agent or two: a step, or more if noise rivals the brakes.

    While an agent brakes from the speed w, noise adds to its stopping distance an amount that has an
    exponential tail, whose scale is of the order wν/a² at the greatest acceleration a.
    """
    noise = 0.0
    braking = 0.0
    for each in (kind, other):
        if each >= 0:
            noise += dynamics.velocity_noise[each] ** 2 / dynamics.step
            braking += dynamics.braking[each]
    return max(dynamics.step, _NOISE_DELAY * margin**2 * noise / braking**2) if braking > 0 else dynamics.step


@inline
def _fit_gaps(solids: Solids, kind: int, obstacle: int, position: Floats, room: float) -> float:
    """Shrink the room for noise where it would close the gap to another obstacle near the agent."""
    fitted = room
    for other in range(len(solids.standing)):
        gap = solids.gaps[obstacle, other]
        present = solids.faced[kind, other] and (solids.standing[other] or solids.appearing[other])
        if present and 0 < _SHARE_OF_GAP * gap < fitted:
            away = core_distance(solids.shapes, other, position) - solids.shapes.radius[other]
            if away < gap + 2 * room:
                fitted = _SHARE_OF_GAP * gap
    return fitted


@inline
def _lookahead(gap: float, approach: float, step: float, reaction: float, braking: float) -> float:
    """S(w)/w at the greatest speed w that is allowed after the step, which makes the barrier linear there."""
    left = gap - approach * step / 2
    if left <= 0 or not 0 < braking < np.inf:
        return reaction
    delay = reaction + step / 2
    allowed = braking * (math.sqrt(delay**2 + 2 * left / braking) - delay)
    return reaction + allowed / (2 * braking)


@part
def _add(
    dynamics: Dynamics,
    kinds: np.ndarray,
    motion: Motion,
    a: int,
    b: int,
    normal: Floats,
    bound: float,
    lookahead: float,
    barriers: Barriers,
) -> None:
    """Ask that normal · (y_a − y_b) ≥ bound after the step, where y = position + lookahead × velocity.

    The constraint is left out if no control within the limits can break it, or none has any effect on it.
    """
    row = min(barriers.rows[0], len(barriers.bound) - 1)
    most = 0.0
    for side in range(2):
        agent = b if side else a
        sign = -1.0 if side else 1.0
        barriers.agents[row, side] = agent
        if agent < 0:
            continue
        kind = kinds[agent]
        bound -= sign * dot(normal, motion.next_position[agent])
        bound -= sign * lookahead * dot(normal, motion.next_velocity[agent])
        gain = barriers.gain[row, side]
        for control in range(len(gain)):
            moved = dot(normal, dynamics.position_gain[kind, :, control])
            gain[control] = sign * (moved + lookahead * dot(normal, dynamics.velocity_gain[kind, :, control]))
        if dot(gain, gain) > 0:
            most += math.sqrt(dot(gain, gain)) * dynamics.control_limit[kind]
    barriers.bound[row] = bound
    if most > 0 and bound > -most:
        barriers.rows[0] += 1
