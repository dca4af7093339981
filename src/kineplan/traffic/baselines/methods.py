"""The five methods behind one interface, and one run of a method, judged as all are.

A method is a search: from a scenario, a number of epochs and a seed, it finds plans. Those are simulated
twice, once on schedule and once with noise on the departures, and the figures come from these two days. CPU
time is that of the search alone, after imports and compilation.

Some searches are imported only when they run, because they load JAX or `kinetics`.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import cache
from importlib.util import find_spec
from threading import Lock
from typing import NamedTuple

import numpy as np

from kineplan.errors import InputError, TooLargeError
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.baselines.coevolution import coevolve
from kineplan.traffic.baselines.empty_road import empty_road_plans
from kineplan.traffic.builtin import synthtown
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.planning.plan import plan
from kineplan.traffic.routing.graph import road_graph
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import OFF_SCHEDULE_MINUTES, Simulation

CONVERGED = 0.99
"""A method has converged in the first epoch that makes this share of its whole gain."""
_ONE_AT_A_TIME = Lock()
"""Held by a run that is timed by the clock of the whole process."""


class SearchResult(NamedTuple):
    """What a search found."""

    plans: Plans
    scores: Floats
    """The mean score of each epoch's day, from epoch 0."""


class Method(NamedTuple):
    """A way to search for plans, and what it needs."""

    search: Callable[[Scenario, int, int], SearchResult]
    """Takes the scenario, the epochs and the seed."""
    epochs: int
    """The default number. It is 0 for a method that does not iterate."""
    cohorts: bool = False
    """Whether it needs many people to share each trip."""
    libraries: tuple[str, ...] = ()
    """Those of the extra "baselines". They work on threads of their own, so such a run is timed alone."""


class Task(NamedTuple):
    """One run to make."""

    method: str
    epochs: int
    seed: int


class Run(NamedTuple):
    """What one run found, and the figures by which it is judged."""

    found: SearchResult
    figures: dict[str, float]


def best_of(days: Iterable[Day]) -> SearchResult:
    """Of `days`, one for each epoch, the plans of that with the best mean score."""
    days = iter(days)
    best = next(days)
    scores = [best.mean_score]
    for day in days:
        scores.append(day.mean_score)
        if day.mean_score > best.mean_score:
            best = day
    return SearchResult(best.plans, np.array(scores))


def _baseline(scenario: Scenario, epochs: int, seed: int) -> SearchResult:
    return best_of([Simulation(scenario, empty_road_plans(scenario), seed=seed).finish()])


def _coevolution(scenario: Scenario, epochs: int, seed: int) -> SearchResult:
    return best_of(coevolve(scenario, epochs, seed))


def _neural(scenario: Scenario, epochs: int, seed: int) -> SearchResult:
    from kineplan.traffic.baselines.neural import train

    return best_of(train(scenario, epochs, seed))


def _rates(scenario: Scenario, epochs: int, seed: int) -> SearchResult:
    from kineplan.traffic.baselines.token_rates import search_rates

    return best_of(search_rates(scenario, epochs, seed))


def _planner(scenario: Scenario, epochs: int, seed: int) -> SearchResult:
    result = plan(scenario, epochs=epochs, seed=seed, threads=1, progress=False)
    return SearchResult(result.plans, result.history["mean_score"].to_numpy())


METHODS = {
    "baseline": Method(_baseline, epochs=0),
    "coevolution": Method(_coevolution, epochs=200),
    "neural": Method(_neural, epochs=100, cohorts=True, libraries=("gymnasium", "jax", "optax")),
    "skm-rates": Method(_rates, epochs=40, cohorts=True),
    "skm": Method(_planner, epochs=20),
}


def run(scenario: Scenario, task: Task) -> Run | str:
    """Search on one thread and judge the result, or say why the method cannot run.

    Args:
        scenario: The city to plan.
        task: The method, its epochs and the seed.
    """
    method = METHODS[task.method]
    obstacle = _why_it_cannot_run(scenario, method)
    if obstacle:
        return obstacle
    lock = _ONE_AT_A_TIME if method.libraries else nullcontext()
    clock = time.process_time if method.libraries else time.thread_time
    with lock:
        _compile(task.method)
        road_graph(scenario.network)  # It is cached, so that no run is charged for building it.
        start = clock()
        found = method.search(scenario, task.epochs, task.seed)
        spent = clock() - start
    return Run(found, judge(scenario, found, task.seed) | {"cpu_s": spent})


def judge(scenario: Scenario, found: SearchResult, seed: int) -> dict[str, float]:
    """The figures of the day that a search found.

    Args:
        scenario: The city that was planned.
        found: The result of a search.
        seed: For the simulations.
    """
    day = Simulation(scenario, found.plans, seed=seed).finish()
    off_schedule = Simulation(scenario, found.plans, seed=seed, jitter=OFF_SCHEDULE_MINUTES).finish()
    return {
        **day.headline,
        "trip_to_work_min": day.summary["trip_to_work_min"],
        "reward_per_hour": day.mean_score / 24,
        "epochs": epochs_to_converge(found.scores),
        "off_schedule_score": off_schedule.mean_score,
    }


def epochs_to_converge(scores: Floats) -> int:
    """The first epoch of `scores` that makes `CONVERGED` of the gain from epoch 0 to the best."""
    gains = scores - scores[0]
    return int(np.argmax(gains >= CONVERGED * gains.max()))


def _why_it_cannot_run(scenario: Scenario, method: Method) -> str:
    """A sentence for the user; empty if the method can run."""
    if method.cohorts:
        from kineplan.traffic.tokens import token_network

        try:
            token_network(scenario)
        except TooLargeError:
            return "The scenario is too large: it has too many different trips."
        except InputError as error:
            return str(error)
    if not all(map(find_spec, method.libraries)):
        return 'It needs JAX, Optax and Gymnasium. Install kineplan with its extra "baselines".'
    return ""


@cache
def _compile(name: str) -> None:
    """Import and compile what a method uses, so that no run is charged for that."""
    METHODS[name].search(synthtown(people=100), 2, 0)
