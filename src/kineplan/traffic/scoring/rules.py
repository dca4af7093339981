"""A scenario's scoring parameters as tables for kernels. Rates here are utils per second."""

from typing import NamedTuple

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Floats, Indices, Offsets, Records
from kineplan.traffic.base.frozen import frozen, once_each
from kineplan.traffic.model.parameters import ActivityScoring, Scoring
from kineplan.traffic.model.plans import CAR, Legs
from kineplan.traffic.model.scenario import Scenario

LEAST_VALUE_OF_TIME = 0.1 / 3600
"""Even a driver with time to kill takes the faster of two routes."""

ACTIVITY = np.dtype(
    [
        ("scale", "f8"),  # The utility of performing, times the typical duration.
        ("per_zero", "f8"),  # One over the duration whose utility is zero.
        ("waiting", "f8"),
        ("late", "f8"),
        ("early", "f8"),
        ("opening", "f8"),
        ("closing", "f8"),
        ("latest_start", "f8"),
        ("earliest_end", "f8"),
        ("minimal_duration", "f8"),
        ("scored", "?"),
        ("old_below_zero", "?"),
    ],
    align=True,
)
MODE = np.dtype([("per_second", "f8"), ("per_metre", "f8"), ("constant", "f8"), ("daily", "f8")])


class Rules(NamedTuple):
    """How the population's activities are scored."""

    first: Offsets
    group: Indices
    kind: Indices
    activities: Records
    """By group and kind."""
    money: Floats
    """The utility of money, by group."""
    stuck: Floats
    """The score for not finishing the day, by group."""


class LegRules(NamedTuple):
    """How a table of legs is scored."""

    modes: Records
    """By group and mode."""
    stages: Records
    """By group and kind of stage activity."""


@once_each
def scoring_rules(scenario: Scenario) -> Rules:
    people = scenario.population
    return Rules(
        first=people.first,
        group=people.group,
        kind=people.kind,
        activities=_activity_table(scenario, people.kinds),
        money=np.array([scoring.utility_of_money for scoring in scenario.scoring], float),
        stuck=np.array([_stuck_score(scoring) for scoring in scenario.scoring], float),
    )


def leg_rules(scenario: Scenario, legs: Legs) -> LegRules:
    modes = [[_mode_row(scoring, mode) for mode in legs.modes] for scoring in scenario.scoring]
    return frozen(LegRules(np.array(modes, MODE), _activity_table(scenario, legs.stage_kinds)))


def usual_values_of_time(scenario: Scenario) -> Floats:
    """By group, the utils that a second of delay costs a driver who is neither early nor late."""
    scored = scoring_rules(scenario).activities["scored"].any(axis=1)
    performing = np.array([scoring.performing / 3600 for scoring in scenario.scoring]) * scored
    driving = leg_rules(scenario, scenario.plans.legs).modes["per_second"][:, CAR]
    return np.maximum(LEAST_VALUE_OF_TIME, performing - driving)


def _activity_table(scenario: Scenario, kinds: tuple[str, ...]) -> Records:
    return np.array(
        [[_activity_row(scoring, kind) for kind in kinds] for scoring in scenario.scoring], ACTIVITY
    )


def _activity_row(scoring: Scoring, kind: str) -> tuple[float, ...]:
    rule = scoring.activities.get(kind, ActivityScoring(scored=False))
    hours = rule.typical_duration / 3600 if rule.typical_duration > 0 else 1.0
    exponent = -(10 / hours if rule.uniform else 1) / rule.priority
    zero_duration = 3600 * hours * np.exp(max(-600, exponent))
    return (
        scoring.performing * hours,
        1 / zero_duration,
        scoring.waiting / 3600,
        scoring.late_arrival / 3600,
        scoring.early_departure / 3600,
        rule.opening,
        rule.closing,
        rule.latest_start,
        rule.earliest_end,
        rule.minimal_duration,
        rule.scored,
        scoring.old_below_zero,
    )


def _mode_row(scoring: Scoring, mode: str) -> tuple[float, ...]:
    if mode not in scoring.modes:
        raise InputError(f"The plans use the mode {mode!r}, which the scenario's scoring lacks. Add it.")
    rule = scoring.modes[mode]
    per_metre = rule.per_metre + rule.money_per_metre * scoring.utility_of_money
    daily = rule.daily_constant + rule.daily_money * scoring.utility_of_money
    return rule.per_hour / 3600, per_metre, rule.constant, daily


def _stuck_score(scoring: Scoring) -> float:
    worst = min([scoring.waiting, *(mode.per_hour for mode in scoring.modes.values())])
    return 24 * min(scoring.late_arrival, scoring.early_departure, worst - scoring.performing)
