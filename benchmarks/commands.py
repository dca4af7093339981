"""Running kineplan and MATSim as a user would, and measuring what they cost."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

SHARED = Path(__file__).resolve().parents[2] / "shared"
MATSIM = SHARED / "data" / "matsim"


class Cost(NamedTuple):
    clock: float
    cpu: float
    megabytes: float


def start(*arguments, **environment):
    command = [sys.executable, "-m", "kineplan", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)


def kineplan(*arguments, **environment):
    """Run a command to its end."""
    began, process = time.perf_counter(), start(*arguments, **environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"kineplan {' '.join(map(str, arguments))} failed")
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def referee(*arguments):
    command = [sys.executable, SHARED / "tools" / "matsim-referee", *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))
