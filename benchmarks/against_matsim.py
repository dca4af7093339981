"""Our plans and simulator, judged by real MATSim: python benchmarks/against_matsim.py FOLDER [NAME ...]"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from commands import MATSIM, header, kineplan, referee, row

from kineplan import traffic
from kineplan.traffic import formats

CONFIGS = {name: MATSIM / name / "config.xml" for name in ("equil", "chessboard", "berlin")}
CONFIGS["melun"] = MATSIM / "melun" / "config_simple.xml"
CONFIGS |= {name: MATSIM / name / "config.xml" for name in ("siouxfalls", "pt-tutorial", "freight")}
CONFIGS["mixed-traffic"] = MATSIM / "mixed-traffic" / "config-with-mode-vehicles.xml"
VARIANTS = {  # A scenario, and further options of `plan`.
    "berlin-punctual": ("berlin", "--jitter", 0),
    "siouxfalls-settled": ("siouxfalls", "--plans", MATSIM / "siouxfalls/matsim-result/plans.xml.gz"),
    "siouxfalls-modes": ("siouxfalls", "--modes"),
}


def off_schedule(config, plans, path):
    """Write the plans again with 5 minutes' noise on every activity's end."""
    city = traffic.load(config, plans=plans)
    noise = np.rint(np.random.default_rng(1).normal(0, 300, len(city.plans.end_time)))
    ends, durations = (np.maximum(0, each + noise) for each in (city.plans.end_time, city.plans.duration))
    formats.write_plans(city, replace(city.plans, end_time=ends, duration=durations), path)
    return path


def both(verdict):
    return f"{verdict['mean_score']:.2f}; {verdict['mean_trip_min']:.2f}"


def measure(name, folder):
    scenario, *options = VARIANTS.get(name, [name])
    config = CONFIGS.get(scenario) or folder / "scenario" / "config.xml"
    if scenario not in CONFIGS:
        kineplan("export", name, "--out", config.parent)
    given = referee(config, "--out", folder / "given")
    cost = kineplan("plan", config, *options, "--out", folder, "--threads", 1)
    plans = folder / "output_plans.xml.gz"
    planned = referee(config, "--plans", plans, "--out", folder / "planned")
    noisy = referee(
        config, "--plans", off_schedule(config, plans, folder / "off.xml.gz"), "--out", folder / "off"
    )
    city, seconds = traffic.load(config, plans=folder / "given/matsim/output_plans.xml.gz"), []
    for _ in range(5):
        began, day = time.process_time(), traffic.simulate(city)
        seconds.append(time.process_time() - began)
    command = f"{cost.cpu:.1f}", f"{cost.megabytes:.0f}", given["total_cpu_s"]
    mobsim = f"{given['mobsim_cpu_s'] / np.median(seconds):.0f}×"
    finished = f"{planned['trips']:,} of {len(day.trip_seconds):,}"
    row(name, both(given), both(day.summary), mobsim, both(planned), finished, both(noisy), *command)


if __name__ == "__main__":
    kineplan("plan", "--out", Path(sys.argv[1], "compiled"))
    simulator = "Given, MATSim", "Given, kineplan", "Simulator's lead"
    header(
        "Scenario",
        *simulator,
        "Planned",
        "Finished",
        "Off schedule",
        "`plan`, CPU s",
        "MB",
        "MATSim's day, CPU s",
    )
    for name in sys.argv[2:] or [*CONFIGS, *VARIANTS, "grid-20-12000-30"]:
        measure(name, Path(sys.argv[1], name))
