"""A day summed up by link, by time and by route, for reports."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.basics import once_each
from kineplan.traffic.day import Day
from kineplan.traffic.scenario import CAR, Floats, Indices, Network, Offsets, Plans
from kineplan.traffic.scoring import along_routes, leg_metres

_STEPS = 60 * np.array([1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440])
_MOST_CELLS = 3_000_000
_LINK_FIELDS = ("link_ids", "length", "freespeed", "capacity", "lanes", "modes")
_CARS, _DELAY, _PRESENCE = range(3)


class LinkProfile(NamedTuple):
    """Each array has a column for each link, a row for the whole day and then one for each interval."""

    cars: Floats
    """The cars that were on the link at some time in the interval."""
    delay: Floats
    """The seconds that those cars lost on it in all. One that never left it counts up to the last edge."""
    presence: Floats
    """The car-seconds spent on it within the interval."""


class RouteCounts(NamedTuple):
    origin: int
    destination: int
    routes: list[Indices]
    cars: dict[str, Offsets]
    """By day, the cars on each of `routes`."""


class CommonLinks(NamedTuple):
    """The links of several named networks, matched by id."""

    network: Network
    """For drawing: the first network and the links that others add, open to cars if they are in any."""
    positions: dict[str, Offsets]

    def spread(self, name: str, values: Floats) -> Floats:
        """One network's `values`, by link along the last axis, on the common links: 0 where it has none."""
        links = len(self.network.link_ids)
        if np.array_equal(self.positions[name], np.arange(links)):
            return values
        common = np.zeros((*values.shape[:-1], links))
        common[..., self.positions[name]] = values
        return common


def common_links(networks: Mapping[str, Network]) -> CommonLinks:
    first = common = next(iter(networks.values()))
    positions = {}
    for name, network in networks.items():
        if network is first:
            positions[name] = np.arange(len(first.link_ids))
            continue
        at = np.array([common.link_index.get(link, -1) for link in network.link_ids])
        added = np.flatnonzero(at < 0)
        at[added], positions[name] = len(common.link_ids) + np.arange(len(added)), at
        ends = np.concatenate([network.from_node[added], network.to_node[added]])
        start, end = len(common.node_ids) + np.arange(len(ends), dtype=np.int32).reshape(2, -1)
        more = {field: getattr(network, field)[added] for field in _LINK_FIELDS}
        more |= {field: getattr(network, field)[ends] for field in ("node_ids", "node_x", "node_y")}
        more |= {"from_node": start, "to_node": end}
        grown: dict = {field: np.append(getattr(common, field), more[field]) for field in more}
        grown["modes"][at[network.car]] = network.modes[network.car]
        common = replace(common, **grown)
    return CommonLinks(common, positions)


def time_edges(days: Iterable[Day], most: int = 80) -> Floats:
    """The edges of about `most` intervals of a round length, or fewer, that cover all travel on `days`."""
    days = list(days)
    times = [each for day in days for each in (day.departure, day.arrival)]
    first = np.fmin.reduce([np.fmin.reduce(each, initial=np.nan) for each in times])
    last = np.fmax.reduce([np.fmax.reduce(each, initial=np.nan) for each in times])
    first, last = np.nan_to_num([first, last])
    most = max(2, min(most, _MOST_CELLS // len(days[0].scenario.network.link_ids)))
    rough = (last - first) / most
    step = _STEPS[np.searchsorted(_STEPS, rough)] if rough <= _STEPS[-1] else 86400 * np.ceil(rough / 86400)
    return step * np.arange(first // step, last // step + 2)


def link_profile(day: Day, edges: Floats) -> LinkProfile:
    """Traffic by link, over the whole day and between `edges`, which are evenly spaced and cover it."""
    network = day.scenario.network
    cells = np.zeros((len(edges), len(network.link_ids), 3))
    taken_out = np.fmin(day.stuck, edges[-1] - 1)[day.scenario.population.person]
    times = day.departure, taken_out
    _add_passages(day.plans, day.left, *times, network.drive_seconds, edges[0], edges[1] - edges[0], cells)
    return LinkProfile(*np.moveaxis(cells, 2, 0))


@lean_kernel
def _add_passages(
    plans: Plans,
    left: Indices,
    departure: Floats,
    taken_out: Floats,
    drive: Indices,
    start: float,
    step: float,
    cells: Floats,
) -> None:
    for leg in range(len(departure)):
        entered, first, last = departure[leg], plans.route_first[leg], plans.route_first[leg + 1] - 1
        if np.isnan(entered):
            continue
        for at in range(first, last + 1):
            link, until = plans.route_links[at], left[at] if left[at] >= 0 else max(taken_out[leg], entered)
            delay = max(0.0, until - entered - drive[link] * (at > first) - (at < last))
            _add(cells, 0, link, delay, until - entered)
            row = max(0, int((entered - start) / step))
            while row < len(cells) - 1:
                opens = start + row * step
                _add(cells, row + 1, link, delay, min(until, opens + step) - max(entered, opens))
                if until <= opens + step:
                    break
                row += 1
            if left[at] < 0:
                break
            entered = until


@inline
def _add(cells: Floats, row: int, link: int, delay: float, presence: float) -> None:
    cells[row, link, _CARS] += 1
    cells[row, link, _DELAY] += delay
    cells[row, link, _PRESENCE] += presence


def trip_counts(day: Day, edges: Floats) -> tuple[Offsets, Offsets, Offsets]:
    """The trips that begin in each interval, that end in it, and that are under way at its end."""
    origin, destination = day.scenario.population.trips
    span = len(edges) - 1, (edges[0], edges[-1])
    begin, end = (
        np.histogram(times, *span)[0] for times in (day.departure[origin], day.arrival[destination])
    )
    return begin, end, np.cumsum(begin - end)


@once_each
def free_trip_seconds(day: Day) -> Floats:
    """How long each trip would take by the same route on empty roads."""
    people = day.scenario.population
    seconds = day.scenario.network.drive_seconds.astype(float) + 1
    legs = along_routes(day.plans, seconds) + people.leg_seconds
    so_far = np.concatenate([[0], np.cumsum(legs)])
    return so_far[people.trips[1]] - so_far[people.trips[0]]


@once_each
def person_metres(day: Day) -> Floats:
    """How far each person's plan takes her."""
    people = day.scenario.population
    return np.bincount(people.person, leg_metres(day.scenario, day.plans), len(people)).astype(float)


def route_counts(days: Mapping[str, Day], least_share: float) -> RouteCounts | None:
    """The routes between the two links that most cars drive between, if `least_share` of all cars do."""
    scenario = next(iter(days.values())).scenario
    links = len(scenario.network.link_ids)
    pairs = {name: _pairs(day) for name, day in days.items()}
    known, cars = np.unique(next(iter(pairs.values())), return_counts=True)
    known, cars = known[known >= 0], cars[known >= 0]
    if not len(cars) or cars.max() < least_share * cars.sum():
        return None
    pair = known[cars.argmax()]
    # A sum of random whole numbers, which is exact, tells routes apart.
    marks = np.random.default_rng(0).integers(2**40, size=links).astype(float)
    routes, counts = dict[float, Indices](), {}
    for name, day in days.items():
        legs = np.flatnonzero(pairs[name] == pair)
        found, example, count = np.unique(along_routes(day.plans, marks)[legs], True, return_counts=True)
        routes |= {mark: day.plans.route(leg) for mark, leg in zip(found, legs[example], strict=True)}
        counts[name] = dict(zip(found, count, strict=True))
    order = sorted(routes, key=lambda mark: routes[mark].tolist())
    by_day = {name: np.array([count.get(mark, 0) for mark in order]) for name, count in counts.items()}
    return RouteCounts(int(pair // links), int(pair % links), [routes[mark] for mark in order], by_day)


def _pairs(day: Day) -> Offsets:
    """A number for the two links of each leg that drives from one to another; -1 for other legs."""
    people = day.scenario.population
    start, goal = people.link.astype(np.int64), np.roll(people.link, -1)
    drives = (people.mode == CAR) & (start != goal)
    return np.where(drives, start * len(day.scenario.network.link_ids) + goal, -1)
