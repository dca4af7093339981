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
from kineplan.traffic.planning.choice.ways import WayFinder
from kineplan.traffic.planning.ledger.transit import TransitDay, transit_on_empty_roads
from kineplan.traffic.records.day_record import DayRecord
from kineplan.traffic.scoring.rules import usual_values_of_time
from kineplan.traffic.scoring.utility import score_persons

WINDOWS = 6 * 3600 / 2.6 ** np.arange(10)
"""Departures are found by a search that closes in from hours to seconds."""
LEAST_SAVING = 3.0
"""Nobody gets another route for fewer seconds."""
PERSONS_PER_BATCH = 20_000


class EmptyRoadDay(NamedTuple):
    times: Times
    score: Floats
    transit: TransitDay


def empty_road_day(
    before: DayRecord, bounds: Bounds, finder: WayFinder, workers: Workers
) -> tuple[Plans, EmptyRoadDay]:
    """Each person's best plan on empty roads, and the day that it would give her."""
    scenario = before.scenario
    empty = replace(
        scenario, capacity_factors=LinkWindows(), tolls=LinkWindows(), speed_changes=LinkChanges()
    )
    transit = transit_on_empty_roads(before)
    in_nobodys_way = transit._replace(value_of_time=np.empty(0))
    everyone = np.arange(len(scenario.population), dtype=np.int32)
    batches = 1 + len(everyone) // PERSONS_PER_BATCH
    planner = Planner(empty, bounds, workers, modes=finder.modes)
    planner.start(scenario.plans, _blank_times(scenario, bounds), in_nobodys_way)
    least_gain = LEAST_SAVING * float(usual_values_of_time(scenario).max())
    plans = planner.draw(everyone, DrawSettings(window=0.0, least_gain=least_gain), batches, book=False)
    times = planner.context.times
    ways = finder.ways(plans.legs, times.departure, everyone, np.random.default_rng(before.seed))
    if ways.legs is not plans.legs:
        planner.start(plans, times, in_nobodys_way, ways)
        plans = planner.draw(everyone, DrawSettings(candidates=7, least_gain=least_gain), batches, book=False)
    legs = plans.legs

    # On empty roads a drive takes the same time at any hour, just as a teleported leg does.
    seconds = legs.seconds + free_leg_seconds(scenario, legs)
    teleported = replace(
        legs, seconds=seconds, route_first=0 * legs.route_first, route_links=legs.route_links[:0]
    )
    planner.start(replace(plans, legs=teleported), planner.context.times, in_nobodys_way)
    for window in WINDOWS:
        settings = DrawSettings(window=window, candidates=7, reroute=False)
        plans = planner.draw(everyone, settings, batches, book=False)
    times = frozen(planner.context.times)
    score = score_persons(scenario, legs, times, boarded=np.where(legs.ridden, times.leg_departure, np.nan))
    return replace(plans, legs=legs), EmptyRoadDay(times, score, transit)


def _blank_times(scenario: Scenario, bounds: Bounds) -> Times:
    """Zero for the times that a draw fills in, and NaN for those that never come."""
    people = scenario.population
    activity = np.arange(len(people.kind))
    last = bounds.last[people.person]
    arrival = np.where((activity > people.first[people.person]) & (activity <= last), 0.0, np.nan)
    departure = np.where(activity < last, 0.0, np.nan)
    return Times(arrival, departure, np.empty(0), np.empty(0))
