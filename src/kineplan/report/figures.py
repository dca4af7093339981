"""A section's charts, drawn with Matplotlib. The figures belong to no window and need no `pyplot`."""

from collections.abc import Iterable
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import BoundaryNorm, LinearSegmentedColormap, ListedColormap, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kineplan.report.charts import (
    HEAT,
    MARKED,
    ROAD,
    Bars,
    HeatMap,
    Layer,
    Lines,
    Map,
    Scatter,
    Section,
    clock,
    series_colours,
)

_INK = "#1c2430"
"""The colour of reference lines."""


def figure(section: Section) -> Figure:
    """The charts of `section`, three to a row. A map has one for each layer."""
    panels: list[tuple[Any, ...]] = []
    for chart in section.charts:
        if isinstance(chart, Map):
            panels += [(chart, name, layer) for name, layer in chart.layers.items()]
        else:
            panels.append((chart,))
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = ceil(len(panels) / columns)
    tall = isinstance(panels[0][0], Map | HeatMap)
    page = Figure(figsize=((8, 11, 14)[columns - 1], rows * (5.2 if tall else 3.8)), layout="constrained")
    page.suptitle(_text(section.title), fontweight="bold")
    draw: dict[type, Any] = {Lines: _lines, Bars: _bars, Scatter: _scatter, HeatMap: _heat_map, Map: _map}
    for place, panel in enumerate(panels, 1):
        axes = page.add_subplot(rows, columns, place)
        axes.spines[["top", "right"]].set_visible(False)
        draw[type(panel[0])](axes, *panel)
    return page


def _text(text: str) -> str:
    """Text that Matplotlib will not read as a formula."""
    return text.replace("$", r"\$")


def _short(names: Iterable[str]) -> list[str]:
    return [_text(name if len(name) <= 20 else name[:19] + "…") for name in names]


def _clock_axis(axes: Axes, low: float, high: float) -> None:
    hours = MaxNLocator(6, steps=[1, 2, 3, 6, 10]).tick_values(low / 3600, high / 3600)
    ticks = [3600 * hour for hour in hours if low <= 3600 * hour <= high]
    axes.set_xticks(ticks, [clock(tick) for tick in ticks])


def _finish(axes: Axes, chart: Lines | Bars | Scatter, legend: dict[str, Any]) -> None:
    axes.set(title=_text(chart.title), xlabel=_text(chart.x_label), axisbelow=True)
    axes.grid(axis="y", color="0.9")
    axes.ticklabel_format(axis="y", style="plain", useOffset=False)
    if len(chart.series) == 1:
        legend.pop(next(iter(chart.series)))
    if legend:
        axes.legend(legend.values(), map(_text, legend), frameon=False)


def _lines(axes: Axes, chart: Lines) -> None:
    x = np.asarray(chart.x)
    legend = {}
    for (name, values), colour in zip(chart.series.items(), series_colours(chart), strict=True):
        (legend[name],) = axes.plot(x, values, color=colour)
        if name in chart.bands:
            axes.fill_between(x, *chart.bands[name], color=colour, alpha=0.18, linewidth=0)
    for name, at in chart.levels.items():
        legend[name] = axes.axhline(at, color=_INK, linestyle="--", linewidth=1)
    for name, at in chart.marks.items():
        legend[name] = axes.axvline(at, color=_INK, linewidth=1)
    if chart.from_zero:
        axes.set_ylim(bottom=min(0, axes.dataLim.y0))
    if chart.clock:
        _clock_axis(axes, x[0], x[-1])
    else:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    _finish(axes, chart, legend)


def _bars(axes: Axes, chart: Bars) -> None:
    x = np.arange(len(chart.categories))
    width = 0.8 / len(chart.series)
    legend = {}
    for i, (name, colour) in enumerate(zip(chart.series, series_colours(chart), strict=True)):
        at = x - 0.4 + (i + 0.5) * width
        paint = chart.colours or colour
        legend[name] = axes.bar(at, chart.series[name], width, yerr=chart.errors.get(name), color=paint)
    names = _short(chart.categories)
    slant: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(x, names, **(slant if len(names) * max(map(len, names)) > 50 else {}))
    axes.set_xlim(-0.5 - max(0, 3 - len(x)) / 2, len(x) - 0.5 + max(0, 3 - len(x)) / 2)
    _finish(axes, chart, legend)


def _scatter(axes: Axes, chart: Scatter) -> None:
    legend = {}
    for (name, values), colour in zip(chart.series.items(), series_colours(chart), strict=True):
        legend[name] = axes.scatter(chart.x, values, 12, color=colour, alpha=0.5, linewidths=0)
    top = 1.03 * max(axes.dataLim.x1, axes.dataLim.y1, 1)
    axes.plot([0, top], [0, top], color=_INK, linestyle="--", linewidth=1)
    axes.set(xlim=(0, top), ylim=(0, top))
    _finish(axes, chart, legend)


def _heat_map(axes: Axes, chart: HeatMap) -> None:
    edges = np.asarray(chart.edges)
    rows = np.arange(len(chart.rows) + 1)
    colours = LinearSegmentedColormap.from_list("heat", HEAT)
    mesh = axes.pcolormesh(edges, rows - 0.5, chart.values, cmap=colours, norm=PowerNorm(0.5, 0, chart.top))
    axes.figure.colorbar(mesh, label=_text(chart.label), aspect=35)
    axes.set_yticks(rows[:-1], _short(chart.rows), fontsize="small")
    for i, (name, at) in enumerate(chart.marks.items()):
        if np.isfinite(at):
            axes.axvline(at, color=_INK, linestyle="-" if i else "--", label=_text(f"{name} {clock(at)}"))
    if axes.lines:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.06), ncols=2, frameon=False)
    axes.set(title=_text(chart.title), xlim=(edges[0], edges[-1]), ylim=(rows[-1] - 0.5, -0.5))
    _clock_axis(axes, edges[0], edges[-1])


def _map(axes: Axes, chart: Map, name: str, layer: Layer) -> None:
    network = chart.network
    points = np.transpose(chart.points())
    left, bottom, right, top = chart.view()
    ends = np.stack([points[network.from_node], points[network.to_node]], axis=1)
    axes.add_collection(LineCollection(list(ends), colors=ROAD, linewidths=chart.pen() / 8))
    values = layer.values[chart.frame]
    sizes = layer.sizes[chart.frame]
    used = np.flatnonzero((sizes > 0) & ~np.isnan(values))
    used = used[np.argsort(np.abs(values[used]))]
    widths = np.maximum(0.4, 0.6 * chart.pen() * np.sqrt(sizes[used] / chart.widths()[chart.frame > 0]))
    # A two-way link is moved to its right, so that both directions show.
    along = ends[used, 1] - ends[used, 0]
    aside = along[:, ::-1] * [1, -1] / np.maximum(np.hypot(*along.T), 1e-12)[:, None]
    aside *= (widths * chart.two_way()[used])[:, None] * max(right - left, top - bottom) / 700
    links = LineCollection(list(ends[used] + aside[:, None]), linewidths=widths, capstyle="round")
    norm = BoundaryNorm(layer.steps, len(layer.colours), extend="both")
    links.set(array=values[used], cmap=ListedColormap(list(layer.colours)), norm=norm)
    axes.add_collection(links)
    axes.figure.colorbar(
        links, label=_text(layer.label), location="bottom", shrink=0.7, aspect=35, format="%g"
    )
    for label, marked in chart.marked.items():
        x, y = ends[list(marked)].mean(axis=1).T
        axes.scatter(x, y, 110, facecolors="none", edgecolors=MARKED, label=_text(label), zorder=3)
        axes.legend(loc="upper right")
    axes.set(title=_text(f"{name}: {chart.frames[chart.frame].lower()}"), aspect="equal")
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
