"""`sample_posterior`, and what it returns. `particle_mcmc.py` has the sampler."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.errors import InputError
from kineplan.kinetics.inference import diagnostics, particle_mcmc
from kineplan.kinetics.inference.data import History
from kineplan.kinetics.inference.forecasts import Forecast, Present
from kineplan.kinetics.inference.free_parameters import Control
from kineplan.kinetics.inference.group_filter import GroupFilter
from kineplan.kinetics.inference.observations import named_in
from kineplan.kinetics.inference.particle_filter import ImpossibleObservationError
from kineplan.kinetics.inference.unknowns import Unknowns
from kineplan.kinetics.models.checks import require
from kineplan.kinetics.models.initial_state import Initial
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.models.schedule import Schedule
from kineplan.kinetics.simulation import runner
from kineplan.kinetics.simulation.late_progress import late_progress_bar
from kineplan.outputs import StrPath
from kineplan.tables import read_table
from kineplan.tables.cells import loose

if TYPE_CHECKING:
    import pandas as pd

MIXED_R_HAT = 1.05
MIXED_SIZE = 100
LEAST_DRAWS = 8
_BOOKKEEPING = "chain", "draw", "log_likelihood"


@dataclass(frozen=True, repr=False)
class Posterior:
    """`draws` maps each unknown to chains × draws, as `arviz.from_dict(posterior=...)` takes it.

    `log_likelihoods` is chains × draws too. `acceptance` is the share of proposals that were accepted, with
    `particles` particles. `model` has the posterior's medians.
    """

    draws: dict[str, np.ndarray]
    log_likelihoods: np.ndarray
    acceptance: float
    particles: int
    model: Model
    seed: int
    _filters: GroupFilter = field(kw_only=True)
    _paths: np.ndarray = field(kw_only=True)  # For each draw, a hidden path that goes with it.

    def __repr__(self) -> str:
        return f"{self.summary().round(4).to_string(index=False)}\n{self.verdict}"

    def __getitem__(self, name: str) -> np.ndarray:
        require(name, self.draws, "fitted")
        return self.draws[name]

    @cached_property
    def r_hat(self) -> dict[str, float]:
        """For each unknown, about 1 if the chains agree."""
        return {name: diagnostics.r_hat(draws) for name, draws in self.draws.items()}

    @cached_property
    def effective_size(self) -> dict[str, float]:
        """For each unknown, the number of independent draws that its draws are worth."""
        return {name: diagnostics.bulk_size(draws) for name, draws in self.draws.items()}

    @property
    def mixed(self) -> bool:
        """Whether every R-hat is at most 1.05, and every effective size at least 100."""
        return max(self.r_hat.values()) <= MIXED_R_HAT and min(self.effective_size.values()) >= MIXED_SIZE

    @property
    def verdict(self) -> str:
        worst = max(self.r_hat.values())
        least = min(self.effective_size.values())
        state = "have mixed" if self.mixed else "have not mixed"
        return f"The chains {state}: R-hat is up to {worst:.3f}, and the effective size down to {least:.0f}."

    def interval(self, name: str, level: float = 0.9) -> tuple[float, float]:
        """The central credible interval of an unknown."""
        low, high = np.quantile(self[name], [(1 - level) / 2, (1 + level) / 2])
        return float(low), float(high)

    def summary(self) -> "pd.DataFrame":
        """A row for each unknown: its mean, sd and quantiles, `r_hat`, `ess_bulk` and `ess_tail`."""
        import pandas as pd

        rows = []
        for name, draws in self.draws.items():
            spread = draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.05, 0.5, 0.95])
            rows.append(
                (name, *spread, self.r_hat[name], self.effective_size[name], diagnostics.tail_size(draws))
            )
        columns = ["parameter", "mean", "sd", "q0.05", "q0.5", "q0.95", "r_hat", "ess_bulk", "ess_tail"]
        return pd.DataFrame(rows, columns=columns)

    def table(self) -> "pd.DataFrame":
        """A row for each draw: `chain`, `draw`, the unknowns and `log_likelihood`."""
        import pandas as pd

        chain, draw = np.indices(self.log_likelihoods.shape)
        columns = {"chain": chain, "draw": draw, **self.draws, "log_likelihood": self.log_likelihoods}
        return pd.DataFrame({name: np.asarray(values).ravel() for name, values in columns.items()})

    def forecast(
        self,
        until: float | None = None,
        *,
        runs: int = 4000,
        interval: float | None = None,
        seed: runner.Seed = None,
    ) -> Forecast:
        """The reports up to `until`, at the data's own interval or at `interval`.

        Each of the `runs` goes on from one draw, with that draw's parameters and hidden counts.
        """
        rng = np.random.default_rng([self.seed, 2] if seed is None else seed)
        return self._filters.forecast(self._paths, until, runs, interval, rng)

    @property
    def unknowns(self) -> Unknowns:
        return self._filters.unknowns

    def present(self) -> Present:
        """The parameters and the hidden counts at the last observation, for `optimize`."""
        return self._filters.present(self._paths)


def sample_posterior(
    model: Model,
    priors: Mapping[str, Any],
    history: History,
    *,
    chains: int = 4,
    draws: int = 1000,
    warmup: int = 500,
    particles: int | None = None,
    seed: runner.Seed = None,
    start: float = 0.0,
    initial: Initial | None = None,
    **engine: Any,
) -> Posterior:
    """Draw from the posterior of some unknowns given `history`, by particle MCMC.

    `priors` maps each unknown, named as for `fit`, to a continuous distribution of `scipy.stats`, such as
    `lognorm(0.5, scale=30)`. An initial count is its draw, rounded. Each of the `chains` keeps `draws` draws,
    after `warmup` that it discards. `particles` is by default the fewest with which the chains move well.
    `seed`, `start`, `initial` and `engine` are as in `simulate`.
    """
    chains = runner.at_least_one(chains, "chains")
    warmup = runner.at_least_one(warmup, "warmup")
    if runner.at_least_one(draws, "draws") < LEAST_DRAWS:
        raise InputError(f"draws must be at least {LEAST_DRAWS}, not {draws}.")
    controls = [_support(name, prior) for name, prior in priors.items()]
    model = _within_priors(model, priors, named_in(history.observations))
    filters = GroupFilter(model, controls, history, start, initial, engine)
    unknowns = filters.unknowns
    rng, seed = runner.generator(seed)

    def log_prior(scaled: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = unknowns.natural(scaled)
            densities = [priors[name].logpdf(values[:, place]) for name, place in unknowns.places.items()]
            total = np.hstack(densities).sum(axis=1) + unknowns.log_slope(scaled)
        inside = ((unknowns.low < values) & (values < unknowns.high)).all(axis=1)
        return np.where(inside & np.isfinite(total), total, -np.inf)

    count = None if particles is None else runner.at_least_one(particles, "particles")
    found = particle_mcmc.run_chains(filters, log_prior, chains, draws, warmup, count, rng)
    values = unknowns.natural(found.scaled)
    result = _posterior(
        filters, values, found.log_likelihoods, found.paths, found.accepted.mean(), found.particles, seed
    )
    if not result.mixed:
        logging.getLogger("kineplan").warning("%s Use more warm-up and draws.", result.verdict)
    return result


def read_posterior(
    source: "StrPath | pd.DataFrame",
    model: Model,
    history: History,
    *,
    draws: int = 400,
    particles: int = 1000,
    seed: runner.Seed = None,
    start: float = 0.0,
    initial: Initial | None = None,
    **engine: Any,
) -> Posterior:
    """A posterior from a table with the column `draw` and one for each unknown, as `Posterior.table` gives.

    Up to `draws` rows, evenly spread, become one chain. For the hidden counts that go with each, `history` is
    filtered with `particles` particles. The other arguments are those of `sample_posterior`.
    """
    table = read_table(source, ["draw"], label="draws")
    known = [*model.parameters, *model.species, *named_in(history.observations)]
    spellings = {loose(name): name for name in known} | {name: name for name in known}
    headers = [header for header in table.names if header and loose(header) not in map(loose, _BOOKKEEPING)]
    labels = [spellings.get(header) or spellings.get(loose(header), header) for header in headers]
    for label in labels:
        require(label.partition("[")[0], known, f"a value of the model, but is a column of {table.source}")
    if len(table) < LEAST_DRAWS:
        raise InputError(f"{table.source} has {len(table)} draws, and a posterior needs {LEAST_DRAWS}.")
    controls = [Control(name, -np.inf) for name in dict.fromkeys(label.partition("[")[0] for label in labels)]
    new = [name for name in labels if "[" not in name and name not in (*model.parameters, *model.species)]
    model = model.with_parameters(**{name: table.numbers(name)[0] for name in new})
    filters = GroupFilter(model, controls, history, start, initial, engine)
    unknowns = filters.unknowns
    rows = np.linspace(0, len(table) - 1, min(len(table), max(draws, LEAST_DRAWS))).round().astype(int)
    values = np.column_stack([table.numbers(label) for label in unknowns.labels])[rows]
    rng, seed = runner.generator(seed)
    parts = []
    with late_progress_bar("Filtering", len(values), show=filters.engine.progress) as reach:
        for first in range(0, len(values), 8):
            parts.append(filters.paths(unknowns.scaled(values[first : first + 8]), particles, rng))
            reach(first)
    heights, paths = (np.concatenate(part) for part in zip(*parts, strict=True))
    possible = np.isfinite(heights)
    if possible.mean() < 0.9:
        raise ImpossibleObservationError(
            f"{(~possible).sum()} of {len(values)} draws in {table.source} cannot explain the data. "
            "Check that they belong together, or use more particles."
        )
    return _posterior(
        filters, values[None, possible], heights[None, possible], paths[possible], np.nan, particles, seed
    )


def _posterior(
    filters: GroupFilter,
    values: np.ndarray,
    heights: np.ndarray,
    paths: np.ndarray,
    acceptance: float,
    particles: int,
    seed: int,
) -> Posterior:
    unknowns = filters.unknowns
    values = unknowns.rounded(values)
    draws = {label: values[:, :, i].copy() for i, label in enumerate(unknowns.labels)}
    model = unknowns.applied(unknowns.model, np.median(values, axis=(0, 1)))
    paths = paths.reshape(-1, *paths.shape[-2:])
    return Posterior(
        draws, heights, float(acceptance), particles, model, seed, _filters=filters, _paths=paths
    )


def _support(name: str, prior: Any) -> Control:
    if not all(hasattr(prior, method) for method in ("logpdf", "support", "median")):
        raise InputError(
            f"The prior of {name} must be a continuous distribution, such as stats.uniform(0, 1)."
        )
    low, high = prior.support()
    if not low < high:
        raise InputError(f"The prior of {name} has no range. Check its parameters.")
    return Control(name, low, high)


def _within_priors(model: Model, priors: Mapping[str, Any], may_be_new: set[str]) -> Model:
    """`model`, with the prior's median for each parameter that it lacks or that its prior rules out."""
    medians = {}
    for name, prior in priors.items():
        require(
            name, [*model.parameters, *model.species, *may_be_new], "a parameter or a species of the model"
        )
        value = model.parameters.get(name)
        low, high = prior.support()
        if name in model.species:
            if not low < model.initial_state.row[model.structure.column[name]] < high:
                model = model.replace(initial={name: max(1, round(prior.median()))})
        elif value is None or not (isinstance(value, Schedule) or np.ndim(value) or low < value < high):
            medians[name] = prior.median()
    return model.with_parameters(**medians)
