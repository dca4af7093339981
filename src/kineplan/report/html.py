"""A page as one HTML file: its text and tables, and the charts' data for the scripts to draw."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from importlib.resources import files
from io import BytesIO
from math import isfinite
from typing import Any

import numpy as np
from markupsafe import Markup
from xopen import xopen

from kineplan import __version__
from kineplan.report.charts import (
    HEAT,
    ON_DARK,
    ROAD,
    Bars,
    Layer,
    Lines,
    Map,
    Panel,
    Scatter,
    Section,
    series_colours,
)
from kineplan.report.markup import json_markup, notes_markup, sections_markup


def render(title: str, subtitle: str, sections: Sequence[Section], notes: Sequence[str]) -> str:
    """The text of the HTML file, with its style, scripts and data inside.

    Args:
        title: The page's heading.
        subtitle: A line under it.
        sections: Those without panels are left out.
        notes: Remarks to list at the end.
    """
    sections = [section for section in sections if section.panels]
    charts = [_chart(panel) for section in sections for panel in section.charts]
    scripts = map(_asset, ("basics.js", "charts.js", "pane.js", "map.js", "start.js"))
    page = Markup(_asset("page.html")).format(
        title=title,
        subtitle=subtitle,
        sections=sections_markup(sections),
        notes=notes_markup(notes),
        data=json_markup({"charts": charts, "colours": {"heat": HEAT, "road": ROAD, "dark": ON_DARK}}),
        style=Markup(_asset("page.css")),
        script=Markup("\n".join(scripts)),
        version=__version__,
    )
    return str(page)


def _asset(name: str) -> str:
    return files("kineplan.report").joinpath("assets", name).read_text(encoding="utf-8")


def _chart(panel: Panel) -> dict[str, Any]:
    data = _map(panel) if isinstance(panel, Map) else {name: _plain(v) for name, v in vars(panel).items()}
    if isinstance(panel, Lines | Bars | Scatter):
        data["palette"] = series_colours(panel)
    return {"kind": type(panel).__name__, **data}


def _plain(value: Any) -> Any:
    """`value` for JSON. Mappings become lists of pairs, which keep their order whatever the names are."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and value.ndim == 1:
        return [_rounded(each) for each in value.tolist()]
    if isinstance(value, Mapping):
        return [[str(name), _plain(each)] for name, each in value.items()]
    if isinstance(value, str | bool):
        return value
    if np.ndim(value):
        return [_plain(each) for each in value]
    return _rounded(value)


def _rounded(value: float) -> float | None:
    return float(f"{value:.7g}") if isfinite(value) else None


def _map(chart: Map) -> dict[str, Any]:
    # Kinetics and swarm need no traffic.
    from kineplan.report.places import degree_factors, metres_per_unit, street_numbers
    from kineplan.traffic.formats.crs import in_degrees

    network = chart.network
    x, y = chart.points()
    facts = [network.length, 3.6 * network.freespeed, network.capacity, chart.two_way()]
    streets, street = street_numbers(network)
    degrees = degree_factors(network, x, y)
    spans = np.hypot(x[network.to_node] - x[network.from_node], y[network.to_node] - y[network.from_node])
    return {
        "ids": network.link_ids.tolist(),
        "ends": _packed([x[network.from_node], y[network.from_node], x[network.to_node], y[network.to_node]]),
        "facts": _packed(np.rint(facts)),
        "streets": streets,
        "street": _packed(street),
        "axes": None if in_degrees(network) else [network.node_x.mean(), network.node_y.mean()],
        "degrees": None if degrees is None else degrees.tolist(),
        "metres": metres_per_unit(network, degrees),
        "usual_length": float(np.median(spans)),
        "flow_factor": chart.flow_factor,
        "layers": [_layer(name, layer) for name, layer in chart.layers.items()],
        "frames": list(chart.frames),
        "frame": chart.frame,
        "marked": _plain(chart.marked),
        "view": chart.view(),
        "widths": chart.widths(),
        "pen": chart.pen(),
    }


def _layer(name: str, layer: Layer) -> dict[str, Any]:
    unit = 10**layer.decimals
    return {
        "name": name,
        **{key: _plain(getattr(layer, key)) for key in ("label", "size_label", "steps", "colours")},
        "values": _packed(layer.values, unit),
        "sizes": _packed(layer.sizes, unit),
    }


def _packed(values: Any, unit: int | None = None) -> dict[str, Any]:
    """An array for `unpack` in map.js: a bit for each value that is not 0, then those as 32-bit floats.

    With a `unit`, they are whole multiples of its inverse. Their bytes go by rank, which deflates well.
    """
    flat = np.ravel(values)
    nonzero = flat != 0
    kept = flat.compress(nonzero)
    kept = (kept if unit is None else np.rint(kept * unit)).astype("<f4")
    packed = BytesIO()
    with xopen(packed, "wb", format="gz", compresslevel=1, threads=0) as file:  # It is faster than zlib.
        file.write(np.packbits(nonzero).tobytes() + kept.view(np.uint8).reshape(-1, 4).T.tobytes())
    return {"length": len(flat), "unit": unit or 1, "data": b64encode(packed.getvalue()).decode()}
