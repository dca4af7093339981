"""Drawing a person's departure times for the whole day, on her present routes.

Each trip has a few dozen *candidate* departures, dense near the present one. Each is driven through the
ledger. A pass forward along the day finds the best way to reach each candidate, and a pass back reads off the
day. Gumbel noise on the candidates turns that maximum into a draw weighted by exp(score / λ).
"""

import numpy as np

from kineplan.compiled import inline, part
from kineplan.traffic.base.arrays import Record, Records
from kineplan.traffic.base.hashed_random import uniform
from kineplan.traffic.model.times import departure_after
from kineplan.traffic.planning.choice.context import (
    Context,
    DrawSettings,
    Workspace,
    is_movable,
    score_beside,
)
from kineplan.traffic.planning.choice.preferred_times import shift_cost
from kineplan.traffic.planning.choice.travel import travel
from kineplan.traffic.planning.choice.unpunctuality import allow_for_noise
from kineplan.traffic.scoring.utility import night_score, stay_score

BEYOND_SLACK = 30.0
"""What each util counts for that a person gives up beyond her slack."""
WIDEST_STRIDE = 64
"""A power of two beyond the number of candidates."""


@part
def draw_departures(context: Context, settings: DrawSettings, work: Workspace, person: int) -> float:
    """Choose the ends of the activities that may move, put them in the context, and return their value."""
    first = context.rules.first[person]
    trips = context.bounds.last[person] - first
    count = 1
    for trip in range(trips):
        origin = first + trip
        earlier = work.candidates[max(0, trip - 1), :count]
        movable = is_movable(context, origin)
        if movable:
            candidates = work.candidates[trip, : settings.candidates]
            _propose(context, settings, origin, candidates, _soonest_arrival(earlier) if trip else 0.0)
        else:  # It follows from each way of getting there.
            candidates = work.candidates[trip, :count]
            for at in range(count):
                candidates[at].departure = departure_after(
                    context.ends, origin, earlier[at].arrival if trip else 0.0
                )
        travel(context, settings, work, person, origin, candidates)
        if settings.noise_weight:
            allow_for_noise(context, settings, work, person, origin, candidates)
        if movable:
            _add_preferences(context, settings, origin, candidates)
            _keep_within_slack(context, person, origin, candidates)
        _join_to_earlier(context, work, person, origin, earlier, candidates)
        count = len(candidates)
    return _read_back(context, work, first, trips, count)


@inline
def _soonest_arrival(candidates: Records) -> float:
    soonest = np.inf
    for candidate in candidates:
        soonest = min(soonest, candidate.arrival)
    return soonest


@inline
def _propose(
    context: Context, settings: DrawSettings, origin: int, candidates: Records, soonest: float
) -> None:
    """Spread departures round the present one, in steps that grow out to the window's edge.

    A held departure's preferred time is always among them.
    """
    half = max(1, len(candidates) // 2)
    is_held = context.bounds.preferred.is_held[origin]
    window = settings.window * (1.0 if is_held else settings.widening)
    finest = min(settings.step, window / half)
    present = context.times.departure[origin]
    preferred = context.bounds.preferred.time[origin]
    is_missing = is_held and preferred != present and window > 0
    for at in range(len(candidates)):
        steps = float(at - len(candidates) // 2)
        if steps and settings.temperature:
            steps += uniform(settings.seed, origin, at) - 0.5
        growth = (window - finest * half) * (steps / half) ** 3
        time = np.rint(present + finest * steps + growth)
        if is_missing and _is_place_for(preferred, time, at, half, present):
            time = preferred
            is_missing = False
        allowed = min(max(time, context.bounds.earliest[origin]), context.bounds.latest[origin])
        candidates[at].departure = max(soonest, allowed)


@inline
def _is_place_for(preferred: float, time: float, at: int, half: int, present: float) -> bool:
    """Whether candidate `at` is the first at or after the preferred time, or else the last on its side."""
    if preferred < present:
        return time >= preferred or at == half - 1
    return time >= preferred or at == 2 * half


@inline
def _add_preferences(context: Context, settings: DrawSettings, origin: int, candidates: Records) -> None:
    """Add the cost of a shift, a liking for the present departure, and the Gumbel term."""
    preferred = context.bounds.preferred
    for at in range(len(candidates)):
        candidate = candidates[at]
        candidate.value -= shift_cost(preferred, origin, candidate.departure)
        candidate.value += settings.least_gain * (at == len(candidates) // 2)
        if settings.temperature and not preferred.is_held[origin]:
            candidate.value -= settings.temperature * np.log(-np.log(uniform(settings.seed + 1, origin, at)))


@inline
def _keep_within_slack(context: Context, person: int, origin: int, candidates: Records) -> None:
    """Charge the candidates by which she herself would lose too much against the present departure."""
    if context.slack[person] == np.inf:
        return
    for candidate in candidates:
        candidate.own += score_beside(context, person, origin, candidate.departure, candidate.arrival)
    least = candidates[len(candidates) // 2].own - context.slack[person]
    for candidate in candidates:
        candidate.value -= BEYOND_SLACK * max(0.0, least - candidate.own)


@inline
def _join_to_earlier(
    context: Context, work: Workspace, person: int, origin: int, earlier: Records, candidates: Records
) -> None:
    """Add to each candidate the best day that leads to it.

    An activity's score is concave in its duration, so a later departure never goes best with an earlier
    arrival. The candidates are therefore taken by bisection, each within the choices of two round it.
    """
    if origin == context.rules.first[person]:
        _begin_day(context, person, candidates)
        return
    is_pinned = not is_movable(context, origin)
    centre = len(candidates) // 2
    stride = WIDEST_STRIDE
    while stride:
        first = centre if stride == WIDEST_STRIDE else (centre + stride) % (2 * stride)
        for at in range(first, len(candidates), 2 * stride):
            low = candidates[at - stride].before if at >= stride else 0
            high = candidates[at + stride].before if at + stride < len(candidates) else len(earlier) - 1
            if is_pinned:
                low = high = at
            _take_best_before(context, work, person, origin, earlier, candidates[at], low, high)
        stride //= 2


@inline
def _begin_day(context: Context, person: int, candidates: Records) -> None:
    """The night joins the first departure to the last arrival. Until the last trip, that is as expected."""
    last = context.bounds.last[person]
    is_only_trip = context.rules.first[person] + 1 == last
    for at in range(len(candidates)):
        candidate = candidates[at]
        home = candidate.arrival if is_only_trip else context.times.arrival[last]
        candidate.night = night_score(context.rules, person, last, candidate.departure, home)
        candidate.value += candidate.night
        candidate.first = at


@inline
def _take_best_before(
    context: Context,
    work: Workspace,
    person: int,
    origin: int,
    earlier: Records,
    candidate: Record,
    low: int,
    high: int,
) -> None:
    """Join a candidate to the best of the `earlier` trip's, from `low` to `high`."""
    rules = context.rules
    last = context.bounds.last[person]
    rule = rules.activities[rules.group[person], rules.kind[origin]]
    best = -np.inf
    candidate.before = low
    for before in range(low, high + 1):
        past = earlier[before]
        if past.arrival > candidate.departure:
            continue
        value = past.value + stay_score(rule, past.arrival, candidate.departure)
        if origin + 1 == last:
            morning = work.candidates[0, past.first]
            value += night_score(rules, person, last, morning.departure, candidate.arrival) - morning.night
        if value > best:
            best = value
            candidate.before = before
    candidate.first = earlier[candidate.before].first
    candidate.value += best


@inline
def _read_back(context: Context, work: Workspace, first: int, trips: int, count: int) -> float:
    """Go back along the day from the best of the last trip's `count` candidates."""
    endings = work.candidates[trips - 1]
    chosen = 0
    for at in range(count):
        if endings[at].value > endings[chosen].value:
            chosen = at
    value = endings[chosen].value
    for trip in range(trips - 1, -1, -1):
        candidate = work.candidates[trip, chosen]
        set_times(context, first + trip, candidate.departure, candidate.arrival)
        chosen = candidate.before
    return value


@inline
def set_times(context: Context, origin: int, departure: float, arrival: float) -> None:
    """Put a trip's times in the context."""
    context.times.departure[origin] = departure
    context.times.arrival[origin + 1] = arrival
    if is_movable(context, origin):
        context.ends.end_time[origin] = min(departure, context.bounds.latest[origin])
        context.ends.duration[origin] = np.inf
