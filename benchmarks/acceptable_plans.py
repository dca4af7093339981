"""What `plan` asks of people, and what it gives them: python benchmarks/acceptable_plans.py"""

from dataclasses import replace

import numpy as np
from commands import MATSIM, header, row

from kineplan import traffic
from kineplan.traffic.model.parameters import ActivityScoring, Scoring

DAYS = 24


def departures(day):
    return day.departure[day.scenario.population.trips[0]]


def describe(name, before, after):
    shift = np.nanmedian(abs(departures(after) - departures(before))) / 60
    at_night = [f"{np.sum(departures(day) < 5 * 3600):,}" for day in (before, after)]
    trips = [f"{day.mean_trip_min:.2f}" for day in (before, after)]
    row(name, f"{shift:.1f}", " → ".join(at_night), " → ".join(trips))


def without_hours(city):
    kinds = city.scoring[0].activities
    plain = {name: ActivityScoring(each.typical_duration) for name, each in kinds.items()}
    return replace(city, scoring=(Scoring(plain),))


def mean_scores(city, plans):
    return np.mean([traffic.simulate(city, plans, jitter=5, seed=seed).score for seed in range(DAYS)], axis=0)


def times():
    header("Scenario", "Median shift, min", "Departures before 05:00", "Mean trip, min")
    for name in ("zurich", "melun/config_simple.xml"):
        result = traffic.plan(MATSIM / name)
        describe(name, result.before, result.after)
    grid = without_hours(traffic.load("grid-20-12000-30"))
    result = traffic.plan(grid)
    describe("The grid", result.before, result.after)
    for iterations in (100, 200):
        describe(
            f"The grid, `run` of {iterations}", result.before, traffic.run(grid, iterations=iterations).after
        )


def losses():
    header("`--max-loss`", "Mean gain", "Persons who lose over 2", "Worst loss")
    berlin = traffic.load(MATSIM / "berlin")
    settled = replace(berlin, plans=traffic.run(berlin, iterations=200, strategies="standard").plans)
    given = mean_scores(settled, settled.plans)
    for limit in (np.inf, 2):
        gain = mean_scores(settled, traffic.plan(settled, max_loss=limit).plans) - given
        row(limit, f"{gain.mean():.3f}", f"{np.mean(gain < -2):.2%}", f"{-gain.min():.2f}")


if __name__ == "__main__":
    times()
    losses()
