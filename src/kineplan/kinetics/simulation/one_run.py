"""Takes runs along their timeline one at a time. Between stops, `registers`, `sumtree` or `leap` moves them.

Numba compiles it once for each choice of those, and leaves out the ones that are None.
"""

import numpy as np
from numpy import uint64

from kineplan.compiled import inline, lean_kernel
from kineplan.kinetics.models.network import ALARM, BRACKET, CLOCK, Network
from kineplan.kinetics.simulation import hazards, leap, registers, sumtree
from kineplan.kinetics.simulation.hazards import LOGGED, RUN, STOP, Batch, Timeline, copy, has_events
from kineplan.kinetics.simulation.simd import WIDTH, uniform
from kineplan.kinetics.simulation.sumtree import BLOCK, DRAWN, Run

EVENTS_PER_BUILD = 1 << 16  # The exact kernels work out every rate afresh after about this many.
BRACKET_SHARE = 0.1


@lean_kernel
def advance(
    net: Network,
    line: Timeline,
    batch: Batch,
    run: Run,
    tree: sumtree.Tree | None,
    small: registers.Registers | None,
    leaps: leap.Leaps | None,
    budget: int,
) -> int:
    """Simulate about `budget` events. It pauses only where it rebuilds anyway, so pauses change nothing."""
    cursor = run.cursor
    tallying = batch.tallies.shape[1] > 0
    longest = EVENTS_PER_BUILD if len(run.log) else max(EVENTS_PER_BUILD, 16 * len(net.laws))
    while cursor[RUN] < len(batch.states):
        index = cursor[RUN]
        if budget <= 0 or (len(run.log) and cursor[LOGGED] + 2 * EVENTS_PER_BUILD >= len(run.log)):
            return hazards.PAUSED
        if cursor[STOP] == 0:
            if len(batch.handed_over) and not batch.handed_over[index, 1]:
                cursor[RUN] += 1
                continue
            _begin(net, line, batch, run, index)
            if leaps is not None:
                leaps.stretch[0] = 0
        stop = cursor[STOP]
        if run.clock[0] == line.stops[stop]:
            run.memory[net.triggers[CLOCK]] = run.clock[0]
            if hazards.arrive(net, line, stop, run.memory) == hazards.MAX_CASCADE:
                return hazards.ENDLESS_EVENTS
            _pass_stop(net, line, batch, run)
            continue

        rates = line.rates[line.span[stop - 1]]
        until = min(line.stops[stop], run.memory[net.triggers[ALARM]])
        limit = longest
        length = 0.0
        status = events = 0
        if leaps is not None:
            length = leap.plan(net, leaps, run.memory, rates, until - run.clock[0])
            if length:
                status = leap.leap(net, leaps, run.memory, run.clock, length, until, batch.seeds[index])
            limit = int(2 * leaps.least_events) + leaps.stretch[0]
            leaps.stretch[0] = leaps.stretch[0] // 2 if length else min(2 * limit, longest)
        if tree is not None:  # noqa: SIM102 (Numba leaves out a branch only for a plain test of None)
            if not length:
                status, events = sumtree.run_to_stop(net, run, tree, rates, until, limit, tallying)
        if small is not None:  # noqa: SIM102
            if not length:
                status, events = registers.run_to_stop(net, run, small, rates, until, limit)
        if status:
            return status
        budget -= events + len(net.laws)
        if (length or run.clock[0] == until) and run.clock[0] < line.stops[stop] and not _settle(net, run):
            return hazards.ENDLESS_EVENTS
    return hazards.DONE


@inline
def _settle(net: Network, run: Run) -> bool:
    """Fire the events of a leap or an alarm, and say whether they came to an end."""
    run.memory[net.triggers[CLOCK]] = run.clock[0]
    return not has_events(net) or hazards.settle(net.code, net.triggers, run.memory, 1) < hazards.MAX_CASCADE


@inline
def _begin(net: Network, line: Timeline, batch: Batch, run: Run, index: int) -> None:
    copy(run.memory, 0, batch.states[index])
    run.memory[net.triggers[BRACKET]] = 0.0 if batch.tallies.shape[1] else BRACKET_SHARE
    run.clock[0] = line.stops[0]
    run.cursor[DRAWN] = WIDTH
    run.cursor[BLOCK] = WIDTH // 4
    for i in range(4):
        for lane in range(WIDTH):
            run.seeds[i, lane] = uint64(uniform(batch.seeds[index]) * 2.0**64)
    if len(batch.handed_over):
        run.clock[0] = batch.handed_over[index, 0]
        run.cursor[STOP] = np.int64(batch.handed_over[index, 1])
        copy(run.memory, net.width, line.constants[line.span[run.cursor[STOP] - 1]])
        hazards.refresh(net, run.memory)
        _settle(net, run)  # The lanes have fired all events. This finds the next alarm.


@inline
def _pass_stop(net: Network, line: Timeline, batch: Batch, run: Run) -> None:
    cursor = run.cursor
    hazards.record(line, batch, cursor[RUN], cursor[STOP], run.memory, run.tally)
    sumtree.log_event(run, run.clock[0], -1)
    cursor[STOP] += 1
    if cursor[STOP] == len(line.stops):
        copy(batch.states[cursor[RUN]], 0, run.memory[: net.width])
        cursor[RUN] += 1
        cursor[STOP] = 0
