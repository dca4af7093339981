"""Regret: the score that a traveller could still gain by changing her plan alone. An equilibrium has none.

The best response owes nothing to the planner's candidates. It tries every minute within two hours of each
departure, each with an exact search for the route, against the queues of the simulated day.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.progress import progress_bar
from kineplan.traffic.day import Day
from kineplan.traffic.planning.departures import Table, draw_departures, new_table
from kineplan.traffic.planning.rounds import Planner, observing
from kineplan.traffic.planning.world import Freedom, Terms, World
from kineplan.traffic.scenario import Flags, Offsets

MINUTES = 120
AS_IT_IS = Terms(care=0.0, reach=0.0, candidates=1)
BEST_RESPONSE = Terms(care=0.0, reach=60.0 * MINUTES, step=60.0, candidates=2 * MINUTES + 1, exhaustive=True)


class Regret(NamedTuple):
    mean: float
    standard_error: float
    """Of the mean, from sampling persons."""


def regret(
    day: Day, *, sample: int = 100, seed: int = 0, bounds: Freedom | None = None, progress: bool = True
) -> Regret:
    """The mean regret of a random `sample` of those who finished `day`. By default any departure may move."""
    finished = np.flatnonzero(np.isnan(day.stuck))
    persons, gains = np.random.default_rng(seed).permutation(finished)[:sample], []
    with progress_bar("Measuring regret", len(persons), show=progress) as advance:
        for gain in _gains(observing(day, bounds), persons, BEST_RESPONSE):
            gains.append(gain)
            advance(1)
    if len(gains) < 2:
        return Regret(float(sum(gains)), np.nan)
    error = np.std(gains, ddof=1) * np.sqrt(1 / len(persons) - 1 / len(finished))
    return Regret(float(np.mean(gains)), float(error))


def quick_regret(planner: Planner, among: Flags) -> float:
    """The regret on the observed day of a few persons, the same each time, who keep their routes."""
    persons = np.flatnonzero(among)
    persons = persons[:: 1 + len(persons) // 40]
    return sum(_gains(planner, persons, BEST_RESPONSE._replace(exhaustive=False))) / max(1, len(persons))


def _gains(planner: Planner, persons: Offsets, response: Terms) -> Iterator[float]:
    world, books = planner.world, planner.books
    table = new_table(world, response.candidates)
    for person in persons:
        legs = np.arange(world.rules.first[person], world.freedom.last[person])
        if not len(legs):
            yield 0.0
            continue
        worth = books.ledger.worth[legs]
        books.hand_back(legs)
        without = world._replace(ledger=books.ledger)
        present, best = (_value(without, terms, table, person) for terms in (AS_IT_IS, response))
        books.enter_again(legs, worth)
        yield max(0.0, best - present)


@lean_kernel
def _value(world: World, terms: Terms, table: Table, person: int) -> float:
    return draw_departures(world, terms, table, person)
