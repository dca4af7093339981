"""Who draws in each epoch, and on what terms. Moves start wide and cautious, and end few and fine."""

from typing import Literal, NamedTuple

import numpy as np

from kineplan.traffic.day import Day
from kineplan.traffic.planning.world import Terms, usual_worth
from kineplan.traffic.scenario import Floats, Indices, Scenario
from kineplan.traffic.scoring import along_routes

Objective = Literal["system", "user"]
NOISE = 300.0
"""Plans are made to withstand, and are tested on, departures that are off by this many seconds (one s.d.)."""
WAIT_WORTH = 12 / 3600
"""The utils below are for a scoring in which a second of delay costs this, as by MATSim's defaults."""
BATCH = 0.001
"""The share of all persons who draw at once, blind to each other."""
COURTESY = 1.25
"""The weight that a selfish driver gives to cutting in. With none, drivers undercut each other for ever."""
SMALL_ROUND = 3000
"""So many draws are cheap enough whatever they gain."""
GOOD_GAIN = 0.5
"""The utils for each draw from which a round is held in full."""
SEARCH = Terms(candidates=25, greed=1.2, boldness=0.35, effort=3.0, habit=0.08)


class Round(NamedTuple):
    share: float
    """Of all persons, those who draw."""
    batch: float
    """Of all persons, those in one batch."""
    terms: Terms


RESCUE = Round(0.4, 3 * BATCH, SEARCH._replace(noise=NOISE, caution=0.7, temperature=0.03, reach=14400.0))
"""The round after a gridlock: many draw, and may move far."""


def in_units_of(scenario: Scenario, terms: Terms) -> Terms:
    """`terms` for a scoring of another scale."""
    scale = usual_worth(scenario) / WAIT_WORTH
    return terms._replace(habit=scale * terms.habit, temperature=scale * terms.temperature)


def _falling(epoch: int, epochs: int, first: float, last: float) -> float:
    return first * (last / first) ** (epoch / max(1, epochs - 1))


def system_round(epoch: int, epochs: int, noise: float) -> Round:
    """A round towards the greatest total score. In the first, everyone draws, onto roads that start empty."""
    terms = SEARCH._replace(
        noise=noise,
        caution=_falling(epoch, epochs, 0.7, 0.3) if noise else 0.0,
        temperature=_falling(epoch, epochs, 0.03, 0.001),
        reach=_falling(epoch, epochs, 10800, 1800),
    )
    if epoch == 0:
        return Round(1.0, 3 * BATCH, terms._replace(habit=0.0))
    return Round(_falling(epoch, epochs, 0.32, 0.08), BATCH, terms)


def selfish_round(epoch: int, epochs: int) -> Round:
    """A round of best responses, for a ledger that knows only the harm to the car right behind."""
    terms = SEARCH._replace(
        temperature=0.001, reach=_falling(epoch, epochs, 7200, 2400), habit=0.05, care=COURTESY
    )
    return Round(_falling(epoch, epochs, 0.4, 0.15), BATCH, terms)


def system_epochs(objective: Objective, epochs: int) -> int:
    """How many epochs seek the optimum. The search for an equilibrium starts from it."""
    return epochs if objective == "system" else (2 * epochs + 3) // 5


def worthwhile(count: int, history: list[tuple[float, ...]], persons: int) -> int:
    """How many of `count` should draw. In a large population, fewer do once their draws gain little."""
    if count <= SMALL_ROUND:
        return count
    (score_then, *_), (_, _, _, drawn_before, _), (score, _, _, drawn, _) = history[-3:]
    gain = (score - score_then) * persons / max(1, drawn_before + drawn)
    return max(SMALL_ROUND, int(count * np.clip(gain / GOOD_GAIN, 0.15, 1)))


def neediest(day: Day, bound: Floats, idle: Indices, count: int, random: np.random.Generator) -> Indices:
    """The `count` persons who may gain most for the work of a draw, in random order.

    Those come first who wait in queues, fall short of their `bound`, and have been `idle` for many epochs.
    """
    people, plans = day.scenario.population, day.plans
    links = np.diff(plans.route_first)
    free = along_routes(plans, day.scenario.network.free_seconds)
    waits = np.nan_to_num(np.roll(day.arrival, -1) - day.departure - free) * (links > 0)
    loss = WAIT_WORTH * np.maximum(0, np.bincount(people.person, waits, len(people)))
    loss += 0.3 * np.maximum(0, bound - day.score) + 0.01
    work = 10 + np.bincount(people.person, links, len(people))
    need = loss * idle / work * random.random(len(people)) ** 0.3
    return random.permutation(np.sort(np.argsort(-need, kind="stable")[:count])).astype(np.int32)
