import runpy
from pathlib import Path

import numpy as np
import pytest

from kineplan import InputError
from kineplan.kinetics import Binomial, Control, History, Model, ParticleFilter, Schedule, optimize
from kineplan.kinetics.control import messages
from kineplan.kinetics.control.rewards import Objective
from kineplan.kinetics.inference.free_parameters import Controls
from kineplan.kinetics.inference.path_samples import free_paths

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
    sample = free_paths(model, grid, 40_000, np.random.default_rng(1), None)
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
        model, Control("k", 1, 99, every=12, period=24), reward, 72, cost="k^2 / 40", runs=64, seed=1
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
        ({"model": Model("0 -> X @= 1 / (k + X)", {}, {"k": 1})}, "not a rate constant"),
        ({"model": Model(["control species X = 0", "0 -> X @ k"], {}, {"k": 1})}, "cannot be rewarded"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        optimize(**{"model": SOURCE, "controls": "k", "reward": "X", "until": 1} | options)
