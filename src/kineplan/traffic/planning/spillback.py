"""Keeping queues within their links.

The ledger's queues take no room, but a real one that fills its link blocks those behind, and a ring of such
links locks. So a wait that would fill a link is charged, the more the longer a blocked car has to stand.
"""

from dataclasses import replace

import numpy as np

from kineplan.traffic.basics import Records
from kineplan.traffic.day import Day
from kineplan.traffic.planning.world import usual_worth
from kineplan.traffic.scenario import Scenario
from kineplan.traffic.simulation import Simulation, storage

COST = 5.0
"""What a second of spillback costs, in seconds of a usual delay, for each headway of the stuck time."""
MOST_HEADWAYS = 40.0
LOCKED = 0.05
"""A day is gridlocked if this share of people is stuck, or of their driving time blocks others."""


def price_spillback(pages: Records, scenario: Scenario, weight: float) -> None:
    """Set the pages' `spare` and `spill`, the second in proportion to `weight`."""
    settings, headway = scenario.settings, pages["headway"]
    severity = np.minimum(
        MOST_HEADWAYS, np.inf if settings.remove_stuck else settings.stuck_seconds / headway
    )
    margin = np.interp(severity, [1, MOST_HEADWAYS], [0.7, 0.3])  # Of the storage, what a queue may fill.
    pages["spare"] = np.maximum(0, margin * storage(scenario) * headway - pages["drive"])
    pages["spill"] = weight * COST * severity * usual_worth(scenario)


def gridlocked(day: Day) -> bool:
    blocking = day.blocked.sum() > LOCKED * np.nansum(day.trip_seconds)
    return bool(blocking or np.isfinite(day.stuck).mean() > LOCKED)


def unlocked(day: Day) -> Day:
    """The same plans on links with room for any queue. Each then stands at its cause."""
    roomy = replace(day.scenario, settings=replace(day.scenario.settings, storage_factor=1e9))
    return Simulation(roomy, day.plans, seed=day.seed).finish()
