"""The commands that follow a day as it happens: track and steer."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kineplan.cli.counts import CountScale
from kineplan.cli.options import OUT, Out, Seed, Threads
from kineplan.cli.scenarios import Download, Name, PlansFile
from kineplan.cli.traffic_runs import Extra, deliver, prepare, print_new_notes
from kineplan.errors import InputError

RATES_FILE = "rates.csv.gz"


class Absent(StrEnum):
    auto = "auto"
    zero = "zero"
    unknown = "unknown"


Jitter = Annotated[
    float, typer.Option(min=0, metavar="MINUTES", help="How far off schedule people are (s.d.).")
]


def track(
    scenario: Name = "synthtown",
    probes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table of time, link and count, or MATSim events to sample."),
    ] = None,
    volumes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Of loop detectors: a table of link, time and volume, or counts."),
    ] = None,
    count_scale: CountScale = None,
    plans: PlansFile = None,
    download: Download = False,
    probe_share: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help="Of all vehicles.  [default: from a table's counts; 0.1 of events]"
        ),
    ] = None,
    absent: Annotated[
        Absent, typer.Option(help="What a link with no row has. auto: zero, if the table lists no zero.")
    ] = Absent.auto,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Stop here and forecast.  [default: the last count]")
    ] = None,
    every: Annotated[
        float, typer.Option(min=1, metavar="MINUTES", help="Between the estimates written.")
    ] = 5,
    jitter: Annotated[
        float,
        typer.Option(min=0, metavar="MINUTES", help="How far off schedule people are thought to be (s.d.)."),
    ] = 5,
    rates: Annotated[
        bool, typer.Option("--rates", help=f"Also write the plans' kinetic rates as {RATES_FILE}.")
    ] = False,
    out: Out = OUT,
    seed: Seed = 0,
) -> None:
    """Estimate and forecast the traffic from probe vehicles or loop detectors."""
    from kineplan import traffic
    from kineplan.outputs import write_table
    from kineplan.traffic.formats import read_counts, read_probes
    from kineplan.traffic.formats.xmlfile import with_clocks
    from kineplan.traffic.tracking.track_result import FILES

    if not (probes or volumes):
        raise InputError("There is nothing to track the day by. Give --probes, --volumes or both.")
    stop = None if until is None else _seconds(until)
    city = prepare(
        scenario,
        out,
        [*FILES, RATES_FILE] if rates else FILES,
        plans=plans,
        download=download,
        inputs=[file for file in (probes, volumes) if file],
    )
    counts = None
    if probes:
        counts = read_probes(probes, city.network, share=probe_share, absent=absent.value, seed=seed)
    passed = read_counts(volumes, city.network, scale=count_scale) if volumes else None
    extras: list[Extra] = []
    if rates:
        fitted = with_clocks(traffic.kinetic_model(city, jitter=jitter, seed=seed).table(), "time")
        extras.append(lambda _, folder: write_table(fitted, folder / RATES_FILE))
    result = traffic.track(city, counts, volumes=passed, every=every, until=stop, jitter=jitter, seed=seed)
    print_new_notes(result.scenario, city.notes)
    demand, lateness, jitter = result.tracker.conditions
    print(f"\nDemand: {demand:.0%} of the plans'. Lateness: {round(lateness)} min. Jitter: {jitter:.0f} min.")
    if len(result.incidents):
        found = with_clocks(result.incidents, "start", "end").round(2)
        print(f"\nIncidents found:\n{found.to_string(index=False, max_rows=20)}")
    deliver(result, out, *extras)


def _seconds(until: str) -> float:
    """A time as the cell of a table has it, so that 900 is refused: it could be 09:00."""
    import numpy as np

    from kineplan.tables import Table

    def refuse(message: str) -> None:
        raise InputError(message.removeprefix("option, line 1: "))

    cell = Table("option", ["--until"], np.array([[until]], object), np.ones(1, np.int64), report=refuse)
    return float(cell.times("--until", minutes=True)[0])


def steer(
    scenario: Name = "synthtown",
    download: Download = False,
    incidents: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A table of link, start, end and capacity_factor, or change events."
        ),
    ] = None,
    plans: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The morning's plans.  [default: plan the day first]")
    ] = None,
    epochs: Annotated[
        int | None,
        typer.Option(min=0, help="Of planning before the day; 0: none.  [default: 20, or 0 with --plans]"),
    ] = None,
    probe_share: Annotated[float, typer.Option(metavar="SHARE", help="Of all vehicles.")] = 0.1,
    compliance: Annotated[
        float, typer.Option(min=0, max=1, metavar="SHARE", help="The share who follow advice during the day.")
    ] = 1.0,
    every: Annotated[int, typer.Option(min=1, metavar="MINUTES", help="Between chances to give advice.")] = 1,
    jitter: Jitter = 5,
    out: Out = OUT,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Steer a day through incidents, seeing only probe vehicles."""
    from dataclasses import replace

    from kineplan import traffic
    from kineplan.traffic.formats import read_incidents
    from kineplan.traffic.formats.matsim.tables import DAY_FILES
    from kineplan.traffic.model.probes import check_share
    from kineplan.traffic.planning.options import USUAL_EPOCHS
    from kineplan.traffic.steering.steer_result import FILES

    check_share(probe_share)
    inputs = [incidents] if incidents else []
    city = prepare(
        scenario, out, [*FILES, *DAY_FILES], plans=plans, download=download, inputs=inputs, threads=threads
    )
    windows = read_incidents(incidents, city.network) if incidents else None
    if epochs is None:
        epochs = 0 if plans else USUAL_EPOCHS
    if epochs:
        city = replace(city, plans=traffic.plan(city, epochs=epochs, seed=seed, threads=threads).plans)
    result = traffic.steer(
        city, windows, probe_share=probe_share, compliance=compliance, every=every, jitter=jitter, seed=seed
    )
    deliver(result, out)
