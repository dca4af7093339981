"""Values that change over the day on some links, such as capacity factors and tolls, as step functions."""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline
from kineplan.traffic.scenario import Floats, LinkWindows, Offsets

NEVER = 2**30
"""A time after every day's end."""


class Timetable(NamedTuple):
    """Link l has the steps from first[l] up to first[l + 1]. Each holds its value up to its `until`."""

    first: Offsets
    until: Floats
    value: Floats
    neutral: float
    """The value on links with no steps."""


def timetable(windows: LinkWindows, links: int, combine: np.ufunc) -> Timetable:
    """Flatten `windows` into steps. `combine` is `np.add` or `np.multiply`, and merges overlaps."""
    link = windows.link.astype(np.int64) * (2 * NEVER)
    start, end = (link + np.ceil(np.clip(t, 0, NEVER)).astype(np.int64) for t in (windows.start, windows.end))
    steps = np.unique(np.concatenate([start, end, link + NEVER]))
    after_start, after_end = (np.searchsorted(steps, edge, side="right") for edge in (start, end))
    covers = np.maximum(after_end - after_start, 0)
    covered = np.arange(covers.sum()) + np.repeat(after_start - np.cumsum(covers) + covers, covers)
    value = np.full(len(steps), float(combine.identity))
    combine.at(value, covered, np.repeat(windows.value, covers))
    first = np.searchsorted(steps, np.arange(links + 1) * (2 * NEVER))
    return Timetable(first, (steps % (2 * NEVER)).astype(float), value, float(combine.identity))


@inline
def look_up(table: Timetable, link: int, time: float) -> tuple[float, float]:
    """The value on `link` at `time`, and when it next changes."""
    low, high = table.first[link], table.first[link + 1] - 1
    if high < low:
        return table.neutral, float(NEVER)
    while low < high:
        middle = (low + high) >> 1
        if table.until[middle] <= time:
            low = middle + 1
        else:
            high = middle
    return table.value[low], table.until[low]
