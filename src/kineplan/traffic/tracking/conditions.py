"""The conditions of a day: how many travel, how late they are, and how punctual.

A day with more demand is simulated as MATSim simulates a sample: the same persons drive, each car stands for
more than one, and the roads shrink in proportion. So all days of a scenario have the same routes.
"""

from dataclasses import replace
from typing import NamedTuple

from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import Simulation


class Conditions(NamedTuple):
    """How a day differs from its plans, all over the city."""

    demand: float = 1.0
    """The persons who travel, over those who have a plan."""
    lateness: float = 0.0
    """The minutes by which every end time is later than planned."""
    jitter: float = 0.0
    """How far off that each person is, in minutes (s.d.)."""


def day_under(scenario: Scenario, conditions: Conditions, seed: int) -> Day:
    """Simulate a day. Each of its cars stands for `conditions.demand` cars."""
    settings = scenario.settings
    if conditions.demand != 1:
        scaled = replace(
            settings,
            flow_factor=settings.flow_factor / conditions.demand,
            storage_factor=settings.storage_factor / conditions.demand,
            # A full link still takes one car in each stuck time and a second.
            stuck_seconds=max(0, round((settings.stuck_seconds + 1) * conditions.demand - 1, 0)),
        )
        scenario = replace(scenario, settings=scaled)
    plans = replace(scenario.plans, end_time=scenario.plans.end_time + round(60 * conditions.lateness))
    return Simulation(scenario, plans, seed=seed, jitter=conditions.jitter).finish()
