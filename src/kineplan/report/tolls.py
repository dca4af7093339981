"""The page of `tolls`."""

import numpy as np

from kineplan.report.charts import HeatMap, Section, clock, counted, number
from kineplan.report.gains import gains
from kineplan.report.headlines import SCORE, from_to, headline_table, headline_tiles, size_of
from kineplan.report.modes import modes_section, transit_section
from kineplan.report.pages import Page
from kineplan.report.places import link_names
from kineplan.report.sections import Days
from kineplan.traffic import TollResult
from kineplan.traffic.whatif.tolls import NOISY_DAYS

_NAMES = {"equilibrium": "No tolls", "tolled": "Tolled", "optimum": "System optimum"}
_LINKS_SHOWN = 20
_STEP = 300.0
"""Seconds, in the chart of prices."""


def tolls_page(result: TollResult) -> Page:
    """What people do with and without the tolls, and the prices themselves."""
    scenario = result.scenario
    days = Days({_NAMES["equilibrium"]: result.equilibrium, _NAMES["tolled"]: result.tolled})
    text = result.verdict
    if links := len(np.unique(result.tolls.link)):
        paid = number(result.figures()["tolled"]["mean_toll"], ",.2f")
        text = (
            f"With tolls on {counted(links, 'link')}, "
            f"{from_to(result.equilibrium.headline, result.tolled.headline)}, after a mean payment of {paid} "
            f"in the scenario's money. {text}"
        )
    method = (
        "The prices were adapted to the queues of one search, and tried in a fresh one. The score off "
        f"schedule is a mean over {NOISY_DAYS} days; all else is of one punctual day. {SCORE}"
    )
    tiles = headline_tiles(result.equilibrium.headline, result.tolled.headline)
    table = headline_table(
        {_NAMES[row]: figures for row, figures in result.figures().items()}, _NAMES["tolled"]
    )
    return Page(
        f"{scenario.name}: tolls",
        f"{size_of(scenario)}; seed {result.equilibrium.seed}",
        [
            Section("answer", "The answer", text, [tiles, table], method),
            _prices(result),
            days.map(),
            modes_section(days.days),
            transit_section(days.days),
            days.heat_maps(),
            days.timing(),
            gains(result.equilibrium, result.tolled),
        ],
        scenario.notes,
    )


def _prices(result: TollResult) -> Section:
    tolls = result.tolls
    if not len(tolls.link):
        return Section("prices", "", "", [])
    weight = np.bincount(tolls.link, tolls.value * (tolls.end - tolls.start))
    links = np.argsort(-weight, kind="stable")[: min(_LINKS_SHOWN, np.count_nonzero(weight))]
    shown = np.isin(tolls.link, links)
    edges = np.arange(tolls.start[shown].min(), tolls.end[shown].max() + _STEP, _STEP)
    due = (tolls.start[shown, None] <= edges[:-1]) & (edges[:-1] < tolls.end[shown, None])
    prices = (tolls.link[shown] == links[:, None]) @ (due * tolls.value[shown, None])
    network = result.scenario.network
    rows = link_names(network, network.link_ids[links])
    chart = HeatMap("Tolls", rows, edges, prices, label="Money for entering the link", top=prices.max())
    (place,) = link_names(network, network.link_ids[[tolls.link[tolls.value.argmax()]]], "link ")
    text = (
        f"The highest toll is {number(tolls.value.max(), ',.2f')}, on {place} from "
        f"{clock(tolls.start[tolls.value.argmax()])}."
    )
    tolled = np.count_nonzero(weight)
    method = f"These are the dearest {len(links)} of {tolled:,} links." if tolled > len(links) else ""
    return Section("prices", "The prices", text, [chart], method)
