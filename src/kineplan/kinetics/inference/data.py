"""Reading observed data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.tables import read_table

if TYPE_CHECKING:
    import pandas as pd


def read_observations(
    source: "StrPath | pd.DataFrame", names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The times, in order, and times × `names` from a table with a column `time`. Empty cells are NaN."""
    table = read_table(source, ["time", *names], label="observations")
    if not len(table):
        raise InputError(f"{table.source} has no rows of observations.")
    times = table.numbers("time")
    values = np.column_stack([table.numbers(name, missing=True) for name in names])
    if np.isnan(values).all():
        raise InputError(f"{table.source} has times, but no value under {' or '.join(names)}.")
    repeated = np.ones(len(times), bool)
    times, order = np.unique(times, return_index=True)
    repeated[order] = False
    table.reject(repeated, "time", "stands in an earlier row too. Give each time one row.")
    return times, values[order]
