"""The closed-loop controller. It is built from the plans, and is told nothing more than probe counts."""

import numpy as np

from kineplan.outputs import StrPath
from kineplan.traffic.scenario import Flags, LinkWindows, Plans, Scenario
from kineplan.traffic.simulation import Simulation
from kineplan.traffic.sources import load
from kineplan.traffic.steering.replanning import OUTLOOK, Replanner, Situation
from kineplan.traffic.tracking.probes import check_share
from kineplan.traffic.tracking.tracker import Counts, checked_counts
from kineplan.traffic.tracking.twins import DAYS_FOR_FLOWS, Twins
from kineplan.traffic.tracking.watch import Watch

PARTICLES = 128
SUSPICION, CONVICTION = 0.02, 0.3
"""The probabilities of an incident at which it begins to be planned for, and at which it is in full.

A detour costs much less than a queue. In between, the incident is shortened in proportion, so that only
cheap detours are taken, and only by those who cannot wait for the next counts.
"""


class Controller:
    """Advises whoever `follows`, or all. People keep to their plans within `jitter` minutes (s.d.)."""

    def __init__(
        self,
        scenario: Scenario | StrPath,
        probe_share: float,
        *,
        follows: Flags | None = None,
        jitter: float = 5.0,
        seed: int = 0,
    ) -> None:
        self.scenario = scenario = load(scenario)
        follows = np.ones(len(scenario.population), np.bool_) if follows is None else follows
        self._replanner = Replanner(scenario, follows, jitter=jitter, seed=seed)
        self._twin = self._replanner.twin
        self._jitter, random = jitter, np.random.default_rng([seed, 6])
        days = [
            Simulation(scenario, jitter=jitter, seed=each).finish()
            for each in random.integers(2**62, size=DAYS_FOR_FLOWS).tolist()
        ]
        self.watch = Watch(Twins(days), check_share(probe_share), PARTICLES, random)

    def observe(self, time: float, counts: Counts) -> None:
        """Take the probes on links, as `Tracker.observe` does."""
        self.watch.observe(float(time), checked_counts(self.scenario.network, self.watch.time, time, counts))

    @property
    def incidents(self) -> LinkWindows:
        """The incidents as they are planned for."""
        (found, chance, going_on), now = self.watch.incidents(SUSPICION), self.watch.time
        past, ahead = (np.minimum(1, each / CONVICTION) for each in (chance, going_on))
        end = np.where(going_on >= SUSPICION, now + ahead * OUTLOOK, found.end)
        start = np.minimum(end, now) - past * (found.end - found.start)
        return found._replace(start=np.where(past < 1, start, found.start), end=end)

    def advise(self) -> Plans | None:
        """Everyone's plans as of the last observation, or None if the last advice stands."""
        plans = self._replanner.advise(self.watch.time, Situation(self.incidents))
        if self._twin is not self._replanner.twin:
            # One punctual twin, blurred by the jitter, gives the flows that many jittered ones would.
            self._twin, source = self._replanner.twin, self.watch.filter
            source.twins, source.blur = Twins([self._twin]), max(source.blur, 60 * self._jitter)
        return plans
