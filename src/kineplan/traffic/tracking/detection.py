"""Incident detection: which links the filter runs on, and what it is given for them.

On nearly every link, nearly always, a probe is seen once or not at all, and there is nothing to infer. A link
joins the filter when two counts in a row find a probe on it, or a detector reports. It leaves when it has
long had no probe and no incident is likely.
"""

from copy import deepcopy
from itertools import pairwise

import numpy as np

from kineplan.traffic.base.arrays import Flags, Floats, Offsets, Records
from kineplan.traffic.model.links import link_parameters
from kineplan.traffic.tracking import link_model
from kineplan.traffic.tracking.incidents import Posterior, factors_at
from kineplan.traffic.tracking.link_model import (
    BORN,
    BORN_BY_STAGE,
    CHANCE,
    FELT,
    LAST_STAGE,
    LOST,
    OWN,
    PLANNED,
    STATES,
    STEP,
    UNSEEN,
    UNSEEN_SQUARED,
)
from kineplan.traffic.tracking.loops import ExpectedVolumes, Loops
from kineplan.traffic.tracking.members import Members
from kineplan.traffic.tracking.observations import Observation

INCIDENTS_PER_HOUR = 0.1
"""The prior rate in the whole network. It is shared among the links by volume."""
SURGES_PER_INCIDENT = 0.5
"""On a link with capacity to spare."""
SURGES_PER_HOUR = 0.005
"""On a link that is used to capacity, besides those."""
INFLOW_ERROR = 0.15
"""The share by which a link's inflow may differ from the ensemble's, on a day that fits."""
OFTEN_BLOCKED = 0.2
"""Where spillback adds this share to the ensemble's headway, the real day may have more of it."""
FLOW_SMOOTHING = 200.0
"""The seconds to either side over which the ensemble's inflow is averaged."""
STRAY_INFLOW = 0.5 / 3600
"""Cars a second that no plan sends."""
CATCH_UP = (1800.0, 600.0, 120.0)
"""A link that joins the filter is taken through the moments so many seconds before its last count."""
LONGEST_STEP = 600.0
"""The ensemble's flows are read at least so often, in seconds."""
LONGEST_GAP = 4 * 3600.0
"""A longer time without any observation counts as this long."""
CROWD = 3
"""So many probes make a link join at once."""
HOLD_SECONDS = 300.0
"""A link is filtered for so long after its last probe."""
NEGLIGIBLE = 0.002
"""After that, it is dropped once the probability of an incident now is below this."""


class IncidentDetector:
    """Takes observations in order of time, and finds incidents in them.

    `posterior` is of the links that are being filtered, and `past` of those whose incident is over.

    Args:
        members: Simulated days of the scenario.
        share: The share of vehicles that are probes.
    """

    def __init__(self, members: Members, share: float) -> None:
        scenario = members.scenario
        links = len(scenario.network.link_ids)
        volume = np.bincount(scenario.plans.legs.route_links, minlength=links) + 1
        self._hazard = INCIDENTS_PER_HOUR / 3600 * volume / volume.sum()
        self._scenario = scenario
        self._members = members
        self._share = share
        self._loops = Loops(links)
        self.posterior = Posterior()
        self.past = Posterior()
        self.time = -np.inf
        self.last_count = np.zeros(links)
        self._counted_at = np.full(links, -np.inf)
        self._first_counted = np.full(links, np.inf)
        self._held_until = np.full(links, -np.inf)

    def copy(self) -> "IncidentDetector":
        """A detector that goes on from here on its own."""
        shared = self._scenario, self._members, self._loops.ensemble
        return deepcopy(self, {id(each): each for each in shared})

    def observe(self, observation: Observation, members: Members, misfit: float) -> ExpectedVolumes:
        """Take one observation, and return what was expected of its volumes.

        Args:
            observation: It must be later than the last.
            members: Simulated days, which say what traffic to expect.
            misfit: The share by which they seem to be off.
        """
        time = observation.time
        probes = observation.probes
        volumes = self._loops.expected(members.ensemble, observation, members.reduced)
        self._members = members
        self._shape = 1 / (INFLOW_ERROR**2 + min(misfit, 1) ** 2)
        self._misfit = misfit
        self._may_be_blocked = self._before_full_links(np.where(probes >= 0, probes, self.last_count))
        joining = ((probes > 0) & (self.last_count > 0)) | (probes >= CROWD) | (observation.volumes >= 0)
        joining[self.posterior.links] = False
        start = max(self.time if self.time >= 0 else time - 1, time - LONGEST_GAP)
        if joining.any():
            self._join(np.flatnonzero(joining), start)
        if len(self.posterior.links):
            steps, start = self._approach(self.posterior, start, time)
            self._add_observation(steps, observation, volumes)
            link_model.advance(self.posterior.states, steps, self._share, start, time)
        self._remember(observation)
        self._retire()
        return volumes

    def found(self, least: float) -> Posterior:
        """The links that have had an incident with at `least` this probability."""
        found = self.past.joined(self.posterior.only(self.posterior.had_incident >= least))
        return found.only(found.had_incident >= least)

    def _before_full_links(self, probes: Floats) -> Flags:
        """By link, whether one that follows it may be full, to judge by its probes."""
        network = self._scenario.network
        links = np.flatnonzero(probes)
        most = (probes[links] + 3 * np.sqrt(probes[links] * (1 - self._share))) / self._share
        full = links[most >= 0.8 * link_parameters(self._scenario).storage[links]]
        before_full = np.zeros(len(network.node_ids), np.bool_)
        before_full[network.from_node[full]] = True
        return before_full[network.to_node]

    def _join(self, links: Offsets, now: float) -> None:
        """Start to filter some links. As far as is known, they had no probe before their last count."""
        last = np.where(self._counted_at[links] > now - LONGEST_GAP, self._counted_at[links], now)
        for counted_at in np.unique(last).tolist():
            new = links[last == counted_at]
            times = [*(counted_at - seconds for seconds in CATCH_UP), counted_at]
            vehicles = self._members.ensemble.flows(new, times[0], FLOW_SMOOTHING)["vehicles"].reshape(
                -1, 1, 1, 1
            )
            states = np.zeros((len(new), *STATES))
            states[:, PLANNED, OWN, 0, CHANCE] = 1
            states[..., BORN] = states[..., BORN_BY_STAGE + LAST_STAGE] = self._share * vehicles
            states[..., UNSEEN] = (1 - self._share) * vehicles
            states[..., UNSEEN_SQUARED] = states[..., UNSEEN] * (1 + states[..., UNSEEN])
            for start, end in pairwise(times):
                steps = self._steps(new, start, end, np.zeros(len(new)))
                counts = self.last_count[new] if end == counted_at else 0
                steps["count"] = np.where(self._first_counted[new] <= end, counts, np.nan)
                link_model.advance(states, steps, self._share, start, end)
            joined = Posterior(new, states)
            if counted_at < now:
                steps, start = self._approach(joined, counted_at, now)
                link_model.advance(states, steps, self._share, start, now)
            self.posterior = self.posterior.joined(joined)

    def _approach(self, posterior: Posterior, start: float, end: float) -> tuple[Records, float]:
        """Take links from `start` to the last step before `end`. Return that step, and when it starts."""
        last_count = self.last_count[posterior.links]
        while end - start > LONGEST_STEP:
            steps = self._steps(posterior.links, start, start + LONGEST_STEP / 2, last_count)
            link_model.advance(posterior.states, steps, self._share, start, start + LONGEST_STEP / 2)
            start += LONGEST_STEP / 2
        return self._steps(posterior.links, start, end, last_count), start

    def _steps(self, links: Offsets, start: float, end: float, last_count: Floats) -> Records:
        """A `STEP` for each link, with nothing observed at its end."""
        scenario = self._scenario
        flow = self._members.usual_flows(links, (start + end) / 2, max(FLOW_SMOOTHING, (end - start) * 0.7))
        steps = np.zeros(len(links), STEP)
        steps["count"] = steps["volume"] = np.nan
        steps["last_count"] = last_count
        steps["inflow"] = flow["inflow"] + STRAY_INFLOW
        steps["inflow_shape"] = self._shape
        shape = np.minimum(self._shape, 1 + flow["vehicles"])
        seen = self._share * flow["vehicles"]
        given_count = np.where(self._counted_at[links] >= start, (shape + last_count) / (shape + seen), 1)
        fewest = (last_count - 3 * np.sqrt(last_count) - 2) * (1 - self._share) / self._share
        steps["unseen"] = np.maximum((flow["vehicles"] - seen) * given_count, fewest)
        steps["drive"] = flow["drive"]
        steps["stay"] = flow["stay"]
        steps["headway"] = link_parameters(scenario).headway[links]
        if len(scenario.capacity_factors.link):
            steps["headway"] /= factors_at(scenario.capacity_factors, len(self._hazard), start)[links]
        steps["longest_block"] = min(scenario.settings.stuck_seconds + 1, LONGEST_GAP)
        often_blocked = flow["blocked"] > OFTEN_BLOCKED * steps["headway"]
        steps["may_be_blocked"] = self._may_be_blocked[links] | often_blocked
        steps["blocked"] = flow["blocked"]
        steps["onward"] = flow["onward"]
        steps["hazard"] = self._hazard[links]
        load = np.minimum(1, steps["inflow"] * steps["headway"] + self._misfit)
        steps["surge_hazard"] = SURGES_PER_INCIDENT * self._hazard[links] + SURGES_PER_HOUR / 3600 * load**4
        return steps

    def _add_observation(self, steps: Records, observation: Observation, expected: ExpectedVolumes) -> None:
        links = self.posterior.links
        steps["count"] = observation.probes[links]
        steps["volume"] = observation.volumes[links]
        steps["interval"] = observation.interval[links]
        rows = np.flatnonzero(steps["volume"] >= 0)
        own = expected.links.searchsorted(links[rows])
        entering = (steps["inflow"] * steps["onward"] * steps["interval"])[rows]
        mean = np.where(self._members.share_reduced[links[rows]] > 0, entering, expected.mean[own])
        steps["expected_volume"][rows] = mean * expected.coming[own]
        excess = (expected.variance - expected.mean).clip(0) / (expected.mean + 1) ** 2
        uncertain = (1 - expected.coming) / (expected.coming + 0.1) + expected.disturbed
        steps["volume_shape"][rows] = 1 / (1 / self._shape + (excess + uncertain**2)[own])

    def _remember(self, observation: Observation) -> None:
        time = observation.time
        counted = observation.probes >= 0
        probes = np.where(counted, observation.probes, self.last_count)
        self._counted_at[counted] = time
        self._first_counted[counted & (self._first_counted > time)] = time
        self._held_until[observation.probes > 0] = time + max(
            HOLD_SECONDS, min(time - self.time, LONGEST_GAP)
        )
        reported = observation.volumes >= 0
        self._held_until[reported] = time + 2 * observation.interval[reported]
        self.last_count = probes
        self.time = time

    def _retire(self) -> None:
        """Put by the incidents that are over, and stop filtering the links where nothing goes on."""
        posterior = self.posterior
        normal = posterior.ongoing < NEGLIGIBLE
        over = normal & (posterior.had_incident > 0.5)
        if over.any():
            self.past = self.past.joined(posterior.only(over))
            posterior.states[over, ..., FELT : LOST + 1] = 0
        idle = normal & (self._held_until[posterior.links] < self.time)
        if idle.any():
            self.posterior = posterior.only(~idle)
