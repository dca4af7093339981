"""Legs by transit in a plans file: finding in the timetable the rides that their routes name."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from kineplan.traffic.formats.problems import Place, Problems
from kineplan.traffic.model.halts import halt_routes, halt_times, halts_of_ride, ride_metres
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.ride_text import RideIds, parse_ride
from kineplan.traffic.model.transit import Timetable

_FIX = "Correct the route, or remove it to have the trip routed."


def with_rides(
    legs: Legs,
    timetable: Timetable,
    network: Network,
    transit_modes: Sequence[str],
    place: Place,
    problems: Problems,
) -> Legs:
    """`legs` with the `ride` of each leg by transit whose route names one.

    Where such a leg lacks its metres, it gets those that the vehicle drives between its stops. Where it lacks
    its seconds, it gets the timetable's time on board. A leg whose route has no text, as after a run that
    teleported transit, names no ride: it becomes `filled_in`, like one that has no route.

    Args:
        legs: As they were read, with each route's text in `route_attributes`.
        timetable: One that was read without faults.
        network: The links that it drives.
        transit_modes: The modes that run to it.
        place: Names the file, line and person of a leg.
        problems: Where faults go.
    """
    look_up = cache(_Index(timetable).halts)
    filled_in = legs.filled_in.copy()
    found = []
    for leg in np.flatnonzero(legs.by_modes(transit_modes) & ~legs.filled_in).tolist():
        text = legs.route_attributes[leg].get("")
        if not text:
            filled_in[leg] = True
            continue
        ride = parse_ride(text)
        halts = look_up(ride) if ride else _unreadable(text)
        if isinstance(halts, _Fault):
            problems.fault(f"{place(leg)} {halts.cause}. {_FIX}", f"ride {halts.kind}")
        else:
            found.append((leg, *halts))
    which, boarding, alighting = np.array(found, np.int64).reshape(-1, 3).T
    rides = legs.ride.copy()
    rides["route"][which] = halt_routes(timetable)[boarding]
    rides["access_stop"][which] = timetable.halt_stop[boarding]
    rides["egress_stop"][which] = timetable.halt_stop[alighting]
    _check_access_links(legs, which, rides[which], timetable, network, place, problems)
    times = halt_times(timetable)
    return replace(
        legs,
        ride=rides,
        filled_in=filled_in,
        seconds=_completed(legs.seconds, which, times.arrival[alighting] - times.departure[boarding]),
        metres=_completed(legs.metres, which, ride_metres(timetable, network, boarding, alighting)),
    )


class _Fault(NamedTuple):
    kind: str
    cause: str


def _unreadable(text: str) -> _Fault:
    wanted = "PT1===STOP===LINE===ROUTE===STOP, nor the JSON of default_pt"
    return _Fault("text", f"has the transit route {text[:80]!r}, which is neither {wanted}")


class _Index:
    """A timetable's stops and routes, by their ids."""

    def __init__(self, timetable: Timetable) -> None:
        self.timetable = timetable
        self.stops = {stop: number for number, stop in enumerate(timetable.stop_ids)}
        self.lines = set(timetable.line_ids)
        routes = zip(timetable.line_ids, timetable.route_ids, strict=True)
        self.routes = {route: number for number, route in enumerate(routes)}

    def halts(self, ride: RideIds) -> tuple[int, int] | _Fault:
        """Where a ride begins and ends."""
        route = f"route {ride.route!r} of line {ride.line!r}"
        if ride.line not in self.lines:
            return _Fault("line", f"rides the unknown transit line {ride.line!r}")
        if (ride.line, ride.route) not in self.routes:
            return _Fault("route", f"rides the unknown {route}")
        for stop in (ride.access_stop, ride.egress_stop):
            if stop not in self.stops:
                return _Fault("stop", f"has a ride at the unknown stop {stop!r}")
        number = self.routes[ride.line, ride.route]
        halts = halts_of_ride(
            self.timetable, number, self.stops[ride.access_stop], self.stops[ride.egress_stop]
        )
        stops = f"from stop {ride.access_stop!r} to {ride.egress_stop!r}"
        return halts or _Fault("halts", f"rides {route}, which takes nobody {stops}")


def _check_access_links(
    legs: Legs,
    which: np.ndarray,
    rides: np.ndarray,
    timetable: Timetable,
    network: Network,
    place: Place,
    problems: Problems,
) -> None:
    """A rider must be on her stop's link to get on there. MATSim ends the run if she is not."""
    stop = rides["access_stop"]
    stop_link = timetable.stop_link[stop]
    link = legs.start_link[which]
    problems.each(
        (link >= 0) & (link != stop_link),
        lambda i: (
            f"{place(which[i])} is on link {network.link_ids[link[i]]!r}, but boards at stop "
            f"{timetable.stop_ids[stop[i]]!r} on link {network.link_ids[stop_link[i]]!r}. {_FIX}"
        ),
    )


def _completed(values: np.ndarray, which: np.ndarray, defaults: np.ndarray) -> np.ndarray:
    values = values.copy()
    values[which] = np.where(np.isnan(values[which]), defaults, values[which])
    return values
