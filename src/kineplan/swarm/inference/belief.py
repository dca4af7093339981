"""Approximate marginals on any factor graph, by loopy belief propagation with damped log messages.

Costs on head counts act as one more factor, whose messages come from the method that suits them.
"""

import numpy as np
from scipy.special import logsumexp

from kineplan.compiled import lean_kernel, part
from kineplan.swarm.checks import Floats
from kineplan.swarm.costs import FactorGraph
from kineplan.swarm.inference.base import Marginals, Method, normalise

_TOLERANCE = 1e-6  # on the change of any log message
_MAX_SWEEPS = 300
_DAMPING = 0.3


class BeliefPropagation:
    """See `Method`. The log normaliser is Bethe's estimate."""

    name = "belief-propagation"
    exact = False

    def __init__(self, graph: FactorGraph, temperature: float, head_counts: Method | None) -> None:
        tables = [-costs.ravel() / temperature for costs in graph.factors.values()]
        self._graph = (
            np.cumsum([0, *map(len, graph.factors)]),
            np.array([agent for group in graph.factors for agent in group], np.int64),
            np.cumsum([0, *map(len, tables)]),
            np.concatenate([np.zeros(0), *tables]),
        )
        self._degree = np.bincount(self._graph[1], minlength=graph.agents)
        self._scratch = max(map(len, tables), default=0), max(map(len, graph.factors), default=0)
        self._head_counts = head_counts
        self.size = 50 * (len(self._graph[3]) + (head_counts.size if head_counts else graph.agents))

    def __call__(self, field: Floats) -> Marginals:
        messages = np.zeros((len(field), len(self._graph[1]), field.shape[2]))
        beliefs = field.copy()
        if self._head_counts is None:
            log_factors, change = self._sweep(messages, beliefs, _MAX_SWEEPS)
            return self._finish(beliefs, log_factors, self._degree, change <= _TOLERANCE)
        from_counts = np.zeros(field.shape)
        for _ in range(_MAX_SWEEPS):
            if (np.isneginf(beliefs).all(2)).any():
                return Marginals(
                    np.zeros(field.shape), np.full(len(field), -np.inf), np.zeros(len(field), bool)
                )
            cavity = beliefs - from_counts
            counted = self._head_counts(cavity)
            disagreement = np.abs(counted.probabilities - _probabilities(beliefs)).max((1, 2))
            from_counts += (1 - _DAMPING) * (_message(counted.probabilities, cavity) - from_counts)
            beliefs = cavity + from_counts
            log_factors, change = self._sweep(messages, beliefs, 1)
            # Mean field is itself found to about 1e-4.
            if (settled := np.maximum(change, disagreement) <= 1e-3).all():
                break
        counted = self._head_counts(beliefs - from_counts)
        log_factors += counted.log_normaliser
        return self._finish(beliefs, log_factors, self._degree + 1, settled & counted.converged)

    def _sweep(self, messages: Floats, beliefs: Floats, sweeps: int) -> tuple[Floats, Floats]:
        log_factors, change = np.zeros((2, len(beliefs)))
        m = beliefs.shape[2]
        joint = np.empty(self._scratch[0])
        cavities = np.empty((self._scratch[1], m))
        scratch = joint, np.empty(len(joint)), cavities, np.empty(m)
        for item in range(len(beliefs)):
            log_factors[item], change[item] = _sweep(
                *self._graph, messages[item], beliefs[item], sweeps, scratch
            )
        return log_factors, change

    @staticmethod
    def _finish(beliefs: Floats, log_factors: Floats, degree: np.ndarray, converged: np.ndarray) -> Marginals:
        log_agents = logsumexp(beliefs, 2)
        possible = np.isfinite(log_agents).all(1)
        log_normaliser = log_factors - np.where(possible[:, None], log_agents, 0.0) @ (degree - 1)
        return Marginals(_probabilities(beliefs), np.where(possible, log_normaliser, -np.inf), converged)


def _probabilities(beliefs: Floats) -> Floats:
    weights = np.exp(beliefs - beliefs.max(2, keepdims=True, initial=-1e300))
    return weights / np.maximum(weights.sum(2, keepdims=True), 1.0)


def _message(probabilities: Floats, cavity: Floats) -> Floats:
    """The message that turns `cavity` into these probabilities. One too small to tell gives only a bound."""
    known = probabilities > 1e-30
    message = np.log(np.maximum(probabilities, 1e-30)) - np.maximum(cavity, -1e300)
    top = message.max(2, keepdims=True, where=known, initial=-1e300)
    return np.minimum(message, top) - top


@lean_kernel
def _sweep(
    first_edge: np.ndarray,
    edge_agent: np.ndarray,
    first_entry: np.ndarray,
    log_tables: Floats,
    messages: Floats,
    beliefs: Floats,
    sweeps: int,
    scratch: tuple[Floats, Floats, Floats, Floats],
) -> tuple[float, float]:
    """Update the factors in turn until they settle. Return their log normalisers' sum and the last change."""
    joint, terms, cavities, marginal = scratch
    m = beliefs.shape[1]
    log_factors = change = 0.0
    for _ in range(sweeps):
        log_factors = change = 0.0
        for factor in range(len(first_edge) - 1):
            edges = range(first_edge[factor], first_edge[factor + 1])
            size = first_entry[factor + 1] - first_entry[factor]
            for i in range(size):
                joint[i] = log_tables[first_entry[factor] + i]
            stride = size
            for axis, edge in enumerate(edges):
                stride //= m
                for j in range(m):
                    belief = beliefs[edge_agent[edge], j]  # A target once ruled out stays so.
                    cavities[axis, j] = belief - messages[edge, j] if belief > -np.inf else belief
                    for block in range(j * stride, size, m * stride):
                        for i in range(block, block + stride):
                            joint[i] += cavities[axis, j]
            stride = size
            for axis, edge in enumerate(edges):
                stride //= m
                _sum_out(joint, size, stride, terms, marginal)
                moved = _absorb(cavities[axis], marginal, messages[edge], beliefs[edge_agent[edge]])
                change = max(change, moved)
            log_factors += normalise(joint, 0, size)
        if change <= _TOLERANCE:
            break
    return log_factors, change


@part
def _sum_out(joint: Floats, size: int, stride: int, terms: Floats, marginal: Floats) -> None:
    """Find a factor's log marginal for the agent whose axis has this stride."""
    m = len(marginal)
    for j in range(m):
        count = 0
        for block in range(j * stride, size, m * stride):
            for i in range(block, block + stride):
                terms[count] = joint[i]
                count += 1
        marginal[j] = normalise(terms, 0, count)


@part
def _absorb(cavity: Floats, marginal: Floats, message: Floats, belief: Floats) -> float:
    """Move a message towards the one that gives this log marginal, and the belief with it. Return the gap."""
    top = -np.inf
    change = 0.0
    for j in range(len(belief)):
        if marginal[j] > -np.inf:
            top = max(top, marginal[j] - cavity[j])
    for j in range(len(belief)):
        if marginal[j] > -np.inf:
            gap = marginal[j] - cavity[j] - top - message[j]
            change = max(change, abs(gap) - 1e-14 * abs(marginal[j]))  # less what rounding explains
            message[j] += (1 - _DAMPING) * gap
            belief[j] = cavity[j] + message[j]
        elif belief[j] > -np.inf:
            belief[j] = -np.inf
            change = np.inf
    return change
