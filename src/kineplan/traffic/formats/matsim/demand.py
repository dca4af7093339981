"""A scenario's persons and plans from a file, with what the file leaves out filled in as MATSim would."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from kineplan.traffic.formats.matsim.config import Config
from kineplan.traffic.formats.matsim.coordinates import CRS, differ, transformed, with_system
from kineplan.traffic.formats.matsim.places import locate, read_facilities
from kineplan.traffic.formats.matsim.population import read_groups, read_steps
from kineplan.traffic.formats.matsim.rides import with_rides
from kineplan.traffic.formats.matsim.settings import access_type
from kineplan.traffic.formats.matsim.steps import Points, Steps
from kineplan.traffic.formats.matsim.teleports import person_speeds, teleported
from kineplan.traffic.formats.matsim.vehicles import with_vehicle_types
from kineplan.traffic.formats.network_checks import NO_LINK
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.route_checks import routed
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.parameters import Settings
from kineplan.traffic.model.plans import CAR, Legs
from kineplan.traffic.model.replanning import Replanning
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.routing.access_walks import access_mode, bare_legs, on_open_links, with_access_walks
from kineplan.traffic.routing.filling import preferences
from kineplan.traffic.routing.transit.unrouted import unrouted_trips, with_transit_routes


def located_steps(
    config: Config,
    path: Path,
    network: Network | None,
    settings: Settings,
    replanning: Replanning,
    problems: Problems,
) -> tuple[Steps, Points | None]:
    """A file's plans, and where its activities are. That is None if faults keep it from being known."""
    module = config["plans"]
    key = module.text("subpopulationAttributeName", "subpopulation")
    groups = {}
    scored_by_group = any(each.text("subpopulation") for each in config["scoring"].each("scoringParameters"))
    has_groups = scored_by_group or any(strategy.subpopulation for strategy in replanning.strategies)
    if has_groups and module.text("inputPersonAttributesFile"):
        groups = read_groups(module.needed_file("inputPersonAttributesFile"), key)
    steps = read_steps(path, network, settings.main_modes, problems, key, groups)
    if not len(steps.legs):
        problems.fault(f"{path}: no plan has a leg, so there is no demand. Check the file.")
    if network and min(network.from_node.min(), network.to_node.min()) >= 0:  # Else no way can be judged.
        with problems.carry_on():
            return steps, _locate(config, steps, network, replanning.changes_modes, problems)
    return steps, None


def _locate(
    config: Config, steps: Steps, network: Network, changes_modes: bool, problems: Problems
) -> Points:
    """The facilities are read only if an activity's place depends on them."""
    crs = steps.attributes.get(CRS).strip() or config["plans"].text("inputCRS")
    if differ(crs, network.crs):
        steps.x, steps.y = transformed(steps.x, steps.y, crs, network.crs, steps.path)
        steps.attributes = with_system(steps.attributes, network.crs)
    unlinked = steps.link == NO_LINK
    named = steps.facility != ""
    walks = ((steps.mode > CAR) & ~steps.has_route).any() or access_type(config) != "none"
    walks |= changes_modes
    module = config["facilities"]
    file = module.file("inputFacilitiesFile")
    useful = (named & (unlinked | ~steps.has_coordinates | walks)).any() and file and file.is_file()
    facilities = None
    if useful or (named & unlinked & ~steps.has_coordinates).any():
        file = module.needed_file("inputFacilitiesFile")
        facilities = read_facilities(file, module.text("inputCRS"), steps, network, problems)
    return locate(steps, network, facilities, problems)


def with_links_for_modes(
    network: Network, config: Config, steps: Steps, replanning: Replanning, problems: Problems
) -> Network:
    """The network, with the car links open to each routed mode in use or on offer that no link admits.

    Published scenarios leave that to their Java code.
    """
    routed_modes = {*steps.main_modes, *config["routing"].names("networkModes")}
    wanted = dict.fromkeys(steps.modes + (replanning.offered_modes if replanning.changes_modes else ()))
    lacking = [mode for mode in [*wanted][1:] if mode in routed_modes and not network.open_to(mode).any()]
    if not lacking:
        return network
    problems.notes.append(f"No link is open to {' or '.join(lacking)}, so the links of cars are used.")
    return replace(
        network, modes=np.where(network.car, network.modes + f",{','.join(lacking)}", network.modes)
    )


def completed(
    draft: Scenario,
    config: Config,
    steps: Steps,
    points: Points,
    problems: Problems,
    threads: int | None,
) -> Scenario:
    """A scenario whose legs are those of `steps`, with a vehicle, a route and a time for each.

    Trips gain legs only at the end, and only if there is no fault: till then a leg's number finds its line.
    """
    network = draft.network
    settings = draft.settings
    legs = draft.plans.legs
    drives = legs.by_modes(settings.main_modes)
    legs = with_vehicle_types(config, draft, legs, drives, steps.leg_place)
    unrouted = np.empty(0, np.int64)
    if draft.timetable:
        legs = with_rides(legs, draft.timetable, network, settings.transit_modes, steps.leg_place, problems)
        unrouted = unrouted_trips(legs, settings.transit_modes)
        legs = _left_blank(legs, np.isin(legs.origin, unrouted) & ~drives)
    person_speeds(draft.population, access_mode(draft)[1], problems)
    modes = (*settings.main_modes, *config["routing"].names("networkModes"))
    bare = bare_legs(legs, modes if draft.trip_rules.access_type != "none" else ())
    legs = on_open_links(draft, legs, bare[drives[bare]])
    legs = teleported(draft, legs, steps, points, problems, threads)
    wanted = preferences(draft, legs)
    legs = routed(network, legs, steps.leg_place, problems, drives=drives, wanted=wanted, threads=threads)
    problems.stop_if_any(with_notes=True)
    scenario = _with_legs(draft, with_access_walks(draft, legs, bare))
    return _with_legs(scenario, with_transit_routes(scenario, unrouted, threads=threads))


def _with_legs(scenario: Scenario, legs: Legs) -> Scenario:
    return replace(scenario, plans=replace(scenario.plans, legs=legs))


def _left_blank(legs: Legs, replaced: np.ndarray) -> Legs:
    """`legs` with nothing to fill in for those that will be `replaced`."""
    seconds = np.where(replaced, 0, legs.seconds)
    metres = np.where(replaced, 0, legs.metres)
    return replace(legs, seconds=seconds, metres=metres, filled_in=legs.filled_in & ~replaced)
