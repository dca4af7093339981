"""Fits and posteriors, against closed forms and against the forward algorithm."""

import numpy as np
import pytest
from scipy import signal, stats
from scipy.linalg import expm
from scipy.optimize import minimize

from kineplan import InputError
from kineplan.kinetics import (
    Binomial,
    Control,
    Gaussian,
    History,
    ImpossibleObservationError,
    Model,
    NegativeBinomial,
    ParticleFilter,
    Poisson,
    fit,
    read_model,
    read_observations,
    sample_posterior,
    simulate,
)
from kineplan.kinetics.inference import diagnostics

CHAIN = Model(["0 -> X @ birth", "X -> 0 @ death"], {"X": 3}, {"birth": 4, "death": 0.8})
X = np.arange(40)


def exact_log_likelihood(seen, birth, death=0.8, share=0.8):
    """Of binomial observations of the chain, one every half unit of time."""
    rates = np.diag(np.full(39, birth), 1) + np.diag(death * X[1:], -1)
    move = expm((rates - np.diag(rates.sum(axis=1))) / 2)
    belief, total = 1.0 * (X == 3), 0
    for evidence in stats.binom.pmf(seen[:, None], X, share):
        belief = belief @ move * evidence
        total += np.log(belief.sum())
        belief /= belief.sum()
    return total, belief


def observed(count):
    times = np.arange(1, count + 1) / 2
    return times, np.random.default_rng(1).binomial(
        simulate(CHAIN, times=times, seed=1)["X"][0].astype(int), 0.8
    )


def test_a_fit_finds_the_exact_maximum_from_afar():
    times, seen = observed(60)

    def loss(rates):
        return -exact_log_likelihood(seen, *np.exp(rates))[0]

    best, start = minimize(loss, [1, 0]), CHAIN.replace(parameters={"birth": 15, "death": 0.1})
    result = fit(start, ["birth", "death"], History(Binomial("X", 0.8), times, seen), starts=2, seed=1)
    assert loss(np.log([*result.parameters.values()])) - best.fun < 0.2
    assert result.log_likelihood == pytest.approx(-best.fun, abs=1)
    assert result.agree
    assert len(result.parameter_history) == len(result.log_likelihoods) == 71


def test_a_schedule_within_bounds():
    history = History(Binomial("X", 1), [1, 2, 3, 4], [2, 6, 7, 8])
    model, control = Model("0 -> X @ k / 2", parameters={"k": 3}), Control("k", 2.5, 99, every=2)
    assert fit(model, control, history, seed=1).parameters["k"].values == pytest.approx([6, 2.5], rel=0.1)


def test_the_rates_of_a_model_from_arrays():
    model = Model.from_arrays(np.zeros((2, 2)), np.eye(2), [30, 30], [0, 0])
    history = History(Poisson(["x0", "x1"]), [1, 2], [[20, 70], [20, 90]], reset=model.species)
    assert fit(model, "rates", history, seed=1).model.parameters["rates"] == pytest.approx([20, 80], rel=0.05)


@pytest.mark.parametrize(
    ("lines", "name", "best"),
    [
        (["species X = 500", "X -> X @ 0"], "X", 1000),
        (["species X = 2 * N", "parameter N = 300", "X -> X @ 0"], "N", 500),
        (["species X = 0", "parameter n = 600, m = 2 * n", "X -> X @ 0", "at 0.5: X = m"], "n", 500),
        (["parameter T = 0.03", "0 -> X @ if(time < T, 2e4, 0)"], "T", 0.05),
        (["parameter K = 700", "0 -> X @= 50 * max(0, K - X)"], "K", 1000),
        (["parameter k = 3e4", "0 -> X @ k", "at 0.05: k = 0"], "k", 2e4),
    ],
)
def test_an_unknown_may_stand_anywhere(lines, name, best):
    history = History(Gaussian("X", 30), [1, 2], [990, 1010])
    result = fit(Model(lines), name, history, starts=1, particles=128, epochs=30, seed=1)
    assert result.parameters[name] == pytest.approx(best, rel=0.02)
    assert simulate(result.model, times=[1], runs=99, seed=1)["X"].mean() == pytest.approx(1000, rel=0.02)


def test_the_parameters_of_an_observation_and_their_profile():
    seen = np.random.default_rng(1).normal(7, 2, 20)
    model = Model("X -> X @ 0", {"X": 1}).with_parameters(mean=-3, sd=1)
    history = History(Gaussian({"y": "X * mean"}, "sd"), range(1, 21), seen)
    result = fit(model, [Control("mean", -np.inf), "sd"], history, particles=200, seed=1)
    assert result.estimates == pytest.approx([seen.mean(), seen.std()], rel=0.02)
    reach = seen.std() * np.sqrt(np.expm1(stats.chi2.ppf(0.9, 1) / 20))
    profile = result.profile("mean")
    assert [profile.low, profile.high] == pytest.approx(seen.mean() + np.array([-reach, reach]), abs=0.03)


def test_a_profile_without_an_end_reaches_the_bound():
    history = History(NegativeBinomial("X", 1, "k"), range(1, 9), [5, 4, 5, 6, 5, 5, 4, 6])
    result = fit(Model("X -> X @ 0", {"X": 5}).with_parameters(k=10), "k", history, particles=64, seed=1)
    assert result.profile("k").high == np.inf


def test_starts_that_disagree_are_reported(caplog):
    model = Model("X -> X @ 0", {"X": 1}).with_parameters(a=1)
    history = History(Gaussian({"y": "X * if(a < 1, a, 0)"}, 0.01), [1], [0.5])
    result = fit(model, "a", history, starts=[{"a": 0.9}, {"a": 1e30}], particles=64, seed=1)
    assert result.parameters["a"] == pytest.approx(0.5, abs=0.01)
    assert not result.agree
    assert "only 1 of 2 starts" in caplog.text


def test_consett_does_not_stop_short(shared):
    model = read_model(shared / "cases/kinetics/seir/seir.txt")
    times, seen = read_observations(shared / "data/epidemics/consett-measles-1948.csv", ["cases"])
    history = History(NegativeBinomial({"cases": "H"}, 0.2155, 5), times[:42], seen[:42], reset=["H"])
    found = fit(model, ["Beta", "mu_EI"], history, starts=[{"Beta": 60, "mu_EI": 0.5}], seed=1)
    tracker = ParticleFilter(found.model, history.observations, 5000, reset=["H"], seed=1)
    assert tracker.run(history.times, history.values).log_likelihood > -104.2
    assert found.parameters == pytest.approx({"Beta": 38, "mu_EI": 1.25}, rel=0.2)


@pytest.fixture(scope="module")
def posterior_and_grid():
    times, seen = observed(8)
    priors = {"birth": stats.gamma(3, scale=2), "share": stats.beta(4, 2)}
    births, shares = np.arange(0.25, 25, 0.5), np.arange(0.0125, 1, 0.025)
    cells = [[exact_log_likelihood(seen, b, share=s) for s in shares] for b in births]
    weights = np.exp([[total for total, _ in row] for row in cells])
    weights *= np.outer(priors["birth"].pdf(births), priors["share"].pdf(shares))
    weights /= weights.sum()
    counts = np.array([[belief @ X for _, belief in row] for row in cells])
    following = (counts * np.exp(-0.4) + births[:, None] / 0.8 * (1 - np.exp(-0.4))) * shares
    grid = {"birth": (births, weights.sum(axis=1)), "share": (shares, weights.sum(axis=0))}
    history = History(Binomial("X", "share"), times, seen)
    return (
        sample_posterior(CHAIN, priors, history, chains=16, warmup=200, seed=1),
        grid,
        (weights * following).sum(),
    )


def test_the_posterior_matches_the_grid(posterior_and_grid):
    posterior, grid, _ = posterior_and_grid
    assert posterior.mixed
    for name, (centres, masses) in grid.items():
        edges = centres + (centres[1] - centres[0]) / 2
        assert abs((posterior[name].reshape(-1, 1) < edges).mean(axis=0) - masses.cumsum()).max() < 0.03


def test_its_forecast_has_the_uncertainty_of_the_parameters(posterior_and_grid):
    posterior, _, mean = posterior_and_grid
    ahead = posterior.forecast(5, runs=16_000)
    assert ahead.times.tolist() == [4.5, 5]
    assert ahead["X"][:, 0].mean() == pytest.approx(mean, abs=0.08)
    assert ahead.hidden["birth"].std() == pytest.approx(posterior["birth"].std(), rel=0.01)


def test_diagnostics_of_autoregressive_chains():
    draws = signal.lfilter([1], [1, -0.8], np.random.default_rng(1).normal(size=(4, 20_000)))
    assert diagnostics.bulk_size(draws) == pytest.approx(draws.size * 0.2 / 1.8, rel=0.1)
    assert diagnostics.r_hat(draws) < 1.002
    assert diagnostics.r_hat(draws + np.array([[0], [0], [0], [2]])) > 1.1
    assert diagnostics.r_hat(draws * np.array([[1], [1], [1], [4]])) > 1.1


def test_threads_change_no_fit():
    history = History(Binomial("X", 0.8), *observed(4))
    one, two = (
        fit(CHAIN, "birth", history, particles=20_000, epochs=3, starts=1, seed=1, threads=n) for n in (1, 2)
    )
    assert np.array_equal(one.log_likelihoods, two.log_likelihoods)


SEEN = History(Binomial("X", 0.8), [1], [4])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fit(CHAIN, "Birth", SEEN), "Did you mean 'birth'"),
        (lambda: fit(CHAIN.with_parameters(idle=1), "idle", SEEN), "Neither the model nor the observations"),
        (lambda: fit(CHAIN, "X", SEEN, initial={"X": 2}), "cannot be given as initial too"),
        (lambda: fit(CHAIN, Control("birth", 1, 5), SEEN, starts=[{"birth": 9}]), "not within the bounds"),
        (lambda: fit(CHAIN, "birth", History(Poisson("X"), [0], [1])), "an observation after the start"),
        (lambda: sample_posterior(CHAIN, {"birth": stats.poisson(3)}, SEEN), "continuous distribution"),
        (lambda: sample_posterior(CHAIN, {"Birth": stats.expon()}, SEEN), "Did you mean 'birth'"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_data_that_nothing_explains_give_no_fit():
    with pytest.raises(ImpossibleObservationError, match="No search found"):
        fit(Model("X -> 0 @ k", {"X": 3}, {"k": 1}), "k", SEEN, particles=32, epochs=2, seed=1)


def test_a_prior_is_cut_off_where_a_rate_would_be_negative():
    history = History(Poisson("X", background=1), [1], [0])
    model = Model("0 -> X @ k", parameters={"k": 1})
    draws = sample_posterior(model, {"k": stats.norm()}, history, chains=16, draws=200, warmup=60, seed=1)[
        "k"
    ]
    slope = 1 - np.exp(-1)  # The likelihood is exp(-1 - slope·k).
    assert draws.mean() == pytest.approx(stats.truncnorm.mean(slope, np.inf, loc=-slope), abs=0.05)
