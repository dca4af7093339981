"""An output folder holds one run.

A new run's files replace all that kineplan wrote there before, except those that the run itself has read. No
other file is ever replaced or removed. An interrupted run does not replace a finished one.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kineplan.errors import InputError
from kineplan.outputs.manifest import Kind, Manifest, digest, manifest_path, read_manifest, write_manifest
from kineplan.outputs.scratch import StrPath, is_input, locked, refuse_inputs, scratch_folder

INTERRUPTED = "interrupted"
"""The subfolder for an interrupted run, where the folder itself holds a finished one."""
_FOREIGN = {"results": "is not from a run of kineplan", "scenario": "is not from an export"}


@contextmanager
def output_folder(
    folder: StrPath,
    *,
    inputs: Iterable[StrPath] = (),
    kind: Kind = "results",
    finished: bool = True,
    adds: bool = False,
) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` once all of them are written.

    An error or a full disk leaves earlier results whole. So does a file that may not be replaced; call
    `refuse_overwrite` first to learn of that before a long run.

    Args:
        folder: It is made if need be.
        inputs: The files that the run has read.
        kind: What the files are.
        finished: Whether the run came to its end.
        adds: Whether the files join those of the earlier run, and replace only their namesakes.
    """
    folder = Path(folder)
    inputs = list(inputs)
    with scratch_folder(folder, inputs) as scratch:
        yield scratch
        new = {file.name: [digest(file)] for file in sorted(scratch.iterdir())}
        with locked(folder, wait=True):
            refuse_overwrite(folder, new, inputs, kind=kind)
            old = read_manifest(folder, kind)
            others = [name for name in old.files if name not in new and old.covers(folder / name)]
            kept = {name: old.files[name] for name in others if adds or is_input(folder / name, inputs)}
            # Whenever the process is killed, every file that is there stays listed.
            both = {name: old.files.get(name, []) + new.get(name, []) for name in (*others, *new)}
            write_manifest(Manifest(both, old.finished), folder, kind, scratch)
            for name in set(others) - set(kept):
                (folder / name).unlink()
            for name in new:
                (scratch / name).replace(folder / name)
            write_manifest(Manifest(kept | new, old.finished if adds else finished), folder, kind, scratch)
            if kind == "results" and not adds:
                _remove_interrupted(folder / INTERRUPTED, inputs)


def refuse_overwrite(
    folder: StrPath, names: Iterable[str], inputs: Iterable[StrPath], *, kind: Kind = "results"
) -> None:
    """Raise if writing `names` into `folder` would replace an input, or a file of the user's."""
    folder = Path(folder)
    targets = [folder / name for name in names]
    refuse_inputs(targets, list(inputs))
    manifest = read_manifest(folder, kind)
    configs = (file for file in folder.glob("*output_config.xml*") if file.name not in manifest.files)
    if kind == "results" and (config := next(configs, None)):
        raise InputError(
            f"{folder} holds a run of MATSim's ({config.name}). Choose another output folder (--out)."
        )
    for target in targets:
        if (target.exists() or target.is_symlink()) and not manifest.covers(target):
            cause = "has changed since kineplan wrote it" if target.name in manifest.files else _FOREIGN[kind]
            raise InputError(f"{target} {cause}. Move it, or choose another output folder (--out).")


def folder_for_interrupted(folder: StrPath) -> Path:
    """Where an interrupted run may write: `folder`, or a subfolder if that would replace a finished run."""
    folder = Path(folder)
    manifest = read_manifest(folder, "results")
    holds_finished_run = manifest.finished and any((folder / name).exists() for name in manifest.files)
    return folder_for_interrupted(folder / INTERRUPTED) if holds_finished_run else folder


def _remove_interrupted(folder: Path, inputs: list[StrPath]) -> None:
    if not manifest_path(folder, "results").exists():
        return
    manifest = read_manifest(folder, "results")
    files = [folder / name for name in manifest.files]
    if manifest.finished or any(is_input(file, inputs) for file in files):
        return
    for file in [*filter(manifest.covers, files), manifest_path(folder, "results")]:
        file.unlink()
    with suppress(OSError):  # The user has put something else there.
        folder.rmdir()
