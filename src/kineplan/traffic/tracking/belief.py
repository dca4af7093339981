"""What is believed of a day's conditions, before the observations and after.

The coordinates are log(demand), lateness, and the logarithm of the jitter plus an offset. The prior is "spike
and slab": each condition is either just as the plans and the user say, or Gaussian about that. So on an
ordinary day, the noise of a few probes does not spoil what the plans know. Intervals must also hold on the
days that do differ, so they allow for every choice of conditions by its evidence alone.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Flags, Floats
from kineplan.traffic.tracking.conditions import Conditions
from kineplan.traffic.tracking.estimates import LEVELS

JITTER_OFFSET = 2.0
"""In minutes."""
SLAB = np.array([0.2, 10.0, 1.0])
"""By coordinate, the prior's standard deviation, if the day differs from its plans in that."""
SLAB_CHANCE = 0.25
"""The prior probability that it does."""
UNLIKELY = 0.4
"""A choice of conditions that differ is left out if it has less than this share of the best one's weight."""
BOUNDS = np.array([[np.log(0.1), -180, np.log(JITTER_OFFSET)], [np.log(10), 180, np.log(JITTER_OFFSET + 90)]])
"""The least and the largest coordinates."""
IMMATERIAL = np.array([0.005, 0.2, 0.05])
"""By coordinate, a change that is not worth new simulations."""
_SLABS = np.array(list(product([False, True], repeat=3)))
"""Each row says which of the conditions differ."""


class Belief(NamedTuple):
    """A Gaussian law of the coordinates."""

    mean: Floats
    root: Floats
    """Times its transpose, it is the covariance."""
    doubt: Floats = np.zeros(3)
    """By coordinate, a further variance that widens intervals, and moves no mean."""

    @property
    def spread(self) -> Floats:
        """The standard deviations."""
        return np.linalg.norm(self.root, axis=1)

    def at(self, normal: Floats) -> Conditions:
        """The conditions that three standard normal numbers stand for."""
        return conditions_at(self.mean + self.root @ normal)

    @property
    def interval(self) -> tuple[Conditions, Conditions]:
        """Where the interval of each condition begins and ends."""
        from scipy.special import ndtri

        spread = np.sqrt(self.spread**2 + self.doubt)
        low, high = (conditions_at(self.mean + ndtri(level) * spread) for level in LEVELS)
        return low, high

    def differs_from(self, other: "Belief") -> bool:
        """Whether days that were drawn from the `other` no longer stand for this one."""
        smaller = np.minimum(self.spread, other.spread) + IMMATERIAL
        larger = np.maximum(self.spread, other.spread) + IMMATERIAL
        return bool(((abs(self.mean - other.mean) > 0.6 * larger) | (larger > 1.5 * smaller)).any())


def posterior(said: Floats, information: Floats, score: Floats, differs: Flags) -> Belief:
    """A Gaussian with the moments of the posterior, which mixes the choices of conditions that differ.

    Args:
        said: The coordinates of what the plans and the user say.
        information: The negated Hessian of the log-likelihood.
        score: Its gradient at `said`.
        differs: By coordinate, whether it is already known to differ.
    """
    spread = _SLABS * SLAB
    precision = np.eye(3) + spread[:, :, None] * information * spread[:, None, :]
    shift = np.linalg.solve(precision, (spread * score)[..., None])[..., 0]
    log_evidence = ((spread * score * shift).sum(axis=1) - np.linalg.slogdet(precision)[1]) / 2
    log_evidence[(differs & ~_SLABS).any(axis=1)] = -np.inf
    log_weights = log_evidence + _SLABS.sum(axis=1) * np.log(SLAB_CHANCE / (1 - SLAB_CHANCE))
    weights = (np.exp(log_weights - log_weights.max()) - UNLIKELY).clip(0)
    weights /= weights.sum()
    means = spread * shift
    mean = weights @ means
    within = spread[:, :, None] * np.linalg.inv(precision) * spread[:, None, :]
    between = (means - mean)[:, :, None] * (means - mean)[:, None, :]
    values, vectors = np.linalg.eigh(np.tensordot(weights, within + between, 1))
    root = vectors * np.sqrt(values.clip(0)) @ vectors.T * _SLABS[weights > 0].any(axis=0)[:, None]
    by_evidence = np.exp(log_evidence - log_evidence.max())
    surplus = np.tensordot(by_evidence / by_evidence.sum() - weights, within + between, 1)
    return Belief(np.clip(said + mean, *BOUNDS), root, np.diag(surplus).clip(0))


def conditions_at(coordinates: Floats) -> Conditions:
    demand, lateness, jitter = np.clip(coordinates, *BOUNDS).tolist()
    return Conditions(
        float(np.exp(demand)), lateness, max(0.0, round(float(np.exp(jitter)) - JITTER_OFFSET, 2))
    )
