"""Plan, simulate, track and steer the traffic of a city. Start with `plan`."""

from kineplan.traffic.baselines.comparison import compare
from kineplan.traffic.baselines.result import Comparison
from kineplan.traffic.builtin import grid, synthtown
from kineplan.traffic.day import Day
from kineplan.traffic.planning.epochs import Interrupted, plan
from kineplan.traffic.planning.pricing import TollResult, design_tolls
from kineplan.traffic.planning.regret import regret
from kineplan.traffic.planning.result import PlanResult
from kineplan.traffic.scenario import LinkWindows, Plans, Scenario
from kineplan.traffic.simulation import Simulation, simulate
from kineplan.traffic.sources import load
from kineplan.traffic.steering.controller import Controller
from kineplan.traffic.steering.loop import steer
from kineplan.traffic.steering.result import SteerResult
from kineplan.traffic.tracking.bridge import kinetic_model
from kineplan.traffic.tracking.estimates import Estimate
from kineplan.traffic.tracking.following import track
from kineplan.traffic.tracking.probes import Probes, sample_probes
from kineplan.traffic.tracking.result import TrackResult
from kineplan.traffic.tracking.tracker import Tracker
from kineplan.traffic.whatif.difference import Difference
from kineplan.traffic.whatif.edits import edit
from kineplan.traffic.whatif.runs import Case, diff

__all__ = [
    "Case",
    "Comparison",
    "Controller",
    "Day",
    "Difference",
    "Estimate",
    "Interrupted",
    "LinkWindows",
    "PlanResult",
    "Plans",
    "Probes",
    "Scenario",
    "Simulation",
    "SteerResult",
    "TollResult",
    "TrackResult",
    "Tracker",
    "compare",
    "design_tolls",
    "diff",
    "edit",
    "grid",
    "kinetic_model",
    "load",
    "plan",
    "regret",
    "sample_probes",
    "simulate",
    "steer",
    "synthtown",
    "track",
]
