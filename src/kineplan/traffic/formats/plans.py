"""Writing plans, as MATSim's population version 6."""

from collections.abc import Iterator
from functools import lru_cache
from math import isfinite

import numpy as np

from kineplan.outputs import StrPath
from kineplan.progress import progress_bar
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.kept import STRING, Field, kept_of
from kineplan.traffic.formats.xmlfile import clock, escape, escaped
from kineplan.traffic.scenario import CAR, NO_LEG, Plans, Scenario

_BLOCK = 2048


def write_plans(scenario: Scenario, plans: Plans, path: StrPath) -> None:
    """Write the scenario's persons with these `plans`, compressed if `path` ends in .gz or .zst.

    Attributes and other modes' legs are kept. Times and scores that belonged to an earlier run are not.
    """
    xmlfile.write_text(path, plans_xml(scenario, plans), scenario.inputs)


def plans_xml(scenario: Scenario, plans: Plans, *, vehicles: bool = True) -> Iterator[str]:
    """The text of the file. With `vehicles`, routes name the vehicles that they named when read."""
    writer, persons = _Writer(scenario, plans, vehicles), len(scenario.population)
    head, children = writer.parts(writer.kept.header)
    yield xmlfile.DECLARATION + xmlfile.doctype("population", "population_v6")
    yield f"<population{head}>{children}\n"
    with progress_bar("Writing plans", persons, show=persons > 50_000) as advance:
        for start in range(0, persons, _BLOCK):
            yield "".join(writer.persons(start, min(start + _BLOCK, persons)))
            advance(_BLOCK)
    yield "</population>\n"


def _parts(fields: list[Field]) -> tuple[str, str]:
    """Fields as XML attributes, and as an <attributes> element."""
    head = "".join([f' {name}="{escape(value)}"' for name, java, value in fields if not java])
    return head, xmlfile.attributes_xml([field for field in fields if field[1]])


def _time(name: str, seconds: float) -> str:
    return f' {name}="{clock(max(seconds, 0))}"' if isfinite(seconds) else ""


class _Writer:
    def __init__(self, scenario: Scenario, plans: Plans, vehicles: bool) -> None:
        self.population, self.plans, self.vehicles = scenario.population, plans, vehicles
        self.kept, self.length = kept_of(self.population), scenario.network.length
        self.link_ids = escaped(scenario.network.link_ids)
        self.kinds, self.modes = escaped(self.population.kinds), escaped(self.population.modes)
        self.parts = lru_cache(4096)(lambda packed: _parts(self.kept.unpack(packed)))

    def persons(self, start: int, stop: int) -> Iterator[str]:
        population, kept = self.population, self.kept
        first = population.first[start : stop + 1].tolist()
        acts = slice(first[0], first[-1])
        steps = list(map(str.__add__, self.activities(acts), self.legs(acts)))
        for person, begin, end in zip(range(start, stop), first, first[1:], strict=False):
            fields, group = kept.unpack(kept.person[person]), population.groups[population.group[person]]
            if group and all(name != "subpopulation" for name, _, _ in fields):
                fields.append(("subpopulation", STRING, group))
            head, children = self.parts(kept.plan[person])
            yield f'<person id="{escape(population.ids[person])}">{xmlfile.attributes_xml(fields)}\n'
            yield f'<plan selected="yes"{head}>{children}\n'
            yield from steps[begin - first[0] : end - first[0]]
            yield "</plan></person>\n"

    def activities(self, acts: slice) -> Iterator[str]:
        population, kept = self.population, self.kept
        columns = (population.x, population.y, kept.placed, kept.facility, kept.activity, *self.plans[:2])
        kinds, links = self.kinds[population.kind[acts]], self.link_ids[population.link[acts]]
        for kind, link, x, y, placed, facility, packed, end, duration in zip(
            kinds, links, *(column[acts].tolist() for column in columns), strict=True
        ):
            site = f' facility="{escape(facility)}"' if facility else ""
            point = f' x="{x}" y="{y}"' if placed else ""
            head, children = self.parts(packed)
            tail = f">{children}</activity>" if children else "/>"
            times = _time("end_time", end) + _time("max_dur", duration)
            yield f'<activity type="{kind}" link="{link}"{site}{point}{head}{times}{tail}\n'

    def legs(self, acts: slice) -> Iterator[str]:
        first = self.plans.route_first[acts.start : acts.stop + 1]
        links, first = self.plans.route_links[first[0] : first[-1]], first - first[0]
        sizes, lengths = np.diff(first), self.length[links]
        lengths[first[:-1][sizes > 0]] = 0  # A car starts at the end of its first link.
        distances = np.bincount(np.repeat(np.arange(len(sizes)), sizes), lengths, len(sizes)).tolist()
        ids, bounds = self.link_ids[links].tolist(), first.tolist()
        for i, mode in enumerate(self.population.mode[acts].tolist()):
            if mode == NO_LEG:
                yield ""
                continue
            leg = acts.start + i
            if mode == CAR:
                route = ids[bounds[i] : bounds[i + 1]]
                ends = f'start_link="{route[0]}" end_link="{route[-1]}" distance="{distances[i]:.2f}"'
                vehicle = self.parts(self.kept.route[leg])[0] if self.vehicles else ""
                time, text = "", f'<route type="links" {ends}{vehicle}>{" ".join(route)}</route>'
            else:
                time = _time("trav_time", float(self.population.leg_seconds[leg]))
                text = self.teleported(leg, time)
            yield f'<leg mode="{self.modes[mode]}"{time}>{self.parts(self.kept.leg[leg])[1]}{text}</leg>\n'

    def teleported(self, leg: int, time: str) -> str:
        start, end = self.link_ids[self.population.link[leg : leg + 2]]
        fields = {"type": "generic", "start_link": start, "end_link": end}
        fields |= {name: escape(value) for name, _, value in self.kept.unpack(self.kept.route[leg])}
        text = fields.pop("", "")
        head = "".join([f' {name}="{value}"' for name, value in fields.items()])
        return f'<route{head}{time} distance="{float(self.population.leg_metres[leg])}">{text}</route>'
