"""Mode shares: a table of the share of all trips that each main mode has."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.tables import Table, read_table

if TYPE_CHECKING:
    import pandas as pd

ROUNDING = 0.025
"""Shares that add up to 1 within this are scaled to do so exactly."""


def read_mode_shares(source: "StrPath | pd.DataFrame | Mapping[str, float]") -> dict[str, float]:
    """By mode, its share of the trips. They add up to 1, or to less if other modes have the rest.

    Args:
        source: A table with the columns mode and share, or a mapping. Shares are fractions, or percentages.
    """
    if isinstance(source, Mapping):
        import pandas as pd

        source = pd.DataFrame({"mode": list(source), "share": list(source.values())})
    table = read_table(source, ["mode", "share"], label="mode shares")
    modes = table.text("mode")
    texts = table.text("share")
    bare = np.array([[text.removesuffix("%")] for text in texts], object).reshape(-1, 1)
    numbers = Table(table.source, ["share"], bare, table.lines)
    shares = numbers.numbers("share")
    numbers.reject(shares <= 0, "share", "must be above 0. To do without a mode, remove it from the config.")
    lower = [mode.lower() for mode in modes]
    table.reject(
        np.array([lower.index(mode) != row for row, mode in enumerate(lower)]), "mode", "comes twice."
    )
    if not len(shares):
        raise InputError(f"{table.source}: there is no share under the header.")
    if shares.max() > 1 or any(text.endswith("%") for text in texts):
        shares = shares / 100
    if shares.sum() > 1 + ROUNDING:
        raise InputError(f"{table.source}: the shares add up to {shares.sum():.0%}. They must make 100%.")
    if shares.sum() >= 1 - ROUNDING:
        shares = shares / shares.sum()
    return dict(zip(modes.tolist(), shares.tolist(), strict=True))
