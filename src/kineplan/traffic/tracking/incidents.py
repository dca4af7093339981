"""What the filter believes of some links: their incidents, their capacities and their cars."""

from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Offsets
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.tracking.link_model import (
    BORN,
    CHANCE,
    END,
    FACTOR_EDGES,
    FELT,
    HAD,
    KEPT,
    LOST,
    MEAN_DURATION,
    OWN,
    START,
    START_SQUARED,
    STATES,
    UNSEEN,
    UNSEEN_SQUARED,
)

LEVEL = (np.indices(STATES[:3])[2] * (np.indices(STATES[:3])[1] == OWN)).ravel()
"""By state, the level of the link's own capacity."""


class Detections(NamedTuple):
    """The incidents that have been found. The arrays have an entry for each."""

    windows: LinkWindows
    """The mean start, end and capacity factor. None ends later than the last observation."""
    probability: Floats
    """That the incident has happened."""
    ongoing: Floats
    """The probability that it has happened and still goes on."""


class Posterior(NamedTuple):
    """Some links, each with its array of `link_model.STATES`."""

    links: Offsets = np.empty(0, np.int64)
    states: Floats = np.empty((0, *STATES))

    def by_state(self, quantity: int) -> Floats:
        """A quantity by link and state."""
        return self.states[..., quantity].reshape(len(self.links), len(LEVEL))

    def mean(self, quantity: int) -> Floats:
        """By link, the mean of a quantity over the states."""
        return np.einsum("ls,ls->l", self.by_state(CHANCE), self.by_state(quantity))

    @property
    def by_level(self) -> Floats:
        """By link, the probability of each level of capacity."""
        return self.by_state(CHANCE) @ (LEVEL[:, None] == np.unique(LEVEL))

    @property
    def had_incident(self) -> Floats:
        """The probability that each link has had an incident that held someone up."""
        return self.mean(FELT)

    @property
    def ongoing(self) -> Floats:
        """The probability that each link has such an incident now."""
        return (self.by_state(CHANCE) * self.by_state(FELT)) @ (LEVEL > 0)

    def only(self, chosen: np.ndarray) -> "Posterior":
        """A copy for the links that are `chosen`."""
        return Posterior(self.links[chosen], self.states[chosen])

    def joined(self, other: "Posterior") -> "Posterior":
        """These links, followed by those of `other`."""
        return Posterior(np.append(self.links, other.links), np.concatenate([self.states, other.states]))

    def uncounted(self, last_counts: Floats, counted_now: np.ndarray) -> tuple[Floats, Floats]:
        """By link and state, the mean and variance of the cars that have not just been counted."""
        unseen = self.by_state(UNSEEN)
        probes = last_counts[:, None] * self.by_state(KEPT) + self.by_state(BORN)
        probes[counted_now] = 0
        variance = (self.by_state(UNSEEN_SQUARED) - unseen**2).clip(0)
        return unseen + probes, variance + probes

    def detections(self) -> Detections:
        start, end, lost = (self.mean(quantity) / self.mean(HAD) for quantity in (START, END, LOST))
        windows = LinkWindows(self.links.astype(np.int32), start, end, _mean_factor(lost, end - start))
        return Detections(windows, self.had_incident, self.ongoing)

    def draw(self, random: np.random.Generator) -> LinkWindows:
        """One possible set of incidents, with the ends of those that go on."""
        count = len(self.links)
        states = self.states.reshape(count, len(LEVEL), STATES[-1])
        drawn = (states[..., CHANCE].cumsum(axis=1)[:, :-1] < random.random((count, 1))).sum(axis=1)
        state = states[np.arange(count), drawn]
        happened = random.random(count) < state[:, HAD]
        links = self.links[happened].astype(np.int32)
        level = LEVEL[drawn[happened]]
        quantities = state[happened][:, [START, START_SQUARED, END, LOST]] / state[happened][:, [HAD]]
        start, squared, end, lost = quantities.T
        factor_so_far = _mean_factor(lost, end - start)
        start = np.minimum(end, random.normal(start, np.sqrt((squared - start**2).clip(0))))
        # An incident that goes on has a second window, for its future.
        ongoing = level > 0
        now = end[ongoing]
        factor = random.uniform(FACTOR_EDGES[level[ongoing] + 1], FACTOR_EDGES[level[ongoing]])
        return LinkWindows(
            link=np.append(links, links[ongoing]),
            start=np.append(start, now),
            end=np.append(end, now + random.exponential(MEAN_DURATION, len(now))),
            value=np.append(factor_so_far, factor),
        )


def _mean_factor(lost: Floats, seconds: Floats) -> Floats:
    """The share of capacity that was left, if `lost` seconds of it were lost in so many `seconds`."""
    return np.clip(1 - lost / np.maximum(1, seconds), 0, 1)


def factors_at(windows: LinkWindows, links: int, time: float) -> Floats:
    """The share of each link's capacity that `windows` leave at `time`, kept above zero.

    Args:
        windows: Losses of capacity.
        links: How many links the network has.
        time: In seconds.
    """
    factors = np.ones(links)
    now = (windows.start <= time) & (time < windows.end)
    np.multiply.at(factors, windows.link[now], np.maximum(windows.value[now], 1e-3))
    return factors
