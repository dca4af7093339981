"""The particle filter that infers the capacity of some links from their probe counts.

Links are filtered independently. The posterior of a link is a mixture of two populations of particles, one
with normal capacity and one with reduced capacity, and a probability of the second. A step has three parts:

1. Predict. Probability moves between the two states as incidents begin and end, and `link_model` moves each
   particle, with the inflow that the ensemble of simulated days gives.
2. Weigh. The ratio of the two populations' mean likelihoods updates the odds of an incident.
3. Resample, within each population. So an incident keeps its particles however improbable it is.

The loop is that of `kinetics.ParticleFilter`, with a block for each population of each link.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Offsets, Records
from kineplan.traffic.model.links import link_parameters
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.tracking import link_model
from kineplan.traffic.tracking.ensemble import Ensemble
from kineplan.traffic.tracking.link_model import MEAN_DURATION, STEP
from kineplan.traffic.tracking.particles import DELAYING, NO_DELAY_YET, NORMAL, PARTICLE, REDUCED

LONGEST_STEP = 300.0
"""A longer gap between two counts is crossed in steps of so many seconds."""
FLOW_SMOOTHING = 90.0
"""The seconds (s.d.) over which the ensemble's flows are averaged."""
WAIT_SMOOTHING = 600.0
"""The seconds (s.d.) over which a link's usual wait is averaged."""
LEAST_LOAD = 0.15
"""The ratio of flow to capacity up to which all cars compete for the exit, even if none usually waits."""
JAM_WAIT = 240.0
"""A usual wait of so many seconds halves the evidence. In a jam, the model of one link errs by minutes."""
STRAY_INFLOW = 1 / 3600
"""Cars a second that no plan sends."""
_OPAQUE = np.dtype((np.bytes_, PARTICLE.itemsize))  # NumPy copies these eight times as fast as records.


class Posterior(NamedTuple):
    """What the counts so far imply for some links."""

    links: Offsets
    reduced: Floats
    """The probability that each link's capacity is reduced."""
    cells: np.ndarray
    """Equally weighted particles × links × populations, as raw bytes. `particles` has the fields."""

    @property
    def particles(self) -> Records:
        return self.cells.view(PARTICLE)

    @property
    def weights(self) -> Floats:
        """Of `particles`. Each link's add up to 1."""
        each = np.stack([1 - self.reduced, self.reduced], axis=1) / len(self.cells)
        return np.broadcast_to(each, self.cells.shape)

    def mean(self, values: np.ndarray) -> Floats:
        """By link, the mean of `values`, which has an entry for each particle."""
        return np.einsum("kls,kls->l", self.weights, values)

    @property
    def had_incident(self) -> Floats:
        """The probability that each link has had an incident that held someone up."""
        return self.mean(self.particles["incident"] != NO_DELAY_YET)

    @property
    def still_delaying(self) -> Floats:
        """The probability that such an incident, or its queue, is still there."""
        return self.mean(self.particles["incident"] == DELAYING)

    def only(self, chosen: np.ndarray) -> "Posterior":
        """A copy for the links that are `chosen`."""
        return Posterior(self.links[chosen], self.reduced[chosen], self.cells[:, chosen].copy())

    def joined(self, other: "Posterior") -> "Posterior":
        """These links, followed by those of `other`."""
        links = np.append(self.links, other.links)
        reduced = np.append(self.reduced, other.reduced)
        return Posterior(links, reduced, np.concatenate([self.cells, other.cells], axis=1))


def empty_posterior(particles: int) -> Posterior:
    """The posterior of no link, with so many `particles` in each population."""
    return Posterior(np.empty(0, np.int64), np.empty(0), np.empty((particles, 0, 2), _OPAQUE))


class LinkFilter:
    """Updates the posterior of links with their counts.

    Args:
        ensemble: It gives the inflows. It may change later, with plans and incidents; the members that it
            begins with go on to tell how long waits usually are.
        share: The share of vehicles that are probes.
        hazard: Each link's chance that an incident begins, in a second.
        random: The source of all random draws.
    """

    def __init__(self, ensemble: Ensemble, share: float, hazard: Floats, random: np.random.Generator) -> None:
        self.ensemble = ensemble
        self.smoothing = FLOW_SMOOTHING
        self.share = share
        self.hazard = hazard
        self._random = random
        self._without_incidents = ensemble.flow_members()
        scenario = ensemble.scenario
        self.headway = link_parameters(scenario).headway
        self._drive = scenario.network.free_seconds
        self._known_losses = scenario.capacity_factors

    def prior(self, links: Offsets, time: float, counts: Floats, particles: int) -> Posterior:
        """Where filtering starts: no incident, and cars drawn from the ensemble and one count.

        Args:
            links: Link numbers.
            time: In seconds.
            counts: The probes on each of `links` then; NaN if unknown.
            particles: How many each population gets.
        """
        vehicles = self.ensemble.flows(links, time, self.smoothing)["vehicles"]
        random = self._random
        shape = particles, len(links)
        probes = np.where(counts >= 0, counts, random.poisson(self.share * vehicles, shape))
        state = np.zeros(shape, PARTICLE)
        unobserved = random.poisson((1 - self.share) * vehicles, shape)
        state["vehicles"] = probes + unobserved
        state["cars"][..., 0] = state["vehicles"]  # All are in the first cohort.
        state["probes"][..., 0] = probes
        state["cohorts"] = state["vehicles"] > 0
        state["factor"] = 1
        state["others"][..., 0] = (1 - self.share) * vehicles
        state["earliest"][..., 0] = time
        state["latest"][..., 0] = time + self._drive[links]
        both_populations = np.repeat(state.view(_OPAQUE)[..., None], 2, axis=2)
        return Posterior(links, reduced=np.zeros(len(links)), cells=both_populations)

    def run(self, posterior: Posterior, start: float, times: Sequence[float], counts: Floats) -> Posterior:
        """The posterior after some more counts.

        Args:
            posterior: As of `start`.
            start: In seconds.
            times: Of the counts, in order.
            counts: Times × the posterior's links; NaN where unknown.
        """
        from kineplan.kinetics import ParticleFilter  # Slow to import, and only tracking needs it.

        self._links = posterior.links
        self._reduced = posterior.reduced
        shape = posterior.cells.shape
        particle_filter = ParticleFilter(
            self,
            self._weigh,
            initial=posterior.cells.reshape(shape[0], -1),
            blocks=np.arange(2 * shape[1]),
            start=start,
            resample_below=1.0,
            seed=self._random,
        )
        for (before, time), seen in zip(pairwise([start, *times]), counts, strict=True):
            self._counts = np.full(shape[1], np.nan)
            for between in np.arange(before + LONGEST_STEP, time - 1, LONGEST_STEP):
                particle_filter.step(between)
            self._counts = seen
            particle_filter.step(time, seen)
        particle_filter.cloud.resample(self._random)
        return Posterior(self._links, self._reduced, particle_filter.cloud.states.reshape(shape))

    def advance(self, states: np.ndarray, start: float, end: float, rng: np.random.Generator) -> np.ndarray:
        """Move the particles' `states` from `start` to `end`. This is the filter's `Propagator`."""
        links = self._links
        steps = np.empty(len(self._links), STEP)
        flow = self.ensemble.flows(links, (start + end) / 2, max(self.smoothing, (end - start) / 3))
        inflow = flow["inflow"] + STRAY_INFLOW
        steps["count"] = self._counts
        steps["inflow"] = inflow
        steps["drive"] = np.where(flow["starting"] > inflow / 2, 1, self._drive[links])
        known_factor = factors_at(self._known_losses, len(self.headway), start)[links]
        steps["headway"] = self.headway[links] / known_factor
        steps["onward"] = (flow["onward"] + 1e-9) / (flow["inflow"] + 1e-9)
        steps["blocked"] = flow["blocked"] / (flow["outflow"] + STRAY_INFLOW)
        # Random arrivals would queue more than cars do that the links before have spaced out. So only as many
        # compete for the exit as gives about the usual wait.
        usual = self.usual_wait(links, start)
        wait = np.maximum(self._wait(links, flow), usual)
        self._evidence_weight = 1 / (1 + (usual / JAM_WAIT) ** 2)
        load = LEAST_LOAD + wait / steps["headway"]
        steps["competing"] = np.minimum(steps["onward"], load / (inflow * steps["headway"]))
        # Probability flows between the two states as incidents begin and end.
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
        return self._wait(links, self._without_incidents.flows(links, time - WAIT_SMOOTHING, WAIT_SMOOTHING))

    def _wait(self, links: Offsets, flow: Records) -> Floats:
        """The mean wait at the end of each link, by Little's law: queued cars ÷ flow."""
        passing = np.maximum(flow["inflow"], flow["outflow"])
        queued = flow["vehicles"] - (passing - flow["starting"]) * self._drive[links]
        return np.maximum(0, queued) / (passing + STRAY_INFLOW)

    def _weigh(self, states: np.ndarray, counts: Floats, time: float) -> Floats:
        """Each particle's log-likelihood. The populations' means of it update the odds between them.

        A loss of capacity that holds nobody up predicts what the normal state does. Such particles together
        get the normal population's mean, or else sampling noise would pass for evidence.
        """
        particles = states.view(PARTICLE).reshape(len(states), -1, 2)
        log_likelihood = particles["log_likelihood"].astype(float)
        likelihood = np.exp(np.maximum(log_likelihood - log_likelihood.max(axis=(0, 2), keepdims=True), -30))
        normal = likelihood[..., NORMAL].mean(axis=0)
        reduced = likelihood[..., REDUCED]
        harmless = particles["delays"][..., REDUCED] == 0
        reduced *= np.where(
            harmless, normal * harmless.sum(axis=0) / (1e-300 + (reduced * harmless).sum(axis=0)), 1
        )
        odds = self._reduced * (reduced.mean(axis=0) / normal) ** self._evidence_weight
        self._reduced = odds / (odds + 1 - self._reduced)
        return np.log(likelihood).reshape(states.shape)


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
