"""`kineplan kinetics simulate`."""

from typing import Annotated, Any

import typer

from kineplan.cli.kinetics import common
from kineplan.cli.kinetics.common import Figures, MaxCount, Method, ModelFile, Scale, Settings, Start
from kineplan.cli.options import OUT, Out, Scheduler, Seed, Threads, option
from kineplan.errors import InputError


def simulate(
    model: ModelFile,
    until: Annotated[float, option("T", "The time to simulate to.")],
    steps: Annotated[int, typer.Option(min=1, help="Record at this many times after the start.")] = 100,
    runs: Annotated[int, typer.Option(min=1, help="Runs in the ensemble.")] = 100,
    paths: Annotated[bool, typer.Option("--paths", help="Also write each run, as paths.csv.gz.")] = False,
    events: Annotated[
        bool, typer.Option("--events", help="Write every event instead, as events.csv.gz.")
    ] = False,
    record: Annotated[
        list[str] | None, option("NAME", "Keep only this species or expression. Repeatable.")
    ] = None,
    settings: Settings = None,
    scale: Scale = None,
    start: Start = 0,
    method: Method = "exact",
    max_count: MaxCount = None,
    figure: Figures = True,
    out: Out = OUT,
    seed: Seed = 0,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Simulate an ensemble. Writes moments.csv, summary.json and figure.png."""
    import pandas as pd

    from kineplan import kinetics
    from kineplan.parallel import cluster_or_local

    if events and (paths or record):
        raise InputError("--events writes whole runs, so it goes with neither --paths nor --record.")
    common.check_outputs(out, ["moments.csv", "paths.csv.gz", "events.csv.gz"], [model])
    network = common.load_model(model, scale, settings)
    options: dict[str, Any] = {"runs": runs, "seed": seed, "start": start, "method": method}
    summary = {**options, "until": until}
    files: dict[str, Any] = {}
    with cluster_or_local(scheduler) as executor:
        options |= {"max_count": max_count, "threads": threads, "executor": executor}
        if events:
            tables = (path.table() for path in kinetics.trajectories(network, until, **options))
            joined = pd.concat(dict(enumerate(tables)), names=["run"])
            files["events.csv.gz"] = joined.reset_index(allow_duplicates=True)
        elif paths:
            ensemble = kinetics.simulate(network, until, steps=steps, record=record, **options)
            files["paths.csv.gz"] = ensemble.table().reset_index(allow_duplicates=True)
            result = ensemble.moments
        else:
            result = kinetics.moments(network, until, steps=steps, record=record, **options)
    if not events:
        files["moments.csv"] = result.table()
        if figure:
            files["figure.png"] = common.figures().moments_figure(result)
    common.write(out, [model], network, summary, files, f"{runs:,} runs of {model.name} up to time {until:g}")
