"""The page of `track`."""

from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from kineplan.report.charts import Layer, Lines, Map, Panel, Section, Table, Tile, Tiles, clock, counted
from kineplan.report.headlines import size_of
from kineplan.report.pages import Page
from kineplan.report.places import link_names
from kineplan.report.sections import DELAY_STEPS, MAP_USE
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
_LEAST_QUEUE = 0.05
"""The minutes below which the answer names no queue."""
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
        sources["detectors"] = counted(result.detectors, "link has a detector", "links have detectors")
    return Page(
        f"{scenario.name}: the traffic, as {' and '.join(sources)} tell it",
        f"{size_of(scenario)}; {'; '.join(sources.values())}; seed {result.seed}",
        [
            _answer(result, rows),
            _map(result, rows),
            _links(result, rows),
            _conditions(result),
            _city(result, rows),
        ],
        scenario.notes,
    )


def _answer(result: TrackResult, rows: "pd.DataFrame") -> Section:
    network = result.scenario.network
    found = result.incidents
    places = link_names(network, found["link"], "link ")
    now, later = (rows[rows["time"] == time] for time in (result.now, result.times[-1]))

    def vehicles(moment: "pd.DataFrame") -> tuple[str, str]:
        mean, low, high = (moment[f"vehicles{part}"].sum() for part in ("", "_low", "_high"))
        return f"{mean:,.0f}", f"{min(low, mean):,.0f} to {max(high, mean):,.0f}"

    def queue(moment: "pd.DataFrame") -> tuple[str, str]:
        worst = moment.nlargest(1, "delay_min")
        mean, low, high = (worst[f"delay_min{part}"].sum() for part in ("", "_low", "_high"))
        return f"{mean:,.1f}", f"{low:,.1f} to {high:,.1f}"

    total, span = vehicles(now)
    subject = "vehicle is" if total == "1" else "vehicles are"
    sentences = [f"At {clock(result.now)}, about {total} {subject} on the road ({span})."]
    if (now["delay_min"] >= _LEAST_QUEUE).any():
        (place,) = link_names(network, now.nlargest(1, "delay_min")["link"], "link ")
        sentences.append(
            "The longest queue, on {}, takes {} minutes (90% interval: {}).".format(place, *queue(now))
        )
    if len(found):
        first = f"on {places[0]} from about {clock(found['start'].iloc[0])}"
        count = (
            "An incident was found" if len(found) == 1 else f"{len(found):,} incidents were found, the first"
        )
        sentences.append(f"{count} {first}.")
    else:
        sentences.append("No incident was found.")

    lasting = f"{found['end'].isna().sum():,} probably still going on" if len(found) else ""
    tiles = [Tile("Incidents found", f"{len(found):,}", lasting)]
    for label, reading in ("Vehicles on the road", vehicles), ("Longest queue (min)", queue):
        (first_value, first_range), (last_value, last_range) = reading(now), reading(later)
        remark = f"{first_range} at {clock(result.now)}; {last_range} an hour later"
        tiles.append(Tile(label, f"{first_value} → {last_value}", remark))
    if len(result.estimates):
        totals = result.estimates.groupby("time")["vehicles"].sum()
        peak = totals.index[int(totals.argmax())]
        most, interval = vehicles(rows[rows["time"] == peak])
        tiles.append(Tile("Most vehicles so far", most, f"{interval} at {clock(peak)}"))
    panels: list[Panel] = [Tiles(tiles)]
    if len(found):
        listed = found.head(_LISTED)
        cells = [
            [place, clock(start), clock(end), f"{factor:.0%}", f"{chance:.0%}"]
            for place, (_, start, end, factor, chance) in zip(places, listed.to_numpy(), strict=False)
        ]
        columns = ["Incident on", "From about", "Until about", "Capacity left", "Probability"]
        panels.append(Table(columns, cells, links=[[link] for link in listed["link"]]))
    method = (
        "Only a few vehicles were counted. The others are inferred from the day's plans, from how the day "
        "differs from them, and from where traffic was held up. An incident is a loss of capacity that "
        "the plans did not foresee. A queue's range is its 90% interval. The range of all vehicles adds up "
        "the ends of each link's 90% interval, as if all links erred the same way."
    )
    return Section("answer", "The answer", " ".join(sentences), panels, method)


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
    text = "The queues and the lost capacity, as they were estimated at each time."
    marked = {"Incident found": found} if found else {}
    chart = Map(network, layers, names, marked=marked, flow_factor=result.scenario.settings.flow_factor)
    return Section("map", "Where the queues are", text, [chart], MAP_USE)


def _links(result: TrackResult, rows: "pd.DataFrame") -> Section:
    network = result.scenario.network
    severity = rows["vehicles"] * (rows["delay_min"] + 0.01) * (rows["capacity_loss"] + 0.01)
    panels = []
    for link in severity.groupby(level=0).sum().nlargest(_CHARTED_LINKS).index:
        own = rows.loc[[link]].set_index("time")
        busy = own.index[own["vehicles"] >= own["vehicles"].max() / 20]
        own = own.reindex(result.times[(result.times >= busy[0] - 1800) & (result.times <= busy[-1] + 1800)])
        low, mean, high = (own[f"vehicles{part}"].fillna(0).to_numpy() for part in ("_low", "", "_high"))
        probes = own["probes"].where(own["vehicles"].notna() | (own.index > result.now), 0).to_numpy()
        title = f"Vehicles on {link_names(network, [network.link_ids[link]], 'link ')[0]}"
        times = own.index.to_numpy()
        series = {"Probes counted": probes} if result.probe_share is not None else {}
        series["All vehicles"] = mean
        marks = {"Last count": result.now} if times[0] <= result.now <= times[-1] else {}
        panels.append(
            Lines(title, times, series, clock=True, bands={"All vehicles": (low, high)}, marks=marks)
        )
    method = "The band is the 90% interval. Each estimate uses only the counts up to its time."
    return Section("links", "The worst links", "", panels, method)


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
    method = (
        "What was known of the whole day at each time. A line with no band is as the plans and --jitter say, "
        "since nothing spoke against them. The misfit is how far links differ from the model beyond chance. "
        "The intervals widen with it."
    )
    return Section("conditions", "How the day differs from its plans", "", panels, method)


def _city(result: TrackResult, rows: "pd.DataFrame") -> Section:
    longest = rows.sort_values("delay_min", kind="stable").drop_duplicates("time", keep="last")
    panels = []
    for title, table, name in (
        ("Vehicles on the road", rows, "vehicles"),
        ("Longest queue (min)", longest, "delay_min"),
    ):
        sums = table.groupby("time")[[f"{name}_low", name, f"{name}_high"]].sum()
        low, mean, high = sums.reindex(result.times).fillna(0).to_numpy(float).T
        marks = {"Last count": result.now}
        panels.append(
            Lines(title, result.times, {title: mean}, clock=True, bands={title: (low, high)}, marks=marks)
        )
    method = "After the last count comes the forecast. The bands are the ranges of the answer."
    return Section("city", "The whole network", "", panels, method)
