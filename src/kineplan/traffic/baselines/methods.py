"""The five methods behind one interface, and one run of a method, judged as all are."""

import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import cache
from importlib.util import find_spec
from threading import Lock
from typing import NamedTuple

import numpy as np

from kineplan.errors import InputError, TooLargeError
from kineplan.traffic.baselines.coevolution import coevolve
from kineplan.traffic.baselines.empty_road import empty_road_plans
from kineplan.traffic.builtin import synthtown
from kineplan.traffic.day import Day
from kineplan.traffic.graph import road_graph
from kineplan.traffic.planning.epochs import plan
from kineplan.traffic.planning.schedule import NOISE
from kineplan.traffic.scenario import Floats, Plans, Scenario
from kineplan.traffic.simulation import Simulation

CONVERGED = 0.99
"""A method has converged in the first epoch that makes this share of its whole gain."""
_ONE_AT_A_TIME = Lock()


class Course(NamedTuple):
    """What a search found."""

    plans: Plans
    scores: Floats
    """The mean score of each epoch's day, from epoch 0."""


class Method(NamedTuple):
    search: Callable[[Scenario, int, int], Course]
    """Takes the scenario, the epochs and the seed."""
    epochs: int
    cohorts: bool = False
    """Whether it needs many people to share each trip."""
    libraries: tuple[str, ...] = ()
    """Those of the extra "baselines". They work on threads of their own, so such a run is timed alone."""


class Task(NamedTuple):
    method: str
    epochs: int
    seed: int


class Run(NamedTuple):
    course: Course
    figures: dict[str, float]


def best_of(days: Iterable[Day]) -> Course:
    """The plans of the day with the best mean score."""
    days = iter(days)
    best = next(days)
    scores = [best.mean_score]
    for day in days:
        scores.append(day.mean_score)
        best = day if day.mean_score > best.mean_score else best
    return Course(best.plans, np.array(scores))


def _baseline(scenario: Scenario, epochs: int, seed: int) -> Course:
    return best_of([Simulation(scenario, empty_road_plans(scenario), seed=seed).finish()])


def _coevolution(scenario: Scenario, epochs: int, seed: int) -> Course:
    return best_of(coevolve(scenario, epochs, seed))


def _neural(scenario: Scenario, epochs: int, seed: int) -> Course:
    from kineplan.traffic.baselines.neural import train

    return best_of(train(scenario, epochs, seed))


def _rates(scenario: Scenario, epochs: int, seed: int) -> Course:
    from kineplan.traffic.baselines.rates import search_rates

    return best_of(search_rates(scenario, epochs, seed))


def _planner(scenario: Scenario, epochs: int, seed: int) -> Course:
    result = plan(scenario, epochs=epochs, seed=seed, threads=1, progress=False)
    return Course(result.plans, result.history["mean_score"].to_numpy())


METHODS = {
    "baseline": Method(_baseline, 0),
    "coevolution": Method(_coevolution, 200),
    "neural": Method(_neural, 100, cohorts=True, libraries=("gymnasium", "jax", "optax")),
    "skm-rates": Method(_rates, 40, cohorts=True),
    "skm": Method(_planner, 20),
}


def run(scenario: Scenario, task: Task) -> Run | str:
    """Search on one thread and judge the result, or say why the method cannot run."""
    method = METHODS[task.method]
    if obstacle := _obstacle(scenario, method):
        return obstacle
    alone, clock = (
        (_ONE_AT_A_TIME, time.process_time) if method.libraries else (nullcontext(), time.thread_time)
    )
    with alone:
        _compile(task.method)
        road_graph(scenario.network)
        start = clock()
        course = method.search(scenario, task.epochs, task.seed)
        spent = clock() - start
    return Run(course, judge(scenario, course, task.seed) | {"cpu_s": spent})


def judge(scenario: Scenario, course: Course, seed: int) -> dict[str, float]:
    """The figures of the day that a search found."""
    day = Simulation(scenario, course.plans, seed=seed).finish()
    late = Simulation(scenario, course.plans, seed=seed, jitter=NOISE / 60).finish()
    return {
        **day.headline,
        "trip_to_work_min": day.summary["trip_to_work_min"],
        "reward_per_hour": day.mean_score / 24,
        "epochs": epochs_to_converge(course.scores),
        "off_schedule_score": late.mean_score,
    }


def epochs_to_converge(scores: Floats) -> int:
    """The first epoch that makes `CONVERGED` of the gain from epoch 0 to the best."""
    gains = scores - scores[0]
    return int(np.argmax(gains >= CONVERGED * gains.max()))


def _obstacle(scenario: Scenario, method: Method) -> str:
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
