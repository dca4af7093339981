"""Choosing among remembered plans: one to carry out, and one to forget.

Each function takes, by slot and person, what the plans are worth, with NaN for a free slot. Chance comes in
as a number from 0 to 1 for each person, so that two runs with one seed give each person the same luck.
"""

import numpy as np

from kineplan.traffic.base.arrays import Floats, Offsets, owners
from kineplan.traffic.coevolution.memory import Memory
from kineplan.traffic.model.scenario import Scenario

SWITCH_RATE = 0.01
"""ChangeExpBeta's chance of changing to a plan of equal score."""


def drawn(weights: np.ndarray, chance: Floats) -> Offsets:
    """For each column, a row, drawn in proportion to its weight."""
    totals = np.array(weights, float)
    for row in range(1, len(totals)):  # This is several times faster than `np.cumsum`.
        totals[row] += totals[row - 1]
    return (totals[:-1] <= chance * totals[-1]).sum(axis=0)


def any_plan(worth: Floats, chance: Floats) -> Offsets:
    return drawn(~np.isnan(worth), chance)


def best_plan(worth: Floats) -> Offsets:
    return np.nanargmax(worth, axis=0)


def logit_plan(worth: Floats, beta: float, chance: Floats, sizes: Floats | float = 1.0) -> Offsets:
    """SelectExpBeta: a plan's odds are exp(beta × score), times its size."""
    return drawn(logit_odds(worth, beta, sizes), chance)


def logit_odds(worth: Floats, beta: float, sizes: Floats | float = 1.0) -> Floats:
    """Those of `logit_plan`; 0 for a free slot."""
    utility = beta * worth
    return np.nan_to_num(sizes * np.exp(utility - np.fmax.reduce(utility)))


def changed_plan(worth: Floats, selected: Offsets, beta: float, chances: Floats) -> Offsets:
    """ChangeExpBeta: look at a random plan, and take it the more often the better it is.

    In the long run, the odds are those of `logit_plan`.
    """
    persons = np.arange(len(selected))
    other = any_plan(worth, chances[0])
    advantage = worth[other, persons] - worth[selected, persons]
    return np.where(np.log1p(-chances[1]) < np.log(SWITCH_RATE) + beta * advantage / 2, other, selected)


def forgotten_plan(remover: str, worth: Floats, selected: Offsets, beta: float, chance: Floats) -> Offsets:
    """The slot to free, for persons who have none."""
    if remover == "SelectRandom":
        return any_plan(worth, chance)
    if remover == "SelectExpBetaForRemoval":
        return logit_plan(worth, -beta, chance)
    if remover == "NonSelectedPlanSelector":
        return drawn(np.arange(len(worth))[:, None] != selected, chance)
    return worth.argmin(axis=0)


def path_sizes(scenario: Scenario, memory: Memory, persons: Offsets) -> Floats:
    """By slot and person, how much of a plan's driving is its own. Plans that share a metre divide it.

    This is the path size of Ben-Akiva and Bierlaire. Plans share a link if they drive it on the same trip.
    """
    slots = len(memory.score)
    activities = memory.activities(persons)
    person = np.searchsorted(persons, memory.people.person[activities])
    slot, row = np.nonzero(memory.known[:, persons][:, person])
    legs = memory.pool.legs(memory.trip[slot, activities[row]])
    trip = legs.origin[owners(legs.route_first)]
    metres = scenario.network.length[legs.route_links]
    keys = row[trip] * len(scenario.network.length) + legs.route_links
    _, which, sharing = np.unique(keys, return_inverse=True, return_counts=True)
    plan = (slot * len(persons) + person[row])[trip]
    own = np.bincount(plan, metres / sharing[which], slots * len(persons))
    total = np.bincount(plan, metres, slots * len(persons))
    return np.divide(own, total, out=np.ones(len(own)), where=total > 0).reshape(slots, -1)
