"""The commands that make and check scenarios: export, import and check."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kineplan.cli.options import Seed, option

if TYPE_CHECKING:
    from kineplan.traffic.model.scenario import Scenario

FOLDER = Path("kineplan-scenario")

Folder = Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="Folder for the scenario.")]
Name = Annotated[str, typer.Argument(help="A MATSim config, a folder that holds one, or a built-in name.")]
PlansFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Use these plans, not the scenario's.")]
Download = Annotated[bool, typer.Option("--download", help="Fetch the inputs that the config names by URL.")]


def export(
    scenario: Name = "synthtown",
    plans: PlansFile = None,
    download: Download = False,
    out: Folder = FOLDER,
    seed: Seed = 0,
) -> None:
    """Write a scenario as files that MATSim runs."""
    from kineplan import traffic

    write_out(traffic.load(scenario, plans=plans, download=download), out)


def import_tables(
    links: Annotated[
        Path, typer.Argument(help="A GMNS or TNTP folder, a _net.tntp file, or a CSV file of links.")
    ],
    trips: Annotated[Path | None, option("FILE", "The table of trips.  [default: the folder's own]")] = None,
    nodes: Annotated[Path | None, option("FILE", "The table of nodes.  [default: the folder's own]")] = None,
    length_unit: Annotated[str | None, option("m|km|ft|mi", "The unit of link lengths.")] = None,
    speed_unit: Annotated[str | None, option("km/h|mph|m/s", "The unit of free speeds.")] = None,
    time_unit: Annotated[str | None, option("min|h|s", "The unit of TNTP's free-flow times.")] = None,
    coordinates: Annotated[str | None, option("m|ft|degrees|none", "Their unit; none for a sketch.")] = None,
    crs: Annotated[str | None, option("EPSG:N", "The coordinate system, for maps.")] = None,
    capacity_per: Annotated[str | None, option("lane|link", "What a capacity is that of.")] = None,
    centroids: Annotated[
        str, option("marked|zones|none", "The nodes that no trip passes through.")
    ] = "marked",
    day: Annotated[
        str | None, option("NAME", "The day to take from link_tod.csv.  [default: wednesday]")
    ] = None,
    profile: Annotated[
        str | None,
        option(
            "FROM-TO[=WEIGHT],...",
            "When trips with no time leave.  [default: 07:00-09:00; TNTP: 07:00-08:00]",
        ),
    ] = None,
    sample: Annotated[float, option("SHARE", "Keep this share of trips, and scale capacities.")] = 1.0,
    early_penalty: Annotated[float, option("UTILS", "For each hour early. Driving costs 6.")] = 3.0,
    late_penalty: Annotated[float, option("UTILS", "For each hour late.")] = 12.0,
    out: Folder = FOLDER,
    seed: Seed = 0,
) -> None:
    """Turn GMNS, TNTP or plain CSV tables of links and trips into a scenario folder."""
    from kineplan.traffic.formats import import_scenario

    scenario = import_scenario(
        links,
        trips,
        nodes,
        length_unit=length_unit,
        speed_unit=speed_unit,
        time_unit=time_unit,
        coordinates=coordinates,
        crs=crs,
        capacity_per=capacity_per,
        centroids=centroids,
        day=day,
        profile=profile,
        sample=sample,
        early_penalty=early_penalty,
        late_penalty=late_penalty,
        seed=seed,
    )
    write_out(scenario, out)


def check(
    scenario: Name = "synthtown", plans: PlansFile = None, download: Download = False, seed: Seed = 0
) -> None:
    """List all that is wrong with a scenario, and what is not modelled."""
    from kineplan import traffic

    describe(traffic.load(scenario, plans=plans, download=download))
    print("No faults found.")


def write_out(scenario: "Scenario", out: Path) -> None:
    from kineplan.traffic.formats import write_scenario

    describe(scenario)
    write_scenario(scenario, out)
    print(f"Wrote {out / 'config.xml'} and the files that it names.")


def describe(scenario: "Scenario") -> None:
    population = scenario.population
    settings = scenario.settings
    legs = scenario.plans.legs
    ridden = legs.ridden & settings.drives_transit
    links = len(scenario.network.link_ids)
    print(
        f"{scenario.name}: {links:,} links, {len(population):,} persons, {len(population.trips[0]):,} trips"
    )
    counts = {f"by {mode}": legs.by_modes([mode]).sum() for mode in settings.main_modes}
    if ridden.any():
        counts["in transit vehicles"] = ridden.sum()
    counts["teleported"] = (~legs.driven & ~ridden).sum()
    print("Legs:", ", ".join(f"{count:,} {how}" for how, count in counts.items()))
    print(f"Capacity factors: flow {settings.flow_factor:g}, storage {settings.storage_factor:g}")
    for note in scenario.notes:
        print(f"note: {note}")
