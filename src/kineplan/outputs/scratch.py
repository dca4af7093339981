"""Files are written in a scratch folder beside their place, and move there only once they are whole."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kineplan.errors import InputError

StrPath = str | os.PathLike[str]

_SCRATCH = ".partial-"


@contextmanager
def output_file(path: StrPath, *, inputs: Iterable[StrPath] = ()) -> Iterator[Path]:
    """Yield a place to write a file that the caller has named.

    It then replaces `path`, unless that is an input.
    """
    path = Path(path)
    inputs = list(inputs)
    refuse_inputs([path], inputs)
    with scratch_folder(path.parent, inputs) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)


@contextmanager
def scratch_folder(folder: Path, inputs: list[StrPath]) -> Iterator[Path]:
    """Yield an empty folder inside `folder`, and remove it afterwards."""
    import tempfile

    folder.mkdir(parents=True, exist_ok=True)
    _sweep(folder, inputs)
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder) as scratch, locked(Path(scratch)):
        yield Path(scratch)


def is_input(file: Path, inputs: Iterable[StrPath]) -> bool:
    """Whether `file` is one of `inputs`, under any name."""
    return file.exists() and any(source.exists() and file.samefile(source) for source in map(Path, inputs))


def refuse_inputs(targets: Iterable[Path], inputs: list[StrPath]) -> None:
    """Raise if one of `targets` is one of `inputs`, or a folder."""
    for target in targets:
        if is_input(target, inputs):
            raise InputError(f"{target} is an input of this run. Choose another output folder (--out).")
        if target.is_dir():
            raise InputError(f"{target} is a folder. Move it, or choose another output folder (--out).")


@contextmanager
def locked(folder: Path, *, wait: bool = False) -> Iterator[bool]:
    """Lock a folder, and yield whether that worked. The system lifts the lock however the process ends."""
    with ExitStack() as stack:
        held = False
        with suppress(ImportError, OSError):  # Windows and some network drives cannot lock a folder.
            import fcntl

            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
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
            with locked(scratch) as abandoned:
                if abandoned:
                    shutil.rmtree(scratch)
