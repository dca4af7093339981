"""What `run` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.outputs import write_table
from kineplan.traffic.coevolution.memory import Memory
from kineplan.traffic.coevolution.search import IterationFigures
from kineplan.traffic.coevolution.settling import Settling
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.export import add_run_inputs
from kineplan.traffic.formats.matsim.finished_runs import CONFIG, PLANS
from kineplan.traffic.formats.matsim.plans_writing import Remembered, remembered_plans_xml
from kineplan.traffic.records.modes import mode_shares
from kineplan.traffic.simulation.before_and_after import BeforeAndAfter
from kineplan.traffic.simulation.day import Day

if TYPE_CHECKING:
    import pandas as pd

SCORE_STATS = "scorestats.csv"
MODE_STATS = "modestats.csv"
RUN_FILES = (CONFIG, PLANS, SCORE_STATS, MODE_STATS)
_SCORE_COLUMNS = {
    "mean_score": "avg_executed",
    "worst_score": "avg_worst",
    "average_score": "avg_average",
    "best_score": "avg_best",
}


@dataclass(frozen=True, eq=False, repr=False)
class RunResult(BeforeAndAfter):
    """The given day, that of the last iteration, and how the search went.

    The tables are those of the last.
    """

    before: Day
    after: Day
    memory: Memory
    rows: list[IterationFigures]
    """Those of `history`."""
    last_innovation: int
    """The last iteration in which anyone tried a new plan."""
    settling: Settling
    cut_short: bool = False

    @property
    def settled(self) -> bool:
        return self.settling.settled and not self.cut_short

    @property
    def iterations(self) -> int:
        return len(self.rows) - 1

    @property
    def history(self) -> "pd.DataFrame":
        """The figures of each iteration. Iteration 0 is the given day."""
        import pandas as pd

        return pd.DataFrame(self.rows).drop(columns="mode_shares").rename_axis("iteration")

    @property
    def mode_history(self) -> "pd.DataFrame":
        """Each main mode's share of the trips in each iteration."""
        import pandas as pd

        table = pd.DataFrame([each.mode_shares for each in self.rows]).fillna(0.0).rename_axis("iteration")
        return table.loc[:, table.any()]

    @property
    def summary(self) -> dict[str, Any]:
        trend = {name: getattr(self.settling, name) for name in ("score", "trip_min", "mode_share")}
        return {
            **self.after.summary,
            "iterations": self.iterations,
            "settled": self.settled,
            "trend": trend,
            "interrupted": self.interrupted,
            "before": {**self.before.headline, "mode_shares": mode_shares(self.before)},
        }

    def figures(self) -> dict[str, dict[str, Any]]:
        return {"before": self.before.headline, "after": self.after.headline}

    def __repr__(self) -> str:
        paragraphs = [super().__repr__()]
        shares = self.mode_history
        if len(shares.columns) > 1:
            each = (f"{mode} {share.iloc[0]:.1%} to {share.iloc[-1]:.1%}" for mode, share in shares.items())
            paragraphs.append(f"Trips by mode: {', '.join(each)}.")
        if self.after.count_fit:
            paragraphs.append(str(self.after.count_fit))
        if self.interrupted:
            paragraphs.append(f"Interrupted after {self.iterations} iterations.")
        else:
            paragraphs.append(f"{self.settling}{'' if self.settled else ' Run more iterations.'}")
        return "\n\n".join(paragraphs)

    def write_files(self, folder: Path) -> None:
        memory = self.memory
        by_activity = memory.end_time, memory.duration, memory.trip
        plans = Remembered(memory.score, memory.selected, *by_activity, memory.pool.legs)
        xmlfile.write_text(folder / PLANS, remembered_plans_xml(self.scenario, plans))
        self.after.write_files(folder)
        add_run_inputs(self.scenario, folder)
        scores = self.history[list(_SCORE_COLUMNS)].rename(columns=_SCORE_COLUMNS)
        for table, name in ((scores, SCORE_STATS), (self.mode_history, MODE_STATS)):
            table.insert(0, "iteration", self.scenario.replanning.first_iteration + np.arange(len(table)))
            write_table(table, folder / name, separator=";")
