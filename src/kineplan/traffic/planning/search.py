"""A planning run: propose plans, simulate them, and keep those whose expected day is best."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.parallel import Workers
from kineplan.traffic.base.arrays import Floats, Indices
from kineplan.traffic.model.checks import vouch_for
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.planning.checkpoint import EpochFigures, Progress
from kineplan.traffic.planning.choice.bounds import bounds_round
from kineplan.traffic.planning.choice.context import DrawSettings
from kineplan.traffic.planning.choice.planner import Planner, expected_times
from kineplan.traffic.planning.choice.preferred_times import total_shift_cost
from kineplan.traffic.planning.choice.ways import WayFinder
from kineplan.traffic.planning.empty_road import empty_road_day
from kineplan.traffic.planning.expectation import (
    JUDGING,
    Expectation,
    affordable_days,
    day_and_expectation,
    day_seeds,
    expectation,
)
from kineplan.traffic.planning.given_plans import cut_off, moved_ends, with_given_plans
from kineplan.traffic.planning.ledger.quiet import quiet_links
from kineplan.traffic.planning.ledger.sheltered import links_without_queues, mean_waits
from kineplan.traffic.planning.ledger.spillback import gridlock_share
from kineplan.traffic.planning.options import Request
from kineplan.traffic.planning.priority import DEFAULT_VALUE_OF_TIME, chosen_to_draw
from kineplan.traffic.planning.protection import excess_loss, loss_limit, no_protection, protection_after
from kineplan.traffic.scoring.rules import usual_values_of_time
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import Simulation

UNFINISHED_TRIP = 1000.0
"""What an unfinished trip costs when days are compared, in utils, whatever the scoring says of it."""
EXCESS_COST = 5.0
"""So many more than itself, for each util that somebody loses beyond the limit."""
JUDGED_PERSON_DAYS = 8000
"""An epoch's plans are judged on enough noisy days to make so many days of single persons,"""
MOST_JUDGED_DAYS = 8
"""but on no more than these."""
GIVEN_DAYS = 4
"""Each person's score with her given plan is the mean over so many, or over more if an epoch has more."""
MOST_RESCUES = 3
"""How often in an epoch those whom it cuts off get their given plans back."""
DRAWING, ROUTING = range(2)
"""The purposes of random numbers."""


class Proposal(NamedTuple):
    plans: Plans
    drawn: Indices
    """The persons who drew."""


class Round(NamedTuple):
    """Who draws, and how."""

    persons: Indices
    settings: DrawSettings
    batches: int


Proposer = Callable[["Search"], Proposal | None]
"""Makes the plans of the next epoch; None if nobody draws in it."""


class Search:
    """The state of a run. `progress` is replaced whole after an epoch, so Ctrl-C never finds it half changed.

    Args:
        scenario: Its plans are the given ones.
        request: What is asked.
        propose: What an epoch does.
        workers: The threads to use.
    """

    def __init__(self, scenario: Scenario, request: Request, propose: Proposer, workers: Workers):
        persons = len(scenario.population)
        self.scenario = scenario
        self.request = request
        self.options = request.options
        self.workers = workers
        self._propose = propose
        judged_days = min(MOST_JUDGED_DAYS, -(-JUDGED_PERSON_DAYS // persons))
        self._judging_seeds = day_seeds(request.seed, JUDGING, judged_days)
        before, expected = self._days_of(scenario.plans)
        self._last_day: Day | None = before
        self._given_trip_seconds = before.trip_seconds
        self.loss_limit = loss_limit(scenario, request.max_loss)
        self._given_score = self._mean_given_score(expected)
        self.bounds = bounds_round(before, request.max_shift_seconds, free_times=request.free_times)
        self.finder = WayFinder(scenario, self.bounds, modes=request.modes, threads=workers.count)
        plans, self.empty_road = empty_road_day(before, self.bounds, self.finder, workers)
        self.empty_road_plans: Plans | None = plans
        """They are large, and only the first epoch needs them."""
        self.planner = Planner(scenario, self.bounds, workers, modes=request.modes)
        self.follows = (
            np.random.default_rng([request.seed, 0]).permutation(persons) < request.compliance * persons
        )
        """Who takes a new plan."""
        self.given_merit = self.merit(before, expected)
        self.progress = Progress(
            plans=scenario.plans,
            best=scenario.plans,
            merit=self.given_merit,
            idle=np.ones(persons, np.int32),
            protection=no_protection(persons),
            gridlocks=0,
            history=[EpochFigures.of(before, expected)],
        )
        self._clock = time.process_time()

    def _mean_given_score(self, judged: Expectation) -> Floats:
        """By person, over the `judged` days and as many more as the limit on losses needs."""
        seeds = day_seeds(self.request.seed, JUDGING, affordable_days(self.scenario, GIVEN_DAYS))
        if not self.request.jitter or self.loss_limit == np.inf or judged.days >= len(seeds):
            return judged.score
        more = expectation(
            self.scenario, self.scenario.plans, self.request.jitter, seeds[judged.days :], self.workers
        )
        return np.average([judged.score, more.score], axis=0, weights=[judged.days, more.days])

    def resume(self, saved: Progress) -> None:
        """Go on from `saved`. If its best plans were judged by other rules, they are judged again."""
        if np.isnan(saved.merit):
            day = self.day_of(saved.best)
            merit = self.merit(day, self.expect(day))
            best = saved.best if merit > self.given_merit else self.scenario.plans
            saved = replace(saved, best=best, merit=max(merit, self.given_merit))
        self.progress = saved

    @property
    def epoch(self) -> int:
        """The next one, counted from 0."""
        return len(self.progress.history) - 1

    def run_epoch(self) -> None:
        proposal = self._propose(self)
        if proposal is None:
            history = self.progress.history
            self.progress = replace(self.progress, history=[*history, history[-1]._replace(drawn=0)])
            return
        plans, drawn = proposal
        vouch_for(self.scenario, plans.legs)
        self.empty_road_plans = None
        day, expected = self.judge(plans)
        merit = self.merit(day, expected)
        locks = max(gridlock_share(day), expected.gridlock_share) > self.options.gridlock_share
        protection = self.progress.protection
        if not locks:
            loss = self._given_score - expected.score
            protection = protection_after(day.scenario, protection, loss, self.loss_limit)
        idle = self.progress.idle + 1
        idle[drawn] = 1
        now = time.process_time()
        cpu_seconds = self.progress.history[-1].cpu_s + now - self._clock
        self._clock = now
        self.progress = Progress(
            plans=day.plans,
            best=day.plans if merit > self.progress.merit else self.progress.best,
            merit=max(merit, self.progress.merit),
            idle=idle,
            protection=protection,
            gridlocks=self.progress.gridlocks + locks,
            history=[*self.progress.history, EpochFigures.of(day, expected, len(drawn), cpu_seconds)],
        )

    def judge(self, plans: Plans) -> tuple[Day, Expectation]:
        """The `day_that_cuts_nobody_off`, and what its plans are expected to give."""
        self.forget_day()
        self._last_day, expected = self._days_of(plans)
        day = self.day_that_cuts_nobody_off(plans)
        return day, expected if day.plans is plans else self.expect(day)

    def expect(self, day: Day) -> Expectation:
        """What the plans of `day` give on the noisy days by which all epochs are judged."""
        if not self.request.jitter:
            return Expectation.of(day)
        return expectation(self.scenario, day.plans, self.request.jitter, self._judging_seeds, self.workers)

    def _days_of(self, plans: Plans) -> tuple[Day, Expectation]:
        request = self.request
        return day_and_expectation(
            self.scenario, plans, request.seed, request.jitter, self._judging_seeds, self.workers
        )

    def merit(self, day: Day, expected: Expectation) -> float:
        """The expected total score, less the costs of shifts and losses. Cutting somebody off never wins."""
        if cut_off(self._given_trip_seconds, day).any():
            return -np.inf
        preferred = self.bounds.preferred
        shift = np.where(moved_ends(day.scenario.plans, day.plans), day.plans.end_time - preferred.time, 0.0)
        unfinished = max(day.unfinished_trips, expected.headline["unfinished_trips"])
        costs = total_shift_cost(preferred, shift) + UNFINISHED_TRIP * unfinished
        costs += EXCESS_COST * excess_loss(self._given_score - expected.score, self.loss_limit)
        # The punctual day is the one that is written, so it must be no worse than the noisy ones promise.
        return float(min(expected.score.sum(), day.score.sum()) - costs)

    def day_that_cuts_nobody_off(self, plans: Plans) -> Day:
        """The day of `plans`, after those who would no longer finish a trip got their given plans back.

        In a gridlock that would not help, so they do not.
        """
        day = self.day_of(plans)
        for _ in range(MOST_RESCUES):
            persons = cut_off(self._given_trip_seconds, day)
            if not persons.any() or persons.sum() > max(10, self.options.gridlock_share * len(persons)):
                break
            day = self.day_of(with_given_plans(day.scenario, day.plans, persons))
        return day

    def refit(self, day: Day, persons: Indices, noise: float) -> None:
        """Fit the planner to `day`, for some persons who are about to draw with `noise`, in seconds."""
        departure = expected_times(day, self.empty_road.times).departure
        ways = self.finder.ways(day.plans.legs, departure, persons, self.random(ROUTING))
        self.planner.protection = self.progress.protection
        waits = mean_waits(self.scenario, day.passages)
        self.planner.keeper.simplify(
            links_without_queues(self.scenario, waits), quiet_links(day, waits, noise)
        )
        self.planner.refit(day, self.empty_road.times, ways)
        self.forget_day()

    def random(self, purpose: int) -> np.random.Generator:
        """Random numbers that serve this `purpose` in this epoch alone."""
        return np.random.default_rng([self.request.seed, 1 + self.epoch, purpose])

    def day_of(self, plans: Plans) -> Day:
        """The day that `plans` give. The last one is kept."""
        if self._last_day is None or self._last_day.plans is not plans:
            self.forget_day()
            self._last_day = Simulation(self.scenario, plans, seed=self.request.seed).finish()
        return self._last_day

    def forget_day(self) -> None:
        """Free the memory of the last day."""
        self._last_day = None

    def count(self, share: float) -> int:
        """How many persons are that share of those who follow."""
        return int(np.ceil(share * self.follows.sum()))

    def round(self, day: Day, count: int, batch: float, settings: DrawSettings) -> Round:
        """This epoch's round, of the `count` persons who stand to gain most after `day`.

        The settings get the options of the route search, a seed, and utils of the scenario's own scale.
        """
        random = self.random(DRAWING)
        options = self.options
        scale = float(usual_values_of_time(self.scenario).max()) / DEFAULT_VALUE_OF_TIME
        settings = settings._replace(
            seed=int(random.integers(2**62)),
            window=float(settings.window),
            noise_weight=float(settings.noise_weight),
            least_gain=scale * settings.least_gain,
            temperature=scale * settings.temperature,
            candidates=options.candidates,
            heuristic_weight=float(options.heuristic_weight),
            heuristic_growth=float(options.heuristic_growth),
            visits_per_second=float(options.visits_per_second),
        )
        turn = self.progress.idle * self.follows * self.progress.protection.weights
        followers = int(self.follows.sum())
        persons = chosen_to_draw(day, self.empty_road.score, turn, min(count, followers), options, random)
        return Round(persons, settings, int(np.ceil(count / max(1, followers) / batch)))
