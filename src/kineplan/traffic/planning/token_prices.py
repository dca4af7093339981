"""The price of a bottleneck's tokens, read off a system optimum as Vickrey did.

While a link runs at capacity, a token is worth more than the one before by what its car gains from going that
much later. At the optimum these prices are tolls. Without tolls, selfish drivers pass in the same order at
the same times, and pay the same prices by queueing.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.base.arrays import Flags, Floats, Indices, Records
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.planning.choice.context import Context, activity_score, mode_rule
from kineplan.traffic.records.day_record import DayRecord
from kineplan.traffic.routing.ledger import Ledger
from kineplan.traffic.scoring.rules import LEAST_VALUE_OF_TIME
from kineplan.traffic.scoring.tolls import leg_tolls

SHORT_QUEUE = 10
"""A price that so many cars would make up in a queue is left to chance."""
SLOPE_SECONDS = 30.0
"""Slopes of the score are taken over this many seconds to either side."""


class TokenPrices(NamedTuple):
    """By leg, its dearest token."""

    price: Floats
    """In utils."""
    link: Indices
    """-1 where no token has a price."""
    ready: Floats
    """When the car reaches the end of that link."""
    wait: Floats
    """The seconds that it waits there."""
    gain_from_later: Floats
    """The score that the person gains by making the whole trip a second later."""
    cost_of_waiting: Floats
    """The score that she loses by setting out a second earlier, only to wait."""
    best_shift: Floats
    """The seconds by which the run of cars that she is in would best move later."""


def token_prices(context: Context) -> TokenPrices:
    """The prices in a ledger that is ready to quote."""
    legs = len(context.legs.mode)
    found = TokenPrices._make(np.zeros(legs) for _ in TokenPrices._fields)._replace(
        link=np.full(legs, -1, np.int32)
    )
    _take_slopes(context, found)
    _price_tokens(context.ledger, found)
    return found


def queueing_instead(context: Context, day: DayRecord, movers: Flags) -> Plans:
    """`day`'s plans, with each of `movers` setting out so early that her wait and tolls make up the price."""
    found = token_prices(context)
    paid = leg_tolls(day.scenario, day.passages, day.leg_person) * context.rules.money[day.leg_person]
    waits = (found.price - paid) / np.maximum(found.cost_of_waiting, LEAST_VALUE_OF_TIME)
    return _shifted(context, day, movers, -np.maximum(0, waits - found.wait))


def balanced(context: Context, day: DayRecord, movers: Flags) -> Plans:
    """`day`'s plans, with each long run of cars moved as a whole until early and late ones weigh the same.

    No car makes that move alone. It changes the total score little, but the prices a lot.
    """
    return _shifted(context, day, movers, token_prices(context).best_shift)


def _shifted(context: Context, day: DayRecord, movers: Flags, later_by_leg: Floats) -> Plans:
    end_time = day.plans.end_time
    wanted = np.rint(end_time + day.plans.legs.by_trip(later_by_leg))
    moved = np.clip(wanted, context.bounds.earliest, context.bounds.latest)
    stays = np.isnan(moved) | ~movers[day.scenario.population.person]
    return replace(day.plans, end_time=np.where(stays, end_time, moved))


@lean_kernel
def _take_slopes(context: Context, found: TokenPrices) -> None:
    times = context.times
    for person in range(len(context.bounds.last)):
        for origin in range(context.rules.first[person], context.bounds.last[person]):
            reached = origin + 1
            staying = 0.0
            arriving = 0.0
            for side in range(-1, 2, 2):
                ends = times.departure[origin] + side * SLOPE_SECONDS
                begins = times.arrival[reached] + side * SLOPE_SECONDS
                weight = side / (2 * SLOPE_SECONDS)
                staying += weight * activity_score(context, person, origin, times.arrival[origin], ends)
                arriving += weight * activity_score(
                    context, person, reached, begins, times.departure[reached]
                )
            pinned = np.isnan(context.bounds.earliest[origin])
            for leg in range(context.legs.first[origin], context.legs.first[reached]):
                found.gain_from_later[leg] = 0.0 if pinned else staying + arriving
                found.cost_of_waiting[leg] = staying - mode_rule(context, person, leg).per_second


@lean_kernel
def _price_tokens(ledger: Ledger, found: TokenPrices) -> None:
    for number in range(len(ledger.links)):
        link = ledger.links[number]
        entries = ledger.entries[link.start : link.start + link.count]
        price = 0.0
        run_begins = 0
        for at in range(len(entries)):
            entry = entries[at]
            if entry.vacant:
                continue
            leg = entry.leg
            cost_of_waiting = max(found.cost_of_waiting[leg], LEAST_VALUE_OF_TIME)
            slack = max(0.0, entry.ready - entry.token - link.headway)  # A gap that fits no car is none.
            if price <= cost_of_waiting * slack and slack > SHORT_QUEUE * link.headway:
                _balance_run(entries[run_begins:at], link.headway, found)
                run_begins = at
            price = max(0.0, price + found.gain_from_later[leg] * link.headway - cost_of_waiting * slack)
            if price > max(found.price[leg], SHORT_QUEUE * link.headway * cost_of_waiting):
                found.price[leg] = price
                found.link[leg] = number
                found.ready[leg] = entry.ready
                found.wait[leg] = max(0.0, entry.token - entry.ready)
        _balance_run(entries[run_begins:], link.headway, found)


@inline
def _balance_run(run: Records, headway: float, found: TokenPrices) -> None:
    """Each headway by which a run moves later turns its car of the greatest gain into one of the least."""
    cars = 0
    total = least = most = 0.0
    for entry in run:
        if not entry.vacant:
            gain = found.gain_from_later[entry.leg]
            cars += 1
            total += gain
            least = min(least, gain)
            most = max(most, gain)
    if cars > SHORT_QUEUE**2 and least < 0 < most and run[-1].ready - run[0].ready < 1.2 * cars * headway:
        for entry in run:
            if not entry.vacant:
                found.best_shift[entry.leg] = headway * total / (most - least)
