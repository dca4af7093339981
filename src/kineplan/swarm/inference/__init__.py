"""Marginals of the assignment: exact whenever an exact method fits, and approximate only beyond that."""

from collections.abc import Callable
from contextlib import suppress

from kineplan.errors import InputError, TooLargeError
from kineplan.swarm.costs import FactorGraph
from kineplan.swarm.inference.base import Marginals, Method
from kineplan.swarm.inference.belief import BeliefPropagation
from kineplan.swarm.inference.counts import HeadCounts
from kineplan.swarm.inference.junction import JunctionTree
from kineplan.swarm.inference.meanfield import MeanField

__all__ = ["METHODS", "Marginals", "Method", "compile_inference"]


def compile_inference(graph: FactorGraph, temperature: float, method: str = "auto") -> Method:
    """Prepare one of `METHODS` for a graph."""
    if not isinstance(method, str) or (name := method.lower().replace("_", "-")) not in METHODS:
        raise InputError(f"There is no inference {method!r}. Choose one of: {', '.join(METHODS)}.")
    if graph.factors and name in ("head-counts", "mean-field"):
        raise InputError(f"Inference '{name}' cannot handle relations or factors. Use 'auto'.")
    try:
        return METHODS[name](graph, temperature)
    except TooLargeError as error:
        instead = "'belief-propagation', which is approximate"
        if _only_head_counts(graph):
            instead = "'mean-field', which is approximate"
            if name == "junction-tree":
                instead = "'head-counts', which is exact, or " + instead
        raise TooLargeError(f"{error} Use the inference {instead}, or let 'auto' choose.") from None


def _only_head_counts(graph: FactorGraph) -> bool:
    return not graph.factors and bool(graph.head_counts.any())


def _exact(graph: FactorGraph, temperature: float) -> Method:
    if not _only_head_counts(graph):
        return JunctionTree(graph, temperature)
    try:
        return HeadCounts(graph, temperature)
    except TooLargeError:
        with suppress(TooLargeError):  # A few agents among many targets fit in one table.
            return JunctionTree(graph, temperature)
        raise


def _auto(graph: FactorGraph, temperature: float) -> Method:
    with suppress(TooLargeError):
        return _exact(graph, temperature)
    return (MeanField if _only_head_counts(graph) else _belief_propagation)(graph, temperature)


def _belief_propagation(graph: FactorGraph, temperature: float) -> Method:
    head_counts: Method | None = None
    if graph.head_counts.any():
        with suppress(TooLargeError):
            head_counts = HeadCounts(graph, temperature)
        # The head counts run in every sweep, so a slow exact method gives way to mean field where it can.
        if head_counts is None or (head_counts.size > 100_000 and graph.convex_head_counts()):
            head_counts = MeanField(graph, temperature)
    return BeliefPropagation(graph, temperature, head_counts)


METHODS: dict[str, Callable[[FactorGraph, float], Method]] = {
    "auto": _auto,
    "exact": _exact,
    "junction-tree": JunctionTree,
    "head-counts": HeadCounts,
    "mean-field": MeanField,
    "belief-propagation": _belief_propagation,
}
