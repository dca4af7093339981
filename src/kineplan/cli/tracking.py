"""The commands that follow a day as it happens: track and steer."""

import sys
from enum import StrEnum
from math import isnan
from pathlib import Path
from typing import Annotated

import typer

from kineplan.cli.options import OUT, Out, Seed, Threads
from kineplan.cli.scenarios import Download, Name, PlansFile
from kineplan.cli.traffic_runs import Extra, deliver, prepare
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
    probes: Annotated[
        Path,
        typer.Option(metavar="FILE", help="A table of time, link and count, or MATSim events to sample."),
    ],
    scenario: Name = "synthtown",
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
    jitter: Jitter = 5,
    rates: Annotated[
        bool, typer.Option("--rates", help=f"Also write the plans' kinetic rates as {RATES_FILE}.")
    ] = False,
    out: Out = OUT,
    seed: Seed = 0,
) -> None:
    """Estimate and forecast the traffic from counts of probe vehicles."""
    from kineplan import traffic
    from kineplan.outputs import write_table
    from kineplan.traffic.formats.tabular.probes import read_probes
    from kineplan.traffic.formats.xmlfile import with_clocks
    from kineplan.traffic.tracking.track_result import FILES

    stop = None if until is None else _seconds(until)
    city = prepare(
        scenario,
        out,
        [*FILES, RATES_FILE] if rates else FILES,
        plans=plans,
        download=download,
        inputs=[probes],
    )
    counts = read_probes(probes, city.network, share=probe_share, absent=absent.value, seed=seed)
    extras: list[Extra] = []
    if rates:
        fitted = with_clocks(traffic.kinetic_model(city, jitter=jitter, seed=seed).table(), "time")
        extras.append(lambda _, folder: write_table(fitted, folder / RATES_FILE))
    result = traffic.track(city, counts, every=every, until=stop, jitter=jitter, seed=seed)
    for note in result.scenario.notes[len(city.notes) :]:
        print(f"note: {note}", file=sys.stderr)
    if len(result.incidents):
        found = with_clocks(result.incidents, "start", "end").round(2)
        print(f"\nIncidents found:\n{found.to_string(index=False, max_rows=20)}")
    deliver(result, out, *extras)


def _seconds(until: str) -> float:
    from kineplan.tables import parse_time

    seconds = float(until) if until.isdecimal() and int(until) > 24 else parse_time(until)
    if isnan(seconds):
        raise InputError(f"--until {until!r} is no time. Write it as 08:30.")
    return seconds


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
    every: Annotated[int, typer.Option(min=1, metavar="MINUTES", help="Between chances to give advice.")] = 2,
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
    from kineplan.traffic.steering.steer_result import FILES

    check_share(probe_share)
    inputs = [incidents] if incidents else []
    city = prepare(
        scenario, out, [*FILES, *DAY_FILES], plans=plans, download=download, inputs=inputs, threads=threads
    )
    windows = read_incidents(incidents, city.network) if incidents else None
    if epochs is None:
        epochs = 0 if plans else 20
    if epochs:
        city = replace(city, plans=traffic.plan(city, epochs=epochs, seed=seed, threads=threads).plans)
    result = traffic.steer(
        city, windows, probe_share=probe_share, compliance=compliance, every=every, jitter=jitter, seed=seed
    )
    deliver(result, out)
