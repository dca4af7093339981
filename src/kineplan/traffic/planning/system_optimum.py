"""A run for the greatest total score, from its checkpoint to its result."""

from collections.abc import Callable
from functools import partial

from kineplan.parallel import thread_pool
from kineplan.progress import progress_bar
from kineplan.traffic.checkpoints import refuse_unfinished
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.planning.checkpoint import Saver, restore, run_fingerprint
from kineplan.traffic.planning.optimum import next_plans
from kineplan.traffic.planning.options import (
    Execution,
    Request,
)
from kineplan.traffic.planning.plan_result import REPORTED_DAYS, PlanResult, plan_result
from kineplan.traffic.planning.search import Search
from kineplan.traffic.results import Interrupted


def system_optimum(scenario: Scenario, request: Request, execution: Execution) -> PlanResult:
    threads, path, resume, progress = execution
    digests = run_fingerprint(scenario, request, "system") if path else {}
    saved = None
    if path and path.exists():
        if resume:
            saved = restore(path, scenario, digests)
        else:
            refuse_unfinished(path)
    saver = Saver(path, digests, request)
    steps = request.epochs + 2
    with thread_pool(threads) as workers, progress_bar("Planning", steps, show=progress) as advance:
        search = Search(scenario, request, next_plans, workers)
        if saved:
            search.resume(saved)
            saver.saved_rows = len(saved.history)
        del saved  # Its plans are large, and the search soon has others.
        advance(search.epoch + 1)
        try:
            while search.epoch < request.epochs:
                search.run_epoch()
                saver.save_if_due(search.progress)
                advance(1)
            saver.save(search.progress)
        except KeyboardInterrupt:
            saver.save(search.progress)
            raise Interrupted(_result_of(search)(days=1)) from None
        result = _result_of(search)
        del search  # What it holds is large.
        try:
            return result(days=REPORTED_DAYS)
        except KeyboardInterrupt:
            raise Interrupted(result(days=1)) from None


def _result_of(search: Search) -> Callable[..., PlanResult]:
    """`plan_result` for the best plans so far, but for its number of `days`."""
    scenario = search.scenario
    found = search.progress.best, search.empty_road, search.progress.history
    return partial(plan_result, search.request, scenario, scenario, *found, workers=search.workers)
