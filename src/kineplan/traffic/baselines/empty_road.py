"""The paper's baseline: everyone keeps her departure and drives as if the roads were empty.

Where several routes are equally fast, it matters much whether all drivers take the same one. To spread them,
the legs are routed in groups, each on link times with its own tiny random noise.
"""

from typing import Literal

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.model.checks import checked_plans
from kineplan.traffic.model.plans import CAR, Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.routing.graph import road_graph, with_seconds
from kineplan.traffic.routing.ledger import free_flow_ledger
from kineplan.traffic.routing.many_routes import cheapest_routes, fastest_routes
from kineplan.traffic.routing.search import CostWeights

MOST_DRAWS = 2048
"""The most groups of legs that get their own noise."""
TIE_SECONDS = 0.02
"""Ties are broken at random by making each link up to this much slower."""


def empty_road_plans(scenario: Scenario, *, ties: Literal["same", "random"] = "same", seed: int = 0) -> Plans:
    """The given times with the fastest routes for cars. Other modes keep theirs.

    Args:
        scenario: Whose times are kept.
        ties: Of equally fast routes, all take the "same", or each takes one at "random".
        seed: For random ties.
    """
    if ties not in ("same", "random"):
        raise InputError(f'ties must be "same" or "random", not {ties!r}.')
    network = scenario.network
    table = checked_plans(scenario).legs
    legs = np.flatnonzero(table.mode == CAR)
    if ties == "same" or not len(legs):
        found = [fastest_routes(network, table.start_link[legs], table.end_link[legs], threads=1)]
    else:
        random = np.random.default_rng(seed)
        ledger = free_flow_ledger(network)
        found = []
        legs = random.permutation(legs)
        free_flow_seconds = network.length / network.freespeed
        for group in np.array_split(legs, min(len(legs), MOST_DRAWS)):
            graph = with_seconds(
                road_graph(network),
                free_flow_seconds + random.uniform(0, TIE_SECONDS, len(free_flow_seconds)),
            )
            trips = np.stack([table.start_link[group], table.end_link[group], np.zeros_like(group)], axis=1)
            found.append(cheapest_routes(graph, ledger, CostWeights(), trips, threads=1))
    lengths = np.concatenate([np.diff(routes.first) for routes in found])
    links = np.concatenate([routes.links for routes in found])
    # A given route over a link without capacity may be the only one.
    return scenario.plans.with_routes(legs[lengths > 0], lengths[lengths > 0], links)
