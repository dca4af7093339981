"""What `compare` returns: each method's figures over the seeds, and its score in each epoch."""

from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.outputs import write_table
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.results import Result
from kineplan.traffic.simulation.day import Day

if TYPE_CHECKING:
    import pandas as pd

TABLE_FILE = "comparison.csv"
HISTORY_FILE = "convergence.csv"
FILES = (TABLE_FILE, HISTORY_FILE)
"""What a comparison writes besides its summary."""
MAIN_FIGURES = ("trip_to_work_min", "on_time_ratio", "mean_score", "reward_per_hour", "epochs", "cpu_s")
"""The first columns of the table."""
FURTHER_FIGURES = ("mean_trip_min", "unfinished_trips", "off_schedule_score")
"""The columns that follow them in `Comparison.details`."""


@dataclass(eq=False, repr=False)
class MethodRuns:
    """One method's runs. The lists have an entry for each seed."""

    epochs_run: int
    runs: list[dict[str, float]] = field(default_factory=list)
    """The figures of the best day, by name."""
    scores: list[Floats] = field(default_factory=list)
    """The mean score in each epoch."""
    day: Day | None = None
    """The best day of the first seed."""
    note: str = ""
    """Why the method did not run."""

    def mean(self, name: str) -> float:
        """The mean over the seeds of the figure with this `name`."""
        return float(np.mean([run[name] for run in self.runs])) if self.runs else np.nan

    def error(self, name: str) -> float:
        """The standard error of the mean of the figure with this `name`; NaN with one seed."""
        values = [run[name] for run in self.runs]
        return float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.nan


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """A row for each method, with means over `seeds`."""

    _scenario: Scenario
    seeds: range
    rows: dict[str, MethodRuns]

    @property
    def scenario(self) -> Scenario:
        return self._scenario

    @property
    def days(self) -> dict[str, Day]:
        """For each method that ran, the best day of the first seed, with its plans."""
        return {name: row.day for name, row in self.rows.items() if row.day}

    @property
    def best(self) -> str | None:
        """The method with the best mean score."""
        return max(self.days, key=lambda name: self.rows[name].mean("mean_score"), default=None)

    @property
    def notes(self) -> list[str]:
        return [f"{name} did not run. {row.note}" for name, row in self.rows.items() if row.note]

    @property
    def details(self) -> "pd.DataFrame":
        """The content of `comparison.csv`: `table`, standard errors and further figures."""
        import pandas as pd

        return pd.DataFrame.from_dict(self._details(), orient="index").rename_axis("method")

    @property
    def history(self) -> "pd.DataFrame":
        """The mean score of each method, seed and epoch. Epoch 0 is the day that a method starts from."""
        import pandas as pd

        records = [
            (name, seed, epoch, score)
            for name, row in self.rows.items()
            for seed, scores in zip(self.seeds, row.scores, strict=False)
            for epoch, score in enumerate(scores)
        ]
        return pd.DataFrame(records, columns=["method", "seed", "epoch", "mean_score"])

    @property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`: the best method's day, and all rows."""
        if self.best:
            day = self.days[self.best].summary
        else:
            day = {"scenario": self.scenario.name, "seed": self.seeds[0]}
        return {**day, "best_method": self.best, "seeds": list(self.seeds), "methods": self._details()}

    def figures(self) -> dict[str, dict[str, Any]]:
        shown = *MAIN_FIGURES, "unfinished_trips"
        return {method: {name: row.mean(name) for name in shown} for method, row in self.rows.items()}

    def write_files(self, folder: Path) -> None:
        write_table(self.details.reset_index(), folder / TABLE_FILE)
        write_table(self.history, folder / HISTORY_FILE)

    def _details(self) -> dict[str, dict[str, Any]]:
        details: dict[str, dict[str, Any]] = {method: {} for method in self.rows}
        for method, row in self.rows.items():
            for names in (MAIN_FIGURES, FURTHER_FIGURES):
                details[method] |= {name: row.mean(name) for name in names}
                details[method] |= {f"{name}_se": row.error(name) for name in names}
            details[method] |= {"epochs_run": row.epochs_run if row.runs else 0, "note": row.note}
        return details

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self.notes])

    def _repr_html_(self) -> str:
        return super()._repr_html_() + "".join(f"<p>{escape(note)}</p>" for note in self.notes)
