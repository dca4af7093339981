"""Who draws in an epoch: those who may gain most for the work of a draw."""

import numpy as np

from kineplan.traffic.base.arrays import Floats, Indices
from kineplan.traffic.model.drive_times import free_leg_seconds
from kineplan.traffic.planning.checkpoint import EpochFigures
from kineplan.traffic.planning.options import PlannerOptions
from kineplan.traffic.records.day_record import DayRecord

DEFAULT_VALUE_OF_TIME = 12 / 3600
"""The utils that a second of delay costs by MATSim's default scoring."""
LEAST_LOSS = 0.01
"""Utils that everyone is taken to lose, so that her turn comes in the end."""
WORK_OF_A_DRAW = 10
"""Besides that for the links of the routes, and in the same unit."""


def chosen_to_draw(
    day: DayRecord,
    empty_road_score: Floats,
    turn: Floats,
    count: int,
    options: PlannerOptions,
    random: np.random.Generator,
) -> Indices:
    """The `count` persons of the highest priority, in random order.

    Those come first who wait in queues on `day`, fall short of their score on the empty road, and have a
    high `turn`: their weight, times the epochs since they last drew.
    """
    legs = day.plans.legs
    persons = len(day.score)
    free_seconds = free_leg_seconds(day.scenario, legs)
    waits = np.nan_to_num(day.leg_arrival - day.leg_departure - free_seconds) * legs.driven
    loss = DEFAULT_VALUE_OF_TIME * np.maximum(0, np.bincount(day.leg_person, waits, persons))
    loss += options.shortfall_weight * np.maximum(0, empty_road_score - day.score) + LEAST_LOSS
    work = WORK_OF_A_DRAW + np.bincount(day.leg_person, np.diff(legs.route_first), persons)
    priority = loss * turn / work
    return random.permutation(np.sort(np.argsort(-priority, kind="stable")[:count])).astype(np.int32)


def worthwhile(count: int, history: list[EpochFigures], persons: int, options: PlannerOptions) -> int:
    """How many of `count` should draw.

    In a large population, fewer do once the last two epochs gained little.
    """
    if count <= options.small_round or len(history) < 4:
        return count
    total_gain = (history[-1].mean_score - history[-3].mean_score) * persons
    gain = total_gain / max(1, history[-2].drawn + history[-1].drawn)
    return max(options.small_round, int(count * np.clip(gain / options.good_gain, options.least_round, 1)))
