"""How data depend on the state: p(y | x), a product over what is observed (equation 8)."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import gammaln, xlog1py, xlogy

from kineplan.errors import InputError
from kineplan.kinetics.models.expressions import names
from kineplan.kinetics.models.model import Model, require

Observed = str | Sequence[str | int] | Mapping[str, str | int] | np.ndarray


class Observation:
    """Noisy, independent measurements of species, of expressions in them, or of columns of the state.

    A mapping gives each a label of its own in the data, as in `{"cases": "I + E"}`. For a law of your own,
    pass `log_density(hidden, seen, *parameters)`. It gets particles × measurements, and each one's value and
    parameters, with the missing ones left out. It returns particles × measurements.
    """

    counts_only = False

    def __init__(self, of: Observed, log_density: Callable[..., np.ndarray], *parameters: ArrayLike) -> None:
        of = [of] if isinstance(of, str) else of
        self.labels = [str(label) for label in of]
        self.sources = list(of.values() if isinstance(of, Mapping) else of)
        self.log_density = log_density
        try:
            self.parameters = [np.broadcast_to(np.asarray(p, float), len(self.labels)) for p in parameters]
        except ValueError:
            raise InputError(
                f"Give one number, or one for each of the {len(self.labels)} measurements."
            ) from None

    def implied(self, seen: np.ndarray) -> np.ndarray:
        """The hidden values that these data suggest by themselves, for drawing."""
        return seen / self.parameters[0] if self.counts_only else seen

    def _positive(self, name: str, highest: float = np.finfo(float).max) -> None:
        if not ((self.parameters[0] > 0) & (self.parameters[0] <= highest)).all():
            raise InputError(f"{name} must be above 0{' and at most 1' * (highest == 1)}.")


class Binomial(Observation):
    """Probes: each individual is seen with probability `share`."""

    counts_only = True

    def __init__(self, of: Observed, share: ArrayLike) -> None:
        super().__init__(of, _binomial, share)
        self._positive("The share of a binomial observation", 1)


class Poisson(Observation):
    """Counts whose mean is `scale` times the hidden value, plus a `background`."""

    counts_only = True

    def __init__(self, of: Observed, scale: ArrayLike = 1.0, background: ArrayLike = 0.0) -> None:
        super().__init__(of, _poisson, scale, background)
        self._positive("The scale of a Poisson observation")


class Gaussian(Observation):
    """The hidden value plus normal noise."""

    def __init__(self, of: Observed, sd: ArrayLike) -> None:
        super().__init__(of, _gaussian, sd)
        self._positive("The sd of a Gaussian observation")


def _binomial(hidden: np.ndarray, seen: np.ndarray, share: np.ndarray) -> np.ndarray:
    unseen = np.maximum(hidden - seen, 0)
    ways = gammaln(hidden + 1) - gammaln(seen + 1) - gammaln(unseen + 1)
    return np.where(hidden < seen, -np.inf, ways + xlogy(seen, share) + xlog1py(unseen, -share))


def _poisson(hidden: np.ndarray, seen: np.ndarray, scale: np.ndarray, background: np.ndarray) -> np.ndarray:
    mean = hidden * scale + background
    return xlogy(seen, mean) - mean - gammaln(seen + 1)


def _gaussian(hidden: np.ndarray, seen: np.ndarray, sd: np.ndarray) -> np.ndarray:
    return -0.5 * ((hidden - seen) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


class Likelihood:
    """Observations tied to the columns and blocks of a state. Calling it gives particles × blocks."""

    def __init__(self, observations: Sequence[Observation], model: Model | None, blocks: np.ndarray) -> None:
        self.observations, self.model = observations, model
        self.labels = [label for observation in observations for label in observation.labels]
        self._index = {label: i for i, label in enumerate(self.labels)}
        if not 0 < len(self._index) == len(self.labels):
            raise InputError(
                "Give at least one measurement, and each a label of its own: {'label': 'species'}."
            )
        columns, self._formulas = [], {}
        for i, source in enumerate(source for observation in observations for source in observation.sources):
            read: list[Any] = [source]
            if isinstance(source, str) and model:
                tree = model.formula(source)
                read = [
                    model.structure.column[name] for name in names(tree) if name in model.structure.column
                ]
                if tree not in model.structure.column:
                    self._formulas[i] = tree
            if not read or not all(isinstance(c, int | np.integer) and 0 <= c < len(blocks) for c in read):
                raise InputError(f"{source!r} is no column of the state, so it cannot be observed.")
            if model and model.control_species.intersection(
                model.columns[c] for c in read if c < len(model.columns)
            ):
                raise InputError(f"{source!r} cannot be observed: control species are hidden.")
            if len({blocks[c] for c in read}) > 1:
                raise InputError(f"{source!r} spans several blocks. Put what is observed together in one.")
            columns.append(read[0])
        self._columns = np.array(columns)
        ones, shape = np.ones(len(columns)), (len(columns), blocks.max() + 1)
        self._membership = sparse.csr_array((ones, (range(len(columns)), blocks[self._columns])), shape)

    def vector(self, values: Any) -> np.ndarray:
        """One number for each label, from a sequence in their order or a mapping. NaN is missing."""
        if hasattr(values, "keys"):
            for label in values.keys():  # noqa: SIM118 (a pandas Series iterates over its values)
                require(label, self._index, "observed")
            values = [values.get(label) for label in self.labels]
        seen = np.array(values, float, ndmin=1)
        if seen.shape != (len(self.labels),) or np.isinf(seen).any():
            raise InputError(
                f"An observation is {len(self.labels)} finite number(s), with NaN for a missing one."
            )
        return seen

    def __call__(self, states: np.ndarray, values: Any, time: float) -> np.ndarray:
        seen, first = self.vector(values), 0
        total = np.zeros((len(states), self._membership.shape[1]))
        for observation in self.observations:
            present = np.flatnonzero(~np.isnan(seen[first : first + len(observation.labels)]))
            chosen, first = first + present, first + len(observation.labels)
            if not len(present):
                continue
            if observation.counts_only and len(wrong := chosen[(seen[chosen] < 0) | (seen[chosen] % 1 != 0)]):
                raise InputError(
                    f"At time {time:g}, {self.labels[wrong[0]]} is {seen[wrong[0]]:g}, not a count."
                )
            hidden = states[:, self._columns[chosen]]
            for place in np.flatnonzero(np.isin(chosen, list(self._formulas))) if self._formulas else ():
                assert self.model
                hidden[:, place] = self.model.evaluate(self._formulas[chosen[place]], states, time)
            parameters = (parameter[present] for parameter in observation.parameters)
            each = np.asarray(observation.log_density(hidden, seen[chosen], *parameters))
            if each.shape != hidden.shape:
                raise InputError(f"log_density must return particles × measurements, {hidden.shape}.")
            total += (
                each.sum(axis=1, keepdims=True) if total.shape[1] == 1 else each @ self._membership[chosen]
            )
        return total
