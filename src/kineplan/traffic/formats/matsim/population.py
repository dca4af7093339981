"""Reading MATSim's plans, versions 4 to 6: each person's selected plan, as the file gives it."""

from array import array
from collections.abc import Iterator
from itertools import pairwise
from math import isnan, nan
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from kineplan.errors import InputError
from kineplan.progress import progress_bar
from kineplan.traffic.base.arrays import objects
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.attributes import other_attributes, used
from kineplan.traffic.formats.matsim.steps import NO_LEG, Steps
from kineplan.traffic.formats.network_checks import NO_LINK, UNKNOWN_LINK, number_ids
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.xmlfile import LINE, number, seconds
from kineplan.traffic.model.attributes import NO_ATTRIBUTES, STRING, Attributes
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.plans import CAR
from kineplan.traffic.model.population import PersonDetails

MAX_PERSONS = 50_000_000

_OLD_PERSON_ATTRIBUTES = {
    "sex": ("sex", STRING),
    "age": ("age", "java.lang.Integer"),
    "license": ("hasLicense", STRING),
    "car_avail": ("carAvail", STRING),
    "employed": ("employed", "java.lang.Boolean"),
}
"""What versions 4 and 5 say in a person's tag, with the name and class that it has in version 6."""
_OF_FILE = used("name", "reference_layer", "xml:lang")
_OF_PERSON = used("id", *_OLD_PERSON_ATTRIBUTES)
_OF_PLAN = used("selected", "score", "age")
_OF_ACTIVITY = used("type", "link", "facility", "x", "y", "end_time", "max_dur", "dur", "ref_id")
_OF_LEG = used("mode", "num", "arr_time")
_OF_DRIVEN_LEG = _OF_LEG | {"trav_time"}
_OF_ROUTE = used("vehicleRefId")
_OF_VERSION_4_ROUTE = used("type", "dist", "num_nodes", "num_intersects")


class _Leg(NamedTuple):
    mode: int = NO_LEG
    has_route: bool = False
    seconds: float = nan
    metres: float = nan
    vehicle: str = ""
    attributes: Attributes = NO_ATTRIBUTES
    route_attributes: Attributes = NO_ATTRIBUTES


_NONE = _Leg()


def read_steps(
    path: Path,
    network: Network | None,
    main_modes: tuple[str, ...],
    problems: Problems,
    group_key: str,
    groups: dict[str, str],
) -> Steps:
    """Read plans. A person's subpopulation is her attribute `group_key`, or else her entry in `groups`."""
    root, persons = xmlfile.stream(path, ["population", "plans"], ["person"])
    reader = _Reader(path, root, network, main_modes, problems, group_key, groups)
    with progress_bar(f"Reading {path.name}", None, show=path.stat().st_size > 2_000_000):
        for person in persons:
            reader.add_person(person)
    return reader.finish()


def read_groups(path: Path, group_key: str) -> dict[str, str]:
    """Each person's subpopulation, from the separate attributes file of older MATSim versions."""
    return {
        person.get("id", ""): (attribute.text or "").strip()
        for person in xmlfile.stream(path, ["objectAttributes", "objectattributes"], ["object"])[1]
        for attribute in person
        if attribute.get("name") == group_key
    }


class _Reader:
    """Gathers rows in flat lists, a few values to a row, which become the columns of `Steps` at the end."""

    def __init__(
        self,
        path: Path,
        root: Element,
        network: Network | None,
        main_modes: tuple[str, ...],
        problems: Problems,
        group_key: str,
        groups: dict[str, str],
    ) -> None:
        self.path = path
        self.root = root
        self.is_version_4 = root.tag == "plans"
        self.network = network
        self.main_modes = main_modes
        self.links_between: dict[str, dict[tuple[str, str], int]] = {}
        self.link_index = network.link_index if network else {}
        self.problems = problems
        self.group_key = group_key
        self.listed_groups = groups
        self.kinds: dict[str, int] = {}
        self.groups: dict[str, int] = {}
        self.modes = {"car": CAR}
        self.id = ""
        self.unselected_plans = 0
        self.person_objects: list[Any] = []
        self.group = array("i")
        self.first = array("q", [0])
        self.step_objects: list[Any] = []
        self.step_codes = array("i")
        self.step_reals = array("d")
        self.lines = array("q")
        self.route_first = array("q", [0])
        self.route_links = array("i")

    def fault(self, element: Element, cause: str, kind: str = "") -> None:
        self.problems.fault(f"{xmlfile.place(self.path, element)}: person {self.id!r} {cause}", kind or cause)

    def add_person(self, person: Element) -> None:
        self.id = person.get("id", "")
        plans = person.findall("plan")
        selected = [plan for plan in plans if plan.get("selected") == "yes"][-1:] or plans[:1]
        self.unselected_plans += len(plans) - len(selected)
        elements = [element for plan in selected for element in plan if element.tag != "attributes"]
        activities = elements[::2]
        legs = elements[1::2]
        alternates = {each.tag for each in activities} <= {"activity", "act"} and {
            each.tag for each in legs
        } <= {"leg"}
        if elements and not (len(elements) % 2 and alternates):
            fix = "It must begin and end with an activity, and have one leg between each two."
            self.fault(person, f"has a broken plan. {fix}")
            return
        if len(self.group) == MAX_PERSONS:
            raise InputError(f"{self.path}: over the limit of {MAX_PERSONS:,} persons.")
        attributes = other_attributes(
            person, _OF_PERSON, [*_old_attributes(person)] if len(person.attrib) > 2 else ()
        )
        group = attributes.get(self.group_key, self.listed_groups.get(self.id, "")).strip()
        plan_attributes = other_attributes(selected[0], _OF_PLAN) if selected else NO_ATTRIBUTES
        self.person_objects += self.id, attributes, plan_attributes, bool(selected)
        self.group.append(self.groups.setdefault(group, len(self.groups)))
        for position, activity in enumerate(activities):
            leg = (
                self.read_leg(legs[position], activity, activities[position + 1])
                if position < len(legs)
                else _NONE
            )
            self.add_step(activity, leg)
        self.first.append(len(self.lines))

    def add_step(self, activity: Element, leg: _Leg) -> None:
        get = activity.get
        link_id = get("link")
        link = self.link_index.get(link_id, UNKNOWN_LINK) if link_id else NO_LINK
        if link == UNKNOWN_LINK and self.network:
            self.fault(activity, f"has an activity on the unknown link {link_id!r}. Correct it.", "link")
        if not get("type"):
            self.fault(activity, "has an activity with no type. Give it one.")
        kind = self.kinds.setdefault(get("type", ""), len(self.kinds))
        x = number(get("x"))
        y = number(get("y"))
        if not abs(x) + abs(y) < xmlfile.MAX_METRES and (get("x") or get("y")):
            self.fault(activity, f"has x={get('x')!r} y={get('y')!r}. Give two numbers, as in 13.9.", "xy")
            x = y = nan
            link = UNKNOWN_LINK
        end_time = self.time(activity, "end_time")
        duration = self.time(activity, "max_dur" if get("max_dur") else "dur")
        self.step_codes.extend((kind, link, leg.mode, leg.has_route))
        self.step_reals.extend((x, y, end_time, duration, leg.seconds, leg.metres))
        self.step_objects += intern(get("facility", "")), other_attributes(activity, _OF_ACTIVITY)
        self.step_objects += leg.vehicle, leg.attributes, leg.route_attributes
        self.lines.append(int(get(LINE, 0)))
        self.route_first.append(len(self.route_links))

    def read_leg(self, leg: Element, origin: Element, destination: Element) -> _Leg:
        name = leg.get("mode", "")
        if not name:
            self.fault(leg, "has a leg with no mode. Give it one.")
        mode = self.modes.setdefault(name or "car", len(self.modes))
        drives = (name or "car") in self.main_modes
        attributes = other_attributes(leg, _OF_DRIVEN_LEG if drives else _OF_LEG)
        route = leg.find("route")
        if route is None:
            return _Leg(mode, False, nan if drives else self.time(leg, "trav_time"), nan, "", attributes)
        vehicle = route.get("vehicleRefId", "null")
        # Most are the person's id, which is then stored once.
        vehicle = {"null": "", self.id: self.id}.get(vehicle, vehicle)
        if drives:
            return _Leg(mode, self.add_route(route, name, origin, destination), nan, nan, vehicle, attributes)
        time = self.time(route, "trav_time")
        if isnan(time):
            time = self.time(leg, "trav_time")
        metres = number(route.get("distance") or route.get("dist"))
        return _Leg(
            mode,
            True,
            time,
            metres if 0 <= metres < np.inf else nan,
            vehicle,
            attributes,
            self.as_given(route),
        )

    def as_given(self, route: Element) -> Attributes:
        """A teleported leg's route, under the names of version 6. MATSim knows its type by the mode."""
        text = (route.text or "").strip()
        more = [("", "", text)] if text else []
        if "dist" in route.attrib:
            more.append(("distance", "", route.attrib["dist"]))
        return other_attributes(route, _OF_VERSION_4_ROUTE if self.is_version_4 else _OF_ROUTE, more)

    def time(self, element: Element, name: str) -> float:
        try:
            return seconds(element.get(name))
        except ValueError as error:
            self.fault(element, f"has {name} {error}", "time")
            return 0.0

    def add_route(self, route: Element, mode: str, origin: Element, destination: Element) -> bool:
        """Add a route's links, and say whether it counts.

        As in MATSim, one between bare coordinates does not.
        """
        located = all(each.get("link") or each.get("facility") for each in (origin, destination))
        if not (located and self.network) or route.get("type") == "generic":
            return False
        ids = (route.text or "").split()
        start = self.link_index.get(origin.get("link", ""))
        end = self.link_index.get(destination.get("link", ""))
        try:
            if not self.is_version_4:
                stays_on_link = ids[1:] == ids[:1]
                self.route_links.fromlist(
                    [self.link_index[each] for each in (ids[:1] if stays_on_link else ids)]
                )
            elif ids and start is not None and end is not None:  # It lists the nodes between the two.
                self.route_links.fromlist(
                    [start, *map(self.link_between(mode).__getitem__, pairwise(ids)), end]
                )
        except KeyError as error:
            key = error.args[0]
            what = f"link {key!r}" if isinstance(key, str) else f"link from node {key[0]!r} to {key[1]!r}"
            self.fault(route, f"has a route over the unknown {what}. Correct or remove the route.", "route")
        return True

    def link_between(self, mode: str) -> dict[tuple[str, str], int]:
        """A mode's first link from one node to another."""
        assert self.network is not None
        if mode not in self.links_between:
            links = np.flatnonzero(self.network.open_to(mode))[::-1]
            starts = self.network.node_ids[self.network.from_node[links]]
            ends = self.network.node_ids[self.network.to_node[links]]
            self.links_between[mode] = dict(zip(zip(starts, ends, strict=True), links.tolist(), strict=True))
        return self.links_between[mode]

    def finish(self) -> Steps:
        if not self.lines:
            raise InputError(f"{self.path}: no person has a plan, so there is no demand. Check the file.")
        if self.unselected_plans:
            what = "unselected plans are not run, and are left out wherever plans are changed"
            self.problems.notes.append(f"{self.unselected_plans:,} {what}.")
        ids, attributes, plan_attributes, has_plan = objects(self.person_objects).reshape(-1, 4).T
        kind, link, mode, has_route = np.asarray(self.step_codes).reshape(-1, 4).T
        x, y, end_time, duration, time, metres = np.asarray(self.step_reals).reshape(-1, 6).T
        facility, of_activity, vehicle, of_leg, of_route = objects(self.step_objects).reshape(-1, 5).T
        described = [("desc", "", self.root.attrib["name"])] if "name" in self.root.attrib else []
        steps = Steps(
            path=self.path,
            attributes=other_attributes(self.root, _OF_FILE, described),
            kinds=tuple(self.kinds),
            modes=tuple(self.modes),
            main_modes=self.main_modes,
            groups=tuple(self.groups),
            ids=ids,
            group=np.asarray(self.group),
            first=np.asarray(self.first),
            person_details=PersonDetails(
                attributes, plan_attributes, has_plan.astype(bool), objects("", len(ids))
            ),
            line=np.asarray(self.lines),
            kind=kind,
            link=link,
            x=x,
            y=y,
            has_coordinates=~np.isnan(x),
            facility=facility,
            end_time=end_time,
            duration=duration,
            activity_attributes=of_activity,
            mode=mode,
            vehicle=vehicle,
            seconds=time,
            metres=metres,
            has_route=has_route > 0,
            route_first=np.asarray(self.route_first),
            route_links=np.asarray(self.route_links),
            leg_attributes=of_leg,
            route_attributes=of_route,
        )
        number_ids(ids, lambda person: self.person_place(steps, person), self.problems)
        return steps

    def person_place(self, steps: Steps, person: int) -> str:
        has_steps = steps.first[person] < steps.first[person + 1]
        return steps.place(steps.first[person]) if has_steps else f"{self.path}: person {steps.ids[person]!r}"


def _old_attributes(person: Element) -> Iterator[tuple[str, str, str]]:
    for old_name, (name, java_class) in _OLD_PERSON_ATTRIBUTES.items():
        if value := person.get(old_name):
            yield name, java_class, str(value == "yes").lower() if name == "employed" else value
