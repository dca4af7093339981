"""Charypar-Nagel scoring, as MATSim computes it. Rates here are utils per second."""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel, part
from kineplan.traffic.basics import Record, Records, once_each
from kineplan.traffic.scenario import (
    ActivityScoring,
    Floats,
    Indices,
    ModeScoring,
    Offsets,
    Plans,
    Scenario,
    Scoring,
)
from kineplan.traffic.timetable import Timetable, look_up, timetable

DAY = 86400.0
ACTIVITY = np.dtype(
    [(name, "f8") for name in ("scale", "per_zero", "waiting", "late", "early")]
    + [(name, "f8") for name in ("opening", "closing", "latest_start", "earliest_end", "minimal_duration")]
    + [("scored", "?"), ("old_below_zero", "?")],
    align=True,
)
MODE = np.dtype([(name, "f8") for name in ("per_second", "per_metre", "constant", "daily")])


class Rules(NamedTuple):
    """The population's days and how they are scored, for kernels."""

    first: Offsets
    group: Indices
    kind: Indices
    mode: Indices
    leg_seconds: Floats
    leg_metres: Floats
    activities: Records
    """By group and kind."""
    modes: Records
    """By group and mode."""
    money: Floats
    """The utility of money, by group."""
    stuck: Floats
    """The score for not finishing the day, by group."""


class Times(NamedTuple):
    """When each activity begins and ends."""

    arrival: Floats
    departure: Floats


@once_each
def scoring_rules(scenario: Scenario) -> Rules:
    people, groups = scenario.population, scenario.scoring
    activities = [[_activity_row(group, kind) for kind in people.kinds] for group in groups]
    modes = [
        [_mode_row(group, group.modes.get(mode, ModeScoring())) for mode in people.modes] for group in groups
    ]
    return Rules(
        *(people.first, people.group, people.kind, people.mode, people.leg_seconds, people.leg_metres),
        np.array(activities, ACTIVITY),
        np.array(modes, MODE),
        np.array([group.utility_of_money for group in groups], float),
        np.array([_stuck_score(group) for group in groups], float),
    )


def _activity_row(scoring: Scoring, kind: str) -> tuple[float, ...]:
    rule = scoring.activities.get(kind, ActivityScoring(scored=False))
    hours = rule.typical_duration / 3600 if rule.typical_duration > 0 else 1.0
    zero = 3600 * hours * np.exp(max(-600, -(10 / hours if rule.uniform else 1) / rule.priority))
    rates = (rate / 3600 for rate in (scoring.waiting, scoring.late_arrival, scoring.early_departure))
    limits = rule.opening, rule.closing, rule.latest_start, rule.earliest_end, rule.minimal_duration
    return scoring.performing * hours, 1 / zero, *rates, *limits, rule.scored, scoring.old_below_zero


def _mode_row(scoring: Scoring, rule: ModeScoring) -> tuple[float, ...]:
    per_metre = rule.per_metre + rule.money_per_metre * scoring.utility_of_money
    daily = rule.daily_constant + rule.daily_money * scoring.utility_of_money
    return rule.per_hour / 3600, per_metre, rule.constant, daily


def _stuck_score(scoring: Scoring) -> float:
    worst = min([scoring.waiting, *(mode.per_hour for mode in scoring.modes.values())])
    return 24 * min(scoring.late_arrival, scoring.early_departure, worst - scoring.performing)


@part
def stay_score(rule: Record, arrival: float, departure: float) -> float:
    """The score of an activity."""
    if not rule.scored:
        return 0.0
    start, end = max(arrival, rule.opening), min(departure, rule.closing)
    if (departure < rule.opening or arrival > rule.closing) and rule.closing - rule.opening < np.inf:
        start = end = departure
    duration = end - start
    ratio = duration * rule.per_zero
    if ratio >= 1:
        score = rule.scale * np.log(ratio)
    elif rule.old_below_zero:
        score = 2 * rule.late * max(0.0, -duration)
    else:
        score = rule.scale * (ratio - 1)
    score += rule.waiting * (max(0.0, start - arrival) + max(0.0, departure - end))
    score += rule.late * max(0.0, start - rule.latest_start)
    return score + rule.early * (
        max(0.0, rule.earliest_end - end) + max(0.0, rule.minimal_duration - duration)
    )


@inline
def night_score(rules: Rules, person: int, last: int, first_departure: float, last_arrival: float) -> float:
    """The score of a person's first activity and of `last`, which are one stay if they are of one kind."""
    kinds = rules.activities[rules.group[person]]
    morning, evening = rules.kind[rules.first[person]], rules.kind[last]
    if morning == evening:
        return stay_score(kinds[evening], last_arrival, first_departure + DAY)
    return stay_score(kinds[morning], 0.0, first_departure) + stay_score(kinds[evening], last_arrival, DAY)


@inline
def _activities_score(rules: Rules, times: Times, person: int) -> float:
    first, score = rules.first[person], 0.0
    kinds = rules.activities[rules.group[person]]
    if first == rules.first[person + 1] or np.isnan(times.departure[first]):
        return 0.0
    for act in range(first + 1, rules.first[person + 1]):
        if np.isnan(times.arrival[act]):
            break
        if np.isnan(times.departure[act]):
            return score + night_score(rules, person, act, times.departure[first], times.arrival[act])
        score += stay_score(kinds[rules.kind[act]], times.arrival[act], times.departure[act])
    return score + stay_score(kinds[rules.kind[first]], 0.0, times.departure[first])


@inline
def _legs_score(rules: Rules, times: Times, metres: Floats, person: int) -> float:
    first, score = rules.first[person], 0.0
    for leg in range(first, rules.first[person + 1] - 1):
        if np.isnan(times.arrival[leg + 1]):
            break
        mode = rules.modes[rules.group[person], rules.mode[leg]]
        score += mode.per_second * (times.arrival[leg + 1] - times.departure[leg])
        score += mode.constant + mode.per_metre * metres[leg]
        earlier = first
        while rules.mode[earlier] != rules.mode[leg]:
            earlier += 1
        if earlier == leg:
            score += mode.daily
    return score


@lean_kernel
def _score_all(rules: Rules, times: Times, metres: Floats, score: Floats) -> None:
    for person in range(len(score)):
        score[person] = _activities_score(rules, times, person) + _legs_score(rules, times, metres, person)


@lean_kernel
def _sum_routes(plans: Plans, by_link: Floats, sums: Floats) -> None:
    for leg in range(len(sums)):
        for at in range(plans.route_first[leg] + 1, plans.route_first[leg + 1]):
            sums[leg] += by_link[plans.route_links[at]]


@lean_kernel
def _charge(plans: Plans, left: Indices, tolls: Timetable, paid: Floats) -> None:
    for leg in range(len(paid)):
        for at in range(plans.route_first[leg] + 1, plans.route_first[leg + 1]):
            if left[at - 1] >= 0:
                paid[leg] += look_up(tolls, plans.route_links[at], left[at - 1])[0]


def along_routes(plans: Plans, by_link: Floats) -> Floats:
    """For each leg, the sum of a value over the links that it drives: all of its route but the first."""
    sums = np.zeros(len(plans.end_time))
    _sum_routes(plans, by_link, sums)
    return sums


def leg_metres(scenario: Scenario, plans: Plans) -> Floats:
    """Each leg's distance."""
    return along_routes(plans, scenario.network.length) + scenario.population.leg_metres


def leg_tolls(scenario: Scenario, plans: Plans, left: Indices) -> Floats:
    """Each leg's tolls, given when the car left each link."""
    paid = np.zeros(len(plans.end_time))
    if len(scenario.tolls.link):
        _charge(plans, left, timetable(scenario.tolls, len(scenario.network.link_ids), np.add), paid)
    return paid


def score_persons(scenario: Scenario, plans: Plans, times: Times, stuck: np.ndarray | bool = False) -> Floats:
    """Each person's score before tolls. Times that never came are NaN; `stuck` says who was cut off."""
    rules, score = scoring_rules(scenario), np.empty(len(scenario.population))
    by_distance = rules.modes["per_metre"].any()
    _score_all(rules, times, leg_metres(scenario, plans) if by_distance else rules.leg_metres, score)
    return score + rules.stuck[rules.group] * stuck
