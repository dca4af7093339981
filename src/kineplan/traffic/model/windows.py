"""Values that change over the day on some links, such as capacity factors and tolls.

Users state them as windows of time, which may overlap. Kernels look them up as step functions.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline
from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Floats, Indices, Offsets, ranges
from kineplan.traffic.base.frozen import frozen

NEVER = 2**30
"""A time after every day's end."""


class LinkWindows(NamedTuple):
    """Values that hold on a link from `start` up to `end`."""

    link: Indices = frozen(np.empty(0, np.int32))
    start: Floats = frozen(np.empty(0))
    end: Floats = frozen(np.empty(0))
    value: Floats = frozen(np.empty(0))

    def joined(self, other: "LinkWindows") -> "LinkWindows":
        if not (len(self.link) and len(other.link)):
            return self if len(self.link) else other
        if type(self) is not type(other):
            raise InputError("A scenario can have one kind of toll: on links, at a cordon, or for an area.")
        return type(self)._make(np.append(self[column], other[column]) for column in range(len(self)))

    def same_as(self, other: "LinkWindows") -> bool:
        same_columns = (np.array_equal(self[column], other[column]) for column in range(len(self)))
        return type(self) is type(other) and all(same_columns)


class CordonTolls(LinkWindows):
    """Tolls that are paid on entering one of their links from a link that has none."""


class AreaTolls(LinkWindows):
    """Tolls that a person pays once a day, on the first of their links that she enters."""


class StepFunctions(NamedTuple):
    """Link l has the steps from first[l] up to first[l + 1]. Each holds its value up to its `until`."""

    first: Offsets
    until: Floats
    value: Floats
    neutral: float
    """The value on links with no steps."""


def step_functions(windows: LinkWindows, links: int, combine: np.ufunc) -> StepFunctions:
    """Flatten `windows` into steps. `combine` is `np.add` or `np.multiply`, and merges overlaps."""
    # Each link gets a stretch of its own on one axis of time, so that one sort orders the steps of all.
    stretch = 2 * NEVER
    base = windows.link.astype(np.int64) * stretch
    start = base + np.ceil(np.clip(windows.start, 0, NEVER)).astype(np.int64)
    end = base + np.ceil(np.clip(windows.end, 0, NEVER)).astype(np.int64)
    steps = np.unique(np.concatenate([start, end, base + NEVER]))
    first_covered = np.searchsorted(steps, start, side="right")
    covered = np.maximum(np.searchsorted(steps, end, side="right") - first_covered, 0)
    neutral = float(combine.identity)
    value = np.full(len(steps), neutral)
    combine.at(value, ranges(first_covered, covered), np.repeat(windows.value, covered))
    first = np.searchsorted(steps, np.arange(links + 1) * stretch)
    return frozen(StepFunctions(first, (steps % stretch).astype(float), value, neutral))


@inline
def look_up(steps: StepFunctions, link: int, time: float) -> tuple[float, float]:
    """The value on `link` at `time`, and when it next changes."""
    low = steps.first[link]
    high = steps.first[link + 1] - 1
    if high < low:
        return steps.neutral, float(NEVER)
    while low < high:
        middle = (low + high) >> 1
        if steps.until[middle] <= time:
            low = middle + 1
        else:
            high = middle
    return steps.value[low], steps.until[low]
