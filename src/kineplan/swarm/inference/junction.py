"""Exact marginals on a sparse graph, by a junction tree that is compiled once.

Each agent has one clique: a table with a row for each assignment of its separator (its neighbours when it is
summed out) and a column for each of its own targets. Going up, rows are normalised to p(s_a | separator) and
their sums pass to the parent. Going down, the rows are multiplied by p(separator).

The way up is tried in plain products, with a running bound on what underflow may have lost. If the bound is
not negligible, it is done again in logs, which hold for any sharpness.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, lean_kernel, part
from kineplan.swarm.checks import Floats
from kineplan.swarm.costs import FactorGraph
from kineplan.swarm.inference.base import MAX_EXACT_SIZE, Marginals, about, normalise, refusal
from kineplan.swarm.inference.elimination import eliminate

_FLOOR = 1e-140  # Smaller products count as 0.


class _Tree(NamedTuple):
    """Cliques in the order of elimination. All tables lie end to end, and so do all rows."""

    agent: NDArray[np.int64]
    parent: NDArray[np.int64]  # −1 for a root
    first_row: NDArray[np.int64]  # with the end as a last entry
    first_link: NDArray[np.int64]
    links: NDArray[np.uint32]  # for each entry of a clique's parent, the clique's row that agrees with it
    log_factors: Floats  # Each clique's largest is 0.
    factors: Floats


class _Work(NamedTuple):
    tables: Floats
    rows: Floats
    lost: Floats  # for each clique, the most that underflow took from any of its entries
    weights: Floats  # for each target


class JunctionTree:
    """See `Method`. `largest_clique` counts agents."""

    name = "junction-tree"
    exact = True

    def __init__(self, graph: FactorGraph, temperature: float) -> None:
        n = graph.agents
        m = graph.targets
        factors = {**graph.factors, **_head_count_factor(graph)} if m > 1 else {}
        cliques = eliminate(n, m, factors)
        place = {agent: index for index, (agent, _) in enumerate(cliques)}
        axes = [[*sorted(others), agent] for agent, others in cliques]
        parent = [min((place[other] for other in others), default=-1) for _, others in cliques]
        sizes = [m ** len(each) for each in axes]
        link_sizes = [sizes[above] if above >= 0 else 0 for above in parent]
        self.largest_clique = max(map(len, axes))
        self.size = sum(sizes) + sum(link_sizes)
        if self.size > MAX_EXACT_SIZE:
            need = f"{about(self.size)} entries (its largest clique has {self.largest_clique} agents)"
            raise refusal("a junction tree", need)

        tables = [np.zeros(size) for size in sizes]
        for group, costs in factors.items():
            home = min(place[agent] for agent in group)
            tables[home] -= _spread_over(costs, group, axes[home]) / temperature
        if m == 1:
            only = np.zeros(n, int)
            tables[0] -= (graph.cost(only) - graph.preferences.sum()) / temperature
        tops = [table.max(initial=-1e300) for table in tables]
        log_factors = np.concatenate(tables) - np.repeat(tops, sizes)
        self._log_scale = sum(tops)
        first_row = np.cumsum([0, *sizes]) // m
        links = [np.zeros(0, np.uint32)]
        for index, above in enumerate(parent):
            if above >= 0:
                separator = tuple(axes[index][:-1])
                rows = np.arange(first_row[index], first_row[index + 1], dtype=np.uint32)
                links.append(_spread_over(rows.reshape((m,) * len(separator)), separator, axes[above]))
        self._tree = _Tree(
            np.array(list(place)),
            np.array(parent),
            first_row,
            np.cumsum([0, *link_sizes]),
            np.concatenate(links),
            log_factors,
            np.exp(log_factors),
        )

    def __call__(self, field: Floats) -> Marginals:
        tree = self._tree
        batch = len(field)
        result = Marginals(np.zeros(field.shape), np.full(batch, self._log_scale), np.ones(batch, bool))
        sizes = len(tree.factors), tree.first_row[-1], *field.shape[1:]
        _propagate(tree, field, _Work(*map(np.empty, sizes)), result.probabilities, result.log_normaliser)
        return result


def _head_count_factor(graph: FactorGraph) -> dict[tuple[int, ...], Floats]:
    """Costs on head counts as one factor over the whole team."""
    n = graph.agents
    m = graph.targets
    if not graph.head_counts.any():
        return {}
    if m**n > MAX_EXACT_SIZE:
        raise refusal("a junction tree", f"a clique of all {n} agents, with {about(m**n)} entries")
    team = tuple(range(n))
    table = np.zeros((m,) * n) + graph.factors.get(team, 0.0)
    choices: tuple[np.ndarray, ...] = np.indices(table.shape, sparse=True)
    for target, costs in enumerate(graph.head_counts):
        table += costs[sum((choice == target).astype(np.uint8) for choice in choices)]
    return {team: table}


def _spread_over(table: np.ndarray, agents: tuple[int, ...], axes: list[int]) -> np.ndarray:
    """A table over `agents`, repeated and flattened to a table over `axes`."""
    m = len(table)
    ordered = table.transpose(np.argsort([axes.index(agent) for agent in agents]))
    ordered = ordered.reshape([m if agent in agents else 1 for agent in axes])
    return np.broadcast_to(ordered, (m,) * len(axes)).ravel()


@lean_kernel
def _propagate(tree: _Tree, fields: Floats, work: _Work, marginals: Floats, log_normaliser: Floats) -> None:
    for state in range(len(fields)):
        log_sum = _up_in_products(tree, fields[state], work)
        log_normaliser[state] += _up_in_logs(tree, fields[state], work) if math.isnan(log_sum) else log_sum
        _down(tree, work, marginals[state])


@inline
def _own(tree: _Tree, work: _Work, clique: int) -> tuple[Floats, Floats]:
    """A clique's table and its rows."""
    first = tree.first_row[clique]
    end = tree.first_row[clique + 1]
    m = len(work.weights)
    return work.tables[first * m : end * m], work.rows[first:end]


@inline
def _above(tree: _Tree, work: _Work, clique: int) -> tuple[Floats, np.ndarray]:
    """The parent's table, and the links to it, of which a root has none."""
    links = tree.links[tree.first_link[clique] : tree.first_link[clique + 1]]
    return work.tables[tree.first_row[tree.parent[clique]] * len(work.weights) :], links


@part
def _up_in_products(tree: _Tree, field: Floats, work: _Work) -> float:
    """The log normaliser, or NaN if underflow may have spoilt it. Every factor and message is at most 1."""
    m = np.uint64(len(work.weights))
    weights = work.weights
    log_sum = 0.0
    for i in range(len(work.tables)):
        work.tables[i] = tree.factors[i]
    for clique in range(len(tree.agent)):
        work.lost[clique] = _FLOOR
    for clique in range(len(tree.agent)):
        for j in range(m):
            weights[j] = field[tree.agent[clique], j]
        log_sum += normalise(weights, 0, len(weights))
        table, rows = _own(tree, work, clique)
        top = 0.0
        for row in range(np.uint64(len(rows))):
            total = 0.0
            for j in range(m):
                total += table[row * m + j] * weights[j]
            rows[row] = total if total > _FLOOR else 0.0
            top = max(top, total)
            scale = 1.0 / max(total, _FLOOR)
            for j in range(m):
                table[row * m + j] *= weights[j] * scale
        lost = (work.lost[clique] + (m + 1) * _FLOOR) / top
        if not lost < 1e-20:
            return np.nan
        log_sum += math.log(top)
        above, links = _above(tree, work, clique)
        if len(links):
            work.lost[tree.parent[clique]] += lost
        scale = 1.0 / top
        for i in range(len(links)):
            above[i] *= work.rows[links[i]] * scale
    return log_sum


@part
def _up_in_logs(tree: _Tree, field: Floats, work: _Work) -> float:
    m = len(work.weights)
    log_sum = 0.0
    for i in range(len(work.tables)):
        work.tables[i] = tree.log_factors[i]
    for clique in range(len(tree.agent)):
        table, rows = _own(tree, work, clique)
        for row in range(len(rows)):
            for j in range(m):
                table[row * m + j] += field[tree.agent[clique], j]
            rows[row] = normalise(table, row * m, m)
        above, links = _above(tree, work, clique)
        if not len(links):
            log_sum += rows[0]
        for i in range(len(links)):
            above[i] += work.rows[links[i]]
    return log_sum


@part
def _down(tree: _Tree, work: _Work, marginals: Floats) -> None:
    m = np.uint64(len(work.weights))
    for clique in range(len(tree.agent) - 1, -1, -1):
        table, rows = _own(tree, work, clique)
        above, links = _above(tree, work, clique)
        for row in range(len(rows)):
            rows[row] = 0.0 if len(links) else 1.0
        for i in range(len(links)):
            work.rows[links[i]] += above[i]
        for j in range(m):
            total = 0.0
            for row in range(np.uint64(len(rows))):
                table[row * m + j] *= rows[row]
                total += table[row * m + j]
            marginals[tree.agent[clique], j] = total
