"""Regret: the score that a traveller could still gain by changing her routes and times alone.

She goes by what she can expect: the mean delays over several days on which everyone is a few minutes off
schedule. A gap between two cars on one day is no gain. Her own plan is valued on the same delays.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.parallel import ONE_THREAD
from kineplan.progress import progress_bar
from kineplan.traffic.base.arrays import Floats, Indices, Records
from kineplan.traffic.coevolution.mean_times import added_waits, averaged
from kineplan.traffic.coevolution.rerouting import route_requests
from kineplan.traffic.coevolution.router import DRIVE, conditions_of, drive_routes, find_routes
from kineplan.traffic.model.choices import may_move_times
from kineplan.traffic.routing.roads import roads_of
from kineplan.traffic.scoring.rules import Rules, leg_rules, scoring_rules
from kineplan.traffic.scoring.utility import night_score, stay_score
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import OFF_SCHEDULE_MINUTES, Simulation

DAYS = 10
BIN_SECONDS = 150.0
SMOOTHING_BINS = 1.5
"""The standard deviation over which delays are averaged besides."""
MOST_MINUTES = 120
STEP_MINUTES = 2


class Regret(NamedTuple):
    mean: float
    standard_error: float
    """Of the mean, from sampling persons."""


class _Options(NamedTuple):
    """The ways to make one trip. The first is the person's own."""

    departure: Floats
    arrival: Floats
    utils: Floats


def regret(
    day: Day, *, sample: int = 100, seed: int = 0, max_shift: float | None = None, progress: bool = True
) -> Regret:
    """The mean regret of those who finished a day.

    Args:
        day: Any simulated day.
        sample: How many persons to measure.
        seed: It decides who they are, and the noise of the days.
        max_shift: The most minutes that a departure may move from that of `day`; by default two hours.
        progress: Whether to show a progress bar.
    """
    people = day.scenario.population
    finished = np.flatnonzero(np.isnan(day.stuck) & (np.diff(people.first) > 0))
    persons = np.random.default_rng(seed).permutation(finished)[:sample]
    gains = []
    with progress_bar("Measuring regret", len(persons), show=progress) as advance:
        responder = _Responder(day, seed, MOST_MINUTES if max_shift is None else min(max_shift, MOST_MINUTES))
        for person in persons:
            gains.append(responder.gain(int(person)))
            advance(1)
    if len(gains) < 2:
        return Regret(float(sum(gains)), np.nan)
    error = np.std(gains, ddof=1) * np.sqrt(1 / len(persons) - 1 / len(finished))
    return Regret(float(np.mean(gains)), float(error))


class _Responder:
    """Finds best responses. Modes stay, and so do trips with a ride or with several drives."""

    def __init__(self, day: Day, seed: int, minutes: float) -> None:
        from scipy.ndimage import gaussian_filter1d

        self.day = day
        self.scenario = scenario = day.scenario
        noisy = (
            Simulation(scenario, day.plans, seed=DAYS * seed + each, jitter=OFF_SCHEDULE_MINUTES)
            for each in range(DAYS)
        )
        waits = added_waits([each.finish().passages for each in noisy], BIN_SECONDS)
        waits = waits._replace(sums=gaussian_filter1d(waits.sums, SMOOTHING_BINS, axis=0, truncate=2))
        self.conditions = conditions_of(scenario, averaged(waits, BIN_SECONDS))
        self.rates = leg_rules(scenario, day.plans.legs)
        self.may_move = may_move_times(scenario)
        steps = int(minutes / STEP_MINUTES)
        self.shifts = 60.0 * STEP_MINUTES * np.arange(-steps, steps + 1)

    def gain(self, person: int) -> float:
        """Pass the best score on from trip to trip, for each first departure, which the night depends on."""
        rules = scoring_rules(self.scenario)
        origins = np.arange(rules.first[person], rules.first[person + 1] - 1)
        trips = [
            self._options(person, origin) for origin in origins[~np.isnan(self.day.arrival[origins + 1])]
        ]
        if not trips:
            return 0.0
        own = trips[0].utils[0]
        best = np.where(np.eye(len(trips[0].utils)), trips[0].utils, -np.inf)
        for origin, before, trip in zip(origins[1:], trips, trips[1:], strict=False):
            stays = np.empty((len(before.arrival), len(trip.departure)))
            _stay_scores(rules, person, origin, before.arrival, trip.departure, stays)
            own += stays[0, 0] + trip.utils[0]
            best = (best[:, :, None] + stays).max(axis=1) + trip.utils
        nights = np.empty(best.shape)
        _night_scores(rules, person, origins[0] + len(trips), trips[0].departure, trips[-1].arrival, nights)
        return float((best + nights).max() - own - nights[0, 0])

    def _options(self, person: int, origin: int) -> _Options:
        day = self.day
        trip = day.plans.legs.of_trips(np.array([origin]))
        planned = day.departure[origin : origin + 1]
        if trip.ridden.any() or trip.driven.sum() > 1:
            return _Options(planned.copy(), day.arrival[origin + 1 : origin + 2].copy(), np.zeros(1))
        departure = np.append(planned, planned + (self.shifts if self.may_move[person] else 0))
        departure = departure[departure >= self.scenario.settings.start_time]
        drives = np.zeros(len(departure), DRIVE)
        utils = np.zeros(len(departure))
        for leg in np.flatnonzero(trip.driven).tolist():
            requests = route_requests(self.scenario, trip, np.array([person]), np.zeros(1))[leg].repeat(
                len(departure)
            )
            requests["time"] += departure
            self._drive(trip.modes[trip.mode[leg]], trip.route(leg), requests, drives)
            rate = self.rates.modes[self.rates.row[person], trip.mode[leg]]
            utils += rate["per_second"] * drives["seconds"] + rate["per_metre"] * drives["metres"]
            utils -= scoring_rules(self.scenario).money[person] * drives["money"]
        return _Options(departure, departure + trip.seconds.sum() + drives["seconds"], utils)

    def _drive(self, mode: str, own_route: Indices, requests: Records, drives: Records) -> None:
        """The first request goes by her own route, and each other by the best."""
        found = find_routes(roads_of(self.scenario, mode), self.conditions, requests[1:], ONE_THREAD)
        first = np.append(0, len(own_route) + found.first)
        drive_routes(self.conditions, requests, first, np.append(own_route, found.links), drives)


@lean_kernel
def _stay_scores(
    rules: Rules, person: int, activity: int, arrival: Floats, departure: Floats, scores: Floats
) -> None:
    """By arrival and departure.

    Nobody leaves before she has come, but the first of each, her own, always fit.
    """
    rule = rules.activities[rules.group[person], rules.kind[activity]]
    for row in range(len(arrival)):
        for column in range(len(departure)):
            fits = departure[column] >= arrival[row] or row == column == 0
            scores[row, column] = stay_score(rule, arrival[row], departure[column]) if fits else -np.inf


@lean_kernel
def _night_scores(
    rules: Rules, person: int, last: int, departure: Floats, arrival: Floats, scores: Floats
) -> None:
    for row in range(len(departure)):
        for column in range(len(arrival)):
            scores[row, column] = night_score(rules, person, last, departure[row], arrival[column])
