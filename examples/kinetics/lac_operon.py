"""A cell that maximises its growth expresses the lac proteins when there is lactose, and not otherwise."""

from pathlib import Path

from kineplan.kinetics import Control, optimize, read_model

model = read_model(Path(__file__).with_name("lac_operon.txt"))
controls = [Control("expression", 0.001, 5), Control("inhibition", 0.001, 5)]

enzyme = {}
for label, supply in ("with lactose", 20), ("without", 0):
    policy = optimize(
        model.replace(parameters={"supply": supply}),
        controls,
        reward="energy",
        cost="0.02 * (X + Y + Z) + 0.2 * inhibition",
        until=120,
        runs=256,
        seed=1,
    )
    enzyme[label] = policy.after.mean[:, model.species.index("Z")].mean()
    print(f"{label}: expression {policy.parameters['expression']:.3f}, {enzyme[label]:.1f} of the enzyme Z")
