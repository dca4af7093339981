"""Writing results: whole or not at all, never over an input, and with text that stays text."""

import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kineplan.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

StrPath = str | os.PathLike[str]

# What a spreadsheet would run as a formula. A sign before digits and separators is a number or an id.
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d._+-]*$)")
_SCRATCH = ".partial-"
_BLOCK_CELLS = 1 << 17


@contextmanager
def output_folder(folder: StrPath, *, inputs: Iterable[StrPath] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` once all of them are written.

    An error or a full disk leaves earlier results whole. So does a file that would replace one of
    `inputs`; call `refuse_overwrite` first to learn of that before a long run.
    """
    import tempfile

    folder, inputs = Path(folder), list(inputs)
    folder.mkdir(parents=True, exist_ok=True)
    _sweep(folder, inputs)
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder) as scratch, _locked(Path(scratch)):
        yield Path(scratch)
        written = sorted(Path(scratch).iterdir())
        refuse_overwrite(folder, [file.name for file in written], inputs)
        for file in written:
            file.replace(folder / file.name)


@contextmanager
def _locked(scratch: Path) -> Iterator[bool]:
    """Lock a folder, and yield whether that worked. The system lifts the lock however the process ends."""
    with ExitStack() as stack:
        held = False
        with suppress(ImportError, OSError):  # Windows and some network drives cannot lock a folder.
            import fcntl

            handle = os.open(scratch, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = True
        yield held


def _sweep(folder: Path, inputs: list[StrPath]) -> None:
    """Remove the scratch folders of runs that were killed, and of none that is still writing."""
    import shutil

    for scratch in folder.glob(_SCRATCH + "?" * 8):
        with suppress(OSError):
            just_made = not any(scratch.iterdir()) and time.time() - scratch.stat().st_mtime < 60
            if just_made or any(scratch.resolve() in Path(file).resolve().parents for file in inputs):
                continue
            with _locked(scratch) as abandoned:
                if abandoned:
                    shutil.rmtree(scratch)


def refuse_overwrite(folder: StrPath, names: Iterable[str], inputs: Iterable[StrPath]) -> None:
    """Raise if writing `names` into `folder` would replace one of `inputs`, or a folder."""
    sources = [source for source in map(Path, inputs) if source.exists()]
    for target in (Path(folder, name) for name in names):
        if target.exists() and any(map(target.samefile, sources)):
            raise InputError(f"{target} is an input of this run. Choose another output folder (--out).")
        if target.is_dir():
            raise InputError(f"{target} is a folder. Move it, or choose another output folder (--out).")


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


def write_summary(summary: Mapping[str, Any], path: Path) -> None:
    """Write `summary.json`, with the versions of its format and of kineplan."""
    from kineplan import __version__

    content = {"format_version": 1, "version": __version__, **summary}
    strict = json.loads(
        json.dumps(content, default=lambda array: array.tolist()), parse_constant=lambda _: None
    )
    path.write_text(json.dumps(strict, indent=2) + "\n", encoding="utf-8")
