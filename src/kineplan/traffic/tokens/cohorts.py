"""Cohorts, their trips, and the routes among which each trip chooses.

A kinetic model counts people and does not tell them apart. So it needs cohorts: persons with the same
activities at the same links, the same modes and the same scoring. Only their times and routes may differ.

A trip's routes are the commonest given ones, and via-link alternatives: for each link, the fastest route that
passes through it, if that is neither a long detour nor much like a route already chosen.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from kineplan.errors import InputError, TooLargeError
from kineplan.traffic.model.checks import checked_plans
from kineplan.traffic.model.routes import can_drive
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.routing.many_routes import fastest_routes

MAX_TRIPS = 40
"""The most different trips that a token network has."""
MAX_SEARCHES = 200_000
"""The limit on trips × links, since a route is sought through each link for each trip."""
DETOUR = 1.25
"""A route takes at most this many times as long as the fastest."""
LEAST_NEW = 0.2
"""A further route must spend more than this share of its time on links that no other route has."""

Route = tuple[int, ...]
"""Link numbers, in order."""


@dataclass(frozen=True, eq=False)
class Trip:
    """One trip of a cohort."""

    origins: np.ndarray
    """For each member, the activity that is left."""
    legs: np.ndarray
    """For each member, the car leg; empty if there is none."""
    routes: list[Route]
    due: float
    """The latest start of the activity that is reached."""
    waiting: str
    """The species of those who have yet to leave."""
    under_way: list[str] = field(default_factory=list)
    """The species of those who are on the trip."""
    arrived: list[str] = field(default_factory=list)
    """The species of those who have finished it."""
    departures: list[int] = field(default_factory=list)
    """The reaction that starts each route."""


def find_cohorts(scenario: Scenario) -> list[np.ndarray]:
    """For each cohort of `scenario`, the first activity of each of its members."""
    people = scenario.population
    legs = checked_plans(scenario).legs
    members = defaultdict(list)
    trips = 0
    limit = min(MAX_TRIPS, MAX_SEARCHES // len(scenario.network.link_ids))
    for person, (first, end) in enumerate(pairwise(people.first)):
        own_legs = slice(legs.first[first], legs.first[end])
        day = people.kind[first:end], people.link[first:end], legs.mode[own_legs], legs.end_link[own_legs]
        key = (
            people.group[person],
            np.diff(legs.first[first : end + 1]).tobytes(),
            *map(np.ndarray.tobytes, day),
        )
        if end - first > 1:
            if key not in members:
                trips += end - first - 1
            members[key].append(first)
        if trips > limit:
            raise TooLargeError(
                f"{scenario.name} has too many different trips for a token network: over {limit}."
            )
    if not members:
        raise InputError(f"Nobody in {scenario.name} travels.")
    return [np.array(firsts) for firsts in members.values()]


def choose_routes(scenario: Scenario, given: list[Route], most: int) -> list[Route]:
    """The routes of one trip.

    Args:
        scenario: Whose network is searched.
        given: The route of each member. All have the same first and last link.
        most: The limit on their number.
    """
    network = scenario.network
    chosen = [route for route, _ in Counter(given).most_common(max(1, most // 2))]
    if len(chosen[0]) < 2:
        return chosen
    via = np.flatnonzero(network.car & (network.capacity > 0)).astype(np.int32)
    seconds = network.free_seconds
    to_via = fastest_routes(network, np.full_like(via, chosen[0][0]), via)
    from_via = fastest_routes(network, via, np.full_like(via, chosen[0][-1]))
    total = to_via.seconds + from_via.seconds
    used = {link for route in chosen for link in route}
    short_enough = (total <= DETOUR * total.min()).sum()
    for i in np.argsort(total, kind="stable")[:short_enough]:
        route = (
            *to_via.links[to_via.first[i] : to_via.first[i + 1]],
            *from_via.links[from_via.first[i] + 1 : from_via.first[i + 1]],
        )
        new = seconds[[link for link in route if link not in used]].sum() > LEAST_NEW * total[i]
        if len(chosen) < most and new and len(set(route)) == len(route) and can_drive(network, route):
            chosen.append(route)
            used.update(route)
    return sorted(tuple(map(int, route)) for route in chosen)
