"""The E-step from now on: new routes and departures for those whom a loss of capacity concerns."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.traffic.day import Day
from kineplan.traffic.planning.rounds import Planner
from kineplan.traffic.planning.world import Freedom, Terms, freedom
from kineplan.traffic.scenario import Flags, Floats, Indices, LinkWindows, Plans, Scenario
from kineplan.traffic.scoring import Times
from kineplan.traffic.simulation import Simulation
from kineplan.traffic.tracking.tracker import with_incidents

OUTLOOK = 5400.0
"""An incident that goes on is planned for as if it would last so many seconds more."""
REVIEW = 900.0
"""Seconds after which plans are drawn again, if an incident goes on and nothing else is new."""
NEWS = 0.4
"""New plans are due at once when the capacity that a link is expected to lose changes by this share."""
BATCHES = 12
TERMS = Terms(caution=0.5, temperature=3e-4, reach=3600.0, candidates=21, greed=1.2, habit=0.1, effort=10.0)


class Situation(NamedTuple):
    """What is known or believed of the day so far."""

    incidents: LinkWindows
    """None is planned for beyond the `OUTLOOK`."""
    departure: Floats | None = None
    """When each activity ended; NaN if it has not. None where that is not known."""
    plans: Plans | None = None
    """The plans that drivers have in fact taken up, where they are known."""


class Replanner:
    """Keeps the advice for a day. `twin` is that day as it is expected to go."""

    def __init__(self, scenario: Scenario, follows: Flags, *, jitter: float, seed: int) -> None:
        self.scenario, self.plans, self._follows, self._seed = scenario, scenario.plans, follows, seed
        self._terms, self._random = TERMS._replace(noise=60.0 * jitter), np.random.default_rng([seed, 5])
        self.twin = self._planned = Simulation(scenario, seed=seed).finish()
        self._freedom = freedom(self.twin, np.inf)
        self._concerns, self._patience = dict[int, Indices](), np.zeros(len(follows))
        self._reviewed, self._threat = -np.inf, np.zeros(len(scenario.network.link_ids))

    def advise(self, now: float, situation: Situation) -> Plans | None:
        """New plans, which differ only after `now`; or None, if there is no cause or no gain."""
        incidents = situation.incidents._replace(end=np.minimum(situation.incidents.end, now + OUTLOOK))
        if not (due := self._due(now, incidents)).any():
            return None
        self.plans = situation.plans or self.plans
        believed = with_incidents(self.scenario, incidents)
        day = self.twin = self._simulate(believed, self.plans, now, situation.departure)
        persons = self._concerned(day, now, incidents, due)
        if not len(persons):
            return None
        planner = Planner(replace(believed, plans=day.plans), self._from_now(day, now))
        planner.observe(day, Times(*np.nan_to_num((self._planned.arrival, self._planned.departure), nan=now)))
        drawn = planner.draw(persons, self._terms._replace(seed=int(self._random.integers(2**62))), BATCHES)
        moved = ~np.isnan(planner.world.freedom.earliest) & np.isin(self.scenario.population.person, persons)
        plans = drawn._replace(
            end_time=np.where(moved, drawn.end_time, self.plans.end_time),
            duration=np.where(moved, drawn.duration, self.plans.duration),
        )
        twin = self._simulate(believed, plans, now, situation.departure)
        if twin.score.sum() <= day.score.sum():
            return None
        self.plans, self.twin = plans, twin
        return plans

    def _due(self, now: float, incidents: LinkWindows) -> Flags:
        """The links whose outlook has changed much, and now and then all that have an incident."""
        ahead = (incidents.end - now).clip(0) * abs(1 - incidents.value)
        threat = np.bincount(incidents.link, ahead, len(self._threat))
        due = abs(threat - self._threat) > NEWS * np.maximum(threat, self._threat)
        if now >= self._reviewed + REVIEW or not self._threat.any():
            self._reviewed, due = now, due | (threat > 0)
        self._threat[due] = threat[due]
        return due

    def _simulate(self, believed: Scenario, plans: Plans, now: float, departure: Floats | None) -> Day:
        if departure is not None:
            gone, overdue = ~np.isnan(departure), plans.end_time < now
            end_time = np.where(gone, departure, np.where(overdue, now, plans.end_time))
            plans = plans._replace(end_time=end_time, duration=np.where(gone, np.nan, plans.duration))
        return Simulation(believed, plans, seed=self._seed).finish()

    def _concerned(self, day: Day, now: float, incidents: LinkWindows, links: Flags) -> Indices:
        """The followers who meet an incident on one of `links`, or once were to, in random order."""
        plans, person = day.plans, self.scenario.population.person
        concerned = np.zeros(len(self._follows), np.bool_)
        for link in np.flatnonzero(links).tolist():
            own, at = incidents.link == link, np.flatnonzero(plans.route_links == link)
            leg = np.searchsorted(plans.route_first, at, side="right") - 1
            meets = (day.left[at] >= incidents.start[own].min(initial=np.inf)) | (day.left[at] < 0)
            meets &= day.departure[leg] < (end := incidents.end[own].max(initial=-np.inf)) + OUTLOOK
            self._concerns[link] = who = np.union1d(self._concerns.get(link, person[:0]), person[leg[meets]])
            concerned[who], self._patience[who] = True, np.maximum(self._patience[who], end - now)
        return self._random.permutation(np.flatnonzero(concerned & self._follows)).astype(np.int32)

    def _from_now(self, day: Day, now: float) -> Freedom:
        """No departure moves from or into the past, and no route changes before the car's next crossing.

        An incident's expected end recedes as time goes on, so waiting a little longer would always look best.
        In all, a departure is put off by no more than the longest outlook that its person has faced.
        """
        first, bounds = day.plans.route_first, self._freedom
        earliest = np.where(day.departure < now, np.nan, np.maximum(bounds.earliest, now))
        latest = np.fmax(earliest, np.floor(bounds.given + self._patience[self.scenario.population.person]))
        passed = np.append(0, np.cumsum((day.left >= 0) & (day.left < now)))
        driven = np.minimum(passed[first[1:]] - passed[first[:-1]], np.diff(first) - 1).clip(0)
        return bounds._replace(earliest=earliest, latest=latest, driven=driven.astype(np.int32))
