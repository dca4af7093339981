"""Who gains and who loses from one day to another."""

from itertools import pairwise

import numpy as np

from kineplan.report.charts import GAIN, LOSS, SIGNED, Bars, Section, counted, number
from kineplan.traffic.base.arrays import Floats, Offsets
from kineplan.traffic.records.trip_totals import person_metres
from kineplan.traffic.simulation.day import Day

_SAME = 0.1
"""A change of score that is too small to count: half a minute of driving, at MATSim's default rates."""
_SCORE_STEPS = (_SAME, 1, 3, 10, 30, 100)
"""The edges of the classes of a change in score, either way."""
_MINUTE_STEPS = (1, 5, 15, 30, 60, 120)
"""The same for a change in departure time."""


def gains(
    before: Day, after: Day, persons: tuple[Offsets, Offsets] | None = None, *, change: Floats | None = None
) -> Section:
    """A section on each person's change in score and in departure time.

    Args:
        before: The day to compare with.
        after: The changed day.
        persons: The positions of the same persons on both days, if the populations differ.
        change: Each one's change in score, if it is not that of these two days. Departures are then left out.
    """
    everyone = np.arange(len(before.score))
    old, new = persons or (everyone, everyone)
    if not len(old):
        return Section("gains", "", "", [])
    shifts = []
    if change is None:
        change = after.score[new] - before.score[old]
        left_before = before.scenario.population.of_first_activity(before.departure)[old]
        left_after = after.scenario.population.of_first_activity(after.departure)[new]
        shifts = shift_histogram("Persons, by change in first departure", left_after - left_before)
    change = np.nan_to_num(change)
    panels = [
        _histogram("Persons, by change in score", change, _SCORE_STEPS, "Change in score", (LOSS, GAIN))
    ]
    by_distance = _by_distance(change, person_metres(before)[old] / 1000)
    if len(by_distance.categories) > 1:
        panels.append(by_distance)
    text = (
        f"{better_and_worse(change)} "
        f"The median change in score is {number(float(np.median(change)), ',.2f', '+')}, "
        f"and the worst is {number(change.min(), ',.2f', '+')}."
    )
    method = f"A change in score of less than {_SAME} counts as none."
    return Section("gains", "Who gains and who loses", text, panels + shifts, method)


def better_and_worse(change: Floats) -> str:
    """A sentence on how many persons gain and lose, from each one's `change` in score."""
    winners, losers = (counted(int(np.sum(sign * change >= _SAME)), "is", "are") for sign in (1, -1))
    return f"Of {counted(len(change), 'person')}, {winners} better off and {losers} worse off."


def shift_histogram(title: str, seconds: Floats) -> list[Bars]:
    """A chart of how far departures move; none if they hardly do."""
    if not (np.abs(seconds) >= 60 * _MINUTE_STEPS[0]).any():
        return []
    return [_histogram(title, seconds / 60, _MINUTE_STEPS, "Minutes earlier (−) or later (+)", (GAIN, GAIN))]


def _histogram(title: str, values: Floats, steps: tuple, label: str, colours: tuple[str, str]) -> Bars:
    """Counts in classes that widen away from zero, without the empty ones at either end."""
    values = values[~np.isnan(values)]
    middle = len(steps)
    grade = np.searchsorted(steps, np.abs(values), side="right") * np.sign(values).astype(int)
    counts = np.bincount(middle + grade, minlength=2 * middle + 1)
    falls = [*(f"−{high:g} to −{low:g}" for low, high in pairwise(steps)), f"−{steps[-1]:g} or less"]
    rises = [*(f"+{low:g} to +{high:g}" for low, high in pairwise(steps)), f"+{steps[-1]:g} or more"]
    names = [*reversed(falls), "same", *rises]
    paint = [colours[0]] * middle + [SIGNED[3]] + [colours[1]] * middle
    shown = slice(min(middle + grade.min(), middle - 1), max(middle + grade.max(), middle + 1) + 1)
    return Bars(title, names[shown], {"Persons": counts[shown]}, x_label=label, colours=paint[shown])


def _by_distance(change: Floats, kilometres: Floats) -> Bars:
    """The mean change in each fifth of the persons, by how far they travel."""
    edges = np.unique(np.quantile(kilometres, [0.2, 0.4, 0.6, 0.8]).round())
    group = np.searchsorted(edges, kilometres, side="right")
    spans = [f"under {edges[0]:g}", *(f"{a:g}–{b:g}" for a, b in pairwise(edges)), f"{edges[-1]:g}+"]
    used = np.unique(group)
    means = np.bincount(group, change)[used] / np.bincount(group)[used]
    return Bars(
        "Mean change in score, by distance",
        [spans[each] for each in used],
        {"Mean change": means},
        x_label="Kilometres travelled in the day",
        colours=[GAIN if mean >= 0 else LOSS for mean in means],
    )
