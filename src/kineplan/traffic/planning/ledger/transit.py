"""Transit in the ledger: its vehicles among the cars, and the places that riders take in them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Indices, Offsets, Records, offsets, owners
from kineplan.traffic.base.frozen import frozen, once_each
from kineplan.traffic.model.halts import halt_times
from kineplan.traffic.model.runs import EMPTY_RUN, NO_RUN, TransitRecord
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.transit import Timetable
from kineplan.traffic.model.vehicles import UNLISTED_BUS, vehicle_table
from kineplan.traffic.records.day_record import DayRecord
from kineplan.traffic.routing.transit.costs import group_rates
from kineplan.traffic.routing.transit.services import HALT, NO_DEPARTURE, Services, change_places
from kineplan.traffic.routing.transit.trips import scenario_tables
from kineplan.traffic.simulation.simulator import Simulation

UNLIMITED = 2**30
"""The places in a vehicle that is not simulated."""


class TransitDay(NamedTuple):
    """How the vehicles ran."""

    record: TransitRecord
    value_of_time: Floats
    """By run, the score that its riders lose by a second of its delay."""


class Buses(NamedTuple):
    """The transit vehicles that share links with cars."""

    passages: Indices
    """Rows of (run, link, when it is ready to leave it), each run's last link included."""
    flow_units: Floats
    """By run."""
    value_of_time: Floats


def transit_on(day: DayRecord) -> TransitDay:
    """A delay reaches the riders who get off after it. So each counts by the share of the run before that."""
    record = day.transit
    legs = np.flatnonzero(record.run != NO_RUN)
    run = record.run[legs]
    passages = record.passages
    starts = passages.leg_departure[run]
    lasts = np.maximum(1, passages.left[passages.route_first[run + 1] - 1] - starts)
    share = np.fmin(1, (day.leg_arrival[legs] - starts) / lasts)
    value = group_rates(day.scenario)["ride_second"][day.scenario.population.group[day.leg_person[legs]]]
    return TransitDay(record, np.bincount(run, share * value, len(record.table.runs)).astype(float))


def transit_on_empty_roads(day: DayRecord) -> TransitDay:
    """The vehicles as they run when nobody else travels, with the riders that they have on `day`."""
    transit = transit_on(day)
    if not len(transit.value_of_time):
        return transit
    never = np.full(len(day.plans.end_time), np.nan)
    at_home = replace(day.plans, end_time=never, duration=never)
    return transit._replace(record=Simulation(day.scenario, at_home).finish().transit)


def buses(scenario: Scenario, transit: TransitDay) -> Buses:
    """A vehicle that halts on a link is ready to leave it when it leaves the stop."""
    record = transit.record
    table = record.table
    rows = record.passages.table()
    ready = rows["entered"] + rows["free_seconds"] - 1
    run = owners(offsets(table.runs["stop_halt"] - table.runs["first_halt"]))
    halt = np.arange(len(run)) - table.runs["first_call"][run] + table.runs["first_halt"][run]
    np.fmax.at(ready, table.route_first[run] + table.halts["step"][halt], record.call_departure)
    is_road = scenario.network.open_to_any(scenario.settings.main_modes)[rows["link"]]
    kept = is_road & ~np.isnan(ready) | rows["is_last"]
    passages = np.column_stack([rows["leg"], rows["link"], np.nan_to_num(ready)])[kept].astype(np.int32)
    flow_units = _vehicles(scenario.timetable)["flow_units"][table.runs["vehicle_type"]]
    return Buses(passages, flow_units, transit.value_of_time)


class Seats:
    """The services of a day, and the departure on which each leg has its place.

    Args:
        scenario: With no timetable, there are no services.
        record: When the vehicles came. A call that it lacks is taken to be on time.
        rides: By leg, its `RIDE`.
    """

    def __init__(self, scenario: Scenario, record: TransitRecord, rides: Records):
        self.services = _services(scenario, record)
        self._rides = rides
        self._departure = np.full(len(rides), NO_DEPARTURE, np.int32)

    def enter_day(self, record: TransitRecord) -> None:
        """Give each rider the place that she had."""
        legs = np.flatnonzero(record.run != NO_RUN)
        self.book(legs, record.table.runs["departure"][record.run[legs]])

    def book(self, legs: Offsets, departures: Indices) -> None:
        if len(self.services.places):
            self._departure[legs] = departures
            self._change(legs, -1)

    def withdraw(self, legs: Offsets) -> None:
        if len(self.services.places):
            self._change(legs, 1)
            self._departure[legs] = NO_DEPARTURE

    def _change(self, legs: Offsets, change: int) -> None:
        legs = legs[self._departure[legs] != NO_DEPARTURE]
        change_places(self.services, self._rides[legs], self._departure[legs], change)


def _vehicles(timetable: Timetable | None) -> Records:
    return vehicle_table([*(timetable.fleet.types if timetable else ()), UNLISTED_BUS])


def _services(scenario: Scenario, record: TransitRecord) -> Services:
    """A rider counts on a vehicle until its time in the timetable or, if it is late, until it has come."""
    timetabled = _timetabled(scenario)
    leaves = timetabled.leaves.copy()
    arrives = timetabled.arrives.copy()
    places = timetabled.places.copy()
    runs = record.table.runs[record.table.runs["route"] != EMPTY_RUN]
    halts = runs["stop_halt"] - runs["first_halt"]
    run = owners(offsets(halts))
    halt = timetabled.halts[np.arange(len(run)) - runs["first_call"][run] + runs["first_halt"][run]]
    call = halt["first_call"] + runs["departure"][run] - halt["first_departure"]
    came = record.call_arrival
    leaves[call] = np.fmax(came, np.fmin(record.call_departure, leaves[call]))
    arrives[call] = np.where(np.isnan(came), arrives[call], came + 2)  # The doors open, and she gets off.
    capacity = timetabled.capacity.copy()
    capacity[runs["departure"]] = _vehicles(scenario.timetable)["places"][runs["vehicle_type"]]
    places[call] = capacity[runs["departure"]][run]
    return timetabled._replace(capacity=capacity, leaves=leaves, arrives=arrives, places=places)


@once_each
def _timetabled(scenario: Scenario) -> Services:
    """The services as the timetable promises them, with room for all."""
    timetable = scenario.timetable
    if timetable is None:
        none = np.empty(0, np.int32)
        no_times = np.empty(0)
        return Services(
            offsets(none), none, np.empty(0, HALT), none, offsets(none), none, no_times, no_times, none
        )
    tables = scenario_tables(scenario)
    route = tables.halt_route
    line = np.unique(timetable.line_ids, return_inverse=True)[1].astype(np.int32)
    halts = np.zeros(len(route), HALT)
    halts["departures"] = np.diff(timetable.departures_first)[route]
    halts["first_departure"] = timetable.departures_first[route]
    halts["stop"] = timetable.halt_stop
    halts["line"] = line[route]
    halts["route_ends"] = timetable.halts_first[route + 1]
    first_call = offsets(halts["departures"])
    halts["first_call"] = first_call[:-1]
    halt = owners(first_call)
    starts = timetable.departure_time[
        np.arange(len(halt)) - first_call[halt] + halts["first_departure"][halt]
    ]
    times = halt_times(timetable)
    return Services(
        boardings_first=tables.boardings_first,
        boardings=tables.boardings,
        halts=halts,
        line=line,
        first_halt=frozen(timetable.halts_first[owners(timetable.departures_first)]),
        capacity=np.full(len(timetable.departure_time), UNLIMITED, np.int32),
        leaves=starts + times.departure[halt],
        arrives=np.ceil(starts + times.arrival[halt]),
        places=np.full(len(halt), UNLIMITED, np.int32),
    )
