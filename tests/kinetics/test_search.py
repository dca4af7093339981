import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kineplan import InputError
from kineplan.kinetics import (
    Binomial,
    Control,
    History,
    Model,
    ParticleFilter,
    Poisson,
    Schedule,
    optimize,
    read_posterior,
)
from kineplan.kinetics.control import messages
from kineplan.kinetics.control.controls import Controls
from kineplan.kinetics.control.path_samples import free_paths
from kineplan.kinetics.control.rewards import Objective

EXACT = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "kinetics_policy.py"))
SOURCE = Model(["0 -> X @ k", "X -> 0 @ 1"], parameters={"k": 1})


@pytest.mark.parametrize("problem", EXACT["problems"](), ids=lambda problem: problem.name)
def test_the_default_reaches_the_optimum_of_the_master_equation(problem):
    assert problem.gains(seed=11)[20] > 0.99


@pytest.mark.parametrize("name", ["gene", "lone_molecules"])
def test_the_gradient_is_right_where_messages_alone_are_biased(name):
    problem = EXACT[name]()
    model, goal = problem.model.replace(parameters={"k": 3.0}), problem.goal
    controls, objective = (
        Controls(model, "k", 0, goal["until"]),
        Objective(model, goal["reward"], "0", "0", 1),
    )
    grid = objective.lay_out(model, np.linspace(0, goal["until"], 41))
    rng = np.random.default_rng(1)
    sample = free_paths(model, grid, model.states(40_000, rng), rng)
    parts = objective.earned(model, sample.states), objective.marginal(model, sample.states)
    slopes = controls.slopes(model, controls.start, grid[:-1])
    exact = (problem.value([3.001]) - problem.value([2.999])) / 0.002
    assert messages.gradient(model, sample, *parts, controls.reactions, slopes) == pytest.approx(
        [exact], abs=0.015
    )


def test_equation_18_takes_its_expected_step():
    """For a source with reward X at the end, E[n·n] / E[T·n] is k + 1/T."""
    options = {"final_reward": "X", "until": 2, "update": "paper", "epochs": 3, "runs": 20_000, "steps": 2}
    policy = optimize(Model("0 -> X @ k", parameters={"k": 1}), "k", seed=1, **options)
    assert [each["k"] for each in policy.parameter_history] == pytest.approx([1, 1.5, 2, 2.5], abs=0.04)


def test_equation_18_shifts_negative_rewards_and_keeps_bounds():
    model = Model("X -> 0 @ k", {"X": 1}, {"k": 0.2})
    assert optimize(model, Control("k", 0, 2), "-X", 3, update="paper", seed=1).parameters["k"] == 2


def test_equation_18_on_a_history_is_drawn_to_that_history():
    """With 6 events seen by time 1, one step gives E[n·n] / (2 E[n]), n = 6 + Poisson(4)."""
    history = History(Binomial("X", 1), [1], [6])
    options = {"final_reward": "X", "until": 2, "update": "paper", "epochs": 1, "runs": 50_000, "steps": 2}
    policy = optimize(Model("0 -> X @ k", parameters={"k": 4}), "k", history=history, seed=1, **options)
    assert policy.parameters["k"] == pytest.approx(104 / 20, abs=0.03)


def test_rates_by_time_of_day_with_scheduled_rewards_of_either_sign():
    model = Model(["0 -> X @ k", "X -> 0 @ 50"], parameters={"k": 10})
    reward = {"X": Schedule([0, 12], [50, -50], period=24)}
    policy = optimize(
        model,
        Control("k", 1, 99, every=12, period=24),
        reward,
        72,
        cost="k^2 / 40",
        runs=64,
        steps=200,
        seed=1,
    )
    assert policy.parameters["k"].values == pytest.approx([20, 1], rel=0.03)
    assert policy.table().iloc[1].tolist() == ["k", 12, 24, 1]


def test_a_control_that_starts_at_zero():
    policy = optimize(
        SOURCE.replace(parameters={"k": 0}),
        Control("k", 0, 10),
        "X",
        cost="k^2 / 8",
        discount=1 / np.e,
        runs=64,
    )
    assert policy.parameters["k"] == pytest.approx(2, rel=0.02)


def test_the_start_may_be_a_filter():
    model = Model(["0 -> X @ k", "X -> 0 @ 0"], {"X": "poisson(20)"}, {"k": 1})
    tracker = ParticleFilter(model.replace(parameters={"k": 0}), Binomial("X", 0.5), 5000, seed=1)
    tracker.step(5, 14)  # Now X is 14 + Poisson(10), and E(X + Poisson(k) − 30)² is least at k = 5.5.
    policy = optimize(model, "k", final_reward="-(X - 30)^2", until=6, initial=tracker, steps=4, seed=1)
    assert policy.after.times[0] == 5
    assert policy.parameters["k"] == pytest.approx(5.5, abs=0.3)


def test_a_network_from_arrays_with_sparse_messages():
    size = messages.DENSE_UP_TO + 10
    model = Model.from_arrays(np.eye(size), np.zeros((size, size)), 1, np.full(size, 5))
    signs = np.where(np.arange(size) % 2, 1, -1)
    reward = dict(zip(model.species, signs, strict=True))
    policy = optimize(model, Control("rates", 0.5, 2), reward, 1, steps=5, runs=32, epochs=4, seed=1)
    assert (policy.parameters["rates"] == np.where(signs > 0, 0.5, 2)).mean() > 0.98


@pytest.mark.parametrize("horizon", [{"discount": 0.9999}, {"until": 1e6}])
def test_a_long_horizon_does_not_step_over_the_epidemic(horizon):
    model = Model(["S + I -> 2 I @ 0.0003 * (1 - u)", "I -> R @ 0.1"], {"S": 990, "I": 10}, {"u": 0})
    policy = optimize(model, Control("u", 0, 0.9), cost="I", runs=256, epochs=10, seed=1, **horizon)
    assert policy.parameters["u"] == 0.9
    assert -policy.rewards[0] == pytest.approx(9400, rel=0.03)  # 940 cases of 10 days.
    assert -policy.reward == pytest.approx(100 / (1 - 0.297), rel=0.1)


def test_when_to_start_and_to_stop():
    """Each individual that is made at time t earns 4 − (t − 6)², which is positive from 4 to 8."""
    lines = ["0 -> X @ 200 * on", "X -> 0 @ 100", "at begin: on = 1", "at end: on = 0"]
    model = Model(lines, parameters={"on": 0, "begin": 18, "end": 19})
    controls = [Control("begin", 0, 20), Control("end", 0, 20)]
    policy = optimize(model, controls, "X * (4 - (time - 6)^2)", 20, runs=16, steps=200, seed=1)
    assert policy.parameters == pytest.approx({"begin": 4, "end": 8}, abs=0.3)


def test_the_threshold_of_a_trigger():
    """A store fills at 10 and costs 1 for each item. Emptying it costs 80, so the best size is √(2·10·80)."""
    model = Model(["0 -> X @ 10", "when X >= size: X = 0, trips = trips + 1"], {}, {"size": 150, "trips": 0})
    goal = {"cost": "X", "final_reward": "-80 * trips - 2 * X", "until": 100}
    policy = optimize(model, Control("size", 1, 200), runs=64, steps=500, epochs=12, seed=1, **goal)
    assert policy.parameters["size"] == pytest.approx(40, abs=4)


def test_a_control_of_a_smooth_rate():
    model = Model("0 -> X @ k * (1 + cos(time))", parameters={"k": 1})
    policy = optimize(model, "k", final_reward="X", cost="k^2 / 20", until=2 * np.pi, steps=4, seed=1)
    assert policy.parameters["k"] == pytest.approx(10, rel=0.1)


def test_a_plan_from_a_filter_goes_on_resetting_its_counters():
    """A counter that is reset each day holds k/2 on average."""
    model = Model("0 -> new @ k", parameters={"k": 5})
    tracker = ParticleFilter(model, Poisson("new"), reset=["new"], seed=1)
    tracker.run([1, 2], [5, 5])
    policy = optimize(model, "k", "new", 12, cost="k^2 / 40", initial=tracker, runs=256, seed=1)
    assert policy.rewards[0] == pytest.approx(10 * (2.5 - 25 / 40), rel=0.03)
    assert policy.parameters["k"] == pytest.approx(10, rel=0.03)


def test_a_plan_averages_over_the_posterior():
    """With a rate of 10 or 30, E(X − 100)² at X ~ Poisson(u·rate) is least at u = 3990 / 1000."""
    fitted = Model("0 -> X @ rate * u", parameters={"rate": 1, "u": 0})
    draws = pd.DataFrame({"draw": range(100), "rate": [10, 30] * 50})
    posterior = read_posterior(draws, fitted, History(Poisson("X"), [1], [0]), particles=4, seed=1)
    planned = Model(["0 -> X @ rate * u", "at 50: X = 0"], parameters={"rate": 1, "u": 1})
    policy = optimize(planned, "u", final_reward="-(X - 100)^2", until=2, initial=posterior, steps=4, seed=1)
    assert policy.parameters["u"] == pytest.approx(3.98, abs=0.1)
    assert policy.model.parameters["rate"] == 20


def test_threads_change_nothing():
    one, two = (optimize(SOURCE, "k", "X == 2", 3, epochs=4, runs=200, seed=1, threads=n) for n in (1, 2))
    assert np.array_equal(one.rewards, two.rewards)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"controls": "K"}, "Did you mean 'k'"),
        ({"until": None}, "Give a horizon"),
        ({"reward": "Y"}, "not a species"),
        ({"reward": "1"}, "is a constant"),
        ({"reward": "1 / X"}, "undefined or infinite"),
        ({"controls": Control("k", 2, 1)}, "lower bound"),
        ({"controls": Control("k", -1)}, "finite upper bound"),
        ({"cost": "k", "update": "paper"}, "cannot weigh a cost"),
        ({"history": History(Binomial("X", 1), [1], [1])}, "Only update='paper'"),
        ({"model": Model("0 -> X @= 1 / (k + X)", {}, {"k": 1}), "update": "paper"}, "not a rate constant"),
        ({"model": Model("0 -> X @ 1", {}, {"k": 1})}, "No rate, event or initial count"),
        ({"model": Model(["control species X = 0", "0 -> X @ k"], {}, {"k": 1})}, "cannot be rewarded"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        optimize(**{"model": SOURCE, "controls": "k", "reward": "X", "until": 1} | options)
