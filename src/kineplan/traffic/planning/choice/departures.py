"""Drawing a person's departure times for the whole day, on her present routes.

Each trip has a few dozen *candidate* departures, dense near the present one. Each is driven through the
ledger. A pass forward along the day finds the best way to reach each candidate, and a pass back reads off the
day. Gumbel noise on the candidates turns that maximum into a draw weighted by exp(score / λ).
"""

import numpy as np

from kineplan.compiled import inline, int64, part
from kineplan.traffic.base.arrays import Record, Records
from kineplan.traffic.base.hashed_random import uniform
from kineplan.traffic.model.times import departure_after
from kineplan.traffic.planning.choice.context import (
    Context,
    DrawSettings,
    Workspace,
    activity_score,
    cost_weights,
    mode_rule,
    route_span,
    utilities,
    value_of_time,
    vehicle_of,
)
from kineplan.traffic.routing.ledger import quote
from kineplan.traffic.routing.route_costs import drive
from kineplan.traffic.routing.search import SearchLimits, find_route
from kineplan.traffic.scoring.utility import night_score, stay_score

INERTIA = 1e-7
"""Utils for each second from the given departure, so that none moves for nothing."""
UNFINISHED = 1e4
"""Utils for a trip that the end of the day might cut off."""


@part
def draw_departures(context: Context, settings: DrawSettings, work: Workspace, person: int) -> float:
    """Choose the ends of the activities that may move, put them in the context, and return their value."""
    first = context.rules.first[person]
    trips = context.bounds.last[person] - first
    count = 1
    for trip in range(trips):
        origin = first + trip
        earlier = work.candidates[max(0, trip - 1), :count]
        movable = not np.isnan(context.bounds.earliest[origin])
        if movable:
            candidates = work.candidates[trip, : settings.candidates]
            _propose(context, settings, origin, candidates, _soonest_arrival(earlier) if trip else 0.0)
        else:  # It follows from each way of getting there.
            candidates = work.candidates[trip, :count]
            for at in range(count):
                candidates[at].departure = departure_after(
                    context.ends, origin, earlier[at].arrival if trip else 0.0
                )
        _travel(context, settings, work, person, origin, candidates)
        if movable:
            _add_noise_and_inertia(context, settings, person, origin, candidates)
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
    """Spread departures round the present one, in steps that grow out to the window's edge."""
    half = max(1, len(candidates) // 2)
    finest = min(settings.step, settings.window / half)
    for at in range(len(candidates)):
        steps = float(at - len(candidates) // 2)
        if steps and settings.temperature:
            steps += uniform(settings.seed, origin, at) - 0.5
        growth = (settings.window - finest * half) * (steps / half) ** 3
        time = np.rint(context.times.departure[origin] + finest * steps + growth)
        allowed = min(max(time, context.bounds.earliest[origin]), context.bounds.latest[origin])
        candidates[at].departure = max(soonest, allowed)


@inline
def _travel(
    context: Context, settings: DrawSettings, work: Workspace, person: int, origin: int, candidates: Records
) -> None:
    """Fill in each candidate's arrival, and the score of its trip less the harm that it does."""
    cars = work.cars[: len(candidates)]
    for at in range(len(cars)):
        cars[at].time = candidates[at].departure
        cars[at].cost = 0
        candidates[at].value = 0
    first_leg = context.legs.first[origin]
    for leg in range(first_leg, context.legs.first[origin + 1]):
        per_second = mode_rule(context, person, leg).per_second
        for at in range(len(cars)):
            if leg > first_leg:
                cars[at].time = departure_after(context.stage_ends, leg - 1, cars[at].time)
            candidates[at].value -= per_second * cars[at].time
            cars[at].time += np.ceil(context.legs.seconds[leg])
        _drive_leg(context, settings, work, person, origin, leg, cars)
        for at in range(len(cars)):
            candidates[at].value += per_second * cars[at].time
    delay_cost = value_of_time(context, person, origin, first_leg)
    for at in range(len(cars)):
        candidate = candidates[at]
        overtime = cars[at].time + 2 * settings.noise - context.bounds.day_ends
        candidate.arrival = cars[at].time
        candidate.value -= cars[at].cost + (UNFINISHED + overtime if overtime > 0 else 0)
        candidate.loss = cars[at].cost + delay_cost * (candidate.arrival - candidate.departure)


@inline
def _drive_leg(
    context: Context,
    settings: DrawSettings,
    work: Workspace,
    person: int,
    origin: int,
    leg: int,
    cars: Records,
) -> None:
    route = context.legs.route_links[route_span(context, leg)]
    if not len(route):
        return
    worth = utilities(context, settings, person, leg)
    vehicle = vehicle_of(context, leg)
    start = int64(route[0])
    end = int64(route[-1])
    if not settings.route_each_candidate or start == end:
        drive(context.ledger, route, cars, vehicle, worth, work.log[:0])
        return
    weights = cost_weights(worth, value_of_time(context, person, origin, leg))
    exact = SearchLimits(1.0, np.inf, np.inf)
    for at in range(len(cars)):
        crossing = quote(context.ledger, start, cars[at].time, vehicle.flow_units).leave + 1
        begins = find_route(
            context.graph, context.ledger, work.search, vehicle, weights, exact, start, end, crossing
        )
        drive(context.ledger, work.found[begins:], cars[at : at + 1], vehicle, worth, work.log[:0])


@inline
def _add_noise_and_inertia(
    context: Context, settings: DrawSettings, person: int, origin: int, candidates: Records
) -> None:
    """Add a liking for the present departure, the Gumbel term, and what unpunctuality would cost."""
    for at in range(len(candidates)):
        candidate = candidates[at]
        candidate.value -= INERTIA * abs(candidate.departure - context.bounds.given[origin])
        candidate.value += settings.least_gain * (at == len(candidates) // 2)
        if settings.temperature:
            candidate.value -= settings.temperature * np.log(-np.log(uniform(settings.seed + 1, origin, at)))
        if settings.noise_weight:
            on_the_road = _expected_loss(candidates, at, settings.noise) - candidate.loss
            at_activities = _loss_near_deadlines(context, person, origin, candidate, settings.noise)
            candidate.value -= settings.noise_weight * (on_the_road + at_activities)


@inline
def _expected_loss(candidates: Records, centre: int, noise: float) -> float:
    """The mean loss of the departures round one, each weighted by the stretch of time that it stands for."""
    per_width = 1 / max(2.5 * noise, _stretch(candidates, centre))
    total = 0.0
    weights = 1e-9
    for at in range(len(candidates)):
        nearness = max(0.0, 1 - abs(candidates[at].departure - candidates[centre].departure) * per_width)
        weight = nearness * _stretch(candidates, at)
        total += weight * (candidates[at].loss - candidates[centre].loss)
        weights += weight
    return candidates[centre].loss + total / weights


@inline
def _stretch(candidates: Records, at: int) -> float:
    """The time between a candidate's two neighbours."""
    return candidates[min(at + 1, len(candidates) - 1)].departure - candidates[max(at - 1, 0)].departure


@inline
def _loss_near_deadlines(
    context: Context, person: int, origin: int, candidate: Record, noise: float
) -> float:
    """The score that the activities on either side lose to noise, by the three-point Gauss-Hermite rule."""
    times = context.times
    lost = 0.0
    for side in range(-1, 2):
        shift = side * np.sqrt(3) * noise
        score = activity_score(context, person, origin, times.arrival[origin], candidate.departure + shift)
        score += activity_score(
            context, person, origin + 1, candidate.arrival + shift, times.departure[origin + 1]
        )
        lost += score * (-1 / 6 if side else 1 / 3)
    return max(0.0, lost)


@inline
def _join_to_earlier(
    context: Context, work: Workspace, person: int, origin: int, earlier: Records, candidates: Records
) -> None:
    """Add to each candidate the best day that leads to it.

    The night joins the first departure to the last arrival. Until the last trip, that arrival is as expected.
    """
    rules = context.rules
    last = int64(context.bounds.last[person])
    ends_day = origin + 1 == last
    rule = rules.activities[rules.group[person], rules.kind[origin]]
    pinned = np.isnan(context.bounds.earliest[origin])
    for at in range(len(candidates)):
        candidate = candidates[at]
        if origin == rules.first[person]:
            home = candidate.arrival if ends_day else context.times.arrival[last]
            candidate.night = night_score(rules, person, last, candidate.departure, home)
            candidate.value += candidate.night
            candidate.first = at
            continue
        best = -np.inf
        candidate.before = candidate.first = 0
        for before in range(at if pinned else 0, at + 1 if pinned else len(earlier)):
            past = earlier[before]
            if past.arrival <= candidate.departure:
                value = past.value + stay_score(rule, past.arrival, candidate.departure)
                if ends_day:
                    morning = work.candidates[0, past.first]
                    value += (
                        night_score(rules, person, last, morning.departure, candidate.arrival) - morning.night
                    )
                if value > best:
                    best = value
                    candidate.before = before
                    candidate.first = past.first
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
        origin = first + trip
        context.times.departure[origin] = candidate.departure
        context.times.arrival[origin + 1] = candidate.arrival
        if not np.isnan(context.bounds.earliest[origin]):
            context.ends.end_time[origin] = min(candidate.departure, context.bounds.latest[origin])
            context.ends.duration[origin] = np.inf
        chosen = candidate.before
    return value
