import numpy as np
import pytest
from scipy import stats
from scipy.linalg import expm

from kineplan import InputError
from kineplan.kinetics import (
    Binomial,
    Cloud,
    ExplosionError,
    Gaussian,
    ImpossibleObservationError,
    Model,
    NegativeBinomial,
    Observation,
    ParticleFilter,
    Poisson,
    read_observations,
    simulate,
)

CHAIN = Model(["0 -> X @ birth", "X -> 0 @ death"], {"X": 3}, {"birth": 4, "death": 0.8})
X, TIMES, SEEN = np.arange(50), np.arange(7) / 2, np.array([1, 2, 4, np.nan, 5, 1, 0])
NOISES = {
    "binomial": (Binomial("X", 0.5), lambda y: stats.binom.pmf(y, X, 0.5)),
    "poisson": (Poisson("X", 0.6, background=0.1), lambda y: stats.poisson.pmf(y, 0.6 * X + 0.1)),
    "gaussian": (Gaussian({"half": "X / 2"}, 1.2), lambda y: stats.norm.pdf(y, X / 2, 1.2)),
    "own": (
        Observation("X", lambda x, y, b: stats.laplace.logpdf(y, x, b), 2),
        lambda y: stats.laplace.pdf(y, X, 2),
    ),
}


def forward_backward(density, seen=SEEN, birth=4, death=0.8):
    """The exact log-likelihood, and the filtered and smoothed marginals."""
    rates = np.diag(np.full(49, birth), 1) + np.diag(death * X[1:], -1)
    move = expm((rates - np.diag(rates.sum(axis=1))) / 2)
    evidence = [np.ones(50) if np.isnan(y) else density(y) for y in seen]
    filtered, belief, total, backward = [], 1.0 * (X == 3), 0, [np.ones(50)]
    for each in evidence:
        total += np.log(belief @ each)
        filtered.append(belief * each / (belief @ each))
        belief = filtered[-1] @ move
    for each in evidence[:0:-1]:
        backward.insert(0, move @ (each * backward[0]) / (each @ backward[0]))
    smoothed = np.array(filtered) * backward
    return total, np.array(filtered), smoothed / smoothed.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("noise", "resampling"), [*((n, "systematic") for n in NOISES), ("binomial", "multinomial")]
)
def test_marginals_and_likelihood_match_forward_backward(noise, resampling):
    observation, density = NOISES[noise]
    total, filtered, smoothed = forward_backward(density)
    tracker = ParticleFilter(CHAIN, observation, 100_000, seed=1, keep_paths=True, resampling=resampling)
    for time, seen, exact in zip(TIMES, SEEN, filtered, strict=True):
        tracker.step(time, seen)
        estimate = np.bincount(tracker.cloud.states[:, 0].astype(int), tracker.cloud.weights[:, 0], 50)
        assert abs(estimate - exact).max() < 0.015
    assert tracker.log_likelihood == pytest.approx(total, abs=0.04)
    traced = [
        np.bincount(column, minlength=50) / len(column) for column in tracker.paths()["X"].T.astype(int)
    ]
    assert abs(traced - smoothed).max() < 0.015
    ahead = tracker.forecast([4])["X"].mean()
    assert ahead == pytest.approx(5 + (filtered[-1] @ X - 5) * np.exp(-0.8), abs=0.04)


def test_the_summary_of_a_run():
    _, filtered, _ = forward_backward(NOISES["binomial"][1])
    result = ParticleFilter(CHAIN, Binomial("X", 0.5), 100_000, seed=1).run(TIMES, SEEN)
    assert result.mean[:, 0] == pytest.approx(filtered @ X, abs=0.04)
    assert result.sd[:, 0] ** 2 == pytest.approx(filtered @ X**2 - (filtered @ X) ** 2, abs=0.1)
    assert abs(result.high[:, 0] - (filtered.cumsum(axis=1) < 0.95).sum(axis=1)).sum() <= 1
    assert result.log_likelihoods[3] == pytest.approx(0, abs=1e-9)
    assert result.effective_size[0] == pytest.approx(100_000)


def test_lvnoise10(shared):
    lines = ["prey -> 2 prey @ 1", "prey + predator -> 2 predator @ 0.005", "predator -> 0 @ 0.6"]
    model = Model(lines, {"prey": "poisson(50)", "predator": "poisson(100)"})
    data = read_observations(shared / "data/lotka-volterra/LVnoise10.csv", model.species)
    runs = [ParticleFilter(model, Gaussian(model.species, 10), seed=seed).run(*data) for seed in range(20)]
    assert np.mean([run.log_likelihood for run in runs]) == pytest.approx(-144.1, abs=0.25)


def test_trace_back_takes_bounded_memory():
    tracker = ParticleFilter(CHAIN, Gaussian("X", 1), 200, seed=1, keep_paths=True)
    truth = simulate(CHAIN, 1500, steps=1500, seed=2)["X"][0]
    tracker.run(range(1501), truth)
    assert tracker.genealogy.size < 15_000  # Of 300,000.
    assert abs(tracker.paths(5)["X"] - truth).mean() < 1


def test_looking_at_a_filter_does_not_change_it_nor_do_threads():
    one, other = (ParticleFilter(CHAIN, Binomial("X", 0.5), 500, seed=1, threads=n) for n in (1, 2))
    for time, seen in zip(TIMES, SEEN, strict=True):
        assert one.step(time, {"X": seen}) == other.step(time, [seen])
        one.forecast([9]), one.sample(7)


def test_an_impossible_observation_says_when():
    with pytest.raises(ImpossibleObservationError, match=r"at time 0\.5"):
        ParticleFilter(CHAIN, Binomial("X", 0.5), seed=1).run([0, 0.5], [1, 90])
    tracker = ParticleFilter(CHAIN, Binomial("X", 0.5), seed=1, skip_impossible=True)
    result = tracker.run([0, 0.5, 1], [1, 90, 2])
    assert (result.log_likelihood, tracker.impossible) == (-np.inf, [0.5])
    assert np.isfinite(result.mean).all()


def test_an_explosion_over_many_steps_is_noticed():
    with pytest.raises(ExplosionError):
        ParticleFilter(Model("X -> 2 X @ 1", {"X": 100}), Poisson("X"), 1, seed=1).run(
            range(99), [np.nan] * 99
        )


def test_reset_species_count_what_is_new():
    tracker = ParticleFilter(Model("0 -> cases @ 6"), Binomial("cases", 0.5), 50_000, seed=1, reset=["cases"])
    result = tracker.run([1, 2, 3, 4], [2, 5, np.nan, 3])
    assert result.log_likelihood == pytest.approx(stats.poisson.logpmf([2, 5, 3], 3).sum(), abs=0.02)
    assert tracker.forecast([5, 6]).moments.mean[:, 0] == pytest.approx([6, 6], abs=0.05)


class RandomWalks:
    def advance(self, states, start, end, rng):
        return states + rng.normal(0, np.sqrt(end - start), states.shape)


def test_blocks_keep_a_propagator_of_300_dimensions_from_collapsing():
    rng = np.random.default_rng(1)
    seen = rng.normal(size=(10, 300)).cumsum(axis=0) + rng.normal(size=(10, 300))
    seen[rng.random(seen.shape) < 0.2] = np.nan
    mean, variance, total = np.zeros(300), np.zeros(300), 0
    for row in seen:  # Kalman's filter.
        variance += 1
        total += np.nansum(stats.norm.logpdf(row, mean, np.sqrt(variance + 1)))
        gain = variance / (variance + 1) * ~np.isnan(row)
        mean, variance = mean + gain * np.nan_to_num(row - mean), variance * (1 - gain)
    options = {"observations": Gaussian(range(300), 1), "initial": np.zeros((1000, 300)), "seed": 2}
    local = ParticleFilter(RandomWalks(), blocks=np.arange(300) // 2, **options)
    result, collapsed = (f.run(range(1, 11), seen) for f in (local, ParticleFilter(RandomWalks(), **options)))
    assert abs(result.mean[-1] - mean).mean() < 0.1 < 1 < abs(collapsed.mean[-1] - mean).mean()
    assert (result.sd[-1] ** 2).mean() == pytest.approx(variance.mean(), rel=0.05)
    assert result.log_likelihood == pytest.approx(total, rel=0.005)
    assert abs(local.forecast([11]).moments.mean[0] - mean).mean() < 0.1


def test_resampling_by_block_leaves_survivors_in_place():
    cloud = Cloud(np.arange(12.0).reshape(4, 3), blocks=[0, 1, 0])
    marginal = cloud.weigh(np.array([[-np.inf, 0], [0, 0], [-np.inf, 0], [0, 0]]))
    assert marginal == pytest.approx([np.log(0.5), 0])
    assert cloud.effective_size == pytest.approx([2, 4])
    cloud.resample(np.random.default_rng(1))
    assert cloud.states.tolist() == [[3, 1, 5], [3, 4, 5], [9, 7, 11], [9, 10, 11]]


def test_a_likelihood_of_the_whole_state():
    total, *_ = forward_backward(NOISES["binomial"][1])

    def likelihood(states, seen, time):
        return np.zeros(len(states)) if np.isnan(seen) else stats.binom.logpmf(seen, states[:, 0], 0.5)

    result = ParticleFilter(CHAIN, likelihood, 50_000, seed=1).run(TIMES, SEEN)
    assert result.log_likelihood == pytest.approx(total, abs=0.06)


@pytest.mark.parametrize("times", [[5], [4.5, 5], [5, 9], [9], np.linspace(4, 9, 51)[1:]])
def test_a_forecast_counts_each_interval_whatever_its_times(times):
    tracker = ParticleFilter(Model("0 -> new @ 6"), Poisson("new"), 20_000, seed=1, reset=["new"])
    tracker.run([1, 2, 3, 4], [2, 5, np.nan, 3])
    elapsed = 1 - np.round(-np.asarray(times), 9) % 1
    assert tracker.forecast(times).moments.mean[:, 0] == pytest.approx(6 * elapsed, abs=0.08)


def test_a_forecast_follows_months_or_another_interval():
    tracker = ParticleFilter(Model("0 -> new @ 1"), Poisson("new"), 20_000, seed=1, reset=["new"])
    tracker.run([31, 59, 90, 120], [30, 30, 30, 30])
    assert tracker.forecast([151, 181]).moments.mean[:, 0] == pytest.approx([31, 30], abs=0.2)
    assert tracker.forecast([141], interval=7)["new"].mean() == pytest.approx(7, abs=0.1)


def test_forecast_reports_follow_the_observation(follows):
    observation = NegativeBinomial({"cases": "X"}, "rho", 3)
    model = Model("X -> X @ 0", {"X": 20}).with_parameters(rho=0.4)
    tracker = ParticleFilter(model, observation, 20_000, seed=1)
    assert tracker.run([7, 14], [0, 9]).log_likelihood == pytest.approx(
        stats.nbinom.logpmf([0, 9], 3, 3 / 11).sum()
    )
    ahead = tracker.forecast_reports(30)
    assert ahead.times.tolist() == [21, 28]
    assert follows(ahead["cases"][:, 1], stats.nbinom.pmf(range(60), 3, 3 / 11))
    assert ahead.table()["cases-q0.5"].tolist() == [stats.nbinom.median(3, 3 / 11)] * 2


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ParticleFilter(Model(["control species T = 1", "T -> 0 @ 1"]), Poisson("T")), "hidden"),
        (lambda: ParticleFilter(CHAIN, Poisson("x")), "Did you mean 'X'"),
        (lambda: ParticleFilter(CHAIN, Poisson("X")).step(1, 2.5), "X is 2.5, not a count"),
        (lambda: ParticleFilter(CHAIN, Poisson("X")).step(1, [1, 2]), "1 finite number"),
        (lambda: ParticleFilter(CHAIN, Poisson("X")).step(-1), "cannot step"),
        (lambda: ParticleFilter(CHAIN, Poisson("X")).paths(), "keep_paths"),
        (lambda: ParticleFilter(CHAIN, lambda x, y, t: x[:, 0] * np.nan).step(1, 1), "log-likelihoods"),
        (lambda: ParticleFilter(CHAIN, Poisson("X"), blocks=[0, 1]), "blocks needs"),
        (lambda: Binomial("X", 20), "at most 1"),
        (lambda: Gaussian("X", 0), "must be above 0, not 0"),
        (lambda: Poisson("X", 1, -1), "at least 0"),
        (
            lambda: ParticleFilter(CHAIN, Binomial("X", "birth")).step(1, 1),
            "birth, must be above 0 and at most 1",
        ),
        (lambda: ParticleFilter(CHAIN, Poisson("X", "rho")), "'rho' is not a species or a parameter"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
