"""Incidents: a table of the shares of flow capacity that remain."""

from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kineplan.outputs import StrPath
from kineplan.tables import has_suffix, read_table
from kineplan.traffic.formats.matsim.change_events import change_windows
from kineplan.traffic.formats.matsim.windows import read_strictly
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.tabular.link_column import LINK, link_numbers
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.windows import LinkWindows

if TYPE_CHECKING:
    import pandas as pd

_START = ("start", "start_time")
_END = ("end", "end_time")
_FACTOR = ("capacity_factor", "factor")


def read_incidents(source: "StrPath | pd.DataFrame", network: Network) -> LinkWindows:
    """The shares of flow capacity that remain, by link and time.

    Args:
        source: A table with the columns link, start, end and capacity_factor, where an empty end means never.
            If its name has ".xml", a file of MATSim's network change events.
        network: Whose links it names.
    """
    if has_suffix(source, ".xml"):
        return read_strictly(change_windows, Path(str(source)), network)
    problems = Problems()
    table = read_table(source, [LINK, _START, _END, _FACTOR], report=problems.fault, label="incidents")
    link = link_numbers(table, network)
    start = table.times(_START, beside=_END, minutes=True)
    end = table.times(_END, missing=True, beside=_START, minutes=True)
    end = np.nan_to_num(end, nan=inf, posinf=inf)
    table.reject(end <= start, _END, "is not after the start. Count hours past 24 for the next day.")
    factor = table.numbers(_FACTOR, minimum=0)
    table.reject(factor > 10, _FACTOR, "is over 10. Give the share that remains: 0.5 for half, 0 for closed.")
    problems.stop_if_any()
    return LinkWindows(link, start, end, factor)
