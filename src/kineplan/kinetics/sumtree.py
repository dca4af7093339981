"""Gillespie's direct method on one run at a time: the kernel for large networks and for few runs.

An event recomputes only the rates that read a species which it changed. The rates are the leaves of a tree
with 32 children to a node, and a node is the vector of its children's running sums. One SIMD comparison
picks a child and one addition updates a node, so a million reactions cost four of each.

Adding differences lets rounding errors gather. The tree is rebuilt at intervals, and whenever the total
rate has fallen far below its peak, where those errors would begin to count.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel, part
from kineplan.kinetics import hazards
from kineplan.kinetics.hazards import (
    LOGGED,
    RUN,
    STOP,
    Batch,
    Timeline,
    copy,
    has_events,
    law,
    record,
    settle,
)
from kineplan.kinetics.network import Network
from kineplan.kinetics.simd import (
    WIDTH,
    bits,
    count_bits,
    exponential,
    lane_numbers,
    load,
    rows,
    store,
    uniform,
    where,
)

COLLAPSE = 1e-8  # The share of its peak at which the total rate is no longer trusted.
EVENTS_PER_BUILD = 1 << 16


class Work(NamedTuple):
    memory: np.ndarray
    clock: np.ndarray
    cursor: np.ndarray
    laws: np.ndarray  # g_v.
    nodes: np.ndarray
    levels: np.ndarray  # The first node of each level, from the leaves' parents up to the root.
    totals: np.ndarray  # Of each node, while the tree is built.
    tally: np.ndarray
    log: np.ndarray  # (time, reaction) of each event, with −1 for a stop. Empty if not wanted.


def workspace(net: Network, log: int = 0) -> Work:
    reactions = len(net.laws)
    levels, count = [0], -(-reactions // WIDTH)
    while count > 1:
        levels.append(levels[-1] + count)
        count = -(-count // WIDTH)
    nodes = levels[-1] + 1
    return Work(
        np.zeros(net.size),
        np.zeros(1),
        np.zeros(3, np.int64),
        np.zeros(reactions),
        rows(nodes),
        np.array(levels),
        np.zeros(nodes),
        np.zeros(2 * reactions),
        np.empty((log, 2)),
    )


@lean_kernel
def advance(net: Network, line: Timeline, batch: Batch, work: Work, budget: int) -> int:
    """Simulate about `budget` events. It pauses only where it rebuilds anyway, so pauses change nothing."""
    cursor, width = work.cursor, batch.states.shape[1]
    while cursor[RUN] < len(batch.states):
        run, stop = cursor[RUN], cursor[STOP]
        if budget <= 0 or (len(work.log) and cursor[LOGGED] + EVENTS_PER_BUILD >= len(work.log)):
            return hazards.PAUSED
        if stop == 0:
            copy(work.memory, 0, batch.states[run])
            work.clock[0] = line.stops[0]
        if work.clock[0] < line.stops[stop]:
            status, events = _run_to_stop(net, line, batch, work)
            budget -= events + len(work.laws)
            if status:
                return status
            continue
        copy(work.memory, width, line.constants[line.span[stop]])
        if has_events(net) and settle(net.code, net.triggers, work.memory, 1) == hazards.MAX_CASCADE:
            return hazards.ENDLESS_EVENTS
        record(line, batch, run, stop, work.memory, work.tally)
        _log(work, work.clock[0], -1)
        cursor[STOP] += 1
        if cursor[STOP] == len(line.stops):
            copy(batch.states[run], 0, work.memory[:width])
            cursor[RUN], cursor[STOP] = run + 1, 0
    return hazards.DONE


@inline
def _run_to_stop(net: Network, line: Timeline, batch: Batch, work: Work) -> tuple[int, int]:
    """Build the tree, and fire events until the next stop or until it needs building again."""
    seed, tallying = batch.seeds[work.cursor[RUN]], batch.tallies.shape[1] > 0
    now, stop = work.clock[0], line.stops[work.cursor[STOP]]
    rates = line.rates[line.span[work.cursor[STOP] - 1]]
    peak = total = build(net, work, rates)
    status, events, reactions = hazards.DONE, 0, len(rates)
    limit = EVENTS_PER_BUILD if len(work.log) else max(EVENTS_PER_BUILD, 16 * reactions)
    began = now
    while events < limit and COLLAPSE * peak <= total < np.inf:
        now = min(now + exponential(seed) / total, stop)
        if now == stop:
            break
        v = _choose(work, uniform(seed) * total)
        if work.laws[v] * rates[v] == 0:  # A sliver of rounding error.
            break
        events += 1
        total += fire(net, work, rates, v, now - began if tallying else 0.0)
        peak = max(peak, total)
        work.tally[v] += tallying
        _log(work, now, v)
        rounds = settle(net.code, net.triggers, work.memory, 1) if has_events(net) else 0
        if rounds:
            status = hazards.ENDLESS_EVENTS if rounds == hazards.MAX_CASCADE else status
            break
    for v in range(reactions if tallying else 0):
        work.tally[reactions + v] += work.laws[v] * (now - began)
    work.clock[0] = now
    return (hazards.BAD_RATE if not events and not total < np.inf else status), events


@part
def build(net: Network, work: Work, rates: np.ndarray) -> float:
    """Work out every rate and every node afresh, and return the total."""
    children = len(rates)
    for v in range(children):
        work.laws[v] = law(net.laws, net.code, v, work.memory)
    for level in range(len(work.levels)):
        parents = (children + WIDTH - 1) // WIDTH
        for parent in range(parents):
            node, total = work.levels[level] + parent, 0.0
            store(work.nodes, node, np.inf)
            for child in range(parent * WIDTH, min(children, (parent + 1) * WIDTH)):
                work.nodes[node, child - parent * WIDTH] = total
                total += (
                    work.totals[work.levels[level - 1] + child] if level else work.laws[child] * rates[child]
                )
            work.totals[node] = total
        children = parents
    return work.totals[-1]


@inline
def _choose(work: Work, target: float) -> int:
    index = 0
    for level in range(len(work.levels) - 1, -1, -1):
        node = work.levels[level] + index
        child = count_bits(bits(load(work.nodes, node) <= target) >> 1)
        target -= work.nodes[np.uint64(node), np.uint64(child)]
        index = index * WIDTH + child
    return index


@inline
def fire(net: Network, work: Work, rates: np.ndarray, v: int, elapsed: float) -> float:
    """Fire a reaction `elapsed` after the tree was built, and return the change of the total rate."""
    first, last = net.change_start[np.uint64(v)], net.change_start[np.uint64(v + 1)]
    for i in range(first, last):
        work.memory[net.change_species[i]] += net.change_amount[i]
    change = 0.0
    for i in range(first, last):
        m = net.change_species[i]
        for j in range(net.reader_start[m], net.reader_start[np.uint64(m + 1)]):
            reader = net.readers[j]
            g = law(net.laws, net.code, reader, work.memory)
            rise = g - work.laws[reader]
            work.laws[reader] = g
            if elapsed:  # By parts: ∫ g dt = g·t − ∫ t dg.
                work.tally[len(rates) + reader] -= rise * elapsed
            change += rise * rates[reader]
            _raise(work, reader, rise * rates[reader])
    return change


@inline
def _raise(work: Work, leaf: int, amount: float) -> None:
    index = np.int64(leaf)
    for level in range(len(work.levels)):
        child, index = index & (WIDTH - 1), index >> 5
        node = work.levels[level] + index
        sums = load(work.nodes, node)
        store(work.nodes, node, where(child < lane_numbers(), sums + amount, sums))


@inline
def _log(work: Work, time: float, v: int) -> None:
    if len(work.log):
        work.log[work.cursor[LOGGED], 0], work.log[work.cursor[LOGGED], 1] = time, v
        work.cursor[LOGGED] += 1
