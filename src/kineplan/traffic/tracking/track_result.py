"""What `track` returns: tables of the estimates, the forecast, the day's conditions and its incidents."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.outputs import write_table
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.formats.xmlfile import with_clocks
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.results import Result
from kineplan.traffic.tracking.tracker import Tracker

if TYPE_CHECKING:
    import pandas as pd

ESTIMATE_FILE = "estimate.csv.gz"
FORECAST_FILE = "forecast.csv"
CONDITIONS_FILE = "conditions.csv"
INCIDENTS_FILE = "output_incidents.csv"
FILES = (ESTIMATE_FILE, FORECAST_FILE, CONDITIONS_FILE, INCIDENTS_FILE)
"""What a result writes besides its summary."""
_CONDITIONS = ("demand", "lateness_min", "jitter_min")
"""The names of the columns for `Conditions`."""


@dataclass(frozen=True, eq=False, repr=False)
class TrackResult(Result):
    """`estimates` and `forecast` have the rows of `Estimate.table`. Times are seconds."""

    tracker: Tracker
    """As of the last count. It can go on."""
    times: Floats
    """Those of the estimates, then those of the forecast."""
    now: float
    """The time of the last estimate."""
    estimates: "pd.DataFrame"
    forecast: "pd.DataFrame"
    conditions: "pd.DataFrame"
    """By `time`, the demand, lateness and jitter as they were known then, with intervals; and the misfit."""
    incidents: "pd.DataFrame"
    """Those found, as `read_incidents` takes them. The end of one that probably goes on is NaN."""
    probe_share: float | None
    """None if no probes were counted."""
    detectors: int
    """How many links had their volumes counted."""
    seed: int

    @staticmethod
    def conditions_row(tracker: Tracker) -> dict[str, float]:
        """The present row of `conditions`."""
        row = {"time": tracker.time}
        for name, *values in zip(_CONDITIONS, tracker.conditions, *tracker.conditions_interval, strict=True):
            row |= dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))
        return row | {"misfit": tracker.misfit}

    @classmethod
    def of(
        cls,
        tracker: Tracker,
        tables: "list[pd.DataFrame]",
        conditions: list[dict[str, float]],
        probe_share: float | None,
        detectors: int,
        seed: int,
    ) -> "TrackResult":
        """Gather a run's estimates, and add the forecast and the incidents.

        Args:
            tracker: As of the last count.
            tables: The `Estimate.table` of each time that was kept.
            conditions: The `conditions_row` of each.
            probe_share: None if no probes were counted.
            detectors: How many links had their volumes counted.
            seed: The tracker's.
        """
        import pandas as pd

        ahead = tracker.forecast()
        found, probability, ongoing = tracker.incidents()
        incidents = {
            "link": tracker.scenario.network.link_ids[found.link],
            "start": found.start.round(),
            "end": np.where(ongoing > probability / 2, np.nan, found.end.round()),
            "capacity_factor": found.value,
            "probability": probability,
        }
        return cls(
            tracker=tracker,
            times=np.append([row["time"] for row in conditions], [each.time for each in ahead]),
            now=tracker.time,
            estimates=pd.concat(tables),
            forecast=pd.concat([each.table for each in ahead]).drop(columns="probes"),
            conditions=pd.DataFrame(conditions),
            incidents=pd.DataFrame(incidents).sort_values("start", ignore_index=True),
            probe_share=probe_share,
            detectors=detectors,
            seed=seed,
        )

    @property
    def scenario(self) -> Scenario:
        return self.tracker.scenario

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "scenario": self.scenario.name,
            "seed": self.seed,
            "probe_share": self.probe_share,
            "detectors": self.detectors,
            "last_time": self.now,
            "conditions": self.conditions.drop(columns="time").iloc[-1].to_dict(),
            "incidents": len(self.incidents),
            **self.figures(),
            "notes": list(self.scenario.notes),
        }

    def figures(self) -> dict[str, dict[str, Any]]:
        estimates = self.estimates
        forecast = self.forecast
        peak = estimates.groupby("time")["vehicles"].sum().idxmax() if len(estimates) else self.now
        moments = {
            "peak": estimates[estimates["time"] == peak],
            "now": estimates[estimates["time"] == self.now],
            "in_an_hour": forecast[forecast["time"] == self.times[-1]],
        }
        return {
            name: {
                "vehicles": float(rows["vehicles"].sum()),
                "longest_delay_min": float(rows["delay_min"].to_numpy().max(initial=0)),
                "reduced_links": int((rows["capacity_loss"] > 0.3).sum()),
            }
            for name, rows in moments.items()
        }

    def write_files(self, folder: Path) -> None:
        estimates = self.estimates.astype({"probes": "Int64"})
        write_table(with_clocks(estimates, "time").round(2), folder / ESTIMATE_FILE)
        write_table(with_clocks(self.forecast, "time").round(2), folder / FORECAST_FILE)
        write_table(with_clocks(self.conditions, "time").round(3), folder / CONDITIONS_FILE)
        write_table(with_clocks(self.incidents, "start", "end").round(3), folder / INCIDENTS_FILE)
