"""What the checkpoints of all searches share: the run's fingerprint, and tables of legs as plain arrays."""

import hashlib
import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Indices, Objects, objects
from kineplan.traffic.model.attributes import Attributes
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.scenario import Scenario

START_AFRESH = "To start afresh, delete it or choose another output folder (--out)."
_WITHOUT_EFFECT = (
    "counts",
    "name",
    "notes",
    "inputs",
    "original",
    "person_details",
    "activity_details",
    "edits",
)

Fingerprint = dict[str, str]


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


def refuse_unfinished(path: Path) -> None:
    """Raise unless the file at `path` is the checkpoint of a run that came to its end."""
    with opened(path) as saved:
        if not saved.get("finished"):
            raise cut_short(path)


def cut_short(path: Path) -> InputError:
    return InputError(f"{path} is from a run that was cut short. Go on with it (--resume). {START_AFRESH}")


@contextmanager
def opened(path: Path) -> Iterator[Mapping[str, Any]]:
    try:
        with path.open("rb") as file, np.load(file) as saved:
            yield saved
    except InputError:
        raise
    except (LookupError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or is no checkpoint ({error}). {START_AFRESH}") from None


def legs_as_arrays(legs: Legs, prefix: str) -> dict[str, np.ndarray]:
    """A table of legs for `np.savez`.

    A column of objects becomes their positions in a list, which is JSON.
    """
    arrays = {}
    for field in fields(legs):
        column = getattr(legs, field.name)
        if isinstance(column, tuple):
            column = np.array(json.dumps(column))
        elif column.dtype == object:
            column, values = _numbered(column)
            arrays[f"{prefix}{field.name}_values"] = np.array(json.dumps(values, default=list))
        arrays[prefix + field.name] = column
    return arrays


def _numbered(column: Objects) -> tuple[Indices, list[Any]]:
    """Each item's position in a list of the distinct ones, and that list.

    Most items are the very same object, and addresses are much quicker to compare than values.
    """
    addresses = np.fromiter(map(id, column), np.uintp, len(column))
    _, firsts, of_object = np.unique(addresses, return_index=True, return_inverse=True)
    distinct: dict[Any, int] = {}
    numbers = np.empty(len(firsts), np.int32)
    for at in np.argsort(firsts):
        numbers[at] = distinct.setdefault(column[firsts[at]], len(distinct))
    return numbers[of_object], list(distinct)


def legs_from_arrays(saved: Mapping[str, Any], prefix: str) -> Legs:
    columns: dict[str, Any] = {}
    for field in fields(Legs):
        column = saved[prefix + field.name]
        if column.dtype.kind == "U":
            column = tuple(json.loads(str(column)))
        elif f"{prefix}{field.name}_values" in saved:
            values = json.loads(str(saved[f"{prefix}{field.name}_values"]))
            column = objects(
                each if isinstance(each, str) else Attributes([*map(tuple, each)]) for each in values
            )[column]
        columns[field.name] = column
    return Legs(**columns)
