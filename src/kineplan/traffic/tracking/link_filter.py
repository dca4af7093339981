"""The particle filter of `kinetics` on some links: two blocks for each, one normal and one reduced."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kineplan.traffic.basics import Records
from kineplan.traffic.scenario import Floats, LinkWindows, Offsets
from kineplan.traffic.tracking import link_model
from kineplan.traffic.tracking.link_model import MEAN_DURATION, STEP
from kineplan.traffic.tracking.particles import FELT, NORMAL, PARTICLE, REDUCED, UNFELT
from kineplan.traffic.tracking.twins import Twins

LONGEST_STEP, BLUR, WAIT_BLUR = 300.0, 90.0, 600.0
LEAST_LOAD = 0.15
JAM = 240.0
"""A usual wait of so many seconds halves the evidence. In a jam, the model of one link errs by minutes."""
STRAY_INFLOW = 1 / 3600
"""Cars a second that no plan sends."""
_OPAQUE = np.dtype((np.bytes_, PARTICLE.itemsize))  # NumPy copies these eight times as fast as records.


class Beliefs(NamedTuple):
    """What is believed of some links."""

    links: Offsets
    reduced: Floats
    """The probability that each link's capacity is reduced."""
    cells: np.ndarray
    """Equally weighted particles × links × populations."""

    @property
    def particles(self) -> Records:
        return self.cells.view(PARTICLE)

    @property
    def weights(self) -> Floats:
        """Of `particles`. Each link's add up to 1."""
        each = np.stack([1 - self.reduced, self.reduced], axis=1) / len(self.cells)
        return np.broadcast_to(each, self.cells.shape)

    def mean(self, values: np.ndarray) -> Floats:
        """By link, the mean of a value that each particle has."""
        return np.einsum("kls,kls->l", self.weights, values)

    @property
    def struck(self) -> Floats:
        """The probability that each link has had an incident that held someone up."""
        return self.mean(self.particles["incident"] != UNFELT)

    @property
    def suffering(self) -> Floats:
        """The probability that such an incident, or its queue, is still there."""
        return self.mean(self.particles["incident"] == FELT)

    def only(self, chosen: np.ndarray) -> "Beliefs":
        return Beliefs(self.links[chosen], self.reduced[chosen], self.cells[:, chosen].copy())

    def joined(self, other: "Beliefs") -> "Beliefs":
        links, reduced = np.append(self.links, other.links), np.append(self.reduced, other.reduced)
        return Beliefs(links, reduced, np.concatenate([self.cells, other.cells], axis=1))


def no_beliefs(particles: int) -> Beliefs:
    return Beliefs(np.empty(0, np.int64), np.empty(0), np.empty((particles, 0, 2), _OPAQUE))


class LinkFilter:
    """Updates beliefs. `hazard` is each link's chance of an incident in a second.

    `twins` give the inflows, averaged over `blur` seconds. They may change with plans and incidents; the
    days that they begin with go on to tell how long waits usually are.
    """

    def __init__(self, twins: Twins, share: float, hazard: Floats, random: np.random.Generator) -> None:
        self.twins, self.blur, self.share, self.hazard, self._random = twins, BLUR, share, hazard, random
        self._usual = twins.first_days()
        scenario = twins.scenario
        self.headway = 3600 / np.maximum(scenario.network.capacity * scenario.settings.flow_factor, 1e-3)
        self._drive = scenario.network.drive_seconds + 1.0
        self._known = scenario.capacity_factors

    def first(self, links: Offsets, time: float, counts: Floats, particles: int) -> Beliefs:
        """Beliefs with nothing to go on but the twins and one count."""
        vehicles, random = self.twins.flows(links, time, self.blur)["vehicles"], self._random
        shape = particles, len(links)
        probes = np.where(counts >= 0, counts, random.poisson(self.share * vehicles, shape))
        state = np.zeros(shape, PARTICLE)
        state["vehicles"] = state["cars"][..., 0] = probes + random.poisson(
            (1 - self.share) * vehicles, shape
        )
        state["probes"][..., 0], state["cohorts"], state["factor"] = probes, state["vehicles"] > 0, 1
        state["others"][..., 0] = (1 - self.share) * vehicles
        state["earliest"][..., 0], state["latest"][..., 0] = time, time + self._drive[links]
        return Beliefs(links, np.zeros(len(links)), np.repeat(state.view(_OPAQUE)[..., None], 2, axis=2))

    def run(self, beliefs: Beliefs, start: float, times: Sequence[float], counts: Floats) -> Beliefs:
        """Take beliefs about `start` through `times`, with a row of the links' `counts` for each."""
        from kineplan.kinetics import ParticleFilter

        self._links, self._reduced, shape = beliefs.links, beliefs.reduced, beliefs.cells.shape
        tracker = ParticleFilter(
            self,
            self._weigh,
            initial=beliefs.cells.reshape(shape[0], -1),
            blocks=np.arange(2 * shape[1]),
            start=start,
            resample_below=1.0,
            seed=self._random,
        )
        for (before, time), seen in zip(pairwise([start, *times]), counts, strict=True):
            self._counts = np.full(shape[1], np.nan)
            for between in np.arange(before + LONGEST_STEP, time - 1, LONGEST_STEP):
                tracker.step(between)
            self._counts = seen
            tracker.step(time, seen)
        tracker.cloud.resample(self._random)
        return Beliefs(self._links, self._reduced, tracker.cloud.states.reshape(shape))

    def advance(self, states: np.ndarray, start: float, end: float, rng: np.random.Generator) -> np.ndarray:
        """The filter's `Propagator`."""
        links, steps = self._links, np.empty(len(self._links), STEP)
        flow = self.twins.flows(links, (start + end) / 2, max(self.blur, (end - start) / 3))
        steps["count"], steps["inflow"] = self._counts, (inflow := flow["inflow"] + STRAY_INFLOW)
        steps["drive"] = np.where(flow["starting"] > inflow / 2, 1, self._drive[links])
        steps["headway"] = self.headway[links] / factors_at(self._known, len(self.headway), start)[links]
        steps["onward"] = (flow["onward"] + 1e-9) / (flow["inflow"] + 1e-9)
        steps["blocked"] = flow["blocked"] / (flow["outflow"] + STRAY_INFLOW)
        # Random arrivals would queue more than cars do that the links before have spaced out. So only as many
        # compete for tokens as gives about the usual wait.
        usual = self.usual_wait(links, start)
        wait, self._trust = np.maximum(self._wait(links, flow), usual), 1 / (1 + (usual / JAM) ** 2)
        load = LEAST_LOAD + wait / steps["headway"]
        steps["rivals"] = np.minimum(steps["onward"], load / (inflow * steps["headway"]))
        begins = (1 - self._reduced) * -np.expm1(self.hazard[links] * (start - end))
        ends = self._reduced * -np.expm1((start - end) / MEAN_DURATION)
        self._reduced = self._reduced + begins - ends
        steps["switched"][:, NORMAL] = ends / (1 - self._reduced)
        steps["switched"][:, REDUCED] = begins / self._reduced
        states = np.ascontiguousarray(states)
        particles = states.view(PARTICLE).reshape(len(states), -1, 2)
        link_model.advance(
            particles, steps, np.empty(1, PARTICLE), self.share, start, end, int(rng.integers(2**32))
        )
        return states

    def usual_wait(self, links: Offsets, time: float) -> Floats:
        """The seconds that a car loses on `links` in the while up to `time`, on days without incidents."""
        return self._wait(links, self._usual.flows(links, time - WAIT_BLUR, WAIT_BLUR))

    def _wait(self, links: Offsets, flow: Records) -> Floats:
        """By Little's law."""
        passing = np.maximum(flow["inflow"], flow["outflow"])
        queued = flow["vehicles"] - (passing - flow["starting"]) * self._drive[links]
        return np.maximum(0, queued) / (passing + STRAY_INFLOW)

    def _weigh(self, states: np.ndarray, counts: Floats, time: float) -> Floats:
        """Each particle's log-likelihood. The populations' means of it update the odds between them.

        A loss of capacity that holds nobody up predicts what the normal state does. Such particles together
        get the normal population's mean, or else sampling noise would pass for evidence.
        """
        particles = states.view(PARTICLE).reshape(len(states), -1, 2)
        fit = particles["fit"].astype(float)
        fit = np.exp(np.maximum(fit - fit.max(axis=(0, 2), keepdims=True), -30))
        normal, reduced, idle = (
            fit[..., NORMAL].mean(axis=0),
            fit[..., REDUCED],
            particles["held"][..., REDUCED] == 0,
        )
        reduced *= np.where(idle, normal * idle.sum(axis=0) / (1e-300 + (reduced * idle).sum(axis=0)), 1)
        odds = self._reduced * (reduced.mean(axis=0) / normal) ** self._trust
        self._reduced = odds / (odds + 1 - self._reduced)
        return np.log(fit).reshape(states.shape)


def factors_at(windows: LinkWindows, links: int, time: float) -> Floats:
    """The share of each link's capacity that `windows` leave at `time`, kept above zero."""
    factors, now = np.ones(links), (windows.start <= time) & (time < windows.end)
    np.multiply.at(factors, windows.link[now], np.maximum(windows.value[now], 1e-3))
    return factors
