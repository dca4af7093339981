"""The page of `track`."""

from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from kineplan.report.charts import Layer, Lines, Map, Panel, Section, Table, Tile, Tiles, clock, number
from kineplan.report.headlines import size_of
from kineplan.report.pages import Page
from kineplan.report.sections import DELAY_STEPS
from kineplan.traffic import TrackResult

if TYPE_CHECKING:
    import pandas as pd

_LOSS_STEPS = (10, 30, 50, 70, 90)
"""The percentages of lost capacity at which the map changes colour."""
_FRAMES = 80
"""The most times that the map shows."""
_MOST_CELLS = 1_200_000
"""The limit on those times × links, which keeps the page small."""
_CHARTED_LINKS = 3
"""How many of the worst links get a chart."""
_LISTED = 20
"""The most incidents that the table lists."""


def track_page(result: TrackResult) -> Page:
    """The page of a tracked day: the incidents, a map, the worst links, its conditions and the totals."""
    import pandas as pd

    scenario = result.scenario
    rows = pd.concat([result.estimates, result.forecast])
    sources = {}
    if result.probe_share is not None:
        sources["probes"] = f"{100 * result.probe_share:.3g}% are probes"
    if result.detectors:
        sources["detectors"] = f"{result.detectors:,} links have detectors"
    return Page(
        f"{scenario.name}: the traffic, as {' and '.join(sources)} tell it",
        f"{size_of(scenario)}; {'; '.join(sources.values())}; seed {result.seed}",
        [_answer(result), _map(result, rows), _links(result, rows), _conditions(result), _city(result, rows)],
        scenario.notes,
    )


def _answer(result: TrackResult) -> Section:
    figures = result.figures()
    found = result.incidents

    def tile(label: str, name: str, pattern: str) -> Tile:
        values = " → ".join(number(figures[row][name], pattern) for row in ("now", "in_an_hour"))
        return Tile(label, values, f"at {clock(result.now)}, and an hour later")

    tiles = [
        Tile("Incidents found", f"{len(found):,}", f"{found['end'].isna().sum():,} probably still going on"),
        Tile(
            "Most vehicles on the road", number(figures["peak"]["vehicles"], ",.0f"), "at any one time so far"
        ),
        tile("Vehicles on the road", "vehicles", ",.0f"),
        tile("Longest queue (min)", "longest_delay_min", ",.1f"),
    ]
    panels: list[Panel] = [Tiles(tiles)]
    if len(found):
        cells = [
            [link, clock(start), "–" if np.isnan(end) else clock(end), f"{factor:.0%}", f"{chance:.0%}"]
            for link, start, end, factor, chance in found.head(_LISTED).itertuples(index=False)
        ]
        panels.append(Table(["Link", "From about", "Until about", "Capacity left", "Probability"], cells))
    text = (
        "Only a few vehicles were counted. The others are inferred from the day's plans, from how the day "
        "differs from them, and from where traffic was held up. An incident is a loss of capacity that "
        "the plans did not foresee."
    )
    return Section("answer", "The answer", text, panels)


def _map(result: TrackResult, rows: "pd.DataFrame") -> Section:
    network = result.scenario.network
    most_frames = int(np.clip(_MOST_CELLS // len(network.link_ids), 2, _FRAMES))
    stride = ceil(len(result.times) / most_frames)
    times = result.times[::-stride][::-1]
    shown = rows[rows["time"].isin(times)]

    def frames(name: str) -> np.ndarray:
        values = np.zeros((1 + len(times), len(network.link_ids)), np.float32)
        np.maximum.at(values[0], rows.index.to_numpy(), rows[name].to_numpy(np.float32))
        values[1 + np.searchsorted(times, shown["time"]), shown.index] = shown[name]
        return values

    cars = frames("vehicles")
    layers = {
        "Delay": Layer(frames("delay_min"), "Minutes of queue", DELAY_STEPS, cars, "Vehicles", 1),
        "Capacity": Layer(
            100 * frames("capacity_loss"), "Capacity lost, %", _LOSS_STEPS, cars, "Vehicles", 1
        ),
    }
    names = ["Worst of the day"]
    names += [f"{clock(time)}, forecast" if time > result.now else clock(time) for time in times]
    found = [network.link_index[link] for link in result.incidents["link"]]
    text = "Width is the number of vehicles. Slide through the day, and point at a link for its figures."
    chart = Map(network, layers, names, marked={"Incident found": found} if found else {})
    return Section("map", "Where the queues are", text, [chart])


def _links(result: TrackResult, rows: "pd.DataFrame") -> Section:
    severity = rows["vehicles"] * (rows["delay_min"] + 0.01) * (rows["capacity_loss"] + 0.01)
    panels = []
    for link in severity.groupby(level=0).sum().nlargest(_CHARTED_LINKS).index:
        own = rows.loc[[link]].set_index("time")
        busy = own.index[own["vehicles"] >= own["vehicles"].max() / 20]
        own = own.reindex(result.times[(result.times >= busy[0] - 1800) & (result.times <= busy[-1] + 1800)])
        low, mean, high = (own[f"vehicles{part}"].fillna(0).to_numpy() for part in ("_low", "", "_high"))
        probes = own["probes"].where(own["vehicles"].notna() | (own.index > result.now), 0).to_numpy()
        title = f"Vehicles on link {result.scenario.network.link_ids[link]}"
        times = own.index.to_numpy()
        series = {"Probes counted": probes} if result.probe_share is not None else {}
        series["All vehicles"] = mean
        marks = {"Last count": result.now} if times[0] <= result.now <= times[-1] else {}
        panels.append(
            Lines(title, times, series, clock=True, bands={"All vehicles": (low, high)}, marks=marks)
        )
    text = "The band is the 90% interval. Each estimate uses only the counts up to its time."
    return Section("links", "The worst links", text, panels)


def _conditions(result: TrackResult) -> Section:
    table = result.conditions
    panels = []
    for title, name, scale in (
        ("Demand, % of the plans'", "demand", 100),
        ("Later than planned (min)", "lateness_min", 1),
        ("Off schedule, s.d. (min)", "jitter_min", 1),
    ):
        low, mean, high = (scale * table[f"{name}{part}"].to_numpy() for part in ("_low", "", "_high"))
        panels.append(
            Lines(title, table["time"].to_numpy(), {title: mean}, clock=True, bands={title: (low, high)})
        )
    title = "Misfit that is left, %"
    panels.append(
        Lines(title, table["time"].to_numpy(), {title: 100 * table["misfit"].to_numpy()}, clock=True)
    )
    text = (
        "What was known of the whole day at each time. A line with no band is as the plans and --jitter say, "
        "since nothing spoke against them. The misfit is how far links differ from the model beyond chance. "
        "The intervals widen with it."
    )
    return Section("conditions", "How the day differs from its plans", text, panels)


def _city(result: TrackResult, rows: "pd.DataFrame") -> Section:
    by_time = rows.groupby("time")
    marks = {"Last count": result.now}
    series = {
        "Vehicles on the road": by_time["vehicles"].sum(),
        "Longest queue (min)": by_time["delay_min"].max(),
    }
    panels = [
        Lines(
            name,
            result.times,
            {name: each.reindex(result.times).fillna(0).to_numpy()},
            clock=True,
            marks=marks,
        )
        for name, each in series.items()
    ]
    return Section("city", "The whole network", "After the last count comes the forecast.", panels)
