"""Path-integral control: steer a noisy team to its targets at the least expected cost.

When noise and control cost match (ν = λR⁻¹), the best control is the natural dynamics reweighted by how well
things end. For a team, that is each agent's control for each target, mixed by the probability that the agent
ends up assigned there (Wiegerinck, van den Broek and Kappen, 2006).

    problem = Problem(Agent(noise=0.1), start=[0] * 6, targets=[-1, 0, 1], costs=[Spread(2)])
    controls = Controller(problem)(problem.start, 0.0)
    episodes = simulate(problem, episodes=1000)
"""

from kineplan.errors import TooLargeError
from kineplan.swarm.agents import Agent
from kineplan.swarm.controller import Controller, Decision
from kineplan.swarm.costs import Capacity, Factor, HeadCount, Need, Preference, Relation, Spread
from kineplan.swarm.episodes import simulate
from kineplan.swarm.files import load_problem
from kineplan.swarm.obstacles import Ball, Box
from kineplan.swarm.problem import Problem
from kineplan.swarm.results import Episodes
from kineplan.swarm.safety.settings import Safety
from kineplan.swarm.solvers.grid import Grid
from kineplan.swarm.solvers.routes import Routes
from kineplan.swarm.solvers.sampling import Sampling
from kineplan.swarm.targets import Waypoints

__all__ = [
    "Agent",
    "Ball",
    "Box",
    "Capacity",
    "Controller",
    "Decision",
    "Episodes",
    "Factor",
    "Grid",
    "HeadCount",
    "Need",
    "Preference",
    "Problem",
    "Relation",
    "Routes",
    "Safety",
    "Sampling",
    "Spread",
    "TooLargeError",
    "Waypoints",
    "load_problem",
    "simulate",
]
