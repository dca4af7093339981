"""The tracker: takes probe counts one time after another, and estimates and forecasts the city."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic.day import Day
from kineplan.traffic.scenario import Floats, LinkWindows, Network, Scenario
from kineplan.traffic.simulation import Simulation
from kineplan.traffic.sources import load
from kineplan.traffic.tracking.estimates import LEVELS, Estimate, unseen_given
from kineplan.traffic.tracking.link_filter import Beliefs, factors_at
from kineplan.traffic.tracking.link_model import MEAN_DURATION
from kineplan.traffic.tracking.probes import LATEST, MOST_PROBES, check_share
from kineplan.traffic.tracking.twins import Twins
from kineplan.traffic.tracking.watch import Watch

Counts = Mapping[str, float] | ArrayLike
PARTICLES = 384
TWIN_PASSAGES, FEWEST_TWINS, MOST_TWINS = 10_000_000, 8, 40
RENEWAL = 900.0
"""While an incident has news, every twin is simulated anew within so many seconds."""


class Tracker:
    """Follows a day on which people keep to the scenario's plans, within `jitter` minutes (s.d.).

    tracker = Tracker(scenario, probe_share=0.1)
    tracker.observe(8 * 3600, {"15": 12, "20": 7})
    tracker.estimate().table
    """

    def __init__(
        self, scenario: Scenario | StrPath, probe_share: float, *, jitter: float = 5.0, seed: int = 0
    ) -> None:
        self.scenario, self.share = load(scenario), check_share(probe_share)
        self._jitter, self._seed, self._random = jitter, seed, np.random.default_rng([seed, 2])
        count = np.clip(TWIN_PASSAGES // (1 + len(self.scenario.plans.route_links)), FEWEST_TWINS, MOST_TWINS)
        self._drawn = [LinkWindows()] * count
        self.twins = Twins([self._twin(number, windows) for number, windows in enumerate(self._drawn)])
        self.watch = Watch(self.twins, self.share, PARTICLES, self._random)
        self._counts = np.full(len(self.scenario.network.link_ids), np.nan)
        self._outdated, self._renewed, self._allowance = 0, 0, 0.0

    @property
    def time(self) -> float:
        """Of the last observation; 0 before the first."""
        return max(0.0, self.watch.time)

    def observe(self, time: float, counts: Counts) -> None:
        """Take the probes on links at `time`, in seconds, which must be later than the last.

        `counts` maps link ids to counts, or has one for each link. A link left out or NaN was not observed.
        """
        counts = checked_counts(self.scenario.network, self.watch.time, time, counts)
        self._allowance += len(self.twins) * min(1, (time - self.time) / RENEWAL)
        self.watch.observe(float(time), counts)
        self._counts, beliefs = counts, self.watch.beliefs
        if ((beliefs.suffering > 0.2) & (counts[beliefs.links] > 0)).any():
            self._outdated = len(self.twins)
        for _ in range(min(self._outdated, int(self._allowance))):
            number = self._renewed % len(self.twins)
            self._drawn[number] = self.watch.draw(self._random)
            self.twins[number] = self._twin(number, self._drawn[number])
            self._outdated, self._renewed = self._outdated - 1, self._renewed + 1
        self._allowance %= 1

    def estimate(self) -> Estimate:
        """The city at the time of the last observation."""
        estimate = self._from_twins(self.twins, self._drawn, self.time, self._counts)
        beliefs = self.watch.beliefs
        beliefs = beliefs.only((beliefs.struck > 0.1) | (estimate.capacity_loss[0, beliefs.links] > 0))
        links, particles = beliefs.links, beliefs.particles
        known = factors_at(self.scenario.capacity_factors, len(self._counts), self.time)[links]
        unseen = particles["vehicles"] - np.nan_to_num(self._counts[links])[:, None]
        factor = particles["factor"] * known[:, None]
        delay = particles["queued"] * _stretched(
            self.watch.filter.headway[links, None], factor, particles["queued"]
        )
        estimate.unseen[links], estimate.unseen_variance[links] = _moments(beliefs, unseen)
        estimate.delay[links], estimate.delay_variance[links] = _moments(beliefs, delay)
        for place, link in enumerate(links):
            loss, weights = 1 - factor[:, place].ravel(), beliefs.weights[:, place].ravel()
            interval = np.quantile(loss, LEVELS, weights=weights, method="inverted_cdf")
            estimate.capacity_loss[:, link] = loss @ weights, *interval
        return estimate

    def forecast(self, minutes: ArrayLike = range(5, 65, 5)) -> list[Estimate]:
        """The city so many minutes after the last observation. The tracker does not change."""
        ahead = np.array(minutes, float, ndmin=1)
        if not ((ahead >= 0) & (ahead < np.inf)).all():
            raise InputError("A forecast is for zero or more minutes ahead.")
        random = np.random.default_rng([self._seed, 3])
        twins, drawn = self.twins, [self.watch.draw(random) for _ in self._drawn]
        if any(len(windows.link) for windows in drawn + self._drawn):
            twins = Twins([self._twin(number, windows) for number, windows in enumerate(drawn)])
        return [
            self._from_twins(twins, drawn, self.time + 60 * each, self._counts * np.nan) for each in ahead
        ]

    def _twin(self, number: int, incidents: LinkWindows) -> Day:
        seed = int(np.random.default_rng([self._seed, 4, number]).integers(2**62))
        return Simulation(with_incidents(self.scenario, incidents), seed=seed, jitter=self._jitter).finish()

    def _from_twins(self, twins: Twins, drawn: list[LinkWindows], time: float, counts: Floats) -> Estimate:
        census, days, links = twins.census(time), len(twins), len(counts)
        # The variance of few days is pulled towards a Poisson law's, and their mean is itself uncertain.
        spread = ((days + 1) * census.vehicles_variance + 3) / (days * census.vehicles + 3)
        unseen, variance = unseen_given(census.vehicles, spread, counts, self.share)
        known, loss = self.scenario.capacity_factors, np.zeros((3, links))
        hit = np.unique(np.concatenate([each.link for each in (known, *drawn)]))
        if len(hit):
            left = factors_at(known, links, time)[hit] * [factors_at(w, links, time)[hit] for w in drawn]
            loss[:, hit] = 1 - left.mean(axis=0), *np.quantile(1 - left, LEVELS, axis=0)
        each = _stretched(self.watch.filter.headway, 1 - loss[0], census.queued)
        delay = census.queued * each, census.queued_variance * each**2
        return Estimate(self.scenario.network, time, counts, unseen, variance, *delay, loss)


def _stretched(headway: Floats, factor: Floats, queued: Floats) -> Floats:
    """The seconds that each queued car takes to leave, given that a loss of capacity does not last."""
    return np.minimum(headway / factor, headway + MEAN_DURATION / np.maximum(queued, 1))


def _moments(beliefs: Beliefs, values: np.ndarray) -> tuple[Floats, Floats]:
    mean = beliefs.mean(values)
    return mean, beliefs.mean((values - mean[:, None]) ** 2)


def with_incidents(scenario: Scenario, incidents: LinkWindows) -> Scenario:
    """`scenario` with more losses of capacity."""
    if not len(incidents.link):
        return scenario
    return replace(scenario, capacity_factors=scenario.capacity_factors.joined(incidents))


def checked_counts(network: Network, last: float, time: float, counts: Counts) -> Floats:
    """Every link's count, of an observation at `time` that follows one at `last`."""
    if not (last < time <= LATEST and time >= 0):
        raise InputError(f"Observations go forward in time, from 0 to {LATEST} s; {time:g} cannot come next.")
    if hasattr(counts, "items"):
        given, counts = counts, np.full(len(network.link_ids), np.nan)
        for link, count in given.items():
            if str(link) not in network.link_index:
                raise InputError(f"At time {time:g}, link {link!r} is not in the network.")
            counts[network.link_index[str(link)]] = count
    values = np.array(counts, float)
    if values.shape != network.link_ids.shape:
        raise InputError(f"Give counts by link id, or one for each of the {len(network.link_ids):,} links.")
    if len(bad := np.flatnonzero((values < 0) | (values > MOST_PROBES) | (values > np.floor(values)))):
        raise InputError(
            f"At time {time:g}, link {network.link_ids[bad[0]]} has {values[bad[0]]:g}, not a count."
        )
    return values
