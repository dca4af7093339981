"""Where runs start: initial counts, initial assignments, and the events that the start has already passed."""

import copy
import logging
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError
from kineplan.kinetics.models.checks import finite_numbers, require
from kineplan.kinetics.models.definition import PoissonStart, in_order
from kineplan.kinetics.models.expressions import Tree, evaluate, names
from kineplan.kinetics.models.schedule import Schedule
from kineplan.kinetics.models.structure import Structure
from kineplan.kinetics.models.text_format import start
from kineplan.kinetics.models.time_dependence import ALARM_TIME

Initial = Mapping[str, Any] | ArrayLike
MAX_COUNT = 2.0**53  # Counts are held as doubles, which are exact up to here.
NOTABLE_ROUNDING = 0.01  # The share of a count above which its rounding is reported.


class InitialState:
    """A model's first state. `row` holds it, with the mean of a Poisson count wherever `drawn` is true."""

    def __init__(self, structure: Structure, formulas: dict[str, Tree]) -> None:
        self._structure = structure
        self._species = len(structure.species)
        self._whole = np.ones(self._species, bool)
        self._whole[[structure.column[name] for name in structure.levels]] = False
        self.formulas = in_order(formulas)
        self.row = np.zeros(structure.width)
        self.row[len(structure.column) :] = [not event.at_start for event in structure.watched]
        self.drawn = np.zeros(structure.width, bool)
        self._reported: set[str] = set()  # Copies share it, so that each rounding is reported once.

    def without_formulas(self, given: set[str]) -> Self:
        """A copy in which the names `given` no longer follow their initial assignments."""
        result = copy.copy(self)
        result.row = self.row.copy()
        result.drawn = self.drawn.copy()
        result.formulas = {name: tree for name, tree in self.formulas.items() if name not in given}
        return result

    def update(self, initial: Initial, parameters: dict[str, Any]) -> None:
        """Take new counts, and work out the initial assignments. Those to `parameters` are made in place."""
        column = self._structure.column
        if isinstance(initial, Mapping):
            for name, given in initial.items():
                value = start(given)
                self.drawn[self._species_column(name)] = isinstance(value, PoissonStart)
                mean = value.mean if isinstance(value, PoissonStart) else value
                self.row[column[name]] = finite_numbers(mean, (), f"The count of {name}")
        else:
            self.row[: self._species] = finite_numbers(initial, (self._species,), "The initial counts")
            self.drawn[:] = False
        self._follow_formulas(parameters)
        for name in list(column)[self._species :]:
            self.row[column[name]] = parameters[name]
        self._check_counts(np.where(self.drawn, np.floor(self.row), self.row))

    def _follow_formulas(self, parameters: dict[str, Any]) -> None:
        column = self._structure.column
        rounded = []
        for name, tree in self.formulas.items():
            values = {n: parameters[n] if n in parameters else self.row[column[n]] for n in names(tree)}
            scheduled = sorted(n for n, value in values.items() if isinstance(value, Schedule))
            if scheduled and name in parameters:
                raise InputError(
                    f"The parameter {name} is worked out once, so it cannot follow the schedule of "
                    f"{scheduled[0]}. Make it an output, or give it a schedule of its own."
                )
            values |= {n: values[n](0.0) for n in scheduled}
            value = finite_numbers(evaluate(tree, values), (), f"The first value of {name}")[()]
            if name in parameters:
                parameters[name] = value
                continue
            count = value if self.drawn[column[name]] else self._rounded(name, value)
            if abs(count - value) > NOTABLE_ROUNDING * abs(value):
                rounded.append(f"{name} from {value:.3g} to {count:g}")
            self.row[column[name]] = count
        if rounded := [note for note in rounded if note not in self._reported]:
            self._reported.update(rounded)
            logging.getLogger("kineplan").warning("Initial counts are rounded: %s.", "; ".join(rounded[:10]))

    def _rounded(self, name: str, value: Any) -> Any:
        """`value`, as a whole number if `name` is a count."""
        column = self._structure.column[name]
        return np.rint(value) + 0.0 if column < self._species and self._whole[column] else value

    def _species_column(self, name: str) -> int:
        if self._structure.column.get(name, self._species) >= self._species:
            require(name, self._structure.species, "a species of the model")
        return self._structure.column[name]

    def _check_counts(self, states: np.ndarray) -> None:
        counts = states[..., : self._species]
        right = (counts >= 0) & (~self._whole | ((counts <= MAX_COUNT) & (counts == np.floor(counts))))
        if not right.all():
            name = self._structure.species[np.argwhere(~right)[0][-1]]
            raise InputError(
                f"The count of {name} is {counts[~right][0]:g}, not a whole number from 0 to 2^53."
            )

    def states(
        self,
        runs: int,
        rng: np.random.Generator,
        parameters: Mapping[str, Any],
        initial: Initial | None,
        time: float,
        per_run: Mapping[str, np.ndarray],
    ) -> np.ndarray:
        """See `Model.states`."""
        states = np.empty((runs, len(self.row)))
        states[:] = self.row
        if initial is not None and not isinstance(initial, Mapping):
            whole_state = np.shape(initial)[-1:] == states.shape[1:]
            width = states.shape[1] if whole_state else self._species
            shape = (runs, width) if np.ndim(initial) > 1 else (width,)
            self._draw(states, rng, parameters, {}, per_run)
            states[:, :width] = finite_numbers(initial, shape, "The initial counts")
            self._check_counts(states)
            if width > self._species:  # A whole state has its past in it.
                return states
        elif initial or per_run or self.drawn.any():
            self._draw(states, rng, parameters, initial or {}, per_run)
            self._check_counts(states)
        if self._structure.timed or self._structure.watched:
            self._pass_events(states, parameters, time)
        return states

    def _draw(
        self,
        states: np.ndarray,
        rng: np.random.Generator,
        parameters: Mapping[str, Any],
        initial: Mapping[str, Any],
        per_run: Mapping[str, np.ndarray],
    ) -> None:
        """Fill in what differs between runs, and what follows from that by initial assignments."""
        column = self._structure.column
        plain = self.drawn.copy()
        plain[[column[name] for name in self.formulas if name in column]] = False
        if plain.any():
            states[:, plain] = rng.poisson(states[:, plain])
        for name, given in initial.items():
            value = start(given)
            value = rng.poisson(value.mean, len(states)) if isinstance(value, PoissonStart) else value
            shape: tuple[int, ...] = (len(states),) if np.ndim(value) else ()
            states[:, self._species_column(name)] = finite_numbers(value, shape, f"The count of {name}")
        for name, value in per_run.items():
            states[:, column[name]] = value
        for name, tree in self.formulas.items():
            if name in initial or name in per_run:
                continue
            if name in column:
                value = self._evaluate(tree, states, parameters, 0.0)
                if self.drawn[column[name]]:
                    value = rng.poisson(np.maximum(value, 0), len(states))
                states[:, column[name]] = self._rounded(name, value)
            elif changed := sorted(names(tree) & initial.keys()):
                raise InputError(
                    f"The parameter {name} follows from the count of {changed[0]}. "
                    "Set that count with model.replace(initial=...)."
                )

    def _pass_events(self, states: np.ndarray, parameters: Mapping[str, Any], time: float) -> None:
        """Fire the timed events that are due at the start.

        At a start after 0, the initial counts already show what earlier events did to them. The parameters
        still take the values that those events gave.
        """
        structure = self._structure
        column = structure.column
        for held, watched in enumerate(structure.watched, len(column)):
            read = names(watched.condition)
            on_time = "time" in read or ALARM_TIME in read
            if time > 0 and on_time and read.isdisjoint([*structure.species, *structure.outputs]):
                states[:, held] = 1
        due = [(self._evaluate(event.time, states, parameters, time), event) for event in structure.timed]
        passed = [(when, event) for when, event in due if np.any(when <= time)]
        before = states.copy() if passed else states
        last_time = None
        for when, event in sorted(passed, key=lambda pair: np.mean(pair[0])):
            if time <= 0 and (event.watched or not event.at_start):
                continue
            if np.mean(when) != last_time:  # Events of the same time all see the values from before.
                before = states.copy()
                last_time = np.mean(when)
            for name, tree in event.assignments.items():
                is_count = column[name] < self._species
                if time <= 0 or not is_count:
                    value = self._evaluate(
                        tree, before, parameters, time if time <= 0 else float(np.mean(when))
                    )
                    if is_count:
                        value = np.maximum(0, np.floor(value + 0.5) if self._whole[column[name]] else value)
                    np.copyto(states[:, column[name]], value, where=when <= time)

    def _evaluate(self, tree: Tree, states: np.ndarray, parameters: Mapping[str, Any], time: float) -> Any:
        column = self._structure.column
        values: dict[str, Any] = {}
        for name in names(tree):
            value = states[:, column[name]] if name in column else parameters.get(name, time)
            values[name] = value(time) if isinstance(value, Schedule) else value
        return evaluate(tree, values)
