"""Kill `plan` at ten random moments, and resume it: python benchmarks/resume.py FOLDER [SCENARIO]"""

import sys
import time
from pathlib import Path

import numpy as np
from commands import kineplan, start

folder, scenario = Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "grid-10-3000-40"
kineplan("plan", "--out", folder / "compiled")
whole = kineplan("plan", scenario, "--out", folder / "whole")
expected = (folder / "whole" / "output_plans.xml.gz").read_bytes()
for number, moment in enumerate(np.random.default_rng(0).uniform(0.2, 1, 10) * whole.clock):
    out = folder / str(number)
    process = start("plan", scenario, "--out", out)
    time.sleep(moment)
    process.kill()
    process.wait()
    saved = (out / "checkpoint.npz").exists()
    kineplan("plan", scenario, "--out", out, "--resume")
    same = (out / "output_plans.xml.gz").read_bytes() == expected
    print(f"killed after {moment:.1f} s; checkpoint: {saved}; the same plans: {same}")
