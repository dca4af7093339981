"""Writing plans, as MATSim's population version 6. What was not planned goes out as it came in.

One leg with no route makes MATSim route the person's whole day anew. So where a person has a route to keep,
her other legs go out with the routes that were filled in for them. A teleported leg by transit never does:
MATSim would find no vehicle for it.

Persons are spelt a block at a time, from lists, which are much faster to go through than arrays.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import pairwise
from math import isfinite, isnan
from typing import NamedTuple

import numpy as np

from kineplan.outputs import StrPath
from kineplan.progress import progress_bar
from kineplan.traffic.base.arrays import Flags, Floats, Indices, Objects, Offsets, objects
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.attributes import as_xml, element_xml
from kineplan.traffic.formats.xmlfile import clock, escape, escaped
from kineplan.traffic.model.attributes import STRING, Attributes
from kineplan.traffic.model.checks import checked_plans
from kineplan.traffic.model.plans import NO_STAGE, Legs, Plans
from kineplan.traffic.model.population import Population
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.scoring.utility import leg_metres

_PERSONS_PER_BLOCK = 2048
_NOTED_TIMES = ("start_time", "dep_time")
"""What a file may note of a day besides. It is left out for a person whose times have changed."""


class Remembered(NamedTuple):
    """Several plans for each person, each in a *slot*."""

    score: Floats
    """By slot and person; NaN where she has no plan."""
    selected: Offsets
    """By person, a slot."""
    end_time: Floats
    """By slot and activity, as are the next two."""
    duration: Floats
    trip: Indices
    legs_of: Callable[[np.ndarray], Legs]
    """Gives the table of the trips that have some numbers."""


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
    people = scenario.population
    legs = plans.legs
    writer = _Writer(scenario)
    given = people.activity_details
    moved = _differs(given.end_time, plans.end_time) | _differs(given.duration, plans.duration)
    retimed = np.isin(people.person, people.person[moved])
    person = people.person[legs.origin]
    keeps_routes = np.isin(people.person, person[routes_to_keep])

    def plans_of(persons: range) -> Iterator[str]:
        rows = np.arange(people.first[persons.start], people.first[persons.stop])
        starts, ends = writer.activities(rows, retimed[rows])
        trips = writer.trips(legs.of_trips(rows), retimed[rows], keeps_routes[rows])
        steps = starts + _times(plans.end_time[rows], plans.duration[rows]) + ends + trips
        return _plans(people, persons, [' selected="yes"'] * len(persons), steps.tolist())

    return _population_xml(people, plans_of)


def remembered_plans_xml(scenario: Scenario, plans: Remembered) -> Iterator[str]:
    """The text of a file with several plans for each person. A trip that plans share is spelt once."""
    people = scenario.population
    writer = _Writer(scenario)

    def plans_of(persons: range) -> Iterator[str]:
        rows = np.arange(people.first[persons.start], people.first[persons.stop])
        starts, ends = writer.activities(rows, np.ones(len(rows), np.bool_))
        is_known = ~np.isnan(plans.score[:, people.person[rows]])
        distinct = np.unique(plans.trip[:, rows][is_known])
        everywhere = np.ones(len(distinct), np.bool_)
        trips = writer.trips(plans.legs_of(distinct), everywhere, everywhere)
        texts = []
        for slot, known in enumerate(is_known):
            own = rows[known]
            steps = objects("", len(rows))
            steps[known] = starts[known] + _times(plans.end_time[slot, own], plans.duration[slot, own])
            steps[known] += ends[known] + trips[np.searchsorted(distinct, plans.trip[slot, own])]
            selected = np.where(plans.selected[persons] == slot, "yes", "no").tolist()
            marks = [
                "" if isnan(score) else f' score="{score}" selected="{answer}"'
                for score, answer in zip(plans.score[slot, persons].tolist(), selected, strict=True)
            ]
            texts.append(_plans(people, persons, marks, steps.tolist()))
        return map("".join, zip(*texts, strict=True))

    return _population_xml(people, plans_of)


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


def _plans(people: Population, persons: range, marks: list[str], steps: list[str]) -> Iterator[str]:
    """Each one's <plan>, with her entry of `marks` in its tag, or nothing if that is empty."""
    details = people.person_details
    first = people.first[persons.start : persons.stop + 1]
    columns = details.plan_attributes[persons].tolist(), details.has_plan[persons].tolist()
    for attributes, has_plan, mark, (begin, end) in zip(
        *columns, marks, pairwise((first - first[0]).tolist()), strict=True
    ):
        in_tag, inner = as_xml(attributes)
        yield (
            f"\n<plan{mark}{in_tag}>{inner}\n{''.join(steps[begin:end])}</plan>" if mark and has_plan else ""
        )


def _times(end_time: Floats, duration: Floats) -> Objects:
    def spelt(name: str, seconds: Floats) -> Objects:
        distinct, which = np.unique(seconds, return_inverse=True)
        return objects(
            f' {name}="{clock(max(each, 0))}"' if isfinite(each) else "" for each in distinct.tolist()
        )[which]

    return spelt("end_time", end_time) + spelt("max_dur", duration)


@lru_cache(maxsize=1 << 12)
def _activity(kind: str, link: str, x: float | None, y: float, others: tuple[str, str]) -> tuple[str, str]:
    """The text before an activity's times, and that after them."""
    point = "" if x is None else f' x="{x}" y="{y}"'
    ending = f">{others[1]}</activity>\n" if others[1] else "/>\n"
    return f'<activity type="{kind}" link="{link}"{others[0]}{point}', ending


def _points(x: Floats, y: Floats) -> tuple[list[float | None], list[float]]:
    return np.where(np.isnan(x), None, x).tolist(), np.nan_to_num(y).tolist()  # type: ignore[call-overload]


def _differs(old: np.ndarray, new: np.ndarray) -> Flags:
    return (old != new) & ~(np.isnan(old) & np.isnan(new))


class _Teleported(NamedTuple):
    """What a teleported leg's attributes say."""

    given_seconds: float
    leg: tuple[str, str]
    """As from `as_xml`, without its time."""
    route_start: str
    """Up to where its links, time and distance go."""
    route_end: str


@lru_cache(maxsize=1 << 12)
def _teleported(attributes: Attributes, route: Attributes, left_out: tuple[str, ...]) -> _Teleported:
    in_tag, inner = as_xml(route, ("start_link", "end_link", "trav_time", "distance"))
    kind = "" if route.get("type") or route.get("") else ' type="generic"'
    return _Teleported(
        xmlfile.seconds(route.get("trav_time") or attributes.get("trav_time")),
        as_xml(attributes, (*left_out, "trav_time")),
        f"<route{in_tag}{kind}",
        f">{inner}{escape(route.get(''))}</route>",
    )


class _Writer:
    """Spells activities and trips."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.link_ids = escaped(scenario.network.link_ids)
        self.kinds = escaped(scenario.population.kinds)

    def activities(self, rows: Offsets, retimed: Flags) -> tuple[Objects, Objects]:
        """The text before each one's times, and that after them."""
        people = self.scenario.population
        details = people.activity_details
        columns = (
            self.kinds[people.kind[rows]].tolist(),
            self.link_ids[people.link[rows]].tolist(),
            *_points(np.where(details.has_coordinates[rows], people.x[rows], np.nan), people.y[rows]),
            details.facility[rows].tolist(),
            details.attributes[rows].tolist(),
            retimed.tolist(),
        )
        texts: list[str] = []
        for kind, link, x, y, facility, attributes, is_retimed in zip(*columns, strict=True):
            in_tag, inner = as_xml(attributes, _NOTED_TIMES if is_retimed else ())
            site = f' facility="{escape(facility)}"' if facility else ""
            texts += _activity(kind, link, x, y, (site + in_tag, inner))
        return objects(texts[::2]), objects(texts[1::2])

    def trips(self, legs: Legs, retimed: Flags, keeps_routes: Flags) -> Objects:
        """The text of each trip in a table. The other two arguments go by trip."""
        left_out = objects([(), _NOTED_TIMES])[retimed[legs.origin].astype(int)]
        on_timetable = legs.by_modes(self.scenario.settings.transit_modes)
        has_route = ~legs.filled_in | (keeps_routes[legs.origin] & ~on_timetable)
        texts = objects(self._legs(legs, has_route, left_out))
        staged = np.flatnonzero(legs.stage["kind"] != NO_STAGE)
        texts[staged] += self._stages(legs, staged, left_out[staged])
        listed = texts.tolist()
        return objects("".join(listed[begin:end]) for begin, end in pairwise(legs.first.tolist()))

    def _legs(self, legs: Legs, has_route: Flags, left_out: Objects) -> Iterator[str]:
        link_ids = self.link_ids[legs.route_links].tolist()
        columns = (
            escaped(legs.modes)[legs.mode],
            legs.vehicle,
            legs.attributes,
            legs.route_attributes,
            has_route,
            legs.filled_in,
            left_out,
            legs.route_first[:-1],
            legs.route_first[1:],
            self.link_ids[legs.start_link],
            self.link_ids[legs.end_link],
            legs.seconds,
            leg_metres(self.scenario, legs),
        )
        for row in zip(*(column.tolist() for column in columns), strict=True):
            mode, vehicle, attributes, of_route, is_routed, is_new, skipped, begin, end, *way = row
            start_link, end_link, seconds, metres = way
            vehicle = vehicle and f' vehicleRefId="{escape(vehicle)}"'
            ends = f' start_link="{start_link}" end_link="{end_link}"'
            if not is_routed:
                in_tag, inner = as_xml(attributes, skipped)
            elif begin < end:
                in_tag, inner = as_xml(attributes, skipped)
                text = " ".join(link_ids[begin:end])
                inner += f'<route type="links"{ends} distance="{metres:.2f}"{vehicle}>{text}</route>'
            elif (
                given := _teleported(attributes, of_route, skipped)
            ).given_seconds == seconds and not is_new:
                in_tag, inner = as_xml(attributes, skipped)
                inner += f"<route{as_xml(of_route)[0]}{vehicle}{given.route_end}"
            else:  # Its attributes do not give its time.
                time = f' trav_time="{clock(seconds)}"'
                in_tag = given.leg[0] + time
                inner = given.leg[1] + given.route_start
                inner += f'{ends}{time} distance="{metres}"{vehicle}{given.route_end}'
            yield element_xml("leg", f' mode="{mode}"{in_tag}', inner) + "\n"

    def _stages(self, legs: Legs, staged: Offsets, left_out: Objects) -> Objects:
        """The text of the stage activity after each of some legs."""
        stage = legs.stage[staged]
        places = (
            escaped(legs.stage_kinds)[stage["kind"]].tolist(),
            self.link_ids[legs.end_link[staged]].tolist(),
        )
        others = map(as_xml, legs.stage_attributes[staged].tolist(), left_out.tolist())
        texts = map(_activity, *places, *_points(stage["x"], stage["y"]), others)
        return objects(map(str.join, _times(stage["end_time"], stage["duration"]).tolist(), texts))
