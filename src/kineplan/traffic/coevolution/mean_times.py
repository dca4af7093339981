"""What people know of the roads: the mean delay on each link, by the time at which vehicles entered it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.base.arrays import Indices
from kineplan.traffic.model.passages import NOT_LEFT, Passages, drive_seconds
from kineplan.traffic.records.day_record import DayRecord

MOST_BINS = 2000
"""The last takes all that comes later."""


class MeanTimes(NamedTuple):
    column: Indices
    """By link. All links with no delay share column 0."""
    delay: NDArray[np.float32]
    """Seconds, by bin and column."""
    per_second: float
    """The bins in a second."""


class Waits(NamedTuple):
    """The passages of some days, added up by the bin in which they began."""

    column: Indices
    """As in `MeanTimes`."""
    sums: NDArray[np.float32]
    """By bin and column, the seconds waited and the number of vehicles."""


def mean_times(day: DayRecord, bin_seconds: float) -> MeanTimes:
    return averaged(added_waits([day.passages], bin_seconds), bin_seconds)


def added_waits(days: Sequence[Passages], bin_seconds: float) -> Waits:
    """As in MATSim, a link counts only if a vehicle drove all of it: not its first, nor its last."""
    column = np.zeros(len(days[0].roads.seconds), np.int32)
    waits = [np.zeros(len(day.left), np.int32) for day in days]
    latest = max(_find_waits(day, own, column) for day, own in zip(days, waits, strict=True))
    column *= np.cumsum(column, dtype=np.int32)
    sums = np.zeros((min(int(latest / bin_seconds) + 2, MOST_BINS), column.max() + 1, 2), np.float32)
    for day, own in zip(days, waits, strict=True):
        _add_up(day, own, Waits(column, sums), 1 / bin_seconds)
    return Waits(column, sums)


def averaged(waits: Waits, bin_seconds: float) -> MeanTimes:
    times = MeanTimes(waits.column, np.empty(waits.sums.shape[:2], np.float32), 1 / bin_seconds)
    _average(waits.sums, times)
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
def _add_up(passages: Passages, waits: Indices, total: Waits, per_second: float) -> None:
    last = len(total.sums) - 1
    for leg in range(len(passages.leg_departure)):
        for at in range(passages.route_first[leg] + 1, passages.route_first[leg + 1] - 1):
            if passages.left[at] == NOT_LEFT:
                break
            row = min(int(passages.left[at - 1] * per_second), last)
            column = total.column[passages.route_links[at]]
            total.sums[row, column, 0] += waits[at]
            total.sums[row, column, 1] += 1


@lean_kernel
def _average(sums: NDArray[np.float32], times: MeanTimes) -> None:
    least = np.float32(1e-3)
    bin_seconds = np.float32(1 / times.per_second)
    for row in range(len(sums)):
        for column in range(sums.shape[1]):
            times.delay[row, column] = sums[row, column, 0] / max(least, sums[row, column, 1])
        # A bin in which nobody entered is not free while the queue of the one before still stands.
        for column in range(sums.shape[1] if row else 0):
            times.delay[row, column] = max(
                times.delay[row, column], times.delay[row - 1, column] - bin_seconds
            )
