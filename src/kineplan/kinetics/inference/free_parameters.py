"""The parameters that a search may change, as one flat vector, and how the rate constants depend on them."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from kineplan.errors import InputError
from kineplan.kinetics.models.expressions import evaluate, names
from kineplan.kinetics.models.model import Model, require
from kineplan.kinetics.models.schedule import MAX_CHANGES, Schedule


@dataclass(frozen=True)
class Control:
    """A parameter to search over, between `low` and `high`, from its value in the model.

    It keeps the form that it has there, constant or scheduled. To give it a value of its own in each of
    several spans, pass their starting `times`, or their length as `every`; with a `period` they repeat.
    Bounds may be arrays with a number for each value.
    """

    name: str
    low: ArrayLike = 0.0
    high: ArrayLike = np.inf
    _: KW_ONLY
    times: ArrayLike | None = None
    every: float | None = None
    period: float | None = None


Chosen = str | Control | Sequence[str | Control]


class Controls:
    """`start`, `low` and `high` hold every value of every control; `places` slices them by name."""

    def __init__(self, model: Model, chosen: Chosen, start: float, end: float) -> None:
        listed = [chosen] if isinstance(chosen, str | Control) else chosen
        controls = [Control(item) if isinstance(item, str) else item for item in listed]
        if not 0 < len(controls) == len({control.name for control in controls}):
            raise InputError("Name at least one parameter to search over, and each only once.")
        structure = model.structure
        inside = set(model.columns).union(*map(names, (*structure.constants, *structure.moments)))
        self._groups: dict[str, list[Any]] = {control.name: [] for control in controls}
        for tree, reactions in structure.coefficients:
            for name in names(tree) & self._groups.keys():
                self._groups[name].append((tree, np.arange(len(model.reactions))[reactions]))
        self._forms, self.places, columns, size = {}, {}, [], 0
        for control in controls:
            require(name := control.name, model.parameters, "a parameter of the model")
            if name in inside or not self._groups[name]:
                raise InputError(
                    f"{name} is not a rate constant. It may appear only in those factors "
                    "of rates that do not depend on the state, as k does in k * A / (K + A)."
                )
            form = self._forms[name] = _form(model.parameters[name], control, start, end)
            columns.append(_bounded(form.values if isinstance(form, Schedule) else np.asarray(form), control))
            self.places[name] = slice(size, size := size + columns[-1].shape[1])
        self.start, self.low, self.high = np.hstack(columns)
        self._model = model
        self.reactions = np.unique(np.concatenate([v for group in self._groups.values() for _, v in group]))

    def parameters(self, values: np.ndarray) -> dict[str, Any]:
        """The flat vector as numbers and schedules."""
        result: dict[str, Any] = {}
        for name, form in self._forms.items():
            part = values[self.places[name]]
            if isinstance(form, Schedule):
                result[name] = Schedule(form.times, part.reshape(form.values.shape), form.period)
            else:
                result[name] = part.copy() if np.ndim(form) else float(part[0])
        return result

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
        given, parts = model.values(times), []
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


def _form(value: Any, control: Control, start: float, end: float) -> Any:
    times = control.times
    if control.every is not None:
        first, last = (0, control.period) if control.period else (start, end)
        if times is not None or not (last - first) / MAX_CHANGES < control.every < np.inf:
            raise InputError(f"For {control.name}, give either times or a positive length as every.")
        times = first + control.every * np.arange(max(1, np.ceil((last - first) / control.every - 1e-9)))
    if times is None:
        if control.period is not None:
            raise InputError(f"For {control.name}, a period needs times or every.")
        return value
    held = value(times) if isinstance(value, Schedule) else np.repeat([value], np.size(times), axis=0)
    return Schedule(times, held, control.period)


def _bounded(values: np.ndarray, control: Control) -> np.ndarray:
    """Rows of the starting values, moved within the bounds, and of those bounds."""
    try:
        low, high = (np.broadcast_to(np.asarray(b, float), values.shape) for b in (control.low, control.high))
    except ValueError:
        raise InputError(
            f"The bounds of {control.name} must be numbers, or of shape {values.shape}."
        ) from None
    if not ((-np.inf < low) & (low <= high) & (low < np.inf)).all():
        raise InputError(f"The lower bound of {control.name} must be finite, and at most the upper.")
    return np.stack([np.clip(values, low, high), low, high]).reshape(3, -1)
