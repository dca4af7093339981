"""One agent, against reference values from finite differences on the HJB equation and from Riccati's ODE."""

import math

import numpy as np
import pytest
from scipy.integrate import quad_vec, solve_ivp
from scipy.optimize import brentq

from kineplan import InputError
from kineplan.swarm import Agent, Controller, Preference, Problem, simulate

FREE = {"noise": 0.5, "control_cost": 0.8}
DRIFTING = {
    "noise": [[0.5, 0.1], [0.1, 0.3]],
    "temperature": 0.4,
    "drift_matrix": [[-0.5, 1], [-1, -0.2]],
    "drift": [0.3, -0.1],
}
CASES = {
    "one target": (Agent(**FREE), [0.2], [1], [], 0.57168523, [0.66666667]),
    "two targets": (Agent(**FREE), [0.2], [-1, 1], [Preference([0, 0.3])], 0.57741257, [-0.20136881]),
    "drift": (Agent(2, **DRIFTING), [0.2, 0], [[1, -1]], [], 1.12164474, [0.94048924, 0.19656570]),
    "inertial": (Agent.inertial(**FREE), [0.2, 0.5], [1], [], 0.26366585, [0.5625]),
    "at rest": (Agent.inertial(at_rest=True, **FREE), [0.2, 0.5], [1], [], 0.85682098, [0.49572650]),
}


@pytest.mark.parametrize("case", CASES)
def test_reference_values_and_closed_loop_cost(case):
    agent, start, targets, costs, cost_to_go, control = CASES[case]
    problem = Problem(agent, start=[start], targets=targets, costs=costs, stiffness=4, steps=400)
    decision = Controller(problem).decide([start], 0)
    assert decision.cost_to_go == pytest.approx(cost_to_go, abs=1e-8)
    assert decision.controls[0] == pytest.approx(control, abs=1e-8)
    run = simulate(problem, episodes=4000)
    assert abs(run.mean_cost - cost_to_go) < 3 * run.cost_standard_error < 0.06


@pytest.mark.parametrize("left", [1, 1e-3, 2**-30])
def test_hard_stop(left):
    problem = Problem(Agent.inertial(at_rest=True, **FREE), start=[0], targets=[1], stiffness=math.inf)
    assert Controller(problem)([0.2, 0.5], 1 - left) == pytest.approx([6 * 0.8 / left**2 - 4 * 0.5 / left])


def test_effort_for_a_hard_target():
    run = simulate(Problem(Agent(**FREE), start=[0.2], targets=[1], stiffness=math.inf), episodes=10_000)
    assert abs(run.mean_cost - 1.29147550) < 3 * run.cost_standard_error < 0.03
    assert run.states[:, -1].std() == pytest.approx(math.sqrt(0.5 / 100), rel=0.03)


def test_symmetry_breaks_when_the_noise_left_is_the_targets_distance():
    controller = Controller(Problem(Agent(**FREE), start=[0], targets=[-0.6, 0.6], stiffness=4))
    assert 1 - brentq(lambda time: controller(1e-6, time)[0], 0, 1) == pytest.approx(0.52, abs=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_any_linear_agent_matches_riccati(seed):
    rng = np.random.default_rng(seed)
    a, b, h, x = (rng.normal(size=shape) for shape in [(4, 4), (4, 2), (3, 4), 4])
    a -= 30 * (seed == 0) * np.eye(4)  # so stiff that exp(−Aτ) would swamp the covariance
    noise, q = (m @ m.T + np.eye(len(m)) for m in (rng.normal(size=(2, 2)), rng.normal(size=(3, 3))))
    agent = Agent(3, noise=noise, temperature=0.7, drift_matrix=a, control_matrix=b, output_matrix=h)
    problem = Problem(agent, start=[x], targets=[[0, 0, 0]], stiffness=q, horizon=2)

    def backward(_, y):
        p, spread = y[:-1].reshape(4, 4), b @ noise @ b.T
        return [*(a.T @ p + p @ a - p @ spread @ p / 0.7).ravel(), np.trace(spread @ p) / 2]

    y = solve_ivp(backward, (0, 2), [*(h.T @ q @ h).ravel(), 0], "DOP853", rtol=1e-11, atol=1e-13).y[:, -1]
    p, decision = y[:-1].reshape(4, 4), Controller(problem).decide([x], 0)
    assert decision.cost_to_go == pytest.approx(x @ p @ x / 2 + y[-1], rel=1e-7)
    assert decision.controls[0] == pytest.approx(-noise @ b.T @ p @ x / 0.7, rel=1e-6, abs=1e-9)


def test_noise_and_control_cost_must_match():
    with pytest.raises(InputError, match=r"ν = λR⁻¹.*\[\[1.0, 0.0\], \[0.0, 2.0\]\]"):
        Agent(2, noise=[1, 2], control_cost=1)
    with pytest.raises(InputError, match="λ is 3"):
        Agent(noise=1, control_cost=1, temperature=3)
    with pytest.raises(InputError, match="1 for agent 0 and 2 for agent 1"):
        Problem([Agent(noise=1), Agent(noise=2)], start=[0, 0], targets=[1])


def test_a_hard_target_out_of_control_is_refused():
    agent = Agent(2, control_matrix=[[1], [0]])
    with pytest.raises(InputError, match="finite stiffness"):
        Controller(Problem(agent, start=[[0, 0]], targets=[[1, 1]], stiffness=math.inf))


@pytest.mark.parametrize("size", [1, 2, 6])
@pytest.mark.parametrize("pull", [1e-9, 0.3, 3])
def test_a_transition_is_the_matrix_exponential(size, pull):
    a = pull * np.random.default_rng(size).normal(size=(size, size))
    agent = Agent(size, drift_matrix=a, **FREE)
    values, vectors = np.linalg.eig(a)
    inverse = np.linalg.inv(vectors)

    def flow(time):
        return (vectors * np.exp(values * time) @ inverse).real

    for time in (1e-6, 0.7):
        found = agent.transition(time)
        response = quad_vec(flow, 0, time)[0]
        covariance = quad_vec(lambda t: flow(t) @ agent.diffusion @ flow(t).T, 0, time)[0]
        for ours, exact in zip(found, (flow(time), response, covariance), strict=True):
            np.testing.assert_allclose(ours, exact, rtol=0, atol=1e-10 * np.abs(exact).max())
