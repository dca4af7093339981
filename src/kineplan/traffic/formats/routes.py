"""Car routes: given ones are checked, and missing ones become the fastest on the empty road."""

import numpy as np

from kineplan.traffic.formats.kept import runs
from kineplan.traffic.formats.network import Place
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.routing import fastest_routes
from kineplan.traffic.scenario import CAR, Network, Plans, Population

_BLOCK = 1 << 16
_REMOVE = "Correct the route, or remove it to get the fastest."


def routed(network: Network, population: Population, plans: Plans, place: Place, problems: Problems) -> Plans:
    """`plans` with a route for every car leg. Legs at a link below 0, a fault already, are passed over."""
    link, ids, sizes = population.link, network.link_ids, np.diff(plans.route_first)
    goal = np.roll(link, -1)
    drives = (population.mode == CAR) & (link >= 0) & (goal >= 0)
    closed = drives & ~(network.car[link.clip(0)] & network.car[goal.clip(0)])
    problems.each(
        closed,
        lambda i: (
            f"{place(i)} drives from link {ids[link[i]]!r} to {ids[goal[i]]!r}, but "
            f"{ids[goal[i] if network.car[link[i]] else link[i]]!r} is closed to cars. Use an open link."
        ),
    )
    drives &= ~closed
    for start in range(0, len(link), _BLOCK):
        legs = start + np.flatnonzero((drives & (sizes > 0))[start : start + _BLOCK])
        if len(legs):
            _check(network, population, plans, legs, place, problems)
    missing = np.flatnonzero(drives & (sizes == 0))
    if len(missing) == 0:
        return plans
    routes = fastest_routes(network, link[missing], goal[missing])
    problems.each(
        np.isinf(routes.seconds),
        lambda i: (
            f"{place(missing[i])} cannot drive from link {ids[link[missing[i]]]!r} to "
            f"{ids[goal[missing[i]]]!r}: no road leads there. Check one-way links, modes and banned turns."
        ),
    )
    is_new = sizes == 0
    sizes[missing] = np.diff(routes.first)
    links = routes.links
    if len(plans.route_links):
        new = np.repeat(is_new, sizes)
        links = np.empty(len(new), dtype=np.int32)
        links[new], links[~new] = routes.links, plans.route_links
    return plans._replace(route_first=np.concatenate([[0], np.cumsum(sizes)]), route_links=links)


def _check(
    network: Network, population: Population, plans: Plans, legs: np.ndarray, place: Place, problems: Problems
) -> None:
    ids, (first, positions) = network.link_ids, runs(plans.route_first, legs)
    links, leg = plans.route_links[positions], np.repeat(legs, np.diff(first))
    start, end = population.link[legs], population.link[legs + 1]
    head, tail = links[first[:-1]], links[first[1:] - 1]
    problems.each(
        (head != start) | (tail != end),
        lambda i: (
            f"{place(legs[i])} has a route from link {ids[head[i]]!r} to {ids[tail[i]]!r}, "
            f"but activities on {ids[start[i]]!r} and {ids[end[i]]!r}. {_REMOVE}"
        ),
        "route ends",
    )
    problems.each(
        ~network.car[links],
        lambda i: f"{place(leg[i])} has a route over link {ids[links[i]]!r}, closed to cars. {_REMOVE}",
        "route modes",
    )
    problems.each(
        (network.to_node[links[:-1]] != network.from_node[links[1:]]) & (leg[:-1] == leg[1:]),
        lambda i: (
            f"{place(leg[i])} has a route that jumps from link {ids[links[i]]!r} "
            f"to {ids[links[i + 1]]!r}. {_REMOVE}"
        ),
        "route gaps",
    )
    if network.banned_turns:
        bans, turn = set(network.banned_turns), len(ids) * links[:-1].astype(np.int64) + links[1:]
        banned, lengths = np.zeros(len(links), dtype=np.bool_), {len(ban) for ban in bans}
        for i in np.flatnonzero(np.isin(turn, [len(ids) * ban[0] + ban[1] for ban in bans])):
            banned[i] = any(tuple(links[i : i + n][leg[i : i + n] == leg[i]]) in bans for n in lengths)
        problems.each(
            banned,
            lambda i: (
                f"{place(leg[i])} has a route with a banned turn after link {ids[links[i]]!r}. {_REMOVE}"
            ),
            "route turns",
        )
