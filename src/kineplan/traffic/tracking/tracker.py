"""The tracker: takes probe counts one time after another, and estimates and forecasts the city.

It joins two models. The incident detector infers the capacity and the queue of single links. The ensemble, a
set of simulated days, knows the whole network. They feed each other:

- The ensemble gives the detector the inflow of each link.
- While an incident delays probes, the members are simulated again in turn, each with incidents drawn from the
  detector's posterior. That carries a queue's effects to the rest of the city and into the future.

The estimate of a link with a probable incident comes from the detector's particles. That of any other link,
and every forecast, comes from the ensemble.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.loading import load
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.probes import LATEST, MOST_PROBES, check_share
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import Simulation
from kineplan.traffic.tracking.detection import IncidentDetector
from kineplan.traffic.tracking.ensemble import Ensemble
from kineplan.traffic.tracking.estimates import LEVELS, Estimate, unseen_given
from kineplan.traffic.tracking.link_filter import Posterior, factors_at
from kineplan.traffic.tracking.link_model import MEAN_DURATION

Counts = Mapping[str, float] | ArrayLike
"""Probes by link id, or a number for each link."""
PARTICLES = 384
"""In each of a link's two populations."""
ENSEMBLE_PASSAGES = 10_000_000
"""The ensemble has as many members as make about so many passages of a car over a link, in all."""
FEWEST_MEMBERS = 8
"""However large the city is. Fewer would give no useful variance."""
MOST_MEMBERS = 40
"""However small the city is."""
RENEWAL_SECONDS = 900.0
"""While an incident delays probes, every member is simulated again within this time."""


class Tracker:
    """Follows a day on which people keep to the scenario's plans.

        tracker = Tracker(scenario, probe_share=0.1)
        tracker.observe(8 * 3600, {"15": 12, "20": 7})
        tracker.estimate().table

    Args:
        scenario: A scenario, or what `load` takes.
        probe_share: The share of vehicles that are probes.
        jitter: How far off schedule people are, in minutes (s.d.).
        seed: The same seed gives the same result.
    """

    def __init__(
        self, scenario: Scenario | StrPath, probe_share: float, *, jitter: float = 5.0, seed: int = 0
    ) -> None:
        self.scenario = load(scenario)
        self.share = check_share(probe_share)
        self._jitter = jitter
        self._seed = seed
        self._random = np.random.default_rng([seed, 2])
        count = np.clip(
            ENSEMBLE_PASSAGES // (1 + len(self.scenario.plans.legs.route_links)), FEWEST_MEMBERS, MOST_MEMBERS
        )
        self._member_incidents = [LinkWindows()] * count
        self.ensemble = Ensemble(
            [self._simulate_member(number, windows) for number, windows in enumerate(self._member_incidents)]
        )
        self.detector = IncidentDetector(self.ensemble, self.share, PARTICLES, self._random)
        self._counts = np.full(len(self.scenario.network.link_ids), np.nan)
        self._outdated = 0  # How many members have yet to be simulated again.
        self._renewed = 0  # How many have been, in all.
        self._renewals_due = 0.0  # How many may be by now.

    @property
    def time(self) -> float:
        """Of the last observation; 0 before the first."""
        return max(0.0, self.detector.time)

    def observe(self, time: float, counts: Counts) -> None:
        """Take one set of counts.

        Args:
            time: In seconds. It must be later than the last.
            counts: Probes by link id, or one number for each link. A link left out or NaN was not observed.
        """
        counts = checked_counts(self.scenario.network, self.detector.time, time, counts)
        self._renewals_due += len(self.ensemble) * min(1, (time - self.time) / RENEWAL_SECONDS)
        self.detector.observe(float(time), counts)
        self._counts = counts
        posterior = self.detector.posterior
        if ((posterior.still_delaying > 0.2) & (counts[posterior.links] > 0)).any():
            self._outdated = len(self.ensemble)
        self._renew_members()

    def _renew_members(self) -> None:
        """Simulate outdated members again, the oldest first, with newly drawn incidents."""
        for _ in range(min(self._outdated, int(self._renewals_due))):
            number = self._renewed % len(self.ensemble)
            self._member_incidents[number] = self.detector.draw(self._random)
            self.ensemble[number] = self._simulate_member(number, self._member_incidents[number])
            self._outdated -= 1
            self._renewed += 1
        self._renewals_due %= 1

    def estimate(self) -> Estimate:
        """The city at the time of the last observation."""
        estimate = self._from_ensemble(self.ensemble, self._member_incidents, self.time, self._counts)
        # Where an incident is probable, the particles know better than the ensemble.
        posterior = self.detector.posterior
        posterior = posterior.only(
            (posterior.had_incident > 0.1) | (estimate.capacity_loss[0, posterior.links] > 0)
        )
        links = posterior.links
        particles = posterior.particles
        known = factors_at(self.scenario.capacity_factors, len(self._counts), self.time)[links]
        unseen = particles["vehicles"] - np.nan_to_num(self._counts[links])[:, None]
        factor = particles["factor"] * known[:, None]
        delay = particles["queued"] * _discharge_headway(
            self.detector.filter.headway[links, None], factor, particles["queued"]
        )
        estimate.unseen[links], estimate.unseen_variance[links] = _moments(posterior, unseen)
        estimate.delay[links], estimate.delay_variance[links] = _moments(posterior, delay)
        for place, link in enumerate(links):
            loss = 1 - factor[:, place].ravel()
            weights = posterior.weights[:, place].ravel()
            interval = np.quantile(loss, LEVELS, weights=weights, method="inverted_cdf")
            estimate.capacity_loss[0, link] = loss @ weights
            estimate.capacity_loss[1:, link] = interval
        return estimate

    def forecast(self, minutes: ArrayLike = range(5, 65, 5)) -> list[Estimate]:
        """The city at later times. The tracker does not change.

        Args:
            minutes: How long after the last observation. There is an estimate for each.
        """
        ahead = np.array(minutes, float, ndmin=1)
        if not ((ahead >= 0) & (ahead < np.inf)).all():
            raise InputError("A forecast is for zero or more minutes ahead.")
        random = np.random.default_rng([self._seed, 3])
        ensemble = self.ensemble
        drawn = [self.detector.draw(random) for _ in self._member_incidents]
        if any(len(windows.link) for windows in drawn + self._member_incidents):
            ensemble = Ensemble(
                [self._simulate_member(number, windows) for number, windows in enumerate(drawn)]
            )
        return [
            self._from_ensemble(ensemble, drawn, self.time + 60 * each, self._counts * np.nan)
            for each in ahead
        ]

    def _simulate_member(self, number: int, incidents: LinkWindows) -> Day:
        seed = int(np.random.default_rng([self._seed, 4, number]).integers(2**62))
        return Simulation(self.scenario.with_incidents(incidents), seed=seed, jitter=self._jitter).finish()

    def _from_ensemble(
        self, ensemble: Ensemble, drawn: list[LinkWindows], time: float, counts: Floats
    ) -> Estimate:
        """The estimate from members that were simulated with the incidents `drawn`, updated by `counts`."""
        occupancy = ensemble.occupancy(time)
        members = len(ensemble)
        links = len(counts)
        # The variance of few members is pulled towards a Poisson law's, and their mean is itself uncertain.
        dispersion = ((members + 1) * occupancy.vehicles_variance + 3) / (members * occupancy.vehicles + 3)
        unseen, variance = unseen_given(occupancy.vehicles, dispersion, counts, self.share)
        known = self.scenario.capacity_factors
        loss = np.zeros((3, links))
        affected = np.unique(np.concatenate([each.link for each in (known, *drawn)]))
        if len(affected):
            left = factors_at(known, links, time)[affected] * [
                factors_at(w, links, time)[affected] for w in drawn
            ]
            loss[0, affected] = 1 - left.mean(axis=0)
            loss[1:, affected] = np.quantile(1 - left, LEVELS, axis=0)
        headway = _discharge_headway(self.detector.filter.headway, 1 - loss[0], occupancy.queued)
        return Estimate(
            network=self.scenario.network,
            time=time,
            probes=counts,
            unseen=unseen,
            unseen_variance=variance,
            delay=occupancy.queued * headway,
            delay_variance=occupancy.queued_variance * headway**2,
            capacity_loss=loss,
        )


def _discharge_headway(headway: Floats, factor: Floats, queued: Floats) -> Floats:
    """The seconds that each queued car takes to leave, given that a loss of capacity does not last."""
    return np.minimum(headway / factor, headway + MEAN_DURATION / np.maximum(queued, 1))


def _moments(posterior: Posterior, values: np.ndarray) -> tuple[Floats, Floats]:
    """By link, the mean and variance of a value that each particle has."""
    mean = posterior.mean(values)
    return mean, posterior.mean((values - mean[:, None]) ** 2)


def checked_counts(network: Network, last: float, time: float, counts: Counts) -> Floats:
    """Check an observation, and return every link's count; NaN where there is none.

    Args:
        network: Whose links were counted.
        last: The time of the observation before.
        time: The time of this one.
        counts: As the user gave them.
    """
    if not (last < time <= LATEST and time >= 0):
        raise InputError(f"Observations go forward in time, from 0 to {LATEST} s; {time:g} cannot come next.")
    if hasattr(counts, "items"):
        given = counts
        counts = np.full(len(network.link_ids), np.nan)
        for link, count in given.items():
            if str(link) not in network.link_index:
                raise InputError(f"At time {time:g}, link {link!r} is not in the network.")
            counts[network.link_index[str(link)]] = count
    values = np.array(counts, float)
    if values.shape != network.link_ids.shape:
        raise InputError(f"Give counts by link id, or one for each of the {len(network.link_ids):,} links.")
    bad = np.flatnonzero((values < 0) | (values > MOST_PROBES) | (values > np.floor(values)))
    if len(bad):
        raise InputError(
            f"At time {time:g}, link {network.link_ids[bad[0]]} has {values[bad[0]]:g}, not a count."
        )
    return values
