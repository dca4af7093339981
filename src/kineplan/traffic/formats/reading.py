"""A whole scenario from MATSim's files. Every fault is found before the run, and all are listed at once."""

from pathlib import Path

import numpy as np

from kineplan.outputs import StrPath
from kineplan.traffic.formats.config import Config, find_config, read_settings
from kineplan.traffic.formats.crs import epsg
from kineplan.traffic.formats.incidents import change_windows
from kineplan.traffic.formats.network import read_network
from kineplan.traffic.formats.places import locate, read_facilities
from kineplan.traffic.formats.population import NO_LINK, Draft, read_groups, read_population
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.routes import routed
from kineplan.traffic.formats.scoring import read_scoring
from kineplan.traffic.formats.teleports import teleport
from kineplan.traffic.formats.tolls import toll_windows
from kineplan.traffic.formats.unmodelled import unmodelled
from kineplan.traffic.scenario import CAR, NO_LEG, LinkWindows, Network, Plans, Scenario

_CHANGES = "inputChangeEventsFile"


def read_scenario(path: StrPath, *, plans: StrPath | None = None) -> Scenario:
    """Read the scenario of a MATSim config, or of a folder that holds one. `plans` replaces its plans file.

    Raises an `InputError` that lists every fault, each with its place and its fix.
    """
    problems = Problems()
    config = Config(find_config(Path(path)), problems)
    settings, network, draft = read_settings(config), None, None
    tolls = factors = LinkWindows()
    with problems.carry_on():
        crs = config["network"].text("inputCRS", config["global"].text("coordinateSystem"))
        network = read_network(config["network"].needed_file("inputNetworkFile"), problems, crs)
    with problems.carry_on():
        draft = _read_plans(config, plans, network, problems)
        scoring = read_scoring(config["scoring"], draft.population)
    if network and draft:
        problems.notes += unmodelled(config, draft, network)
        with problems.carry_on():
            complete = _complete(config, draft, network, problems)
    if network and config["roadpricing"].text("tollLinksFile"):
        with problems.carry_on():
            tolls = toll_windows(config["roadpricing"].needed_file("tollLinksFile"), network, problems)
    if network and config["network"].flag("timeVariantNetwork") and config["network"].text(_CHANGES):
        with problems.carry_on():
            factors = change_windows(config["network"].needed_file(_CHANGES), network, problems)
    problems.stop_if_any(with_notes=True)
    assert network and draft
    inputs = (config.path, draft.path, *config.files())
    return Scenario(
        config.path.resolve().parent.name,
        network,
        draft.population,
        complete,
        scoring,
        settings,
        capacity_factors=factors,
        tolls=tolls,
        notes=tuple(problems.notes),
        inputs=tuple(dict.fromkeys(file.resolve() for file in inputs)),
    )


def _read_plans(config: Config, path: StrPath | None, network: Network | None, problems: Problems) -> Draft:
    module, groups = config["plans"], {}
    key = module.text("subpopulationAttributeName", "subpopulation")
    by_group = any(each.text("subpopulation") for each in config["scoring"].each("scoringParameters"))
    if by_group and module.text("inputPersonAttributesFile"):
        groups = read_groups(module.needed_file("inputPersonAttributesFile"), key)
    file = module.needed_file("inputPlansFile") if path is None else Path(path)
    draft = read_population(file, network, problems, key, groups)
    if (draft.population.mode == NO_LEG).all():
        problems.fault(f"{file}: no plan has a leg, so there is no demand. Check the file.")
    return draft


def _complete(config: Config, draft: Draft, network: Network, problems: Problems) -> Plans:
    """Fill the draft's gaps, and return its plans with all routes."""
    population, facilities = draft.population, None
    unlinked, named = population.link == NO_LINK, population.kept.facility != ""
    teleports = ((population.mode > CAR) & ~draft.routed).any()
    file = config["facilities"].file("inputFacilitiesFile")
    useful = (named & (unlinked | ~population.kept.placed | teleports)).any() and file and file.is_file()
    if useful or (named & unlinked & ~population.kept.placed).any():
        file = config["facilities"].needed_file("inputFacilitiesFile")
        facilities = read_facilities(file, draft, network, problems)
    crs = draft.crs or config["plans"].text("inputCRS")
    if len({epsg(crs), epsg(network.crs)} - {None}) == 2 and (
        (population.link == NO_LINK).any() or teleports
    ):
        fix = "Coordinates are not transformed here. Convert the plans to the network's system."
        problems.fault(f"{draft.path}: the plans are in {crs}, but the network is in {network.crs}. {fix}")
        return draft.plans
    if np.minimum(network.from_node, network.to_node).min() < 0:  # Ways cannot be judged on such a network.
        return draft.plans
    x, y = locate(draft, network, facilities, problems)
    teleport(draft, network, x, y, config["routing"], problems)
    return routed(network, population, draft.plans, draft.place, problems)
