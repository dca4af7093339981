"""The events of transit vehicles and their drivers, told from a day's record."""

from collections.abc import Iterator

import numpy as np

from kineplan.traffic.base.arrays import Floats, ranges
from kineplan.traffic.formats.xmlfile import escape, escaped
from kineplan.traffic.model.halts import halt_times
from kineplan.traffic.model.passages import NOT_LEFT
from kineplan.traffic.model.runs import EMPTY_RUN
from kineplan.traffic.records.day_record import DayRecord
from kineplan.traffic.records.modes import run_vehicles

Event = tuple[str, str]
"""Its type, and its other attributes as text."""


class TransitEvents:
    """A run's *moments* are its start, its arrival at and departure from each call, and its end."""

    def __init__(self, day: DayRecord) -> None:
        self.day = day
        self.record = record = day.transit
        self.vehicles = escaped(run_vehicles(day))
        runs = record.table.runs
        calls = runs["stop_halt"] - runs["first_halt"]
        self.run = np.repeat(np.arange(len(runs)), 2 * calls + 2)
        self.step = ranges(np.zeros(len(runs), np.int64), 2 * calls + 2)
        """By moment, its place among those of its run."""
        self.time = self._times(calls)

    def _times(self, calls: np.ndarray) -> Floats:
        record = self.record
        is_start = self.step == 0
        is_end = self.step == 2 * calls[self.run] + 1
        ended = record.passages.left[record.table.route_first[1:] - 1]
        time = np.empty(len(self.run))
        time[is_start] = record.passages.leg_departure
        time[is_end] = np.where(ended == NOT_LEFT, np.nan, ended)
        time[~is_start & ~is_end] = np.column_stack([record.call_arrival, record.call_departure]).ravel()
        return time

    def events(self, moment: int) -> Iterator[Event]:
        timetable = self.day.scenario.timetable
        assert timetable
        number = self.run[moment]
        run = self.record.table.runs[number]
        vehicle = self.vehicles[number]
        halt = run["first_halt"] + (self.step[moment] - 1) // 2
        if self.step[moment] == 0 or halt == run["stop_halt"]:
            yield from self._start_or_end(number, starts=self.step[moment] == 0)
            return
        arrives = self.step[moment] % 2
        due = run["time"] + halt_times(timetable)[0 if arrives else 1][halt]
        stop = escape(timetable.stop_ids[timetable.halt_stop[halt]])
        kind = "VehicleArrivesAtFacility" if arrives else "VehicleDepartsAtFacility"
        yield kind, f'vehicle="{vehicle}" facility="{stop}" delay="{np.nan_to_num(self.time[moment] - due)}"'

    def _start_or_end(self, number: int, *, starts: bool) -> Iterator[Event]:
        table = self.record.table
        vehicle = self.vehicles[number]
        link = table.route_links[table.route_first[number] if starts else table.route_first[number + 1] - 1]
        who = f'person="pt_{vehicle}"'
        here = f'{who} link="{escape(self.day.scenario.network.link_ids[link])}"'
        in_traffic = f'{here} vehicle="{vehicle}" networkMode="car" relativePosition="1.0"'
        if starts:
            yield (
                "TransitDriverStarts",
                f'driverId="pt_{vehicle}" vehicleId="{vehicle}" {self._service(number)}',
            )
            yield "departure", f'{here} legMode="car"'
            yield "PersonEntersVehicle", f'{who} vehicle="{vehicle}"'
            yield "vehicle enters traffic", in_traffic
        else:
            yield "vehicle leaves traffic", in_traffic
            yield "PersonLeavesVehicle", f'{who} vehicle="{vehicle}"'
            yield "arrival", f'{here} legMode="car"'

    def _service(self, number: int) -> str:
        """MATSim calls an empty run "Wenden"."""
        timetable = self.day.scenario.timetable
        assert timetable
        run = self.record.table.runs[number]
        line = route = departure = "Wenden"
        if run["route"] != EMPTY_RUN:
            line = escape(timetable.line_ids[run["route"]])
            route = escape(timetable.route_ids[run["route"]])
            departure = escape(timetable.departure_ids[run["departure"]])
        return f'transitLineId="{line}" transitRouteId="{route}" departureId="{departure}"'
