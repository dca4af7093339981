"""An ensemble of simulated days, and what it says of any link at any time.

Each member of the ensemble is one day in the queue simulator. All have the same routes, but each has its own
noise on the departures and may have its own conditions and incidents. The mean over the members is the
traffic to expect, and their variance is how uncertain that is. There are four questions to ask:

- `occupancy`: how many vehicles are on each link at an instant, and how many of them are queued?
- `flows`: at what rates do vehicles enter some links around a time, and how long do they stay?
- `positions`: which car is where at an instant?
- `exits`: which cars leave some links in an interval, as a loop detector counts them?

A passage is one car's use of one link. A car is on a link from just after it departs there or enters it, up
to the second in which it leaves.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kineplan.compiled import inline, int64, lean_kernel
from kineplan.traffic.base.arrays import (
    Flags,
    Floats,
    Indices,
    Offsets,
    Records,
    first_at_least,
    items_of,
    offsets,
)
from kineplan.traffic.model.drive_times import DriveTimes, drive_times, top_speeds
from kineplan.traffic.model.passages import NOT_LEFT, Passages, drive_seconds, entered, reached_end
from kineplan.traffic.model.plans import LegArrays
from kineplan.traffic.model.windows import NEVER
from kineplan.traffic.simulation.day import Day

PASSAGE = np.dtype(
    [
        ("at", "i8"),  # The position in `route_links`.
        ("leg", "i4"),
        ("ends", "?"),  # Whether the link is the last of the leg's route.
    ],
    align=True,
)
"""One car's use of one link."""
FLOW = np.dtype(
    [
        ("inflow", "f8"),  # Cars a second.
        ("vehicles", "f8"),
        ("onward", "f8"),  # The share of cars that drive on, and so use the link's flow capacity.
        ("drive", "f8"),  # The seconds from entering to reaching the link's end.
        ("stay", "f8"),  # The seconds from entering to leaving.
        ("blocked", "f8"),  # The seconds for which a full link ahead holds up each car at the exit.
    ],
    align=True,
)
"""The mean traffic of one link around one time."""
CAR = np.dtype([("member", "i4"), ("leg", "i4"), ("link", "i4")])
"""A car of one member, on a link."""
MEMBERS_FOR_FLOWS = 6
"""Flows are averaged over time as well, so this many members are enough for them."""
WIDE_WINDOW = 900.0
"""Where few cars pass, flows are averaged over so many seconds to either side."""
ENOUGH_CARS = 20.0
"""The inflow of a narrow window has half the weight when so many cars enter in it, in all members."""
LONGEST_STAY = 4 * 3600.0
"""A car that never leaves a link counts as staying so long."""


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
    demand: Floats
    """How many cars each simulated one stands for."""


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
    around: Floats
    """The mean of the vehicles over a while before and after."""


class Ensemble:
    """Simulated days of one set of plans. `put` replaces a member.

    Args:
        days: The members. They must all have the same routes.
        persons: By person, whether her car is counted. By default all are.
        demand: For each day, how many cars each of its cars stands for.
    """

    def __init__(self, days: Sequence[Day], persons: Flags | None = None, demand: ArrayLike = 1.0) -> None:
        self.scenario = days[0].scenario
        self.leg_person = days[0].leg_person
        self.legs = days[0].plans.legs
        self.drivers = len(np.unique(self.leg_person[self.legs.driven]))
        self._persons = persons
        self._speeds = _Speeds(top_speeds(self.scenario, self.legs), drive_times(self.scenario))
        by_leg = (len(days), len(self.legs))
        by_passage = (len(days), len(days[0].left))
        self._times = _Times(
            departure=np.empty(by_leg),
            off_road=np.empty(by_leg),
            left=np.empty(by_passage, np.int32),
            blocked=np.empty(by_passage, np.uint16),
            demand=np.full(len(days), demand, float),
        )
        self._by_link: tuple[Offsets, Records] | None = None
        for number, day in enumerate(days):
            self.put(number, day, self.demand[number])

    def __len__(self) -> int:
        return len(self._times.left)

    @property
    def demand(self) -> Floats:
        """By member, how many cars each simulated one stands for."""
        return self._times.demand

    def put(self, number: int, day: Day, demand: float) -> None:
        """Make `day` the member of that `number`, with each of its cars standing for `demand` cars."""
        person = day.leg_person
        times = self._times
        counted = self.legs.driven & (self._persons is None or self._persons[person])
        times.departure[number] = np.where(counted, np.fmin(day.leg_departure, NEVER), NEVER)
        times.off_road[number] = np.fmin(np.fmin(day.leg_arrival, day.stuck[person]), NEVER)
        times.left[number] = np.where(day.left == NOT_LEFT, NEVER, day.left)
        times.blocked[number] = day.blocked
        times.demand[number] = demand

    @property
    def span(self) -> tuple[float, float]:
        """When the first car departs, and when the last moves. Both are 0 if nobody drives."""
        departure = self._times.departure
        left = self._times.left
        last = max(each.max(initial=0, where=each < NEVER) for each in (departure, left))
        return float(departure.min(initial=last)), float(last)

    def occupancy(self, time: float, around: float = 0.0) -> Occupancy:
        """The vehicles on every link at `time`, and from `around` seconds before it to as many after."""
        links = len(self.scenario.network.link_ids)
        sums = np.zeros((2, 2, links))
        cars = self.positions(time)
        scratch = np.zeros((2, links), np.int32)
        _count_vehicles(self.legs.arrays, self._times, self._speeds, float(time), cars, scratch, sums)
        means = sums[:, 0] / len(self)
        mean_squares = sums[:, 1] / len(self)
        variances = (mean_squares - means**2).clip(0) * len(self) / max(1, len(self) - 1)
        averaged = means[0]
        if around:
            seconds = np.zeros(links)
            _add_seconds(self.legs.arrays, self._times, float(time - around), float(time + around), seconds)
            averaged = seconds / (2 * around * len(self))
        return Occupancy(means[0], variances[0], means[1], variances[1], averaged)

    def positions(self, time: float) -> Records:
        """A `CAR` for each that is on the road at `time`, member after member."""
        cars = np.empty(len(self) * len(self.scenario.population), CAR)
        return cars[: _list_cars(self.legs.arrays, self._times, float(time), cars)]

    def exits(self, links: Offsets, start: Floats, end: float) -> Records:
        """A `CAR` for each time that one leaves one of `links` for another, from its `start` up to `end`."""
        first, passages = self._passages_by_link()
        rows = passages[items_of(first, links)[1]]
        lengths = np.diff(first)[links]
        left = self._times.left[:, rows["at"]]
        member, row = np.nonzero((left >= np.repeat(start, lengths)) & (left < end) & ~rows["ends"])
        cars = np.empty(len(row), CAR)
        cars["member"] = member
        cars["leg"] = rows["leg"][row]
        cars["link"] = np.repeat(links, lengths)[row]
        return cars

    def flows(self, links: Offsets, time: float, smoothing: float) -> Records:
        """The `FLOW` of some links around a time.

        Args:
            links: Link numbers.
            time: In seconds.
            smoothing: The seconds to either side over which the inflow of a busy link is averaged.
        """
        first, passages = self._passages_by_link()
        times = _Times._make(each[:MEMBERS_FOR_FLOWS] for each in self._times)
        flows = np.zeros(len(links), FLOW)
        flows["drive"] = self.scenario.network.free_seconds[links]
        window = float(time), float(smoothing), max(WIDE_WINDOW, smoothing)
        _fill_flows(self.legs.arrays, times, self._speeds, first, passages, links, window, flows)
        return flows

    def _passages_by_link(self) -> tuple[Offsets, Records]:
        if self._by_link is None:
            counts = np.bincount(self.legs.route_links, minlength=len(self.scenario.network.link_ids))
            self._by_link = offsets(counts), np.empty(counts.sum(), PASSAGE)
            _sort_by_link(self.legs.arrays, self._by_link[0].copy(), self._by_link[1])
        return self._by_link


@inline
def _place_of(legs: LegArrays, times: _Times, member: int, leg: int, time: float) -> int:
    """Where in `route_links` a car is at `time`."""
    return first_at_least(times.left[member], legs.route_first[leg], legs.route_first[leg + 1] - 1, time)


@lean_kernel
def _list_cars(legs: LegArrays, times: _Times, time: float, cars: Records) -> int:
    count = 0
    for member in range(len(times.left)):
        for leg in range(times.departure.shape[1]):
            if times.departure[member, leg] < time <= times.off_road[member, leg]:
                cars[count].member = member
                cars[count].leg = leg
                cars[count].link = legs.route_links[_place_of(legs, times, member, leg, time)]
                count += 1
    return count


@lean_kernel
def _count_vehicles(
    legs: LegArrays, times: _Times, speeds: _Speeds, time: float, cars: Records, counts: Indices, sums: Floats
) -> None:
    """Sum each link's count, and its square, over the members.

    `sums` is by kind (all vehicles, queued ones), power (first, second) and link. `counts` is working space.
    """
    last_member = 0
    for car in cars:
        member = int64(car.member)
        if member != last_member:
            counts[:] = 0
            last_member = member
        demand = times.demand[member]
        at = _place_of(legs, times, member, int64(car.leg), time)
        is_queued = reached_end(_passages_of(legs, times, speeds, member), car.leg, at) + 1 < time
        for kind in range(2 if is_queued else 1):
            sums[kind, 0, car.link] += demand
            sums[kind, 1, car.link] += demand**2 * (2 * counts[kind, car.link] + 1)  # The square's growth.
            counts[kind, car.link] += 1


@lean_kernel
def _add_seconds(legs: LegArrays, times: _Times, start: float, end: float, seconds: Floats) -> None:
    """Sum the time that cars spend on each link from `start` to `end`, over the members."""
    for member in range(len(times.left)):
        for leg in range(times.departure.shape[1]):
            if times.departure[member, leg] < end and start < times.off_road[member, leg]:
                since = max(start, times.departure[member, leg])
                until = min(end, times.off_road[member, leg])
                at = _place_of(legs, times, member, leg, since)
                while since < until and at < legs.route_first[leg + 1]:
                    left = min(until, times.left[member, at])
                    seconds[legs.route_links[at]] += times.demand[member] * (left - since)
                    since = left
                    at += 1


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
            passage.ends = at == stop - 1
            next_slot[legs.route_links[at]] += 1


@lean_kernel
def _fill_flows(
    legs: LegArrays,
    times: _Times,
    speeds: _Speeds,
    first: Offsets,
    passages: Records,
    links: Offsets,
    window: tuple[float, float, float],
    flows: Records,
) -> None:
    """`window` is a time, and the half widths of a narrow and a wide triangle that weigh entries about it."""
    time, narrow, wide = window
    members = len(times.left)
    for number in range(len(links)):
        in_narrow = in_wide = seconds = 0.0
        cars = onward = drive = stays = squared_stays = blocked = 0.0
        for member in range(members):
            day = _passages_of(legs, times, speeds, member)
            demand = times.demand[member]
            for passage in passages[first[links[number]] : first[links[number] + 1]]:
                left = times.left[member, passage.at]
                if left <= time - wide:
                    continue
                since = entered(day, passage.leg, passage.at)
                if not since < time + wide:
                    continue
                in_narrow += demand * max(0.0, 1 - abs(since - time) / narrow)
                in_wide += demand * max(0.0, 1 - abs(since - time) / wide)
                seconds += demand * max(0.0, min(left, time + narrow) - max(since, time - narrow))
                stay = min(left - since, LONGEST_STAY)
                cars += 1
                onward += not passage.ends
                drive += drive_seconds(day, passage.leg, passage.at)
                stays += stay
                squared_stays += stay**2
                blocked += times.blocked[member, passage.at]
        flow = flows[number]
        trust = in_wide * narrow / wide / (in_wide * narrow / wide + ENOUGH_CARS)
        flow.inflow = (trust * in_narrow / narrow + (1 - trust) * in_wide / wide) / members
        flow.vehicles = seconds / (2 * narrow * members)
        # One more car, which drives on and is not held up, stands in where no plan sends any.
        flow.onward = (onward + 1) / (cars + 1)
        flow.drive = drive / cars if cars else flow.drive
        # Where stays differ much, a count finds the long ones. What matters is their remaining time.
        flow.stay = max(stays / cars, squared_stays / (2 * stays + 1)) if cars else flow.drive
        flow.blocked = blocked / (cars + 1)
