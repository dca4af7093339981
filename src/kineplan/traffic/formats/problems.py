"""Collecting all that is wrong with a scenario, so that one run lists it all."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Flags

Place = Callable[[int], str]
"""Names the file and line of the item with some number."""

SHOWN = 10
"""How many faults of one kind are spelt out."""


class ListedFaultsError(InputError):
    """All the faults that were recorded."""


class Problems:
    """Faults, which stop a run, and notes, which the user should read before it."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._faults: dict[object, list[str]] = {}
        self._counts: Counter[object] = Counter()

    def fault(self, message: str, kind: object = None) -> None:
        """Record a fault. Those of one `kind` are listed together, and past the first few only counted."""
        shown = self._faults.setdefault(kind or message, [])
        if kind or not shown:  # With no kind, the same message counts once.
            self._counts[kind or message] += 1
        if len(shown) < SHOWN and message not in shown:
            shown.append(message)

    def each(self, bad: Flags, describe: Callable[[int], str], kind: object = None) -> None:
        """Record a fault for each position where `bad` holds."""
        positions = np.flatnonzero(bad)
        kind = kind or describe
        for position in positions[:SHOWN]:
            self.fault(describe(int(position)), kind)
        if len(positions) > SHOWN:  # Else `describe` would be kept, and with it all that was read.
            self._counts[kind] += len(positions) - SHOWN

    @property
    def count(self) -> int:
        """The faults so far."""
        return self._counts.total()

    @contextmanager
    def carry_on(self) -> Iterator[None]:
        """Record an `InputError` from the block, and go on after it."""
        try:
            yield
        except ListedFaultsError:
            pass
        except InputError as error:
            self.fault(str(error))

    def stop_if_any(self, *, with_notes: bool = False) -> None:
        """Raise an `InputError` that lists the faults, and perhaps the notes, which may explain them."""
        lines = []
        for kind, shown in self._faults.items():
            more = self._counts[kind] - len(shown)
            lines += [*shown[:-1], shown[-1] + (f"\n  ... and {more:,} more like it." if more else "")]
        if lines:
            text = "\n- ".join([f"{self._counts.total():,} faults:", *lines] if len(lines) > 1 else lines)
            raise ListedFaultsError("\nnote: ".join([text, *self.notes] if with_notes else [text]))
