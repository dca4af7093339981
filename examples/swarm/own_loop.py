"""Five robots take one site each, in a control loop of your own."""

import numpy as np

from kineplan.swarm import Agent, Capacity, Controller, Problem

angles = np.linspace(0, 2 * np.pi, 5, endpoint=False)
sites = np.column_stack([np.cos(angles), np.sin(angles)])
problem = Problem(
    Agent(2, noise=0.05), start=np.zeros((5, 2)), targets=sites, costs=[Capacity(1)], stiffness=100
)
controller = Controller(problem)

rng = np.random.default_rng(0)
state = problem.start.copy()
dt = 0.01
for step in range(100):
    velocity = controller(state, step * dt)
    state += velocity * dt + rng.normal(0, np.sqrt(0.05 * dt), state.shape)  # Your robots go here.

print("Agents at each site:", np.bincount(controller.decide(state, 1.0).marginals.argmax(1)))
