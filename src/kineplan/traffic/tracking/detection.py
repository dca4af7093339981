"""Incident detection: which links the particle filter runs on, and the incidents that it has found.

On nearly every link, nearly always, the probes are as planned and there is nothing to infer. So detection has
two stages:

1. A cheap test runs on every link. It is Page's cumulative sum (CUSUM) of the log-likelihood ratio for more
   probes than the ensemble of simulated days expects. When the sum is high enough, the link raises an alert.
2. The particle filter starts on that link, catches up on its last hour of counts, and then keeps step.

A link leaves the filter once its alerts have stopped and no queue is likely. If it probably had an incident,
its last posterior is kept.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Offsets
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.tracking.ensemble import Ensemble
from kineplan.traffic.tracking.link_filter import JAM_WAIT, LinkFilter, Posterior, empty_posterior
from kineplan.traffic.tracking.link_model import MEAN_DURATION
from kineplan.traffic.tracking.particles import NO_DELAY_YET

INCIDENTS_PER_HOUR = 1.0
"""The prior rate in the whole network. It is shared among the links by volume."""
FULL_RATE_TRIPS = 9000
"""A city with fewer car trips a day, at full scale, has fewer incidents in proportion."""
MOST_HAZARD = 0.04 / MEAN_DURATION
"""With no evidence, no link is reduced with a probability of more than 4%."""
ALERT_LOG_ODDS = -5.2
"""The rough log-odds of an incident at which a link raises an alert."""
MOST_FILTERED = 256
"""The most links that are filtered at a time."""
HISTORY_SECONDS = 3600.0
"""How far back the filter catches up when it starts on a link."""
HISTORY_STEP = 30.0
"""Past counts are kept at this resolution, in seconds."""
HOLD_SECONDS = 180.0
"""A link is filtered for at least so long after its last alert."""
NEGLIGIBLE = 0.005
"""After that, it is dropped once the probability of a queue from an incident is below this."""
LEAST_DRAWN = 0.2
"""An incident that is less probable than this is never given to a simulated day."""


class Detections(NamedTuple):
    """The incidents that have been found. The arrays have an entry for each."""

    windows: LinkWindows
    """The mean start, end and capacity factor. None ends later than the last count."""
    probability: Floats
    """That the incident has happened."""
    ongoing: Floats
    """The probability that it has happened and still goes on."""


class IncidentDetector:
    """Takes counts in order of time, and finds incidents in them.

    `posterior` is of the links that are being filtered, and `past` of those whose incident is over.

    Args:
        ensemble: Simulated days, which say what counts to expect.
        share: The share of vehicles that are probes.
        particles: How many the filter has in each of a link's two populations.
        random: The source of the filter's random draws.
    """

    def __init__(self, ensemble: Ensemble, share: float, particles: int, random: np.random.Generator):
        links = len(ensemble.scenario.network.link_ids)
        car_legs = np.count_nonzero(ensemble.legs.driven)
        trips = (1 + car_legs) / ensemble.scenario.settings.flow_factor
        volume = np.bincount(ensemble.legs.route_links, minlength=links) + 1
        hazard_by_volume = min(1, trips / FULL_RATE_TRIPS) * INCIDENTS_PER_HOUR / 3600 * volume / volume.sum()
        hazard = np.minimum(hazard_by_volume, MOST_HAZARD)
        self.filter = LinkFilter(ensemble, share, hazard, random)
        self.posterior = empty_posterior(particles)
        self.past = empty_posterior(particles)
        self.time = -np.inf
        self._particles = particles
        self._prior_log_odds = np.log(hazard * HISTORY_SECONDS / 2)
        self._cusum = np.zeros(links)
        self._last_alert = np.full(links, -np.inf)
        self._last_cleared = np.full(links, -np.inf)
        self._history: deque[tuple[float, np.ndarray]] = deque()

    def observe(self, time: float, counts: Floats) -> None:
        """Take one set of counts.

        Args:
            time: In seconds. It must be later than the last.
            counts: The probes on every link; NaN where unknown.
        """
        self._remember(time, counts)
        if len(self.posterior.links):
            self.posterior = self.filter.run(
                self.posterior, self.time, [time], counts[None, self.posterior.links]
            )
        alerts = self._alerts(time, counts)
        self.time = time
        self._last_alert[alerts] = time
        self._retire()
        new = alerts[~np.isin(alerts, self.posterior.links)][: MOST_FILTERED - len(self.posterior.links)]
        # The counts of an incident that is over must not be filtered again.
        since = np.maximum(self._last_cleared[new], time - HISTORY_SECONDS)
        for start in np.unique(since):
            self.posterior = self.posterior.joined(self._catch_up(new[since == start], start))

    def _remember(self, time: float, counts: Floats) -> None:
        """Keep the last hour's counts. Those of a fast feed are merged into a row for each `HISTORY_STEP`."""
        if self._history and self._history[-1][0] // HISTORY_STEP == time // HISTORY_STEP:
            counts = np.where(np.isnan(counts), self._history.pop()[1], counts)
        self._history.append((time, counts.astype(np.float32)))
        while self._history[0][0] < time - HISTORY_SECONDS:
            self._history.popleft()

    def _alerts(self, time: float, counts: Floats) -> Offsets:
        """Update the cumulative sums. Return the links that raise an alert, the most suspect first."""
        self._cusum[counts == 0] = 0
        links = np.flatnonzero(counts > 0)
        flows = self.filter.ensemble.flows(links, time, max(self.filter.smoothing, 300))
        expected = self.filter.share * flows["vehicles"] + 0.03
        # The test is between Poisson counts with the means `expected` and `expected + excess`.
        excess = np.maximum(1, expected / 2)
        cusum = self._cusum[links] + counts[links] * np.log1p(excess / expected) - excess
        self._cusum[links] = np.maximum(0, cusum)
        # The sum is halved, as one probe is counted many times.
        log_odds = self._cusum[links] / 2 + self._prior_log_odds[links]
        suspect = log_odds > ALERT_LOG_ODDS
        links = links[suspect]
        # Where the plans themselves cause a jam, an alert needs more evidence.
        log_odds = log_odds[suspect] - np.minimum(3, self.filter.usual_wait(links, time) // JAM_WAIT)
        alerts = (log_odds > ALERT_LOG_ODDS).sum()
        return links[np.argsort(-log_odds, kind="stable")[:alerts]]

    def _catch_up(self, links: Offsets, since: float) -> Posterior:
        """Filter the counts from `since` on. The older they are, the more of them are skipped."""
        chosen = [self._history[-1]]
        for time, counts in reversed(self._history):
            if since <= time < chosen[-1][0] - (self.time - time) / 8:
                chosen.append((time, counts))
        times = [time for time, _ in reversed(chosen)]
        seen = np.array([counts[links] for _, counts in reversed(chosen)], float)
        # A link that was not counted before may have filled up unseen.
        if times[0] > since + HISTORY_SECONDS / 4:
            times = [max(since, times[0] - HISTORY_SECONDS), *times]
            seen = np.vstack([seen[0] * np.nan, seen])
        posterior = self.filter.prior(links, times[0], seen[0], self._particles)
        return self.filter.run(posterior, times[0], times[1:], seen[1:])

    def _retire(self) -> None:
        """Stop filtering the links that have no recent alert and no likely queue."""
        posterior = self.posterior
        quiet = self._last_alert[posterior.links] < self.time - HOLD_SECONDS
        if quiet.any():
            quiet &= posterior.still_delaying < NEGLIGIBLE
        if quiet.any():
            over = quiet & (posterior.had_incident > 0.5)
            self._last_cleared[posterior.links[over]] = self.time
            self.past = self.past.joined(posterior.only(over))
            self.posterior = posterior.only(~quiet)

    def draw(self, random: np.random.Generator) -> LinkWindows:
        """One possible set of the day's incidents so far, with the ends of those that go on.

        A simulated day has no more cars than the plans do. To give it the particle's queue, a surplus of cars
        counts as capacity that was lost.

        Args:
            random: The source of the draw.
        """
        posterior = self._at_least(LEAST_DRAWN)
        count = len(posterior.links)
        population = (random.random(count) < posterior.reduced).astype(int)
        particle = random.integers(self._particles, size=count)
        drawn = posterior.particles[particle, range(count), population]
        happened = drawn["incident"] != NO_DELAY_YET
        links = posterior.links[happened].astype(np.int32)
        drawn = drawn[happened]
        start = drawn["start"].astype(float)
        end = drawn["end"].astype(float)
        factor_so_far = _mean_factor(drawn["lost"] + drawn["surplus"], end - start)
        future_end = end + random.exponential(MEAN_DURATION, len(end))
        # An incident that goes on has a second window, for its future.
        ongoing = drawn["factor"] < 1
        return LinkWindows(
            link=np.append(links, links[ongoing]),
            start=np.append(start, end[ongoing]),
            end=np.append(end, future_end[ongoing]),
            value=np.append(factor_so_far, drawn["factor"][ongoing]),
        )

    def incidents(self, least: float) -> Detections:
        """The incidents whose probability is at `least` so high."""
        posterior = self._at_least(least)
        particles = posterior.particles
        chance = posterior.had_incident
        delayed = particles["incident"] != NO_DELAY_YET
        start = posterior.mean(particles["start"] * delayed) / chance
        end = posterior.mean(particles["end"] * delayed) / chance
        lost = posterior.mean(particles["lost"] * delayed) / chance
        factor = _mean_factor(lost, end - start)
        return Detections(
            windows=LinkWindows(posterior.links.astype(np.int32), start, end, factor),
            probability=chance,
            ongoing=posterior.mean(delayed & (particles["factor"] < 1)),
        )

    def _at_least(self, chance: float) -> Posterior:
        """The links that have had an incident with at least this probability."""
        posterior = self.past._replace(reduced=0 * self.past.reduced).joined(self.posterior)
        return posterior.only(posterior.had_incident >= chance)


def _mean_factor(lost: Floats, seconds: Floats) -> Floats:
    """The share of capacity that was left, if `lost` seconds of it were lost in so many `seconds`."""
    return np.clip(1 - lost / np.maximum(1, seconds), 0, 1)
