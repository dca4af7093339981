"""One call of the path sampler on hard problems: CPU time, J and the effective sample size.

    OMP_NUM_THREADS=1 python benchmarks/swarm_sampler.py

To compare with another checkout, run it again with that checkout's `src` in PYTHONPATH.
"""

import time

import numpy as np
from swarm_accuracy import slits

from kineplan.swarm import Agent, Ball, Box, Controller, Problem, Sampling


def crossing(agent):
    settings = {"horizon": 10, "stiffness": 100, "steps": 50, "solver": Sampling()}
    return Problem(agent, start=[[0, 0.1]], targets=[[10, 0]], **settings)


def drone(noise, *obstacles):
    return Agent.inertial(2, at_rest=True, noise=noise, obstacles=obstacles)


def current(states, _):
    return np.column_stack([np.zeros(len(states)), np.sin(states[:, 0])])


def hill(states, _):
    return 2 * np.exp(-((states - [5, 0]) ** 2).sum(1))


PROBLEMS = {
    "Slits in 8 dimensions": slits(8, 0),
    "A solid ball, ν = 0.1": crossing(drone(0.1, Ball([5, 0], 1))),
    "A solid ball, ν = 0.001": crossing(drone(0.001, Ball([5, 0], 1))),
    "Two obstacles with costs": crossing(
        drone(0.01, Ball([5, 0], 1, cost=3), Box([7, -2], [8, -0.3], cost=1))
    ),
    "A drift function": crossing(Agent(2, noise=0.05, drift=current)),
    "A state cost function": crossing(Agent(2, noise=0.01, state_cost=hill)),
}

if __name__ == "__main__":
    print("| Problem | Call, ms | J | Effective samples |\n|---|---|---|---|")
    for name, problem in PROBLEMS.items():
        controller = Controller(problem)
        times = []
        for _ in range(3):
            started = time.process_time()
            decision = controller.decide(problem.start, 0.0)
            times.append(1e3 * (time.process_time() - started))
        print(
            f"| {name} | {min(times):.0f} | {decision.cost_to_go:.3f} | {decision.effective_samples[0]:.0f} |"
        )
