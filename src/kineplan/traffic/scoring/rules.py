"""A scenario's scoring parameters as tables for kernels. Rates here are utils per second."""

from typing import NamedTuple

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Floats, Indices, Offsets, Records
from kineplan.traffic.base.frozen import frozen, once_each
from kineplan.traffic.model.parameters import ActivityScoring, ModeScoring, Scoring
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.scoring.tastes import mode_tastes, utilities_of_money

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
MODE = np.dtype(
    [
        ("per_second", "f8"),
        ("per_metre", "f8"),
        ("constant", "f8"),
        ("daily", "f8"),
        ("waiting", "f8"),  # What a second at a stop is worth beyond one on board.
        ("line_switch", "f8"),
        ("once_a_trip", "?"),  # Whether the constant counts once a trip, and not once a leg.
    ],
    align=True,
)


class Rules(NamedTuple):
    """How the population's activities are scored."""

    first: Offsets
    group: Indices
    kind: Indices
    activities: Records
    """By group and kind."""
    money: Floats
    """The utility of money, by person."""
    stuck: Floats
    """The score for not finishing the day, by group."""


class LegRules(NamedTuple):
    """How a table of legs is scored."""

    modes: Records
    """By row and mode."""
    row: Indices
    """By person. It is her group, unless persons have tastes of their own."""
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
        money=utilities_of_money(scenario),
        stuck=np.array([_stuck_score(scoring) for scoring in scenario.scoring], float),
    )


def leg_rules(scenario: Scenario, legs: Legs) -> LegRules:
    people = scenario.population
    personal = any(scoring.income_exponent > 0 or scoring.mode_tastes for scoring in scenario.scoring)
    modes = np.stack([_mode_column(scenario, mode, personal) for mode in legs.modes], axis=1)
    row = np.arange(len(people), dtype=np.int32) if personal else people.group
    return frozen(LegRules(modes, row, _activity_table(scenario, legs.stage_kinds)))


def usual_values_of_time(scenario: Scenario) -> Floats:
    """By group, the utils that a second of delay costs a driver who is neither early nor late."""
    scored = scoring_rules(scenario).activities["scored"].any(axis=1)
    performing = np.array([scoring.performing / 3600 for scoring in scenario.scoring]) * scored
    driving = _mode_column(scenario, "car", personal=False)["per_second"]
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


def _mode_column(scenario: Scenario, mode: str, personal: bool) -> Records:
    """A `MODE` for each group or, if `personal`, for each person."""
    scorings = scenario.scoring
    if any(scoring.of_mode(mode) is None for scoring in scorings):
        raise InputError(f"The plans use the mode {mode!r}, which the scenario's scoring lacks. Add it.")
    group = scenario.population.group if personal else np.arange(len(scorings))

    def by_row(values: list) -> Floats:
        return np.array(values, float)[group]

    rates = dict(zip(ModeScoring._fields, by_row([each.of_mode(mode) for each in scorings]).T, strict=True))
    money = (
        scoring_rules(scenario).money if personal else by_row([each.utility_of_money for each in scorings])
    )
    if personal and any(each.mode_tastes for each in scorings):
        has_tastes = by_row([each.mode_tastes for each in scorings])
        for name, rate in rates.items():
            rate += has_tastes * mode_tastes(scenario.population).get((mode, name), 0.0)
    settings = scenario.settings
    column = np.zeros(len(group), MODE)
    column["per_second"] = rates["per_hour"] / 3600
    column["per_metre"] = rates["per_metre"] + rates["money_per_metre"] * money
    column["constant"] = rates["constant"]
    column["daily"] = rates["daily_constant"] + rates["daily_money"] * money
    column["waiting"] = by_row([_waiting_premium(each) for each in scorings]) / 3600
    column["line_switch"] = by_row([each.line_switch for each in scorings])
    column["once_a_trip"] = settings.current_dialect or mode in (settings.transit_modes or ("pt",))
    return column


def _waiting_premium(scoring: Scoring) -> float:
    """MATSim takes the rate of "pt" off, whichever mode the ride has."""
    if scoring.waiting_for_transit is None:
        return 0.0
    return scoring.waiting_for_transit - scoring.modes.get("pt", ModeScoring()).per_hour


def _stuck_score(scoring: Scoring) -> float:
    worst = min([scoring.waiting, *(mode.per_hour for mode in scoring.modes.values())])
    return 24 * min(scoring.late_arrival, scoring.early_departure, worst - scoring.performing)
