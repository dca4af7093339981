"""Fits, posteriors and forecasts: the tables of docs/kinetics-fitting.md.

    python benchmarks/kinetics_fitting.py consett | coverage [EPIDEMICS] | profiles [EPIDEMICS] | grid

The epidemics, and the filter that judges Consett's fits, are simulated here without kineplan.
"""

import logging
import sys
import time
from pathlib import Path

import numba
import numpy as np
from scipy import stats
from scipy.linalg import expm
from scipy.special import logsumexp

from kineplan.kinetics import (
    Binomial,
    Control,
    History,
    Model,
    NegativeBinomial,
    fit,
    read_model,
    read_observations,
    sample_posterior,
)

SHARED = Path(__file__).parents[2] / "shared"


@numba.njit
def one_week(states, contact, onset, recovery, rng):
    """Advance rows of (S, E, I) in place, and return each one's recoveries. An infinite `onset` skips E."""
    recovered = np.zeros(len(states))
    for k in range(len(states)):
        s, e, i = states[k]
        now = 0.0
        while e + i > 0:
            infection = contact * s * i
            illness = onset * e if e else 0.0
            total = infection + illness + recovery * i
            now += rng.standard_exponential() / total
            if now > 1:
                break
            pick = rng.random() * total
            if pick < infection:
                s -= 1
                e += onset < np.inf
                i += onset == np.inf
            elif pick < infection + illness:
                e -= 1
                i += 1
            else:
                i -= 1
                recovered[k] += 1
        states[k] = s, e, i
    return recovered


def independent_log_likelihood(cases, values, rng, particles=10_000, repeats=3):
    totals = np.zeros(repeats)
    for repeat in range(repeats):
        states = np.tile([values["S"], 0.0, 1.0], (particles, 1))
        for seen in cases:
            mean = values["rho"] * one_week(states, values["Beta"] / 38_000, values["mu_EI"], 2.0, rng)
            weights = stats.nbinom.pmf(seen, values["k"], values["k"] / (values["k"] + mean))
            totals[repeat] += np.log(weights.mean())
            states = states[rng.choice(particles, particles, p=weights / weights.sum())]
    return logsumexp(totals) - np.log(repeats)


def consett(starts=5, seed=2027):
    model = read_model(SHARED / "cases/kinetics/seir/seir.txt").with_parameters(rho=0.5, k=10)
    weeks, cases = read_observations(SHARED / "data/epidemics/consett-measles-1948.csv", ["cases"])
    history = History(NegativeBinomial({"cases": "H"}, "rho", "k"), weeks[:42], cases[:42], reset=["H"])
    unknowns = ["Beta", "mu_EI", Control("S", 0, 38_000), Control("rho", 0, 1), "k"]
    ranges = {"Beta": (15, 80), "mu_EI": (0.4, 3), "S": (1500, 6000), "rho": (0.15, 0.8), "k": (1, 20)}
    rng = np.random.default_rng(int(seed))
    points = [
        {name: np.exp(rng.uniform(*np.log(ends))) for name, ends in ranges.items()}
        for _ in range(int(starts))
    ]
    fit(model, unknowns, history, starts=1, epochs=1, threads=1)  # Loads the kernels.
    print(f"| Start: {', '.join(ranges)} | End | Log-likelihood | CPU s |\n|---|---|---|---|")
    for number, point in enumerate(points):
        began = time.process_time()
        found = fit(model, unknowns, history, starts=[point], seed=number, threads=1).parameters
        spent = time.process_time() - began
        height = independent_log_likelihood(cases[:42, 0], found, rng)
        start, end = (
            ", ".join(f"{float(f'{x:.3g}'):g}" for x in values.values()) for values in (point, found)
        )
        print(f"| {start} | {end} | {height:.2f} | {spent:.2f} |", flush=True)


SIR = Model(["S + I -> 2 I @ beta / 500", "I -> H @ gamma"], {"S": 490, "I": 10}, {"beta": 1.2, "gamma": 0.5})
REPORTS = NegativeBinomial({"cases": "H"}, "rho", "k")
PRIORS = {
    "beta": stats.lognorm(0.25, scale=1.2),
    "gamma": stats.lognorm(0.25, scale=0.5),
    "rho": stats.beta(6, 4),
    "k": stats.lognorm(0.5, scale=15),
}


def epidemic(number, weeks):
    """Parameters drawn from the priors, and the weekly reports of an epidemic that has them."""
    rng = np.random.default_rng([7, number])
    truth = {name: prior.rvs(random_state=rng) for name, prior in PRIORS.items()}
    state = np.array([[490.0, 0, 10]])
    recovered = np.array(
        [one_week(state, truth["beta"] / 500, np.inf, truth["gamma"], rng)[0] for _ in range(weeks)]
    )
    return truth, rng.negative_binomial(truth["k"], truth["k"] / (truth["k"] + truth["rho"] * recovered))


def coverage(epidemics=100):
    """Eight weeks are fitted and four forecast. A count on an end of its interval is covered in part."""
    rng = np.random.default_rng(1)
    covered = []
    mixed = 0
    began = time.process_time()
    for number in range(int(epidemics)):
        truth, cases = epidemic(number, 12)
        history = History(REPORTS, range(1, 9), cases[:8], reset=["H"])
        posterior = sample_posterior(
            SIR, PRIORS, history, chains=8, draws=300, warmup=200, seed=number, threads=1
        )
        mixed += posterior.mixed
        row = {name: low <= truth[name] <= high for name in truth for low, high in [posterior.interval(name)]}
        ahead = posterior.forecast(12)["cases"]
        for week, (runs, seen) in enumerate(zip(ahead.T, cases[8:], strict=True), 1):
            rank = (runs < seen).mean() + rng.random() * (runs == seen).mean()
            row[f"{week} week(s) ahead"] = 0.05 <= rank <= 0.95
            low, high = np.quantile(runs, [0.05, 0.95], method="inverted_cdf")
            row[f"{week} week(s) ahead, ends included"] = low <= seen <= high
        covered.append(row)
    for name in covered[0]:
        print(f"| {name} | {np.mean([row[name] for row in covered]):.0%} |")
    print(
        f"{mixed} of {len(covered)} had mixed; {(time.process_time() - began) / len(covered):.1f} CPU s each"
    )


def profiles(epidemics=100):
    """The profile interval of beta, from 16 weeks, with the reporting rate also fitted."""
    covered = []
    for number in range(int(epidemics)):
        truth, cases = epidemic(number, 16)
        model = SIR.with_parameters(gamma=truth["gamma"], k=truth["k"], rho=0.5)
        history = History(REPORTS, range(1, 17), cases, reset=["H"])
        found = fit(
            model, ["beta", "rho"], history, starts=1, particles=128, epochs=20, seed=number, threads=1
        )
        interval = found.profile("beta")
        covered.append(interval.low <= truth["beta"] <= interval.high)
    print(f"| beta, by its profile | {np.mean(covered):.0%} |")


def grid():
    """A birth-death chain, whose likelihood the forward algorithm gives on a grid of both its rates."""
    seen = np.array([2, 4, 3, 6, 5, 3, 4, 7, 4, 5])
    counts = np.arange(45)
    evidence = stats.binom.pmf(seen[:, None], counts, 0.7)
    priors = {"birth": stats.gamma(4, scale=1.2), "death": stats.lognorm(0.5, scale=0.8)}
    axes = {"birth": np.arange(0.1, 20, 0.2), "death": np.arange(0.02, 4, 0.04)}
    weights = np.outer(*(priors[name].pdf(axis) for name, axis in axes.items()))
    for i, j in np.ndindex(weights.shape):
        rates = np.diag(np.full(44, axes["birth"][i]), 1) + np.diag(axes["death"][j] * counts[1:], -1)
        move = expm(rates - np.diag(rates.sum(axis=1)))
        belief = 1.0 * (counts == 3)
        for each in evidence:
            belief = belief @ move * each
        weights[i, j] *= belief.sum()
    weights /= weights.sum()
    model = Model(["0 -> X @ birth", "X -> 0 @ death"], {"X": 3}, {"birth": 1, "death": 1})
    history = History(Binomial("X", 0.7), range(1, 11), seen)
    posterior = sample_posterior(model, priors, history, chains=8, draws=4000, seed=1)
    print("| Rate | Exact mean, sd | Sampled | Largest gap in the distribution function | Effective size |")
    for (name, axis), masses in zip(axes.items(), (weights.sum(axis=1), weights.sum(axis=0)), strict=True):
        draws = posterior[name].ravel()
        mean = masses @ axis
        gap = abs((draws[:, None] < axis + axis[0]).mean(axis=0) - masses.cumsum()).max()
        exact = f"{mean:.3f}, {np.sqrt(masses @ (axis - mean) ** 2):.3f}"
        size = posterior.effective_size[name]
        print(f"| {name} | {exact} | {draws.mean():.3f}, {draws.std():.3f} | {gap:.3f} | {size:,.0f} |")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    {"consett": consett, "coverage": coverage, "profiles": profiles, "grid": grid}[sys.argv[1]](*sys.argv[2:])
