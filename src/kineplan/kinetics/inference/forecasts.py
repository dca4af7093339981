"""Forecasts: runs from the present estimate, and the reports that they would give."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError
from kineplan.kinetics.inference.data import refuse_if_none_due, report_times, reset_times
from kineplan.kinetics.inference.dynamics import Propagator
from kineplan.kinetics.inference.likelihood import Likelihood
from kineplan.kinetics.models.checks import require
from kineplan.kinetics.simulation import runner
from kineplan.kinetics.simulation.ensembles import Ensemble
from kineplan.kinetics.simulation.late_progress import late_progress_bar

if TYPE_CHECKING:
    import pandas as pd

LEVELS = 0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975


@dataclass(frozen=True, repr=False)
class Forecast:
    """Random future reports: `reports` is runs × times × labels, and `forecast["cases"]` is runs × times.

    `hidden` has the counts behind them. Where the forecast follows a fit, `data` is past times × labels, and
    `fitted` has reports drawn anew at those times, from paths that are conditioned on the data.
    """

    times: np.ndarray
    labels: tuple[str, ...]
    reports: np.ndarray
    hidden: Ensemble
    data: np.ndarray | None = None
    fitted: Ensemble | None = None

    def __repr__(self) -> str:
        return repr(self.table())

    def __getitem__(self, label: str) -> np.ndarray:
        require(label, self.labels, "observed")
        return self.reports[:, :, self.labels.index(label)]

    def quantiles(self, levels: ArrayLike = LEVELS) -> np.ndarray:
        """Levels × times × labels. Each is a value that some run reported."""
        return np.quantile(self.reports, np.asarray(levels, float), axis=0, method="inverted_cdf")

    def table(self, levels: Sequence[float] = LEVELS) -> "pd.DataFrame":
        """The column `time`, and for each label its mean and its quantiles, such as `cases-q0.05`."""
        import pandas as pd

        quantiles = self.quantiles(levels)
        columns = {"time": self.times}
        for i, label in enumerate(self.labels):
            columns[f"{label}-mean"] = self.reports[:, :, i].mean(axis=0)
            columns |= {f"{label}-q{level:g}": quantiles[j, :, i] for j, level in enumerate(levels)}
        return pd.DataFrame(columns)


class Present(NamedTuple):
    """An estimate of the present, and the way in which reports go on from it."""

    time: float
    sample: Callable[[int, np.random.Generator], np.ndarray]  # Gives that many equally weighted states.
    names: tuple[str, ...]  # Of the columns of a state.
    reset: list[int]  # The columns that return to 0 after each report.
    last_report: float
    interval: float | None

    def resets(self, times: np.ndarray) -> np.ndarray:
        """The times at which a run that is recorded at `times` has its counters reset."""
        if not self.reset:
            return times[:0]
        resets = np.append(self.last_report, reset_times(self.last_report, self.interval, times))
        return resets[resets >= self.time]

    def runs(
        self, dynamics: Propagator, times: np.ndarray, count: int, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """The states of `count` runs at each of `times`."""
        runner.check_size(count * len(times) * len(self.names), "Forecast fewer times or runs.")
        states = self.sample(count, rng)
        resets = set(self.resets(times).tolist())
        recorded = set(times.tolist())
        now = self.time
        for time in sorted(resets | recorded):
            if time > now:
                if now in resets:
                    states[:, self.reset] = 0
                states = dynamics.advance(states, now, time, rng)
                now = time
            if time in recorded:
                yield states


def forecast_reports(
    present: Present,
    dynamics: Propagator,
    likelihood: Any,
    until: float,
    count: int,
    seed: runner.Seed,
    progress: bool,
) -> Forecast:
    """`count` runs up to `until`, with a report at each interval. If that is the present, there are none."""
    if not isinstance(likelihood, Likelihood):
        raise InputError("Reports cannot be drawn from a function of the whole state. Pass an Observation.")
    if present.interval is None:
        raise InputError("The data do not show how often reports come. Give the interval.")
    if not present.time <= until < np.inf:
        raise InputError(f"A forecast must end after the last observation, at {present.time:g}.")
    times = report_times(present.last_report, present.interval, until)
    times = times[times > present.time]
    if until > present.time:
        refuse_if_none_due(times, present.interval, until)
    rng, seed = runner.generator(seed)
    runner.check_size(count * len(times) * len(present.names), "Forecast fewer times or runs.")
    counts = np.empty((count, len(times), len(present.names)))
    reports = np.empty((count, len(times), len(likelihood.labels)))
    with late_progress_bar("Forecasting", len(times), show=progress) as reach:
        for i, states in enumerate(present.runs(dynamics, times, count, rng)):
            counts[:, i] = states[:, : len(present.names)]
            reports[:, i] = likelihood.draw(states, times[i], rng)
            reach(i + 1)
    return Forecast(times, tuple(likelihood.labels), reports, Ensemble(times, present.names, counts, seed))
