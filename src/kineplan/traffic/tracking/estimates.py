"""What is believed of every link at one time.

The vehicles that are not seen follow the binomial, Poisson or negative binomial law of their mean and
variance. That family is closed under the sampling of probes, so a count updates it in closed form.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kineplan.traffic.scenario import Floats, Network

if TYPE_CHECKING:
    import pandas as pd

LEVELS = 0.05, 0.95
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
        """The probability that each link, or each of `links`, has no more than so many vehicles."""
        others = vehicles - np.nan_to_num(self.probes[links])
        return _at_most(others, self.unseen[links], self.unseen_variance[links])

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each link that has traffic or has lost capacity."""
        import pandas as pd

        links = np.flatnonzero(np.maximum(self.vehicles, self.capacity_loss[0]) >= LEAST_LISTED)
        seen, unseen = np.nan_to_num(self.probes[links]), (self.unseen[links], self.unseen_variance[links])
        delay = self.delay[links] / 60, self.delay_variance[links] / 3600
        triples = {
            "vehicles": [self.vehicles[links], *((seen + _quantile(q, *unseen)).astype(int) for q in LEVELS)],
            "delay_min": [delay[0], *(_gamma_quantile(q, *delay) for q in LEVELS)],
            "capacity_loss": list(self.capacity_loss[:, links]),
        }
        columns = {
            name + suffix: values
            for name, triple in triples.items()
            for suffix, values in zip(("", "_low", "_high"), triple, strict=True)
        }
        where = {"time": self.time, "link": self.network.link_ids[links], "probes": self.probes[links]}
        return pd.DataFrame(where | columns, index=pd.Index(links, name="link_number"))

    def __repr__(self) -> str:
        return f"<Estimate at {self.time:g} s: {self.vehicles.sum():,.0f} vehicles on the road>"


def unseen_given(mean: Floats, spread: Floats, probes: Floats, share: float) -> tuple[Floats, Floats]:
    """The other vehicles' mean and variance, from all vehicles' mean and variance ÷ mean, and a count."""
    share_seen = np.where(probes >= 0, share, 0.0)
    scale = 1 + share_seen * (spread - 1)
    unseen = (1 - share_seen) * np.maximum(0, mean + (spread - 1) * np.nan_to_num(probes)) / scale
    return unseen, unseen * spread / scale


def _at_most(count: Floats, mean: Floats, variance: Floats) -> Floats:
    from scipy.special import betainc

    result, some = (count >= 0).astype(float), (mean > 0) & (count >= 0)
    count, mean = count[some], mean[some]
    spread = np.maximum(variance[some] / mean, 1e-6)
    spread[abs(spread - 1) < 1e-4] = 1 + 1e-4
    size = mean / abs(spread - 1)
    first = np.where(spread > 1, size, np.maximum(size - count, 1e-12))
    result[some] = betainc(first, count + 1, np.minimum(spread, 1 / spread))
    return result


def _quantile(level: float, mean: Floats, variance: Floats) -> Floats:
    low, high = np.zeros(len(mean)), np.ceil(mean + 5 * np.sqrt(variance))
    while len(unsure := np.flatnonzero(low < high)):
        middle = (low[unsure] + high[unsure]) // 2
        enough = _at_most(middle, mean[unsure], variance[unsure]) >= level
        high[unsure[enough]], low[unsure[~enough]] = middle[enough], middle[~enough] + 1
    return low


def _gamma_quantile(level: float, mean: Floats, variance: Floats) -> Floats:
    from scipy.special import gammaincinv

    result, some = mean.copy(), (mean > 0) & (variance > 0)
    scale = variance[some] / mean[some]
    result[some] = scale * gammaincinv(mean[some] / scale, level)
    return result
