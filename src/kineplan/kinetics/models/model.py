"""A stochastic kinetic model: species, and events that change their counts at rates (equations 1 to 5)."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from kineplan.errors import InputError
from kineplan.kinetics.models.checks import finite_numbers, require
from kineplan.kinetics.models.definition import Definition, PoissonStart, Reaction
from kineplan.kinetics.models.expressions import Tree, evaluate, names, parse, substitute
from kineplan.kinetics.models.initial_state import Initial, InitialState
from kineplan.kinetics.models.intervals import Interval, array_bounds
from kineplan.kinetics.models.schedule import Schedule
from kineplan.kinetics.models.structure import Structure, from_definition, from_matrices
from kineplan.kinetics.models.text_format import parse_model
from kineplan.kinetics.models.time_dependence import SMOOTH_TIME, smooth_spans, switch_times


class Model:
    """A reaction network, with its parameters and its initial counts.

    >>> sir = Model(["S + I -> 2 I @ beta", "I -> R @ 0.01"], {"S": 999, "I": 1}, {"beta": 1e-4})

    `statements` are the lines of a model file. `A + B -> C @ k` is mass action, which counts combinations:
    `2 A -> B @ k` fires at k·A·(A − 1)/2. `A -> B @= v * A / (K + A)` gives the whole law. `initial` maps
    species to their counts; one that has none starts at 0. `parameters` are numbers or `Schedule`s.

    A *state* is a row of doubles: the counts of `species`, then the parameters that events assign (these
    two make up `columns`), then for each event with a condition to watch, whether it holds.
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
        self._adopt(
            from_definition(statements), statements.initial, statements.parameters, statements.formulas
        )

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
        """A mass-action network of any size.

        `reactants` and `products` are reactions × species matrices, dense or sparse. The constants become the
        parameter `rates`: one for each reaction, or a `Schedule` of such rows. `initial` has a count for each
        species. `species` names the columns, which are otherwise x0, x1 and so on. `control_species` may be
        neither observed nor rewarded.
        """
        model = cls.__new__(cls)
        structure = from_matrices(reactants, products, species, control_species)
        if not isinstance(rates, Schedule) and np.ndim(rates) == 0:
            rates = np.full(len(structure.reactions), rates)
        model._adopt(structure, initial, {"rates": rates}, {})
        return model

    def _adopt(
        self, structure: Structure, initial: Initial, parameters: Mapping[str, Any], formulas: dict[str, Tree]
    ) -> None:
        self.structure = structure
        self.network = structure.network
        self.species = structure.species
        self.reactions = structure.reactions
        self.columns = tuple(structure.column)
        self.control_species = structure.control_species
        self.parameters: dict[str, Any] = {}
        self.initial_state = InitialState(structure, formulas)
        self._set(initial, parameters)

    def __repr__(self) -> str:
        return f"<Model of {len(self.species)} species and {len(self.reactions)} reactions>"

    @property
    def stoichiometry(self) -> sparse.csr_array:
        """Δ: the net change that each reaction (row) makes to each species."""
        return self.structure.stoichiometry.copy()

    @property
    def scale(self) -> float | None:
        """For a model from SBML, the molecules in the file's unit of substance."""
        return self.structure.definition.scale if self.structure.definition else None

    def replace(self, *, initial: Initial | None = None, parameters: Mapping[str, Any] | None = None) -> Self:
        """A copy with some other `initial` counts or `parameters`. Nothing is compiled again.

        What follows from them by an initial assignment is worked out anew.
        """
        for name in parameters or ():
            require(name, self.parameters, "a parameter of the model")
        initial = {} if initial is None else initial
        model = copy.copy(self)
        given = {*(initial if isinstance(initial, Mapping) else self.species), *(parameters or ())}
        model.initial_state = self.initial_state.without_formulas(given)
        model._set(initial, parameters or {})
        return model

    def with_parameters(self, **parameters: Any) -> Self:
        """A copy with these parameters, which may be new: a reporting rate, say, for observations to name."""
        for name in parameters:
            if name == "time" or name in self.species or name in self.structure.outputs:
                raise InputError(
                    f"{name!r} is in use in the model, and is no parameter. Choose another name."
                )
        model = copy.copy(self)
        model.parameters = parameters | self.parameters
        return model.replace(parameters=parameters)

    def _set(self, initial: Initial, parameters: Mapping[str, Any]) -> None:
        structure = self.structure
        self.parameters = self.parameters | {name: self._parameter(name, v) for name, v in parameters.items()}
        self.initial_state.update(initial, self.parameters)
        self._schedules = [value for value in self.parameters.values() if isinstance(value, Schedule)]
        event_times = [event.time for event in structure.timed if not event.watched]
        for name in sorted(names(("+", *structure.moments, *structure.switches, *event_times))):
            if isinstance(self.parameters.get(name), Schedule):
                raise InputError(f"time is compared with {name!r}, which is itself scheduled.")
        self._moments = np.array([evaluate(tree, self.parameters) for tree in structure.moments])
        self.event_times = np.array([evaluate(tree, self.parameters) for tree in event_times])
        self._steady = None
        first = self.coefficients(np.zeros(1))
        if not (self._schedules or structure.moments or structure.switches or structure.smooth):
            self._steady = first

    def _parameter(self, name: str, value: Any) -> Any:
        shape = (len(self.reactions),) if self.structure.from_arrays and name == "rates" else ()
        if not isinstance(value, Schedule):
            return finite_numbers(value, shape, f"Parameter {name}")[()]
        if name in self.structure.column:
            raise InputError(f"Parameter {name} is both scheduled and assigned by an event. Choose one.")
        finite_numbers(value.values[0], shape, f"Each value of the schedule of {name}")
        return value

    def definition(self) -> Definition:
        """The model as it would be written with its present values: a copy, to change and to compile again.

        In a model from arrays, reaction v has the constant `rates[v]`, which the caller must define.
        """
        start = self.initial_state
        counts = zip(self.species, start.row.tolist(), start.drawn, strict=False)
        written = self.structure.definition or self._written_arrays()
        return dataclasses.replace(
            written,
            initial={name: PoissonStart(count) if drawn else count for name, count, drawn in counts},
            parameters=dict(self.parameters),
            outputs=dict(written.outputs),
            formulas=dict(start.formulas),
            per_run=list(written.per_run),
        )

    def _written_arrays(self) -> Definition:
        reactants: Any = self.structure.reactants
        matrices = reactants, reactants + self.structure.stoichiometry
        result = Definition(control_species=set(self.control_species))
        for v, name in enumerate(self.reactions):
            rows = (matrix[[v]] for matrix in matrices)
            left, right = (
                {self.species[m]: int(n) for m, n in zip(r.indices, r.data, strict=True)} for r in rows
            )
            result.reactions.append(Reaction(name, left, right, f"rates[{v}]", True, name))
        return result

    def states(
        self,
        runs: int,
        rng: np.random.Generator,
        initial: Initial | None = None,
        time: float = 0.0,
        per_run: Mapping[str, np.ndarray] | None = None,
    ) -> np.ndarray:
        """A state for each of `runs` to start from at `time`. Random counts are drawn with `rng`.

        `initial` replaces the model's counts: a mapping from species to one count or one for each run, or an
        array whose last axis is the species or a whole state. `per_run` gives each run its own value of
        parameters that are part of the state.
        """
        return self.initial_state.states(runs, rng, self.parameters, initial, time, per_run or {})

    def changes(self, start: float, end: float) -> np.ndarray:
        """The times in (start, end] at which a schedule steps, a condition turns or an event is due."""
        due = self.event_times[(start < self.event_times) & (self.event_times <= end)]
        return np.union1d(self._steps(start, end), due)

    def _steps(self, start: float, end: float) -> np.ndarray:
        steps = [self._moments[(start < self._moments) & (self._moments <= end)]]
        edges = np.union1d(steps[0], [start, np.nextafter(end, np.inf)])
        for switch in self.structure.switches:
            turns = switch_times(switch, self.parameters, edges)
            steps.append(turns[start < turns])
        steps += [schedule.changes(start, end) for schedule in self._schedules]
        return np.unique(np.concatenate(steps))

    def spans(self, start: float, end: float) -> np.ndarray:
        """The times from `start` to `end` from each of which the kernels need new rate constants."""
        if self._steady is not None:
            return np.array([start], float)
        starts = np.concatenate([[start], self._steps(start, end)])
        if not self.structure.smooth:
            return starts
        return smooth_spans(list(self.structure.smooth), self.values, np.append(starts, end))

    def values(self, times: np.ndarray) -> dict[str, Any]:
        """The parameters in force just after each of `times`, as rows where they vary."""
        values = self.parameters | {"time": np.nextafter(times, np.inf)[:, None]}
        for name, value in self.parameters.items():
            if isinstance(value, Schedule):
                values[name] = value(times).reshape(len(times), -1)
        return values

    def coefficients(self, times: np.ndarray, end: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """For each of `times`, a row of the rate constants c_v and one of the constants inside laws.

        With an `end`, those that vary smoothly are bounds that hold up to the next time, or to that end.
        """
        if self._steady is not None and len(times) == 1:
            return self._steady
        values = self.values(times)
        ends = times if end is None else np.append(times[1:], end)
        values[SMOOTH_TIME] = Interval(times[:, None], ends[:, None])
        for term, bounds in self.structure.smooth.items():
            values |= zip(bounds, array_bounds(term, values), strict=True)
        rates = np.repeat(self.structure.scale[None], len(times), axis=0)
        with np.errstate(invalid="ignore"):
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
                scalars = [n for n in self.parameters if n != "rates" or not self.structure.from_arrays]
                require(name, [*scalars, *self.columns], "a species or a parameter of the model")
        return tree

    def evaluate(self, tree: Tree, states: np.ndarray, times: ArrayLike) -> np.ndarray:
        """A formula's value in `states`, whose last axes are `times` (unless that is a number) and state."""
        times = np.asarray(times, float)
        values = {}
        for name in names(tree):
            if name in self.structure.column:
                values[name] = states[..., self.structure.column[name]]
            else:
                value = times if name == "time" else self.parameters[name]
                values[name] = value(times) if isinstance(value, Schedule) else value
        return np.broadcast_to(evaluate(tree, values), states.shape[:-1])
