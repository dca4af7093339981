"""Many runs of a model, recorded on a grid of times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError
from kineplan.kinetics.models.checks import require
from kineplan.kinetics.models.initial_state import Initial
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.simulation import runner
from kineplan.kinetics.simulation.late_progress import late_progress_bar
from kineplan.kinetics.simulation.runner import Engine, Seed

if TYPE_CHECKING:
    import pandas as pd

VALUES_PER_PART = 8_000_000


@dataclass(frozen=True, repr=False)
class Moments:
    """The mean and the standard deviation over runs, each as times × names."""

    times: np.ndarray
    names: tuple[str, ...]
    mean: np.ndarray
    sd: np.ndarray
    seed: int

    def __repr__(self) -> str:
        return repr(self.table())

    def table(self) -> "pd.DataFrame":
        """The columns `time`, each `<name>-mean` and each `<name>-sd`."""
        import pandas as pd

        columns = ["time", *(f"{name}-{kind}" for kind in ("mean", "sd") for name in self.names)]
        return pd.DataFrame(np.column_stack([self.times, self.mean, self.sd]), columns=columns)


@dataclass(frozen=True, repr=False)
class Ensemble:
    """`counts` is runs × times × names, and `ensemble["I"]` is runs × times."""

    times: np.ndarray
    names: tuple[str, ...]
    counts: np.ndarray
    seed: int

    def __repr__(self) -> str:
        runs, times, names = self.counts.shape
        return f"<Ensemble of {runs} runs × {times} times × {names} names, seed {self.seed}>"

    def __getitem__(self, name: str) -> np.ndarray:
        require(name, self.names, "recorded")
        return self.counts[:, :, self.names.index(name)]

    @cached_property
    def moments(self) -> Moments:
        sd = self.counts.std(axis=0, ddof=min(1, len(self.counts) - 1))
        return Moments(self.times, self.names, self.counts.mean(axis=0), sd, self.seed)

    def table(self) -> "pd.DataFrame":
        """A row for each run and time."""
        import pandas as pd

        index = pd.MultiIndex.from_product([range(len(self.counts)), self.times], names=["run", "time"])
        return pd.DataFrame(self.counts.reshape(len(index), -1), index, list(self.names))


def simulate(
    model: Model,
    until: float | None = None,
    *,
    steps: int = 100,
    times: ArrayLike | None = None,
    runs: int = 1,
    seed: Seed = None,
    start: float = 0.0,
    initial: Initial | None = None,
    parameters: Mapping[str, Any] | None = None,
    record: Sequence[str] | None = None,
    **engine: Any,
) -> Ensemble:
    """Simulate from `start`, and record at `steps` + 1 even times up to `until`, or else at `times`.

    `runs` is the number of independent runs, and the same `seed` gives the same ones. `initial` (see
    `Model.states`) and `parameters` replace the model's for this call. `record` names the species, outputs or
    expressions to keep; by default, all species and outputs. `engine` takes the fields of `Engine`, such as
    `method="leap"`, `threads` and `executor`.
    """
    model, initial = with_settings(model, parameters, initial)
    grid = time_grid(start, until, steps, times)
    runs = runner.at_least_one(runs, "runs")
    names, trees, columns = _recorded(model, record)
    values = runs * (len(grid) * max(len(columns), len(names)) + model.structure.width)
    runner.check_size(values, "Use moments(), or record fewer species or times.")
    rng, seed = runner.generator(seed)
    states = model.states(runs, rng, initial, start)
    options = Engine(**engine)
    job = runner.new_job(model, runner.timeline(model, start, grid, columns), states, options)
    counts = runner.run(job, states, rng, options).records
    if trees is not None:
        counts = np.stack([model.evaluate(tree, counts, grid) for tree in trees], axis=-1)
    return Ensemble(grid, names, counts, seed)


def moments(
    model: Model,
    until: float | None = None,
    *,
    steps: int = 100,
    times: ArrayLike | None = None,
    runs: int = 1000,
    seed: Seed = None,
    start: float = 0.0,
    **options: Any,
) -> Moments:
    """The moments of `simulate`, with the same arguments, for any number of runs in bounded memory."""
    grid = time_grid(start, until, steps, times)
    runs = runner.at_least_one(runs, "runs")
    rng, seed = runner.generator(seed)
    width = max(map(len, _recorded(model, options.get("record"))[::2]))
    size = max(1, VALUES_PER_PART // (len(grid) * width + model.structure.width))
    mean: Any = 0.0
    squares: Any = 0.0
    with late_progress_bar("Simulating", runs, show=runs > size and options.get("progress", True)) as reach:
        for done in range(0, runs, size):
            count = min(size, runs - done)
            source = rng if done else seed
            part = simulate(model, times=grid, runs=count, seed=source, start=start, **options)
            shift = part.counts.mean(axis=0) - mean
            squares += count * (part.counts.var(axis=0) + shift**2 * done / (done + count))
            mean += shift * (count / (done + count))
            reach(done + count)
    return Moments(grid, part.names, mean, np.sqrt(squares / max(1, runs - 1)), seed)


def with_settings(
    model: Model, parameters: Mapping[str, Any] | None, initial: Initial | None
) -> tuple[Model, Initial | None]:
    """The model for one call, and what is left of `initial`. Initial assignments follow both."""
    if isinstance(initial, Mapping) and model.initial_state.formulas:
        for_all_runs = {name: count for name, count in initial.items() if np.ndim(count) == 0}
        by_run = {name: count for name, count in initial.items() if name not in for_all_runs}
        return model.replace(initial=for_all_runs, parameters=parameters), by_run
    return (model.replace(parameters=parameters) if parameters else model), initial


def time_grid(start: float, until: float | None, steps: int, times: ArrayLike | None) -> np.ndarray:
    """`steps` + 1 even times from `start` to `until`, or else `times`, once they are checked."""
    if (until is None) == (times is None):
        raise InputError("Give either until or times.")
    if until is not None:
        if not -np.inf < start < until < np.inf:
            raise InputError(f"until must be finite and later than the start, {start:g}, not {until:g}.")
        runner.check_size(50.0 * runner.at_least_one(steps, "steps"), "Use fewer steps.")
        times = start + (until - start) * np.arange(steps + 1) / steps
        times[-1] = until
    grid = np.array(times, float, ndmin=1)
    if grid.ndim != 1 or not (
        len(grid) and start <= grid[0] and grid[-1] < np.inf and (grid[1:] > grid[:-1]).all()
    ):
        raise InputError(f"times must be finite and increase, from the start, {start:g}, or later.")
    return grid


def _recorded(model: Model, record: Sequence[str] | None) -> tuple[tuple[str, ...], Any, Sequence[int]]:
    """The names to report, their formulas unless all are plain columns, and the columns that they need."""
    if record is None and not model.structure.outputs:
        return model.columns, None, range(len(model.columns))
    names = (
        (record,) if isinstance(record, str) else tuple(record or (*model.columns, *model.structure.outputs))
    )
    if all(name in model.structure.column for name in names):
        return names, None, [model.structure.column[name] for name in names]
    return names, [model.formula(name) for name in names], range(len(model.columns))
