"""The state of a planning run between two epochs, and the file that holds it."""

import hashlib
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kineplan import __version__
from kineplan.errors import InputError
from kineplan.outputs import output_folder
from kineplan.traffic.scenario import Indices, Plans, Scenario

FORMAT_VERSION = 1
HISTORY = ("mean_score", "mean_trip_min", "unfinished_trips", "drawn", "cpu_s")


@dataclass
class Progress:
    """All that the next epoch depends on."""

    plans: Plans
    best: Plans
    merit: float
    """That of `best`."""
    idle: Indices
    """For each person, the epochs since she last drew."""
    gridlocks: int = 0
    """How many planned days have locked."""
    history: list[tuple[float, ...]] = field(default_factory=list)
    """A row of `HISTORY` for the given plans, then one for each epoch."""


def fingerprint(scenario: Scenario, *options: object) -> str:
    """A digest of all that a run's result depends on."""
    network, people = scenario.network, scenario.population
    digest = hashlib.sha256(
        repr((options, scenario.settings, scenario.scoring, network.banned_turns)).encode()
    )
    digest.update("\n".join([*people.ids, *people.kinds, *people.modes]).encode())
    for array in (
        *(
            network.from_node,
            network.to_node,
            network.length,
            network.freespeed,
            network.capacity,
            network.lanes,
        ),
        *(network.car, people.first, people.group, people.kind, people.mode, people.leg_seconds),
        *(*scenario.plans, *scenario.capacity_factors, *scenario.tolls),
    ):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def save(progress: Progress, path: Path, run: str) -> None:
    """Replace the file at `path` in one step. `run` is the run's `fingerprint`."""
    arrays = progress.plans._asdict()
    if progress.best is not progress.plans:
        arrays |= {f"best_{name}": array for name, array in progress.best._asdict().items()}
    state: dict[str, Any] = {
        "merit": progress.merit,
        "idle": progress.idle,
        "gridlocks": progress.gridlocks,
        "history": progress.history,
    }
    with output_folder(path.parent) as scratch, (scratch / path.name).open("wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, version=__version__, run=run, **state, **arrays)


def restore(path: Path, run: str) -> Progress:
    fresh = "Leave out --resume to start afresh."
    try:
        with path.open("rb") as file, np.load(file) as saved:
            if saved["format_version"] != FORMAT_VERSION:
                raise InputError(
                    f"{path} is from kineplan {saved['version']}. Resume with that version. {fresh}"
                )
            if saved["run"] != run:
                raise InputError(f"{path} is from a run with other input files or options. {fresh}")
            plans = Plans(*(saved[name] for name in Plans._fields))
            best = (
                Plans(*(saved[f"best_{name}"] for name in Plans._fields))
                if "best_end_time" in saved
                else plans
            )
            return Progress(
                plans,
                best,
                float(saved["merit"]),
                saved["idle"],
                int(saved["gridlocks"]),
                list(map(tuple, saved["history"])),
            )
    except InputError:
        raise
    except (KeyError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or is no checkpoint ({error}). {fresh}") from None
