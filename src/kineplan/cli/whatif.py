"""The commands that ask what if: edit and diff."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from kineplan.cli.options import OUT, Out, Scheduler, Seed, Threads, option
from kineplan.cli.scenarios import Download, Folder, Name, PlansFile, describe, write_out
from kineplan.cli.traffic import Objective
from kineplan.cli.traffic_runs import Extra, claim, deliver
from kineplan.errors import InputError

EDITED = Path("kineplan-edited")
GEOJSON = "diff_links.geojson"

_CHANGE = "Set capacity, capacity_factor, lanes, speed_kmh, speed_mph or freespeed. Repeatable."
_EACH = " Give it once, or once for each case."


def edit(
    scenario: Name = "synthtown",
    close: Annotated[list[str] | None, option("LINK", "Close this link to cars. Repeatable.")] = None,
    change: Annotated[list[str] | None, option("LINK:NAME=VALUE,...", _CHANGE)] = None,
    changes: Annotated[Path | None, option("FILE", "A table of links and their new values.")] = None,
    both_ways: Annotated[bool, typer.Option("--both-ways", help="Also the opposite links.")] = False,
    move_activities: Annotated[
        bool, typer.Option("--move-activities", help="Move those that are cut off to the nearest open link.")
    ] = False,
    demand: Annotated[float, option("FACTOR", "Scale the number of persons.")] = 1.0,
    incidents: Annotated[Path | None, option("FILE", "Add capacities for a part of the day.")] = None,
    tolls: Annotated[Path | None, option("FILE", "Add the tolls of a road-pricing file.")] = None,
    plans: PlansFile = None,
    download: Download = False,
    out: Folder = EDITED,
    seed: Seed = 0,
) -> None:
    """Write a copy of a scenario with links closed or changed, or with other demand."""
    from kineplan import traffic

    if not (close or change or changes or incidents or tolls or plans or demand != 1):
        raise InputError("Nothing to edit. Give --close, --change, --demand or another option of --help.")
    if change and changes:
        raise InputError("Give --change or --changes, not both.")
    city = traffic.edit(
        traffic.load(scenario, plans=plans, download=download),
        close=close or (),
        change=changes or _parse_changes(change or []),
        both_ways=both_ways,
        move_activities=move_activities,
        demand=demand,
        incidents=incidents,
        tolls=tolls,
        seed=seed,
    )
    write_out(city, out)


def diff(
    scenarios: Annotated[list[str], typer.Argument(help="The cases. The first is the reference.")],
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each case, from --seed on.")] = 3,
    epochs: Annotated[
        int | None, typer.Option(min=0, help="0 simulates plans as given.  [default: 20; 0 with --plans]")
    ] = None,
    objective: Annotated[list[Objective] | None, typer.Option(help="As for plan." + _EACH)] = None,
    compliance: Annotated[list[float] | None, option("SHARE", "As for plan." + _EACH, min=0, max=1)] = None,
    demand: Annotated[list[float] | None, option("FACTOR", "As for edit." + _EACH)] = None,
    plans: Annotated[list[Path] | None, option("FILE", "Use these plans." + _EACH)] = None,
    jitter: Annotated[float, option("MINUTES", "As for simulate.", min=0)] = 0,
    geojson: Annotated[bool, typer.Option("--geojson", help="Also write diff_links.geojson.")] = False,
    download: Download = False,
    out: Out = OUT,
    seed: Seed = 0,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Run two or more cases with several seeds, and report how they differ."""
    from kineplan import traffic
    from kineplan.parallel import cluster_or_local
    from kineplan.traffic.whatif.difference import LINKS_FILE, RUNS_FILE

    load = cache(traffic.load)
    cases = {}
    inputs: list[Path] = []
    rows = _cases(scenario=scenarios, plans=plans, objective=objective, compliance=compliance, demand=demand)
    for name, row in rows.items():
        city = load(row.pop("scenario"), plans=row.pop("plans", None), download=download, threads=threads)
        city = traffic.edit(city, demand=row.pop("demand", 1.0), seed=seed)
        describe(city)
        cases[name] = traffic.Case(city, **row)
        inputs += city.inputs
    claim(out, [RUNS_FILE, LINKS_FILE, GEOJSON] if geojson else [RUNS_FILE, LINKS_FILE], inputs)
    with cluster_or_local(scheduler) as executor:
        result = traffic.diff(
            cases,
            epochs=(0 if plans else 20) if epochs is None else epochs,
            seeds=seeds,
            jitter=jitter,
            seed=seed,
            threads=threads,
            executor=executor,
        )
    extras: list[Extra] = [lambda _, folder: result.write_geojson(folder / GEOJSON)] if geojson else []
    deliver(result, out, *extras)


def _parse_changes(specs: list[str]) -> dict[str, dict[str, float]]:
    changes: dict[str, dict[str, float]] = {}
    for spec in specs:
        link, _, settings = spec.rpartition(":")
        for name, _, value in (setting.partition("=") for setting in settings.split(",")):
            try:
                changes.setdefault(link, {})[name.strip().lower()] = float(value)
            except ValueError:
                link = ""
        if not link:
            raise InputError(f"--change {spec!r} is not of the form 6:lanes=2,speed_kmh=47.5.")
    return changes


def _cases(**options: list[Any] | None) -> dict[str, dict[str, Any]]:
    """The options of each case, under a name made of those that differ between cases."""
    given = {name: values for name, values in options.items() if values}
    count = max(map(len, given.values()))
    for name, values in given.items():
        if len(values) not in (1, count):
            raise InputError(f"There are {count} cases, so give 1 or {count} of {name}, not {len(values)}.")
    labels = [_labels(name, values) for name, values in given.items() if len(set(values)) > 1]
    names = [", ".join(parts) for parts in zip(*labels, strict=True)]
    if len(set(names)) < count:
        raise InputError("Give cases that differ: two scenarios, or one and an option twice, as --demand.")
    return {
        name: {key: values[i % len(values)] for key, values in given.items()} for i, name in enumerate(names)
    }


def _labels(name: str, values: list[Any]) -> list[str]:
    if name in ("scenario", "plans"):  # The last part of the paths that tells them apart.
        paths = [Path(value).resolve().parts[::-1] for value in values]
        apart = (parts for parts in zip(*paths, strict=False) if len(set(parts)) == len(set(values)))
        return list(next(apart, map(str, values)))
    return [str(value) if name == "objective" else f"{name} {value:g}" for value in values]
