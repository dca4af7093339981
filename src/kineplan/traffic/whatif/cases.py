"""Running several cases with the same seeds."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.parallel import run_tasks
from kineplan.progress import progress_bar
from kineplan.traffic.coevolution.endings import MOST_ENDINGS, endings
from kineplan.traffic.coevolution.run import Strategies, result_of, with_strategies
from kineplan.traffic.coevolution.schedule import iterations_to_settle, searchable
from kineplan.traffic.coevolution.search import Coevolution
from kineplan.traffic.loading import load
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.planning.options import USUAL_EPOCHS, Objective
from kineplan.traffic.planning.plan import plan
from kineplan.traffic.simulation.simulator import simulate
from kineplan.traffic.whatif.appraisal import classes_of
from kineplan.traffic.whatif.difference import Difference, trip_margin
from kineplan.traffic.whatif.outcomes import Outcome, mean_outcome, outcome

MOST_CASES = 8
MOST_SEEDS = 1000
FEWEST_SEEDS_FOR_MARGIN = 4
"""With fewer, a run too often stops because its first seeds happen to agree."""


@dataclass(frozen=True)
class Case:
    """A scenario, or what `load` takes, and how to `plan` it."""

    scenario: Scenario | StrPath
    objective: Objective = "system"
    compliance: float = 1.0
    seed_offset: int = 0
    """Added to each seed. A case with other seeds than the reference's shares none of its luck."""


class _Study(NamedTuple):
    cases: dict[str, Case]
    epochs: dict[str, int]
    """By objective."""
    jitter: float
    first_seed: int
    rules: dict[str, Any]
    """Keywords for `plan`."""


def diff(
    cases: Mapping[str, Case | Scenario | StrPath],
    *,
    epochs: int | None = None,
    seeds: int = 3,
    margin: float | None = None,
    max_seeds: int = 30,
    by: str | Iterable[str] = (),
    jitter: float = 0,
    strategies: Strategies = "config",
    max_shift: float | None = None,
    free_times: bool = False,
    max_loss: float | None = None,
    modes: bool = False,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Difference:
    """Plan and simulate each case with each seed, and compare the others with the first.

    Args:
        cases: Two to eight, by name.
        epochs: As for `plan`. With 0, each case's plans are simulated as they are.
        seeds: How many seeds to use, from `seed` on. With a `margin`, the fewest.
        margin: Add seeds until the margin on each change in the mean trip is at most so many minutes.
        max_seeds: With a `margin`, the most seeds to try.
        by: The attributes of persons by which to report winners and losers. By default, those of few values.
        jitter: Minutes of noise on every activity's end in the days that are compared, as for `simulate`.
        strategies: For the objective "user", as for `run`.
        max_shift: As for `plan`. So are `free_times`, `max_loss` and `modes`, which only "system" heeds.
        seed: The first of them.
        threads: How many runs to make at once on this machine; by default one on each core.
        executor: Where the runs go instead. The result is the same.
        progress: Whether to show a progress bar.
    """
    given = {str(name): case if isinstance(case, Case) else Case(case) for name, case in cases.items()}
    _check(given, epochs, seeds, margin, max_seeds)
    loaded = {name: _loaded(case, strategies, threads) for name, case in given.items()}
    cities = {name: load(case.scenario) for name, case in loaded.items()}
    attributes = (by,) if isinstance(by, str) else tuple(by)
    for attribute in attributes:
        classes_of(next(iter(cities.values())).population, attribute)
    usual = {"system": USUAL_EPOCHS, "user": max(map(iterations_to_settle, cities.values()))}
    rules = {"max_shift": max_shift, "free_times": free_times, "max_loss": max_loss, "modes": modes}
    study = _Study(loaded, usual if epochs is None else dict.fromkeys(usual, epochs), jitter, seed, rules)
    fewest = seeds if margin is None else min(max(seeds, FEWEST_SEEDS_FOR_MARGIN), max_seeds)
    tasks = list(product(range(seed, seed + (seeds if margin is None else max(seeds, max_seeds))), loaded))
    outcomes: dict[str, list[Outcome]] = {name: [] for name in loaded}
    days = {}
    results = run_tasks(_run, study, tasks, executor=executor, threads=threads)
    with progress_bar("Running cases", len(tasks), show=progress) as advance, closing(results):
        for (_, name), (figures, plans) in zip(tasks, results, strict=True):
            outcomes[name].append(figures)
            if plans:
                days[name] = simulate(
                    cities[name], plans, jitter=jitter, seed=seed + loaded[name].seed_offset
                )
            advance(1)
            may_stop = name == tasks[-1][1] and len(outcomes[name]) >= max(fewest, seeds)
            if margin is not None and may_stop and trip_margin(outcomes) <= margin:
                break
    options = {
        name: {
            "objective": case.objective,
            "compliance": case.compliance,
            "epochs": study.epochs[case.objective],
        }
        for name, case in loaded.items()
    }
    return Difference(days, outcomes, {} if epochs == 0 else options, jitter, margin, attributes)


def _check(
    cases: dict[str, Case], epochs: int | None, seeds: int, margin: float | None, max_seeds: int
) -> None:
    if not 2 <= len(cases) <= MOST_CASES:
        raise InputError(f"A comparison needs 2 to {MOST_CASES} cases, not {len(cases)}.")
    if not 1 <= seeds <= MOST_SEEDS:
        raise InputError(f"seeds must be from 1 to {MOST_SEEDS:,}, not {seeds}.")
    if not 2 <= max_seeds <= MOST_SEEDS:
        raise InputError(f"max_seeds must be from 2 to {MOST_SEEDS:,}, not {max_seeds}.")
    if margin is not None and not margin > 0:
        raise InputError(f"margin must be above 0 minutes, not {margin}.")
    for case in cases.values():
        if case.objective not in ("system", "user"):
            raise InputError(f'objective must be "system" or "user", not {case.objective!r}.')
        if epochs == 0 and (case.objective, case.compliance) != (Case.objective, Case.compliance):
            raise InputError(
                "With 0 epochs nothing is planned, so objective and compliance would do nothing."
            )


def _loaded(case: Case, strategies: Strategies, threads: int | None) -> Case:
    city = load(case.scenario, threads=threads)
    return replace(
        case, scenario=searchable(with_strategies(city, strategies)) if case.objective == "user" else city
    )


def _run(study: _Study, task: tuple[int, str]) -> tuple[Outcome, Plans | None]:
    """One run's figures. Only the first seed's plans come back, so that memory grows little with seeds."""
    case = study.cases[task[1]]
    seed = task[0] + case.seed_offset
    city = load(case.scenario)
    epochs = study.epochs[case.objective]
    is_first = task[0] == study.first_seed
    if case.objective == "user":
        search = Coevolution(
            city, epochs, seed=seed, max_shift=study.rules["max_shift"], compliance=case.compliance
        )
        found = _searched(study, search)
        while is_first and search.iteration < epochs:
            search.advance()
        return found, search.day.plans if is_first else None
    plans = city.plans
    if epochs:
        options = {"epochs": epochs, "compliance": case.compliance, "seed": seed, **study.rules}
        plans = plan(city, **options, threads=1, progress=False).plans
    return outcome(simulate(city, plans, jitter=study.jitter, seed=seed)), plans if is_first else None


def _searched(study: _Study, search: Coevolution) -> Outcome:
    """The mean over the days on which a search might have ended."""
    outcomes = []
    for number, day in enumerate(endings(search)):
        if study.jitter:
            seed = (MOST_ENDINGS + 1) * search.seed + number
            day = simulate(day.scenario, day.plans, jitter=study.jitter, seed=seed)
        outcomes.append(outcome(day))
    return mean_outcome(outcomes)._replace(settled=result_of(search).settled)
