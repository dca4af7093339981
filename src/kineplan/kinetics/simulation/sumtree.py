"""Gillespie's direct method on one run at a time: the kernel for large networks, and for every event.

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

from kineplan.compiled import inline, part, prefetch
from kineplan.kinetics.models.network import BRACKET, CLOCK, Network
from kineplan.kinetics.simulation import hazards, simd
from kineplan.kinetics.simulation.hazards import LOGGED, has_events, law, settle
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
CHANGES_PER_BLOCK = 512
FITS_IN_CACHE = 8000  # Reactions.
WAIT, PICK, SOURCE, ACCEPT = range(4)  # The draws of one candidate.
DRAWN = 3  # Further entries of the cursor: the draws used up,
BLOCK = 4  # and the length of a block.


class Run(NamedTuple):
    """The run in hand, for any kernel that takes one at a time."""

    memory: np.ndarray
    first_rows: np.ndarray  # The start of the same memory, as a vector.
    clock: np.ndarray
    cursor: np.ndarray
    seeds: np.ndarray  # Of 32 generators, which draw at once.
    draws: np.ndarray
    tally: np.ndarray
    log: np.ndarray  # (time, reaction) of each event, with −1 for a stop. Empty if not wanted.


class Tree(NamedTuple):
    laws: np.ndarray  # g_v.
    slack: np.ndarray
    nodes: np.ndarray  # Node n has the children 32n + 1 to 32n + 32. Reaction v is child `first_leaf` + v.
    totals: np.ndarray  # Of each node, while the tree is built.
    first_leaf: int
    candidates: np.ndarray
    changed: np.ndarray  # The reactions whose rates have changed in this block,
    changes: np.ndarray  # by how much,
    excess: np.ndarray  # and the running sum of what the candidates do not cover.


def new_run(net: Network, log: int = 0) -> Run:
    vectors = rows(9 + net.size // WIDTH)
    return Run(
        memory=vectors[8:].reshape(-1),
        first_rows=vectors[8:9],
        clock=np.zeros(1),
        cursor=np.zeros(5, np.int64),
        seeds=vectors[:4].view(uint64),
        draws=vectors[4:8],
        tally=np.zeros(2 * len(net.laws)),
        log=np.empty((log, 2)),
    )


def new_tree(net: Network) -> Tree:
    reactions = len(net.laws)
    first_leaf = 1
    while (WIDTH - 1) * first_leaf + 1 < reactions:
        first_leaf = WIDTH * first_leaf + 1
    nodes = (first_leaf + reactions - 2) // WIDTH + 1
    changes = CHANGES_PER_BLOCK + len(net.readers)
    return Tree(
        laws=np.zeros(reactions),
        slack=np.zeros(reactions),
        nodes=rows(nodes),
        totals=np.zeros(nodes),
        first_leaf=first_leaf,
        candidates=np.zeros(WIDTH, uint64),
        changed=np.empty(changes, np.uint32),
        changes=np.empty(changes),
        excess=np.empty(changes),
    )


@part
def run_to_stop(
    net: Network, run: Run, tree: Tree, rates: np.ndarray, stop: float, limit: int, tallying: bool
) -> tuple[int, int]:
    """Build the tree, and fire about `limit` events, or up to the stop, or until it needs building again.

    It returns a status, and the number of candidates tried.
    """
    simd.keep_apart()
    total = build(net, run, tree, rates)
    if not total < np.inf:  # The fault may lie only in the bound over a bracket.
        run.memory[net.triggers[BRACKET]] = 0.0
        hazards.refresh(net, run.memory)
        total = build(net, run, tree, rates)
    if not total < np.inf:
        return hazards.BAD_RATE, 0
    peak = total
    began = now = run.clock[0]
    tried = rounds = 0
    watching = has_events(net)
    thinning = watching or net.smooth
    while now < stop and not rounds and tried < limit and COLLAPSE * peak <= total < np.inf:
        first, last = _pick_candidates(run, tree, total)
        if len(rates) > FITS_IN_CACHE:
            _fetch_ahead(net, run, tree, rates, tree.candidates[first:last])
        count = wasted = 0
        excess = 0.0
        for i in range(first, last):
            run.cursor[DRAWN] = i + 1
            now = min(now + run.draws[WAIT, i] / (total + excess), stop)
            if now == stop:
                break
            v = tree.candidates[i]
            target = run.draws[SOURCE, i] * (total + excess)
            if target < excess:
                v = uint64(_from_excess(tree, target))
                wasted += 1
            rate = tree.laws[v] * rates[v]
            level = run.draws[ACCEPT, i] * (rate + tree.slack[v])
            if level >= rate:
                wasted += 1
                continue
            if thinning:
                run.memory[net.triggers[CLOCK]] = now
                if hazards.is_thinned(net.laws, v):
                    share = hazards.true_share(net.laws, net.code, v, run.memory)
                    if not share >= hazards.LEAST_SHARE:
                        run.clock[0] = now
                        return hazards.BAD_RATE, tried
                    if level >= rate * share:
                        continue
            count, excess = fire(net, run, tree, rates, v, count, excess, now - began if tallying else 0.0)
            if tallying:
                run.tally[v] += 1
            log_event(run, now, v)
            rounds = settle(net.code, net.triggers, run.memory, 1) if watching else 0
            if rounds or count > CHANGES_PER_BLOCK or not excess < np.inf:
                break
        peak = max(peak, total + excess)
        total += _update_tree(tree, count)
        tried += int(last - first)
        block = run.cursor[BLOCK]
        run.cursor[BLOCK] = max(1, block // 2) if 4 * wasted > block else min(WIDTH, block + 1)
    for v in range(len(rates) if tallying else 0):
        run.tally[len(rates) + v] += tree.laws[v] * (now - began)
    run.clock[0] = now
    return (hazards.ENDLESS_EVENTS if rounds == hazards.MAX_CASCADE else hazards.DONE), tried


@part
def build(net: Network, run: Run, tree: Tree, rates: np.ndarray) -> float:
    """Work out every rate and every node afresh, and return the total."""
    for v in range(len(rates)):
        tree.laws[v] = law(net.laws, net.code, v, run.memory)
    first = tree.first_leaf
    count = len(rates)
    total = 0.0
    while first:
        leaves = first == tree.first_leaf
        above = first // WIDTH
        parents = (count + WIDTH - 1) // WIDTH
        for parent in range(parents):
            total = 0.0
            store(tree.nodes, above + parent, np.inf)
            for child in range(parent * WIDTH, min(count, (parent + 1) * WIDTH)):
                tree.nodes[above + parent, child - parent * WIDTH] = total
                total += tree.laws[child] * rates[child] if leaves else tree.totals[first + child]
            tree.totals[above + parent] = total
        first = above
        count = parents
    return total


@inline
def _pick_candidates(run: Run, tree: Tree, total: float) -> tuple[uint64, uint64]:
    """Pick a block of candidates by the present rates, and return their places among the draws."""
    if run.cursor[DRAWN] == WIDTH:
        run.cursor[DRAWN] = 0
        store(run.draws, WAIT, exponential(run.seeds))
        for kind in range(PICK, ACCEPT + 1):
            store(run.draws, kind, uniform(run.seeds))
    first = uint64(run.cursor[DRAWN])
    last = uint64(min(WIDTH, run.cursor[DRAWN] + run.cursor[BLOCK]))
    for i in range(first, last):
        target = run.draws[PICK, i] * total
        node = 0
        while node < tree.first_leaf:
            child = count_bits(bits(load(tree.nodes, node) <= target) >> 1)
            target -= tree.nodes[uint64(node), uint64(child)]
            node = node * WIDTH + child + 1
        tree.candidates[i] = node - tree.first_leaf
    return first, last


@inline
def _fetch_ahead(net: Network, run: Run, tree: Tree, rates: np.ndarray, candidates: np.ndarray) -> None:
    """Follow each link of the tables for all candidates at once, so that their cache misses overlap."""
    for v in candidates:
        prefetch(net.change_start, v)
        prefetch(tree.laws, v)
        prefetch(tree.slack, v)
        prefetch(rates, v)
        prefetch(net.laws[v], 0)
    for v in candidates:
        prefetch(net.change_species, net.change_start[v])
        prefetch(net.change_amount, net.change_start[v])
    for v in candidates:
        for i in range(net.change_start[v], net.change_start[v + uint64(1)]):
            prefetch(run.memory, net.change_species[i])
            prefetch(net.readers, net.reader_start[net.change_species[i]])


@inline
def _from_excess(tree: Tree, target: float) -> int:
    k = 0
    while tree.excess[k] <= target:
        k += 1
    return tree.changed[k]


@inline
def fire(
    net: Network, run: Run, tree: Tree, rates: np.ndarray, v: int, count: int, excess: float, elapsed: float
) -> tuple[int, float]:
    """Fire a reaction `elapsed` after the tree was built. Add to the `count` changes and to the excess."""
    first = uint64(net.change_start[v])
    last = uint64(net.change_start[uint64(v) + uint64(1)])
    for i in range(first, last):
        run.memory[net.change_species[i]] += net.change_amount[i]
    for i in range(first, last):
        m = net.change_species[i]
        for j in range(uint64(net.reader_start[m]), uint64(net.reader_start[m + uint64(1)])):
            reader = net.readers[j]
            g = law(net.laws, net.code, reader, run.memory)
            rise = g - tree.laws[reader]
            tree.laws[reader] = g
            change = rise * rates[reader]
            slack = tree.slack[reader] - change
            tree.slack[reader] = kept = where(slack > 0.0, slack, 0.0)
            excess += kept - slack
            k = uint64(count)
            tree.changed[k] = reader
            tree.changes[k] = change
            tree.excess[k] = excess
            count += 1
            if elapsed:  # By parts: ∫ g dt = g·t − ∫ t dg.
                run.tally[len(rates) + reader] -= rise * elapsed
    return count, excess


@inline
def _update_tree(tree: Tree, count: int) -> float:
    """Apply a block's changes, and return their sum."""
    total = 0.0
    root = load(tree.nodes, 0)  # Every change reaches the root, so it stays in registers.
    for k in range(count):
        tree.slack[tree.changed[k]] = 0.0
        place = tree.first_leaf + tree.changed[k] - 1
        change = tree.changes[k]
        total += change
        while place >= WIDTH:
            node = place >> 5
            store(tree.nodes, node, _raised(load(tree.nodes, node), place & (WIDTH - 1), change))
            place = node - 1
        root = _raised(root, place, change)
    store(tree.nodes, 0, root)
    return total


@inline
def _raised(sums: Value, child: int, change: float) -> Value:
    return where(child < simd.lane_numbers(), sums + change, sums)


@inline
def log_event(run: Run, time: float, v: int) -> None:
    if len(run.log):
        run.log[run.cursor[LOGGED], 0] = time
        run.log[run.cursor[LOGGED], 1] = v
        run.cursor[LOGGED] += 1
