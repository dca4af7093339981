"""A simulated day against traffic counts.

As in MATSim, a vehicle is counted when it leaves a link for another. Transit vehicles are not counted, since
they run at full scale in a sample.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Offsets, finite_mean, ranges
from kineplan.traffic.base.frozen import once_each
from kineplan.traffic.model.counts import ALL_MODES, Counts
from kineplan.traffic.model.windows import NEVER
from kineplan.traffic.records.day_record import DayRecord

if TYPE_CHECKING:
    import pandas as pd

GOOD_GEH = 5.0
"""Below this, an hourly volume is usually taken to match its count."""
SCALE_TOLERANCE = 4.0
"""If all simulated volumes together are off by more than this factor, the scale is probably wrong."""


class Passes(NamedTuple):
    """An entry for each time that a count takes in a simulated vehicle."""

    row: Offsets
    """Of the counts."""
    leg: Offsets


def passes(day: DayRecord, counts: Counts, links: Offsets) -> Passes:
    """The vehicles of a day that `counts` would have counted. `links` are their `link_numbers`."""
    legs = day.plans.legs
    counted = np.zeros(len(day.scenario.network.link_ids), np.bool_)
    counted[links] = True
    at = np.flatnonzero(counted[legs.route_links])
    leg = np.searchsorted(legs.route_first, at, side="right") - 1
    drove_on = (day.left[at] >= 0) & (at + 1 < legs.route_first[leg + 1])
    # Each link has a stretch of its own on one axis of time, so that one sort orders the vehicles of all.
    keys = legs.route_links[at[drove_on]] * float(NEVER) + day.left[at[drove_on]]
    order = np.argsort(keys)
    first, stop = (np.searchsorted(keys[order], links * float(NEVER) + t) for t in (counts.start, counts.end))
    row = np.repeat(np.arange(len(counts)), stop - first)
    leg = leg[drove_on][order[ranges(first, stop - first)]]
    fits = (counts.mode == ALL_MODES)[row]
    if not fits.all():
        fits |= (counts.mode[:, None] == np.array(legs.modes, object))[row, legs.mode[leg]]
    return Passes(row[fits], leg[fits])


@dataclass(frozen=True, eq=False, repr=False)
class CountFit:
    """Counts, and the volumes that a day has in their place."""

    counts: Counts
    simulated: Floats
    """By row of the counts, times the `scale`."""
    scale: float
    """How many real vehicles a simulated one stands for."""

    def only(self, rows: np.ndarray) -> "CountFit":
        """The same for some rows."""
        return CountFit(self.counts.only(rows), self.simulated[rows], self.scale)

    @property
    def hours(self) -> Floats:
        """The length of each row's interval."""
        return (self.counts.end - self.counts.start) / 3600

    @property
    def geh(self) -> Floats:
        """The GEH statistic of each row, on its volumes an hour."""
        counted = self.counts.volume / self.hours
        simulated = self.simulated / self.hours
        return np.sqrt(2 * (simulated - counted) ** 2 / np.maximum(simulated + counted, 1e-9))

    @property
    def error(self) -> float:
        """The root mean square of the differences, in vehicles an hour."""
        return finite_mean(((self.simulated - self.counts.volume) / self.hours) ** 2) ** 0.5

    @property
    def chance_error(self) -> float:
        """The `error` that a perfect model would have, if its vehicles came at random."""
        return finite_mean(self.scale * self.counts.volume / self.hours**2) ** 0.5

    @property
    def ratio(self) -> float:
        """All simulated volumes over all counted ones."""
        counted = self.counts.volume.sum()
        return float(self.simulated.sum() / counted) if counted else np.nan

    @property
    def scale_advice(self) -> str:
        """A sentence if the scale seems wrong; else empty."""
        if not (0 < self.ratio < 1 / SCALE_TOLERANCE or self.ratio > SCALE_TOLERANCE):
            return ""
        fitting = float(f"{self.scale / self.ratio:.3g}")
        return (
            f"The simulated volumes are {self.ratio:,.1%} of the counted ones. If the persons are a sample "
            f"of another size, --count-scale {fitting:g} makes the totals agree."
        )

    @property
    def summary(self) -> dict[str, Any]:
        mean = finite_mean(self.counts.volume / self.hours)
        return {
            "stations": len(set(self.counts.link)),
            "counts": len(self.counts),
            "scale": self.scale,
            "simulated_over_counted": self.ratio,
            "geh_under_5": finite_mean((self.geh < GOOD_GEH).astype(float)),
            "error_per_hour": self.error,
            "relative_error": self.error / mean if mean else np.nan,
            "chance_error_per_hour": self.chance_error,
        }

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each count. Times are seconds."""
        import pandas as pd

        counts = self.counts
        given = {name: getattr(counts, name) for name in ("link", "station", "mode", "start", "end")}
        return pd.DataFrame({**given, "counted": counts.volume, "simulated": self.simulated, "geh": self.geh})

    @property
    def stations(self) -> "pd.DataFrame":
        """A row for each counted link, with its totals."""
        by_link = self.table.groupby("link", sort=False)
        totals = {name: (name, "sum") for name in ("counted", "simulated")}
        return by_link.agg(station=("station", "first"), **totals, mean_geh=("geh", "mean")).reset_index()

    def __repr__(self) -> str:
        figures = self.summary
        return (
            f"Against {len(self.counts):,} counts on {figures['stations']:,} links, with each car standing "
            f"for {self.scale:,.4g}: GEH is under 5 for {figures['geh_under_5']:.0%}, and the error is "
            f"{self.error:,.0f} vehicles an hour ({figures['relative_error']:.0%}). {self.scale_advice}"
        ).strip()


@once_each
def count_fit(day: DayRecord) -> CountFit | None:
    """A day against its scenario's counts; None if that has none."""
    scenario = day.scenario
    if scenario.counts is None:
        return None
    counts = scenario.counts.usable(scenario.network, scenario.settings)
    scale = counts.scale_under(scenario.settings)
    rows = passes(day, counts, counts.link_numbers(scenario.network)).row
    return CountFit(counts, scale * np.bincount(rows, minlength=len(counts)).astype(float), scale)
