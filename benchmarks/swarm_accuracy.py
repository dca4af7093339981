"""The error of the approximate methods: marginals, the grid and path sampling.

python benchmarks/swarm_accuracy.py
"""

import math

import numba
import numpy as np
from swarm_speed import firemen, moments

from kineplan.swarm import Agent, Box, Capacity, Controller, Problem, Sampling, Spread, load_problem

SWEEPS = 20_000


@numba.njit
def gibbs(log_z, pair_cost, sweeps, rng):
    """Marginals as the mean of each agent's conditionals, after a tenth of the sweeps as burn-in."""
    n, m = log_z.shape
    choice = np.arange(n) % m
    heads = np.bincount(np.arange(n) % m)
    crowding = np.exp(-pair_cost * np.minimum(np.maximum(np.arange(n + 1) - n / m, -200), 200))
    own = np.exp(log_z)
    weights = np.empty(m)
    total = np.zeros((n, m))
    for sweep in range(sweeps):
        for agent in range(n):
            heads[choice[agent]] -= 1
            for j in range(m):
                weights[j] = own[agent, j] * crowding[heads[j]]
            norm = weights.sum()
            left = rng.random() * norm
            choice[agent] = 0
            for j in range(m):
                left -= weights[j]
                choice[agent] += left > 0 and j < m - 1
                total[agent, j] += (sweep >= sweeps // 10) * weights[j] / norm
            heads[choice[agent]] += 1
    return total / total[0].sum()


def report(name, method, reference, found, expected, converged):
    distance = np.abs(np.subtract(found, expected)).sum(2) / 2
    print(f"| {name} | {method} | {reference} | {distance.mean():.4f} | {distance.max():.3f} | {converged} |")


def against_gibbs(name, problem):
    controller = Controller(problem)
    states = moments(controller, 5)
    found = [controller.decide(state, at) for state, at, _ in states]
    chains = [
        [gibbs(z - z.max(1, keepdims=True), 1.0, SWEEPS, np.random.default_rng(seed)) for _, _, z in states]
        for seed in (0, 1)
    ]
    marginals = [each.marginals for each in found]
    converged = f"{np.mean([d.converged for d in found]):.0%}"
    report(name, controller.inference.name, "Gibbs", marginals, np.mean(chains, 0), converged)
    report(name, "one Gibbs chain", "the other", *chains, "")


def against_exact(name, problem, method):
    exact = Controller(problem, inference="exact")
    approximate = Controller(problem, inference=method)
    states = moments(exact, 20)
    found = [approximate.decide(state, at) for state, at, _ in states]
    expected = [exact.decide(state, at).marginals for state, at, _ in states]
    converged = f"{np.mean([each.converged for each in found]):.0%}"
    report(name, method, "exact", [each.marginals for each in found], expected, converged)


def slits(dimension, seed):
    """A wall at half time across every axis, open where the coordinate is from 0.5 to 2 in size."""
    walls = []
    for axis in np.eye(dimension, dtype=bool):
        for low, high in [(-math.inf, -2), (-0.5, 0.5), (2, math.inf)]:
            walls.append(Box(np.where(axis, low, -math.inf), np.where(axis, high, math.inf), during=[1, 1]))
    origin = np.zeros((1, dimension))
    agent = Agent(dimension, obstacles=walls)
    solver = Sampling(10_000, seed=seed)
    return Problem(agent, start=origin, targets=origin, horizon=2, stiffness=1, steps=20, solver=solver)


def through_slits(dimension, seeds=10):
    passing = math.erf(2 / math.sqrt(4 / 3)) - math.erf(0.5 / math.sqrt(4 / 3))  # x(1) has variance 2/3.
    exact = dimension * (math.log(3) / 2 - math.log(passing))
    found = [Controller(slits(dimension, seed)).decide(np.zeros(dimension), 0) for seed in range(seeds)]
    errors = np.array([each.cost_to_go / exact - 1 for each in found])
    effective = np.median([each.effective_samples[0] for each in found])
    print(
        f"| {dimension} | {effective:,.0f} | {exact:.3f} | "
        f"{math.sqrt(np.mean(errors**2)):.1%} | {abs(errors).max():.1%} |",
        flush=True,
    )


if __name__ == "__main__":
    print("| Problem | Method | Reference | Mean error | Worst | Converged |\n|---|---|---|---|---|---|")
    against_gibbs("Firemen 1,000 × 10, c/λ = 1", firemen(1000, 10))
    against_exact("Firemen 100 × 3, c/λ = 1", firemen(100, 3), "mean-field")
    line = {"start": np.zeros(12), "targets": np.linspace(-1, 1, 12)}
    sharp = Problem(Agent(), start=np.zeros(20), targets=[-1, 0, 1], costs=[Spread(10)])
    against_exact("Firemen 20 × 3, c/λ = 10", sharp, "mean-field")
    against_exact("One agent each, 12 × 12", Problem(Agent(), costs=[Capacity(1)], **line), "mean-field")
    against_exact("Holiday resort, c/λ = 4", load_problem("holiday-resort"), "belief-propagation")

    slit = Controller(load_problem("double-slit")).decide(0, 0)
    print(f"\nDouble slit: J = {slit.cost_to_go:.5f} (1.94539), u = {slit.controls.item():.5f} (-4.12352)")
    print("\n| Slit dimensions | Effective samples | Exact J | RMS error of J | Worst |")
    print("|---|---|---|---|---|")
    for dimension in (1, 2, 4, 8, 12):
        through_slits(dimension)
