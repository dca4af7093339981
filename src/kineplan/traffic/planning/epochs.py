"""The EM loop: draw, simulate, refit, and keep the best day seen."""

import time
from pathlib import Path

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.parallel import thread_pool
from kineplan.progress import progress_bar
from kineplan.traffic.day import Day
from kineplan.traffic.planning.checkpoint import Progress, fingerprint, restore, save
from kineplan.traffic.planning.ideal import Ideal, ideal_day
from kineplan.traffic.planning.result import PlanResult
from kineplan.traffic.planning.rounds import Planner
from kineplan.traffic.planning.schedule import NOISE, Objective, neediest, schedule
from kineplan.traffic.planning.world import freedom
from kineplan.traffic.scenario import Flags, Plans, Scenario
from kineplan.traffic.simulation import Simulation
from kineplan.traffic.sources import load

MOST_EPOCHS = 100_000
UNFINISHED_TRIP = 1000.0
"""What an unfinished trip costs when days are compared, in utils, whatever the scoring says of it."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped `plan`. `result` has the best plans so far."""

    def __init__(self, result: PlanResult):
        super().__init__()
        self.result = result


def plan(
    scenario: Scenario | StrPath = "synthtown",
    *,
    epochs: int = 20,
    objective: Objective = "system",
    max_shift: float | None = None,
    compliance: float = 1.0,
    seed: int = 0,
    threads: int | None = None,
    checkpoint: StrPath | None = None,
    resume: bool = False,
    progress: bool = True,
) -> PlanResult:
    """Choose every traveller's routes and departure times.

    Args:
        scenario: A scenario, or what `load` takes.
        epochs: Simulated days. In each, a traveller draws a new plan at most once.
        objective: "system" seeks the greatest total score; "user", what self-interested drivers would do.
        max_shift: The most minutes that a departure may move. 0 plans routes only.
        compliance: The share of travellers who follow their new plan. The others keep the given one.
        seed: With the same seed, the result is the same on any number of `threads`.
        checkpoint: A file that holds the state of the run after each epoch.
        resume: Go on from `checkpoint`, if it exists, to the result of an unbroken run.
        progress: Whether to show a progress bar.
    """
    _check(epochs, objective, max_shift, compliance)
    scenario, path = load(scenario), checkpoint and Path(checkpoint)
    run = fingerprint(scenario, epochs, objective, max_shift, compliance, seed) if path else ""
    saved = restore(path, run) if resume and path and path.exists() else None
    with thread_pool(threads) as workers, progress_bar("Planning", epochs + 1, show=progress) as advance:
        before = Simulation(scenario, seed=seed).finish()
        planner = Planner(scenario, freedom(before, np.inf if max_shift is None else 60 * max_shift), workers)
        follows = np.random.default_rng([seed, 0]).permutation(len(before.score)) < compliance * len(
            before.score
        )
        loop = _Loop(
            planner, before, ideal_day(scenario, planner.world.freedom, workers), objective, follows, saved
        )
        advance(len(loop.state.history))
        try:
            for epoch in range(len(loop.state.history) - 1, epochs):
                loop.run_epoch(epoch, epochs)
                if path:
                    save(loop.state, path, run)
                advance(1)
        except KeyboardInterrupt:
            raise Interrupted(loop.result()) from None
        return loop.result()


def _check(epochs: int, objective: str, max_shift: float | None, compliance: float) -> None:
    if not 1 <= epochs <= MOST_EPOCHS:
        raise InputError(f"epochs must be from 1 to {MOST_EPOCHS:,}, not {epochs}.")
    if objective not in ("system", "user"):
        raise InputError(f'objective must be "system" or "user", not {objective!r}.')
    if max_shift is not None and not max_shift >= 0:
        raise InputError(f"max_shift must be zero or more minutes, not {max_shift}.")
    if not 0 <= compliance <= 1:
        raise InputError(f"compliance must be a share from 0 to 1, not {compliance}.")


class _Loop:
    def __init__(
        self,
        planner: Planner,
        before: Day,
        ideal: Ideal,
        objective: Objective,
        follows: Flags,
        saved: Progress | None,
    ):
        self.planner, self.before, self.ideal, self.objective = planner, before, ideal, objective
        self.follows, self.clock = follows, time.process_time()
        idle = np.ones(len(follows), np.int32)
        self.state = saved or Progress(
            before.plans, before.plans, self._merit(before), idle, [_row(before, 0, 0)]
        )
        self.day = self._simulate(saved.plans) if saved else before

    def run_epoch(self, epoch: int, epochs: int) -> None:
        planner, state = self.planner, self.state
        random = np.random.default_rng([self.before.seed, 1 + epoch])
        share, batches, terms = schedule(self.objective, epoch, epochs, int(random.integers(2**62)))
        count = int(np.ceil(share * self.follows.sum()))
        persons = neediest(self.day, self.ideal.score, state.idle * self.follows, count, random)
        if epoch == 0 and self.follows.all():
            planner.start(self.ideal.plans, self.ideal.times)
        else:
            planner.observe(self.day, self.ideal.times)
        self.day = day = self._simulate(planner.draw(persons, terms, batches, together=epoch == 0))
        idle, merit = state.idle + 1, self._merit(day)
        idle[persons] = 1
        spent, self.clock = time.process_time() - self.clock, time.process_time()
        history = [*state.history, _row(day, len(persons), state.history[-1][-1] + spent)]
        better = merit > state.merit or self.objective == "user"
        # One assignment, so that Ctrl-C finds the state before this epoch or after it.
        self.state = Progress(
            day.plans, *((day.plans, merit) if better else (state.best, state.merit)), idle, history
        )

    def result(self) -> PlanResult:
        scenario, best, seed = self.planner.scenario, self.state.best, self.before.seed
        after = self.day if best is self.day.plans else self._simulate(best)
        origin, destination = scenario.population.trips
        return PlanResult(
            before=self.before,
            after=after,
            off_schedule=Simulation(scenario, best, seed=seed, jitter=NOISE / 60).finish(),
            bound_score=np.maximum(self.ideal.score, after.score),
            bound_trip_seconds=self.ideal.times.arrival[destination] - self.ideal.times.departure[origin],
            objective=self.objective,
            rows=np.array(self.state.history),
        )

    def _simulate(self, plans: Plans) -> Day:
        return Simulation(self.planner.scenario, plans, seed=self.before.seed).finish()

    def _merit(self, day: Day) -> float:
        if day.unfinished_trips > self.before.unfinished_trips:
            return -np.inf
        return float(day.score.sum() - UNFINISHED_TRIP * day.unfinished_trips)


def _row(day: Day, drawn: int, cpu_seconds: float) -> tuple[float, ...]:
    return day.mean_score, day.mean_trip_min, day.unfinished_trips, drawn, cpu_seconds
