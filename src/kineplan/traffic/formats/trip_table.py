"""Persons from a table of trips: one trip each, anchored to its time by scoring that MATSim understands.

Activities gain nothing. A trip with a wanted arrival ends at a type that opens then and is late after it.
Any other begins at a type that ends early before its departure and closes after it.
"""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.errors import InputError
from kineplan.tables import Table, loose, parse_time
from kineplan.traffic.formats.kept import own_ids
from kineplan.traffic.formats.population import MAX_PERSONS
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.routes import routed
from kineplan.traffic.formats.trip_ends import ENDS
from kineplan.traffic.formats.xmlfile import MAX_SECONDS, clock, number
from kineplan.traffic.scenario import (
    CAR,
    NO_LEG,
    ActivityScoring,
    Floats,
    Indices,
    Network,
    Plans,
    Population,
    Scoring,
)

DEFAULT_PROFILE = "07:00-09:00"

_ID = ("person", "person_id", "trip_id", "agent_id", "id")
_COUNT = ("volume", "total", "trips", "count", "demand", "flow", "vehicles")
_DEPARTURE = ("departure", "departure_time", "dep_time", "depart", "start_time")
_ARRIVAL = ("arrival", "arrival_time", "wanted_arrival", "desired_arrival", "arrive", "arrive_by")


class Demand(NamedTuple):
    """For each person: her row of the table, her id, and her times, of which one may be NaN."""

    row: np.ndarray
    ids: np.ndarray
    departure: Floats
    arrival: Floats


def read_demand(trips: Table, profile: str | None, sample: float, seed: int, problems: Problems) -> Demand:
    """Turn rows into persons. Fractions are rounded so that the total, and every running total, is kept."""
    random = np.random.default_rng(seed)
    known = {loose(name) for name in (*_ID, *_COUNT, *_DEPARTURE, *_ARRIVAL, *ENDS[0], *ENDS[1])}
    if unused := [repr(name) for name in trips.names if loose(name) not in known]:
        problems.notes.append(f"{trips.source}: these columns are not used: {', '.join(unused[:20])}.")
    counts = (
        np.nan_to_num(trips.numbers(_COUNT, minimum=0)).clip(0, 1e100)
        if trips.find(_COUNT)
        else np.ones(len(trips))
    )
    total = counts.sum()
    if not 0.5 < total * sample <= MAX_PERSONS:
        limit = f"There must be from 1 to {MAX_PERSONS:,}. Check the counts and --sample."
        raise InputError(f"{trips.source}: the table makes {total * sample:,.6g} trips. {limit}")
    persons = round(total * sample)
    marks = (np.arange(persons) + random.uniform(0.001, 0.999)) * (total / persons)
    row = np.searchsorted(np.cumsum(counts), marks, side="right")
    share = f" ({sample:.2%} of them, with flow and storage capacities to match)" if sample != 1 else ""
    problems.notes.append(f"Trips in: {total:,.10g}. Trips out: {persons:,}{share}.")
    departure, arrival = (_times(trips, column)[row] for column in (_DEPARTURE, _ARRIVAL))
    if (untimed := np.isnan(departure) & np.isnan(arrival)).any():
        departure[untimed] = _draw(profile or DEFAULT_PROFILE, int(untimed.sum()), random)
        if profile is None:
            what = f"trips have no time, and leave evenly over {DEFAULT_PROFILE}. --profile changes this."
            problems.notes.append(f"{untimed.sum():,} {what}")
    ids = own_ids(trips.text(_ID)[row]) if trips.find(_ID) else [str(n) for n in range(1, persons + 1)]
    return Demand(row, np.array(ids, dtype=object), departure, arrival)


def _times(trips: Table, column: tuple[str, ...]) -> Floats:
    if not trips.find(column):
        return np.full(len(trips), np.nan)
    times = trips.times(column, missing=True)
    trips.reject(times > MAX_SECONDS, column, f"is past the limit of {MAX_SECONDS // 3600} hours.")
    return np.rint(times.clip(0, MAX_SECONDS))


def _draw(profile: str, count: int, random: np.random.Generator) -> Floats:
    """Departures that fill the windows of a profile in proportion to their weights, in random order."""
    windows = []
    for part in re.split(r"[,;]", profile):
        span, _, weight = part.partition("=")
        start, _, end = span.replace("–", "-").partition("-")
        windows.append((parse_time(start), parse_time(end), number(weight or "1")))
    starts, ends, weights = np.array(windows).T
    if not ((starts <= ends) & (ends <= MAX_SECONDS) & (weights > 0) & (weights < np.inf)).all():
        example = "Write it as 07:00-09:00, or with weights as 07:00-08:00=3,08:00-09:00=1."
        raise InputError(f"The profile {profile!r} is not understood. {example}")
    mass = (random.permutation(count) + 0.5) / count * weights.sum()
    window = np.searchsorted(np.cumsum(weights), mass)
    return np.floor(
        ends[window] - (np.cumsum(weights)[window] - mass) / weights[window] * (ends - starts)[window]
    )


def anchored(
    trips: Table,
    demand: Demand,
    network: Network,
    ends: Indices,
    penalties: tuple[float, float],
    problems: Problems,
) -> tuple[Population, Plans, tuple[Scoring, ...]]:
    """Persons who drive between `ends`, and lose `penalties` for each hour that they are early or late."""
    count, arrives = len(demand.ids), ~np.isnan(demand.arrival)
    wanted = np.where(arrives, demand.arrival, demand.departure)
    slots, slot = np.unique(wanted // 60 * 2 + arrives, return_inverse=True)  # A type for each minute.
    earliest, latest = np.full(len(slots), np.inf), np.zeros(len(slots))
    np.minimum.at(earliest, slot, wanted)
    np.maximum.at(latest, slot, wanted)
    rules = dict.fromkeys(("origin", "destination"), ActivityScoring(3600.0, scored=False))
    for key, low, high in zip(slots.tolist(), earliest.tolist(), latest.tolist(), strict=True):
        limits = {"opening": low, "latest_start": high} if key % 2 else {"earliest_end": low, "closing": high}
        rules[f"{'arrive' if key % 2 else 'depart'}_{clock(low)[:-3]}"] = ActivityScoring(3600.0)._replace(
            **limits
        )
    kind = np.column_stack([np.where(arrives, 0, slot + 2), np.where(arrives, slot + 2, 1)]).astype(np.int32)
    early, late = penalties
    by_arrival = Scoring(rules, performing=0.0, waiting=-early, late_arrival=-late)
    # MATSim has one rate for waiting, before an opening or after a closing. So the two kinds are two groups.
    groups = {"departure": replace(by_arrival, waiting=-late, early_departure=-early), "arrival": by_arrival}
    if arrives.all() or not arrives.any():
        groups = {"": groups["arrival" if arrives[0] else "departure"]}
    link, (seconds, metres) = ends.T.ravel(), np.zeros((2, 2 * count))
    x, y = (axis[network.to_node[link]] for axis in (network.node_x, network.node_y))
    population = Population(
        *(
            demand.ids,
            arrives.astype(np.int32) * (len(groups) - 1),
            2 * np.arange(count + 1),
            kind.ravel(),
            link,
        ),
        *(x, y, np.tile(np.array([CAR, NO_LEG], dtype=np.int32), count), seconds, metres),
        kinds=tuple(rules),
        groups=tuple(groups),
    )
    end_time, duration = np.full((2, 2 * count), np.nan)
    plans = Plans(end_time, duration, np.zeros(2 * count + 1, dtype=np.int64), np.empty(0, dtype=np.int32))
    plans = routed(
        network, population, plans, lambda leg: f"{trips.place(demand.row[leg // 2])}: the trip", problems
    )
    problems.stop_if_any()
    first = plans.route_first[:-1:2]
    steps = network.drive_seconds[plans.route_links] + 1
    free = np.add.reduceat(steps, first) - steps[first]
    end_time[::2] = np.where(np.isnan(demand.departure), (demand.arrival - free).clip(0), demand.departure)
    return population, plans, tuple(groups.values())
