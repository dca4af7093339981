"""The closed-loop controller. It is built from the plans, and is told nothing more than probe counts.

The incident detector of `tracking` gives each incident a probability, and the replanner plans for the
incidents as if they were certain. A detour costs much less than a queue, so the controller responds early and
by degrees: an incident that is still doubtful is shortened in proportion to its probability. Then only cheap
detours are taken, and only by those who cannot wait for the next counts.
"""

import numpy as np

from kineplan.outputs import StrPath
from kineplan.traffic.base.arrays import Flags
from kineplan.traffic.loading import load
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.probes import check_share
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.simulation.simulator import Simulation
from kineplan.traffic.steering.replanning import HORIZON, Replanner, Situation
from kineplan.traffic.tracking.detection import IncidentDetector
from kineplan.traffic.tracking.ensemble import MEMBERS_FOR_FLOWS, Ensemble
from kineplan.traffic.tracking.tracker import Counts, checked_counts

PARTICLES = 128
"""In each of a link's two populations. The controller gives no intervals, so it needs few."""
FIRST_RESPONSE = 0.02
"""The probability at which an incident begins to be planned for."""
FULL_RESPONSE = 0.3
"""The probability from which it is planned for in full."""


class Controller:
    """Takes probe counts, and gives advice.

    Args:
        scenario: A scenario, or what `load` takes. People set out with its plans.
        probe_share: The share of vehicles that are probes.
        follows: By person, whether she follows advice. By default all do.
        jitter: How far off schedule people are, in minutes (s.d.).
        seed: The same seed gives the same advice.
    """

    def __init__(
        self,
        scenario: Scenario | StrPath,
        probe_share: float,
        *,
        follows: Flags | None = None,
        jitter: float = 5.0,
        seed: int = 0,
    ) -> None:
        scenario = load(scenario)
        self.scenario = scenario
        follows = np.ones(len(scenario.population), np.bool_) if follows is None else follows
        self._replanner = Replanner(scenario, follows, jitter=jitter, seed=seed)
        self._predicted_day = self._replanner.predicted_day
        self._jitter = jitter
        random = np.random.default_rng([seed, 6])
        days = [
            Simulation(scenario, jitter=jitter, seed=each).finish()
            for each in random.integers(2**62, size=MEMBERS_FOR_FLOWS).tolist()
        ]
        self.detector = IncidentDetector(Ensemble(days), check_share(probe_share), PARTICLES, random)

    def observe(self, time: float, counts: Counts) -> None:
        """Take one set of counts.

        Args:
            time: In seconds. It must be later than the last.
            counts: Probes by link id, or one number for each link. A link left out or NaN was not observed.
        """
        self.detector.observe(
            float(time), checked_counts(self.scenario.network, self.detector.time, time, counts)
        )

    @property
    def incidents(self) -> LinkWindows:
        """The incidents as they are planned for."""
        now = self.detector.time
        found, probability, ongoing = self.detector.incidents(FIRST_RESPONSE)
        share_of_past = np.minimum(1, probability / FULL_RESPONSE)
        share_of_horizon = np.minimum(1, ongoing / FULL_RESPONSE)
        end = np.where(ongoing >= FIRST_RESPONSE, now + share_of_horizon * HORIZON, found.end)
        shortened_start = np.minimum(end, now) - share_of_past * (found.end - found.start)
        return found._replace(start=np.where(share_of_past < 1, shortened_start, found.start), end=end)

    def advise(self) -> Plans | None:
        """Everyone's plans as of the last observation, or None if the last advice stands."""
        plans = self._replanner.advise(self.detector.time, Situation(self.incidents))
        if self._predicted_day is not self._replanner.predicted_day:
            # One punctual day, smoothed by the jitter, gives the flows that many jittered ones would.
            self._predicted_day = self._replanner.predicted_day
            link_filter = self.detector.filter
            link_filter.ensemble = Ensemble([self._predicted_day])
            link_filter.smoothing = max(link_filter.smoothing, 60 * self._jitter)
        return plans
