"""Whole teams in closed loop."""

import dataclasses
import math
import pickle
from concurrent.futures import Executor, Future

import numpy as np
import pytest

from kineplan import InputError
from kineplan.swarm import (
    Agent,
    Ball,
    Capacity,
    Controller,
    Need,
    Preference,
    Problem,
    Relation,
    Routes,
    Sampling,
    Spread,
    load_problem,
    simulate,
)
from kineplan.swarm.baselines import AssignmentController, cheapest_end_costs


def firemen(noise=0.1, n=6, **settings):
    return Problem(Agent(noise=noise), start=[0] * n, targets=[-1, 0, 1], costs=[Spread(2)], **settings)


def mixed_team(**settings):
    agents = [
        Agent(2, noise=0.2, temperature=0.2),
        Agent(2, noise=[0.1, 0.4], temperature=0.2, drift=[0.5, 0], drift_matrix=-np.eye(2)),
        Agent.inertial(2, noise=1, temperature=0.2, friction=0.5, at_rest=True),
    ]
    costs = [Capacity(1), Preference([0, 0.2, math.inf], agent=0), Relation([1, 2], 1)]
    starts = [[0, 0], [0.3, 0], [0, 0.1, 0.5, 0]]
    return Problem(
        agents, start=starts, targets=[[1, 0], [0, 1], [-1, 0]], costs=costs, stiffness=5, **settings
    )


def test_firemen_end_two_to_a_fire():
    run = simulate(load_problem("firemen"), episodes=1000)
    assert (run.head_counts == 2).all(1).mean() >= 0.95


def test_the_choice_is_delayed_when_there_is_time():
    def spread(name, share):
        run = simulate(load_problem(name))
        return run.expected_targets[:, int(share * (len(run.problem.times) - 2))].std(1).mean()

    apart = np.std([-1, 0, 1])
    assert spread("delayed-choice", 0.5) < 0.3 * apart
    assert spread("delayed-choice", 1) > 0.95 * apart
    assert spread("firemen", 0.5) > 0.95 * apart


@pytest.mark.parametrize("problem", [firemen(steps=500), mixed_team(steps=300)])
def test_mean_cost_is_the_cost_to_go(problem):
    run = simulate(problem, episodes=1000)
    assert abs(run.mean_cost - run.cost_to_go) < 3 * run.cost_standard_error < 0.12


def test_controls_are_the_gradient_of_the_cost_to_go():
    problem = mixed_team()
    controller, nudges = Controller(problem), 1e-5 * np.eye(12).reshape(12, 3, 4)
    above, below = (controller.decide(problem.start + sign * nudges, 0.3).cost_to_go for sign in (1, -1))
    slopes = ((above - below) / 2e-5).reshape(3, 4)
    for agent, slope, control in zip(problem.agents, slopes, controller(problem.start, 0.3), strict=True):
        assert agent.control_cost @ control == pytest.approx(
            -slope[: agent.state_size] @ agent.control_matrix, abs=1e-7
        )


@pytest.mark.parametrize("inference", ["junction-tree", "head-counts", "mean-field", "belief-propagation"])
def test_finite_up_to_the_horizon(inference):
    controller = Controller(firemen(stiffness=math.inf), inference=inference)
    state, left = np.array([-1.1, -0.9, -0.8, 0.1, 0.9, 1.2]), 2.0**-45
    assert controller(state, 1 - left) * left == pytest.approx([-1, -1, -1, 0, 1, 1] - state)


@pytest.mark.parametrize(
    ("noise", "once", "always"), [(0.01, 1.01, 1.01), (0.1, 1.18, 1.06), (1, 1.72, 1.21)]
)
def test_cost_against_hungarian_assignment(noise, once, always):
    problem = firemen(noise, steps=50)
    controllers = Controller(problem), AssignmentController(problem, once=True), AssignmentController(problem)
    unavoidable = 3 * 2  # Two firemen at each of three fires make three pairs.
    best, *others = (
        cheapest_end_costs(simulate(each, episodes=1000)).mean() - unavoidable for each in controllers
    )
    assert np.divide(others, best) == pytest.approx([once, always], rel=0.04)


class ThroughPickle(Executor):
    def submit(self, *call):
        function, *arguments = pickle.loads(pickle.dumps(call))
        future = Future()
        future.set_result(function(*arguments))
        return future


def among_obstacles(solver):
    agent = Agent(2, noise=0.3, obstacles=[Ball([0, 0], 0.3)])
    return Problem(agent, start=[[-1, 0]], targets=[[1, 0], [1, 1]], steps=6, solver=solver)


@pytest.mark.parametrize(
    ("problem", "episodes"),
    [
        (mixed_team(steps=5), 600),
        (firemen(n=400, steps=5), 60),
        (among_obstacles(None), 300),
        (among_obstacles(Routes()), 300),
        (among_obstacles(Sampling(50)), 3),
        (load_problem("fly-past", steps=40), 20),
    ],
)
def test_the_same_on_any_threads_or_executor(problem, episodes):
    controller = Controller(problem)
    with ThroughPickle() as executor:
        runs = [
            simulate(controller, episodes=episodes, seed=3, **where)
            for where in ({"threads": 1}, {"threads": 3}, {"executor": executor})
        ]
    for field in dataclasses.fields(runs[0]):
        for other in runs[1:]:
            np.testing.assert_equal(getattr(other, field.name), getattr(runs[0], field.name))
    assert (simulate(controller, episodes=1, seed=4).states != runs[0].states[0]).any()


@pytest.mark.parametrize(
    ("state", "time", "message"),
    [
        (np.zeros(5), 0, r"shape \(6, 1\)"),
        (np.zeros((6, 2)), 0, r"shape \(6, 1\)"),
        ([math.nan] * 6, 0, "NaN"),
        (np.zeros(6), 1.5, "from 0 to the horizon"),
        (np.zeros(6), math.nan, "from 0 to the horizon"),
        (np.zeros(6), 1, "no control at the horizon"),
    ],
)
def test_the_controller_checks_its_input(state, time, message):
    with pytest.raises(InputError, match=message):
        Controller(firemen(stiffness=math.inf))(state, time)


@pytest.mark.parametrize("inference", ["auto", "belief-propagation"])
def test_rules_that_nothing_satisfies_are_refused(inference):
    costs = [Relation([0, 1], math.inf), Preference([[0, math.inf], [math.inf, 0]])]
    with pytest.raises(InputError, match="forbid every assignment"):
        Controller(Problem(Agent(), start=[0, 0], targets=[0, 1], costs=costs), inference=inference)


@pytest.mark.parametrize("rule", [Capacity(1), Need(1)])
def test_a_large_team_that_cannot_be_matched_is_refused(rule):
    costs = [rule, *(Preference([0] + [math.inf] * 39, agent) for agent in (0, 1))]
    with pytest.raises(InputError, match="cannot meet the needs and capacities"):
        Problem(Agent(), start=np.zeros(40), targets=np.arange(40), costs=costs)


def test_close_hard_targets_are_charged_for_an_allowed_assignment():
    costs = [Capacity(1), Preference([0.25, 0.5])]
    problem = Problem(Agent(), start=[0, 0], targets=[0, 0.05], costs=costs, stiffness=math.inf)
    run = simulate(problem, episodes=20)
    assert run.summary()["forbidden_end_share"] > 0
    assert (run.end_cost == 0.75).all()
