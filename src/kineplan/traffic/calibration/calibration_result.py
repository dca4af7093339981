"""What `calibrate` returns."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.outputs import write_table
from kineplan.traffic.base.arrays import Flags
from kineplan.traffic.coevolution.run_result import RUN_FILES, RunResult
from kineplan.traffic.formats.matsim.tables import COUNTS, DAY_FILES
from kineplan.traffic.formats.xmlfile import with_clocks
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.records.count_fit import CountFit
from kineplan.traffic.records.modes import mode_shares
from kineplan.traffic.results import Result
from kineplan.traffic.simulation.day import Day

if TYPE_CHECKING:
    import pandas as pd

CHANGES = "changes.csv"
DEMAND_CHANGES = "demand_changes.csv"
FILES = (*RUN_FILES, *DAY_FILES, CHANGES, DEMAND_CHANGES)
SHARE_TOLERANCE = 0.01
"""A mode's share counts as reached within this."""
FEWEST_HELD_OUT = 5
"""Stations, for their error to tell anything."""
MOSTLY_CHANCE = 0.7
"""The counts are too thin if chance alone gives this share of the error."""


@dataclass(frozen=True, eq=False, repr=False)
class CalibrationResult(Result):
    """`scenario` is the calibrated one. The tables and files are those of its day, `after`."""

    given: Scenario
    first: RunResult
    """The search that knew nothing of the counts."""
    last: RunResult
    """The search that ended the calibration. With no counts to fit, it is the first."""
    targets: dict[str, float]
    """The mode shares that were asked for."""
    held_out: Flags | None
    """By row of the counts, whether it took no part in the fit. None if no counts were fitted."""
    demand_changes: "pd.DataFrame | None"
    """If the demand was fitted, the persons before and after, by district and hour."""

    @property
    def scenario(self) -> Scenario:
        """With the fitted constants, persons and capacities, and the plans of the last day."""
        return replace(self.after.scenario, plans=self.after.plans)

    @property
    def before(self) -> Day:
        """What people would do, before any count is fitted; with no counts to fit, the given day."""
        return self.first.before if self.held_out is None else self.first.after

    @property
    def after(self) -> Day:
        return self.last.after

    def count_fits(self) -> dict[str, tuple[CountFit, CountFit]]:
        """For the "fitted" stations and the "held_out" ones, if there are any: before and after."""
        before = self.before.count_fit
        after = self.after.count_fit
        if self.held_out is None or before is None or after is None:
            return {}
        parts = {"fitted": ~self.held_out, "held_out": self.held_out}
        return {name: (before.only(rows), after.only(rows)) for name, rows in parts.items() if rows.any()}

    @property
    def shares(self) -> "pd.DataFrame":
        """By mode, its share of the trips: as `given`, its `target` if it has one, and as `reached`."""
        import pandas as pd

        columns = {"given": mode_shares(self.first.before), "reached": mode_shares(self.after)}
        table = pd.DataFrame(columns, index=sorted({*columns["given"], *columns["reached"], *self.targets}))
        table = table.fillna(0.0).assign(target=pd.Series(self.targets, dtype=float))
        return table[["given", "target", "reached"]].rename_axis("mode")

    @property
    def changes(self) -> "pd.DataFrame":
        """A row for each thing that was changed: `what`, and its value `before` and `after`."""
        import pandas as pd

        old = self.given
        new = self.scenario
        rows: list[tuple[str, float, float]] = []
        for group, was, now in zip(old.population.groups, old.scoring, new.scoring, strict=True):
            for mode in self.targets:
                if (rates := was.of_mode(mode)) and (fitted := now.of_mode(mode)):
                    of_group = f", for {group}" if group else ""
                    rows.append((f"Constant of {mode}{of_group}", rates.constant, fitted.constant))
        rows.append(("Persons", len(old.population), len(new.population)))
        rows.append(("flowCapacityFactor", old.settings.flow_factor, new.settings.flow_factor))
        rows.append(("storageCapacityFactor", old.settings.storage_factor, new.settings.storage_factor))
        dropped = len(set(old.population.ids) - set(new.population.ids))
        rows.append(("Persons dropped", 0, dropped))
        rows.append(("Copies of persons", 0, len(new.population) - len(old.population) + dropped))
        return pd.DataFrame([row for row in rows if row[1] != row[2]], columns=["what", "before", "after"])

    @property
    def warnings(self) -> list[str]:
        """A sentence for each reason to doubt the fit."""
        sentences = []
        for mode, (_, target, reached) in self.shares.iterrows():
            if abs(reached - target) > SHARE_TOLERANCE:
                sentences.append(
                    f"The share of {mode} is {reached:.1%}, not {target:.1%}. Run more iterations, or check "
                    "that enough persons may choose it, or leave it."
                )
        fits = self.count_fits()
        if not fits:
            return sentences
        held_out = len(fits["held_out"][0].stations) if "held_out" in fits else 0
        if held_out < FEWEST_HELD_OUT:
            sentences.append(
                f"The counts are too thin to tell whether other links gain: {held_out} of their links are "
                f"held out, and that takes {FEWEST_HELD_OUT}."
            )
        elif not _is_clear_gain(*fits["held_out"]):
            sentences.append(
                "The held-out stations are no better than chance could make them, so do not trust the fit on "
                "other links."
                + ("" if self.demand_changes is not None else " If the demand is off, fit it too.")
            )
        before = fits["fitted"][0]
        if before.chance_error > MOSTLY_CHANCE * before.error:
            sentences.append(
                f"The counts are too thin to fit: chance alone gives so few cars an error of "
                f"{before.chance_error:,.0f} an hour, and it was {before.error:,.0f}. A larger sample or "
                "longer intervals would tell more."
            )
        return sentences

    @property
    def summary(self) -> dict[str, Any]:
        counts = {
            name: {"before": a.summary, "after": b.summary} for name, (a, b) in self.count_fits().items()
        }
        return {
            **self.after.summary,
            **counts,
            "target_shares": self.targets,
            "changes": self.changes.to_dict("records"),
            "warnings": self.warnings,
        }

    def figures(self) -> dict[str, dict[str, Any]]:
        rows = {"before": dict(self.before.headline), "after": dict(self.after.headline)}
        for name, fits in self.count_fits().items():
            for row, fit in zip(rows.values(), fits, strict=True):
                row[f"{name}_error"] = fit.error
        return rows

    def __repr__(self) -> str:
        paragraphs = [super().__repr__()]
        if fits := self.count_fits():
            links = " and ".join(
                f"{len(fit.stations):,} {name.replace('_', ' ')}" for name, (fit, _) in fits.items()
            )
            paragraphs.append(f"Errors are in vehicles an hour. Of the counted links, there are {links}.")
        if self.targets:
            paragraphs.append(
                self.shares.to_string(float_format="{:.1%}".format, na_rep="", index_names=False)
            )
        changes = (f"{what}: {before:,g} to {after:,g}" for what, before, after in self.changes.to_numpy())
        paragraphs.append("\n".join(["Changed:", *changes, "The plans are those of the last day."]))
        return "\n\n".join([*paragraphs, *self.warnings])

    def write_files(self, folder: Path) -> None:
        self.last.write_files(folder)
        write_table(self.changes, folder / CHANGES)
        if self.demand_changes is not None:
            write_table(self.demand_changes, folder / DEMAND_CHANGES)
        before = self.before.count_fit
        after = self.after.count_fit
        if self.held_out is not None and before and after:
            table = after.table.assign(simulated_before=before.simulated, held_out=self.held_out)
            write_table(with_clocks(table, "start", "end").round(2), folder / COUNTS)


def _is_clear_gain(before: CountFit, after: CountFit) -> bool:
    """Whether the stations' squared errors fell by over twice the standard error of that fall."""
    station = np.unique(before.counts.link, return_inverse=True)[1]
    old, new = (((fit.simulated - fit.counts.volume) / fit.hours) ** 2 for fit in (before, after))
    gains = np.sqrt(np.bincount(station, old)) - np.sqrt(np.bincount(station, new))
    return bool(gains.mean() > 2 * gains.std(ddof=1) / np.sqrt(len(gains)))
