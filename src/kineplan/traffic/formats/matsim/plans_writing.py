"""Writing plans, as MATSim's population version 6. What was not planned goes out as it came in.

One leg with no route makes MATSim route the person's whole day anew. So where a person has a route to keep,
her other legs go out with the routes that were filled in for them. A teleported leg by transit never does:
MATSim would find no vehicle for it.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from math import isfinite, isnan

import numpy as np

from kineplan.outputs import StrPath
from kineplan.progress import progress_bar
from kineplan.traffic.base.arrays import Flags, Floats, Offsets
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.attributes import as_xml, element_xml
from kineplan.traffic.formats.xmlfile import clock, escape, escaped
from kineplan.traffic.model.attributes import STRING, Attributes
from kineplan.traffic.model.checks import checked_plans
from kineplan.traffic.model.plans import NO_STAGE, Plans
from kineplan.traffic.model.population import Population
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.scoring.utility import leg_metres

_PERSONS_PER_BLOCK = 2048
_NOTED_TIMES = ("start_time", "dep_time")
"""What a file may note of a day besides. It is left out for a person whose times have changed."""


def write_plans(scenario: Scenario, plans: Plans, path: StrPath) -> None:
    """Write a scenario's persons with their attributes and plans.

    Args:
        scenario: Whose persons they are.
        plans: Plans of that scenario, such as a result's.
        path: The file to write, which is compressed if its name ends in .gz or .zst.
    """
    plans = checked_plans(scenario, plans)
    xmlfile.write_text(
        path, plans_xml(scenario, plans, plans.legs.driven | plans.legs.ridden), scenario.inputs
    )


def plans_xml(scenario: Scenario, plans: Plans, routes_to_keep: Flags) -> Iterator[str]:
    """The text of the file, in which MATSim must find the routes of some legs as they are."""
    writer = _Writer(scenario, plans, routes_to_keep)

    def plans_of(persons: range) -> list[str]:
        return writer.plans_of(persons, [' selected="yes"'] * len(persons))

    return _population_xml(scenario.population, plans_of)


def remembered_plans_xml(
    scenario: Scenario, slots: Iterable[Plans], score: Floats, selected: Offsets
) -> Iterator[str]:
    """The text of a file with several plans for each person.

    Args:
        scenario: Whose persons they are.
        slots: Everyone's first plan, everyone's second, and so on.
        score: By slot and person; NaN where she has no such plan.
        selected: By person, a slot.
    """
    writers = [_Writer(scenario, plans, plans.legs.driven | plans.legs.ridden) for plans in slots]

    def plans_of(persons: range) -> Iterator[str]:
        texts = []
        for slot, writer in enumerate(writers):
            marks = [
                "" if isnan(own) else f' score="{own}" selected="{"yes" if chosen == slot else "no"}"'
                for own, chosen in zip(score[slot, persons].tolist(), selected[persons].tolist(), strict=True)
            ]
            texts.append(writer.plans_of(persons, marks) if any(marks) else marks)
        return map("".join, zip(*texts, strict=True))

    return _population_xml(scenario.population, plans_of)


def _population_xml(people: Population, plans_of: Callable[[range], Iterable[str]]) -> Iterator[str]:
    in_tag, inner = as_xml(people.attributes)
    yield xmlfile.DECLARATION + xmlfile.doctype("population", "population_v6")
    yield f"<population{in_tag}>{inner}\n"
    with progress_bar("Writing plans", len(people), show=len(people) > 50_000) as advance:
        for start in range(0, len(people), _PERSONS_PER_BLOCK):
            persons = range(start, min(start + _PERSONS_PER_BLOCK, len(people)))
            yield "".join(map(partial(_person_xml, people), persons, plans_of(persons)))
            advance(len(persons))
    yield "</population>\n"


def _person_xml(people: Population, person: int, plans: str) -> str:
    attributes = people.person_details.attributes[person]
    group = people.groups[people.group[person]]
    if group and not attributes.get("subpopulation"):
        attributes = attributes.with_value("subpopulation", group, STRING)
    return f'<person id="{escape(people.ids[person])}">{as_xml(attributes)[1]}{plans}</person>\n'


def _time(name: str, seconds: float) -> str:
    return f' {name}="{clock(max(seconds, 0))}"' if isfinite(seconds) else ""


def _activity(
    kind: str, link: str, x: float, y: float, end: float, duration: float, others: tuple[str, str]
) -> str:
    point = "" if isnan(x) else f' x="{x}" y="{y}"'
    times = _time("end_time", end) + _time("max_dur", duration)
    return element_xml("activity", f' type="{kind}" link="{link}"{others[0]}{point}{times}', others[1]) + "\n"


def _differs(old: np.ndarray, new: np.ndarray) -> Flags:
    return (old != new) & ~(np.isnan(old) & np.isnan(new))


class _Writer:
    """Spells a block of persons at a time. Lists are much faster to go through than arrays."""

    def __init__(self, scenario: Scenario, plans: Plans, routes_to_keep: Flags) -> None:
        self.people = people = scenario.population
        self.plans = plans
        self.legs = legs = plans.legs
        self.link_ids = escaped(scenario.network.link_ids)
        self.kinds = escaped(people.kinds)
        self.stage_kinds = escaped(legs.stage_kinds)
        self.modes = escaped(legs.modes)
        self.metres = leg_metres(scenario, legs)
        given = people.activity_details
        moved = _differs(given.end_time, plans.end_time) | _differs(given.duration, plans.duration)
        self.retimed = np.isin(people.person, people.person[moved])
        person = people.person[legs.origin]
        on_timetable = legs.by_modes(scenario.settings.transit_modes)
        self.has_route = ~legs.filled_in | (np.isin(person, person[routes_to_keep]) & ~on_timetable)

    def plans_of(self, persons: range, marks: list[str]) -> list[str]:
        """Each one's <plan>, with her entry of `marks` in its tag. It is empty where that is."""
        details = self.people.person_details
        first = self.people.first[persons.start : persons.stop + 1]
        activities = slice(first[0], first[-1])
        steps = list(map(str.__add__, self.activities(activities), self.trips(activities)))
        texts = []
        for person, mark, (begin, end) in zip(
            persons, marks, pairwise((first - first[0]).tolist()), strict=True
        ):
            in_tag, inner = as_xml(details.plan_attributes[person])
            is_there = mark and details.has_plan[person]
            texts.append(
                f"\n<plan{mark}{in_tag}>{inner}\n{''.join(steps[begin:end])}</plan>" if is_there else ""
            )
        return texts

    def activities(self, rows: slice) -> Iterator[str]:
        people = self.people
        details = people.activity_details
        columns = (
            self.kinds[people.kind[rows]],
            self.link_ids[people.link[rows]],
            np.where(details.has_coordinates[rows], people.x[rows], np.nan),
            people.y[rows],
            self.plans.end_time[rows],
            self.plans.duration[rows],
            details.facility[rows],
            details.attributes[rows],
            self.retimed[rows],
        )
        for row in zip(*(column.tolist() for column in columns), strict=True):
            kind, link, x, y, end_time, duration, facility, attributes, retimed = row
            in_tag, inner = as_xml(attributes, _NOTED_TIMES if retimed else ())
            site = f' facility="{escape(facility)}"' if facility else ""
            yield _activity(kind, link, x, y, end_time, duration, (site + in_tag, inner))

    def trips(self, origins: slice) -> Iterator[str]:
        first = self.legs.first[origins.start : origins.stop + 1].tolist()
        legs = list(self.legs_with_stages(slice(first[0], first[-1])))
        for begin, end in pairwise(first):
            yield "".join(legs[begin - first[0] : end - first[0]])

    def legs_with_stages(self, rows: slice) -> Iterator[str]:
        legs = self.legs
        route_first = legs.route_first[rows.start : rows.stop + 1]
        link_ids = self.link_ids[legs.route_links[route_first[0] : route_first[-1]]].tolist()
        columns = (
            self.modes[legs.mode[rows]],
            legs.vehicle[rows],
            legs.attributes[rows],
            self.has_route[rows],
            self.retimed[legs.origin[rows]],
            route_first[:-1] - route_first[0],
            route_first[1:] - route_first[0],
            self.metres[rows],
            legs.stage["kind"][rows],
        )
        for leg, row in enumerate(zip(*(column.tolist() for column in columns), strict=True), rows.start):
            mode, vehicle, attributes, has_route, retimed, begin, end, metres, stage = row
            vehicle = vehicle and f' vehicleRefId="{escape(vehicle)}"'
            route = ""
            if has_route and begin < end:
                ends = f'start_link="{link_ids[begin]}" end_link="{link_ids[end - 1]}"'
                text = " ".join(link_ids[begin:end])
                route = f'<route type="links" {ends} distance="{metres:.2f}"{vehicle}>{text}</route>'
            elif has_route:
                attributes, route = self.teleported(leg, vehicle)
            left_out = _NOTED_TIMES if retimed else ()
            in_tag, inner = as_xml(attributes, left_out)
            yield (
                element_xml("leg", f' mode="{mode}"{in_tag}', inner + route)
                + "\n"
                + ("" if stage == NO_STAGE else self.stage_activity(leg, left_out))
            )

    def teleported(self, leg: int, vehicle: str) -> tuple[Attributes, str]:
        """A leg's attributes and its <route>: as they came, unless they no longer give its time."""
        attributes = self.legs.attributes[leg]
        route = self.legs.route_attributes[leg]
        seconds = float(self.legs.seconds[leg])
        given_seconds = xmlfile.seconds(route.get("trav_time") or attributes.get("trav_time"))
        in_tag, inner = as_xml(route)
        if self.legs.filled_in[leg] or given_seconds != seconds:
            attributes = attributes.with_value("trav_time", clock(seconds))
            in_tag, inner = as_xml(route, ("start_link", "end_link", "trav_time", "distance"))
            start, end = self.link_ids[[self.legs.start_link[leg], self.legs.end_link[leg]]]
            in_tag += "" if route.get("type") or route.get("") else ' type="generic"'
            in_tag += f' start_link="{start}" end_link="{end}" trav_time="{clock(seconds)}"'
            in_tag += f' distance="{self.legs.metres[leg]}"'
        return attributes, f"<route{in_tag}{vehicle}>{inner}{escape(route.get(''))}</route>"

    def stage_activity(self, leg: int, left_out: tuple[str, ...]) -> str:
        kind, x, y, end_time, duration = self.legs.stage[leg].tolist()
        others = as_xml(self.legs.stage_attributes[leg], left_out)
        return _activity(
            self.stage_kinds[kind], self.link_ids[self.legs.end_link[leg]], x, y, end_time, duration, others
        )
