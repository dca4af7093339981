"""The parameters that a search may change, as one flat vector, and how the rate constants depend on them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from kineplan.errors import InputError
from kineplan.kinetics.inference.free_parameters import Chosen, form_of, in_form, listed, within_bounds
from kineplan.kinetics.models.checks import require
from kineplan.kinetics.models.expressions import evaluate, names
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.models.schedule import Schedule


class Controls:
    """`start`, `low` and `high` hold every value of every control; `places` slices them by name.

    `is_rate` marks the values that act only through rate constants, whose effect a path's events show.
    Times, thresholds and constants inside laws do not, and neither does anything unless `events_count`.
    """

    def __init__(
        self, model: Model, chosen: Chosen, start: float, end: float, events_count: bool = True
    ) -> None:
        controls = listed(chosen)
        structure = model.structure
        event_times = [event.time for event in structure.timed]
        formulas = [*structure.constants, *structure.moments, *structure.smooth, *event_times]
        inside = set(model.columns) | names(("+", *formulas, *model.initial_state.formulas.values()))
        self._groups: dict[str, list[Any]] = {control.name: [] for control in controls}
        for tree, reactions in structure.coefficients:
            for name in names(tree) & self._groups.keys():
                self._groups[name].append((tree, np.arange(len(model.reactions))[reactions]))
        self.without_effect = [
            name for name, group in self._groups.items() if not group and name not in inside
        ]
        self._forms = {}
        self.places: dict[str, slice] = {}
        bounded = []
        size = 0
        for control in controls:
            name = control.name
            require(name, model.parameters, "a parameter of the model")
            self._forms[name] = form_of(model.parameters[name], control, start, end)
            bounded.append(within_bounds(self._forms[name], control))
            if start > 0 and name in event_times:  # An event of the past would not happen at all.
                bounded[-1] = np.maximum(bounded[-1], start + 1e-9 * (end - start))
            self.places[name] = slice(size, size + bounded[-1].shape[1])
            size = self.places[name].stop
            if name in inside or not events_count or structure.smooth:
                self._groups[name] = []
        self.start, self.low, self.high = np.hstack(bounded)
        self.is_rate = np.zeros(size, bool)
        self.is_constant = np.zeros(size, bool)  # Neither a schedule nor an array.
        for name, place in self.places.items():
            self.is_rate[place] = bool(self._groups[name])
            self.is_constant[place] = place.stop - place.start == 1
        self._model = model
        affected = [reactions for group in self._groups.values() for _, reactions in group]
        self.reactions = np.unique(np.concatenate([np.zeros(0, int), *affected]))

    def parameters(self, values: np.ndarray) -> dict[str, Any]:
        """The flat vector as numbers and schedules."""
        return {name: in_form(form, values[self.places[name]]) for name, form in self._forms.items()}

    def model(self, values: np.ndarray) -> Model:
        return self._model.replace(parameters=self.parameters(values))

    def nudges(self, values: np.ndarray, times: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """For each control, the entries in force at `times` (as rows), and a small step for each."""
        step = 1e-7 * np.where(values == 0, np.minimum(self.high - self.low, 1), np.abs(values))
        step = np.where(step == 0, 1e-7, np.where(values + step > self.high, -step, step))
        for name, form in self._forms.items():
            entries = np.arange(len(values))[self.places[name]]
            if isinstance(form, Schedule):
                entries = entries.reshape(len(form.times), -1)[form.piece(times)]
            entries = np.broadcast_to(entries, (len(times), entries.shape[-1]))
            yield name, entries, step[entries]

    def slopes(self, model: Model, values: np.ndarray, times: np.ndarray) -> sparse.csr_array:
        """∂c/∂value, with a row for each of `times` and each of `self.reactions`, in that order."""
        given = model.values(times)
        parts = []
        for name, entries, step in self.nudges(values, times):
            for tree, reactions in self._groups[name]:
                rise = evaluate(tree, given | {name: given[name] + step}) - evaluate(tree, given)
                rows = np.add.outer(
                    np.arange(len(times)) * len(self.reactions), self.reactions.searchsorted(reactions)
                )
                cells = np.broadcast_arrays(rise / step * model.structure.scale[reactions], rows, entries)
                parts.append([cell.ravel() for cell in cells])
        slope, row, column = map(np.concatenate, zip(*parts, strict=True))
        return sparse.csr_array((slope, (row, column)), (len(times) * len(self.reactions), len(values)))

    def reestimated(
        self, model: Model, values: np.ndarray, times: np.ndarray, firings: np.ndarray, exposure: np.ndarray
    ) -> np.ndarray:
        """Equation 18: events ÷ exposure, from weighted sums of both as `times` × reactions."""
        slopes = self.slopes(model, values, times).tocoo()
        rates = model.coefficients(times)[0][:, self.reactions].ravel()[slopes.row]
        if len(wrong := slopes.col[~np.isclose(slopes.data * values[slopes.col], rates, rtol=1e-5, atol=0)]):
            name = next(name for name, place in self.places.items() if wrong.min() < place.stop)
            raise InputError(f"Events ÷ exposure needs rates that are proportional to {name}.")
        sharing = np.bincount(slopes.row)[slopes.row]  # Parameters that multiply each other share the step.
        seen = np.bincount(slopes.col, firings[:, self.reactions].ravel()[slopes.row], len(values))
        expected = np.bincount(
            slopes.col, rates * exposure[:, self.reactions].ravel()[slopes.row], len(values)
        )
        root = np.ones(len(values))
        np.maximum.at(root, slopes.col, sharing)
        return values * np.divide(seen, expected, out=np.ones(len(values)), where=expected > 0) ** (1 / root)
