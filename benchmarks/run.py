"""`run` and `diff` against MATSim: python benchmarks/run.py FOLDER [PART ...]

The parts are siouxfalls, berlin, rest_point, cordon, coverage and matsim. The last takes half an hour.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from commands import MATSIM, header, kineplan, referee, row, summary

from kineplan import traffic
from kineplan.traffic.whatif.outcomes import estimate

SIOUX_FALLS = MATSIM / "siouxfalls"
CENTRE = [[682000, 4822000], [684500, 4822000], [684500, 4824700], [682000, 4824700], [682000, 4822000]]


def timed_run(name, out, *arguments):
    cost = kineplan("run", *arguments, "--threads", 1, "--out", out)
    found = summary(out)
    shares = ", ".join(f"{100 * share:.1f}" for share in found["mode_shares"].values())
    row(name, f"{found['mean_score']:.3f}", f"{found['mean_trip_min']:.2f}", shares, f"{cost.cpu:.1f}")


def volume_errors(out):
    """Against MATSim's first seed, by day and by hour: the root mean square over the mean."""
    day = traffic.simulate(out)
    passages = day.passages.table()
    left = passages[~passages["is_last"]]
    cars = pd.DataFrame({"link": day.scenario.network.link_ids[left["link"]], "hour": left["left"] // 3600})
    theirs = pd.read_csv(SIOUX_FALLS / "matsim-result/volumes.csv", dtype={"link": str, "hour": float})
    both = theirs.merge(cars.value_counts().rename("ours").reset_index(), how="outer").fillna(0)
    tables = both.groupby("link").sum(), both[both["seed_a"] >= 10]
    return [np.sqrt(((each["ours"] - each["seed_a"]) ** 2).mean()) / each["seed_a"].mean() for each in tables]


def siouxfalls(folder):
    header("Run", "Score", "Mean trip, min", "Shares, %", "CPU s")
    timed_run("Sioux Falls", folder / "siouxfalls", SIOUX_FALLS)
    kineplan("edit", SIOUX_FALLS, "--mode-cost", "car:per_km=0.8", "--out", folder / "dear")
    timed_run("The car's cost doubled", folder / "dear-run", folder / "dear")
    print(
        "\nVolumes differ by {:.1%} by day and {:.1%} by hour.".format(*volume_errors(folder / "siouxfalls"))
    )


def berlin(folder):
    header("Run", "Score", "Mean trip, min", "Shares, %", "CPU s")
    timed_run("Berlin", folder / "berlin", MATSIM / "berlin", "--strategies", "standard", "--iterations", 200)


def rest_point(folder):
    """It needs the part siouxfalls."""
    ours = folder / "siouxfalls"
    theirs = referee(
        ours / "output_config.xml", "--own-strategy", "--iterations", 50, "--out", folder / "rest"
    )
    minutes = (each["mean_trip_min"] for each in (summary(ours), theirs))
    print("\nFrom our {:.2f} minutes, MATSim goes on to {:.2f}.".format(*minutes))


def cordon(folder, runs=(["--margin", 0.1], ["--epochs", 600, "--seeds", 4])):
    zone = folder / "centre.geojson"
    zone.write_text(json.dumps({"type": "Polygon", "coordinates": [CENTRE]}))
    toll = "--cordon", zone, "--charge", 2, "--hours", "7-10,16-19"
    kineplan("edit", SIOUX_FALLS, *toll, "--out", folder / "cordon")
    names = "mean_trip_min", "delay_hours", "share_car", "net_benefit"
    header("Iterations", "Seeds", *names, "CPU s")
    for options in runs:
        cases = SIOUX_FALLS, folder / "cordon", "--objective", "user"
        cost = kineplan("diff", *cases, *options, "--threads", 1, "--out", folder / "diff")
        found = summary(folder / "diff")
        case = found["cases"]["cordon"]
        changes = (f"{case['change'][name]:+.4g} ± {case['change_margin'][name]:.2g}" for name in names)
        row(found["epochs"], found["seeds"], *changes, f"{cost.cpu:.0f}")


def coverage(folder):
    """A case against itself with other seeds. The margin is one that takes several seeds to meet."""
    city = traffic.grid(4, 400, capacity=40)
    cases = {"a": traffic.Case(city, "user"), "b": traffic.Case(city, "user", seed_offset=50)}
    covered = np.zeros(2, int)
    seeds = []
    for trial in range(40):
        result = traffic.diff(cases, epochs=60, margin=0.25, seed=100 * trial, threads=1, progress=False)
        minutes = result.runs["mean_trip_min"].to_numpy().reshape(2, -1)
        changes = minutes[1] - minutes[0]
        covered += [abs(mean) <= margin for mean, margin in map(estimate, (changes, changes[:3]))]
        seeds.append(len(changes))
    print(
        f"\nOf 40 intervals, {covered[0]} cover zero with --margin ({np.mean(seeds):.1f} seeds on average),"
    )
    print(f"and {covered[1]} with 3 seeds.")


def matsim(folder):
    print(
        referee(
            SIOUX_FALLS / "config.xml", "--own-strategy", "--iterations", 300, "--out", folder / "matsim-s"
        )
    )
    print(referee(MATSIM / "berlin/config.xml", "--iterations", 200, "--out", folder / "matsim-b"))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (siouxfalls, berlin, rest_point, cordon, coverage, matsim)}
    kineplan("run", SIOUX_FALLS, "--iterations", 3, "--out", Path(sys.argv[1], "compiled"))
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
