"""Which links the filter watches, and the incidents that it has found.

On nearly every link, nearly always, the probes are as planned and there is nothing to infer. A running sum of
their surprise picks out the others. The filter then catches up on the last hour of their counts.
"""

from collections import deque

import numpy as np

from kineplan.traffic.scenario import Floats, LinkWindows, Offsets
from kineplan.traffic.tracking.link_filter import JAM, Beliefs, LinkFilter, no_beliefs
from kineplan.traffic.tracking.link_model import MEAN_DURATION
from kineplan.traffic.tracking.particles import UNFELT
from kineplan.traffic.tracking.twins import Twins

INCIDENTS_PER_HOUR, TOWN = 1.0, 9000
"""In the whole network, shared among the links by volume. Under so many car trips a day, in proportion."""
MOST_HAZARD = 0.04 / MEAN_DURATION
"""With no evidence, no link is reduced with a probability of more than 4%."""
ALERT = -5.2
"""The rough log-odds of an incident at which a link is watched."""
MOST_WATCHED = 256
MOMENT = 30.0
MEMORY, PATIENCE = 3600.0, 180.0
"""Seconds of counts to catch up on, and for which a link stays watched after it last gave cause."""


class Watch:
    """Takes counts in order of time. `beliefs` are of the watched links, and `past` of incidents now over."""

    def __init__(self, twins: Twins, share: float, particles: int, random: np.random.Generator):
        links = len(twins.scenario.network.link_ids)
        trips = (1 + np.count_nonzero(np.diff(twins.plans.route_first))) / twins.scenario.settings.flow_factor
        volume = np.bincount(twins.plans.route_links, minlength=links) + 1
        hazard = np.minimum(
            min(1, trips / TOWN) * INCIDENTS_PER_HOUR / 3600 * volume / volume.sum(), MOST_HAZARD
        )
        self.filter = LinkFilter(twins, share, hazard, random)
        self.beliefs = self.past = no_beliefs(particles)
        self.time, self._particles = -np.inf, particles
        self._prior, self._surprise = np.log(hazard * MEMORY / 2), np.zeros(links)
        self._alerted, self._settled = np.full((2, links), -np.inf)
        self._history: deque[tuple[float, np.ndarray]] = deque()

    def observe(self, time: float, counts: Floats) -> None:
        """Take every link's count at a later time; NaN is unknown."""
        self._remember(time, counts)
        if len(self.beliefs.links):
            self.beliefs = self.filter.run(self.beliefs, self.time, [time], counts[None, self.beliefs.links])
        alerts, self.time = self._alerts(time, counts), time
        self._alerted[alerts] = time
        self._retire()
        new = alerts[~np.isin(alerts, self.beliefs.links)][: MOST_WATCHED - len(self.beliefs.links)]
        for settled in np.unique(since := np.maximum(self._settled[new], time - MEMORY)):
            self.beliefs = self.beliefs.joined(self._catch_up(new[since == settled], settled))

    def _remember(self, time: float, counts: Floats) -> None:
        """Keep the last hour's counts. Those of a fast feed are merged into a row for each `MOMENT`."""
        if self._history and self._history[-1][0] // MOMENT == time // MOMENT:
            counts = np.where(np.isnan(counts), self._history.pop()[1], counts)
        self._history.append((time, counts.astype(np.float32)))
        while self._history[0][0] < time - MEMORY:
            self._history.popleft()

    def _alerts(self, time: float, counts: Floats) -> Offsets:
        """The links that give cause, the most suspect first. Page's test for more probes than expected."""
        self._surprise[counts == 0] = 0
        links, source = np.flatnonzero(counts > 0), self.filter
        usual = source.share * source.twins.flows(links, time, max(source.blur, 300))["vehicles"] + 0.03
        more = np.maximum(1, usual / 2)
        self._surprise[links] = np.maximum(
            0, self._surprise[links] + counts[links] * np.log1p(more / usual) - more
        )
        odds = self._surprise[links] / 2 + self._prior[links]  # Halved, as one probe is counted many times.
        links, odds = links[odds > ALERT], odds[odds > ALERT]
        odds -= np.minimum(3, source.usual_wait(links, time) // JAM)
        return links[np.argsort(-odds, kind="stable")[: (odds > ALERT).sum()]]

    def _catch_up(self, links: Offsets, since: float) -> Beliefs:
        """Filter the counts from `since` on. The older they are, the more of them are skipped."""
        chosen = [self._history[-1]]
        for time, counts in reversed(self._history):
            if since <= time < chosen[-1][0] - (self.time - time) / 8:
                chosen.append((time, counts))
        times = [time for time, _ in reversed(chosen)]
        seen = np.array([counts[links] for _, counts in reversed(chosen)], float)
        if times[0] > since + MEMORY / 4:  # The link was not seen before, and may have filled up unseen.
            times, seen = [max(since, times[0] - MEMORY), *times], np.vstack([seen[0] * np.nan, seen])
        beliefs = self.filter.first(links, times[0], seen[0], self._particles)
        return self.filter.run(beliefs, times[0], times[1:], seen[1:])

    def _retire(self) -> None:
        beliefs = self.beliefs
        calm = self._alerted[beliefs.links] < self.time - PATIENCE
        if calm.any():
            calm &= beliefs.suffering < 0.005
        if calm.any():
            over = calm & (beliefs.struck > 0.5)
            self._settled[beliefs.links[over]] = self.time
            self.past, self.beliefs = self.past.joined(beliefs.only(over)), beliefs.only(~calm)

    def draw(self, random: np.random.Generator) -> LinkWindows:
        """One possible set of the day's incidents so far, with the ends of those that go on.

        A twin has no more cars than the plans do. To give it the particle's queue, a surplus of cars counts
        as capacity that was lost.
        """
        beliefs = self._at_least(0.2)
        state = (random.random(len(beliefs.links)) < beliefs.reduced).astype(int)
        drawn = beliefs.particles[random.integers(self._particles, size=len(state)), range(len(state)), state]
        links, drawn = beliefs.links[drawn["incident"] != UNFELT], drawn[drawn["incident"] != UNFELT]
        start, end, on = drawn["start"].astype(float), drawn["end"].astype(float), drawn["factor"] < 1
        so_far = links.astype(np.int32), start, end, _factor(drawn["lost"] + drawn["surplus"], end - start)
        ahead = so_far[0], end, end + random.exponential(MEAN_DURATION, len(end)), drawn["factor"]
        return LinkWindows(*(np.append(past, future[on]) for past, future in zip(so_far, ahead, strict=True)))

    def incidents(self, least: float) -> tuple[LinkWindows, Floats, Floats]:
        """The means of the incidents that have at least this probability, each ending no later than now.

        With them come that probability, and the probability that each still goes on.
        """
        beliefs = self._at_least(least)
        particles, chance = beliefs.particles, beliefs.struck
        felt = particles["incident"] != UNFELT
        start, end, lost = (
            beliefs.mean(particles[name] * felt) / chance for name in ("start", "end", "lost")
        )
        factor = _factor(lost, end - start)
        return (
            LinkWindows(beliefs.links.astype(np.int32), start, end, factor),
            chance,
            beliefs.mean(felt & (particles["factor"] < 1)),
        )

    def _at_least(self, chance: float) -> Beliefs:
        """The links that have had an incident with at least this probability."""
        beliefs = self.past._replace(reduced=0 * self.past.reduced).joined(self.beliefs)
        return beliefs.only(beliefs.struck >= chance)


def _factor(lost: Floats, seconds: Floats) -> Floats:
    return np.clip(1 - lost / np.maximum(1, seconds), 0, 1)
