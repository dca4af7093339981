"""Writing a day as MATSim's events.

Events are not recorded while the day runs, but told from its record. Each *moment* of a leg, such as its
departure, stands for one event or a few. Moments are sorted and spelt a stretch of time at a time.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kineplan.outputs import StrPath
from kineplan.progress import progress_bar
from kineplan.traffic.base.arrays import Floats, Objects, objects
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.transit_events import Event, TransitEvents
from kineplan.traffic.formats.xmlfile import escape, escaped
from kineplan.traffic.model.passages import NOT_LEFT, Passages
from kineplan.traffic.model.plans import NO_STAGE
from kineplan.traffic.records.day_record import DayRecord
from kineplan.traffic.records.modes import leg_vehicles

_MOMENTS_PER_BLOCK = 200_000
_DEPARTS, _BOARDS, _ENTERS_TRAFFIC, _CROSSES, _ARRIVES, _GETS_STUCK, _PAYS = range(7)
"""What can happen on a leg, in its order within a second."""


class _Lines(NamedTuple):
    """The texts of some moments, after the keys by which they are sorted. The last key counts most."""

    moment: np.ndarray
    leg: np.ndarray
    time: np.ndarray
    text: Objects


def write_events(day: DayRecord, path: StrPath) -> None:
    """Write all that happened, in order of time.

    Args:
        day: A simulated day.
        path: The file to write, which is compressed if its name ends in .gz or .zst.
    """
    with progress_bar("Writing events", None, show=len(day.left) > 1_000_000):
        xmlfile.write_text(path, _Events(day).text(), day.scenario.inputs)


class _Events:
    def __init__(self, day: DayRecord) -> None:
        self.day = day
        self.people = day.scenario.population
        self.legs = day.plans.legs
        self.persons = escaped(self.people.ids)[day.leg_person]
        self.vehicles = escaped(leg_vehicles(day))
        self.waits = self.legs.ridden & day.scenario.settings.drives_transit
        self.links = escaped(day.scenario.network.link_ids)
        self.kinds = escaped(self.people.kinds)
        self.stage_kinds = escaped(self.legs.stage_kinds)
        self.modes = escaped(self.legs.modes)

    def text(self) -> Iterator[str]:
        day = self.day
        moments = self.moments()
        transit = TransitEvents(day)
        all_times: list[np.ndarray] = [day.left, day.transit.passages.left, transit.time, *moments.values()]
        sample = np.sort(np.concatenate([times[::100] for times in all_times]))
        edges = np.unique(
            [0, *sample[sample >= 0][:: _MOMENTS_PER_BLOCK // 100].astype(int), np.iinfo(np.int32).max]
        )
        yield xmlfile.DECLARATION + '<events version="1.0">\n'
        for start, stop in pairwise(edges.tolist()):
            parts = [self.crossings(day.passages, self.vehicles, start, stop)]
            for moment, times in moments.items():
                legs = np.flatnonzero((times >= start) & (times < stop))
                texts = [_lines(self.events(moment, leg), times[leg]) for leg in legs.tolist()]
                parts.append(_Lines(np.full(len(legs), moment), legs, times[legs], objects(texts)))
            parts += self.of_transit(transit, start, stop)
            *sort_keys, lines = map(np.concatenate, zip(*parts, strict=True))
            yield "".join(lines[np.lexsort(sort_keys)].tolist())
        yield "</events>\n"

    def of_transit(self, transit: TransitEvents, start: int, stop: int) -> list[_Lines]:
        """Within a second, runs come before legs."""
        runs = len(transit.vehicles)
        crossings = self.crossings(self.day.transit.passages, transit.vehicles, start, stop)
        due = np.flatnonzero((transit.time >= start) & (transit.time < stop))
        texts = objects(_lines(transit.events(moment), transit.time[moment]) for moment in due.tolist())
        order = np.where(transit.step[due] > 0, _CROSSES + transit.step[due], _DEPARTS)
        return [
            crossings._replace(leg=crossings.leg - runs),
            _Lines(order, transit.run[due] - runs, transit.time[due], texts),
        ]

    def moments(self) -> dict[int, Floats]:
        """By leg, the time of each moment but its crossings; NaN for what never happened."""
        day = self.day
        enters, gets_stuck, pays = np.full((3, len(self.legs)), np.nan)
        moved = np.flatnonzero(self.legs.driven)
        moved = moved[day.left[self.legs.route_first[moved]] != NOT_LEFT]
        at = self.legs.route_first[moved]
        # A car enters traffic when it reaches the head of its first link: the second before it may cross.
        crosses = np.diff(self.legs.route_first)[moved] > 1
        enters[moved] = np.maximum(day.left[at] - crosses * (1.0 + day.blocked[at]), day.leg_departure[moved])
        finished = np.bincount(day.leg_person, ~np.isnan(day.leg_arrival), len(self.people)).astype(np.int64)
        next_leg = self.legs.first[self.people.first[:-1]] + finished
        stuck = ~np.isnan(day.stuck)
        gets_stuck[next_leg[stuck]] = day.stuck[stuck]
        payers = day.tolls_paid != 0
        last_leg = (next_leg - ~stuck)[payers]
        pays[last_leg] = np.fmax(day.stuck[payers], day.leg_arrival[last_leg])
        return {
            _DEPARTS: day.leg_departure,
            _BOARDS: day.transit.boarded,
            _ENTERS_TRAFFIC: enters,
            _ARRIVES: day.leg_arrival,
            _GETS_STUCK: gets_stuck,
            _PAYS: pays,
        }

    def crossings(self, passages: Passages, vehicles: Objects, start: int, stop: int) -> _Lines:
        at = np.flatnonzero((passages.left >= start) & (passages.left < stop))
        legs = np.searchsorted(passages.route_first, at, side="right") - 1
        crosses = at + 1 < passages.route_first[legs + 1]
        at = at[crosses]
        legs = legs[crosses]
        seconds, which = np.unique(passages.left[at], return_inverse=True)
        heads = np.array([f'\t<event time="{time}.0" type=' for time in seconds.tolist()], dtype=object)
        left = self.links[passages.route_links[at]]
        entered = self.links[passages.route_links[at + 1]]
        columns = heads[which], vehicles[legs], left, entered
        texts = [
            f'{head}"left link" vehicle="{car}" link="{old}" />\n'
            f'{head}"entered link" vehicle="{car}" link="{new}" />\n'
            for head, car, old, new in zip(*(column.tolist() for column in columns), strict=True)
        ]
        return _Lines(np.full(len(at), _CROSSES), legs, passages.left[at], objects(texts))

    def events(self, moment: int, leg: int) -> list[Event]:
        legs = self.legs
        who = f'person="{self.persons[leg]}"'
        car = f'vehicle="{self.vehicles[leg]}"'
        mode = self.modes[legs.mode[leg]]
        link = legs.end_link[leg] if moment == _ARRIVES else legs.start_link[leg]
        here = f'{who} link="{self.links[link]}"'
        in_traffic = f'{here} {car} networkMode="{mode}" relativePosition="1.0"'
        if moment == _DEPARTS:
            events = [
                ("actend", f"{here} {self.activity_before(leg)}"),
                ("departure", f'{here} legMode="{mode}"'),
            ]
            if self.waits[leg]:
                events.append(("waitingForPt", self.at_stop(leg)))
            return [*events, ("PersonEntersVehicle", f"{who} {car}")] if legs.driven[leg] else events
        if moment == _BOARDS:
            return [("PersonEntersVehicle", f"{who} {car}")]
        if moment == _ENTERS_TRAFFIC:
            return [("vehicle enters traffic", in_traffic)]
        if moment == _ARRIVES:
            if legs.driven[leg]:
                events = [("vehicle leaves traffic", in_traffic), ("PersonLeavesVehicle", f"{who} {car}")]
            elif self.waits[leg]:
                events = [("PersonLeavesVehicle", f"{who} {car}")]
            else:
                events = [("travelled", f'{who} distance="{float(legs.metres[leg])}" mode="{mode}"')]
            return [
                *events,
                ("arrival", f'{here} legMode="{mode}"'),
                ("actstart", f"{here} {self.activity_after(leg)}"),
            ]
        if moment == _PAYS:
            amount = -float(self.day.tolls_paid[self.day.leg_person[leg]])
            return [("personMoney", f'{who} amount="{amount}" purpose="toll"')]
        if np.isnan(self.day.leg_departure[leg]):
            return [("stuckAndAbort", here)]
        if not legs.driven[leg]:
            return [("stuckAndAbort", f'{who} link="{self.links[legs.end_link[leg]]}" legMode="{mode}"')]
        step = np.argmax(self.day.left[legs.route_first[leg] : legs.route_first[leg + 1]] == NOT_LEFT)
        where = f'link="{self.links[legs.route(leg)[step]]}"'
        return [("vehicle aborts", f"{where} {car}"), ("stuckAndAbort", f'{who} {where} legMode="{mode}"')]

    def at_stop(self, leg: int) -> str:
        assert self.day.scenario.timetable
        ride = self.legs.ride[leg]
        access, egress = escaped(
            self.day.scenario.timetable.stop_ids[[ride["access_stop"], ride["egress_stop"]]]
        )
        return f'agent="{self.persons[leg]}" atStop="{access}" destinationStop="{egress}"'

    def activity_before(self, leg: int) -> str:
        origin = self.legs.origin[leg]
        return self.real_activity(origin) if leg == self.legs.first[origin] else self.activity_after(leg - 1)

    def activity_after(self, leg: int) -> str:
        stage = self.legs.stage["kind"][leg]
        if stage == NO_STAGE:
            return self.real_activity(self.legs.origin[leg] + 1)
        return _activity(self.stage_kinds[stage], self.legs.stage_attributes[leg].get("facility"))

    def real_activity(self, activity: int) -> str:
        return _activity(
            self.kinds[self.people.kind[activity]], self.people.activity_details.facility[activity]
        )


def _lines(events: Iterable[Event], time: float) -> str:
    return "".join([f'\t<event time="{time}" type="{kind}" {rest} />\n' for kind, rest in events])


def _activity(kind: str, facility: str) -> str:
    return f'facility="{escape(facility)}" actType="{kind}"' if facility else f'actType="{kind}"'
