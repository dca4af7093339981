"""Every command on a small and a large input: python benchmarks/interfaces.py FOLDER"""

import sys
from pathlib import Path

from commands import MATSIM, SHARED, header, kineplan, row

folder, examples = Path(sys.argv[1]), Path(__file__).parents[1] / "examples"
melun, large, lima = MATSIM / "melun" / "config.xml", "grid-60-40000-900", SHARED / "data" / "gmns" / "Lima"
sir = examples / "kinetics" / "sir.txt"
shares = folder / "bustown" / "shares.csv"
shares.parent.mkdir(parents=True, exist_ok=True)
shares.write_text("mode,share\ncar,0.5\npt,0.4\nwalk,0.1\n")
COMMANDS = [
    ("plan", "synthtown"),
    ("plan", melun),
    ("plan", large),
    ("plan", "grid-8-1500-40", "--objective", "user"),
    ("plan", "bustown", "--modes"),
    ("run", "bustown"),
    ("run", melun, "--without", "DiscreteModeChoice", "--iterations", 100),
    ("run", large, "--iterations", 20),
    ("calibrate", "bustown", "--mode-shares", shares),
    ("simulate", "synthtown", "--events"),
    ("simulate", large, "--events"),
    ("export", "synthtown"),
    ("export", large),
    ("edit", melun, "--demand", 2),
    ("import", lima, "--length-unit", "ft"),
    ("diff", "grid-8-1500-40", "grid-8-1500-50"),
    ("tolls", "grid-8-1500-40"),
    ("steer", "synthtown"),
    ("kinetics", "simulate", sir, "--until", 250, "--runs", 1),
    ("kinetics", "simulate", sir, "--until", 250, "--runs", 100_000),
    ("swarm", "run", "firemen", "--episodes", 1),
    ("swarm", "run", "holiday-resort", "--episodes", 200),
]


def show(words, cost):
    short = " ".join(
        str(word.relative_to(word.parents[1]) if isinstance(word, Path) else word) for word in words
    )
    row(f"`{short}`", f"{cost.clock:.2f}", f"{cost.cpu:.2f}", f"{cost.megabytes:.0f}")


cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
header("Command", "Clock s", "CPU s", "MB")
show(["--help"], min(kineplan("--help") for _ in range(5)))
show(["plan (first run)"], kineplan("plan", "--out", folder / "first", **cache))
for number, words in enumerate(COMMANDS):
    run = [*words, "--out", folder / str(number)]
    cost = kineplan(*run)
    show(words, min(cost, kineplan(*run)) if cost.clock < 15 else cost)  # The first may have had to compile.
