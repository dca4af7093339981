"""Getting to stops on foot: from an activity, and from one stop to another to change vehicles.

Walks take whole seconds, rounded up as in a simulated day, so that a rider catches what she is promised.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, part
from kineplan.traffic.base.arrays import Floats, Indices, Offsets, Records, first_at_least, offsets
from kineplan.traffic.model.parameters import Teleport
from kineplan.traffic.model.transit import RouterSettings, Timetable

TRANSFER = np.dtype(
    [
        ("stop", "i8"),  # The one that it leads to.
        ("beeline", "f8"),
        ("walk_seconds", "f8"),
        ("seconds", "f8"),  # Those beyond the walk count as waiting.
    ]
)


class StopMap(NamedTuple):
    """The stops that are served, from west to east, and how a rider finds and reaches them."""

    stop: Indices
    x: Floats
    y: Floats
    weight: Indices
    """How many it counts for when too few are near: today one, and in 2019 one for each halt there."""
    search_radius: float
    extension_radius: float
    seconds_per_metre: float
    """Of the beeline."""
    detour: float


def stop_map(
    timetable: Timetable, settings: RouterSettings, walk: Teleport, current_dialect: bool
) -> StopMap:
    served, halts = np.unique(timetable.halt_stop, return_counts=True)
    order = np.argsort(timetable.stop_x[served], kind="stable")
    stop = served[order]
    return StopMap(
        stop=stop,
        x=timetable.stop_x[stop],
        y=timetable.stop_y[stop],
        weight=(np.ones_like(halts) if current_dialect else halts[order]).astype(np.int32),
        search_radius=float(settings.search_radius),
        extension_radius=float(settings.extension_radius),
        seconds_per_metre=walk.detour / walk.speed,
        detour=float(walk.detour),
    )


def transfers(
    timetable: Timetable, stops: StopMap, settings: RouterSettings, current_dialect: bool
) -> tuple[Offsets, Records]:
    """Where each stop's transfers begin, and each `TRANSFER`.

    A rider can change at her stop, to one nearby, and wherever the timetable gives a time for it. That time
    replaces the walk's. Otherwise the router's added time is a minimum today, and comes on top in 2019.
    """
    from scipy.spatial import KDTree

    count = len(timetable.stop_ids)
    tree = KDTree(np.column_stack([stops.x, stops.y]))
    one, other = stops.stop[tree.query_pairs(settings.most_transfer_metres, output_type="ndarray")].T
    starts = np.concatenate([timetable.transfer_from, stops.stop, one, other]).astype(np.int64)
    ends = np.concatenate([timetable.transfer_to, stops.stop, other, one])
    _, first_mention = np.unique(starts * count + ends, return_index=True)
    start = starts[first_mention]
    end = ends[first_mention]
    table = np.empty(len(start), TRANSFER)
    table["stop"] = end
    table["beeline"] = np.hypot(
        timetable.stop_x[end] - timetable.stop_x[start], timetable.stop_y[end] - timetable.stop_y[start]
    )
    walk = np.ceil(table["beeline"] * stops.seconds_per_metre)
    added = np.ceil(settings.added_transfer_seconds)
    table["walk_seconds"] = np.maximum(walk, added) if current_dialect else walk
    table["seconds"] = table["walk_seconds"] if current_dialect else walk + added
    is_given = first_mention < len(timetable.transfer_seconds)
    given = np.ceil(timetable.transfer_seconds[first_mention[is_given]])
    table["walk_seconds"][is_given] = given
    table["seconds"][is_given] = given
    return offsets(np.bincount(start, minlength=count)), table


@part
def find_stops(stops: StopMap, x: float, y: float, found: Indices, beelines: Floats) -> int:
    """List the stops that a rider at a point tries, with their distances. Return how many they are."""
    count, weight = _stops_within(stops, x, y, stops.search_radius, found, beelines)
    if weight >= 2:
        return count
    nearest = np.inf
    for at in range(len(stops.stop)):
        nearest = min(nearest, (stops.x[at] - x) ** 2 + (stops.y[at] - y) ** 2)
    return _stops_within(stops, x, y, np.sqrt(nearest) + stops.extension_radius, found, beelines)[0]


@inline
def _stops_within(
    stops: StopMap, x: float, y: float, radius: float, found: Indices, beelines: Floats
) -> tuple[int, int]:
    count = 0
    weight = 0
    margin = radius + 1  # Rounding must not lose a stop that lies just on the circle.
    for at in range(first_at_least(stops.x, 0, len(stops.x), x - margin), len(stops.x)):
        if stops.x[at] > x + margin:
            break
        beeline = np.sqrt((stops.x[at] - x) ** 2 + (stops.y[at] - y) ** 2)
        if beeline <= radius:
            found[count] = stops.stop[at]
            beelines[count] = beeline
            count += 1
            weight += stops.weight[at]
    return count, weight
