"""What a config asks of MATSim that would change this scenario's day, and that is not modelled here."""

from collections.abc import Iterator

import numpy as np

from kineplan.traffic.formats.matsim.config import Config
from kineplan.traffic.formats.matsim.network import BANS
from kineplan.traffic.formats.matsim.settings import uses_transit
from kineplan.traffic.formats.matsim.steps import NO_LEG, Steps
from kineplan.traffic.model.scenario import Scenario

_FIXED = [  # A module, a parameter, the value that is modelled, and what happens instead.
    ("controller", "mobsim", "qsim", "the day runs by the rules of qsim"),
    ("qsim", "vehicleBehavior", "teleport", "a vehicle is always where its driver is"),
    ("qsim", "useLanes", "false", "each link is one queue"),
    ("qsim", "usingFastCapacityUpdate", "true", "flow capacity accrues as it does by default"),
    (
        "qsim",
        "nodeTransitionLogic",
        "emptyBufferAfterBufferRandomDistribution_dontBlockNode",
        "it is the default",
    ),
    ("signalsystems", "usesignalsystems", "false", "there are no signals"),
    ("transit", "boardingAcceptance", "checkLineAndStop", "a rider waits for her own line"),
]
_NUMBERS = [
    ("scenario", "simulationPeriodInDays", 1, "the last activity is scored up to the first midnight"),
    ("qsim", "pcuThresholdForFlowCapacityEasing", 0, "every vehicle that takes room needs flow capacity"),
]
_ROUTER_SWITCHES = (
    "useIntermodalAccessEgress",
    "useModeMappingForPassengers",
    "useRangeQuery",
    "useCapacityConstraints",
)
_ROUTER_COSTS = ("transferPenaltyBaseCost", "transferPenaltyCostPerTravelTimeHour")
_EXTENSIONS = (
    "bicycle",
    "drt",
    "eqasim",
    "ev",
    "freight",
    "freightCarriers",
    "multiModeDrt",
    "multiModeTaxi",
    "parking",
    "parkingCost",
    "ptFare",
    "railsim",
    "SBBPt",
    "taxi",
)
"""Modules that add vehicles, delays or costs to a day."""


def unmodelled(config: Config, steps: Steps, scenario: Scenario) -> Iterator[str]:
    """A note for each such setting."""
    used = {steps.modes[mode] for mode in np.unique(steps.mode[steps.legs])}
    yield from _of_queue_model(config, used)
    yield from _of_routing(config, steps, scenario, used)
    for module in _EXTENSIONS:
        if config[module].values or config[module].sets:
            yield f"The module {module} is of an extension to MATSim, and is not modelled."
    endless = (steps.mode != NO_LEG) & np.isnan(steps.end_time) & np.isnan(steps.duration)
    if endless.any():
        what = "activities have no end time and no duration, so the legs after them never start"
        person = steps.ids[steps.person[endless.argmax()]]
        yield f"{endless.sum():,} {what}. The first is of person {person!r}."


def _of_queue_model(config: Config, used: set[str]) -> Iterator[str]:
    qsim = config["qsim"]
    for module, name, modelled, instead in _FIXED:
        if (value := config[module].text(name, modelled)).lower() != modelled.lower():
            yield f"{module}.{name} = {value} is not modelled: {instead}."
    for module, name, number, instead in _NUMBERS:
        if config[module].number(name, number) != number:
            yield f"{module}.{name} = {config[module].text(name)} is not modelled: {instead}."
    if qsim.time("timeStepSize", 1) != 1:
        yield f"qsim.timeStepSize = {qsim.text('timeStepSize')} is not modelled: a step is one second."
    if "car" in used - qsim.names("mainMode", "car"):
        yield "qsim.mainMode lacks car, which MATSim would teleport: here cars queue."
    if qsim.text("linkDynamics").lower() == "seepageq":
        yield "qsim.linkDynamics = SeepageQ is not modelled: vehicles pass as in PassingQ."
    if uses_transit(config) and not config["transit"].text("transitScheduleFile"):
        yield "transit.useTransit is set, but no transitScheduleFile: legs by transit are teleported."
    if config["network"].text("inputChangeEventsFile") and not config["network"].flag("timeVariantNetwork"):
        yield "network.inputChangeEventsFile has no effect, here as in MATSim: timeVariantNetwork is not set."


def _of_routing(config: Config, steps: Steps, scenario: Scenario, used: set[str]) -> Iterator[str]:
    unrouted = {steps.modes[mode] for mode in np.unique(steps.mode[steps.legs[~steps.has_route[steps.legs]]])}
    if unrouted & set(scenario.settings.transit_modes):
        raptor = config["swissRailRaptor"]
        switched = [name for name in _ROUTER_SWITCHES if raptor.flag(name)]
        for name in switched + [name for name in _ROUTER_COSTS if raptor.number(name, 0)]:
            yield f"swissRailRaptor.{name} is not modelled: unrouted trips by transit are routed without it."
    for each in config["routing"].each("teleportedModeParameters"):
        if each.text("mode") in unrouted and each.text("teleportedModeFreespeedLimit") not in (
            "",
            "Infinity",
        ):
            yield f"teleportedModeFreespeedLimit is not modelled: {each.text('mode')} has the links' speeds."
    for mode in sorted(used & set(scenario.settings.main_modes[1:])):
        if any(f'"{mode}"' in each.get(BANS) for each in scenario.network.attributes.links.values()):
            yield f"{BANS} for {mode} are not modelled: its planned routes keep to those of cars."
