"""Array types, and lists of unequal length packed into one array.

Kernels cannot take lists of lists. So all routes, say, stand one after another in one array, and a second
array of *offsets* says where each begins: list i is items[first[i]:first[i + 1]].
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, lean_kernel

Floats = NDArray[np.float64]
Indices = NDArray[np.int32]
Offsets = NDArray[np.int64]
Flags = NDArray[np.bool_]
Objects = NDArray[np.object_]
Records = NDArray[Any]
"""A structured array. Kernels read its fields as attributes."""
Record = Any


def offsets(lengths: np.ndarray) -> Offsets:
    """Where each of some lists begins, and where the last ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def owners(first: Offsets) -> Indices:
    """For each item, the number of its list."""
    return np.repeat(np.arange(len(first) - 1, dtype=np.int32), np.diff(first))


def ranges(starts: np.ndarray, lengths: np.ndarray) -> Offsets:
    """The whole numbers from each of `starts`, so many of each, one run after another."""
    first = offsets(lengths)
    return np.arange(first[-1]) + np.repeat(starts - first[:-1], lengths)


def items_of(first: Offsets, chosen: np.ndarray) -> tuple[Offsets, Offsets]:
    """The offsets of the `chosen` lists when packed alone, and where their items are now."""
    lengths = first[chosen + 1] - first[chosen]
    return offsets(lengths), ranges(first[chosen], lengths)


def gather(source: Indices, starts: np.ndarray, lengths: np.ndarray) -> tuple[Offsets, Indices]:
    """Pack the slices of `source` that have these starts and lengths. Return their offsets and items."""
    first = offsets(lengths)
    items = np.empty(first[-1], np.int32)
    copy_slices(source, starts, lengths, items, first[:-1])
    return first, items


def copy_slices(
    source: Indices, starts: np.ndarray, lengths: np.ndarray, target: Indices, places: np.ndarray
) -> None:
    """Copy slices of `source` to `places` in `target`, with no array of positions as large as they."""
    source = source.view()
    source.flags.writeable = False  # Writable or not, it takes the same compiled code.
    _copy_slices(source, np.array([starts, lengths, places], np.int64), target)


@lean_kernel
def _copy_slices(source: Indices, slices: Offsets, target: Indices) -> None:
    for number in range(slices.shape[1]):
        start, length, place = slices[:, number]
        for step in range(length):
            target[place + step] = source[start + step]


def objects(values: Any, count: int | None = None) -> Objects:
    """An array of Python objects: the items of `values`, or with a `count` that one value so many times."""
    if count is None:
        return np.fromiter(values, object)
    array = np.empty(count, object)
    array.fill(values)
    return array


def finite_mean(values: np.ndarray) -> float:
    """The mean of the values that are not NaN; NaN if there are none."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


@inline
def first_at_least(values: np.ndarray, begin: int, end: int, least: float) -> int:
    """The first position in a sorted stretch with a value of `least` or more; `end` if there is none."""
    while begin < end:
        middle = (begin + end) >> 1
        if values[middle] < least:
            begin = middle + 1
        else:
            end = middle
    return begin
