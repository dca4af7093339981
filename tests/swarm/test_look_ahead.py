"""Planning for the least distance and the limits."""

import math

import numpy as np
import pytest

from kineplan import InputError
from kineplan.swarm import Agent, Box, Capacity, Controller, Need, Preference, Problem, Safety, simulate


def drone(noise=1e-8, **settings):
    return Agent.inertial(2, at_rest=True, noise=noise, **settings)


def test_two_that_meet_head_on_swerve_at_near_the_least_effort():
    """Each must be half the distance aside at half time, at rest sideways: two cubics of 6s²/t³ each."""
    starts = np.array([[-5, 0], [5, 0]])
    own_targets = [Preference([[0, math.inf], [math.inf, 0]])]
    problem = Problem(
        drone(), start=starts, targets=-starts, costs=own_targets, horizon=10, stiffness=1e4, safety=Safety(1)
    )
    run = simulate(problem, episodes=1)
    assert 1 < run.filter_cost[0] / (4 * 6 * 0.51**2 / 5**3) < 1.3
    assert not run.too_close.any()


def test_a_speed_limit_is_met_at_near_the_least_effort():
    """The optimum speeds up for the time t = 3(vT − distance)/2, cruises, and brakes. It costs 4v²/3t."""
    problem = Problem(drone(max_speed=1.1), start=[[0, 0]], targets=[[9, 0]], horizon=10, stiffness=1e4)
    run = simulate(problem, episodes=1)
    assert 1 < run.mean_cost / (4 * 1.1**2 / (3 * 3)) < 1.15
    assert run.limit_use.max() < 1.001


@pytest.mark.parametrize("count", [8, 24])
def test_a_ring_swaps_places_for_under_half_the_cost_of_the_filter_alone(count):
    angles = 2 * math.pi * np.arange(count) / count
    ring = 5 * np.column_stack([np.cos(angles), np.sin(angles)])
    agent = drone(0.003, max_speed=2, max_acceleration=2)
    costs = [Preference(np.where(np.eye(count), 0, math.inf))]
    planned, unplanned = (
        simulate(
            Problem(agent, start=ring, targets=-ring, costs=costs, horizon=15, steps=150, safety=safety),
            episodes=2,
            unfiltered_episodes=0,
        )
        for safety in (Safety(0.5), Safety(0.5, look_ahead=False))
    )
    assert planned.mean_cost < unplanned.mean_cost / 2
    assert not planned.too_close.any()


def test_the_choice_of_targets_stays_that_of_the_optimal_control():
    settings = {"start": [[0, 0], [0, 0.6]], "targets": [[4, 0], [4, 1]], "costs": [Need(1)], "horizon": 5}
    kept, free = (Problem(drone(0.1), safety=Safety(distance), **settings) for distance in (0.5, 0))
    with_distance, without = (Controller(each).decide(each.start, 0) for each in (kept, free))
    np.testing.assert_array_equal(with_distance.marginals, without.marginals)
    assert with_distance.controls[0, 1] < without.controls[0, 1]


@pytest.mark.parametrize("stiffness", [20, math.inf])
def test_a_slow_agent_is_not_sent_to_a_target_that_only_a_fast_one_can_reach(stiffness):
    agents = [drone(1e-4, max_speed=0.5), drone(1e-4, max_speed=3)]
    settings = {"costs": [Capacity(1)], "horizon": 10, "stiffness": stiffness}
    run = simulate(Problem(agents, start=[[1, 0], [0, 0]], targets=[[2, 0], [12, 0]], **settings), episodes=1)
    assert run.reached.tolist() == [[0, 1]]
    assert run.misses.max() < 0.1
    assert "Out of reach" not in str(run)


def test_a_target_out_of_reach_is_named_as_the_cause():
    """It takes 2 to reach the speed 1, so the agent covers 1 + 3 of the 10."""
    agent = drone(1e-12, max_speed=1, max_acceleration=0.5)
    settings = {"start": [[0, 0]], "targets": [[10, 0]], "horizon": 5}
    run = simulate(Problem(agent, **settings), episodes=1)
    assert run.summary()["out_of_reach"] == pytest.approx(6, abs=1e-3)
    assert "Out of reach: at its limits, an agent must end 6 or more short" in str(run)
    with pytest.raises(InputError, match="hard targets are out of reach"):
        Controller(Problem(agent, stiffness=math.inf, **settings))


def test_a_wind_may_carry_an_agent_beyond_its_own_reach():
    agent = Agent(noise=1e-4, drift=2, max_speed=1)
    assert (
        simulate(Problem(agent, start=[0], targets=[2.5], stiffness=math.inf), episodes=1).misses.max() < 0.01
    )


def test_weak_brakes_start_early_enough_for_the_noise():
    agent = drone(0.02, max_acceleration=0.5, obstacles=[Box([6, -math.inf], [7, math.inf])])
    problem = Problem(agent, start=[[0, 0]], targets=[[5.5, 0]], horizon=8, steps=80)
    assert simulate(problem, episodes=200, unfiltered_episodes=0).collided.mean() <= 0.01
