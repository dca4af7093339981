"""The paper's Table 1, on any scenario."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.parallel import run_tasks
from kineplan.progress import progress_bar
from kineplan.traffic.baselines.methods import METHODS, Task, run
from kineplan.traffic.baselines.result import Comparison, Row
from kineplan.traffic.planning.epochs import MOST_EPOCHS
from kineplan.traffic.scenario import Scenario
from kineplan.traffic.simulation import Simulation
from kineplan.traffic.sources import load

MOST_SEEDS = 1000


def compare(
    scenario: Scenario | StrPath = "synthtown",
    *,
    methods: Iterable[str] | None = None,
    epochs: int | Mapping[str, int] | None = None,
    seeds: int = 3,
    seed: int = 0,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Comparison:
    """Run the paper's methods and the city planner, and score all in the same queue simulator.

    Args:
        scenario: A scenario, or what `load` takes.
        methods: Some of "baseline", "coevolution", "neural", "skm-rates" and "skm"; by default all.
        epochs: For all methods, or by method. By default each has as many as it needs on SynthTown or Berlin.
        seeds: How often to run each method, with the seeds from `seed` up.
        threads: How many runs to make at once. It changes no figure but `cpu_s`.
        executor: Where to make the runs instead, such as a `kineplan.parallel.Cluster`.
        progress: Whether to show a progress bar.
    """
    budgets = _budgets(methods, epochs)
    if not (1 <= seeds <= MOST_SEEDS and seed >= 0):
        raise InputError(f"seeds must be from 1 to {MOST_SEEDS:,}, and seed zero or more.")
    scenario, rows = load(scenario), {name: Row(budget) for name, budget in budgets.items()}
    with progress_bar("Comparing", len(rows) * seeds, show=progress) as advance:
        for alone in (False, True):  # See `Method.libraries`.
            names = [name for name in rows if bool(METHODS[name].libraries) == alone]
            tasks = [Task(name, budgets[name], seed + more) for name in names for more in range(seeds)]
            runs = run_tasks(run, scenario, tasks, executor=executor, threads=1 if alone else threads)
            for task, outcome in zip(tasks, runs, strict=True):
                row = rows[task.method]
                if isinstance(outcome, str):
                    row.note = outcome
                else:
                    row.runs.append(outcome.figures)
                    row.scores.append(outcome.course.scores)
                    row.day = row.day or Simulation(scenario, outcome.course.plans, seed=task.seed).finish()
                advance(1)
    return Comparison(scenario, range(seed, seed + seeds), rows)


def _budgets(methods: Iterable[str] | None, epochs: int | Mapping[str, int] | None) -> dict[str, int]:
    """The epochs of each chosen method, in the order of the table."""
    chosen = list(METHODS) if methods is None else [methods] if isinstance(methods, str) else list(methods)
    if not isinstance(epochs, Mapping):
        epochs = {} if epochs is None else dict.fromkeys(chosen, epochs)
    if unknown := [name for name in (*chosen, *epochs) if name not in METHODS]:
        raise InputError(f"There is no method {unknown[0]!r}. The methods are {', '.join(METHODS)}.")
    if not chosen:
        raise InputError(f"Choose at least one method of {', '.join(METHODS)}.")
    if wrong := [count for count in epochs.values() if count not in range(1, MOST_EPOCHS + 1)]:
        raise InputError(f"epochs must be from 1 to {MOST_EPOCHS:,}, not {wrong[0]}.")
    return {
        name: method.epochs and int(epochs.get(name, method.epochs))
        for name, method in METHODS.items()
        if name in chosen
    }
