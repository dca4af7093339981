"""A binary min-heap for kernels.

Each (key, item) pair is packed into one integer, with the key in the high bits. The pairs stand from position
1 on, and position 0 holds their number.
"""

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, int64

Heap = NDArray[np.int64]

ITEM_BITS = 26
_ITEM_MASK = (1 << ITEM_BITS) - 1


def refill(heap: Heap, keys: np.ndarray, items: np.ndarray) -> None:
    """Make `heap` hold just these pairs. A sorted array is a heap."""
    heap[0] = len(keys)
    heap[1 : len(keys) + 1] = np.sort(keys << ITEM_BITS | items)


def items_in(heap: Heap) -> NDArray[np.int64]:
    return heap[1 : heap[0] + 1] & _ITEM_MASK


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
    item = heap[1] & _ITEM_MASK
    size = heap[0]
    pair = heap[size]
    heap[0] = size - 1
    hole = 1
    while 2 * hole < size:
        child = 2 * hole + (heap[2 * hole + 1] < heap[2 * hole])
        if heap[child] >= pair:
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole] = pair
    return item
