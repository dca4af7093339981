"""TNTP, the format of the Transportation Networks for Research collection, as tables.

A network is NAME_net.tntp, with NAME_trips.tntp and perhaps NAME_node.tntp beside it. A file begins with
metadata in angle brackets. "~" begins a comment, and ";" ends a row. Nodes below <FIRST THRU NODE> are
centroids.

A link's speed is its length over its free-flow time: the collection's own results ignore the column of speed
limits. The format fixes no units. Those that neither an option nor the header states are found by trying
each: the median speed must be that of a road, and the lengths must fit the coordinates. If that leaves more
than one pair of units, or none, the import stops.
"""

import re
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kineplan.errors import InputError
from kineplan.tables import MAX_TABLE_BYTES, Table, has_suffix, loose, read_text
from kineplan.traffic.base.arrays import Flags, Floats, Objects
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.tabular.link_table import read_roads
from kineplan.traffic.formats.tabular.units import LENGTHS, TIMES, Units
from kineplan.traffic.formats.xmlfile import number

PROFILE = "07:00-08:00"
"""When the trips leave. A trip table is for the period of the capacities, which is taken as an hour."""
ROAD_SPEEDS = (10.0, 130.0)
"""The bounds on the median link's km/h."""

_NAME = re.compile(r"(?:(.*)[_.-])?(net|node|trip)s?\.tntp(?:\.gz|\.zst)?", re.IGNORECASE)
_LINK_COLUMNS = ("init_node", "term_node", "capacity", "length", "free_flow_time")
"""The first columns of a network. Then come B, power, speed limit, toll and type."""
_TOLL = 8
_INSTANT = 0.5
"""The seconds of a link with no free-flow time. Any link takes at least one in the queue model."""
_ENTRY = re.compile(r"([^\s:;]+)\s*:\s*([^\s:;]+)")
_TOTAL_TOLERANCE = 0.005


class _File(NamedTuple):
    metadata: dict[str, str]
    """By `loose` name."""
    comments: list[str]
    rows: list[str]
    lines: list[int]


def is_tntp(source: Any) -> bool:
    """Whether `source` is the path of a TNTP file."""
    return has_suffix(source, ".tntp")


def find_network(folder: Path) -> Path | None:
    """The one network file in a folder."""
    return _only(folder, [file for file in folder.iterdir() if _name_and_kind(file)[1] == "net"])


def find_beside(network: Path, kind: str) -> Path | None:
    """The "trip" or "node" file of a network: that with its name or, beside a lone network, with any."""
    if not network.is_file():
        raise InputError(f"{network}: there is no such file. Check the path.")
    name = _name_and_kind(network)[0]
    files = {file: _name_and_kind(file) for file in network.parent.iterdir()}
    found = [file for file, parts in files.items() if parts == (name, kind)]
    if not found and not any(parts[1] == "net" and parts[0] != name for parts in files.values()):
        found = [file for file, parts in files.items() if parts[1] == kind]
    return _only(network.parent, found)


def scenario_name(network: Path) -> str:
    """A network file's name without its ending."""
    match = _NAME.fullmatch(network.name)
    return (match and match[1]) or network.name.partition(".")[0]


def read_nodes(path: Path, problems: Problems) -> Table:
    """A node file: a header, which may be absent, and rows of an id, x and y."""
    file = _read(path)
    names = ["node", "x", "y"]
    header = _cells(file.rows[0]) if file.rows else []
    if header and np.isnan(number(header[0])):
        file = file._replace(rows=file.rows[1:], lines=file.lines[1:])
        if len(header) > 1 and loose(header[1]).startswith(("y", "lat")):
            names = ["node", "y", "x"]
    return _table(path, file, names, problems)


def read_trips(path: Path, problems: Problems) -> Table:
    """A trip table: a line "Origin 1", followed by entries such as "2 : 100.0;", and so on."""
    file = _read(path)
    origin = None
    entries: list[tuple[str, str, str]] = []
    lines: list[int] = []
    for row, line in zip(file.rows, file.lines, strict=True):
        rest = row
        if heading := re.match(r"origin\s*([^\s:;]+)\s*:?", row, re.IGNORECASE):
            origin = heading[1]
            rest = row[heading.end() :]
        if origin is None or _ENTRY.sub("", rest).replace(";", "").strip():
            example = 'Write a line "Origin 1", and below it destinations and trips, as in "2 : 100.0;".'
            raise InputError(f"{path}, line {line}: {row[:40]!r} is not understood. {example}")
        found = [(origin, stop, count) for stop, count in _ENTRY.findall(rest) if number(count) != 0]
        entries += found
        lines += [line] * len(found)
    cells = np.array(entries, dtype=object).reshape(-1, 3)
    names = ["origin", "destination", "trips"]
    table = Table(str(path), names, cells, np.array(lines, dtype=np.int64), report=problems.fault)
    total = table.numbers("trips").sum()
    stated = number(file.metadata.get("totalodflow"))
    if abs(total - stated) > max(_TOTAL_TOLERANCE * stated, 0.5):
        cause = f"the trips add up to {total:,.10g}, but <TOTAL OD FLOW> is {stated:,.10g}"
        problems.fault(f"{path}: {cause}. If the file is whole, correct that line.")
    return table


def read_links(
    path: Path, nodes: Table | None, units: Units, time_unit: str | None, problems: Problems
) -> tuple[Table, Units]:
    """A network file as a table of links with speeds, and the units of that table.

    Args:
        path: The file.
        nodes: The table of nodes, whose coordinates may settle the unit of length.
        units: What the user stated.
        time_unit: The unit of the free-flow times, if the user stated it.
        problems: Gathers faults and notes.
    """
    file = _read(path)
    headers = [text.lower() for text in (*file.comments, file.metadata.get("originalheader", ""))]
    if file.rows and "capacity" in file.rows[0].lower():  # A header that lacks its "~".
        headers.append(file.rows[0].lower())
        file = file._replace(rows=file.rows[1:], lines=file.lines[1:])
    given = _table(path, file, list(_LINK_COLUMNS), problems)
    length = given.numbers("length", minimum=0)
    time = given.numbers("free_flow_time", minimum=0)
    _check_links(given, file, headers, problems)
    problems.stop_if_any()
    _check_times(path, length, time)
    length_unit = _stated(path, headers, "length", units.length, LENGTHS)
    time_unit = _stated(path, headers, "time", time_unit, TIMES)
    units = units._replace(speed="m/s", capacity_per=units.capacity_per or "link")
    pairs = product(
        [length_unit] if length_unit else ["m", "km", "ft", "mi"],
        [time_unit] if time_unit else ["min", "h", "s"],
    )
    speeds = {pair: 3.6 * _median_speed(length * LENGTHS[pair[0]], time * TIMES[pair[1]]) for pair in pairs}

    def in_units(pair: tuple[str, str]) -> tuple[Table, Units]:
        return _with_speeds(given, length, time * TIMES[pair[1]], pair[0]), units._replace(length=pair[0])

    fitting = [pair for pair, speed in speeds.items() if ROAD_SPEEDS[0] <= speed <= ROAD_SPEEDS[1]]
    if length_unit and time_unit:
        fitting = [(length_unit, time_unit)]
    elif len(fitting) > 1 and nodes and units.coordinates != "none":
        fitting = [pair for pair in fitting if _fits_the_map(*in_units(pair), nodes)] or fitting
    if len(fitting) != 1:
        raise InputError(f"{path}: {_ask_for_units({pair: speeds[pair] for pair in fitting})}")
    pair = fitting[0]
    what = f"lengths are taken in {pair[0]} and free-flow times in {pair[1]}"
    problems.notes.append(f"{path}: {what}, so the median link has {speeds[pair]:.3g} km/h.")
    problems.notes.append("Capacities are taken as vehicles an hour. Queues take the place of B and power.")
    return in_units(pair)


def centroids(network: Path, node_ids: Objects) -> Flags:
    """Which of these nodes no trip may pass through, by a network file's <FIRST THRU NODE>."""
    first = number(_read(network).metadata.get("firstthrunode", "1"))
    if np.isnan(first):
        raise InputError(f"{network}: <FIRST THRU NODE> is no number. Give 1 if trips may pass every node.")
    return np.array([1 <= number(node) < first for node in node_ids], dtype=np.bool_)


def _name_and_kind(file: Path) -> tuple[str, str]:
    match = _NAME.fullmatch(file.name.lower())
    return (match[1] or "", match[2]) if match and not file.name.startswith(".") else ("", "")


def _only(folder: Path, found: list[Path]) -> Path | None:
    if len(found) > 1:
        first, second = sorted(found)[:2]
        raise InputError(f"{folder} holds both {first.name} and {second.name}. Name the one to use.")
    return found[0] if found else None


def _read(path: Path) -> _File:
    file = _File({}, [], [], [])
    for line, text in enumerate(read_text(path, MAX_TABLE_BYTES).split("\n"), start=1):
        if entry := re.match(r"\s*<([^>]*)>(.*)", text):
            name = loose(entry[1])
            file.metadata[name] = entry[2] if name == "originalheader" else entry[2].partition("~")[0]
            if name == "endofmetadata":  # What stood above is a title.
                file.rows.clear()
                file.lines.clear()
            continue
        row, _, comment = text.partition("~")
        if row := row.strip().strip("; \t"):
            file.rows.append(row)
            file.lines.append(line)
        elif comment:
            file.comments.append(comment)
    return file


def _cells(row: str) -> list[str]:
    return row.replace(";", " ").split()


def _table(path: Path, file: _File, names: list[str], problems: Problems) -> Table:
    """The first cells of each row, under `names`."""
    rows = [_cells(row) for row in file.rows]
    for row, line in zip(rows, file.lines, strict=True):
        if len(row) < len(names):
            wanted = f"It needs {', '.join(names)}, with tabs or spaces between them."
            raise InputError(f"{path}, line {line}: the row has too few values. {wanted}")
    cells = np.array([row[: len(names)] for row in rows], dtype=object).reshape(-1, len(names))
    return Table(str(path), names, cells, np.array(file.lines, dtype=np.int64), report=problems.fault)


def _check_links(table: Table, file: _File, headers: list[str], problems: Problems) -> None:
    path = table.source
    stated = number(file.metadata.get("numberoflinks"))
    if abs(stated - len(table)) > 0:
        cause = f"there are {len(table):,} links, but <NUMBER OF LINKS> is {stated:,.0f}"
        problems.fault(f"{path}: {cause}. If the file is whole, correct that line.")
    for header in headers:
        places = [header.find(word) for word in ("capacity", "length", "time")]
        if min(places) >= 0 and places != sorted(places):
            problems.fault(f"{path}: the columns must begin with {', '.join(_LINK_COLUMNS)}. Reorder them.")
    if len(table) and (table.numbers("capacity") == 1).all():
        cause = "every capacity is 1, so the delays are all in B, which queues cannot use"
        problems.fault(f"{path}: {cause}. Give capacities in vehicles an hour.")
    if any(number(cell) > 0 for row in file.rows for cell in _cells(row)[_TOLL : _TOLL + 1]):
        problems.notes.append(f"{path}: the column toll is not read. Give tolls as a road-pricing file.")


def _check_times(path: Path, length: Floats, time: Floats) -> None:
    """Refuse a column of free-flow times that holds something else, as one published network's does."""
    known = (length > 0) & (time > 0)
    if not known.any():
        raise InputError(f"{path}: no link has both a length and a free-flow time. Check the file.")
    covariance = np.cov(np.log([length[known], time[known]]), bias=True)
    if known.sum() >= 100 and covariance[0, 1] < -0.5 * np.sqrt(covariance[0, 0] * covariance[1, 1]) - 1e-9:
        raise InputError(f"{path}: the longer a link, the less its free-flow time. Check the fifth column.")


def _stated(
    path: Path, headers: list[str], column: str, option: str | None, known: dict[str, float]
) -> str | None:
    """The unit of a column: that of the option, or else that in a header, as in "Length (ft)"."""
    words = [loose(word) for text in headers for word in re.findall(rf"{column}\s*[(\[](\w+)[)\]]", text)]
    in_header = next((word for word in words if word in known), None)
    if option and in_header and known[option] != known[in_header]:
        raise InputError(f"{path}: the header gives the {column} in {in_header}, not {option}. Correct one.")
    return option or in_header


def _median_speed(metres: Floats, seconds: Floats) -> float:
    known = (metres > 0) & (seconds > 0)
    return float(np.median(metres[known] / seconds[known]))


def _with_speeds(given: Table, length: Floats, seconds: Floats, unit: str) -> Table:
    """The table with speeds in m/s, at which each link takes its free-flow time."""
    usual = _median_speed(length, seconds)
    length = np.where(length > 0, length, usual * seconds)
    speed = np.where(length > 0, length / np.where(seconds > 0, seconds, _INSTANT), usual) * LENGTHS[unit]
    speed *= 1 - 1e-12  # The queue model rounds times down, and 360 seconds must not become 359.
    columns = [given.text(name) for name in _LINK_COLUMNS[:3]] + [length.astype(str), speed.astype(str)]
    cells = np.column_stack(columns).astype(object)
    return Table(given.source, [*_LINK_COLUMNS[:4], "free_speed"], cells, given.lines)


def _fits_the_map(links: Table, units: Units, nodes: Table) -> bool:
    try:
        read_roads(links, nodes, units, Problems(), {})
    except InputError:
        return False
    return True


def _ask_for_units(speeds: dict[tuple[str, str], float]) -> str:
    cause = "TNTP does not say in which units lengths and free-flow times are. See the network's README"
    options = [
        f"--length-unit {length} --time-unit {time} ({speed:.0f} km/h)"
        for (length, time), speed in speeds.items()
    ]
    if options:
        return f"{cause}. These give the median link a road's speed: {' or '.join(options)}."
    return f"{cause}, and give both --length-unit and --time-unit: no others give a road's speed."
