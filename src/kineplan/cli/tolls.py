"""The command that designs tolls."""

from typing import Annotated

import typer

from kineplan.cli.options import OUT, Out, Seed, Threads, option
from kineplan.cli.run import Shift, Strategies, StrategySet
from kineplan.cli.scenarios import Download, Name
from kineplan.cli.traffic import FreeTimes, MaxLoss, Modes
from kineplan.cli.traffic_runs import deliver, prepare, print_new_notes


def tolls(
    scenario: Name = "synthtown",
    interval: Annotated[float, typer.Option(min=5, metavar="MINUTES", help="How long each price holds.")] = 5,
    epochs: Annotated[
        int | None, option("N", "Iterations of each search.  [default: the config's, at least 200]", min=1)
    ] = None,
    strategies: Strategies = StrategySet.config,
    max_shift: Shift = None,
    free_times: FreeTimes = False,
    max_loss: MaxLoss = None,
    modes: Modes = False,
    download: Download = False,
    out: Out = OUT,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Find link prices that move people towards the optimum."""
    from kineplan import traffic
    from kineplan.traffic.whatif.tolls import TOLLS_FILE

    city = prepare(scenario, out, [TOLLS_FILE], download=download, threads=threads)
    result = traffic.design_tolls(
        city,
        interval=interval,
        epochs=epochs,
        strategies=strategies.value,
        max_shift=max_shift,
        free_times=free_times,
        max_loss=max_loss,
        modes=modes,
        seed=seed,
        threads=threads,
    )
    print_new_notes(result.scenario, city.notes)
    deliver(result, out)
    print(f"The tolls are in {out / TOLLS_FILE}")
