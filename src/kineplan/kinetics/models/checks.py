"""Checks of the names and numbers that users pass."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np

from kineplan.errors import InputError


def require(name: Any, known: Iterable[str], kind: str) -> None:
    """Raise, with the nearest spelling, unless `name` is among `known`."""
    if name not in known:
        folded = {other.casefold(): other for other in list(known)[:10_000]}
        close = get_close_matches(str(name).casefold(), folded, 1)
        hint = f" Did you mean {folded[close[0]]!r}?" if close else ""
        raise InputError(f"{name!r} is not {kind}.{hint}")


def finite_numbers(value: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """`value` as an array of this shape. `what` begins the message if it is not one."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be numeric, not {value!r:.60}.") from None
    if array.shape != shape:
        wanted = f"an array of shape {shape}" if shape else "one number"
        raise InputError(f"{what} must be {wanted}, not of shape {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{what} must be finite.")
    return array
