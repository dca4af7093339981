"""GMNS's link_tod.csv: the lanes, capacities and uses that links have at some times of some days.

A row gives its time as `time_day`, such as 01111100_0700_0900: a flag for each day from Sunday to Saturday
and for holidays, a start and an end. Or its `timeday_id` names a row of time_set_definitions.csv. The rows
that hold on the chosen day become factors on the links' flow capacity, which are 0 where cars are shut out.

Drivers know of such closures. So a trip that would meet one takes the fastest way at its time of departure.
"""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kineplan.tables import Table, read_table
from kineplan.traffic.base.arrays import Flags, Floats
from kineplan.traffic.formats.matsim.windows import link_windows
from kineplan.traffic.formats.network_checks import spaceless
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.tabular.link_table import Roads
from kineplan.traffic.formats.tabular.uses import USES, UseGroups, read_modes
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.routing.graph import road_graph
from kineplan.traffic.routing.ledger import empty_ledger
from kineplan.traffic.routing.many_routes import cheapest_routes
from kineplan.traffic.routing.search import CostWeights

DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "holiday")
"""In the order of GMNS's flags."""
DEFAULT_DAY = "wednesday"

_DAY_SECONDS = 24 * 3600
_LONGEST_TRIP = 6 * 3600
"""The next day's rows count if they begin within so many seconds of the last trip's time."""
_TIME_DAY = re.compile(r"([01]{8})_([0-2]\d):?([0-5]\d)_([0-2]\d):?([0-5]\d)")
_TIME = ("time_day", "timeday_id")


class _Period(NamedTuple):
    days: tuple[bool, ...]
    start: float
    end: float
    """One that is not after the start is on the next day."""


def read_link_tod(
    path: Path,
    time_sets: Path | None,
    roads: Roads,
    groups: UseGroups,
    day: str | None,
    last_trip: float,
    problems: Problems,
) -> LinkWindows:
    """The shares of their capacity that links have over one day.

    Args:
        path: The file link_tod.csv.
        time_sets: The file time_set_definitions.csv, if there is one.
        roads: The imported network.
        groups: The groups of uses.
        day: One of `DAYS`. By default `DEFAULT_DAY`.
        last_trip: The latest time in the table of trips.
        problems: Gathers faults and notes.
    """
    table = read_table(path, ["link_id", _TIME], report=problems.fault)
    periods = _periods(table, _read_time_sets(time_sets, problems) if time_sets else {})
    row, link = _links_of_rows(table, roads)
    factor = _factors(table, row, link, roads, groups)
    problems.stop_if_any()
    today = DAYS.index(day or DEFAULT_DAY)
    windows = sorted(
        (int(link[each]), start, end, float(factor[each]), int(row[each]))
        for each in np.flatnonzero(factor != 1)
        for start, end in _spans(periods[row[each]], today, last_trip + _LONGEST_TRIP)
    )
    # Windows that overlap multiply, which is right only if one of them is a closure.
    narrowed = [window for window in windows if window[3] > 0]
    for (one, _, end, _, first), (other, start, _, _, second) in pairwise(narrowed):
        if one == other and start < end:
            cause = f"its time overlaps that of line {table.lines[first]}, for the same link. Change one."
            problems.fault(f"{table.place(second)}: {cause}")
    in_force = len({window[4] for window in windows})
    when = f"on a {DAYS[today].title()}" + ("" if day else ". --day changes this")
    problems.notes.append(f"{path}: {in_force:,} of {len(table):,} rows change a capacity {when}.")
    for name in ("free_speed", "toll"):
        if (table.optional_numbers(name, minimum=0) > 0).any():
            problems.notes.append(f"{path}: the column {name} is not read.")
    return link_windows([window[:4] for window in windows])


def around_closures(scenario: Scenario, by_arrival: Flags) -> Scenario:
    """The scenario in which trips over links that close at times take the fastest way at their departure.

    Args:
        scenario: With one trip for each person.
        by_arrival: Which persons have only a time of arrival. They leave earlier by the time of the detour.
    """
    network = scenario.network
    plans = scenario.plans
    legs = plans.legs
    closes = np.zeros(len(network.link_ids))
    closes[scenario.capacity_factors.link[scenario.capacity_factors.value == 0]] = 1
    which = np.flatnonzero(legs.along_routes(closes) > 0)
    if not len(which):
        return scenario
    trips = np.column_stack(
        [legs.start_link[which], legs.end_link[which], plans.end_time[legs.origin[which]]]
    )
    routes = cheapest_routes(road_graph(network), empty_ledger(scenario), CostWeights(), trips)
    detoured = legs.with_routes(which, np.diff(routes.first), routes.links)
    longer = detoured.along_routes(network.free_seconds) - legs.along_routes(network.free_seconds)
    end_time = plans.end_time.copy()
    end_time[legs.origin] = (end_time[legs.origin] - longer * by_arrival).clip(0)
    return replace(scenario, plans=replace(plans, end_time=end_time, legs=detoured))


def _read_time_sets(path: Path, problems: Problems) -> dict[str, _Period]:
    table = read_table(path, ["timeday_id", "start_time", "end_time", *DAYS[:7]], report=problems.fault)
    flags = [table.flags(day, default=False) if table.find(day) else [False] * len(table) for day in DAYS]
    periods = map(_Period, zip(*flags, strict=True), table.times("start_time"), table.times("end_time"))
    ids = table.ids("timeday_id")
    repeated = np.ones(len(table), np.bool_)
    repeated[np.unique(ids, return_index=True)[1]] = False
    table.reject(repeated, "timeday_id", "is there twice. Give each its own id.")
    return dict(zip(ids, periods, strict=True))


def _periods(table: Table, time_sets: dict[str, _Period]) -> dict[int, _Period]:
    """By row. One that has no period is a fault."""
    spelt, named = (
        table.ids(name, missing=True) if table.find(name) else np.full(len(table), "") for name in _TIME
    )
    periods = {}
    for row in range(len(table)):
        if match := _TIME_DAY.fullmatch(spelt[row]):
            start = 3600 * int(match[2]) + 60 * int(match[3])
            end = 3600 * int(match[4]) + 60 * int(match[5])
            periods[row] = _Period(tuple(flag == "1" for flag in match[1]), start, end)
        elif not spelt[row] and named[row] in time_sets:
            periods[row] = time_sets[named[row]]
    lacking = ~np.isin(np.arange(len(table)), list(periods))
    by_name = (spelt == "") & ((named != "") | (table.find("time_day") is None))
    example = "Write it as 01111100_0700_0900: Sunday to Saturday and holidays, the start and the end."
    table.reject(lacking & ~by_name, "time_day", f"is not understood. {example}")
    table.reject(lacking & by_name, "timeday_id", "is not in time_set_definitions.csv. Add or correct it.")
    return periods


def _links_of_rows(table: Table, roads: Roads) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a row and a link that it changes. The row of a two-way link changes both ways."""
    links = defaultdict(list)
    for link, name in enumerate(roads.network.link_ids[roads.row]):
        links[name].append(link)
    ids = spaceless(table.ids("link_id", links))
    unknown = np.array([name != "" and name not in links for name in ids], dtype=np.bool_)
    table.reject(unknown, "link_id", "is not in the table of links. Correct or remove it.")
    pairs = np.array([(row, link) for row, name in enumerate(ids) for link in links[name]], dtype=np.int64)
    return pairs.reshape(-1, 2)[:, 0], pairs.reshape(-1, 2)[:, 1]


def _factors(table: Table, row: np.ndarray, link: np.ndarray, roads: Roads, groups: UseGroups) -> Floats:
    """For each pair, the share of the link's capacity that cars have. An empty cell changes nothing."""
    network = roads.network
    car = network.car[link]
    lanes = table.optional_numbers("lanes", minimum=0)[row]
    capacity = table.optional_numbers("capacity", minimum=0)[row]
    usual_lanes = np.where(network.lanes > 0, network.lanes, 1)[link]
    usual_capacity = np.where(network.capacity > 0, network.capacity, 1)[link]
    lanes_now = np.where(np.isnan(lanes), usual_lanes, lanes)
    stated = capacity * lanes_now if roads.capacity_per_lane else capacity * (lanes_now > 0)
    factor = np.where(np.isnan(capacity), lanes_now / usual_lanes, stated / usual_capacity)
    factor[table.optional_numbers("free_speed", minimum=0)[row] == 0] = 0
    opens = (network.capacity[link] == 0) & ((lanes > 0) | (capacity > 0))
    if table.find(USES):
        says_uses = (table.text(USES, missing=True) != "")[row]
        admits = np.array(["car" in modes.split(",") for modes in read_modes(table, groups)], np.bool_)[row]
        factor[~admits] = 0
        opens |= says_uses & admits
    fix = "Open it in the table of links, and close it here for the rest of the day."
    opening = np.isin(np.arange(len(table)), row[opens & ~car & (factor > 0)])
    table.reject(opening, "link_id", f"is closed to cars, and cannot be opened for a time. {fix}")
    return np.where(car, factor, 1.0)


def _spans(period: _Period, today: int, horizon: float) -> list[tuple[float, float]]:
    """When a period holds, in seconds from today's midnight. Last night's may reach into today."""
    end = period.end if period.end > period.start else period.end + _DAY_SECONDS
    spans = []
    for offset in range(-1, int(horizon // _DAY_SECONDS) + 1):
        day = today if DAYS[today] == "holiday" else (today + offset) % 7
        midnight = offset * _DAY_SECONDS
        if period.days[day] and midnight + end > 0 and (offset <= 0 or midnight + period.start < horizon):
            spans.append((max(0.0, midnight + period.start), midnight + end))
    return spans
