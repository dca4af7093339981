"""Exact marginals when the cost depends on head counts alone, by dynamic programming.

The agents choose in turn, and the state is the vector of head counts so far. A target's count stops at the
point where its cost stops changing, so "one agent each" has 2^m states and a target without a cost adds none.
Going back, each state gets p(next agent's target | state). Going forward, those are multiplied.
"""

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.swarm.checks import Floats
from kineplan.swarm.costs import FactorGraph
from kineplan.swarm.inference.base import MAX_EXACT_SIZE, Marginals, about, normalise, refusal


class HeadCounts:
    """See `Method`. It leaves out the graph's factors."""

    name = "head-counts"
    exact = True

    def __init__(self, graph: FactorGraph, temperature: float) -> None:
        n = graph.agents
        m = graph.targets
        costs = graph.head_counts
        capped = np.isinf(costs[:, -1])
        changes = costs != costs[:, -1:]
        settled = np.where(changes.any(1), n + 1 - changes[:, ::-1].argmax(1), 0)
        top = settled - capped  # the highest count that a state holds
        size = m * _count_states(n, top, capped)
        if size > MAX_EXACT_SIZE:
            raise refusal("exact head counts", f"{about(size)} entries for {n} agents and {m} targets")
        self.size = int(size)

        # A state's key is a sum of random 64-bit words, one for each agent counted. Within the limit on size,
        # the chance that two states share a key is below 1e-6.
        words = np.random.default_rng(0).integers(2**64, size=m, dtype=np.uint64) | np.uint64(1)
        counts = np.zeros((1, m), np.int32)
        keys = np.zeros(1, np.uint64)
        first_state = [0]
        successors = []
        for _ in range(n):
            first_state.append(first_state[-1] + len(keys))
            grows = counts < top
            state, target = np.nonzero(grows | ~capped)
            grown = grows[state, target]
            keys, kept, index = np.unique(keys[state] + words[target] * grown, True, True)
            successors.append(np.full(counts.shape, -1, np.int32))
            successors[-1][state, target] = first_state[-1] + index
            counts = counts[state[kept]]
            counts[np.arange(len(kept)), target[kept]] += grown[kept]
        self._first_state = np.array(first_state)
        self._successors = np.concatenate(successors).ravel()
        self._end_values = -costs[np.arange(m), counts].sum(1) / temperature

    def __call__(self, field: Floats) -> Marginals:
        result = Marginals(np.zeros(field.shape), np.empty(len(field)), np.ones(len(field), bool))
        choices = np.empty(len(self._successors))
        values = np.empty(self._first_state[-1] + len(self._end_values))
        _propagate(self._first_state, self._successors, self._end_values, field, choices, values, *result[:2])
        return result


def _count_states(agents: int, top: np.ndarray, capped: np.ndarray) -> float:
    """The states over all turns: counts that sum to the turn, or to less if some count has stopped."""

    def vectors_by_sum(highest: np.ndarray) -> Floats:
        ways = np.zeros(agents + 1)
        ways[0] = 1.0
        for bound in highest:
            running = np.minimum(np.cumsum(ways), 1e290)
            ways = running.copy()
            ways[bound + 1 :] -= running[: max(agents - bound, 0)]
            if running[-1] == 1e290:
                return running
        return ways

    every = vectors_by_sum(top)
    still_counting = vectors_by_sum(top - ~capped)
    return float(every.sum() + np.cumsum(np.maximum(every - still_counting, 0))[:-1].sum())


@lean_kernel
def _propagate(
    first_state: np.ndarray,
    successors: np.ndarray,
    end_values: Floats,
    fields: Floats,
    choices: Floats,
    values: Floats,
    marginals: Floats,
    log_normaliser: Floats,
) -> None:
    n, m = fields.shape[1:]
    for item in range(len(fields)):
        for i in range(len(end_values)):
            values[first_state[n] + i] = end_values[i]
        for agent in range(n - 1, -1, -1):
            field = fields[item, agent]
            for state in range(first_state[agent], first_state[agent + 1]):
                for j in range(m):
                    after = successors[state * m + j]
                    choices[state * m + j] = field[j] + values[after] if after >= 0 else -np.inf
                values[state] = normalise(choices, state * m, m)
        log_normaliser[item] = values[0]
        for state in range(len(values)):  # From here on, the probability of each state.
            values[state] = 1.0 if state == 0 else 0.0
        for agent in range(n):
            marginal = marginals[item, agent]
            for state in range(first_state[agent], first_state[agent + 1]):
                for j in range(m):
                    flow = values[state] * choices[state * m + j]
                    if flow > 1e-100:
                        marginal[j] += flow
                        values[successors[state * m + j]] += flow
