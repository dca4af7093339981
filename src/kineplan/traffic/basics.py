"""Small tools that the traffic kernels share: a heap, random numbers by hashing, and a cache."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, int64, uint64

Records = NDArray[Any]
"""A structured array. Kernels read its fields as attributes."""
Record = Any
Heap = NDArray[np.int64]
"""A binary min-heap of (key, item) pairs from position 1 on. Position 0 holds their number."""

ITEM_BITS = 26
Key = TypeVar("Key")
Value = TypeVar("Value")


@inline
def push(heap: Heap, key: int, item: int) -> None:
    pair = int64(key) << ITEM_BITS | item
    heap[0] += 1
    hole = heap[0]
    while hole > 1 and heap[hole >> 1] > pair:
        heap[hole] = heap[hole >> 1]
        hole >>= 1
    heap[hole] = pair


@inline
def least_key(heap: Heap) -> int:
    return heap[1] >> ITEM_BITS


@inline
def pop(heap: Heap) -> int:
    """Remove and return the item with the least key. Among equal keys, the least item goes first."""
    item, size = heap[1] & (1 << ITEM_BITS) - 1, heap[0]
    pair, hole = heap[size], 1
    heap[0] = size - 1
    while 2 * hole < size:
        child = 2 * hole + (heap[2 * hole + 1] < heap[2 * hole])
        if heap[child] >= pair:
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole] = pair
    return item


@inline
def uniform(seed: int, first: int, second: int) -> float:
    """A number in (0, 1) that depends on its arguments alone, so on no order of work (SplitMix64's mixer)."""
    bits = uint64(seed)
    for word in (uint64(first), uint64(second)):
        bits += (word + uint64(1)) * uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> uint64(27)) * uint64(0x94D049BB133111EB)
        bits ^= bits >> uint64(31)
    return (int64(bits >> uint64(12)) + 0.5) / 2.0**52


def once_each(build: Callable[[Key], Value]) -> Callable[[Key], Value]:
    """Remember what `build` makes of a frozen object for as long as that object lives."""
    built: WeakKeyDictionary[Key, Value] = WeakKeyDictionary()

    @wraps(build)
    def remembered(source: Key) -> Value:
        if source not in built:
            built[source] = build(source)
        return built[source]

    return remembered
