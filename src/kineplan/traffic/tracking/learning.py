"""Learning a day's conditions from its observations.

The likelihood is synthetic: the sums of `evidence` are Gaussian about those of a simulated day. They are
taken as linear in the conditions, from seven days: one at a centre, and one on either side of it for each
condition.

Sums are not linear for far, least of all where a crowd leaves at once. So when the estimate leaves the
centre, or nothing near it fits, some other conditions are simulated too. The centre moves to the best of
them.
"""

import numpy as np

from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.tracking.belief import BOUNDS, JITTER_OFFSET, SLAB, Belief, conditions_at, posterior
from kineplan.traffic.tracking.conditions import Conditions, day_under
from kineplan.traffic.tracking.ensemble import Ensemble
from kineplan.traffic.tracking.evidence import MOST_TOTALS, Evidence, Record, Timetable
from kineplan.traffic.tracking.observations import Observation

SPACING = 180.0
"""Of the observations that are used, in seconds."""
POOR_FIT = 1.5
"""The mean squared residual, in units of the noise, from which the centre may be far from the truth."""
SHIFTS = (-20.0, -7.0, 7.0, 20.0)
"""The minutes of further lateness that are then tried."""
COST_OF_DIFFERING = 5.0
"""What a condition must take off the sum of squared residuals, for the centre to leave what was said."""
MOST_MOVES = 3
"""Of the centre, for one observation."""
MOST_SEARCHES = 30
"""For a better centre, in a day. Data that no conditions fit could keep it moving."""


class Learner:
    """Takes observations in order of time. `belief` is what they imply.

    Args:
        scenario: With the plans.
        share: The share of vehicles that are probes.
        jitter: How far off schedule people are said to be, in minutes (s.d.).
        seed: For the simulated days.
    """

    def __init__(self, scenario: Scenario, share: float, jitter: float, seed: int) -> None:
        self._scenario = scenario
        self._share = share
        self._seed = seed
        self._said = np.array([0, 0, np.log(jitter + JITTER_OFFSET)])
        self.belief = Belief(self._said, np.zeros((3, 3)))
        self._timetable = Timetable(day_under(scenario, Conditions(), seed))
        self._records: list[Record] = []
        self._last_probes = self._last_volumes = -np.inf
        self._until = np.inf
        self._searches = 0
        self._next_search = 0  # Not before there are so many records.
        self._pause = 1  # The records to wait for after a search in vain.
        self._centre_on(self._said)

    def observe(self, observation: Observation, until: float) -> None:
        """Take an observation. Totals from `until` on are left out: an incident has disturbed them."""
        record = self._record_of(observation)
        if record is None or len(self._records) > 4 * MOST_TOTALS:
            return
        self._records.append(record)
        self._evidence.add(record)
        if until != self._until:
            self._until = until
            self._next_search = 0
        proposals = self._update(until)
        for _ in range(MOST_MOVES):
            if not proposals or self._searches == MOST_SEARCHES or len(self._records) < self._next_search:
                return
            self._searches += 1
            best = self._best_of(proposals, until)
            if (best == self._points[0]).all():
                self._next_search = len(self._records) + self._pause
                self._pause *= 2
                return
            self._pause = 1
            self._centre_on(best)
            proposals = self._update(until)

    def _record_of(self, observation: Observation) -> Record | None:
        """Its probes and its volumes, each if the last ones that were used are old enough."""
        time = observation.time
        counted = (observation.probes >= 0) & (time >= self._last_probes + SPACING)
        detectors = np.flatnonzero((observation.volumes >= 0) & (time >= self._last_volumes + SPACING))
        if counted.any():
            self._last_probes = time
        if len(detectors):
            self._last_volumes = time
        elif not counted.any():
            return None
        links = np.flatnonzero(counted & (observation.probes > 0))
        volumes = observation.volumes[detectors]
        interval = observation.interval[detectors]
        return Record(
            time, np.packbits(counted), links, observation.probes[links], detectors, volumes, interval
        )

    def _centre_on(self, centre: Floats) -> None:
        self._steps = np.array([0.12, max(3, conditions_at(centre).jitter / 2), 0.5])
        self._points = np.clip(
            centre + np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) * self._steps, *BOUNDS
        )
        self._evidence = self._evidence_at(self._points)

    def _evidence_at(self, points: Floats) -> Evidence:
        """Simulate a day for each point, all with the same noise, and hold the records against them."""
        conditions = [conditions_at(point) for point in points]
        days = [day_under(self._scenario, each, self._seed) for each in conditions]
        ensemble = Ensemble(days, demand=[each.demand for each in conditions])
        return Evidence(ensemble, self._share, self._timetable, self._records)

    def _update(self, until: float) -> list[Floats]:
        """Update the belief. Return the coordinates to try as the centre, if there is a cause to move it."""
        centre = self._points[0]
        rows = [np.empty((0, 4))]
        for each in self._evidence.comparisons(until):
            slopes = (each.simulated[1:4] - each.simulated[4:]).T / np.diag(
                self._points[1:4] - self._points[4:]
            )
            at_said = each.simulated[0] + slopes @ (self._said - centre)
            rows.append(each.whitened(np.c_[slopes, each.observed - at_said]))
        slopes = np.vstack(rows)[:, :3]
        residuals = np.vstack(rows)[:, 3]
        fit = np.linalg.solve(slopes.T @ slopes + np.diag(SLAB**-2), slopes.T @ residuals)
        # Where no conditions fit the sums, their noise is taken to be as much larger.
        noise = max(1, np.sum((residuals - slopes @ fit) ** 2) / (len(residuals) + 3))
        belief = posterior(
            self._said, slopes.T @ slopes / noise, slopes.T @ residuals / noise, centre != self._said
        )
        self.belief = belief._replace(mean=self._within(belief.mean, 2))
        proposals = []
        near_said = abs(belief.mean - self._said) < 2 * belief.spread
        if (abs(belief.mean - centre) > self._steps / 2).any() or (near_said & (centre != self._said)).any():
            proposals += [self._within(belief.mean, 1), self._within(belief.mean, 3)]
        if noise > POOR_FIT:
            proposals += [
                self._within(self._said + fit, 3),
                *(centre + np.array([0, 1, 0]) * each for each in SHIFTS),
            ]
        return proposals

    def _within(self, point: Floats, steps: int) -> Floats:
        """The nearest point that is at most so many steps from the centre."""
        return np.clip(point, self._points[0] - steps * self._steps, self._points[0] + steps * self._steps)

    def _best_of(self, proposals: list[Floats], until: float) -> Floats:
        """The best of the centre, the proposals, and some simpler points: as said in part, or punctual."""
        centre = self._points[0]
        simpler = [np.where(chosen, self._said, centre) for chosen in np.eye(3, dtype=bool)]
        simpler += [np.append(each[:2], np.log(JITTER_OFFSET)) for each in (centre, self._said)]
        others = np.unique(np.clip([*proposals, *simpler], *BOUNDS), axis=0)
        points = np.vstack([centre, others[(others != centre).any(axis=1)]])
        squares = np.zeros(len(points))
        sums = 0
        for each in self._evidence_at(points).comparisons(until):
            sums += len(each.observed)
            for day, simulated in enumerate(each.simulated):
                squares[day] += np.sum(each.whitened(each.observed - simulated, day) ** 2)
        prior = (COST_OF_DIFFERING * (points != self._said) + ((points - self._said) / SLAB) ** 2).sum(axis=1)
        return points[np.argmin(squares / max(1, squares.min() / (sums + 3)) + prior)]
