"""How much each person's score counts, so that nobody pays much for the good of all.

The limit on a person's loss is a constraint on the total score, and her weight is one plus its Lagrange
multiplier. The weight rises while she loses too much against her given day, and falls once she does not.
With a high one she minds the harm that she does less, and others mind the harm to her more. Her *slack* is
what she may still lose. It keeps her own draws from taking her beyond the limit in the first place.
"""

from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.scoring.rules import usual_values_of_time

USUAL_LOSS_SECONDS = 600.0
"""By default, the most that anyone should lose is what so long a delay costs."""
AIM = 0.3
"""The share of the limit that weights aim for. An epoch's few days measure a loss only roughly."""
LARGEST_RISE = 2.0
LARGEST_FALL = 0.9
"""In one epoch, as factors."""
LARGEST_WEIGHT = 32.0
AMPLE_SLACK = 10.0
"""So many usual limits count as no bound."""


class Protection(NamedTuple):
    """By person."""

    weights: Floats
    slack: Floats


def no_protection(persons: int) -> Protection:
    return frozen(Protection(np.ones(persons), np.full(persons, np.inf)))


def loss_limit(scenario: Scenario, max_loss: float | None) -> float:
    """In utils."""
    return _usual_limit(scenario) if max_loss is None else float(max_loss)


def protection_after(scenario: Scenario, earlier: Protection, loss: Floats, limit: float) -> Protection:
    """That after an epoch in which each person had this `loss`."""
    usual = _usual_limit(scenario)
    excess = loss - AIM * limit
    factor = np.exp(np.clip(excess / usual, np.log(LARGEST_FALL), np.log(LARGEST_RISE)))
    slack = np.where(-excess > AMPLE_SLACK * usual, np.inf, np.maximum(0, -excess) + AIM * limit)
    return frozen(Protection(np.clip(earlier.weights * factor, 1, LARGEST_WEIGHT), slack))


def excess_loss(loss: Floats, limit: float) -> float:
    """The sum of what people lose beyond the limit."""
    return float(np.maximum(0, loss - limit).sum())


def _usual_limit(scenario: Scenario) -> float:
    return USUAL_LOSS_SECONDS * float(usual_values_of_time(scenario).max())
