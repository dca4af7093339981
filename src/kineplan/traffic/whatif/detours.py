"""Moving a scenario's plans onto a changed network.

A given route stays, unless it uses a link that is now closed. A leg that came with no route is filled in
again, just as it will be when the edited scenario is read from its files.
"""

from dataclasses import replace

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Flags, Indices
from kineplan.traffic.model.network import Network, connected_core
from kineplan.traffic.model.plans import NO_STAGE, Legs
from kineplan.traffic.model.routes import NO_FAULT, route_faults
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.snapping import nearest_links
from kineplan.traffic.routing.filling import filled_in_again, preferences, with_fastest_routes
from kineplan.traffic.routing.many_routes import fastest_routes
from kineplan.traffic.whatif.link_changes import listed


def on_network(city: Scenario, network: Network, move_activities: bool) -> Scenario:
    """`city` with a network of the same links, of which some are closed or changed."""
    same_ways = np.array_equal(network.modes, city.network.modes) and np.array_equal(
        network.freespeed, city.network.freespeed
    )
    closed = network.modes != city.network.modes
    city = replace(city, network=network)
    if same_ways:
        return city
    old = city.plans.legs
    blocked = route_faults(network, old).kind != NO_FAULT
    if move_activities and blocked.any():
        city = _with_reachable_activities(city)
    legs = city.plans.legs
    blocked |= old.driven & ((legs.start_link != old.start_link) | (legs.end_link != old.end_link))
    legs = with_fastest_routes(
        network, legs, np.flatnonzero(blocked & ~legs.filled_in), preferences(city, legs)
    )
    legs = filled_in_again(city, legs)
    _refuse_lost_legs(city, legs, move_activities)
    city = replace(city, plans=replace(city.plans, legs=legs))
    if blocked.any():
        city = city.with_notes(f"{blocked.sum():,} car legs now take the fastest way round.")
    if city.timetable and closed[city.timetable.links].any():
        city = city.with_notes("Transit keeps to its routes, and still drives the closed links.")
    return city


def with_more_links(city: Scenario, network: Network) -> Scenario:
    """`city` with a network that has its links, and others after them."""
    city = replace(city, network=network)
    return replace(city, plans=replace(city.plans, legs=filled_in_again(city, city.plans.legs)))


def _refuse_lost_legs(city: Scenario, legs: Legs, move_activities: bool) -> None:
    lost = np.flatnonzero(legs.by_modes(city.settings.main_modes) & ~legs.driven)
    if len(lost):
        people = city.population
        person = people.ids[people.person[legs.origin[lost[0]]]]
        start = city.network.link_ids[legs.start_link[lost[0]]]
        end = city.network.link_ids[legs.end_link[lost[0]]]
        fix = (
            "" if move_activities else ", or move the activities to the nearest open link (--move-activities)"
        )
        raise InputError(
            f"The closure leaves {len(lost):,} car legs with no route. The first is that of person "
            f"{person!r} from link {start!r} to {end!r}. Close other links{fix}."
        )


def _with_reachable_activities(city: Scenario) -> Scenario:
    """Move the activities that cars cannot reach or leave.

    A stage activity moves only if a car stops at it.
    """
    people = city.population
    legs = city.plans.legs
    place = _nearest_reachable(city.network, legs)
    link = place[people.link]
    is_last = legs.stage["kind"] == NO_STAGE
    end_link = np.where(is_last | legs.driven | np.roll(legs.driven, -1), place[legs.end_link], legs.end_link)
    start_link = np.where(np.roll(is_last, 1), link[legs.origin], np.roll(end_link, 1))
    left = np.append(people.link[link != people.link], legs.end_link[~is_last & (end_link != legs.end_link)])
    if not len(left):
        return city
    touched = ~legs.driven & ((start_link != legs.start_link) | (end_link != legs.end_link))
    legs = _with_new_ends(city.network, replace(legs, start_link=start_link, end_link=end_link), touched)
    places = listed(city.network.link_ids[np.unique(left)])
    note = f"{len(left):,} activities moved to the nearest open link, from {places}."
    return replace(
        city, population=replace(people, link=link), plans=replace(city.plans, legs=legs)
    ).with_notes(note)


def _with_new_ends(network: Network, legs: Legs, touched: Flags) -> Legs:
    """Make the routes of some teleported legs name their new links.

    One that lists its links is filled in anew.
    """
    routes = legs.route_attributes.copy()
    filled_in = legs.filled_in.copy()
    for leg in np.flatnonzero(touched):
        filled_in[leg] |= routes[leg].get("type") == "links"
        for name, link in (("start_link", legs.start_link[leg]), ("end_link", legs.end_link[leg])):
            if routes[leg].get(name):
                routes[leg] = routes[leg].with_value(name, network.link_ids[link])
    return replace(legs, route_attributes=routes, filled_in=filled_in)


def _nearest_reachable(network: Network, legs: Legs) -> Indices:
    """Each link itself or, where that is why some car leg has no route, the nearest that all cars reach."""
    core = connected_core(network)
    place = np.arange(len(network.link_ids), dtype=np.int32)
    doubtful = legs.driven & ~(core.car[legs.start_link] & core.car[legs.end_link])
    ends = np.array([legs.start_link[doubtful], legs.end_link[doubtful]])
    lost = np.isinf(fastest_routes(network, ends[0], ends[1]).seconds) | ~network.car[ends].all(axis=0)
    cut_off = np.unique(ends[:, lost])
    cut_off = cut_off[~core.car[cut_off]]
    if len(cut_off) and core.car.any():
        node = network.to_node[cut_off]
        place[cut_off] = nearest_links(core, network.node_x[node], network.node_y[node])[0]
    return place
