"""Running several cases with the same seeds."""

from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.parallel import run_tasks
from kineplan.progress import progress_bar
from kineplan.traffic.loading import load
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.planning.options import Objective
from kineplan.traffic.planning.plan import plan
from kineplan.traffic.simulation.simulator import simulate
from kineplan.traffic.whatif.difference import Difference, Outcome, outcome

MOST_CASES = 8
MOST_SEEDS = 1000


@dataclass(frozen=True)
class Case:
    """A scenario, or what `load` takes, and how to `plan` it."""

    scenario: Scenario | StrPath
    objective: Objective = "system"
    compliance: float = 1.0


class _Study(NamedTuple):
    cases: dict[str, Case]
    epochs: int
    jitter: float
    first_seed: int


def diff(
    cases: Mapping[str, Case | Scenario | StrPath],
    *,
    epochs: int = 20,
    seeds: int = 3,
    jitter: float = 0,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Difference:
    """Plan and simulate each case with each seed, and compare the others with the first.

    Args:
        cases: Two to eight, by name.
        epochs: As for `plan`. With 0, each case's plans are simulated as they are.
        seeds: How many seeds to use, from `seed` on.
        jitter: Minutes of noise on every activity's end in the days that are compared, as for `simulate`.
        seed: The first of them.
        threads: How many runs to make at once on this machine; by default one on each core.
        executor: Where the runs go instead. The result is the same.
        progress: Whether to show a progress bar.
    """
    if not 2 <= len(cases) <= MOST_CASES:
        raise InputError(f"A comparison needs 2 to {MOST_CASES} cases, not {len(cases)}.")
    if not 1 <= seeds <= MOST_SEEDS:
        raise InputError(f"seeds must be from 1 to {MOST_SEEDS:,}, not {seeds}.")
    given = {str(name): case if isinstance(case, Case) else Case(case) for name, case in cases.items()}
    if epochs == 0 and any(case != Case(case.scenario) for case in given.values()):
        raise InputError("With 0 epochs nothing is planned, so objective and compliance would do nothing.")
    loaded = {
        name: replace(case, scenario=load(case.scenario, threads=threads)) for name, case in given.items()
    }
    tasks = list(product(range(seed, seed + seeds), loaded))
    outcomes: dict[str, list[Outcome]] = {name: [] for name in loaded}
    days = {}
    results = run_tasks(_run, _Study(loaded, epochs, jitter, seed), tasks, executor=executor, threads=threads)
    with progress_bar("Running cases", len(tasks), show=progress) as advance, closing(results):
        for (_, name), (figures, plans) in zip(tasks, results, strict=True):
            outcomes[name].append(figures)
            if plans:
                days[name] = simulate(loaded[name].scenario, plans, jitter=jitter, seed=seed)
            advance(1)
    options = {name: {"objective": c.objective, "compliance": c.compliance} for name, c in loaded.items()}
    return Difference(days, outcomes, options if epochs else {}, epochs, jitter)


def _run(study: _Study, task: tuple[int, str]) -> tuple[Outcome, Plans | None]:
    """One run's figures. Only the first seed's plans come back, so that memory does not grow with seeds."""
    seed, name = task
    case = study.cases[name]
    plans = None
    if study.epochs:
        plans = plan(
            case.scenario,
            epochs=study.epochs,
            objective=case.objective,
            compliance=case.compliance,
            seed=seed,
            threads=1,
            assess=False,
            progress=False,
        ).plans
    day = simulate(case.scenario, plans, jitter=study.jitter, seed=seed)
    return outcome(day), day.plans if seed == study.first_seed else None
