"""Twins: simulated days of one set of plans, and what they say of any link at any time.

A car is on a link from just after it departs there or enters it, up to the second in which it leaves.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.basics import Records
from kineplan.traffic.day import Day
from kineplan.traffic.routing import offsets
from kineplan.traffic.scenario import Flags, Floats, Indices, Offsets, Plans
from kineplan.traffic.timetable import NEVER

PASSAGE = np.dtype([("at", "i8"), ("leg", "i4"), ("starts", "?"), ("ends", "?")], align=True)
FLOW = np.dtype(
    [
        ("inflow", "f8"),  # Cars a second.
        ("starting", "f8"),  # Of those, the cars a second that depart from the link's end,
        ("onward", "f8"),  # and those that need a token to leave it.
        ("outflow", "f8"),
        ("blocked", "f8"),  # Seconds a second for which a full link ahead holds up the exit.
        ("vehicles", "f8"),
    ]
)
DAYS_FOR_FLOWS = 6


class _Times(NamedTuple):
    """A row for each day. What never happens does so at `NEVER`."""

    departure: Floats
    off_road: Floats
    left: Indices
    blocked: NDArray[np.uint16]


class Census(NamedTuple):
    """By link, means and variances over the days. Cars are queued once they are due to have left."""

    vehicles: Floats
    vehicles_variance: Floats
    queued: Floats
    queued_variance: Floats


class Twins:
    """Days with the same routes. If `persons` are given, a census counts only their cars."""

    def __init__(self, days: Sequence[Day], persons: Flags | None = None) -> None:
        self.scenario, self.plans, self._persons = days[0].scenario, days[0].plans, persons
        legs, passages = (len(days), len(days[0].departure)), (len(days), len(days[0].left))
        self._times = _Times(
            np.empty(legs), np.empty(legs), np.empty(passages, np.int32), np.empty(passages, np.uint16)
        )
        self._by_link: tuple[Offsets, Records] | None = None
        for number, day in enumerate(days):
            self[number] = day

    def __len__(self) -> int:
        return len(self._times.left)

    def __setitem__(self, number: int, day: Day) -> None:
        person, times = day.scenario.population.person, self._times
        counted = (np.diff(day.plans.route_first) > 0) & (self._persons is None or self._persons[person])
        times.departure[number] = np.where(counted, np.fmin(day.departure, NEVER), NEVER)
        times.off_road[number] = np.fmin(np.fmin(np.roll(day.arrival, -1), day.stuck[person]), NEVER)
        times.left[number], times.blocked[number] = np.where(day.left < 0, NEVER, day.left), day.blocked

    def first_days(self) -> "Twins":
        """A copy of the days that `flows` reads."""
        twins = copy(self)
        twins._times = _Times._make(each[:DAYS_FOR_FLOWS].copy() for each in self._times)
        return twins

    @property
    def span(self) -> tuple[float, float]:
        """When the first car departs, and when the last moves. Both are 0 if nobody drives."""
        departure, left = self._times.departure, self._times.left
        last = max(each.max(initial=0, where=each < NEVER) for each in (departure, left))
        return float(departure.min(initial=last)), float(last)

    def census(self, time: float) -> Census:
        drive = self.scenario.network.drive_seconds
        sums = np.zeros((2, 2, len(drive)))
        _count(self.plans, self._times, drive, float(time), np.empty((2, len(drive)), np.int32), sums)
        means, squares = sums[:, 0] / len(self), sums[:, 1] / len(self)
        variances = (squares - means**2).clip(0) * len(self) / max(1, len(self) - 1)
        return Census(means[0], variances[0], means[1], variances[1])

    def flows(self, links: Offsets, time: float, blur: float) -> Records:
        """The `FLOW` of `links`, averaged over about `blur` seconds either side of `time`."""
        if self._by_link is None:
            counts = np.bincount(self.plans.route_links, minlength=len(self.scenario.network.link_ids))
            self._by_link = offsets(counts), np.empty(counts.sum(), PASSAGE)
            _sort_by_link(self.plans, self._by_link[0].copy(), self._by_link[1])
        flows, times = np.zeros(len(links), FLOW), _Times._make(each[:DAYS_FOR_FLOWS] for each in self._times)
        _add_flows(*self._by_link, times, links, float(time), np.sqrt(6) * blur, flows)
        return flows


@lean_kernel
def _count(plans: Plans, times: _Times, drive: Indices, time: float, counts: Indices, sums: Floats) -> None:
    for day in range(len(times.left)):
        counts[:] = 0
        left = times.left[day]
        for leg in range(times.departure.shape[1]):
            if times.departure[day, leg] < time <= times.off_road[day, leg]:
                first = plans.route_first[leg]
                at = _first_not_left(left, first, plans.route_first[leg + 1] - 1, time)
                link = plans.route_links[at]
                due = times.departure[day, leg] if at == first else left[at - 1] + drive[link]
                for kind in range(1 + (due + 1 < time)):
                    sums[kind, 0, link] += 1
                    sums[kind, 1, link] += 2 * counts[kind, link] + 1  # What the square grows by.
                    counts[kind, link] += 1


@inline
def _first_not_left(left: Indices, low: int, high: int, time: float) -> int:
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if left[middle] < time else (low, middle)
    return low


@lean_kernel
def _sort_by_link(plans: Plans, next_place: Offsets, passages: Records) -> None:
    for leg in range(len(plans.end_time)):
        first, stop = plans.route_first[leg], plans.route_first[leg + 1]
        for at in range(first, stop):
            passage = passages[next_place[plans.route_links[at]]]
            passage.at, passage.leg, passage.starts, passage.ends = at, leg, at == first, at == stop - 1
            next_place[plans.route_links[at]] += 1


@lean_kernel
def _add_flows(
    first: Offsets,
    passages: Records,
    times: _Times,
    links: Offsets,
    time: float,
    reach: float,
    flows: Records,
) -> None:
    """Entries and exits are weighted by a triangle that reaches so far either way, and stays by a box."""
    scale = 1 / (reach * len(times.left))
    for day in range(len(times.left)):
        for number in range(len(links)):
            flow = flows[number]
            for each in passages[first[links[number]] : first[links[number] + 1]]:
                entered = times.departure[day, each.leg] if each.starts else times.left[day, each.at - 1]
                if entered < time + reach:
                    left, weight = times.left[day, each.at], scale * (1 - abs(entered - time) / reach)
                    stay = min(left, time + reach / 2) - max(entered, time - reach / 2)
                    flow.vehicles += scale * max(0.0, stay)
                    leaving = scale * max(0.0, 1 - abs(left - time) / reach)
                    if leaving:
                        flow.outflow += leaving
                        flow.blocked += leaving * times.blocked[day, each.at]
                    if weight > 0:
                        flow.inflow += weight
                        flow.starting += weight * each.starts
                        flow.onward += weight * (not each.ends)
