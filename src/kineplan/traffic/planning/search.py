"""A planning run: propose plans, simulate them, and keep the best day seen, phase after phase."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Flags, Indices
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.planning.checkpoint import EpochFigures, Progress
from kineplan.traffic.planning.choice.context import DrawSettings
from kineplan.traffic.planning.choice.planner import Planner
from kineplan.traffic.planning.empty_road import EmptyRoadDay
from kineplan.traffic.planning.ledger.spillback import is_gridlocked
from kineplan.traffic.planning.options import PlannerOptions
from kineplan.traffic.planning.priority import DEFAULT_VALUE_OF_TIME, chosen_to_draw
from kineplan.traffic.scoring.rules import usual_values_of_time
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import Simulation


class Proposal(NamedTuple):
    plans: Plans
    drawn: Indices = np.empty(0, np.int32)
    """The persons who drew."""


class Best(NamedTuple):
    plans: Plans
    merit: float
    """The highest so far, by the measure of the phases."""


class Round(NamedTuple):
    """Who draws, and how."""

    persons: Indices
    settings: DrawSettings
    batches: int


@dataclass
class Phase(ABC):
    """Some epochs with one way to make plans, and one way to judge them."""

    epochs: range

    @abstractmethod
    def propose(self, search: "Search") -> Proposal:
        """The plans of the next epoch."""

    def judge(self, search: "Search", day: Day) -> Best:
        """The best plans, with the day of that epoch considered. By default, the latest."""
        return Best(day.plans, search.progress.merit)


@dataclass
class Search:
    """What the phases share.

    `progress` is replaced whole after an epoch, so Ctrl-C never finds it half changed.
    """

    planner: Planner
    before: Day
    """The given day."""
    empty_road: EmptyRoadDay
    follows: Flags
    """Who takes a new plan."""
    options: PlannerOptions
    noise: float
    """The standard deviation of departures, in seconds, that plans should withstand."""
    phases: list[Phase]
    """Those that are not over yet."""
    progress: Progress

    def __post_init__(self) -> None:
        self._last_day = self.before
        self._clock = time.process_time()

    @property
    def epoch(self) -> int:
        """The next one, counted from 0."""
        return len(self.progress.history) - 1

    def run_epoch(self) -> None:
        self.phases = [phase for phase in self.phases if phase.epochs and self.epoch < phase.epochs.stop]
        phase = self.phases[0]
        plans, drawn = phase.propose(self)
        day = self.day_of(plans)
        best = phase.judge(self, day)
        idle = self.progress.idle + 1
        idle[drawn] = 1
        now = time.process_time()
        cpu_seconds = self.progress.history[-1].cpu_s + now - self._clock
        self._clock = now
        self.progress = Progress(
            plans=plans,
            best=best.plans,
            merit=best.merit,
            idle=idle,
            gridlocks=self.progress.gridlocks + is_gridlocked(day, self.options),
            history=[*self.progress.history, EpochFigures.of(day, len(drawn), cpu_seconds)],
        )

    def day_of(self, plans: Plans) -> Day:
        """The day that `plans` give. The last one is kept."""
        if self._last_day.plans is not plans:
            self._last_day = self.before  # This frees the last day's memory before the next is made.
            self._last_day = Simulation(self.before.scenario, plans, seed=self.before.seed).finish()
        return self._last_day

    def count(self, share: float) -> int:
        """How many persons are that share of those who follow."""
        return int(np.ceil(share * self.follows.sum()))

    def round(self, day: Day, count: int, batch: float, settings: DrawSettings) -> Round:
        """This epoch's round, of the `count` persons who stand to gain most after `day`.

        The settings get the options of the route search, a seed, and utils of the scenario's own scale.
        """
        options = self.options
        random = np.random.default_rng([self.before.seed, 1 + self.epoch])
        scale = float(usual_values_of_time(day.scenario).max()) / DEFAULT_VALUE_OF_TIME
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
        idle = self.progress.idle * self.follows
        followers = int(self.follows.sum())
        persons = chosen_to_draw(day, self.empty_road.score, idle, min(count, followers), options, random)
        return Round(persons, settings, int(np.ceil(count / max(1, followers) / batch)))
