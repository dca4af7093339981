"""The four ways in which a model may use `time`, each of which is simulated exactly.

- A *moment* is a constant that time is compared with, as in `time > 30`. All runs stop there.
- A *switch* is any other condition of an event on time alone, as in `sin(time) > 0.5`. The times at which
  it turns are found by bisection, and all runs stop there too.
- An *alarm* is a comparison with a parameter that events assign, as in `time > began + 14`. Each run stops
  at its own.
- Anything else in a rate is *smooth*, as in `1 + cos(time)`. Time is cut into spans, the kernels propose
  events at an upper bound of the rate over the span, and they accept each in proportion to the true rate at
  its time. That is thinning (Lewis and Shedler 1979). Shorter spans only waste fewer proposals.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from kineplan.errors import InputError
from kineplan.kinetics.models.expressions import Tree, evaluate, names, substitute
from kineplan.kinetics.models.intervals import Interval, array_bounds
from kineplan.kinetics.models.schedule import MAX_CHANGES

# Two names for a run's own clock. No user can type them.
ALARM_TIME = "(time at the last alarm)"
SMOOTH_TIME = "(time)"
SPREAD = 0.1  # A span is halved while the bounds of a smooth term differ by more than this share.
MAX_HALVINGS = 24
MAX_SMOOTH_SPANS = 100_000


class TimeUses:
    """Sorts the uses of `time` in a model's formulas. `counts` and `assigned` are the names that vary."""

    def __init__(self, counts: Collection[str], assigned: Collection[str]) -> None:
        self._counts = set(counts)
        self._varying = {*counts, *assigned, ALARM_TIME}
        self.moments: dict[Tree, None] = {}
        self.switches: dict[Tree, None] = {}
        self.alarms: dict[Tree, None] = {}

    def in_formula(self, tree: Tree) -> Tree:
        """A rate or an assigned value, in which `time` is left only where it is steady between stops."""
        return self._resolve(tree, find_switches=False) if "time" in names(tree) else tree

    def in_condition(self, tree: Tree) -> Tree:
        """The same for an event's condition, which must not turn unnoticed between stops."""
        tree = self._resolve(tree, find_switches=True)
        if SMOOTH_TIME in names(tree):
            raise InputError(
                "A condition cannot compare a function of time with a count, nor with a parameter that "
                "events assign. Compare time itself with such a parameter: 'time > began + 14'."
            )
        return tree

    def _resolve(self, tree: Tree, find_switches: bool) -> Tree:
        if not isinstance(tree, tuple):
            return SMOOTH_TIME if tree == "time" else tree
        if comparison := time_compared(tree):
            passed = comparison[2] == "time"
            threshold = comparison[1 if passed else 2]
            if not names(threshold) & self._varying:
                self.moments[threshold] = None
                return comparison
            if not names(threshold) & self._counts:
                self.alarms[threshold] = None
                return ("<=", threshold, ALARM_TIME) if passed else ("<", ALARM_TIME, threshold)
        tree = (tree[0], *(self._resolve(operand, find_switches) for operand in tree[1:]))
        if find_switches and tree[0] in ("<", "<=", "=="):
            read = names(tree)
            if SMOOTH_TIME in read and not read & self._varying:
                self.switches[tree] = None
                return substitute(tree, {SMOOTH_TIME: "time"})
        return tree


def time_compared(tree: Tree) -> Tree | None:
    """A comparison such as `time - a > b` with `time` alone on one side, or None if it has no such form."""
    if not isinstance(tree, tuple) or tree[0] not in ("<", "<="):
        return None
    on_left, on_right = ("time" in names(side) for side in tree[1:])
    if on_left == on_right:
        return None
    side, other = tree[1:] if on_left else tree[:0:-1]
    while side != "time":
        timed = [i for i in range(1, len(side)) if "time" in names(side[i])]
        if len(timed) != 1 or not (side[0] == "+" or (side[0] == "-" and timed == [1])):
            return None
        rest = ("+", 0.0, *side[1 : timed[0]], *side[timed[0] + 1 :])
        other = ("-" if side[0] == "+" else "+", other, rest)
        side = side[timed[0]]
    return (tree[0], "time", other) if on_left else (tree[0], other, "time")


def switch_times(switch: Tree, parameters: Mapping[str, Any], steps: np.ndarray) -> np.ndarray:
    """The last times before a condition turns. `steps` has the start, any moments, and the end."""
    starts, ends = steps[:-1], steps[1:]
    found = []
    while len(starts):
        values = {**parameters, "time": np.nextafter(starts, np.inf), SMOOTH_TIME: Interval(starts, ends)}
        low, high = array_bounds(switch, values)
        starts, ends = starts[low != high], ends[low != high]
        middles = (starts + ends) / 2
        divisible = (starts < middles) & (middles < ends)
        found.append(starts[~divisible])
        starts, ends = _halved(starts[divisible], ends[divisible])
        if len(starts) > MAX_CHANGES:
            raise InputError(f"A condition on time turns too often, or too slowly, before {steps[-1]:g}.")
    times = np.concatenate([steps[:0], *found])
    before, after = (
        evaluate(switch, {**parameters, "time": at, SMOOTH_TIME: at})
        for at in (times, np.nextafter(times, np.inf))
    )
    return times[before != after]


def smooth_spans(
    terms: Sequence[Tree], values_at: Callable[[np.ndarray], dict[str, Any]], steps: np.ndarray
) -> np.ndarray:
    """The starts of spans over which `terms` vary little. `steps` has the start, any steps, and the end."""
    starts, ends = steps[:-1], steps[1:]
    found = [starts]
    peaks = np.zeros(len(terms))  # Where a term is far below its peak, a loose bound costs few proposals.
    for _ in range(MAX_HALVINGS):
        values = values_at(starts) | {SMOOTH_TIME: Interval(starts[:, None], ends[:, None])}
        loose = np.zeros((len(starts), 1), bool)
        for i, term in enumerate(terms):
            low, high = array_bounds(term, values)
            with np.errstate(invalid="ignore"):
                least = np.where(np.sign(low) == np.sign(high), np.minimum(np.abs(low), np.abs(high)), 0)
                peaks[i] = max(peaks[i], least[np.isfinite(least)].max(initial=0))
                loose |= ~(high - low <= SPREAD * np.maximum(least, peaks[i] / 100))
        starts, ends = starts[loose[:, 0]], ends[loose[:, 0]]
        if not 0 < len(starts) <= MAX_SMOOTH_SPANS - sum(map(len, found)):
            break
        found.append((starts + ends) / 2)
        starts, ends = _halved(starts, ends)
    return np.unique(np.concatenate(found))


def _halved(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    middles = (starts + ends) / 2
    return np.concatenate([starts, middles]), np.concatenate([middles, ends])
