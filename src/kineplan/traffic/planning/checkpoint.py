"""The state of a planning run between two epochs, and the file that holds it.

Version 2 has times by activity and routes by leg. Version 1 had both in one sequence of *steps*: the
activities, stage activities included, each with the leg that leaves it.
"""

import hashlib
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kineplan import __version__
from kineplan.errors import InputError
from kineplan.outputs import output_file
from kineplan.traffic.base.arrays import Indices, offsets
from kineplan.traffic.model.checks import checked_plans
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.records.day_record import DayRecord

FORMAT_VERSION = 2
START_AFRESH = "To start afresh, delete it or choose another output folder (--out)."
_WITHOUT_EFFECT = ("name", "notes", "inputs", "original", "person_details", "activity_details")


class EpochFigures(NamedTuple):
    mean_score: float
    mean_trip_min: float
    unfinished_trips: float
    drawn: float
    """How many persons drew."""
    cpu_s: float
    """So far."""

    @classmethod
    def of(cls, day: DayRecord, drawn: int = 0, cpu_seconds: float = 0.0) -> "EpochFigures":
        return cls(day.mean_score, day.mean_trip_min, day.unfinished_trips, drawn, cpu_seconds)


@dataclass(frozen=True)
class Progress:
    """All that the next epoch depends on."""

    plans: Plans
    best: Plans
    merit: float
    """That of `best`."""
    idle: Indices
    """For each person, the epochs since she last drew."""
    gridlocks: int
    """How many planned days have locked."""
    history: list[EpochFigures]
    """The figures of the given day, then those of each epoch."""


def fingerprint(scenario: Scenario, *options: object) -> str:
    """A digest of all that a run's result depends on: the scenario, but for its annotations."""
    digest = hashlib.sha256(repr(options).encode())
    for part in _contents(scenario):
        digest.update(part)
    return digest.hexdigest()


def _contents(value: Any) -> Iterator[Any]:
    if is_dataclass(value):
        for field in fields(value):
            if field.name not in _WITHOUT_EFFECT and not field.name.endswith("attributes"):
                yield from _contents(getattr(value, field.name))
    elif isinstance(value, tuple) and value and isinstance(value[0], np.ndarray):
        for column in value:
            yield from _contents(column)
    elif isinstance(value, np.ndarray):
        yield str(value.shape).encode()
        yield (
            "\0".join(value).encode() if value.dtype == object else np.ascontiguousarray(value).view(np.uint8)
        )
    else:
        yield repr(value).encode()


def save(progress: Progress, path: Path, run: str, epochs: int) -> None:
    """Replace the file at `path` in one step. `run` is the fingerprint of a run of so many `epochs`."""
    content: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "run": run,
        "finished": len(progress.history) > epochs,
        "merit": progress.merit,
        "idle": progress.idle,
        "gridlocks": progress.gridlocks,
        "history": progress.history,
        **_arrays(progress.plans, ""),
    }
    if progress.best is not progress.plans:
        content |= _arrays(progress.best, "best_")
    with output_file(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **content)


def restore(path: Path, scenario: Scenario, run: str) -> Progress:
    """The progress in a file, which must be from the run with this fingerprint.

    Version 1 took its fingerprint in another way. Its plans need only fit the scenario.
    """
    with _opened(path) as saved:
        version = int(saved["format_version"])
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} is from kineplan {saved['version']}. Resume with that version. {START_AFRESH}"
            )
        other_run = InputError(f"{path} is from a run with other input files or options. {START_AFRESH}")
        if (version > 1 and saved["run"] != run) or saved["idle"].shape != (len(scenario.population),):
            raise other_run
        read = _plans if version > 1 else _version_1_plans
        try:
            plans = checked_plans(scenario, read(saved, "", scenario))
            best = (
                checked_plans(scenario, read(saved, "best_", scenario)) if "best_end_time" in saved else plans
            )
        except InputError:
            raise other_run from None
        history = [EpochFigures(*row) for row in saved["history"].tolist()]
        return Progress(plans, best, float(saved["merit"]), saved["idle"], int(saved["gridlocks"]), history)


def refuse_unfinished(path: Path) -> None:
    """Raise unless the file at `path` is the checkpoint of a run that came to its end."""
    with _opened(path) as saved:
        if not saved.get("finished"):
            raise InputError(
                f"{path} is from a run that was cut short. Go on with it (--resume). {START_AFRESH}"
            )


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, Any]]:
    try:
        with path.open("rb") as file, np.load(file) as saved:
            yield saved
    except InputError:
        raise
    except (LookupError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or is no checkpoint ({error}). {START_AFRESH}") from None


def _arrays(plans: Plans, prefix: str) -> dict[str, np.ndarray]:
    """What planning changes."""
    arrays: dict[str, np.ndarray] = {
        "end_time": plans.end_time,
        "duration": plans.duration,
        "route_first": plans.legs.route_first,
        "route_links": plans.legs.route_links,
        "filled_in": plans.legs.filled_in,
    }
    return {prefix + name: array for name, array in arrays.items()}


def _plans(saved: Mapping[str, Any], prefix: str, scenario: Scenario) -> Plans:
    routes = {name: saved[prefix + name] for name in ("route_first", "route_links", "filled_in")}
    return Plans(
        saved[prefix + "end_time"], saved[prefix + "duration"], replace(scenario.plans.legs, **routes)
    )


def _version_1_plans(saved: Mapping[str, Any], prefix: str, scenario: Scenario) -> Plans:
    legs = scenario.plans.legs
    steps = offsets(np.maximum(1, np.diff(legs.first)))
    if saved[prefix + "end_time"].shape != (steps[-1],):
        raise InputError("The numbers of activities differ.")
    leg_steps = np.arange(len(legs)) + (steps - legs.first)[legs.origin]
    routes = {
        "route_first": offsets(np.diff(saved[prefix + "route_first"])[leg_steps]),
        "route_links": saved[prefix + "route_links"],
        "filled_in": legs.filled_in & ~legs.driven,
    }
    return Plans(
        saved[prefix + "end_time"][steps[:-1]],
        saved[prefix + "duration"][steps[:-1]],
        replace(legs, **routes),
    )
