"""Paths under given values of the controls: where they start, and the grid on which they are rewarded.

An even grid over a long horizon can step over all that happens, such as a short epidemic. So an interval is
split while the mean of some count changes much within it, and the paths are drawn again.
"""

from typing import Any

import numpy as np

from kineplan.kinetics.control.controls import Controls
from kineplan.kinetics.control.path_samples import Sample, conditioned_paths, free_paths
from kineplan.kinetics.control.rewards import Objective
from kineplan.kinetics.inference.data import History
from kineplan.kinetics.inference.particle_filter import ParticleFilter
from kineplan.kinetics.inference.posterior import Posterior
from kineplan.kinetics.models.model import Model

Estimate = ParticleFilter | Posterior
MOST_OF_RANGE = 0.1  # The share of its range by which a mean count may change in one interval.
MOST_OF_AREA = 0.005  # The share of its integral that one interval may leave in doubt.
MOST_INTERVALS = 1000
INSTANT = 1e-10  # As a share of the horizon: the gap between the two sides of a jump.


class Episodes:
    """`times` is the first grid, which is refined if `adaptive`. `optimize` explains the other arguments."""

    def __init__(
        self,
        search: Controls,
        objective: Objective,
        times: np.ndarray,
        adaptive: bool,
        initial: Any,
        history: History | None,
        engine: dict[str, Any],
    ) -> None:
        self._search = search
        self._objective = objective
        self._times = times
        self._adaptive = adaptive and not history
        self._initial = initial
        self._history = history
        self._engine = engine
        self._instant = INSTANT * (times[-1] - times[0])
        self._present = initial.present() if isinstance(initial, Estimate) else None
        self._resets = times[:0]
        if self._present and self._present.interval:
            self._resets = self._present.resets(times)

    def sample(
        self, values: np.ndarray, runs: int, rng: np.random.Generator, tally: bool
    ) -> tuple[Model, Sample]:
        """The model with these values, and paths on a grid fine enough. The objective takes that grid."""
        model = self._search.model(values)
        sample = self._paths(model, runs, rng, tally)
        while self._adaptive and len(
            extra := self._refinement(sample.times, sample.states[:, :, : len(model.species)])
        ):
            self._times = np.union1d(self._times, extra)
            sample = self._paths(model, runs, rng, tally)
        return model, sample

    def rewards(self, points: np.ndarray, runs: int, rng: np.random.Generator) -> np.ndarray:
        """The mean reward with each row of `points` as the values, all from the same random numbers."""
        seed = rng.integers(2**53)
        means = []
        for values in points:
            model = self._search.model(values)
            sample = self._paths(model, runs, np.random.default_rng(seed), tally=False)
            means.append(self._objective.earned(model, sample.states).sum(axis=1).mean())
        return np.array(means)

    def _paths(self, model: Model, runs: int, rng: np.random.Generator, tally: bool) -> Sample:
        start, end = self._times[[0, -1]]
        jumps = model.changes(start, end) if model.structure.watched else model.event_times
        sides = np.concatenate([jumps - self._instant, self._resets, self._resets + self._instant])
        grid = self._objective.lay_out(model, np.union1d(self._times, sides[(start < sides) & (sides < end)]))
        if self._history:
            initial = self._states(model, runs, rng) if self._present else self._initial
            return conditioned_paths(model, grid, runs, rng, initial, self._history, **self._engine)
        counters = [self._present.names[column] for column in self._present.reset] if self._present else []
        reset = [model.structure.column[name] for name in counters if name in model.species]
        states = self._states(model, runs, rng)
        return free_paths(
            model, grid, states, rng, tally=tally, reset=reset, reset_times=self._resets, **self._engine
        )

    def _states(self, model: Model, runs: int, rng: np.random.Generator) -> np.ndarray:
        start = self._times[0]
        if not self._present:
            return model.states(runs, rng, self._initial, start)
        drawn = self._present.sample(runs, rng)
        source = (
            self._initial.unknowns.carrier if isinstance(self._initial, Posterior) else self._initial.model
        )
        if source is None:
            return model.states(runs, rng, drawn, start)
        # The model may have more than the one that was filtered, such as the events of a policy.
        shared = {
            name: drawn[:, i] for i, name in enumerate(source.columns) if name in model.structure.column
        }
        states = model.states(runs, rng, None, start, shared)
        for name, values in shared.items():
            states[:, model.structure.column[name]] = values
        held = {event.condition: i for i, event in enumerate(source.structure.watched, len(source.columns))}
        for i, event in enumerate(model.structure.watched, len(model.columns)):
            if event.condition in held:
                states[:, i] = drawn[:, held[event.condition]]
        return states

    def _refinement(self, grid: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The times to add, given paths × times × species."""
        mean = counts.mean(axis=0)
        lengths = np.diff(grid)[:, None]
        noise = np.diff(counts[:256], axis=1).std(axis=0) / np.sqrt(len(counts))
        change = np.maximum(abs(np.diff(mean, axis=0)) - 4 * noise - 2 / len(counts), 0)
        area = (np.minimum(mean[1:], mean[:-1]) * lengths).sum(axis=0)
        coarse = (change > MOST_OF_RANGE * np.ptp(mean, axis=0)) | (
            change * lengths / 2 > MOST_OF_AREA * area
        )
        split = np.flatnonzero(coarse.any(axis=1) & (lengths[:, 0] > 100 * self._instant))
        split = split[: max(0, MOST_INTERVALS - len(self._times)) // 3]
        return (grid[split, None] + lengths[split] * [0.25, 0.5, 0.75]).ravel()
