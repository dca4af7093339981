"""Teleported legs: their speeds in the routing module, and the times that they lack."""

from dataclasses import replace

import numpy as np

from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.formats.crs import in_degrees
from kineplan.traffic.formats.matsim.config import Params
from kineplan.traffic.formats.matsim.steps import Points, Steps
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.model.parameters import USUAL_TELEPORTS, WALKS, Teleport
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.population import Population
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.routing.filling import with_teleports


def read_teleports(routing: Params, modes: tuple[str, ...]) -> dict[str, Teleport]:
    """The rule of each of `modes` that has one, and those of the walks that trips may gain."""
    rules = {mode: _teleport(routing, mode) for mode in (*modes, "walk", "non_network_walk") if mode != "car"}
    return {mode: rule for mode, rule in rules.items() if rule}


def offered_teleports(routing: Params, modes: tuple[str, ...]) -> dict[str, Teleport]:
    """The rules of the `modes` that MATSim can route. For it, one parameter set ends all the defaults."""
    named = {each.text("mode") for each in routing.each("teleportedModeParameters")}
    routed = named | routing.names("networkModes")
    return read_teleports(routing, tuple(mode for mode in modes if mode in routed or not named))


def _teleport(routing: Params, mode: str) -> Teleport | None:
    if mode in routing.names("networkModes"):
        return Teleport(factor=1.0, on_network=True)
    detour = routing.number("beelineDistanceFactor", 1.3, positive=True)
    sets = [each for each in routing.each("teleportedModeParameters") if each.text("mode") == mode]
    params = sets[-1] if sets else routing
    suffix = "" if sets else f"_{mode}"
    speed = params.number(f"teleportedModeSpeed{suffix}", params.number(f"{mode}Speed"), positive=True)
    old_factor = params.number(f"{mode}SpeedFactor")
    factor = params.number(f"teleportedModeFreespeedFactor{suffix}", old_factor, positive=True)
    if speed > 0 or factor > 0:
        detour = params.number("beelineDistanceFactor", detour, positive=True)
        return Teleport(speed, factor, detour, speed_attribute=params.text("personSpeedAttribute"))
    if mode in WALKS:
        walk = _teleport(routing, "walk")
        return walk if walk and walk.speed > 0 else USUAL_TELEPORTS["walk"]
    return USUAL_TELEPORTS[mode]._replace(detour=detour) if mode in USUAL_TELEPORTS else None


def person_speeds(people: Population, rule: Teleport, problems: Problems) -> Floats:
    """`people.speeds`, with a fault for each who has a wrong one."""
    speeds = people.speeds(rule)
    if name := rule.speed_attribute:
        texts = [attributes.get(name) for attributes in people.person_details.attributes]
        problems.each(
            np.isnan(speeds) & np.array([bool(text) for text in texts]),
            lambda i: f"Person {people.ids[i]!r} has the {name} {texts[i]!r}. Give metres a second.",
            name,
        )
    return speeds


def teleported(
    scenario: Scenario,
    legs: Legs,
    steps: Steps,
    points: Points,
    problems: Problems,
    threads: int | None,
) -> Legs:
    """`legs` with the seconds and metres of every teleported one. A given route keeps its own."""
    network = scenario.network
    rules = scenario.teleports
    lacking = np.isnan(legs.seconds + legs.metres) | legs.filled_in
    lacking &= (legs.start_link >= 0) & (legs.end_link >= 0) & ~legs.by_modes(scenario.settings.main_modes)
    for number, mode in enumerate(legs.modes[1:], 1):
        which = np.flatnonzero(lacking & (legs.mode == number))
        if not len(which):
            continue
        if in_degrees(network):
            fix = "Project the network and the plans to a coordinate system in metres."
            problems.fault(f"{steps.path}: {mode} legs need distances, but coordinates are in degrees. {fix}")
        start = steps.legs[which]
        east = points.x[start + 1] - points.x[start]
        north = points.y[start + 1] - points.y[start]
        beelines = np.sqrt(east * east + north * north)
        if mode in rules:
            speeds = person_speeds(scenario.population, rules[mode], problems)[steps.person[start]]
            legs = with_teleports(network, legs, which, beelines, rules[mode], speeds=speeds, threads=threads)
            fix = "no link leads there. Check the one-way links and their modes."
        else:
            metres = legs.metres.copy()
            metres[which] = np.where(np.isnan(metres[which]), beelines * Teleport().detour, metres[which])
            legs = replace(legs, metres=metres)
            params = f'<param name="mode" value="{mode}"/><param name="teleportedModeSpeed" value="4.2"/>'
            lines = f'<parameterset type="teleportedModeParameters">{params}</parameterset>'
            fix = f"it has no speed. Give the routing module:\n    {lines}"
        for leg in which[~np.isfinite(legs.seconds[which])]:
            problems.fault(f"{steps.leg_place(leg)} cannot go by {mode}: {fix}", fix)
    return legs
