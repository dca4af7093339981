"""Legs by other modes than the car: how long they take and how far they go, as MATSim's router has it."""

from dataclasses import replace
from math import isnan, nan
from typing import NamedTuple

import numpy as np

from kineplan.traffic.formats.config import Params
from kineplan.traffic.formats.kept import FIRST_LAYOUTS, pack
from kineplan.traffic.formats.network import in_degrees
from kineplan.traffic.formats.population import Draft
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.scoring import WALKS
from kineplan.traffic.routing import Routes, fastest_routes
from kineplan.traffic.scenario import CAR, Floats, Indices, Network


class Teleport(NamedTuple):
    """A mode goes at `speed` along `detour` times the beeline, or takes `factor` times the free-flow time."""

    speed: float = nan
    factor: float = nan
    detour: float = 1.3


DEFAULTS = {
    "walk": Teleport(speed=3 / 3.6),
    "bike": Teleport(speed=15 / 3.6),
    "undefined": Teleport(speed=50 / 3.6),
    "pt": Teleport(factor=2.0),
    "ride": Teleport(factor=1.0),
}


def _teleport(routing: Params, mode: str) -> Teleport | None:
    detour = routing.number("beelineDistanceFactor", 1.3, positive=True)
    sets = [each for each in routing.each("teleportedModeParameters") if each.text("mode") == mode]
    params, suffix = (sets[-1], "") if sets else (routing, f"_{mode}")
    speed = params.number(f"teleportedModeSpeed{suffix}", params.number(f"{mode}Speed"), positive=True)
    old_factor = params.number(f"{mode}SpeedFactor")
    factor = params.number(f"teleportedModeFreespeedFactor{suffix}", old_factor, positive=True)
    if speed > 0 or factor > 0:
        return Teleport(speed, factor, params.number("beelineDistanceFactor", detour, positive=True))
    if mode in WALKS:
        return _teleport(routing, "walk")
    return DEFAULTS[mode]._replace(detour=detour) if mode in DEFAULTS else None


def teleport(
    draft: Draft, network: Network, x: Floats, y: Floats, routing: Params, problems: Problems
) -> None:
    """Fill in the seconds and metres of the legs between the points `x`, `y`. A given route keeps its own."""
    population = draft.population
    time, metres, link = population.leg_seconds, population.leg_metres, population.link
    time[population.mode <= CAR] = metres[population.mode <= CAR] = 0
    metres[~(metres >= 0) | np.isinf(metres)] = nan
    for number, mode in enumerate(population.modes):
        gaps = (population.mode == number) & (np.isnan(time + metres) | ~draft.routed & (number != CAR))
        legs = np.flatnonzero(gaps & (link >= 0) & (np.roll(link, -1) >= 0))
        if len(legs) == 0:
            continue
        if in_degrees(network):
            fix = "Project the network and the plans to a coordinate system in metres."
            problems.fault(f"{draft.path}: {mode} legs need distances, but coordinates are in degrees. {fix}")
        on_network = mode in routing.names("networkModes")
        rule = Teleport(factor=1.0) if on_network else _teleport(routing, mode)
        dx, dy = x[legs + 1] - x[legs], y[legs + 1] - y[legs]
        distance: np.ndarray = np.sqrt(dx * dx + dy * dy) * (rule or Teleport()).detour
        if rule is None:
            seconds = time[legs]
        elif isnan(rule.speed):
            seconds, driven, routes = _free_flow(
                network, mode if on_network else None, link[legs], link[legs + 1]
            )
            for i in np.flatnonzero(~draft.routed[legs] & on_network):  # MATSim may need it, to drive it.
                text = " ".join(network.link_ids[routes.links[routes.first[i] : routes.first[i + 1]]])
                population.kept.route[legs[i]] = pack([("type", "", "links"), ("", "", text)], FIRST_LAYOUTS)
            seconds = np.floor(seconds * rule.factor)
            distance = driven if on_network else np.where(link[legs] == link[legs + 1], 0, distance)
        else:
            seconds = np.floor(distance / rule.speed)
        time[legs] = np.where(draft.routed[legs] & ~np.isnan(time[legs]), time[legs], seconds)
        metres[legs] = np.where(np.isnan(metres[legs]), distance, metres[legs])
        fix = "no link leads there. Check the one-way links and their modes."
        if rule is None:
            params = f'<param name="mode" value="{mode}"/><param name="teleportedModeSpeed" value="4.2"/>'
            lines = f'<parameterset type="teleportedModeParameters">{params}</parameterset>'
            fix = f"it has no speed. Give the routing module:\n    {lines}"
        for leg in legs[~np.isfinite(time[legs])]:
            problems.fault(f"{draft.place(leg)} cannot go by {mode}: {fix}", fix)


def _free_flow(
    network: Network, mode: str | None, start: Indices, end: Indices
) -> tuple[Floats, Floats, Routes]:
    """The seconds, metres and links of the fastest ways over the links of `mode`, or over all links."""
    usable = np.array([mode is None or mode in modes.split(",") for modes in network.modes])
    usable[start] = usable[end] = True
    exact = network.length / network.freespeed
    roads = replace(network, modes=np.where(usable, "car", "").astype(object), banned_turns=())
    routes = fastest_routes(roads, start, end)
    leg = np.repeat(np.arange(len(start)), np.diff(routes.first))
    inner = np.ones(len(leg), dtype=np.bool_)
    found = np.isfinite(routes.seconds)
    inner[routes.first[:-1][found]] = inner[routes.first[1:][found] - 1] = False
    seconds, metres = (
        np.bincount(leg[inner], each[routes.links[inner]], len(start)) for each in (exact, network.length)
    )
    moves = start != end
    time = np.where(found, np.floor(seconds) + exact[end] * moves, np.inf)
    return time, metres + network.length[end] * moves, routes
