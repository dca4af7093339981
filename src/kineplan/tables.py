"""Reading CSV tables and TOML files as people save or type them.

A table may be separated by commas, semicolons, tabs or bars, and have a title above its header, empty rows,
decimal commas, and any letter case in its header. What could mean two things is refused, never guessed.

    table = read_table("probes.csv", ["time", ("link", "link_id"), "count"])
    seconds, links, counts = table.times("time"), table.text("link"), table.numbers("count", minimum=0)
"""

import csv
import io
import re
import tomllib
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from math import inf, nan
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from kineplan.errors import InputError
from kineplan.outputs import StrPath

if TYPE_CHECKING:
    import pandas as pd

MAX_TABLE_BYTES = 500_000_000
MAX_COLUMNS = 10_000
MAX_TITLE_LINES = 100
MAX_TOML_BYTES = 2_000_000
MAX_TOML_DEPTH = 32

Name = str | tuple[str, ...]
"""A column's name, or its name followed by others that it may go by."""

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"}
_FLAGS = dict.fromkeys(["true", "yes", "y", "t", "1", "1.0"], 1) | dict.fromkeys(
    ["false", "no", "n", "f", "0", "0.0"], 0
)
_NUMBER = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{group} '’]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, group in (".,", ",.")
}
_CLOCK = re.compile(r"(\d+)(?:[:h]([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?)?(?:([ap])\.?m\.?)?")
_SPAN = re.compile(r"(\d+(?:\.\d+)?)(h|min|s)")


def read_chunks(path: StrPath, limit: int) -> Iterator[bytes]:
    """The content of a plain or compressed file, piece by piece, refused past `limit` bytes."""
    from xopen import xopen

    size = 0
    try:
        with xopen(path, "rb", threads=0) as file:
            while (chunk := file.read(1 << 18)) and (size := size + len(chunk)) <= limit:
                yield chunk
    except Exception as error:  # Each decompressor has error types of its own.
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: {error.strerror}. Check the path.") from None
        raise InputError(f"{path}: the archive is cut short or damaged ({error}). Copy it again.") from None
    if size > limit:
        raise InputError(f"{path}: its content is over the limit of {limit / 1e6:,.0f} MB.")


def read_text(path: StrPath, limit: int) -> str:
    """A UTF-8 file's text, with plain line ends."""
    data = b"".join(read_chunks(path, limit))
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
    else:
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
        line = text.count("\n", 0, text.index("\0")) + 1
    raise InputError(f'{path}, line {line}: this is not UTF-8 text. Save it as UTF-8 (Excel: "CSV UTF-8").')


def read_toml(path: StrPath) -> dict[str, Any]:
    """A TOML file's content. Pass each of its tables through `match_keys`."""
    text = read_text(path, MAX_TOML_BYTES)
    too_deep = InputError(f"{path}: values are nested deeper than the limit of {MAX_TOML_DEPTH}.")
    if re.search(rf"(?m)^[^=#\n.]*(\.[^=#\n.]*){{{MAX_TOML_DEPTH}}}", text):  # Slow to parse.
        raise too_deep
    try:
        content = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = f": {text.split(chr(10))[int(number[1]) - 1].strip()[:80]}" if number else ""
        advice = 'TOML needs `name = value`, a decimal point in numbers, and "straight quotes" round text.'
        raise InputError(f"{path}: {error}{line}\n{advice}") from None
    level: list[Any] = [content]
    for _ in range(MAX_TOML_DEPTH):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    if level:
        raise too_deep
    return content


def match_keys(given: Mapping[str, Any], known: Collection[str], place: str) -> dict[str, Any]:
    """`given` with its keys spelt as in `known`. An unknown or repeated key is an error at `place`."""
    spelling = {loose(name): name for name in known}
    matched: dict[str, Any] = {}
    for key, value in given.items():
        name = key if key in known else spelling.get(loose(key))
        if name is None:
            raise InputError(f"{place}: {key!r} is unknown. Use one of: {', '.join(known)}.")
        if name in matched:
            raise InputError(f"{place}: {name!r} is given twice. Remove one.")
        matched[name] = value
    return matched


def loose(name: str) -> str:
    """A name without what people vary in it: letter case, accents, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\u0300-\u036f\u200b\ufeff-]", "", unicodedata.normalize("NFKD", name)).casefold()


def parse_time(text: str) -> float:
    """The seconds in 8:30, 25:00:00, 8:30 pm, 8h30, 1.5 h, 90 min or 600 s; NaN for anything else."""
    text = "".join(text.lower().split())
    if span := _SPAN.fullmatch(text):
        return float(span[1]) * {"h": 3600, "min": 60, "s": 1}[span[2]]
    clock = _CLOCK.fullmatch(text)
    if not clock or not (clock[2] or clock[4]) or (clock[4] and float(clock[1]) > 12):
        return nan
    hours = float(clock[1]) % 12 + 12 * (clock[4] == "p") if clock[4] else float(clock[1])
    return hours * 3600 + int(clock[2] or 0) * 60 + float((clock[3] or "0").replace(",", "."))


def _readings(cell: str) -> dict[str, float]:
    """The number in `cell` under each decimal mark that gives one."""
    cell = " ".join(cell.replace("−", "-").split())
    return {
        mark: float(re.sub(rf"[^\d{mark}eE+-]", "", cell).replace(",", "."))
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(cell) and re.match(r"[^eE]*\d", cell)
    }


def _decimal_mark(cells: Iterable[str]) -> str | None:
    """The one decimal mark that the clear numbers among `cells` use."""
    marked = islice((cell for cell in cells if "." in cell or "," in cell), 10_000)
    marks = {mark for readings in map(_readings, marked) if len(readings) == 1 for mark in readings}
    return marks.pop() if len(marks) == 1 else None


def _refuse(message: str) -> NoReturn:
    raise InputError(message)


class Table:
    """Cells as text, converted a column at a time. Columns are found by `find`.

    A fault goes to `report`, which by default raises it. If `report` returns, the cell reads as missing.
    """

    def __init__(
        self,
        source: str,
        names: Sequence[str],
        cells: NDArray[np.object_],
        lines: NDArray[np.int64],
        *,
        separator: str = ",",
        report: Callable[[str], None] = _refuse,
        row_word: str = "line",
    ) -> None:
        self.source = source
        self.names = [_unescape(unicodedata.normalize("NFC", name)) for name in names]
        """The header as typed, without surrounding spaces."""
        self.lines = lines
        self._cells, self._separator, self._report, self._row_word = cells, separator, report, row_word

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        """The file and line of a row, to begin a message with."""
        return f"{self.source}, {self._row_word} {self.lines[row]}"

    def find(self, name: Name) -> str | None:
        """The header of the column that is spelt `name`, or else differs only as `loose` allows."""
        for each in [name] if isinstance(name, str) else name:
            similar = [header for header in self.names if loose(header) == loose(each)]
            found = [header for header in similar if header == each] or similar
            if len(found) > 1:
                _refuse(f"{self.source}: {len(found)} columns are named {each!r}. Rename or remove one.")
            if found:
                return found[0]
        return None

    def reject(self, bad: NDArray[np.bool_], name: Name, cause: str) -> None:
        """Report the cells of a column where `bad` holds, as "file, line 3: count '-1' <cause>"."""
        rows = np.flatnonzero(bad)
        if len(rows):
            more = f" ({len(rows) - 1:,} more like it, from {self.place(rows[1])})" if len(rows) > 1 else ""
            cell = self._column(name)[rows[0]].strip()[:60]
            self._report(f"{self.place(rows[0])}: {self.find(name)} {cell!r} {cause}{more}")

    def text(self, name: Name, *, missing: bool = False) -> NDArray[np.object_]:
        """A column of strings. Empty cells are faults unless `missing`."""
        codes, distinct = self._distinct(name)
        values = np.array([_unescape(cell) for cell in distinct], dtype=object)[codes]
        if not missing:
            self.reject(values == "", name, "is empty. Fill it in, or remove the row.")
        return values

    def numbers(
        self, name: Name, *, missing: bool = False, minimum: float = -inf, maximum: float = inf
    ) -> NDArray[np.float64]:
        """A column of finite numbers. With `missing`, an empty cell (or NA, NaN, null, -) is NaN."""
        values = self._numbers(name, self._column(name), missing, "is not a number.")
        self.reject(values < minimum, name, f"must be at least {minimum:g}.")
        self.reject(values > maximum, name, f"must be at most {maximum:g}.")
        return values

    def times(self, name: Name, *, missing: bool = False) -> NDArray[np.float64]:
        """A column of times of day, in seconds: as `parse_time` reads them, or plain numbers of seconds."""
        codes, distinct = self._distinct(name)
        clock = np.array([parse_time(cell) for cell in distinct], dtype=np.float64)[codes]
        plain = np.isnan(clock)
        advice = "Write a time as 08:30 or 08:30:00, with hours past 24 for the next day, or in seconds."
        values = self._numbers(name, np.where(plain, distinct[codes], "0"), missing, f"is no time. {advice}")
        self.reject(values < 0, name, f"is negative. {advice}")
        padded = np.array([bool(re.fullmatch(r"0\d{3,}", cell)) for cell in distinct], dtype=np.bool_)[codes]
        small = (values > 0) & ~(values > 24).any()
        self.reject(padded | small, name, f"could be hours or seconds. {advice} For seconds, add ' s'.")
        return np.where(plain, values, clock)

    def flags(self, name: Name, *, default: bool) -> NDArray[np.bool_]:
        """A column of true or false, yes or no, 1 or 0. An empty cell is `default`."""
        codes, distinct = self._distinct(name)
        words = [cell.lower() for cell in distinct]
        values = np.array([default if word in _MISSING else _FLAGS.get(word, -1) for word in words])[codes]
        self.reject(values < 0, name, "is neither true nor false.")
        return values > 0

    def _column(self, name: Name) -> NDArray[np.object_]:
        header = self.find(name)
        if header is None:
            _refuse(_lacks(self.source, [name], self.names))
        return self._cells[:, self.names.index(header)]

    def _distinct(self, name: Name) -> tuple[NDArray[np.intp], NDArray[np.object_]]:
        import pandas as pd

        codes, distinct = pd.factorize(self._column(name))
        return codes, np.array([cell.strip() for cell in distinct], dtype=object)

    @cached_property
    def _mark(self) -> str | None:
        return _decimal_mark(self._cells.ravel())

    def _numbers(self, name: Name, cells: NDArray[np.object_], missing: bool, cause: str) -> Any:
        import pandas as pd

        codes, distinct = pd.factorize(cells)
        mark = _decimal_mark(distinct)
        try:  # Most columns are plain, and Python reads those ten times as fast.
            marked = "".join(distinct)
            plain = np.char.replace(distinct.astype("T"), ",", ".") if mark == "," else distinct
            values = plain.astype(np.float64)
            clear = "." not in marked or mark == "." or (self._separator == "," and mark is None)
            if clear and "_" not in marked and np.isfinite(values).all():
                return values[codes]
        except ValueError:
            pass
        values, unclear = np.full(len(distinct), nan), np.zeros(len(distinct), dtype=np.bool_)
        for index, cell in enumerate(distinct):
            readings = _readings(cell)
            if len(set(readings.values())) > 1:
                chosen = mark or ("." if self._separator == "," and "." in cell else self._mark)
                values[index], unclear[index] = readings.get(chosen or "", nan), chosen is None
            elif readings:
                values[index] = readings.popitem()[1]
        absent = np.array([missing and cell.strip().lower() in _MISSING for cell in distinct], dtype=np.bool_)
        advice = "Remove the mark between thousands, or add a 0 to the decimals."
        self.reject(unclear[codes], name, f"could have a decimal or a thousands mark. {advice}")
        self.reject((~np.isfinite(values) & ~absent & ~unclear)[codes], name, cause)
        return np.where(np.isfinite(values), values, nan)[codes]


def _unescape(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell[:2] in ("'=", "'+", "'-", "'@") else cell


def _lacks(source: str, wanted: Iterable[Name], names: Iterable[str]) -> str:
    absent = ", ".join(name if isinstance(name, str) else " or ".join(name) for name in wanted)
    found = ", ".join(repr(name[:40]) for name in islice(filter(None, names), 30)) or "nothing"
    return f"{source}: no column is named {absent}. The header has {found}. Add or rename a column."


def _absent(required: Iterable[Name], names: Iterable[str]) -> list[Name]:
    present = set(map(loose, names))
    return [n for n in required if present.isdisjoint(map(loose, [n] if isinstance(n, str) else n))]


def read_table(
    source: "StrPath | pd.DataFrame",
    required: Sequence[Name],
    *,
    report: Callable[[str], None] = _refuse,
    label: str = "table",
) -> Table:
    """Read the table whose header has the `required` columns. A DataFrame is called `label` in messages."""
    import pandas as pd

    if isinstance(source, pd.DataFrame):
        frame = source.reset_index() if set(source.index.names) - {None, *source.columns} else source
        names = [str(name) for name in frame.columns]
        if absent := _absent(required, names):
            _refuse(_lacks(label, absent, names))
        # Whole floats lose their ".0": one missing value turns a column of ids into floats.
        cells = frame.astype(object).map(lambda cell: str(cell).removesuffix(".0" * isinstance(cell, float)))
        grid = np.where(frame.isna(), "", cells.to_numpy(dtype=object))
        return Table(label, names, grid, np.arange(len(frame)), report=report, row_word="row")
    text = read_text(source, MAX_TABLE_BYTES)
    skipped, separator, names = _find_header(str(source), text, required)
    grid, lines = _split(str(source), text.split("\n", skipped)[-1], separator, len(names), skipped + 1)
    for column in range(len(names), grid.shape[1]):
        for row in np.flatnonzero(grid[:, column] != ""):
            if grid[row, column].strip():
                _refuse(_too_wide(str(source), lines[row]))
    return Table(str(source), names, grid, lines, separator=separator, report=report)


def _find_header(source: str, text: str, required: Sequence[Name]) -> tuple[int, str, list[str]]:
    """How many lines stand above the header, the separator, and the header's names."""
    best: tuple[tuple[int, int], int, str, list[str]] = ((-len(required), 0), 0, ",", [])
    for number, line in enumerate(text[:2_000_000].split("\n", MAX_TITLE_LINES + 1)[: MAX_TITLE_LINES + 1]):
        for separator in ",;\t|":
            if line.count(separator) >= MAX_COLUMNS or len(line) > csv.field_size_limit():
                _refuse(f"{source}, line {number + 1}: over the limit of {MAX_COLUMNS:,} columns or 128 kB.")
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            while names and not names[-1].strip():
                names.pop()
            fit = (-len(_absent(required, names)), len(names))
            if fit > best[0] and (best[0][0] < 0 or fit[0] == 0):
                best = (fit, number, separator, names)
    _, skipped, separator, names = best
    if absent := _absent(required, names):
        _refuse(_lacks(source, absent, names))
    return skipped, separator, names


def _too_wide(source: str, line: int) -> str:
    advice = "Name every column, and put quotes round a cell that holds the separator (a decimal comma?)."
    return f"{source}, line {line}: the row has more cells than the header. {advice}"


def _split(source: str, text: str, separator: str, width: int, line: int) -> tuple[Any, NDArray[np.int64]]:
    """The cells and line numbers of the rows that are not empty. `text` begins with the header, at `line`."""
    import pandas as pd

    text = re.sub(rf"(?m)[{separator}]+$", "", text) if separator * 2 + "\n" in text else text
    if text.count("\n") * width > MAX_TABLE_BYTES:
        _refuse(f"{source}: over the limit of {MAX_TABLE_BYTES:,} cells.")
    try:
        frame = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            names=range(width + 1),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        if wide := re.search(r"in line (\d+), saw", str(error)):
            _refuse(_too_wide(source, line + int(wide[1]) - 1))
        row = re.search(r"row (\d+)", str(error))
        _refuse(f"{source}, line {line + int(row[1] if row else 0)}: a quote is never closed. Close it.")
    grid = frame.to_numpy()
    lines = line + np.arange(len(grid))
    if text.count("\n") > len(grid):  # A quoted cell spans lines.
        lines[1:] += np.cumsum(["".join(row).count("\n") for row in grid[:-1]], dtype=np.int64)
    empty = np.arange(len(grid))
    for column in grid.T:
        empty = empty[[not cell.strip() for cell in column[empty]]]
    return np.delete(grid, [0, *empty], axis=0), np.delete(lines, [0, *empty])
