"""What people would do by themselves: the search of `run`, with the result of `plan`."""

from dataclasses import replace

import numpy as np

from kineplan.parallel import thread_pool
from kineplan.traffic.coevolution.checkpoint import is_of_search
from kineplan.traffic.coevolution.regret import regret
from kineplan.traffic.coevolution.run import run
from kineplan.traffic.coevolution.run_result import RunResult
from kineplan.traffic.coevolution.schedule import iterations_to_settle, searchable
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.planning.checkpoint import EpochFigures, restore, run_fingerprint
from kineplan.traffic.planning.choice.bounds import bounds_round
from kineplan.traffic.planning.choice.ways import WayFinder
from kineplan.traffic.planning.empty_road import empty_road_day
from kineplan.traffic.planning.options import (
    USUAL_EPOCHS,
    Execution,
    Request,
)
from kineplan.traffic.planning.plan_result import REPORTED_DAYS, PlanResult, plan_result
from kineplan.traffic.planning.system_optimum import system_optimum
from kineplan.traffic.results import Interrupted
from kineplan.traffic.simulation.simulator import Simulation


def user_equilibrium(
    scenario: Scenario, request: Request, execution: Execution, *, iterations: int | None, assess: bool
) -> PlanResult:
    """Search for `iterations`, by default enough to settle. To `assess`, add the regret and the optimum."""
    threads, path, resume, progress = execution
    start = scenario
    if (
        path and resume and path.exists() and not is_of_search(path)
    ):  # The planner once sought equilibria too.
        start = replace(
            scenario, plans=restore(path, scenario, run_fingerprint(scenario, request, "user")).plans
        )
        path = None
    start = searchable(start)
    # The search takes the scoring at its word, so the days that it is compared with do too.
    request = replace(
        request,
        epochs=min(request.epochs, USUAL_EPOCHS),
        free_times=True,
        modes=start.replanning.changes_modes,
    )
    try:
        found = run(
            start,
            iterations=iterations or iterations_to_settle(start),
            max_shift=request.max_shift,
            compliance=request.compliance,
            seed=request.seed,
            threads=threads,
            checkpoint=path,
            resume=resume,
            progress=progress,
        )
    except Interrupted as stop:
        raise Interrupted(_result(scenario, request, stop.result, threads)) from None
    result = _result(scenario, request, found, threads)
    if not assess:
        return result
    untolled = replace(scenario, tolls=LinkWindows())
    try:
        optimum = system_optimum(
            untolled, replace(request, max_loss=np.inf), execution._replace(checkpoint=None)
        )
        gains = regret(result.after, seed=request.seed, max_shift=request.max_shift, progress=progress)
    except KeyboardInterrupt:
        raise Interrupted(result) from None
    best = max(optimum.after, result.after, key=lambda day: day.score_tolls_returned)
    return replace(result, optimum=best, regret=gains)


def _result(scenario: Scenario, request: Request, found: RunResult, threads: int | None) -> PlanResult:
    before = Simulation(scenario, seed=request.seed).finish()
    bounds = bounds_round(before, request.max_shift_seconds, free_times=True)
    history = [
        EpochFigures(row.mean_score, row.mean_trip_min, row.unfinished_trips, np.nan, np.nan)
        for row in found.rows
    ]
    days = 1 if found.interrupted else REPORTED_DAYS
    with thread_pool(threads) as workers:
        finder = WayFinder(scenario, bounds, modes=request.modes, threads=workers.count)
        _, empty_road = empty_road_day(before, bounds, finder, workers)
        result = plan_result(
            request, scenario, found.scenario, found.plans, empty_road, history, days, workers
        )
    return replace(result, objective="user", settling=str(found.settling))
