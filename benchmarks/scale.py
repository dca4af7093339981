"""`kineplan plan` on Berlin with more people: python benchmarks/scale.py FOLDER [run] COPIES:THREADS ...

With `run`, it times 60 iterations of that command with the standard strategies.

Each commuter is copied, each copy's places are moved by 500 m (one standard deviation on either axis), and
the capacities grow to match. The scenarios and the results stay in FOLDER.
"""

import gzip
import hashlib
import re
import shutil
import sys
from pathlib import Path

import numpy as np
from commands import MATSIM, header, kineplan, row, summary

BERLIN = MATSIM / "berlin"


def enlarged(folder, copies):
    if copies == 1 or (folder / "config.xml").exists():
        return BERLIN if copies == 1 else folder
    folder.mkdir(parents=True, exist_ok=True)
    text, random = gzip.decompress((BERLIN / "plans.xml.gz").read_bytes()).decode(), np.random.default_rng(0)
    with gzip.open(folder / "plans.xml.gz", "wt", compresslevel=1) as file:
        file.write(text[: text.index("<person")])
        for name, body in re.findall(r'<person id="(.*?)">(.*?)</person>', text, re.DOTALL):
            places = sorted(set(re.findall(r'x="(.*?)" y="(.*?)"', body)))
            for copy, moved in enumerate(
                random.normal(np.array(places, float), 500, (copies, len(places), 2))
            ):
                own = body
                for (x, y), (new_x, new_y) in zip(places, moved, strict=True):
                    own = own.replace(f'x="{x}" y="{y}"', f'x="{new_x:.1f}" y="{new_y:.1f}"')
                file.write(f'<person id="{name}_{copy}">{own}</person>\n')
        file.write("</population>\n")
    shutil.copyfile(BERLIN / "network.xml.gz", folder / "network.xml.gz")
    factor, config = r'(CapacityFactor" value=")([\d.]+)', (BERLIN / "config.xml").read_text()
    (folder / "config.xml").write_text(re.sub(factor, lambda m: f"{m[1]}{float(m[2]) * copies:g}", config))
    return folder


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    kineplan("plan", "--out", folder / "compiled")
    is_run = sys.argv[2] == "run"
    command = ["run", "--strategies", "standard", "--iterations", 60] if is_run else ["plan"]
    header("Travellers", "Threads", "Clock s", "CPU s", "MB", "Score", "Mean trip, min", "Plans' digest")
    for copies, threads in (map(int, case.split(":")) for case in sys.argv[2 + is_run :]):
        scenario, out = enlarged(folder / f"berlin-{copies}", copies), folder / f"out-{copies}"
        cost = kineplan(*command, scenario, "--out", out, NUMBA_NUM_THREADS=str(threads))
        found, digest = summary(out), hashlib.sha256((out / "output_plans.xml.gz").read_bytes()).hexdigest()
        figures = (
            f"{cost.clock:.1f}",
            f"{cost.cpu:.1f}",
            f"{cost.megabytes:.0f}",
            f"{found['mean_score']:.2f}",
        )
        row(f"{found['persons']:,}", threads, *figures, f"{found['mean_trip_min']:.2f}", digest[:8])
