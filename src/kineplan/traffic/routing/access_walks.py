"""Walks from an activity to the link on which a vehicle stands, and back.

A trip of one leg over the network becomes walk, leg, walk. Each walk goes between the activity and the
nearest point of the link. An activity that has no coordinates is on its link, and needs none.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Offsets, objects, offsets
from kineplan.traffic.model.attributes import NO_ATTRIBUTES, STRING, Attributes
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.parameters import USUAL_TELEPORTS, Teleport
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.snapping import nearest_links, nearest_points


def bare_legs(legs: Legs, modes: tuple[str, ...]) -> Offsets:
    """Those by one of `modes` that are a whole trip."""
    return np.flatnonzero(legs.by_modes(modes) & (np.diff(legs.first) == 1)[legs.origin])


def access_mode(scenario: Scenario) -> tuple[str, Teleport]:
    """The mode of the walks, and its rule. Where walking is routed on the network, they have their own."""
    walk = scenario.teleport("walk") or USUAL_TELEPORTS["walk"]
    if walk.speed > 0:
        return "walk", walk
    return "non_network_walk", scenario.teleport("non_network_walk") or USUAL_TELEPORTS["walk"]


def on_open_links(scenario: Scenario, legs: Legs, which: Offsets) -> Legs:
    """Move the ends of some unrouted legs off links closed to their mode, to the nearest open one."""
    network = scenario.network
    is_off_link = scenario.population.activity_details.is_off_link
    ends = [legs.start_link.copy(), legs.end_link.copy()]
    for number, mode in enumerate(legs.modes):
        own = which[(legs.mode[which] == number) & legs.filled_in[which]]
        if not (len(own) and network.open_to(mode).any()):
            continue
        x, y = scenario.population.points
        for side, links in enumerate(ends):
            moved = own[(links[own] >= 0) & ~network.open_to(mode)[links[own].clip(0)]]
            moved = moved[is_off_link[legs.origin[moved] + side]]
            activity = legs.origin[moved] + side
            if len(moved):
                links[moved] = nearest_links(network, x[activity], y[activity], mode)[0]
    return replace(legs, start_link=ends[0], end_link=ends[1])


def with_access_walks(scenario: Scenario, legs: Legs, which: Offsets) -> Legs:
    """`legs` with a walk before each of `which`, and one after, where its activities are off its links."""
    link = scenario.population.link
    is_off_link = scenario.population.activity_details.is_off_link
    origin = legs.origin[which]
    before = is_off_link[origin] | (link[origin] != legs.start_link[which])
    after = is_off_link[origin + 1] | (link[origin + 1] != legs.end_link[which])
    walked = before | after
    if not walked.any():
        return legs
    origin, before, after = origin[walked], before[walked], after[walked]
    main = legs.of_trips(origin)
    main = replace(main, stage_kinds=tuple(f"{mode} interaction" for mode in main.modes))
    access, to_stage = _walks(scenario, main, origin, "access")
    egress, from_stage = _walks(scenario, main, origin + 1, "egress")
    parts = [
        replace(access, start_link=link[origin], stage=to_stage),
        replace(main, stage=np.where(after, from_stage, main.stage)),
        replace(egress, end_link=link[origin + 1]),
    ]
    parts = [replace(part, attributes=_with_routing_mode(part, main)) for part in parts]
    # Each part has one leg for each trip. Take them in turn, and let those of one trip share it.
    kept = np.column_stack([before, np.ones_like(before), after])
    rows = (np.arange(len(origin))[:, None] + len(origin) * np.arange(3))[kept]
    in_turn = parts[0].followed_by(parts[1]).followed_by(parts[2]).of_trips(rows)
    return legs.with_trips(origin, replace(in_turn, first=offsets(kept.sum(axis=1))))


def _walks(scenario: Scenario, main: Legs, activity: np.ndarray, side: str) -> tuple[Legs, np.ndarray]:
    """The walks between activities and one end of the `main` legs, and the stage activities at that end."""
    network = scenario.network
    people = scenario.population
    access_type = scenario.trip_rules.access_type
    walk, rule = access_mode(scenario)
    x, y = (each[activity] for each in people.points)
    speed = people.speeds(rule)[people.person[activity]]
    link = main.start_link if side == "access" else main.end_link
    stage = main.stage.copy()
    stage["kind"] = main.mode
    stage["x"], stage["y"] = nearest_points(network, link, x, y)
    stage["duration"] = 0
    metres = rule.detour * np.hypot(stage["x"] - x, stage["y"] - y)
    seconds = np.floor(metres / speed) * (access_type != "walkConstantTimeToLink")
    if "Constant" in access_type:
        seconds += [
            _constant(network, each, f"{side}time_{main.modes[mode]}")
            for each, mode in zip(link, main.mode, strict=True)
        ]
    walks = Legs.of(
        first=np.arange(len(link) + 1),
        start_link=link,
        end_link=link,
        mode=np.ones(len(link)),
        seconds=seconds,
        metres=metres,
        modes=("car", walk),
        stage_kinds=main.stage_kinds,
    )
    return walks, stage


def _constant(network: Network, link: int, name: str) -> float:
    text = network.attributes.links.get(network.link_ids[link], NO_ATTRIBUTES).get(name)
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f"The config's accessEgressType needs seconds in the attribute {name} of link "
            f"{network.link_ids[link]!r}, which has {text!r}. Give a number."
        ) from None


def _with_routing_mode(part: Legs, main: Legs) -> np.ndarray:
    """Today's MATSim refuses a trip of several legs unless each names the trip's mode."""

    @cache
    def named(attributes: Attributes, mode: str) -> Attributes:
        return attributes.with_value("routingMode", mode, STRING)

    modes = (
        own.get("routingMode") or main.modes[mode]
        for own, mode in zip(main.attributes, main.mode, strict=True)
    )
    return objects(map(named, part.attributes, modes))
