"""Runs a batch of states forward: picks the kernel, shares the runs among threads, and explains faults.

Kernels return to Python several times a second. That is when Ctrl-C is heard and explosions are noticed.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kineplan.errors import InputError, KineplanError
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.simulation import hazards, lanes, leap, sumtree
from kineplan.kinetics.simulation.hazards import Batch, Timeline
from kineplan.kinetics.simulation.late_progress import late_progress_bar
from kineplan.kinetics.simulation.simd import WIDTH
from kineplan.parallel import run_tasks, thread_count

Seed = int | np.random.Generator | None
Task = tuple[np.ndarray, np.ndarray]  # The states and seeds of some runs.
MAX_VALUES = 500_000_000  # In one result: 4 GB.
WORK_PER_PAUSE = 4_000_000  # Roughly, rates worked out.


class ExplosionError(KineplanError):
    """A population grows without bound."""


@dataclass(frozen=True, kw_only=True)
class Engine:
    """How runs are simulated. Every function that simulates takes these as keyword arguments."""

    method: str = "exact"  # Or "leap".
    tolerance: float = 0.03  # The relative change of a rate that one leap may make.
    max_count: float | None = None  # For a long exact run. By default 10^7, or 10 times its largest start.
    threads: int | None = None
    executor: Executor | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        if self.method not in ("exact", "leap"):
            raise InputError(f"method must be 'exact' or 'leap', not {self.method!r}.")
        if not 0 < self.tolerance < 1:
            raise InputError(f"tolerance must lie between 0 and 1, not {self.tolerance}.")
        if self.max_count is not None and not self.max_count > 0:
            raise InputError(f"max_count must be positive, not {self.max_count}.")

    def count_limit(self, states: np.ndarray) -> float:
        """The count at which runs from `states` have exploded."""
        return self.max_count or (math.inf if self.method == "leap" else max(1e7, 10 * states.max(initial=0)))


class Job(NamedTuple):
    """What all tasks of one call share."""

    model: Model
    line: Timeline
    kernel: str
    tally: bool
    tolerance: float
    max_count: float
    on_pause: Callable[[float], None] | None = None  # Told how many of the task's runs are done.


def generator(seed: Seed) -> tuple[np.random.Generator, int]:
    """A generator, and the number that makes it again."""
    if seed is None or isinstance(seed, np.random.Generator):
        seed = int(np.random.default_rng(seed).integers(2**53))
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number that is not negative, or a Generator, not {seed!r}.")
    return np.random.default_rng(seed), int(seed)


def at_least_one(count: Any, name: str) -> int:
    if not isinstance(count, int | np.integer) or not 1 <= count <= MAX_VALUES:
        raise InputError(f"{name} must be a whole number from 1 to {MAX_VALUES:,}, not {count!r}.")
    return int(count)


def check_size(values: float, advice: str) -> None:
    if values > MAX_VALUES:
        raise InputError(f"This would hold {values:.2g} numbers, and the limit is {MAX_VALUES:.0e}. {advice}")


def timeline(model: Model, start: float, times: np.ndarray, columns: Any) -> Timeline:
    """The stops of a run from `start` that records `columns` at `times`, which increase."""
    changes = model.changes(start, times[-1])
    spans = np.concatenate([[start], changes])
    check_size(len(spans) * len(model.reactions), "Use fewer steps in the schedules.")
    stops = times if len(spans) == 1 and times[0] == start else np.union1d(spans, times)
    slot = np.full(len(stops), -1)
    slot[stops.searchsorted(times)] = np.arange(len(times))
    span = changes.searchsorted(stops, "right")
    return Timeline(np.array(stops), slot, span, *model.coefficients(spans), np.array(columns, np.uint32))


def choose_kernel(model: Model, runs: int, method: str) -> str:
    """A step of the lanes costs in proportion to the network, and serves up to 32 runs: to 100 reactions."""
    if method == "leap":
        return "leap"
    return "lanes" if _step_cost(model) + 4 <= 3.25 * min(runs, WIDTH) else "sumtree"


def _step_cost(model: Model) -> int:
    return len(model.reactions) + len(model.network.code) // 4


def new_job(model: Model, line: Timeline, states: np.ndarray, engine: Engine, tally: bool = False) -> Job:
    kernel = choose_kernel(model, len(states), engine.method)
    if tally and kernel == "leap":
        raise InputError("Fitting and policy search count single events, so they need method='exact'.")
    return Job(model, line, kernel, tally, engine.tolerance, engine.count_limit(states))


def run(job: Job, states: np.ndarray, rng: np.random.Generator, engine: Engine) -> Batch:
    """Advance a copy of `states` along the job's timeline."""
    parts: list[Batch] = []

    def keep(first: int, part: Batch) -> None:
        if len(part.states) == len(states):
            return parts.append(part)
        if not parts:
            parts.append(Batch(*(np.empty((len(states), *item.shape[1:]), item.dtype) for item in part)))
        for target, source in zip(parts[0], part, strict=True):
            target[first : first + len(source)] = source
        return None

    spread(_task, keep, job, states, rng, engine)
    return parts[0]


def spread(
    function: Callable[[Job, Task], Any],
    keep: Callable[[int, Any], None],
    job: Job,
    states: np.ndarray,
    rng: np.random.Generator,
    engine: Engine,
) -> None:
    """Call `function` on slices of the runs, and `keep` on each slice's first run and result, in order.

    Each run has its own seed, so the results do not depend on how the runs are sliced.
    """
    runs, seeds = len(states), rng.bit_generator.random_raw((len(states), 4))
    workers = 8 if engine.executor else thread_count(engine.threads)
    unit = WIDTH if job.kernel == "lanes" else 1
    slices = 1 if workers == 1 else workers * min(8, math.isqrt(runs // unit // workers) or 1)
    firsts = range(0, runs, unit * math.ceil(runs / unit / slices))
    tasks = [(states[first : first + firsts.step], seeds[first : first + firsts.step]) for first in firsts]
    with ExitStack() as stack:
        reach = stack.enter_context(late_progress_bar("Simulating", runs, show=engine.progress))
        if len(tasks) == 1 and not engine.executor:
            return keep(0, function(job._replace(on_pause=reach), tasks[0]))
        executor, stopped = engine.executor, list[bool]()
        if executor is None:  # Our own pool, so that its tasks are told to stop before it waits for them.
            executor = stack.enter_context(ThreadPoolExecutor(workers))
            stack.callback(stopped.append, True)
            job = job._replace(on_pause=lambda done: _stop_if(stopped))
        for first, result in zip(firsts, run_tasks(function, job, tasks, executor=executor), strict=True):
            keep(first, result)
            reach(first + firsts.step)
    return None


def _stop_if(stopped: list[bool]) -> None:
    if stopped:
        raise CancelledError


def new_batch(job: Job, states: np.ndarray, seeds: np.ndarray) -> Batch:
    slots = int(job.line.slot[-1]) + 1
    records = np.empty((len(states), slots, len(job.line.columns)))
    tallies = np.empty((len(states), slots - 1 if job.tally else 0, 2, len(job.model.reactions)))
    return Batch(np.array(states, float, order="C"), seeds.copy(), records, tallies)


def _task(job: Job, task: Task) -> Batch:
    batch, net = new_batch(job, *task), job.model.network
    work: Any = (
        leap.workspace(net, job.tolerance)
        if job.kernel == "leap"
        else (lanes if job.kernel == "lanes" else sumtree).workspace(net)
    )
    for _ in pauses(job, batch, work):
        pass
    return batch


def pauses(job: Job, batch: Batch, work: Any) -> Iterator[None]:
    """Run a batch to its end, yielding at each pause."""
    kernel: Any = {"lanes": lanes, "sumtree": sumtree, "leap": leap}[job.kernel]
    budget = WORK_PER_PAUSE // (2 if kernel is sumtree else 4 + _step_cost(job.model)) + 1
    stops = job.line.stops
    while status := kernel.advance(job.model.network, job.line, batch, work, budget):
        memory = work.memory.reshape(len(work.memory), -1)
        now = work.clock.reshape(len(work.clock), -1)[0]
        counts = np.where(np.isnan(now), 0, memory[: len(job.model.species)])
        m, lane = np.unravel_index(counts.argmax(), counts.shape)
        if status == hazards.OVERFLOW or (status == hazards.PAUSED and counts[m, lane] > job.max_count):
            raise ExplosionError(
                f"The population explodes: {job.model.species[m]} reached {counts[m, lane]:.3g} at time "
                f"{now[lane]:.6g} of {stops[-1]:g}."
                + (
                    " If that is meant, leap (--method leap) or raise --max-count."
                    * (status == hazards.PAUSED)
                )
            )
        if status != hazards.PAUSED:
            raise InputError(fault(job.model, status, memory[:, 0].copy(), now[0]))
        begun = work.cursor[lanes.STARTED, 0] if kernel is lanes else work.cursor[hazards.RUN] + 1
        if job.on_pause:
            job.on_pause(begun - np.nansum(stops[-1] - now) / (stops[-1] - stops[0] or 1))
        yield


def fault(model: Model, status: int, memory: np.ndarray, now: float) -> str:
    """The message for a kernel that stopped at `now` with this memory."""
    if status == hazards.ENDLESS_EVENTS:
        return f"At time {now:g}, events set each other off {hazards.MAX_CASCADE} times in a row."
    net, laws = model.network, np.empty(len(model.reactions))
    hazards.all_laws(net.laws, net.code, memory, laws)
    v = int(np.argmax(np.nan_to_num(laws, nan=np.inf, posinf=np.inf)))
    read = np.searchsorted(net.reader_start, np.flatnonzero(net.readers == v), "right") - 1
    state = ", ".join(f"{model.columns[m]} = {memory[m]:g}" for m in read[:10])
    problem = "negative or undefined" if np.isnan(laws[v]) else "infinite"
    return f"The rate of {model.reactions[v]!r} is {problem} at time {now:g}, where {state}."
