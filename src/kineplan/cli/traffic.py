"""The commands that run a city's day: plan and simulate."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kineplan.cli.counts import CountScale, CountsFile
from kineplan.cli.options import OUT, Out, Seed, Threads
from kineplan.cli.scenarios import Download, Name, PlansFile
from kineplan.cli.traffic_runs import Extra, checkpoint_in, deliver, end_search, prepare

if TYPE_CHECKING:
    from kineplan.traffic import Day

EVENTS = "output_events.xml.gz"
GEOJSON = "output_links.geojson"


class Objective(StrEnum):
    system = "system"
    user = "user"


MaxShift = Annotated[
    float | None,
    typer.Option(min=0, metavar="MINUTES", help="The most that a departure moves; 0: routes only."),
]
FreeTimes = Annotated[
    bool, typer.Option("--free-times", help="Also move departures just because the scoring prefers it.")
]
MaxLoss = Annotated[
    float | None,
    typer.Option(
        min=0, metavar="UTILS", help="The most that anyone should lose.  [default: ten minutes' delay]"
    ),
]
Modes = Annotated[bool, typer.Option("--modes", help="Also choose modes, by the config's rules.")]
Goal = Annotated[Objective, typer.Option(help="The greatest total score, or what selfish drivers would do.")]
Compliance = Annotated[
    float, typer.Option(min=0, max=1, metavar="SHARE", help="The share who follow the plan.")
]
TollsFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Charge the tolls of this road-pricing file.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint in --out.")]
Events = Annotated[bool, typer.Option("--events", help="Also write output_events.xml.gz.")]
GeoJson = Annotated[
    bool, typer.Option("--geojson", help="Also write the links' results as output_links.geojson.")
]


def plan(
    scenario: Name = "synthtown",
    plans: PlansFile = None,
    download: Download = False,
    tolls: TollsFile = None,
    epochs: Annotated[
        int | None,
        typer.Option(min=1, help="Rounds of the search.  [default: 20; for user, enough to settle]"),
    ] = None,
    objective: Goal = Objective.system,
    max_shift: MaxShift = None,
    free_times: FreeTimes = False,
    max_loss: MaxLoss = None,
    modes: Modes = False,
    compliance: Compliance = 1.0,
    jitter: Annotated[
        float, typer.Option(min=0, metavar="MINUTES", help="Plan for departures so far off schedule (s.d.).")
    ] = 5,
    events: Events = False,
    geojson: GeoJson = False,
    resume: Resume = False,
    out: Out = OUT,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Give every traveller a better route and departure time, and on request another mode."""
    from kineplan import traffic
    from kineplan.traffic.planning.plan_result import PLANS_FILE

    checkpoint = checkpoint_in(out, resume)
    city = prepare(
        scenario,
        out,
        [PLANS_FILE, *day_files(events, geojson)],
        plans=plans,
        download=download,
        tolls=tolls,
        threads=threads,
    )
    try:
        result = traffic.plan(
            city,
            epochs=epochs,
            objective=objective.value,
            max_shift=max_shift,
            free_times=free_times,
            max_loss=max_loss,
            modes=modes,
            compliance=compliance,
            jitter=jitter,
            seed=seed,
            threads=threads,
            checkpoint=checkpoint,
            resume=resume,
        )
    except traffic.Interrupted as stop:
        result = stop.result
    deliver(result, out, *on_request(result.after, events, geojson))
    end_search(result, checkpoint)


def simulate(
    scenario: Name = "synthtown",
    plans: PlansFile = None,
    download: Download = False,
    tolls: TollsFile = None,
    counts: CountsFile = None,
    count_scale: CountScale = None,
    jitter: Annotated[
        float, typer.Option(min=0, metavar="MINUTES", help="Gaussian noise on every activity's end (s.d.).")
    ] = 0,
    events: Events = False,
    geojson: GeoJson = False,
    out: Out = OUT,
    seed: Seed = 0,
) -> None:
    """Run one day as given."""
    from kineplan import traffic

    city = prepare(
        scenario,
        out,
        day_files(events, geojson),
        plans=plans,
        download=download,
        tolls=tolls,
        counts=counts,
        count_scale=count_scale,
    )
    day = traffic.simulate(city, jitter=jitter, seed=seed)
    deliver(day, out, *on_request(day, events, geojson))


def day_files(events: bool, geojson: bool) -> list[str]:
    from kineplan.traffic.formats.matsim.tables import DAY_FILES

    asked_for = {EVENTS: events, GEOJSON: geojson}
    return [*DAY_FILES, *(name for name, asked in asked_for.items() if asked)]


def on_request(day: "Day", events: bool, geojson: bool) -> list[Extra]:
    from kineplan.traffic import formats

    extras: list[Extra] = []
    if events:
        extras.append(lambda _, folder: formats.write_events(day, folder / EVENTS))
    if geojson:
        extras.append(lambda _, folder: formats.write_geojson(day, folder / GEOJSON))
    return extras
