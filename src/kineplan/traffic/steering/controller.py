"""The closed-loop controller. It is built from the plans, and is told nothing more than what a tracker is.

The tracker gives each incident a probability, and the replanner plans for incidents as if they were certain.
A detour costs much less than a queue, so the controller does not wait until an incident is likely. It
responds as soon as the probability is more than quiet days give, and advises no one before. While that
incident goes on, a further one needs less evidence.
"""

import numpy as np
from numpy.typing import ArrayLike

from kineplan.outputs import StrPath
from kineplan.traffic.base.arrays import Flags
from kineplan.traffic.loading import load
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.steering.replanning import HORIZON, Replanner, Situation
from kineplan.traffic.tracking.ensemble import MEMBERS_FOR_FLOWS
from kineplan.traffic.tracking.observations import ByLink
from kineplan.traffic.tracking.tracker import LIKELY, Tracker

RESPONSE = 0.02
"""The probability from which an incident is planned for, where cars are few and soon leave."""
MANY_PROBES = 3.0
"""So many probes an hour double that. They give more false alarms, and they soon confirm a true one."""
FURTHER_RESPONSE = 0.003
"""The probability from which one is planned for while another goes on."""
LONG_STAY = 300.0
"""A usual stay of so many seconds doubles both. In a jam or on a long link, probes pile up by chance."""
LEAST_KEPT = 0.001
"""An incident stays in the plans until its probability is below this."""
WORST_CASE = 0.5
"""Detours are planned for this share of the capacity that is likely left."""
GOES_ON = 0.2
"""It is taken to have ended once the probability that it goes on, if it happened, is below this."""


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
        self.scenario = load(scenario)
        follows = np.ones(len(self.scenario.population), np.bool_) if follows is None else follows
        # It gives no intervals, so it needs few members.
        self.tracker = Tracker(
            self.scenario, probe_share, jitter=jitter, seed=seed, members=MEMBERS_FOR_FLOWS
        )
        self._replanner = Replanner(self.scenario, follows, jitter=jitter, seed=seed)
        self.noticed: dict[int, float] = {}
        """By link number, when an incident there was first planned for."""

    def observe(
        self,
        time: float,
        counts: ByLink | None = None,
        *,
        volumes: ByLink | None = None,
        interval: ArrayLike = 300.0,
    ) -> None:
        """Take one observation, as `Tracker.observe` does.

        Args:
            time: In seconds. It must be later than the last.
            counts: Probes by link id, or one number for each link. A link left out or NaN was not observed.
            volumes: In the same form, the vehicles that left each link in the `interval` up to `time`.
            interval: In seconds.
        """
        self.tracker.observe(time, counts, volumes=volumes, interval=interval)
        is_disturbed = bool(self.noticed and (self.incidents.end > time).any())
        response = FURTHER_RESPONSE if is_disturbed else RESPONSE
        found, _, ongoing = self.tracker.incidents(response)
        links = found.link.astype(np.int64)
        stay, probes_an_hour = self.tracker.usual_traffic(links)
        caution = 1 + (stay / LONG_STAY) ** 3
        if not is_disturbed:
            caution *= 1 + probes_an_hour / MANY_PROBES
        least = np.minimum(LIKELY, response * caution)
        for link in links[ongoing >= least].tolist():
            self.noticed.setdefault(link, float(time))

    @property
    def incidents(self) -> LinkWindows:
        """The incidents as they are planned for."""
        found, probability, ongoing = self.tracker.incidents(LEAST_KEPT)
        goes_on = ongoing >= GOES_ON * probability
        found = found._replace(end=np.where(goes_on, self.tracker.time + HORIZON, found.end))
        noticed = np.isin(found.link, list(self.noticed))
        return LinkWindows._make(column[noticed] for column in found)

    def advise(self) -> Plans | None:
        """Everyone's plans as of the last observation, or None if the last advice stands."""
        incidents = self.incidents
        situation = Situation(incidents, worst_factors=WORST_CASE * incidents.value)
        plans = self._replanner.advise(self.tracker.time, situation)
        if plans is not None:
            self.tracker.revise(plans)
        return plans
