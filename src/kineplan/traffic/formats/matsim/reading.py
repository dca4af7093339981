"""A whole scenario from MATSim's files. Every fault is found before the run, and all are listed at once."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kineplan.outputs import StrPath
from kineplan.traffic.formats.crs import epsg
from kineplan.traffic.formats.matsim.change_events import change_windows
from kineplan.traffic.formats.matsim.config import Config, find_config, read_settings, stamps
from kineplan.traffic.formats.matsim.network import CRS, read_network
from kineplan.traffic.formats.matsim.places import Points, locate, read_facilities
from kineplan.traffic.formats.matsim.population import read_groups, read_steps
from kineplan.traffic.formats.matsim.scoring import read_scoring
from kineplan.traffic.formats.matsim.steps import Steps
from kineplan.traffic.formats.matsim.teleports import read_teleports, teleported
from kineplan.traffic.formats.matsim.tolls import toll_windows
from kineplan.traffic.formats.matsim.unmodelled import unmodelled
from kineplan.traffic.formats.network_checks import NO_LINK
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.route_checks import routed
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.parameters import Scoring, Teleport
from kineplan.traffic.model.plans import CAR, Plans
from kineplan.traffic.model.population import Population
from kineplan.traffic.model.scenario import Original, Scenario
from kineplan.traffic.model.windows import LinkWindows

_CHANGES = "inputChangeEventsFile"


class _Demand(NamedTuple):
    """The fields of a scenario that depend on its plans file."""

    population: Population
    plans: Plans
    scoring: tuple[Scoring, ...]
    teleports: dict[str, Teleport]


def read_scenario(path: StrPath, *, plans: StrPath | None = None, threads: int | None = None) -> Scenario:
    """Read a scenario. Raises an `InputError` that lists every fault, each with its place and its fix.

    Args:
        path: A MATSim config, or a folder that holds one.
        plans: A plans file to use in place of the config's.
        threads: How many to use for the routes that the plans lack; by default all.
    """
    problems = Problems()
    config = Config(find_config(Path(path)), problems)
    settings = read_settings(config)
    network = demand = None
    tolls = factors = LinkWindows()
    with problems.carry_on():
        crs = config["network"].text("inputCRS", config["global"].text("coordinateSystem"))
        network = read_network(config["network"].needed_file("inputNetworkFile"), problems, crs)
    with problems.carry_on():
        plans_file = config["plans"].needed_file("inputPlansFile") if plans is None else Path(plans)
        demand = _read_demand(config, plans_file, network, None, problems, threads)
    if network and config["roadpricing"].text("tollLinksFile"):
        with problems.carry_on():
            tolls = toll_windows(config["roadpricing"].needed_file("tollLinksFile"), network, problems)
    if network and config["network"].flag("timeVariantNetwork") and config["network"].text(_CHANGES):
        with problems.carry_on():
            factors = change_windows(config["network"].needed_file(_CHANGES), network, problems)
    problems.stop_if_any(with_notes=True)
    assert network and demand
    inputs = tuple(dict.fromkeys(file.resolve() for file in (config.path, plans_file, *config.files())))
    scenario = Scenario(
        name=config.path.resolve().parent.name,
        network=network,
        **demand._asdict(),
        settings=settings,
        capacity_factors=factors,
        tolls=tolls,
        notes=tuple(problems.notes),
        inputs=inputs,
    )
    return replace(
        scenario, original=Original(config.path.absolute(), plans_file.resolve(), stamps(inputs), scenario)
    )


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
    file = Path(path).resolve()
    demand = _read_demand(config, Path(path), scenario.network, scenario, problems, threads)
    problems.stop_if_any(with_notes=True)
    if original:
        as_read = replace(original.scenario, population=demand.population, plans=demand.plans)
        if scenario.scoring == original.scenario.scoring:
            as_read = replace(as_read, scoring=demand.scoring)
        original = Original(original.config, file, {**original.stamps, **stamps([file])}, as_read)
    notes = tuple(dict.fromkeys([*scenario.notes, *problems.notes]))
    return replace(scenario, **demand._asdict(), notes=notes, original=original).with_inputs(file)


def _read_demand(
    config: Config,
    path: Path,
    network: Network | None,
    known: Scenario | None,
    problems: Problems,
    threads: int | None,
) -> _Demand:
    """Read plans, and fill their gaps. The parameters of a `known` scenario go before those of the config."""
    steps = _read_steps(config, path, network, problems)
    points = None
    if network and min(network.from_node.min(), network.to_node.min()) >= 0:  # Else no way can be judged.
        with problems.carry_on():
            points = _locate(config, steps, network, problems)
    population, plans = steps.divided()
    scoring = read_scoring(config["scoring"], population, plans.legs, known)
    teleports = read_teleports(config["routing"], plans.legs.modes) | dict(known.teleports if known else {})
    if network:
        problems.notes += unmodelled(config, steps, network)
    if network and points:
        legs = teleported(network, plans.legs, steps, points, teleports, problems, threads)
        plans = replace(plans, legs=routed(network, legs, steps.leg_place, problems, threads))
    return _Demand(population, plans, scoring, teleports)


def _read_steps(config: Config, path: Path, network: Network | None, problems: Problems) -> Steps:
    module = config["plans"]
    key = module.text("subpopulationAttributeName", "subpopulation")
    groups = {}
    scored_by_group = any(each.text("subpopulation") for each in config["scoring"].each("scoringParameters"))
    if scored_by_group and module.text("inputPersonAttributesFile"):
        groups = read_groups(module.needed_file("inputPersonAttributesFile"), key)
    steps = read_steps(path, network, problems, key, groups)
    if not len(steps.legs):
        problems.fault(f"{path}: no plan has a leg, so there is no demand. Check the file.")
    return steps


def _locate(config: Config, steps: Steps, network: Network, problems: Problems) -> Points | None:
    """Give the activities their places. The facilities are read only if one depends on them."""
    unlinked = steps.link == NO_LINK
    named = steps.facility != ""
    teleports = ((steps.mode > CAR) & ~steps.has_route).any()
    file = config["facilities"].file("inputFacilitiesFile")
    useful = (named & (unlinked | ~steps.has_coordinates | teleports)).any() and file and file.is_file()
    facilities = None
    if useful or (named & unlinked & ~steps.has_coordinates).any():
        facilities = read_facilities(
            config["facilities"].needed_file("inputFacilitiesFile"), steps, network, problems
        )
    crs = steps.attributes.get(CRS).strip() or config["plans"].text("inputCRS")
    if len({epsg(crs), epsg(network.crs)} - {None}) == 2 and (np.any(steps.link == NO_LINK) or teleports):
        fix = "Coordinates are not transformed here. Convert the plans to the network's system."
        problems.fault(f"{steps.path}: the plans are in {crs}, but the network is in {network.crs}. {fix}")
        return None
    return locate(steps, network, facilities, problems)
