"""A day's trips, summed up by time, by person and by route."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Indices, Offsets
from kineplan.traffic.base.frozen import once_each
from kineplan.traffic.model.drive_times import free_leg_seconds
from kineplan.traffic.records.day_record import DayRecord


class RouteCounts(NamedTuple):
    origin: int
    destination: int
    routes: list[Indices]
    cars: dict[str, Offsets]
    """By day, the cars on each of `routes`."""


def trip_counts(day: DayRecord, edges: Floats) -> tuple[Offsets, Offsets, Offsets]:
    """The trips that begin in each interval, that end in it, and that are under way at its end."""
    origin, destination = day.scenario.population.trips
    span = edges[0], edges[-1]
    begin = np.histogram(day.departure[origin], len(edges) - 1, span)[0]
    end = np.histogram(day.arrival[destination], len(edges) - 1, span)[0]
    return begin, end, np.cumsum(begin - end)


@once_each
def free_trip_seconds(day: DayRecord) -> Floats:
    """How long each trip would take by the same route on empty roads."""
    legs = day.plans.legs
    seconds = free_leg_seconds(day.scenario, legs) + legs.seconds
    return legs.by_trip(seconds)[day.scenario.population.trips[0]]


@once_each
def person_metres(day: DayRecord) -> Floats:
    """How far each person's plan takes her."""
    return np.bincount(day.leg_person, day.leg_metres, len(day.score)).astype(float)


def route_counts(days: Mapping[str, DayRecord], least_share: float) -> RouteCounts | None:
    """The routes between the two links that most cars drive between, if `least_share` of all cars do."""
    links = len(next(iter(days.values())).scenario.network.link_ids)
    pairs = {name: _link_pairs(day) for name, day in days.items()}
    first_day = next(iter(pairs.values()))
    known, cars = np.unique(first_day[first_day >= 0], return_counts=True)
    if not len(cars) or cars.max() < least_share * cars.sum():
        return None
    pair = known[cars.argmax()]
    # A sum of random whole numbers, which is exact, tells routes apart.
    link_keys = np.random.default_rng(0).integers(2**40, size=links).astype(float)
    routes: dict[float, Indices] = {}
    counts = {}
    for name, day in days.items():
        legs = np.flatnonzero(pairs[name] == pair)
        keys = day.plans.legs.along_routes(link_keys)[legs]
        found, example, count = np.unique(keys, return_index=True, return_counts=True)
        routes |= {key: day.plans.legs.route(leg) for key, leg in zip(found, legs[example], strict=True)}
        counts[name] = dict(zip(found, count, strict=True))
    order = sorted(routes, key=lambda key: routes[key].tolist())
    by_day = {name: np.array([count.get(key, 0) for key in order]) for name, count in counts.items()}
    return RouteCounts(int(pair // links), int(pair % links), [routes[key] for key in order], by_day)


def _link_pairs(day: DayRecord) -> Offsets:
    """A number for the two links of each leg that drives from one to another; -1 for other legs."""
    legs = day.plans.legs
    pair = legs.start_link.astype(np.int64) * len(day.scenario.network.link_ids) + legs.end_link
    return np.where(legs.driven & (legs.start_link != legs.end_link), pair, -1)
