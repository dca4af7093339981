"""Who draws in each epoch, and on what terms. Moves start wide and cautious, and end few and fine."""

from typing import Literal, NamedTuple

import numpy as np

from kineplan.traffic.day import Day
from kineplan.traffic.planning.world import Terms
from kineplan.traffic.scenario import Floats, Indices
from kineplan.traffic.scoring import along_routes

Objective = Literal["system", "user"]
NOISE = 300.0
"""Plans are made to withstand, and are tested on, departures that are off by this many seconds (one s.d.)."""
WAIT_WORTH = 12 / 3600


class Round(NamedTuple):
    share: float
    """Of all persons, those who draw."""
    batches: int
    terms: Terms


def schedule(objective: Objective, epoch: int, epochs: int, seed: int) -> Round:
    """The round of an epoch. In the first, everyone draws, onto roads that start empty."""
    done = epoch / max(1, epochs - 1)

    def falling(first: float, last: float) -> float:
        return first * (last / first) ** done

    terms = Terms(
        care=1.0 if objective == "system" else 0.0,
        noise=NOISE,
        caution=falling(0.7, 0.3) if objective == "system" else 0.0,
        temperature=falling(0.03, 0.001),
        reach=falling(10800, 1800),
        candidates=25,
        greed=1.15,
        seed=seed,
        habit=0.06 if epoch else 0.0,
        boldness=0.35,
        effort=3.0,
    )
    share = falling(0.32, 0.08) if epoch else 1.0
    return Round(share, int(np.ceil(share / (0.001 if epoch else 0.003))), terms)


def neediest(day: Day, bound: Floats, idle: Indices, count: int, random: np.random.Generator) -> Indices:
    """The `count` persons who may gain most for the work of a draw, in random order.

    Those come first who wait in queues, fall short of their `bound`, and have been `idle` for many epochs.
    """
    people, plans = day.scenario.population, day.plans
    links = np.diff(plans.route_first)
    free = along_routes(plans, day.scenario.network.drive_seconds + 1.0)
    waits = np.nan_to_num(np.roll(day.arrival, -1) - day.departure - free) * (links > 0)
    loss = WAIT_WORTH * np.maximum(0, np.bincount(people.person, waits, len(people)))
    loss += 0.3 * np.maximum(0, bound - day.score) + 0.01
    need = (
        loss
        * idle
        / (10 + np.bincount(people.person, links, len(people)))
        * random.random(len(people)) ** 0.3
    )
    return random.permutation(np.sort(np.argsort(-need, kind="stable")[:count])).astype(np.int32)
