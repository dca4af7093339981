"""An ensemble of simulated days, and what it says of any link at any time.

Each member of the ensemble is one day in the queue simulator. All have the same routes, but each has its own
noise on the departures and may have its own incidents. The mean over the members is the traffic to expect,
and their variance is how uncertain that is. There are two questions to ask:

- `occupancy`: how many vehicles are on each link at an instant, and how many of them are queued?
- `flows`: at what rates do vehicles enter and leave some links, around a time?

A passage is one car's use of one link. A car is on a link from just after it departs there or enters it, up
to the second in which it leaves.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.base.arrays import Flags, Floats, Indices, Offsets, Records, first_at_least, offsets
from kineplan.traffic.model.drive_times import DriveTimes, drive_times, top_speeds
from kineplan.traffic.model.passages import NOT_LEFT, Passages, entered, reached_end
from kineplan.traffic.model.plans import LegArrays
from kineplan.traffic.model.windows import NEVER
from kineplan.traffic.simulation.day import Day

PASSAGE = np.dtype(
    [
        ("at", "i8"),  # The position in `route_links`.
        ("leg", "i4"),
        ("starts", "?"),  # Whether the link is the first of the leg's route.
        ("ends", "?"),  # Whether it is the last.
    ],
    align=True,
)
"""One car's use of one link."""
FLOW = np.dtype(
    [
        ("inflow", "f8"),  # Cars a second.
        ("starting", "f8"),  # Of those, the cars a second that depart from the link's end,
        ("onward", "f8"),  # and those that drive on, and so use its flow capacity.
        ("outflow", "f8"),
        ("blocked", "f8"),  # Seconds a second for which a full link ahead holds up the exit.
        ("vehicles", "f8"),
    ]
)
"""The mean traffic of one link around one time."""
MEMBERS_FOR_FLOWS = 6
"""Flows are averaged over time as well, so this many members are enough for them."""


class _Times(NamedTuple):
    """A row for each member. What never happens does so at `NEVER`."""

    departure: Floats
    """By leg, when the car sets off."""
    off_road: Floats
    """By leg, when the car arrives or is removed as stuck."""
    left: Indices
    """By passage, when the car leaves the link."""
    blocked: NDArray[np.uint16]
    """By passage, the seconds for which a full link ahead held the car back."""


class _Speeds(NamedTuple):
    """As in `Passages`."""

    top_speed: Floats
    roads: DriveTimes


class Occupancy(NamedTuple):
    """By link, means and variances over the members. Cars are queued once they are due to have left."""

    vehicles: Floats
    vehicles_variance: Floats
    queued: Floats
    queued_variance: Floats


class Ensemble:
    """Simulated days of one set of plans. `ensemble[number] = day` replaces a member.

    Args:
        days: The members. They must all have the same routes.
        persons: By person, whether her car is counted. By default all are.
    """

    def __init__(self, days: Sequence[Day], persons: Flags | None = None) -> None:
        self.scenario = days[0].scenario
        self.legs = days[0].plans.legs
        self._persons = persons
        self._speeds = _Speeds(top_speeds(self.scenario, self.legs), drive_times(self.scenario))
        by_leg = (len(days), len(self.legs))
        by_passage = (len(days), len(days[0].left))
        self._times = _Times(
            departure=np.empty(by_leg),
            off_road=np.empty(by_leg),
            left=np.empty(by_passage, np.int32),
            blocked=np.empty(by_passage, np.uint16),
        )
        self._by_link: tuple[Offsets, Records] | None = None
        for number, day in enumerate(days):
            self[number] = day

    def __len__(self) -> int:
        return len(self._times.left)

    def __setitem__(self, number: int, day: Day) -> None:
        person = day.leg_person
        times = self._times
        counted = self.legs.driven & (self._persons is None or self._persons[person])
        times.departure[number] = np.where(counted, np.fmin(day.leg_departure, NEVER), NEVER)
        times.off_road[number] = np.fmin(np.fmin(day.leg_arrival, day.stuck[person]), NEVER)
        times.left[number] = np.where(day.left == NOT_LEFT, NEVER, day.left)
        times.blocked[number] = day.blocked

    def flow_members(self) -> "Ensemble":
        """A copy of the members that `flows` reads."""
        ensemble = copy(self)
        ensemble._times = _Times._make(each[:MEMBERS_FOR_FLOWS].copy() for each in self._times)
        return ensemble

    @property
    def span(self) -> tuple[float, float]:
        """When the first car departs, and when the last moves. Both are 0 if nobody drives."""
        departure = self._times.departure
        left = self._times.left
        last = max(each.max(initial=0, where=each < NEVER) for each in (departure, left))
        return float(departure.min(initial=last)), float(last)

    def occupancy(self, time: float) -> Occupancy:
        """The vehicles on every link at `time`, in seconds."""
        links = len(self.scenario.network.link_ids)
        sums = np.zeros((2, 2, links))
        scratch = np.empty((2, links), np.int32)
        _count_vehicles(self.legs.arrays, self._times, self._speeds, float(time), scratch, sums)
        means = sums[:, 0] / len(self)
        mean_squares = sums[:, 1] / len(self)
        variances = (mean_squares - means**2).clip(0) * len(self) / max(1, len(self) - 1)
        return Occupancy(
            vehicles=means[0], vehicles_variance=variances[0], queued=means[1], queued_variance=variances[1]
        )

    def flows(self, links: Offsets, time: float, smoothing: float) -> Records:
        """The `FLOW` of some links around a time.

        Args:
            links: Link numbers.
            time: In seconds.
            smoothing: The standard deviation, in seconds, of the window over which flows are averaged.
        """
        if self._by_link is None:
            counts = np.bincount(self.legs.route_links, minlength=len(self.scenario.network.link_ids))
            self._by_link = offsets(counts), np.empty(counts.sum(), PASSAGE)
            _sort_by_link(self.legs.arrays, self._by_link[0].copy(), self._by_link[1])
        first, passages = self._by_link
        times = _Times._make(each[:MEMBERS_FOR_FLOWS] for each in self._times)
        half_width = np.sqrt(6) * smoothing  # Of a triangle with that standard deviation.
        flows = np.zeros(len(links), FLOW)
        _add_flows(
            self.legs.arrays, times, self._speeds, first, passages, links, float(time), half_width, flows
        )
        return flows


@lean_kernel
def _count_vehicles(
    legs: LegArrays, times: _Times, speeds: _Speeds, time: float, counts: Indices, sums: Floats
) -> None:
    """Sum each link's count, and its square, over the members.

    `sums` is by kind (all vehicles, queued ones), power (first, second) and link. `counts` is working space.
    """
    for member in range(len(times.left)):
        counts[:] = 0
        day = _passages_of(legs, times, speeds, member)
        for leg in range(times.departure.shape[1]):
            if times.departure[member, leg] < time <= times.off_road[member, leg]:
                first = legs.route_first[leg]
                at = first_at_least(day.left, first, legs.route_first[leg + 1] - 1, time)
                link = legs.route_links[at]
                is_queued = reached_end(day, leg, at) + 1 < time
                for kind in range(2 if is_queued else 1):
                    sums[kind, 0, link] += 1
                    sums[kind, 1, link] += 2 * counts[kind, link] + 1  # What the square grows by.
                    counts[kind, link] += 1


@inline
def _passages_of(legs: LegArrays, times: _Times, speeds: _Speeds, member: int) -> Passages:
    departure = times.departure[member]
    return Passages(
        legs.route_first,
        legs.route_links,
        departure,
        times.left[member],
        times.blocked[member],
        speeds.top_speed,
        speeds.roads,
    )


@lean_kernel
def _sort_by_link(legs: LegArrays, next_slot: Offsets, passages: Records) -> None:
    """Fill `passages` by a counting sort. `next_slot` starts as the first slot of each link."""
    for leg in range(len(legs.mode)):
        first = legs.route_first[leg]
        stop = legs.route_first[leg + 1]
        for at in range(first, stop):
            passage = passages[next_slot[legs.route_links[at]]]
            passage.at = at
            passage.leg = leg
            passage.starts = at == first
            passage.ends = at == stop - 1
            next_slot[legs.route_links[at]] += 1


@lean_kernel
def _add_flows(
    legs: LegArrays,
    times: _Times,
    speeds: _Speeds,
    first: Offsets,
    passages: Records,
    links: Offsets,
    time: float,
    half_width: float,
    flows: Records,
) -> None:
    """Entries and exits are weighted by a triangle about `time`, and stays by a box of half its width."""
    scale = 1 / (half_width * len(times.left))
    for member in range(len(times.left)):
        day = _passages_of(legs, times, speeds, member)
        for number in range(len(links)):
            flow = flows[number]
            for passage in passages[first[links[number]] : first[links[number] + 1]]:
                since = entered(day, passage.leg, passage.at)
                if since < time + half_width:
                    left = times.left[member, passage.at]
                    weight = scale * (1 - abs(since - time) / half_width)
                    stay = min(left, time + half_width / 2) - max(since, time - half_width / 2)
                    flow.vehicles += scale * max(0.0, stay)
                    leaving = scale * max(0.0, 1 - abs(left - time) / half_width)
                    if leaving:
                        flow.outflow += leaving
                        flow.blocked += leaving * times.blocked[member, passage.at]
                    if weight > 0:
                        flow.inflow += weight
                        flow.starting += weight * passage.starts
                        flow.onward += weight * (not passage.ends)
