"""SynthTown as the paper's token network: from a jam to an even spread, by changing token rates alone."""

from kineplan.traffic.builtin import synthtown
from kineplan.traffic.simulation import Simulation
from kineplan.traffic.tokens import token_network

network = token_network(synthtown())
policy = network.optimize(epochs=20, seed=1)
before, after = network.outcome(), network.outcome(policy.model)
for label, outcome in ("before", before), ("after", after):
    print(f"{label}: {outcome.trip_to_work_min:.1f} minutes to work, {outcome.on_time_ratio:.3f} on time")
    print("  share of each route:", outcome.route_shares[0].round(3))

day = Simulation(network.scenario, network.plans(policy.model)).finish()
print(
    f"In the queue simulator: {day.trip_seconds[::2].mean() / 60:.1f} minutes, score {day.score.mean():.2f}"
)
