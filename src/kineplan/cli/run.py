"""The command that runs MATSim's search."""

from enum import StrEnum
from typing import Annotated

import typer

from kineplan.cli.counts import CountScale, CountsFile
from kineplan.cli.options import OUT, Out, Seed, Threads, option
from kineplan.cli.scenarios import Download, Name, PlansFile
from kineplan.cli.traffic import Events, GeoJson, Resume, TollsFile, day_files, on_request
from kineplan.cli.traffic_runs import checkpoint_in, deliver, end_search, prepare, print_new_notes


class StrategySet(StrEnum):
    config = "config"
    standard = "standard"


Strategies = Annotated[
    StrategySet, typer.Option(help="Those of the config, or the standard ones over routes and times.")
]
Shift = Annotated[
    float | None, option("MINUTES", "The most that a departure moves; 0: no times change.", min=0)
]


def run(
    scenario: Name = "synthtown",
    iterations: Annotated[
        int | None, option("N", "Simulated days.  [default: the config's, or 200]", min=0)
    ] = None,
    strategies: Strategies = StrategySet.config,
    without: Annotated[list[str] | None, option("STRATEGY", "Leave this one out. Repeatable.")] = None,
    max_shift: Shift = None,
    plans: PlansFile = None,
    download: Download = False,
    tolls: TollsFile = None,
    counts: CountsFile = None,
    count_scale: CountScale = None,
    events: Events = False,
    geojson: GeoJson = False,
    resume: Resume = False,
    out: Out = OUT,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Find what people would do by themselves, by MATSim's search."""
    from kineplan import traffic
    from kineplan.traffic.coevolution.run_result import RUN_FILES

    checkpoint = checkpoint_in(out, resume)
    outputs = [*RUN_FILES, *day_files(events, geojson)]
    city = prepare(
        scenario,
        out,
        outputs,
        plans=plans,
        download=download,
        tolls=tolls,
        counts=counts,
        count_scale=count_scale,
        threads=threads,
    )
    try:
        result = traffic.run(
            city,
            iterations=iterations,
            strategies=strategies.value,
            without=without or (),
            max_shift=max_shift,
            seed=seed,
            threads=threads,
            checkpoint=checkpoint,
            resume=resume,
        )
    except traffic.Interrupted as stop:
        result = stop.result
    print_new_notes(result.scenario, city.notes)
    deliver(result, out, *on_request(result.after, events, geojson))
    end_search(result, checkpoint)
