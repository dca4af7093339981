"""Finding a table's header, separator and rows."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kineplan.outputs import StrPath
from kineplan.tables.cells import loose
from kineplan.tables.files import read_text
from kineplan.tables.table import Name, Table, lacks, refuse

if TYPE_CHECKING:
    import pandas as pd


MAX_TABLE_BYTES = 500_000_000
MAX_COLUMNS = 10_000
MAX_TITLE_LINES = 100


def _absent(required: Iterable[Name], names: Iterable[str]) -> list[Name]:
    present = set(map(loose, names))
    return [n for n in required if present.isdisjoint(map(loose, [n] if isinstance(n, str) else n))]


def read_table(
    source: "StrPath | pd.DataFrame",
    required: Sequence[Name],
    *,
    report: Callable[[str], None] = refuse,
    label: str = "table",
) -> Table:
    """Read the table whose header has the `required` columns. A DataFrame is called `label` in messages."""
    import pandas as pd

    if isinstance(source, pd.DataFrame):
        frame = source.reset_index() if set(source.index.names) - {None, *source.columns} else source
        names = [str(name) for name in frame.columns]
        if absent := _absent(required, names):
            refuse(lacks(label, absent, names))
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
                refuse(_too_wide(str(source), lines[row]))
    return Table(str(source), names, grid, lines, separator=separator, report=report)


def _find_header(source: str, text: str, required: Sequence[Name]) -> tuple[int, str, list[str]]:
    """How many lines stand above the header, the separator, and the header's names."""
    best: tuple[tuple[int, int], int, str, list[str]] = ((-len(required), 0), 0, ",", [])
    for number, line in enumerate(text[:2_000_000].split("\n", MAX_TITLE_LINES + 1)[: MAX_TITLE_LINES + 1]):
        for separator in ",;\t|":
            if line.count(separator) >= MAX_COLUMNS or len(line) > csv.field_size_limit():
                if best[0][0] == 0:  # A long row below the header, such as one with a geometry.
                    continue
                refuse(f"{source}, line {number + 1}: over the limit of {MAX_COLUMNS:,} columns or 128 kB.")
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            while names and not names[-1].strip():
                names.pop()
            fit = (-len(_absent(required, names)), len(names))
            if fit > best[0] and (best[0][0] < 0 or fit[0] == 0):
                best = (fit, number, separator, names)
    _, skipped, separator, names = best
    if absent := _absent(required, names):
        refuse(lacks(source, absent, names))
    return skipped, separator, names


def _too_wide(source: str, line: int) -> str:
    advice = "Name every column, and put quotes round a cell that holds the separator (a decimal comma?)."
    return f"{source}, line {line}: the row has more cells than the header. {advice}"


def _split(source: str, text: str, separator: str, width: int, line: int) -> tuple[Any, NDArray[np.int64]]:
    """The cells and line numbers of the rows that are not empty. `text` begins with the header, at `line`."""
    import pandas as pd

    text = (
        re.sub(rf"(?m)(?<![{separator}])[{separator}]++$", "", text) if separator * 2 + "\n" in text else text
    )
    if text.count("\n") * width > MAX_TABLE_BYTES:
        refuse(f"{source}: over the limit of {MAX_TABLE_BYTES:,} cells.")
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
            refuse(_too_wide(source, line + int(wide[1]) - 1))
        row = re.search(r"row (\d+)", str(error))
        refuse(f"{source}, line {line + int(row[1] if row else 0)}: a quote is never closed. Close it.")
    grid = frame.to_numpy()
    lines = line + np.arange(len(grid))
    if text.count("\n") > len(grid):  # A quoted cell spans lines.
        lines[1:] += np.cumsum(["".join(row).count("\n") for row in grid[:-1]], dtype=np.int64)
    empty = np.arange(len(grid))
    for column in grid.T:
        empty = empty[[not cell.strip() for cell in column[empty]]]
    return np.delete(grid, [0, *empty], axis=0), np.delete(lines, [0, *empty])
