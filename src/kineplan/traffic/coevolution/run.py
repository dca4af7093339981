"""`run`: what people would do by themselves."""

import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.parallel import thread_pool
from kineplan.progress import progress_bar
from kineplan.traffic.checkpoints import fingerprint, refuse_unfinished
from kineplan.traffic.coevolution.checkpoint import restore, save
from kineplan.traffic.coevolution.run_result import RunResult
from kineplan.traffic.coevolution.schedule import (
    USUAL_ITERATIONS,
    stated_iterations,
    with_standard_strategies,
    without_strategies,
)
from kineplan.traffic.coevolution.search import Coevolution
from kineplan.traffic.coevolution.settling import settling
from kineplan.traffic.loading import load
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.results import Interrupted

Strategies = Literal["config", "standard"]

SECONDS_BETWEEN_CHECKPOINTS = 30.0


def run(
    scenario: Scenario | StrPath = "synthtown",
    *,
    iterations: int | None = None,
    strategies: Strategies = "config",
    without: str | Iterable[str] = (),
    max_shift: float | None = None,
    compliance: float = 1.0,
    seed: int = 0,
    threads: int | None = None,
    checkpoint: StrPath | None = None,
    resume: bool = False,
    progress: bool = True,
) -> RunResult:
    """Run MATSim's search: each day, some try other routes, times and modes, and keep what serves them.

    Args:
        scenario: A scenario, or what `load` takes.
        iterations: By default the config's or, if it asks for none, 200.
        strategies: Those of the "config", or the "standard" ones, which also serve where it has none.
        without: Names of the config's strategies to leave out.
        max_shift: The most minutes that a departure may move.
        compliance: The share of persons who replan. The others keep their given plans.
        seed: The same seed gives the same result.
        threads: How many to route on; by default all. It changes no result.
        checkpoint: A file that gets the state of the run every half minute and at Ctrl-C. That of an
            unfinished run is never replaced.
        resume: Go on from `checkpoint`, if it exists, to the result of an unbroken run.
        progress: Whether to show a progress bar.
    """
    scenario = with_strategies(load(scenario, threads=threads), strategies, without)
    if iterations is None:
        iterations = stated_iterations(scenario.replanning) or USUAL_ITERATIONS
    path = Path(checkpoint) if checkpoint else None
    if path and path.exists() and not resume:
        refuse_unfinished(path)
    with thread_pool(threads) as workers, progress_bar("Iterating", iterations + 1, show=progress) as advance:
        search = Coevolution(
            scenario, iterations, seed=seed, max_shift=max_shift, compliance=compliance, workers=workers
        )
        asked = iterations, seed, None if max_shift is None else float(max_shift), float(compliance)
        digests = fingerprint(scenario, search=asked) if path else {}
        if path and path.exists() and resume:
            restore(search, path, digests)
        advance(search.iteration + 1)
        saved_at = time.monotonic()
        try:
            while search.iteration < iterations:
                search.advance()
                advance(1)
                is_due = time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS
                if path and (is_due or (search.iteration == iterations and path.exists())):
                    save(search, path, digests)
                    saved_at = time.monotonic()
        except KeyboardInterrupt:
            if path:
                save(search, path, digests)
            raise Interrupted(result_of(search)) from None
    return result_of(search)


def with_strategies(
    scenario: Scenario, strategies: Strategies, without: str | Iterable[str] = ()
) -> Scenario:
    """The scenario with the strategies that these arguments of `run` ask for."""
    if strategies not in ("config", "standard"):
        raise InputError(f'strategies must be "config" or "standard", not {strategies!r}.')
    chosen = scenario if strategies == "config" else with_standard_strategies(scenario)
    return without_strategies(chosen, [without] if isinstance(without, str) else without)


def result_of(search: Coevolution) -> RunResult:
    """Where a search stands."""
    memory, _, history = search.state
    day = search.day
    last_innovation = search.schedule.last_innovation
    if search.notes:
        day = replace(day, scenario=day.scenario.with_notes(*search.notes))
    return RunResult(
        search.given, day, memory, history, last_innovation, settling(history, last_innovation, day)
    )
