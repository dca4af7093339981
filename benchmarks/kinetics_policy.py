"""Policy search against optima from the master equation, and the token SynthTown: docs/kinetics-control.md.

Run `python benchmarks/kinetics_policy.py`. The tests use the same problems.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import expm
from scipy.optimize import minimize
from scipy.sparse.linalg import spsolve

from kineplan.kinetics import Control, Model, Schedule, optimize

SEEDS = 5


class Problem(NamedTuple):
    name: str
    model: Model
    control: Control
    goal: dict
    value: Callable  # The exact expected reward, given the control's values.

    def gains(self, **options):
        """The share of the possible gain that each epoch's rates reach."""
        policy = optimize(self.model, self.control, **self.goal | options)
        tried = [values[self.control.name] for values in policy.parameter_history]
        tried = [np.atleast_1d(one.values if isinstance(one, Schedule) else one) for one in tried]
        bounds = [np.log([max(self.control.low, 1e-6), self.control.high])] * len(tried[0])
        starts = np.log(tried[0]), np.mean(bounds, axis=1), np.log(tried[-1])
        best = -min(minimize(lambda x: -self.value(np.exp(x)), x, bounds=bounds).fun for x in starts)
        values = np.array([self.value(one) for one in tried])
        return (values - values[0]) / (best - values[0])


def generator(size, moves):
    """The rate matrix with these (from, to, rate) entries."""
    source, target, rate = np.transpose([move for move in moves if move[2] > 0])
    rates = sparse.csr_array((rate, (source.astype(int), target.astype(int))), (size, size))
    return rates - sparse.diags_array(rates.sum(axis=1))


def finite(spans, start):
    """The expected reward over (rate matrix, reward by state, length) spans."""
    value = np.append(np.zeros(len(spans[0][1])), 1)
    for rates, reward, length in reversed(spans):
        value = expm(length * np.block([[rates.toarray(), reward[:, None]], [0 * value]])) @ value
    return value[start]


def discounted(rates, reward, discount, start):
    return spsolve((-np.log(discount) * sparse.eye_array(len(reward)) - rates).tocsc(), reward)[start]


def workers(n, pieces=1):
    """Independent agents are recruited at a costly rate, and earn until they retire."""

    def value(k):
        moves = [generator(3, [(0, 1, rate), (1, 2, 1), (0, 2, 0.2)]) for rate in k]
        rewards = [np.array([0, 1, 0]) - 0.05 * rate for rate in k]
        return n * finite([(*span, 3 / len(k)) for span in zip(moves, rewards, strict=True)], 0)

    model = Model(["A -> B @ k", "B -> 0 @ 1", "A -> 0 @ 0.2"], {"A": n}, {"k": 0.02})
    control = Control("k", 0.001, 100, every=3 / pieces if pieces > 1 else None)
    name = f"Independent agents, N = {n:,}" + f", {pieces} rates by time" * (pieces > 1)
    return Problem(name, model, control, {"reward": "B", "cost": f"{0.05 * n} * k", "until": 3}, value)


def epidemic(n):
    """Agents infect each other and recover. Treatment costs the square of its rate. Discounted."""

    def value(k):
        ill = np.arange(n + 1)
        moves = [(i, i + 1, 2 * i * (n - i) / n) for i in ill] + [(i, i - 1, (0.3 + k[0]) * i) for i in ill]
        return discounted(generator(n + 1, moves), -ill - 0.15 * n * k[0] ** 2, 0.6, n // 5)

    lines = [f"S + I -> 2 I @ 2 / {n}", "I -> S @ 0.3", "I -> S @ k"]
    model = Model(lines, {"S": n - n // 5, "I": n // 5}, {"k": 0.02})
    goal = {"cost": f"I + {0.15 * n} * k^2", "discount": 0.6}
    return Problem(f"Interacting agents (SIS), N = {n:,}", model, Control("k", 0.001, 100), goal, value)


def gene():
    """One gene copy, which its own protein switches off. Any protein earns 1, and each costs 0.15."""
    most = 60

    def value(k):
        moves = []
        for p, on in product(range(most), (0, 1)):
            here = 2 * p + on
            moves += [(here, here + 1 - 2 * on, 0.3 * p if on else 0.5), (here, here - 2, p)]
            moves += [(here, here + 2, k[0] * on * (p + 1 < most))]
        protein = np.arange(2 * most) // 2
        return finite([(generator(2 * most, moves), np.minimum(protein, 1) - 0.15 * protein, 6)], 1)

    lines = ["on -> on + P @ k", "P -> 0 @ 1", "on + P -> off + P @ 0.3", "off -> on @ 0.5"]
    goal = {"reward": "min(P, 1) - 0.15 * P", "until": 6}
    return Problem(
        "One self-repressing gene", Model(lines, {"on": 1}, {"k": 0.05}), Control("k", 0.001, 30), goal, value
    )


def lone_molecules():
    """A reward for exactly two molecules: nothing like the linear value that messages assume."""

    def value(k):
        moves = [(x, x + 1, k[0]) for x in range(59)] + [(x, x - 1, x) for x in range(60)]
        return finite([(generator(60, moves), 1.0 * (np.arange(60) == 2), 5)], 0)

    model = Model(["0 -> X @ k", "X -> 0 @ 1"], parameters={"k": 0.1})
    return Problem(
        "A reward for exactly 2 molecules",
        model,
        Control("k", 0.001, 20),
        {"reward": "X == 2", "until": 5},
        value,
    )


def problems():
    return [
        *map(workers, (1, 10, 1000)),
        workers(1000, 6),
        *map(epidemic, (10, 1000)),
        gene(),
        lone_molecules(),
    ]


def main():
    print(
        "| Problem | Gain at epoch 20, worst seed | Epochs until it stays at 99%, worst seed |\n|---|---|---|"
    )
    for problem in problems():
        gains = np.array([problem.gains(seed=seed) for seed in range(SEEDS)]).min(axis=0)
        print(f"| {problem.name} | {gains[-1]:.2%} | {np.flatnonzero(gains < 0.99)[-1] + 1} |", flush=True)

    from kineplan.traffic.builtin import synthtown
    from kineplan.traffic.simulation.simulator import Simulation
    from kineplan.traffic.tokens import token_network

    network = token_network(synthtown())
    default, printed = (network.optimize(seed=1, update=update) for update in ("messages", "paper"))
    print(
        "\n| Token rates | Reward per vehicle | Trip to work, minutes | On time | Route shares |",
        end="",
    )
    print(" Queue simulator: trip, on time |\n|---|---|---|---|---|---|")
    rows = ("Start", default, 0), ("Equation 18, epoch 20", printed, 20), ("Default, epoch 5", default, 5)
    for label, policy, epoch in (*rows, ("Default, epoch 20", default, 20)):
        model = network.model.replace(parameters=policy.parameter_history[epoch])
        minutes, on_time, (shares, _) = network.outcome(model, runs=128)
        day = Simulation(network.scenario, network.plans(model)).finish()
        queued = f"{day.trip_seconds[::2].mean() / 60:.1f}, {(day.arrival[1::3] <= 9 * 3600).mean():.3f}"
        cells = f"{policy.rewards[epoch] / 2000:.1f} | {minutes:.1f} | {on_time:.3f}"
        print(f"| {label} | {cells} | {shares.min():.1%}, {shares.max():.1%} | {queued} |", flush=True)


if __name__ == "__main__":
    main()
