"""Finding the tables of an import, and opening them whatever their format."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from kineplan.errors import InputError
from kineplan.tables import Table, files_among, read_table
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.tabular import gmns, tntp
from kineplan.traffic.formats.tabular.link_table import FROM, NODE_ID, TO, X, Y
from kineplan.traffic.formats.tabular.trip_ends import ENDS
from kineplan.traffic.formats.tabular.units import Units


class Sources(NamedTuple):
    """The scenario's name and its tables, each a file or a DataFrame."""

    name: str
    links: Any
    nodes: Any
    trips: Any
    folder: gmns.Folder

    @property
    def files(self) -> tuple[Path, ...]:
        """Those that are files."""
        return tuple(dict.fromkeys(files_among(self.links, self.nodes, self.trips, *self.folder)))


class Tables(NamedTuple):
    """The opened tables, and the units of that of links."""

    links: Table
    nodes: Table | None
    trips: Table
    units: Units


def find_sources(links: Any, nodes: Any, trips: Any, problems: Problems) -> Sources:
    """The tables that were named, and the others from the folder or from beside a TNTP network."""
    name = "imported"
    folder = gmns.Folder()
    if isinstance(links, str | os.PathLike) and Path(links).is_dir():
        path = Path(links)
        name = path.resolve().name
        folder = gmns.find_tables(path, problems, with_trips=trips is None, with_nodes=nodes is None)
        links = folder.links or tntp.find_network(path)
        if links is None:
            fix = "Name the folder that does, or the file itself."
            raise InputError(f"{path} holds no link.csv and no NAME_net.tntp. {fix}")
    if tntp.is_tntp(links):
        name = tntp.scenario_name(Path(links))
        trips = tntp.find_beside(Path(links), "trip") if trips is None else trips
        nodes = tntp.find_beside(Path(links), "node") if nodes is None else nodes
    trips = folder.trips if trips is None else trips
    nodes = folder.nodes if nodes is None else nodes
    if trips is None:
        usual = f"{name}_trips.tntp" if tntp.is_tntp(links) else "demand.csv"
        raise InputError(f"There is no table of trips. Name one (--trips), or put {usual} in the folder.")
    return Sources(name, links, nodes, trips, folder)


def open_tables(sources: Sources, units: Units, time_unit: str | None, problems: Problems) -> Tables:
    """Read the tables' cells.

    Args:
        sources: Where they are.
        units: What the user stated.
        time_unit: The unit of a TNTP network's free-flow times, if the user stated it.
        problems: Gathers faults and notes.
    """
    nodes = None
    if tntp.is_tntp(sources.nodes):
        nodes = tntp.read_nodes(Path(sources.nodes), problems)
    elif sources.nodes is not None:
        nodes = read_table(sources.nodes, [NODE_ID, X, Y], report=problems.fault, label="nodes")
    if tntp.is_tntp(sources.links):
        if units.speed:
            raise InputError("TNTP's speeds follow from its times. Give --time-unit, not --speed-unit.")
        links, units = tntp.read_links(Path(sources.links), nodes, units, time_unit, problems)
    elif time_unit:
        raise InputError("--time-unit is for the free-flow times of a TNTP network. Leave it out.")
    else:
        links = read_table(sources.links, [FROM, TO], report=problems.fault, label="links")
    if tntp.is_tntp(sources.trips):
        trips = tntp.read_trips(Path(sources.trips), problems)
    else:
        trips = read_table(sources.trips, ENDS, report=problems.fault, label="trips")
    return Tables(links, nodes, trips, units)
