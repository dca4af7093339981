"""The tracker's simulated days, with the conditions and the incidents that each was given."""

import numpy as np

from kineplan.traffic.base.arrays import Flags, Offsets, Records
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.tracking.belief import Belief
from kineplan.traffic.tracking.conditions import day_under
from kineplan.traffic.tracking.ensemble import Ensemble


class Members:
    """An `ensemble` whose members are drawn from what is believed of the day.

    Args:
        scenario: With the plans that people keep to.
        belief: Of the day's conditions.
        incidents: For each member, its incidents.
        seed: A member's noise depends only on this and on its number.
    """

    def __init__(self, scenario: Scenario, belief: Belief, incidents: list[LinkWindows], seed: int) -> None:
        self.scenario = scenario
        self.belief = belief
        self.incidents = incidents
        random = np.random.default_rng([seed, 4])
        self._seeds = random.integers(2**62, size=len(incidents)).tolist()
        # Members come in mirrored pairs, so that even a few have the belief's mean.
        normal = random.normal(size=((len(incidents) + 1) // 2, 1, 3)) * [[1], [-1]]
        normal /= np.sqrt(np.mean(normal**2, axis=(0, 1)))
        self._conditions = [belief.at(each) for each in normal.reshape(-1, 3)[: len(incidents)]]
        self._oldest = 0
        days = [self._simulate(number) for number in range(len(incidents))]
        self.ensemble = Ensemble(days, demand=[each.demand for each in self._conditions])
        self._note_incidents()

    def __len__(self) -> int:
        return len(self.incidents)

    @property
    def reduced(self) -> Flags:
        """By link, whether any member has an incident there."""
        return self.share_reduced > 0

    def usual_flows(self, links: Offsets, time: float, smoothing: float) -> Records:
        """As `Ensemble.flows`, but a stay that a simulated incident causes does not pass for a usual one."""
        flows = self.ensemble.flows(links, time, smoothing)
        flows["stay"] = np.where(self.share_reduced[links] > 0, flows["drive"], flows["stay"])
        return flows

    def renew_oldest(self, incidents: LinkWindows) -> None:
        """Simulate one member again, with other `incidents`."""
        number = self._oldest
        self.incidents[number] = incidents
        self.ensemble.put(number, self._simulate(number), self._conditions[number].demand)
        self._oldest = (number + 1) % len(self)
        self._note_incidents()

    def _simulate(self, number: int) -> Day:
        scenario = self.scenario.with_incidents(self.incidents[number])
        return day_under(scenario, self._conditions[number], self._seeds[number])

    def _note_incidents(self) -> None:
        self.share_reduced = np.zeros(len(self.scenario.network.link_ids))
        for windows in self.incidents:
            self.share_reduced[windows.link] += 1 / len(self)
