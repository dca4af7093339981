"""The paper's problems in this checkout and in another: their values and CPU times, side by side.

    OMP_NUM_THREADS=1 python benchmarks/swarm_paper.py OTHER_CHECKOUT/src

The two take turns in processes of their own, and each time is the least of all turns.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

PROBLEMS = ("firemen", "delayed-choice", "holiday-resort", "double-slit")
TURNS = 3


def seconds(function, *arguments, **options):
    started = time.process_time()
    function(*arguments, **options)
    return time.process_time() - started


def measure():
    from kineplan.swarm import Controller, load_problem, simulate

    results = {}
    for name in PROBLEMS:
        controller = Controller(load_problem(name))
        run = simulate(controller, episodes=50, threads=1)
        results[name] = {
            "values": [run.cost_to_go, run.mean_cost],
            "step": min(seconds(controller, run.states[0, 10], 0.1) for _ in range(300)),
            "run": seconds(simulate, controller, episodes=50, threads=1),
        }
    print(json.dumps(results))


def measure_in(source):
    environment = {**os.environ, "PYTHONPATH": str(source)}
    return json.loads(subprocess.check_output([sys.executable, __file__, "--measure"], env=environment))


def compare(other):
    turns = [
        [measure_in(source) for source in (Path(__file__).parents[1] / "src", other)] for _ in range(TURNS)
    ]
    print("| Problem | Largest difference in J and mean cost | Step, µs | Other | 50 episodes, ms | Other |")
    print("|---|---|---|---|---|---|")
    for name in PROBLEMS:
        ours, theirs = (side[name]["values"] for side in turns[0])
        difference = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
        times = [
            f"{scale * min(turn[side][name][key] for turn in turns):.1f}"
            for key, scale in (("step", 1e6), ("run", 1e3))
            for side in (0, 1)
        ]
        print(f"| `{name}` | {difference:.1g} | {' | '.join(times)} |")


if __name__ == "__main__":
    if sys.argv[1:] == ["--measure"]:
        measure()
    else:
        compare(sys.argv[1])
