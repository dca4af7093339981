"""The sections that hold a day against traffic counts."""

from collections.abc import Mapping

import numpy as np

from kineplan.report.charts import (
    Layer,
    Lines,
    Map,
    Panel,
    Scatter,
    Section,
    Table,
    Tile,
    Tiles,
    clock,
    number,
)
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.model.network import Network
from kineplan.traffic.records.count_fit import CountFit, count_fit
from kineplan.traffic.records.day_record import DayRecord

_MOST_POINTS = 3000
"""Of the counts, so many are shown in a scatter plot, at even steps."""
_LISTED = 10
"""How many of the worst stations the table lists."""
_PROFILED = 5
"""How many of them get a daily profile."""
_PERCENT_STEPS = (-50, -25, -10, 10, 25, 50)
_GEH_STEPS = (2.5, 5, 10, 20)

Fits = Mapping[str, CountFit]
"""Days against the same counts, by name. The last is the one that matters most."""


def count_sections(day: DayRecord) -> list[Section]:
    """Those of one day; none if its scenario has no counts."""
    fit = count_fit(day)
    if fit is None:
        return []
    figures = fit.summary
    relative = number(figures["relative_error"], ".0%")
    tiles = [
        Tile("GEH under 5", number(figures["geh_under_5"], ".0%"), f"of {len(fit.counts):,} counts"),
        Tile(
            "Error (vehicles an hour)",
            number(fit.error, ",.0f"),
            f"{relative} of the mean; {number(fit.chance_error, ',.0f')} by chance",
        ),
        Tile("Simulated ÷ counted", number(fit.ratio, ".0%"), f"on {figures['stations']:,} links"),
    ]
    text = (
        f"Each simulated car stands for {fit.scale:,.4g}. GEH weighs a difference by the volume, and under 5 "
        f"is usually taken as a match. The error is a root mean square. {fit.scale_advice}"
    )
    fits = {"Simulated": fit}
    panels = [Tiles(tiles), *scatters(fits), worst_stations(fit)]
    return [
        Section("counts", "Against the counts", text, panels),
        profiles(fits),
        error_map(day.scenario.network, fit),
    ]


def scatters(fits: Fits) -> list[Panel]:
    """Simulated against counted volumes: of each count, and of each station's total."""
    fit = [*fits.values()][-1]
    rows = slice(None, None, -(-len(fit.counts) // _MOST_POINTS))
    counts = fit.counts.only(np.arange(len(fit.counts))[rows])
    times = zip(counts.link, counts.start, counts.end, strict=True)
    stations = fit.stations
    return [
        Scatter(
            "Simulated vehicles an hour, by count",
            (fit.counts.volume / fit.hours)[rows],
            {name: (each.simulated / each.hours)[rows] for name, each in fits.items()},
            names=[f"Link {link}, {clock(start)}–{clock(end)}" for link, start, end in times],
            x_label="Counted",
        ),
        Scatter(
            "Simulated vehicles, by station",
            stations["counted"].to_numpy(),
            {name: each.stations["simulated"].to_numpy() for name, each in fits.items()},
            names=[f"Link {link}" for link in stations["link"]],
            x_label="Counted",
        ),
    ]


def worst_stations(fit: CountFit) -> Table:
    cells = [
        [link, station, number(counted, ",.0f"), number(simulated, ",.0f"), number(geh)]
        for link, station, counted, simulated, geh in fit.stations.nlargest(_LISTED, "mean_geh").to_numpy()
    ]
    return Table(["The worst links", "Station", "Counted", "Simulated", "Mean GEH"], cells)


def profiles(fits: Fits) -> Section:
    """The volumes through the day: of all stations together, and of the worst."""
    fit = [*fits.values()][-1]
    chosen = {"All stations": np.ones(len(fit.counts), np.bool_)}
    for link in fit.stations.nlargest(_PROFILED, "mean_geh")["link"]:
        chosen[f"Link {link}"] = fit.counts.link == link
    volumes = {"Counted": fit.counts.volume} | {name: each.simulated for name, each in fits.items()}
    panels = []
    for title, rows in chosen.items():
        start = fit.counts.start[rows]
        end = fit.counts.end[rows]
        edges = np.union1d(start, end)
        covered = _running(edges, start, end, np.ones(len(start))) > 0.5
        series = {
            name: np.where(covered, _running(edges, start, end, (volume / fit.hours)[rows]), np.nan).repeat(2)
            for name, volume in volumes.items()
        }
        panels.append(Lines(title, edges.repeat(2)[1:-1], series, clock=True))
    text = "Vehicles an hour, at all stations together and at those with the highest GEH."
    return Section("count_profiles", "Counts through the day", text, panels)


def _running(edges: Floats, start: Floats, end: Floats, values: Floats) -> Floats:
    """Between each two `edges`, the sum of the values whose intervals lie across."""
    begun, ended = (np.bincount(edges.searchsorted(times), values, len(edges)) for times in (start, end))
    return np.cumsum(begun - ended)[:-1].clip(0)


def error_map(network: Network, fit: CountFit) -> Section:
    stations = fit.stations
    links = [network.link_index[link] for link in stations["link"]]
    counted, simulated, geh = np.zeros((3, 1, len(network.link_ids)))
    counted[0, links] = stations["counted"].clip(lower=1)
    simulated[0, links] = stations["simulated"]
    geh[0, links] = stations["mean_geh"]
    percent = 100 * (simulated - counted) / counted.clip(1)
    layers = {
        "Total": Layer(percent, "Simulated less counted, %", _PERCENT_STEPS, counted, "Counted"),
        "GEH": Layer(geh, "Mean GEH", _GEH_STEPS, counted, "Counted", 1),
    }
    text = "Only the counted links have a colour. Width is the volume that was counted."
    return Section("count_map", "Where the counts are missed", text, [Map(network, layers, ["All counts"])])
