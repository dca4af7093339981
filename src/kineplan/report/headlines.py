"""A result's headline figures as a table and as tiles."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kineplan.report.charts import Table, Tile, Tiles, counted, goes, number
from kineplan.traffic.model.scenario import Scenario

Figures = Mapping[str, Any]
"""Values by the name of their figure."""


class Measure(NamedTuple):
    """How to show one figure. Called with a value, it gives the text."""

    label: str
    pattern: str = ",.2f"

    def __call__(self, value: Any, sign: str = "") -> str:
        return value if isinstance(value, str) else number(value, self.pattern, sign)


WHOLE = Measure("", ",.0f")
"""A whole number."""
MEASURES = {
    "mean_trip_min": Measure("Mean trip (min)", ",.1f"),
    "unfinished_trips": Measure("Unfinished trips", ",.0f"),
    "trip_to_work_min": Measure("Trip to work (min)", ",.1f"),
    "on_time_ratio": Measure("On time", ".1%"),
    "mean_score": Measure("Mean score"),
    "trips": Measure("Trips", ",.0f"),
    "trip_hours": Measure("Hours of travel", ",.1f"),
    "delay_hours": Measure("Hours in queues", ",.1f"),
    "car_km": Measure("Car km", ",.0f"),
    "epochs": Measure("Epochs", ",.0f"),
    "cpu_s": Measure("CPU (s)", ",.1f"),
    "expected_score": Measure("Score off schedule, tolls returned"),
    "score_tolls_returned": Measure("Score, tolls returned"),
    "mean_toll": Measure("Tolls per person"),
}
"""How to show the columns of `Result.figures`, in this order. Others follow under their own names."""

SCORE = "A score is the worth of a person's day: time at activities, less travel, lateness and tolls."
"""The sentence with which every page explains a score."""
FINISHED = "Mean times count finished trips only."
"""The caveat that goes with every mean time."""


def measure(name: str) -> Measure:
    """How to show the figure with this `name`."""
    return MEASURES.get(name, Measure(name.replace("_", " ").capitalize()))


def headline_table(rows: Mapping[str, Figures], strong: str = "") -> Table:
    """A table with a column for each figure that any row has.

    Args:
        rows: The figures of each row, by its heading.
        strong: The heading of the row to stress.
    """
    names = dict.fromkeys([*MEASURES, *(name for row in rows.values() for name in row)])
    shown = [name for name in names if any(_known(row, name) for row in rows.values())]
    cells = [[title, *(measure(name)(row.get(name)) for name in shown)] for title, row in rows.items()]
    return Table(["", *(measure(name).label for name in shown)], cells, strong)


def headline_tiles(*stages: Figures, remarks: Mapping[str, str] | None = None) -> Tiles:
    """A tile for each main figure.

    Args:
        *stages: The figures at each stage, such as before and after. A tile joins them by arrows.
        remarks: A line under the tile, by the name of its figure.
    """
    remarks = remarks or {}
    tiles = []
    for name in ("mean_trip_min", "unfinished_trips", "on_time_ratio", "mean_score"):
        if any(_known(row, name) for row in stages):
            show = MEASURES[name]
            values = " → ".join(show(row.get(name)) for row in stages)
            tiles.append(Tile(show.label, values, remarks.get(name, "")))
    return Tiles(tiles)


def from_to(before: Figures, after: Figures) -> str:
    """A clause on how the mean trip and the mean score change."""
    score, trip = (
        goes(MEASURES[name](before[name]), MEASURES[name](after[name]))
        for name in ("mean_score", "mean_trip_min")
    )
    if _known(before, "mean_trip_min") and _known(after, "mean_trip_min"):
        return f"the mean trip {trip} minutes, and the mean score {score}"
    return f"the mean score {score}"


def _known(row: Figures, name: str) -> bool:
    return measure(name)(row.get(name)) != number(None)


def size_of(scenario: Scenario) -> str:
    """The size of `scenario` in words, for a subtitle."""
    people = scenario.population
    links = len(scenario.network.link_ids)
    size = [counted(len(people), "person"), counted(len(people.trips[0]), "trip"), counted(links, "link")]
    factor = scenario.settings.flow_factor
    return ", ".join(size) + ("" if factor == 1 else f" at {100 * factor:.3g}% of their capacity")


def sample_note(scenario: Scenario) -> list[str]:
    """Two sentences on how to read the totals of a sample; none for a whole population."""
    factor = scenario.settings.flow_factor
    if factor >= 1:
        return []
    but = "" if scenario.counts is None else ", except against the counts"
    return [
        f"Roads run at {100 * factor:.3g}% of their capacity, as for a sample. Numbers of persons and cars, "
        f"and all totals, are not scaled up{but}."
    ]
