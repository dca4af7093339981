"""One backward step of the linear equation for Z, along one axis of a grid.

Z here becomes the sum over cells on the same line of Z there, times the chance of the move, times the chance
of surviving it. Sums are taken over logs, so nothing underflows far from a target. A move stops at the first
solid cell, and near one it is discounted by the chance that a Brownian bridge touches the wall.
"""

import math

import numpy as np

from kineplan.compiled import inline, lean_kernel
from kineplan.swarm.checks import Floats

_NEGLIGIBLE = 16.0  # A term this far below the largest, in logs, is left out.


def diffuse(values: Floats, axis: int, shift: Floats, hazard: Floats, spread: float) -> None:
    """Step `values` back in place.

    values: (targets, *cells, 1 + axes): log Z, then the best move beyond the drift along each axis, in cells.
    shift: the drift's move along this axis, in cells.
    hazard: V dt/λ for this part of the step, infinite in solid cells.
    spread: the standard deviation of the noise, in cells.
    """
    cells = hazard.shape
    lines = math.prod(cells[:axis]), cells[axis], math.prod(cells[axis + 1 :])
    old = np.empty((values.shape[-1], cells[axis]))
    terms = np.empty(cells[axis])
    shift = np.ascontiguousarray(shift).reshape(lines)
    hazard = hazard.reshape(lines)
    for target in values:
        _diffuse(
            target.reshape(*lines, -1), 1 + axis, shift, hazard, spread, old, terms, np.empty(cells[axis])
        )


@lean_kernel
def _diffuse(
    values: Floats,
    moved: int,
    shift: Floats,
    hazard: Floats,
    spread: float,
    old: Floats,
    terms: Floats,
    exposure: Floats,
) -> None:
    length = values.shape[1]
    width = values.shape[3]
    curvature = 0.5 / spread**2
    log_scale = -math.log(spread * math.sqrt(2 * math.pi))
    for outer in range(values.shape[0]):
        for inner in range(values.shape[2]):
            line = values[outer, :, inner]
            risk = hazard[outer, :, inner]
            first = 0
            while first < length:
                end = first
                ceiling = -np.inf
                safest = np.inf
                exposed = 0.0
                while end < length and risk[end] < np.inf:  # One stretch between walls.
                    for channel in range(width):
                        old[channel, end] = line[end, channel]
                    ceiling = max(ceiling, line[end, 0])
                    safest = min(safest, risk[end])
                    exposure[end] = exposed + risk[end] / 2
                    exposed += risk[end]
                    end += 1
                for cell in range(first, end):
                    centre = cell + shift[outer, cell, inner]
                    low = high = min(max(round(centre), first), end - 1)
                    best = -np.inf
                    for direction in (-1, 1):  # Walk outwards until no further cell can matter.
                        to = low if direction < 0 else high + 1
                        while first <= to < end:
                            move = -curvature * (to - centre) ** 2
                            if not ceiling + move - safest > best - _NEGLIGIBLE:
                                break
                            loss = risk[cell] if to == cell else (exposure[to] - exposure[cell]) / (to - cell)
                            terms[to] = old[0, to] + move - loss
                            best = max(best, terms[to])
                            low = min(low, to)
                            high = max(high, to)
                            to += direction
                    if best == -np.inf:
                        line[cell, 0] = best
                        continue
                    total = excess = 0.0
                    for to in range(low, high + 1):
                        weight = 0.0
                        if terms[to] > best - _NEGLIGIBLE:
                            weight = math.exp(terms[to] - best)
                            weight *= _untouched(4 * curvature * (cell - first + 0.5) * (to - first + 0.5))
                            weight *= _untouched(4 * curvature * (end - cell - 0.5) * (end - to - 0.5))
                        terms[to] = weight
                        total += weight
                        excess += weight * (to - centre)
                    line[cell, 0] = best + math.log(total) + log_scale
                    for channel in range(1, width):
                        mean = excess
                        if channel != moved:
                            mean = 0.0
                            for to in range(low, high + 1):
                                mean += terms[to] * old[channel, to]
                        line[cell, channel] = mean / total
                if end < length:
                    line[end, 0] = -np.inf
                first = end + 1


@inline
def _untouched(exponent: float) -> float:
    return 1.0 if exponent > _NEGLIGIBLE else -math.expm1(-exponent)
