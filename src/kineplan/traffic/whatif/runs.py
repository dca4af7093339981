"""Running several cases with the same seeds."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.parallel import run_tasks
from kineplan.progress import progress_bar
from kineplan.traffic.planning.epochs import plan
from kineplan.traffic.planning.schedule import Objective
from kineplan.traffic.scenario import Plans, Scenario
from kineplan.traffic.simulation import simulate
from kineplan.traffic.sources import load
from kineplan.traffic.whatif.difference import Difference, Outcome, outcome

MOST_CASES, MOST_SEEDS = 8, 1000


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
        executor: Where the runs go. By default, to local `threads`. The result is the same.
    """
    if not 2 <= len(cases) <= MOST_CASES:
        raise InputError(f"A comparison needs 2 to {MOST_CASES} cases, not {len(cases)}.")
    if not 1 <= seeds <= MOST_SEEDS:
        raise InputError(f"seeds must be from 1 to {MOST_SEEDS:,}, not {seeds}.")
    given = {str(name): case if isinstance(case, Case) else Case(case) for name, case in cases.items()}
    if epochs == 0 and any(case != Case(case.scenario) for case in given.values()):
        raise InputError("With 0 epochs nothing is planned, so objective and compliance would do nothing.")
    loaded = {name: replace(case, scenario=load(case.scenario)) for name, case in given.items()}
    study, tasks = _Study(loaded, epochs, jitter, seed), list(product(range(seed, seed + seeds), loaded))
    outcomes, days = {name: list[Outcome]() for name in loaded}, {}
    with progress_bar("Running cases", len(tasks), show=progress) as advance:
        results = run_tasks(_run, study, tasks, executor=executor, threads=threads)
        for (_, name), (figures, plans) in zip(tasks, results, strict=True):
            outcomes[name].append(figures)
            if plans:
                days[name] = simulate(loaded[name].scenario, plans, jitter=jitter, seed=seed)
            advance(1)
    options = {name: {"objective": c.objective, "compliance": c.compliance} for name, c in loaded.items()}
    return Difference(days, outcomes, options if epochs else {}, epochs, jitter)


def _run(study: _Study, task: tuple[int, str]) -> tuple[Outcome, Plans | None]:
    """One run's figures. Only the first seed's plans come back, so that memory does not grow with seeds."""
    seed, case = task[0], study.cases[task[1]]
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
