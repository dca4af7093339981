"""A simulated day as users get it: its record, with tables, a summary and files."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kineplan.traffic import frames
from kineplan.traffic.base.arrays import finite_mean
from kineplan.traffic.formats.matsim.tables import add_tables
from kineplan.traffic.records.count_fit import CountFit, count_fit
from kineplan.traffic.records.day_record import DayRecord
from kineplan.traffic.records.modes import mode_shares
from kineplan.traffic.results import Result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Day(DayRecord, Result):
    """What `simulate` returns."""

    @property
    def trips(self) -> "pd.DataFrame":
        """A row for each trip."""
        return frames.trips(self)

    @property
    def legs(self) -> "pd.DataFrame":
        """A row for each leg."""
        return frames.legs(self)

    @property
    def persons(self) -> "pd.DataFrame":
        """A row for each person."""
        return frames.persons(self)

    @property
    def links(self) -> "pd.DataFrame":
        """A row for each link."""
        return frames.links(self)

    @property
    def count_fit(self) -> CountFit | None:
        """The day against the scenario's counts; None if it has none."""
        return count_fit(self)

    @property
    def headline(self) -> dict[str, Any]:
        figures = {
            "mean_score": self.mean_score,
            "mean_trip_min": self.mean_trip_min,
            "unfinished_trips": self.unfinished_trips,
            "on_time_ratio": self.on_time_ratio,
        }
        if len(self.scenario.tolls.link):
            figures["score_tolls_returned"] = self.score_tolls_returned
        return figures

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "scenario": self.scenario.name,
            "seed": self.seed,
            "persons": len(self.score),
            "trips": len(self.trip_seconds),
            **self.headline,
            "trip_to_work_min": finite_mean(self.trip_seconds[self.work_trips]) / 60,
            "mode_shares": mode_shares(self),
            "mean_toll": self.mean_by_person(self.tolls_paid),
            "forced_moves": self.forced_moves,
            **({"counts": self.count_fit.summary} if self.count_fit else {}),
            "notes": list(self.scenario.notes),
        }

    def figures(self) -> dict[str, dict[str, Any]]:
        return {"day": self.headline}

    def __repr__(self) -> str:
        return super().__repr__() + (f"\n\n{self.count_fit}" if self.count_fit else "")

    def write_files(self, folder: Path) -> None:
        add_tables(self, folder)
