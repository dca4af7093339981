"""The forces that clear a team's foreseen paths of conflicts: between two agents, or with a speed limit.

Each agent's path is a Gaussian bridge, seen at knots. A force on a knot weights the paths by
exp(force · position), which moves the mean path by the covariance times the force. A conflict's force is the
gradient of the log chance that it does not happen, on the paths as all the other forces leave them. The
conflicts take turns to find theirs, so that a cluster is not pushed apart once for each pair in it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, lean_kernel, part
from kineplan.swarm.checks import Floats
from kineplan.swarm.geometry import distance, dot, make_unit

_SWEEPS = 5
_SEARCHING_SWEEPS = 2  # After these, a conflict stays at its place on the paths.
_SPEED_SWEEPS = 4  # within each sweep, because neighbouring segments settle slowly
_RIGHT_HAND = 1.5  # Two that meet head on keep right, unless they are this many distances to the left.
_FAR = 3.5  # A gap of more standard deviations than this is no conflict.
_EXTRA_RISK = 0.7
"""In standard deviations. On the way, two agents can meet elsewhere than at the riskiest place."""

# Two agents have a conflict of each sort.
_AT_THE_END = 0
_ON_THE_WAY = 1


class Bridges(NamedTuple):
    """What each kind of agent's paths have in common. The first axis is the kind."""

    covariance: Floats  # (kinds, knots, knots), of one coordinate
    blur: Floats  # a variance that is added to each gap's, so that no force grows without bound
    room: Floats  # the square of the margin that the filter keeps for the agent's noise
    stride: Floats  # the longest segment within the speed limit


class Conflicts(NamedTuple):
    """Room for the conflicts of one team."""

    place: Floats  # (pairs, 2 sorts): along the paths, counted in knots; 0 if there is no conflict
    force: Floats  # (pairs, 2 sorts, dimension): on the first agent, and reversed on the second
    pull: Floats  # (agents, segments, dimension): on a segment's start, and reversed on its end
    normal: Floats


@lean_kernel
def resolve(
    bridges: Bridges,
    kinds: NDArray[np.int64],
    pairs: NDArray[np.int64],
    least_distance: float,
    least_room: float,
    conflicts: Conflicts,
    paths: Floats,
    forces: Floats,
) -> None:
    """Move `paths` and add to `forces`, which are both (teams, agents, knots, dimension).

    pairs: (teams, pairs, 2), the agents to keep apart. An agent paired with itself is skipped.
    """
    for team in range(len(paths)):
        conflicts.place[:] = 0.0
        conflicts.pull[:] = 0.0
        for sweep in range(_SWEEPS):
            for agent in range(len(kinds)):
                if bridges.stride[kinds[agent]] < np.inf:
                    pull = conflicts.pull[agent]
                    _limit_speed(
                        bridges, kinds[agent], pull, conflicts.normal, paths[team, agent], forces[team, agent]
                    )
            for pair in range(pairs.shape[1]):
                a = pairs[team, pair, 0]
                b = pairs[team, pair, 1]
                if a == b:
                    continue
                room = math.sqrt(bridges.room[kinds[a]] + bridges.room[kinds[b]])
                apart = least_distance + max(room, least_room)
                for sort in (_AT_THE_END, _ON_THE_WAY):
                    place = conflicts.place[pair, sort]
                    if sort == _AT_THE_END:
                        place = paths.shape[2] - 1.0
                    else:  # Where a stiff target draws two together, swerving just before it is no use.
                        apart = min(apart, distance(paths[team, a, -1], paths[team, b, -1]))
                        if sweep < _SEARCHING_SWEEPS:
                            place = _riskiest_place(
                                bridges, kinds[a], kinds[b], paths[team, a], paths[team, b], apart, place
                            )
                    if place > 0:
                        _separate(
                            bridges,
                            kinds,
                            a,
                            b,
                            pair,
                            sort,
                            place,
                            apart,
                            conflicts,
                            paths[team],
                            forces[team],
                        )


@part
def _riskiest_place(
    bridges: Bridges, kind: int, other_kind: int, path: Floats, other: Floats, apart: float, default: float
) -> float:
    """Where two paths' gap is fewest standard deviations wide, but for their first and last segments."""
    least = _FAR
    place = default
    blur = bridges.blur[kind] + bridges.blur[other_kind]
    for knot in range(1, len(path) - 2):
        squared = 0.0
        closing = 0.0
        moved = 0.0
        for axis in range(path.shape[1]):
            offset = path[knot, axis] - other[knot, axis]
            move = path[knot + 1, axis] - other[knot + 1, axis] - offset
            squared += offset * offset
            closing -= offset * move
            moved += move * move
        share = min(closing / moved, 1.0) if closing > 0 else 0.0
        gap = math.sqrt(max(squared - 2 * share * closing + share**2 * moved, 0.0)) - apart
        variance = blur + _variance(bridges, kind, knot, share) + _variance(bridges, other_kind, knot, share)
        if gap < least * math.sqrt(variance):
            least = gap / math.sqrt(variance)
            place = knot + share
    return place


@part
def _separate(
    bridges: Bridges,
    kinds: NDArray[np.int64],
    a: int,
    b: int,
    pair: int,
    sort: int,
    place: float,
    apart: float,
    conflicts: Conflicts,
    paths: Floats,
    forces: Floats,
) -> None:
    """Replace the force of one conflict between the agents a and b by that which it needs at `place`."""
    normal = conflicts.normal
    force = conflicts.force[pair, sort]
    knot, share = _on_segment(place, paths.shape[1])
    for axis in range(len(normal)):  # The side is that on which the old force holds them.
        normal[axis] = _between(paths[a], knot, share, axis) - _between(paths[b], knot, share, axis)
    if sort == _ON_THE_WAY and len(normal) > 1:
        _keep_right(paths[a], paths[b], knot, apart, normal)
    if make_unit(normal) == 0:
        return
    if conflicts.place[pair, sort] > 0:
        old_knot, old_share = _on_segment(conflicts.place[pair, sort], paths.shape[1])
        _push(bridges, kinds[a], old_knot, old_share - 1, -old_share, force, paths[a], forces[a])
        _push(bridges, kinds[b], old_knot, 1 - old_share, old_share, force, paths[b], forces[b])
        conflicts.place[pair, sort] = 0.0

    gap = -apart
    for axis in range(len(normal)):
        gap += normal[axis] * (_between(paths[a], knot, share, axis) - _between(paths[b], knot, share, axis))
    variance = 0.0
    for kind in (kinds[a], kinds[b]):
        variance += _variance(bridges, kind, knot, share) + bridges.blur[kind]
    spread = math.sqrt(variance)
    if gap > _FAR * spread:
        return
    size = _slope_of_log_chance(gap / spread - _EXTRA_RISK * (sort == _ON_THE_WAY)) / spread
    for axis in range(len(normal)):
        force[axis] = size * normal[axis]
    _push(bridges, kinds[a], knot, 1 - share, share, force, paths[a], forces[a])
    _push(bridges, kinds[b], knot, share - 1, -share, force, paths[b], forces[b])
    conflicts.place[pair, sort] = place


@inline
def _keep_right(path: Floats, other: Floats, knot: int, apart: float, normal: Floats) -> None:
    """Turn `normal` to the side on which `deadlocks` has agents pass, if their courses cross at speed.

    If each pair took its nearest side, a knot of many agents would jam. This makes it a roundabout.
    """
    along_x = path[knot + 1, 0] - path[knot, 0] - other[knot + 1, 0] + other[knot, 0]
    along_y = path[knot + 1, 1] - path[knot, 1] - other[knot + 1, 1] + other[knot, 1]
    passing = math.hypot(along_x, along_y)
    if passing > 0:
        travel = distance(path[knot], path[knot + 1]) + distance(other[knot], other[knot + 1])
        weight = _RIGHT_HAND * min(passing, apart) * passing / travel**2
        normal[0] += weight * along_y
        normal[1] -= weight * along_x


@part
def _limit_speed(
    bridges: Bridges, kind: int, pulls: Floats, heading: Floats, path: Floats, forces: Floats
) -> None:
    """Pull together the ends of each segment that is too long, so that the others make up the distance."""
    covariance = bridges.covariance[kind]
    for _ in range(_SPEED_SWEEPS):
        is_within_limit = True
        for knot in range(len(pulls)):
            pull = pulls[knot]
            variance = (
                covariance[knot, knot] - 2 * covariance[knot, knot + 1] + covariance[knot + 1, knot + 1]
            )
            for axis in range(len(heading)):  # The segment as it would be without its own pull.
                heading[axis] = path[knot + 1, axis] - path[knot, axis] + variance * pull[axis]
            size = max(make_unit(heading) - bridges.stride[kind], 0.0) / (variance + bridges.blur[kind])
            if size == 0 and dot(pull, pull) == 0:
                continue
            is_within_limit = False
            for axis in range(len(heading)):
                heading[axis] = size * heading[axis] - pull[axis]
                pull[axis] += heading[axis]
            _push(bridges, kind, knot, 1.0, -1.0, heading, path, forces)
        if is_within_limit:
            break


@inline
def _push(
    bridges: Bridges,
    kind: int,
    knot: int,
    on_start: float,
    on_end: float,
    force: Floats,
    path: Floats,
    forces: Floats,
) -> None:
    """Apply multiples of a force to the start and the end of the segment from `knot`."""
    covariance = bridges.covariance[kind]
    for axis in range(len(force)):
        at_start = on_start * force[axis]
        at_end = on_end * force[axis]
        forces[knot, axis] += at_start
        forces[knot + 1, axis] += at_end
        for moved in range(len(path)):
            path[moved, axis] += at_start * covariance[knot, moved] + at_end * covariance[knot + 1, moved]


@inline
def _on_segment(place: float, knots: int) -> tuple[int, float]:
    """The knot at which a place's segment starts, and the share of the segment before the place."""
    knot = min(int(place), knots - 2)
    return knot, place - knot


@inline
def _between(path: Floats, knot: int, share: float, axis: int) -> float:
    return (1 - share) * path[knot, axis] + share * path[knot + 1, axis]


@inline
def _variance(bridges: Bridges, kind: int, knot: int, share: float) -> float:
    covariance = bridges.covariance
    return (
        (1 - share) ** 2 * covariance[kind, knot, knot]
        + 2 * share * (1 - share) * covariance[kind, knot, knot + 1]
        + share**2 * covariance[kind, knot + 1, knot + 1]
    )


@inline
def _slope_of_log_chance(gap: float) -> float:
    """The derivative of the log chance that a standard normal number is below `gap`."""
    if gap < -30:  # The asymptotic series, because the exact terms underflow.
        return -gap - 1 / gap
    return math.sqrt(2 / math.pi) * math.exp(-(gap**2) / 2) / math.erfc(-gap / math.sqrt(2))
