"""What the team pays for who ends where: the end cost E(s), as a sum of terms.

An assignment `s` gives each agent a target. Agents and targets are numbered from 0. An infinite cost forbids
an assignment. `FactorGraph` gathers the terms into the three kinds that inference knows.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kineplan.errors import InputError, errors_at
from kineplan.swarm.checks import MAX_STORED, Floats, number, numbers, shaped, whole


@dataclass(frozen=True)
class Preference:
    """`costs[j]` for ending at target j: for one `agent`, for all alike, or with one row for each agent."""

    costs: ArrayLike
    agent: int | None = None

    def add_to(self, graph: "FactorGraph") -> None:
        costs = _costs(self.costs)
        rows = graph.preferences if self.agent is None else graph.preferences[graph.agent(self.agent)]
        rows += shaped(costs, "costs", rows.shape if costs.ndim > 1 else (graph.targets,))


@dataclass(frozen=True)
class Relation:
    """Two `agents` gain `strength` by ending at the same target. A negative strength keeps them apart."""

    agents: Sequence[int]
    strength: float

    def add_to(self, graph: "FactorGraph") -> None:
        if len(pair := graph.group(self.agents)) != 2:
            raise InputError(f"A relation joins two agents, not {len(pair)}.")
        if (strength := number(self.strength, "strength", infinite=True)) == math.inf:
            graph.add_factor(pair, np.where(np.eye(graph.targets), 0.0, math.inf))
        else:
            graph.add_factor(pair, np.diag(np.full(graph.targets, -strength)))


@dataclass(frozen=True)
class Factor:
    """`costs[i, j, ...]` when the first of `agents` ends at target i, the second at j, and so on."""

    agents: Sequence[int]
    costs: ArrayLike

    def add_to(self, graph: "FactorGraph") -> None:
        group = graph.group(self.agents)
        graph.add_factor(group, shaped(_costs(self.costs), "costs", (graph.targets,) * len(group)))


@dataclass(frozen=True)
class HeadCount:
    """`costs[c]` when c agents end at `target` (by default, at each). The last cost holds for more agents."""

    costs: ArrayLike
    target: int | None = None

    def add_to(self, graph: "FactorGraph") -> None:
        if (costs := _costs(self.costs)).ndim != 1:
            raise InputError("costs must be a list: the cost of 0 agents, of 1 agent, and so on.")
        graph.add_head_count(self.target, costs[np.minimum(graph.heads, len(costs) - 1)])


@dataclass(frozen=True)
class Spread:
    """`cost` for each pair of agents at the same target, which spreads the team evenly."""

    cost: float

    def add_to(self, graph: "FactorGraph") -> None:
        graph.add_head_count(None, _times(self.cost, graph.heads * (graph.heads - 1) // 2))


@dataclass(frozen=True)
class Need:
    """`target` (by default, each) needs `count` agents, at `cost` for each that is missing."""

    count: int
    target: int | None = None
    cost: float = math.inf

    def add_to(self, graph: "FactorGraph") -> None:
        missing = whole(self.count, "count", 0, MAX_STORED) - graph.heads
        graph.add_head_count(self.target, _times(self.cost, missing))


@dataclass(frozen=True)
class Capacity:
    """`target` (by default, each) has room for `count` agents, at `cost` for each one more."""

    count: int = 1
    target: int | None = None
    cost: float = math.inf

    def add_to(self, graph: "FactorGraph") -> None:
        extra = graph.heads - whole(self.count, "count", 0, MAX_STORED)
        graph.add_head_count(self.target, _times(self.cost, extra))


Term = Preference | Relation | Factor | HeadCount | Spread | Need | Capacity


class FactorGraph:
    """E(s) = Σ preferences[a, s_a] + Σ factors[group][s_group] + Σ head_counts[j, agents at j]."""

    def __init__(self, agents: int, targets: int, terms: Iterable[Term] = ()) -> None:
        self.agents = agents
        self.targets = targets
        self.heads = np.arange(agents + 1)
        self.preferences = np.zeros((agents, targets))
        self.factors: dict[tuple[int, ...], Floats] = {}
        self.head_counts = np.zeros((targets, agents + 1))
        self._entries = 0
        seen: dict[str, int] = {}
        for term in terms:
            if not isinstance(term, Term):
                raise InputError(f"costs must hold terms such as Spread or Relation, not {term!r:.60}.")
            kind = type(term).__name__
            seen[kind] = seen.get(kind, 0) + 1
            with errors_at(f"{kind} no. {seen[kind]}"):
                term.add_to(self)
        self._fold_uniform_relations()
        self._refuse_impossible()

    def cost(self, assignment: NDArray[np.integer[Any]]) -> Floats:
        """E(s) for each assignment along the last axis."""
        total = self.preferences[np.arange(self.agents), assignment].sum(-1)
        for group, table in self.factors.items():
            total = total + table[tuple(assignment[..., agent] for agent in group)]
        return total + self.head_counts[np.arange(self.targets), self.count(assignment)].sum(-1)

    def count(self, assignment: NDArray[np.integer[Any]]) -> NDArray[np.intp]:
        """How many agents each target receives, for each assignment along the last axis."""
        return np.apply_along_axis(np.bincount, -1, assignment, minlength=self.targets)

    def convex_head_counts(self) -> bool:
        """Whether each further agent at a target costs at least as much as the one before."""
        for costs in self.head_counts:
            allowed = np.flatnonzero(np.isfinite(costs))
            slack = 1e-12 * np.abs(costs[allowed]).max()
            if (np.diff(allowed) > 1).any() or (np.diff(costs[allowed], 2) < -slack).any():
                return False
        return True

    def can_be_met(self, eligible: NDArray[np.bool_]) -> bool:
        """Whether the needs and capacities can hold if each agent (a row) takes an `eligible` target."""
        fewest, most = self._head_count_range()
        return bool(
            eligible.all()
            or (_placed(eligible, most) == self.agents and _placed(eligible, fewest) == fewest.sum())
        )

    def _head_count_range(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        allowed = np.isfinite(self.head_counts)
        return allowed.argmax(1), self.agents - allowed[:, ::-1].argmax(1)

    def agent(self, index: Any) -> int:
        return whole(index, "an agent's number", 0, self.agents - 1)

    def group(self, agents: Any) -> tuple[int, ...]:
        group = tuple(map(self.agent, numbers(agents, "agents").ravel().tolist()))
        if len(set(group)) < len(group):
            raise InputError(f"agents {list(group)} names an agent twice.")
        return group

    def add_factor(self, group: tuple[int, ...], table: Floats) -> None:
        if len(group) == 1:
            self.preferences[group] += table
            return
        self._entries += table.size
        if self._entries > MAX_STORED // 10:
            raise InputError(f"Relations and factors may hold {MAX_STORED // 10:,} costs in all.")
        key = tuple(sorted(group))
        self.factors[key] = self.factors.get(key, 0.0) + table.transpose(np.argsort(group))

    def add_head_count(self, target: int | None, costs: Floats) -> None:
        rows = slice(None) if target is None else whole(target, "target", 0, self.targets - 1)
        self.head_counts[rows] += costs

    def _fold_uniform_relations(self) -> None:
        """The same relation between all pairs is a cost on head counts, which is far cheaper to infer."""
        pairs = [table for group, table in self.factors.items() if len(group) == 2]
        if self.agents > 3 and len(pairs) == len(self.factors) == math.comb(self.agents, 2):
            cost = pairs[0][0, 0]
            if (np.array(pairs) == np.diag(np.full(self.targets, cost))).all():
                self.factors.clear()
                Spread(cost).add_to(self)

    def _refuse_impossible(self) -> None:
        if not (free := np.isfinite(self.preferences).any(1)).all():
            raise InputError(f"The costs forbid every target to agent {free.argmin()}.")
        allowed = np.isfinite(self.head_counts)
        if not (possible := allowed.any(1)).all():
            raise InputError(f"The costs forbid every head count at target {possible.argmin()}.")
        fewest, most = self._head_count_range()
        if fewest.sum() > self.agents:
            raise InputError(f"The targets need {fewest.sum()} agents, and the team has {self.agents}.")
        if most.sum() < self.agents:
            raise InputError(
                f"The targets have room for {most.sum()} agents, and the team has {self.agents}."
            )
        if not self.can_be_met(np.isfinite(self.preferences)):
            raise InputError("The targets that agents may take cannot meet the needs and capacities.")


def _placed(eligible: NDArray[np.bool_], room: NDArray[np.intp]) -> int:
    """How many agents can have a target that they may take: a maximum flow from a source through both."""
    from scipy.sparse import block_array, csr_array
    from scipy.sparse.csgraph import maximum_flow

    layers = np.ones((1, len(eligible))), eligible, room[:, None]
    blocks: list[list[Any]] = [[None] * 4 for _ in range(4)]
    for index, layer in enumerate(layers):
        blocks[index][index + 1] = csr_array(layer.astype(np.int32))
    blocks[3][0] = csr_array((1, 1), dtype=np.int32)
    network = block_array(blocks, format="csr")
    return int(maximum_flow(network, 0, network.shape[0] - 1).flow_value)


def _costs(value: Any) -> Floats:
    costs = numbers(value, "costs", infinite=True)
    if (costs == -math.inf).any():
        raise InputError("A cost cannot be -inf. Give inf to the alternatives instead.")
    return costs


def _times(cost: Any, amounts: NDArray[np.intp]) -> Floats:
    """`cost` times each positive amount, and 0 for the rest even if the cost is infinite."""
    each = _costs(number(cost, "cost", infinite=True))
    return np.multiply(each, amounts, out=np.zeros(len(amounts)), where=amounts > 0)
