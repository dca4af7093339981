"""The paper's baseline: everyone keeps her departure and drives as if the roads were empty."""

from typing import Literal

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.graph import road_graph, with_seconds
from kineplan.traffic.ledger import empty_ledger
from kineplan.traffic.planning.rounds import with_routes
from kineplan.traffic.routing import Taste, cheapest_routes, fastest_routes
from kineplan.traffic.scenario import CAR, Plans, Scenario

MOST_DRAWS = 2048
TIE_SECONDS = 0.02
"""Ties are broken at random by making each link up to this much slower."""


def empty_road_plans(scenario: Scenario, *, ties: Literal["same", "random"] = "same", seed: int = 0) -> Plans:
    """The given times with the fastest routes. Of equally fast ones, all take the same or each takes any."""
    if ties not in ("same", "random"):
        raise InputError(f'ties must be "same" or "random", not {ties!r}.')
    network, link = scenario.network, scenario.population.link
    legs = np.flatnonzero(scenario.population.mode == CAR)
    if ties == "same" or not len(legs):
        found = [fastest_routes(network, link[legs], link[legs + 1], threads=1)]
    else:
        random, ledger, found = np.random.default_rng(seed), empty_ledger(network), []
        legs, free = random.permutation(legs), network.length / network.freespeed
        for some in np.array_split(legs, min(len(legs), MOST_DRAWS)):
            graph = with_seconds(road_graph(network), free + random.uniform(0, TIE_SECONDS, len(free)))
            trips = np.stack([link[some], link[some + 1], 0 * some], axis=1)
            found.append(cheapest_routes(graph, ledger, Taste(), trips, threads=1))
    lengths = np.concatenate([np.diff(routes.first) for routes in found])
    links = np.concatenate([routes.links for routes in found])
    # A given route over a link without capacity may be the only one.
    return with_routes(scenario.plans, legs[lengths > 0], lengths[lengths > 0], links)
