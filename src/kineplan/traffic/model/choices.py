"""Who may choose what: times and modes by subpopulation, the modes on offer, and where vehicles stand."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Flags, Indices, Objects, objects
from kineplan.traffic.base.frozen import once_each
from kineplan.traffic.model.own_vehicles import NO_VEHICLE, own_vehicles
from kineplan.traffic.model.parameters import WALKS
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.replanning import Strategy
from kineplan.traffic.model.scenario import Scenario


class ModeRules(NamedTuple):
    modes: tuple[str, ...]
    """Those to choose among."""
    chain_based: tuple[str, ...]
    """Those of them whose vehicle must be fetched from where it was left."""
    available: Flags
    """By person and position in `modes`."""


def may_move_times(scenario: Scenario) -> Flags:
    """By person. A subpopulation whose strategies leave times alone, while another's do not, keeps them."""
    return _may(scenario, lambda strategy: strategy.moves_times)


def may_change_modes(scenario: Scenario) -> Flags:
    """The same for modes."""
    return _may(scenario, lambda strategy: strategy.changes_modes)


def _may(scenario: Scenario, does_it: Callable[[Strategy], bool]) -> Flags:
    people = scenario.population
    replanning = scenario.replanning
    by_group = [any(map(does_it, replanning.of_subpopulation(group))) for group in people.groups]
    allowed = np.array(by_group)[people.group]
    return allowed if allowed.any() else ~allowed


def mode_rules(scenario: Scenario) -> ModeRules:
    """The config's rules of mode choice, for just the modes that the scenario can route and score."""
    choice = scenario.replanning.choice
    return rules_for(scenario, choice.modes, choice.considers_car)


def rules_for(scenario: Scenario, modes: tuple[str, ...], considers_car: bool) -> ModeRules:
    """The rules for a choice among `modes`. One is available to whoever has a vehicle and a score for it."""
    people = scenario.population
    columns = {}
    for mode in filter(lambda mode: can_route(scenario, mode), modes):
        available = np.array([each.of_mode(mode) is not None for each in scenario.scoring])[people.group]
        if available.any():
            columns[mode] = available
    for mode in columns.keys() & scenario.settings.main_modes:
        columns[mode] &= own_vehicles(scenario, mode).kind != NO_VEHICLE
    if considers_car and "car" in columns:
        columns["car"] &= [
            each.get("carAvail") != "never" and each.get("hasLicense") != "no"
            for each in people.person_details.attributes
        ]
    chain_based = tuple(mode for mode in columns if mode in scenario.replanning.subtours.chain_based)
    available = np.array([*columns.values()], np.bool_).reshape(-1, len(people))
    return ModeRules(tuple(columns), chain_based, np.ascontiguousarray(available.T))


def can_route(scenario: Scenario, mode: str) -> bool:
    rule = scenario.teleport(mode)
    if mode in scenario.settings.main_modes or (rule and rule.on_network):
        return bool(scenario.network.open_to(mode).any())
    return rule is not None or goes_by_timetable(scenario, mode)


def goes_by_timetable(scenario: Scenario, mode: str) -> bool:
    return scenario.timetable is not None and mode in scenario.settings.transit_modes


def trip_modes(scenario: Scenario, legs: Legs) -> Objects:
    """Each trip's mode as mode choice sees it, by the activity that it leaves; "" where no trip does.

    That is the `routingMode` of its legs. Without one, it is "pt" for a trip with a ride or a transit walk,
    and otherwise the mode of the first leg that is no walk.
    """
    transit_modes = scenario.settings.transit_modes
    transit = scenario.settings.main_transit_mode
    names = [transit if mode in ("transit_walk", *transit_modes) else mode for mode in legs.modes]
    rank = [0 if name == transit else 2 if name in ("walk", *WALKS) else 1 for name in names]
    trips = np.flatnonzero(np.diff(legs.first))
    main = np.lexsort([np.array(rank)[legs.mode], legs.origin])[legs.first[trips]]
    modes = objects("", len(legs.first) - 1)
    modes[trips] = objects("walk" if name in WALKS else name for name in names)[legs.mode[main]]
    attributes = legs.attributes[main].tolist()
    named = {each: each.get("routingMode") for each in set(attributes)}
    if any(named.values()):
        modes[trips] = [named[each] or mode for each, mode in zip(attributes, modes[trips], strict=True)]
    return modes


@once_each
def places(scenario: Scenario) -> Indices:
    """By activity, a number that two of one person share if a subtour can lead from one to the other.

    They are at one place if they name the same facility or, naming none, are on the same link. Where the
    config sets a `coordDistance`, they are at one place if they are no farther apart. The number is that of
    the person's first activity there.
    """
    people = scenario.population
    metres = scenario.replanning.subtours.same_place_metres
    facility = people.activity_details.facility
    has_point = people.activity_details.has_coordinates | (facility != "")
    place = np.arange(len(people.person), dtype=np.int32)
    position = place - people.first[people.person]
    later = np.flatnonzero(position)
    for step in range(position.max(initial=0)):
        later = later[position[later] > step]
        earlier = later - position[later] + step
        same = facility[later] == facility[earlier]
        same &= (facility[later] != "") | (people.link[later] == people.link[earlier])
        if metres > 0:
            apart = np.hypot(people.x[later] - people.x[earlier], people.y[later] - people.y[earlier])
            same = np.where(has_point[later] & has_point[earlier], apart <= metres, same)
        place[later[same]] = place[earlier[same]]
        later = later[~same]
    return place
