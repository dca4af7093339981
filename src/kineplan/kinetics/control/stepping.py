"""How policy search moves its controls: along the sign of the slope, further each time that it stays (Rprop).

A value that is positive and cannot go below 0 steps in its logarithm. One that may be 0, and any time or
threshold with two bounds, steps in quarters of its range.
"""

import numpy as np

from kineplan.errors import InputError
from kineplan.kinetics.control.controls import Controls

FIRST_STEP = 0.5
FIRST_STEP_AFTER_SCAN = 0.2
LONGEST_STEP = 2.0
NARROWEST_DIFFERENCE = 0.04  # Closer neighbours differ by little but noise.
SCAN_POINTS = 32  # For each value that is scanned,
MOST_SCAN_POINTS = 160  # and in all.


def scan_points(search: Controls, rng: np.random.Generator) -> np.ndarray:
    """The start and, if any control is no rate constant, a Latin hypercube over those with two bounds."""
    scanned = np.flatnonzero(search.is_constant & np.isfinite(search.high - search.low))
    count = 0 if search.is_rate[scanned].all() else min(SCAN_POINTS * len(scanned), MOST_SCAN_POINTS)
    points = np.repeat(search.start[None], count + 1, axis=0)
    for i in scanned if count else ():
        points[1:, i] = (
            search.low[i] + (search.high[i] - search.low[i]) * (rng.permutation(count) + 0.5) / count
        )
    return points


class Rprop:
    def __init__(self, search: Controls) -> None:
        self._low = search.low
        self._high = search.high
        ranged = ~search.is_rate & np.isfinite(search.high - search.low)
        self._logarithmic = (search.start > 0) & (search.low >= 0) & ~ranged
        self._unit = np.where(self._logarithmic, 0, (search.high - search.low) / 4)
        for name, place in search.places.items():
            if np.isinf(self._unit[place]).any():
                raise InputError(
                    f"{name} starts at 0 or may be negative, so it needs a lower and a finite upper bound."
                )
        self._length = np.where(ranged & search.is_constant, FIRST_STEP_AFTER_SCAN, FIRST_STEP)
        self._last = np.zeros(len(search.start))

    def neighbours(self, values: np.ndarray, index: int) -> np.ndarray:
        """Two points, a step below and a step above in one value."""
        move = np.zeros(len(values))
        move[index] = max(self._length[index], NARROWEST_DIFFERENCE)
        return np.array([self._moved(values, -move), self._moved(values, move)])

    def step(self, values: np.ndarray, slope: np.ndarray) -> np.ndarray:
        sign = np.sign(slope)
        sign[np.where(sign > 0, values >= self._high, values <= self._low)] = 0
        factor = np.select([sign * self._last > 0, sign * self._last < 0], [1.2, 0.5], 1.0)
        self._length = np.minimum(self._length * factor, LONGEST_STEP)
        self._last = np.where(sign == 0, self._last, sign)
        return self._moved(values, sign * self._length)

    def _moved(self, values: np.ndarray, move: np.ndarray) -> np.ndarray:
        moved = np.where(self._logarithmic, values * np.exp(move), values + move * self._unit)
        return np.clip(moved, self._low, self._high)
