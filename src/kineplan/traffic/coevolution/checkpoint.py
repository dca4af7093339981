"""The state of a search between two iterations, in a file."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from kineplan import __version__
from kineplan.errors import InputError
from kineplan.outputs import output_file
from kineplan.traffic.checkpoints import START_AFRESH, Fingerprint, legs_as_arrays, legs_from_arrays, opened
from kineplan.traffic.coevolution.memory import ARRAYS, Memory
from kineplan.traffic.coevolution.search import Coevolution, IterationFigures, State
from kineplan.traffic.coevolution.trip_pool import TripPool
from kineplan.traffic.model.checks import checked_plans
from kineplan.traffic.simulation.simulator import Simulation

FORMAT_VERSION = 1
_VERSION_KEY = "search_format_version"
"""The planner's checkpoints lack it."""


def save(search: Coevolution, path: Path, run: Fingerprint) -> None:
    """Replace the file at `path` in one step."""
    memory = search.memory
    used, trip = memory.trips_in_use(search.lasting_trips)
    content: dict[str, Any] = {
        _VERSION_KEY: FORMAT_VERSION,
        "version": __version__,
        "run": json.dumps(run),
        "finished": search.iteration >= search.iterations,
        "history": json.dumps(search.state.history),
        "lasting_trips": search.lasting_trips,
        "facts": memory.pool.facts[used],
        **{name: getattr(memory, name) for name in ARRAYS},
        "trip": trip,
        **legs_as_arrays(memory.pool.legs(used), "legs_"),
    }
    with output_file(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **content)


def is_of_search(path: Path) -> bool:
    """Whether a checkpoint is of this search, and not of the planner."""
    with opened(path) as saved:
        return _VERSION_KEY in saved


def restore(search: Coevolution, path: Path, run: Fingerprint) -> None:
    """Put a new search in the state of a file, which must be from the run with this fingerprint."""
    other_run = InputError(f"{path} is from a run with other input files or options. {START_AFRESH}")
    with opened(path) as saved:
        if _VERSION_KEY not in saved:
            raise other_run
        if saved[_VERSION_KEY] > FORMAT_VERSION:
            raise InputError(
                f"{path} is from kineplan {saved['version']}. Resume with that version. {START_AFRESH}"
            )
        digests = json.loads(str(saved["run"]))
        differs = any(digests[name] != run[name] for name in digests.keys() & run.keys())
        if differs or saved["lasting_trips"] != search.lasting_trips:
            raise other_run
        pool = TripPool(legs_from_arrays(saved, "legs_"), saved["facts"])
        memory = Memory(search.memory.people, pool, *(saved[name] for name in ARRAYS))
        for slot in range(len(memory.score)):
            checked_plans(search.scenario, memory.plans(slot))
        history = [IterationFigures(*row) for row in json.loads(str(saved["history"]))]
    day = Simulation(search.scenario, memory.plans(), seed=search.seed).finish()
    search.state = State(memory, day, history)
