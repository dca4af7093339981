"""A run for the greatest total score, from its checkpoint to its result."""

from kineplan.parallel import thread_pool
from kineplan.progress import progress_bar
from kineplan.traffic.checkpoints import refuse_unfinished
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.planning.checkpoint import restore, run_fingerprint, save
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
    steps = request.epochs + 2
    with thread_pool(threads) as workers, progress_bar("Planning", steps, show=progress) as advance:
        search = Search(scenario, request, next_plans, workers)
        if saved:
            search.resume(saved)
        del saved  # Its plans are large, and the search soon has others.
        advance(search.epoch + 1)
        try:
            while search.epoch < request.epochs:
                search.run_epoch()
                if path:
                    save(search.progress, path, digests, request)
                advance(1)
            del search.planner  # Its ledger is the largest thing in memory.
            return _result(search, REPORTED_DAYS)
        except KeyboardInterrupt:
            raise Interrupted(_result(search, 1)) from None


def _result(search: Search, days: int) -> PlanResult:
    after = search.day_of(search.progress.best)
    history = search.progress.history
    return plan_result(search.request, search.before, after, search.empty_road, history, days, search.workers)
