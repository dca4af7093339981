"""Rules of the road, for agents that block each other.

The least change to two opposed controls is to stop both. So an agent that has stalled against another, short
of its target, also steps aside. All step to the same hand, which turns a knot of agents into a roundabout.
Agents whose courses cross do so sooner and harder. If they are bound in opposite directions there may be no
room beside each other, as in a corridor. So the one with the higher number gives way: it stops pressing on,
and is pushed back until it can step aside.
"""

import math

import numpy as np

from kineplan.compiled import inline, part
from kineplan.swarm.checks import Floats
from kineplan.swarm.geometry import dot, make_unit
from kineplan.swarm.safety.barriers import Barriers, Dynamics, Motion, Scratch

# An agent has stalled if it gets less than the first share of its control, and has less than the second share
# of the speed that it needs.
_STALLED = (0.3, 0.3)
_STALLED_IF_CROSSING = (0.7, 1.5)
_CROSSING = 0.8  # Two courses cross below this cosine,
_OPPOSITE = -0.7  # and are opposite below this.

# The roles, of which a later one overrides an earlier. For each, the onward and the sideways control, as
# multiples of the optimal control.
_FREE = 0
_STEPS_ASIDE = 1
_PUSHES_ON = 2
_GIVES_WAY = 3
_ONWARD = (1.0, 1.0, 2.0, 0.0)
_SIDEWAYS = (0.0, 1.0, 2.0, 2.0)


@part
def break_deadlocks(
    dynamics: Dynamics,
    kinds: np.ndarray,
    motion: Motion,
    barriers: Barriers,
    needed: Floats,
    controls: Floats,
    roles: np.ndarray,
    scratch: Scratch,
    wanted: Floats,
) -> bool:
    """Change the `wanted` controls of agents that are stuck under `controls`. False if none is.

    needed: each agent's velocity if it went straight to its target in the time left, and 0 once it is there.
    """
    roles[:] = _FREE
    stuck = False
    for row in range(barriers.rows[0]):
        a = min(barriers.agents[row, 0], barriers.agents[row, 1])
        b = max(barriers.agents[row, 0], barriers.agents[row, 1])
        if a < 0 or barriers.multiplier[row] == 0:
            continue
        lengths = math.sqrt(dot(needed[a], needed[a]) * dot(needed[b], needed[b]))
        cosine = dot(needed[a], needed[b]) / lengths if lengths > 0 else 1.0
        control_share, speed_share = _STALLED_IF_CROSSING if cosine < _CROSSING else _STALLED
        for agent in (a, b):
            size = math.sqrt(dot(wanted[agent], wanted[agent]))
            allowed = min(size, dynamics.control_limit[kinds[agent]])
            held_back = dot(controls[agent], wanted[agent]) < control_share * size * allowed
            progress = dot(motion.velocity[agent], needed[agent])
            if held_back and progress < speed_share * dot(needed[agent], needed[agent]):
                stuck = True
                roles[agent] = max(roles[agent], _PUSHES_ON if cosine < _CROSSING else _STEPS_ASIDE)
                if cosine < _OPPOSITE:
                    roles[a] = max(roles[a], _PUSHES_ON)
                    roles[b] = _GIVES_WAY
    for agent in range(len(roles)):
        if roles[agent] != _FREE:
            _step_aside(dynamics.position_gain[kinds[agent]], roles[agent], scratch, wanted[agent])
    return stuck


@inline
def _step_aside(gain: Floats, role: int, scratch: Scratch, wanted: Floats) -> None:
    """Scale a control for the agent's role, and add one that moves the agent to its right."""
    ahead = scratch.ahead
    right = scratch.normal
    d = len(ahead)
    for axis in range(d):
        ahead[axis] = dot(gain[axis], wanted)
        right[axis] = 0.0
    make_unit(ahead)
    # Turn in the plane of the first two axes or, for a course nearly square to that, in one that holds it.
    other = 1
    for axis in range(2, d):
        if abs(ahead[axis]) > max(0.9, abs(ahead[other])):
            other = axis
    if d > 1:
        right[0] = ahead[other]
        right[other] = -ahead[0]
    size = math.sqrt(dot(wanted, wanted))
    response = 0.0
    for control in range(len(wanted)):
        response += dot(gain[:, control], right) ** 2
    for control in range(len(wanted)):
        sideways = dot(gain[:, control], right) / math.sqrt(response) if response > 0 else 0.0
        wanted[control] = _ONWARD[role] * wanted[control] + _SIDEWAYS[role] * size * sideways
