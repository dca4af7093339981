"""What `track` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.outputs import write_table
from kineplan.traffic.results import Result
from kineplan.traffic.scenario import Floats, Scenario
from kineplan.traffic.tracking.tracker import Tracker

if TYPE_CHECKING:
    import pandas as pd

FILES = "estimate.csv.gz", "forecast.csv", "output_incidents.csv"
LIKELY = 0.5
"""The probability at which an incident is listed."""


@dataclass(frozen=True, eq=False, repr=False)
class TrackResult(Result):
    """`estimates` and `forecast` have the rows of `Estimate.table`. Times are seconds."""

    tracker: Tracker
    """As of the last count. It can go on."""
    times: Floats
    """Those of the estimates, then those of the forecast."""
    now: float
    estimates: "pd.DataFrame"
    forecast: "pd.DataFrame"
    incidents: "pd.DataFrame"
    """Those found, as `read_incidents` takes them. The end of one that probably goes on is NaN."""
    seed: int

    @classmethod
    def of(cls, tracker: Tracker, times: Floats, tables: "list[pd.DataFrame]", seed: int) -> "TrackResult":
        import pandas as pd

        ahead, (found, chance, going_on) = tracker.forecast(), tracker.watch.incidents(LIKELY)
        incidents = {
            "link": tracker.scenario.network.link_ids[found.link],
            "start": found.start.round(),
            "end": np.where(going_on > chance / 2, np.nan, found.end.round()),
            "capacity_factor": found.value,
            "probability": chance,
        }
        return cls(
            tracker,
            np.append(times, [each.time for each in ahead]),
            tracker.time,
            pd.concat(tables),
            pd.concat([each.table for each in ahead]).drop(columns="probes"),
            pd.DataFrame(incidents).sort_values("start", ignore_index=True),
            seed,
        )

    @property
    def scenario(self) -> Scenario:
        return self.tracker.scenario

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "scenario": self.scenario.name,
            "seed": self.seed,
            "probe_share": self.tracker.share,
            "last_time": self.now,
            "incidents": len(self.incidents),
            **self.figures(),
            "notes": list(self.scenario.notes),
        }

    def figures(self) -> dict[str, dict[str, Any]]:
        estimates, forecast = self.estimates, self.forecast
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
        from kineplan.traffic.formats.probes import with_clocks

        estimates = self.estimates.astype({"probes": "Int64"})
        write_table(with_clocks(estimates, "time").round(2), folder / FILES[0])
        write_table(with_clocks(self.forecast, "time").round(2), folder / FILES[1])
        write_table(with_clocks(self.incidents, "start", "end").round(3), folder / FILES[2])
