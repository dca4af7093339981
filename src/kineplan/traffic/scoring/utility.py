"""Charypar-Nagel scoring, as MATSim computes it.

An activity earns utility that grows with the logarithm of the time spent at it while it is open. Waiting,
coming late and leaving early cost at their own rates. A leg costs by its time and its distance, plus its
mode's constants. A rider's wait at the stop has a rate of its own, and each change of vehicle a cost. A
person's last activity and her first are one stay over night, if they are of one type.
"""

import numpy as np

from kineplan.compiled import inline, lean_kernel, part
from kineplan.traffic.base.arrays import Floats, Record
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.model.plans import NO_STAGE, LegArrays, Legs
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.times import Times
from kineplan.traffic.scoring.rules import LegRules, Rules, leg_rules, scoring_rules

DAY = 86400.0


def score_persons(
    scenario: Scenario,
    legs: Legs,
    times: Times,
    stuck: np.ndarray | bool = False,
    boarded: Floats | None = None,
) -> Floats:
    """Each person's score before tolls.

    Args:
        scenario: Its population and scoring are used.
        legs: Those that were travelled.
        times: When things happened.
        stuck: Who was taken out of the simulation before the end of her plan.
        boarded: By leg, when the rider got on a transit vehicle; NaN for one who did not.
    """
    rules = scoring_rules(scenario)
    for_legs = leg_rules(scenario, legs)
    metres = leg_metres(scenario, legs) if for_legs.modes["per_metre"].any() else legs.metres
    score = np.empty(len(scenario.population))
    _score_all(rules, for_legs, legs.arrays, frozen(times), frozen(metres), score)
    if boarded is not None and legs.ridden.any():
        score += _boarding_scores(scenario, for_legs, legs, boarded - times.leg_departure)
    return score + rules.stuck[rules.group] * stuck


def _boarding_scores(scenario: Scenario, for_legs: LegRules, legs: Legs, waits: Floats) -> Floats:
    """By person, what her waits at stops and her changes of vehicle add."""
    rides = np.flatnonzero(~np.isnan(waits))
    origin = legs.origin[rides]
    person = scenario.population.person[origin]
    rule = for_legs.modes[for_legs.row[person], legs.mode[rides]]
    changes = np.diff(origin, prepend=-1) == 0
    utils = rule["waiting"] * waits[rides] + rule["line_switch"] * changes
    return np.bincount(person, utils, len(scenario.population)).astype(float)


def leg_metres(scenario: Scenario, legs: Legs) -> Floats:
    """Each leg's distance."""
    return legs.along_routes(scenario.network.length) + legs.metres


@part
def stay_score(rule: Record, arrival: float, departure: float) -> float:
    """The score of an activity."""
    if not rule.scored:
        return 0.0
    start = max(arrival, rule.opening)
    end = min(departure, rule.closing)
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
    too_early = max(0.0, rule.earliest_end - end) + max(0.0, rule.minimal_duration - duration)
    return score + rule.early * too_early


@inline
def night_score(rules: Rules, person: int, last: int, first_departure: float, last_arrival: float) -> float:
    """The score of a person's first activity and of `last`, which are one stay if they are of one kind."""
    kinds = rules.activities[rules.group[person]]
    morning = rules.kind[rules.first[person]]
    evening = rules.kind[last]
    if morning == evening:
        return stay_score(kinds[evening], last_arrival, first_departure + DAY)
    return stay_score(kinds[morning], 0.0, first_departure) + stay_score(kinds[evening], last_arrival, DAY)


@inline
def activity_score_within(
    rules: Rules, times: Times, person: int, last: int, activity: int, begins: float, ends: float
) -> float:
    """The score of one activity of a day that goes up to `last`. The night's other end is as in `times`."""
    first = rules.first[person]
    if activity == first:
        return night_score(rules, person, last, ends, times.arrival[last])
    if activity == last:
        return night_score(rules, person, last, times.departure[first], begins)
    return stay_score(rules.activities[rules.group[person], rules.kind[activity]], begins, max(begins, ends))


@inline
def _activities_score(rules: Rules, times: Times, person: int) -> float:
    first = rules.first[person]
    if first == rules.first[person + 1] or np.isnan(times.departure[first]):
        return 0.0
    kinds = rules.activities[rules.group[person]]
    score = 0.0
    for activity in range(first + 1, rules.first[person + 1]):
        arrival = times.arrival[activity]
        if np.isnan(arrival):
            break
        if np.isnan(times.departure[activity]):
            return score + night_score(rules, person, activity, times.departure[first], arrival)
        score += stay_score(kinds[rules.kind[activity]], arrival, times.departure[activity])
    return score + stay_score(kinds[rules.kind[first]], 0.0, times.departure[first])


@inline
def _legs_score(
    rules: Rules, for_legs: LegRules, legs: LegArrays, times: Times, metres: Floats, person: int
) -> float:
    group = rules.group[person]
    first = legs.first[rules.first[person]]
    trip_begins = first
    score = 0.0
    for leg in range(first, legs.first[rules.first[person + 1]]):
        arrival = times.leg_arrival[leg]
        if np.isnan(arrival):
            break
        mode = for_legs.modes[for_legs.row[person], legs.mode[leg]]
        score += mode.per_second * (arrival - times.leg_departure[leg])
        score += leg_constant(mode, legs, trip_begins, leg) + mode.per_metre * metres[leg]
        if _is_first_by_its_mode(legs, first, leg):
            score += mode.daily
        stage = legs.stage[leg].kind
        if stage == NO_STAGE:
            trip_begins = leg + 1
        elif not np.isnan(times.leg_departure[leg + 1]):
            score += stay_score(for_legs.stages[group, stage], arrival, times.leg_departure[leg + 1])
    return score


@inline
def leg_constant(mode: Record, legs: LegArrays, trip_begins: int, leg: int) -> float:
    """Its mode's constant, unless that counts once a trip and an earlier leg of the trip has paid it."""
    repeats = mode.once_a_trip and not _is_first_by_its_mode(legs, trip_begins, leg)
    return 0.0 if repeats else mode.constant


@inline
def _is_first_by_its_mode(legs: LegArrays, since: int, leg: int) -> bool:
    earlier = since
    while legs.mode[earlier] != legs.mode[leg]:
        earlier += 1
    return earlier == leg


@lean_kernel
def _score_all(
    rules: Rules, for_legs: LegRules, legs: LegArrays, times: Times, metres: Floats, score: Floats
) -> None:
    for person in range(len(score)):
        travel = _legs_score(rules, for_legs, legs, times, metres, person)
        score[person] = _activities_score(rules, times, person) + travel
