"""Passages: one car on one link of its route.

A day records only when each car left each link. This module derives the rest. A car starts at the end of its
first link, so it is on that from its departure and has no way to drive there. It enters each other link as it
leaves the one before. Leaving a link for the next takes a second; arriving on the last takes none.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.base.arrays import Floats, Indices, Offsets, Records
from kineplan.traffic.model.drive_times import DriveTimes, drive_time

NOT_LEFT = -1

PASSAGE = np.dtype(
    [
        ("entered", "f8"),  # NaN if the car never got there.
        ("left", "f8"),  # NaN if it never left.
        ("free_seconds", "f8"),  # From entering to leaving, on the empty road.
        ("leg", "i4"),
        ("link", "i4"),
        ("is_first", "?"),
        ("is_last", "?"),
    ],
    align=True,
)


class Passages(NamedTuple):
    """The passages of a day. Each has the position of its link in `route_links`."""

    route_first: Offsets
    route_links: Indices
    leg_departure: Floats
    left: Indices
    """The second in which the car entered the next link or, on the last, arrived; else `NOT_LEFT`."""
    blocked: NDArray[np.uint16]
    """The seconds for which it held up the link's exit, because the next link was full."""
    top_speed: Floats
    """By leg."""
    roads: DriveTimes

    def table(self, first_leg: int = 0, stop_leg: int | None = None) -> Records:
        """A `PASSAGE` for each link of the routes of a run of legs, by default of all."""
        legs = range(len(self.leg_departure))[first_leg:stop_leg]
        rows = np.empty(self.route_first[legs.stop] - self.route_first[legs.start], PASSAGE)
        _fill_table(self, legs.start, legs.stop, rows)
        return rows


@inline
def entered(passages: Passages, leg: int, at: int) -> float:
    """When the car came onto the link; NaN if it never did."""
    if at == passages.route_first[leg]:
        return passages.leg_departure[leg]
    return float(passages.left[at - 1]) if passages.left[at - 1] != NOT_LEFT else np.nan


@inline
def drive_seconds(passages: Passages, leg: int, at: int) -> int:
    """How long the car takes from there to the link's end."""
    if at == passages.route_first[leg]:
        return 0
    return drive_time(
        passages.roads, passages.route_links[at], passages.left[at - 1], passages.top_speed[leg]
    )


@inline
def reached_end(passages: Passages, leg: int, at: int) -> float:
    """When the car would have reached the link's end with no queue on it; NaN if it never came."""
    return entered(passages, leg, at) + drive_seconds(passages, leg, at)


@inline
def free_seconds(passages: Passages, leg: int, at: int) -> int:
    """From entering the link to leaving it, on the empty road."""
    return drive_seconds(passages, leg, at) + (at + 1 < passages.route_first[leg + 1])


@lean_kernel
def _fill_table(passages: Passages, first_leg: int, stop_leg: int, rows: Records) -> None:
    for leg in range(first_leg, stop_leg):
        for at in range(passages.route_first[leg], passages.route_first[leg + 1]):
            row = rows[at - passages.route_first[first_leg]]
            row.entered = entered(passages, leg, at)
            row.left = passages.left[at] if passages.left[at] != NOT_LEFT else np.nan
            row.free_seconds = free_seconds(passages, leg, at)
            row.leg = leg
            row.link = passages.route_links[at]
            row.is_first = at == passages.route_first[leg]
            row.is_last = at + 1 == passages.route_first[leg + 1]
