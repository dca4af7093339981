"""What `plan` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.traffic import formats
from kineplan.traffic.base.arrays import Floats, finite_mean
from kineplan.traffic.base.frozen import Frozen
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.planning.checkpoint import EpochFigures
from kineplan.traffic.planning.regret import Regret
from kineplan.traffic.results import Result
from kineplan.traffic.simulation.day import Day

if TYPE_CHECKING:
    import pandas as pd

PLANS_FILE = "output_plans.xml.gz"


@dataclass(frozen=True, eq=False, repr=False)
class PlanResult(Frozen, Result):
    """The given day, the planned day, and how good the plans are. The tables are those of the planned day."""

    before: Day
    after: Day
    off_schedule: Day
    """The planned day with 5 minutes' noise on every activity's end."""
    bound_score: Floats
    """Each person's best score on empty roads."""
    bound_trip_seconds: Floats
    objective: str
    rows: Floats
    """Those of `history`."""
    optimum: Day | None = None
    """Beside an equilibrium, the best day found for the total score, with any tolls returned."""
    regret: Regret | None = None
    cut_short: bool = False

    @property
    def interrupted(self) -> bool:
        return self.cut_short

    @property
    def scenario(self) -> Scenario:
        return self.after.scenario

    @property
    def plans(self) -> Plans:
        return self.after.plans

    @property
    def trips(self) -> "pd.DataFrame":
        return self.after.trips

    @property
    def persons(self) -> "pd.DataFrame":
        return self.after.persons

    @property
    def links(self) -> "pd.DataFrame":
        return self.after.links

    @property
    def history(self) -> "pd.DataFrame":
        """The day of each epoch, with the CPU seconds so far. Epoch 0 is the given day."""
        import pandas as pd

        table = pd.DataFrame(self.rows, columns=EpochFigures._fields).rename_axis("epoch")
        return table.astype({"unfinished_trips": int, "drawn": int})

    @property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`: the planned day's figures, and those to compare them with."""
        others: dict[str, Any] = {
            name: figures for name, figures in self.figures().items() if name != "after"
        }
        if self.regret:
            others |= {"regret": self.regret.mean, "regret_standard_error": self.regret.standard_error}
        run = {"objective": self.objective, "epochs": len(self.rows) - 1, "interrupted": self.interrupted}
        return {**self.after.summary, **run, **others}

    def figures(self) -> dict[str, dict[str, Any]]:
        days = {"before": self.before, "after": self.after, "off_schedule": self.off_schedule}
        if self.optimum:
            days["optimum"] = self.optimum
        bound = {
            "mean_score": self.after.mean_by_person(self.bound_score),
            "mean_trip_min": finite_mean(self.bound_trip_seconds) / 60,
            "unfinished_trips": int(np.isnan(self.bound_trip_seconds).sum()),
        }
        return {**{name: day.headline for name, day in days.items()}, "empty_road": bound}

    def __repr__(self) -> str:
        paragraphs = [super().__repr__()]
        if self.regret:
            paragraphs.append(f"Regret: {self.regret.mean:.2f} +- {self.regret.standard_error:.2f}")
        if self.interrupted:
            paragraphs.append(
                f"Interrupted after {len(self.rows) - 1} epochs: these are the best plans so far."
            )
        return "\n\n".join(paragraphs)

    def write_files(self, folder: Path) -> None:
        formats.write_plans(self.scenario, self.plans, folder / PLANS_FILE)
        self.after.write_files(folder)
