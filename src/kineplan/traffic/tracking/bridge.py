"""From a scenario to a model of `kineplan.kinetics`."""

from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic.scenario import Scenario
from kineplan.traffic.simulation import Simulation
from kineplan.traffic.sources import load

if TYPE_CHECKING:
    from kineplan.traffic.tokens import FittedNetwork


def kinetic_model(
    scenario: Scenario | StrPath = "synthtown",
    *,
    days: int = 4,
    jitter: float = 5.0,
    step: float = 900.0,
    stages: int = 1,
    seed: int = 0,
) -> "FittedNetwork":
    """Vehicles by location as species and their moves as events, at the rates of the scenario's plans.

    The rates are events ÷ exposure in every `step` seconds of so many `days`, each `jitter` minutes off
    schedule. A link is cut into up to `stages` species. The result has the `model` and a `table()` of rates.
    """
    from kineplan.traffic.tokens import fitted_network

    if days < 1:
        raise InputError(f"days must be at least 1, not {days}.")
    scenario, seeds = load(scenario), np.random.default_rng(seed).integers(2**62, size=days).tolist()
    simulated = [Simulation(scenario, jitter=jitter, seed=each).finish() for each in seeds]
    return fitted_network(simulated, step=step, stages=stages)
