"""The command that fits a scenario to mode shares and counts."""

from pathlib import Path
from typing import Annotated

import typer

from kineplan.cli.counts import CountScale, CountsFile
from kineplan.cli.options import OUT, Out, Seed, Threads, option
from kineplan.cli.scenarios import Download, Name, PlansFile
from kineplan.cli.traffic_runs import deliver, prepare, print_new_notes


def calibrate(
    scenario: Name = "synthtown",
    mode_shares: Annotated[
        Path | None, option("FILE", "A table of mode and share, to fit the modes' constants to.")
    ] = None,
    counts: CountsFile = None,
    count_scale: CountScale = None,
    demand: Annotated[
        bool, typer.Option("--demand", help="Also fit the demand to the counts, by origin and hour.")
    ] = False,
    capacity: Annotated[
        bool, typer.Option("--capacity", help="Also fit the capacity factors to them.")
    ] = False,
    hold_out: Annotated[
        float, option("SHARE", "Of the counted links, those that only judge the fit.", min=0, max=1)
    ] = 0.2,
    iterations: Annotated[
        int | None, option("N", "Of each search.  [default: the config's, and at least 200]", min=1)
    ] = None,
    plans: PlansFile = None,
    download: Download = False,
    out: Out = OUT,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Fit a scenario to mode shares and to traffic counts."""
    from kineplan import traffic
    from kineplan.traffic.calibration.calibration_result import FILES

    city = prepare(
        scenario,
        out,
        FILES,
        plans=plans,
        counts=counts,
        count_scale=count_scale,
        inputs=[mode_shares] if mode_shares else [],
        download=download,
        threads=threads,
    )
    result = traffic.calibrate(
        city,
        mode_shares=mode_shares,
        counts=city.counts if counts else None,
        demand=demand,
        capacity=capacity,
        hold_out=hold_out,
        iterations=iterations,
        seed=seed,
        threads=threads,
    )
    print_new_notes(result.scenario, city.notes)
    deliver(result, out)
    print("That folder is the calibrated scenario.")
