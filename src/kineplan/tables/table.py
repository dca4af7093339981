"""A table's columns as text, numbers, times or flags, with the line of each fault."""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cached_property
from itertools import islice
from math import inf, nan
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from kineplan.errors import InputError
from kineplan.tables.cells import (
    FLAGS,
    MISSING,
    NO_TEXT,
    decimal_mark,
    loose,
    parse_time,
    readings_of,
    unescape,
)

Name = str | tuple[str, ...]
"""A column's name, or its name followed by others that it may go by."""
_TIME_ADVICE = "Write a time as 08:30 or 08:30:00, with hours past 24 for the next day."


def refuse(message: str) -> NoReturn:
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
        report: Callable[[str], None] = refuse,
        row_word: str = "line",
    ) -> None:
        self.source = source
        self.names = [unescape(name) for name in names]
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
                refuse(f"{self.source}: {len(found)} columns are named {each!r}. Rename or remove one.")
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
        """A column of strings. Empty cells are faults unless `missing`; then NA, NaN or null is empty."""
        codes, distinct = self._distinct(name)
        texts = ["" if missing and cell.lower() in NO_TEXT else unescape(cell) for cell in distinct]
        values = np.array(texts, dtype=object)[codes]
        if not missing:
            self.reject(values == "", name, "is empty. Fill it in, or remove the row.")
        return values

    def optional_text(self, name: Name) -> NDArray[np.object_]:
        """A column of strings that may have empty cells, or be absent."""
        return self.text(name, missing=True) if self.find(name) else np.full(len(self), "", object)

    def ids(self, name: Name, known: Container[str] = (), *, missing: bool = False) -> NDArray[np.object_]:
        """A column of ids. "7.0", as pandas saves a 7 in a column with gaps, is "7" unless it is `known`."""
        values = self.text(name, missing=missing)
        for row in [row for row, value in enumerate(values.tolist()) if value.endswith(".0")]:
            if values[row] not in known and values[row][:-2].removeprefix("-").isdecimal():
                values[row] = values[row][:-2]
        return values

    def numbers(
        self,
        name: Name,
        *,
        missing: bool | NDArray[np.bool_] = False,
        minimum: float = -inf,
        maximum: float = inf,
    ) -> NDArray[np.float64]:
        """A column of finite numbers. Where `missing`, an empty cell (or NA, NaN, null, -) is NaN."""
        values = self._numbers(name, self._column(name), missing, "is not a number.")
        self.reject(values < minimum, name, f"must be at least {minimum:g}.")
        self.reject(values > maximum, name, f"must be at most {maximum:g}.")
        return values

    def optional_numbers(
        self, name: Name, *, minimum: float = -inf, maximum: float = inf
    ) -> NDArray[np.float64]:
        """A column of numbers with NaN for empty cells, and for all if it is absent."""
        if not self.find(name):
            return np.full(len(self), nan)
        return self.numbers(name, missing=True, minimum=minimum, maximum=maximum)

    def times(
        self, name: Name, *, missing: bool = False, beside: Name | None = None, minutes: bool = False
    ) -> NDArray[np.float64]:
        """A column of times of day, in seconds: as `parse_time` reads them, or plain numbers of seconds.

        Plain numbers are refused if all of them could as well be hours, or clock times without the colon.

        Args:
            name: The column.
            missing: Whether a cell may be empty, which gives NaN.
            beside: Another column of times, if the table has it. Its plain numbers are in the same unit.
            minutes: Whether to refuse plain numbers too that could all be minutes after midnight.
        """
        clock, values = self._clocks_and_numbers(name, missing)
        self.reject(values < 0, name, f"is negative. {_TIME_ADVICE}")
        plain = values
        if beside and self.find(beside):
            plain = np.append(values, self._clocks_and_numbers(beside, True)[1])
        codes, distinct = self._distinct(name)
        padded = np.array([bool(re.fullmatch(r"0\d{3,}", cell)) for cell in distinct], dtype=np.bool_)[codes]
        other = _other_reading(plain[plain > 0], minutes)
        doubtful = padded | ((values > 0) & bool(other))
        advice = f"{_TIME_ADVICE} For seconds, add ' s'."
        self.reject(doubtful, name, f"could be {other or 'hours and minutes'} or seconds. {advice}")
        return np.where(np.isnan(clock), values, clock)

    def flags(self, name: Name, *, default: bool) -> NDArray[np.bool_]:
        """A column of true or false, yes or no, 1 or 0. An empty cell is `default`."""
        codes, distinct = self._distinct(name)
        words = [cell.lower() for cell in distinct]
        values = np.array([default if word in MISSING else FLAGS.get(word, -1) for word in words])[codes]
        self.reject(values < 0, name, "is neither true nor false.")
        return values > 0

    def _column(self, name: Name) -> NDArray[np.object_]:
        header = self.find(name)
        if header is None:
            refuse(lacks(self.source, [name], self.names))
        return self._cells[:, self.names.index(header)]

    def _distinct(self, name: Name) -> tuple[NDArray[np.intp], NDArray[np.object_]]:
        import pandas as pd

        codes, distinct = pd.factorize(self._column(name))
        return codes, np.array([cell.strip() for cell in distinct], dtype=object)

    def _clocks_and_numbers(self, name: Name, missing: bool) -> tuple[Any, Any]:
        """A column's spelt times, with NaN for other cells, and its plain numbers, with 0 for spelt times."""
        codes, distinct = self._distinct(name)
        clock = np.array([parse_time(cell) for cell in distinct], dtype=np.float64)[codes]
        cells = np.where(np.isnan(clock), distinct[codes], "0")
        return clock, self._numbers(name, cells, missing, f"is no time. {_TIME_ADVICE}")

    @cached_property
    def _mark(self) -> str | None:
        return decimal_mark(self._cells.ravel())

    def _numbers(self, name: Name, cells: NDArray[np.object_], missing: Any, cause: str) -> Any:
        import pandas as pd

        codes, distinct = pd.factorize(cells)
        mark = decimal_mark(distinct)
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
            readings = readings_of(cell)
            if len(set(readings.values())) > 1:
                chosen = mark or ("." if self._separator == "," and "." in cell else self._mark)
                values[index], unclear[index] = readings.get(chosen or "", nan), chosen is None
            elif readings:
                values[index] = readings.popitem()[1]
        absent = np.array([cell.strip().lower() in MISSING for cell in distinct], dtype=np.bool_)
        advice = "Remove the mark between thousands, or add a 0 to the decimals."
        self.reject(unclear[codes], name, f"could have a decimal or a thousands mark. {advice}")
        self.reject((~np.isfinite(values) & ~unclear)[codes] & ~(absent[codes] & missing), name, cause)
        return np.where(np.isfinite(values), values, nan)[codes]


def _other_reading(times: NDArray[np.float64], minutes: bool) -> str:
    """What else than seconds all these plain numbers could be; empty if nothing."""
    latest = times.max(initial=0)
    if 0 < latest <= 24:
        return "hours"
    # Timetables count on past midnight, so 2530 is a clock time too.
    if 100 <= latest < 3000 and (times % 1 == 0).all() and (times % 100 < 60).all():
        return "hours and minutes"
    return "minutes" if minutes and 0 < latest <= 30 * 60 else ""


def lacks(source: str, wanted: Iterable[Name], names: Iterable[str]) -> str:
    absent = ", ".join(name if isinstance(name, str) else " or ".join(name[:4]) for name in wanted)
    found = ", ".join(repr(name[:40]) for name in islice(filter(None, names), 30)) or "nothing"
    return f"{source}: no column is named {absent}. The header has {found}. Add or rename a column."
