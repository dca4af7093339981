"""What a traveller's draw can see: the roads and their prices, the scoring, the plans and the terms."""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, int64, part, prefetch
from kineplan.traffic.basics import Records
from kineplan.traffic.day import Day
from kineplan.traffic.graph import Graph
from kineplan.traffic.ledger import Ledger, added_harm, arrival, crowding, expect, near, quote_from, toll
from kineplan.traffic.routing import Taste
from kineplan.traffic.scenario import CAR, NO_LEG, Flags, Floats, Indices, Plans, Scenario
from kineplan.traffic.scoring import Rules, Times, night_score, scoring_rules, stay_score
from kineplan.traffic.simulation import deadlines

LEAST_WORTH = 0.1 / 3600
"""Even a driver with time to kill takes the faster of two routes."""
TYPICAL_DELAY = 120.0

PROBE = np.dtype([("time", "f8"), ("cost", "f8"), ("paid", "f8"), ("follower", "i8"), ("near", "i8")])
"""An imagined car: where it is in time, and what it has cost so far besides time."""


class Freedom(NamedTuple):
    """How far each activity's end may move. Where `earliest` is NaN, it stays as given."""

    earliest: Floats
    latest: Floats
    given: Floats
    stage: Flags
    last: Indices
    """Each person's last activity, which is her first that never ends."""
    day_ends: float
    driven: Indices
    """By leg, the step of its route after which it may change: 0, unless the day is under way."""


class World(NamedTuple):
    graph: Graph
    ledger: Ledger
    rules: Rules
    freedom: Freedom
    plans: Plans
    """With unset times infinite. A draw overwrites its person's times."""
    times: Times
    """When each activity is expected to begin and end. A draw overwrites its person's."""


class Terms(NamedTuple):
    """How one round of draws chooses."""

    care: float = 1.0
    """The weight of the harm to others: 1 for the total score, 0 for a best response."""
    noise: float = 0.0
    """The standard deviation of departures, in seconds, that plans should withstand."""
    caution: float = 0.0
    """The weight of a day with that noise against a punctual one, from 0 to 1."""
    temperature: float = 0.0
    """λ, in utils."""
    reach: float = 3600.0
    """How many seconds a departure may move in one draw. At 0, departures stay as they are."""
    step: float = 30.0
    """The seconds between the candidates that are nearest to the present departure."""
    candidates: int = 31
    """How many departures are tried for each trip; an odd number."""
    greed: float = 1.0
    """See `Taste`. At 0, routes stay as they are."""
    seed: int = 0
    habit: float = 0.0
    """The utils that a change must gain. Smaller gains are lost to what the ledger cannot foresee."""
    boldness: float = 0.0
    """How much of the present route's excess over the empty road's, as a share, is added to the greed."""
    exhaustive: bool = False
    """Whether each candidate departure gets an exact search for its own route."""
    effort: float = np.inf
    """How many vertices a search may visit for each second that it could save."""


def usual_worth(scenario: Scenario) -> float:
    """The utils that a second of delay costs a driver who is neither early nor late."""
    rules = scoring_rules(scenario)
    performing = np.array([each.performing for each in scenario.scoring]) * rules.activities["scored"].any(
        axis=1
    )
    return max(LEAST_WORTH, float(np.max(performing / 3600 - rules.modes["per_second"][:, CAR])))


def freedom(day: Day, max_shift: float) -> Freedom:
    """Bound each departure to `max_shift` seconds round its end time or, lacking one, its time on `day`.

    It moves only if the scoring holds it: two scored activities pull against each other, or one has a time of
    day to begin or end by. A trip on a timetable stays as it is.
    """
    scenario = day.scenario
    people, rules, plans = scenario.population, scoring_rules(scenario), deadlines(scenario, scenario.plans)
    origin, destination = people.trips
    left, reached = (
        rules.activities[people.group[people.person[origin]], people.kind[a]] for a in people.trips
    )
    held = left["scored"] & reached["scored"] & (left["scale"] > 0)
    held |= left["scored"] & (np.isfinite(left["closing"]) | np.isfinite(left["earliest_end"]))
    held |= reached["scored"] & (np.isfinite(reached["opening"]) | np.isfinite(reached["latest_start"]))
    boardings = np.cumsum(np.array([kind == "pt interaction" for kind in people.kinds])[people.kind])
    free = origin[held & (boardings[destination] == boardings[origin]) & (max_shift > 0)]
    given = np.where(
        np.isfinite(plans.end_time) & ~np.isfinite(plans.duration), plans.end_time, day.departure
    )
    given = np.nan_to_num(given, nan=min(scenario.settings.end_time, 86400))
    earliest, latest = np.full((2, len(given)), np.nan)
    earliest[free] = np.maximum(np.ceil(given[free] - max_shift), max(0, scenario.settings.start_time))
    latest[free] = np.maximum(np.floor(given[free] + max_shift), earliest[free])
    endless = np.flatnonzero((people.mode == NO_LEG) | (np.minimum(plans.end_time, plans.duration) == np.inf))
    last = np.append(endless, len(given))[np.searchsorted(endless, people.first[:-1])]
    last = np.minimum(last, people.first[1:] - 1).astype(np.int32)
    driven = np.zeros(len(given), np.int32)
    return Freedom(earliest, latest, given, people.stage, last, float(scenario.settings.end_time), driven)


@inline
def departure_after(plans: Plans, act: int, begins: float) -> float:
    """When an activity that `begins` then will end."""
    return max(begins, np.ceil(min(plans.end_time[act], begins + plans.duration[act])))


@inline
def trip_end(freedom: Freedom, person: int, leg: int) -> int:
    """The real activity that a leg leads to."""
    act = leg + 1
    while act < freedom.last[person] and freedom.stage[act]:
        act += 1
    return act


@inline
def stay(world: World, person: int, act: int, begins: float, ends: float) -> float:
    """The score of an activity. For the first and last, the other end of the night is as expected."""
    rules, last = world.rules, int64(world.freedom.last[person])
    if act == rules.first[person]:
        return night_score(rules, person, last, ends, world.times.arrival[last])
    if act == last:
        return night_score(rules, person, last, world.times.departure[rules.first[person]], begins)
    return stay_score(rules.activities[rules.group[person], rules.kind[act]], begins, max(begins, ends))


@inline
def worth(world: World, person: int, leg: int) -> float:
    """The score that a person loses by each second of a short delay on a leg."""
    act, rules = trip_end(world.freedom, person, leg), world.rules
    begins, ends = world.times.arrival[act], world.times.departure[act]
    lost = stay(world, person, act, begins, ends) - stay(world, person, act, begins + TYPICAL_DELAY, ends)
    return max(
        LEAST_WORTH, lost / TYPICAL_DELAY - rules.modes[rules.group[person], rules.mode[leg]].per_second
    )


@inline
def taste(
    world: World, terms: Terms, person: int, leg: int, greed: float, patience: float, ceiling: float
) -> Taste:
    """What a person would trade for time on a car leg."""
    group, seconds = world.rules.group[person], 1 / worth(world, person, leg)
    per_metre = max(0.0, -world.rules.modes[group, CAR].per_metre)
    return Taste(
        terms.care * seconds,
        world.rules.money[group] * seconds,
        per_metre * seconds,
        greed,
        patience,
        ceiling,
    )


@part
def drive(ledger: Ledger, route: Indices, cars: Records, care: float, money: float, per_metre: float) -> None:
    """Take imagined cars from the start of `route` to its end, each from its own time."""
    metres = crowded = 0.0
    for car in cars:
        car.paid, car.follower = 0, -1
    for step in range(len(route)):
        link = int64(route[step])
        page = ledger.pages[link]
        if step + 2 < len(route):
            for at in range(len(cars) // 2 % 6, len(cars), 6):
                expect(ledger, route[step + 2], cars[at].time + 120)
        if step:
            crowded += crowding(page)
            metres += ledger.metres[link] if per_metre else 0.0
            for car in cars:
                car.cost += money * toll(ledger, link, car.time + 1)
                car.time += 1 + page.drive
        if step < len(route) - 1:
            for car in cars:  # A loop of its own, so that the reads from memory overlap.
                car.near = near(ledger, page, car.time)
                prefetch(ledger.entries, car.near)
            for car in cars:
                offer = quote_from(ledger, link, car.near, car.time)
                harm, car.paid = added_harm(offer, car.follower, car.paid)
                car.cost += care * harm
                car.time, car.follower = offer.leave, offer.follower
        elif step:
            for car in cars:
                car.time = arrival(ledger, link, car.time)
    for car in cars:
        car.cost += care * crowded - per_metre * metres
