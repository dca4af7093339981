"""Approximate marginals for head-count costs in a large team: mean field on one price for each target.

At prices π each agent picks target j with probability ∝ exp(field − π_j), and each target asks for c agents
with probability ∝ exp(c π_j − cost(c)/λ). The exact distribution is that one, given that supply meets demand.
The prices at which they meet on average minimise a convex function, the sum of the log normalisers, so
Newton's method finds them. Sharp problems are solved blurred first, and sharpened in stages.

The mismatch of supply and demand is close to Gaussian, with the Hessian H as its covariance. An agent that
takes j moves it by d = e_j − p, which costs ½ dᵀH⁻¹d. That cavity term is added and the prices found again.
"""

from typing import NamedTuple

import numpy as np

from kineplan.errors import InputError
from kineplan.swarm.checks import Floats
from kineplan.swarm.costs import FactorGraph
from kineplan.swarm.inference.base import Marginals

_TOLERANCE = 1e-4  # on the mismatch at any target, in agents
_ROUGH_TOLERANCE = 0.05
_MAX_ITERATIONS = 100
_SHARPENING = 4.0
_LATTICE_VARIANCE = 1 / (2 * np.pi)  # With it, a mismatch that is surely zero has density 1.


class _Market(NamedTuple):
    """The two sides at given prices, for a batch of states."""

    prices: Floats
    objective: Floats
    gradient: Floats
    hessian: Floats
    choices: Floats  # (batch, targets, agents)


class MeanField:
    """See `Method`. It leaves out the graph's factors."""

    name = "mean-field"
    exact = False

    def __init__(self, graph: FactorGraph, temperature: float) -> None:
        if not graph.convex_head_counts():
            raise InputError(
                "Mean field needs convex costs on head counts: each further agent at a target must cost at "
                "least as much as the one before. Use such costs, or a team small enough for an exact method."
            )
        allowed = np.isfinite(graph.head_counts)
        width = np.flatnonzero(allowed.any(0))[-1] + 1
        self._log_demand = -graph.head_counts[:, :width] / temperature
        self._heads = np.arange(width, dtype=float)
        self.size = 20 * graph.agents * graph.targets
        slopes = [-np.diff(row[np.isfinite(row)]) for row in self._log_demand]
        steps = np.concatenate([[0.0], *slopes])
        self._price_range = np.ptp(steps) if allowed.all() else np.inf
        self._kink = max(np.diff(each).max(initial=0.0) for each in slopes)
        share = graph.agents // graph.targets
        self._first_price = np.median(
            [each[min(share, len(each) - 1)] if len(each) else 0 for each in slopes]
        )

    def __call__(self, field: Floats) -> Marginals:
        field = np.ascontiguousarray(field.transpose(0, 2, 1))
        market = self._clear(field, self._anneal(field), 1.0, _ROUGH_TOLERANCE / 5)
        covariance = market.hessian + _LATTICE_VARIANCE * np.eye(field.shape[1])
        log_normaliser = market.objective - np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
        precision = np.linalg.inv(covariance)
        cavity = precision @ market.choices - np.diagonal(precision, 0, 1, 2)[..., None] / 2
        market = self._clear(field + cavity, market.prices, 1.0, _TOLERANCE)
        converged = np.abs(market.gradient).max(1) <= _TOLERANCE
        return Marginals(market.choices.transpose(0, 2, 1), log_normaliser, converged)

    def _anneal(self, field: Floats) -> Floats:
        """Prices to start from, found on ever less blurred copies of the problem."""
        depth = np.where(field > -np.inf, field.max(1, keepdims=True) - field, 0.0).max((1, 2))
        sharpness = np.maximum(np.minimum(depth, self._price_range), self._kink)
        stages = np.ceil(np.log(np.maximum(sharpness / 16, 1.0)) / np.log(_SHARPENING))
        prices = np.full(field.shape[:2], self._first_price)
        for stage in range(int(stages.max()), 0, -1):
            rows = stages >= stage
            blur = _SHARPENING**-stage
            market = self._clear(field[rows], blur * prices[rows], blur, _ROUGH_TOLERANCE)
            prices[rows] = market.prices / blur
        return prices

    def _clear(self, field: Floats, prices: Floats, blur: float, tolerance: float) -> _Market:
        """Newton's method, damped to steps within a radius that grows while they succeed."""
        market = self._market(field, prices.copy(), blur)
        radius = np.full(len(field), 4.0)
        for _ in range(_MAX_ITERATIONS):
            mismatch = np.abs(market.gradient).max(1)
            if not len(rows := np.flatnonzero(mismatch > tolerance)):
                break
            damped = market.hessian[rows] + (mismatch / radius)[rows, None, None] * np.eye(field.shape[1])
            step = np.linalg.solve(damped, market.gradient[rows, :, None])[..., 0]
            trial = self._market(field[rows], market.prices[rows] - step, blur)
            # By convexity, a slope that still falls proves descent where rounding hides it in the objective.
            better = (trial.objective < market.objective[rows]) | ((trial.gradient * step).sum(1) >= 0)
            for kept, new in zip(market, trial, strict=True):
                kept[rows[better]] = new[better]
            radius[rows] = np.where(better, np.minimum(3 * radius[rows], 1e4), np.abs(step).max(1) / 4)
        return market

    def _market(self, field: Floats, prices: Floats, blur: float) -> _Market:
        price = prices[..., None]
        choices, supply_term = _softmax(blur * field - price, 1)
        demand, demand_term = _softmax(blur * self._log_demand + price * self._heads, 2)
        supplied = choices.sum(2)
        asked = demand @ self._heads
        hessian = -choices @ choices.transpose(0, 2, 1)
        variance = np.maximum(demand @ self._heads**2 - asked**2, 0.0)
        np.einsum("bjj->bj", hessian)[:] += supplied + variance
        return _Market(prices, supply_term + demand_term, asked - supplied, hessian, choices)


def _softmax(log_weights: Floats, axis: int) -> tuple[Floats, Floats]:
    """Probabilities along an axis, made in place, and each state's sum of log normalisers."""
    top = log_weights.max(axis, keepdims=True)
    log_weights -= top
    weights = np.exp(np.maximum(log_weights, -100.0, out=log_weights), out=log_weights)
    total = weights.sum(axis, keepdims=True)
    weights /= total
    return weights, (top + np.log(total)).sum((1, 2))
