"""Whether a route can be driven: over joined links that are open to its mode, with no banned turn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.base.arrays import Flags, Indices, Offsets, offsets
from kineplan.traffic.base.frozen import frozen, once_each
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.plans import CAR, Legs

NO_FAULT, UNKNOWN_LINK, WRONG_ENDS, CLOSED_LINK, GAP, BANNED_TURN = range(6)


class RouteFaults(NamedTuple):
    """By leg, the first fault of its route."""

    kind: Indices
    at: Offsets
    """Its position in `route_links`."""


class _Roads(NamedTuple):
    from_node: Indices
    to_node: Indices
    bans_first: Offsets
    """The banned sequences that begin on link l are those from bans_first[l] up to bans_first[l + 1]."""
    ban_first: Offsets
    ban_links: Indices


class _Routes(NamedTuple):
    first: Offsets
    links: Indices
    mode: Indices
    start_link: Indices
    end_link: Indices


def route_faults(network: Network, legs: Legs) -> RouteFaults:
    faults = RouteFaults(np.zeros(len(legs), np.int32), np.zeros(len(legs), np.int64))
    is_open = np.array([network.open_to(mode) for mode in legs.modes])
    routes = _Routes(legs.route_first, legs.route_links, legs.mode, legs.start_link, legs.end_link)
    _find_faults(_roads(network), frozen(is_open), routes, faults)
    return faults


def can_drive(network: Network, route: Sequence[int] | Indices) -> bool:
    """Whether a car may drive these links in turn."""
    links = frozen(np.array(route, np.int32))
    faults = RouteFaults(np.zeros(1, np.int32), np.zeros(1, np.int64))
    routes = _Routes(np.array([0, len(links)]), links, np.array([CAR], np.int32), links[:1], links[-1:])
    _find_faults(_roads(network), network.car[np.newaxis], frozen(routes), faults)
    return bool(faults.kind[0] == NO_FAULT)


def describe_fault(network: Network, legs: Legs, faults: RouteFaults, leg: int) -> str:
    """What is wrong with a leg's route, to follow the word "has"."""
    ids = network.link_ids
    kind = faults.kind[leg]
    if kind == UNKNOWN_LINK:
        return "a route over a link that is not in the network"
    link = ids[legs.route_links[faults.at[leg]]]
    if kind == WRONG_ENDS:
        route = ids[legs.route(leg)]
        places = f"{ids[legs.start_link[leg]]!r} and {ids[legs.end_link[leg]]!r}"
        return f"a route from link {route[0]!r} to {route[-1]!r}, but activities on {places}"
    if kind == CLOSED_LINK:
        return f"a route over link {link!r}, closed to {closed_to(legs, leg)}"
    if kind == GAP:
        return f"a route that jumps from link {link!r} to {ids[legs.route_links[faults.at[leg] + 1]]!r}"
    return f"a route with a banned turn after link {link!r}"


def closed_to(legs: Legs, leg: int) -> str:
    """A leg's mode, to follow the words "closed to"."""
    return "cars" if legs.mode[leg] == CAR else f"the mode {legs.modes[legs.mode[leg]]!r}"


@once_each
def _roads(network: Network) -> _Roads:
    bans = sorted(network.banned_turns)
    first_links = np.array([ban[0] for ban in bans], np.int64)
    return _Roads(
        from_node=network.from_node,
        to_node=network.to_node,
        bans_first=np.searchsorted(first_links, np.arange(len(network.link_ids) + 1)),
        ban_first=offsets(np.array([len(ban) for ban in bans])),
        ban_links=np.array([link for ban in bans for link in ban], np.int32),
    )


@lean_kernel
def _find_faults(roads: _Roads, is_open: Flags, routes: _Routes, faults: RouteFaults) -> None:
    """`is_open` is by mode and link."""
    for leg in range(len(routes.mode)):
        if routes.first[leg] < routes.first[leg + 1]:
            kind, step = _first_fault(roads, is_open[routes.mode[leg]], routes, leg)
            faults.kind[leg] = kind
            faults.at[leg] = routes.first[leg] + step


@inline
def _first_fault(roads: _Roads, is_open: Flags, routes: _Routes, leg: int) -> tuple[int, int]:
    route = routes.links[routes.first[leg] : routes.first[leg + 1]]
    for step in range(len(route)):
        if not 0 <= route[step] < len(is_open):
            return UNKNOWN_LINK, step
    if route[0] != routes.start_link[leg] or route[-1] != routes.end_link[leg]:
        return WRONG_ENDS, 0
    for step in range(len(route)):
        link = route[step]
        if not is_open[link]:
            return CLOSED_LINK, step
        if step + 1 < len(route) and roads.to_node[link] != roads.from_node[route[step + 1]]:
            return GAP, step
        if len(roads.ban_links) and routes.mode[leg] == CAR and _begins_with_ban(roads, route[step:]):
            return BANNED_TURN, step
    return NO_FAULT, 0


@inline
def _begins_with_ban(roads: _Roads, route: Indices) -> bool:
    for number in range(roads.bans_first[route[0]], roads.bans_first[route[0] + 1]):
        ban = roads.ban_links[roads.ban_first[number] : roads.ban_first[number + 1]]
        step = 0
        while step < min(len(ban), len(route)) and ban[step] == route[step]:
            step += 1
        if step == len(ban):
            return True
    return False
