"""The page of `compare`."""

from dataclasses import replace

import numpy as np

from kineplan.report.charts import Bars, Lines, Section, Table, Tile, Tiles, number, series_colours
from kineplan.report.headlines import FINISHED, MEASURES, SCORE, Measure, size_of
from kineplan.report.pages import Page
from kineplan.report.sections import Days
from kineplan.traffic.baselines.comparison_result import Comparison, MethodRuns
from kineplan.traffic.baselines.methods import CONVERGED
from kineplan.traffic.simulation.simulator import OFF_SCHEDULE_MINUTES

_METHODS = {
    "baseline": "The given departures, by the routes that are fastest on empty roads.",
    "coevolution": "MATSim's search: each person tries changes and keeps the best.",
    "neural": "A neural network that watches probe cars and sends people off.",
    "skm-rates": "The rates at which tokens let cars onto each route.",
    "skm": "kineplan's planner: each trip pays for the delay that it causes.",
}
"""The legend: what each method is."""
_COLUMNS = {
    "trip_to_work_min": Measure("Trip to work (min)"),
    "on_time_ratio": MEASURES["on_time_ratio"],
    "unfinished_trips": MEASURES["unfinished_trips"],
    "mean_score": MEASURES["mean_score"],
    "off_schedule_score": Measure(f"Score, {OFF_SCHEDULE_MINUTES:g} minutes off schedule"),
    "reward_per_hour": Measure("Reward per hour", ",.3f"),
    "epochs": Measure("Epochs to converge", ",.0f"),
    "cpu_s": MEASURES["cpu_s"],
}
"""The figures of the table, in order."""


def comparison_page(result: Comparison) -> Page:
    """The page of a comparison: the table, then each method's best day and convergence."""
    scenario = result.scenario
    seeds = result.seeds
    sections = [_answer(result)]
    if result.days:
        # The first two are those that the map starts with.
        days = Days(dict(sorted(result.days.items(), key=lambda day: day[0] not in ("baseline", "skm"))))
        sections += [_volumes(days), days.heat_maps(), _convergence(result, days), days.map(), days.timing()]
    runs = f"seed {seeds[0]}"
    if len(seeds) > 1:
        runs = f"seeds {seeds[0]} to {seeds[-1]}; the maps and the charts of a day show {runs}"
    return Page(
        f"{scenario.name}: methods compared", f"{size_of(scenario)}; {runs}", sections, scenario.notes
    )


def _answer(result: Comparison) -> Section:
    text = "No method could be run."
    if result.best:
        best = result.rows[result.best]
        text = f"The method “{result.best}” does best, with {_outcome(best)}."
        if result.best != "baseline" and "baseline" in result.days:
            text += f" The baseline, with no control, has {_outcome(result.rows['baseline'])}."
    method = ["Each method is shown at its best day, in the same simulator."]
    if len(result.seeds) > 1:
        method.append("Figures are means over the seeds ± their standard errors.")
    method.append(f"{FINISHED} {SCORE}")
    cells = [[name, *(_cell(row, column) for column in _COLUMNS)] for name, row in result.rows.items()]
    table = Table(["Method", *(each.label for each in _COLUMNS.values())], cells, result.best or "")
    legend = [
        Tile("Not run" if row.note else "Method", name, row.note or _METHODS[name])
        for name, row in result.rows.items()
    ]
    return Section("answer", "The answer", text, [table, Tiles(legend)], " ".join(method))


def _outcome(row: MethodRuns) -> str:
    score = f"a mean score of {_cell(row, 'mean_score')}"
    if not np.isfinite(row.mean("trip_to_work_min")):
        return score
    return f"{score} and a trip to work of {_cell(row, 'trip_to_work_min')} minutes"


def _cell(row: MethodRuns, column: str) -> str:
    """A mean, with its error unless that rounds to nothing."""
    show = _COLUMNS[column]
    mean = show(row.mean(column))
    error = show(row.error(column))
    return mean if error in (show(0), number(None)) else f"{mean}\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{error}"


def _volumes(days: Days) -> Section:
    """The paper's Figure 5, with a panel for each method."""
    section = days.routes()
    bars = section.charts[0]
    others = [panel for panel in section.panels if panel is not bars]
    assert isinstance(bars, Bars)
    panels = [
        replace(bars, title=name, series={"Cars": cars}, colours=[colour] * len(bars.categories))
        for (name, cars), colour in zip(bars.series.items(), series_colours(bars), strict=True)
    ]
    text = f"{section.text} Each method's panel counts cars, on a scale of its own."
    return replace(section, text=text, panels=[*panels, *others])


def _convergence(result: Comparison, days: Days) -> Section:
    means = {name: np.mean(result.rows[name].scores, axis=0) for name in days.days}
    searches = [scores for scores in means.values() if len(scores) > 1]
    if not searches:
        return Section("convergence", "", "", [])
    epochs = np.arange(max(map(len, searches)))
    series = {
        name: np.pad(
            scores, (0, len(epochs) - len(scores)), constant_values=np.nan if len(scores) > 1 else scores[0]
        )
        for name, scores in means.items()
    }
    bests = [scores.max() for scores in searches]
    floor = min(bests) - (max(bests) - searches[0][0]) / 40
    so_far = {name: np.maximum.accumulate(scores) for name, scores in series.items()}
    close = {name: np.where(scores >= floor, scores, np.nan) for name, scores in so_far.items()}
    charts = {"Mean score": series, "The best so far, close up": close}
    panels = [Lines(title, epochs, each, x_label="Epoch", from_zero=False) for title, each in charts.items()]
    text = (
        "Each epoch ends in a simulated day. A method counts as converged in the first epoch that makes "
        f"{CONVERGED:.0%} of its whole gain."
    )
    return Section("convergence", "Convergence", text, panels)
