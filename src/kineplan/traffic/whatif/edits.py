"""A scenario with other roads or more people, whose plans can still be driven."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic.builtin import MOST_PEOPLE
from kineplan.traffic.routing import fastest_routes, gather_routes
from kineplan.traffic.scenario import CAR, Indices, Network, Offsets, Population, Scenario
from kineplan.traffic.scoring import along_routes
from kineplan.traffic.sources import load
from kineplan.traffic.whatif.links import Changes, changed_network, listed

if TYPE_CHECKING:
    import pandas as pd


def edit(
    scenario: Scenario | StrPath,
    *,
    close: str | Iterable[str] = (),
    change: "Changes | None" = None,
    both_ways: bool = False,
    move_activities: bool = False,
    demand: float = 1.0,
    incidents: "StrPath | pd.DataFrame | None" = None,
    tolls: StrPath | None = None,
    seed: int = 0,
) -> Scenario:
    """Return a changed copy of a scenario. Its `notes` say what was done.

    Args:
        scenario: A scenario, or what `load` takes.
        close: Ids of links to close to cars. Legs that used one take the fastest way round.
        change: New values by link id, as in `{"6": {"lanes": 2}}`, or a table with a column "link". The
            names are capacity (cars an hour), capacity_factor, lanes, freespeed (m/s), speed_kmh and
            speed_mph. Capacity follows the lanes unless it is given. A capacity of 0 closes a link.
        both_ways: Do the same to the links that run the other way between the same nodes.
        move_activities: Move activities that cars can no longer reach or leave to the nearest link where
            they can. Without this, such a closure is refused.
        demand: A factor on the number of persons, who are dropped or copied at random by `seed`.
        incidents: Capacities for a part of the day, as `formats.read_incidents` takes them.
        tolls: A road-pricing file. These and `incidents` add to the scenario's own.
    """
    from kineplan.traffic import formats

    city = load(scenario)
    closing, changes = [close] if isinstance(close, str) else close, {} if change is None else change
    network, notes = changed_network(city.network, closing, changes, both_ways)
    files = [Path(each).resolve() for each in (change, incidents, tolls) if isinstance(each, str | Path)]
    if notes:
        city = _with_detours(replace(city, network=network, notes=(*city.notes, *notes)), move_activities)
    if incidents is not None:
        factors = city.capacity_factors.joined(formats.read_incidents(incidents, network))
        city = replace(city, capacity_factors=factors)
    if tolls is not None:
        city = replace(city, tolls=city.tolls.joined(formats.read_tolls(tolls, network)))
    if demand != 1:
        old, persons = len(city.population), _sample(len(city.population), demand, seed)
        city = _noted(formats.select_persons(city, persons), f"{old:,} persons are now {len(persons):,}.")
    return replace(city, inputs=(*city.inputs, *files))


def _noted(city: Scenario, note: str) -> Scenario:
    return replace(city, notes=(*city.notes, note))


def _sample(persons: int, factor: float, seed: int) -> Offsets:
    """Everyone as often as fits, and the rest at random. With one seed, more demand only adds persons."""
    if not 1 <= np.rint(persons * factor) <= MOST_PEOPLE:
        raise InputError(f"demand must leave 1 to {MOST_PEOPLE:,} persons, not {factor:g} times {persons:,}.")
    return np.sort(np.resize(np.random.default_rng(seed).permutation(persons), round(persons * factor)))


def _with_detours(city: Scenario, move_activities: bool) -> Scenario:
    """Give the fastest open route to each car leg that uses a closed link, or whose activity has moved."""
    network, people, plans = city.network, city.population, city.plans
    drives, link = people.mode == CAR, people.link
    broken = drives & (~network.car[link] | (along_routes(plans, (~network.car).astype(float)) > 0))
    if not broken.any():
        return city
    if move_activities:
        link = _reachable(network, link, np.flatnonzero(drives))
        moved = link != people.link
        broken |= drives & (moved | np.roll(moved, -1))
        if moved.any():
            places, people = listed(network.link_ids[np.unique(people.link[moved])]), _moved(people, link)
            city = _noted(city, f"{moved.sum():,} activities moved to the nearest open link, from {places}.")
    legs = np.flatnonzero(broken)
    routes = fastest_routes(network, link[legs], link[legs + 1])
    lost = legs[np.isinf(routes.seconds) | ~network.car[link[legs]] | ~network.car[link[legs + 1]]]
    if len(lost):
        start, goal = network.link_ids[link[lost[0] : lost[0] + 2]]
        fix = ", or move the activities to the nearest open link (--move-activities)" * (not move_activities)
        raise InputError(
            f"The closure leaves {len(lost):,} car legs with no route. The first is that of person "
            f"{people.ids[people.person[lost[0]]]!r} from link {start!r} to {goal!r}. Close other links{fix}."
        )
    starts, lengths = plans.route_first[:-1].copy(), np.diff(plans.route_first)
    starts[legs], lengths[legs] = len(plans.route_links) + routes.first[:-1], np.diff(routes.first)
    first, links = gather_routes(np.concatenate([plans.route_links, routes.links]), starts, lengths)
    plans = plans._replace(route_first=first, route_links=links)
    city = replace(city, population=people, plans=plans)
    return _noted(city, f"{len(legs):,} car legs now take the fastest way round.")


def _moved(people: Population, link: Indices) -> Population:
    """The population on other links. A teleported leg that they touch loses the route that names the old."""
    moved, kept = link != people.link, people.kept
    stale = (people.mode > CAR) & (moved | np.roll(moved, -1))
    return replace(people, link=link, kept=kept and replace(kept, route=np.where(stale, "", kept.route)))


def _reachable(network: Network, link: Indices, legs: Offsets) -> Indices:
    """Each activity's link or, where that is why some of `legs` have no route, the nearest that all reach."""
    from kineplan.traffic.formats.places import nearest_links
    from kineplan.traffic.formats.trip_ends import connected_core

    core = connected_core(network)
    doubtful = legs[~(core.car[link[legs]] & core.car[link[legs + 1]])]
    ends = np.array([link[doubtful], link[doubtful + 1]])
    lost = np.isinf(fastest_routes(network, *ends).seconds) | ~network.car[ends].all(axis=0)
    cut_off = np.unique(ends[:, lost])
    cut_off = cut_off[~core.car[cut_off]]
    if not len(cut_off) or not core.car.any():
        return link
    place, node = np.arange(len(network.link_ids), dtype=np.int32), network.to_node[cut_off]
    place[cut_off] = nearest_links(core, network.node_x[node], network.node_y[node])[0]
    return place[link]
