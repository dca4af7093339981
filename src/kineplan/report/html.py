"""A page as one HTML file: text and tables by a template, and the charts' data for the scripts to draw."""

import zlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined

from kineplan import __version__
from kineplan.report.charts import (
    HEAT,
    MARKED,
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


def render(title: str, subtitle: str, sections: Sequence[Section], notes: Sequence[str]) -> str:
    """The text of the HTML file, with its style, scripts and data inside.

    Args:
        title: The page's heading.
        subtitle: A line under it.
        sections: Those without panels are left out.
        notes: Remarks to list at the end.
    """
    sections = [section for section in sections if section.panels]
    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return template.from_string(_asset("page.html")).render(
        title=title,
        subtitle=subtitle,
        notes=notes,
        sections=sections,
        kind=lambda panel: type(panel).__name__,
        data={
            "charts": [_chart(panel) for section in sections for panel in section.charts],
            "colours": {"heat": HEAT, "road": ROAD, "marked": MARKED},
        },
        style=_asset("page.css"),
        script="\n".join(map(_asset, ("basics.js", "charts.js", "map.js", "start.js"))),
        version=__version__,
    )


def _asset(name: str) -> str:
    return files("kineplan.report").joinpath("assets", name).read_text(encoding="utf-8")


def _chart(panel: Panel) -> dict[str, Any]:
    data = _map(panel) if isinstance(panel, Map) else {name: _plain(v) for name, v in vars(panel).items()}
    if isinstance(panel, Lines | Bars | Scatter):
        data["palette"] = series_colours(panel)
    return {"kind": type(panel).__name__, **data}


def _plain(value: Any) -> Any:
    """`value` for JSON. Mappings become lists of pairs, which keep their order whatever the names are."""
    if isinstance(value, Mapping):
        return [[str(name), _plain(each)] for name, each in value.items()]
    if isinstance(value, str | bool):
        return value
    if np.ndim(value):
        return [_plain(each) for each in value]
    return float(f"{value:.7g}") if np.isfinite(value) else None


def _map(chart: Map) -> dict[str, Any]:
    network = chart.network
    x, y = chart.points()
    facts = [network.length, 3.6 * network.freespeed, network.capacity, chart.two_way()]
    return {
        "ids": network.link_ids.tolist(),
        "ends": _packed([x[network.from_node], y[network.from_node], x[network.to_node], y[network.to_node]]),
        "facts": _packed(np.rint(facts)),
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
    kept = (flat[nonzero] if unit is None else np.rint(flat[nonzero] * unit)).astype("<f4")
    data = np.packbits(nonzero).tobytes() + kept.view(np.uint8).reshape(-1, 4).T.tobytes()
    return {"length": len(flat), "unit": unit or 1, "data": b64encode(zlib.compress(data, 1)).decode()}
