"""The page of `calibrate`."""

from kineplan.report.charts import Bars, Lines, Panel, Section, Table, Tile, Tiles, counted, goes, number
from kineplan.report.counts import counts_method, error_map, profiles, scatters, worst_stations
from kineplan.report.headlines import SCORE, headline_table, size_of
from kineplan.report.modes import transit_section
from kineplan.report.pages import Page
from kineplan.traffic import CalibrationResult
from kineplan.traffic.records.count_fit import CountFit

_PARTS = {"held_out": "Held-out stations", "fitted": "Fitted stations"}


def calibration_page(result: CalibrationResult) -> Page:
    """The page of a calibration: how well it fits, what was changed, and the counts before and after."""
    scenario = result.scenario
    network = scenario.network
    sections = [_answer(result), _changes(result), _modes(result)]
    fits = result.count_fits()
    for name, (before, after) in reversed(fits.items()):
        panels = [*scatters(network, {"Before": before, "After": after}), worst_stations(network, after)]
        sections.append(Section(name, _PARTS[name], _gain(name, before, after), panels, counts_method(after)))
    if fits and result.before.count_fit and result.after.count_fit:
        sections.append(
            profiles(network, {"Before": result.before.count_fit, "After": result.after.count_fit})
        )
        sections.append(error_map(scenario, result.after.count_fit))
    sections.append(transit_section({"Before": result.before, "After": result.after}))
    subtitle = (
        f"{size_of(scenario)}; {counted(result.last.iterations, 'iteration')}, seed {result.after.seed}"
    )
    return Page(f"{scenario.name}: calibrated", subtitle, sections, scenario.notes)


def _gain(part: str, before: CountFit, after: CountFit) -> str:
    stations = counted(len(after.stations), "station")
    which = "that took no part in the fit" if part == "held_out" else "that the fit has seen"
    error = goes(*(number(fit.error, ",.0f") for fit in (before, after)))
    return f"At the {stations} {which}, the error {error} vehicles an hour."


def _answer(result: CalibrationResult) -> Section:
    tiles = []
    sentences = []
    for name, (before, after) in reversed(result.count_fits().items()):
        geh = " → ".join(number(fit.summary["geh_under_5"], ".0%") for fit in (before, after))
        error = " → ".join(number(fit.error, ",.0f") for fit in (before, after))
        tiles.append(Tile(f"{_PARTS[name]}: error (vehicles an hour)", error, f"GEH under 5: {geh}"))
        sentences.append(_gain(name, before, after))
    for mode, (given, target, reached) in result.shares.dropna().iterrows():
        tiles.append(Tile(f"Share of {mode}", f"{given:.1%} → {reached:.1%}", f"the target is {target:.1%}"))
        sentences.append(
            f"The share of {mode} {goes(f'{given:.1%}', f'{reached:.1%}')}, for a target of {target:.1%}."
        )
    method = "Before is the given day."
    if result.held_out is not None:
        method = "Before is what people would do with no regard to the counts."
        method += " Shares start from the given day." if result.targets else ""
    text = " ".join([*sentences, *result.warnings])
    table = headline_table({"Before": result.before.headline, "After": result.after.headline}, "After")
    return Section("answer", "The answer", text, [Tiles(tiles), table], f"{method} {SCORE}")


def _changes(result: CalibrationResult) -> Section:
    cells = [
        [what, number(before, ",g"), number(after, ",g")] for what, before, after in result.changes.to_numpy()
    ]
    panels: list[Panel] = [Table(["What", "Before", "After"], cells)] if cells else []
    for name, label in ("hour", "Hour of the first departure"), ("district", "District of the origin"):
        if result.demand_changes is not None:
            sums = result.demand_changes.groupby(name)[["before", "after"]].sum()
            series = {"Before": sums["before"].to_numpy(), "After": sums["after"].to_numpy()}
            panels.append(Bars(f"Persons, by {name}", list(sums.index.astype(str)), series, x_label=label))
    return Section("changes", "What was changed", "", panels, "Besides, the plans are those of the last day.")


def _modes(result: CalibrationResult) -> Section:
    shares = 100 * result.last.mode_history
    chart = Lines(
        "Share of the trips (%)",
        shares.index.to_numpy(),
        {str(mode): share.to_numpy() for mode, share in shares.items()},
        x_label="Iteration",
        levels={f"Target of {mode}": 100 * share for mode, share in result.targets.items()},
        marks={"Last new plans": result.last.last_innovation},
    )
    method = "While some try modes at random, the shares are off. The constants aim at the final ones."
    return Section("modes", "Modes", "", [chart] if result.targets else [], method)
