"""Writing a day as MATSim's events.

Events are not recorded while the day runs, but told from its record. Each *moment* of a leg, such as its
departure, stands for one event or a few. Moments are sorted and spelt a stretch of time at a time.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from kineplan.outputs import StrPath
from kineplan.progress import progress_bar
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.xmlfile import escape, escaped
from kineplan.traffic.model.passages import NOT_LEFT
from kineplan.traffic.model.plans import NO_STAGE
from kineplan.traffic.records.day_record import DayRecord

_MOMENTS_PER_BLOCK = 200_000
_DEPARTS, _ENTERS_TRAFFIC, _CROSSES, _ARRIVES, _GETS_STUCK, _PAYS = range(6)
"""What can happen on a leg, in its order within a second."""

Event = tuple[str, str]
"""Its type, and its other attributes as text."""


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
        self.links = escaped(day.scenario.network.link_ids)
        self.kinds = escaped(self.people.kinds)
        self.stage_kinds = escaped(self.legs.stage_kinds)
        self.modes = escaped(self.legs.modes)

    def text(self) -> Iterator[str]:
        day = self.day
        moments = self.moments()
        first = self.legs.route_first
        sample = np.sort(np.concatenate([day.left[::100], *(times[::100] for times in moments.values())]))
        edges = np.unique(
            [0, *sample[sample >= 0][:: _MOMENTS_PER_BLOCK // 100].astype(int), np.iinfo(np.int32).max]
        )
        yield xmlfile.DECLARATION + '<events version="1.0">\n'
        for start, stop in pairwise(edges.tolist()):
            at = np.flatnonzero((day.left >= start) & (day.left < stop))
            legs = np.searchsorted(first, at, side="right") - 1
            crosses = at + 1 < first[legs + 1]
            at = at[crosses]
            legs = legs[crosses]
            texts = self.crossings(at, legs)
            sort_keys: list[tuple[np.ndarray, ...]] = [(np.full(len(at), _CROSSES), legs, day.left[at])]
            for moment, times in moments.items():
                legs = np.flatnonzero((times >= start) & (times < stop))
                texts += map(self.lines, [moment] * len(legs), legs.tolist(), times[legs].tolist())
                sort_keys.append((np.full(len(legs), moment), legs, times[legs]))
            order = np.lexsort([np.concatenate(key) for key in zip(*sort_keys, strict=True)])
            yield "".join(np.array(texts, dtype=object)[order].tolist())
        yield "</events>\n"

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
            _ENTERS_TRAFFIC: enters,
            _ARRIVES: day.leg_arrival,
            _GETS_STUCK: gets_stuck,
            _PAYS: pays,
        }

    def crossings(self, at: np.ndarray, legs: np.ndarray) -> list[str]:
        seconds, which = np.unique(self.day.left[at], return_inverse=True)
        heads = np.array([f'\t<event time="{time}.0" type=' for time in seconds.tolist()], dtype=object)
        left = self.links[self.legs.route_links[at]]
        entered = self.links[self.legs.route_links[at + 1]]
        columns = heads[which], self.persons[legs], left, entered
        return [
            f'{head}"left link" vehicle="{car}" link="{old}" />\n'
            f'{head}"entered link" vehicle="{car}" link="{new}" />\n'
            for head, car, old, new in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def lines(self, moment: int, leg: int, time: float) -> str:
        events = self.events(moment, leg)
        return "".join([f'\t<event time="{time}" type="{kind}" {rest} />\n' for kind, rest in events])

    def events(self, moment: int, leg: int) -> list[Event]:
        legs = self.legs
        who = f'person="{self.persons[leg]}"'
        car = f'vehicle="{self.persons[leg]}"'
        mode = self.modes[legs.mode[leg]]
        link = legs.end_link[leg] if moment == _ARRIVES else legs.start_link[leg]
        here = f'{who} link="{self.links[link]}"'
        in_traffic = f'{here} {car} networkMode="{mode}" relativePosition="1.0"'
        if moment == _DEPARTS:
            events = [
                ("actend", f"{here} {self.activity_before(leg)}"),
                ("departure", f'{here} legMode="{mode}"'),
            ]
            return [*events, ("PersonEntersVehicle", f"{who} {car}")] if legs.driven[leg] else events
        if moment == _ENTERS_TRAFFIC:
            return [("vehicle enters traffic", in_traffic)]
        if moment == _ARRIVES:
            if legs.driven[leg]:
                events = [("vehicle leaves traffic", in_traffic), ("PersonLeavesVehicle", f"{who} {car}")]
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


def _activity(kind: str, facility: str) -> str:
    return f'facility="{escape(facility)}" actType="{kind}"' if facility else f'actType="{kind}"'
