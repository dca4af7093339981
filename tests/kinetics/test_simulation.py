import pickle
import signal
import threading
from concurrent.futures import Executor, Future

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.linalg import expm

from kineplan import InputError
from kineplan.kinetics import ExplosionError, Model, Schedule, moments, read_model, simulate
from kineplan.kinetics.control.path_samples import free_paths
from kineplan.kinetics.simulation import ensembles, runner

SIR = Model(["S + I -> 2 I @ beta", "I -> R @ 0.01"], {"S": 999, "I": 1}, {"beta": 1e-4})


def ring(size, rates, initial):
    each = sparse.eye_array(size, format="csr")
    return Model.from_arrays(each, each[np.roll(np.arange(size), -1)], rates, initial)


def test_a_nonlinear_chain_follows_the_master_equation(kernel, follows):
    model = Model(["0 -> X @= 2 + 9 * X^2 / (16 + X^2)", "2 X -> 0 @ 0.1", "X -> 0 @ 0.3"], {"X": 1})
    x = np.arange(60.0)
    rates = np.diag((2 + 9 * x**2 / (16 + x**2))[:-1], 1) + np.diag(0.3 * x[1:], -1)
    rates += np.diag((0.05 * x * (x - 1))[2:], -2)
    counts = simulate(model, times=[0.5, 3], runs=60_000, seed=1)["X"]
    for draws, time in zip(counts.T, (0.5, 3), strict=True):
        assert follows(draws, expm(time * (rates - np.diag(rates.sum(axis=1))))[1])


@pytest.mark.parametrize("size", [31, 32, 33, 1024, 1025, 40_000])
def test_every_depth_of_the_tree_fires_each_reaction_at_its_rate(size):
    rates = np.random.default_rng(size).lognormal(size=size) * (np.arange(size) % 7 > 0)
    model = Model.from_arrays(sparse.csr_array((size, size)), sparse.eye_array(size), rates, np.zeros(size))
    fired, live = simulate(model, 20, steps=1, seed=1).counts[0, -1], rates > 0
    assert not fired[~live].any()
    spread = np.sqrt((2 + 1 / (20 * rates[live])).sum())
    assert ((fired - 20 * rates)[live] ** 2 / (20 * rates[live])).sum() == pytest.approx(
        live.sum(), abs=4 * spread
    )


@pytest.mark.parametrize("walkers", [1, 30])
def test_thinning_is_exact_when_every_event_moves_the_rates(walkers, follows):
    counts = simulate(
        ring(200, 1, walkers * np.eye(200)[0]), times=[40], runs=30_000 // walkers, seed=1
    ).counts
    places = np.repeat(np.arange(200), counts.sum(axis=(0, 1)).astype(int))
    assert follows(places, stats.poisson.pmf(range(200), 40))


def test_slow_rates_survive_the_collapse_of_a_huge_one(kernel, follows):
    model = Model(["A -> 0 @ 1e15", "0 -> B @ 0.37"], {"A": 1000})
    assert follows(
        simulate(model, times=[10], runs=2000, seed=1)["B"][:, 0], stats.poisson.pmf(range(30), 3.7)
    )


def test_schedules_and_conditions_on_time(kernel, follows):
    lines = ["0 -> A @ k", "0 -> B @= if(time > 1.5 and C > 0, k, 0)", "C -> C @ 0"]
    model = Model(lines, {"C": 1}, {"k": Schedule([0, 0.3], [10, 1], period=1)})
    result = simulate(model, times=[0.15, 2.1], runs=20_000, seed=1)
    for draws, mean in (result["A"][:, 0], 1.5), (result["A"][:, 1], 8.4), (result["B"][:, 1], 1.5):
        assert follows(draws, stats.poisson.pmf(range(40), mean))


def test_events_trigger_cascade_and_assign_parameters(kernel, follows):
    lines = ["0 -> X @ k", "when X >= 5: X = 0, laps = laps + 1", "when laps == 3: k = 0", "at 100: X = 2.4"]
    result = simulate(Model(lines, parameters={"k": 2, "laps": 0}), times=[4, 99, 100], runs=5000, seed=1)
    made = result["X"][:, 0] + 5 * result["laps"][:, 0]
    assert follows(made, [*stats.poisson.pmf(range(15), 8), stats.poisson.sf(14, 8)])
    assert (result["X"][:, 1:] == [0, 2]).all()
    assert (result["k"][:, 1] == 0).all()


def test_past_events_do_not_fire_at_a_later_start():
    model = Model(["X -> X @ 1", "at 0: X = X + 1", "at 5: X = X + 10"])
    assert simulate(model, times=[0, 5])["X"].tolist() == [[1, 11]]
    assert simulate(model, times=[3, 5], start=3)["X"].tolist() == [[0, 10]]


def test_tallies_count_events_and_integrate_laws(kernel):
    model = Model(["0 -> X @ 3", "X -> 0 @ 0.5"], {"X": 20})
    rng = np.random.default_rng(1)
    sample = free_paths(model, np.array([0.0, 1, 4]), model.states(20_000, rng), rng)
    assert np.array_equal(sample.firings @ [1, -1], np.diff(sample.states[:, :, 0]))
    np.testing.assert_allclose(sample.exposure[:, :, 0], np.broadcast_to([1, 3], (20_000, 2)))
    area = np.diff(6 * sample.times - 28 * np.exp(-0.5 * sample.times))
    np.testing.assert_allclose(sample.exposure[:, :, 1].mean(axis=0), area, rtol=0.01)


class Pickling(Executor):
    """It shares no memory with its tasks, as a pool of processes does not."""

    def submit(self, *call):
        function, *arguments = pickle.loads(pickle.dumps(call))
        (future := Future()).set_result(function(*arguments))
        return future


@pytest.mark.parametrize(("runs", "method"), [(333, "exact"), (1, "exact"), (70, "leap")])
def test_a_seed_gives_one_result_wherever_it_runs(runs, method, monkeypatch):
    options = {"until": 250, "runs": runs, "seed": 7, "method": method}
    expected = simulate(SIR, threads=1, **options).counts
    monkeypatch.setattr(runner, "WORK_PER_PAUSE", 5000)
    with Pickling() as executor:
        for place in {"threads": 1}, {"threads": 3}, {"executor": executor}:
            assert np.array_equal(simulate(SIR, **options, **place).counts, expected)
    assert not np.array_equal(simulate(SIR, **options | {"seed": 8}).counts, expected)


def test_a_large_network_gives_one_result_on_any_threads():
    one, three = (simulate(ring(500, 1, np.full(500, 10)), 30, runs=5, seed=1, threads=n) for n in (1, 3))
    assert np.array_equal(one.counts, three.counts)


def test_the_stored_seed_repeats_a_run():
    first = simulate(SIR, 100, runs=5)
    assert np.array_equal(simulate(SIR, 100, runs=5, seed=first.seed).counts, first.counts)


def test_initial_counts_by_run_or_at_random(follows):
    assert simulate(SIR, 1, runs=3, initial={"I": [0, 5, 9]})["I"][:, 0].tolist() == [0, 5, 9]
    assert simulate(SIR, 1, runs=2, initial=[[1, 2, 3], [4, 5, 6]]).counts[:, 0].tolist() == [
        [1, 2, 3],
        [4, 5, 6],
    ]
    drawn = simulate(SIR.replace(initial={"I": "poisson(2.5)"}), times=[0], runs=5000, seed=1)["I"][:, 0]
    assert follows(drawn, stats.poisson.pmf(range(20), 2.5))


def test_moments_in_parts_are_those_of_all_runs(monkeypatch):
    whole = simulate(SIR, 250, runs=500, seed=1, record=["I", "S + R"]).moments
    np.testing.assert_allclose(moments(SIR, 250, runs=500, seed=1, record=["I", "S + R"]).sd, whole.sd)
    monkeypatch.setattr(ensembles, "VALUES_PER_PART", 50)
    result = moments(Model("0 -> X @ 9"), 1, steps=1, runs=5000, seed=1)
    assert (result.mean[-1, 0], result.sd[-1, 0]) == pytest.approx((9, 3), rel=0.03)


@pytest.mark.parametrize("mean", [0.5, 15, 400])
def test_leaps_draw_poisson_counts(mean, follows):
    counts = simulate(
        Model([f"0 -> X @ {mean}", "0 -> Y @ 99"]), times=[1], runs=50_000, seed=1, method="leap"
    )
    assert follows(counts["X"][:, 0], stats.poisson.pmf(range(600), mean))


def test_leaps_handle_billions_and_never_go_negative():
    model = Model(["A -> B @ 1", "2 B -> C @ 1e-3"], {"A": 10**10})
    result = simulate(model, 40, steps=40, runs=20, seed=1, method="leap")
    assert result["A"][:, 1].mean() == pytest.approx(1e10 / np.e, rel=0.01)
    assert result.counts.min() == 0
    assert (result.counts @ [1, 1, 2] == 1e10).all()


def test_leaps_keep_the_variance_at_a_steady_state():
    model = Model(["0 -> X @ 1e6", "X -> 0 @ 1"], {"X": 10**6})
    assert simulate(model, times=[5], runs=3000, seed=1, method="leap")["X"].std() == pytest.approx(
        1000, rel=0.05
    )


def test_leaps_stop_at_schedules_and_events():
    model = Model(
        ["0 -> X @ k", "at 2: X = 0", "when X > 5e6: stop = 1"],
        parameters={"k": Schedule([0, 3], [1e6, 3e6]), "stop": 0},
    )
    result = simulate(model, times=[2, 4, 5], seed=1, method="leap")
    assert result["X"][0] == pytest.approx([0, 4e6, 7e6], rel=0.01)
    assert result["stop"].tolist() == [[0, 0, 1]]


@pytest.mark.parametrize("options", [{}, {"runs": 64, "max_count": 1e5, "threads": 2}, {"method": "leap"}])
def test_an_explosion_stops_with_a_message(options):
    with pytest.raises(ExplosionError, match="explodes: X reached"):
        simulate(Model("X -> 2 X @ 1", {"X": 1}), 100, seed=1, **options)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_long_run(threads, request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    model = Model("A <-> B @ 1e6, 1e6", {"A": 1000})
    simulate(model, 1e-9, runs=64)
    running = threading.active_count()
    (timer := threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))).start()
    with pytest.raises(KeyboardInterrupt):
        simulate(model, 1, runs=64, threads=threads)
    timer.join()
    assert threading.active_count() == running


def test_a_bad_rate_or_endless_events_are_explained(kernel):
    with pytest.raises(InputError, match=r"'grow' is negative or undefined at time .* where X = 3"):
        simulate(Model("grow: 0 -> X @= 2.5 - X"), 100, runs=3, seed=1)
    with pytest.raises(InputError, match="'0 -> Y' is infinite at time 0, where X = 0"):
        simulate(Model(["0 -> Y @= 1 / X", "X -> 0 @ 1"]), 1)
    with pytest.raises(InputError, match="set each other off"):
        simulate(Model(["0 -> X @ 1", "when X == 1: X = 2", "when X == 2: X = 1"]), 100, seed=1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"until": -1}, "later than the start"),
        ({"until": np.nan}, "finite"),
        ({"times": [2, 1]}, "increase"),
        ({"until": 1, "runs": 0}, "runs must be"),
        ({"until": 1, "runs": 10**8}, "Use moments"),
        ({"until": 1, "method": "ode"}, "method must be"),
        ({"until": 1, "initial": {"i": 1}}, "Did you mean 'I'"),
        ({"until": 1, "initial": {"I": -1}}, "not a whole number"),
        ({"until": 1, "record": ["Q"]}, "not a species"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(InputError, match=cause):
        simulate(SIR, **options)


@pytest.mark.parametrize("weight", ["", "0.5 * 2 * "])
def test_a_shared_output_gives_the_law_of_one_population(kernel, follows, weight):
    """Each of 20 patches gains at 2 / (1 + T / 10) and loses each individual at 1, so T is one chain."""
    lines = [f"0 -> X{i} @= 2 / (1 + T / 10)\nX{i} -> 0 @ 1" for i in range(20)]
    model = Model("\n".join([*lines, "output T = " + " + ".join(f"{weight}X{i}" for i in range(20))]))
    assert list(model.structure.shared_readers) == ["T"]
    x = np.arange(60.0)
    rates = np.diag(40 / (1 + x[:-1] / 10), 1) + np.diag(x[1:], -1)
    exact = expm(1.5 * (rates - np.diag(rates.sum(axis=1))))[0]
    assert follows(simulate(model, times=[1.5], runs=8000, seed=1)["T"][:, 0], exact)


def test_an_event_changes_no_rate_through_a_shared_output(shared):
    model = read_model(shared / "cases/kinetics/shared-output-cubic/meta300.txt")
    assert len(model.network.readers) == len(model.reactions)
    assert len(model.network.code) < 10 * len(model.reactions)


def test_runs_leave_the_lanes_to_leap_only_if_they_grow():
    model = Model(["X -> 2 X @ 2", "X -> 0 @ 1"], {"X": 1})
    one, two = (simulate(model, times=[20], runs=400, seed=1, method="leap", threads=n)["X"] for n in (1, 2))
    assert np.array_equal(one, two)
    assert (one == 0).mean() == pytest.approx(0.5, abs=0.08)
    assert one.mean() == pytest.approx(np.exp(20), rel=0.35)
