"""Filling in the legs that come with no route, as MATSim does before its first day.

A vehicle takes the route of least cost in time and distance on the empty road. A teleported leg takes its
distance at its mode's speed, or a multiple of the free-flow time. What cannot be filled in is left for the
caller to report: a driven leg then has no route, and a teleported one no finite time.
"""

from dataclasses import replace
from math import isnan
from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Offsets, owners
from kineplan.traffic.model.attributes import Attributes
from kineplan.traffic.model.drive_times import top_speeds
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.parameters import ModeScoring, Scoring, Teleport
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.routing.graph import Graph, graph_over
from kineplan.traffic.routing.many_routes import Routes, fastest_routes
from kineplan.traffic.routing.search import CostWeights
from kineplan.traffic.scoring.rules import LEAST_VALUE_OF_TIME

MOST_SECONDS_PER_METRE = 1.0
"""Where time is worth nothing, this keeps costs within the router's range."""


class Preferences(NamedTuple):
    """By leg, what decides its route besides the links' speeds."""

    top_speed: Floats
    seconds_per_metre: Floats
    """The time that its driver would give to save a metre."""


def router_weights(scoring: Scoring, mode: str) -> CostWeights:
    """MATSim's router values time at the rate of travelling plus that of the activity forgone."""
    rule = scoring.modes.get(mode, ModeScoring())
    per_second = max(LEAST_VALUE_OF_TIME, scoring.performing / 3600 - rule.per_hour / 3600)
    per_metre = rule.per_metre + rule.money_per_metre * scoring.utility_of_money
    return CostWeights(
        money=max(0.0, scoring.utility_of_money / per_second),
        metre=min(max(0.0, -per_metre / per_second), MOST_SECONDS_PER_METRE),
    )


def preferences(scenario: Scenario, legs: Legs) -> Preferences:
    weights = np.array(
        [[router_weights(each, mode).metre for mode in legs.modes] for each in scenario.scoring]
    )
    people = scenario.population
    return Preferences(
        top_speeds(scenario, legs), weights[people.group[people.person[legs.origin]], legs.mode]
    )


def with_fastest_routes(
    network: Network,
    legs: Legs,
    which: Offsets,
    wanted: Preferences | None = None,
    *,
    threads: int | None = None,
) -> Legs:
    """`legs` with new routes for some that are driven. Which legs count as `filled_in` stays as it is.

    Args:
        network: The roads.
        legs: A table of legs.
        which: Those to route, each over the links of its mode.
        wanted: By default, the fastest route for a standard car.
        threads: How many to route on.
    """
    wanted = wanted or Preferences(np.full(len(legs), np.inf), np.zeros(len(legs)))
    top_speed = np.where(wanted.top_speed < network.freespeed.max(), wanted.top_speed, np.inf)
    kinds = np.column_stack([legs.mode, top_speed, wanted.seconds_per_metre])[which]
    filled_in = legs.filled_in
    while len(which):
        mode, speed, seconds_per_metre = kinds[0]
        alike = (kinds == kinds[0]).all(axis=1)
        own = which[alike]
        name = legs.modes[int(mode)]
        is_open = network.open_to(name)
        on_roads = is_open[legs.start_link[own]] & is_open[legs.end_link[own]]
        ends = legs.start_link[own[on_roads]], legs.end_link[own[on_roads]]
        graph = _graph(network, name, speed, seconds_per_metre) if on_roads.any() else None
        routes = fastest_routes(network, *ends, graph=graph, threads=threads)
        lengths = np.zeros(len(own), np.int64)
        lengths[on_roads] = np.diff(routes.first)
        legs = replace(legs.with_routes(own, lengths, routes.links), filled_in=filled_in)
        which = which[~alike]
        kinds = kinds[~alike]
    return legs


def _graph(network: Network, mode: str, top_speed: float, seconds_per_metre: float) -> Graph | None:
    """None stands for the cars' own."""
    if mode == "car" and top_speed == np.inf and not seconds_per_metre:
        return None
    seconds = network.length / np.minimum(network.freespeed, top_speed) + seconds_per_metre * network.length
    return graph_over(network, network.open_to(mode), network.banned_turns if mode == "car" else (), seconds)


def with_teleports(
    network: Network,
    legs: Legs,
    which: Offsets,
    beelines: Floats,
    rule: Teleport,
    *,
    speeds: Floats | None = None,
    threads: int | None = None,
) -> Legs:
    """`legs` with the seconds and metres that some legs of one mode lack.

    Args:
        network: The roads.
        legs: A time or distance is lacking if it is NaN. A leg that is `filled_in` lacks its time in any
            case.
        which: The legs to complete.
        beelines: For each of them, the straight distance between its ends.
        rule: How fast their mode goes.
        speeds: For each of them, the speed in place of the rule's.
        threads: How many to route on.
    """
    metres = beelines * rule.detour
    route_attributes = legs.route_attributes
    if not isnan(rule.speed):
        seconds = np.floor(metres / (rule.speed if speeds is None else speeds))
    else:
        routes = _free_flow_routes(network, legs, which, rule, threads)
        seconds, driven = _time_and_distance(network, routes)
        seconds = np.floor(seconds * rule.factor)
        metres = driven if rule.on_network else np.where(np.diff(routes.first) == 1, 0, metres)
        if rule.on_network:  # MATSim needs the links, since it may drive them.
            route_attributes = route_attributes.copy()
            for number in np.flatnonzero(legs.filled_in[which]):
                text = " ".join(
                    network.link_ids[routes.links[routes.first[number] : routes.first[number + 1]]]
                )
                route_attributes[which[number]] = Attributes([("type", "", "links"), ("", "", text)])
    all_seconds = legs.seconds.copy()
    all_metres = legs.metres.copy()
    lacks_time = legs.filled_in[which] | np.isnan(legs.seconds[which])
    all_seconds[which] = np.where(lacks_time, seconds, legs.seconds[which])
    all_metres[which] = np.where(np.isnan(legs.metres[which]), metres, legs.metres[which])
    return replace(legs, seconds=all_seconds, metres=all_metres, route_attributes=route_attributes)


def filled_in_again(scenario: Scenario, legs: Legs) -> Legs:
    """`legs` with what was filled in on another network worked out on the scenario's."""
    network = scenario.network
    driven = np.flatnonzero(legs.filled_in & legs.by_modes(scenario.settings.main_modes))
    legs = with_fastest_routes(network, legs, driven, preferences(scenario, legs))
    for mode, rule in scenario.teleports.items():
        if mode in scenario.settings.main_modes:
            continue
        filled_in = legs.filled_in & legs.by_modes([mode])
        which = np.flatnonzero(filled_in)
        if len(which) and isnan(rule.speed):
            beelines = legs.metres[which] / rule.detour
            if rule.on_network:
                legs = replace(legs, metres=np.where(filled_in, np.nan, legs.metres))
            legs = with_teleports(network, legs, which, beelines, rule)
    return legs


def _free_flow_routes(
    network: Network, legs: Legs, which: Offsets, rule: Teleport, threads: int | None
) -> Routes:
    start = legs.start_link[which]
    end = legs.end_link[which]
    usable = np.ones(len(network.link_ids), np.bool_)
    if rule.on_network:
        usable = network.open_to(legs.modes[legs.mode[which[0]]]).copy()
        usable[start] = True
        usable[end] = True
    return fastest_routes(network, start, end, graph=graph_over(network, usable), threads=threads)


def _time_and_distance(network: Network, routes: Routes) -> tuple[Floats, Floats]:
    """As MATSim counts them: the links between the two ends in whole seconds, and then the last link."""
    exact = network.length / network.freespeed
    route = owners(routes.first)
    is_first = np.diff(route, prepend=-1) != 0
    is_last = np.diff(route, append=-1) != 0

    def total(by_link: Floats, counted: np.ndarray) -> Floats:
        return np.bincount(route[counted], by_link[routes.links[counted]], len(routes.seconds)).astype(float)

    seconds = np.floor(total(exact, ~is_first & ~is_last)) + total(exact, is_last & ~is_first)
    return np.where(np.isfinite(routes.seconds), seconds, np.inf), total(network.length, ~is_first)
