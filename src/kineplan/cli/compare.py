"""The command that sets the paper's methods side by side."""

from typing import Annotated

import typer

from kineplan.cli.options import OUT, Out, Scheduler, Seed, Threads
from kineplan.cli.scenarios import Download, Name, PlansFile
from kineplan.cli.traffic_runs import deliver, prepare

Methods = Annotated[
    list[str] | None,
    typer.Option(
        "--method",
        metavar="NAMES",
        help="Some of baseline, coevolution, neural, skm-rates and skm, joined by commas.  [default: all]",
    ),
]
Epochs = Annotated[int | None, typer.Option(min=1, help="Epochs for every method.  [default: each its own]")]
Seeds = Annotated[int, typer.Option(min=1, help="Runs of each method, with the seeds from --seed up.")]


def compare(
    scenario: Name = "synthtown",
    plans: PlansFile = None,
    download: Download = False,
    methods: Methods = None,
    epochs: Epochs = None,
    seeds: Seeds = 3,
    out: Out = OUT,
    seed: Seed = 0,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Compare the planner with other methods, as in the paper's Table 1."""
    from kineplan import traffic
    from kineplan.parallel import cluster_or_local
    from kineplan.traffic.baselines.comparison_result import FILES

    names = ",".join(methods).lower().replace(",", " ").split() if methods else None
    city = prepare(scenario, out, FILES, plans=plans, download=download, threads=threads)
    with cluster_or_local(scheduler) as executor:
        result = traffic.compare(
            city, methods=names, epochs=epochs, seeds=seeds, seed=seed, threads=threads, executor=executor
        )
    deliver(result, out)
