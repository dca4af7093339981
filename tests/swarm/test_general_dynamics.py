"""The grid and path sampling, against closed forms."""

import math

import numpy as np
import pytest
from scipy.stats import chi2, norm

from kineplan import InputError
from kineplan.swarm import (
    Agent,
    Ball,
    Box,
    Controller,
    Grid,
    Need,
    Problem,
    Routes,
    Sampling,
    load_problem,
    simulate,
)


def at_start(agent, start, target, **settings):
    problem = Problem(agent, start=[start], targets=[target], **settings)
    return Controller(problem).decide(problem.start, 0)


def bowl(states, time):
    return (states**2).sum(1) / 2


def test_double_slit():
    problem = load_problem("double-slit", steps=100)
    decision = Controller(problem).decide(0, 0)
    assert decision.cost_to_go == pytest.approx(1.94539477, abs=5e-4)
    assert decision.controls[0, 0] == pytest.approx(-4.12352, abs=1e-3)


def test_double_slit_in_closed_loop():
    run = simulate(load_problem("double-slit"), episodes=500)
    assert abs(run.mean_cost - 1.94539477) < 3 * run.cost_standard_error < 0.1
    assert (run.collided[:, 0] == (abs(run.states[:, 500, 0, 0] + 5) > 1)).all()
    assert run.collided.mean() < 0.15


@pytest.mark.parametrize(
    ("dimension", "solver", "error"),
    [
        (1, Grid(-4, 4), 0.01),
        (2, Grid(-3, 3, cells=20, steps=50), 0.02),
        (3, Grid(-2.5, 2.5, cells=20, steps=20), 0.04),
        (1, Sampling(4000), 0.02),
        (8, Sampling(4000, steps=40), 0.04),
    ],
)
def test_quadratic_state_cost(dimension, solver, error):
    """With V = φ = ½|x|² and R = 1, J = ½|x|² + ½kντ and u = −x."""
    start = np.full(dimension, 0.8)
    agent = Agent(dimension, noise=0.5, state_cost=bowl)
    decision = at_start(agent, start, 0 * start, stiffness=1, solver=solver)
    assert decision.cost_to_go == pytest.approx(dimension * (0.32 + 0.25), rel=0.01)
    assert decision.controls[0] == pytest.approx(-start, abs=error)
    assert (
        (decision.effective_samples is None)
        if isinstance(solver, Grid)
        else decision.effective_samples > 1000
    )


def swirl(states, time):
    return states @ np.array([[-0.5, 1], [-1, -0.2]]).T + [0.3, -0.1]


@pytest.mark.parametrize(("solver", "error"), [(Grid(-3.5, 3.5), 0.02), (Sampling(5000), 0.04)])
def test_drift_as_a_function_with_correlated_noise(solver, error):
    agent = Agent(2, noise=[[0.5, 0.1], [0.1, 0.3]], temperature=0.4, drift=swirl)
    decision = at_start(agent, [0.2, 0], [1, -1], stiffness=4, solver=solver, steps=60)
    assert decision.cost_to_go == pytest.approx(1.12164474, abs=0.02)
    assert decision.controls[0] == pytest.approx([0.94048924, 0.19656570], abs=error)


@pytest.mark.parametrize(("solver", "error"), [(Grid(-6, 6), 0.01), (Sampling(5000), 0.04)])
def test_nonlinear_drift(solver, error):
    """Beneš's drift, tanh x, has the density N(y − x, τ) cosh y / cosh x × exp(−τ/2)."""
    agent = Agent(drift=lambda x, t: np.tanh(x))
    decision = at_start(agent, [0.5], [-1], stiffness=math.inf, solver=solver)
    density = norm.pdf(1.5) * math.cosh(1) / math.cosh(0.5) * math.exp(-0.5)
    assert decision.cost_to_go == pytest.approx(-math.log(density), abs=0.02)
    assert decision.controls[0, 0] == pytest.approx(-1.5 - math.tanh(0.5), abs=error)


def test_a_wall_repels_as_the_method_of_images_says():
    agent = Agent(obstacles=[Box(-math.inf, 0)])
    decision = at_start(agent, [0.5], [1], stiffness=math.inf, solver=Grid(-1, 7))
    direct, image = norm.pdf(0.5), norm.pdf(1.5)
    assert decision.cost_to_go == pytest.approx(-math.log(direct - image), abs=2e-3)
    assert decision.controls[0, 0] == pytest.approx((0.5 * direct + 1.5 * image) / (direct - image), rel=0.02)


def test_no_path_jumps_a_thin_wall():
    with pytest.raises(InputError, match="cut agent 0 off"):
        at_start(Agent(obstacles=[Box(0.4, 0.42)]), [0], [0.5], stiffness=math.inf)


def test_low_noise_does_not_underflow():
    agent = Agent(noise=1e-3, state_cost=lambda x, t: 0.0)
    decision = at_start(agent, [-3], [3], solver=Grid(-4, 4), steps=10)
    assert decision.controls[0, 0] == pytest.approx(6 / 1.05, rel=1e-4)
    assert decision.cost_to_go == pytest.approx(18 / 1.05 + 1e-3 / 2 * math.log(21), rel=1e-4)


def test_grid_and_sampling_agree_on_a_costly_region_that_comes_and_goes():
    agent = Agent(2, noise=0.5, obstacles=[Ball([0, 0.1], 0.5, cost=3, during=[0.25, 0.75])])
    grid, sampled = (at_start(agent, [-1, 0], [1, 0], solver=s, steps=40) for s in (None, Sampling(10_000)))
    assert grid.cost_to_go > at_start(Agent(2, noise=0.5), [-1, 0], [1, 0]).cost_to_go + 0.4
    assert grid.cost_to_go == pytest.approx(sampled.cost_to_go, abs=0.03)
    assert grid.controls == pytest.approx(sampled.controls, abs=0.06)


def test_sampling_is_exact_where_nothing_is_in_the_way():
    agent = Agent.inertial(noise=0.5, control_cost=0.8, obstacles=[Ball(50, 1)])
    decision = at_start(agent, [0.2, 0.5], [1], stiffness=4, solver=Sampling())
    assert (decision.cost_to_go, *decision.controls[0]) == pytest.approx((0.26366585, 0.5625), abs=1e-8)
    assert decision.effective_samples == pytest.approx([500])


def sampling_error(dimension, obstacles, noise, chance, paths):
    """The RMS relative error of J over five seeds, where a path has this `chance` of missing the obstacles.

    The agent starts on its target. Without obstacles, each coordinate at time 1 has the variance 2ν/3.
    """
    agent = Agent(dimension, noise=noise, obstacles=obstacles)
    origin = np.zeros(dimension)
    exact = noise * (dimension * math.log(3) / 2 - math.log(chance))
    found = [
        at_start(agent, origin, origin, horizon=2, stiffness=1, steps=4, solver=Sampling(paths, seed=seed))
        for seed in range(5)
    ]
    return math.sqrt(np.mean([(each.cost_to_go / exact - 1) ** 2 for each in found]))


@pytest.mark.parametrize(
    ("dimension", "slits"),
    [(8, [(-2, -0.5), (0.5, 2)]), (4, [(-2, -1), (0.8, 1.3)]), (6, [(0.5, 2)])],
    ids=["equal ways", "unequal ways", "one way"],
)
def test_sampling_counts_every_way_through_slits(dimension, slits):
    edges = np.reshape([-math.inf, *np.ravel(slits), math.inf], (-1, 2))
    walls = [
        Box(np.where(axis, low, -math.inf), np.where(axis, high, math.inf), during=[1, 1])
        for axis in np.eye(dimension, dtype=bool)
        for low, high in edges
    ]
    chance = np.diff(norm.cdf(slits, scale=math.sqrt(2 / 3))).sum() ** dimension
    assert sampling_error(dimension, walls, 1, chance, paths=2000) < 0.04


def test_sampling_counts_every_side_of_a_ball():
    ball = Ball([0, 0, 0], 1, during=[1, 1])
    chance = chi2.sf(1 / (0.15 * 2 / 3), 3)
    assert sampling_error(3, [ball], 0.15, chance, paths=1000) < 0.05


@pytest.mark.parametrize("solver", [Sampling(100), Routes()])
def test_a_target_that_no_path_reaches_is_an_error(solver):
    with pytest.raises(InputError, match="cut agent 0 off"):
        at_start(Agent(obstacles=[Box(1, 2)]), [0], [5], solver=solver)


def test_an_infinite_state_cost_that_no_path_passes_is_an_error():
    agent = Agent(noise=0.01, state_cost=lambda x, t: np.where(abs(t - 0.5) < 0.1, math.inf, 0.0))
    with pytest.raises(InputError, match="cut agent 0 off"):
        at_start(agent, [0], [1], solver=Sampling(50), steps=10)


@pytest.mark.parametrize("solver", [Grid(-3, 3), Routes(), Sampling(200)])
def test_a_target_that_is_cut_off_has_no_weight(solver):
    agent = Agent(noise=0.2, obstacles=[Box(0.4, 0.5)])
    problem = Problem(agent, start=[0], targets=[-1, 1], stiffness=math.inf, solver=solver, steps=20)
    controller = Controller(problem)
    for position in np.linspace(0, 0.39, 5):
        decision = controller.decide(position, 0.02)
        assert decision.marginals.tolist() == [[1, 0]]
        assert 0 < decision.cost_to_go < 3


@pytest.mark.parametrize("inference", ["auto", "mean-field"])
def test_needs_that_obstacles_make_impossible_are_an_error(inference):
    agent = Agent.inertial(obstacles=[Box(0.4, 0.5)])
    with pytest.raises(InputError, match="cut the team off"):
        Controller(Problem(agent, start=[0, 0], targets=[-1, 1], costs=[Need(1)]), inference=inference)


def test_a_grid_hands_over_at_a_thin_wall():
    agent = Agent(2, noise=0.1, obstacles=[Box([50, -10], [50.2, 10])])
    run = simulate(Problem(agent, start=[[0, 0]], targets=[[100, 0]], horizon=60), episodes=5)
    length = math.hypot(50, 10) + 0.2 + math.hypot(49.8, 10)
    assert run.solvers == ("routes",)
    assert run.cost_to_go == pytest.approx(length**2 / (2 * 60.05) + 0.1 * math.log(20 * 60.05), rel=0.01)
    assert not run.collided.any()


@pytest.mark.parametrize("noise", [1e-4, 1e-9])
def test_a_state_cost_at_low_noise_is_handed_over_and_explored(noise):
    """With V = φ = ½|x|² and R = 1, J = ½|x|² and u = −x. The closed form alone gives half of that."""
    decision = at_start(
        Agent(2, noise=noise, state_cost=bowl), [1, -1], [0, 0], stiffness=1, solver=Grid(-9, 9)
    )
    assert decision.cost_to_go == pytest.approx(1, rel=0.01)
    assert decision.controls[0] == pytest.approx([-1, 1], abs=0.1)


@pytest.mark.parametrize("noise", [0.01, 1e-6])
def test_sampling_finds_the_way_round_a_region_that_only_a_function_knows(noise):
    def ball(states, time):
        return np.where(np.hypot(states[:, 0] - 5, states[:, 1]) < 1.2, math.inf, 0.0)

    settings = {"horizon": 10, "stiffness": 100, "steps": 50}
    by_function, by_route, guided = (
        at_start(
            Agent.inertial(2, at_rest=True, noise=noise, **how), [0, 0.1], [10, 0], solver=solver, **settings
        )
        for how, solver in [
            ({"state_cost": ball}, None),
            ({"obstacles": [Ball([5, 0], 1.2)]}, None),
            ({"obstacles": [Ball([5, 0], 1.2)]}, Sampling()),
        ]
    )
    assert by_function.cost_to_go == pytest.approx(by_route.cost_to_go, rel=0.01)
    assert guided.cost_to_go == pytest.approx(by_route.cost_to_go, rel=0.01)
    assert by_function.controls == pytest.approx(by_route.controls, abs=0.1)
    assert guided.controls == pytest.approx(by_route.controls, abs=0.1)


def test_drones_avoid_the_obstacles_and_meet_the_needs():
    """The filter's cost is what the mean cost exceeds J by."""
    run = simulate(load_problem("drones"), episodes=50, unfiltered_episodes=50)
    assert not run.collided.any()
    assert (run.head_counts == [2, 4, 2]).all()
    assert run.mean_cost - run.filter_cost.mean() == pytest.approx(run.cost_to_go, rel=0.03)


def test_a_move_through_an_obstacle_is_a_hit():
    start, end = (
        np.array([[-2.0, 0], [-2, 1.5], [0, -3], [0.5, 0.5]]),
        np.array([[2.0, 0], [2, 1.5], [0, -2], [0.5, 0.5]]),
    )
    for obstacle in (Box([-1, -1], [1, 1]), Ball([0, 0], 1)):
        assert obstacle.crosses(start, end).tolist() == [True, False, False, True]


@pytest.mark.parametrize(
    ("agent", "solver", "message"),
    [
        (Agent(state_cost=bowl), None, "say where the agents can go"),
        (Agent(state_cost=bowl), Grid(-1, 0.5), r"\[1.0\] is outside"),
        (Agent(noise=1e-9, state_cost=bowl), Grid(-2, 2, steps=25), "finer than one step's noise"),
        (Agent(state_cost=lambda x, t: x), Grid(-2, 2), "must return the shape"),
        (Agent(drift=lambda x, t: x * math.nan), Sampling(), "not finite"),
        (Agent.inertial(state_cost=bowl), Grid(-2, 2), "Use routes or sampling"),
        (Agent(state_cost=bowl), Routes(), "Routes need solid obstacles"),
        (Agent(obstacles=[Ball(0, 0.5)]), None, "starts inside"),
        (Agent(state_cost=bowl), Sampling(10**7), "the limit is"),
    ],
)
def test_refusals(agent, solver, message):
    with pytest.raises(InputError, match=message):
        at_start(agent, [0], [1], solver=solver)


def test_a_grid_takes_fewer_steps_than_the_problem_if_it_must():
    agent = Agent(noise=1e-3, state_cost=lambda x, t: 0.0)
    decision = at_start(agent, [0], [0.01], solver=Grid(-25, 25), steps=100_000)
    assert decision.controls[0, 0] == pytest.approx(0.01 / 1.05, rel=1e-3)
