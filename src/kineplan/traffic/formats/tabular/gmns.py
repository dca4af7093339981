"""The files of a GMNS folder, and what its config and its groups of uses state.

GMNS, the General Modeling Network Specification, is a folder of CSV files with fixed names.
"""

from pathlib import Path
from typing import NamedTuple

from kineplan.errors import InputError
from kineplan.tables import loose, read_table
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.tabular.units import LENGTHS, SPEEDS, one_of
from kineplan.traffic.formats.tabular.uses import UseGroups, split_uses

_SETTINGS = {"long_length": LENGTHS, "short_length": LENGTHS, "speed": SPEEDS}
"""The columns of a config that state a unit, with the units that each allows."""
_NOT_READ = {
    "movement": "every turn is allowed",
    "movement_tod": "every turn is allowed all day",
    "segment": "a link is the same along its length",
    "segment_tod": "only link_tod.csv changes links during the day",
    "lane_tod": "only link_tod.csv changes links during the day",
    "segment_lane_tod": "only link_tod.csv changes links during the day",
    "signal_timing_plan": "there are no signals",
}
"""The tables that would change a day but are not read, and what holds instead."""


class Folder(NamedTuple):
    """The files that are read; None for one that is absent."""

    links: Path | None = None
    nodes: Path | None = None
    trips: Path | None = None
    config: Path | None = None
    use_groups: Path | None = None
    link_tod: Path | None = None
    time_sets: Path | None = None


def find_tables(folder: Path, problems: Problems, *, with_trips: bool, with_nodes: bool) -> Folder:
    """The tables in a folder.

    Args:
        folder: Where to look.
        problems: Gets a note for each table that is not read.
        with_trips: Whether to look for a table of trips.
        with_nodes: Whether to look for a table of nodes.
    """
    for stem, instead in _NOT_READ.items():
        if file := _find(folder, stem):
            problems.notes.append(f"{file} is not read: {instead}.")
    return Folder(
        links=_find(folder, "link"),
        nodes=_find(folder, "node") if with_nodes else None,
        trips=_find(folder, "demand", "trip") if with_trips else None,
        config=_find(folder, "config"),
        use_groups=_find(folder, "use_group"),
        link_tod=_find(folder, "link_tod"),
        time_sets=_find(folder, "time_set_definition"),
    )


def read_config(path: Path) -> dict[str, str | None]:
    """The units and the coordinate system that a config states."""
    table = read_table(path, [(*_SETTINGS, "crs", "dataset_name")])
    if len(table) > 1:
        raise InputError(f"{table.place(1)}: a GMNS config has one row of values. Remove the others.")
    present = [name for name in (*_SETTINGS, "crs") if table.find(name) and len(table)]
    given = {name: table.text(name, missing=True)[0] for name in present}
    return given | {n: one_of(given.get(n), known, f"{path}, {n}") for n, known in _SETTINGS.items()}


def read_use_groups(path: Path) -> UseGroups:
    """The uses in each group of use_group.csv."""
    table = read_table(path, ["use_group", "uses"])
    rows = zip(table.text("use_group"), table.text("uses"), strict=True)
    return {loose(group): split_uses(uses) for group, uses in rows}


def _find(folder: Path, *stems: str) -> Path | None:
    """The folder's table with one of these names, in any letter case, plural or compressed."""
    names = {f"{stem}{s}.csv{zipped}" for stem in stems for s in ("", "s") for zipped in ("", ".gz", ".zst")}
    found = sorted(file for file in folder.iterdir() if file.name.lower() in names)
    if len(found) > 1:
        raise InputError(f"{folder} holds both {found[0].name} and {found[1].name}. Move one away.")
    return found[0] if found else None
