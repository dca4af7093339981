"""Whole trips by any mode, with the legs that MATSim's router of the scenario's dialect would give them."""

from dataclasses import replace

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Flags, Offsets, objects, offsets
from kineplan.traffic.model.attributes import NO_ATTRIBUTES, STRING, Attributes
from kineplan.traffic.model.choices import can_route, goes_by_timetable
from kineplan.traffic.model.own_vehicles import NO_VEHICLE, own_vehicles
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.routing.access_walks import on_open_links, with_access_walks
from kineplan.traffic.routing.filling import preferences, with_fastest_routes, with_teleports
from kineplan.traffic.routing.transit.trips import transit_trips


def trips_by_mode(
    scenario: Scenario, origins: np.ndarray, mode: str, departures: np.ndarray, *, threads: int | None = None
) -> Legs:
    """Some trips by one mode, as a table for `Legs.with_trips`.

    A vehicle takes the best route on the empty road. A trip that cannot be made by the mode, for want of a
    route or a vehicle, has no legs: see `possible`.

    Args:
        scenario: Any scenario.
        origins: The activities that the trips leave.
        mode: A mode that the scenario can route.
        departures: When each leaves, in seconds. Only transit depends on it.
        threads: How many to route on; by default all.
    """
    origins = np.asarray(origins, np.int64)
    if not can_route(scenario, mode):
        raise InputError(f"The scenario {scenario.name!r} has no links, speed or timetable for {mode!r}.")
    if goes_by_timetable(scenario, mode):
        trips = transit_trips(scenario, origins, departures, threads=threads)
        return replace(trips, filled_in=np.zeros(len(trips), np.bool_))
    rule = scenario.teleport(mode)
    drives = mode in scenario.settings.main_modes
    has_walks = scenario.trip_rules.access_type != "none" and (drives or bool(rule and rule.on_network))
    legs = _unrouted(scenario, origins, mode)
    if drives and has_walks:
        legs = on_open_links(scenario, legs, np.arange(len(legs)))
    legs, made = (
        _driven(scenario, legs, mode, threads) if drives else _teleported(scenario, legs, mode, threads)
    )
    legs = replace(legs, filled_in=np.zeros(len(legs), np.bool_))
    if has_walks:
        legs = with_access_walks(scenario, legs, np.flatnonzero(made))
    can_be_made = np.zeros(len(legs.first) - 1, np.bool_)
    can_be_made[np.unique(origins)[made]] = True
    trips = legs.of_trips(origins[can_be_made[origins]])
    return replace(trips, first=offsets(np.diff(legs.first)[origins] * can_be_made[origins]))


def possible(trips: Legs) -> Flags:
    """Which trips of a result of `trips_by_mode` can be made."""
    return np.diff(trips.first) > 0


def _unrouted(scenario: Scenario, origins: Offsets, mode: str) -> Legs:
    """A table by activity, in which just the `origins` have a trip, of one leg."""
    people = scenario.population
    is_origin = np.zeros(len(people.link), np.bool_)
    is_origin[origins] = True
    if (is_origin & ~people.has_trip).any():
        raise InputError("Give as origins activities that a trip leaves.")
    origins = np.flatnonzero(is_origin)
    modes = tuple(dict.fromkeys(["car", mode]))
    named = (
        Attributes([("routingMode", STRING, mode)]) if scenario.settings.current_dialect else NO_ATTRIBUTES
    )
    return Legs.of(
        offsets(is_origin),
        people.link[origins],
        people.link[origins + 1],
        mode=np.full(len(origins), modes.index(mode)),
        filled_in=np.ones(len(origins)),
        attributes=objects(named, len(origins)),
        modes=modes,
    )


def _driven(scenario: Scenario, legs: Legs, mode: str, threads: int | None) -> tuple[Legs, Flags]:
    person = scenario.population.person[legs.origin]
    vehicles = own_vehicles(scenario, mode)
    with_vehicle = np.flatnonzero(vehicles.kind[person] != NO_VEHICLE)
    legs = replace(legs, vehicle=vehicles.id[person], vehicle_type=vehicles.kind[person].clip(0))
    legs = with_fastest_routes(
        scenario.network, legs, with_vehicle, preferences(scenario, legs), threads=threads
    )
    return legs, legs.driven


def _teleported(scenario: Scenario, legs: Legs, mode: str, threads: int | None) -> tuple[Legs, Flags]:
    people = scenario.population
    rule = scenario.teleport(mode)
    assert rule is not None
    if len(legs):
        x, y = people.points
        east = x[legs.origin + 1] - x[legs.origin]
        north = y[legs.origin + 1] - y[legs.origin]
        legs = with_teleports(
            scenario.network,
            replace(legs, metres=np.full(len(legs), np.nan)),
            np.arange(len(legs)),
            np.sqrt(east * east + north * north),
            rule,
            speeds=people.speeds(rule)[people.person[legs.origin]],
            threads=threads,
        )
    return legs, np.isfinite(legs.seconds + legs.metres)
