"""Counts of probe vehicles by time and link."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.day import Day
from kineplan.traffic.scenario import Flags, Floats, Indices
from kineplan.traffic.tracking.twins import Twins

MINUTE = 60.0
LATEST, MOST_PROBES = 7 * 86400, 100_000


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
    complete: Flags
    """By link, whether having no row at one of `times` means that it had no probe."""
    share: float | None = None
    """Of all vehicles, those that are probes, if that is known."""
    notes: tuple[str, ...] = ()
    inputs: tuple[Path, ...] = ()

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
    if not 0 < share <= 1:
        raise InputError(f"The probe share must be above 0 and at most 1 (0.1 for 10%), not {share}.")
    return float(share)


def choose_probes(persons: int, share: float, seed: int) -> Flags:
    """Who carries a probe, all day."""
    return np.random.default_rng([seed, 1]).random(persons) < check_share(share)


def minutes_between(first: float, last: float) -> Floats:
    """The whole minutes that cover a span."""
    return MINUTE * np.arange(first // MINUTE, min(last, LATEST - MINUTE) // MINUTE + 2)


def sample_probes(day: Day, share: float, *, seed: int = 0) -> Probes:
    """Make a random `share` of the persons probes, and count them on every link each minute."""
    twins = Twins([day], choose_probes(len(day.score), share, seed))
    times, links = minutes_between(*twins.span), len(day.scenario.network.link_ids)
    rows = [np.empty((3, 0))]
    for time in times:
        counts = twins.census(time).vehicles
        seen = np.flatnonzero(counts)
        rows.append(np.array([np.full(len(seen), time), seen, counts[seen]]))
    time, link, count = np.concatenate(rows, axis=1)
    return Probes(times, time, link.astype(np.int32), count, np.ones(links, np.bool_), share)
