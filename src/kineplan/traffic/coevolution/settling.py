"""Whether a search has settled.

When innovation ends, any search comes to rest, since people then only choose among the plans that they have.
So the test looks at the iterations before that: it sets their last quarter against the quarter before.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kineplan.traffic.coevolution.search import IterationFigures
from kineplan.traffic.scoring.rules import usual_values_of_time
from kineplan.traffic.simulation.day import Day

FEWEST_ITERATIONS = 40
"""With innovation. Fewer cannot show a trend."""
TRIP_TOLERANCE = 0.05
"""A share of the mean trip. The score may change by what that much travel time is worth."""
SHARE_TOLERANCE = 0.01


class Settling(NamedTuple):
    """The changes from one stretch of iterations to the next."""

    settled: bool
    earlier: range = range(0)
    later: range = range(0)
    """Both are empty if the iterations are too few."""
    score: float = np.nan
    """In the mean score of each person's best plan."""
    trip_min: float = np.nan
    mode_share: float = np.nan
    """The largest, either way."""

    def __str__(self) -> str:
        if not self.later:
            return f"Too short to settle: that takes at least {FEWEST_ITERATIONS} iterations with new plans."
        changes = (
            f"the best plans' score by {self.score:+z.2f} and the mean trip by {self.trip_min:+z.1f} minutes"
        )
        shares = (
            f", and no mode's share by more than {100 * self.mode_share:.1f} points"
            if self.mode_share
            else ""
        )
        stretches = f"{self.earlier[0]}-{self.earlier[-1]} to {self.later[0]}-{self.later[-1]}"
        verdict = "Settled" if self.settled else "Not settled"
        return f"{verdict}: iterations {stretches} changed {changes}{shares}."


def settling(history: Sequence[IterationFigures], last_innovation: int, day: Day) -> Settling:
    """A change no larger than the scatter between single iterations is no trend. `day` is the last."""
    last = min(last_innovation or len(history), len(history) - 1)
    if last < FEWEST_ITERATIONS:
        return Settling(False)
    later = range(last + 1 - last // 4, last + 1)
    earlier = range(later.start - len(later), later.start)
    modes = history[last].mode_shares
    rows = [
        [each.best_score, each.mean_trip_min, *(each.mode_shares.get(mode, 0) for mode in modes)]
        for each in history
    ]
    before, after = (np.array(rows)[stretch] for stretch in (earlier, later))
    change = after.mean(axis=0) - before.mean(axis=0)
    chance = np.diff(after, axis=0).std(axis=0)
    minutes = TRIP_TOLERANCE * after[:, 1].mean()
    people = day.scenario.population
    trips = np.maximum(0, np.diff(people.first) - 1)
    per_minute = day.mean_by_person(60 * usual_values_of_time(day.scenario)[people.group] * trips)
    tolerance = [minutes * per_minute, minutes, *[SHARE_TOLERANCE] * len(modes)]
    settled = bool((np.abs(change) <= np.maximum(tolerance, chance)).all())
    return Settling(
        settled, earlier, later, float(change[0]), float(change[1]), float(np.abs(change[2:]).max())
    )
