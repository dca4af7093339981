"""What obstacles cost many whole paths at once, by the rules that `Terrain.passage` has for one step."""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel
from kineplan.swarm.checks import Floats
from kineplan.swarm.geometry import Shapes, as_shapes, core_distance, distance, segment_gap
from kineplan.swarm.obstacles import Flags, Obstacle

_TOUCHING = 1e-12  # A segment that is nearer to an obstacle than this share of its length meets it.


class ObstacleTable(NamedTuple):
    """Obstacles as paths with given times meet them."""

    shapes: Shapes
    cost: Floats  # (times, obstacles): for being inside at that time
    blocks: Flags  # (steps, obstacles): whether it is solid and stands during the step


def tabulate(obstacles: list[Obstacle], times: Floats, dimension: int) -> ObstacleTable:
    """The table for `times`, which include each time when an obstacle comes or goes."""
    cost = np.zeros((len(times), len(obstacles)))
    blocks = np.zeros((len(times) - 1, len(obstacles)), bool)
    middles = (times[:-1] + times[1:]) / 2
    for column, each in enumerate(obstacles):
        stands = (each.first <= middles) & (middles < each.last)
        if each.first == each.last:
            cost[1:, column] = np.where(times[1:] == each.first, each.cost, 0.0)
        elif each.is_solid:
            blocks[:, column] = stands
        else:
            cost[:, column] = each.cost * np.convolve(stands * np.diff(times), [0.5, 0.5])
    return ObstacleTable(as_shapes(obstacles, dimension), cost, blocks)


@lean_kernel
def add_obstacle_costs(table: ObstacleTable, positions: Floats, scratch: Floats, costs: Floats) -> None:
    """Add to the `costs` of paths whose `positions` are (times, dimension, paths). A hit costs infinity.

    scratch: room for three positions.
    """
    shapes = table.shapes
    start = scratch[0]
    end = scratch[1]
    for time in range(len(positions)):
        for obstacle in range(len(shapes.radius)):
            cost = table.cost[time, obstacle]
            blocks = time > 0 and table.blocks[time - 1, obstacle]
            if not blocks and cost == 0:
                continue
            earlier = time - 1 if blocks else time
            for path in range(len(costs)):
                if costs[path] == np.inf or _passes_by(shapes, obstacle, positions, earlier, time, path):
                    continue
                for axis in range(len(start)):
                    start[axis] = positions[earlier, axis, path]
                    end[axis] = positions[time, axis, path]
                if blocks:
                    gap = segment_gap(shapes, obstacle, start, end, scratch[2])[0]
                    if gap <= _TOUCHING * distance(start, end):
                        costs[path] = np.inf
                elif core_distance(shapes, obstacle, end) <= shapes.radius[obstacle]:
                    costs[path] += cost


@inline
def _passes_by(shapes: Shapes, shape: int, positions: Floats, first: int, last: int, path: int) -> bool:
    """Whether a path is beyond one face of the box round a shape at both of two times."""
    radius = shapes.radius[shape]
    for axis in range(positions.shape[1]):
        a = positions[first, axis, path]
        b = positions[last, axis, path]
        if max(a, b) < shapes.lower[shape, axis] - radius or min(a, b) > shapes.upper[shape, axis] + radius:
            return True
    return False
