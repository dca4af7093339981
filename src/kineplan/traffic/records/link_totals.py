"""A day summed up by link, over the whole day and by interval.

A car's *delay* on a link is its time there, less that on the empty road. One that never got off the link
counts too, up to `DayRecord.waits_until`.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.model.passages import NOT_LEFT, Passages, entered, free_seconds
from kineplan.traffic.records.day_record import DayRecord

_ROUND_STEPS = 60 * np.array([1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440])
_MOST_CELLS = 3_000_000
_CARS, _DELAY, _PRESENCE = range(3)
_THROUGH, _THROUGH_SECONDS = range(2)


class LinkProfile(NamedTuple):
    """Each array has a column for each link, a row for the whole day and then one for each interval."""

    cars: Floats
    """The cars that were on the link at some time in the interval."""
    delay: Floats
    """The seconds that those cars lost on it in all."""
    presence: Floats
    """The car-seconds spent on it within the interval."""


class LinkTotals(NamedTuple):
    """By link, over the whole day."""

    mean_seconds: Floats
    """The mean time of those that drove all of it; NaN if none did."""
    delay: Floats
    """Seconds."""


def time_edges(days: Iterable[DayRecord], most: int = 80) -> Floats:
    """The edges of about `most` intervals of a round length, or fewer, that cover all travel on `days`."""
    days = list(days)
    times = [each for day in days for each in (day.leg_departure, day.leg_arrival)]
    first = np.nan_to_num(np.fmin.reduce([np.fmin.reduce(each, initial=np.nan) for each in times]))
    last = np.nan_to_num(np.fmax.reduce([np.fmax.reduce(each, initial=np.nan) for each in times]))
    most = max(2, min(most, _MOST_CELLS // len(days[0].scenario.network.link_ids)))
    rough = (last - first) / most
    if rough <= _ROUND_STEPS[-1]:
        step = _ROUND_STEPS[np.searchsorted(_ROUND_STEPS, rough)]
    else:
        step = 86400 * np.ceil(rough / 86400)
    return step * np.arange(first // step, last // step + 2)


def link_profile(day: DayRecord, edges: Floats) -> LinkProfile:
    """Traffic by link, over the whole day and between `edges`, which are evenly spaced."""
    cells, _ = _sums(day, len(edges) - 1, edges[0], edges[1] - edges[0])
    return LinkProfile(*np.moveaxis(cells, 2, 0))


def link_totals(day: DayRecord) -> LinkTotals:
    cells, counts = _sums(day, intervals=0, start=0, step=1)
    through = np.where(counts[:, _THROUGH] > 0, counts[:, _THROUGH], np.nan)
    return LinkTotals(counts[:, _THROUGH_SECONDS] / through, cells[0, :, _DELAY])


def _sums(day: DayRecord, intervals: int, start: float, step: float) -> tuple[Floats, Floats]:
    links = len(day.scenario.network.link_ids)
    # A profile is large, and its charts need few digits.
    cells: np.ndarray = np.zeros((1 + intervals, links, 3), np.float32 if intervals else float)
    counts = np.zeros((links, 2))
    _add_passages(day.passages, day.waits_until[day.leg_person], float(start), float(step), cells, counts)
    return cells, counts


@lean_kernel
def _add_passages(
    passages: Passages, waits_until: Floats, start: float, step: float, cells: Floats, counts: Floats
) -> None:
    for leg in range(len(waits_until)):
        last = passages.route_first[leg + 1] - 1
        for at in range(passages.route_first[leg], last + 1):
            since = entered(passages, leg, at)
            if np.isnan(since):
                break
            link = passages.route_links[at]
            has_left = passages.left[at] != NOT_LEFT
            until = passages.left[at] if has_left else max(waits_until[leg], since)
            if has_left and passages.route_first[leg] < at < last:
                counts[link, _THROUGH] += 1
                counts[link, _THROUGH_SECONDS] += until - since
            delay = max(0.0, until - since - free_seconds(passages, leg, at))
            _add(cells, 0, link, delay, until - since)
            for row in range(max(0, int((since - start) / step)), len(cells) - 1):
                opens = start + row * step
                _add(cells, row + 1, link, delay, min(until, opens + step) - max(since, opens))
                if until <= opens + step:
                    break


@inline
def _add(cells: Floats, row: int, link: int, delay: float, presence: float) -> None:
    cells[row, link, _CARS] += 1
    cells[row, link, _DELAY] += delay
    cells[row, link, _PRESENCE] += presence
