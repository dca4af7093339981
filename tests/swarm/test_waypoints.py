"""Targets that follow timed waypoints."""

import re
from pathlib import Path

import numpy as np
import pytest

from kineplan import InputError
from kineplan.report.swarm import figure
from kineplan.swarm import Agent, Controller, Problem, Waypoints, load_problem, simulate

CONVOY = Path(__file__).parents[2] / "examples" / "swarm" / "convoy.toml"


def chase(*waypoints, horizon=4, **settings):
    agent = Agent.inertial(2, at_rest=True, noise=1e-9)
    return Problem(
        agent,
        start=[[0, 0]],
        targets=[[3, 1]],
        waypoints=waypoints,
        horizon=horizon,
        stiffness=1e6,
        **settings,
    )


@pytest.mark.parametrize(
    ("horizon", "place", "velocity"),
    [
        (1, [4, 1], [1, 0]),
        (2, [5, 1], [1, 0]),
        (4, [5, 0], [0, -0.5]),
        (6, [5, -1], [0, -0.5]),
        (7, [5, -1], [0, 0]),
    ],
)
def test_the_control_is_the_cubic_to_the_place_and_velocity_at_the_horizon(horizon, place, velocity):
    problem = chase(Waypoints(0, [2, 6], [[5, 1], [5, -1]]), horizon=horizon)
    cubic = 6 * np.array(place) / horizon**2 - 2 * np.array(velocity) / horizon
    assert Controller(problem)(problem.start, 0)[0] == pytest.approx(cubic, abs=1e-3)


def test_a_path_may_repeat_the_place_at_time_0():
    short = chase(Waypoints(0, 2, [5, 1]))
    full = chase(Waypoints(0, [0, 2], [[3, 1], [5, 1]]))
    assert short.targets_at(0.5).tolist() == full.targets_at(0.5).tolist() == [[3.5, 1]]


def test_waypoints_beside_a_constant_velocity_in_one_dimension():
    path = Waypoints(1, [0.5, 1], [4, 0.2])
    problem = Problem(Agent(noise=0.01), start=[0], targets=[0, 3], target_velocity=[2, 0], waypoints=[path])
    assert problem.targets_at(0.25).ravel().tolist() == [0.5, 3.5]
    assert (simulate(problem, episodes=3).reached == 1).all()


def test_the_convoy_is_joined_and_its_tracks_are_drawn():
    run = simulate(load_problem(CONVOY), episodes=3)
    facts = run.summary()
    assert (facts["collision_share"], facts["too_close_share"], facts["arrival_share"]) == (0, 0, 1)
    first, second = figure(run).axes[0].collections[1].get_segments()
    np.testing.assert_allclose(first, [[6, 4], [9, 4], [9, 2], [10.8, 2]])
    np.testing.assert_allclose(second, [[6, -4], [8, -1], [11, -3]])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Waypoints(0, [2, 1], [[0, 0], [1, 1]]), "a rising list"),
        (lambda: Waypoints(0, [-1, 1], [[0, 0], [1, 1]]), "starts at 0 or later"),
        (lambda: Waypoints(0, [1, 2, 3], [[0, 0], [1, 1]]), "each of the 3 times"),
        (
            lambda: chase(Waypoints(1, 1, [0, 0])),
            "Waypoints no. 1: target must be a whole number from 0 to 0",
        ),
        (lambda: chase(Waypoints(0, 1, [0, 0, 0])), "has 3 coordinates, and a target has 2"),
        (lambda: chase(Waypoints(0, 0, [0, 0])), "`targets` has [3.0, 1.0]"),
        (lambda: chase(Waypoints(0, 1, [0, 0]), Waypoints(0, 2, [0, 0])), "has waypoints already"),
        (lambda: chase(Waypoints(0, 1, [0, 0]), target_velocity=[1, 0]), "a target_velocity too"),
        (lambda: chase([1, 2]), "must hold Waypoints"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(InputError, match=re.escape(message)):
        make()
