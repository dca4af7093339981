"""Giving a transit line another headway."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from itertools import count, pairwise

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Floats, Offsets, items_of, objects, offsets, owners
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.transit import Timetable
from kineplan.traffic.model.vehicles import Fleet
from kineplan.traffic.whatif.link_changes import listed


def with_headways(scenario: Scenario, minutes: Mapping[str, float]) -> Scenario:
    """The scenario with new departures for some lines, by id, and a note on each."""
    for line, headway in minutes.items():
        if scenario.timetable is None:
            raise InputError(f"The scenario {scenario.name!r} has no timetable, so no headway can change.")
        if not 0.5 <= headway <= 1440:
            raise InputError(
                f"The headway of line {line!r} must be from 0.5 to 1440 minutes, not {headway:g}."
            )
        old = scenario.timetable
        new = _with_headway(old, str(line), round(60 * headway))
        before, after = (
            np.diff(each.departures_first)[old.line_ids == str(line)].sum() for each in (old, new)
        )
        note = (
            f"Line {line!r} now runs every {headway:g} minutes: {after:,} departures in place of {before:,}."
        )
        scenario = replace(scenario, timetable=new).with_notes(note)
    return scenario


def _with_headway(timetable: Timetable, line: str, seconds: int) -> Timetable:
    """Each direction runs evenly from its first departure up to its last.

    A new departure takes the route, and the type of vehicle, of the old one that is nearest in time. A route
    that this would leave with none keeps one, since riders' plans may name it.
    """
    routes = np.flatnonzero((timetable.line_ids == line) & (np.diff(timetable.departures_first) > 0))
    if not len(routes):
        similar = listed(get_close_matches(line[:100], list(dict.fromkeys(timetable.line_ids)), 5, cutoff=0))
        raise InputError(f"The timetable has no line {line!r} with departures. Similar ids are {similar}.")
    route_of = owners(timetable.departures_first)
    model = [np.flatnonzero(~np.isin(route_of, routes))]
    times = [timetable.departure_time[model[0]]]
    for direction in _directions(timetable, routes):
        own = items_of(timetable.departures_first, direction)[1]
        own = own[np.argsort(timetable.departure_time[own], kind="stable")]
        given = timetable.departure_time[own]
        even = np.arange(given[0], given[-1] + 1, seconds)
        nearest = own[np.searchsorted((given[1:] + given[:-1]) / 2, even)]
        kept = timetable.departures_first[np.setdiff1d(direction, route_of[nearest])]
        model += [nearest, kept]
        times += [even, timetable.departure_time[kept]]
    like: Offsets = np.concatenate(model)
    time: Floats = np.concatenate(times)
    order = np.lexsort((time, route_of[like]))
    like, time = like[order], time[order]
    ids = timetable.departure_ids[like]
    vehicles = timetable.departure_vehicle[like]
    new = np.flatnonzero(np.isin(route_of[like], routes))
    taken = {*timetable.fleet.vehicles, *timetable.departure_vehicle}
    names = (name for number in count(1) if (name := f"{line}_{number}") not in taken)
    ids[new] = objects(next(names) for _ in new)
    types = timetable.fleet.vehicles
    fleet = Fleet(
        timetable.fleet.types,
        {**types, **{ids[at]: types[vehicles[at]] for at in new if vehicles[at] in types}},
    )
    vehicles[new] = np.where(vehicles[new] == "", "", ids[new])
    first = offsets(np.bincount(route_of[like], minlength=len(timetable.route_ids)))
    return replace(
        timetable,
        departures_first=first,
        departure_ids=ids,
        departure_time=time,
        departure_vehicle=vehicles,
        fleet=fleet,
    )


def _directions(timetable: Timetable, routes: Offsets) -> Iterator[Offsets]:
    """Two routes go the same way if they share over half of the shorter one's hops from stop to stop."""
    hops = {
        route: set(pairwise(timetable.halt_stop[slice(*timetable.halts_first[route : route + 2])].tolist()))
        for route in routes.tolist()
    }
    left = sorted(hops, key=lambda route: -len(hops[route]))
    while left:
        alike = [
            route
            for route in left
            if route == left[0] or 2 * len(hops[route] & hops[left[0]]) > len(hops[route])
        ]
        left = [route for route in left if route not in alike]
        yield np.array(alike)
