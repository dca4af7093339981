"""How long a vehicle takes to drive a link's length.

It goes at the lower of its own top speed and the link's speed when it enters. Times are rounded down to whole
seconds. Crossing the node at the link's end takes one more.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, int64, lean_kernel
from kineplan.traffic.base.arrays import Floats, Indices, Offsets
from kineplan.traffic.base.frozen import frozen, once_each
from kineplan.traffic.model.link_changes import LinkChanges
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.vehicles import vehicle_table
from kineplan.traffic.model.windows import StepFunctions, look_up, step_functions

LONGEST_DRIVE = 2**28
"""Seconds. A link whose speed has dropped to zero takes so long."""


class DriveTimes(NamedTuple):
    """By link."""

    seconds: Indices
    """At the link's own speed."""
    metres: Floats
    speeds: StepFunctions
    """0 while the link's own speed holds."""


@once_each
def drive_times(scenario: Scenario) -> DriveTimes:
    return drive_times_on(scenario.network, scenario.speed_changes)


def drive_times_on(network: Network, changes: LinkChanges) -> DriveTimes:
    speeds = changes.windows(network.freespeed, least=1 / LONGEST_DRIVE)
    return DriveTimes(
        network.drive_seconds, network.length, step_functions(speeds, len(network.length), np.add)
    )


@inline
def drive_time(roads: DriveTimes, link: int, entered: float, top_speed: float) -> int:
    seconds = int64(roads.seconds[link])
    if len(roads.speeds.until):
        speed = look_up(roads.speeds, link, entered)[0]
        if speed > 0:
            seconds = int(min(roads.metres[link] / speed, LONGEST_DRIVE))
    if top_speed < np.inf:
        seconds = max(seconds, int(min(roads.metres[link] / top_speed, LONGEST_DRIVE)))
    return seconds


def top_speeds(scenario: Scenario, legs: Legs) -> Floats:
    """That of each leg's vehicle."""
    return frozen(vehicle_table(scenario.vehicle_types)["top_speed"][legs.vehicle_type])


def free_leg_seconds(scenario: Scenario, legs: Legs) -> Floats:
    """How long each leg drives on empty roads, at the links' own speeds; 0 for one that is not driven."""
    roads = drive_times_on(scenario.network, LinkChanges())
    seconds = np.zeros(len(legs))
    _add_up(roads, legs.route_first, legs.route_links, top_speeds(scenario, legs), seconds)
    return seconds


@lean_kernel
def _add_up(roads: DriveTimes, first: Offsets, links: Indices, top_speed: Floats, seconds: Floats) -> None:
    for leg in range(len(seconds)):
        for at in range(first[leg] + 1, first[leg + 1]):
            seconds[leg] += drive_time(roads, links[at], 0.0, top_speed[leg]) + 1
