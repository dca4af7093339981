"""The estimate of every link at one time: its vehicles, its delay and its loss of capacity.

The vehicles on a link are the probes, which are counted, and the unseen ones. The number of those follows the
binomial, Poisson or negative binomial law, according to whether its dispersion (variance ÷ mean) is below, at
or above 1. That family is closed under the sampling of probes, so a count updates it in closed form. A delay
follows the gamma law of its mean and variance.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.model.network import Network

if TYPE_CHECKING:
    import pandas as pd

LEVELS = (0.05, 0.95)
"""The quantiles at which an interval begins and ends."""
LEAST_LISTED = 0.05
"""A link has a row in a table if it has so many vehicles, or has lost this share of its capacity."""


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """The arrays are by link. Intervals are the central 90%."""

    network: Network
    time: float
    probes: Floats
    """As counted; NaN where they were not."""
    unseen: Floats
    """The mean number of other vehicles."""
    unseen_variance: Floats
    delay: Floats
    """The mean seconds that the queue at the link's end takes to leave."""
    delay_variance: Floats
    capacity_loss: Floats
    """Three rows: the mean share that is lost, and its interval."""

    @property
    def vehicles(self) -> Floats:
        """The mean number."""
        return np.nan_to_num(self.probes) + self.unseen

    def at_most(self, vehicles: np.ndarray, links: np.ndarray | slice = slice(None)) -> Floats:
        """The probability that a link has no more than so many vehicles.

        Args:
            vehicles: A number for each link.
            links: Which links. By default all.
        """
        others = vehicles - np.nan_to_num(self.probes[links])
        return _count_cdf(others, self.unseen[links], self.unseen_variance[links])

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each link that has traffic or has lost capacity."""
        import pandas as pd

        links = np.flatnonzero(np.maximum(self.vehicles, self.capacity_loss[0]) >= LEAST_LISTED)
        seen = np.nan_to_num(self.probes[links])
        unseen = self.unseen[links]
        unseen_variance = self.unseen_variance[links]
        delay = self.delay[links] / 60
        delay_variance = self.delay_variance[links] / 3600
        low, high = LEVELS
        columns = {
            "time": self.time,
            "link": self.network.link_ids[links],
            "probes": self.probes[links],
            "vehicles": self.vehicles[links],
            "vehicles_low": (seen + _count_quantile(low, unseen, unseen_variance)).astype(int),
            "vehicles_high": (seen + _count_quantile(high, unseen, unseen_variance)).astype(int),
            "delay_min": delay,
            "delay_min_low": _gamma_quantile(low, delay, delay_variance),
            "delay_min_high": _gamma_quantile(high, delay, delay_variance),
            "capacity_loss": self.capacity_loss[0, links],
            "capacity_loss_low": self.capacity_loss[1, links],
            "capacity_loss_high": self.capacity_loss[2, links],
        }
        return pd.DataFrame(columns, index=pd.Index(links, name="link_number"))

    def __repr__(self) -> str:
        return f"<Estimate at {self.time:g} s: {self.vehicles.sum():,.0f} vehicles on the road>"


def unseen_given(mean: Floats, dispersion: Floats, probes: Floats, share: float) -> tuple[Floats, Floats]:
    """The mean and variance of the unseen vehicles, given a count of the probes.

    Args:
        mean: By link, the mean number of all vehicles, before the count.
        dispersion: Their variance ÷ mean.
        probes: The count; NaN where there is none.
        share: The share of vehicles that are probes.
    """
    share_seen = np.where(probes >= 0, share, 0.0)
    scale = 1 + share_seen * (dispersion - 1)
    unseen = (1 - share_seen) * np.maximum(0, mean + (dispersion - 1) * np.nan_to_num(probes)) / scale
    return unseen, unseen * dispersion / scale


def _count_cdf(count: Floats, mean: Floats, variance: Floats) -> Floats:
    """The probability of at most `count`. The Poisson law is taken as a limit of the negative binomial."""
    from scipy.special import betainc

    result = (count >= 0).astype(float)
    some = (mean > 0) & (count >= 0)
    count = count[some]
    mean = mean[some]
    dispersion = np.maximum(variance[some] / mean, 1e-6)
    dispersion[abs(dispersion - 1) < 1e-4] = 1 + 1e-4
    size = mean / abs(dispersion - 1)
    first = np.where(dispersion > 1, size, np.maximum(size - count, 1e-12))
    result[some] = betainc(first, count + 1, np.minimum(dispersion, 1 / dispersion))
    return result


def _count_quantile(level: float, mean: Floats, variance: Floats) -> Floats:
    """The least count whose cumulative probability reaches `level`, by bisection."""
    low = np.zeros(len(mean))
    high = np.ceil(mean + 5 * np.sqrt(variance))
    while (low < high).any():
        unsure = np.flatnonzero(low < high)
        middle = (low[unsure] + high[unsure]) // 2
        enough = _count_cdf(middle, mean[unsure], variance[unsure]) >= level
        high[unsure[enough]] = middle[enough]
        low[unsure[~enough]] = middle[~enough] + 1
    return low


def _gamma_quantile(level: float, mean: Floats, variance: Floats) -> Floats:
    from scipy.special import gammaincinv

    result = mean.copy()
    some = (mean > 0) & (variance > 0)
    scale = variance[some] / mean[some]
    result[some] = scale * gammaincinv(mean[some] / scale, level)
    return result
