"""Fifty inertial drones among obstacles: safety, arrival, speed, and cost beside Hungarian reassignment.

    OMP_NUM_THREADS=1 python benchmarks/swarm_flight.py [safety] [look-ahead] [cost]

Layouts 0 to 99 are for development. The tables use those from 1,000 on.
"""

import sys
import time
from copy import copy

import numpy as np

from kineplan.swarm import Agent, Ball, Box, Controller, Need, Problem, Safety, simulate
from kineplan.swarm.baselines import AssignmentController, cheapest_end_costs

FIRST_LAYOUT = 1000
DRONES = 50
TARGETS = 10
OBSTACLES = 10


def scatter(rng, count, lower, upper, apart):
    """Random points in a box, no two nearer than `apart`."""
    points = []
    while len(points) < count:
        point = rng.uniform(lower, upper)
        if all(np.linalg.norm(point - other) >= apart for other in points):
            points.append(point)
    return np.array(points)


def layout(seed, noise=0.01, look_ahead=True):
    """The team crosses about 20 m in 12 s, past six balls and four boxes that may overlap."""
    rng = np.random.default_rng(seed)
    starts = scatter(rng, DRONES, [-12, -5, -3], [-8, 5, 3], 1.0)
    targets = scatter(rng, TARGETS, [8, -6, -4], [12, 6, 4], 3.0)
    centres = scatter(rng, OBSTACLES, [-4.5, -5, -3], [4.5, 5, 3], 2.0)
    sizes = rng.uniform(0.7, 1.5, (OBSTACLES, 3))
    obstacles = [Ball(centre, size[0]) for centre, size in zip(centres[:6], sizes[:6], strict=True)]
    obstacles += [
        Box(centre - size, centre + size) for centre, size in zip(centres[6:], sizes[6:], strict=True)
    ]
    counts = 3 + rng.multinomial(DRONES - 3 * TARGETS, np.full(TARGETS, 1 / TARGETS))
    drone = Agent.inertial(
        3, at_rest=True, noise=noise, obstacles=obstacles, clearance=0.2, max_speed=3, max_acceleration=3
    )
    return Problem(
        drone,
        start=starts,
        targets=targets,
        costs=[Need(int(count), target) for target, count in enumerate(counts)],
        horizon=12,
        steps=120,
        stiffness=20,
        safety=Safety(distance=0.5, look_ahead=look_ahead),
        arrival_radius=1.0,
    )


def arrivals(run):
    """The share of drones within the arrival radius of a target, counted up to the number that it needs."""
    problem = run.problem
    needs = np.isfinite(problem.graph.head_counts).argmax(1)
    there = (run.reached[..., None] == np.arange(TARGETS)) & (run.misses <= problem.arrival_radius)[..., None]
    return np.minimum(there.sum(1), needs).sum(1).mean() / DRONES


def step_times(controller, run):
    """CPU milliseconds of each control step of the first episode."""
    times = []
    for state, at in zip(run.states[0], run.problem.times[:-1].tolist(), strict=False):
        started = time.process_time()
        controller(state, at)
        times.append(1e3 * (time.process_time() - started))
    return times


def safety(seeds, noise=0.01, episodes=5):
    runs = []
    times = []
    for seed in seeds:
        controller = Controller(layout(seed, noise))
        runs.append(simulate(controller, episodes=episodes, seed=seed, threads=1, unfiltered_episodes=1))
        times += step_times(controller, runs[-1])
    facts = {
        "Drones that hit an obstacle": sum(run.collided.sum() for run in runs),
        "Drones that came within 0.5 of another": sum(run.too_close.sum() for run in runs),
        "Least distance": f"{min(run.least_distances.min() for run in runs):.3f}",
        "Highest speed or acceleration": f"{max(run.limit_use.max() for run in runs):.2%} of its limit",
        "Arrived": f"{np.mean([arrivals(run) for run in runs]):.2%}",
        "Controls that the filter changed": f"{np.mean([run.filter_share for run in runs]):.1%}",
        "J": f"{np.mean([run.cost_to_go for run in runs]):.1f}",
        "Mean effort": f"{np.mean([run.effort for run in runs]):.1f}",
        "Mean end cost": f"{np.mean([run.end_cost for run in runs]):.1f}",
        "Cost of safety": f"{np.mean([run.filter_cost for run in runs]):.1f}",
        "Steps in which inference converged": f"{np.mean([run.converged for run in runs]):.2%}",
        "Control step, ms: median, 99th percentile, longest": np.percentile(times, [50, 99, 100]).round(1),
    }
    print(f"| {len(runs)} layouts, {episodes} episodes each, ν = {noise:g} | |\n|---|---|")
    for name, value in facts.items():
        print(f"| {name} | {value} |", flush=True)


def short_hop(noise, distance):
    """Six drones pass a ball to three targets that are close together, so that the choice stays open."""
    drone = Agent.inertial(2, at_rest=True, noise=noise, obstacles=[Ball([0, 0], 0.5)], clearance=0.2)
    return Problem(
        drone,
        start=[[-4 - 0.8 * row, 0.8 * side] for row in (0, 1) for side in (-1, 0, 1)],
        targets=[[4, -2], [4, 0], [4, 2]],
        costs=[Need(2)],
        horizon=10,
        stiffness=5,
        safety=Safety(distance=distance),
    )


def against_hungarian(problems, episodes):
    """Both have the same solver, look-ahead, filter and noise, and pay for their cheapest end assignment."""
    costs = []
    faults = np.zeros(2, int)
    for seed, problem in enumerate(problems):
        controllers = Controller(problem), AssignmentController(problem)
        runs = [
            simulate(each, episodes=episodes, seed=seed, threads=1, unfiltered_episodes=0)
            for each in controllers
        ]
        costs.append([cheapest_end_costs(run) for run in runs])
        faults += [(run.collided | run.too_close).sum() for run in runs]
    ours, theirs = np.concatenate(costs, axis=1)
    error = (theirs - ours).std(ddof=1) / np.sqrt(len(ours)) / ours.mean()
    noise = problem.agents[0].noise[0, 0]
    team = f"{len(problem.agents)} | {problem.safety.distance:g} | {noise:g} | {len(ours)}"
    ratio = f"{theirs.mean() / ours.mean():.4f} ± {error:.4f}"
    print(f"| {team} | {ours.mean():.1f} | {ratio} | {faults[0]}, {faults[1]} |", flush=True)


def with_and_without(name, problem, episodes):
    planned = Controller(problem)
    unplanned = copy(planned)
    unplanned.look_ahead = None
    runs = [
        simulate(each, episodes=episodes, threads=1, unfiltered_episodes=0) for each in (unplanned, planned)
    ]
    costs = " | ".join(f"{run.mean_cost:.2f} ± {run.cost_standard_error:.2f}" for run in runs)
    print(f"| {name} | {episodes} | {costs} |", flush=True)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["safety", "look-ahead", "cost"]
    if "safety" in parts:
        safety(range(FIRST_LAYOUT, FIRST_LAYOUT + 20))
    if "look-ahead" in parts:
        print("\n| Problem | Episodes | Filter alone | With the look-ahead |\n|---|---|---|---|")
        with_and_without("6 drones, ν = 0.01", short_hop(0.01, 0.3), 100)
        with_and_without("6 drones, ν = 1", short_hop(1, 0.3), 100)
        with_and_without("50 drones, ν = 0.01", layout(FIRST_LAYOUT), 3)
        with_and_without("50 drones, ν = 0.1", layout(FIRST_LAYOUT, 0.1), 3)
    if "cost" in parts:
        print(
            "\n| Drones | Distance | ν | Episodes | Cost | Hungarian, as a multiple | Drones in collisions |"
        )
        print("|---" * 7 + "|")
        for noise in (1e-4, 0.01, 0.1):
            against_hungarian([layout(FIRST_LAYOUT + seed, noise) for seed in range(16)], 1)
        for distance in (0.3, 0):
            for noise in (1e-4, 0.01, 0.1, 1):
                against_hungarian([short_hop(noise, distance)], 1000 if distance else 200)
