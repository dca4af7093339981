"""How close the agents came to each other."""

import math

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.swarm.checks import Floats
from kineplan.swarm.obstacles import Flags


def closest_approach(start: Floats, end: Floats, distance: float) -> tuple[Floats, Flags]:
    """The least distance within each team of a batch, and which agents came within `distance` of another.

    The agents move in straight lines from `start` to `end`, whose axes are the team, agent and coordinate.
    """
    along = int(np.ptp(start[0], axis=0).argmax())
    order = np.argsort(np.minimum(start[..., along], end[..., along]), axis=1)
    least = np.empty(len(start))
    too_close = np.zeros(start.shape[:2], bool)
    _sweep(np.ascontiguousarray(start), np.ascontiguousarray(end), order, along, distance, least, too_close)
    return least, too_close


@lean_kernel
def _sweep(
    starts: Floats,
    ends: Floats,
    orders: np.ndarray,
    along: int,
    distance: float,
    least: Floats,
    too_close: Flags,
) -> None:
    for team in range(len(starts)):
        start = starts[team]
        end = ends[team]
        order = orders[team]
        least[team] = np.inf
        for place in range(len(order)):
            a = order[place]
            for b in order[place + 1 :]:
                apart = min(start[b, along], end[b, along]) - max(start[a, along], end[a, along])
                if apart > max(least[team], distance):
                    break
                offset_squared = product = move_squared = 0.0
                for axis in range(start.shape[1]):
                    offset = start[a, axis] - start[b, axis]
                    move = end[a, axis] - end[b, axis] - offset
                    offset_squared += offset * offset
                    product += offset * move
                    move_squared += move * move
                share = min(max(-product / move_squared, 0.0), 1.0) if move_squared > 0 else 0.0
                nearest = math.sqrt(max(offset_squared + share * (2 * product + share * move_squared), 0.0))
                least[team] = min(least[team], nearest)
                if nearest < distance * (1 - 1e-9):  # Agents may start at the distance, up to rounding.
                    too_close[team, a] = too_close[team, b] = True
