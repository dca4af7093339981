"""The scoring module of a config: in parameter sets, by subpopulation, or in the old flat style."""

import re
from collections.abc import Iterable
from dataclasses import replace
from math import isnan

import numpy as np

from kineplan.traffic.base.arrays import Indices
from kineplan.traffic.formats.matsim.config import Params
from kineplan.traffic.formats.matsim.steps import is_stage_type
from kineplan.traffic.model.parameters import WALKS, ActivityScoring, ModeScoring, Scoring, standard_modes
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.population import Population
from kineplan.traffic.model.scenario import Scenario

RATES = {
    "performing": "performing",
    "late_arrival": "lateArrival",
    "early_departure": "earlyDeparture",
    "waiting": "waiting",
    "utility_of_money": "marginalUtilityOfMoney",
    "waiting_for_transit": "waitingPt",
    "line_switch": "utilityOfLineSwitch",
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
SHORTEST_NAMED_DURATION = 60
"""A smaller number at the end of an activity type only counts it, as in "shop_2"."""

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
            scoring = _read(module, own, group)
        result.append(_completed(scoring, population, legs, number, own or module))
    return tuple(result)


def is_read(name: str) -> bool:
    """Whether a parameter of the module itself goes into a `Scoring`."""
    prefixes = [
        "activity",
        "scoringThisActivityAtAll",
        *RATES.values(),
        *(prefix for each in _FLAT_MODE_RATES.values() for prefix in each),
    ]
    return name.lower().startswith(tuple(map(str.lower, prefixes)))


def _read(module: Params, own: Params | None, group: str) -> Scoring:
    """A set inherits no rate from the module, but those that follow a set with no subpopulation change it.

    A type of activity that it lacks would stop MATSim. Here it has the scoring that the module gives it.
    """
    layers = [own or module]
    if own and not own.text("subpopulation"):
        layers = [_without_rates(module, own.follows), own]
    activities = {}
    modes = standard_modes() if own is None else {}
    rates = {field: getattr(Scoring, field) for field in RATES}
    for params in (module, layers[-1]):
        for suffix in [name[12:] for name in params.values if name.startswith("activitytype_")]:
            activities[params.text(f"activityType{suffix}")] = _activity(params, f"activity{{}}{suffix}")
        activities |= {each.text("activityType"): _activity(each) for each in params.each("activityParams")}
    for params in layers:
        rates = {field: params.number(name, rates[field]) for field, name in RATES.items()}
        _add_flat_modes(params, modes)
        for each in params.each("modeParams"):
            given = {f: each.number(name, ModeScoring._field_defaults[f]) for f, name in MODE_RATES.items()}
            modes[each.text("mode")] = ModeScoring(**given)
    old = module.flag("usingOldScoringBelowZeroUtilityDuration")
    tastes = next(layers[-1].each("tasteVariations"), None)
    if tastes and group not in tastes.names("excludeSubpopulations"):
        rates["income_exponent"] = tastes.number("incomeExponent", 0.0)
        rates["mode_tastes"] = bool(tastes.names("variationsOf"))
    return Scoring(activities, modes, old_below_zero=old, **rates)


def _without_rates(module: Params, names: frozenset[str]) -> Params:
    """The module without those of its rates that MATSim passes over, with a note on them."""
    lost = [name for name in RATES.values() if name.lower() in names]
    note = f"scoring: {', '.join(lost)} before the set scoringParameters has no effect, here as in MATSim."
    if lost and note not in module.problems.notes:
        module.problems.notes.append(note)
    values = {name: value for name, value in module.values.items() if name not in map(str.lower, lost)}
    return replace(module, values=values)


def _activity(params: Params, style: str = "{}") -> ActivityScoring:
    defaults = ActivityScoring._field_defaults
    times = {f: params.time(style.format(name), defaults[f]) for f, name in ACTIVITY_TIMES.items()}
    computation = params.choice(style.format("typicalDurationScoreComputation"), ("relative", "uniform"))
    return ActivityScoring(
        **times,
        priority=params.number(style.format("priority"), 1.0, positive=True),
        uniform=computation == "uniform",
        scored=params.flag(style.format("scoringThisActivityAtAll").removeprefix("activity"), True),
    )


def _add_flat_modes(params: Params, modes: dict[str, ModeScoring]) -> None:
    """Read `traveling` (for cars), `travelingPt`, `traveling_ride` and the like."""
    for name in (param.get("name", "") for param in params.values.values()):
        for field, prefixes in _FLAT_MODE_RATES.items():
            for rest in [name.removeprefix(prefix) for prefix in prefixes if name.startswith(prefix)]:
                mode = rest[1:] if rest.startswith("_") else rest.lower() or "car"
                before = modes.get(mode, ModeScoring())
                modes[mode] = before._replace(**{field: params.number(name, getattr(before, field))})


def _timed_by_name(known: dict[str, ActivityScoring], kinds: Iterable[str]) -> dict[str, ActivityScoring]:
    """The scoring of types such as "home_32400" that have none: that of "home", with so many seconds."""
    names = (re.fullmatch(r"(.+)_([1-9]\d{1,5})(\.0*)?", kind) for kind in kinds if kind not in known)
    return {
        name[0]: known.get(name[1], ActivityScoring())._replace(typical_duration=float(name[2]))
        for name in names
        if name and float(name[2]) >= SHORTEST_NAMED_DURATION
    }


def _completed(scoring: Scoring, population: Population, legs: Legs, group: int, params: Params) -> Scoring:
    """`scoring` with what MATSim adds by itself: stage activities, and the standard modes."""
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
    timed = _timed_by_name(activities, kinds)
    if timed:
        activities |= timed
        example = next(iter(timed))
        note = (
            f"Activity types such as {example!r} have no scoring, and get the typical duration in their name."
        )
        if not any(each.startswith("Activity types such as") for each in params.problems.notes):
            params.problems.notes.append(note)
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
        if scoring.of_mode(mode) is None and mode not in standard_modes():
            lacks(f"the mode {mode!r} has no scoring", person, "modeParams", mode=mode)
    for mode in [mode for mode in legs.modes if mode not in (*modes, *WALKS)]:
        modes[mode] = ModeScoring()
    return replace(scoring, activities=activities, modes=modes)
