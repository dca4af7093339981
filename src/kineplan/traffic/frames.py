"""A day's results as DataFrames, under the column names of MATSim's tables. Times are seconds."""

from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.traffic.base.arrays import Objects, Offsets, objects
from kineplan.traffic.records.day_record import DayRecord
from kineplan.traffic.records.link_totals import link_totals

if TYPE_CHECKING:
    import pandas as pd

_MODE_RANKS = {"bike": 1, "ride": 3, "car": 4, "pt": 5}
"""A trip's main mode is its highest. Walking ranks lowest, and a mode that is not listed has rank 2."""


def trips(day: DayRecord, rows: slice = slice(None)) -> "pd.DataFrame":
    """A row for each planned trip. One that never began has no `dep_time`; one unfinished, no `trav_time`.

    Args:
        day: A simulated day.
        rows: The trips to list, by default all.
    """
    import pandas as pd

    people = day.scenario.population
    origin = people.trips[0][rows]
    destination = people.trips[1][rows]
    person = people.person[origin]
    ids = people.ids[person]
    number = origin - people.first[person] + 1
    kinds = objects(people.kinds)
    by_mode = _modes_of_trips(day, origin)
    east = people.x[destination] - people.x[origin]
    north = people.y[destination] - people.y[origin]
    columns: dict[str, Any] = {
        "person": ids,
        "trip_number": number,
        "trip_id": [f"{name}_{count}" for name, count in zip(ids, number.tolist(), strict=True)],
        "dep_time": day.departure[origin],
        "trav_time": day.trip_seconds[rows].copy(),
        "wait_time": np.zeros(len(origin)),
        "traveled_distance": by_mode.pop("traveled_distance"),
        "euclidean_distance": np.hypot(east, north),
        **by_mode,
        "start_activity_type": kinds[people.kind[origin]],
        "end_activity_type": kinds[people.kind[destination]],
    }
    for end, activity in (("start", origin), ("end", destination)):
        facility = people.activity_details.facility[activity]
        columns[f"{end}_facility_id"] = np.where(facility == "", np.array(None), facility)
        columns[f"{end}_link"] = day.scenario.network.link_ids[people.link[activity]]
        columns[f"{end}_x"] = people.x[activity]
        columns[f"{end}_y"] = people.y[activity]
    return pd.DataFrame(columns, copy=False)


def _modes_of_trips(day: DayRecord, origin: Offsets) -> dict[str, np.ndarray]:
    """The columns that depend on the legs. The loop goes over each trip's first leg, then its second, ..."""
    legs = day.plans.legs
    names = objects(legs.modes)
    ranks = np.array([0 if mode.endswith("walk") else _MODE_RANKS.get(mode, 2) for mode in names])
    first = legs.first[origin]
    count = legs.first[origin + 1] - first
    main = legs.mode[first]
    longest = legs.mode[first]
    chain = names[main]
    metres = np.zeros((len(origin), len(names)))
    for step in range(count.max(initial=0)):
        trip = np.flatnonzero(step < count)
        mode = legs.mode[first[trip] + step]
        metres[trip, mode] += day.leg_metres[first[trip] + step]
        main[trip] = np.where(ranks[mode] > ranks[main[trip]], mode, main[trip])
        longest[trip] = np.where(metres[trip, mode] > metres[trip, longest[trip]], mode, longest[trip])
        if step:
            chain[trip] += "-" + names[mode]
    return {
        "traveled_distance": metres.sum(axis=1),
        "main_mode": names[main],
        "longest_distance_mode": names[longest],
        "modes": chain,
    }


def persons(day: DayRecord) -> "pd.DataFrame":
    """A row for each person: her score, her first activity, and her attributes as text."""
    import pandas as pd

    people = day.scenario.population
    columns = {
        "person": people.ids,
        "executed_score": np.where(np.diff(people.first) > 0, day.score, np.nan),
        "first_act_x": people.of_first_activity(people.x),
        "first_act_y": people.of_first_activity(people.y),
        "first_act_type": people.of_first_activity(objects(people.kinds)[people.kind], None),
    }
    attributes: dict[str, Objects] = {}
    if any(people.groups):
        attributes["subpopulation"] = objects(name or None for name in people.groups)[people.group]
    for person, own in enumerate(people.person_details.attributes):
        for name, _, value in own:
            if name not in attributes:
                attributes[name] = np.full(len(people), None)
            attributes[name][person] = value
    renamed = {f"{name}_" if name in columns else name: values for name, values in attributes.items()}
    return pd.DataFrame(columns | renamed)


def links(day: DayRecord) -> "pd.DataFrame":
    """A row for each link.

    `vol_car` counts the cars that left it for another. `mean_seconds` is the mean time of those that drove
    all of it, against `free_seconds` on the empty road. `delay_hours` adds up all cars' waits on it, also of
    those that never got off.
    """
    import pandas as pd

    network = day.scenario.network
    totals = link_totals(day)
    return pd.DataFrame(
        {
            "link": network.link_ids,
            "from_node": network.node_ids[network.from_node],
            "to_node": network.node_ids[network.to_node],
            "length": network.length,
            "freespeed": network.freespeed,
            "capacity": network.capacity,
            "lanes": network.lanes,
            "modes": network.modes,
            "vol_car": totals.volume.astype(np.int64),
            "free_seconds": network.drive_seconds + 1,
            "mean_seconds": totals.mean_seconds,
            "delay_hours": totals.delay / 3600,
        }
    )
