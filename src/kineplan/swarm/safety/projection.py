"""The controls nearest to the wanted ones that meet the barriers and the limits, for the whole team at once.

Nearest means the least Σ ½R|u − wanted|², which is the rate at which a departure from the optimal control
adds to the expected cost. Dykstra's method projects onto each constraint in turn, after giving back what that
constraint took in the last sweep. In a crush the constraints can contradict each other. Then the limits come
first and the obstacles next, because two agents can both still make room in the next step.
"""

import math
from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, int64, part
from kineplan.swarm.checks import Floats
from kineplan.swarm.geometry import copy, dot
from kineplan.swarm.safety.barriers import Barriers, Dynamics, Motion

_MAX_SWEEPS = 500
_TOLERANCE = 1e-5  # on the largest move in a sweep, as a share of the largest in the first


class Taken(NamedTuple):
    """What each limit took from each agent's control in the last sweep."""

    by_speed: Floats
    by_control: Floats


@part
def project(
    dynamics: Dynamics,
    kinds: np.ndarray,
    motion: Motion,
    barriers: Barriers,
    wanted: Floats,
    taken: Taken,
    controls: Floats,
) -> None:
    """Fill `controls`, and leave each barrier's multiplier, positive if it binds. Pairs come first."""
    copy(wanted.reshape(-1), controls.reshape(-1))
    if not _settle(dynamics, kinds, motion, barriers, int64(0), taken, controls):
        first_obstacle_row = int64(0)
        while first_obstacle_row < barriers.rows[0] and barriers.agents[first_obstacle_row, 1] >= 0:
            first_obstacle_row += 1
        _settle(dynamics, kinds, motion, barriers, first_obstacle_row, taken, controls)


@part
def _settle(
    dynamics: Dynamics,
    kinds: np.ndarray,
    motion: Motion,
    barriers: Barriers,
    first_row: int,
    taken: Taken,
    controls: Floats,
) -> bool:
    """Project onto the limits and the barriers from `first_row` on. False if the controls do not settle."""
    barriers.multiplier[first_row : barriers.rows[0]] = 0.0
    taken.by_speed[:] = 0.0
    taken.by_control[:] = 0.0
    scale = 0.0
    for _ in range(_MAX_SWEEPS):
        largest = 0.0
        for row in range(first_row, barriers.rows[0]):
            largest = max(largest, _meet_barrier(dynamics, kinds, barriers, row, controls))
        for agent in range(len(kinds)):
            kind = kinds[agent]
            control = controls[agent]
            coasting = motion.next_velocity[agent]
            if dynamics.speed_limit[kind] < np.inf:
                gain = dynamics.velocity_gain[kind, 0, 0]
                radius = dynamics.speed_limit[kind] / gain
                largest = max(
                    largest, _meet_limit(control, coasting, -1 / gain, radius, taken.by_speed[agent])
                )
            if dynamics.control_limit[kind] < np.inf:
                radius = dynamics.control_limit[kind]
                largest = max(largest, _meet_limit(control, control, 0.0, radius, taken.by_control[agent]))
        scale = max(scale, largest)
        if largest <= _TOLERANCE * scale:
            return True
    return False


@inline
def _meet_barrier(
    dynamics: Dynamics, kinds: np.ndarray, barriers: Barriers, row: int, controls: Floats
) -> float:
    """Project onto one half-space, and return the size of the move."""
    sides = 2 if barriers.agents[row, 1] >= 0 else 1
    shortfall = barriers.bound[row]
    for side in range(sides):
        shortfall -= dot(barriers.gain[row, side], controls[barriers.agents[row, side]])
    if shortfall <= 0 and barriers.multiplier[row] == 0:
        return 0.0
    response = 0.0
    size = 0.0
    for side in range(sides):
        gain = barriers.gain[row, side]
        mobility = dynamics.mobility[kinds[barriers.agents[row, side]]]
        response += mobility * dot(gain, gain)
        size += mobility**2 * dot(gain, gain)
    change = max(shortfall / response, -barriers.multiplier[row])
    barriers.multiplier[row] += change
    for side in range(sides):
        agent = barriers.agents[row, side]
        for axis in range(controls.shape[1]):
            controls[agent, axis] += change * dynamics.mobility[kinds[agent]] * barriers.gain[row, side, axis]
    return abs(change) * math.sqrt(size)


@inline
def _meet_limit(control: Floats, centre: Floats, scale: float, radius: float, taken: Floats) -> float:
    """Project onto the ball round `scale` × `centre`, and return the size of the move."""
    squared = 0.0
    for axis in range(len(centre)):
        squared += (control[axis] + taken[axis] - scale * centre[axis]) ** 2
    excess = max(1 - radius / math.sqrt(squared), 0.0) if squared > 0 else 0.0
    moved = 0.0
    for axis in range(len(centre)):
        take = excess * (control[axis] + taken[axis] - scale * centre[axis])
        moved += (taken[axis] - take) ** 2
        control[axis] += taken[axis] - take
        taken[axis] = take
    return math.sqrt(moved)
