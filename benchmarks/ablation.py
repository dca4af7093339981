"""What each of the planner's options is worth: the change in score and time when it is switched off.

    python benchmarks/ablation.py [SCENARIO ...]

Cells are the change in the expected score, that on a punctual day, and the CPU time as a multiple of the
default's. The first row is the default itself, and the second the same with another seed: smaller changes are
chance.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from kineplan import traffic
from kineplan.traffic.model.parameters import Settings

DATA = Path(__file__).parents[2] / "shared/data/matsim"
SCENARIOS = [str(DATA / "berlin"), str(DATA / "chessboard"), "grid-12-4000-30", "short-links"]
SMALL = 2500
"""A scenario with fewer persons is planned with several seeds."""

SWITCHED_OFF = {
    "share: constant 0.16": {"share": 0.16},
    "batch: ten times": {"batch": 0.01},
    "first_batch: as the others": {"first_batch": 0.001},
    "shortfall_weight: 0": {"shortfall_weight": 0},
    "small_round: never shrink": {"small_round": 10**9},
    "candidates: 13": {"candidates": 13},
    "window: constant 4,400 s": {"window": 4400},
    "first_widening: 1": {"first_widening": 1},
    "temperature: 0": {"temperature": 0},
    "noise_weight: 0": {"noise_weight": 0},
    "smoothing: 0": {"smoothing": 0},
    "search_smoothing: 0": {"search_smoothing": 0},
    "least_gain: 0": {"least_gain": 0},
    "heuristic_weight: 1": {"heuristic_weight": 1},
    "heuristic_growth: 0": {"heuristic_growth": 0},
    "visits_per_second: no limit": {"visits_per_second": 1e9},
    "spillback_cost: 0": {"spillback_cost": 0},
    "safe_fill: constant 0.5": {"safe_fill": (0.5, 0.5)},
    "gridlock_share: no rescue": {"gridlock_share": 1e9},
    "gridlock_doublings: 0": {"gridlock_doublings": 0},
    "rescue_window: 10,800 s": {"rescue_window": 10800},
}


def measure(scenario, first_seed=0, **options):
    """The expected score, the punctual one, and the CPU seconds."""
    runs = []
    for seed in range(first_seed, first_seed + (3 if len(scenario.population) < SMALL else 1)):
        start = time.process_time()
        result = traffic.plan(scenario, options=traffic.PlannerOptions(**options), seed=seed, threads=1)
        runs.append(
            (result.expected.headline["mean_score"], result.after.mean_score, time.process_time() - start)
        )
    return np.mean(runs, axis=0)


def row(name, figures, defaults):
    cells = [
        f"{score - usual[0]:+.2f}; {punctual - usual[1]:+.2f}; {seconds / usual[2]:.2f}×"
        for (score, punctual, seconds), usual in zip(figures, defaults, strict=True)
    ]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def short_links():
    """A grid whose links hold three cars, with a stuck time of an hour. Its given day locks."""
    limits = Settings(flow_factor=0.1, storage_factor=0.04, end_time=30 * 3600, stuck_seconds=3600)
    return replace(traffic.grid(8, 2500), name="short-links", settings=limits)


def main(names):
    scenarios = [short_links() if name == "short-links" else traffic.load(name) for name in names]
    traffic.plan("grid-3-50", epochs=2)  # Compiles the kernels.
    defaults = [measure(scenario) for scenario in scenarios]
    print(f"| Option | {' | '.join(scenario.name for scenario in scenarios)} |\n|{'---|' * (1 + len(names))}")
    print(f"| The defaults | {' | '.join('{:.2f}; {:.2f}; {:.1f} s'.format(*each) for each in defaults)} |")
    row("Other seeds", [measure(scenario, first_seed=10) for scenario in scenarios], defaults)
    for name, options in SWITCHED_OFF.items():
        row(name, [measure(scenario, **options) for scenario in scenarios], defaults)


if __name__ == "__main__":
    main(sys.argv[1:] or SCENARIOS)
