"""Four boats cross a river that runs fastest in the middle, past a rock, to two landings."""

import numpy as np

from kineplan.swarm import Agent, Ball, Grid, Problem, Spread, simulate


def current(states, time):
    across = states[:, 1]
    return np.column_stack([np.exp(-2 * across**2), np.zeros_like(across)])


if __name__ == "__main__":
    boat = Agent(2, noise=0.1, drift=current, obstacles=[Ball([0, 0], 0.3)], clearance=0.1)
    problem = Problem(
        boat,
        start=[[0, -1.5]] * 4,
        targets=[[-0.5, 1.5], [1.5, 1.5]],
        costs=[Spread(1)],
        horizon=3,
        solver=Grid(lower=[-2.5, -2.5], upper=[3, 2.5], steps=50),
    )
    run = simulate(problem, episodes=200)
    print(run)
    print("Solved by:", *run.solvers)
