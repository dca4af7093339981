"""The page of `steer`."""

import numpy as np

from kineplan.report.charts import Section, Table, clock, number
from kineplan.report.gains import gains
from kineplan.report.headlines import MEASURES, SCORE, headline_table, headline_tiles, size_of
from kineplan.report.pages import Page
from kineplan.report.sections import Days
from kineplan.traffic import SteerResult

_NAMES = {
    "open_loop": "No advice",
    "closed_loop": "Steered from probes",
    "full_knowledge": "Steered with full knowledge",
    "no_incidents": "The same day without incidents",
}
"""The heading of each of the four days."""
_LISTED = 20
"""The most incidents that the table lists."""


def steer_page(result: SteerResult) -> Page:
    """The page of a steered day, beside the same day without advice."""
    scenario = result.scenario
    options = result.options
    days = Days({_NAMES[name]: getattr(result, name) for name in ("open_loop", "closed_loop")})
    marked = {"Incident": np.unique(result.incidents.link).tolist()} if len(result.incidents.link) else {}
    return Page(
        f"{scenario.name}: a day steered through incidents",
        f"{size_of(scenario)}; {100 * options['probe_share']:.3g}% are probes and "
        f"{options['compliance']:.0%} follow advice; seed {result.closed_loop.seed}",
        [
            _answer(result),
            _incidents(result),
            days.map(marked),
            days.routes(),
            days.heat_maps(),
            days.timing(),
            gains(result.open_loop, result.closed_loop),
        ],
        scenario.notes,
    )


def _answer(result: SteerResult) -> Section:
    figures = result.figures()
    remarks = {
        name: f"{MEASURES[name](figures['no_incidents'][name])} without incidents"
        for name in ("mean_trip_min", "mean_score")
    }
    tiles = headline_tiles(figures["open_loop"], figures["closed_loop"], remarks=remarks)
    text = (
        "First, everyone keeps to the morning's plans. Then the same day is steered by a controller that "
        f"sees only counts of probes: it changed {result.rerouted_legs:,} routes and "
        f"{result.retimed_departures:,} departures. With full knowledge, it sees every car, and each "
        f"incident as it begins. Mean times count finished trips only. {SCORE}"
    )
    table = headline_table({_NAMES[name]: row for name, row in figures.items()}, _NAMES["closed_loop"])
    return Section("answer", "The answer", text, [tiles, table])


def _incidents(result: SteerResult) -> Section:
    found = result.detections
    true = found[found["start"].notna()]
    cells = [
        [link, _time(start), _time(end), number(factor, ".0%"), _time(noticed)]
        for link, start, end, factor, noticed in true.head(_LISTED).itertuples(index=False)
    ]
    text = "The controller was told of none of these. One that holds nobody up cannot be noticed."
    if len(true) > _LISTED:
        text += f" These are the first {_LISTED} of {len(true):,}."
    false_alarms = len(found) - len(true)
    if false_alarms:
        noun = "false alarms" if false_alarms > 1 else "false alarm"
        text += f" It also had {false_alarms:,} {noun}."
    table = Table(["Link", "From", "Until", "Capacity left", "Noticed"], cells)
    return Section("incidents", "The incidents", text, [table] if cells else [])


def _time(seconds: float) -> str:
    return clock(seconds) if np.isfinite(seconds) else "–"
