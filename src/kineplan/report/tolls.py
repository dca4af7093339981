"""The page of `tolls`."""

import numpy as np

from kineplan.report.charts import HeatMap, Section
from kineplan.report.gains import gains
from kineplan.report.headlines import SCORE, headline_table, headline_tiles, size_of
from kineplan.report.pages import Page
from kineplan.report.sections import Days
from kineplan.traffic import TollResult

_NAMES = {"equilibrium": "No tolls", "tolled": "Tolled", "optimum": "System optimum"}
_LINKS_SHOWN = 20
_STEP = 300.0
"""Seconds, in the chart of prices."""


def tolls_page(result: TollResult) -> Page:
    """What people do with and without the tolls, and the prices themselves."""
    scenario = result.scenario
    days = Days({_NAMES["equilibrium"]: result.equilibrium, _NAMES["tolled"]: result.tolled})
    text = (
        f"{result.verdict} The prices were adapted to the queues of one search, and tried in a fresh one. "
        f"The expected score is the mean over days on which people are off schedule. {SCORE}"
    )
    tiles = headline_tiles(result.equilibrium.headline, result.tolled.headline)
    table = headline_table(
        {_NAMES[row]: figures for row, figures in result.figures().items()}, _NAMES["tolled"]
    )
    return Page(
        f"{scenario.name}: tolls",
        f"{size_of(scenario)}; seed {result.equilibrium.seed}",
        [
            Section("answer", "The answer", text, [tiles, table]),
            _prices(result),
            days.map(),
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
    rows = result.scenario.network.link_ids[links].tolist()
    chart = HeatMap("Tolls", rows, edges, prices, label="Money for entering the link", top=prices.max())
    text = f"The dearest {len(links)} of the {np.count_nonzero(weight):,} links that have a toll."
    return Section("prices", "The prices", text, [chart])
