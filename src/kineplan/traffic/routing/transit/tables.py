"""A timetable as the tables that the search reads."""

from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Indices, Offsets, Records, offsets
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.model.halts import halt_routes, halt_times
from kineplan.traffic.model.parameters import Teleport
from kineplan.traffic.model.transit import RouterSettings, Timetable
from kineplan.traffic.routing.transit.stops import StopMap, stop_map, transfers

HALT = np.dtype(
    [
        ("arrival", "f8"),  # Seconds after the route's start.
        ("departure", "f8"),
        ("metres", "f8"),  # A running sum of the beelines from stop to stop.
        ("stop", "i4"),
        ("boarding", "?"),
        ("alighting", "?"),
    ],
    align=True,
)


class Tables(NamedTuple):
    """Stops, routes, halts and departures have the numbers that they have in the `Timetable`."""

    halts: Records
    halt_route: Indices
    halts_first: Offsets
    departures_first: Offsets
    departure_time: Floats
    boardings_first: Offsets
    """Riders can get on at stop s at the halts boardings[boardings_first[s]:boardings_first[s + 1]]."""
    boardings: Indices
    transfers_first: Offsets
    transfers: Records
    stops: StopMap


def search_tables(
    timetable: Timetable, settings: RouterSettings, walk: Teleport, current_dialect: bool
) -> Tables:
    route = halt_routes(timetable)
    stop = timetable.halt_stop
    x = timetable.stop_x[stop]
    y = timetable.stop_y[stop]
    halts = np.zeros(len(stop), HALT)
    halts["arrival"], halts["departure"] = halt_times(timetable)
    halts["metres"][1:] = np.cumsum(np.hypot(np.diff(x), np.diff(y)) * (np.diff(route) == 0))
    halts["stop"] = stop
    halts["boarding"] = timetable.allows_boarding & (np.diff(route, append=-1) == 0)
    halts["alighting"] = timetable.allows_alighting
    boardings = np.flatnonzero(halts["boarding"]).astype(np.int32)
    stops = stop_map(timetable, settings, walk, current_dialect)
    transfers_first, transfer_table = transfers(timetable, stops, settings, current_dialect)
    tables = Tables(
        halts=halts,
        halt_route=route,
        halts_first=timetable.halts_first,
        departures_first=timetable.departures_first,
        departure_time=timetable.departure_time,
        boardings_first=offsets(np.bincount(stop[boardings], minlength=len(timetable.stop_ids))),
        boardings=boardings[np.argsort(stop[boardings], kind="stable")],
        transfers_first=transfers_first,
        transfers=transfer_table,
        stops=stops,
    )
    return frozen(tables)
