"""Many particle filters at once, each with parameters of its own: the inner loop of fitting and sampling.

All *groups* are simulated in one call of a kernel, and each is weighed and resampled by itself. Unlike
`ParticleFilter`, this keeps no estimates on the way and resamples at every observation.
"""

import time as clock
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.errors import InputError
from kineplan.kinetics.inference.data import History, reporting_interval, rows_of
from kineplan.kinetics.inference.dynamics import ModelDynamics, reset_columns
from kineplan.kinetics.inference.forecasts import Forecast, Present, forecast_reports
from kineplan.kinetics.inference.free_parameters import Chosen
from kineplan.kinetics.inference.likelihood import Likelihood, checked
from kineplan.kinetics.inference.unknowns import Unknowns
from kineplan.kinetics.models.initial_state import Initial
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.simulation import runner
from kineplan.kinetics.simulation.ensembles import Ensemble, time_grid

WORTH_THREADS = 0.003  # The seconds that a step must take for threads or a cluster to pay.


class Step(NamedTuple):
    """The particles at an observation, and which of them each particle of the next step descends from."""

    states: np.ndarray
    parents: np.ndarray
    log_likelihoods: np.ndarray  # Of each group.


class GroupFilter:
    """Filters `history` under other values of the `chosen` unknowns. The arguments are those of `fit`."""

    def __init__(
        self,
        model: Model,
        chosen: Chosen,
        history: History,
        start: float,
        initial: Initial | None,
        engine: dict[str, Any],
    ) -> None:
        self.times = time_grid(start, None, 0, history.times)
        if self.times[-1] == start:
            raise InputError("Fitting needs an observation after the start.")
        self.start = start
        self.unknowns = unknowns = Unknowns(model, chosen, history.observations, start, self.times[-1])
        self.model = unknowns.carrier
        self.likelihood = unknowns.likelihood
        self.rows = rows_of(history.values, self.times)
        if isinstance(self.likelihood, Likelihood):
            self.rows = [self.likelihood.vector(row) for row in self.rows]
        self._reset = reset_columns(history.reset, self.model.columns)
        self._initial = self._counts(initial)
        self.options = engine
        self.engine = runner.Engine(**engine)
        self._seconds = np.zeros(len(self.times))  # That each step took last time.
        spans = list(zip([start, *self.times], self.times, strict=False))
        self._lines = [runner.timeline(self.model, a, np.unique([a, b]), ()) for a, b in spans]
        self._acting = np.array([unknowns.acting(a, b) for a, b in spans])

    def _counts(self, initial: Initial | None) -> Any:
        """`initial` by name, as the state here has more columns than the caller's."""
        if initial is None:
            return None
        if not hasattr(initial, "keys"):
            states = self.unknowns.model.states(
                len(np.atleast_2d(initial)), np.random.default_rng(0), initial
            )
            initial = dict(zip(self.model.species, states.T if len(states) > 1 else states[0], strict=False))
        counts: Any = initial
        if fitted := [name for name in counts if name in self.unknowns.places]:
            raise InputError(f"{fitted[0]} is fitted, so it cannot be given as initial too.")
        return counts

    def _first(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        count = len(values)
        runner.check_size(count * self.model.structure.width, "Use fewer particles.")
        initial = self._initial and {
            name: np.resize(given, count) if np.ndim(given) else given
            for name, given in self._initial.items()
        }
        return self.model.states(count, rng, initial, self.start, self.unknowns.by_name(values))

    def _steps(
        self, scaled: np.ndarray, rng: np.random.Generator, spread: np.ndarray | None = None
    ) -> Iterator[Step]:
        """Filter from groups × particles × unknowns.

        With `spread`, the unknowns take a random walk, in place in `scaled`, with about that standard
        deviation over all the data.
        """
        groups, particles, size = scaled.shape
        walkers = scaled.reshape(-1, size)
        states = self._first(self.unknowns.natural(walkers), rng)
        engine = replace(self.engine, max_count=self.engine.count_limit(states), progress=False)
        one_thread = replace(engine, threads=1, executor=None)
        strides = self._acting / np.sqrt(np.maximum(self._acting.sum(axis=0), 1))
        for i, (line, seen) in enumerate(zip(self._lines, self.rows, strict=True)):
            if spread is not None:
                walkers += rng.standard_normal(walkers.shape) * (spread * strides[i])
                self.unknowns.write(states, self.unknowns.natural(walkers))
            began = clock.perf_counter()
            job = runner.new_job(self.model, line, states, engine)
            states = runner.run(
                job, states, rng, engine if self._seconds[i] > WORTH_THREADS else one_thread
            ).states
            self._seconds[i] = clock.perf_counter() - began
            time = self.times[i]
            weights = checked(self.likelihood(states, seen, time), (len(states), 1), time).reshape(groups, -1)
            parents = np.empty(len(states), np.int64)
            gains = np.empty(groups)
            offsets = rng.random(len(gains))
            _resample(weights, offsets, parents, gains)
            if spread is not None and gains.min() == -np.inf and isinstance(self.likelihood, Likelihood):
                # From a poor start, follow the particles that come closest.
                closeness = -self.likelihood.distance(states, seen, time).reshape(groups, particles)
                weights = np.where(np.isfinite(gains)[:, None], weights, closeness)
                _resample(weights, offsets, parents, np.empty(groups))
            yield Step(states, parents, gains)
            states = states.take(parents, axis=0)
            states[:, self._reset] = 0
            if spread is not None:
                walkers[:] = walkers.take(parents, axis=0)

    def perturbed(self, scaled: np.ndarray, spread: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One pass of iterated filtering, which changes `scaled`. It returns each group's log-likelihood.

        `scaled` is groups × particles × unknowns, and `spread` has one number, or one for each unknown.
        """
        return np.sum([step.log_likelihoods for step in self._steps(scaled, rng, spread)], axis=0)

    def log_likelihoods(self, scaled: np.ndarray, particles: int, rng: np.random.Generator) -> np.ndarray:
        """An estimate for each row of groups × unknowns. Its exponential has no bias."""
        steps = self._steps(np.repeat(scaled[:, None], particles, axis=1), rng)
        return np.sum([step.log_likelihoods for step in steps], axis=0)

    def paths(
        self, scaled: np.ndarray, particles: int, rng: np.random.Generator, each: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same, and `each` paths from each group given the data, as paths × times × state."""
        groups = len(scaled)
        runner.check_size(
            groups * particles * len(self.times) * self.model.structure.width, "Use fewer particles."
        )
        steps = list(self._steps(np.repeat(scaled[:, None], particles, axis=1), rng))
        chosen = np.repeat(np.arange(groups) * particles, each) + rng.integers(particles, size=groups * each)
        paths = np.empty((len(chosen), len(steps), self.model.structure.width))
        for i in reversed(range(len(steps))):
            chosen = steps[i].parents[chosen]
            paths[:, i] = steps[i].states[chosen]
        return np.sum([step.log_likelihoods for step in steps], axis=0), paths

    def present(self, paths: np.ndarray, interval: float | None = None) -> Present:
        """The estimate of the last observation's time that these paths make."""

        def sample(count: int, rng: np.random.Generator) -> np.ndarray:
            return paths[np.resize(rng.permutation(len(paths)), count), -1]

        last = float(self.times[-1])
        interval = reporting_interval(self.start, self.times) if interval is None else interval
        return Present(last, sample, self.model.columns, self._reset, last, interval)

    def forecast(
        self, paths: np.ndarray, until: float | None, runs: int, interval: float | None, seed: runner.Seed
    ) -> Forecast:
        """Reports along these paths, and on from their ends."""
        rng, seed = runner.generator(seed)
        present = self.present(paths, interval)
        dynamics = ModelDynamics(self.model, **self.options)
        until = present.time if until is None else until
        runs = runner.at_least_one(runs, "runs")
        ahead = forecast_reports(present, dynamics, self.likelihood, until, runs, rng, self.engine.progress)
        past = [self.likelihood.draw(paths[:, i], time, rng) for i, time in enumerate(self.times)]
        fitted = Ensemble(self.times, ahead.labels, np.stack(past, axis=1), seed)
        return replace(ahead, data=np.array(self.rows), fitted=fitted)


@lean_kernel
def _resample(log_weights: np.ndarray, offsets: np.ndarray, parents: np.ndarray, gains: np.ndarray) -> None:
    """Resample each group systematically, and give the logarithm of its mean weight."""
    groups, particles = log_weights.shape
    for group in range(groups):
        first = group * particles
        highest = -np.inf
        for k in range(particles):
            parents[first + k] = first + k
            highest = max(highest, log_weights[group, k])
        gains[group] = highest
        if highest == -np.inf:
            continue
        total = 0.0
        for k in range(particles):
            total += np.exp(log_weights[group, k] - highest)
        gains[group] += np.log(total / particles)
        parent = -1
        reached = 0.0
        for k in range(particles):
            while reached <= (k + offsets[group]) / particles * total and parent < particles - 1:
                parent += 1
                reached += np.exp(log_weights[group, parent] - highest)
            parents[first + k] = first + parent
