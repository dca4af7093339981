"""The command that designs tolls."""

import math
from typing import Annotated

import typer

from kineplan.cli.options import OUT, Out, Seed, Threads
from kineplan.cli.scenarios import Download, Name
from kineplan.cli.traffic import Epochs, MaxShift
from kineplan.cli.traffic_runs import prepare


def tolls(
    scenario: Name = "synthtown",
    interval: Annotated[float, typer.Option(min=5, metavar="MINUTES", help="How long each price holds.")] = 5,
    epochs: Epochs = 20,
    max_shift: MaxShift = None,
    download: Download = False,
    out: Out = OUT,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Find link prices that move selfish drivers towards the optimum."""
    from kineplan import traffic
    from kineplan.traffic.whatif.tolls import TOLLS_FILE

    city = prepare(scenario, out, [TOLLS_FILE], download=download, threads=threads)
    result = traffic.design_tolls(
        city, interval=interval, epochs=epochs, max_shift=max_shift, seed=seed, threads=threads
    )
    print(f"\n{result}\n")
    if not len(result.tolls.link):
        print("No tolls were found that improve on the equilibrium, so the file charges none.")
    elif not math.isnan(result.gap_closed):
        print(f"The tolls close {result.gap_closed:.0%} of the gap between the equilibrium and the optimum.")
    result.write(out)
    print(f"The tolls are in {out / TOLLS_FILE}")
