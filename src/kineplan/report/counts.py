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
    counted,
    number,
)
from kineplan.report.places import link_names
from kineplan.report.sections import MAP_USE
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.scenario import Scenario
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
        Tile("GEH under 5", number(figures["geh_under_5"], ".0%"), f"of {counted(len(fit.counts), 'count')}"),
        Tile(
            "Error (vehicles an hour)",
            number(fit.error, ",.0f"),
            f"{relative} of the mean; {number(fit.chance_error, ',.0f')} by chance",
        ),
        Tile("Simulated ÷ counted", number(fit.ratio, ".0%"), f"on {counted(figures['stations'], 'link')}"),
    ]
    text = (
        f"{fit_sentences(day)[0]} The simulated volumes add up to {number(fit.ratio, '.0%')} of the counted "
        f"ones. {fit.scale_advice}"
    )
    network = day.scenario.network
    fits = {"Simulated": fit}
    panels = [Tiles(tiles), *scatters(network, fits), worst_stations(network, fit)]
    return [
        Section("counts", "Against the counts", text.strip(), panels, counts_method(fit)),
        profiles(network, fits),
        error_map(day.scenario, fit),
    ]


def fit_sentences(day: DayRecord) -> list[str]:
    """A sentence on how well a day meets its scenario's counts; none if that has none."""
    fit = count_fit(day)
    if fit is None:
        return []
    return [
        f"The day matches {number(fit.summary['geh_under_5'], '.0%')} of the traffic counts (GEH under 5), "
        f"with an error of {number(fit.error, ',.0f')} vehicles an hour."
    ]


def counts_method(fit: CountFit) -> str:
    """How to read figures against counts."""
    return (
        f"Each simulated car stands for {fit.scale:,.4g}. GEH weighs a difference by the volume, and under 5 "
        "is usually taken as a match. The error is a root mean square."
    )


def scatters(network: Network, fits: Fits) -> list[Panel]:
    """Simulated against counted volumes: of each count, and of each station's total."""
    fit = [*fits.values()][-1]
    rows = slice(None, None, -(-len(fit.counts) // _MOST_POINTS))
    counts = fit.counts.only(np.arange(len(fit.counts))[rows])
    times = zip(link_names(network, counts.link, "Link "), counts.start, counts.end, strict=True)
    stations = fit.stations
    return [
        Scatter(
            "Simulated vehicles an hour, by count",
            (fit.counts.volume / fit.hours)[rows],
            {name: (each.simulated / each.hours)[rows] for name, each in fits.items()},
            names=[f"{link}, {clock(start)}–{clock(end)}" for link, start, end in times],
            x_label="Counted",
        ),
        Scatter(
            "Simulated vehicles, by station",
            stations["counted"].to_numpy(),
            {name: each.stations["simulated"].to_numpy() for name, each in fits.items()},
            names=link_names(network, stations["link"], "Link "),
            x_label="Counted",
        ),
    ]


def worst_stations(network: Network, fit: CountFit) -> Table:
    worst = fit.stations.nlargest(_LISTED, "mean_geh")
    columns = {
        "The worst links": link_names(network, worst["link"]),
        "Station": list(worst["station"]),
        "Counted": [number(value, ",.0f") for value in worst["counted"]],
        "Simulated": [number(value, ",.0f") for value in worst["simulated"]],
        "Mean GEH": [number(value) for value in worst["mean_geh"]],
    }
    if not any(columns["Station"]):
        del columns["Station"]
    rows = list(zip(*columns.values(), strict=True))
    return Table(list(columns), rows, links=[[link] for link in worst["link"]])


def profiles(network: Network, fits: Fits) -> Section:
    """The volumes through the day: of all stations together, and of the worst."""
    fit = [*fits.values()][-1]
    chosen = {"All stations": np.ones(len(fit.counts), np.bool_)}
    worst = fit.stations.nlargest(_PROFILED, "mean_geh")["link"]
    for link, name in zip(worst, link_names(network, worst, "Link "), strict=True):
        chosen[name] = fit.counts.link == link
    volumes = {name: each.simulated for name, each in fits.items()} | {"Counted": fit.counts.volume}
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


def error_map(scenario: Scenario, fit: CountFit) -> Section:
    network = scenario.network
    stations = fit.stations
    links = [network.link_index[link] for link in stations["link"]]
    volume, simulated, geh = np.zeros((3, 1, len(network.link_ids)))
    volume[0, links] = stations["counted"].clip(lower=1)
    simulated[0, links] = stations["simulated"]
    geh[0, links] = stations["mean_geh"]
    percent = 100 * (simulated - volume) / volume.clip(1)
    layers = {
        "Total": Layer(percent, "Simulated less counted, %", _PERCENT_STEPS, volume, "Vehicles counted"),
        "GEH": Layer(geh, "Mean GEH", _GEH_STEPS, volume, "Vehicles counted", 1),
    }
    over, under = (
        counted(int(np.sum(sign * percent > _PERCENT_STEPS[3])), "has", "have") for sign in (1, -1)
    )
    text = (
        f"Of {counted(len(links), 'counted link')}, {over} over {_PERCENT_STEPS[3]}% too much traffic, and "
        f"{under} over {_PERCENT_STEPS[3]}% too little."
    )
    method = f"Only the counted links have a colour. {MAP_USE}"
    chart = Map(network, layers, ["All counts"], flow_factor=scenario.settings.flow_factor)
    return Section("count_map", "Where the counts are missed", text, [chart], method)
