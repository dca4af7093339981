from itertools import product

import numpy as np
import pytest
from scipy import stats

from kineplan import InputError
from kineplan.kinetics import Model, Schedule, Trajectory, trajectories

MODEL = Model(["in: 0 -> X @ k", "out: X -> 0 @ 0.5"], {"X": 1}, {"k": 2})


def test_every_event_is_recorded_across_pauses_and_threads():
    one, two = (trajectories(Model("0 -> X @ 1e5"), 3, runs=3, seed=1, threads=n) for n in (1, 2))
    for path, twin in zip(one, two, strict=True):
        assert np.array_equal(path.times, twin.times)
        assert path["X"][-1] == len(path.times) - 2 == pytest.approx(3e5, abs=2500)
        assert stats.kstest(np.diff(path.times[:-1]), "expon", (0, 1e-5)).pvalue > 1e-3


def test_counts_follow_events_and_triggers():
    model = Model(["0 -> X @ 5", "when X == 3: X = 0", "at 2: X = 10"])
    (path,) = trajectories(model, 3, seed=1)
    early = path["X"][path.times < 2]
    assert np.array_equal(early, np.arange(len(early)) % 3)
    assert path.table().loc[2.0].tolist() == ["", 10]


def test_the_density_of_a_path_by_hand():
    path = Trajectory.from_events(MODEL, [0.5, 2], ["in", "out"], until=3)
    assert path.log_probability() == pytest.approx(np.log(2 * 1) - (2.5 * 0.5 + 3 * 1.5 + 2.5 * 1))
    scheduled = path.log_probability(parameters={"k": Schedule([0, 1], [4, 0])})
    assert scheduled == pytest.approx(np.log(4 * 1) - (4.5 * 0.5 + 5 * 0.5 + 1 * 1 + 0.5 * 1))
    assert Trajectory.from_events(MODEL, [1, 2], [1, 1], until=3).log_probability() == -np.inf
    assert path.log_probability(tau=1e-6) - 2 * np.log(1e-6) == pytest.approx(
        path.log_probability(), abs=1e-4
    )


def test_equation_2_sums_to_one_over_all_paths():
    total = 0
    for events in map(np.array, product([-1, 0, 1], repeat=4)):
        times = 0.1 * np.arange(1, 5)[events >= 0]
        total += np.exp(
            Trajectory.from_events(MODEL, times, events[events >= 0], 0.4).log_probability(tau=0.1)
        )
    assert total == pytest.approx(1)
    with pytest.raises(InputError, match="below 1/h0"):
        Trajectory.from_events(MODEL, [], [], 1).log_probability(tau=0.5)


def test_likelihood_ratios_of_simulated_paths_average_to_one():
    paths = trajectories(MODEL, 2, runs=1000, seed=1)
    ratios = np.exp([path.log_probability(parameters={"k": 2.3}) - path.log_probability() for path in paths])
    assert ratios.mean() == pytest.approx(1, abs=4 * stats.sem(ratios))
