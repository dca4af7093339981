"""The E-step: paths with the statistics of their events, either free or conditioned on data (equation 17)."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from kineplan.kinetics.inference.data import History, rows_of
from kineplan.kinetics.inference.dynamics import ModelDynamics
from kineplan.kinetics.inference.particle_filter import ParticleFilter
from kineplan.kinetics.models.initial_state import Initial
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.simulation import runner
from kineplan.kinetics.simulation.ensembles import time_grid
from kineplan.kinetics.simulation.hazards import EXPOSURE, FIRINGS
from kineplan.kinetics.simulation.runner import Engine


class Sample(NamedTuple):
    """Equally weighted paths on a grid, between whose times every rate constant is steady."""

    times: np.ndarray
    states: np.ndarray  # Paths × times × state.
    firings: np.ndarray  # Paths × intervals × reactions.
    exposure: np.ndarray  # The same: ∫ g_v dt, which times c_v is the expected number of firings.
    reset: Sequence[int] = ()  # The species that return to 0,
    reset_intervals: Collection[int] = ()  # at the start of these intervals.


def free_paths(
    model: Model,
    grid: np.ndarray,
    states: np.ndarray,
    rng: np.random.Generator,
    *,
    tally: bool = True,
    reset: Sequence[int] = (),
    reset_times: Sequence[float] | np.ndarray = (),
    **engine: Any,
) -> Sample:
    """A path from each of `states`. The columns `reset` return to 0 just after each of `reset_times`."""
    _check_size(model, grid, len(states))
    options = Engine(**engine)
    resets = np.flatnonzero(np.isin(grid[:-1], reset_times)).tolist()
    records = []
    tallies = []
    for first, last in pairwise(sorted({0, *resets, len(grid) - 1})):
        if first in resets:
            states[:, reset] = 0
        line = runner.timeline(model, grid[first], grid[first : last + 1], range(model.structure.width))
        batch = runner.run(runner.new_job(model, line, states, options, tally), states, rng, options)
        states = batch.states
        records.append(batch.records[:, 1:] if first else batch.records)
        tallies.append(batch.tallies)
    paths, events = (np.concatenate(parts, axis=1) if parts[1:] else parts[0] for parts in (records, tallies))
    return Sample(grid, paths, events[:, :, FIRINGS], events[:, :, EXPOSURE], reset, set(resets))


def conditioned_paths(
    model: Model,
    grid: np.ndarray,
    runs: int,
    rng: np.random.Generator,
    initial: Initial | None,
    history: History,
    **engine: Any,
) -> Sample:
    """Paths traced back through a filter. `grid` must hold the history's times."""
    _check_size(model, grid, runs)
    times = time_grid(grid[0], None, 0, history.times)
    seen = dict(zip(times, rows_of(history.values, times), strict=True))
    tracker = ParticleFilter(
        ModelDynamics(model, tally=True, **engine),
        history.observations,
        runs,
        seed=rng,
        start=grid[0],
        initial=initial,
        reset=history.reset,
        keep_paths=True,
    )
    for time in grid:
        tracker.step(time, seen.get(time))
    paths = tracker.paths().counts
    width = model.structure.width
    firings, exposure = np.split(paths[:, 1:, width:], 2, axis=2)
    return Sample(grid, paths[:, :, :width], firings, exposure)


def _check_size(model: Model, grid: np.ndarray, runs: int) -> None:
    values = runs * len(grid) * (2 * len(model.reactions) + model.structure.width)
    runner.check_size(2 * values, "Use fewer runs or steps.")
