"""Plan, simulate, track and steer the traffic of a city.

result = kineplan.traffic.plan("config.xml")
result.write("planned")
"""

from kineplan.traffic.builtin import grid, synthtown
from kineplan.traffic.day import Day
from kineplan.traffic.planning.epochs import Interrupted, plan
from kineplan.traffic.planning.result import PlanResult
from kineplan.traffic.scenario import LinkWindows, Plans, Scenario
from kineplan.traffic.simulation import Simulation, simulate
from kineplan.traffic.sources import load

__all__ = [
    "Day",
    "Interrupted",
    "LinkWindows",
    "PlanResult",
    "Plans",
    "Scenario",
    "Simulation",
    "grid",
    "load",
    "plan",
    "simulate",
    "synthtown",
]
