"""Keeping queues within their links.

The ledger's queues take no room, but a real one that fills its link blocks those behind, and a ring of such
links locks. So a wait that would fill a link is charged, the more the longer a blocked car has to stand.
"""

from dataclasses import replace

import numpy as np

from kineplan.traffic.model.links import link_parameters
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.planning.options import PlannerOptions
from kineplan.traffic.routing.ledger import Ledger
from kineplan.traffic.scoring.rules import usual_values_of_time
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import Simulation

LONG_STUCK_TIME = 40.0
"""Headways. A longer stuck time counts as no worse."""


def price_spillback(ledger: Ledger, scenario: Scenario, options: PlannerOptions, weight: float) -> None:
    """Set each link's `safe_wait` and, in proportion to `weight`, its `spillback_cost`."""
    settings = scenario.settings
    headway = ledger.links["headway"]
    stuck_headways = np.inf if settings.remove_stuck else settings.stuck_seconds / headway
    severity = np.minimum(LONG_STUCK_TIME, stuck_headways)
    cars_that_fit = np.ceil(link_parameters(scenario).storage)
    safe_cars = np.interp(severity, [1, LONG_STUCK_TIME], options.safe_fill) * cars_that_fit
    ledger.links["safe_wait"] = np.maximum(0, safe_cars * headway - ledger.links["drive"])
    value_of_time = float(usual_values_of_time(scenario).max())
    ledger.links["spillback_cost"] = weight * options.spillback_cost * severity * value_of_time


def gridlock_share(day: Day) -> float:
    """The share of people who are stuck or, if that is more, of their travel time that blocks others."""
    blocking = day.blocked.sum() / max(1.0, np.nansum(day.trip_seconds))
    return float(max(blocking, np.isfinite(day.stuck).mean()))


def without_spillback(day: Day) -> Day:
    """The same plans on links with room for any queue. Each then stands at its cause."""
    roomy = replace(day.scenario, settings=replace(day.scenario.settings, storage_factor=1e9))
    return Simulation(roomy, day.plans, seed=day.seed).finish()
