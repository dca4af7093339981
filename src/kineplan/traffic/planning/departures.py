"""Drawing a person's departure times for the whole day, on her present routes.

Each trip has a few dozen candidate departures, dense near the present one. Each is driven through the ledger.
A pass forward along the day finds the best way to reach each candidate, and a pass back reads off the day.
Gumbel noise on the candidates turns that maximum into a draw weighted by exp(score / λ).
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, int64, part
from kineplan.traffic.basics import Record, Records, uniform
from kineplan.traffic.ledger import quote
from kineplan.traffic.planning.world import (
    PROBE,
    Terms,
    World,
    departure_after,
    drive,
    stay,
    taste,
    trip_end,
    worth,
)
from kineplan.traffic.routing import Search, find_route, new_search
from kineplan.traffic.scenario import CAR
from kineplan.traffic.scoring import night_score, stay_score

OPTION = np.dtype(
    [
        ("departure", "f8"),
        ("arrival", "f8"),
        ("value", "f8"),  # The score of the trip; then that of the best day up to its arrival.
        ("loss", "f8"),  # What the trip costs in time, harm and money.
        ("before", "i4"),  # That day's option for the trip before,
        ("root", "i4"),  # and for the first trip.
        ("act", "i8"),
    ]
)
INERTIA = 1e-7
"""Utils for each second from the given departure, so that none moves for nothing."""
UNFINISHED = 1e4


class Table(NamedTuple):
    """One thread's working memory."""

    options: Records
    """By trip and candidate."""
    cars: Records
    search: Search


def new_table(world: World, candidates: int) -> Table:
    search, trips = new_search(world.graph), np.diff(world.rules.first).max()
    longest = len(search.route) + np.diff(world.plans.route_first).max()
    search = search._replace(route=np.empty(longest, np.int32))
    return Table(np.zeros((trips, candidates), OPTION), np.zeros(candidates, PROBE), search)


@part
def draw_departures(world: World, terms: Terms, table: Table, person: int) -> float:
    """Choose the ends of activities that may move, write them into `world.plans`, and return their value."""
    act, last, trip, count = world.rules.first[person], world.freedom.last[person], 0, 1
    while act < last:
        earlier = table.options[max(0, trip - 1), :count]
        if np.isnan(world.freedom.earliest[act]):
            options = table.options[trip, :count]
            for at in range(count):
                options[at].departure = departure_after(
                    world.plans, act, earlier[at].arrival if trip else 0.0
                )
        else:
            options = table.options[trip, : terms.candidates]
            _propose(world, terms, act, options, _soonest(earlier) if trip else 0.0)
        reached = trip_end(world.freedom, person, act)
        _travel(world, terms, table, person, act, reached, options)
        if not np.isnan(world.freedom.earliest[act]):
            _temper(world, terms, person, act, reached, options)
        _connect(world, table, person, trip, earlier, options, reached == last)
        act, trip, count = reached, trip + 1, len(options)
    return _read_back(world, table, person, trip, count)


@inline
def _soonest(options: Records) -> float:
    soonest = np.inf
    for option in options:
        soonest = min(soonest, option.arrival)
    return soonest


@inline
def _propose(world: World, terms: Terms, act: int, options: Records, soonest: float) -> None:
    """Spread departures round the present one, in steps that grow from the finest out to the reach."""
    half, freedom = max(1, len(options) // 2), world.freedom
    finest = min(terms.step, terms.reach / half)
    for at in range(len(options)):
        steps = float(at - len(options) // 2)
        if steps and terms.temperature:
            steps += uniform(terms.seed, act, at) - 0.5
        time = (
            world.times.departure[act] + finest * steps + (terms.reach - finest * half) * (steps / half) ** 3
        )
        options[at].departure = max(
            soonest, min(max(np.rint(time), freedom.earliest[act]), freedom.latest[act])
        )


@inline
def _travel(
    world: World, terms: Terms, table: Table, person: int, act: int, reached: int, options: Records
) -> None:
    """Fill in each option's arrival, and the score of its trip less the harm that it does."""
    rules, plans, group = world.rules, world.plans, world.rules.group[person]
    cars = table.cars[: len(options)]
    for at in range(len(cars)):
        cars[at].time, cars[at].cost = options[at].departure, 0
        options[at].value, options[at].act = 0, act
    for leg in range(act, reached):
        mode = rules.modes[group, rules.mode[leg]]
        for at in range(len(cars)):
            if leg > act:
                cars[at].time = departure_after(plans, leg, cars[at].time)
            options[at].value -= mode.per_second * cars[at].time
            cars[at].time += np.ceil(rules.leg_seconds[leg])
        if rules.mode[leg] == CAR:
            route = plans.route_links[plans.route_first[leg] : plans.route_first[leg + 1]]
            together = 1 if terms.exhaustive and route[0] != route[-1] else len(cars)
            for at in range(0, len(cars), together):
                if terms.exhaustive and route[0] != route[-1]:
                    route = table.search.route[
                        _exact_route(world, terms, table, person, leg, cars[at].time) :
                    ]
                drive(
                    world.ledger,
                    route,
                    cars[at : at + together],
                    terms.care,
                    rules.money[group],
                    mode.per_metre,
                )
        for at in range(len(cars)):
            options[at].value += mode.per_second * cars[at].time
    per_second = worth(world, person, act)
    for at in range(len(cars)):
        option, overtime = options[at], cars[at].time + 2 * terms.noise - world.freedom.day_ends
        option.arrival = cars[at].time
        option.value -= cars[at].cost + (UNFINISHED + overtime if overtime > 0 else 0)
        option.loss = cars[at].cost + per_second * (option.arrival - option.departure)


@inline
def _exact_route(world: World, terms: Terms, table: Table, person: int, leg: int, time: float) -> int:
    links, first = world.plans.route_links, world.plans.route_first
    origin, destination = int64(links[first[leg]]), int64(links[first[leg + 1] - 1])
    exact, crossing = (
        taste(world, terms, person, leg, 1.0, np.inf, np.inf),
        quote(world.ledger, origin, time).leave + 1,
    )
    return find_route(world.graph, world.ledger, table.search, exact, origin, destination, crossing)


@inline
def _temper(world: World, terms: Terms, person: int, act: int, reached: int, options: Records) -> None:
    """Add what noise would change, inertia, and the Gumbel term of the draw."""
    for at in range(len(options)):
        option = options[at]
        option.value -= INERTIA * abs(option.departure - world.freedom.given[act])
        option.value += terms.habit * (at == len(options) // 2)
        if terms.temperature:
            option.value -= terms.temperature * np.log(-np.log(uniform(terms.seed + 1, act, at)))
        if terms.caution:
            luck = _expected_loss(options, at, terms.noise) - option.loss
            option.value -= terms.caution * (
                luck + _exposure(world, person, act, reached, option, terms.noise)
            )


@inline
def _expected_loss(options: Records, centre: int, noise: float) -> float:
    """The mean loss of the departures round one, each weighted by the stretch of time that it stands for."""
    total, weights, last = 0.0, 1e-9, len(options) - 1
    spacing = options[min(centre + 1, last)].departure - options[max(centre - 1, 0)].departure
    per_width = 1 / max(2.5 * noise, spacing)
    for at in range(len(options)):
        nearness = max(0.0, 1 - abs(options[at].departure - options[centre].departure) * per_width)
        weight = nearness * (options[min(at + 1, last)].departure - options[max(at - 1, 0)].departure)
        total, weights = total + weight * (options[at].loss - options[centre].loss), weights + weight
    return options[centre].loss + total / weights


@inline
def _exposure(world: World, person: int, act: int, reached: int, option: Record, noise: float) -> float:
    """The score that the activities on either side lose to noise, as near a deadline (Gauss-Hermite rule)."""
    lost = 0.0
    for side in range(-1, 2):
        shift = side * np.sqrt(3) * noise
        score = stay(world, person, act, world.times.arrival[act], option.departure + shift)
        score += stay(world, person, reached, option.arrival + shift, world.times.departure[reached])
        lost += score * (-1 / 6 if side else 1 / 3)
    return max(0.0, lost)


@inline
def _connect(
    world: World, table: Table, person: int, trip: int, earlier: Records, options: Records, ends_day: bool
) -> None:
    """Add to each option the best day that leads to it.

    The night joins the first departure to the last arrival. Until the last trip, that arrival is as expected.
    """
    rules, act, last = world.rules, options[0].act, int64(world.freedom.last[person])
    rule, roots = rules.activities[rules.group[person], rules.kind[act]], table.options[0]
    for at in range(len(options)):
        option = options[at]
        if trip == 0:
            home = option.arrival if ends_day else world.times.arrival[last]
            option.loss = night_score(rules, person, last, option.departure, home)
            option.value, option.root = option.value + option.loss, at
            continue
        best, pinned = -np.inf, np.isnan(world.freedom.earliest[act])
        for before in range(at if pinned else 0, at + 1 if pinned else len(earlier)):
            past = earlier[before]
            if past.arrival <= option.departure:
                value = past.value + stay_score(rule, past.arrival, option.departure)
                if ends_day:
                    root = roots[past.root]
                    value += night_score(rules, person, last, root.departure, option.arrival) - root.loss
                if value > best:
                    best, option.before, option.root = value, before, past.root
        option.value += best


@inline
def _read_back(world: World, table: Table, person: int, trips: int, count: int) -> float:
    chosen = 0
    for at in range(count):
        if table.options[trips - 1, at].value > table.options[trips - 1, chosen].value:
            chosen = at
    value = table.options[trips - 1, chosen].value
    for trip in range(trips - 1, -1, -1):
        option = table.options[trip, chosen]
        act, chosen = option.act, option.before
        world.times.departure[act] = option.departure
        world.times.arrival[trip_end(world.freedom, person, act)] = option.arrival
        if not np.isnan(world.freedom.earliest[act]):
            world.plans.end_time[act] = min(option.departure, world.freedom.latest[act])
            world.plans.duration[act] = np.inf
    return value
