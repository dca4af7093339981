"""J among obstacles, against a reference that shares no code or method with the solver.

    python benchmarks/swarm_obstacles.py

The reference writes down the Gaussian law of an inertial agent's path at 200 times, finds its likeliest clear
paths with SciPy's SLSQP from random starts, and samples 200,000 paths round those. That estimate of Z is
unbiased.
"""

import math
import time

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from kineplan.swarm import Agent, Ball, Box, Controller, Problem, simulate

TIMES = 200
MODES = 10
HORIZON = 10.0
STIFFNESS = 100.0


def gaps(obstacles, points, clearance):
    """Signed distances, with the obstacle on the first axis."""
    rows = []
    for each in obstacles:
        if isinstance(each, Ball):
            rows.append(np.linalg.norm(points - each.centre, axis=-1) - each.radius - clearance)
        else:
            rows.append(np.maximum(each.lower - points, points - each.upper).max(-1) - clearance)
    return np.array(rows)


def reference(start, target, obstacles, noise, clearance, *, paths=200_000, starts=12):
    """J and its standard error, for an agent with R = 1 that starts and ends at rest."""
    d = len(start)
    t = np.linspace(0, HORIZON, TIMES + 1)[1:]
    early = np.minimum.outer(t, t)
    prior = early**2 * (3 * np.maximum.outer(t, t) - early) / 6  # of integrated Brownian motion, for ν = 1
    with_end = np.column_stack([prior[:, -1], t**2 / 2])
    end = np.array([[HORIZON**3 / 3, HORIZON**2 / 2], [HORIZON**2 / 2, HORIZON]]) + np.eye(2) / STIFFNESS
    miss = np.array([np.subtract(target, start), np.zeros(d)])
    mean = start + with_end @ np.linalg.solve(end, miss)
    free = (miss * np.linalg.solve(end, miss)).sum() / 2 + noise * d * np.linalg.slogdet(STIFFNESS * end)[
        1
    ] / 2
    values, vectors = np.linalg.eigh(prior - with_end @ np.linalg.solve(end, with_end.T))
    basis = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, : 4 * MODES]

    def clearances(weights):
        return gaps(obstacles, mean + basis[:, :MODES] @ weights.reshape(MODES, d), clearance).ravel()

    rng = np.random.default_rng(0)
    optima = [np.zeros(MODES * d)]
    for _ in range(starts):
        guess = 0.5 * rng.standard_normal(MODES * d) * (np.arange(MODES * d) < 2 * d)
        found = minimize(
            lambda w: (w @ w / 2, w),
            guess,
            jac=True,
            method="SLSQP",
            constraints={"type": "ineq", "fun": clearances},
        )
        if clearances(found.x).min() > -1e-4:
            optima.append(found.x)
    shifts = np.pad(np.array(optima), ((0, 0), (0, 3 * MODES * d))) / math.sqrt(noise)
    log_weights = []
    for _ in range(paths // 5000):
        draws = shifts[rng.integers(len(shifts), size=5000)] + rng.standard_normal((5000, shifts.shape[1]))
        points = mean + math.sqrt(noise) * basis @ draws.reshape(5000, -1, d)
        density = logsumexp(draws @ shifts.T - (shifts**2).sum(1) / 2, 1) - math.log(len(shifts))
        log_weights.append(np.where(gaps(obstacles, points, clearance).min((0, 2)) > 0, -density, -np.inf))
    log_weights = np.concatenate(log_weights)
    weights = np.exp(log_weights - log_weights.max())
    log_chance = log_weights.max() + math.log(weights.mean())
    return free - noise * log_chance, noise * weights.std() / weights.mean() / math.sqrt(len(weights))


def one_drone(start, target, obstacles, noise, clearance=0.2, steps=50):
    agent = Agent.inertial(len(start), at_rest=True, noise=noise, obstacles=obstacles, clearance=clearance)
    return Problem(agent, start=[start], targets=[target], horizon=HORIZON, stiffness=STIFFNESS, steps=steps)


def through_ball(dimension, noise):
    start = np.zeros(dimension)
    start[1] = 0.1
    along = np.eye(dimension)[0]
    obstacles = [Ball(5 * along, 1)]
    run = simulate(one_drone(start, 10 * along, obstacles, noise), episodes=100, unfiltered_episodes=0)
    expected, error = reference(start, 10 * along, obstacles, noise, 0.2)
    print(
        f"| {dimension} | {noise:g} | {run.cost_to_go:.4f} | {expected:.4f} ± {error:.4f} | "
        f"{run.cost_to_go / expected - 1:+.1%} | {run.collided.sum()} |",
        flush=True,
    )


def scattered(dimension, noise, cases=10):
    """Five obstacles near the straight line, balls and boxes by turns, which may overlap."""
    errors = []
    for seed in range(cases):
        rng = np.random.default_rng([seed, dimension])
        along = np.eye(dimension)[0]
        centres = rng.uniform(-1.5, 1.5, (5, dimension)) * (1 + along / 2) + 5 * along
        sizes = rng.uniform(0.3, 0.9, (5, dimension))
        obstacles = [
            Box(centre - size, centre + size) if index % 2 else Ball(centre, size[0])
            for index, (centre, size) in enumerate(zip(centres, sizes, strict=True))
        ]
        problem = one_drone(0 * along, 10 * along, obstacles, noise)
        found = Controller(problem).decide(problem.start, 0.0).cost_to_go
        errors.append(found / reference(0 * along, 10 * along, obstacles, noise, 0.2, paths=20_000)[0] - 1)
    print(
        f"| {dimension} | {noise:g} | {np.median(errors):+.1%} | {min(errors):+.1%} to {max(errors):+.1%} |",
        flush=True,
    )


def thin_wall():
    """The wall's cost without noise is that of the two straight lines past its end."""
    started = time.process_time()
    agent = Agent(2, noise=0.1, obstacles=[Box([50, -10], [50.2, 10])])
    run = simulate(Problem(agent, start=[[0, 0]], targets=[[100, 0]], horizon=60), episodes=5, threads=1)
    seconds = time.process_time() - started
    length = math.hypot(50, 10) + 0.2 + math.hypot(49.8, 10)
    expected = length**2 / (2 * 60.05) + 0.1 * math.log(20 * 60.05)
    print(
        f"\nThin wall, by {run.solvers[0]}: J = {run.cost_to_go:.2f} "
        f"(at least {expected:.2f}), in {seconds:.2f} s"
    )


if __name__ == "__main__":
    print(
        "| Dimensions | ν | J | Reference | Error | Collisions in 100 episodes |\n|---|---|---|---|---|---|"
    )
    for dimension in (2, 3):
        for noise in (1e-6, 0.01, 0.1, 1):
            through_ball(dimension, noise)
    print("\n| Dimensions | ν | Median error of J | Range |\n|---|---|---|---|")
    for dimension in (2, 3):
        for noise in (1e-4, 0.1):
            scattered(dimension, noise)
    thin_wall()
