"""The tracker: takes one observation after another, and estimates and forecasts the city.

Its picture of the day is an ensemble of simulated days. Each is a day that could really happen, with every
person in one place at a time. Three things bring the ensemble and the observations together:

- The learner infers the day's conditions, and the detector its incidents. When either has news, the members
  are simulated again, each with its own draw from both.
- The misfit says how far the members are still off.
- An estimate updates each link's law by the count on that link.

A new incident takes a while to reach all members. Until then, the detector's own queue stands in for theirs.
"""

from collections import deque
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic.base.arrays import Floats, Offsets
from kineplan.traffic.loading import load
from kineplan.traffic.model.links import link_parameters
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.probes import check_share
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.tracking.conditions import Conditions
from kineplan.traffic.tracking.detection import FLOW_SMOOTHING, IncidentDetector
from kineplan.traffic.tracking.estimates import Estimate
from kineplan.traffic.tracking.estimation import (
    estimate_from_members,
    vehicle_law,
    with_queues_of,
    within_population,
)
from kineplan.traffic.tracking.incidents import Detections
from kineplan.traffic.tracking.learning import Learner
from kineplan.traffic.tracking.loops import ExpectedVolumes
from kineplan.traffic.tracking.members import Members
from kineplan.traffic.tracking.misfit import Misfit
from kineplan.traffic.tracking.observations import ByLink, Observation, checked_observation

ENSEMBLE_PASSAGES = 11_000_000
"""The ensemble has as many members as make about so many passages of a car over a link, in all."""
FEWEST_MEMBERS = 8
"""However large the city is. Fewer would give no useful variance."""
MOST_MEMBERS = 40
"""However small the city is."""
RENEWAL_SECONDS = 900.0
"""While an incident goes on, every member is simulated again within this time."""
LEAST_DRAWN = 0.2
"""An incident that is less probable than this is never given to a member."""
LIKELY = 0.9
"""The probability at which an incident is reported."""
MISFIT_SPACING = 300.0
"""The seconds between the counts by which the misfit is judged."""
DISTURBING_SHARE = 0.03
"""An incident that holds up this share of the probes on the road ends the learning from totals."""
CONFIRMATION_SECONDS = 600.0
"""It does when other conditions have not explained it away for so long, and from as long before its start."""
REPLAY_SECONDS = 900.0
"""When the conditions change, the detector goes back by once to twice this time,"""
MOST_REPLAYED = 30
"""or by once to twice so many observations, if that is less."""


class Tracker:
    """Follows a day on which people keep to the scenario's plans, more or less.

        tracker = Tracker(scenario, probe_share=0.1)
        tracker.observe(8 * 3600, {"15": 12, "20": 7})
        tracker.estimate().table

    Args:
        scenario: A scenario, or what `load` takes.
        probe_share: The share of vehicles that are probes. It does not matter if none are counted.
        jitter: How far off schedule people are, in minutes (s.d.), until the observations say otherwise.
        seed: The same seed gives the same result.
        members: How many days the ensemble has. By default from 8 to 40, by the size of the city.
    """

    def __init__(
        self,
        scenario: Scenario | StrPath,
        probe_share: float = 0.1,
        *,
        jitter: float = 5.0,
        seed: int = 0,
        members: int | None = None,
    ) -> None:
        self.scenario = load(scenario)
        self.share = check_share(probe_share)
        if not 0 <= jitter <= 90:
            raise InputError(f"jitter must be from 0 to 90 minutes, not {jitter}.")
        if members is None:
            affordable = ENSEMBLE_PASSAGES // (1 + len(self.scenario.plans.legs.route_links))
            members = int(np.clip(affordable, FEWEST_MEMBERS, MOST_MEMBERS))
        if not 1 <= members <= 1000:
            raise InputError(f"members must be from 1 to 1,000, not {members}.")
        self._seed = seed
        self._random = np.random.default_rng([seed, 2])
        self._learner = Learner(self.scenario, self.share, jitter, int(self._random.integers(2**62)))
        self._members = Members(self.scenario, self._learner.belief, [LinkWindows()] * members, seed)
        self.detector = IncidentDetector(self._members, self.share)
        self._history: deque[tuple[IncidentDetector, list[Observation]]] = deque(maxlen=2)
        self._history.append((self.detector.copy(), []))
        self._misfit = Misfit()
        self._probes = np.full(len(self.scenario.network.link_ids), np.nan)
        self._last_judged = -np.inf
        # By link, when its incident began to disturb the totals, and when it was noticed.
        self._disturbances: dict[int, tuple[float, float]] = {}
        self._outdated = 0  # How many members have yet to be simulated again.
        self._renewals_due = 0.0  # How many may be by now.

    @property
    def time(self) -> float:
        """Of the last observation; 0 before the first."""
        return max(0.0, self.detector.time)

    @property
    def conditions(self) -> Conditions:
        """The day's demand, lateness and jitter, as learnt so far."""
        return self._learner.belief.at(np.zeros(3))

    @property
    def conditions_interval(self) -> tuple[Conditions, Conditions]:
        """Where their 90% intervals begin and end."""
        return self._learner.belief.interval

    @property
    def misfit(self) -> float:
        """The share by which links' traffic seems to differ from the model's, beyond chance."""
        return self._misfit.level

    def usual_traffic(self, links: Offsets) -> tuple[Floats, Floats]:
        """The seconds that cars would now spend on some links with no incident, and the probes an hour."""
        flows = self._members.usual_flows(links, self.time, FLOW_SMOOTHING)
        return flows["stay"], 3600 * self.share * flows["inflow"]

    def incidents(self, least: float = LIKELY) -> Detections:
        """The incidents so far whose probability is at `least` so high."""
        return self.detector.found(least).detections()

    def observe(
        self,
        time: float,
        counts: ByLink | None = None,
        *,
        volumes: ByLink | None = None,
        interval: ArrayLike = 300.0,
    ) -> None:
        """Take the probe counts of one time, the volumes of loop detectors, or both.

        Args:
            time: In seconds. It must be later than the last.
            counts: Probes by link id, or one number for each link. A link left out or NaN was not observed.
            volumes: In the same form, the vehicles that left each link in the `interval` up to `time`. They
                are the scenario's vehicles, so divide real ones by the number that each stands for.
            interval: In seconds; one for all links, or one for each.
        """
        network = self.scenario.network
        observation = checked_observation(network, self.detector.time, time, counts, volumes, interval)
        self._renewals_due += len(self._members) * min(1, (time - self.time) / RENEWAL_SECONDS)
        self._probes = observation.probes
        if self._members.scenario is self.scenario:
            self._learn(observation)
            self._note(observation)
        expected = self.detector.observe(observation, self._members, self.misfit)
        self._judge_fit(observation, expected)
        self._renew_members(observation)

    def revise(self, plans: Plans) -> None:
        """Expect other `plans`, which differ only from now on. The conditions then stay as learnt."""
        self._members = self._drawn_members(
            replace(self.scenario, plans=plans), len(self._members), self._random
        )
        self._outdated = 0

    def estimate(self) -> Estimate:
        """The city at the time of the last observation."""
        estimate = self._estimate_from(self._members, self.time, self._probes)
        return within_population(with_queues_of(self.detector, self._members, estimate), self._members)

    def forecast(self, minutes: ArrayLike = range(5, 65, 5)) -> list[Estimate]:
        """The city at later times. The tracker does not change.

        Args:
            minutes: How long after the last observation. There is an estimate for each.
        """
        ahead = np.array(minutes, float, ndmin=1)
        if not ((ahead >= 0) & (ahead < np.inf)).all():
            raise InputError("A forecast is for zero or more minutes ahead.")
        members = self._members
        if members.reduced.any() or len(self.detector.found(LEAST_DRAWN).links):
            members = self._drawn_members(
                members.scenario, len(members), np.random.default_rng([self._seed, 3])
            )
        unknown = np.full(len(self._probes), np.nan)
        return [self._estimate_from(members, self.time + 60 * each, unknown) for each in ahead]

    def _estimate_from(self, members: Members, time: float, probes: Floats) -> Estimate:
        doubt = self._learner.belief.doubt[0]
        return estimate_from_members(members, self._misfit, time, probes, self.share, doubt)

    def _drawn_members(self, scenario: Scenario, count: int, random: np.random.Generator) -> Members:
        found = self.detector.found(LEAST_DRAWN)
        return Members(scenario, self._learner.belief, [found.draw(random) for _ in range(count)], self._seed)

    def _learn(self, observation: Observation) -> None:
        """Update the conditions. If they have changed, what was inferred under the old ones is done again."""
        found = self.detector.found(LIKELY).links
        starts = [
            start
            for link, (start, noticed) in self._disturbances.items()
            if link in found and noticed <= observation.time - CONFIRMATION_SECONDS
        ]
        self._learner.observe(observation, min(starts, default=np.inf))
        if not self._learner.belief.differs_from(self._members.belief):
            return
        self._members = self._drawn_members(self.scenario, len(self._members), self._random)
        self._misfit = Misfit()
        self.detector = self._history[0][0].copy()
        for number, (_, observations) in enumerate(self._history):
            self._history[number] = self.detector.copy(), observations
            for each in observations:
                self.detector.observe(each, self._members, self.misfit)

    def _note(self, observation: Observation) -> None:
        """Keep the observations of the last while, with the detector as it was before them."""
        latest = self._history[-1][1]
        if latest and (observation.time >= latest[0].time + REPLAY_SECONDS or len(latest) >= MOST_REPLAYED):
            self._history.append((self.detector.copy(), []))
        self._history[-1][1].append(observation)

    def _judge_fit(self, observation: Observation, expected: ExpectedVolumes) -> None:
        time = observation.time
        if len(expected.links):
            dispersion = (expected.variance + 1) / (expected.mean + 1)
            seen = observation.volumes[expected.links]
            self._misfit.observe(time, expected.mean, dispersion, seen, 1.0, np.ones(len(seen)))
        counted = observation.probes >= 0
        if time >= self._last_judged + MISFIT_SPACING and counted.any():
            self._last_judged = time
            mean, dispersion, _ = vehicle_law(self._members, time)
            links = np.flatnonzero(counted & ((mean > 0) | (observation.probes > 0)))
            seen = observation.probes[links]
            cars = np.maximum(mean[links], seen)
            stay = np.maximum(
                self.scenario.network.free_seconds[links],
                cars * link_parameters(self.scenario).headway[links],
            )
            weights: Floats = MISFIT_SPACING / np.maximum(MISFIT_SPACING, 2 * stay)
            self._misfit.observe(time, mean[links], dispersion[links], seen, self.share, weights)

    def _renew_members(self, observation: Observation) -> None:
        """While an incident goes on, simulate the members again in turn, with newly drawn incidents."""
        posterior = self.detector.posterior
        probes = self.detector.last_count[posterior.links]
        observed = (probes > 0) | (observation.volumes[posterior.links] >= 0)
        holding_up = (posterior.ongoing > LEAST_DRAWN) & observed
        if holding_up.any():
            self._outdated = len(self._members)
            likely = holding_up & (posterior.ongoing > LIKELY)
            if likely.any() and probes[likely].sum() >= DISTURBING_SHARE * self.detector.last_count.sum():
                windows = posterior.only(likely).detections().windows
                for link, start in zip(windows.link.tolist(), windows.start.tolist(), strict=True):
                    self._disturbances.setdefault(link, (start - CONFIRMATION_SECONDS, observation.time))
        for _ in range(min(self._outdated, int(self._renewals_due))):
            self._members.renew_oldest(self.detector.found(LEAST_DRAWN).draw(self._random))
            self._outdated -= 1
        self._renewals_due %= 1
