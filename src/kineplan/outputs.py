"""Writing results: whole or not at all, never over an input, and with text that stays text."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kineplan.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

StrPath = str | os.PathLike[str]

# What a spreadsheet would run as a formula. A sign before digits and separators is a number or an id.
_FORMULA = r"^(?=[=@\t\r]|[+-](?![\d._+-]*$))"


@contextmanager
def output_folder(folder: StrPath, *, inputs: Iterable[StrPath] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` once all of them are written.

    An error or a full disk leaves earlier results whole. So does a file that would replace one of
    `inputs`; call `refuse_overwrite` first to learn of that before a long run.
    """
    import tempfile

    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        yield Path(scratch)
        written = sorted(Path(scratch).iterdir())
        refuse_overwrite(folder, [file.name for file in written], inputs)
        for file in written:
            file.replace(folder / file.name)


def refuse_overwrite(folder: StrPath, names: Iterable[str], inputs: Iterable[StrPath]) -> None:
    """Raise if writing `names` into `folder` would replace one of `inputs`."""
    sources = [source for source in map(Path, inputs) if source.exists()]
    for target in (Path(folder, name) for name in names):
        if target.exists() and any(map(target.samefile, sources)):
            raise InputError(f"{target} is an input of this run. Choose another output folder (--out).")


def write_table(table: "pd.DataFrame", path: Path, *, separator: str = ",") -> None:
    """Write a CSV file, gzipped if the name says so. Text that looks like a formula gains an apostrophe."""
    from xopen import xopen

    text = table.select_dtypes(["object", "string", "category"])
    safe = table.assign(**{name: _as_text(text[name]) for name in text})
    safe.columns = _as_text(safe.columns.to_series())
    with xopen(path, "wt", encoding="utf-8", newline="", threads=0) as file:
        safe.to_csv(file, sep=separator, index=False, lineterminator="\n")


def _as_text(column: "pd.Series") -> Any:
    return column.astype("string").str.replace(_FORMULA, "'", regex=True)


def write_summary(summary: Mapping[str, Any], path: Path) -> None:
    """Write `summary.json`, with the versions of its format and of kineplan."""
    from kineplan import __version__

    content = {"format_version": 1, "version": __version__, **summary}
    strict = json.loads(
        json.dumps(content, default=lambda array: array.tolist()), parse_constant=lambda _: None
    )
    path.write_text(json.dumps(strict, indent=2) + "\n", encoding="utf-8")
