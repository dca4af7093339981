"""Reading MATSim's transit schedule, versions 1 and 2, and the settings of its transit router."""

from collections import defaultdict
from math import isnan, nan
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from kineplan.traffic.base.arrays import Indices, Objects, objects, offsets, owners
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.config import Params
from kineplan.traffic.formats.network_checks import NO_LINK, look_up, number_ids
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.xmlfile import LINE, number
from kineplan.traffic.model.halts import NOT_PASSED, halt_positions, halt_routes, halt_times
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.transit import RouterSettings, Timetable
from kineplan.traffic.model.vehicles import Fleet

ROUTER_PARAMETERS = {
    "search_radius": "searchRadius",
    "extension_radius": "extensionRadius",
    "most_transfer_metres": "maxBeelineWalkConnectionDistance",
    "added_transfer_seconds": "additionalTransferTime",
    "direct_walk_factor": "directWalkFactor",
}
"""The name in the config of each field of `RouterSettings`."""


def read_timetable(path: Path, network: Network, fleet: Fleet, problems: Problems) -> Timetable:
    """Read a transit schedule. If it has faults, the result is fit only for finding further ones.

    Args:
        path: The schedule's file.
        network: The links that its routes drive.
        fleet: The transit vehicles. If there are none, those that departures name are not checked.
        problems: Where faults and notes go.
    """
    reader = _Reader(path, problems)
    add = {"stopFacility": reader.add_stop, "relation": reader.add_transfer, "transitLine": reader.add_line}
    for element in xmlfile.stream(path, ["transitSchedule"], add)[1]:
        add[element.tag](element)
    timetable = reader.finish(network, fleet)
    _check_links(timetable, network, reader, problems)
    _check_times(timetable, reader, problems)
    return timetable


def read_router_settings(params: Params) -> RouterSettings:
    """The settings in a config's `transitRouter` module."""
    usual = RouterSettings()
    return RouterSettings(
        **{field: params.amount(name, getattr(usual, field)) for field, name in ROUTER_PARAMETERS.items()}
    )


class _Table:
    """Rows of the file, held by column. Each has its line, and words by which a message can name it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.columns: defaultdict[str, list] = defaultdict(list)

    def add(self, element: Element, subject: str, **values: object) -> None:
        self.columns["line"].append(element.get(LINE))
        self.columns["subject"].append(subject)
        for name, value in values.items():
            self.columns[name].append(value)

    def __getitem__(self, name: str) -> Objects:
        return objects(self.columns[name])

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.columns['line'][row]}: {self.columns['subject'][row]}"


class _Reader:
    def __init__(self, path: Path, problems: Problems) -> None:
        self.path = path
        self.problems = problems
        self.stops = _Table(path)
        self.transfers = _Table(path)
        self.lines = _Table(path)
        self.routes = _Table(path)
        self.links = _Table(path)
        self.halts = _Table(path)
        self.departures = _Table(path)
        self.chained = 0

    def fault(self, element: Element, subject: str, cause: str, kind: str) -> None:
        self.problems.fault(f"{xmlfile.place(self.path, element)}: {subject} {cause}", f"timetable {kind}")

    def flag(self, element: Element, subject: str, name: str, default: bool) -> bool:
        text = element.get(name, "").strip().lower()
        if text not in ("", "true", "false"):
            self.fault(element, subject, f"has {name}={element.get(name)!r}. Write true or false.", "flag")
        return text == "true" if text else default

    def time(self, element: Element, subject: str, name: str, *, needed: bool = False) -> float:
        """A time may be negative: real timetables have trains that set out just before midnight."""
        text = element.get(name, "").strip()
        try:
            seconds = -xmlfile.seconds(text[1:]) if text.startswith("-") else xmlfile.seconds(text)
        except ValueError:
            self.fault(
                element, subject, f"has {name}={text!r}, which is no time. {xmlfile.TIME_ADVICE}", "time"
            )
            return nan
        if needed and isnan(seconds):
            self.fault(element, subject, f"has no {name}. {xmlfile.TIME_ADVICE}", "time")
        return seconds

    def add_stop(self, stop: Element) -> None:
        subject = f"stop {stop.get('id', '')!r}"
        x = number(stop.get("x"))
        y = number(stop.get("y"))
        if not abs(x) + abs(y) < xmlfile.MAX_METRES:
            cause = f"has x={stop.get('x')!r} y={stop.get('y')!r}. Give two numbers, as in 13.9."
            self.fault(stop, subject, cause, "xy")
            x = y = 0.0
        blocks = self.flag(stop, subject, "isBlocking", False)
        link = stop.get("linkRefId", "")
        self.stops.add(stop, subject, id=stop.get("id", ""), x=x, y=y, link=link, blocks=blocks)

    def add_transfer(self, relation: Element) -> None:
        subject = "the transfer"
        seconds = self.time(relation, subject, "transferTime", needed=True)
        if seconds < 0:
            self.fault(relation, subject, "has a negative transferTime. Give 0 or more.", "time")
        ends = relation.get("fromStop"), relation.get("toStop")
        self.transfers.add(relation, subject, ends=ends, seconds=seconds)

    def add_line(self, line: Element) -> None:
        line_id = line.get("id", "")
        self.lines.add(line, f"transit line {line_id!r}", id=line_id)
        first = len(self.routes.columns["id"])
        for route in line.iterfind("transitRoute"):
            self.add_route(route, line_id)
        self.check_ids(self.routes, first)

    def check_ids(self, table: _Table, first: int) -> None:
        """The rows from `first` on belong together, and each needs an id of its own among them."""
        seen = set()
        for row, name in enumerate(table.columns["id"][first:], first):
            if not name or name in seen:
                cause = "is there twice. Give each its own id." if name else "has no id. Give it one."
                self.problems.fault(f"{table.place(row)} {cause}", "timetable id")
            seen.add(name)

    def add_route(self, route: Element, line_id: str) -> None:
        subject = f"route {route.get('id', '')!r} of line {line_id!r}"
        links = [(link, name) for link in route.iterfind("route/link") for name in _link_ids(link)]
        if len(links) == 2 and links[0][1] == links[1][1]:  # To MATSim, that is staying on the link.
            links.pop()
        if not links:
            fix = 'List those that it drives, as in <route><link refId="1"/></route>, or remove it.'
            self.fault(route, subject, f"has no links. {fix}", "no links")
        for link, name in links:
            self.links.add(link, subject, id=name)
        halts = route.findall("routeProfile/stop")
        for halt in halts:
            self.add_halt(halt, subject)
        departures = route.findall("departures/departure")
        for departure in departures:
            self.add_departure(departure, subject)
        self.check_ids(self.departures, len(self.departures.columns["id"]) - len(departures))
        self.routes.add(
            route,
            subject,
            id=route.get("id", ""),
            line_id=line_id,
            mode=route.findtext("transportMode", "").strip(),
            links=len(links),
            halts=len(halts),
            departures=len(departures),
        )

    def add_halt(self, halt: Element, subject: str) -> None:
        if all(halt.get(name, "").strip() in xmlfile.UNSET for name in ("arrivalOffset", "departureOffset")):
            cause = f"has no time at stop {halt.get('refId')!r}. Give an arrivalOffset or a departureOffset."
            self.fault(halt, subject, cause, "no offset")
        self.halts.add(
            halt,
            subject,
            stop=halt.get("refId", ""),
            arrival=self.time(halt, subject, "arrivalOffset"),
            departure=self.time(halt, subject, "departureOffset"),
            awaits=self.flag(halt, subject, "awaitDeparture", False),
            boarding=self.flag(halt, subject, "allowBoarding", True),
            alighting=self.flag(halt, subject, "allowAlighting", True),
        )

    def add_departure(self, departure: Element, route: str) -> None:
        name = departure.get("id", "")
        subject = f"departure {name!r} of {route}"
        time = self.time(departure, subject, "departureTime", needed=True)
        self.departures.add(departure, subject, id=name, time=time, vehicle=departure.get("vehicleRefId", ""))
        self.chained += departure.find(".//chainedDeparture") is not None

    def finish(self, network: Network, fleet: Fleet) -> Timetable:
        number_ids(self.lines["id"], self.lines.place, self.problems)
        stop_index = number_ids(self.stops["id"], self.stops.place, self.problems)
        halt_stop = look_up(self.halts["stop"], stop_index, "stop", self.halts.place, self.problems)
        departures_first = offsets(self.routes["departures"].astype(int))
        by_time = np.lexsort((self.departures["time"].astype(float), owners(departures_first)))
        if fleet.vehicles:
            known = {"": 0, **fleet.vehicles}
            look_up(self.departures["vehicle"], known, "vehicle", self.departures.place, self.problems)
        if self.chained:
            what = "departures of the timetable are chained to others. Riders change vehicles there"
            self.problems.notes.append(f"{self.chained:,} {what}, and do not stay seated.")
        transfers = self.least_transfers(stop_index)
        columns: dict[str, Any] = {  # A timetable gives each its type.
            "stop_ids": self.stops["id"],
            "stop_link": self.stop_links(network, halt_stop),
            "stop_x": self.stops["x"],
            "stop_y": self.stops["y"],
            "stop_blocks_lane": self.stops["blocks"],
            "line_ids": self.routes["line_id"],
            "route_ids": self.routes["id"],
            "route_mode": self.routes["mode"],
            "links_first": offsets(self.routes["links"].astype(int)),
            "halts_first": offsets(self.routes["halts"].astype(int)),
            "departures_first": departures_first,
            "links": look_up(self.links["id"], network.link_index, "link", self.links.place, self.problems),
            "halt_stop": halt_stop,
            "arrival_offset": self.halts["arrival"],
            "departure_offset": self.halts["departure"],
            "awaits_departure": self.halts["awaits"],
            "allows_boarding": self.halts["boarding"],
            "allows_alighting": self.halts["alighting"],
            "departure_ids": self.departures["id"][by_time],
            "departure_time": self.departures["time"][by_time],
            "departure_vehicle": self.departures["vehicle"][by_time],
            "transfer_from": [start for start, _ in transfers],
            "transfer_to": [end for _, end in transfers],
            "transfer_seconds": list(transfers.values()),
        }
        return Timetable(**columns, fleet=fleet)

    def stop_links(self, network: Network, halt_stop: Indices) -> Indices:
        """Only a stop that is served needs a link. A scenario cut from a larger one often keeps others."""
        names = self.stops["link"]
        links = np.array([network.link_index.get(name, NO_LINK) for name in names], np.int32)

        def describe(stop: int) -> str:
            if names[stop]:
                return f"{self.stops.place(stop)} names the unknown link {names[stop]!r}. Add or correct it."
            return f"{self.stops.place(stop)} is served, but lies on no link. Give it a linkRefId."

        self.problems.each((links == NO_LINK) & np.isin(np.arange(len(links)), halt_stop), describe)
        return links

    def least_transfers(self, stop_index: dict[str, int]) -> dict[tuple[int, int], float]:
        """Seconds by pair of stops. As in MATSim, the last entry counts, and one of an unknown stop none."""
        transfers = {}
        unknown = []
        for row, (start, end) in enumerate(self.transfers["ends"]):
            if start in stop_index and end in stop_index:
                transfers[stop_index[start], stop_index[end]] = self.transfers.columns["seconds"][row]
            else:
                unknown.append(self.transfers.columns["line"][row])
        if unknown:
            what = "least transfer times name unknown stops, and are not used"
            self.problems.notes.append(
                f"{len(unknown):,} {what}. The first is {self.path}, line {unknown[0]}."
            )
        return transfers


def _link_ids(link: Element) -> list[str]:
    """MATSim lets one element name several links, with spaces between them."""
    return link.get("refId", "").split() or [""]


def _check_links(timetable: Timetable, network: Network, reader: _Reader, problems: Problems) -> None:
    """Each route's links must join, and pass its stops in order. What is unknown is a fault already."""
    links = timetable.links
    ids = network.link_ids
    route = owners(timetable.links_first)
    follows = (route[:-1] == route[1:]) & (links[:-1] >= 0) & (links[1:] >= 0)
    problems.each(
        follows & (network.to_node[links[:-1]] != network.from_node[links[1:]]),
        lambda i: (
            f"{reader.links.place(i + 1)} jumps from link {ids[links[i]]!r} to {ids[links[i + 1]]!r}. "
            "Add the links between them."
        ),
    )
    if (timetable.halt_stop < 0).any():
        return
    stop_link = timetable.stop_link[timetable.halt_stop]
    halt_route = halt_routes(timetable)
    missed = halt_positions(timetable) == NOT_PASSED
    is_first = np.diff(halt_route, prepend=-1) != 0
    has_known_links = np.isin(halt_route, route) & ~np.isin(halt_route, route[links < 0])
    problems.each(
        missed & (is_first | ~np.roll(missed, 1)) & (stop_link >= 0) & has_known_links,
        lambda i: (
            f"{reader.halts.place(i)} does not pass link {ids[stop_link[i]]!r} of stop "
            f"{timetable.stop_ids[timetable.halt_stop[i]]!r}"
            f"{'' if is_first[i] else ' after the stop before'}. "
            "Correct the route's links, the order of its stops, or the stop's link."
        ),
    )


def _check_times(timetable: Timetable, reader: _Reader, problems: Problems) -> None:
    """Time must not run backwards, from a route's first departure to its last arrival."""
    arrival, departure = halt_times(timetable)
    route = halt_routes(timetable)
    is_first = np.diff(route, prepend=-1) != 0
    is_last = np.diff(route, append=-1) != 0
    previous = np.roll(departure, 1)
    stops = reader.halts["stop"]
    fix = "Correct the offsets, which all count from the route's start."
    problems.each(
        ~is_first & (arrival < previous),
        lambda i: (
            f"{reader.halts.place(i)} reaches stop {stops[i]!r} at {arrival[i]:g} s, "
            f"before it leaves the stop before at {previous[i]:g} s. {fix}"
        ),
    )
    problems.each(
        ~is_first & ~is_last & (departure < arrival),
        lambda i: (
            f"{reader.halts.place(i)} leaves stop {stops[i]!r} at {departure[i]:g} s, "
            f"before it arrives at {arrival[i]:g} s. {fix}"
        ),
    )
