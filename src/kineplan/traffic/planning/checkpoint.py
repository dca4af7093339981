"""The state of a planning run between two epochs, and the file that holds it.

Version 2 has times by activity and routes by leg. Version 1 had both in one sequence of *steps*: the
activities, stage activities included, each with the leg that leaves it.
"""

import hashlib
import json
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
from kineplan.traffic.base.arrays import Indices, Offsets, offsets
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.formats.matsim.population import read_steps
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.model.checks import checked_plans
from kineplan.traffic.model.plans import CAR, Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.records.day_record import DayRecord

FORMAT_VERSION = 2
START_AFRESH = "To start afresh, delete it or choose another output folder (--out)."
_WITHOUT_EFFECT = ("name", "notes", "inputs", "original", "person_details", "activity_details")

Fingerprint = dict[str, str]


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


def fingerprint(scenario: Scenario, **options: object) -> Fingerprint:
    """A digest of each thing that a run's result depends on. A scenario's annotations are not among them."""
    parts = (part for each in {"scenario": scenario, **options}.items() for part in _parts(*each))
    return {name: hashlib.sha256(content).hexdigest() for name, content in parts}


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The bytes of each array and plain value within `value`, by its dotted name."""
    if is_dataclass(value):
        yield name, b""  # So that it differs from None.
        for field in fields(value):
            if field.name not in _WITHOUT_EFFECT and not field.name.endswith("attributes"):
                yield from _parts(f"{name}.{field.name}", getattr(value, field.name))
    elif isinstance(value, tuple) and value and (isinstance(value[0], np.ndarray) or is_dataclass(value[0])):
        yield name, f"{type(value).__name__} {len(value)}".encode()
        for number, item in enumerate(value):
            yield from _parts(f"{name}.{number}", item)
    elif isinstance(value, np.ndarray) and value.dtype == object:
        yield name, "\0".join(value).encode()
    elif isinstance(value, np.ndarray):
        yield name, np.ascontiguousarray(value).view(np.uint8)
    else:
        yield name, repr(value).encode()


def save(progress: Progress, path: Path, run: Fingerprint, epochs: int) -> None:
    """Replace the file at `path` in one step. `run` is the fingerprint of a run of so many `epochs`."""
    content: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "run": json.dumps(run),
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


def restore(path: Path, scenario: Scenario, run: Fingerprint) -> Progress:
    """The progress in a file, which must be from the run with this fingerprint.

    Only the parts that both fingerprints have are compared, so a later release may add some. Version 1 took
    its fingerprint in another way. Its plans need only fit the scenario.
    """
    with _opened(path) as saved:
        version = int(saved["format_version"])
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} is from kineplan {saved['version']}. Resume with that version. {START_AFRESH}"
            )
        other_run = InputError(f"{path} is from a run with other input files or options. {START_AFRESH}")
        digests = json.loads(str(saved["run"])) if version > 1 else {}
        differs = any(digests[name] != run[name] for name in digests.keys() & run.keys())
        if differs or saved["idle"].shape != (len(scenario.population),):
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
        # Version 1 simulated only cars, so its merit says nothing of a day with more.
        merit = float(saved["merit"]) if version > 1 or _has_only_cars(scenario) else -np.inf
        return Progress(plans, best, merit, saved["idle"], int(saved["gridlocks"]), history)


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


def _has_only_cars(scenario: Scenario) -> bool:
    return scenario.timetable is None and bool((scenario.plans.legs.mode == CAR).all())


def _version_1_plans(saved: Mapping[str, Any], prefix: str, scenario: Scenario) -> Plans:
    """Its steps are those of the plans file, and only its car legs have routes."""
    real, steps = _steps_of_activities(scenario)
    legs = scenario.plans.legs
    by_car = np.flatnonzero(legs.mode == CAR)
    lengths = np.diff(saved[prefix + "route_first"])
    if saved[prefix + "end_time"].shape != (steps,) or np.count_nonzero(lengths) != len(by_car):
        raise InputError("The numbers of activities or of car legs differ.")
    links = frozen(saved[prefix + "route_links"].astype(np.int32))
    if lengths.min() < 0 or lengths.sum() != len(links):
        raise ValueError("its routes do not add up")
    routed = legs.with_routes(by_car, lengths[lengths > 0], links)
    return Plans(saved[prefix + "end_time"][real], saved[prefix + "duration"][real], routed)


def _steps_of_activities(scenario: Scenario) -> tuple[Offsets, int]:
    """The step of each activity, and the number of steps. Trips may have gained legs since they were read."""
    legs = scenario.plans.legs
    if scenario.original and legs.stage_kinds:
        steps = read_steps(scenario.original.plans_file, None, ("car",), Problems(), "", {})
        return steps.real, len(steps.kind)
    first = offsets(np.maximum(1, np.diff(legs.first)))
    return first[:-1], first[-1]
