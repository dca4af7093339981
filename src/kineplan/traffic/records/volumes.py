"""Counting the vehicles that left each link for another: by mode, and by hour."""

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.traffic.base.arrays import Indices
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.model.passages import NOT_LEFT, Passages
from kineplan.traffic.records.day_record import DayRecord

MOST_HOURS = 48
"""The last hour also counts all that come later."""


def volumes_by_mode(day: DayRecord) -> dict[str, Indices]:
    """By link, for each main mode and, if it runs, for "transit"."""
    legs = day.plans.legs
    counts = _counted(day, day.passages, legs.mode, len(legs.modes), 1)[:, 0]
    none = np.zeros_like(counts[0])
    volumes = {
        mode: counts[legs.modes.index(mode)] if mode in legs.modes else none
        for mode in day.scenario.settings.main_modes
    }
    if runs := len(day.transit.table.runs):
        volumes["transit"] = _counted(day, day.transit.passages, np.zeros(runs, np.int32), 1, 1)[0, 0]
    return volumes


def hourly_volumes(day: DayRecord) -> Indices:
    """By hour and link, the vehicles of all main modes. The hours cover a day at least."""
    hours = int(np.clip(day.left.max(initial=0) // 3600 + 1, 24, MOST_HOURS))
    return _counted(day, day.passages, np.zeros_like(day.plans.legs.mode), 1, hours)[0]


def _counted(day: DayRecord, passages: Passages, kind: Indices, kinds: int, hours: int) -> Indices:
    counts = np.zeros((kinds, hours, len(day.scenario.network.link_ids)), np.int32)
    _count(passages, frozen(kind), counts)
    return counts


@lean_kernel
def _count(passages: Passages, kind: Indices, counts: Indices) -> None:
    for leg in range(len(kind)):
        for at in range(passages.route_first[leg], passages.route_first[leg + 1] - 1):
            if passages.left[at] != NOT_LEFT:
                hour = min(passages.left[at] // 3600, counts.shape[1] - 1)
                counts[kind[leg], hour, passages.route_links[at]] += 1
