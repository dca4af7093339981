"""Profile likelihood: the best log-likelihood with one unknown held at each of several values.

A first round finds how far the profile reaches, and a second covers that range evenly. A smooth curve through
the noisy points gives the interval, which ends where the curve has fallen by half a quantile of χ²(1).
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtri

from kineplan.errors import InputError
from kineplan.kinetics.inference.group_filter import GroupFilter
from kineplan.kinetics.inference.iterated_filtering import climb, evaluate

if TYPE_CHECKING:
    import pandas as pd

FIRST_OFFSETS = np.array([-3, -1.2, -0.45, -0.15, -0.04, 0, 0.04, 0.15, 0.45, 1.2, 3])
SECOND_POINTS = 12
MARGIN = 2.0  # The second round reaches to where the profile is this far below the interval's end.


@dataclass(frozen=True, repr=False)
class Profile:
    """The interval from `low` to `high` for `name`, and the points and the smooth `curve` behind it.

    An end that the data do not fix is the unknown's bound. `curve` is (values, log-likelihoods).
    """

    name: str
    level: float
    low: float
    high: float
    values: np.ndarray
    log_likelihoods: np.ndarray
    curve: tuple[np.ndarray, np.ndarray]

    def __repr__(self) -> str:
        return f"<Profile of {self.name}: {self.level:.0%} from {self.low:.4g} to {self.high:.4g}>"

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(
            {"parameter": self.name, "value": self.values, "log_likelihood": self.log_likelihoods}
        )


def profile(
    filters: GroupFilter,
    best: np.ndarray,
    index: int,
    level: float,
    particles: int,
    epochs: int,
    rng: np.random.Generator,
) -> Profile:
    """The profile of unknown number `index` around the estimate `best`, which is on the unbounded scale."""
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, as 0.9 does, not {level}.")
    unknowns = filters.unknowns
    fall = chdtri(1, 1 - level) / 2
    free = np.arange(len(best)) != index

    def maximised(starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = climb(filters, starts, particles, epochs, rng, free).estimates if free.any() else starts
        return points, evaluate(filters, points, particles, rng)[0]

    points, heights = maximised(best + np.outer(FIRST_OFFSETS, ~free))
    held = points[:, index]
    grid = np.linspace(*_reach(held, heights, heights.max() - fall - MARGIN), SECOND_POINTS)
    more, more_heights = maximised(np.column_stack([np.interp(grid, held, column) for column in points.T]))
    held = np.concatenate([held, more[:, index]])
    heights = np.concatenate([heights, more_heights])

    near = (grid[0] - 1e-9 <= held) & (held <= grid[-1] + 1e-9) & np.isfinite(heights)
    fine = np.linspace(grid[0], grid[-1], 201)
    curve = _smoothed(held[near], heights[near], fine)
    low, high = _reach(fine, curve, curve.max() - fall)

    def natural(scaled: np.ndarray) -> np.ndarray:
        return unknowns.natural(np.outer(scaled, ~free))[:, index]

    ends = natural(np.array([low, high]))
    order = held.argsort()
    return Profile(
        unknowns.labels[index],
        level,
        low=float(unknowns.low[index] if low <= held.min() + 1e-9 else ends[0]),
        high=float(unknowns.high[index] if high >= held.max() - 1e-9 else ends[1]),
        values=natural(held[order]),
        log_likelihoods=heights[order],
        curve=(natural(fine), curve),
    )


def _reach(places: np.ndarray, heights: np.ndarray, floor: float) -> tuple[float, float]:
    """The outermost places at which `heights` cross `floor`. Between points, they fall as a parabola does."""
    depths = np.sqrt(heights.max() - np.maximum(heights, floor - 50))
    limit = np.sqrt(heights.max() - floor)
    inside = np.flatnonzero(depths <= limit)
    left = [inside[0], max(inside[0] - 1, 0)]
    right = [inside[-1], min(inside[-1] + 1, len(places) - 1)]
    return float(np.interp(limit, depths[left], places[left])), float(
        np.interp(limit, depths[right], places[right])
    )


def _smoothed(places: np.ndarray, heights: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Local quadratic regression. Points far below the top count less, as their noise is larger."""
    width = np.ptp(wanted) / 4
    trust = 1 / (1 + (heights.max() - heights) / 4)
    fits = (
        np.polyfit((places - at) / width, heights, 2, w=trust * np.exp(-(((places - at) / width) ** 2) / 4))
        for at in wanted
    )
    return np.array([coefficients[-1] for coefficients in fits])
