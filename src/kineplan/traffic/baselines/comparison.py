"""`compare`: the paper's Table 1, on any scenario.

Each method searches once for each seed, and the best day that it finds is judged. The runs are independent,
so they go to threads or to a cluster. The methods whose libraries start threads of their own run afterwards,
one at a time, so that their CPU time can be told apart.
"""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from contextlib import closing

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.parallel import run_tasks
from kineplan.progress import progress_bar
from kineplan.traffic.baselines.comparison_result import Comparison, MethodRuns
from kineplan.traffic.baselines.methods import METHODS, Task, run
from kineplan.traffic.loading import load
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.planning.options import MOST_EPOCHS
from kineplan.traffic.simulation.simulator import Simulation

MOST_SEEDS = 1000
"""The most runs of one method."""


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
        seed: The first seed.
        threads: How many runs to make at once. It changes no figure but `cpu_s`.
        executor: Where to make the runs instead, such as a `kineplan.parallel.Cluster`.
        progress: Whether to show a progress bar.
    """
    budgets = _budgets(methods, epochs)
    if not (1 <= seeds <= MOST_SEEDS and seed >= 0):
        raise InputError(f"seeds must be from 1 to {MOST_SEEDS:,}, and seed zero or more.")
    scenario = load(scenario, threads=threads)
    rows = {name: MethodRuns(budget) for name, budget in budgets.items()}
    with progress_bar("Comparing", len(rows) * seeds, show=progress) as advance:
        for alone in (False, True):  # See `Method.libraries`.
            names = [name for name in rows if bool(METHODS[name].libraries) == alone]
            tasks = [Task(name, budgets[name], seed + more) for name in names for more in range(seeds)]
            runs = run_tasks(run, scenario, tasks, executor=executor, threads=1 if alone else threads)
            with closing(runs):
                for task, outcome in zip(tasks, runs, strict=True):
                    row = rows[task.method]
                    if isinstance(outcome, str):
                        row.note = outcome
                    else:
                        row.runs.append(outcome.figures)
                        row.scores.append(outcome.found.scores)
                        if row.day is None:
                            row.day = Simulation(scenario, outcome.found.plans, seed=task.seed).finish()
                    advance(1)
    return Comparison(scenario, range(seed, seed + seeds), rows)


def _budgets(methods: Iterable[str] | None, epochs: int | Mapping[str, int] | None) -> dict[str, int]:
    """The epochs of each chosen method, in the order of the table."""
    if methods is None:
        chosen = list(METHODS)
    elif isinstance(methods, str):
        chosen = [methods]
    else:
        chosen = list(methods)
    if not isinstance(epochs, Mapping):
        epochs = {} if epochs is None else dict.fromkeys(chosen, epochs)
    unknown = [name for name in (*chosen, *epochs) if name not in METHODS]
    if unknown:
        raise InputError(f"There is no method {unknown[0]!r}. The methods are {', '.join(METHODS)}.")
    if not chosen:
        raise InputError(f"Choose at least one method of {', '.join(METHODS)}.")
    wrong = [count for count in epochs.values() if count not in range(1, MOST_EPOCHS + 1)]
    if wrong:
        raise InputError(f"epochs must be from 1 to {MOST_EPOCHS:,}, not {wrong[0]}.")
    return {
        name: int(epochs.get(name, method.epochs)) if method.epochs else 0
        for name, method in METHODS.items()
        if name in chosen
    }
