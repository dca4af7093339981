"""The tables of docs/calibration.md.

python benchmarks/calibration.py shares [referee]
python benchmarks/calibration.py counts siouxfalls|berlin SEED ...
python benchmarks/calibration.py zurich

Each takes one to three minutes, and the referee three. Seeds from 1000 on served for tuning.
"""

import subprocess
import sys
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from kineplan import traffic
from kineplan.traffic import formats
from kineplan.traffic.records.volumes import hourly_volumes

SHARED = Path(__file__).parents[2] / "shared"
DATA = SHARED / "data/matsim"
QUIET = {"threads": 1, "progress": False}
ITERATIONS = {"siouxfalls": 200, "berlin": 100, "zurich": 100}
"""Of each search that starts from settled plans."""


def timed(function, *arguments, **options):
    begun = time.process_time()
    return function(*arguments, **options, **QUIET), time.process_time() - begun


def shares(referee=False):
    given = traffic.load(DATA / "siouxfalls")
    traffic.run(given, iterations=5, **QUIET)  # It loads the kernels.
    result, seconds = timed(traffic.calibrate, given, mode_shares={"car": 55, "pt": 33, "walk": 12})
    print(result, f"{seconds:.1f} s", sep="\n")
    for name, plans in ("calibrated", result.scenario.plans), ("given", given.plans):
        for seed in 1, 2:
            run, seconds = timed(traffic.run, replace(result.scenario, plans=plans), seed=seed)
            print(
                f"run from the {name} plans:",
                run.mode_history.iloc[-1].round(4).to_dict(),
                f"{seconds:.1f} s",
            )
    if referee:
        with TemporaryDirectory() as folder:
            result.write(folder)
            options = ["--own-strategy", "--iterations", "100", "--out", f"{folder}/matsim"]
            subprocess.run(
                [SHARED / "tools/matsim-referee", f"{folder}/output_config.xml", *options], check=True
            )


@cache
def settled(name):
    given = traffic.load(DATA / name)
    return replace(given, plans=traffic.run(given, iterations=200, seed=99, **QUIET).plans)


def distorted(scenario, seed):
    """As many persons in all, but more or fewer by twelve districts and by hour."""
    random = np.random.default_rng([seed, 1])
    people = scenario.population
    homes = np.stack([people.of_first_activity(people.x), people.of_first_activity(people.y)], axis=1)
    district = np.linalg.norm(homes[:, None] - random.permutation(homes)[:12], axis=2).argmin(axis=1)
    hour = np.nan_to_num(people.of_first_activity(scenario.plans.end_time) // 3600).astype(int)
    weights = np.exp(random.normal(0, 0.4, 12)[district] + random.normal(0, 0.4, 48)[hour])
    copies = (weights / weights.mean() + random.random(len(people))).astype(int)
    return formats.select_persons(scenario, np.repeat(np.arange(len(people)), copies))


def counts(name, *seeds, ways=(False, True), again=True):
    scenario = settled(name)
    for seed in map(int, seeds):
        hidden = distorted(scenario, seed)

        def volumes(city, offset, seed=seed):
            return hourly_volumes(
                traffic.run(city, iterations=ITERATIONS[name], seed=seed + offset, **QUIET).after
            )[:24]

        truth = volumes(hidden, 100)
        busy = np.random.default_rng([seed, 2]).permutation(np.flatnonzero(truth.max(axis=0) >= 20))
        counted, others = np.split(busy, [round(0.3 * len(busy))])
        table = pd.DataFrame(truth[:, counted], 3600 * np.arange(24), scenario.network.link_ids[counted])
        table = table.rename_axis(index="time", columns="link").stack().reset_index(name="volume")
        guesses = {}
        for demand in ways:
            options = {
                "counts": table,
                "count_scale": 1,
                "demand": demand,
                "hold_out": 0,
                "iterations": ITERATIONS[name],
            }
            result, seconds = timed(traffic.calibrate, scenario, seed=seed, **options)
            guesses["before"] = hourly_volumes(result.before)[:24]
            guesses[f"{'demand' if demand else 'choices'} ({seconds:.0f} s)"] = hourly_volumes(result.after)[
                :24
            ]
        if again:
            guesses["a fresh run of that"] = volumes(result.scenario, 200)
            guesses["the truth with another seed"] = volumes(hidden, 300)
        print(f"{name}, seed {seed}: {len(counted)} of {len(busy)} busy links; error on those and the others")
        for label, guess in guesses.items():
            errors = (np.sqrt(np.mean((guess - truth)[:, links] ** 2)) for links in (counted, others))
            print(f"  {label}:", *(f"{error:.2f}" for error in errors), flush=True)


def zurich():
    folder = DATA / "zurich"
    for demand in False, True:
        options = {"counts": folder / "counts.xml.gz", "count_scale": 141, "iterations": ITERATIONS["zurich"]}
        result, seconds = timed(traffic.calibrate, folder, demand=demand, **options)
        print(result, f"{seconds:.0f} s", sep="\n")
        for name, fits in result.count_fits().items():
            print(name, [fit.summary for fit in fits])


if __name__ == "__main__":
    parts = {"shares": shares, "counts": counts, "zurich": zurich}
    parts[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] else print(__doc__)
