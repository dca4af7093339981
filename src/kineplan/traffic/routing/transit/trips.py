"""Trips by transit as legs: walk, ride, perhaps more of both, and walk; or one walk all the way.

The legs are those that MATSim's router of the scenario's dialect would write. In 2019 walks have the mode
"transit_walk", and a change at one stop has none. Today they have the mode "walk", one lies between any two
rides, and each leg names the trip's `routingMode`.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Floats, Objects, Records, objects, offsets, owners
from kineplan.traffic.base.frozen import once_each
from kineplan.traffic.model.attributes import NO_ATTRIBUTES, STRING, Attributes
from kineplan.traffic.model.halts import ride_metres
from kineplan.traffic.model.plans import NO_RIDE, NO_STAGE, RIDE, STAGE, Legs
from kineplan.traffic.model.ride_text import (
    OLD_ROUTE_TYPE,
    ROUTE_TYPE,
    RideIds,
    old_ride_text,
    ride_text,
    with_boarding_time,
)
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.transit import Timetable
from kineplan.traffic.routing.transit.costs import group_rates, walk_rule
from kineplan.traffic.routing.transit.journeys import REQUEST, Journeys, cheapest_journeys
from kineplan.traffic.routing.transit.raptor import NONE
from kineplan.traffic.routing.transit.tables import Tables, search_tables

STAGE_KIND = "pt interaction"
TRANSFER_MARGIN = 5.0
"""Today, a walk between two rides ends so many seconds before the router counts on the rider being there."""
_WALK, _TRANSIT = 1, 2
"""Positions in the modes of the result, which begin with "car" like all others."""


def transit_trips(
    scenario: Scenario,
    origins: np.ndarray,
    departures: np.ndarray,
    *,
    direct_walk_factor: float | None = None,
    threads: int | None = None,
) -> Legs:
    """The cheapest way by transit for some trips, as a table for `Legs.with_trips`.

    A ride's seconds are those that the timetable promises, with the wait for the vehicle. A trip that has no
    connection, or for which walking is cheaper, is one walk.

    Args:
        scenario: Its timetable, scoring, walking speed and router settings count. Its plans do not.
        origins: The activities that the trips leave.
        departures: When each leaves, in seconds.
        direct_walk_factor: In place of the router's.
        threads: How many to route on; by default all.
    """
    origins = np.asarray(origins, np.int64)
    requests = trip_requests(scenario, origins, np.asarray(departures, float))
    tables = scenario_tables(scenario)
    factor = direct_walk_factor or scenario.transit_router.direct_walk_factor
    journeys = cheapest_journeys(tables, group_rates(scenario), factor, requests, threads=threads)
    return _Draft(scenario, origins, requests, journeys).legs()


def with_ride_times(legs: Legs, rides: np.ndarray, seconds: Floats, boarding_times: Floats) -> Legs:
    """`legs` in which some `rides` take other seconds, and have routes that name other times to get on."""

    @cache
    def names_time(route: Attributes) -> bool:
        return route.get("type") == ROUTE_TYPE

    @cache
    def retimed(route: Attributes, time: int) -> Attributes:
        return route.with_value("", with_boarding_time(route.get(""), time))

    all_seconds = legs.seconds.copy()
    all_seconds[rides] = seconds
    routes = legs.route_attributes.copy()
    timed = np.fromiter(map(names_time, routes[rides]), np.bool_)
    routes[rides[timed]] = objects(
        map(retimed, routes[rides[timed]], boarding_times[timed].astype(int).tolist())
    )
    return replace(legs, seconds=all_seconds, route_attributes=routes)


def trip_requests(scenario: Scenario, origins: np.ndarray, departures: Floats) -> Records:
    """The `REQUEST` of each trip. As in a simulated day, it leaves on a whole second."""
    people = scenario.population
    if origins.shape != departures.shape or not np.isin(origins, people.trips[0]).all():
        raise InputError("Give one departure for each origin, and as origins activities that a trip leaves.")
    requests = np.empty(len(origins), REQUEST)
    requests["from_x"] = people.x[origins]
    requests["from_y"] = people.y[origins]
    requests["to_x"] = people.x[origins + 1]
    requests["to_y"] = people.y[origins + 1]
    requests["time"] = np.ceil(departures)
    requests["group"] = people.group[people.person[origins]]
    known = np.isfinite(sum(requests[name] for name in ("from_x", "from_y", "to_x", "to_y", "time")))
    if not np.all(known):
        person = people.ids[people.person[origins[np.argmin(known)]]]
        fix = "Give its activities coordinates, and the first an end time or a duration."
        raise InputError(f"Person {person!r} has a trip by transit with no place or no time. {fix}")
    return requests


@once_each
def scenario_tables(scenario: Scenario) -> Tables:
    walk = walk_rule(scenario.teleports)
    return search_tables(
        _timetable(scenario), scenario.transit_router, walk, scenario.settings.current_dialect
    )


def _timetable(scenario: Scenario) -> Timetable:
    if scenario.timetable is None:
        raise InputError(f"The scenario {scenario.name!r} has no timetable to route trips by transit on.")
    return scenario.timetable


class _Draft:
    """Journeys as rows of legs, with a walk before each ride and one at the end."""

    def __init__(
        self, scenario: Scenario, origins: np.ndarray, requests: Records, journeys: Journeys
    ) -> None:
        self.scenario = scenario
        self.timetable = _timetable(scenario)
        self.tables = scenario_tables(scenario)
        self.is_current = scenario.settings.current_dialect
        self.origins = origins
        self.requests = requests
        self.rides = rides = journeys.rides
        self.first = offsets(2 * np.diff(journeys.first) + 1)
        self.trip_of_ride = owners(journeys.first)
        self.ride_rows = 2 * np.arange(len(rides)) + self.trip_of_ride + 1
        self.is_change = rides["transfer"] != NONE
        self.route = self.tables.halt_route[rides["boarding"]]
        self.access_stop = self.timetable.halt_stop[rides["boarding"]]
        self.egress_stop = self.timetable.halt_stop[rides["alighting"]]

    def ends(self, by_stop: np.ndarray, by_activity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, a value of the place where it starts, and of that where it ends."""
        end = np.empty(self.first[-1], by_stop.dtype)
        end[self.ride_rows - 1] = by_stop[self.access_stop]
        end[self.ride_rows] = by_stop[self.egress_stop]
        end[self.first[1:] - 1] = by_activity[self.origins + 1]
        start = np.roll(end, 1)
        start[self.first[:-1]] = by_activity[self.origins]
        return start, end

    def legs(self) -> Legs:
        people = self.scenario.population
        rows = self.first[-1]
        start_link, end_link = self.ends(self.timetable.stop_link, people.link)
        start_x, end_x = self.ends(self.timetable.stop_x, people.x)
        start_y, end_y = self.ends(self.timetable.stop_y, people.y)
        beelines = np.sqrt((end_x - start_x) ** 2 + (end_y - start_y) ** 2)
        seconds, boarding_times = self.times(beelines)
        metres = beelines * self.tables.stops.detour
        metres[self.ride_rows] = ride_metres(
            self.timetable, self.scenario.network, self.rides["boarding"], self.rides["alighting"]
        )
        mode = np.full(rows, _WALK)
        mode[self.ride_rows] = _TRANSIT
        ride = np.full(rows, NO_RIDE, RIDE)
        ride["route"][self.ride_rows] = self.route
        ride["access_stop"][self.ride_rows] = self.access_stop
        ride["egress_stop"][self.ride_rows] = self.egress_stop
        route_attributes = objects(NO_ATTRIBUTES, rows)
        route_attributes[self.ride_rows] = self.routes(boarding_times)
        transit = self.scenario.settings.main_transit_mode
        attributes = Attributes([("routingMode", STRING, transit)]) if self.is_current else NO_ATTRIBUTES
        kept = np.ones(rows, np.bool_)
        kept[self.walks_left_out()] = False
        return Legs.of(
            offsets(kept)[self.first],
            start_link[kept],
            end_link[kept],
            mode=mode[kept],
            seconds=seconds[kept],
            metres=metres[kept],
            filled_in=kept[kept],
            ride=ride[kept],
            stage=self.stages(end_x, end_y)[kept],
            attributes=objects(attributes, int(kept.sum())),
            route_attributes=route_attributes[kept],
            modes=("car", "walk" if self.is_current else "transit_walk", transit),
            stage_kinds=(STAGE_KIND,),
        )

    def walks_left_out(self) -> np.ndarray:
        stays = self.is_change & (self.access_stop == np.roll(self.egress_stop, 1))
        return self.ride_rows[stays & (not self.is_current)] - 1

    def times(self, beelines: Floats) -> tuple[Floats, Floats]:
        """The seconds of each row, and when the rider gets on for each ride."""
        rides = self.rides
        walks = self.ride_rows - 1
        seconds = np.ceil(beelines * self.tables.stops.seconds_per_metre)
        changing = self.tables.transfers["seconds"][rides["transfer"][self.is_change]]
        margin = TRANSFER_MARGIN if self.is_current else 0.0
        seconds[walks[self.is_change]] = np.maximum(changing - margin, 0)
        seconds[self.walks_left_out()] = 0
        start = self.timetable.departure_time[rides["departure"]]
        offset = self.tables.halts["arrival"]
        arrival = np.ceil(start + offset[rides["alighting"]])
        sets_out = np.where(self.is_change, np.roll(arrival, 1), self.requests["time"][self.trip_of_ride])
        at_stop = sets_out + seconds[walks]
        seconds[self.ride_rows] = arrival - at_stop
        leaves = start + self.tables.halts["departure"][rides["boarding"]]
        return seconds, np.clip(start + offset[rides["boarding"]], at_stop, leaves)

    def stages(self, x: Floats, y: Floats) -> Records:
        stage = np.zeros(len(x), STAGE)
        stage["x"] = x
        stage["y"] = y
        stage["end_time"] = np.nan
        stage[self.first[1:] - 1] = (NO_STAGE, np.nan, np.nan, np.nan, np.nan)
        return stage

    def routes(self, boarding_times: Floats) -> Objects:
        """The `Attributes` of each ride's route. The plans writer adds its links, time and distance."""
        timetable = self.timetable

        @cache
        def spelt(route: int, access: int, egress: int, time: int) -> Attributes:
            stops = timetable.stop_ids
            ids = RideIds(stops[access], timetable.line_ids[route], timetable.route_ids[route], stops[egress])
            if not self.is_current:
                return Attributes([("type", "", OLD_ROUTE_TYPE), ("", "", old_ride_text(ids))])
            return Attributes([("type", "", ROUTE_TYPE), ("", "", ride_text(ids, time))])

        times = np.maximum(boarding_times, 0).astype(int) * self.is_current
        columns = (self.route, self.access_stop, self.egress_stop, times)
        return objects(map(spelt, *(column.tolist() for column in columns)))
