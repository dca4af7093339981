"""`plan`: the main job."""

from pathlib import Path

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic.loading import load
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.planning.options import (
    USUAL_EPOCHS,
    Execution,
    Objective,
    PlannerOptions,
    Request,
)
from kineplan.traffic.planning.plan_result import PlanResult
from kineplan.traffic.planning.system_optimum import system_optimum
from kineplan.traffic.planning.user_equilibrium import user_equilibrium
from kineplan.traffic.simulation.simulator import OFF_SCHEDULE_MINUTES


def plan(
    scenario: Scenario | StrPath = "synthtown",
    *,
    epochs: int | None = None,
    objective: Objective = "system",
    max_shift: float | None = None,
    free_times: bool = False,
    max_loss: float | None = None,
    modes: bool = False,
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
    """Choose every traveller's routes, departure times and connections, and on request her modes.

    Args:
        scenario: A scenario, or what `load` takes.
        epochs: Rounds, in each of which a traveller draws a new plan at most once. By default 20, or for
            "user" enough to settle.
        objective: "system" seeks the greatest total score. "user" seeks what people would do by
            themselves, as `run` does: the config's strategies then say who changes what.
        max_shift: The most minutes that a departure may move. 0 plans routes only.
        free_times: Take the scoring at its word. By default, a departure for which it has no time of day
            moves only to save travel.
        max_loss: The most utils that anyone should lose against her given day. By default, what ten minutes
            of delay cost.
        modes: Whether modes change too, by the config's rules of mode choice.
        compliance: The share of travellers who follow their new plan. The others keep the given one.
        jitter: The score that counts is the mean over days with departures so many minutes off (s.d.).
        options: The constants of the search.
        seed: The same seed gives the same result.
        threads: How many to use; by default all. It changes no result.
        checkpoint: A file that gets the state of the run every few epochs, at Ctrl-C and at the end. That
            of an unfinished run is never replaced.
        resume: Go on from `checkpoint`, if it exists, to the result of an unbroken run.
        assess: For "user", whether to add the regret and the system optimum.
        progress: Whether to show a progress bar.
    """
    if objective not in ("system", "user"):
        raise InputError(f'objective must be "system" or "user", not {objective!r}.')
    request = Request(
        epochs=USUAL_EPOCHS if epochs is None else epochs,
        max_shift=max_shift,
        free_times=bool(free_times),
        max_loss=max_loss,
        modes=bool(modes),
        compliance=compliance,
        jitter=jitter,
        options=options or PlannerOptions(),
        seed=seed,
    )
    execution = Execution(threads, Path(checkpoint) if checkpoint else None, resume, progress)
    scenario = load(scenario, threads=threads)
    if objective == "system":
        return system_optimum(scenario, request, execution)
    return user_equilibrium(scenario, request, execution, iterations=epochs, assess=assess)
