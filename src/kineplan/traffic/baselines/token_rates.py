"""Algorithm 2 on the paper's token network, with the rates that it finds carried out in the queues.

The search runs in the kinetic model alone. Afterwards each epoch's token rates are turned into departure
times and routes, and simulated, so that this method is judged as the others are.
"""

from collections.abc import Iterator
from typing import Any

from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import Simulation
from kineplan.traffic.tokens import token_network

RUNS = 32
"""The days that the token model runs in each epoch."""


def search_rates(scenario: Scenario, epochs: int = 40, seed: int = 0, **options: Any) -> Iterator[Day]:
    """Yield the given day, then that of each epoch's token rates.

    Args:
        scenario: It must fit a token network.
        epochs: Of the search.
        seed: The same seed gives the same days.
        **options: For `kinetics.optimize`.
    """
    network = token_network(scenario)
    policy = network.optimize(
        epochs=epochs, seed=seed, threads=1, progress=False, **{"runs": RUNS, **options}
    )
    yield Simulation(scenario, seed=seed).finish()
    for rates in policy.parameter_history[1:]:
        plans = network.plans(network.model.replace(parameters=rates), seed=seed, threads=1, progress=False)
        yield Simulation(scenario, plans, seed=seed).finish()
