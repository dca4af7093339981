"""A stochastic kinetic model: species, and events that change their counts at rates (equations 1 to 5)."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from kineplan.errors import InputError
from kineplan.kinetics.models.definition import Definition, PoissonStart
from kineplan.kinetics.models.expressions import Tree, evaluate, names, parse, substitute
from kineplan.kinetics.models.schedule import Schedule
from kineplan.kinetics.models.structure import Structure, from_definition, from_matrices
from kineplan.kinetics.models.text_format import parse_model, start

Initial = Mapping[str, Any] | ArrayLike
MAX_COUNT = 2.0**53  # Counts are held as doubles, which are exact up to here.


class Model:
    """A reaction network, with its parameters and its initial counts.

    >>> sir = Model(["S + I -> 2 I @ beta", "I -> R @ 0.01"], {"S": 999, "I": 1}, {"beta": 1e-4})

    `statements` are the lines of a model file. `A + B -> C @ k` is mass action, which counts combinations:
    `2 A -> B @ k` fires at k·A·(A − 1)/2. `A -> B @= v * A / (K + A)` gives the whole law. A species with
    no initial count starts at 0. A parameter is a number or a `Schedule`.

    A *state* is a row of doubles: the counts of `species`, then the parameters that events assign (these
    two make up `columns`), then for each event whether its condition holds.
    """

    def __init__(
        self,
        statements: str | Iterable[str] | Definition,
        initial: Mapping[str, Any] | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(statements, Definition):
            lines = statements.splitlines() if isinstance(statements, str) else statements
            statements = parse_model(lines, initial or {}, parameters or {})
        self._adopt(from_definition(statements), statements.initial, statements.parameters)

    @classmethod
    def from_arrays(
        cls,
        reactants: Any,
        products: Any,
        rates: ArrayLike | Schedule,
        initial: Initial,
        *,
        species: Sequence[str] | None = None,
        control_species: Iterable[str] = (),
    ) -> Self:
        """A mass-action network of any size, from two reactions × species matrices, dense or sparse.

        The constants become the parameter `rates`: one for each reaction, or a `Schedule` of such rows.
        """
        model = cls.__new__(cls)
        structure = from_matrices(reactants, products, species, control_species)
        if not isinstance(rates, Schedule) and np.ndim(rates) == 0:
            rates = np.full(len(structure.reactions), rates)
        model._adopt(structure, initial, {"rates": rates})
        return model

    def _adopt(self, structure: Structure, initial: Initial, parameters: Mapping[str, Any]) -> None:
        self.structure, self.network = structure, structure.network
        self.species, self.reactions = structure.species, structure.reactions
        self.columns, self.control_species = structure.columns, structure.control_species
        self.parameters: dict[str, Any] = {}
        self._start = np.zeros(structure.width)
        self._start[len(self.columns) :] = structure.held_at_start
        self._drawn = np.zeros(structure.width, bool)  # Where `_start` is the mean of a Poisson count.
        self._set(initial, parameters)

    def __repr__(self) -> str:
        return f"<Model of {len(self.species)} species and {len(self.reactions)} reactions>"

    @property
    def stoichiometry(self) -> sparse.csr_array:
        """Δ: the net change that each reaction (row) makes to each species."""
        net = self.network
        parts = net.change_amount, net.change_species.astype(int), net.change_start.astype(int)
        return sparse.csr_array(parts, (len(self.reactions), len(self.species)))

    def replace(self, *, initial: Initial | None = None, parameters: Mapping[str, Any] | None = None) -> Self:
        """A copy with some other initial counts or parameters. Nothing is compiled again."""
        for name in parameters or ():
            require(name, self.parameters, "a parameter of the model")
        model = copy.copy(self)
        model._start, model._drawn = self._start.copy(), self._drawn.copy()
        model._set({} if initial is None else initial, parameters or {})
        return model

    def _set(self, initial: Initial, parameters: Mapping[str, Any]) -> None:
        count = len(self.species)
        if isinstance(initial, Mapping):
            for name, value in initial.items():
                column, value = self._species_column(name), start(value)
                self._drawn[column] = drawn = isinstance(value, PoissonStart)
                self._start[column] = _numbers(value.mean if drawn else value, (), f"The count of {name}")
        else:
            self._start[:count], self._drawn[:] = _numbers(initial, (count,), "The initial counts"), False
        self._check_counts(np.where(self._drawn, np.floor(self._start), self._start))
        self.parameters = self.parameters | {name: self._parameter(name, v) for name, v in parameters.items()}
        self._schedules = [value for value in self.parameters.values() if isinstance(value, Schedule)]
        for name in self.columns[count:]:
            self._start[self.structure.column[name]] = self.parameters[name]
        for tree in self.structure.moments:
            if any(isinstance(self.parameters[name], Schedule) for name in names(tree)):
                raise InputError(f"time is compared with {min(names(tree))!r}, which is itself scheduled.")
        self._moments = np.array([evaluate(tree, self.parameters) for tree in self.structure.moments])
        self._steady = None
        first = self.coefficients(np.zeros(1))
        self._steady = None if self._schedules or len(self._moments) else first

    def _parameter(self, name: str, value: Any) -> Any:
        shape = (len(self.reactions),) if self.structure.from_arrays else ()
        if not isinstance(value, Schedule):
            return _numbers(value, shape, f"Parameter {name}")[()]
        if name in self.structure.column:
            raise InputError(f"Parameter {name} is both scheduled and assigned by an event. Choose one.")
        _numbers(value.values[0], shape, f"Each value of the schedule of {name}")
        return value

    def _species_column(self, name: str) -> int:
        if self.structure.column.get(name, len(self.species)) >= len(self.species):
            require(name, self.species, "a species of the model")
        return self.structure.column[name]

    def _check_counts(self, states: np.ndarray) -> None:
        counts = states[..., : len(self.species)]
        if (wrong := ~((counts >= 0) & (counts <= MAX_COUNT) & (counts == np.floor(counts)))).any():
            name = self.species[np.argwhere(wrong)[0][-1]]
            raise InputError(
                f"The count of {name} is {counts[wrong][0]:g}, not a whole number from 0 to 2^53."
            )

    def states(
        self, runs: int, rng: np.random.Generator, initial: Initial | None = None, time: float = 0.0
    ) -> np.ndarray:
        """A state for each run to start from at `time`.

        `initial` replaces the model's counts: a mapping from species to one count or one for each run, or an
        array whose last axis is the species or a whole state.
        """
        states = np.empty((runs, len(self._start)))
        states[:] = self._start
        if self._drawn.any():
            states[:, self._drawn] = rng.poisson(states[:, self._drawn])
        if time > 0:
            states[:, len(self.columns) :] = 1  # Events of the past do not happen again.
        if initial is None:
            return states
        if isinstance(initial, Mapping):
            for name, value in initial.items():
                value = start(value)
                value = rng.poisson(value.mean, runs) if isinstance(value, PoissonStart) else value
                shape: tuple[int, ...] = (runs,) if np.ndim(value) else ()
                states[:, self._species_column(name)] = _numbers(value, shape, f"The count of {name}")
        else:
            width = states.shape[1] if np.shape(initial)[-1:] == states.shape[1:] else len(self.species)
            shape = (runs, width) if np.ndim(initial) > 1 else (width,)
            states[:, :width] = _numbers(initial, shape, "The initial counts")
        self._check_counts(states)
        return states

    def changes(self, start: float, end: float) -> np.ndarray:
        """The times in (start, end] at which a schedule steps or a condition on time turns."""
        moments = self._moments[(start < self._moments) & (self._moments <= end)]
        if not self._schedules and not len(moments):
            return moments
        return np.unique(np.concatenate([moments, *(one.changes(start, end) for one in self._schedules)]))

    def values(self, times: np.ndarray) -> dict[str, Any]:
        """The parameters in force just after each of `times`, as rows where they vary."""
        values = self.parameters | {"time": np.nextafter(times, np.inf)[:, None]}
        for name, value in self.parameters.items():
            if isinstance(value, Schedule):
                values[name] = value(times).reshape(len(times), -1)
        return values

    def coefficients(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of `times`, a row of the rate constants c_v and one of the constants inside laws."""
        if self._steady is not None and len(times) == 1:
            return self._steady
        values = self.values(times)
        rates = np.repeat(self.structure.scale[None], len(times), axis=0)
        for tree, reactions in self.structure.coefficients:
            rates[:, reactions] *= evaluate(tree, values)
        if (wrong := ~((rates >= 0) & (rates < np.inf))).any():
            row, v = np.argwhere(wrong)[0]
            raise InputError(
                f"The rate constant of {self.reactions[v]!r} is {rates[row, v]:g} at time {times[row]:g}. "
                "It must be finite and not negative."
            )
        constants = np.empty((len(times), len(self.structure.constants)))
        for column, tree in enumerate(self.structure.constants):
            constants[:, column : column + 1] = evaluate(tree, values)
        return rates, constants

    def formula(self, text: str) -> Tree:
        """The tree of a column's name, or of an expression in columns, parameters, outputs and `time`."""
        tree = text if text in self.structure.column else substitute(parse(text), self.structure.outputs)
        for name in sorted(names(tree)):
            if name not in self.structure.column and name != "time":
                scalars = [] if self.structure.from_arrays else self.parameters
                require(name, [*scalars, *self.columns], "a species or a parameter of the model")
        return tree

    def evaluate(self, tree: Tree, states: np.ndarray, times: ArrayLike) -> np.ndarray:
        """A formula's value in `states`, whose last axes are `times` (unless that is a number) and state."""
        times, values = np.asarray(times, float), {}
        for name in names(tree):
            if name in self.structure.column:
                values[name] = states[..., self.structure.column[name]]
            else:
                value = times if name == "time" else self.parameters[name]
                values[name] = value(times) if isinstance(value, Schedule) else value
        return np.broadcast_to(evaluate(tree, values), states.shape[:-1])


def require(name: Any, known: Iterable[str], kind: str) -> None:
    """Raise, with the nearest spelling, unless `name` is among `known`."""
    if name not in known:
        folded = {other.casefold(): other for other in list(known)[:10_000]}
        close = get_close_matches(str(name).casefold(), folded, 1)
        raise InputError(
            f"{name!r} is not {kind}." + (f" Did you mean {folded[close[0]]!r}?" if close else "")
        )


def _numbers(value: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be numeric, not {value!r:.60}.") from None
    if array.shape != shape:
        wanted = f"an array of shape {shape}" if shape else "one number"
        raise InputError(f"{what} must be {wanted}, not of shape {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{what} must be finite.")
    return array
