"""Writing CSV tables, fast, and so that a spreadsheet runs none of their text as a formula."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# What a spreadsheet would run as a formula. A sign before digits and separators is a number or an id.
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d._+-]*$)")
_BLOCK_CELLS = 1 << 17


def write_table(table: "pd.DataFrame | Iterable[pd.DataFrame]", path: Path, *, separator: str = ",") -> None:
    """Write a CSV file, gzipped if the name says so. Text that looks like a formula gains an apostrophe.

    A table that is too large to hold may come as blocks of its rows. The text is that of `DataFrame.to_csv`,
    which takes several times as long.
    """
    import pandas as pd
    from xopen import xopen

    with xopen(path, "wb", threads=0) as file:
        for number, block in enumerate([table] if isinstance(table, pd.DataFrame) else table):
            if number == 0:
                file.write(
                    _lines([[name] for name in _cells(block.columns.astype(str), separator)], separator)
                )
            arrays = [column.array for _, column in block.items()]
            step = max(256, _BLOCK_CELLS // max(len(arrays), 1))
            for start in range(0, len(block), step):
                columns = [_cells(each[start : start + step], separator) for each in arrays]
                file.write(_lines(columns, separator))


def _lines(columns: list[list[str]], separator: str) -> bytes:
    if len(columns) == 1:  # Readers skip a blank line.
        columns = [[cell or '""' for cell in columns[0]]]
    return ("\n".join(map(separator.join, zip(*columns, strict=True))) + "\n").encode()


def _cells(column: Any, separator: str) -> list[str]:
    """A column's cells. Each distinct number is spelled once, and text is searched in one piece."""
    import numpy as np
    import pandas as pd

    if column.dtype.kind != "O":
        which, values = pd.factorize(column)
        values = np.asarray(values)
        if values.dtype == np.float32:  # As a double it would gain digits.
            spelled = values.astype(str).tolist()
        else:
            spelled = (
                map(repr, values.tolist()) if values.dtype.kind in "biuf" else pd.Index(values).astype(str)
            )
        return np.array([*spelled, ""], dtype=object)[which].tolist()
    cells = np.asarray(column, dtype=object).tolist()
    try:
        joined = "\0" + "\0".join(cells)
    except TypeError:
        cells = pd.Series(column).astype("string").fillna("").tolist()
        joined = "\0" + "\0".join(cells)
    to_quote = any(mark in joined for mark in (separator, '"', "\n", "\r"))
    if to_quote or any(mark in joined and "\0" + mark in joined for mark in "=@\t+-"):
        safe = {cell: _as_text(cell, separator) for cell in set(cells)}
        return [safe[cell] for cell in cells]
    return cells


def _as_text(cell: str, separator: str) -> str:
    cell = "'" + cell if _FORMULA.match(cell) else cell
    if separator in cell or '"' in cell or "\n" in cell or "\r" in cell:
        return '"' + cell.replace('"', '""') + '"'
    return cell
