"""The price of a bottleneck's tokens, read off a system optimum as Vickrey did.

While a link runs at capacity, a token is worth more than the one before by what its car gains from going that
much later. At the optimum these prices are tolls. Without tolls, selfish drivers pass in the same order at
the same times, and pay the same prices by queueing. Best responses alone only circle round that state.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.basics import Records
from kineplan.traffic.day import Day
from kineplan.traffic.ledger import Ledger
from kineplan.traffic.planning.world import LEAST_WORTH, World, stay, trip_end
from kineplan.traffic.scenario import Flags, Floats, Indices, Plans
from kineplan.traffic.scoring import leg_tolls, scoring_rules

SHORT_QUEUE = 10
"""A price that so many cars would make up in a queue is left to chance."""
SHIFT = 30.0
"""Slopes of the score are taken over this many seconds to either side."""


class Scarcity(NamedTuple):
    """By leg, its dearest token."""

    price: Floats
    """In utils."""
    link: Indices
    ready: Floats
    """When the car reaches the end of that link."""
    wait: Floats
    """The seconds that it waits there."""
    gain: Floats
    """The score that the person gains by making the whole trip a second later."""
    haste: Floats
    """The score that she loses by setting out a second earlier, only to wait."""
    shift: Floats
    """The seconds by which the run of cars that she is in would best move later."""


def scarcity(world: World) -> Scarcity:
    """The prices in a settled ledger."""
    price, *rest = np.zeros((6, len(world.ledger.worth)))
    found = Scarcity(price, np.full(len(price), -1, np.int32), *rest)
    _take_slopes(world, found)
    _price_tokens(world.ledger, found)
    return found


def queue_instead(world: World, day: Day, movers: Flags) -> Plans:
    """`day`'s plans, with each of `movers` setting out so early that her wait and tolls make up the price."""
    found, people, rules = scarcity(world), day.scenario.population, scoring_rules(day.scenario)
    paid = leg_tolls(day.scenario, day.plans, day.left) * rules.money[people.group[people.person]]
    waits = np.maximum(0, (found.price - paid) / np.maximum(found.haste, LEAST_WORTH) - found.wait)
    return _shifted(world, day, movers, -waits)


def balanced(world: World, day: Day, movers: Flags) -> Plans:
    """`day`'s plans, with each long run of cars moved as a whole until early and late ones weigh the same.

    No car makes that move alone. It changes the total score little, but the prices a lot.
    """
    return _shifted(world, day, movers, scarcity(world).shift)


def _shifted(world: World, day: Day, movers: Flags, by_leg: Floats) -> Plans:
    people, later = day.scenario.population, np.zeros(len(by_leg))
    later[people.trips[0]] = np.add.reduceat(by_leg, people.trips[0])
    moved = np.clip(np.rint(day.plans.end_time + later), world.freedom.earliest, world.freedom.latest)
    keeps = np.isnan(moved) | ~movers[people.person]
    return day.plans._replace(end_time=np.where(keeps, day.plans.end_time, moved))


@lean_kernel
def _take_slopes(world: World, found: Scarcity) -> None:
    rules, times = world.rules, world.times
    for person in range(len(world.freedom.last)):
        origin = rules.first[person]
        while origin < world.freedom.last[person]:
            reached, staying, arriving = trip_end(world.freedom, person, origin), 0.0, 0.0
            for side in range(-1, 2, 2):
                ends, begins = times.departure[origin] + side * SHIFT, times.arrival[reached] + side * SHIFT
                staying += side * stay(world, person, origin, times.arrival[origin], ends) / (2 * SHIFT)
                arriving += (
                    side * stay(world, person, reached, begins, times.departure[reached]) / (2 * SHIFT)
                )
            for leg in range(origin, reached):
                found.gain[leg] = 0.0 if np.isnan(world.freedom.earliest[origin]) else staying + arriving
                found.haste[leg] = staying - rules.modes[rules.group[person], rules.mode[leg]].per_second
            origin = reached


@lean_kernel
def _price_tokens(ledger: Ledger, found: Scarcity) -> None:
    for link in range(len(ledger.pages)):
        page, price, begins = ledger.pages[link], 0.0, 0
        entries = ledger.entries[page.start : page.start + page.count]
        for at in range(len(entries)):
            entry = entries[at]
            if entry.hole:
                continue
            leg, haste = entry.leg, max(found.haste[entry.leg], LEAST_WORTH)
            idle = max(0.0, entry.ready - entry.token - page.headway)  # A gap that fits no car is no slack.
            if price <= haste * idle and idle > SHORT_QUEUE * page.headway:
                _weigh_run(entries[begins:at], page.headway, found)
                begins = at
            price = max(0.0, price + found.gain[leg] * page.headway - haste * idle)
            if price > max(found.price[leg], SHORT_QUEUE * page.headway * haste):
                found.price[leg], found.link[leg], found.ready[leg] = price, link, entry.ready
                found.wait[leg] = max(0.0, entry.token - entry.ready)
        _weigh_run(entries[begins:], page.headway, found)


@inline
def _weigh_run(run: Records, headway: float, found: Scarcity) -> None:
    """Each headway by which a run moves later turns its car of the greatest gain into one of the least."""
    cars, total, least, most = 0, 0.0, 0.0, 0.0
    for entry in run:
        if not entry.hole:
            gain = found.gain[entry.leg]
            cars, total, least, most = cars + 1, total + gain, min(least, gain), max(most, gain)
    if cars > SHORT_QUEUE**2 and least < 0 < most and run[-1].ready - run[0].ready < 1.2 * cars * headway:
        for entry in run:
            if not entry.hole:
                found.shift[entry.leg] = headway * total / (most - least)
