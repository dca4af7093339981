"""The page of `run`."""

from kineplan.report.charts import Bars, Lines, Section
from kineplan.report.counts import count_sections
from kineplan.report.gains import gains
from kineplan.report.headlines import MEASURES, SCORE, headline_table, headline_tiles, size_of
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
        f"{size_of(scenario)}; {result.iterations} iterations, seed {result.after.seed}",
        [
            _answer(result, *days.days),
            _iterations(result),
            _modes(result, *days.days),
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
    text = (
        "Day after day, people tried other plans and kept those that served them, as in MATSim. "
        f"{result.settling} Mean times count finished trips only. {SCORE}"
    )
    return Section("answer", "The answer", text, [headline_tiles(*rows.values()), headline_table(rows, last)])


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
    text = (
        "The score of the plan that each person carried out, and of the best, average and worst that she "
        "remembers. While some try new plans, the day is worse than the one on which people settle."
    )
    return Section("convergence", "The iterations", text, panels if result.iterations else [])


def _modes(result: RunResult, given: str, last: str) -> Section:
    shares = 100 * result.mode_history
    title = "Share of the trips (%)"
    ends = {given: shares.iloc[0].to_numpy(), last: shares.iloc[-1].to_numpy()}
    series = {str(mode): share.to_numpy() for mode, share in shares.items()}
    panels: list[Bars | Lines] = [
        Bars(title, list(series), ends, x_label="Mode"),
        Lines(title, shares.index.to_numpy(), series, x_label="Iteration", marks=_marks(result)),
    ]
    return Section("modes", "Modes", "Trips by their main mode.", panels if len(series) > 1 else [])
