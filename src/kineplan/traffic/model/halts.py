"""What follows from a timetable: when and where each halt is made, and which halts a ride joins."""

from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Offsets, owners
from kineplan.traffic.base.frozen import once_each
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.transit import Timetable

NOT_PASSED = -1
"""The position of a halt whose link the route does not drive."""


class HaltTimes(NamedTuple):
    """By halt, the seconds after its route's start."""

    arrival: Floats
    departure: Floats


@once_each
def halt_times(timetable: Timetable) -> HaltTimes:
    """As in MATSim, each of a halt's two offsets stands in for the other where that is not given."""
    arrival = timetable.arrival_offset
    departure = timetable.departure_offset
    return HaltTimes(
        arrival=np.where(np.isnan(arrival), departure, arrival),
        departure=np.where(np.isnan(departure), arrival, departure),
    )


@once_each
def halt_positions(timetable: Timetable) -> Offsets:
    """By halt, the position in `timetable.links` at which the vehicle makes it, or `NOT_PASSED`.

    That is the first pass over the stop's link from the previous halt on. Several halts may share a link.
    """
    links = timetable.links.tolist()
    wanted = timetable.stop_link[timetable.halt_stop].tolist()
    positions = np.full(len(wanted), NOT_PASSED, np.int64)
    for route in range(len(timetable.route_ids)):
        at, end = timetable.links_first[route : route + 2].tolist()
        for halt in range(*timetable.halts_first[route : route + 2]):
            try:
                at = links.index(wanted[halt], at, end)
            except ValueError:
                break
            positions[halt] = at
    return positions


def ride_metres(
    timetable: Timetable, network: Network, boarding: np.ndarray, alighting: np.ndarray
) -> Floats:
    """How far it is between pairs of halts of one route: over all links but that of the `boarding` halt."""
    driven = np.cumsum(network.length[timetable.links])
    positions = halt_positions(timetable)
    # The difference of two long sums has noise in its last digits.
    return np.round(driven[positions[alighting]] - driven[positions[boarding]], 6)


@once_each
def halt_routes(timetable: Timetable) -> np.ndarray:
    """The route of each halt."""
    return owners(timetable.halts_first)


def halts_of_ride(
    timetable: Timetable, route: int, access_stop: int, egress_stop: int
) -> tuple[int, int] | None:
    """The halts at which a rider gets on and off, or None if the route does not take her there.

    Where it calls at a stop more than once, they are the earliest two with no such call between them.
    """
    boarding = None
    for halt in range(*timetable.halts_first[route : route + 2]):
        stop = timetable.halt_stop[halt]
        if boarding is not None and stop == egress_stop and timetable.allows_alighting[halt]:
            return boarding, halt
        if stop == access_stop and timetable.allows_boarding[halt]:
            boarding = halt
    return None
