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
        self._advised = np.zeros(len(follows), np.bool_)
        self._last, self._threat = -np.inf, np.zeros(len(scenario.network.link_ids))

    def advise(self, now: float, situation: Situation) -> Plans | None:
        """New plans, which differ only after `now`; or None, if there is no cause for any."""
        incidents = situation.incidents._replace(end=np.minimum(situation.incidents.end, now + OUTLOOK))
        threat = np.bincount(
            incidents.link, (incidents.end - now).clip(0) * (1 - incidents.value), len(self._threat)
        )
        news = (abs(threat - self._threat) > NEWS * np.maximum(threat, self._threat)).any()
        if not news and not (threat.any() and now >= self._last + REVIEW):
            return None
        self._last, self._threat = now, threat
        self.plans = situation.plans or self.plans
        believed = with_incidents(self.scenario, incidents)
        day = self.twin = self._simulate(believed, now, situation.departure)
        persons = self._concerned(day, now, incidents)
        if not len(persons):
            return None
        planner = Planner(replace(believed, plans=day.plans), self._from_now(day, now))
        planner.observe(day, Times(*np.nan_to_num((self._planned.arrival, self._planned.departure), nan=now)))
        drawn = planner.draw(persons, self._terms._replace(seed=int(self._random.integers(2**62))), BATCHES)
        moved = ~np.isnan(planner.world.freedom.earliest) & np.isin(self.scenario.population.person, persons)
        self.plans = drawn._replace(
            end_time=np.where(moved, drawn.end_time, self.plans.end_time),
            duration=np.where(moved, drawn.duration, self.plans.duration),
        )
        self._advised[persons] = True
        self.twin = self._simulate(believed, now, situation.departure)
        return self.plans

    def _simulate(self, believed: Scenario, now: float, departure: Floats | None) -> Day:
        plans = self.plans
        if departure is not None:
            gone, overdue = ~np.isnan(departure), plans.end_time < now
            end_time = np.where(gone, departure, np.where(overdue, now, plans.end_time))
            plans = plans._replace(end_time=end_time, duration=np.where(gone, np.nan, plans.duration))
        return Simulation(believed, plans, seed=self._seed).finish()

    def _concerned(self, day: Day, now: float, incidents: LinkWindows) -> Indices:
        """The followers who meet an incident or its queue, or have had advice, in random order."""
        plans, people = day.plans, self.scenario.population
        since, until = np.full((2, len(self.scenario.network.link_ids)), [[np.inf], [-np.inf]])
        np.minimum.at(since, incidents.link, incidents.start)
        np.maximum.at(until, incidents.link, incidents.end + OUTLOOK)
        at = np.flatnonzero(np.isfinite(since)[plans.route_links])
        link, leg = plans.route_links[at], np.searchsorted(plans.route_first, at, side="right") - 1
        meets = ((day.left[at] >= since[link]) | (day.left[at] < 0)) & (day.departure[leg] < until[link])
        concerned = self._advised.copy()
        concerned[people.person[leg[meets]]] = True
        return self._random.permutation(np.flatnonzero(concerned & self._follows)).astype(np.int32)

    def _from_now(self, day: Day, now: float) -> Freedom:
        """No departure moves from or into the past, and no route changes before the car's next crossing."""
        first, bounds = day.plans.route_first, self._freedom
        earliest = np.where(day.departure < now, np.nan, np.maximum(bounds.earliest, now))
        passed = np.append(0, np.cumsum((day.left >= 0) & (day.left < now)))
        driven = np.minimum(passed[first[1:]] - passed[first[:-1]], np.diff(first) - 1).clip(0)
        return bounds._replace(earliest=earliest, driven=driven.astype(np.int32))
