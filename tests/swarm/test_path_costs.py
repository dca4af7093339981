"""The sampler's compiled costs of obstacles, and the ways round a cluster, against plain sampling."""

import math
from itertools import pairwise

import numpy as np
import pytest

from kineplan.swarm import Agent, Ball, Box, Controller, Problem, Routes, Sampling
from kineplan.swarm.obstacles import Terrain
from kineplan.swarm.solvers.path_costs import add_obstacle_costs, tabulate


def test_whole_paths_cost_what_their_steps_do():
    obstacles = [
        Ball([1, 1], 0.5),
        Box([-1, -math.inf], [-0.99, -0.5], during=[0.2, 0.7]),
        Box([0.5, -2], [2, -1], during=[0.5, 0.5]),
        Ball([0, 0], 0.7, cost=2, during=[0, 0.4]),
        Box([-1, 0], [1, 1], cost=3, during=[0.3, 0.3]),
    ]
    terrain = Terrain(obstacles)
    times = terrain.timeline(0, 1, 0.15)
    positions = 0.4 * np.random.default_rng(0).normal(size=(len(times), 2, 2000)).cumsum(0)
    expected = np.zeros(2000)
    for (start, end), (first, last) in zip(pairwise(positions), pairwise(times), strict=True):
        cost, hit = terrain.passage(start.T, end.T, first, last)
        expected += np.where(hit, math.inf, cost)
    costs = np.zeros(2000)
    add_obstacle_costs(tabulate(obstacles, times, 2), positions, np.empty((3, 2)), costs)
    assert 0.1 < np.isinf(expected).mean() < 0.9
    np.testing.assert_allclose(costs, expected)


@pytest.mark.parametrize("noise", [0.1, 0.5])
def test_routes_count_the_ways_round_a_ring_of_balls_as_well_as_the_hole(noise):
    angles = np.arange(5) * 2 * math.pi / 5
    ring = [Ball([5, 0.7 * math.cos(angle), 0.7 * math.sin(angle)], 0.55) for angle in angles]
    agent = Agent.inertial(3, at_rest=True, noise=noise, obstacles=ring)
    settings = {"start": [[0, 0.1, 0]], "targets": [[10, 0, 0]], "horizon": 10, "stiffness": 100, "steps": 50}
    by_routes, by_sampling = (
        Controller(problem).decide(problem.start, 0).cost_to_go
        for problem in (Problem(agent, solver=solver, **settings) for solver in (Routes(), Sampling(5000)))
    )
    assert by_routes == pytest.approx(by_sampling, abs=0.3 * noise)
