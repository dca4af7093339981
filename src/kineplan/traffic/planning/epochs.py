"""`plan`: the main job."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.parallel import thread_pool
from kineplan.progress import progress_bar
from kineplan.traffic.planning.checkpoint import fingerprint, restore, save
from kineplan.traffic.planning.ideal import ideal_day
from kineplan.traffic.planning.loop import Loop
from kineplan.traffic.planning.regret import regret
from kineplan.traffic.planning.result import PlanResult
from kineplan.traffic.planning.rounds import Planner
from kineplan.traffic.planning.schedule import NOISE, Objective
from kineplan.traffic.planning.world import freedom
from kineplan.traffic.scenario import LinkWindows, Scenario
from kineplan.traffic.simulation import Simulation
from kineplan.traffic.sources import load

MOST_EPOCHS = 100_000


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
    jitter: float = NOISE / 60,
    seed: int = 0,
    threads: int | None = None,
    checkpoint: StrPath | None = None,
    resume: bool = False,
    assess: bool = True,
    progress: bool = True,
) -> PlanResult:
    """Choose every traveller's routes and departure times.

    Args:
        scenario: A scenario, or what `load` takes.
        epochs: Simulated days. In each, a traveller draws a new plan at most once.
        objective: "system" seeks the greatest total score; "user", what self-interested drivers would do.
        max_shift: The most minutes that a departure may move. 0 plans routes only.
        compliance: The share of travellers who follow their new plan. The others keep the given one.
        jitter: The plans allow for departures that are off by so many minutes, as a standard deviation.
        seed: With the same seed, the result is the same on any number of `threads`.
        checkpoint: A file that holds the state of the run after each epoch.
        resume: Go on from `checkpoint`, if it exists, to the result of an unbroken run.
        assess: For "user", whether to add the regret and the system optimum, which doubles the time.
        progress: Whether to show a progress bar.
    """
    _check(epochs, objective, max_shift, compliance, jitter)
    scenario, path = load(scenario), Path(checkpoint) if checkpoint else None
    run = fingerprint(scenario, epochs, objective, max_shift, compliance, jitter, seed) if path else ""
    saved = restore(path, run) if resume and path and path.exists() else None
    with thread_pool(threads) as workers, progress_bar("Planning", epochs + 1, show=progress) as advance:
        before, people = Simulation(scenario, seed=seed).finish(), len(scenario.population)
        bounds = freedom(before, np.inf if max_shift is None else 60 * max_shift)
        follows = np.random.default_rng([seed, 0]).permutation(people) < compliance * people
        ideal = ideal_day(scenario, bounds, workers)
        loop = Loop(
            Planner(scenario, bounds, workers), before, ideal, follows, objective, epochs, 60 * jitter
        )
        loop.state = saved or loop.state
        advance(len(loop.state.history))
        try:
            while len(loop.state.history) <= epochs:
                loop.run_epoch()
                if path:
                    save(loop.state, path, run)
                advance(1)
        except KeyboardInterrupt:
            raise Interrupted(_result(loop)) from None
    result = _result(loop)
    if objective == "system" or not assess:
        return result
    try:
        optimum = plan(
            replace(scenario, tolls=LinkWindows()),
            epochs=epochs,
            max_shift=max_shift,
            compliance=compliance,
            jitter=jitter,
            seed=seed,
            threads=threads,
            progress=progress,
        )
        found = regret(result.after, bounds=bounds, seed=seed, progress=progress)
    except KeyboardInterrupt:
        raise Interrupted(result) from None
    best = max(optimum.after, result.after, key=lambda day: day.score_tolls_returned)
    return replace(result, optimum=best, regret=found)


def _result(loop: Loop) -> PlanResult:
    del loop.planner  # Its ledger is the largest thing in memory.
    after, ideal, scenario = loop.day_of(loop.state.best), loop.ideal, loop.before.scenario
    origin, destination = scenario.population.trips
    return PlanResult(
        before=loop.before,
        after=after,
        off_schedule=Simulation(scenario, after.plans, seed=after.seed, jitter=NOISE / 60).finish(),
        bound_score=np.maximum(ideal.score, after.score),
        bound_trip_seconds=ideal.times.arrival[destination] - ideal.times.departure[origin],
        objective=loop.objective,
        rows=np.array(loop.state.history),
    )


def _check(epochs: int, objective: str, max_shift: float | None, compliance: float, jitter: float) -> None:
    if not 1 <= epochs <= MOST_EPOCHS:
        raise InputError(f"epochs must be from 1 to {MOST_EPOCHS:,}, not {epochs}.")
    if objective not in ("system", "user"):
        raise InputError(f'objective must be "system" or "user", not {objective!r}.')
    if max_shift is not None and not max_shift >= 0:
        raise InputError(f"max_shift must be zero or more minutes, not {max_shift}.")
    if not 0 <= jitter <= 120:
        raise InputError(f"jitter must be from 0 to 120 minutes, not {jitter}.")
    if not 0 <= compliance <= 1:
        raise InputError(f"compliance must be a share from 0 to 1, not {compliance}.")
