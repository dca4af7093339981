"""Gillespie's direct method on 32 runs at once, one in each SIMD lane: the kernel for small networks.

Each step works out every rate, so it has no branch to mispredict. Each lane keeps its own clock, and takes
the next run of the batch when its own ends.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel, part
from kineplan.kinetics.models.network import Network
from kineplan.kinetics.simulation import hazards
from kineplan.kinetics.simulation.hazards import RUN, STOP, Batch, Timeline, has_events, law, record, settle
from kineplan.kinetics.simulation.simd import (
    WIDTH,
    Value,
    bits,
    count_bits,
    exponential,
    load,
    rows,
    store,
    uniform,
    where,
)

NOW, NEXT_STOP = range(2)  # Rows of the clock. A lane with no run has NaN for NOW.
STARTED = 2  # The row of the cursor that counts the runs handed out.


class Work(NamedTuple):
    """Everything has a column for each lane."""

    memory: np.ndarray
    clock: np.ndarray
    cursor: np.ndarray
    seeds: np.ndarray
    rates: np.ndarray
    laws: np.ndarray
    sums: np.ndarray
    tally: np.ndarray


def workspace(net: Network) -> Work:
    reactions = len(net.laws)
    ends = np.cumsum([0, net.size, 2, 3, 4, reactions, reactions, reactions, 2 * reactions]).tolist()
    block = rows(ends[-1])
    memory, clock, cursor, seeds, *others = (block[a:b] for a, b in pairwise(ends))
    clock[NOW] = np.nan
    return Work(memory, clock, cursor.view(np.int64), seeds.view(np.uint64), *others)


@lean_kernel
def advance(net: Network, line: Timeline, batch: Batch, work: Work, budget: int) -> int:
    """Take up to `budget` steps, and say why they ended. After a fault, lane 0 holds the faulty run."""
    if not work.cursor[STARTED, 0]:
        for lane in range(WIDTH):
            _take_run(line, batch, work, lane)
    for _ in range(budget):
        now, stop = load(work.clock, NOW), load(work.clock, NEXT_STOP)
        busy, due = bits(now == now), bits(stop <= now)
        if not busy:
            return hazards.DONE
        if due and len(line.rates) > 1:
            for lane in range(WIDTH):
                at = work.cursor[STOP, lane]
                if due >> lane & 1 and at > 0 and line.span[at] != line.span[at - 1]:
                    _take_span(line, work, lane, line.span[at], batch.states.shape[1])
        if has_events(net) and settle(net.code, net.triggers, work.memory, busy) == hazards.MAX_CASCADE:
            return _fault(
                work, busy & ~bits(load(work.memory, net.triggers[3]) == 0.0), hazards.ENDLESS_EVENTS
            )
        if due and _pass_stops(line, batch, work, due):
            continue
        total = _sum_rates(net, work, now)
        faulty = busy & ~bits(total < np.inf)
        if faulty:
            return _fault(work, faulty, hazards.BAD_RATE)
        stop = load(work.clock, NEXT_STOP)
        later = now + exponential(work.seeds) / total
        target = where(later < stop, uniform(work.seeds) * total, -1.0)
        later = where(stop < later, stop, later)
        store(work.clock, NOW, later)
        _fire(net, work, target)
        if batch.tallies.shape[1]:
            _tally(work, target, later - now)
    return hazards.PAUSED


@inline
def _sum_rates(net: Network, work: Work, now: Value) -> Value:
    total = where(now == now, 0.0, 0.0)
    for v in range(len(net.laws)):
        g = law(net.laws, net.code, v, work.memory)
        total = total + g * load(work.rates, v)
        store(work.laws, v, g)
        store(work.sums, v, total)
    return total


@inline
def _fire(net: Network, work: Work, target: Value) -> None:
    """In each lane, fire the first reaction whose running sum exceeds `target`; none if that is negative."""
    below = where(target < 0.0, 1.0, 0.0)
    for v in range(len(net.laws)):
        up_to = where(target < load(work.sums, v), 1.0, 0.0)
        fires, below = up_to - below, up_to
        for i in range(net.change_start[v], net.change_start[v + 1]):
            m = net.change_species[i]
            store(work.memory, m, load(work.memory, m) + fires * net.change_amount[i])


@inline
def _tally(work: Work, target: Value, elapsed: Value) -> None:
    below, reactions = where(target < 0.0, 1.0, 0.0), len(work.sums)
    for v in range(reactions):
        up_to = where(target < load(work.sums, v), 1.0, 0.0)
        store(work.tally, v, load(work.tally, v) + (up_to - below))
        store(work.tally, reactions + v, load(work.tally, reactions + v) + load(work.laws, v) * elapsed)
        below = up_to


@inline
def _pass_stops(line: Timeline, batch: Batch, work: Work, due: int) -> bool:
    """Record the lanes that have reached a stop. Say whether any has ended its run."""
    ended = False
    while due:
        lane = count_bits(~due & (due - 1))
        due &= due - 1
        run, stop = work.cursor[RUN, lane], work.cursor[STOP, lane]
        record(line, batch, run, stop, work.memory[:, lane], work.tally[:, lane])
        if stop + 1 < len(line.stops):
            work.cursor[STOP, lane], work.clock[NEXT_STOP, lane] = stop + 1, line.stops[stop + 1]
        else:
            for m in range(batch.states.shape[1]):
                batch.states[run, m] = work.memory[m, lane]
            _take_run(line, batch, work, lane)
            ended = True
    return ended


@part
def _take_run(line: Timeline, batch: Batch, work: Work, lane: int) -> None:
    run = work.cursor[STARTED, 0]
    if run == len(batch.states):
        work.clock[NOW, lane] = np.nan
        return
    work.cursor[STARTED, 0] += 1
    work.cursor[RUN, lane], work.cursor[STOP, lane] = run, 0
    work.clock[NOW, lane] = work.clock[NEXT_STOP, lane] = line.stops[0]
    for m in range(batch.states.shape[1]):
        work.memory[m, lane] = batch.states[run, m]
    for i in range(4):
        work.seeds[i, lane] = batch.seeds[run, i]
    _take_span(line, work, lane, 0, batch.states.shape[1])


@inline
def _take_span(line: Timeline, work: Work, lane: int, span: int, width: int) -> None:
    for v in range(len(work.rates)):
        work.rates[v, lane] = line.rates[span, v]
    for i in range(line.constants.shape[1]):
        work.memory[width + i, lane] = line.constants[span, i]


@inline
def _fault(work: Work, lanes: int, status: int) -> int:
    lane = count_bits(~lanes & (lanes - 1))
    work.clock[NOW, 0] = work.clock[NOW, lane]
    for m in range(len(work.memory)):
        work.memory[m, 0] = work.memory[m, lane]
    return status
