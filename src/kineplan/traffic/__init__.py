"""Plan, simulate, track and steer the traffic of a city.

result = kineplan.traffic.plan("config.xml")
result.write("planned")
"""

from kineplan.traffic.baselines.comparison import compare
from kineplan.traffic.baselines.result import Comparison
from kineplan.traffic.builtin import grid, synthtown
from kineplan.traffic.day import Day
from kineplan.traffic.planning.epochs import Interrupted, plan
from kineplan.traffic.planning.result import PlanResult
from kineplan.traffic.scenario import LinkWindows, Plans, Scenario
from kineplan.traffic.simulation import Simulation, simulate
from kineplan.traffic.sources import load
from kineplan.traffic.whatif.difference import Difference
from kineplan.traffic.whatif.edits import edit
from kineplan.traffic.whatif.runs import Case, diff

__all__ = [
    "Case",
    "Comparison",
    "Day",
    "Difference",
    "Interrupted",
    "LinkWindows",
    "PlanResult",
    "Plans",
    "Scenario",
    "Simulation",
    "compare",
    "diff",
    "edit",
    "grid",
    "load",
    "plan",
    "simulate",
    "synthtown",
]
