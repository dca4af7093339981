"""Baselines for path-integral control: pick the cheapest assignment, and steer as if it were final."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from kineplan.errors import InputError
from kineplan.swarm.checks import Floats
from kineplan.swarm.controller import Controller
from kineplan.swarm.costs import FactorGraph
from kineplan.swarm.inference import Marginals, Method
from kineplan.swarm.problem import Problem
from kineplan.swarm.results import Episodes


class Hungarian:
    """A `Method` that puts all weight on the cheapest assignment.

    Each target offers a row of places, and a place costs what one more agent adds to the target's cost.
    """

    name = "hungarian"
    exact = False

    def __init__(self, graph: FactorGraph, temperature: float) -> None:
        if graph.factors or not graph.convex_head_counts():
            raise InputError("Hungarian assignment handles only preferences and convex costs on head counts.")
        self._log_demand = -graph.head_counts / temperature
        allowed = np.isfinite(self._log_demand)
        self._places = np.diff(np.where(allowed, -self._log_demand, 0.0))
        self._places[~allowed[:, 1:]] = np.inf
        self._needed = np.arange(graph.agents) < allowed.argmax(1)[:, None]
        self.size = 10 * graph.agents**2

    def __call__(self, field: Floats) -> Marginals:
        chosen = np.array([self._assign(each) for each in field])[..., None] == np.arange(field.shape[2])
        demand = self._log_demand[np.arange(field.shape[2]), chosen.sum(1)]
        return Marginals(
            chosen * 1.0, field.sum((1, 2), where=chosen) + demand.sum(1), np.ones(len(field), bool)
        )

    def _assign(self, field: Floats) -> np.ndarray:
        """Solve with a few places at each target, and with more while a target fills all that it has."""
        n, m = field.shape
        stakes = sum(np.abs(part[np.isfinite(part)]).max(initial=0.0) for part in (field, self._places))
        # A needed place is always filled.
        places = np.where(self._needed, -(2 * n * stakes + 1), self._places)
        scarce = np.isinf(field).any() or np.isinf(places).any() or self._needed.any()
        width = n if scarce else min(n, n // m + 2)
        while True:
            target, place = np.nonzero(places[:, :width] < np.inf)
            try:
                chosen = target[linear_sum_assignment(places[target, place] - field[:, target])[1]]
            except ValueError:
                raise InputError("The costs forbid every assignment of agents to targets.") from None
            if width == n or np.bincount(chosen).max() < width:
                return chosen
            width = min(n, 2 * width)


class AssignmentController(Controller):
    """Steers each agent optimally to its target in the cheapest assignment, through the same safety filter.

    problem: the team to steer. Its costs may be preferences and convex head counts.
    once: keep the assignment that is cheapest at the start, instead of making one at each call.
    """

    def __init__(self, problem: Problem, *, once: bool = False) -> None:
        super().__init__(problem)
        if once:
            self.inference = _Kept(self.decide(problem.start, 0.0).marginals > 0, problem)

    def _compile(self, inference: str) -> Method:
        return Hungarian(self.problem.graph, self.problem.temperature)


class _Kept:
    """A `Method` that repeats one assignment."""

    name = "hungarian-once"
    exact = False

    def __init__(self, chosen: np.ndarray, problem: Problem) -> None:
        self._chosen = chosen
        self.size = chosen.size
        head_counts = problem.graph.head_counts[np.arange(chosen.shape[1]), chosen.sum(0)]
        self._log_demand = -head_counts.sum() / problem.temperature

    def __call__(self, field: Floats) -> Marginals:
        log_weight = field.sum((1, 2), where=self._chosen) + self._log_demand
        return Marginals(
            np.broadcast_to(self._chosen * 1.0, field.shape), log_weight, np.ones(len(field), bool)
        )


def cheapest_end_costs(run: Episodes) -> Floats:
    """Each episode's cost on the way plus the cheapest assignment of its end, whatever its controller."""
    if run.problem.stiffness is None:
        return run.costs
    ends = AssignmentController(run.problem).decide(run.states[:, -1], run.problem.horizon)
    return run.effort + run.state_cost + ends.cost_to_go
