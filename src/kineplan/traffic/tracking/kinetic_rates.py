"""From a scenario to a model of `kineplan.kinetics`, with rates fitted to simulated days.

This is the paper's form of the traffic: vehicles by location are species, and their moves are reactions.
`tokens.fitted` explains the fit.
"""

from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic.loading import load
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.simulation.simulator import Simulation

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

    The result has the `model` and a `table()` of rates.

    Args:
        scenario: A scenario, or what `load` takes.
        days: How many days to simulate. The rates are their events ÷ exposure.
        jitter: How far off schedule people are on those days, in minutes (s.d.).
        step: The seconds for which a rate is constant.
        stages: The most species into which a link is cut.
        seed: The same seed gives the same result.
    """
    from kineplan.traffic.tokens import fitted_network  # It loads kinetics, which is slow to import.

    if days < 1:
        raise InputError(f"days must be at least 1, not {days}.")
    scenario = load(scenario)
    seeds = np.random.default_rng(seed).integers(2**62, size=days).tolist()
    simulated = [Simulation(scenario, jitter=jitter, seed=each).finish() for each in seeds]
    return fitted_network(simulated, step=step, stages=stages)
