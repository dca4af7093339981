"""What the traffic commands do before a run and after it."""

import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from kineplan.cli.scenarios import describe
from kineplan.progress import progress_bar

if TYPE_CHECKING:
    from kineplan.traffic import Scenario
    from kineplan.traffic.results import Result

CHECKPOINT = "checkpoint.npz"

Extra = Callable[[Any, Path], object]
"""Writes a further file of a result into a folder."""


def prepare(
    name: str,
    out: Path,
    outputs: Iterable[str],
    *,
    plans: Path | None = None,
    tolls: Path | None = None,
    counts: Path | None = None,
    count_scale: float | None = None,
    inputs: Iterable[Path] = (),
    download: bool = False,
    threads: int | None = None,
) -> "Scenario":
    """Load and describe a scenario, and learn before the run whether `outputs` can be written."""
    from kineplan import traffic
    from kineplan.traffic.formats.matsim.tables import COUNT_FILES, run_names

    with progress_bar("Reading", None):
        scenario = traffic.load(
            name,
            plans=plans,
            tolls=tolls,
            counts=counts,
            count_scale=count_scale,
            download=download,
            threads=threads,
        ).with_inputs(*inputs)
    names = [*outputs, *(COUNT_FILES if scenario.counts else ())]
    claim(out, [*names, *run_names(scenario, names).values()], scenario.inputs)
    describe(scenario)
    return scenario


def claim(out: Path, outputs: Iterable[str], inputs: Iterable[Path]) -> None:
    """Make the output folder, unless it cannot take a summary, a report and `outputs`."""
    from kineplan.outputs import refuse_overwrite

    refuse_overwrite(out, [*outputs, "summary.json", "report.html"], inputs)
    out.mkdir(parents=True, exist_ok=True)


def print_new_notes(scenario: "Scenario", printed: Collection[str]) -> None:
    """Those that a run has added to its scenario."""
    for note in scenario.notes:
        if note not in printed:
            print(f"note: {note}")


def deliver(result: "Result", out: Path, *extras: Extra) -> None:
    """Print a result and write it, with its report."""
    from kineplan import report

    print(f"\n{result}\n", flush=True)
    with progress_bar("Writing", None):
        folder = report.write(result, out, *extras)
    print(f"Results are in {folder}. Open {folder / report.REPORT}")


def checkpoint_in(out: Path, resume: bool) -> Path:
    """Where a search saves its progress. One that is there already is never lost unasked."""
    from kineplan.traffic.checkpoints import cut_short

    checkpoint = out / CHECKPOINT
    if checkpoint.exists() and not resume:
        raise cut_short(checkpoint)
    return checkpoint


def end_search(result: "Result", checkpoint: Path) -> None:
    """Once a search's result is written, its checkpoint goes, unless the search can go on."""
    if result.interrupted:
        print("Interrupted. Add --resume to go on.", file=sys.stderr)
        raise typer.Exit(130)
    checkpoint.unlink(missing_ok=True)
