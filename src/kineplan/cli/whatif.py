"""The commands that ask what if: edit and diff."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from kineplan.cli.options import OUT, Out, Scheduler, Seed, Threads, option
from kineplan.cli.run import Shift, Strategies, StrategySet
from kineplan.cli.scenarios import Download, Folder, Name, PlansFile, describe, write_out
from kineplan.cli.traffic import FreeTimes, MaxLoss, Modes, Objective
from kineplan.cli.traffic_runs import Extra, claim, deliver, print_new_notes
from kineplan.errors import InputError

EDITED = Path("kineplan-edited")
GEOJSON = "diff_links.geojson"

_CHANGE = "Set capacity, capacity_factor, lanes, speed_kmh, speed_mph or freespeed. Repeatable."
_NEW_LINK = "Add a link. Give from, to and a speed; perhaps length, lanes and capacity. Repeatable."
_COST = "Set per_km or per_day (money paid), or constant or per_hour (utils). Repeatable."
_EACH = " Give it once, or once for each case."


def edit(
    scenario: Name = "synthtown",
    close: Annotated[list[str] | None, option("LINK", "Close this link to cars. Repeatable.")] = None,
    change: Annotated[list[str] | None, option("LINK:NAME=VALUE,...", _CHANGE)] = None,
    changes: Annotated[Path | None, option("FILE", "A table of links and their new values.")] = None,
    add_link: Annotated[list[str] | None, option("ID:NAME=VALUE,...", _NEW_LINK)] = None,
    add_links: Annotated[Path | None, option("FILE", "A table of new links.")] = None,
    both_ways: Annotated[bool, typer.Option("--both-ways", help="Also the opposite links.")] = False,
    move_activities: Annotated[
        bool, typer.Option("--move-activities", help="Move those that are cut off to the nearest open link.")
    ] = False,
    demand: Annotated[float, option("FACTOR", "Scale the number of persons.")] = 1.0,
    incidents: Annotated[Path | None, option("FILE", "Add capacities for a part of the day.")] = None,
    tolls: Annotated[Path | None, option("FILE", "Add the tolls of a road-pricing file.")] = None,
    cordon: Annotated[Path | None, option("GEOJSON", "Charge each entry to this zone.")] = None,
    area: Annotated[Path | None, option("GEOJSON", "Charge driving in this zone, once a day.")] = None,
    charge: Annotated[float | None, option("MONEY", "The toll for the zone.")] = None,
    hours: Annotated[
        list[str] | None, option("07:00-10:00", "When it is due. Repeatable.  [default: all day]")
    ] = None,
    headway: Annotated[
        list[str] | None, option("LINE:MINUTES", "Run a transit line so often. Repeatable.")
    ] = None,
    mode_cost: Annotated[list[str] | None, option("MODE:NAME=VALUE,...", _COST)] = None,
    plans: PlansFile = None,
    download: Download = False,
    out: Folder = EDITED,
    seed: Seed = 0,
) -> None:
    """Write a copy of a scenario with other links, tolls, headways, costs or demand."""
    from kineplan import traffic

    edits = (
        close,
        change,
        changes,
        add_link,
        add_links,
        incidents,
        tolls,
        cordon,
        area,
        charge,
        headway,
        mode_cost,
    )
    if not (any(edits) or plans or demand != 1):
        raise InputError("Nothing to edit. Give --close, --change, --demand or another option of --help.")
    if change and changes:
        raise InputError("Give --change or --changes, not both.")
    if add_link and add_links:
        raise InputError("Give --add-link or --add-links, not both.")
    city = traffic.edit(
        traffic.load(scenario, plans=plans, download=download),
        close=close or (),
        change=changes or _settings(change, "--change", "6:lanes=2,speed_kmh=47.5", float),
        add_links=add_links
        or _settings(add_link, "--add-link", "bypass:from=2,to=9,speed_kmh=80", str)
        or None,
        both_ways=both_ways,
        move_activities=move_activities,
        demand=demand,
        incidents=incidents,
        tolls=tolls,
        cordon=cordon,
        area=area,
        charge=charge,
        hours=hours or (),
        headways=dict(map(_headway, headway or [])),
        mode_costs=_settings(mode_cost, "--mode-cost", "car:per_km=0.3,constant=-1", float),
        seed=seed,
    )
    write_out(city, out)


def diff(
    scenarios: Annotated[list[str], typer.Argument(help="The cases. The first is the reference.")],
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each case, from --seed on.")] = 3,
    margin: Annotated[
        float | None, option("MINUTES", "Add seeds until the mean trip's change is known so well.")
    ] = None,
    max_seeds: Annotated[int, option("N", "The most that --margin may take.", min=2)] = 30,
    by: Annotated[
        list[str] | None, option("ATTRIBUTE", "Report winners and losers by this. Repeatable.")
    ] = None,
    epochs: Annotated[
        int | None,
        typer.Option(min=0, help="0 simulates plans as given.  [default: as for plan; 0 with --plans]"),
    ] = None,
    objective: Annotated[list[Objective] | None, typer.Option(help="As for plan." + _EACH)] = None,
    compliance: Annotated[list[float] | None, option("SHARE", "As for plan." + _EACH, min=0, max=1)] = None,
    demand: Annotated[list[float] | None, option("FACTOR", "As for edit." + _EACH)] = None,
    plans: Annotated[list[Path] | None, option("FILE", "Use these plans." + _EACH)] = None,
    jitter: Annotated[float, option("MINUTES", "As for simulate.", min=0)] = 0,
    strategies: Strategies = StrategySet.config,
    max_shift: Shift = None,
    free_times: FreeTimes = False,
    max_loss: MaxLoss = None,
    modes: Modes = False,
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
    from kineplan.traffic.whatif.difference import FILES

    load = cache(traffic.load)
    cases = {}
    inputs: list[Path] = []
    notes: list[str] = []
    rows = _cases(scenario=scenarios, plans=plans, objective=objective, compliance=compliance, demand=demand)
    for name, row in rows.items():
        city = load(row.pop("scenario"), plans=row.pop("plans", None), download=download, threads=threads)
        city = traffic.edit(city, demand=row.pop("demand", 1.0), seed=seed)
        describe(city)
        cases[name] = traffic.Case(city, **row)
        inputs += city.inputs
        notes += city.notes
    claim(out, [*FILES, GEOJSON] if geojson else FILES, inputs)
    with cluster_or_local(scheduler) as executor:
        result = traffic.diff(
            cases,
            epochs=0 if epochs is None and plans else epochs,
            seeds=seeds,
            margin=margin,
            max_seeds=max_seeds,
            by=by or (),
            strategies=strategies.value,
            max_shift=max_shift,
            free_times=free_times,
            max_loss=max_loss,
            modes=modes,
            jitter=jitter,
            seed=seed,
            threads=threads,
            executor=executor,
        )
    print_new_notes(result.scenario, notes)
    extras: list[Extra] = [lambda _, folder: result.write_geojson(folder / GEOJSON)] if geojson else []
    deliver(result, out, *extras)


def _settings(
    specs: list[str] | None, flag: str, example: str, convert: Callable[[str], Any]
) -> dict[str, dict[str, Any]]:
    """By id, the values in texts such as the `example`. Ids and values may have colons of their own."""
    found: dict[str, dict[str, Any]] = {}
    for spec in specs or []:
        parts = re.fullmatch(r"(.+?):(\s*\w+\s*=.*)", spec)
        try:
            pairs = (each.split("=", 1) for each in (parts[2] if parts else "").split(","))
            values = {name.strip().lower(): convert(value.strip()) for name, value in pairs}
        except ValueError:
            raise InputError(f"{flag} {spec!r} is not of the form {example}.") from None
        found.setdefault(parts[1] if parts else "", {}).update(values)
    return found


def _headway(spec: str) -> tuple[str, float]:
    if not (parts := re.fullmatch(r"(.+)[:=]\s*(\d*\.?\d+)\s*(min)?", spec)):
        raise InputError(f"--headway {spec!r} is not of the form Line3:7.5, with minutes.")
    return parts[1], float(parts[2])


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
