"""Runs a batch of states forward: picks the kernel, shares the runs among threads, and explains faults.

Kernels return to Python several times a second. That is when Ctrl-C is heard and explosions are noticed.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kineplan.errors import InputError, KineplanError
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.simulation import hazards, lanes, leap, one_run, registers, sumtree
from kineplan.kinetics.simulation.hazards import Batch, Timeline
from kineplan.kinetics.simulation.late_progress import late_progress_bar
from kineplan.kinetics.simulation.simd import WIDTH
from kineplan.parallel import run_tasks, stop_if_cancelled, thread_count

Seed = int | np.random.Generator | None
Task = tuple[np.ndarray, np.ndarray]  # The states and seeds of some runs.
MAX_VALUES = 500_000_000  # In one result: 4 GB.
WORK_PER_PAUSE = 4_000_000  # Roughly, rates worked out.
LEAP_COST = 1.5  # For each reaction, in events of `sumtree`.


class ExplosionError(KineplanError):
    """A population grows without bound."""


@dataclass(frozen=True, kw_only=True)
class Engine:
    """How runs are simulated. Every function that simulates takes these as keyword arguments.

    `method` is "exact" or "leap", and `tolerance` the relative change of a rate that one leap may make.
    `max_count` is the count at which a long exact run has exploded: by default 10^7, or 10 times the largest
    initial count. Runs share `threads` threads (by default, all cores), or the workers of an `executor`.
    With `progress`, a bar appears after half a second.
    """

    method: str = "exact"
    tolerance: float = 0.03
    max_count: float | None = None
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
    tolerance: float | None  # None for exact runs.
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
    end = times[-1]
    spans = model.spans(start, end)
    check_size(
        len(spans) * (len(model.reactions) + len(model.structure.constants)),
        "Use fewer steps in the schedules.",
    )
    due = np.flatnonzero((start < model.event_times) & (model.event_times <= end))
    due = due[model.event_times[due].argsort(kind="stable")]
    if len(spans) == 1 and times[0] == start and not len(due):
        stops = np.array(times, float)
        slot = np.arange(len(stops))
    else:
        stops = np.unique(np.concatenate([spans, times, model.event_times[due]]))
        slot = np.full(len(stops), -1)
        slot[stops.searchsorted(times)] = np.arange(len(times))
    due_start = np.zeros(len(stops) + 1, np.int64)
    due_start[1:] = model.event_times[due].searchsorted(stops, "right")
    span = spans[1:].searchsorted(stops, "right")
    rates, constants = model.coefficients(spans, end)
    return Timeline(stops, slot, span, rates, constants, np.array(columns, np.uint32), due_start, due)


def choose_kernel(model: Model, runs: int, one_at_a_time: str) -> str:
    """The lanes if they are quicker for this many runs than the kernel that takes `one_at_a_time`."""
    return (
        "lanes" if _event_cost(model, "lanes", runs) <= _event_cost(model, one_at_a_time) else one_at_a_time
    )


def _event_cost(model: Model, kernel: str, runs: int = WIDTH) -> float:
    """The time that an event takes, where that of `sumtree` is 1. A step of the lanes serves 32 runs."""
    if kernel == "lanes":
        return _step_cost(model) / (3.25 * min(runs, WIDTH))
    return 0.5 if kernel == "registers" else 1.0


def _step_cost(model: Model) -> int:
    net = model.network
    timed = int(net.timed[-1, 2] - net.timed[0, 0]) if len(net.timed) else 0  # Those run once, not each step.
    return 4 + len(model.reactions) + (len(net.code) - timed) // 4


def new_job(model: Model, line: Timeline, states: np.ndarray, engine: Engine, tally: bool = False) -> Job:
    if tally and engine.method == "leap":
        raise InputError("The search for rate constants counts single events, so it needs method='exact'.")
    if tally and model.structure.smooth:
        raise InputError(
            "Events cannot be weighed against their exposure where rates vary smoothly with time."
        )
    kernel = choose_kernel(model, len(states), _one_at_a_time(model, tally))
    tolerance = engine.tolerance if engine.method == "leap" else None
    return Job(model, line, kernel, tally, tolerance, engine.count_limit(states))


def _one_at_a_time(model: Model, tally: bool) -> str:
    return "registers" if not tally and registers.fits(model.network, len(model.species)) else "sumtree"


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
    runs = len(states)
    seeds = rng.bit_generator.random_raw((runs, 4))
    workers = 8 if engine.executor else thread_count(engine.threads)
    unit = WIDTH if job.kernel == "lanes" else 1
    slices = 1 if workers == 1 else workers * min(8, math.isqrt(runs // unit // workers) or 1)
    firsts = range(0, runs, unit * math.ceil(runs / unit / slices))
    tasks = [(states[first : first + firsts.step], seeds[first : first + firsts.step]) for first in firsts]
    with late_progress_bar("Simulating", runs, show=engine.progress) as reach:
        if len(tasks) == 1 and not engine.executor:
            keep(0, function(job._replace(on_pause=reach), tasks[0]))
            return
        with closing(run_tasks(function, job, tasks, executor=engine.executor, threads=workers)) as results:
            for first, result in zip(firsts, results, strict=True):
                keep(first, result)
                reach(first + firsts.step)


def new_batch(job: Job, states: np.ndarray, seeds: np.ndarray) -> Batch:
    slots = int(job.line.slot[-1]) + 1
    records = np.empty((len(states), slots, len(job.line.columns)))
    tallies = np.empty((len(states), slots - 1 if job.tally else 0, 2, len(job.model.reactions)))
    handed_over = np.zeros((len(states) if job.tolerance and job.kernel == "lanes" else 0, 2))
    return Batch(np.array(states, float, order="C"), seeds.copy(), records, tallies, handed_over)


def _task(job: Job, task: Task) -> Batch:
    batch = new_batch(job, *task)
    if job.kernel == "lanes":
        _run_in_lanes(job, batch)
        if not batch.handed_over.any():
            return batch
        job = job._replace(kernel=_one_at_a_time(job.model, job.tally))
    for _ in pauses(job, batch, sumtree.new_run(job.model.network)):
        pass
    return batch


def _leaps(job: Job) -> leap.Leaps | None:
    if job.tolerance is None:
        return None
    events = LEAP_COST * _step_cost(job.model) / _event_cost(job.model, job.kernel)
    # A run that leaves the lanes never comes back, so its leaps must pay well.
    return leap.new_leaps(job.model.network, job.tolerance, events * (2 if job.kernel == "lanes" else 1))


def _run_in_lanes(job: Job, batch: Batch) -> None:
    net = job.model.network
    work = lanes.workspace(net)
    leaps = _leaps(job)
    budget = WORK_PER_PAUSE // _step_cost(job.model) + 1
    while status := lanes.advance(net, job.line, batch, work, leaps, budget):
        _look_in(job, status, work.memory, work.clock[lanes.NOW], work.cursor[lanes.STARTED, 0])


def pauses(job: Job, batch: Batch, run: sumtree.Run) -> Iterator[None]:
    """Run a batch to its end, one run at a time, and yield at each pause."""
    net = job.model.network
    tree = sumtree.new_tree(net) if job.kernel == "sumtree" else None
    small = None if tree else registers.new_registers(net, len(job.model.species), len(job.line.rates) == 1)
    leaps = _leaps(job)
    while status := one_run.advance(net, job.line, batch, run, tree, small, leaps, WORK_PER_PAUSE // 2 + 1):
        _look_in(job, status, run.memory[:, None], run.clock, run.cursor[hazards.RUN] + 1)
        yield


def _look_in(job: Job, status: int, memory: np.ndarray, now: np.ndarray, begun: int) -> None:
    """Raise for a fault or an explosion, or else report progress. `memory` has a column for each of `now`."""
    stops = job.line.stops
    counts = np.where(np.isnan(now), 0, memory[: len(job.model.species)])
    m, lane = np.unravel_index(counts.argmax(), counts.shape)
    if status == hazards.OVERFLOW or (status == hazards.PAUSED and counts[m, lane] > job.max_count):
        advice = " If that is meant, leap (--method leap) or raise --max-count." * (status == hazards.PAUSED)
        raise ExplosionError(
            f"The population explodes: {job.model.species[m]} reached {counts[m, lane]:.3g} at time "
            f"{now[lane]:.6g} of {stops[-1]:g}.{advice}"
        )
    if status != hazards.PAUSED:
        raise InputError(fault(job.model, status, memory[:, 0].copy(), now[0]))
    stop_if_cancelled()
    if job.on_pause:
        job.on_pause(begun - np.nansum(stops[-1] - now) / (stops[-1] - stops[0] or 1))


def fault(model: Model, status: int, memory: np.ndarray, now: float) -> str:
    """The message for a kernel that stopped at `now` with this memory."""
    if status == hazards.ENDLESS_EVENTS:
        return f"At time {now:g}, events set each other off {hazards.MAX_CASCADE} times in a row."
    net = model.network
    laws = np.empty(len(model.reactions))
    hazards.all_laws(net.laws, net.code, memory, laws)
    v = int(np.argmax(np.nan_to_num(laws, nan=np.inf, posinf=np.inf)))
    read = np.searchsorted(net.reader_start, np.flatnonzero(net.readers == v), "right") - 1
    state = ", ".join(f"{model.columns[m]} = {memory[m]:g}" for m in read[:10])
    problem = "negative or undefined" if np.isnan(laws[v]) else "infinite"
    return f"The rate of {model.reactions[v]!r} is {problem} at time {now:g}{state and ', where '}{state}."
