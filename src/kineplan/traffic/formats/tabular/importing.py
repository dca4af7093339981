"""A scenario from a modeller's own data: GMNS, plain tables, DataFrames or an OSMnx graph.

GMNS, the General Modeling Network Specification, is a folder of CSV files. The steps are:

1. Find the tables, and the units that the options or a GMNS config state.
2. Read the demand (who travels, and when) and the roads. The faults of both are reported together.
3. Place each trip's ends on the network.
4. Make each trip a person, route it, and give it scoring that ties it to its time.
"""

import os
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.tables import read_table
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.tabular.graphs import graph_tables
from kineplan.traffic.formats.tabular.link_table import FROM, NODE_ID, TO, X, Y, read_roads
from kineplan.traffic.formats.tabular.trip_ends import ENDS, trip_ends
from kineplan.traffic.formats.tabular.trip_table import persons_and_plans, read_demand
from kineplan.traffic.formats.tabular.units import COORDINATES, LENGTHS, SPEEDS, Units, one_of
from kineplan.traffic.model.parameters import Settings
from kineplan.traffic.model.scenario import Scenario

if TYPE_CHECKING:
    import pandas as pd

_GMNS_SETTINGS = {"long_length": LENGTHS, "short_length": LENGTHS, "speed": SPEEDS}
"""The columns of a GMNS config that state a unit, with the units that each allows."""


def import_scenario(
    links: Any,
    trips: "StrPath | pd.DataFrame | None" = None,
    nodes: "StrPath | pd.DataFrame | None" = None,
    *,
    length_unit: str | None = None,
    speed_unit: str | None = None,
    coordinates: str | None = None,
    crs: str | None = None,
    capacity_per: str | None = None,
    profile: str | None = None,
    sample: float = 1.0,
    early_penalty: float = 3.0,
    late_penalty: float = 12.0,
    seed: int = 0,
) -> Scenario:
    """Build a scenario from tables, each a file or a DataFrame. Read its `notes` for what was assumed.

    Args:
        links: The table of links. Or a folder with link.csv, node.csv, demand.csv and config.csv, or an
            OSMnx graph.
        trips: The table of trips, or of counts of trips between places.
        nodes: The table of nodes, with their coordinates.
        length_unit: "m", "km", "ft" or "mi", if neither the header nor a GMNS config says.
        speed_unit: "km/h", "mph" or "m/s", likewise.
        coordinates: "m", "ft" or "degrees"; or "none" for a sketch. By default, what fits the lengths.
        crs: The coordinate reference system, as an EPSG code.
        capacity_per: "lane" or "link". By default it is "lane" for a table with GMNS's column names.
        profile: When the trips that have no time leave, such as "07:00-08:00=3,08:00-09:00=1".
        sample: The share of the trips to keep. It scales the capacities too.
        early_penalty: The utils that an hour of being early costs, against 6 for an hour of driving.
        late_penalty: The same for being late.
        seed: It decides the sample, and the order of departures within the profile.
    """
    if not (0 < sample < inf and 0 <= early_penalty < inf and 0 <= late_penalty < inf):
        raise InputError("The sample must be above 0, and the penalties at least 0.")
    problems = Problems()
    name = "imported"
    config = None
    if isinstance(links, str | os.PathLike) and Path(links).is_dir():
        folder = Path(links)
        name = folder.resolve().name
        links = _find(folder, "link")
        config = _find(folder, "config")
        trips = _find(folder, "demand", "trip") if trips is None else trips
        nodes = _find(folder, "node") if nodes is None else nodes
        if links is None:
            raise InputError(f"{folder} holds no link.csv. Name the folder that does, or the file itself.")
        movements = _find(folder, "movement")
        if movements:
            problems.notes.append(f"{movements} is not read: every turn is allowed.")
    elif hasattr(links, "is_multigraph"):
        crs = crs or str(links.graph.get("crs", ""))
        capacity_per = "link"
        links, nodes = graph_tables(links)
    if trips is None:
        raise InputError("There is no table of trips. Name one (--trips), or put demand.csv in the folder.")
    stated = _gmns_settings(config) if config else {}
    units = Units(
        length=one_of(length_unit, LENGTHS, "--length-unit") or stated.get("long_length"),
        speed=one_of(speed_unit, SPEEDS, "--speed-unit") or stated.get("speed"),
        coordinates=one_of(coordinates, COORDINATES, "--coordinates"),
        capacity_per=one_of(capacity_per, ("lane", "link"), "--capacity-per"),
        crs=crs or stated.get("crs") or "",
        short_length=stated.get("short_length"),
    )
    link_table = read_table(links, [FROM, TO], report=problems.fault, label="links")
    node_table = (
        None if nodes is None else read_table(nodes, [NODE_ID, X, Y], report=problems.fault, label="nodes")
    )
    trip_table = read_table(trips, ENDS, report=problems.fault, label="trips")
    with problems.carry_on():
        demand = read_demand(trip_table, profile, sample, seed, problems)
    with problems.carry_on():
        roads = read_roads(link_table, node_table, units, problems)
    problems.stop_if_any()
    network, ends = trip_ends(trip_table, demand.row, roads, node_table, problems)
    population, plans, scoring = persons_and_plans(
        trip_table, demand, network, ends, (early_penalty, late_penalty), problems
    )
    files = tuple(Path(each) for each in (links, nodes, trips, config) if isinstance(each, str | os.PathLike))
    settings = Settings(flow_factor=sample, storage_factor=sample)
    return Scenario(
        name, network, population, plans, scoring, settings, notes=tuple(problems.notes), inputs=files
    )


def _find(folder: Path, *stems: str) -> Path | None:
    """The folder's table with one of these names, in any letter case, plural or compressed."""
    names = {f"{stem}{s}.csv{zipped}" for stem in stems for s in ("", "s") for zipped in ("", ".gz", ".zst")}
    found = sorted(file for file in folder.iterdir() if file.name.lower() in names)
    if len(found) > 1:
        raise InputError(f"{folder} holds both {found[0].name} and {found[1].name}. Move one away.")
    return found[0] if found else None


def _gmns_settings(path: Path) -> dict[str, str | None]:
    """The units and the coordinate system that a GMNS config states."""
    table = read_table(path, [(*_GMNS_SETTINGS, "crs", "dataset_name")])
    if len(table) > 1:
        raise InputError(f"{table.place(1)}: a GMNS config has one row of values. Remove the others.")
    present = [name for name in (*_GMNS_SETTINGS, "crs") if table.find(name) and len(table)]
    given = {name: table.text(name, missing=True)[0] for name in present}
    return given | {n: one_of(given.get(n), known, f"{path}, {n}") for n, known in _GMNS_SETTINGS.items()}
