"""Persons from a table of trips: one trip each, tied to its time by scoring that MATSim understands.

A table of trips says nothing of activities, so time at them is worth nothing here. What keeps a trip from
moving to the empty night is a penalty for schedule delay, as in Vickrey's bottleneck model. It is expressed
through the hours of activity types, with one type for each minute of the day that is wanted:

- A trip with a wanted arrival ends at a type that opens then, and is late after it.
- Any other begins at a type that ends early before its departure, and closes after it.
"""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.errors import InputError
from kineplan.tables import Table, loose, parse_period
from kineplan.traffic.base.arrays import Floats, Indices
from kineplan.traffic.formats.matsim.population import MAX_PERSONS
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.route_checks import routed
from kineplan.traffic.formats.tabular.trip_ends import ENDS
from kineplan.traffic.formats.xmlfile import MAX_SECONDS, clock, number
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.parameters import ActivityScoring, Scoring
from kineplan.traffic.model.plans import Legs, Plans
from kineplan.traffic.model.population import ActivityDetails, PersonDetails, Population
from kineplan.traffic.model.sampling import unique_ids

DEFAULT_PROFILE = "07:00-09:00"
"""When the trips that have no time leave."""

_ID = ("person", "person_id", "trip_id", "agent_id", "id")
"""The names that the column of ids may have."""
_COUNT = ("volume", "total", "trips", "count", "demand", "flow", "vehicles")
"""The column of how many trips a row stands for."""
_DEPARTURE = ("departure", "departure_time", "dep_time", "depart", "start_time")
"""The column of departure times."""
_ARRIVAL = ("arrival", "arrival_time", "wanted_arrival", "desired_arrival", "arrive", "arrive_by")
"""The column of wanted arrival times."""


class Demand(NamedTuple):
    """For each person: her row of the table, her id, and her times, of which one may be NaN."""

    row: np.ndarray
    ids: np.ndarray
    departure: Floats
    arrival: Floats


def read_demand(
    trips: Table, profile: str | None, default_profile: str, sample: float, seed: int, problems: Problems
) -> Demand:
    """Turn rows into persons. Fractions are rounded so that the total, and every running total, is kept.

    Args:
        trips: The table of trips.
        profile: When the trips that have no time leave, if the user said so.
        default_profile: When they leave otherwise.
        sample: The share of the trips to keep.
        seed: For the rounding, and the order of departures within the profile.
        problems: Gathers faults and notes.
    """
    random = np.random.default_rng(seed)
    known = {loose(name) for name in (*_ID, *_COUNT, *_DEPARTURE, *_ARRIVAL, *ENDS[0], *ENDS[1])}
    unused = [repr(name) for name in trips.names if loose(name) not in known]
    if unused:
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
    # Systematic sampling: persons stand at even steps along the running total of the counts.
    marks = (np.arange(persons) + random.uniform(0.001, 0.999)) * (total / persons)
    row = np.searchsorted(np.cumsum(counts), marks, side="right")
    share = f" ({sample:.2%} of them, with flow and storage capacities to match)" if sample != 1 else ""
    problems.notes.append(f"Trips in: {total:,.10g}. Trips out: {persons:,}{share}.")
    departure = _times(trips, _DEPARTURE, _ARRIVAL)[row]
    arrival = _times(trips, _ARRIVAL, _DEPARTURE)[row]
    untimed = np.isnan(departure) & np.isnan(arrival)
    if untimed.any():
        departure[untimed] = _draw_departures(profile or default_profile, int(untimed.sum()), random)
        if profile is None:
            what = f"trips have no time, and leave evenly over {default_profile}. --profile changes this."
            problems.notes.append(f"{untimed.sum():,} {what}")
    ids = unique_ids(trips.text(_ID)[row]) if trips.find(_ID) else [str(n) for n in range(1, persons + 1)]
    return Demand(row, np.array(ids, dtype=object), departure, arrival)


def _times(trips: Table, column: tuple[str, ...], beside: tuple[str, ...]) -> Floats:
    """A column of times in whole seconds; NaN where there is none."""
    if not trips.find(column):
        return np.full(len(trips), np.nan)
    times = trips.times(column, missing=True, beside=beside, minutes=True)
    trips.reject(times > MAX_SECONDS, column, f"is past the limit of {MAX_SECONDS // 3600} hours.")
    return np.rint(times.clip(0, MAX_SECONDS))


def _draw_departures(profile: str, count: int, random: np.random.Generator) -> Floats:
    """Departures that fill the windows of a profile in proportion to their weights, in random order."""
    windows = []
    for part in re.split(r"[,;]", profile):
        span, _, weight = part.partition("=")
        windows.append((*parse_period(span), number(weight or "1")))
    starts, ends, weights = np.array(windows).T
    if not ((starts <= ends) & (ends <= MAX_SECONDS) & (weights > 0) & (weights < np.inf)).all():
        example = "Write it as 07:00-09:00, or with weights as 07:00-08:00=3,08:00-09:00=1."
        raise InputError(f"The profile {profile!r} is not understood. {example}")
    mass = (random.permutation(count) + 0.5) / count * weights.sum()
    window = np.searchsorted(np.cumsum(weights), mass)
    return np.floor(
        ends[window] - (np.cumsum(weights)[window] - mass) / weights[window] * (ends - starts)[window]
    )


def persons_and_plans(
    trips: Table,
    demand: Demand,
    network: Network,
    ends: Indices,
    penalties: tuple[float, float],
    problems: Problems,
) -> tuple[Population, Plans, tuple[Scoring, ...]]:
    """The population, its routed plans, and the scoring of each of its groups.

    Args:
        trips: The table of trips, for messages.
        demand: The persons and their times.
        network: With the loops that `trip_ends` added.
        ends: Two rows: each person's link of origin, and of destination.
        penalties: The utils that an hour of being early costs, and of being late.
        problems: Gathers faults and notes.
    """
    count = len(demand.ids)
    arrives = ~np.isnan(demand.arrival)
    rules, kind = _activity_types(demand)
    early, late = penalties
    by_arrival = Scoring(rules, performing=0.0, waiting=-early, late_arrival=-late)
    # MATSim has one rate for waiting, before an opening or after a closing. So the two kinds are two groups.
    groups = {"departure": replace(by_arrival, waiting=-late, early_departure=-early), "arrival": by_arrival}
    if arrives.all() or not arrives.any():
        groups = {"": groups["arrival" if arrives[0] else "departure"]}
    link = ends.T.ravel()
    population = Population(
        ids=demand.ids,
        group=arrives.astype(np.int32) * (len(groups) - 1),
        first=2 * np.arange(count + 1),
        kind=kind.ravel(),
        link=link,
        x=network.node_x[network.to_node[link]],
        y=network.node_y[network.to_node[link]],
        person_details=PersonDetails.blank(count),
        activity_details=ActivityDetails.blank(2 * count),
        kinds=tuple(rules),
        groups=tuple(groups),
    )
    legs = routed(
        network, Legs.by_car(population), lambda leg: f"{trips.place(demand.row[leg])}: the trip", problems
    )
    problems.stop_if_any()
    # Who has only a wanted arrival leaves just in time for it on empty roads.
    just_in_time = (demand.arrival - legs.along_routes(network.free_seconds)).clip(0)
    end_time = np.full(2 * count, np.nan)
    end_time[::2] = np.where(np.isnan(demand.departure), just_in_time, demand.departure)
    return population, Plans(end_time, np.full(2 * count, np.nan), legs), tuple(groups.values())


def _activity_types(demand: Demand) -> tuple[dict[str, ActivityScoring], Indices]:
    """The scoring of each activity type by name, and persons × 2: the types at origin and destination."""
    arrives = ~np.isnan(demand.arrival)
    wanted = np.where(arrives, demand.arrival, demand.departure)
    # A slot is a minute of the day: an even number for departures, and an odd one for arrivals.
    slots, slot = np.unique(wanted // 60 * 2 + arrives, return_inverse=True)
    earliest = np.full(len(slots), np.inf)
    latest = np.zeros(len(slots))
    np.minimum.at(earliest, slot, wanted)
    np.maximum.at(latest, slot, wanted)
    rules = dict.fromkeys(("origin", "destination"), ActivityScoring(3600.0, scored=False))
    for key, low, high in zip(slots.tolist(), earliest.tolist(), latest.tolist(), strict=True):
        minute = clock(low)[:-3]
        if key % 2:
            rules[f"arrive_{minute}"] = ActivityScoring(3600.0, opening=low, latest_start=high)
        else:
            rules[f"depart_{minute}"] = ActivityScoring(3600.0, earliest_end=low, closing=high)
    timed_type = slot + 2  # Types 0 and 1 are the plain origin and destination.
    at_origin = np.where(arrives, 0, timed_type)
    at_destination = np.where(arrives, timed_type, 1)
    return rules, np.column_stack([at_origin, at_destination]).astype(np.int32)
