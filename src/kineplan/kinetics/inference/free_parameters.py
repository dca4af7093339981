"""How users name the parameters that a fit or a policy search may change."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError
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


def listed(chosen: Chosen) -> list[Control]:
    items = [chosen] if isinstance(chosen, str | Control) else chosen
    controls = [Control(item) if isinstance(item, str) else item for item in items]
    if not 0 < len(controls) == len({control.name for control in controls}):
        raise InputError("Name at least one parameter to search over, and each only once.")
    return controls


def form_of(value: Any, control: Control, start: float, end: float) -> Any:
    """A parameter's `value`, as a schedule with the spans that `control` asks for, if any."""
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


def within_bounds(form: Any, control: Control) -> np.ndarray:
    """Rows of the starting values, moved within the bounds, and of those bounds."""
    values = form.values if isinstance(form, Schedule) else np.asarray(form)
    try:
        low, high = (np.broadcast_to(np.asarray(b, float), values.shape) for b in (control.low, control.high))
    except ValueError:
        raise InputError(
            f"The bounds of {control.name} must be numbers, or of shape {values.shape}."
        ) from None
    if not ((low <= high) & (low < np.inf) & (-np.inf < high)).all():
        raise InputError(f"The lower bound of {control.name} must be at most the upper.")
    return np.stack([np.clip(values, low, high), low, high]).reshape(3, -1)


def in_form(form: Any, values: np.ndarray) -> Any:
    """Flat `values` as a number, an array or a schedule, whichever `form` is."""
    if isinstance(form, Schedule):
        return Schedule(form.times, values.reshape(form.values.shape), form.period)
    return values.copy() if np.ndim(form) else float(values[0])
