"""What plans give on average, over days on which people are some minutes off schedule."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kineplan.parallel import Workers, run_tasks
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.planning.ledger.spillback import gridlock_share
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import Simulation

JUDGING, REPORTING = range(2)
"""The purposes of noisy days. Plans are chosen on the ones, so only the others show them without bias."""
MOST_PERSON_DAYS = 800_000


class Expectation(NamedTuple):
    """Means over some days."""

    score: Floats
    """By person."""
    headline: dict[str, Any]
    """As in `Day`."""
    gridlock_share: float
    """That of the worst day."""
    days: int

    @classmethod
    def of(cls, day: Day) -> "Expectation":
        return cls(day.score, day.headline, gridlock_share(day), 1)


def expectation(
    scenario: Scenario, plans: Plans, jitter: float, seeds: list[int], workers: Workers
) -> Expectation:
    """Run plans with `jitter` minutes of noise, once for each of `seeds`.

    A seed gives each activity the same noise under any plans, so that two sets of plans are compared closely.
    """
    given = scenario, plans, jitter
    return _mean(list(run_tasks(_noisy_day, given, seeds, executor=workers.pool, threads=1)))


def day_and_expectation(
    scenario: Scenario, plans: Plans, seed: int, jitter: float, seeds: list[int], workers: Workers
) -> tuple[Day, Expectation]:
    """The punctual day of `plans` with this `seed`, and its `expectation`. All the days run side by side."""
    tasks: list[Callable[[], Any]] = [lambda: Simulation(scenario, plans, seed=seed).finish()]
    if jitter:
        tasks += [partial(_noisy_day, (scenario, plans, jitter), each) for each in seeds]
    day, *noisy = run_tasks(lambda _, task: task(), None, tasks, executor=workers.pool, threads=1)
    return day, _mean(noisy) if noisy else Expectation.of(day)


def affordable_days(scenario: Scenario, wanted: int) -> int:
    """In a very large population a day takes long, and a few give the means well."""
    return min(wanted, max(2, MOST_PERSON_DAYS // len(scenario.population)))


def day_seeds(seed: int, purpose: int, count: int) -> list[int]:
    """Seeds of days that serve no other `purpose` in the run with this `seed`."""
    return np.random.default_rng([seed, 0, purpose]).integers(2**62, size=count).tolist()


def _noisy_day(given: tuple[Scenario, Plans, float], seed: int) -> Expectation:
    scenario, plans, jitter = given
    return Expectation.of(Simulation(scenario, plans, seed=seed, jitter=jitter).finish())


def _mean(days: list[Expectation]) -> Expectation:
    return Expectation(
        score=np.mean([day.score for day in days], axis=0),
        headline={name: float(np.mean([day.headline[name] for day in days])) for name in days[0].headline},
        gridlock_share=max(day.gridlock_share for day in days),
        days=len(days),
    )
