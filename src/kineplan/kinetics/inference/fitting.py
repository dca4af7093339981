"""Maximum-likelihood rates from observed data, by EM.

The E-step traces paths back through a particle filter. The M-step is equation 18 without rewards: events ÷
exposure. Where the data say much less than the paths would, that step is short, so each rate's step is
stretched for as long as it keeps its direction. The estimate is the mean of the last third of the epochs.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kineplan.errors import InputError
from kineplan.kinetics.inference.free_parameters import Chosen, Controls
from kineplan.kinetics.inference.path_samples import History, conditioned_paths
from kineplan.kinetics.models.model import Initial, Model
from kineplan.kinetics.simulation import runner
from kineplan.kinetics.simulation.ensembles import time_grid
from kineplan.kinetics.simulation.late_progress import late_progress_bar

LONGEST_STEP = 0.5  # In log rate, for a stretched step.


@dataclass(frozen=True, repr=False)
class Fit:
    """The fitted `model` and `parameters`. The two histories have an entry for each epoch, then the fit's."""

    model: Model
    parameters: dict[str, Any]
    parameter_history: list[dict[str, Any]]
    log_likelihoods: np.ndarray
    seed: int

    def __repr__(self) -> str:
        return f"<Fit {self.parameters}, log-likelihood {self.log_likelihood:.2f}>"

    @property
    def log_likelihood(self) -> float:
        return float(self.log_likelihoods[-1])


def fit(
    model: Model,
    rates: Chosen,
    history: History,
    *,
    particles: int = 1000,
    epochs: int = 40,
    seed: runner.Seed = None,
    start: float = 0.0,
    initial: Initial | None = None,
    **engine: Any,
) -> Fit:
    """Fit the parameters `rates` (names, or `Control`s), starting from their values in `model`."""
    times, epochs = time_grid(start, None, 0, history.times), runner.at_least_one(epochs, "epochs")
    if times[-1] == start:
        raise InputError("Fitting rates needs an observation after the start.")
    controls, (rng, seed) = Controls(model, rates, start, times[-1]), runner.generator(seed)
    if (controls.start <= 0).any():
        raise InputError("EM cannot move a rate away from 0. Start each fitted parameter above 0.")
    grid = np.union1d([start, *times], controls.model(controls.start).changes(start, times[-1]))
    visited, log_likelihoods = [controls.start], []
    stretch, last = np.ones(len(controls.start)), np.zeros(len(controls.start))
    with late_progress_bar("Fitting", epochs, show=engine.get("progress", True)) as reach:
        for epoch in range(epochs + 1):
            if epoch == epochs:
                visited[-1] = np.mean(visited[-(epochs // 3 + 1) :], axis=0)
            current = controls.model(values := visited[-1])
            sample = conditioned_paths(current, grid, particles, rng, initial, history, **engine)
            log_likelihoods.append(sample.log_likelihood)
            if epoch < epochs:
                totals = sample.firings.sum(axis=0), sample.exposure.sum(axis=0)
                step = np.log(
                    np.maximum(controls.reestimated(current, values, grid[:-1], *totals) / values, 0.01)
                )
                stretch, last = np.maximum(1, stretch * np.where(step * last > 0, 1.5, 0.5)), step
                stretch = np.minimum(stretch, np.maximum(1, LONGEST_STEP / np.maximum(np.abs(step), 1e-9)))
                visited.append(
                    np.clip(values * np.exp(stretch * step), np.maximum(controls.low, 1e-300), controls.high)
                )
            reach(epoch)
    parameters = [controls.parameters(values) for values in visited]
    return Fit(current, parameters[-1], parameters, np.array(log_likelihoods), seed)
