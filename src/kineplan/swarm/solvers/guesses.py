"""The likeliest clear path to one target, as the best of several first guesses.

Improving a path never takes it to the other side of an obstacle, so the guesses differ in their sides. In
turn:

1. Pass each obstacle in the way on its nearest side.
2. In a plane, pass one of them on its other side. In space, a path swings round an obstacle as it improves.
3. Pass everything on one side, and then on the other.
4. In space, do the same over and under everything.
5. Follow the shortest way on the roadmap.
6. Wait at the start, as for a door that opens later.

The search ends early with a path that touches just one obstacle, on its nearest side, because the others
cannot make that one cheaper to pass. Guess 4 is tried only if the best path weaves, and guess 5 only if it
weaves or is the longer. Guess 6 is for when all else has failed.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline
from kineplan.swarm.checks import Floats
from kineplan.swarm.geometry import copy, distance, dot, make_unit
from kineplan.swarm.solvers.clusters import Swing
from kineplan.swarm.solvers.detours import Course, Search, choose_sides, copy_path, improve, path_length
from kineplan.swarm.solvers.halfspaces import Constraints, add_constraint
from kineplan.swarm.solvers.roadmap import Outlook, Roadmap, find_way, follow_way, sees
from kineplan.swarm.solvers.survival import Encounters

# The guesses, by number. Those between the first two try the other side of one obstacle each.
_NEAREST_SIDES = 0
_ALL_ON_ONE_SIDE = 5
_ALL_ON_THE_OTHER = 6
_ALL_OVER = 7
_ALL_UNDER = 8
_SHORTEST_WAY = 9
_WAITING = 10

_SAME_SIDE = 0.9  # the least cosine between two normals on one side of an obstacle
_WEAVING = 1.5  # A path weaves if it costs this many times what its largest swerve alone would.


class Room(NamedTuple):
    """Room to solve one state for one target."""

    mean: Floats  # the bridge's mean path
    search: Search
    best: Search  # the best path so far and its constraints, and the sides of the first guess
    encounters: Encounters
    outlook: Outlook
    swing: Swing


@inline
def find_route(course: Course, roadmap: Roadmap, target: int, room: Room) -> bool:
    """Leave the likeliest clear path in `room.best`. False if there is none, or the target is cut off."""
    search = room.search
    best = room.best
    goal = roadmap.waypoints[target]
    least = np.inf
    arrives = False  # whether the best path ends in sight of the target
    for guess in range(_WAITING + 1):
        if arrives and guess >= _ALL_ON_ONE_SIDE and _takes_one_nearest_side(best):
            break
        if not _lay_reference(guess, least, arrives, course, roadmap, target, room):
            continue
        if choose_sides(course, search) == 0 and guess == _NEAREST_SIDES:
            copy_path(room.mean, search.path)
            search.constraints.binding[0] = 0
            cost = 0.0
        else:
            _change_sides(guess, room.mean, search, best)
            cost = improve(course, room.mean, search, least)
        if cost < least:
            least = cost
            copy_path(search.path, best.path)
            _copy_binding(search.constraints, best.constraints)
            arrives = sees(course.shapes, roadmap.walls, goal, best.path[-1], course.skin, best.normal)
        if least == 0:
            break
    if arrives or least == np.inf:
        return arrives
    return find_way(roadmap, course.shapes, course.skin, best.path[0], target, room.outlook)[0] > 0


@inline
def _lay_reference(
    guess: int, least: float, arrives: bool, course: Course, roadmap: Roadmap, target: int, room: Room
) -> bool:
    """Lay the path from which a guess starts. False if it is spared, given the `least` cost so far."""
    mean = room.mean
    best = room.best
    reference = room.search.reference
    if guess == _WAITING:
        for knot in range(len(mean)):
            copy(mean[0], reference[knot])
        return least == np.inf
    if _NEAREST_SIDES < guess < _ALL_ON_ONE_SIDE and (mean.shape[1] != 2 or _nth_in_the_way(best, guess) < 0):
        return False
    if guess in (_ALL_OVER, _ALL_UNDER) and not (mean.shape[1] == 3 and _weaves(course, room, least)):
        return False
    if guess != _SHORTEST_WAY:
        copy_path(mean, reference)
        return True
    corners, length = find_way(roadmap, course.shapes, course.skin, mean[0], target, room.outlook)
    if corners == 0:
        return False
    so_far = path_length(best.path) + distance(best.path[-1], roadmap.waypoints[target])
    if arrives and so_far <= length and not _weaves(course, room, least):
        return False
    follow_way(roadmap, room.outlook.way[:corners], length, mean, path_length(mean), reference)
    return True


@inline
def _change_sides(guess: int, mean: Floats, search: Search, best: Search) -> None:
    """Turn the nearest sides into those of a guess."""
    d = len(search.sweep)
    if guess == _NEAREST_SIDES:
        for obstacle in range(len(search.has_side)):
            best.has_side[obstacle] = search.has_side[obstacle]
            copy(search.sides[obstacle], best.sides[obstacle])
    elif guess < _ALL_ON_ONE_SIDE:
        side = search.sides[_nth_in_the_way(best, guess)]
        for axis in range(d):
            side[axis] = -side[axis]
    elif guess <= _ALL_ON_THE_OTHER:
        side = search.sides[_nth_in_the_way(best, 1)]
        for axis in range(d):
            search.sweep[axis] = side[axis] if guess == _ALL_ON_ONE_SIDE else -side[axis]
    elif guess <= _ALL_UNDER:
        side = search.sides[_nth_in_the_way(best, 1)]
        sign = 1.0 if guess == _ALL_OVER else -1.0
        for axis in range(3):  # The cross product of the side and the whole way.
            i = (axis + 1) % 3
            j = (axis + 2) % 3
            search.sweep[axis] = sign * (
                side[i] * (mean[-1, j] - mean[0, j]) - side[j] * (mean[-1, i] - mean[0, i])
            )
        make_unit(search.sweep)


@inline
def _weaves(course: Course, room: Room, least: float) -> bool:
    """Whether the best path so far, whose cost is `least`, weaves or does not exist."""
    swerve = 0.0
    for knot in range(len(room.mean) if least < np.inf else 0):
        if course.spread[knot] > 0:
            swerve = max(swerve, distance(room.best.path[knot], room.mean[knot]) / course.spread[knot])
    return least > _WEAVING * swerve**2 / 2


@inline
def _nth_in_the_way(best: Search, n: int) -> int:
    """Of the obstacles that the mean path hits, that with the place `n`, counted from 1. Or else −1."""
    for obstacle in range(len(best.has_side)):
        n -= best.has_side[obstacle]
        if n == 0:
            return obstacle
    return -1


@inline
def _takes_one_nearest_side(best: Search) -> bool:
    constraints = best.constraints
    obstacle = constraints.obstacle[0]
    for row in range(constraints.binding[0]):
        if constraints.obstacle[row] != obstacle or not best.has_side[obstacle]:
            return False
        if dot(constraints.normal[row], best.sides[obstacle]) < _SAME_SIDE:
            return False
    return True


@inline
def _copy_binding(source: Constraints, destination: Constraints) -> None:
    destination.rows[0] = 0
    destination.binding[0] = source.binding[0]
    for row in range(source.binding[0]):
        add_constraint(
            destination,
            source.knot[row],
            source.segment[row],
            source.obstacle[row],
            source.normal[row],
            source.bound[row],
        )
        destination.multiplier[row] = source.multiplier[row]
