"""Traffic counts: from a table of link, time and volume, or from MATSim's file."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.tables import Table, files_among, has_suffix, read_table
from kineplan.traffic.base.arrays import Floats, Offsets, objects
from kineplan.traffic.formats.matsim.counts import HOUR, counts_of_file
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.tabular.link_column import LINK, link_numbers
from kineplan.traffic.model.counts import ALL_MODES, MOST_VOLUME, Counts
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.probes import LATEST

if TYPE_CHECKING:
    import pandas as pd

_START = ("time", "start", "start_time")
_END = ("end", "end_time")
_VOLUME = ("volume", "count", "counted")
_STATION = ("station", "name")
_REGULAR_ROWS = 4
"""A link with so many rows shows the length of its intervals."""


def read_counts(source: "StrPath | pd.DataFrame", network: Network, *, scale: float | None = None) -> Counts:
    """Read the volumes that were counted on some links.

    Args:
        source: A table with the columns link, time and volume, and perhaps end, mode and station. `time` is
            when the interval starts. If its name has ".xml", MATSim's counts in version 1 or 2.
        network: The network whose links were counted.
        scale: How many real vehicles a simulated one stands for. By default, 1 ÷ the scenario's flow factor.
    """
    inputs = files_among(source)
    if has_suffix(source, ".xml"):
        return replace(counts_of_file(Path(str(source)), Problems()), scale=scale, inputs=inputs)
    problems = Problems()
    table = read_table(source, [LINK, _START, _VOLUME], report=problems.fault, label="counts")
    link = link_numbers(table, network)
    start = table.times(_START, beside=_END, minutes=True)
    table.reject(
        start >= LATEST,
        _START,
        f"is after the limit of {LATEST // 3600} hours. Count from the day's midnight.",
    )
    volume = table.numbers(_VOLUME, missing=True, minimum=0, maximum=MOST_VOLUME)
    mode = objects(each.lower() or ALL_MODES for each in table.optional_text("mode"))
    station = table.optional_text(_STATION)
    problems.stop_if_any()
    if np.isnan(volume).all():
        raise InputError(f"{table.source}: there is no volume under the header.")
    modes, mode_number = np.unique(mode, return_inverse=True)
    series = link.astype(np.int64) * len(modes) + mode_number
    end = _given_ends(table, start) if table.find(_END) else _implied_ends(table, series, start, problems)
    problems.stop_if_any()
    rows = np.lexsort((start, series))
    rows = _without_repeats(table, rows[~np.isnan(volume[rows])], series, np.array([start, end, volume]))
    problems.stop_if_any()
    return Counts(
        link=network.link_ids[link[rows]],
        station=station[rows],
        mode=mode[rows],
        start=start[rows],
        end=end[rows],
        volume=volume[rows],
        scale=scale,
        notes=tuple(problems.notes),
        inputs=inputs,
    )


def _given_ends(table: Table, start: Floats) -> Floats:
    end = table.times(_END, beside=_START, minutes=True)
    end = np.where((end == 0) & (start < 24 * HOUR), 24 * HOUR, end)  # Midnight.
    table.reject(end <= start, _END, "is not after the start. Count hours past 24 for the next day.")
    table.reject(end > LATEST, _END, f"is after the limit of {LATEST // 3600} hours.")
    return end


def _implied_ends(table: Table, series: Offsets, start: Floats, problems: Problems) -> Floats:
    """Every interval is as long as the least time between two rows of one link."""
    order = np.lexsort((start, series))
    gaps = np.diff(start[order])
    follows = (np.diff(series[order]) == 0) & (gaps > 0)
    if not follows.any():
        problems.notes.append(f"{table.source} has no column end, so each volume counts as an hour's.")
        return start + HOUR
    interval = gaps[follows].min()
    _, which, rows = np.unique(series, return_inverse=True, return_counts=True)
    least = np.full(len(rows), np.inf)
    np.minimum.at(least, which[order[1:]][follows], gaps[follows])
    irregular = (rows >= _REGULAR_ROWS) & (least > interval) & (least < np.inf)
    if interval > HOUR or irregular.any():
        cause = "are over an hour apart" if interval > HOUR else "are not equally far apart on all links"
        raise InputError(
            f"{table.source}: the times {cause}. Add a column end, to say how long each count took."
        )
    return start + interval


def _without_repeats(table: Table, rows: Offsets, series: Offsets, values: Floats) -> Offsets:
    """Of sorted `rows`, those that do not repeat the one before. `values` are starts, ends and volumes."""
    same_series = np.diff(series[rows]) == 0
    repeats = same_series & (np.diff(values[:, rows]) == 0).all(axis=0)
    clashes = np.zeros(len(table), np.bool_)
    clashes[rows[1:]] = same_series & ~repeats & (values[0, rows[1:]] < values[1, rows[:-1]])
    table.reject(clashes, _START, "is within another count of that link. Add the two up, or remove one.")
    return rows[np.append(True, ~repeats)]
