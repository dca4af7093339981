"""Closed-loop cost against Hungarian assignment on paired noise, and against J.

python benchmarks/swarm_cost.py
"""

import numpy as np

from kineplan.swarm import Agent, Controller, Problem, Spread, load_problem, simulate
from kineplan.swarm.baselines import AssignmentController, cheapest_end_costs

PAIR_COST = 2
SHARES = 0.25, 0.5, 0.75, 0.9, 1


def against_hungarian(agents, targets, noise, episodes):
    problem = Problem(
        Agent(noise=noise),
        start=np.zeros(agents),
        targets=np.linspace(-1, 1, targets),
        costs=[Spread(PAIR_COST)],
        steps=50,
    )
    controllers = Controller(problem), AssignmentController(problem, once=True), AssignmentController(problem)
    runs = [simulate(controller, episodes=episodes) for controller in controllers]
    unavoidable = problem.graph.cost(np.arange(agents) % targets)
    best, *others = (cheapest_end_costs(run) - unavoidable for run in runs)
    cells = []
    for other in others:
        ratio = other.mean() / best.mean()
        error = (other - ratio * best).std(ddof=1) / np.sqrt(episodes) / best.mean()
        cells.append(f"{ratio:.3f} ± {error:.3f}")
    method = runs[0].inference + ("" if runs[0].converged.all() else " (not always converged)")
    team = f"{agents} × {targets} | {noise} | {episodes:,} | {method}"
    print(f"| {team} | {unavoidable:g} | {best.mean():.2f} | {' | '.join(cells)} |")


def against_cost_to_go(name, steps, episodes):
    run = simulate(load_problem(name, steps=steps), episodes=episodes)
    facts = run.summary()
    usual = f"{facts['usual_head_counts']} in {facts['usual_head_counts_share']:.1%}"
    cost = f"{run.cost_to_go:.3f} | {run.mean_cost:.3f} ± {run.cost_standard_error:.3f}"
    print(f"| `{name}` | {facts['steps']:,} | {episodes:,} | {cost} | {usual} | {run.collided.mean():.1%} |")


def delay(name):
    run = simulate(load_problem(name), episodes=500)
    spread = run.expected_targets[..., 0].std(2).mean(0) / run.problem.targets.std()
    print(f"| `{name}` |", *(f"{spread[int(share * (len(spread) - 1))]:.2f} |" for share in SHARES))


if __name__ == "__main__":
    print("| Agents × targets | ν | Episodes | Inference | Unavoidable | Path integral | Once | Every step |")
    print("|---|---|---|---|---|---|---|---|")
    for noise in (0.01, 0.1, 1):
        against_hungarian(6, 3, noise, 2000)
    against_hungarian(100, 10, 1, 300)
    print("\n| Problem | Steps | Episodes | J | Mean cost | Usual head counts | Collisions |")
    print("|---|---|---|---|---|---|---|")
    against_cost_to_go("firemen", None, 2000)
    against_cost_to_go("firemen", 1000, 2000)
    against_cost_to_go("double-slit", None, 2000)
    against_cost_to_go("drones", None, 500)
    print("\n| Share of the time |", *(f"{share} |" for share in SHARES))
    print("|---" * (1 + len(SHARES)) + "|")
    delay("firemen")
    delay("delayed-choice")
