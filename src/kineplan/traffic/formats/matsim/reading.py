"""A whole scenario from MATSim's files. Every fault is found before the run, and all are listed at once."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from kineplan.outputs import StrPath
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.crs import in_degrees
from kineplan.traffic.formats.matsim.change_events import read_changes
from kineplan.traffic.formats.matsim.config import Config, find_config, stamps
from kineplan.traffic.formats.matsim.coordinates import declared_system, in_global_system, transformed
from kineplan.traffic.formats.matsim.counts import counts_of_config
from kineplan.traffic.formats.matsim.demand import completed, located_steps, with_links_for_modes
from kineplan.traffic.formats.matsim.edit_record import read_record
from kineplan.traffic.formats.matsim.network import read_network
from kineplan.traffic.formats.matsim.replanning import read_replanning
from kineplan.traffic.formats.matsim.scoring import read_scoring
from kineplan.traffic.formats.matsim.settings import access_type, read_settings, uses_transit
from kineplan.traffic.formats.matsim.steps import Points, Steps
from kineplan.traffic.formats.matsim.teleports import offered_teleports, read_teleports
from kineplan.traffic.formats.matsim.timetable import read_router_settings, read_timetable
from kineplan.traffic.formats.matsim.tolls import toll_windows
from kineplan.traffic.formats.matsim.unmodelled import unmodelled
from kineplan.traffic.formats.matsim.vehicles import private_fleet, read_fleet, vehicle_source
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.parameters import TripRules
from kineplan.traffic.model.replanning import Replanning
from kineplan.traffic.model.scenario import Original, Scenario
from kineplan.traffic.model.transit import Timetable
from kineplan.traffic.model.vehicles import Fleet
from kineplan.traffic.scoring.effects import refuse_idle_tolls

_CHANGES = "inputChangeEventsFile"


def read_scenario(
    path: StrPath, *, plans: StrPath | None = None, download: bool = False, threads: int | None = None
) -> Scenario:
    """Read a scenario. Raises an `InputError` that lists every fault, each with its place and its fix.

    Args:
        path: A MATSim config, a folder that holds one, or the output folder of a run.
        plans: A plans file to use in place of the config's.
        download: Whether to fetch the inputs that the config names by URL, unless they lie beside it.
        threads: How many to use for the routes that the plans lack; by default all.
    """
    problems = Problems()
    config = Config(find_config(Path(path)), problems, downloads=download)
    settings = read_settings(config)
    replanning = read_replanning(config)
    network = fleet = steps = points = None
    supply: dict[str, Any] = {}
    with problems.carry_on():
        network = _network(config, problems)
    with problems.carry_on():
        fleet = private_fleet(config, problems)
    if network:
        supply = _supply(config, network, problems)
        supply["counts"], notes = counts_of_config(config["counts"], network, settings)
        problems.notes += notes
    with problems.carry_on():
        plans_file = config["plans"].needed_file("inputPlansFile") if plans is None else Path(plans)
        steps, points = located_steps(config, plans_file, network, settings, replanning, problems)
        demand = _demand(config, steps, points, None)
    if network and fleet and steps:
        network = with_links_for_modes(network, config, steps, replanning, problems)
        name = config.path.resolve().parent.name
        rules = _trip_rules(config, network, replanning, fleet)
        scenario = Scenario(
            name,
            network,
            **demand,
            **supply,
            settings=settings,
            vehicle_types=fleet.types,
            replanning=replanning,
            trip_rules=rules,
        )
        problems.notes += unmodelled(config, steps, scenario)
        if points:
            with problems.carry_on():
                refuse_idle_tolls(scenario, scenario.tolls)
            scenario = completed(scenario, config, steps, points, problems, threads)
    problems.stop_if_any(with_notes=True)
    inputs = tuple(dict.fromkeys(file.resolve() for file in (config.path, plans_file, *config.files())))
    edits = read_record(config.edit_record, problems)
    scenario = replace(scenario, notes=tuple(problems.notes), inputs=inputs, edits=edits)
    original = Original(config.path.absolute(), plans_file.resolve(), stamps(inputs), scenario)
    return replace(scenario, original=original)


def read_plans(scenario: Scenario, path: StrPath, *, threads: int | None = None) -> Scenario:
    """A scenario with the persons and plans of a file in place of its own.

    Args:
        scenario: It keeps its network, settings and scoring. What else the plans need comes from its config.
        path: A plans file.
        threads: How many to use for the routes that the plans lack; by default all.
    """
    problems = Problems()
    original = scenario.original
    config = Config(original.config, problems) if original else Config.empty(scenario.name, problems)
    replanning = scenario.replanning
    steps, points = located_steps(
        config, Path(path), scenario.network, scenario.settings, replanning, problems
    )
    network = with_links_for_modes(scenario.network, config, steps, replanning, problems)
    read = replace(scenario, network=network, **_demand(config, steps, points, scenario))
    problems.notes += unmodelled(config, steps, read)
    if points:
        read = completed(read, config, steps, points, problems, threads)
    problems.stop_if_any(with_notes=True)
    file = Path(path).resolve()
    if original:
        as_read = replace(original.scenario, population=read.population, plans=read.plans)
        if scenario.scoring == original.scenario.scoring:
            as_read = replace(as_read, scoring=read.scoring)
        original = Original(original.config, file, {**original.stamps, **stamps([file])}, as_read)
    notes = tuple(dict.fromkeys([*scenario.notes, *problems.notes]))
    return replace(read, notes=notes, original=original).with_inputs(file)


def _demand(config: Config, steps: Steps, points: Points | None, known: Scenario | None) -> dict[str, Any]:
    """The fields of a scenario that depend on its plans.

    The parameters of a `known` one go before the config's.
    """
    population, plans = steps.divided(points)
    teleports = read_teleports(config["routing"], plans.legs.modes)
    return {
        "population": population,
        "plans": plans,
        "scoring": read_scoring(config["scoring"], population, plans.legs, known),
        "teleports": teleports | dict(known.teleports if known else {}),
    }


def _trip_rules(config: Config, network: Network, replanning: Replanning, fleet: Fleet) -> TripRules:
    """Where coordinates are degrees, no distance is known, and so nothing can be teleported."""
    teleports = {} if in_degrees(network) else offered_teleports(config["routing"], replanning.offered_modes)
    return TripRules(teleports, access_type(config), vehicle_source(config), fleet.vehicles)


def _network(config: Config, problems: Problems) -> Network:
    path = config["network"].needed_file("inputNetworkFile")
    crs = config["global"].text("coordinateSystem")
    return in_global_system(read_network(path, problems, config["network"].text("inputCRS", crs)), crs, path)


def _supply(config: Config, network: Network, problems: Problems) -> dict[str, Any]:
    """The fields of a scenario for its tolls, its changes during the day and its transit."""
    fields: dict[str, Any] = {}
    if config["roadpricing"].text("tollLinksFile"):
        with problems.carry_on():
            fields["tolls"] = toll_windows(
                config["roadpricing"].needed_file("tollLinksFile"), network, problems
            )
    if config["network"].flag("timeVariantNetwork") and config["network"].text(_CHANGES):
        with problems.carry_on():
            fields |= read_changes(config["network"].needed_file(_CHANGES), network, problems)._asdict()
    if uses_transit(config) and config["transit"].text("transitScheduleFile"):
        with problems.carry_on():
            fields["timetable"] = _timetable(config, network, problems)
        fields["transit_router"] = read_router_settings(config["transitRouter"])
    return fields


def _timetable(config: Config, network: Network, problems: Problems) -> Timetable | None:
    """None if it has faults: rides could then not be judged."""
    module = config["transit"]
    faults = problems.count
    fleet = (
        read_fleet(module.needed_file("vehiclesFile"), problems) if module.text("vehiclesFile") else Fleet()
    )
    path = module.needed_file("transitScheduleFile")
    timetable = read_timetable(path, network, fleet, problems)
    root, stops = xmlfile.stream(path, ["transitSchedule"], ["stopFacility"])
    next(stops, None)  # The file's attributes come before its first stop.
    crs = declared_system(root, module.text("inputScheduleCRS"))
    x, y = transformed(timetable.stop_x, timetable.stop_y, crs, network.crs, path)
    return replace(timetable, stop_x=x, stop_y=y) if problems.count == faults else None
