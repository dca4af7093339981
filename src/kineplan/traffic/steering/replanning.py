"""The planner's E-step from now on: new routes and departures for those whom an incident affects.

Each time that advice may be given:

1. Decide whether to replan. That is due when the capacity that is left on a link changes much, and at
   intervals while an incident goes on.
2. Predict the day, by simulating the current plans with the believed incidents.
3. Let the followers who meet those incidents draw new plans from the planner. The past is fixed.
4. Simulate the new plans. They become the advice only if they raise the total score.

Where an incident's capacity is uncertain, steps 2 to 4 are taken twice. Routes are drawn for the worst case,
since a needless detour costs little. Departures are drawn for the likely case: to hold people back for too
long leaves the bottleneck idle and makes them all late.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Flags, Floats, Indices
from kineplan.traffic.model.plans import Legs, Plans
from kineplan.traffic.model.routes import route_faults
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.times import Times
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.planning.choice.bounds import Bounds, bounds_round
from kineplan.traffic.planning.choice.context import DrawSettings
from kineplan.traffic.planning.choice.planner import Planner
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import Simulation
from kineplan.traffic.tracking.incidents import factors_at

HORIZON = 5400.0
"""An incident that goes on is planned for as if it would last so many seconds more."""
REVIEW_SECONDS = 900.0
"""Seconds after which plans are drawn again, if an incident goes on and nothing else is new."""
REPLAN_CHANGE = 0.15
"""New plans are due at once when the capacity that is left on a link changes by this share."""
BATCHES = 12
"""The persons draw their plans in so many batches, each of which sees the choices of those before."""
SETTINGS = DrawSettings(
    noise_weight=0.5,
    temperature=3e-4,
    least_gain=0.1,
    window=3600.0,
    candidates=21,
    heuristic_weight=1.2,
    visits_per_second=10.0,
)
"""The planner's settings for these draws."""


class Situation(NamedTuple):
    """What is known or believed of the day so far."""

    incidents: LinkWindows
    """None is planned for beyond the `HORIZON`."""
    departure: Floats | None = None
    """When each activity ended; NaN if it has not. None where that is not known."""
    plans: Plans | None = None
    """The plans that drivers have in fact taken up, where they are known."""
    worst_factors: Floats | None = None
    """By incident, the least share of the capacity that it may well leave. None if that is known."""


class Replanner:
    """Keeps the advice for a day. `plans` are the latest, and `predicted_day` is how they should go.

    Args:
        scenario: With the plans that people set out with.
        follows: By person, whether she follows advice.
        jitter: How far off schedule people are, in minutes (s.d.).
        seed: For the predictions and the draws.
    """

    def __init__(self, scenario: Scenario, follows: Flags, *, jitter: float, seed: int) -> None:
        self.scenario = scenario
        self.plans = scenario.plans
        self._follows = follows
        self._seed = seed
        self._settings = SETTINGS._replace(noise=60.0 * jitter)
        self._random = np.random.default_rng([seed, 5])
        self._planned = Simulation(scenario, seed=seed).finish()
        self.predicted_day = self._planned
        self._bounds = bounds_round(self.predicted_day)
        self._affected_by_link: dict[int, Indices] = {}
        self._longest_postponement = np.zeros(len(follows))
        self._last_review = -np.inf
        self._planned_factors = np.ones(len(scenario.network.link_ids))

    def advise(self, now: float, situation: Situation) -> Plans | None:
        """New plans, which differ only after `now`; or None, if there is no cause or no gain.

        Args:
            now: In seconds.
            situation: What is known or believed of the day so far.
        """
        incidents = situation.incidents._replace(end=np.minimum(situation.incidents.end, now + HORIZON))
        due = self._links_to_replan(now, incidents)
        if not due.any():
            return None
        self.plans = before = situation.plans or self.plans
        settings = self._settings
        if situation.worst_factors is not None:
            worst = incidents._replace(value=situation.worst_factors)
            self._improve(now, worst, due, situation.departure, settings._replace(window=0.0))
            settings = settings._replace(reroute=False)
        self._improve(now, incidents, due, situation.departure, settings)
        return None if self.plans is before else self.plans

    def _improve(
        self,
        now: float,
        incidents: LinkWindows,
        links: Flags,
        departure: Floats | None,
        settings: DrawSettings,
    ) -> None:
        """Draw plans for those who meet the `incidents` on some `links`, and keep them if they gain."""
        believed = self.scenario.with_incidents(incidents)
        day = self._simulate(believed, self.plans, now, departure)
        self.predicted_day = day
        persons = self._affected(day, now, incidents, links)
        if not len(persons):
            return
        planner = Planner(replace(believed, plans=day.plans), self._bounds_from_now(day, now))
        planner.refit(day, Times._make(np.nan_to_num(times, nan=now) for times in self._planned.times))
        drawn = planner.draw(persons, settings._replace(seed=int(self._random.integers(2**62))), BATCHES)
        moved = ~np.isnan(planner.bounds.earliest) & np.isin(self.scenario.population.person, persons)
        moved &= settings.window > 0
        plans = Plans(
            end_time=np.where(moved, drawn.end_time, self.plans.end_time),
            duration=np.where(moved, drawn.duration, self.plans.duration),
            legs=self._without_banned_turns(drawn.legs),
        )
        advised_day = self._simulate(believed, plans, now, departure)
        if advised_day.score.sum() > day.score.sum():
            self.plans = plans
            self.predicted_day = advised_day

    def _without_banned_turns(self, legs: Legs) -> Legs:
        """A search from the middle of a route cannot know of a banned sequence that began before."""
        banned = np.flatnonzero(route_faults(self.scenario.network, legs).kind)
        return legs.with_routes_of(self.plans.legs, banned) if len(banned) else legs

    def _links_to_replan(self, now: float, incidents: LinkWindows) -> Flags:
        """The links whose capacity has changed much, and now and then all that have an incident."""
        planned = self._planned_factors
        factors = factors_at(incidents, len(planned), now)
        due = abs(factors - planned) > REPLAN_CHANGE * np.maximum(factors, planned)
        due |= (factors == 1) != (planned == 1)
        if now >= self._last_review + REVIEW_SECONDS or (planned == 1).all():
            self._last_review = now
            due |= factors != 1
        planned[due] = factors[due]
        return due

    def _simulate(self, believed: Scenario, plans: Plans, now: float, departure: Floats | None) -> Day:
        """The day under `plans`. Where they are known, the departures so far are as they really were."""
        if departure is not None:
            gone = ~np.isnan(departure)
            overdue = plans.end_time < now
            end_time = np.where(gone, departure, np.where(overdue, now, plans.end_time))
            plans = replace(plans, end_time=end_time, duration=np.where(gone, np.nan, plans.duration))
        return Simulation(believed, plans, seed=self._seed).finish()

    def _affected(self, day: Day, now: float, incidents: LinkWindows, links: Flags) -> Indices:
        """The followers who meet an incident on one of `links`, or once were to, in random order."""
        legs = day.plans.legs
        person = day.leg_person
        affected = np.zeros(len(self._follows), np.bool_)
        for link in np.flatnonzero(links).tolist():
            on_link = incidents.link == link
            start = incidents.start[on_link].min(initial=np.inf)
            end = incidents.end[on_link].max(initial=-np.inf)
            passages = np.flatnonzero(legs.route_links == link)
            leg = np.searchsorted(legs.route_first, passages, side="right") - 1
            meets = (day.left[passages] >= start) | (day.left[passages] < 0)
            meets &= day.leg_departure[leg] < end + HORIZON
            who = np.union1d(self._affected_by_link.get(link, person[:0]), person[leg[meets]])
            self._affected_by_link[link] = who
            affected[who] = True
            self._longest_postponement[who] = np.maximum(self._longest_postponement[who], end - now)
        return self._random.permutation(np.flatnonzero(affected & self._follows)).astype(np.int32)

    def _bounds_from_now(self, day: Day, now: float) -> Bounds:
        """No departure moves from or into the past, and no route changes before the car's next crossing.

        An incident's expected end recedes as time goes on, so waiting a little longer would always look best.
        In all, a departure is put off by at most the longest remaining time of an incident that it has met.
        """
        first = day.plans.legs.route_first
        bounds = self._bounds
        earliest = np.where(day.departure < now, np.nan, np.maximum(bounds.earliest, now))
        latest = np.fmax(
            earliest, np.floor(bounds.given + self._longest_postponement[self.scenario.population.person])
        )
        passed = np.append(0, np.cumsum((day.left >= 0) & (day.left < now)))
        driven = np.minimum(passed[first[1:]] - passed[first[:-1]], np.diff(first) - 1).clip(0)
        return bounds._replace(earliest=earliest, latest=latest, driven=driven.astype(np.int32))
