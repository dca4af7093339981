"""Track an epidemic from the share of cases that is reported, then plan a costly intervention from there."""

from pathlib import Path

import numpy as np

from kineplan.kinetics import Binomial, Control, ParticleFilter, optimize, read_model, simulate

model = read_model(Path(__file__).with_name("sir.txt"))

# Ten days of an outbreak, of whose infected people one in five is seen each day.
days = np.arange(1, 11)
truth = simulate(model, times=days, seed=1)["I"][0]
reported = np.random.default_rng(1).binomial(truth.astype(int), 0.2)

tracker = ParticleFilter(model, Binomial("I", share=0.2), seed=2)
estimate = tracker.run(days, reported)
print(f"Day 10: {truth[-1]:.0f} are infected, and the estimate is {estimate.mean[-1, 1]:.0f}.")

# A day of illness costs 1, and one beyond the hospitals' 100 beds costs 5 more. Distancing is set weekly.
policy = optimize(
    model,
    Control("distancing", 0, 0.9, every=7),
    cost="I + 5 * max(0, I - 100) + 300 * distancing^2",
    until=150,
    initial=tracker,
    seed=3,
)
print(f"Expected cost: {-policy.rewards[0]:.0f} with no intervention, {-policy.reward:.0f} with this one.")
print("Distancing by week:", policy.parameters["distancing"].values.round(2))
