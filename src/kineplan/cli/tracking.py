"""The commands that follow a day as it happens: track and steer."""

import sys
from enum import StrEnum
from math import isnan
from pathlib import Path
from typing import Annotated

import typer

from kineplan.cli.options import OUT, Out, Seed, Threads
from kineplan.cli.scenarios import Name, PlansFile
from kineplan.cli.traffic import deliver, prepare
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
    from kineplan.outputs import refuse_overwrite, write_table
    from kineplan.tables import parse_time
    from kineplan.traffic.formats.probes import read_probes, with_clocks
    from kineplan.traffic.tracking.result import FILES

    stop = (
        None
        if until is None
        else float(until)
        if until.isdecimal() and int(until) > 24
        else parse_time(until)
    )
    if stop is not None and isnan(stop):
        raise InputError(f"--until {until!r} is no time. Write it as 08:30.")
    refuse_overwrite(out, [*FILES, RATES_FILE], [probes])
    city = prepare(scenario, out, [*FILES], plans=plans)
    counts = read_probes(probes, city.network, share=probe_share, absent=absent.value, seed=seed)
    fitted = [traffic.kinetic_model(city, jitter=jitter, seed=seed).table()] if rates else []
    result = traffic.track(city, counts, every=every, until=stop, jitter=jitter, seed=seed)
    for note in result.scenario.notes[len(city.notes) :]:
        print(f"note: {note}", file=sys.stderr)
    if len(result.incidents):
        found = with_clocks(result.incidents, "start", "end").round(2)
        print(f"\nIncidents found:\n{found.to_string(index=False, max_rows=20)}")
    extra = [lambda _, folder: write_table(with_clocks(fitted[0], "time"), folder / RATES_FILE)]
    deliver(result, out, *extra * rates)


def steer(
    scenario: Name = "synthtown",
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
    from kineplan.outputs import refuse_overwrite
    from kineplan.traffic.formats import read_incidents
    from kineplan.traffic.steering.result import FILES
    from kineplan.traffic.tracking.probes import check_share

    check_share(probe_share)
    refuse_overwrite(out, FILES, [incidents] if incidents else [])
    city, windows = prepare(scenario, out, [*FILES], plans=plans), None
    if incidents:
        city, windows = (
            replace(city, inputs=(*city.inputs, incidents)),
            read_incidents(incidents, city.network),
        )
    if epochs := (0 if plans else 20) if epochs is None else epochs:
        city = replace(city, plans=traffic.plan(city, epochs=epochs, seed=seed, threads=threads).plans)
    result = traffic.steer(
        city, windows, probe_share=probe_share, compliance=compliance, every=every, jitter=jitter, seed=seed
    )
    deliver(result, out)
