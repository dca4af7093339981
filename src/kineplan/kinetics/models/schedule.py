"""Values that change in steps over time."""

import math

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError

MAX_CHANGES = 1_000_000


class Schedule:
    """`values[i]` holds from `times[i]` until the next time. The first also holds before, the last after.

    With a `period` the schedule repeats, as rates by time of day do; `times` then start at 0. In a model
    built from arrays, each of `values` is a row with a rate for each reaction.
    """

    def __init__(self, times: ArrayLike, values: ArrayLike, period: float | None = None) -> None:
        self.times = np.array(times, dtype=float, ndmin=1)
        self.values = np.array(values, dtype=float, ndmin=1)
        self.period = period
        if self.times.ndim != 1 or not 0 < len(self.times) == len(self.values):
            raise InputError("A schedule needs one value for each of its times, and at least one.")
        if not (np.isfinite(self.times).all() and (np.diff(self.times) > 0).all()):
            raise InputError("A schedule's times must be finite and must increase.")
        if not np.isfinite(self.values).all():
            raise InputError("A schedule's values must be finite.")
        if period is not None and not self.times[0] == 0 <= self.times[-1] < period < math.inf:
            raise InputError(f"A schedule that repeats every {period:g} needs times from 0 to below that.")

    def __repr__(self) -> str:
        return f"Schedule(times={self.times}, values={self.values}, period={self.period})"

    def __call__(self, times: ArrayLike) -> np.ndarray:
        """The values in force at `times`."""
        return self.values[self.piece(times)]

    def piece(self, times: ArrayLike) -> np.ndarray:
        """The index of the value in force at each of `times`."""
        times = np.asarray(times, dtype=float)
        starts = self._starts(times.min(), times.max())
        return np.maximum(np.searchsorted(starts, times, "right") - 1, 0) % len(self.times)

    def changes(self, start: float, end: float) -> np.ndarray:
        """The times in (start, end] at which a piece begins."""
        starts = self._starts(start, end)
        return starts[(start < starts) & (starts <= end)]

    def _starts(self, start: float, end: float) -> np.ndarray:
        if self.period is None:
            return self.times
        first = math.floor(start / self.period) - 1
        last = math.floor(end / self.period) + 2
        if (last - first) * len(self.times) > MAX_CHANGES:
            raise InputError(f"A schedule changes more than {MAX_CHANGES:,} times before time {end:g}.")
        return np.add.outer(np.arange(first, last) * self.period, self.times).ravel()
