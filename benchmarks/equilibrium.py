"""Equilibria, regret and tolls: python benchmarks/equilibrium.py [PLANS]

PLANS is MATSim's output_plans.xml.gz for Berlin after 200 iterations. Without it, Berlin is left out.
"""

import sys

from commands import MATSIM, header, row

from kineplan import traffic
from kineplan.traffic.builtin import bottleneck

header(
    "Cars; capacity; early; late",
    "Equilibrium: theory",
    "Found",
    "Regret",
    "Optimum: theory",
    "Found",
    "Gap closed",
)
for case in (3000, 1000, 3, 12), (4000, 2000, 3.66, 14.3), (1000, 1000, 3, 12), (2000, 1000, 2, 6):
    cars, capacity, early, late = case
    cost, result = early * late / (early + late) * cars / capacity, traffic.design_tolls(bottleneck(*case))
    found = cost, -result.equilibrium.mean_score, traffic.regret(result.equilibrium).mean
    figures = (f"{figure:.2f}" for figure in (*found, cost / 2, -result.optimum.mean_score))
    row("; ".join(map(str, case)), *figures, f"{result.gap_closed:.0%}")

if len(sys.argv) > 1:
    result = traffic.design_tolls(MATSIM / "berlin")
    days = {
        "MATSim, 200 iterations": traffic.simulate(traffic.load(MATSIM / "berlin", plans=sys.argv[1])),
        "Equilibrium": result.equilibrium,
        "Equilibrium under the tolls": result.tolled,
        "Optimum": result.optimum,
    }
    header("Berlin", "Score, tolls returned", "Mean trip", "Regret")
    for name, day in days.items():
        regret = "{:.2f} ± {:.2f}".format(*traffic.regret(day, sample=500))
        row(name, f"{day.score_tolls_returned:.2f}", f"{day.mean_trip_min:.2f}", regret)
    toll = result.tolled.tolls_paid.mean()
    print(f"\nThe tolls close {result.gap_closed:.0%} of the gap; the mean toll is {toll:.2f}.")
