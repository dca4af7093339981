"""The runs of transit vehicles, as tables for kernels, and the record of how they went.

A *run* is one drive along a route. A vehicle's runs, in order of time, are its *block*. A *call* is one halt
of one run.
"""

from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Indices, Offsets, Records
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.model.passages import Passages

EMPTY_RUN = -1
"""The route of a run that only takes the vehicle to the start of its next departure."""
NO_RUN = -1

RUN = np.dtype(
    [
        ("time", "f8"),  # When it is due to start.
        ("first_call", "i8"),
        ("departure", "i4"),  # This and the next three are positions in the timetable.
        ("route", "i4"),
        ("first_halt", "i4"),
        ("stop_halt", "i4"),
        ("vehicle_type", "i4"),  # The position in the timetable's fleet; past its end, `UNLISTED_BUS`.
    ],
    align=True,
)
HALT = np.dtype(
    [
        ("awaits", "f8"),  # The vehicle leaves no sooner than so many seconds after its start.
        ("stop", "i4"),
        ("step", "i4"),  # Which link of the route it is on.
        ("blocks_lane", "?"),
    ],
    align=True,
)


class Runs(NamedTuple):
    runs: Records = frozen(np.empty(0, RUN))
    block_first: Offsets = frozen(np.zeros(1, np.int64))
    """Vehicle v has the runs from block_first[v] up to block_first[v + 1]."""
    route_first: Offsets = frozen(np.zeros(1, np.int64))
    """By run, as for legs."""
    route_links: Indices = frozen(np.empty(0, np.int32))
    halts: Records = frozen(np.empty(0, HALT))
    line: Indices = frozen(np.empty(0, np.int32))
    """By route, a number for its line."""


class TransitRecord(NamedTuple):
    """What never happened has the time NaN."""

    table: Runs
    passages: Passages
    """Its legs are the runs."""
    call_arrival: Floats
    call_departure: Floats
    boarded: Floats
    """By leg of the plans, when the rider got on."""
    run: Indices
    """By leg, the run that she got on, or `NO_RUN`."""
