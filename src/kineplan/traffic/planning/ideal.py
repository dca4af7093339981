"""The empty-road bound: each person's best day if she had the roads to herself."""

from typing import NamedTuple

import numpy as np

from kineplan.traffic.planning.rounds import Planner
from kineplan.traffic.planning.world import Terms
from kineplan.traffic.scenario import Floats, Plans
from kineplan.traffic.scoring import Times, score_persons

REACHES = 6 * 3600 / 2.6 ** np.arange(10)
"""Departures are found by a search that closes in from hours to seconds."""
PERSONS_PER_BATCH = 20_000


class Ideal(NamedTuple):
    plans: Plans
    times: Times
    score: Floats


def ideal_day(planner: Planner) -> Ideal:
    scenario = planner.scenario
    everyone = np.arange(len(scenario.population), dtype=np.int32)
    batches = 1 + len(everyone) // PERSONS_PER_BATCH
    planner.start(scenario.plans, _blank_times(planner))
    plans = planner.draw(everyone, Terms(reach=0.0), batches, book=False)
    for reach in REACHES:
        plans = planner.draw(everyone, Terms(reach=reach, candidates=7, greed=0.0), batches, book=False)
    times = Times(*(each.copy() for each in planner.world.times))
    return Ideal(plans, times, score_persons(scenario, plans, times))


def _blank_times(planner: Planner) -> Times:
    """Zero for the times that a draw fills in, and NaN for those that never come."""
    people = planner.scenario.population
    act, last = np.arange(len(people.kind)), planner.world.freedom.last[people.person]
    arrives = (act <= last) & (act > people.first[people.person])
    return Times(np.where(arrives, 0.0, np.nan), np.where(act < last, 0.0, np.nan))
