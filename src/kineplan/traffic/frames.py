"""A day's results as DataFrames, under the column names of MATSim's tables. Times are seconds."""

from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.traffic.base.arrays import Objects, Offsets, objects
from kineplan.traffic.model.plans import NO_RIDE, NO_STAGE
from kineplan.traffic.model.population import Population
from kineplan.traffic.model.runs import NO_RUN
from kineplan.traffic.records.day_record import DayRecord
from kineplan.traffic.records.link_totals import link_totals
from kineplan.traffic.records.modes import leg_vehicles, main_modes, plain_modes
from kineplan.traffic.records.volumes import hourly_volumes, volumes_by_mode

if TYPE_CHECKING:
    import pandas as pd


def trips(day: DayRecord, rows: slice = slice(None)) -> "pd.DataFrame":
    """A row for each planned trip. An unfinished one has no time or distance, and perhaps no `dep_time`.

    Args:
        day: A simulated day.
        rows: The trips to list, by default all.
    """
    import pandas as pd

    people = day.scenario.population
    origin = people.trips[0][rows]
    destination = people.trips[1][rows]
    person = people.person[origin]
    kinds = objects(people.kinds)
    by_mode = _modes_of_trips(day, origin)
    unknown_if_unfinished = 0 * day.trip_seconds[rows]
    east = people.x[destination] - people.x[origin]
    north = people.y[destination] - people.y[origin]
    columns: dict[str, Any] = {
        "person": people.ids[person],
        "trip_number": origin - people.first[person] + 1,
        "trip_id": _trip_ids(day, origin),
        "dep_time": day.departure[origin],
        "trav_time": day.trip_seconds[rows].copy(),
        "wait_time": by_mode.pop("wait_time") + unknown_if_unfinished,
        "traveled_distance": by_mode.pop("traveled_distance") + unknown_if_unfinished,
        "euclidean_distance": np.hypot(east, north),
        "main_mode": main_modes(day)[rows],
        "longest_distance_mode": by_mode.pop("longest_distance_mode"),
        "modes": by_mode.pop("modes"),
        "start_activity_type": kinds[people.kind[origin]],
        "end_activity_type": kinds[people.kind[destination]],
    }
    for end, activity in (("start", origin), ("end", destination)):
        columns[f"{end}_facility_id"] = _or_none(people.activity_details.facility[activity])
        columns[f"{end}_link"] = day.scenario.network.link_ids[people.link[activity]]
        columns[f"{end}_x"] = people.x[activity]
        columns[f"{end}_y"] = people.y[activity]
    return pd.DataFrame(columns | by_mode, copy=False)


def _trip_ids(day: DayRecord, origin: np.ndarray) -> list[str]:
    people = day.scenario.population
    person = people.person[origin]
    numbers = (origin - people.first[person] + 1).tolist()
    return [f"{name}_{number}" for name, number in zip(people.ids[person], numbers, strict=True)]


def _or_none(texts: Objects) -> Objects:
    return np.where(texts == "", np.array(None), texts)


def _modes_of_trips(day: DayRecord, origin: Offsets) -> dict[str, np.ndarray]:
    """The columns that depend on the legs. The loop goes over each trip's first leg, then its second, ..."""
    table = day.plans.legs
    names = objects(table.modes)
    first = table.first[origin]
    count = table.first[origin + 1] - first
    longest = table.mode[first]
    chain = names[longest]
    metres = np.zeros((len(origin), len(names)))
    waits = np.zeros(len(origin))
    first_stop, last_stop = np.full((2, len(origin)), NO_RIDE)
    for step in range(count.max(initial=0)):
        trip = np.flatnonzero(step < count)
        leg = first[trip] + step
        mode = table.mode[leg]
        metres[trip, mode] += day.leg_metres[leg]
        waits[trip] += day.leg_waits[leg]
        longest[trip] = np.where(metres[trip, mode] > metres[trip, longest[trip]], mode, longest[trip])
        first_stop[trip] = np.where(
            first_stop[trip] == NO_RIDE, table.ride["access_stop"][leg], first_stop[trip]
        )
        last_stop[trip] = np.where(table.ridden[leg], table.ride["egress_stop"][leg], last_stop[trip])
        if step:
            chain[trip] += "-" + names[mode]
    return {
        "wait_time": waits,
        "traveled_distance": metres.sum(axis=1),
        "longest_distance_mode": objects(plain_modes(table.modes))[longest],
        "modes": chain,
        "first_pt_boarding_stop": _in_timetable(day, "stop_ids", first_stop),
        "last_pt_egress_stop": _in_timetable(day, "stop_ids", last_stop),
    }


def _in_timetable(day: DayRecord, ids: str, positions: np.ndarray) -> Objects:
    """Some of the timetable's ids, with None for `NO_RIDE`."""
    return objects([*getattr(day.scenario.timetable, ids, ()), None])[positions]


def legs(day: DayRecord, rows: slice = slice(None)) -> "pd.DataFrame":
    """A row for each planned leg. What did not happen has no time, and an unfinished leg no distance.

    Args:
        day: A simulated day.
        rows: The legs to list, by default all.
    """
    import pandas as pd

    table = day.plans.legs
    people = day.scenario.population
    network = day.scenario.network
    leg = np.arange(*rows.indices(len(table)))
    origin = table.origin[leg]
    seconds = day.leg_arrival[leg] - day.leg_departure[leg]
    columns: dict[str, Any] = {
        "person": people.ids[day.leg_person[leg]],
        "trip_id": _trip_ids(day, origin),
        "dep_time": day.leg_departure[leg],
        "trav_time": seconds,
        "wait_time": day.leg_waits[leg],
        "distance": day.leg_metres[leg] + 0 * seconds,
        "mode": objects(table.modes)[table.mode[leg]],
    }
    ends = (
        ("start", table.start_link, table.stage[leg - 1], origin),
        ("end", table.end_link, table.stage[leg], origin + 1),
    )
    for end, links_by_leg, stage, activity in ends:
        columns[f"{end}_link"] = network.link_ids[links_by_leg[leg]]
        columns[f"{end}_x"] = np.where(stage["kind"] == NO_STAGE, people.x[activity], stage["x"])
        columns[f"{end}_y"] = np.where(stage["kind"] == NO_STAGE, people.y[activity], stage["y"])
    ride = table.ride[leg]
    columns["access_stop_id"] = _in_timetable(day, "stop_ids", ride["access_stop"])
    columns["egress_stop_id"] = _in_timetable(day, "stop_ids", ride["egress_stop"])
    run = day.transit.run[leg]
    route = np.where(run == NO_RUN, ride["route"], np.append(day.transit.table.runs["route"], NO_RIDE)[run])
    columns["transit_line"] = _in_timetable(day, "line_ids", route)
    columns["transit_route"] = _in_timetable(day, "route_ids", route)
    columns["vehicle_id"] = _or_none(leg_vehicles(day)[leg])
    return pd.DataFrame(columns, copy=False)


def activities(day: DayRecord, rows: slice = slice(None)) -> "pd.DataFrame":
    """A row for each activity but the stages. A start or end that did not happen has no time.

    Args:
        day: A simulated day.
        rows: The activities to list, by default all.
    """
    import pandas as pd

    people = day.scenario.population
    person = people.person[rows]
    return pd.DataFrame(
        {
            "person": people.ids[person],
            "activity_number": np.arange(*rows.indices(len(people.kind))) - people.first[person],
            "activity_type": objects(people.kinds)[people.kind[rows]],
            "start_time": day.arrival[rows],
            "end_time": day.departure[rows],
            "maximum_duration": day.plans.duration[rows],
            "link_id": day.scenario.network.link_ids[people.link[rows]],
            "facility_id": _or_none(people.activity_details.facility[rows]),
            "coord_x": people.x[rows],
            "coord_y": people.y[rows],
        }
    )


def persons(day: DayRecord, **further: np.ndarray) -> "pd.DataFrame":
    """A row for each person: her score, her first activity, `further` columns, and her attributes."""
    import pandas as pd

    people = day.scenario.population
    columns = {
        "person": people.ids,
        "executed_score": np.where(np.diff(people.first) > 0, day.score, np.nan),
        "first_act_x": people.of_first_activity(people.x),
        "first_act_y": people.of_first_activity(people.y),
        "first_act_type": people.of_first_activity(objects(people.kinds)[people.kind], None),
        **further,
    }
    attributes = person_attributes(people)
    renamed = {f"{name}_" if name in columns else name: values for name, values in attributes.items()}
    return pd.DataFrame(columns | renamed)


def person_attributes(people: Population) -> dict[str, Objects]:
    """By name and person, the text of each attribute; None where she has none."""
    attributes: dict[str, Objects] = {}
    if any(people.groups):
        attributes["subpopulation"] = objects(name or None for name in people.groups)[people.group]
    for person, own in enumerate(people.person_details.attributes):
        for name, _, value in own:
            if name not in attributes:
                attributes[name] = np.full(len(people), None)
            attributes[name][person] = value
    return attributes


def links(day: DayRecord, *, hourly: bool = False) -> "pd.DataFrame":
    """A row for each link.

    `vol_car` counts the cars that left it for another, and each other main mode and transit has such a
    column. `mean_seconds` is the mean time of the persons who drove all of it, against a car's `free_seconds`
    on the empty road. `delay_hours` adds up all drivers' waits on it, also of those who never got off.

    Args:
        day: A simulated day.
        hourly: Whether to add `vol_hour_0`, `vol_hour_1` and so on, which count all main modes.
    """
    import pandas as pd

    network = day.scenario.network
    totals = link_totals(day)
    by_hour = enumerate(hourly_volumes(day)) if hourly else ()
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
            **{f"vol_{mode}": volume.astype(np.int64) for mode, volume in volumes_by_mode(day).items()},
            "free_seconds": network.drive_seconds + 1,
            "mean_seconds": totals.mean_seconds,
            "delay_hours": totals.delay / 3600,
            **{f"vol_hour_{hour}": volume for hour, volume in by_hour},
        }
    )
