"""Filling in the legs that come with no route, as MATSim does before its first day.

A car takes the fastest route on the empty road. A teleported leg takes its distance at its mode's speed, or a
multiple of the free-flow time. What cannot be filled in is left for the caller to report: a car leg then has
no route, and a teleported one no finite time.
"""

from collections.abc import Mapping
from dataclasses import replace
from math import isnan

import numpy as np

from kineplan.traffic.base.arrays import Floats, Offsets, owners
from kineplan.traffic.model.attributes import Attributes
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.parameters import Teleport
from kineplan.traffic.model.plans import CAR, Legs
from kineplan.traffic.routing.graph import graph_over
from kineplan.traffic.routing.many_routes import Routes, fastest_routes


def with_fastest_routes(network: Network, legs: Legs, which: Offsets, *, threads: int | None = None) -> Legs:
    """`legs` with the fastest routes for some car legs. Which legs count as `filled_in` stays as it is."""
    if not len(which):
        return legs
    on_roads = network.car[legs.start_link[which]] & network.car[legs.end_link[which]]
    possible = which[on_roads]
    routes = fastest_routes(network, legs.start_link[possible], legs.end_link[possible], threads=threads)
    lengths = np.zeros(len(which), np.int64)
    lengths[on_roads] = np.diff(routes.first)
    return replace(legs.with_routes(which, lengths, routes.links), filled_in=legs.filled_in)


def with_teleports(
    network: Network,
    legs: Legs,
    which: Offsets,
    beelines: Floats,
    rule: Teleport,
    *,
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
        threads: How many to route on.
    """
    metres = beelines * rule.detour
    route_attributes = legs.route_attributes
    if not isnan(rule.speed):
        seconds = np.floor(metres / rule.speed)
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


def filled_in_again(network: Network, legs: Legs, teleports: Mapping[str, Teleport]) -> Legs:
    """`legs` with what was filled in on another network worked out on this one."""
    legs = with_fastest_routes(network, legs, np.flatnonzero(legs.filled_in & (legs.mode == CAR)))
    for mode, rule in teleports.items():
        which = np.flatnonzero(legs.filled_in & legs.by_modes([mode]))
        if len(which) and isnan(rule.speed):
            beelines = legs.metres[which] / rule.detour
            if rule.on_network:
                legs = replace(
                    legs, metres=np.where(legs.filled_in & legs.by_modes([mode]), np.nan, legs.metres)
                )
            legs = with_teleports(network, legs, which, beelines, rule)
    return legs


def _free_flow_routes(
    network: Network, legs: Legs, which: Offsets, rule: Teleport, threads: int | None
) -> Routes:
    start = legs.start_link[which]
    end = legs.end_link[which]
    usable = np.ones(len(network.link_ids), np.bool_)
    if rule.on_network:
        usable = network.open_to(legs.modes[legs.mode[which[0]]])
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
