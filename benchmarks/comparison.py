"""The tables of docs/comparison.md. Each part takes about two minutes of CPU, or less.

python benchmarks/comparison.py [synthtown] [berlin] [settings]
"""

import sys
import time
from pathlib import Path

import numpy as np

from kineplan import traffic
from kineplan.traffic.baselines.coevolution import Strategy, coevolve
from kineplan.traffic.baselines.comparison_result import MethodRuns
from kineplan.traffic.baselines.empty_road import empty_road_plans
from kineplan.traffic.baselines.methods import SearchResult, best_of, judge

DATA = Path(__file__).parents[2] / "shared/data/matsim"
SEEDS = range(3)
COLUMNS = {
    "trip_to_work_min": ("Trip to work, min", 2),
    "on_time_ratio": ("On time", 3),
    "mean_score": ("Score", 2),
    "off_schedule_score": ("Off schedule", 2),
    "reward_per_hour": ("Reward per hour", 3),
    "epochs": ("Epochs", 0),
    "cpu_s": ("CPU s", 1),
}


def show(title, rows):
    print(f"\n| {title} |", *(f"{label} |" for label, _ in COLUMNS.values()))
    print("|---" * (1 + len(COLUMNS)) + "|")
    for name, row in rows:
        cells = [cell(row, column) if row.runs else "–" for column in COLUMNS]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def cell(row, column):
    digits = COLUMNS[column][1]
    error = f" ± {row.error(column):.{digits}f}" if round(row.error(column), digits) > 0 else ""
    return f"{row.mean(column):.{digits}f}{error}"


def measure(scenario, search, seeds=SEEDS):
    """A row for a search that `compare` does not offer."""
    row = MethodRuns(0)
    for seed in seeds:
        start = time.process_time()
        course = search(seed)
        row.runs.append({"cpu_s": time.process_time() - start} | judge(scenario, course, seed))
    return row


def table(title, scenario):
    result = traffic.compare(scenario, seeds=len(SEEDS))
    rows = [(f"`{name}`", row) for name, row in result.rows.items()]
    ties = measure(
        scenario, lambda seed: SearchResult(empty_road_plans(scenario, ties="random", seed=seed), np.zeros(1))
    )
    show(title, [rows[0], ("`baseline`, random ties", ties), *rows[1:]])
    return result


def last_iteration(name, result):
    last = [scores[-1] for scores in result.rows["coevolution"].scores]
    error = np.std(last, ddof=1) / np.sqrt(len(last))
    print(f"\n`coevolution` on {name}, at iteration 200: {np.mean(last):.2f} ± {error:.2f}", flush=True)


def synthtown():
    table("SynthTown", traffic.synthtown())
    table("SynthTown, flow factor 0.1", traffic.synthtown(flow_factor=0.1))


def berlin():
    last_iteration("Berlin", table("Berlin", traffic.load(DATA / "berlin")))
    for name, seeds in (("equil", 3), ("chessboard", 10)):
        last_iteration(name, traffic.compare(DATA / name, methods="coevolution", seeds=seeds))


def settings():
    from kineplan.traffic.baselines.neural import Training, train
    from kineplan.traffic.baselines.token_rates import search_rates

    town = traffic.synthtown()
    searches = {
        "`coevolution`, shifts of ±30 minutes": (coevolve, 200, {"strategy": Strategy(mutation_range=1800)}),
        "`coevolution`, β = 20": (coevolve, 200, {"strategy": Strategy(beta=20)}),
        "`coevolution`, β = 20, 2,000 epochs": (coevolve, 2000, {"strategy": Strategy(beta=20)}),
        "`neural`, learning rate 0.005": (train, 100, {"training": Training(learning_rate=5e-3)}),
        "`neural`, learning rate 0.02": (train, 100, {"training": Training(learning_rate=2e-2)}),
        "`neural`, 5-minute steps": (train, 100, {"training": Training(step=5)}),
        "`skm-rates`, 100 epochs": (search_rates, 100, {}),
        "`skm-rates` by equation 18 as printed": (search_rates, 40, {"update": "paper"}),
    }

    def row(search, epochs, options):
        best_of(search(town, 1, 0, **options))  # Compiles.
        return measure(town, lambda seed: best_of(search(town, epochs, seed, **options)), [0])

    show("SynthTown, seed 0", ((name, row(*search)) for name, search in searches.items()))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (synthtown, berlin, settings)}
    for name in sys.argv[1:] or parts:
        parts[name]()
