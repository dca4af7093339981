"""Observed data: reading it, and the interval at which it is reported."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError
from kineplan.kinetics.inference.observations import Observations
from kineplan.kinetics.simulation import runner
from kineplan.outputs import StrPath
from kineplan.tables import read_table

if TYPE_CHECKING:
    import pandas as pd

TIME_COLUMNS = "time", "t", "day", "week", "month", "year"
UNEVENNESS = 0.15  # Gaps within this share of the interval count as one interval, as all months do.


@dataclass(frozen=True)
class History:
    """Data: how it was observed, and one item of `values` for each of `times`.

    `reset` names species that count what happened since the last observation, such as new cases.
    """

    observations: Observations
    times: Sequence[float] | np.ndarray
    values: Any
    reset: Sequence[str] = field(default=(), kw_only=True)


def rows_of(values: Any, times: np.ndarray) -> Any:
    """`values` with an item for each of `times`. A DataFrame gives a mapping for each row."""
    rows = values.to_dict("records") if hasattr(values, "columns") else values
    if len(rows) != len(times):
        raise InputError(f"There are {len(times)} times, but {len(rows)} observations.")
    return rows


def read_observations(
    source: "StrPath | pd.DataFrame", names: Sequence[str], *, time: str | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The times, in order, and times × `names` from a CSV file or a DataFrame. Empty cells are NaN.

    `time` names the column of times. By default it is `time`, or else the only one of `t`, `day`, `week`,
    `month` and `year`.
    """
    names = [names] if isinstance(names, str) else names
    table = read_table(source, [time or TIME_COLUMNS, *names], label="observations")
    found = [name for name in ([time] if time else TIME_COLUMNS) if table.find(name)]
    if len(found) > 1 and found[0] != "time":
        raise InputError(f"{table.source} has the columns {' and '.join(found)}. Name the time's (--time).")
    if not len(table):
        raise InputError(f"{table.source} has no rows of observations.")
    times = table.numbers(found[0])
    values = np.column_stack([table.numbers(name, missing=True) for name in names])
    if np.isnan(values).all():
        raise InputError(f"{table.source} has times, but no value under {' or '.join(names)}.")
    repeated = np.ones(len(times), bool)
    times, order = np.unique(times, return_index=True)
    repeated[order] = False
    table.reject(repeated, found[0], "stands in an earlier row too. Give each time one row.")
    return times, values[order]


def reporting_interval(start: float, observed: ArrayLike) -> float | None:
    """The usual gap between the times `observed`. With only one, it is the time since the start."""
    times = np.asarray(observed, float)
    gaps = np.diff(times if len(times) > 1 else np.append(start, times))
    gaps = np.sort(gaps[gaps > 0])
    if not len(gaps):
        return None
    usual = gaps[(len(gaps) - 1) // 2]
    return float(gaps[abs(gaps - usual) <= UNEVENNESS * usual].mean())


def report_times(last: float, interval: float, until: float) -> np.ndarray:
    """The times of the reports that follow the one at `last`, up to `until`."""
    if not 0 < interval < math.inf:
        raise InputError(f"The interval between reports must be positive, not {interval:g}.")
    count = (until - last) / interval
    runner.check_size(500 * count, "Forecast less far ahead, or at a longer interval.")
    times = last + interval * np.arange(1, math.floor(count + 1e-9) + 1)
    return np.where(abs(times - until) <= 1e-9 * interval, until, times)


def refuse_if_none_due(times: np.ndarray, interval: float, until: float) -> None:
    """Raise if a forecast up to `until` has no `times` to report at."""
    if not len(times):
        raise InputError(f"Reports come every {interval:g}, so none is due by time {until:g}.")


def reset_times(last: float, interval: float | None, times: np.ndarray) -> np.ndarray:
    """When counters of new events return to 0, in a forecast for `times` after a report at `last`."""
    later = times[times > last]
    if interval is None or (abs(np.diff(later, prepend=last) - interval) <= UNEVENNESS * interval).all():
        return later
    resets = report_times(last, interval, times[-1])
    nearest = times[np.minimum(times.searchsorted(resets - 1e-9 * interval), len(times) - 1)]
    return np.where(abs(nearest - resets) <= 1e-9 * interval, nearest, resets)
