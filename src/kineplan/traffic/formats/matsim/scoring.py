"""The scoring module of a config: in parameter sets, by subpopulation, or in the old flat style."""

from dataclasses import replace
from math import isnan

import numpy as np

from kineplan.traffic.base.arrays import Indices
from kineplan.traffic.formats.matsim.config import Params
from kineplan.traffic.formats.matsim.steps import is_stage_type
from kineplan.traffic.model.parameters import ActivityScoring, ModeScoring, Scoring, standard_modes
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.population import Population
from kineplan.traffic.model.scenario import Scenario

RATES = {
    "performing": "performing",
    "late_arrival": "lateArrival",
    "early_departure": "earlyDeparture",
    "waiting": "waiting",
    "utility_of_money": "marginalUtilityOfMoney",
}
ACTIVITY_TIMES = {
    "typical_duration": "typicalDuration",
    "opening": "openingTime",
    "closing": "closingTime",
    "latest_start": "latestStartTime",
    "earliest_end": "earliestEndTime",
    "minimal_duration": "minimalDuration",
}
MODE_RATES = {
    "per_hour": "marginalUtilityOfTraveling_util_hr",
    "per_metre": "marginalUtilityOfDistance_util_m",
    "money_per_metre": "monetaryDistanceRate",
    "constant": "constant",
    "daily_constant": "dailyUtilityConstant",
    "daily_money": "dailyMonetaryConstant",
}
WALKS = ("transit_walk", "access_walk", "egress_walk", "non_network_walk")
"""Modes that count as "walk" unless they have parameters of their own."""

_FLAT_MODE_RATES = {
    "per_hour": ["traveling"],
    "per_metre": ["marginalUtlOfDistance"],
    "money_per_metre": ["monetaryDistanceCostRate", "monetaryDistanceRate"],
    "constant": ["constant"],
}


def read_scoring(
    module: Params, population: Population, legs: Legs, known: Scenario | None
) -> tuple[Scoring, ...]:
    """The scoring of each of the population's groups. What they do and it lacks is a fault.

    A group that a `known` scenario has keeps its scoring. If that scenario has no config, so do all.
    """
    sets = {each.text("subpopulation", "default"): each for each in module.each("scoringParameters")}
    by_group = dict(zip(known.population.groups, known.scoring, strict=True)) if known else {}
    result = []
    for number, group in enumerate(population.groups):
        own = sets.get(group) or sets.get("default")
        if known and (group in by_group or not known.original):
            scoring = by_group.get(group) or by_group.get("", known.scoring[0])
        else:
            scoring = _read(module, [module] if own is None else [module, own])
        result.append(_completed(scoring, population, legs, number, own or module))
    return tuple(result)


def is_read(name: str) -> bool:
    """Whether a parameter of the module itself goes into a `Scoring`."""
    prefixes = [
        "activity",
        *RATES.values(),
        *(prefix for each in _FLAT_MODE_RATES.values() for prefix in each),
    ]
    return name.lower() != "waitingpt" and name.lower().startswith(tuple(map(str.lower, prefixes)))


def _read(module: Params, layers: list[Params]) -> Scoring:
    activities = {}
    modes = standard_modes()
    rates = {field: getattr(Scoring, field) for field in RATES}
    for params in layers:
        rates = {field: params.number(name, rates[field]) for field, name in RATES.items()}
        for suffix in [name[12:] for name in params.values if name.startswith("activitytype_")]:
            activities[params.text(f"activityType{suffix}")] = _activity(params, f"activity{{}}{suffix}")
        activities |= {each.text("activityType"): _activity(each) for each in params.each("activityParams")}
        _add_flat_modes(params, modes)
        for each in params.each("modeParams"):
            given = {f: each.number(name, ModeScoring._field_defaults[f]) for f, name in MODE_RATES.items()}
            modes[each.text("mode")] = ModeScoring(**given)
    old = module.flag("usingOldScoringBelowZeroUtilityDuration")
    return Scoring(activities, modes, old_below_zero=old, **rates)


def _activity(params: Params, style: str = "{}") -> ActivityScoring:
    defaults = ActivityScoring._field_defaults
    times = {f: params.time(style.format(name), defaults[f]) for f, name in ACTIVITY_TIMES.items()}
    computation = params.choice(style.format("typicalDurationScoreComputation"), ("relative", "uniform"))
    return ActivityScoring(
        **times,
        priority=params.number(style.format("priority"), 1.0, positive=True),
        uniform=computation == "uniform",
        scored=params.flag(style.format("scoringThisActivityAtAll"), True),
    )


def _add_flat_modes(params: Params, modes: dict[str, ModeScoring]) -> None:
    """Read `traveling` (for cars), `travelingPt`, `traveling_ride` and the like."""
    for name in (param.get("name", "") for param in params.values.values()):
        for field, prefixes in _FLAT_MODE_RATES.items():
            for rest in [name.removeprefix(prefix) for prefix in prefixes if name.startswith(prefix)]:
                mode = rest[1:] if rest.startswith("_") else rest.lower() or "car"
                before = modes.get(mode, ModeScoring())
                modes[mode] = before._replace(**{field: params.number(name, getattr(before, field))})


def _completed(scoring: Scoring, population: Population, legs: Legs, group: int, params: Params) -> Scoring:
    """`scoring` with what MATSim adds by itself: stage activities, and the kinds of walk."""
    activities = dict(scoring.activities)
    modes = dict(scoring.modes)
    whose = f" for the subpopulation {population.groups[group]!r}" if population.groups[group] else ""

    def first_users(names: tuple[str, ...], numbers: np.ndarray, person: Indices) -> dict[str, str]:
        """Those of `names` that the group uses, each with the id of the first who does."""
        own = np.flatnonzero((population.group[person] == group) & (numbers >= 0))
        found, first = np.unique(numbers[own], return_index=True)
        return {
            names[number]: population.ids[person[own[at]]] for number, at in zip(found, first, strict=True)
        }

    def lacks(what: str, person: str, kind: str, **values: str) -> None:
        lines = "".join(f'<param name="{name}" value="{value}"/>' for name, value in values.items())
        fix = f'Give it:\n    <parameterset type="{kind}">{lines}</parameterset>'
        params.problems.fault(f"{params.place}: {what}{whose}, and person {person!r} needs it. {fix}")

    leg_person = population.person[legs.origin]
    kinds = first_users(population.kinds, population.kind, population.person)
    kinds |= first_users(legs.stage_kinds, legs.stage["kind"], leg_person)
    for kind, person in kinds.items():
        if is_stage_type(kind):
            activities.setdefault(kind, ActivityScoring(scored=False))
        given = activities.get(kind, ActivityScoring())
        if given.scored and (isnan(given.typical_duration) or given.typical_duration == 0):
            what = (
                f"the activity type {kind!r} has no {'typicalDuration' if kind in activities else 'scoring'}"
            )
            lacks(what, person, "activityParams", activityType=kind, typicalDuration="08:00:00")
    for mode, person in first_users(legs.modes, legs.mode, leg_person).items():
        if mode not in modes and mode not in WALKS:
            lacks(f"the mode {mode!r} has no scoring", person, "modeParams", mode=mode)
    for mode in legs.modes:
        modes.setdefault(mode, modes.get("walk", ModeScoring()) if mode in WALKS else ModeScoring())
    return replace(scoring, activities=activities, modes=modes)
