"""Links and their results as GeoJSON, for maps."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING

from kineplan.outputs import StrPath
from kineplan.traffic import frames
from kineplan.traffic.formats.crs import WGS84, for_maps
from kineplan.traffic.formats.xmlfile import write_text
from kineplan.traffic.model.network import Network
from kineplan.traffic.records.day_record import DayRecord

if TYPE_CHECKING:
    import pandas as pd


def write_geojson(day: DayRecord, path: StrPath, table: "pd.DataFrame | None" = None) -> None:
    """Write each car link as a line.

    A network in UTM or in degrees gives longitudes and latitudes. Any other keeps its coordinates, and the
    file names their system in its `crs` member.

    Args:
        day: A simulated day.
        path: The file to write.
        table: The properties, with a row for each link. By default, `frames.links(day)`.
    """
    write_links(
        day.scenario.network, frames.links(day) if table is None else table, path, day.scenario.inputs
    )


def write_links(network: Network, table: "pd.DataFrame", path: StrPath, inputs: Iterable[StrPath]) -> None:
    """The same for any network, but not over one of `inputs`."""
    x, y, code = for_maps(network)
    head: dict[str, object] = {"type": "FeatureCollection"}
    if code != WGS84:
        name = f"urn:ogc:def:crs:EPSG::{code}" if code else 'LOCAL_CS["Unknown",UNIT["metre",1]]'
        head["crs"] = {"type": "name", "properties": {"name": name}}
    points = [
        f"[{east},{north}]" for east, north in zip(x.round(7).tolist(), y.round(7).tolist(), strict=True)
    ]
    properties = table[network.car].to_json(orient="records", lines=True).splitlines()
    ends = network.from_node[network.car], network.to_node[network.car]
    features = ",\n".join(
        f'{{"type":"Feature","geometry":{{"type":"LineString","coordinates":[{points[start]},{points[end]}]}},'
        f'"properties":{row}}}'
        for start, end, row in zip(*ends, properties, strict=True)
    )
    write_text(path, [json.dumps(head)[:-1], ', "features": [\n', features, "\n]}\n"], inputs)
