"""The panels that a page is made of, and the sections that hold them.

A panel holds what it shows, and nothing of how it is drawn. Tiles and tables are text; the others are charts.
All text is plain text. NaN leaves a gap. Where `clock` is set, x is in seconds from midnight.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from kineplan.traffic.model.network import Network

SERIES = ("#e07b39", "#1f6fb2", "#2a9d78", "#8a5fb5", "#6b7280", "#c2a01e", "#c9457a", "#3fb4d0")
"""Series take their colours in order, so give them in the same order throughout a page."""
LOSS = SERIES[0]
"""The colour of a change for the worse."""
GAIN = SERIES[1]
"""The colour of a change for the better, and of a lone series."""
HEAT = ("#f7f7f4", "#fde9a9", "#f9b65a", "#ea6e3c", "#b92c48", "#5c1254")
"""The scale of a heat map, from nothing to the most."""
RISING = ("#8fb8c9", "#f0c95c", "#f2953f", "#dd4f39", "#a51c4b", "#4f0f52")
"""The classes of a map whose values are all positive."""
SIGNED = ("#14508c", "#4a94c9", "#a5cbe3", "#c5c8cc", "#f5bd8b", "#e2703a", "#a32222")
"""The classes of a map of changes, with no change in the middle."""
ROAD = "#dfe2e5"
"""A link without traffic."""
MARKED = "#111827"
"""The ring round a marked link, in a figure."""
ON_DARK = {
    **dict(zip(HEAT, ("#1e242e", "#4a2a6b", "#96306e", "#dc5540", "#f7a53b", "#fdf0a6"), strict=True)),
    **dict(zip(RISING, ("#476b80", "#9160bd", "#db5589", "#f9823f", "#fcc645", "#fffbd0"), strict=True)),
    **dict(
        zip(
            SIGNED, ("#b5e2ff", "#58a6e0", "#38709e", "#555d69", "#a8683a", "#f08a43", "#ffd0a0"), strict=True
        )
    ),
    ROAD: "#343c48",
}
"""What takes each colour's place on a dark page, where the largest values must be the lightest."""


class Tile(NamedTuple):
    """One figure in large type, with a `label` above and a `remark` below."""

    label: str
    value: str
    remark: str = ""


@dataclass(frozen=True)
class Tiles:
    """A few figures in large type."""

    tiles: Sequence[Tile]


@dataclass(frozen=True)
class Table:
    """Rows of text. The first cell of each is its heading."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    strong: str = ""
    """The heading of the row to stress."""
    links: Sequence[Sequence[str]] = ()
    """For each row, the ids of the links that a click on its heading shows on the page's map."""


@dataclass(frozen=True, eq=False)
class Lines:
    """Series over a common `x`."""

    title: str
    x: ArrayLike
    series: Mapping[str, ArrayLike]
    _: KW_ONLY
    x_label: str = ""
    clock: bool = False
    from_zero: bool = True
    bands: Mapping[str, tuple[ArrayLike, ArrayLike]] = field(default_factory=dict)
    """The low and high edge of a shaded band, for some of the series."""
    levels: Mapping[str, float] = field(default_factory=dict)
    """Horizontal lines."""
    marks: Mapping[str, float] = field(default_factory=dict)
    """Vertical lines."""


@dataclass(frozen=True, eq=False)
class Bars:
    """A bar for each category in each series."""

    title: str
    categories: Sequence[str]
    series: Mapping[str, ArrayLike]
    _: KW_ONLY
    x_label: str = ""
    errors: Mapping[str, ArrayLike] = field(default_factory=dict)
    """Half the length of the error bars, for some of the series."""
    colours: Sequence[str] = ()
    """By category, in place of the colour of a lone series."""
    first_colour: int = 0
    """How many of the page's series come before these, and are left out."""


@dataclass(frozen=True, eq=False)
class Scatter:
    """Points over a common `x`, with the line on which a series equals it."""

    title: str
    x: ArrayLike
    series: Mapping[str, ArrayLike]
    _: KW_ONLY
    names: Sequence[str]
    """Of the points."""
    x_label: str = ""


@dataclass(frozen=True, eq=False)
class HeatMap:
    """Values by row and time, from 0 to `top` on a square-root scale."""

    title: str
    rows: Sequence[str]
    edges: ArrayLike
    """The times between which the columns lie."""
    values: ArrayLike
    _: KW_ONLY
    label: str
    top: float
    marks: Mapping[str, float] = field(default_factory=dict)
    """Vertical lines: the first dashed, the others solid."""


@dataclass(frozen=True, eq=False)
class Layer:
    """What one view of a map shows. The arrays have a row for each frame and a column for each link."""

    values: np.ndarray
    """They set the colour."""
    label: str
    steps: Sequence[float]
    """The values at which the colour changes: up to five or, if the first is negative, six about zero."""
    sizes: np.ndarray
    """They set the width. A link of size 0 is drawn as a bare road."""
    size_label: str
    decimals: int = 0

    @property
    def colours(self) -> Sequence[str]:
        return SIGNED if self.steps[0] < 0 else RISING[: len(self.steps) + 1]


@dataclass(frozen=True, eq=False)
class Map:
    """A network under named layers. A page shows two side by side, with a slider over the `frames`."""

    network: "Network"
    layers: Mapping[str, Layer]
    frames: Sequence[str]
    _: KW_ONLY
    frame: int = 0
    """The one to show first, and in a figure."""
    marked: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """Links to ring, by what is special about them."""
    focus: np.ndarray | None = None
    """A weight for each link. The first view holds most of it, or else most of the traffic."""
    flow_factor: float = 1.0
    """The share of each link's capacity that was simulated."""

    def points(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The nodes, on one scale in both directions and about the origin."""
        from kineplan.traffic.formats.crs import in_degrees  # Kinetics and swarm need no traffic.

        x = self.network.node_x
        y = self.network.node_y
        x_scale = np.cos(np.radians(y.mean())) if in_degrees(self.network) else 1.0
        return (x - x.mean()) * x_scale, y - y.mean()

    def view(self) -> list[float]:
        """The left, bottom, right and top of what to show first: in a large network, most of the traffic."""
        network = self.network
        points = np.array(self.points())
        low = points.min(axis=1)
        high = points.max(axis=1)
        weight = np.nansum([layer.sizes[self.frame] for layer in self.layers.values()], axis=0)
        margin = 0.06
        if np.count_nonzero(weight) > 1000:
            weight = self.focus if self.focus is not None and np.count_nonzero(self.focus) > 10 else weight
            ends = points[:, network.to_node]
            low, high = np.quantile(ends, [0.1, 0.9], axis=1, weights=weight, method="inverted_cdf")
            margin = 0.5 if weight is self.focus else 0.25
        margin = margin * (high - low).max() or 1.0
        return [*(low - margin).tolist(), *(high + margin).tolist()]

    def two_way(self) -> NDArray[np.bool_]:
        """Which links have another that runs back. Each is drawn to its right, so that both show."""
        start = self.network.from_node
        end = self.network.to_node
        nodes = np.int64(len(self.network.node_x))
        pairs = np.sort(start * nodes + end)
        back = end * nodes + start
        return pairs.take(pairs.searchsorted(back), mode="clip") == back

    def widths(self) -> tuple[float, float]:
        """The size that is drawn widest, in the first frame and in the others, and is so in every layer."""
        sizes = [np.fmax.reduce(layer.sizes, axis=1, initial=0) for layer in self.layers.values()]
        by_frame = np.max(sizes, axis=0)
        return float(by_frame[0]) or 1.0, float(by_frame[1:].max(initial=0)) or 1.0

    def pen(self) -> float:
        """The greatest width of a link, in pixels."""
        return float(np.clip(200 / np.sqrt(len(self.network.link_ids)), 3.5, 9))


Panel = Tiles | Table | Lines | Bars | Scatter | HeatMap | Map


@dataclass(frozen=True, eq=False, repr=False)
class Section:
    """A heading, a few sentences, and panels side by side.

    Args:
        name: Its anchor in the page, and the name of its figure.
        title: The heading.
        text: What the panels say, in a few sentences. An empty line starts a new paragraph.
        panels: From left to right.
        method: How they were made and how to read them. It stands below them.
    """

    name: str
    title: str
    text: str
    panels: Sequence[Panel]
    method: str = ""

    @property
    def charts(self) -> list[Panel]:
        return [panel for panel in self.panels if not isinstance(panel, Tiles | Table)]


def series_colours(chart: Lines | Bars | Scatter) -> list[str]:
    """The colour of each series of `chart`."""
    first = chart.first_colour if isinstance(chart, Bars) else 0
    count = len(chart.series)
    return [GAIN] if count == 1 else [SERIES[(first + i) % len(SERIES)] for i in range(count)]


def clock(seconds: float) -> str:
    """The `seconds` from midnight as 07:30. Hours go on past 24. NaN and infinity give a dash."""
    if not np.isfinite(seconds):
        return "–"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:02}:{minutes:02}"


def counted(count: int, one: str, many: str = "") -> str:
    """Such as "1 trip" or "2,000 trips". Give `many` where an s does not make the plural: "2 are"."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def goes(old: str, new: str) -> str:
    """Such as "goes from 7.4 to 6.8" or "stays at 6.8"."""
    return f"stays at {new}" if old == new else f"goes from {old} to {new}"


def in_words(parts: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def number(value: float | None, pattern: str = ",.1f", sign: str = "") -> str:
    """A number for people to read.

    Args:
        value: None, NaN and infinity give a dash.
        pattern: A format, as in an f-string.
        sign: "+" to show the sign of a positive number too, unless it shows as 0.
    """
    if value is None or not np.isfinite(value):
        return "–"
    if f"{value:z{pattern}}" == f"{0:{pattern}}":
        sign = ""
    return f"{value:{sign}z{pattern}}".replace("-", "−")
