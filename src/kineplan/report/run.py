"""The page of `run`."""

from dataclasses import replace

from kineplan.report.charts import Lines, Panel, Section, counted
from kineplan.report.counts import count_sections, fit_sentences
from kineplan.report.gains import gains
from kineplan.report.headlines import (
    FINISHED,
    MEASURES,
    SCORE,
    from_to,
    headline_table,
    headline_tiles,
    size_of,
)
from kineplan.report.modes import largest_shift, modes_section, transit_section
from kineplan.report.pages import Page
from kineplan.report.sections import Days
from kineplan.traffic import RunResult


def run_page(result: RunResult) -> Page:
    """The page of a search: the given day beside the last, and how the iterations went."""
    scenario = result.scenario
    days = Days({"Given": result.before, f"Iteration {result.iterations}": result.after})
    subject = "what people would do" + (", from an interrupted run" if result.interrupted else "")
    return Page(
        f"{scenario.name}: {subject}",
        f"{size_of(scenario)}; {counted(result.iterations, 'iteration')}, seed {result.after.seed}",
        [
            _answer(result, *days.days),
            _iterations(result),
            _modes(result, days),
            transit_section(days.days),
            *count_sections(result.after),
            days.map(),
            days.routes(),
            days.heat_maps(),
            days.timing(),
            gains(result.before, result.after),
        ],
        scenario.notes,
    )


def _answer(result: RunResult, given: str, last: str) -> Section:
    rows = {given: result.before.headline, last: result.after.headline}
    before, after = rows.values()
    sentences = [
        f"As people adapt, {from_to(before, after)}.",
        *largest_shift(result.before, result.after),
        *fit_sentences(result.after),
        str(result.settling),
    ]
    method = (
        "Day after day, people tried other plans and kept those that served them, as in MATSim. "
        f"{FINISHED} {SCORE}"
    )
    panels: list[Panel] = [headline_tiles(before, after), headline_table(rows, last)]
    return Section("answer", "The answer", " ".join(sentences), panels, method)


def _marks(result: RunResult) -> dict[str, float]:
    return (
        {"Last new plans": result.last_innovation} if 0 < result.last_innovation < result.iterations else {}
    )


def _iterations(result: RunResult) -> Section:
    # The first days may be so bad that they would flatten all the rest.
    history = result.history.iloc[result.iterations // 20 :]
    scores = {
        "Carried out": "mean_score",
        "Best": "best_score",
        "Average": "average_score",
        "Worst": "worst_score",
    }
    charts = {"mean_score": scores, "mean_trip_min": {MEASURES["mean_trip_min"].label: "mean_trip_min"}}
    panels = [
        Lines(
            MEASURES[name].label,
            history.index.to_numpy(),
            {label: history[column].to_numpy() for label, column in series.items()},
            x_label="Iteration",
            from_zero=False,
            marks=_marks(result),
        )
        for name, series in charts.items()
    ]
    method = (
        "The score of the plan that each person carried out, and of the best, average and worst that she "
        "remembers. While some try new plans, the day is worse than the one on which people settle."
    )
    return Section(
        "convergence", "The iterations", str(result.settling), panels if result.iterations else [], method
    )


def _modes(result: RunResult, days: Days) -> Section:
    section = modes_section(days.days)
    shares = 100 * result.mode_history
    series = {str(mode): share.to_numpy() for mode, share in shares.items()}
    title = "Share of the trips (%), by iteration"
    history = Lines(title, shares.index.to_numpy(), series, x_label="Iteration", marks=_marks(result))
    return replace(section, panels=[*section.panels, history]) if section.panels else section
