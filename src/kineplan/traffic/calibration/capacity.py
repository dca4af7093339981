"""Fitting the capacity factors: those of flow and of storage change together, by one factor.

Counts tell of capacity only where it binds, as peaks that are cut off and queues that divert traffic. So each
of a few factors gets a short search, and the given one stays unless another is clearly better.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kineplan.traffic.model.scenario import Scenario

FACTORS = (0.64, 0.8, 1.0, 1.25, 1.56)
"""Those that are tried."""
CLEAR_GAIN = 0.05
"""The share by which another must lower the error."""


def with_capacity(scenario: Scenario, factor: float) -> Scenario:
    settings = scenario.settings
    flow, storage = (
        float(f"{factor * each:.3g}") for each in (settings.flow_factor, settings.storage_factor)
    )
    changed = replace(settings, flow_factor=flow, storage_factor=storage)
    return scenario if factor == 1 else replace(scenario, settings=changed)


def best_factor(error_with: Callable[[float], float]) -> float:
    """The factor with the least error, by a parabola through the best that was tried and its neighbours."""
    errors = np.array([error_with(factor) for factor in FACTORS])
    best = int(errors.argmin())
    if errors[best] >= (1 - CLEAR_GAIN) * errors[FACTORS.index(1)]:
        return 1.0
    if best in (0, len(FACTORS) - 1):
        return FACTORS[best]
    around = slice(best - 1, best + 2)
    curvature, slope, _ = np.polyfit(np.log(FACTORS[around]), errors[around] ** 2, 2)
    return float(np.exp(-slope / (2 * curvature)))
