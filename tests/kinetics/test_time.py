"""Rates that vary with time, timed events, and starts after 0."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from kineplan import InputError
from kineplan.kinetics import Model, ParticleFilter, Poisson, Trajectory, simulate, trajectories
from kineplan.kinetics.models.expressions import evaluate, parse
from kineplan.kinetics.models.intervals import Interval, array_bounds, tree_bounds

formulas = st.recursive(
    st.sampled_from(["t", "t", "2.5", "(-1)", "0"]),
    lambda x: (
        st.tuples(x, st.sampled_from(["+", "-", "*", "/", "<", "=="]), x).map(lambda p: f"({' '.join(p)})")
        | st.tuples(st.sampled_from(["sin", "cos", "exp", "floor", "abs"]), x).map(
            lambda p: f"{p[0]}({p[1]})"
        )
        | st.tuples(x, st.sampled_from("23")).map(lambda p: f"({p[0]})^{p[1]}")
        | st.tuples(x, x, x).map(lambda p: f"if({', '.join(p)})")
    ),
    max_leaves=5,
)


@settings(max_examples=300)
@given(formulas, st.integers(-40, 40), st.sampled_from([0.01, 1, 7]))
def test_bounds_hold(text, start, length):
    tree, times = parse(text), start / 10 + np.linspace(0, length, 41)
    values = np.broadcast_to(evaluate(tree, {"t": times}), times.shape)
    low, high = array_bounds(tree, {"t": Interval(times[0], times[-1])})
    if np.isfinite([low, high]).all() and "/" not in text:
        ends = tree_bounds(tree, {"t": Interval("a", "b")}.get)
        assert [float(evaluate(end, {"a": times[0], "b": times[-1]})) for end in ends] == pytest.approx(
            [float(low), float(high)]
        )
    if np.isfinite([low, high, *values]).all():
        assert low - 1e-9 * abs(low) <= values.min() <= values.max() <= high + 1e-9 * abs(high)


@pytest.mark.parametrize(
    "rate", ["3 * (1 + cos(time))", "time^2 / 9", "900 * exp(-(300 * (time - 2.2))^2)", "floor(time)"]
)
def test_a_smooth_source_is_a_poisson_process(kernel, follows, rate):
    grid = np.linspace(0, 5, 200_001)
    mean = integrate.trapezoid(evaluate(parse(rate), {"time": grid}), grid)
    counts = simulate(Model(f"0 -> X @ {rate}"), times=[5], runs=20_000, seed=1)["X"]
    assert follows(counts[:, 0], stats.poisson.pmf(range(40), mean))


def test_time_and_counts_in_one_law_follow_the_master_equation(kernel, follows):
    model = Model(["0 -> X @= 8 / (1 + X * (1 + sin(3 * time)))", "X -> 0 @ time / 2"], {"X": 2})
    x = np.arange(30)

    def flow(time, p):
        born, dead = p * 8 / (1 + x * (1 + np.sin(3 * time))), p * x * time / 2
        return np.roll(born, 1) + np.roll(dead, -1) - born - dead

    exact = integrate.solve_ivp(flow, (0, 2), 1.0 * (x == 2), rtol=1e-9, atol=1e-12).y[:, -1]
    assert follows(simulate(model, times=[2], runs=40_000, seed=1)["X"][:, 0], exact)


def test_the_times_of_events_follow_a_smooth_rate():
    (path,) = trajectories(Model("0 -> X @ 2000 * (1 + cos(time))"), 9, seed=1)
    times = path.times[path.reactions >= 0]
    assert stats.kstest((times + np.sin(times)) / (9 + np.sin(9)), "uniform").pvalue > 1e-3
    assert path["X"][-1] == len(times)


def test_leaps_follow_a_smooth_rate():
    counts = simulate(Model("0 -> X @ 1e7 * (1 + cos(time))"), times=[2, 9], seed=1, method="leap")["X"]
    assert counts[0] == pytest.approx(1e7 * (np.array([2, 9]) + np.sin([2, 9])), rel=5e-3)


def test_a_smooth_rate_that_turns_negative_is_named(kernel):
    with pytest.raises(InputError, match=r"'0 -> X' is negative or undefined at time 3\.[1-4]"):
        simulate(Model("0 -> X @ 1000 * sin(time)"), 5, seed=1)


def test_conditions_on_functions_of_time(kernel):
    lines = ["X -> X @ 0", "when sin(time) > 0.5: X = X + 1, last = time", "when time == 4: X = X + 10"]
    result = simulate(Model(lines, parameters={"last": 0}), times=[0.52, 0.53, 4, 20])
    assert result["X"].tolist() == [[0, 1, 11, 14]]
    assert result["last"][0, -1] == pytest.approx(6 * np.pi + np.pi / 6, abs=1e-12)


def test_each_run_has_its_own_alarm(kernel, follows):
    lines = [
        "A -> 0 @ 1",
        "when A == 0: began = time",
        "0 -> X @ if(time >= began and time - began < 2, 3, 0)",
    ]
    model = Model([*lines, "when time > began + 5: ended = time"], {"A": 1}, {"began": 1e9, "ended": 0})
    result = simulate(model, times=[40], runs=5000, seed=1)
    assert follows(result["X"][:, 0], stats.poisson.pmf(range(30), 6))
    np.testing.assert_allclose(result["ended"] - result["began"], 5)
    assert Trajectory.from_events(model, [1], [0], 9).log_probability() == pytest.approx(-1 - 6)


def test_timed_events_need_no_state_and_see_the_values_from_before(kernel):
    lines = ["X + Y -> 0 @ 0", *(f"at {t}: X = X + {t}" for t in range(1, 1001))]
    model = Model([*lines, "at 2000: X = Y", "at 2000: Y = X", "when time >= 2000 and X > 0: Y = X + 1"])
    assert model.structure.width == 3
    assert len(model.spans(0, 1999)) == 1
    counts = simulate(model, times=[10, 1500, 2000], runs=40).counts
    assert (counts == [[55, 0], [500_500, 0], [0, 500_500]]).all()


def test_an_event_at_the_start_fires_once():
    tracker = ParticleFilter(Model(["X -> X @ 1", "at 0: X = X + 1"]), Poisson("X"), 9, seed=1)
    assert tracker.run([0, 1], [1, 1]).mean.ravel() == pytest.approx([1, 1])


@pytest.mark.parametrize("event", ["when I >= 5", "at 0.5", "when time > 0.5 and I > 0"])
def test_a_later_start_has_the_parameters_that_events_set(event):
    lines = ["S + I -> 2 I @ beta / 1000", "I -> R @ 0.1", f"{event}: beta = 0.05"]
    model = Model(lines, {"S": 990, "I": 10}, {"beta": 0.3})
    assert simulate(model, times=[101], start=1, runs=2000, seed=1)["R"].mean() == pytest.approx(19.6, abs=1)
