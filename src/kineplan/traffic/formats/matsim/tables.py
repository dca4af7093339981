"""Writing a day's tables and its network, as MATSim names and spells them."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kineplan.outputs import StrPath, output_folder, write_table
from kineplan.progress import progress_bar
from kineplan.traffic import frames
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.network_writing import network_xml
from kineplan.traffic.formats.xmlfile import with_clocks
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.records.count_fit import count_fit
from kineplan.traffic.records.day_record import DayRecord

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

TRIPS = "output_trips.csv.gz"
PERSONS = "output_persons.csv.gz"
LEGS = "output_legs.csv.gz"
ACTIVITIES = "output_activities.csv.gz"
LINKS = "output_links.csv.gz"
NETWORK = "output_network.xml.gz"
DAY_FILES = (TRIPS, PERSONS, LEGS, ACTIVITIES, LINKS, NETWORK)
COUNTS = "counts_compared.csv"
STATIONS = "counts_by_station.csv"
COUNT_FILES = (COUNTS, STATIONS)
"""What a day writes besides, if its scenario has counts."""
_ROWS_PER_BLOCK = 50_000


def write_tables(day: DayRecord, folder: StrPath) -> None:
    """Write the tables of trips, legs, activities, persons and links, and the network.

    Args:
        day: A simulated day.
        folder: Tables in it that kineplan did not write are never replaced.
    """
    with output_folder(folder, inputs=day.scenario.inputs, adds=True) as scratch:
        add_tables(day, scratch)
        add_run_names(day.scenario, scratch)


def add_tables(day: DayRecord, folder: Path, **by_person: "np.ndarray") -> None:
    """The same, with no care for what is there, and with further columns for the persons."""

    def blocks(frame: Callable[[DayRecord, slice], "pd.DataFrame"], rows: int) -> Iterator["pd.DataFrame"]:
        for start in range(0, rows or 1, _ROWS_PER_BLOCK):
            yield frame(day, slice(start, start + _ROWS_PER_BLOCK))

    with progress_bar("Writing tables", None, show=len(day.score) > 50_000):
        write_table(
            map(_as_matsim, blocks(frames.trips, len(day.trip_seconds))), folder / TRIPS, separator=";"
        )
        write_table(map(_as_matsim, blocks(frames.legs, len(day.plans.legs))), folder / LEGS, separator=";")
        write_table(blocks(frames.activities, len(day.arrival)), folder / ACTIVITIES, separator=";")
        write_table(frames.persons(day, **by_person), folder / PERSONS, separator=";")
        write_table(frames.links(day, hourly=True), folder / LINKS, separator=";")
        xmlfile.write_text(folder / NETWORK, network_xml(day.scenario.network))
        if fit := count_fit(day):
            write_table(with_clocks(fit.table, "start", "end").round(2), folder / COUNTS)
            write_table(fit.stations.round(2), folder / STATIONS)


def run_names(scenario: Scenario, names: Iterable[str]) -> dict[str, str]:
    """The second name of each result that has one: with the run id before it, as MATSim's tools expect.

    Without a run id, only the two tables that matsim-tools looks for have one.
    """
    run_id = scenario.settings.run_id
    named = (name for name in names if (name.startswith("output_") if run_id else name in (TRIPS, PERSONS)))
    return {name: f"{run_id or 'kineplan'}.{name}" for name in named}


def add_run_names(scenario: Scenario, folder: Path) -> None:
    for name, second in run_names(scenario, [file.name for file in folder.iterdir()]).items():
        try:
            (folder / second).hardlink_to(folder / name)
        except OSError:  # The drive has no hard links.
            shutil.copyfile(folder / name, folder / second)


def _as_matsim(table: "pd.DataFrame") -> "pd.DataFrame":
    table = with_clocks(table, "dep_time", "trav_time", "wait_time")
    for name in table.columns.intersection(["traveled_distance", "euclidean_distance", "distance"]):
        table[name] = table[name].round().astype("Int64")
    for name in table.columns.intersection(["start_facility_id", "end_facility_id"]):
        table[name] = table[name].fillna("null")
    return table
