"""A day's results as DataFrames, under the column names of MATSim's tables. Times are seconds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kineplan.traffic.basics import once_each
from kineplan.traffic.day import Day
from kineplan.traffic.formats.kept import kept_of
from kineplan.traffic.scenario import Floats, Objects, Offsets
from kineplan.traffic.scoring import leg_metres

_BLOCK = 1 << 16
_MAIN_MODES = {"bike": 1, "ride": 3, "car": 4, "pt": 5}
"""A trip's main mode is its highest. Walking ranks lowest, and a mode that is not listed has rank 2."""


@once_each
def _metres(day: Day) -> Floats:
    return leg_metres(day.scenario, day.plans)


def trips(day: Day, rows: slice = slice(None)) -> pd.DataFrame:
    """A row for each planned trip. One that never began has no `dep_time`; one unfinished, no `trav_time`."""
    population, link_ids = day.scenario.population, day.scenario.network.link_ids
    origin, destination = (each[rows] for each in population.trips)
    person, metres = population.person[origin], _metres(day)
    own, first = (np.searchsorted(population.trips[0], act) for act in (origin, population.first[person]))
    ids, number = population.ids[person], own - first + 1
    modes, kinds = np.array(population.modes, dtype=object), np.array(population.kinds, dtype=object)
    ranks = np.array([0 if mode.endswith("walk") else _MAIN_MODES.get(mode, 2) for mode in modes])
    main, longest = population.mode[origin], population.mode[origin]
    chain, by_mode = modes[main], np.zeros((len(origin), len(modes)))
    for step in range(np.max(destination - origin, initial=0)):
        trip = np.flatnonzero(origin + step < destination)
        mode = population.mode[origin[trip] + step]
        by_mode[trip, mode] += metres[origin[trip] + step]
        main[trip] = np.where(ranks[mode] > ranks[main[trip]], mode, main[trip])
        longest[trip] = np.where(by_mode[trip, mode] > by_mode[trip, longest[trip]], mode, longest[trip])
        if step:
            chain[trip] += "-" + modes[mode]
    x, y, facility = population.x, population.y, kept_of(population).facility
    columns = {
        "person": ids,
        "trip_number": number,
        "trip_id": [f"{name}_{n}" for name, n in zip(ids, number.tolist(), strict=True)],
        "dep_time": day.departure[origin],
        "trav_time": day.trip_seconds[rows],
        "wait_time": np.zeros(len(origin)),
        "traveled_distance": by_mode.sum(axis=1),
        "euclidean_distance": np.hypot(x[destination] - x[origin], y[destination] - y[origin]),
        "main_mode": modes[main],
        "longest_distance_mode": modes[longest],
        "modes": chain,
        "start_activity_type": kinds[population.kind[origin]],
        "end_activity_type": kinds[population.kind[destination]],
    }
    for end, act in (("start", origin), ("end", destination)):
        columns[f"{end}_facility_id"] = np.where(facility[act] == "", np.array(None), facility[act])
        columns |= {f"{end}_link": link_ids[population.link[act]], f"{end}_x": x[act], f"{end}_y": y[act]}
    return pd.DataFrame(columns, copy=False)


def persons(day: Day) -> pd.DataFrame:
    """A row for each person: her score, her first activity, and her attributes as text."""
    population, kept = day.scenario.population, kept_of(day.scenario.population)
    first = population.first[:-1]
    columns = {
        "person": population.ids,
        "executed_score": day.score,
        "first_act_x": population.x[first],
        "first_act_y": population.y[first],
        "first_act_type": np.array(population.kinds, dtype=object)[population.kind[first]],
    }
    attributes: dict[str, Objects] = {}
    if any(population.groups):
        attributes["subpopulation"] = np.array([name or None for name in population.groups])[population.group]
    for person in np.flatnonzero(kept.person != "").tolist():
        for name, _, value in kept.unpack(kept.person[person]):
            if name not in attributes:
                attributes[name] = np.full(len(population), None)
            attributes[name][person] = value
    return pd.DataFrame(columns | {name + "_" * (name in columns): attributes[name] for name in attributes})


def links(day: Day) -> pd.DataFrame:
    """A row for each link.

    `vol_car` counts the cars that left it for another. `mean_seconds` is the mean time of those that drove
    all of it, against `free_seconds` on the empty road. `delay_hours` adds up all cars' waits on it.
    """
    network = day.scenario.network
    totals = np.zeros((4, len(network.link_ids)))
    for start in range(0, len(day.departure), _BLOCK):
        link, *values = _passages(day, day.plans.route_first[start : start + _BLOCK + 1], start)
        totals += [np.bincount(link, value, len(network.link_ids)) for value in values]
    volume, through, seconds, delay = totals
    return pd.DataFrame(
        {
            "link": network.link_ids,
            "from_node": network.node_ids[network.from_node],
            "to_node": network.node_ids[network.to_node],
            **{
                name: getattr(network, name) for name in ("length", "freespeed", "capacity", "lanes", "modes")
            },
            "vol_car": volume.astype(np.int64),
            "free_seconds": network.drive_seconds + 1,
            "mean_seconds": seconds / np.where(through > 0, through, np.nan),
            "delay_hours": delay / 3600,
        }
    )


def _passages(day: Day, first: Offsets, leg: int) -> Sequence[np.ndarray]:
    """For each link that some legs drove: it, whether left, whether driven through, that time, the wait."""
    link, left = day.plans.route_links[first[0] : first[-1]], day.left[first[0] : first[-1]].astype(float)
    driven = np.flatnonzero(np.diff(first))
    starts, ends = first[driven] - first[0], first[driven + 1] - first[0] - 1
    entered, onward = np.roll(left, 1), np.ones(len(link), dtype=np.bool_)
    free, through = day.scenario.network.drive_seconds[link], onward.copy()
    entered[starts], free[starts], onward[ends], through[starts] = (
        day.departure[leg + driven],
        0,
        False,
        False,
    )
    through &= onward
    passages = (link, onward, through, (left - entered) * through, left - entered - free - onward)
    return [values[left >= 0] for values in passages]
