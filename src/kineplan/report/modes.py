"""The sections on modes and on transit, for any days."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from kineplan.report.charts import Bars, Lines, Panel, Section, Table, clock, counted, goes, in_words, number
from kineplan.report.headlines import FINISHED
from kineplan.traffic.base.arrays import finite_mean
from kineplan.traffic.model.runs import NO_RUN
from kineplan.traffic.records.link_totals import time_edges
from kineplan.traffic.records.modes import main_modes, mode_shares
from kineplan.traffic.records.transit_loads import TransitLoads, transit_loads
from kineplan.traffic.simulation.day import Day

_LINES_LISTED = 10


def modes_section(days: Mapping[str, Day]) -> Section:
    """The share and the mean trip of each mode; nothing if all trips go by one."""
    shares = {name: mode_shares(day) for name, day in days.items()}
    modes = sorted({mode for each in shares.values() for mode in each})
    if len(modes) < 2:
        return Section("modes", "", "", [])
    percent = {name: np.array([100 * each.get(mode, 0) for mode in modes]) for name, each in shares.items()}
    minutes = {
        name: np.array([finite_mean(day.trip_seconds[main_modes(day) == mode]) / 60 for mode in modes])
        for name, day in days.items()
    }
    panels = [
        Bars("Share of the trips (%)", modes, percent, x_label="Mode"),
        Bars("Mean trip (min)", modes, minutes, x_label="Mode"),
    ]
    by_day = list(percent.values())
    order = np.argsort(-by_day[-1], kind="stable")
    shown = [(modes[i], f"{by_day[0][i]:.1f}%", f"{by_day[-1][i]:.1f}%") for i in order]
    if all(old == new for _, old, new in shown):
        text = f"Of the trips, {in_words([f'{mode} has {share}' for mode, _, share in shown])}."
    else:
        text = " ".join(f"The share of {mode} {goes(old, new)}." for mode, old, new in shown)
    method = f"A trip counts under its main mode. {FINISHED}"
    return Section("modes", "Modes", text, panels, method)


def largest_shift(before: Day, after: Day) -> list[str]:
    """The `shift_sentence` of two days."""
    old = mode_shares(before)
    new = mode_shares(after)
    return shift_sentence({mode: (old.get(mode, 0), new.get(mode, 0)) for mode in old | new})


def shift_sentence(shares: Mapping[str, tuple[float, float]]) -> list[str]:
    """A sentence on the mode whose share changes most; none if no share changes by half a point.

    Args:
        shares: By mode, its share of the trips before and after.
    """
    changed = [mode for mode in shares if np.ptp(shares[mode]) >= 0.005]
    if not changed:
        return []
    mode = max(changed, key=lambda mode: np.ptp(shares[mode]))
    old, new = shares[mode]
    return [f"The share of trips by {mode} goes from {old:.1%} to {new:.1%}."]


def transit_section(days: Mapping[str, Day]) -> Section:
    """The riders through the day and, on the last of the `days`, by line; nothing if nobody rode then."""
    name, day = [*days.items()][-1]
    suffix = f" ({name})" if len(days) > 1 else ""
    timetable = day.scenario.timetable
    rides = np.flatnonzero(day.transit.run != NO_RUN)
    if timetable is None or not len(rides):
        return Section("transit", "", "", [])
    loads = transit_loads(day)
    full = loads.riders >= np.maximum(loads.places, 1)
    if full.any():
        route = np.bincount(loads.route[full]).argmax()
        crowding = f"Vehicles leave a stop full {counted(full.sum(), 'time')}{suffix}."
    else:
        fullest = np.argmax(loads.riders / np.maximum(loads.places, 1))
        route = loads.route[fullest]
        crowding = (
            f"The fullest vehicle{suffix} is on line “{timetable.line_ids[route]}” at "
            f"{clock(loads.time[fullest])}, with {loads.riders[fullest]:,} of its {loads.places[fullest]:,} "
            "places taken."
        )
    line = timetable.line_ids[route]
    times = time_edges(days.values(), 200)
    on_board = {name: _on_board(each, times) for name, each in days.items()}
    on_route = loads.route == route
    halts, position = np.unique(loads.halt[on_route], return_inverse=True)
    panels: list[Panel] = [
        Lines("Riders on board", times, on_board, clock=True),
        Bars(
            f"Riders in the day on the most crowded route: {line}, {timetable.route_ids[route]}{suffix}",
            timetable.stop_ids[timetable.halt_stop[halts]].tolist(),
            {"Riders": np.bincount(position, loads.riders[on_route])},
            x_label="On leaving the stop",
        ),
        _lines_table(days, loads),
    ]
    method = (
        f"The table has the lines with the most boardings, at most {_LINES_LISTED}, and their waits and "
        f"loads{suffix}. A load is counted as a vehicle leaves a stop. Places are for sitting and standing."
    )
    return Section("transit", "Transit loads", f"{_ridership(days)} {crowding}", panels, method)


def _ridership(days: Mapping[str, Day]) -> str:
    waits = [day.leg_waits[day.transit.run != NO_RUN] for day in days.values()]
    counts = [f"{len(each):,}" for each in waits]
    minutes = [number(finite_mean(each) / 60) for each in waits]
    if len(days) == 1 or not len(waits[0]):
        return f"Riders board {counted(len(waits[-1]), 'time')}, after a mean wait of {minutes[-1]} minutes."
    return (
        f"The number of boardings {goes(counts[0], counts[-1])}, and the mean wait "
        f"{goes(minutes[0], minutes[-1])} minutes."
    )


def _on_board(day: Day, times: np.ndarray) -> np.ndarray:
    rides = day.transit.run != NO_RUN
    on = np.sort(day.transit.boarded[rides]).searchsorted(times, side="right")
    off = np.sort(day.leg_arrival[rides]).searchsorted(times, side="right")
    return on - off


def _lines_ridden(day: Day) -> np.ndarray:
    """The line of each leg on which somebody boarded."""
    if day.scenario.timetable is None:
        return np.empty(0, object)
    runs = day.transit.run[day.transit.run != NO_RUN]
    return day.scenario.timetable.line_ids[day.transit.table.runs["route"][runs]]


def _lines_table(days: Mapping[str, Day], loads: TransitLoads) -> Table:
    """The boardings of all `days`, and the waits and the `loads` of the last."""
    day = [*days.values()][-1]
    assert day.scenario.timetable is not None
    boardings = [Counter(_lines_ridden(each).tolist()) for each in days.values()]
    ridden = _lines_ridden(day)
    waits = day.leg_waits[day.transit.run != NO_RUN]
    rows = []
    for line, _ in boardings[-1].most_common(_LINES_LISTED):
        calls = (day.scenario.timetable.line_ids == line)[loads.route]
        riders = loads.riders[calls]
        taken = riders / np.maximum(loads.places[calls], 1)
        wait = number(finite_mean(waits[ridden == line]) / 60)
        figures = [f"{riders.max(initial=0):,}", f"{taken.max(initial=0):.0%}", f"{np.sum(taken >= 1):,}"]
        rows.append([line, *(f"{each[line]:,}" for each in boardings), wait, *figures])
    counts = [f"Boardings: {name}" for name in days] if len(days) > 1 else ["Boardings"]
    columns = ["Mean wait (min)", "Most riders", "Most places taken", "Times full"]
    return Table(["Line", *counts, *columns], rows)
