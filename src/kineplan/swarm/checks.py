"""Checks on the numbers that users hand in, and the limits on their size."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kineplan.errors import InputError

Floats = NDArray[np.float64]

MAX_AGENTS = 100_000
MAX_TARGETS = 1_000
MAX_PAIRS = 2_000_000  # agents × targets
MAX_DIMENSION = 100
MAX_STEPS = 100_000
MAX_STORED = 100_000_000  # numbers in one grid solution or one set of trajectories
MAX_MAGNITUDE = 1e30


def numbers(value: Any, name: str, *, infinite: bool = False) -> Floats:
    """`value` as a new array of floats, which are finite unless `infinite` is set."""
    try:
        array = np.array(value)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths.") from None
    flags = isinstance(value, list) and bool in map(type, np.array(value, object).flat)
    if flags or array.dtype.kind not in "iuf" or array.size == 0:
        raise InputError(f"{name} must be given as numbers, not {value!r:.60}.")
    array = array.astype(float, copy=False)
    good = np.abs(array) <= MAX_MAGNITUDE
    if infinite:
        good |= np.isinf(array)
    if not good.all():
        raise InputError(f"{name} must lie within ±{MAX_MAGNITUDE:g}, and {array[~good].flat[0]} does not.")
    return array


def number(value: Any, name: str, *, infinite: bool = False) -> float:
    """`value` as one float."""
    array = numbers(value, name, infinite=infinite)
    if array.ndim:
        raise InputError(f"{name} must be one number, not a list.")
    return float(array)


def positive(value: Any, name: str) -> float:
    """`value` as one finite float above zero."""
    if (result := number(value, name)) < 1 / MAX_MAGNITUDE:
        raise InputError(f"{name} must be positive (at least {1 / MAX_MAGNITUDE:g}), not {result:g}.")
    return result


def not_negative(value: Any, name: str) -> float:
    """`value` as one finite float that is 0 or more."""
    if (result := number(value, name)) < 0:
        raise InputError(f"{name} cannot be negative, as {result:g} is.")
    return result


def limit(value: Any, name: str) -> float:
    """`value` as one float above zero, which may be infinite."""
    return np.inf if number(value, name, infinite=True) == np.inf else positive(value, name)


def whole(value: Any, name: str, lowest: int, highest: int) -> int:
    """`value` as an integer from `lowest` to `highest`."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise InputError(f"{name} must be a whole number from {lowest} to {highest:,}, not {value!r:.60}.")
    return int(value)


def shaped(array: Floats, name: str, shape: tuple[int, ...]) -> Floats:
    """`array`, which must have exactly this shape."""
    if array.shape != shape:
        raise InputError(f"{name} must have the shape {shape}, not {array.shape}.")
    return array


def vector(value: Any, name: str, size: int) -> Floats:
    """`value` as `size` floats. One number stands for all of them."""
    array = numbers(value, name)
    return np.full(size, array) if array.ndim == 0 else shaped(array, name, (size,))


def positive_definite(value: Any, name: str, size: int) -> Floats:
    """`value` as a symmetric positive definite matrix. A number or a list gives its diagonal."""
    array = numbers(value, name)
    matrix = shaped(array, name, (size, size)) if array.ndim > 1 else np.diag(vector(array, name, size))
    symmetric = np.allclose(matrix, matrix.T, rtol=1e-9, atol=1e-12 * np.abs(matrix).max())
    if not symmetric or np.linalg.eigvalsh(matrix)[0] < 1 / MAX_MAGNITUDE:
        raise InputError(f"{name} must be positive, or a symmetric positive definite matrix.")
    return matrix
