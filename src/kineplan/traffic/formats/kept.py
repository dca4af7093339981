"""What a plans file says that a run does not use, held so that it can be written again.

The fields of one element are *packed* into one string: the number of their layout, then their values.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError
from kineplan.traffic.scenario import CAR, Flags, Objects, Offsets, Plans, Population, Scenario

Field = tuple[str, str, str]
"""A name, a Java class and a value. With no class, an XML attribute; with no name, the element's text."""
Layout = tuple[tuple[str, str], ...]

STRING = "java.lang.String"
FIRST_LAYOUTS: dict[Layout, int] = {(("type", ""), ("", "")): 0}
"""That of a route with a type and a text, which can thus be packed at any time."""


def pack(fields: list[Field], layouts: dict[Layout, int]) -> str:
    """`fields` as one string. Their layout is added to `layouts` if it is new."""
    if not fields:
        return ""
    layout = layouts.setdefault(tuple([field[:2] for field in fields]), len(layouts))
    return "\0".join([str(layout), *[field[2] for field in fields]])


@dataclass(frozen=True, eq=False, repr=False)
class Kept:
    """Packed fields: of the file, each person and her plan, and each activity, its leg and its route."""

    layouts: tuple[Layout, ...]
    header: str
    person: Objects
    plan: Objects
    activity: Objects
    leg: Objects
    route: Objects
    facility: Objects
    """Each activity's facility id, or ""."""
    placed: Flags
    """Which activities had coordinates of their own."""

    def unpack(self, packed: str) -> list[Field]:
        if not packed:
            return []
        layout, *values = packed.split("\0")
        return [(*key, value) for key, value in zip(self.layouts[int(layout)], values, strict=True)]


def kept_of(population: Population) -> Kept:
    """What is kept of a population; nothing, if it came from no file."""
    if population.kept is not None:
        return population.kept
    persons, blank = (np.full(len(each), "", dtype=object) for each in (population.ids, population.kind))
    return Kept((), "", persons, persons, blank, blank, blank, blank, np.ones(len(blank), dtype=np.bool_))


def runs(first: Offsets, chosen: np.ndarray) -> tuple[Offsets, Offsets]:
    """Of the runs that begin at `first`: the offsets of those `chosen`, and the positions of their items."""
    sizes = first[chosen + 1] - first[chosen]
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    return offsets, np.arange(offsets[-1]) + np.repeat(first[chosen] - offsets[:-1], sizes)


def select_persons(scenario: Scenario, persons: ArrayLike) -> Scenario:
    """The scenario with just these persons, by position. One who repeats is copied, as "7_2", "7_3", ..."""
    old, plans, chosen = scenario.population, scenario.plans, np.asarray(persons)
    chosen = np.flatnonzero(chosen) if chosen.dtype == np.bool_ else chosen
    if len(chosen) == 0 or chosen.min() < 0 or chosen.max() >= len(old):
        raise InputError(f"Choose at least one person, by positions from 0 to {len(old) - 1}.")
    first, acts = runs(old.first, chosen)
    ids = np.array(own_ids(old.ids[chosen]), dtype=object)
    kept = old.kept
    if kept is not None:
        kept = replace(
            kept,
            **{name: getattr(kept, name)[chosen] for name in ("person", "plan")},
            **{
                name: getattr(kept, name)[acts] for name in ("activity", "leg", "route", "facility", "placed")
            },
        )
        copied = np.repeat(ids != old.ids[chosen], np.diff(first))
        kept.route[copied & (old.mode[acts] == CAR)] = ""  # A copy does not share the original's vehicle.
    columns = ("kind", "link", "x", "y", "mode", "leg_seconds", "leg_metres")
    by_activity = {name: getattr(old, name)[acts] for name in columns}
    population = replace(old, ids=ids, group=old.group[chosen], first=first, kept=kept, **by_activity)
    route_first = np.concatenate([[0], np.cumsum(np.diff(plans.route_first)[acts])])
    bounds = plans.route_first[old.first]
    links = np.concatenate([plans.route_links[bounds[p] : bounds[p + 1]] for p in chosen.tolist()])
    chosen_plans = Plans(plans.end_time[acts], plans.duration[acts], route_first, links)
    return replace(scenario, population=population, plans=chosen_plans)


def own_ids(ids: Collection[str] | Objects) -> list[str]:
    """`ids`, with "_2", "_3", ... after those that repeat."""
    copies: dict[str, int] = {}
    result, taken = [], set(ids)
    for original in ids:
        name, copy = original, copies.get(original, 0) + 1
        while copy > 1 and (name := f"{original}_{copy}") in taken:
            copy += 1
        copies[original] = copy
        result.append(name)
    return result
