"""The pages of `simulate` and `plan`."""

import numpy as np

from kineplan.report.charts import Lines, Section, number
from kineplan.report.gains import gains
from kineplan.report.headlines import MEASURES, SCORE, headline_table, headline_tiles, size_of
from kineplan.report.pages import Page
from kineplan.report.sections import Days
from kineplan.traffic import Day, PlanResult
from kineplan.traffic.base.arrays import finite_mean
from kineplan.traffic.planning.options import OFF_SCHEDULE_MINUTES
from kineplan.traffic.records.trip_totals import free_trip_seconds
from kineplan.traffic.results import Result

_FINISHED = "Mean times count finished trips only."
"""The caveat that goes with every mean time."""


def plain_page(result: Result) -> Page:
    """For a result with no page of its own."""
    answer = Section("answer", "The result", "", [headline_table(result.figures())])
    return Page(result.scenario.name, size_of(result.scenario), [answer], result.scenario.notes)


def day_page(day: Day) -> Page:
    """The page of one simulated `day`."""
    scenario = day.scenario
    days = Days({"This day": day})
    free = finite_mean(free_trip_seconds(day)[~np.isnan(day.trip_seconds)]) / 60
    remarks = {"mean_trip_min": f"{number(free)} by the same routes on empty roads"}
    tiles = headline_tiles(day.headline, remarks=remarks | _counts(day))
    return Page(
        f"{scenario.name}: a simulated day",
        f"{size_of(scenario)}; seed {day.seed}",
        [
            Section("answer", "The day in figures", f"{_FINISHED} {SCORE}", [tiles]),
            days.map(),
            days.routes(),
            days.heat_maps(),
            days.timing(),
        ],
        scenario.notes,
    )


def plan_page(result: PlanResult) -> Page:
    """The page of a planning `result`: the day before and after, and the convergence."""
    scenario = result.scenario
    at_equilibrium = result.objective == "user"
    after = "Equilibrium" if at_equilibrium else "After"
    named = {"Before": result.before, after: result.after}
    optimum = result.optimum
    if optimum:
        named["System optimum"] = optimum
    days = Days(named)
    subject = "what drivers would do by themselves" if at_equilibrium else "the planned day"
    if result.interrupted:
        subject += ", from an interrupted run"
    return Page(
        f"{scenario.name}: {subject}",
        f"{size_of(scenario)}; {len(result.rows) - 1} epochs, seed {result.after.seed}",
        [
            _answer(result, after),
            days.map(),
            days.routes(),
            days.heat_maps(),
            days.timing(),
            gains(result.before, result.after),
            _convergence(result),
        ],
        scenario.notes,
    )


def _counts(day: Day) -> dict[str, str]:
    return {
        "unfinished_trips": f"of {len(day.trip_seconds):,} trips",
        "on_time_ratio": f"of {len(day.work_trips):,} trips with a deadline",
    }


def _answer(result: PlanResult, after: str) -> Section:
    figures = result.figures()
    names = {
        "before": "Before",
        "after": after,
        "off_schedule": f"{after}, if people are {OFF_SCHEDULE_MINUTES:g} minutes off schedule",
        "optimum": "System optimum",
        "empty_road": "Bound: each person alone on the roads",
    }
    rows = {names[row]: figures[row] for row in names if row in figures}
    remarks = _counts(result.after) | {
        name: f"{MEASURES[name](figures['empty_road'][name])} on empty roads"
        for name in ("mean_trip_min", "mean_score")
    }
    text = "Before is the day as given. After, the same people have new routes and departure times."
    if result.objective == "user":
        text = "Before is the day as given. At equilibrium, each driver seeks the best day for herself."
        summary = result.summary
        if "regret" in summary:
            regret = number(summary["regret"], ",.2f")
            text += f" The regret, the mean score that one could still gain by a change alone, is {regret}."
        if "optimum" in figures:
            gap = figures["optimum"]["mean_score"] - figures["after"]["mean_score"]
            text += f" Plans made for the good of all change the mean score by {number(gap, ',.2f', '+')}."
    tiles = headline_tiles(figures["before"], figures["after"], remarks=remarks)
    return Section(
        "answer", "The answer", f"{text} {_FINISHED} {SCORE}", [tiles, headline_table(rows, after)]
    )


def _convergence(result: PlanResult) -> Section:
    history = result.history
    figures = result.figures()
    # The given day may be so bad that it would flatten all the rest.
    history = history.iloc[1:] if len(history) > 3 else history
    rows = {"optimum": "System optimum"} if "optimum" in figures else {"empty_road": "Empty roads"}
    panels = [
        Lines(
            MEASURES[name].label,
            history.index.to_numpy(),
            {MEASURES[name].label: history[name].to_numpy()},
            x_label="Epoch",
            from_zero=False,
            levels={label: figures[row][name] for row, label in rows.items()},
        )
        for name in ("mean_score", "mean_trip_min")
    ]
    kept = "last" if result.objective == "user" else "best"
    text = (
        "In each epoch, some travellers draw new plans and the day is simulated. The run starts from "
        f"a score of {number(figures['before']['mean_score'], ',.2f')}, and its result is the {kept} day."
    )
    return Section("convergence", "Convergence", text, panels)
