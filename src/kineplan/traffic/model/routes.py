"""Whether a car can drive a route: over open links, each joined to the next, with no banned turn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.base.arrays import Flags, Indices, Offsets, offsets
from kineplan.traffic.base.frozen import frozen, once_each
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.plans import Legs

NO_FAULT, UNKNOWN_LINK, WRONG_ENDS, CLOSED_LINK, GAP, BANNED_TURN = range(6)


class RouteFaults(NamedTuple):
    """By leg, the first fault of its route."""

    kind: Indices
    at: Offsets
    """Its position in `route_links`."""


class _Roads(NamedTuple):
    from_node: Indices
    to_node: Indices
    car: Flags
    bans_first: Offsets
    """The banned sequences that begin on link l are those from bans_first[l] up to bans_first[l + 1]."""
    ban_first: Offsets
    ban_links: Indices


def route_faults(network: Network, legs: Legs) -> RouteFaults:
    faults = RouteFaults(np.zeros(len(legs), np.int32), np.zeros(len(legs), np.int64))
    _find_faults(_roads(network), legs.route_first, legs.route_links, legs.start_link, legs.end_link, faults)
    return faults


def can_drive(network: Network, route: Sequence[int] | Indices) -> bool:
    """Whether a car may drive these links in turn."""
    links = frozen(np.array(route, np.int32))
    faults = RouteFaults(np.zeros(1, np.int32), np.zeros(1, np.int64))
    _find_faults(_roads(network), frozen(np.array([0, len(links)])), links, links[:1], links[-1:], faults)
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
        return f"a route over link {link!r}, closed to cars"
    if kind == GAP:
        return f"a route that jumps from link {link!r} to {ids[legs.route_links[faults.at[leg] + 1]]!r}"
    return f"a route with a banned turn after link {link!r}"


@once_each
def _roads(network: Network) -> _Roads:
    bans = sorted(network.banned_turns)
    first_links = np.array([ban[0] for ban in bans], np.int64)
    return _Roads(
        from_node=network.from_node,
        to_node=network.to_node,
        car=network.car,
        bans_first=np.searchsorted(first_links, np.arange(len(network.link_ids) + 1)),
        ban_first=offsets(np.array([len(ban) for ban in bans])),
        ban_links=np.array([link for ban in bans for link in ban], np.int32),
    )


@lean_kernel
def _find_faults(
    roads: _Roads, first: Offsets, links: Indices, start_link: Indices, end_link: Indices, faults: RouteFaults
) -> None:
    for leg in range(len(start_link)):
        route = links[first[leg] : first[leg + 1]]
        if len(route):
            kind, step = _first_fault(roads, route, start_link[leg], end_link[leg])
            faults.kind[leg] = kind
            faults.at[leg] = first[leg] + step


@inline
def _first_fault(roads: _Roads, route: Indices, start_link: int, end_link: int) -> tuple[int, int]:
    for step in range(len(route)):
        if not 0 <= route[step] < len(roads.car):
            return UNKNOWN_LINK, step
    if route[0] != start_link or route[-1] != end_link:
        return WRONG_ENDS, 0
    for step in range(len(route)):
        link = route[step]
        if not roads.car[link]:
            return CLOSED_LINK, step
        if step + 1 < len(route) and roads.to_node[link] != roads.from_node[route[step + 1]]:
            return GAP, step
        if len(roads.ban_links) and _begins_with_ban(roads, route[step:]):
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
