"""The safety filter, and targets that move."""

import math
import re

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import pdist

from kineplan import InputError
from kineplan.swarm import Agent, Ball, Box, Controller, Preference, Problem, Safety, load_problem, simulate
from kineplan.swarm.safety.distances import closest_approach


def own_targets(count):
    return [Preference(np.where(np.eye(count), 0, math.inf))]


def make_agent(kind, dimension, noise, **settings):
    if kind == "velocity":
        return Agent(dimension, noise=noise, max_speed=2, **settings)
    limits = {"max_speed": 2, "max_acceleration": 2} if kind == "limited" else {}
    return Agent.inertial(dimension, at_rest=True, noise=noise, **limits, **settings)


def swap(agent, starts, horizon=12):
    starts = np.array(starts, float)
    return Problem(
        agent,
        start=starts,
        targets=-starts,
        costs=own_targets(len(starts)),
        horizon=horizon,
        steps=10 * horizon,
        safety=Safety(0.5),
        arrival_radius=0.3,
    )


def assert_safe_and_there(run):
    facts = run.summary()
    assert (facts["collision_share"], facts["too_close_share"]) == (0, 0)
    assert (
        min(pdist(team).min() for episode in run.positions for team in episode) >= run.problem.safety.distance
    )
    assert run.limit_use.max() <= 1 + 1e-9
    assert np.linalg.norm(run.positions[:, -1] - run.problem.targets, axis=2).max() < 0.3


KINDS = ["velocity", "limited", "unlimited"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("start", [[3, 0], [3, 0, 0], [0, 0, 3]])
def test_two_that_meet_head_on_without_noise_pass(kind, start):
    agent = make_agent(kind, len(start), 1e-28)
    assert_safe_and_there(simulate(swap(agent, [start, np.negative(start)]), episodes=1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("noise", [1e-20, 0.003])
def test_a_ring_swaps_places_through_its_centre(kind, noise):
    angles = np.arange(16) * math.pi / 8
    ring = 4 * np.column_stack([np.cos(angles), np.sin(angles)])
    assert_safe_and_there(simulate(swap(make_agent(kind, 2, noise), ring, horizon=15), episodes=2))


@pytest.mark.parametrize("kind", KINDS)
def test_one_gives_way_in_a_corridor(kind):
    walls = [Box([-1, 0.2], [1, math.inf]), Box([-1, -math.inf], [1, -0.2])]
    agent = make_agent(kind, 2, 1e-5, obstacles=walls, clearance=0.05)
    assert_safe_and_there(simulate(swap(agent, [[3, 0], [-3, 0]], horizon=20), episodes=2))


def test_unlike_agents_keep_their_distance():
    agents = [make_agent(kind, 2, 0.003) for kind in [*KINDS, "limited"]]
    assert_safe_and_there(simulate(swap(agents, [[3, 0], [-3, 0], [0, 3], [0, -3]]), episodes=5))


def test_the_built_in_flight():
    run = simulate(load_problem("fly-past"), episodes=10)
    facts = run.summary()
    assert (facts["collision_share"], facts["too_close_share"], facts["arrival_share"]) == (0, 0, 1)
    assert (run.head_counts == 4).all()
    assert 0.6 <= facts["least_distance"] < 0.7
    assert np.linalg.norm(run.states[..., 2:], axis=3).max() <= 2.5
    assert 0 < facts["filter_share"] < 1
    assert facts["limit_use"] == pytest.approx(1)


def test_a_drone_that_is_too_fast_to_brake_swerves():
    agent = make_agent("limited", 2, 1e-6, obstacles=[Box([1, 0], [1.4, math.inf])])
    problem = Problem(agent, start=[[0.2, 0.02, 1.9, 0]], targets=[[6, 2]], horizon=5, steps=50)
    assert not simulate(problem, episodes=1).collided.any()


def test_the_filter_is_the_least_change():
    """Three agents at rest in a row press inwards. A general solver finds the same controls.

    The filter always keeps 2% more than the distance.
    """
    agents = [Agent(noise=noise, temperature=1, max_speed=1) for noise in (1, 2, 4)]
    starts = np.array([-1.05, 0, 1.1])
    safety = Safety(1, margin=0, look_ahead=False)
    problem = Problem(agents, start=starts, targets=[0.5], steps=10, safety=safety, arrival_radius=9)
    decision = Controller(problem).decide(starts, 0)
    wanted = decision.unfiltered_controls.ravel()
    expected = minimize(
        lambda u: ((u - wanted) ** 2 / [1, 2, 4]).sum(),
        np.zeros(3),
        bounds=[(-1, 1)] * 3,
        constraints={"type": "ineq", "fun": lambda u: np.diff(starts + 0.1 * u) - 1.02},
        tol=1e-12,
    )
    assert np.abs(expected.x - wanted).min() > 0.05
    assert decision.controls.ravel() == pytest.approx(expected.x, abs=1e-3)


def test_the_filter_leaves_safe_controls_alone():
    agent = make_agent("limited", 2, 0.001, obstacles=[Ball([0, 5], 1)])
    starts = np.array([[0, 0], [0, 1.5]])
    runs = [
        simulate(
            Problem(agent, start=starts, targets=starts + np.array([5, 0]), horizon=10, safety=safety),
            episodes=3,
        )
        for safety in (Safety(0.5), Safety(obstacles=False))
    ]
    np.testing.assert_array_equal(runs[0].states, runs[1].states)
    assert not runs[0].filter_share.any()


def test_the_filter_costs_what_it_reports():
    problem = Problem(Agent(noise=0.05, max_speed=0.8), start=[0], targets=[1], steps=200)
    run = simulate(problem, episodes=1000, unfiltered_episodes=1000)
    assert run.filter_cost.mean() > 0.2
    assert run.mean_cost == pytest.approx(run.cost_to_go + run.filter_cost.mean(), rel=0.05)


def test_solid_obstacles_are_respected_by_default():
    agent = Agent(2, noise=0.3, obstacles=[Ball([0, 0], 0.3)])
    by_default, without = (
        simulate(Problem(agent, start=[[-1, 0]], targets=[[1, 0]], steps=50, safety=safety), episodes=200)
        for safety in (None, Safety(obstacles=False))
    )
    assert without.collided.any()
    assert not by_default.collided.any()


def test_the_filter_keeps_an_agent_off_the_wall_of_an_instant():
    slit = load_problem("double-slit")
    problem = Problem(slit.agents[0], start=[0], targets=[0], horizon=2, stiffness=1, steps=200)
    assert not simulate(problem, episodes=200).collided.any()


def test_the_margin_for_noise_does_not_close_a_gap():
    walls = [Box([0, 0.25], [0.3, math.inf]), Box([0, -math.inf], [0.3, -0.25])]
    problem = Problem(Agent(2, noise=0.3, obstacles=walls), start=[[-1, 0]], targets=[[1.5, 0]], steps=50)
    assert (simulate(problem, episodes=50).positions[:, -1, 0, 0] > 0.3).all()


def test_closest_approach_is_that_of_brute_force():
    start, end = np.random.default_rng(0).normal(size=(2, 5, 12, 3))
    shares = np.linspace(0, 1, 1001)[:, None, None]
    nearest = np.array(
        [np.min([pdist(team) for team in a + shares * (b - a)], 0) for a, b in zip(start, end, strict=True)]
    )
    least, too_close = closest_approach(start, end, 0.3)
    pairs = np.transpose(np.triu_indices(12, 1))
    assert least == pytest.approx(nearest.min(1), abs=1e-3)
    assert [set(np.flatnonzero(row)) for row in too_close] == [set(pairs[row < 0.3].flat) for row in nearest]


@pytest.mark.parametrize(("arrival", "expected"), [(None, [1, -0.5]), ([0, 2], [0, 2])])
def test_a_moving_target_is_met_at_the_velocity_asked_for(arrival, expected):
    problem = Problem(
        Agent.inertial(2, at_rest=True, noise=1e-9),
        start=[[0, 0]],
        targets=[[3, 1]],
        target_velocity=[1, -0.5],
        arrival_velocity=arrival,
        horizon=4,
        stiffness=1e6,
        steps=400,
    )
    cubic = 6 * np.array([7, -1]) / 4**2 - 2 * np.array(expected) / 4
    assert Controller(problem)(problem.start, 0)[0] == pytest.approx(cubic, abs=1e-4)
    assert simulate(problem, episodes=1).states[0, -1, 0] == pytest.approx([7, -1, *expected], abs=0.01)


def test_agents_choose_by_where_the_targets_will_be():
    problem = Problem(Agent(noise=0.01), start=[0], targets=[0.5, -3], target_velocity=[3, 2.5])
    assert problem.targets_at(0.5).ravel().tolist() == [2, -1.75]
    assert (simulate(problem, episodes=5).reached == 1).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Agent(max_acceleration=1), "needs an inertial agent"),
        (lambda: Agent(max_speed=0), "max_speed must be positive"),
        (lambda: Agent(control_matrix=2, max_speed=1), "other matrices"),
        (lambda: Safety(-1), "distance cannot be negative"),
        (lambda: Problem(Agent(), start=[0, 3, 3.1], targets=[1], safety=Safety(1)), "Agent 1 starts nearer"),
        (lambda: Problem(Agent(), start=[0], targets=[1], safety=0.5), "must be Safety(...)"),
        (lambda: Problem(Agent.inertial(), start=[0], targets=[1], arrival_velocity=1), "with `at_rest`"),
        (lambda: Problem(Agent(), start=[0], targets=[1, 2], target_velocity=[1, 2, 3]), "a list of 2"),
        (lambda: Problem(Agent.inertial(max_speed=1), start=[[0, 2]], targets=[1]), "starts at the speed 2"),
        (lambda: Controller(Problem(Agent.inertial(max_speed=0.5), start=[0], targets=[1])), "more steps"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(InputError, match=re.escape(message)):
        make()
