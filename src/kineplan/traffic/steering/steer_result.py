"""What `steer` returns: the steered day, and three days to judge it by."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.outputs import write_table
from kineplan.traffic.formats import write_plans
from kineplan.traffic.formats.xmlfile import with_clocks
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.planning.plan_result import PLANS_FILE
from kineplan.traffic.results import Result
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.tracking.track_result import INCIDENTS_FILE

if TYPE_CHECKING:
    import pandas as pd

FILES = (INCIDENTS_FILE, PLANS_FILE)
"""What a result writes besides the files of a day."""


@dataclass(frozen=True, eq=False, repr=False)
class SteerResult(Result):
    """The same day, with the same noise, four times. The files are those of `closed_loop`."""

    no_incidents: Day
    """No incidents and no advice."""
    open_loop: Day
    """The incidents, and no advice."""
    closed_loop: Day
    """Advice from the probe counts."""
    full_knowledge: Day
    """Advice from the true positions and the true present capacities."""
    incidents: LinkWindows
    """Those that really happened."""
    noticed: dict[int, float]
    """When the controller first believed in an incident on a link enough to plan for it in full."""
    options: dict[str, float]

    @property
    def scenario(self) -> Scenario:
        return self.no_incidents.scenario

    @property
    def detections(self) -> "pd.DataFrame":
        """A row for each incident, and for each false alarm, with the time at which it was noticed."""
        import pandas as pd

        true = pd.DataFrame(
            dict(zip(("link", "start", "end", "capacity_factor"), self.incidents, strict=True))
        )
        seen = pd.DataFrame(
            {"link": np.array([*self.noticed], int), "noticed": np.array([*self.noticed.values()])}
        )
        false_alarms = seen[["link"]][~seen["link"].isin(true["link"])]
        table = pd.concat([true, false_alarms]).merge(seen, how="left")
        return table.assign(link=self.scenario.network.link_ids[table["link"]])

    @property
    def rerouted_legs(self) -> int:
        return len(self.open_loop.plans.legs.rerouted(self.closed_loop.plans.legs))

    @property
    def retimed_departures(self) -> int:
        before = self.open_loop.plans.end_time
        after = self.closed_loop.plans.end_time
        return int((~np.isnan(after) & (before != after)).sum())

    @property
    def summary(self) -> dict[str, Any]:
        changes = {"rerouted_legs": self.rerouted_legs, "retimed_departures": self.retimed_departures}
        found = {"incidents": len(self.incidents.link), "noticed_links": len(self.noticed)}
        return {**self.closed_loop.summary, **self.options, **found, **changes, **self.figures()}

    def figures(self) -> dict[str, dict[str, Any]]:
        names = "open_loop", "closed_loop", "full_knowledge", "no_incidents"
        return {name: getattr(self, name).headline for name in names}

    def write_files(self, folder: Path) -> None:
        write_plans(self.scenario, self.closed_loop.plans, folder / PLANS_FILE)
        self.closed_loop.write_files(folder)
        write_table(with_clocks(self.detections, "start", "end", "noticed"), folder / INCIDENTS_FILE)
