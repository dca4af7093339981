"""Routes among solid obstacles, against geometry, closed forms and plain Monte Carlo."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

from kineplan import InputError
from kineplan.swarm import Agent, Ball, Box, Controller, Problem, Routes, load_problem, simulate

CASES = Path(__file__).parents[3] / "shared" / "cases" / "swarm"


def cost_to_go(agent, start, target, **settings):
    problem = Problem(agent, start=[start], targets=[target], solver=Routes(), **settings)
    return Controller(problem).decide(problem.start, 0).cost_to_go


def drone(obstacles, noise=0.01, dimension=2, **settings):
    agent = Agent.inertial(dimension, at_rest=True, noise=noise, obstacles=obstacles, clearance=0.2)
    start = np.array([0, 0.1, 0][:dimension])
    target = np.array([10, 0, 0][:dimension])
    return Problem(agent, start=[start], targets=[target], horizon=10, steps=50, stiffness=100, **settings)


def way_length(obstacles, start, target):
    """Without noise or inertia, J is the squared length of the shortest way, over twice the time."""
    agent = Agent(len(start), noise=1e-9, obstacles=obstacles)
    return math.sqrt(2 * cost_to_go(agent, start, target, stiffness=1e7))


@pytest.mark.parametrize("dimension", [2, 3, 5])
def test_the_way_round_a_ball_is_two_tangents_and_an_arc(dimension):
    along = np.eye(dimension)[0]
    expected = 2 * math.sqrt(8) + 2 * math.asin(1 / 3)
    assert way_length([Ball(0 * along, 1)], -3 * along, 3 * along) == pytest.approx(expected, rel=5e-3)


def test_the_way_out_of_a_trap():
    trap = [Box([1, -2], [1.1, 2]), Box([-1, 2], [1.1, 2.1]), Box([-1, -2.1], [1.1, -2])]
    expected = math.hypot(1, 1.5) + 0.1 + 2.1 + math.hypot(2.9, 2.1)
    assert way_length(trap, [0, 0.5], [4, 0]) == pytest.approx(expected, rel=0.02)


def test_the_way_through_a_maze_of_many_turns():
    walls = [
        Box([x, -math.inf], [x + 0.01, 1]) if x % 2 else Box([x, -1], [x + 0.01, math.inf])
        for x in range(1, 21)
    ]
    expected = 2 * math.sqrt(2) + 19 * math.sqrt(5)
    assert way_length(walls, [0, 0], [21, 0]) == pytest.approx(expected, rel=0.06)


def test_the_way_through_a_small_window():
    far = math.inf
    frame = [
        ([-far, -far], [2, far]),
        ([2.3, -far], [far, far]),
        ([2, -far], [2.3, 3]),
        ([2, 3.3], [2.3, far]),
    ]
    wall = [Box([0, *lower], [0.01, *upper]) for lower, upper in frame]
    assert way_length(wall, [-4, 0, 0], [4, 0, 0]) == pytest.approx(2 * math.sqrt(29), rel=0.02)


def test_the_way_through_a_crack_between_balls():
    walls = [
        Ball([0, 3], 1),
        Ball([0, 5.05], 1),
        Box([-0.1, -math.inf], [0.1, 3]),
        Box([-0.1, 5], [0.1, math.inf]),
    ]
    expected = 2 * (math.sqrt(17) + 3 * math.pi / 4 - math.acos(1 / math.sqrt(18)))
    assert way_length(walls, [-3, 0], [3, 0]) == pytest.approx(expected, rel=0.02)


def test_waiting_for_a_door():
    """The agent takes 3/4 of the time to reach the door at 1, and the rest for the way to 2."""
    agent = Agent(noise=1e-9, obstacles=[Box(1, 1.1, during=[0, 0.75])])
    assert cost_to_go(agent, [0], [2], stiffness=1e7) == pytest.approx(1 / 1.5 + 1 / 0.5, rel=1e-3)


@pytest.mark.parametrize("noise", [1, 0.01, 1e-4, 1e-8])
def test_a_wall_for_an_instant_has_a_normal_tail(noise):
    agent = Agent(noise=noise, obstacles=[Box(-math.inf, 0.5, during=[0.5, 0.5])])
    expected = -noise * (norm.logpdf(0, scale=math.sqrt(noise)) + norm.logsf(0.5, scale=math.sqrt(noise) / 2))
    assert cost_to_go(agent, [0], [0], stiffness=math.inf) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("noise", [0.1, 1])
def test_the_chance_of_missing_obstacles_is_that_of_plain_sampling(dimension, noise):
    centres = np.array([[4, 0.3, 0], [7, -1.5, 0.5]])[:, :dimension]
    problem = drone([Ball(centre, 0.6) for centre in centres], noise, dimension)
    free = drone([], noise, dimension)
    paths = simulate(free, episodes=4000).positions[:, :, 0]
    hits = [each.crosses(paths[:, :-1], paths[:, 1:]).any(1) for each in problem.agents[0].avoided.obstacles]
    found, without = (Controller(each).decide(each.start, 0).cost_to_go for each in (problem, free))
    assert (without - found) / noise == pytest.approx(math.log(1 - np.any(hits, 0).mean()), abs=0.3)


def test_a_drone_at_vanishing_noise_takes_the_cheapest_spline():
    """The path touches the ball's top at half time, so it is two cubics that meet there at the speed 1.5."""
    leg = np.array([5, 1.2])
    velocity = np.array([1.5, 0])
    effort = 2 * (6 * leg @ leg / 5**3 - 6 * leg @ velocity / 5**2 + 2 * velocity @ velocity / 5)
    agent = Agent.inertial(2, at_rest=True, noise=1e-12, obstacles=[Ball([5, 0], 1.2)])
    assert cost_to_go(agent, [0, 0], [10, 0], horizon=10, stiffness=1e8) == pytest.approx(effort, rel=3e-3)


def test_the_control_is_the_gradient_of_the_cost_to_go():
    problem = drone([Ball([4, -0.5], 1), Box([6, 1.2], [7, 3])])
    controller = Controller(problem)
    nudges = 0.1 * np.eye(4)[2:, None]
    above, below = (controller.decide(problem.start + sign * nudges, 0).cost_to_go for sign in (1, -1))
    assert controller(problem.start, 0)[0] == pytest.approx((below - above) / 0.2, abs=0.01)


@pytest.mark.parametrize("noise", [1e-10, 0.01, 0.3])
def test_a_drone_flies_round_a_ball(noise):
    run = simulate(drone([Ball([5, 0], 1)], noise), episodes=50)
    assert not run.collided.any()
    assert run.misses.max() < 0.3


def test_in_short_steps_the_mean_cost_is_the_cost_to_go():
    agent = Agent.inertial(2, at_rest=True, noise=0.01, obstacles=[Ball([5, 0], 1)], clearance=0.2)
    problem = Problem(agent, start=[[0, 0.1]], targets=[[10, 0]], horizon=10, steps=200, stiffness=5)
    run = simulate(problem, episodes=200)
    assert run.mean_cost == pytest.approx(run.cost_to_go, rel=0.04)


@pytest.mark.skipif(not CASES.is_dir(), reason="The shared cases are not beside the repository.")
def test_the_shared_case():
    """The reference is from benchmarks/swarm_obstacles.py."""
    run = simulate(load_problem(CASES / "drone-through-ball.toml"))
    assert not run.collided.any()
    assert run.cost_to_go == pytest.approx(0.9096, rel=0.01)


def test_the_team_chooses_by_the_way_round():
    agent = Agent.inertial(2, noise=0.001, obstacles=[Box([1, -5], [1.1, 5])])
    run = simulate(Problem(agent, start=[[0, 0]], targets=[[2, 0], [-4, 0]], horizon=5), episodes=3)
    assert (run.reached == 1).all()


def test_a_target_in_the_clearance_behind_a_wall_is_reached_from_its_own_side():
    agent = Agent.inertial(2, noise=0.001, obstacles=[Box([1, -1], [1.1, 1])], clearance=0.2)
    run = simulate(Problem(agent, start=[[0, 0]], targets=[[1.25, 0]], horizon=10), episodes=3)
    assert (run.positions[:, -1, 0, 0] > 1.1).all()
    assert not run.collided.any()


def test_a_walled_in_target_is_an_error():
    ring = [
        Ball([10 + 2 * math.cos(angle), 2 * math.sin(angle)], 0.9) for angle in np.arange(8) * math.pi / 4
    ]
    with pytest.raises(InputError, match="cut agent 0 off"):
        Controller(drone(ring))


@pytest.mark.parametrize("seed", range(10))
def test_any_state_in_any_clutter_has_a_finite_answer_no_better_than_without(seed):
    rng = np.random.default_rng(seed)
    d = 2 + seed % 2
    obstacles = [Ball(rng.uniform(-3, 3, d), 0.5) for _ in range(3)]
    obstacles += [Box(corner, corner + rng.uniform(0.01, 1.5, d)) for corner in rng.uniform(-3, 2, (3, d))]
    noise = 10 ** rng.uniform(-8, 0)
    states = rng.uniform(-4, 4, (200, 1, 2 * d))
    time = rng.uniform(0, 5)
    found, free = (
        Controller(
            Problem(
                Agent.inertial(d, noise=noise, obstacles=each, clearance=0.1),
                start=[[-5] * d],
                targets=[[5] * d],
                horizon=5,
            )
        ).decide(states, time)
        for each in (obstacles, [])
    )
    assert np.isfinite(found.controls).all()
    assert np.isfinite(found.cost_to_go).all()
    assert (found.cost_to_go >= free.cost_to_go - 0.1 * noise).all()
