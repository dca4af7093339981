"""Gillespie's direct method on 32 runs at once, one in each SIMD lane: the kernel for small networks.

Each step works out every rate, so it has no branch to mispredict. Each lane keeps its own clock, and takes
the next run of the batch when its own ends.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel, part
from kineplan.kinetics.models.network import ALARM, CLOCK, DUE, FIRED, REFRESH, TEST, Network
from kineplan.kinetics.simulation import hazards, leap
from kineplan.kinetics.simulation.hazards import RUN, STOP, Batch, Timeline, has_events, law, record, settle
from kineplan.kinetics.simulation.simd import (
    WIDTH,
    Value,
    bits,
    exponential,
    lane_numbers,
    load,
    lowest_bit,
    rows,
    store,
    uniform,
    where,
)

# Rows of the clock. A lane with no run has NaN for NOW. COUNTDOWN has the steps until it is tried for a leap.
NOW, NEXT_STOP, COUNTDOWN = range(3)
STARTED = 2  # The row of the cursor that counts the runs handed out.
FIRST_COUNTDOWN = 1024
LATER_COUNTDOWN = 4096


class Work(NamedTuple):
    """Everything but `one_memory` has a column for each lane."""

    memory: np.ndarray
    clock: np.ndarray
    cursor: np.ndarray
    seeds: np.ndarray
    rates: np.ndarray
    laws: np.ndarray
    sums: np.ndarray
    tally: np.ndarray
    one_memory: np.ndarray


def workspace(net: Network) -> Work:
    reactions = len(net.laws)
    block = rows(10 + 5 * reactions + net.size)
    block[NOW] = np.nan
    by_reaction = block[10:]
    return Work(
        memory=by_reaction[5 * reactions :],
        clock=block[:3],
        cursor=block[3:6].view(np.int64),
        seeds=block[6:10].view(np.uint64),
        rates=by_reaction[:reactions],
        laws=by_reaction[reactions : 2 * reactions],
        sums=by_reaction[2 * reactions : 3 * reactions],
        tally=by_reaction[3 * reactions : 5 * reactions],
        one_memory=np.empty(net.size),
    )


@lean_kernel
def advance(
    net: Network, line: Timeline, batch: Batch, work: Work, leaps: leap.Leaps | None, budget: int
) -> int:
    """Take up to `budget` steps, and say why they ended. After a fault, lane 0 holds the faulty run.

    With `leaps`, a run that would be quicker by leaping is left unfinished, in `batch.handed_over`.
    """
    if not work.cursor[STARTED, 0]:
        for lane in range(WIDTH):
            _take_run(line, batch, work, lane)
    watching = has_events(net)
    changing = len(line.rates) > 1 or len(line.due) > 0 or net.triggers[REFRESH] < len(net.code)
    for _ in range(budget):
        now = load(work.clock, NOW)
        busy = bits(now == now)
        due = bits(load(work.clock, NEXT_STOP) <= now)
        if not busy:
            return hazards.DONE
        if due and changing:
            _arrive(net, line, work, due)
        if watching:
            store(work.memory, net.triggers[CLOCK], now)
            if settle(net.code, net.triggers, work.memory, busy) == hazards.MAX_CASCADE:
                endless = busy & ~bits(load(work.memory, net.triggers[FIRED]) == 0.0)
                return _fault(work, endless, hazards.ENDLESS_EVENTS)
        if due and _pass_stops(line, batch, work, due):
            continue
        if leaps is not None:
            ready = busy & bits(load(work.clock, COUNTDOWN) == 0.0)
            if ready:
                _hand_over(net, line, batch, work, leaps, ready)
                continue
            store(work.clock, COUNTDOWN, load(work.clock, COUNTDOWN) - 1.0)
        total = _sum_rates(net, work, now)
        faulty = busy & ~bits(total < np.inf)
        if faulty:
            return _fault(work, faulty, hazards.BAD_RATE)
        stop = load(work.clock, NEXT_STOP)
        if watching:
            alarm = load(work.memory, net.triggers[ALARM])
            stop = where(alarm < stop, alarm, stop)
        later = now + exponential(work.seeds) / total
        target = where(later < stop, uniform(work.seeds) * total, -1.0)
        later = where(stop < later, stop, later)
        store(work.clock, NOW, later)
        if net.smooth:
            target, faulty = _thin(net, work, target, later)
            if faulty:
                return _fault(work, faulty, hazards.BAD_RATE)
        _fire(net, work, target)
        if batch.tallies.shape[1]:
            _tally(work, target, later - now)
    return hazards.PAUSED


@part
def _arrive(net: Network, line: Timeline, work: Work, due: int) -> None:
    """What `hazards.arrive` does for one run before it settles, for each lane that has reached a stop."""
    timed = 0
    while due:
        lane = lowest_bit(due)
        due &= due - 1
        stop = work.cursor[STOP, lane]
        if stop > 0 and line.span[stop] != line.span[stop - 1]:
            _take_span(line, work, lane, line.span[stop], net.width)
        if line.due_start[stop] < line.due_start[stop + 1]:
            timed |= 1 << lane
    hazards.refresh(net, work.memory)
    if timed:
        store(work.memory, net.triggers[CLOCK], load(work.clock, NOW))
        _run_timed(net, line, work, timed, 0)
        hazards.execute(net.code, net.triggers[TEST], net.triggers[REFRESH], work.memory)
        _run_timed(net, line, work, timed, 1)
        hazards.refresh(net, work.memory)


@part
def _run_timed(net: Network, line: Timeline, work: Work, lanes: int, assign: int) -> None:
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        store(work.memory, net.triggers[DUE], where(lane_numbers() == lane, 1.0, 0.0))
        hazards.run_timed(net, line, work.cursor[STOP, lane], work.memory, assign)


@part
def _hand_over(net: Network, line: Timeline, batch: Batch, work: Work, leaps: leap.Leaps, lanes: int) -> None:
    """In each of these lanes, take the next run if the present one would now be quicker by leaping."""
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        run = work.cursor[RUN, lane]
        stop = work.cursor[STOP, lane]
        now = work.clock[NOW, lane]
        work.clock[COUNTDOWN, lane] = LATER_COUNTDOWN
        for m in range(net.size):
            work.one_memory[m] = work.memory[m, lane]
        if leap.plan(net, leaps, work.one_memory, line.rates[line.span[stop - 1]], line.stops[stop] - now):
            batch.handed_over[run, 0] = now
            batch.handed_over[run, 1] = stop
            for i in range(4):
                batch.seeds[run, i] = work.seeds[i, lane]
            _end_run(line, batch, work, lane)


@inline
def _thin(net: Network, work: Work, target: Value, time: Value) -> tuple[Value, int]:
    """Make `target` negative where it falls on the part of a bound above the true rate. Also give faults."""
    store(work.memory, net.triggers[CLOCK], time)
    below = where(target < 0.0, 0.0, 0.0)
    faulty = 0
    for v in range(len(net.laws)):
        up_to = load(work.sums, v)
        if hazards.is_thinned(net.laws, v):
            share = hazards.true_share(net.laws, net.code, v, work.memory)
            chosen = (below <= target) & (target < up_to)
            faulty |= bits(chosen) & ~bits(hazards.LEAST_SHARE <= share)  # noqa: SIM300 (vectors have no >=)
            target = where(chosen & (share * (up_to - below) <= target - below), -1.0, target)
        below = up_to
    return target, faulty


@inline
def _sum_rates(net: Network, work: Work, now: Value) -> Value:
    total = where(now == now, 0.0, 0.0)
    if not len(net.code):  # Mass action alone. Without branches, this loop is quicker.
        for v in range(len(net.laws)):
            total = _add_rate(work, v, hazards.mass_action(net.laws, v, work.memory), total)
        return total
    for v in range(len(net.laws)):
        total = _add_rate(work, v, law(net.laws, net.code, v, work.memory), total)
    return total


@inline
def _add_rate(work: Work, v: int, g: Value, total: Value) -> Value:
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
        fires = up_to - below
        below = up_to
        for i in range(net.change_start[v], net.change_start[v + 1]):
            m = net.change_species[i]
            store(work.memory, m, load(work.memory, m) + fires * net.change_amount[i])


@inline
def _tally(work: Work, target: Value, elapsed: Value) -> None:
    reactions = len(work.sums)
    below = where(target < 0.0, 1.0, 0.0)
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
        lane = lowest_bit(due)
        due &= due - 1
        stop = work.cursor[STOP, lane]
        record(line, batch, work.cursor[RUN, lane], stop, work.memory[:, lane], work.tally[:, lane])
        if stop + 1 < len(line.stops):
            work.cursor[STOP, lane] = stop + 1
            work.clock[NEXT_STOP, lane] = line.stops[stop + 1]
        else:
            _end_run(line, batch, work, lane)
            ended = True
    return ended


@inline
def _end_run(line: Timeline, batch: Batch, work: Work, lane: int) -> None:
    for m in range(batch.states.shape[1]):
        batch.states[work.cursor[RUN, lane], m] = work.memory[m, lane]
    _take_run(line, batch, work, lane)


@part
def _take_run(line: Timeline, batch: Batch, work: Work, lane: int) -> None:
    run = work.cursor[STARTED, 0]
    if run == len(batch.states):
        work.clock[NOW, lane] = np.nan
        return
    work.cursor[STARTED, 0] += 1
    work.cursor[RUN, lane] = run
    work.cursor[STOP, lane] = 0
    work.clock[COUNTDOWN, lane] = FIRST_COUNTDOWN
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
    lane = lowest_bit(lanes)
    work.clock[NOW, 0] = work.clock[NOW, lane]
    for m in range(len(work.memory)):
        work.memory[m, 0] = work.memory[m, lane]
    return status
