"""Objects that never change, so that what is derived from them can be kept."""

from collections.abc import Callable
from dataclasses import fields
from functools import cached_property, wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from kineplan.traffic.base.arrays import Flags, Floats, Indices, Objects, Offsets

Source = TypeVar("Source")
Value = TypeVar("Value")

_DTYPES: dict[Any, type] = {
    Floats: np.float64,
    Indices: np.int32,
    Offsets: np.int64,
    Flags: np.bool_,
    Objects: np.object_,
}


def frozen(value: Value) -> Value:
    """Make an array read-only, or all those in a tuple. A view of a writable array is copied first."""
    result: Any = value
    if isinstance(value, np.ndarray):
        if isinstance(value.base, np.ndarray) and value.base.flags.writeable:
            result = value.copy()
        result.flags.writeable = False
    elif isinstance(value, tuple) and any(isinstance(item, np.ndarray) for item in value):
        result = getattr(value, "_make", tuple)(map(frozen, value))
    return result


class Frozen:
    """A base for frozen dataclasses. Their arrays take the declared types, and become read-only."""

    def __post_init__(self) -> None:
        for field in fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if field.type in _DTYPES:
                value = np.ascontiguousarray(value, _DTYPES[field.type])
            object.__setattr__(self, field.name, frozen(value))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickling makes arrays writable."""
        vars(self).update({name: frozen(value) for name, value in state.items()})


def derived(compute: Callable[[Any], Value]) -> "cached_property[Value]":
    """A property that is computed once, and is read-only."""

    @wraps(compute)
    def read_only(self: Any) -> Value:
        return frozen(compute(self))

    return cached_property(read_only)


def once_each(build: Callable[[Source], Value]) -> Callable[[Source], Value]:
    """Keep what `build` makes of a frozen object, read-only, for as long as that object lives."""
    built: WeakKeyDictionary[Source, Value] = WeakKeyDictionary()

    @wraps(build)
    def kept(source: Source) -> Value:
        if source not in built:
            built[source] = frozen(build(source))
        return built[source]

    return kept
