"""The scoring module of a config: in parameter sets, by subpopulation, or in the old flat style."""

from dataclasses import replace
from math import isnan

import numpy as np

from kineplan.traffic.formats.config import Params
from kineplan.traffic.scenario import NO_LEG, ActivityScoring, ModeScoring, Population, Scoring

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
_STANDARD_MODES = ("car", "pt", "walk", "bike", "ride", "other")


def read_scoring(module: Params, population: Population) -> tuple[Scoring, ...]:
    """The scoring of each of the population's groups. What they do and it lacks is a fault."""
    sets = {each.text("subpopulation", "default"): each for each in module.each("scoringParameters")}
    result = []
    for number, group in enumerate(population.groups):
        own = sets.get(group) or sets.get("default")
        scoring = _read(module, [module] if own is None else [module, own])
        members = (population.group == number)[population.person]
        result.append(_completed(scoring, population, members, group, own or module))
    return tuple(result)


def _read(module: Params, layers: list[Params]) -> Scoring:
    activities, modes = {}, dict.fromkeys(_STANDARD_MODES, ModeScoring())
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


def _completed(
    scoring: Scoring, population: Population, members: np.ndarray, group: str, params: Params
) -> Scoring:
    activities, modes = dict(scoring.activities), dict(scoring.modes)
    whose = f" for the subpopulation {group!r}" if group else ""

    def lacks(what: str, users: np.ndarray, kind: str, **values: str) -> None:
        person = population.ids[population.person[(users & members).argmax()]]
        lines = "".join(f'<param name="{name}" value="{value}"/>' for name, value in values.items())
        fix = f'Give it:\n    <parameterset type="{kind}">{lines}</parameterset>'
        params.problems.fault(f"{params.place}: {what}{whose}, and person {person!r} needs it. {fix}")

    for number in np.flatnonzero(np.bincount(population.kind[members])):
        kind = population.kinds[number]
        if kind.endswith(" interaction"):
            activities.setdefault(kind, ActivityScoring(scored=False))
        given = activities.get(kind, ActivityScoring())
        if given.scored and (isnan(given.typical_duration) or given.typical_duration == 0):
            what = (
                f"the activity type {kind!r} has no {'typicalDuration' if kind in activities else 'scoring'}"
            )
            users = population.kind == number
            lacks(what, users, "activityParams", activityType=kind, typicalDuration="08:00:00")
    for number in np.flatnonzero(np.bincount(population.mode[members & (population.mode != NO_LEG)])):
        if (mode := population.modes[number]) not in modes and mode not in WALKS:
            lacks(f"the mode {mode!r} has no scoring", population.mode == number, "modeParams", mode=mode)
    for mode in population.modes:
        modes.setdefault(mode, modes["walk"] if mode in WALKS else ModeScoring())
    return replace(scoring, activities=activities, modes=modes)
