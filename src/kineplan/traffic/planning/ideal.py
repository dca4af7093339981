"""The empty-road bound: each person's best day alone on the roads, with no tolls or incidents."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.parallel import Workers
from kineplan.traffic.planning.rounds import Planner
from kineplan.traffic.planning.world import Freedom, Terms
from kineplan.traffic.scenario import Floats, LinkWindows, Plans, Scenario
from kineplan.traffic.scoring import Times, along_routes, score_persons

REACHES = 6 * 3600 / 2.6 ** np.arange(10)
"""Departures are found by a search that closes in from hours to seconds."""
PERSONS_PER_BATCH = 20_000


class Ideal(NamedTuple):
    plans: Plans
    times: Times
    score: Floats


def ideal_day(scenario: Scenario, freedom: Freedom, workers: Workers) -> Ideal:
    empty = replace(scenario, capacity_factors=LinkWindows(), tolls=LinkWindows())
    planner, people = Planner(empty, freedom, workers), scenario.population
    everyone, batches = np.arange(len(people), dtype=np.int32), 1 + len(people) // PERSONS_PER_BATCH
    planner.start(scenario.plans, _blank_times(scenario, freedom), room=False)
    routed = planner.draw(everyone, Terms(reach=0.0), batches, book=False)

    # On empty roads a drive takes the same time at any hour, just as a teleported leg does.
    seconds = people.leg_seconds + along_routes(routed, scenario.network.free_seconds)
    plans = planner.world.plans._replace(route_first=np.zeros_like(routed.route_first))
    planner.world = planner.world._replace(
        rules=planner.world.rules._replace(leg_seconds=seconds), plans=plans
    )
    for reach in REACHES:
        plans = planner.draw(everyone, Terms(reach=reach, candidates=7, greed=0.0), batches, book=False)
    plans, times = plans._replace(route_first=routed.route_first), planner.world.times
    return Ideal(plans, times, score_persons(scenario, plans, times))


def _blank_times(scenario: Scenario, freedom: Freedom) -> Times:
    """Zero for the times that a draw fills in, and NaN for those that never come."""
    people = scenario.population
    act, last = np.arange(len(people.kind)), freedom.last[people.person]
    arrives = (act <= last) & (act > people.first[people.person])
    return Times(np.where(arrives, 0.0, np.nan), np.where(act < last, 0.0, np.nan))
