"""A scenario from a modeller's own data: GMNS, TNTP, plain tables, DataFrames or an OSMnx graph.

1. Find the tables, and the units that the options or a GMNS config state.
2. Read the demand (who travels, and when) and the roads. The faults of both are reported together.
3. Place each trip's ends on the network, and shut the centroids to through traffic.
4. Make each trip a person, route it, and give it scoring that ties it to its time.
5. Add the changes that links undergo during the day.
"""

from dataclasses import replace
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic.formats.problems import ListedFaultsError, Problems
from kineplan.traffic.formats.tabular import gmns, tntp
from kineplan.traffic.formats.tabular.centroids import RULES, legs_through, marked_centroids, node_zones
from kineplan.traffic.formats.tabular.graphs import graph_tables
from kineplan.traffic.formats.tabular.link_table import read_roads
from kineplan.traffic.formats.tabular.sources import find_sources, open_tables
from kineplan.traffic.formats.tabular.time_of_day import DAYS, around_closures, read_link_tod
from kineplan.traffic.formats.tabular.trip_ends import trip_ends
from kineplan.traffic.formats.tabular.trip_table import DEFAULT_PROFILE, persons_and_plans, read_demand
from kineplan.traffic.formats.tabular.units import COORDINATES, LENGTHS, SPEEDS, TIMES, Units, one_of
from kineplan.traffic.model.parameters import Settings
from kineplan.traffic.model.scenario import Scenario

if TYPE_CHECKING:
    import pandas as pd


def import_scenario(
    links: Any,
    trips: "StrPath | pd.DataFrame | None" = None,
    nodes: "StrPath | pd.DataFrame | None" = None,
    *,
    length_unit: str | None = None,
    speed_unit: str | None = None,
    time_unit: str | None = None,
    coordinates: str | None = None,
    crs: str | None = None,
    capacity_per: str | None = None,
    centroids: str = "marked",
    day: str | None = None,
    profile: str | None = None,
    sample: float = 1.0,
    early_penalty: float = 3.0,
    late_penalty: float = 12.0,
    seed: int = 0,
) -> Scenario:
    """Build a scenario from tables, each a file or a DataFrame. Read its `notes` for what was assumed.

    Args:
        links: The table of links. Or a folder with link.csv, node.csv, demand.csv and config.csv; a TNTP
            network or its folder; or an OSMnx graph.
        trips: The table of trips, or of counts of trips between places.
        nodes: The table of nodes, with their coordinates.
        length_unit: "m", "km", "ft" or "mi", if neither the header nor a GMNS config says.
        speed_unit: "km/h", "mph" or "m/s", likewise.
        time_unit: "min", "h" or "s", for the free-flow times of a TNTP network.
        coordinates: "m", "ft" or "degrees"; or "none" for a sketch. By default, what fits the lengths.
        crs: The coordinate reference system, as an EPSG code.
        capacity_per: "lane" or "link". By default it is "lane" for a table with GMNS's column names.
        centroids: The nodes that no trip passes through: those "marked" as centroids; with "zones", also
            those that have their zone's id; or "none".
        day: The day of the week, or "holiday", whose rows of GMNS's link_tod.csv hold. By default Wednesday.
        profile: When the trips that have no time leave, such as "07:00-08:00=3,08:00-09:00=1".
        sample: The share of the trips to keep. It scales the capacities too.
        early_penalty: The utils that an hour of being early costs, against 6 for an hour of driving.
        late_penalty: The same for being late.
        seed: It decides the sample, and the order of departures within the profile.
    """
    if not (0 < sample < inf and 0 <= early_penalty < inf and 0 <= late_penalty < inf):
        raise InputError("The sample must be above 0, and the penalties at least 0.")
    problems = Problems()
    if hasattr(links, "is_multigraph"):
        crs = crs or str(links.graph.get("crs", ""))
        capacity_per = "link"
        links, nodes = graph_tables(links)
    sources = find_sources(links, nodes, trips, problems)
    folder = sources.folder
    stated = gmns.read_config(folder.config) if folder.config else {}
    groups = gmns.read_use_groups(folder.use_groups) if folder.use_groups else {}
    units = Units(
        length=one_of(length_unit, LENGTHS, "--length-unit") or stated.get("long_length"),
        speed=one_of(speed_unit, SPEEDS, "--speed-unit") or stated.get("speed"),
        coordinates=one_of(coordinates, COORDINATES, "--coordinates"),
        capacity_per=one_of(capacity_per, ("lane", "link"), "--capacity-per"),
        crs=crs or stated.get("crs") or "",
        short_length=stated.get("short_length"),
    )
    time_unit = one_of(time_unit, TIMES, "--time-unit")
    rule = one_of(centroids, RULES, "--centroids")
    day = one_of(day, DAYS, "--day")
    if day and not folder.link_tod:
        raise InputError("--day chooses among the rows of a GMNS folder's link_tod.csv, and there is none.")

    link_table, node_table, trip_table, units = open_tables(sources, units, time_unit, problems)
    default_profile = tntp.PROFILE if tntp.is_tntp(sources.trips) else DEFAULT_PROFILE
    with problems.carry_on():
        demand = read_demand(trip_table, profile, default_profile, sample, seed, problems)
    with problems.carry_on():
        roads = read_roads(link_table, node_table, units, problems, groups)
    problems.stop_if_any()

    centroid = marked_centroids(node_table, link_table, roads)
    if tntp.is_tntp(sources.links):
        centroid |= tntp.centroids(Path(sources.links), roads.network.node_ids)
    has_zone_id = node_zones(node_table, roads.network) == roads.network.node_ids
    no_through = (centroid & (rule != "none")) | (has_zone_id & (rule == "zones"))
    network, ends = trip_ends(trip_table, demand.row, roads, node_table, centroid, no_through, problems)
    problems.stop_if_any()
    try:
        population, plans, scoring = persons_and_plans(
            trip_table, demand, network, ends, (early_penalty, late_penalty), problems
        )
    except ListedFaultsError as error:
        if len(network.node_ids) == len(roads.network.node_ids):
            raise
        raise InputError(
            f"{error}\nNo trip may pass through a centroid. --centroids none lets them."
        ) from None
    if no_through.any():
        problems.notes.append(f"{no_through.sum():,} nodes are centroids, which no trip passes through.")
    doubtful = np.flatnonzero(has_zone_id & ~no_through)
    if rule != "none" and (count := legs_through(network, plans.legs, doubtful)):
        what = "trips pass through nodes that have their zone's id"
        problems.notes.append(f"{count:,} {what}. If those are centroids, give --centroids zones.")

    settings = Settings(flow_factor=sample, storage_factor=sample)
    scenario = Scenario(sources.name, network, population, plans, scoring, settings)
    if folder.link_tod:
        last_trip = float(np.fmax(demand.departure, demand.arrival).max())
        factors = read_link_tod(folder.link_tod, folder.time_sets, roads, groups, day, last_trip, problems)
        problems.stop_if_any()
        scenario = around_closures(scenario.with_incidents(factors), np.isnan(demand.departure))
    return replace(scenario, notes=tuple(problems.notes), inputs=sources.files)
