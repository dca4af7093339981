"""`plan`: the main job."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.parallel import Workers, thread_pool
from kineplan.progress import progress_bar
from kineplan.traffic.loading import load
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.planning.checkpoint import (
    EpochFigures,
    Fingerprint,
    Progress,
    fingerprint,
    refuse_unfinished,
    restore,
    save,
)
from kineplan.traffic.planning.choice.bounds import bounds_round
from kineplan.traffic.planning.choice.planner import Planner, fitted_to
from kineplan.traffic.planning.empty_road import empty_road_day
from kineplan.traffic.planning.equilibrium import equilibrium_phases
from kineplan.traffic.planning.optimum import optimum_phases, total_merit
from kineplan.traffic.planning.options import OFF_SCHEDULE_MINUTES, Objective, PlannerOptions
from kineplan.traffic.planning.plan_result import PlanResult
from kineplan.traffic.planning.regret import sampled_regret
from kineplan.traffic.planning.search import Search
from kineplan.traffic.results import Interrupted
from kineplan.traffic.simulation.simulator import Simulation

MOST_EPOCHS = 100_000
REGRET_SAMPLE = 100


def plan(
    scenario: Scenario | StrPath = "synthtown",
    *,
    epochs: int = 20,
    objective: Objective = "system",
    max_shift: float | None = None,
    compliance: float = 1.0,
    jitter: float = OFF_SCHEDULE_MINUTES,
    options: PlannerOptions | None = None,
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
        options: The constants of the search.
        seed: The same seed gives the same result.
        threads: How many to use; by default all. It changes no result.
        checkpoint: A file that holds the state of the run after each epoch. That of an unfinished run is
            never replaced.
        resume: Go on from `checkpoint`, if it exists, to the result of an unbroken run.
        assess: For "user", whether to add the regret and the system optimum, which doubles the time.
        progress: Whether to show a progress bar.
    """
    _check(epochs, objective, max_shift, compliance, jitter)
    scenario = load(scenario, threads=threads)
    options = options or PlannerOptions()
    shift = np.inf if max_shift is None else 60.0 * max_shift
    path = Path(checkpoint) if checkpoint else None
    asked = epochs, objective, shift, float(compliance), float(jitter), seed
    run = fingerprint(scenario, asked=asked, options=options) if path else {}
    saved = _saved_progress(path, resume, scenario, run)
    with thread_pool(threads) as workers, progress_bar("Planning", epochs + 1, show=progress) as advance:
        search = _new_search(scenario, epochs, objective, shift, compliance, jitter, options, seed, workers)
        search.progress = saved or search.progress
        del saved  # Its plans are large, and the search soon has others.
        advance(search.epoch + 1)
        try:
            while search.epoch < epochs:
                search.run_epoch()
                if path:
                    save(search.progress, path, run, epochs)
                advance(1)
        except KeyboardInterrupt:
            raise Interrupted(_result(search, objective)) from None
    bounds = search.planner.bounds
    result = _result(search, objective)
    if objective == "system" or not assess:
        return result
    alike = partial(
        plan, epochs=epochs, max_shift=max_shift, compliance=compliance, jitter=jitter, options=options
    )
    try:
        optimum = alike(replace(scenario, tolls=LinkWindows()), seed=seed, threads=threads, progress=progress)
        regret = sampled_regret(fitted_to(result.after, bounds), result.after, REGRET_SAMPLE, seed, progress)
    except KeyboardInterrupt:
        raise Interrupted(result) from None
    best = max(optimum.after, result.after, key=lambda day: day.score_tolls_returned)
    return replace(result, optimum=best, regret=regret)


def _saved_progress(path: Path | None, resume: bool, scenario: Scenario, run: Fingerprint) -> Progress | None:
    if path is None or not path.exists():
        return None
    if resume:
        return restore(path, scenario, run)
    refuse_unfinished(path)
    return None


def _new_search(
    scenario: Scenario,
    epochs: int,
    objective: Objective,
    shift: float,
    compliance: float,
    jitter: float,
    options: PlannerOptions,
    seed: int,
    workers: Workers,
) -> Search:
    persons = len(scenario.population)
    before = Simulation(scenario, seed=seed).finish()
    bounds = bounds_round(before, shift)
    empty_road_plans, empty_road = empty_road_day(scenario, bounds, workers)
    if objective == "system":
        phases = optimum_phases(epochs, empty_road_plans)
        merit = total_merit(before, before)
    else:
        phases = equilibrium_phases(epochs, empty_road_plans, options)
        merit = -np.inf
    return Search(
        planner=Planner(scenario, bounds, workers),
        before=before,
        empty_road=empty_road,
        follows=np.random.default_rng([seed, 0]).permutation(persons) < compliance * persons,
        options=options,
        noise=60.0 * jitter,
        phases=phases,
        progress=Progress(
            before.plans, before.plans, merit, np.ones(persons, np.int32), 0, [EpochFigures.of(before)]
        ),
    )


def _result(search: Search, objective: Objective) -> PlanResult:
    del search.planner  # Its ledger is the largest thing in memory.
    after = search.day_of(search.progress.best)
    times = search.empty_road.times
    origin, destination = after.scenario.population.trips
    return PlanResult(
        before=search.before,
        after=after,
        off_schedule=Simulation(
            after.scenario, after.plans, seed=after.seed, jitter=OFF_SCHEDULE_MINUTES
        ).finish(),
        bound_score=np.maximum(search.empty_road.score, after.score),
        bound_trip_seconds=times.arrival[destination] - times.departure[origin],
        objective=objective,
        rows=np.array(search.progress.history),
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
