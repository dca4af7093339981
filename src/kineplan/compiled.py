"""How kernels are compiled: by Numba, cached on disk, and free of the interpreter lock."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile a function that Python calls."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
