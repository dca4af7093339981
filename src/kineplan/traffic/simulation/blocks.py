"""Dividing a timetable into its vehicles' blocks of runs.

A run that is late holds up the next. Where one ends elsewhere than the next begins, the vehicle drives there
empty by the fastest way.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Indices, Offsets, gather, offsets, owners
from kineplan.traffic.base.frozen import frozen, once_each
from kineplan.traffic.model.halts import halt_positions, halt_routes
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.runs import EMPTY_RUN, HALT, RUN, Runs
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.transit import Timetable
from kineplan.traffic.routing.graph import graph_over
from kineplan.traffic.routing.many_routes import Routes, fastest_routes


class _Order(NamedTuple):
    """The departures, vehicle by vehicle."""

    departure: Offsets
    route: Indices
    vehicle: Offsets


def transit_runs(scenario: Scenario) -> Runs:
    """Those that the simulator drives: none, if it has no timetable or is told not to."""
    if scenario.timetable is None or not scenario.settings.drives_transit:
        return Runs()
    known = _runs_by_network(scenario.timetable)
    if scenario.network not in known:
        known[scenario.network] = _runs(scenario.timetable, scenario.network)
    return known[scenario.network]


@once_each
def _runs_by_network(timetable: Timetable) -> WeakKeyDictionary[Network, Runs]:
    return WeakKeyDictionary()


def _runs(timetable: Timetable, network: Network) -> Runs:
    order = _by_vehicle(timetable)
    start = timetable.links[timetable.links_first[order.route]]
    end = timetable.links[timetable.links_first[order.route + 1] - 1]
    is_first = np.diff(order.vehicle, prepend=-1) != 0
    fetched = np.flatnonzero(~is_first & (start != np.roll(end, 1)))
    empty = _empty_routes(timetable, network, order.departure[fetched], end[fetched - 1], start[fetched])

    runs = np.zeros(len(start), RUN)
    runs["departure"] = order.departure
    runs["route"] = order.route
    runs["time"] = timetable.departure_time[order.departure]
    runs["first_halt"] = timetable.halts_first[order.route]
    runs["stop_halt"] = timetable.halts_first[order.route + 1]
    empty_runs = np.zeros(len(fetched), RUN)
    empty_runs["departure"] = order.departure[fetched]
    empty_runs["route"] = EMPTY_RUN
    runs = np.insert(runs, fetched, empty_runs)
    runs["first_call"] = offsets(runs["stop_halt"] - runs["first_halt"])[:-1]
    types = timetable.fleet.vehicles
    unlisted = len(timetable.fleet.types)
    runs["vehicle_type"] = [
        types.get(name, unlisted) for name in timetable.departure_vehicle[runs["departure"]]
    ]

    begins = np.insert(timetable.links_first[order.route], fetched, len(timetable.links) + empty.first[:-1])
    lengths = np.insert(np.diff(timetable.links_first)[order.route], fetched, np.diff(empty.first))
    route_first, route_links = gather(np.append(timetable.links, empty.links), begins, lengths)
    table = Runs(
        runs=runs,
        block_first=np.append(np.flatnonzero(np.insert(is_first, fetched, False)), len(runs)),
        route_first=route_first,
        route_links=route_links,
        halts=_halts(timetable),
        line=np.unique(timetable.line_ids, return_inverse=True)[1].astype(np.int32),
    )
    return frozen(table)


def _by_vehicle(timetable: Timetable) -> _Order:
    """A departure that names no vehicle has one of its own."""
    names, vehicle = np.unique(timetable.departure_vehicle, return_inverse=True)
    vehicle = np.where(timetable.departure_vehicle == "", len(names) + np.arange(len(vehicle)), vehicle)
    departure = np.lexsort([timetable.departure_time, vehicle])
    return _Order(departure, owners(timetable.departures_first)[departure], vehicle[departure])


def _empty_routes(
    timetable: Timetable, network: Network, departures: Offsets, origins: Indices, destinations: Indices
) -> Routes:
    """The ways to the starts of some departures, over links of any mode."""
    graph = graph_over(network, np.ones(len(network.link_ids), np.bool_)) if len(origins) else None
    routes = fastest_routes(network, origins, destinations, graph=graph)
    if np.isinf(routes.seconds).any():
        at = routes.seconds.argmax()
        vehicle = timetable.departure_vehicle[departures[at]]
        links = f"link {network.link_ids[origins[at]]!r} to {network.link_ids[destinations[at]]!r}"
        raise InputError(
            f"The transit vehicle {vehicle!r} must get from {links} for its departure "
            f"{timetable.departure_ids[departures[at]]!r}, but no link leads there. Give it its own vehicle."
        )
    return routes


def _halts(timetable: Timetable) -> np.ndarray:
    halts = np.zeros(len(timetable.halt_stop), HALT)
    halts["stop"] = timetable.halt_stop
    halts["step"] = halt_positions(timetable) - timetable.links_first[halt_routes(timetable)]
    halts["awaits"] = np.where(timetable.awaits_departure, np.nan_to_num(timetable.departure_offset), 0)
    halts["blocks_lane"] = timetable.stop_blocks_lane[timetable.halt_stop]
    return halts
