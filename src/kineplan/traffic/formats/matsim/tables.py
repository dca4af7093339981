"""Writing a day's tables, as MATSim names and spells them."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kineplan.outputs import StrPath, output_folder, write_table
from kineplan.progress import progress_bar
from kineplan.traffic import frames
from kineplan.traffic.formats.xmlfile import with_clocks
from kineplan.traffic.records.day_record import DayRecord

if TYPE_CHECKING:
    import pandas as pd

TRIPS = "output_trips.csv.gz"
PERSONS = "output_persons.csv.gz"
_TRIPS_PER_BLOCK = 50_000


def write_tables(day: DayRecord, folder: StrPath) -> None:
    """Write output_trips.csv.gz and output_persons.csv.gz. An unfinished trip has an empty `trav_time`.

    Args:
        day: A simulated day.
        folder: Tables in it that kineplan did not write are never replaced.
    """
    with output_folder(folder, inputs=day.scenario.inputs, adds=True) as scratch:
        add_tables(day, scratch)


def add_tables(day: DayRecord, folder: Path) -> None:
    """The same, with no care for what is there."""
    with progress_bar("Writing tables", None, show=len(day.score) > 50_000):
        starts = range(0, len(day.trip_seconds) or 1, _TRIPS_PER_BLOCK)
        trips = (_as_matsim(frames.trips(day, slice(start, start + _TRIPS_PER_BLOCK))) for start in starts)
        write_table(trips, folder / TRIPS, separator=";")
        write_table(frames.persons(day), folder / PERSONS, separator=";")


def _as_matsim(trips: "pd.DataFrame") -> "pd.DataFrame":
    trips = with_clocks(trips, "dep_time", "trav_time", "wait_time")
    for name in ("traveled_distance", "euclidean_distance"):
        trips[name] = trips[name].round().astype(np.int64)
    for name in ("start_facility_id", "end_facility_id"):
        trips[name] = trips[name].fillna("null")
    trips["first_pt_boarding_stop"] = trips["last_pt_egress_stop"] = np.nan
    return trips
