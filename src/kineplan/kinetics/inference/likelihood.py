"""Observations tied to the columns and the parameters of a model."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from kineplan.errors import InputError
from kineplan.kinetics.inference.observations import Observation, Observations
from kineplan.kinetics.models.checks import require
from kineplan.kinetics.models.expressions import Tree, names
from kineplan.kinetics.models.model import Model


def tied(observations: Observations, model: Model | None, blocks: np.ndarray | None = None) -> Any:
    """A function `(states, values, time)` for any kind of `observations`: itself, or a `Likelihood`."""
    if callable(observations):
        return observations
    if blocks is None:
        assert model
        blocks = np.zeros(model.structure.width, int)
    return Likelihood(
        [observations] if isinstance(observations, Observation) else observations, model, blocks
    )


def checked(log_likelihoods: Any, shape: tuple[int, ...], time: float) -> np.ndarray:
    """What such a function returned, as particles × blocks."""
    each = np.asarray(log_likelihoods, float)
    each = each[:, None] if each.ndim == 1 else each
    if each.shape != shape or not (each < np.inf).all():
        raise InputError(f"At time {time:g}, the log-likelihoods are not {shape} numbers below infinity.")
    return each


class Likelihood:
    """Calling it gives particles × blocks. `blocks` has the block of each column of the state."""

    def __init__(self, observations: Sequence[Observation], model: Model | None, blocks: np.ndarray) -> None:
        self.observations = observations
        self.model = model
        self.labels = [label for observation in observations for label in observation.labels]
        if not 0 < len(set(self.labels)) == len(self.labels):
            raise InputError(
                "Give at least one measurement, and each a label of its own: {'label': 'species'}."
            )
        self._formulas: dict[int, Tree] = {}  # Of the measurements that are no plain column.
        sources = [source for observation in observations for source in observation.sources]
        self._columns = np.array([self._column(i, source, blocks) for i, source in enumerate(sources)])
        places = range(len(sources)), blocks[self._columns]
        self._membership = sparse.csr_array((np.ones(len(sources)), places), (len(sources), blocks.max() + 1))
        texts = [p for observation in observations for p in observation.parameters if isinstance(p, str)]
        if texts and not model:
            raise InputError(f"Without a model, {texts[0]!r} names nothing. Give a number.")
        self._settings = {text: model.formula(text) for text in texts} if model else {}

    def _column(self, measurement: int, source: Any, blocks: np.ndarray) -> int:
        """A column that a measurement reads, once all that it reads is checked."""
        model = self.model
        read: list[Any] = [source]
        if isinstance(source, str) and model:
            tree = model.formula(source)
            read = [model.structure.column[name] for name in names(tree) if name in model.structure.column]
            if tree not in model.structure.column:
                self._formulas[measurement] = tree
        if not read or not all(isinstance(c, int | np.integer) and 0 <= c < len(blocks) for c in read):
            raise InputError(f"{source!r} is no column of the state, so it cannot be observed.")
        if model and any(c < len(model.columns) and model.columns[c] in model.control_species for c in read):
            raise InputError(f"{source!r} cannot be observed: control species are hidden.")
        if len({blocks[c] for c in read}) > 1:
            raise InputError(f"{source!r} spans several blocks. Put what is observed together in one.")
        return read[0]

    @property
    def names(self) -> set[str]:
        """The names that the formulas of the measurements and of the laws' parameters read."""
        return names(("+", *self._formulas.values(), *self._settings.values()))

    def vector(self, values: Any) -> np.ndarray:
        """One number for each label, from a sequence in their order or a mapping. NaN is missing."""
        if hasattr(values, "keys"):
            for label in values.keys():  # noqa: SIM118 (a pandas Series iterates over its values)
                require(label, self.labels, "observed")
            values = [values.get(label) for label in self.labels]
        seen = np.array(values, float, ndmin=1)
        if seen.shape != (len(self.labels),) or np.isinf(seen).any():
            raise InputError(
                f"An observation is {len(self.labels)} finite number(s), with NaN for a missing one."
            )
        return seen

    def _parts(
        self, states: np.ndarray, time: float, wanted: np.ndarray
    ) -> Iterator[tuple[Observation, np.ndarray, np.ndarray, list[np.ndarray]]]:
        """Each observation with its `wanted` measurements, their hidden values and its parameters."""
        first = 0
        for observation in self.observations:
            (present,) = wanted[first : first + len(observation.labels)].nonzero()
            chosen = first + present
            first += len(observation.labels)
            if not len(present):
                continue
            hidden = states[:, self._columns[chosen]]
            for place, measurement in enumerate(chosen.tolist() if self._formulas else ()):
                if self.model and measurement in self._formulas:
                    hidden[:, place] = self.model.evaluate(self._formulas[measurement], states, time)
            parameters = [
                self._setting(observation, i, states, time) if isinstance(p, str) else p[present]
                for i, p in enumerate(observation.parameters)
            ]
            yield observation, chosen, hidden, parameters

    def _setting(self, observation: Observation, i: int, states: np.ndarray, time: float) -> np.ndarray:
        assert self.model
        text = observation.parameters[i]
        values = self.model.evaluate(self._settings[text], states, time)[:, None]
        if observation.limits:
            limits = observation.limits[i]
            limits._replace(what=f"At time {time:g}, {limits.what.lower()}, {text},").check(values)
        return values

    def __call__(self, states: np.ndarray, values: Any, time: float) -> np.ndarray:
        seen = self.vector(values)
        total = np.zeros((len(states), self._membership.shape[1]))
        for observation, chosen, hidden, parameters in self._parts(states, time, ~np.isnan(seen)):
            given = seen[chosen]
            if observation.counts_only and len(wrong := chosen[(given < 0) | (given % 1 != 0)]):
                raise InputError(
                    f"At time {time:g}, {self.labels[wrong[0]]} is {seen[wrong[0]]:g}, not a count."
                )
            each = np.asarray(observation.log_density(hidden, given, *parameters))
            if each.shape != hidden.shape:
                raise InputError(f"log_density must return particles × measurements, {hidden.shape}.")
            total += (
                each.sum(axis=1, keepdims=True) if total.shape[1] == 1 else each @ self._membership[chosen]
            )
        return total

    def distance(self, states: np.ndarray, values: Any, time: float) -> np.ndarray:
        """How far each state's hidden values are from what was seen, to rank impossible states by."""
        seen = self.vector(values)
        total = np.zeros(len(states))
        for _, chosen, hidden, _ in self._parts(states, time, ~np.isnan(seen)):
            total += abs(hidden - seen[chosen]).sum(axis=1)
        return total

    def implied(self, data: np.ndarray, states: np.ndarray, time: float) -> dict[Any, np.ndarray]:
        """For each source, the hidden values that times × labels of data suggest, for drawing."""
        implied: dict[Any, np.ndarray] = {}
        for observation, chosen, _, parameters in self._parts(states[:1], time, np.ones(len(self.labels))):
            values = data[:, chosen] / (parameters[0] if observation.counts_only else 1)
            implied |= dict(zip(observation.sources, values.T, strict=True))
        return implied

    def draw(self, states: np.ndarray, time: float, rng: np.random.Generator) -> np.ndarray:
        """States × labels: a random report of each state."""
        reports = np.empty((len(states), len(self.labels)))
        for observation, chosen, hidden, parameters in self._parts(states, time, np.ones(len(self.labels))):
            if observation.draw is None:
                raise InputError(
                    f"To forecast {observation.labels[0]}, give its Observation a draw function."
                )
            reports[:, chosen] = observation.draw(rng, hidden, *parameters)
        return reports
