"""Regret: the score that a traveller could still gain by changing her plan alone. An equilibrium has none.

The best response owes nothing to the planner's candidates. It tries every minute within two hours of each
departure, each with an exact search for the route, against the queues of the simulated day.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.progress import progress_bar
from kineplan.traffic.base.arrays import Flags, Offsets
from kineplan.traffic.model.times import Deadlines, Times
from kineplan.traffic.planning.choice.bounds import bounds_round
from kineplan.traffic.planning.choice.context import Context, DrawSettings, Workspace, new_workspace
from kineplan.traffic.planning.choice.departures import draw_departures
from kineplan.traffic.planning.choice.planner import Planner, fitted_to
from kineplan.traffic.simulation.day import Day

MINUTES = 120
AS_IT_IS = DrawSettings(harm_weight=0.0, window=0.0, candidates=1)
BEST_TIMES = DrawSettings(harm_weight=0.0, window=60.0 * MINUTES, step=60.0, candidates=2 * MINUTES + 1)
BEST_RESPONSE = BEST_TIMES._replace(route_each_candidate=True)
QUICK_SAMPLE = 40


class Regret(NamedTuple):
    mean: float
    standard_error: float
    """Of the mean, from sampling persons."""


def regret(day: Day, *, sample: int = 100, seed: int = 0, progress: bool = True) -> Regret:
    """The mean regret of those who finished a day.

    Args:
        day: Any simulated day.
        sample: How many persons to measure.
        seed: It decides who they are.
        progress: Whether to show a progress bar.
    """
    return sampled_regret(fitted_to(day, bounds_round(day)), day, sample, seed, progress)


def sampled_regret(planner: Planner, day: Day, sample: int, seed: int, progress: bool) -> Regret:
    """`regret`, within the bounds of a planner that is fitted to the day."""
    finished = np.flatnonzero(np.isnan(day.stuck) & (np.diff(day.scenario.population.first) > 0))
    persons = np.random.default_rng(seed).permutation(finished)[:sample]
    gains = []
    with progress_bar("Measuring regret", len(persons), show=progress) as advance:
        for gain in _gains(planner, persons, BEST_RESPONSE):
            gains.append(gain)
            advance(1)
    if len(gains) < 2:
        return Regret(float(sum(gains)), np.nan)
    error = np.std(gains, ddof=1) * np.sqrt(1 / len(persons) - 1 / len(finished))
    return Regret(float(np.mean(gains)), float(error))


def quick_regret(planner: Planner, among: Flags) -> float:
    """The regret on the planner's day of a few persons, the same each time, who keep their routes."""
    persons = np.flatnonzero(among)
    persons = persons[:: 1 + len(persons) // QUICK_SAMPLE]
    return sum(_gains(planner, persons, BEST_TIMES)) / max(1, len(persons))


def _gains(planner: Planner, persons: Offsets, response: DrawSettings) -> Iterator[float]:
    """What each person could gain. The planner's plans and ledger end as they were."""
    keeper = planner.keeper
    context = planner.context
    context = context._replace(
        ends=Deadlines._make(map(np.copy, context.ends)), times=Times._make(map(np.copy, context.times))
    )
    work = new_workspace(context, response.candidates)
    first_leg = context.legs.first
    for person in persons:
        legs = np.arange(first_leg[context.rules.first[person]], first_leg[context.bounds.last[person]])
        if not len(legs):
            yield 0.0
            continue
        value_of_time = keeper.ledger.value_of_time[legs]
        keeper.withdraw(legs)
        without_her = context._replace(ledger=keeper.ledger)
        present = _value_of_day(without_her, AS_IT_IS, work, person)
        best = _value_of_day(without_her, response, work, person)
        keeper.enter_again(legs, value_of_time)
        yield max(0.0, best - present)


@lean_kernel
def _value_of_day(context: Context, settings: DrawSettings, work: Workspace, person: int) -> float:
    return draw_departures(context, settings, work, person)
