"""Gillespie's direct method on one run at a time: the kernel for large networks and for few runs.

An event recomputes only the rates that read a species which it changed. The rates are the leaves of a tree
with 32 children to a node, and a node is the vector of its children's running sums. One SIMD comparison
picks a child and one addition updates a node, so a million reactions cost four of each.

If each event had to wait for the tree of the last, the processor would mostly idle. So up to 32 *candidates*
are picked at once, and thinning keeps the result exact while the rates move. A rate that has fallen since
has *slack*, and its candidate is refused in proportion. What a rate has risen by joins a list, the *excess*,
which competes with the candidates. Where that happens often, the blocks get shorter.

Adding differences lets rounding errors gather. The tree is rebuilt at intervals, and whenever the total
rate has fallen far below its peak, where those errors would begin to count.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from kineplan.compiled import inline, lean_kernel, part, prefetch
from kineplan.kinetics.models.network import Network
from kineplan.kinetics.simulation import hazards, simd
from kineplan.kinetics.simulation.hazards import (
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

COLLAPSE = 1e-8  # The share of its peak at which the total rate is no longer trusted.
EVENTS_PER_BUILD = 1 << 16
CHANGES_PER_BLOCK = 512
FITS_IN_CACHE = 8000  # Reactions.
WAIT, PICK, SOURCE, ACCEPT = range(4)  # The draws of one candidate.
DRAWN, BLOCK = 3, 4  # Entries of the cursor: the draws used up, and the length of a block.


class Work(NamedTuple):
    memory: np.ndarray
    clock: np.ndarray
    cursor: np.ndarray
    laws: np.ndarray  # g_v.
    slack: np.ndarray
    nodes: np.ndarray  # Node n has the children 32n + 1 to 32n + 32. Reaction v is child `first_leaf` + v.
    totals: np.ndarray  # Of each node, while the tree is built.
    first_leaf: int
    seeds: np.ndarray
    draws: np.ndarray
    candidates: np.ndarray
    changed: np.ndarray  # The reactions whose rates have changed in this block,
    changes: np.ndarray  # by how much,
    excess: np.ndarray  # and the running sum of what the candidates do not cover.
    tally: np.ndarray
    log: np.ndarray  # (time, reaction) of each event, with −1 for a stop. Empty if not wanted.


def workspace(net: Network, log: int = 0) -> Work:
    reactions, first_leaf, changes = len(net.laws), 1, CHANGES_PER_BLOCK + len(net.readers)
    while (WIDTH - 1) * first_leaf + 1 < reactions:
        first_leaf = WIDTH * first_leaf + 1
    nodes = (first_leaf + reactions - 2) // WIDTH + 1
    vectors = rows(nodes + 8)
    return Work(
        *(np.zeros(net.size), np.zeros(1), np.zeros(5, np.int64), np.zeros(reactions), np.zeros(reactions)),
        *(vectors[8:], np.zeros(nodes), first_leaf, vectors[:4].view(uint64), vectors[4:8]),
        *(np.zeros(WIDTH, uint64), np.empty(changes, np.uint32), np.empty(changes), np.empty(changes)),
        *(np.zeros(2 * reactions), np.empty((log, 2))),
    )


@lean_kernel
def advance(net: Network, line: Timeline, batch: Batch, work: Work, budget: int) -> int:
    """Simulate about `budget` events. It pauses only where it rebuilds anyway, so pauses change nothing."""
    cursor, width = work.cursor, batch.states.shape[1]
    while cursor[RUN] < len(batch.states):
        run, stop = cursor[RUN], cursor[STOP]
        if budget <= 0 or (len(work.log) and cursor[LOGGED] + 2 * EVENTS_PER_BUILD >= len(work.log)):
            return hazards.PAUSED
        if stop == 0:
            _begin(work, batch.states[run], batch.seeds[run], line.stops[0])
        if work.clock[0] < line.stops[stop]:
            rates, tallying = line.rates[line.span[stop - 1]], batch.tallies.shape[1] > 0
            status, events = _run_to_stop(net, work, rates, line.stops[stop], tallying)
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
def _begin(work: Work, state: np.ndarray, seed: np.ndarray, time: float) -> None:
    copy(work.memory, 0, state)
    work.clock[0], work.cursor[DRAWN], work.cursor[BLOCK] = time, WIDTH, WIDTH // 4
    for i in range(4):
        for lane in range(WIDTH):
            work.seeds[i, lane] = uint64(uniform(seed) * 2.0**64)


@part
def _run_to_stop(net: Network, work: Work, rates: np.ndarray, stop: float, tallying: bool) -> tuple[int, int]:
    """Build the tree, and fire events until the stop or until it needs building again."""
    simd.keep_apart()
    peak = total = build(net, work, rates)
    if not total < np.inf:
        return hazards.BAD_RATE, 0
    began = now = work.clock[0]
    tried = rounds = 0
    limit = EVENTS_PER_BUILD if len(work.log) else max(EVENTS_PER_BUILD, 16 * len(rates))
    while now < stop and not rounds and tried < limit and COLLAPSE * peak <= total < np.inf:
        first, last = _pick_candidates(work, total)
        if len(rates) > FITS_IN_CACHE:
            _fetch_ahead(net, work, rates, work.candidates[first:last])
        count = wasted = 0
        excess = 0.0
        for i in range(first, last):
            work.cursor[DRAWN] = i + 1
            now = min(now + work.draws[WAIT, i] / (total + excess), stop)
            if now == stop:
                break
            v = work.candidates[i]
            target = work.draws[SOURCE, i] * (total + excess)
            if target < excess:
                v, wasted = uint64(_from_excess(work, target)), wasted + 1
            rate = work.laws[v] * rates[v]
            if work.draws[ACCEPT, i] * (rate + work.slack[v]) >= rate:
                wasted += 1
                continue
            count, excess = fire(net, work, rates, v, count, excess, now - began if tallying else 0.0)
            if tallying:
                work.tally[v] += 1
            _log(work, now, v)
            rounds = settle(net.code, net.triggers, work.memory, 1) if has_events(net) else 0
            if rounds or count > CHANGES_PER_BLOCK or not excess < np.inf:
                break
        peak = max(peak, total + excess)
        total += _update_tree(work, count)
        tried += int(last - first)
        block = work.cursor[BLOCK]
        work.cursor[BLOCK] = max(1, block // 2) if 4 * wasted > block else min(WIDTH, block + 1)
    for v in range(len(rates) if tallying else 0):
        work.tally[len(rates) + v] += work.laws[v] * (now - began)
    work.clock[0] = now
    return (hazards.ENDLESS_EVENTS if rounds == hazards.MAX_CASCADE else hazards.DONE), tried


@part
def build(net: Network, work: Work, rates: np.ndarray) -> float:
    """Work out every rate and every node afresh, and return the total."""
    for v in range(len(rates)):
        work.laws[v] = law(net.laws, net.code, v, work.memory)
    first, count, total = work.first_leaf, len(rates), 0.0
    while first:
        leaves, above, parents = first == work.first_leaf, first // WIDTH, (count + WIDTH - 1) // WIDTH
        for parent in range(parents):
            total = 0.0
            store(work.nodes, above + parent, np.inf)
            for child in range(parent * WIDTH, min(count, (parent + 1) * WIDTH)):
                work.nodes[above + parent, child - parent * WIDTH] = total
                total += work.laws[child] * rates[child] if leaves else work.totals[first + child]
            work.totals[above + parent] = total
        first, count = above, parents
    return total


@inline
def _pick_candidates(work: Work, total: float) -> tuple[uint64, uint64]:
    """Pick a block of candidates by the present rates, and return their places among the draws."""
    if work.cursor[DRAWN] == WIDTH:
        work.cursor[DRAWN] = 0
        store(work.draws, WAIT, exponential(work.seeds))
        for kind in range(PICK, ACCEPT + 1):
            store(work.draws, kind, uniform(work.seeds))
    first, last = uint64(work.cursor[DRAWN]), uint64(min(WIDTH, work.cursor[DRAWN] + work.cursor[BLOCK]))
    for i in range(first, last):
        target, node = work.draws[PICK, i] * total, 0
        while node < work.first_leaf:
            child = count_bits(bits(load(work.nodes, node) <= target) >> 1)
            target -= work.nodes[uint64(node), uint64(child)]
            node = node * WIDTH + child + 1
        work.candidates[i] = node - work.first_leaf
    return first, last


@inline
def _fetch_ahead(net: Network, work: Work, rates: np.ndarray, candidates: np.ndarray) -> None:
    """Follow each link of the tables for all candidates at once, so that their cache misses overlap."""
    for v in candidates:
        prefetch(net.change_start, v)
        prefetch(work.laws, v)
        prefetch(work.slack, v)
        prefetch(rates, v)
        prefetch(net.laws[v], 0)
    for v in candidates:
        prefetch(net.change_species, net.change_start[v])
        prefetch(net.change_amount, net.change_start[v])
    for v in candidates:
        for i in range(net.change_start[v], net.change_start[v + uint64(1)]):
            prefetch(work.memory, net.change_species[i])
            prefetch(net.readers, net.reader_start[net.change_species[i]])


@inline
def _from_excess(work: Work, target: float) -> int:
    k = 0
    while work.excess[k] <= target:
        k += 1
    return work.changed[k]


@inline
def fire(
    net: Network, work: Work, rates: np.ndarray, v: int, count: int, excess: float, elapsed: float
) -> tuple[int, float]:
    """Fire a reaction `elapsed` after the tree was built. Add to the `count` changes and to the excess."""
    first, last = uint64(net.change_start[v]), uint64(net.change_start[uint64(v) + uint64(1)])
    for i in range(first, last):
        work.memory[net.change_species[i]] += net.change_amount[i]
    for i in range(first, last):
        m = net.change_species[i]
        for j in range(uint64(net.reader_start[m]), uint64(net.reader_start[m + uint64(1)])):
            reader = net.readers[j]
            g = law(net.laws, net.code, reader, work.memory)
            rise = g - work.laws[reader]
            work.laws[reader] = g
            k, change = uint64(count), rise * rates[reader]
            slack = work.slack[reader] - change
            work.slack[reader] = kept = where(slack > 0.0, slack, 0.0)
            excess += kept - slack
            work.changed[k], work.changes[k], work.excess[k] = reader, change, excess
            count += 1
            if elapsed:  # By parts: ∫ g dt = g·t − ∫ t dg.
                work.tally[len(rates) + reader] -= rise * elapsed
    return count, excess


@inline
def _update_tree(work: Work, count: int) -> float:
    """Apply a block's changes, and return their sum."""
    total, root = 0.0, load(work.nodes, 0)  # Every change reaches the root, so it stays in registers.
    for k in range(count):
        work.slack[work.changed[k]] = 0.0
        place, change = work.first_leaf + work.changed[k] - 1, work.changes[k]
        total += change
        while place >= WIDTH:
            node = place >> 5
            store(work.nodes, node, _raised(load(work.nodes, node), place & (WIDTH - 1), change))
            place = node - 1
        root = _raised(root, place, change)
    store(work.nodes, 0, root)
    return total


@inline
def _raised(sums: Value, child: int, change: float) -> Value:
    return where(child < simd.lane_numbers(), sums + change, sums)


@inline
def _log(work: Work, time: float, v: int) -> None:
    if len(work.log):
        work.log[work.cursor[LOGGED], 0], work.log[work.cursor[LOGGED], 1] = time, v
        work.cursor[LOGGED] += 1
