"""MATSim's search as the paper has it: over routes and times, whatever the scenario's own strategies are."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from kineplan.traffic.coevolution.schedule import with_standard_strategies
from kineplan.traffic.coevolution.search import Coevolution
from kineplan.traffic.model import replanning
from kineplan.traffic.model.replanning import STANDARD, TimeMutation
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.simulation.day import Day


class Strategy(NamedTuple):
    """The settings of that search. The defaults are the standard ones."""

    memory: int = STANDARD.memory
    reroute: float = STANDARD.strategies[1].weight
    """The share of persons who re-route in an iteration."""
    mutate: float = STANDARD.strategies[2].weight
    """The share who shift their times."""
    mutation_range: float = STANDARD.mutation.range
    beta: float = STANDARD.beta
    innovation: float = STANDARD.innovation


def coevolve(
    scenario: Scenario,
    epochs: int = 200,
    seed: int = 0,
    strategy: Strategy = Strategy(),  # noqa: B008
) -> Iterator[Day]:
    """Yield the given day, then that of each iteration.

    Args:
        scenario: The search starts from its plans.
        epochs: The number of iterations.
        seed: The same seed gives the same days.
        strategy: The replanning settings.
    """
    weights = {
        "ChangeExpBeta": 1 - strategy.reroute - strategy.mutate,
        "ReRoute": strategy.reroute,
        "TimeAllocationMutator": strategy.mutate,
    }
    settings = replace(
        with_standard_strategies(scenario).replanning,
        strategies=tuple(replanning.Strategy(*each) for each in weights.items()),
        memory=strategy.memory,
        mutation=TimeMutation(strategy.mutation_range),
        beta=strategy.beta,
        innovation=strategy.innovation,
    )
    search = Coevolution(replace(scenario, replanning=settings), epochs, seed=seed)
    yield search.day
    for _ in range(epochs):
        yield search.step()
