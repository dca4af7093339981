"""Counts of probe vehicles by time and link.

A probe is a car that reports which link it is on. A count is the number of probes that are on a link at one
instant, not the number that have passed. Most links have none most of the time, so only some counts are
stored, and `Probes.complete` says whether a count that is absent is zero or unknown.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Flags, Floats, Indices

MINUTE = 60.0
"""In seconds."""
LATEST = 7 * 86400
"""The latest time of a count, in seconds from the day's midnight."""
MOST_PROBES = 100_000
"""The largest count that is accepted for one link."""


@dataclass(frozen=True, eq=False, repr=False)
class Probes:
    """Row i says that `count[i]` probes were on `link[i]` at `time[i]`. Rows are in order of time.

    Iterating gives each of `times` with its counts.
    """

    times: Floats
    """When counts were taken."""
    time: Floats
    link: Indices
    count: Floats
    """NaN where a row says that the count is unknown."""
    complete: Flags
    """By link, whether having no row at one of `times` means that it had no probe."""
    share: float | None = None
    """Of all vehicles, those that are probes, if that is known."""
    notes: tuple[str, ...] = ()
    """What the reader assumed."""
    inputs: tuple[Path, ...] = ()
    """The files that were read."""

    def at(self, time: float) -> Floats:
        """Every link's count at `time`; NaN where it is unknown."""
        counts = np.where(self.complete & (time in self.times), 0, np.nan)
        rows = slice(self.time.searchsorted(time), self.time.searchsorted(time, "right"))
        counts[self.link[rows]] = self.count[rows]
        return counts

    def __iter__(self) -> Iterator[tuple[float, Floats]]:
        return ((time, self.at(time)) for time in self.times.tolist())

    def __repr__(self) -> str:
        return f"<Probes: {len(self.time):,} counts at {len(self.times):,} times>"


def check_share(share: float) -> float:
    """Return `share` as a float, or raise an `InputError` if it is not above 0 and at most 1.

    Args:
        share: The share of all vehicles that are probes.
    """
    if not 0 < share <= 1:
        raise InputError(f"The probe share must be above 0 and at most 1 (0.1 for 10%), not {share}.")
    return float(share)


def minutes_between(first: float, last: float) -> Floats:
    """The whole minutes that cover a span, in seconds.

    Args:
        first: The start of the span, in seconds.
        last: Its end. Times stop at `LATEST`.
    """
    return MINUTE * np.arange(first // MINUTE, min(last, LATEST - MINUTE) // MINUTE + 2)
