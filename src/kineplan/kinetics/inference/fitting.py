"""Maximum likelihood: `fit`, and what it returns. `iterated_filtering.py` has the search."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.errors import InputError
from kineplan.kinetics.inference import iterated_filtering, profiles
from kineplan.kinetics.inference.data import History
from kineplan.kinetics.inference.forecasts import Forecast
from kineplan.kinetics.inference.free_parameters import Chosen
from kineplan.kinetics.inference.group_filter import GroupFilter
from kineplan.kinetics.inference.particle_filter import ImpossibleObservationError
from kineplan.kinetics.models.checks import require
from kineplan.kinetics.models.initial_state import Initial
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.simulation import runner

if TYPE_CHECKING:
    import pandas as pd

AGREEMENT = 1.92  # Starts agree if all end within this of the best, and so within its 95% intervals.


@dataclass(frozen=True, repr=False)
class Fit:
    """The fitted `model` and `parameters`, from the start that ended best.

    `parameter_history` and `log_likelihoods` follow that start, with an entry for each epoch and then the
    fit's. `traces` has the log-likelihoods of every start, as epochs × starts. `ends` is starts × `labels`,
    with the `standard_errors` of their log-likelihoods.
    """

    model: Model
    parameters: dict[str, Any]
    parameter_history: list[dict[str, Any]]
    log_likelihoods: np.ndarray
    seed: int
    labels: tuple[str, ...]
    ends: np.ndarray
    traces: np.ndarray
    standard_errors: np.ndarray
    _filters: GroupFilter = field(kw_only=True)
    _best: np.ndarray = field(kw_only=True)
    _particles: int = field(kw_only=True)

    def __repr__(self) -> str:
        values = ", ".join(f"{label} = {x:.4g}" for label, x in zip(self.labels, self.estimates, strict=True))
        return f"<Fit {values}; log-likelihood {self.log_likelihood:.2f}; {self.verdict}>"

    @property
    def log_likelihood(self) -> float:
        return float(self.log_likelihoods[-1])

    @property
    def estimates(self) -> np.ndarray:
        """The fitted value of each of `labels`."""
        return self.ends[self.traces[-1].argmax()]

    @property
    def agreeing(self) -> int:
        """The starts that ended about as well as the best."""
        heights = self.traces[-1]
        return int((heights.max() - heights <= AGREEMENT + self.standard_errors[heights.argmax()]).sum())

    @property
    def agree(self) -> bool:
        """Whether there were several starts, and all ended about equally well."""
        return 1 < self.agreeing == len(self.ends)

    @property
    def verdict(self) -> str:
        if len(self.ends) == 1:
            return "one start, so nothing confirms it"
        if self.agree:
            return f"all {len(self.ends)} starts agree"
        return f"only {self.agreeing} of {len(self.ends)} starts got this far"

    def table(self) -> "pd.DataFrame":
        """A row for each start: where it ended, its `log_likelihood` and that one's `standard_error`."""
        import pandas as pd

        numbers = np.column_stack([self.ends, self.traces[-1], self.standard_errors])
        return pd.DataFrame(numbers, columns=[*self.labels, "log_likelihood", "standard_error"])

    def profile(self, name: str, level: float = 0.9, *, seed: runner.Seed = None) -> profiles.Profile:
        """The profile likelihood of one of `labels`, and its confidence interval at `level`."""
        require(name, self.labels, "fitted")
        index = self.labels.index(name)
        rng = np.random.default_rng([self.seed, 1, index] if seed is None else seed)
        epochs = len(self.traces) - 1
        return profiles.profile(self._filters, self._best, index, level, self._particles, epochs, rng)

    def forecast(
        self,
        until: float | None = None,
        *,
        runs: int = 2000,
        interval: float | None = None,
        seed: runner.Seed = None,
    ) -> Forecast:
        """As `Posterior.forecast`, but with the parameters at their estimates, as if those were known."""
        rng = np.random.default_rng([self.seed, 2] if seed is None else seed)
        points = np.repeat(self._best[None], 20, axis=0)
        log_likelihoods, paths = self._filters.paths(points, self._particles, rng, each=100)
        return self._filters.forecast(
            paths[np.isfinite(log_likelihoods).repeat(100)], until, runs, interval, rng
        )


def fit(
    model: Model,
    rates: Chosen,
    history: History,
    *,
    starts: int | Sequence[Mapping[str, Any]] = 4,
    particles: int = 384,
    epochs: int = 70,
    seed: runner.Seed = None,
    start: float = 0.0,
    initial: Initial | None = None,
    **engine: Any,
) -> Fit:
    """Find the values that make `history` most likely, by iterated filtering.

    `rates` names what to fit: any parameters, those that the observations name too, and species, whose
    initial counts are then fitted. A value is positive, unless a `Control` in its place gives other bounds.

    `starts` is the number of searches: one from the values in `model`, and the others scattered around them.
    It may also list the starting values of each. A search filters the data `epochs` times, with `particles`
    particles. `seed`, `start`, `initial` and `engine` are as in `simulate`.
    """
    filters = GroupFilter(model, rates, history, start, initial, engine)
    unknowns = filters.unknowns
    particles = runner.at_least_one(particles, "particles")
    epochs = runner.at_least_one(epochs, "epochs")
    rng, seed = runner.generator(seed)
    if isinstance(starts, Sequence):
        if not starts or not all(isinstance(given, Mapping) for given in starts):
            raise InputError("starts must be a number, or a list of mappings from names to values.")
        points = unknowns.scaled(np.array([unknowns.vector(given) for given in starts]))
    else:
        points = iterated_filtering.scattered(
            unknowns.scaled(unknowns.start), runner.at_least_one(starts, "starts"), rng
        )
    search = iterated_filtering.climb(filters, points, particles, epochs, rng)
    heights, errors = iterated_filtering.evaluate(filters, search.estimates, particles, rng)
    best = int(heights.argmax())
    if heights[best] == -np.inf:
        raise ImpossibleObservationError(
            "No search found values that can explain all the data. Check the data, start elsewhere, use more "
            "particles, or allow for more noise."
        )
    visited = unknowns.natural(np.vstack([points[best], search.means[:-1, best], search.estimates[best]]))
    traces = np.vstack([search.log_likelihoods, heights])
    result = Fit(
        model=unknowns.applied(model, visited[-1]),
        parameters=unknowns.parameters(visited[-1]),
        parameter_history=[unknowns.parameters(values) for values in visited],
        log_likelihoods=traces[:, best],
        seed=seed,
        labels=tuple(unknowns.labels),
        ends=unknowns.rounded(unknowns.natural(search.estimates)),
        traces=traces,
        standard_errors=errors,
        _filters=filters,
        _best=search.estimates[best],
        _particles=particles,
    )
    if len(points) > 1 and not result.agree:
        logging.getLogger("kineplan").warning(
            "The fit may not be the maximum: %s. Start from it again, with more epochs or particles.",
            result.verdict,
        )
    return result
