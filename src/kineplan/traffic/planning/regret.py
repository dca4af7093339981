"""Regret: the score that a traveller could still gain by changing her plan alone. An equilibrium has none.

The best response owes nothing to the planner's candidates. It tries every minute within two hours of each
departure, each with an exact search for the route, against the queues of the simulated day.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.progress import progress_bar
from kineplan.traffic.day import Day
from kineplan.traffic.planning.departures import Table, draw_departures, new_table
from kineplan.traffic.planning.rounds import Planner
from kineplan.traffic.planning.world import Freedom, Terms, World, freedom
from kineplan.traffic.scoring import Times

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
    planner, first = Planner(day.scenario, bounds or freedom(day, np.inf)), day.scenario.population.first
    planner.observe(day, Times(day.arrival, day.departure))
    world, books = planner.world, planner.books
    finished = np.flatnonzero(np.isnan(day.stuck))
    persons = np.random.default_rng(seed).permutation(finished)[:sample]
    table, gains = new_table(world, BEST_RESPONSE.candidates), np.zeros(len(persons))
    with progress_bar("Measuring regret", len(persons), show=progress) as advance:
        for number, person in enumerate(persons):
            legs = np.arange(first[person], world.freedom.last[person])
            if len(legs):
                worth = books.ledger.worth[legs]
                books.hand_back(legs)
                now = world._replace(ledger=books.ledger)
                present, best = (_value(now, terms, table, person) for terms in (AS_IT_IS, BEST_RESPONSE))
                gains[number] = max(0.0, best - present)
                books.enter_again(legs, worth)
            advance(1)
    if len(persons) < 2:
        return Regret(float(gains.sum()), np.nan)
    return Regret(
        float(gains.mean()), float(gains.std(ddof=1) * np.sqrt(1 / len(persons) - 1 / len(finished)))
    )


@lean_kernel
def _value(world: World, terms: Terms, table: Table, person: int) -> float:
    return draw_departures(world, terms, table, person)
