"""Equilibria, regret and tolls: python benchmarks/equilibrium.py [berlin]"""

import sys

from commands import MATSIM, header, row

from kineplan import traffic
from kineplan.traffic.builtin import bottleneck


def vickrey():
    found = "200 iterations", "1,000 iterations", "Regret", "Optimum: theory", "Under the tolls"
    header("Cars; capacity; early; late", "Equilibrium: theory", *found)
    for case in (3000, 1000, 3, 12), (4000, 2000, 3.66, 14.3), (1000, 1000, 3, 12), (2000, 1000, 2, 6):
        cars, capacity, early, late = case
        cost = early * late / (early + late) * cars / capacity
        city = bottleneck(*case)
        result = traffic.design_tolls(city, threads=1)
        days = result.equilibrium, traffic.run(city, iterations=1000, threads=1).after
        costs = (f"{-day.mean_score:.2f} ({-day.mean_score / cost - 1:+.0%})" for day in days)
        others = traffic.regret(days[0]).mean, cost / 2, -result.tolled.score_tolls_returned
        row("; ".join(map(str, case)), f"{cost:.2f}", *costs, *(f"{each:.2f}" for each in others))


def berlin():
    result = traffic.design_tolls(MATSIM / "berlin", strategies="standard", threads=1)
    header("Berlin", "Expected score", "Punctual score", "Mean trip", "Regret")
    for name in result.expected:
        day = getattr(result, name)
        scores = (
            f"{each:.2f}" for each in (result.expected[name], day.score_tolls_returned, day.mean_trip_min)
        )
        row(name, *scores, "{:.2f} ± {:.2f}".format(*traffic.regret(day, sample=200)))
    print(f"\n{result.verdict} The mean toll is {result.tolled.tolls_paid.mean():.2f}.")


if __name__ == "__main__":
    berlin() if sys.argv[1:] else vickrey()
