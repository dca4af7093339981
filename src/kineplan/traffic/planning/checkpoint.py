"""The state of a planning run between two epochs, and the file that holds it.

Version 3 has times by activity and routes by leg or, where trips can change their legs, the whole table of
legs. Version 2 had only the former, and judged plans by their punctual day. Version 1 had times and routes in
one sequence of *steps*: the activities, stage activities included, each with the leg that leaves it.
"""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kineplan import __version__
from kineplan.errors import InputError
from kineplan.outputs import output_file
from kineplan.traffic.base.arrays import Indices, Offsets, offsets
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.checkpoints import (
    START_AFRESH,
    Fingerprint,
    fingerprint,
    legs_as_arrays,
    legs_from_arrays,
    opened,
)
from kineplan.traffic.coevolution.checkpoint import is_of_search
from kineplan.traffic.formats.matsim.population import read_steps
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.model.checks import checked_plans
from kineplan.traffic.model.plans import CAR, Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.planning.expectation import Expectation
from kineplan.traffic.planning.options import Objective, PlannerOptions, Request
from kineplan.traffic.planning.protection import Protection, no_protection
from kineplan.traffic.records.day_record import DayRecord

FORMAT_VERSION = 3
SAVING_SHARE = 0.02
_ROUTES = ("route_first", "route_links", "filled_in")


class EpochFigures(NamedTuple):
    mean_score: float
    mean_trip_min: float
    unfinished_trips: float
    drawn: float
    """How many persons drew."""
    cpu_s: float
    """So far."""
    expected_score: float = np.nan
    """On the noisy days by which the epochs are judged."""

    @classmethod
    def of(cls, day: DayRecord, expected: Expectation, drawn: int = 0, cpu_s: float = 0.0) -> "EpochFigures":
        score = expected.headline["mean_score"]
        return cls(day.mean_score, day.mean_trip_min, day.unfinished_trips, drawn, cpu_s, score)


@dataclass(frozen=True)
class Progress:
    """All that the next epoch depends on."""

    plans: Plans
    best: Plans
    merit: float
    """That of `best`; NaN if it is still to be judged."""
    idle: Indices
    """For each person, the epochs since she last drew."""
    protection: Protection
    gridlocks: int
    """How many planned days have locked."""
    history: list[EpochFigures]
    """The figures of the given day, then those of each epoch."""


def run_fingerprint(scenario: Scenario, request: Request, objective: Objective) -> Fingerprint:
    """Only the constants that the caller changed count, so a release may have other defaults."""
    shift = request.max_shift_seconds
    asked = request.epochs, objective, shift, float(request.compliance), float(request.jitter), request.seed
    usual = vars(PlannerOptions())
    changed = {name: value for name, value in vars(request.options).items() if value != usual[name]}
    return fingerprint(
        scenario, asked=asked, rules=(request.free_times, request.modes), changed_constants=changed
    )


class Saver:
    """Keeps a run's checkpoint about up to date. With no `path`, it does nothing."""

    def __init__(self, path: Path | None, run: Fingerprint, request: Request) -> None:
        self._path = path
        self._run = run
        self._request = request
        self._due = 0.0
        self.saved_rows = 1
        """Of the history. A file is not replaced unless the run has gone on from there."""

    def save_if_due(self, progress: Progress) -> None:
        """Save as often as takes `SAVING_SHARE` of the run's time."""
        if time.monotonic() >= self._due:
            self.save(progress)

    def save(self, progress: Progress) -> None:
        if self._path and len(progress.history) > self.saved_rows:
            began = time.monotonic()
            _save(progress, self._path, self._run, self._request)
            self.saved_rows = len(progress.history)
            self._due = began + (time.monotonic() - began) / SAVING_SHARE


def _save(progress: Progress, path: Path, run: Fingerprint, request: Request) -> None:
    """Replace the file at `path` in one step. `run` is the fingerprint of the run."""
    whole_legs = request.modes or bool(progress.plans.legs.ridden.any())
    content: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "run": json.dumps(run),
        "finished": len(progress.history) > request.epochs,
        "merit": progress.merit,
        "idle": progress.idle,
        **progress.protection._asdict(),
        "gridlocks": progress.gridlocks,
        "history": progress.history,
        **_arrays(progress.plans, "", whole_legs),
    }
    if progress.best is not progress.plans:
        content |= _arrays(progress.best, "best_", whole_legs)
    with output_file(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **content)


def restore(path: Path, scenario: Scenario, run: Fingerprint) -> Progress:
    """The progress in a file, which must be from the run with this fingerprint.

    Only the parts that both fingerprints have are compared, so a later release may add some. Version 1 took
    its fingerprint in another way. Its plans need only fit the scenario.
    """
    other_run = InputError(f"{path} is from a run with other input files or options. {START_AFRESH}")
    if is_of_search(path):
        raise other_run
    with opened(path) as saved:
        version = int(saved["format_version"])
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} is from kineplan {saved['version']}. Resume with that version. {START_AFRESH}"
            )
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
        unprotected = no_protection(len(scenario.population))._asdict()
        protection = frozen(Protection._make(saved.get(name, each) for name, each in unprotected.items()))
        merit = float(saved["merit"]) if version == FORMAT_VERSION else np.nan
        return Progress(plans, best, merit, saved["idle"], protection, int(saved["gridlocks"]), history)


def _arrays(plans: Plans, prefix: str, whole_legs: bool) -> dict[str, np.ndarray]:
    """What planning changes."""
    times = {prefix + "end_time": plans.end_time, prefix + "duration": plans.duration}
    if whole_legs:
        return times | legs_as_arrays(plans.legs, prefix)
    return times | {prefix + name: getattr(plans.legs, name) for name in _ROUTES}


def _plans(saved: Mapping[str, Any], prefix: str, scenario: Scenario) -> Plans:
    if prefix + "mode" in saved:
        legs = legs_from_arrays(saved, prefix)
    else:
        legs = replace(scenario.plans.legs, **{name: saved[prefix + name] for name in _ROUTES})
    return Plans(saved[prefix + "end_time"], saved[prefix + "duration"], legs)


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
