"""The modules of a config that set up MATSim's search, in the spelling of any version."""

from dataclasses import replace
from math import inf
from typing import Any, get_args

from kineplan.errors import InputError
from kineplan.traffic.formats.matsim.config import Config, Params
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.model.replanning import (
    INNOVATIONS,
    REMOVERS,
    SELECTORS,
    STANDARD,
    Annealed,
    Annealing,
    Behaviour,
    ModeChange,
    Replanning,
    Schedule,
    Strategy,
    SubtourChoice,
    TimeMutation,
)

_NAMES = {name.lower(): name for name in (*SELECTORS, *INNOVATIONS, *REMOVERS)} | {
    "changelegmode": "ChangeTripMode",
    "changesinglelegmode": "ChangeSingleTripMode",
    "reroute_dijkstra": "ReRoute",
    "reroute_landmarks": "ReRoute",
    "transittimeallocationmutator": "TimeAllocationMutator",
    "tripsubtourmodechoice": "SubtourModeChoice",
}
"""Today's name of each strategy, by any of its spellings."""


def read_replanning(given: Config) -> Replanning:
    """It never fails: what is wrong is kept in `faults`. With no strategies, the defaults are `STANDARD`."""
    problems = Problems()
    config = Config(given.path, problems)
    module = config["replanning"]
    scoring = config["scoring"]
    controller = config["controller"]
    strategies = _strategies(module)
    usual = Replanning(strategies) if strategies else STANDARD
    remover = module.text("planSelectorForRemoval", usual.remover)
    last = _count(controller, "lastIteration", -1)
    replanning = Replanning(
        strategies=usual.strategies,
        memory=_count(module, "maxAgentPlanMemorySize", usual.memory),
        remover=_NAMES.get(remover.lower(), remover),
        innovation=module.amount("fractionOfIterationsToDisableInnovation", usual.innovation),
        first_iteration=_count(controller, "firstIteration", 0),
        last_iteration=None if last < 0 else last,
        beta=scoring.number("brainExpBeta", usual.beta),
        path_size_beta=scoring.number("pathSizeLogitBeta", usual.path_size_beta),
        learning_rate=scoring.number("learningRate", usual.learning_rate),
        averaging=scoring.amount("fractionOfIterationsToStartScoreMSA", inf),
        annealing=_annealing(config["replanningAnnealer"]),
        mutation=_mutation(config["timeAllocationMutator"], usual.mutation, given.has_current_names),
        subtours=_subtours(config["subtourModeChoice"]),
        mode_change=_mode_change(config["changeMode"]),
        bin_seconds=config["travelTimeCalculator"].number("travelTimeBinSize", 900.0, positive=True),
        routing_randomness=config["routing"].amount("routingRandomness", 3.0 * given.has_current_names),
    )
    try:
        problems.stop_if_any()
    except InputError as error:
        return replace(replanning, faults=str(error))
    return replanning


def search_parameters(replanning: Replanning) -> dict[tuple[str, str], object]:
    """By module and name, the parameters that `read_replanning` takes these values from."""
    mutation = replanning.mutation
    subtours = replanning.subtours
    change = replanning.mode_change

    def finite(value: float) -> float | None:
        return value if value < inf else None

    return {
        ("strategy", "maxAgentPlanMemorySize"): replanning.memory,
        ("strategy", "planSelectorForRemoval"): replanning.remover,
        ("strategy", "fractionOfIterationsToDisableInnovation"): finite(replanning.innovation),
        ("controler", "firstIteration"): replanning.first_iteration,
        ("controler", "lastIteration"): replanning.last_iteration,
        ("planCalcScore", "BrainExpBeta"): replanning.beta,
        ("planCalcScore", "PathSizeLogitBeta"): replanning.path_size_beta,
        ("planCalcScore", "learningRate"): replanning.learning_rate,
        ("planCalcScore", "fractionOfIterationsToStartScoreMSA"): finite(replanning.averaging),
        ("TimeAllocationMutator", "mutationRange"): mutation.range,
        ("TimeAllocationMutator", "mutationAffectsDuration"): mutation.affects_duration,
        ("TimeAllocationMutator", "mutationRangeStep"): mutation.step,
        ("TimeAllocationMutator", "mutateAroundInitialEndTimeOnly"): mutation.around_given,
        ("TimeAllocationMutator", "latestActivityEndTime"): finite(mutation.latest_end),
        ("subtourModeChoice", "modes"): ",".join(subtours.modes),
        ("subtourModeChoice", "chainBasedModes"): ",".join(subtours.chain_based),
        ("subtourModeChoice", "considerCarAvailability"): subtours.considers_car,
        ("subtourModeChoice", "behavior"): subtours.behaviour,
        ("subtourModeChoice", "probaForRandomSingleTripMode"): subtours.single_trip_share,
        ("subtourModeChoice", "coordDistance"): subtours.same_place_metres,
        ("changeMode", "modes"): ",".join(change.modes),
        ("changeMode", "ignoreCarAvailability"): not change.considers_car,
        ("changeMode", "modeSwitchBehavior"): get_args(Behaviour)[change.from_any_mode],
        ("planscalcroute", "routingRandomness"): replanning.routing_randomness,
        ("travelTimeCalculator", "travelTimeBinSize"): int(replanning.bin_seconds),
    }


def _strategies(module: Params) -> tuple[Strategy, ...]:
    """Those of the old flat style, as `Module_1`, and then those in parameter sets."""
    numbers = [name.removeprefix("module_") for name in module.values if name.startswith("module_")]
    flat = ("Module_{}", "ModuleProbability_{}", "ModuleSubpopulation_{}", "ModuleDisableAfterIteration_{}")
    in_set = ("strategyName", "weight", "subpopulation", "disableAfterIteration")
    return (
        *(_strategy(module, *(name.format(number) for name in flat)) for number in numbers),
        *(_strategy(each, *in_set) for each in module.each("strategysettings")),
    )


def _strategy(params: Params, name: str, weight: str, subpopulation: str, disable_after: str) -> Strategy:
    text = params.text(name)
    if not params.text(weight):
        params.problems.fault(f"{params.place}: the strategy {text!r} has no {weight}. Give it one.")
    last = params.number(disable_after, -1)
    return Strategy(
        _NAMES.get(text.lower(), text),
        params.amount(weight, 0.0, finite=True),
        params.text(subpopulation),
        last if last >= 0 else inf,
    )


def _count(params: Params, name: str, default: int) -> int:
    return int(params.amount(name, default, finite=True))


def _listed(params: Params, name: str, default: tuple[str, ...]) -> tuple[str, ...]:
    """A list that is separated by commas, in its order. One that is there but empty stays so."""
    if name.lower() not in params.values:
        return default
    return tuple(dict.fromkeys(filter(None, map(str.strip, params.text(name).split(",")))))


def _annealing(module: Params) -> tuple[Annealing, ...]:
    if not module.flag("activateAnnealingModule"):
        return ()
    usual = Annealing()
    variables = []
    for each in module.each("AnnealingVariable"):
        parameter: Any = each.choice("annealParameter", get_args(Annealed))
        schedule: Any = each.choice("annealType", get_args(Schedule))
        variable = Annealing(
            parameter,
            schedule,
            each.text("subpopulation", each.text("defaultSubpopulation")),
            each.number("startValue", usual.start),
            each.number("endValue", usual.end),
            each.number("shapeFactor", usual.shape),
            each.number("halfLife", usual.half_life, positive=True),
        )
        variables += [variable] if schedule != "disabled" else []
    return tuple(variables)


def _mutation(module: Params, usual: TimeMutation, is_current: bool) -> TimeMutation:
    """Only today's MATSim ends no activity after midnight."""
    latest = module.time if ":" in module.text("latestActivityEndTime") else module.number
    return TimeMutation(
        range=module.amount("mutationRange", usual.range, finite=True),
        affects_duration=module.flag("mutationAffectsDuration", True),
        step=module.number("mutationRangeStep", 1.0, positive=True),
        around_given=module.flag("mutateAroundInitialEndTimeOnly"),
        latest_end=latest("latestActivityEndTime", 86400.0 if is_current else inf),
    )


def _subtours(module: Params) -> SubtourChoice:
    usual = SubtourChoice()
    behaviour: Any = module.choice("behavior", get_args(Behaviour))
    return SubtourChoice(
        modes=_listed(module, "modes", usual.modes),
        chain_based=_listed(module, "chainBasedModes", usual.chain_based),
        considers_car=module.flag("considerCarAvailability"),
        behaviour=behaviour,
        single_trip_share=module.amount("probaForRandomSingleTripMode", 0.0),
        same_place_metres=module.amount("coordDistance", 0.0),
    )


def _mode_change(module: Params) -> ModeChange:
    return ModeChange(
        modes=_listed(module, "modes", ModeChange().modes),
        considers_car=not module.flag("ignoreCarAvailability", True),
        from_any_mode=module.choice("modeSwitchBehavior", get_args(Behaviour)[:2]) != get_args(Behaviour)[0],
    )
