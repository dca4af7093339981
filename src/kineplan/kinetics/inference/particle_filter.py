"""Algorithm 1: a particle filter that takes observations one at a time.

Each step resamples the particles if their weights have grown uneven, simulates them up to the observation,
and weighs them by its likelihood. The product of the mean weights estimates the likelihood of all the data,
without bias. `dynamics.py` moves the particles and `cloud.py` weighs them; this module joins the two.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError, KineplanError
from kineplan.kinetics.inference.cloud import SCHEMES, Cloud, Genealogy
from kineplan.kinetics.inference.data import reporting_interval, rows_of
from kineplan.kinetics.inference.dynamics import ModelDynamics, Propagator, reset_columns
from kineplan.kinetics.inference.forecasts import Forecast, Present, forecast_reports
from kineplan.kinetics.inference.likelihood import checked, tied
from kineplan.kinetics.inference.observations import Observations
from kineplan.kinetics.models.checks import require
from kineplan.kinetics.models.initial_state import Initial
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.simulation import runner
from kineplan.kinetics.simulation.ensembles import Ensemble, time_grid
from kineplan.kinetics.simulation.late_progress import late_progress_bar

if TYPE_CHECKING:
    import pandas as pd


class ImpossibleObservationError(KineplanError):
    """No particle can explain an observation."""


class Step(NamedTuple):
    log_likelihood: float  # Of this observation, given those before.
    effective_size: float  # The mean over blocks.


@dataclass(frozen=True, repr=False)
class Filtered:
    """The estimate after each observation, as times × names. `low` and `high` bound the central 90%."""

    times: np.ndarray
    names: tuple[str, ...]
    mean: np.ndarray
    sd: np.ndarray
    low: np.ndarray
    high: np.ndarray
    effective_size: np.ndarray
    log_likelihoods: np.ndarray
    seed: int

    def __repr__(self) -> str:
        return f"<Filtered over {len(self.times)} observations, log-likelihood {self.log_likelihood:.2f}>"

    @property
    def log_likelihood(self) -> float:
        return float(self.log_likelihoods.sum())

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        kinds = "mean", "sd", "low", "high"
        columns = {f"{name}-{k}": getattr(self, k)[:, i] for i, name in enumerate(self.names) for k in kinds}
        ends = {"effective_size": self.effective_size, "log_likelihood": self.log_likelihoods}
        return pd.DataFrame({"time": self.times, **columns, **ends})


class ParticleFilter:
    """Tracks a hidden state from noisy, partial observations. `cloud` holds the present estimate.

    `dynamics` is a `Model`, or any `Propagator`, whose particles `initial` then gives. `observations` is one
    `Observation` or several, or a function `(states, values, time)` that returns each particle's
    log-likelihood (particles × blocks, if there are blocks).

    `particles` particles start at the time `start`, from the model's counts or from `initial`. They are
    resampled by the scheme `resampling` whenever their effective size is under the share `resample_below`.

    `blocks` numbers the block of each column of the state; blocks are weighted and resampled separately.
    `reset` names species that count what happened since the last observation, such as new cases.
    `keep_paths` allows `paths`. An observation that no particle explains raises an error; with
    `skip_impossible` it is ignored, its time joins `impossible`, and the log-likelihood becomes −∞.
    `engine` takes the fields of `Engine`.
    """

    def __init__(
        self,
        dynamics: Model | Propagator,
        observations: Observations,
        particles: int = 1000,
        *,
        seed: runner.Seed = None,
        start: float = 0.0,
        initial: Initial | None = None,
        blocks: ArrayLike | None = None,
        reset: Sequence[str] = (),
        resample_below: float = 0.5,
        resampling: str = "systematic",
        keep_paths: bool = False,
        skip_impossible: bool = False,
        **engine: Any,
    ) -> None:
        require(resampling, SCHEMES, f"a resampling scheme ({', '.join(SCHEMES)})")
        self._rng, self.seed = runner.generator(seed)
        self._progress = runner.Engine(**engine).progress
        self.dynamics = ModelDynamics(dynamics, **engine) if isinstance(dynamics, Model) else dynamics
        if isinstance(self.dynamics, ModelDynamics):
            model: Model | None = self.dynamics.model
            states = self.dynamics.first(
                runner.at_least_one(particles, "particles"), self._rng, initial, start
            )
        else:
            model = None
            states = np.array(initial)
            if states.ndim != 2 or not states.size:
                raise InputError("With a propagator of your own, initial must be particles × columns.")
        self.names = model.columns if model else tuple(map(str, range(states.shape[1])))
        self.model = model
        self.cloud = Cloud(states, blocks)
        self.likelihood = tied(observations, model, self.cloud.blocks)
        if keep_paths and self.cloud.blocks.any():
            raise InputError("Blocks have separate ancestries, so keep_paths cannot be combined with blocks.")
        self.genealogy = Genealogy(start, states) if keep_paths else None
        self.time = self._start = float(start)
        self.log_likelihood = 0.0
        self.impossible: list[float] = []
        self._observed: list[float] = []  # The times.
        self._reset = reset_columns(reset, self.names)
        self._resampling = resample_below, resampling
        self._skip_impossible = skip_impossible

    def step(self, time: float, values: Any = None) -> Step:
        """Move on to `time`, and weigh by `values`: a sequence or a mapping, with NaN for missing ones."""
        if not self.time <= time < np.inf:
            raise InputError(f"The filter is at time {self.time:g}, and cannot step to {time:g}.")
        cloud = self.cloud
        if time > self.time:
            parents = cloud.resample(self._rng, *self._resampling)
            if self._observed[-1:] == [self.time]:
                cloud.states[:, self._reset] = 0
            cloud.states = self.dynamics.advance(cloud.states, self.time, time, self._rng)
            self.time = float(time)
            if self.genealogy:
                self.genealogy.add(self.time, cloud.states, parents[:, 0])
        gain = 0.0 if values is None else self._weigh(values)
        return Step(gain, float(cloud.effective_size.mean()))

    def _weigh(self, values: Any) -> float:
        each = self.likelihood(self.cloud.states, values, self.time)
        gain = float(self.cloud.weigh(checked(each, self.cloud.weights.shape, self.time)).sum())
        self.log_likelihood += gain
        self._observed.append(self.time)
        if gain == -np.inf:
            self.impossible.append(self.time)
            if not self._skip_impossible:
                raise ImpossibleObservationError(
                    f"The log-likelihood is -inf at time {self.time:g}: no particle can explain that "
                    "observation. Check it, use more particles, or allow for more noise."
                )
        return gain

    def run(self, times: ArrayLike, values: Any) -> Filtered:
        """Step through `times`, with one item of `values` for each."""
        times = time_grid(self.time, None, 0, times)
        values = rows_of(values, times)
        steps = []
        estimates = np.empty((4, len(times), len(self.names)))
        with late_progress_bar("Filtering", len(times), show=self._progress) as reach:
            for i, (time, seen) in enumerate(zip(times, values, strict=True)):
                steps.append(self.step(time, seen))
                summary = [self.cloud.mean(), self.cloud.sd(), *self.cloud.quantile([0.05, 0.95])]
                estimates[:, i] = np.array(summary)[:, : len(self.names)]
                reach(i + 1)
        mean, sd, low, high = estimates
        gains, sizes = np.array(steps).T
        return Filtered(times, self.names, mean, sd, low, high, sizes, gains, self.seed)

    def sample(self, count: int | None = None, *, seed: runner.Seed = None) -> np.ndarray:
        """Equally weighted states of the present. As with `paths` and `forecast`, nothing changes."""
        return self.cloud.sample(self._count(count), self._aside(seed))

    def paths(self, count: int | None = None, *, seed: runner.Seed = None) -> Ensemble:
        """Equation 15: whole paths given all the observations, with a state for the start and each step."""
        if self.genealogy is None:
            raise InputError("To trace paths back, make the filter with keep_paths=True.")
        paths = self.genealogy.trace(self.cloud.draw(self._count(count), self._aside(seed))[:, 0])
        return Ensemble(np.array(self.genealogy.times), self.names, paths, self.seed)

    def forecast(
        self,
        times: ArrayLike,
        count: int | None = None,
        *,
        interval: float | None = None,
        seed: runner.Seed = None,
    ) -> Ensemble:
        """The hidden counts of `count` runs from the present estimate, recorded at `times`.

        Species in `reset` go on returning to 0 at the data's own interval, or at `interval`.
        """
        times = time_grid(self.time, None, 0, times)
        runs = self.present(interval).runs(self.dynamics, times, self._count(count), self._aside(seed))
        counts = np.stack([states[:, : len(self.names)].astype(float) for states in runs], axis=1)
        return Ensemble(times, self.names, counts, self.seed)

    def forecast_reports(
        self,
        until: float,
        count: int | None = None,
        *,
        interval: float | None = None,
        seed: runner.Seed = None,
    ) -> Forecast:
        """What `count` runs would report up to `until`, at the data's own interval or at `interval`."""
        present = self.present(interval)
        rng = self._aside(seed)
        return forecast_reports(
            present, self.dynamics, self.likelihood, until, self._count(count), rng, self._progress
        )

    def present(self, interval: float | None = None) -> Present:
        """The present estimate, as forecasts and `optimize` go on from it."""
        if interval is None:
            interval = reporting_interval(self._start, self._observed)
        last = self._observed[-1] if self._observed else self._start
        return Present(self.time, self.cloud.sample, self.names, self._reset, last, interval)

    def _count(self, count: int | None) -> int:
        return len(self.cloud.states) if count is None else runner.at_least_one(count, "count")

    def _aside(self, seed: runner.Seed) -> np.random.Generator:
        """A stream apart from the filter's own, and by default fixed by its seed and its time."""
        return np.random.default_rng([self.seed, 1, abs(hash(self.time))] if seed is None else seed)
