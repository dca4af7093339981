"""The E-step's kernel: each person of a batch draws a new day against the frozen ledger."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import inline, int64, lean_kernel, part
from kineplan.traffic.ledger import Ledger, arrival, quote
from kineplan.traffic.planning.departures import Table, draw_departures
from kineplan.traffic.planning.posting import LEG, LINK, READY
from kineplan.traffic.planning.world import Terms, World, departure_after, drive, taste, worth
from kineplan.traffic.routing import find_route, lower_bound
from kineplan.traffic.scenario import CAR, Floats, Indices
from kineplan.traffic.timetable import NEVER

LEEWAY = 0.5
"""The share of the greed's overestimate by which a way may seem dearer than the present route."""
PUNCTUAL = np.zeros(1)
SEXTILES = np.array([-1.38, -0.67, -0.21, 0.21, 0.67, 1.38])
"""The middles of six equally likely ranges of a standard normal."""


class Drawn(NamedTuple):
    """What draws leave, by leg, besides their bookings."""

    worth: NDArray[np.float32]
    links: Indices
    """How many links the route has."""


@lean_kernel
def draw_days(
    world: World, terms: Terms, table: Table, bookings: Indices, persons: Indices, drawn: Drawn
) -> tuple[int, int]:
    """Draw until the bookings might overflow. Return the numbers of persons done and of bookings made."""
    booked = 0
    for done in range(len(persons)):
        person = int64(persons[done])
        first, last = world.rules.first[person], world.freedom.last[person]
        if booked + (last - first) * len(table.search.route) > len(bookings):
            return done, booked
        if first < last and terms.reach:
            draw_departures(world, terms, table, person)
        booked = _draw_routes(world, terms, table, person, bookings, booked, drawn)
        for leg in range(first, last):
            drawn.worth[leg] = worth(world, person, leg)
    return len(persons), booked


@inline
def _draw_routes(
    world: World, terms: Terms, table: Table, person: int, bookings: Indices, booked: int, drawn: Drawn
) -> int:
    """Go through the day at the chosen times, taking a better route where there is one."""
    plans, time = world.plans, 0.0
    for leg in range(world.rules.first[person], world.freedom.last[person]):
        time = world.times.departure[leg] = departure_after(plans, leg, time)
        if world.rules.mode[leg] == CAR:
            route = plans.route_links[plans.route_first[leg] : plans.route_first[leg + 1]]
            if terms.greed and route[world.freedom.driven[leg]] != route[-1]:
                begins = _better_route(world, terms, table, person, leg, route)
                if begins < len(table.search.route):
                    route = table.search.route[begins:]
            time = _book(world.ledger, leg, route, time, bookings[booked:])
            booked, drawn.links[leg] = booked + len(route), len(route)
        time = world.times.arrival[leg + 1] = time + np.ceil(world.rules.leg_seconds[leg])
    return booked


@part
def _better_route(world: World, terms: Terms, table: Table, person: int, leg: int, route: Indices) -> int:
    """Search for a route that beats `route`, and return its start as `find_route` does."""
    none, time, per_second = len(table.search.route), world.times.departure[leg], worth(world, person, leg)
    origin, destination = int64(route[0]), int64(route[-1])
    punctual = _loss(world, terms, table, person, leg, route, PUNCTUAL)
    least = lower_bound(world.graph, world.graph.after[origin], world.graph.before[destination])
    at_stake = (punctual - terms.habit) / per_second - least - world.ledger.pages[destination].drive
    if terms.habit and at_stake * terms.effort < len(route):
        return none
    greed = terms.greed + terms.boldness * max(0.0, at_stake) / (least + 60)
    patience = max(1.0, at_stake) * terms.effort + 2 * len(route) + 16
    ceiling = (punctual - terms.habit) / per_second + LEEWAY * (greed - 1) * least + 1
    own = taste(world, terms, person, leg, greed, patience, ceiling)
    crossing, driven = quote(world.ledger, origin, time).leave + 1, world.freedom.driven[leg]
    for step in range(1, driven + 1):
        origin = int64(route[step])
        crossing = quote(world.ledger, origin, crossing + world.ledger.pages[origin].drive).leave + 1
    begins = find_route(world.graph, world.ledger, table.search, own, origin, destination, crossing)
    if begins == none or begins < driven:
        return none
    begins -= driven
    for step in range(driven):
        table.search.route[begins + step] = route[step]
    found = table.search.route[begins:]
    if _same(route, found):
        return none
    gain = (1 - terms.caution) * (punctual - _loss(world, terms, table, person, leg, found, PUNCTUAL))
    if terms.caution:
        gain += terms.caution * _loss(world, terms, table, person, leg, route, SEXTILES)
        gain -= terms.caution * _loss(world, terms, table, person, leg, found, SEXTILES)
    return begins if gain > terms.habit else none


@inline
def _loss(
    world: World, terms: Terms, table: Table, person: int, leg: int, route: Indices, offsets: Floats
) -> float:
    """A route's mean cost in time, harm and money, over departures that are `offsets` of the noise off."""
    rules, group, cars = world.rules, world.rules.group[person], table.cars[: len(offsets)]
    per_second, loss = worth(world, person, leg), 0.0
    for at in range(len(cars)):
        cars[at].time = np.rint(world.times.departure[leg] + terms.noise * offsets[at])
        cars[at].cost = -per_second * cars[at].time
    drive(world.ledger, route, cars, terms.care, rules.money[group], rules.modes[group, CAR].per_metre)
    for car in cars:
        loss += car.cost + per_second * car.time
    return loss / len(cars)


@inline
def _same(route: Indices, other: Indices) -> bool:
    step = 0
    while len(route) == len(other) and step < len(route) and route[step] == other[step]:
        step += 1
    return step == len(route)


@inline
def _book(ledger: Ledger, leg: int, route: Indices, time: float, bookings: Indices) -> float:
    """Note when a car that departs at `time` reaches the end of each link, and return when it arrives."""
    for step in range(len(route)):
        link = int64(route[step])
        if step:
            time += 1 + ledger.pages[link].drive
        bookings[step, LEG], bookings[step, LINK], bookings[step, READY] = leg, link, min(time, NEVER)
        if step < len(route) - 1:
            time = quote(ledger, link, time).leave
        elif step:
            time = arrival(ledger, link, time)
    return time
