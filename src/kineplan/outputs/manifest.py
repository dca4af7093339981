"""Which files of a folder kineplan wrote.

A hidden manifest lists them, each with a digest of its content. A file that is not listed, or that has
changed since, is the user's. Results and an exported scenario have a manifest each, so one folder can hold
both.
"""

import json
from pathlib import Path
from typing import Literal, NamedTuple

from kineplan.errors import InputError

Kind = Literal["results", "scenario"]
FORMAT_VERSION = 1

_UNLISTED_NAMES = {
    "results": """
        summary.json report.html output_plans.xml.gz output_trips.csv.gz output_persons.csv.gz
        output_events.xml.gz output_links.geojson output_incidents.csv estimate.csv.gz forecast.csv
        rates.csv.gz comparison.csv convergence.csv diff_runs.csv diff_links.csv diff_links.geojson
        moments.csv paths.csv.gz events.csv.gz filtered.csv rates.csv epochs.csv fit.png figure.png
        trajectories.csv animation.gif
    """,
    "scenario": "config.xml network.xml.gz plans.xml.gz facilities.xml.gz tolls.xml networkChangeEvents.xml",
}
"""What version 0.1.0 wrote, with no manifest. The first name is of the file that shows who wrote it."""
_SAME_RUN_SECONDS = 600


class Manifest(NamedTuple):
    files: dict[str, list[str]]
    """By name, the digests that the file may have: two while it is being replaced."""
    finished: bool = True
    """Whether the run came to its end."""

    def covers(self, file: Path) -> bool:
        return file.name in self.files and file.is_file() and digest(file) in self.files[file.name]


def digest(file: Path) -> str:
    import hashlib

    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def manifest_path(folder: Path, kind: Kind) -> Path:
    return folder / f".kineplan-{kind}.json"


def read_manifest(folder: Path, kind: Kind) -> Manifest:
    path = manifest_path(folder, kind)
    if not path.exists():
        return Manifest({file.name: [digest(file)] for file in _files_of_first_release(folder, kind)})
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] != FORMAT_VERSION:
            raise ValueError("a later version of kineplan wrote it")
        files = {name: list(digests) for name, digests in content["files"].items() if Path(name).name == name}
        return Manifest(files, bool(content["finished"]))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} cannot be read ({error}). Choose another output folder (--out).") from None


def write_manifest(manifest: Manifest, folder: Path, kind: Kind, scratch: Path) -> None:
    draft = manifest_path(scratch, kind)
    draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **manifest._asdict()}, indent=1) + "\n")
    draft.replace(manifest_path(folder, kind))


def _files_of_first_release(folder: Path, kind: Kind) -> list[Path]:
    """The files that were written together with a summary or an exported config of ours."""
    files = [folder / name for name in _UNLISTED_NAMES[kind].split()]
    if not files[0].is_file():
        return []
    content = files[0].read_bytes()
    if not (
        content.startswith(b'{\n  "format_version": 1,\n  "version"')
        or b"<!-- Written by kineplan," in content
    ):
        return []
    if b'"gap_closed"' in content:
        files.append(folder / "tolls.xml")
    written = files[0].stat().st_mtime
    return [
        file for file in files if file.is_file() and abs(file.stat().st_mtime - written) < _SAME_RUN_SECONDS
    ]
