"""The pages of `simulate` and `plan`."""

import numpy as np

from kineplan.report.charts import Lines, Panel, Section, Tile, Tiles, counted, number
from kineplan.report.counts import count_sections, fit_sentences
from kineplan.report.gains import better_and_worse, gains, shift_histogram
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
from kineplan.traffic import Day, PlanResult
from kineplan.traffic.base.arrays import finite_mean
from kineplan.traffic.records.trip_totals import free_trip_seconds
from kineplan.traffic.results import Result
from kineplan.traffic.simulation.simulator import OFF_SCHEDULE_MINUTES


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
            Section("answer", "The answer", _in_brief(day, free), [tiles], f"{FINISHED} {SCORE}"),
            *count_sections(day),
            days.map(),
            days.routes(),
            modes_section(days.days),
            transit_section(days.days),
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
    pair = {"Before": result.before, after: result.after}
    days = Days(pair | ({"System optimum": result.optimum} if result.optimum else {}))
    subject = "what drivers would do by themselves" if at_equilibrium else "the planned day"
    if result.interrupted:
        subject += ", from an interrupted run"
    return Page(
        f"{scenario.name}: {subject}",
        f"{size_of(scenario)}; {counted(len(result.rows) - 1, 'epoch')}, seed {result.after.seed}",
        [
            _answer(result, after),
            days.map(),
            days.routes(),
            _asked(result),
            gains(result.before, result.after, change=result.changes.gain),
            modes_section(pair),
            transit_section(pair),
            days.heat_maps(),
            days.timing(),
            _convergence(result),
        ],
        scenario.notes,
    )


def _in_brief(day: Day, free_minutes: float) -> str:
    sentences = []
    if np.isfinite(day.mean_trip_min):
        sentences.append(
            f"The mean trip takes {number(day.mean_trip_min)} minutes, against {number(free_minutes)} on "
            "empty roads."
        )
    if day.unfinished_trips:
        sentences.append(f"The day ends with {counted(day.unfinished_trips, 'trip')} unfinished.")
    if len(day.work_trips):
        sentences.append(f"Of the trips with a deadline, {day.on_time_ratio:.0%} are on time.")
    return " ".join([*(sentences or ["Nobody travels."]), *fit_sentences(day)])


def _counts(day: Day) -> dict[str, str]:
    return {
        "unfinished_trips": f"of {counted(len(day.trip_seconds), 'trip')}",
        "on_time_ratio": f"of {counted(len(day.work_trips), 'trip')} with a deadline",
    }


def _answer(result: PlanResult, after: str) -> Section:
    figures = result.figures()
    noisy = f"{result.jitter:g} {'minute' if result.jitter == 1 else 'minutes'} off schedule"
    names = {"expected_before": f"Before, {noisy}", "expected": f"{after}, {noisy}"} if result.jitter else {}
    stressed = names.get("expected", f"{after}, punctual")
    names |= {"before": "Before, punctual", "after": f"{after}, punctual"}
    if result.jitter != OFF_SCHEDULE_MINUTES:
        names["off_schedule"] = f"{after}, one day {OFF_SCHEDULE_MINUTES:g} minutes off schedule"
    names |= {"optimum": "System optimum, punctual", "empty_road": "Bound: each person alone on the roads"}
    rows = {names[row]: figures[row] for row in names if row in figures}
    remarks = _counts(result.after) | {
        name: f"{MEASURES[name](figures['empty_road'][name])} on empty roads"
        for name in ("mean_trip_min", "mean_score")
    }
    cause = (
        "Once each person does what is best for herself"
        if result.objective == "user"
        else "With the new plans"
    )
    sentences = [f"{cause}, {from_to(figures['expected_before'], figures['expected'])}."]
    if result.jitter:
        sentences.append(f"That is on days when people are {noisy}.")
    sentences += [better_and_worse(result.changes.gain), *largest_shift(result.before, result.after)]
    method = ["Before is the day as given. After, the same people have new plans."]
    if result.objective == "user":
        method = ["Before is the day as given. At equilibrium, each person seeks the best day for herself."]
        sentences.append(result.settling)
        if result.regret:
            regret = number(result.regret.mean, ",.2f")
            method.append(f"The regret, the mean score that one could still gain alone, is {regret}.")
        if "optimum" in figures:
            gap = figures["optimum"]["mean_score"] - figures["after"]["mean_score"]
            gain = number(gap, ",.2f", "+")
            sentences.append(
                f"On a punctual day, plans made for the good of all change the mean score by {gain}."
            )
    if result.expected.days > 1:
        method.append(
            f"Figures off schedule are means over {result.expected.days} days. The map, and the charts of "
            "links, modes and times, show the punctual days."
        )
    tiles = headline_tiles(figures["expected_before"], figures["expected"], remarks=remarks)
    panels: list[Panel] = [tiles, headline_table(rows, stressed)]
    method += [FINISHED, SCORE]
    return Section("answer", "The answer", " ".join(sentences), panels, " ".join(method))


def _asked(result: PlanResult) -> Section:
    changes = result.changes
    figures = changes.summary
    trips = f"of {counted(len(changes.shift), 'trip')}"
    largest = f"at most {number(figures['largest_shift_min'], ',.0f')}"
    tiles = [
        Tile("Median shift (min)", number(figures["median_shift_min"]), largest),
        Tile("Other routes", f"{figures['rerouted_trips']:,}", trips),
        Tile("Other modes", f"{figures['mode_changes']:,}", trips),
    ]
    charts = shift_histogram("Trips, by change in departure", changes.shift)
    title = "What people change" if result.objective == "user" else "What is asked of people"
    return Section("changes", title, " ".join(changes.sentences), [Tiles(tiles), *charts])


def _convergence(result: PlanResult) -> Section:
    history = result.history
    figures = result.figures()
    # The given day may be so bad that it would flatten all the rest.
    history = history.iloc[1:] if len(history) > 3 else history
    rows = {"optimum": "System optimum"} if "optimum" in figures else {"empty_road": "Empty roads"}
    curves = {name: {"Punctual": history[name].to_numpy()} for name in ("mean_score", "mean_trip_min")}
    if result.jitter and history["expected_score"].notna().any():
        curves["mean_score"]["Off schedule"] = history["expected_score"].to_numpy()
    panels = [
        Lines(
            MEASURES[name].label,
            history.index.to_numpy(),
            lines,
            x_label="Epoch",
            from_zero=False,
            levels={label: figures[row][name] for row, label in rows.items()},
        )
        for name, lines in curves.items()
    ]
    kept = "last plans" if result.objective == "user" else "plans with the best expected score"
    text = (
        "In each epoch, some travellers try new plans and the day is simulated. The run starts from "
        f"a punctual score of {number(figures['before']['mean_score'], ',.2f')}, and keeps the {kept}."
    )
    return Section("convergence", "Convergence", text, panels)
