"""How far the simulated days are off, and the estimate of a link that allows for it.

A link's true mean may differ from the ensemble's by a share, its *misfit*. That is one of a few levels, from
none to so much that only the probes say anything. The whole network's observations of the last hour tell how
probable each level is, and a link's own count then chooses among them. So an estimate keeps to the plans
while they fit, widens when they do not, and never contradicts the probes on its link.
"""

import numpy as np

from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.tracking.estimates import unseen_given

MISFITS = np.array([0, 0.1, 0.2, 0.4, 0.8, 3.0, 20.0])
"""The levels, as coefficients of variation."""
PRIOR = np.array([0.94, 0.02, 0.015, 0.012, 0.01, 0.002, 0.001])
"""Of the level of the whole network."""
ON_ITS_OWN = 5e-4
"""The probability of each level on a single link, whatever holds for the rest."""
UNLIKELY = 0.05
"""A level of less probability has no say in a 90% interval, though it would swamp the variance."""
MEMORY = 3600.0
"""The seconds after which an observation has lost all but 1/e of its weight."""
MOST_EVIDENCE = 10.0
"""Against any level, as a log-likelihood. So the level can change when the day does."""
LEAST_MEAN = 0.003
"""Of the vehicles on a link that no simulated car is on."""


class Misfit:
    """The probability of each level, from the observations so far."""

    def __init__(self) -> None:
        self._log_likelihood = np.zeros(len(MISFITS))
        self._time = 0.0

    @property
    def chances(self) -> Floats:
        weights = PRIOR * np.exp(self._log_likelihood - self._log_likelihood.max())
        return weights / weights.sum()

    @property
    def level(self) -> float:
        """The mean level."""
        return float(self.chances @ MISFITS)

    def observe(
        self, time: float, mean: Floats, dispersion: Floats, seen: Floats, share: float, weights: Floats
    ) -> None:
        """Take what was `seen` of the vehicles on some links, or of their volumes.

        Args:
            time: In seconds.
            mean: By link, the ensemble's number of vehicles.
            dispersion: Their variance ÷ mean.
            seen: How many of them were seen.
            share: The share that can be seen.
            weights: How much of each observation is new: a car that stays is counted again.
        """
        log_likelihood = _log_likelihoods(mean, dispersion, seen, share)
        # A few links may be off on their own, and must not speak for the rest.
        log_likelihood = np.logaddexp(log_likelihood, log_likelihood.max(axis=0) + np.log(0.01))
        self._log_likelihood *= np.exp((self._time - time) / MEMORY)
        self._log_likelihood += log_likelihood @ weights
        self._log_likelihood = np.maximum(self._log_likelihood - self._log_likelihood.max(), -MOST_EVIDENCE)
        self._time = time

    def unseen(self, mean: Floats, dispersion: Floats, probes: Floats, share: float) -> tuple[Floats, Floats]:
        """As `unseen_given`, which has the arguments, but mixed over the levels."""
        counted = probes >= 0
        weights = np.repeat(self.chances[:, None], len(mean), axis=1)
        log_likelihood = _log_likelihoods(mean[counted], dispersion[counted], probes[counted], share)
        weights[:, counted] += ON_ITS_OWN
        weights[:, counted] *= np.exp(log_likelihood - log_likelihood.max(axis=0))
        weights = (weights / weights.sum(axis=0) - UNLIKELY).clip(0)
        weights /= weights.sum(axis=0)
        means, variances = unseen_given(mean, _widened(mean, dispersion), probes, share)
        unseen = (weights * means).sum(axis=0)
        return unseen, (weights * (variances + (means - unseen) ** 2)).sum(axis=0)


def _widened(mean: Floats, dispersion: Floats) -> Floats:
    """The dispersion by level and link."""
    return dispersion + MISFITS[:, None] ** 2 * (mean + 1)


def _log_likelihoods(mean: Floats, dispersion: Floats, seen: Floats, share: float) -> Floats:
    """By level and link, of the negative binomial law of those seen, but for what all levels share."""
    from scipy.special import gammaln

    excess = np.maximum(share * (_widened(mean, dispersion) - 1), 1e-4)
    size = share * np.maximum(mean, LEAST_MEAN) / excess
    result = -size * np.log1p(excess)
    some = seen > 0
    size, excess, seen = size[:, some], excess[:, some], seen[some]
    result[:, some] += gammaln(size + seen) - gammaln(size) - seen * np.log1p(1 / excess)
    return result
