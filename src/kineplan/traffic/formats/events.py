"""Writing a day as MATSim's events."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from kineplan.outputs import StrPath
from kineplan.progress import progress_bar
from kineplan.traffic.day import Day
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.kept import kept_of
from kineplan.traffic.formats.xmlfile import escape, escaped
from kineplan.traffic.scenario import CAR

_BLOCK = 200_000
"""About how many moments are held as text at a time."""
_DEPARTS, _ENTERS, _CROSSES, _ARRIVES, _STICKS, _PAYS = range(6)
"""What can happen on a leg, in its order within a second."""


def write_events(day: Day, path: StrPath) -> None:
    """Write all that happened, in order of time, compressed if `path` ends in .gz or .zst."""
    with progress_bar("Writing events", None, show=len(day.left) > 1_000_000):
        xmlfile.write_text(path, _Events(day).text(), day.scenario.inputs)


class _Events:
    def __init__(self, day: Day) -> None:
        self.day, self.population = day, day.scenario.population
        self.persons, self.links = escaped(self.population.ids), escaped(day.scenario.network.link_ids)
        self.kinds, self.modes = escaped(self.population.kinds), escaped(self.population.modes)
        self.facility = kept_of(self.population).facility

    def moments(self) -> dict[int, np.ndarray]:
        """The time of each leg's moments but its crossings; NaN for what never happened."""
        day, population, first = self.day, self.population, self.day.plans.route_first
        enters, sticks, pays = np.full((3, len(day.departure)), np.nan)
        moved = np.flatnonzero(np.diff(first) > 0)
        moved = moved[day.left[first[moved]] >= 0]
        # A car enters traffic when it reaches the head of its first link: the second before it may cross.
        crosses = np.diff(first)[moved] > 1
        ready = day.left[first[moved]] - crosses * (1.0 + day.blocked[first[moved]])
        enters[moved] = np.maximum(ready, day.departure[moved])
        arrived = np.bincount(population.person, ~np.isnan(day.arrival), len(population)).astype(np.int64)
        last = population.first[:-1] + arrived
        sticks[last] = day.stuck
        pays[last] = np.where(day.tolls_paid != 0, np.fmax(day.stuck, day.arrival[last]), np.nan)
        arrives = np.roll(day.arrival, -1)
        return {_DEPARTS: day.departure, _ENTERS: enters, _ARRIVES: arrives, _STICKS: sticks, _PAYS: pays}

    def text(self) -> Iterator[str]:
        day, moments, first = self.day, self.moments(), self.day.plans.route_first
        sample = np.sort(np.concatenate([day.left[::100], *(times[::100] for times in moments.values())]))
        edges = np.unique([0, *sample[sample >= 0][:: _BLOCK // 100].astype(int), np.iinfo(np.int32).max])
        yield xmlfile.DECLARATION + '<events version="1.0">\n'
        for start, stop in pairwise(edges.tolist()):
            at = np.flatnonzero((day.left >= start) & (day.left < stop))
            leg = np.searchsorted(first, at, side="right") - 1
            onward = at + 1 < first[leg + 1]
            at, leg = at[onward], leg[onward]
            texts, keys = self.crossings(at, leg), [(np.full(len(at), _CROSSES), leg, day.left[at])]
            for moment, times in moments.items():
                leg = np.flatnonzero((times >= start) & (times < stop))
                texts += map(self.lines, [moment] * len(leg), leg.tolist(), times[leg].tolist())
                keys.append((np.full(len(leg), moment), leg, times[leg]))
            order = np.lexsort([np.concatenate(key) for key in zip(*keys, strict=True)])
            yield "".join(np.array(texts, dtype=object)[order].tolist())
        yield "</events>\n"

    def crossings(self, at: np.ndarray, leg: np.ndarray) -> list[str]:
        route, cars = self.day.plans.route_links, self.persons[self.population.person[leg]].tolist()
        seconds, which = np.unique(self.day.left[at], return_inverse=True)
        heads = np.array([f'\t<event time="{time}.0" type=' for time in seconds.tolist()], dtype=object)[
            which
        ]
        left, entered = self.links[route[at]].tolist(), self.links[route[at + 1]].tolist()
        return [
            f'{head}"left link" vehicle="{car}" link="{old}" />\n'
            f'{head}"entered link" vehicle="{car}" link="{new}" />\n'
            for head, car, old, new in zip(heads.tolist(), cars, left, entered, strict=True)
        ]

    def lines(self, moment: int, leg: int, time: float) -> str:
        """The events of one moment."""
        day, population, act = self.day, self.population, leg + (moment == _ARRIVES)
        person, mode = population.person[leg], population.mode[leg]
        name, link = self.persons[person], self.links[population.link[act]]
        who, car, by = f'person="{name}"', f'vehicle="{name}"', f'legMode="{self.modes[mode]}"'
        here = f'{who} link="{link}"'
        traffic = f'{here} {car} networkMode="car" relativePosition="1.0"'
        site = f' facility="{escape(self.facility[act])}"' if self.facility[act] else ""
        activity = f'{here}{site} actType="{self.kinds[population.kind[act]]}"'
        if moment == _DEPARTS:
            events = [("actend", activity), ("departure", f"{here} {by}")]
            events += [("PersonEntersVehicle", f"{who} {car}")] if mode == CAR else []
        elif moment == _ENTERS:
            events = [("vehicle enters traffic", traffic)]
        elif moment == _ARRIVES:
            if mode == CAR:
                events = [("vehicle leaves traffic", traffic), ("PersonLeavesVehicle", f"{who} {car}")]
            else:
                distance = float(population.leg_metres[leg])
                events = [("travelled", f'{who} distance="{distance}" mode="{self.modes[mode]}"')]
            events += [("arrival", f"{here} {by}"), ("actstart", activity)]
        elif moment == _PAYS:
            events = [("personMoney", f'{who} amount="{-float(day.tolls_paid[person])}" purpose="toll"')]
        elif np.isnan(day.departure[leg]):
            events = [("stuckAndAbort", here)]
        elif mode == CAR:
            route = slice(*day.plans.route_first[leg : leg + 2])
            where = f'link="{self.links[day.plans.route_links[route][np.argmax(day.left[route] < 0)]]}"'
            events = [("vehicle aborts", f"{where} {car}"), ("stuckAndAbort", f"{who} {where} {by}")]
        else:
            events = [("stuckAndAbort", f'{who} link="{self.links[population.link[leg + 1]]}" {by}')]
        return "".join([f'\t<event time="{time}" type="{kind}" {rest} />\n' for kind, rest in events])
