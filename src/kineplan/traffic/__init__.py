"""Plan, simulate, track and steer the traffic of a city. Start with `plan`."""

from kineplan.traffic.baselines.comparison import compare
from kineplan.traffic.baselines.comparison_result import Comparison
from kineplan.traffic.builtin import bustown, grid, synthtown
from kineplan.traffic.calibration.calibrate import calibrate
from kineplan.traffic.calibration.calibration_result import CalibrationResult
from kineplan.traffic.coevolution.regret import regret
from kineplan.traffic.coevolution.run import run
from kineplan.traffic.coevolution.run_result import RunResult
from kineplan.traffic.loading import load
from kineplan.traffic.model.counts import Counts
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.probes import Probes
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.planning.options import PlannerOptions
from kineplan.traffic.planning.plan import plan
from kineplan.traffic.planning.plan_result import PlanResult
from kineplan.traffic.results import Interrupted
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import Simulation, simulate
from kineplan.traffic.steering.controller import Controller
from kineplan.traffic.steering.steer_day import steer
from kineplan.traffic.steering.steer_result import SteerResult
from kineplan.traffic.tracking.estimates import Estimate
from kineplan.traffic.tracking.kinetic_rates import kinetic_model
from kineplan.traffic.tracking.probe_sampling import sample_probes
from kineplan.traffic.tracking.track_day import track
from kineplan.traffic.tracking.track_result import TrackResult
from kineplan.traffic.tracking.tracker import Tracker
from kineplan.traffic.whatif.cases import Case, diff
from kineplan.traffic.whatif.difference import Difference
from kineplan.traffic.whatif.edits import edit
from kineplan.traffic.whatif.tolls import TollResult, design_tolls

__all__ = [
    "CalibrationResult",
    "Case",
    "Comparison",
    "Controller",
    "Counts",
    "Day",
    "Difference",
    "Estimate",
    "Interrupted",
    "LinkWindows",
    "PlanResult",
    "PlannerOptions",
    "Plans",
    "Probes",
    "RunResult",
    "Scenario",
    "Simulation",
    "SteerResult",
    "TollResult",
    "TrackResult",
    "Tracker",
    "bustown",
    "calibrate",
    "compare",
    "design_tolls",
    "diff",
    "edit",
    "grid",
    "kinetic_model",
    "load",
    "plan",
    "regret",
    "run",
    "sample_probes",
    "simulate",
    "steer",
    "synthtown",
    "track",
]
