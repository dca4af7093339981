"""Reading models and observed data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.kinetics.model import Model
from kineplan.kinetics.text import parse_model
from kineplan.outputs import StrPath
from kineplan.tables import read_table, read_text

if TYPE_CHECKING:
    import pandas as pd

MAX_MODEL_BYTES = 100_000_000


def read_model(path: StrPath, *, scale: float | None = None) -> Model:
    """Read a model from a text file or from SBML, plain or compressed.

    `scale` is for SBML in moles or concentrations: the number of molecules in its unit of substance.
    """
    text = read_text(path, MAX_MODEL_BYTES)
    if text.lstrip().startswith("<"):
        from kineplan.kinetics.sbml import parse_sbml

        return Model(parse_sbml(text, str(path), scale))
    if scale is not None:
        raise InputError(f"{path} is in counts already. scale applies to SBML only.")
    return Model(parse_model(text.split("\n"), {}, {}, str(path)))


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
