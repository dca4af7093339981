"""Who draws in an epoch: those who may gain most for the work of a draw."""

import numpy as np

from kineplan.traffic.base.arrays import Flags, Floats, Indices
from kineplan.traffic.model.drive_times import free_leg_seconds
from kineplan.traffic.planning.checkpoint import EpochFigures
from kineplan.traffic.planning.options import PlannerOptions, Request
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


def round_size(request: Request, history: list[EpochFigures], follows: Flags) -> int | None:
    """How many of those who follow draw in the next epoch, or None if nobody does.

    In a large population, fewer draw once the last round gained little. Simulating the day would then take
    longer than their draws, so several epochs pool theirs in one round of up to the full size. What is
    left at the end is dropped if it makes less than half of one.
    """
    options = request.options
    followers = follows.sum()

    def full_size(epoch: int) -> int:
        return int(np.ceil(options.share.at(epoch, request.epochs) * followers))

    epoch = len(history) - 1
    rounds = [row for row, figures in enumerate(history) if figures.drawn]
    if full_size(epoch) <= options.small_round or len(rounds) < 2:
        return full_size(epoch)
    before = history[rounds[-2]]
    last = history[rounds[-1]]
    gain = (last.expected_score - before.expected_score) * len(follows) / last.drawn
    share = np.fmax(options.least_round, np.fmin(1, gain / options.good_gain))
    *due, following = (
        max(options.small_round, int(share * full_size(each))) for each in range(rounds[-1], epoch + 2)
    )
    if epoch + 1 == request.epochs:
        return sum(due) if 2 * sum(due) >= full_size(epoch) else None
    return None if sum(due) + following <= full_size(epoch + 1) else sum(due)
