"""The empty-road bound: each person's best day alone on the roads, with no tolls or incidents."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.parallel import Workers
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.model.drive_times import free_leg_seconds
from kineplan.traffic.model.link_changes import LinkChanges
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.times import Times
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.planning.choice.bounds import Bounds
from kineplan.traffic.planning.choice.context import DrawSettings
from kineplan.traffic.planning.choice.planner import Planner
from kineplan.traffic.scoring.utility import score_persons

WINDOWS = 6 * 3600 / 2.6 ** np.arange(10)
"""Departures are found by a search that closes in from hours to seconds."""
PERSONS_PER_BATCH = 20_000


class EmptyRoadDay(NamedTuple):
    times: Times
    score: Floats


def empty_road_day(scenario: Scenario, bounds: Bounds, workers: Workers) -> tuple[Plans, EmptyRoadDay]:
    """Each person's best plan on empty roads, and the day that it would give her."""
    empty = replace(
        scenario, capacity_factors=LinkWindows(), tolls=LinkWindows(), speed_changes=LinkChanges()
    )
    everyone = np.arange(len(scenario.population), dtype=np.int32)
    batches = 1 + len(everyone) // PERSONS_PER_BATCH
    planner = Planner(empty, bounds, workers)
    planner.start(scenario.plans, _blank_times(scenario, bounds))
    legs = planner.draw(everyone, DrawSettings(window=0.0), batches, book=False).legs

    # On empty roads a drive takes the same time at any hour, just as a teleported leg does.
    seconds = legs.seconds + free_leg_seconds(scenario, legs)
    teleported = replace(
        legs, seconds=seconds, route_first=0 * legs.route_first, route_links=legs.route_links[:0]
    )
    planner.start(replace(scenario.plans, legs=teleported), planner.context.times)
    for window in WINDOWS:
        plans = planner.draw(
            everyone, DrawSettings(window=window, candidates=7, reroute=False), batches, book=False
        )
    times = frozen(planner.context.times)
    return replace(plans, legs=legs), EmptyRoadDay(times, score_persons(scenario, legs, times))


def _blank_times(scenario: Scenario, bounds: Bounds) -> Times:
    """Zero for the times that a draw fills in, and NaN for those that never come."""
    people = scenario.population
    activity = np.arange(len(people.kind))
    last = bounds.last[people.person]
    arrival = np.where((activity > people.first[people.person]) & (activity <= last), 0.0, np.nan)
    departure = np.where(activity < last, 0.0, np.nan)
    by_leg = departure[scenario.plans.legs.origin]
    return Times(arrival, departure, by_leg, by_leg)
