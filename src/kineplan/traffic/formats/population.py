"""Reading MATSim's plans, versions 4 to 6: each person's selected plan, as the file gives it.

Links, coordinates, routes and travel times that the file leaves out are filled in by `places` and `legs`.
"""

from array import array
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import nan
from pathlib import Path
from sys import intern
from xml.etree.ElementTree import Element

import numpy as np

from kineplan.errors import InputError
from kineplan.progress import progress_bar
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.kept import FIRST_LAYOUTS, STRING, Field, Kept, Layout, pack
from kineplan.traffic.formats.network import CRS, number_ids
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.xmlfile import LINE, number, seconds
from kineplan.traffic.scenario import CAR, NO_LEG, Flags, Network, Plans, Population

MAX_PERSONS = 50_000_000
NO_LINK, UNKNOWN_LINK = -1, -2

_OLD_ATTRIBUTES = {
    "sex": ("sex", STRING),
    "age": ("age", "java.lang.Integer"),
    "license": ("hasLicense", STRING),
    "car_avail": ("carAvail", STRING),
    "employed": ("employed", "java.lang.Boolean"),
}


@dataclass(frozen=True)
class Draft:
    """A population with gaps: links below 0, NaN for coordinates, seconds and metres, and empty routes."""

    path: Path
    population: Population
    plans: Plans
    routed: Flags
    """Which legs came with a <route>."""
    lines: array
    crs: str

    def place(self, activity: int) -> str:
        """The file, line and person of an activity or of the leg that leaves it."""
        person = self.population.ids[self.population.person[activity]]
        return f"{self.path}, line {self.lines[activity]}: person {person!r}"


def read_population(
    path: Path, network: Network | None, problems: Problems, group_key: str, groups: dict[str, str]
) -> Draft:
    """Read plans. A person's subpopulation is her attribute `group_key`, or else her entry in `groups`."""
    reader = _Reader(path, network, problems, group_key, groups)
    root, persons = xmlfile.stream(path, ["population", "plans"], ["person"])
    reader.routes_list_nodes = root.tag == "plans"
    with progress_bar(f"Reading {path.name}", None, show=path.stat().st_size > 2_000_000):
        for person in persons:
            reader.add_person(person)
    return reader.finish(root)


def _fields(element: Element, *names: str) -> list[Field]:
    """An element's XML attributes `names`, and all its <attributes>."""
    fields = [(name, "", value) for name in names if (value := element.get(name))]
    for group in element.findall("attributes"):
        fields += [(each.get("name", ""), each.get("class") or STRING, each.text or "") for each in group]
    return fields


class _Reader:
    def __init__(
        self, path: Path, network: Network | None, problems: Problems, group_key: str, groups: dict[str, str]
    ) -> None:
        self.path, self.network, self.problems = path, network, problems
        self.group_key, self.listed_groups = group_key, groups
        self.link_index = network.link_index if network else {}
        self.layouts: dict[Layout, int] = dict(FIRST_LAYOUTS)
        self.kinds: dict[str, int] = {}
        self.groups: dict[str, int] = {}
        self.modes = {"car": CAR}
        self.id, self.dropped, self.routes_list_nodes = "", 0, False
        self.ids: list[str] = []
        self.kept: dict[str, list[str]] = {
            name: [] for name in ("person", "plan", "activity", "leg", "route", "facility")
        }
        self.first, self.route_first = array("q", [0]), array("q", [0])
        self.group, self.route_links, self.lines = array("i"), array("i"), array("q")
        self.codes = array("i")  # Kind, link, mode and whether it has a route, for each activity.
        self.reals = array("d")  # x, y, end time, duration, and the leg's seconds and metres.

    def fault(self, element: Element, cause: str, kind: str = "") -> None:
        self.problems.fault(f"{xmlfile.place(self.path, element)}: person {self.id!r} {cause}", kind or cause)

    def add_person(self, person: Element) -> None:
        self.id = person.get("id", "")
        plans = person.findall("plan") or [Element("plan")]
        plan = next((each for each in reversed(plans) if each.get("selected") == "yes"), plans[0])
        self.dropped += len(plans) - 1
        steps = [step for step in plan if step.tag != "attributes"]
        activities, legs = steps[::2], steps[1::2]
        if not (
            len(steps) % 2
            and {step.tag for step in activities} <= {"activity", "act"}
            and {step.tag for step in legs} <= {"leg"}
        ):
            fix = "It must begin and end with an activity, and have one leg between each two."
            return self.fault(person, f"has {'a broken' if steps else 'no'} plan. {fix}")
        if len(self.ids) == MAX_PERSONS:
            raise InputError(f"{self.path}: over the limit of {MAX_PERSONS:,} persons.")
        fields = _fields(person)
        if len(person.attrib) > 2:
            for name in filter(person.get, _OLD_ATTRIBUTES):
                value = person.attrib[name]
                fields.append(
                    (*_OLD_ATTRIBUTES[name], str(value == "yes").lower() if name == "employed" else value)
                )
        group = next(
            (f[2].strip() for f in fields if f[0] == self.group_key), self.listed_groups.get(self.id, "")
        )
        self.ids.append(self.id)
        self.group.append(self.groups.setdefault(group, len(self.groups)))
        self.kept["person"].append(pack(fields, self.layouts))
        self.kept["plan"].append(intern(pack(_fields(plan, "type"), self.layouts)))
        for position, leg in enumerate(legs):
            self.add_activity(activities[position], leg, activities[position + 1])
        self.add_activity(activities[-1], None, activities[-1])
        return self.first.append(len(self.lines))

    def add_activity(self, activity: Element, leg: Element | None, following: Element) -> None:
        get = activity.get
        kind, link_id = get("type", ""), get("link")
        link = self.link_index.get(link_id, UNKNOWN_LINK) if link_id else NO_LINK
        if link == UNKNOWN_LINK and self.network:
            self.fault(activity, f"has an activity on the unknown link {link_id!r}. Correct it.", "link")
        if not kind:
            self.fault(activity, "has an activity with no type. Give it one.")
        x, y = number(get("x")), number(get("y"))
        if not abs(x) + abs(y) < xmlfile.MAX_METRES and (get("x") or get("y")):
            self.fault(activity, f"has x={get('x')!r} y={get('y')!r}. Give two numbers, as in 13.9.", "xy")
            x, y, link = nan, nan, UNKNOWN_LINK
        end, duration = (
            self.time(activity, "end_time"),
            self.time(activity, "max_dur" if get("max_dur") else "dur"),
        )
        mode, time, metres, route = NO_LEG, nan, nan, None
        kept_leg = kept_route = ""
        if leg is not None:
            if not (name := leg.get("mode", "")):
                self.fault(leg, "has a leg with no mode. Give it one.")
            mode = self.modes.setdefault(name or "car", len(self.modes))
            if len(leg):
                route, kept_leg = leg.find("route"), intern(pack(_fields(leg), self.layouts))
            if mode != CAR:
                time = self.time(route if route is not None and route.get("trav_time") else leg, "trav_time")
        if route is not None:
            if mode == CAR:
                self.add_route(route, activity, following)
                vehicle = route.get("vehicleRefId", "null")
                fields = [("vehicleRefId", "", vehicle)] if vehicle not in ("null", self.id) else []
            else:
                metres = number(route.get("distance") or route.get("dist"))
                fields = _fields(route, "type", "start_link", "end_link", "vehicleRefId")
                fields += (
                    [("", "", text)] if route.get("type") and (text := (route.text or "").strip()) else []
                )
            kept_route = pack(fields, self.layouts)
        self.codes.extend((self.kinds.setdefault(kind, len(self.kinds)), link, mode, route is not None))
        self.reals.extend((x, y, end, duration, time, metres))
        self.lines.append(int(get(LINE, 0)))
        self.route_first.append(len(self.route_links))
        kept = self.kept
        extra = len(activity) or get("z")
        kept["activity"].append(intern(pack(_fields(activity, "z"), self.layouts)) if extra else "")
        kept["facility"].append(intern(get("facility", "")))
        kept["leg"].append(kept_leg)
        kept["route"].append(kept_route)

    def time(self, element: Element, name: str) -> float:
        try:
            return seconds(element.get(name))
        except ValueError as error:
            self.fault(element, f"has {name} {error}", "time")
            return 0.0

    def add_route(self, route: Element, origin: Element, destination: Element) -> None:
        """Add a car's route. One between activities that name no link is left out, as in MATSim."""
        ids, index = (route.text or "").split(), self.link_index
        start, end = index.get(origin.get("link", "")), index.get(destination.get("link", ""))
        placed = all(each.get("link") or each.get("facility") for each in (origin, destination))
        if not (ids and placed and self.network) or route.get("type") == "generic":
            return
        try:
            if not self.routes_list_nodes:
                self.route_links.fromlist([index[each] for each in (ids[:1] if ids[1:] == ids[:1] else ids)])
            elif start is not None and end is not None:
                self.route_links.fromlist([start, *map(self.between.__getitem__, pairwise(ids)), end])
        except KeyError as error:
            key = error.args[0]
            what = f"link {key!r}" if isinstance(key, str) else f"link from node {key[0]!r} to {key[1]!r}"
            self.fault(route, f"has a route over the unknown {what}. Correct or remove the route.", "route")

    @cached_property
    def between(self) -> dict[tuple[str, str], int]:
        """The first car link from one node to another."""
        assert self.network is not None
        links, nodes = np.flatnonzero(self.network.car)[::-1], self.network.node_ids
        ends = zip(nodes[self.network.from_node[links]], nodes[self.network.to_node[links]], strict=True)
        return dict(zip(ends, links.tolist(), strict=True))

    def finish(self, root: Element) -> Draft:
        if not self.ids:
            raise InputError(f"{self.path}: no person has a plan, so there is no demand. Check the file.")
        if self.dropped:
            self.problems.notes.append(
                f"{self.dropped:,} unselected plans are neither run nor written again."
            )
        kind, link, mode, routed = (each.copy() for each in np.asarray(self.codes).reshape(-1, 4).T)
        x, y, end, duration, time, metres = (each.copy() for each in np.asarray(self.reals).reshape(-1, 6).T)
        del self.codes, self.reals
        header = pack(_fields(root, "desc"), self.layouts)
        columns = {name: np.array(self.kept.pop(name), dtype=object) for name in list(self.kept)}
        kept = Kept(tuple(self.layouts), header, **columns, placed=~np.isnan(x))
        ids, first = np.array(self.ids, dtype=object), np.asarray(self.first)
        population = Population(
            *(ids, np.asarray(self.group), first, kind, link, x, y, mode, time, metres),
            *(tuple(self.kinds), tuple(self.modes), tuple(self.groups), kept),
        )
        plans = Plans(end, duration, np.asarray(self.route_first), np.asarray(self.route_links))
        crs = xmlfile.attributes_of(root).get(CRS, "").strip()
        draft = Draft(self.path, population, plans, routed > 0, self.lines, crs)
        number_ids(ids, lambda person: draft.place(first[person]), self.problems)
        return draft


def read_groups(path: Path, group_key: str) -> dict[str, str]:
    """Each person's subpopulation, from the separate attributes file of older MATSim versions."""
    return {
        person.get("id", ""): (attribute.text or "").strip()
        for person in xmlfile.stream(path, ["objectAttributes", "objectattributes"], ["object"])[1]
        for attribute in person
        if attribute.get("name") == group_key
    }
