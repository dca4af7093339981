"""Scenarios that are made by code."""

from kineplan.traffic.builtin.bus_town import bustown
from kineplan.traffic.builtin.towns import (
    HOME,
    MOST_PEOPLE,
    WORK,
    bottleneck,
    daily_tours,
    grid,
    road_network,
    synthtown,
)

__all__ = [
    "HOME",
    "MOST_PEOPLE",
    "WORK",
    "bottleneck",
    "bustown",
    "daily_tours",
    "grid",
    "road_network",
    "synthtown",
]
