"""What people know of the roads: the mean delay on each link, by the time at which vehicles entered it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.base.arrays import Indices
from kineplan.traffic.model.passages import NOT_LEFT, Passages, drive_seconds
from kineplan.traffic.records.day_record import DayRecord

MOST_BINS = 720
"""The last takes all that comes later."""


class MeanTimes(NamedTuple):
    column: Indices
    """By link. All links with no delay share column 0."""
    delay: NDArray[np.float32]
    """Seconds, by bin and column. Nobody entered a link in the last bin."""
    per_second: float
    """The bins in a second."""


def mean_times(day: DayRecord, bin_seconds: float) -> MeanTimes:
    """As in MATSim, a link counts only if a vehicle drove all of it: not its first, nor its last."""
    passages = day.passages
    waits = np.zeros(len(passages.left), np.int32)
    column = np.zeros(len(day.scenario.network.length), np.int32)
    latest = _find_waits(passages, waits, column)
    column *= np.cumsum(column, dtype=np.int32)
    shape = min(int(latest / bin_seconds) + 2, MOST_BINS), column.max() + 1
    times = MeanTimes(column, np.empty(shape, np.float32), 1 / bin_seconds)
    _average(passages, waits, np.zeros((*shape, 2), np.float32), times)
    return times


@inline
def delay(times: MeanTimes, link: int, entered: float) -> float:
    return times.delay[min(int(entered * times.per_second), len(times.delay) - 1), times.column[link]]


@lean_kernel
def _find_waits(passages: Passages, waits: Indices, is_slow: Indices) -> int:
    """Note each passage's wait, and the links that have any. Return when the last passage ended."""
    latest = 0
    for leg in range(len(passages.leg_departure)):
        for at in range(passages.route_first[leg] + 1, passages.route_first[leg + 1] - 1):
            left = passages.left[at]
            if left == NOT_LEFT:
                break
            waits[at] = left - passages.left[at - 1] - 1 - drive_seconds(passages, leg, at)
            is_slow[passages.route_links[at]] |= waits[at] > 0
            latest = max(latest, left)
    return latest


@lean_kernel
def _average(passages: Passages, waits: Indices, sums: NDArray[np.float32], times: MeanTimes) -> None:
    last = len(sums) - 1
    for leg in range(len(passages.leg_departure)):
        for at in range(passages.route_first[leg] + 1, passages.route_first[leg + 1] - 1):
            if passages.left[at] == NOT_LEFT:
                break
            row = min(int(passages.left[at - 1] * times.per_second), last)
            column = times.column[passages.route_links[at]]
            sums[row, column, 0] += waits[at]
            sums[row, column, 1] += 1
    one = np.float32(1)
    bin_seconds = np.float32(1 / times.per_second)
    for row in range(len(sums)):
        for column in range(sums.shape[1]):
            times.delay[row, column] = sums[row, column, 0] / max(one, sums[row, column, 1])
        # A bin in which nobody entered is not free while the queue of the one before still stands.
        for column in range(sums.shape[1] if row else 0):
            times.delay[row, column] = max(
                times.delay[row, column], times.delay[row - 1, column] - bin_seconds
            )
