"""Writing a day's results: tables as MATSim names and spells them, and links for a map."""

import json
from typing import TYPE_CHECKING

import numpy as np

from kineplan.outputs import StrPath, output_folder, write_table
from kineplan.progress import progress_bar
from kineplan.traffic.day import Day
from kineplan.traffic.formats.crs import for_maps
from kineplan.traffic.formats.network import in_degrees
from kineplan.traffic.formats.xmlfile import clock, write_text

if TYPE_CHECKING:
    import pandas as pd

TRIPS, PERSONS = "output_trips.csv.gz", "output_persons.csv.gz"
_BLOCK = 50_000


def write_tables(day: Day, folder: StrPath) -> None:
    """Write output_trips.csv.gz and output_persons.csv.gz. An unfinished trip has an empty `trav_time`."""
    from kineplan.traffic import frames

    with (
        output_folder(folder, inputs=day.scenario.inputs) as scratch,
        progress_bar("Writing tables", None, show=len(day.score) > 50_000),
    ):
        blocks = range(0, len(day.trip_seconds) or 1, _BLOCK)
        trips = (_as_matsim(frames.trips(day, slice(start, start + _BLOCK))) for start in blocks)
        write_table(trips, scratch / TRIPS, separator=";")
        write_table(frames.persons(day), scratch / PERSONS, separator=";")


def _as_matsim(trips: "pd.DataFrame") -> "pd.DataFrame":
    for name in ("dep_time", "trav_time", "wait_time"):
        seconds, which = np.unique(trips[name], return_inverse=True)
        trips[name] = np.array([clock(s) if s >= 0 else "" for s in seconds.tolist()], dtype=object)[which]
    for name in ("traveled_distance", "euclidean_distance"):
        trips[name] = trips[name].round().astype(np.int64)
    for name in ("start_facility_id", "end_facility_id"):
        trips[name] = trips[name].fillna("null")
    trips["first_pt_boarding_stop"] = trips["last_pt_egress_stop"] = np.nan
    return trips


def write_geojson(day: Day, path: StrPath, table: "pd.DataFrame | None" = None) -> None:
    """Write each car link as a line, with its row of `frames.links`, or of a `table` with a row per link.

    Networks in UTM or in degrees give longitudes and latitudes. Others keep their coordinates, and the file
    names their system in its `crs` member.
    """
    from kineplan.traffic import frames

    network = day.scenario.network
    x, y, code = for_maps(network.node_x, network.node_y, network.crs)
    head: dict[str, object] = {"type": "FeatureCollection"}
    if code != 4326 and not (code is None and in_degrees(network)):
        name = f"urn:ogc:def:crs:EPSG::{code}" if code else 'LOCAL_CS["Unknown",UNIT["metre",1]]'
        head["crs"] = {"type": "name", "properties": {"name": name}}
    points = [f"[{a},{b}]" for a, b in zip(x.round(7).tolist(), y.round(7).tolist(), strict=True)]
    rows = (frames.links(day) if table is None else table)[network.car]
    properties = rows.to_json(orient="records", lines=True).splitlines()
    features = ",\n".join(
        f'{{"type":"Feature","geometry":{{"type":"LineString","coordinates":[{points[start]},{points[end]}]}},'
        f'"properties":{row}}}'
        for start, end, row in zip(
            network.from_node[network.car], network.to_node[network.car], properties, strict=True
        )
    )
    write_text(path, [json.dumps(head)[:-1], ', "features": [\n', features, "\n]}\n"], day.scenario.inputs)
