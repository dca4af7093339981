"""The E-step: paths with the statistics of their events, either free or conditioned on data (equation 17)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from kineplan.errors import InputError
from kineplan.kinetics.inference.dynamics import ModelDynamics
from kineplan.kinetics.inference.particle_filter import Observations, ParticleFilter
from kineplan.kinetics.models.model import Initial, Model
from kineplan.kinetics.simulation import runner
from kineplan.kinetics.simulation.ensembles import time_grid
from kineplan.kinetics.simulation.hazards import EXPOSURE, FIRINGS
from kineplan.kinetics.simulation.runner import Engine


@dataclass(frozen=True)
class History:
    """Observed data: one item of `values` for each of `times`. `reset` is as in `ParticleFilter`."""

    observations: Observations
    times: Sequence[float] | np.ndarray
    values: Any
    reset: tuple[str, ...] = field(default=(), kw_only=True)


class Sample(NamedTuple):
    """Equally weighted paths on a grid, between whose times every rate constant is steady."""

    times: np.ndarray
    states: np.ndarray  # Paths × times × state.
    firings: np.ndarray  # Paths × intervals × reactions.
    exposure: np.ndarray  # The same: ∫ g_v dt, which times c_v is the expected number of firings.
    log_likelihood: float = 0.0


def free_paths(
    model: Model,
    grid: np.ndarray,
    runs: int,
    rng: np.random.Generator,
    initial: Initial | None,
    **engine: Any,
) -> Sample:
    _check_size(model, grid, runs)
    states, options = model.states(runs, rng, initial, grid[0]), Engine(**engine)
    line = runner.timeline(model, grid[0], grid, range(model.structure.width))
    batch = runner.run(runner.new_job(model, line, states, options, tally=True), states, rng, options)
    return Sample(grid, batch.records, batch.tallies[:, :, FIRINGS], batch.tallies[:, :, EXPOSURE])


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
    values = history.values.to_dict("records") if hasattr(history.values, "columns") else history.values
    if len(values) != len(times):
        raise InputError(f"There are {len(times)} times, but {len(values)} observations.")
    seen = dict(zip(times, values, strict=True))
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
    paths, width = tracker.paths().counts, model.structure.width
    firings, exposure = np.split(paths[:, 1:, width:], 2, axis=2)
    return Sample(grid, paths[:, :, :width], firings, exposure, tracker.log_likelihood)


def _check_size(model: Model, grid: np.ndarray, runs: int) -> None:
    values = runs * len(grid) * (2 * len(model.reactions) + model.structure.width)
    runner.check_size(2 * values, "Use fewer runs or steps.")
