"""What a candidate departure is worth on average, if she leaves some minutes before or after it.

On the road, the candidates round it show what that costs. A timetable has cliffs that they would miss, so a
ride is tried at each of several times.
"""

from statistics import NormalDist

import numpy as np

from kineplan.compiled import inline, part
from kineplan.traffic.base.arrays import Record, Records
from kineplan.traffic.planning.choice.context import (
    Context,
    DrawSettings,
    Workspace,
    is_movable,
    score_beside,
)
from kineplan.traffic.planning.choice.travel import has_ride, travel

DEVIATIONS = np.array([-1.2, -0.5, 0.1, 0.7, 1.3, 1.8, 2.4, 3.2])
"""The standard deviations by which a rider is tried late."""
CHANCES = np.diff([0, *map(NormalDist().cdf, DEVIATIONS[:-1]), 1])
"""Each stands for all since the one before. So the chance of missing a vehicle is never underrated."""
REACH = 3.5
"""The half width of a triangle that spreads as two people do who are each one standard deviation off."""


@part
def allow_for_noise(
    context: Context, settings: DrawSettings, work: Workspace, person: int, origin: int, candidates: Records
) -> None:
    """Move each candidate's value towards its mean over noisy days, by `noise_weight` of the way.

    A rider's goes all the way: a missed vehicle costs too much to be discounted.
    """
    if has_ride(context, origin):
        _try_early_and_late(context, settings, work, person, origin, candidates)
    elif is_movable(context, origin):
        for at in range(len(candidates)):
            candidate = candidates[at]
            loss = _expected_loss(candidates, at, settings.noise) - candidate.loss
            if not context.bounds.preferred.is_held[origin]:
                loss += _loss_near_deadlines(context, person, origin, candidate, settings.noise)
            candidate.value -= settings.noise_weight * loss


@inline
def _try_early_and_late(
    context: Context, settings: DrawSettings, work: Workspace, person: int, origin: int, candidates: Records
) -> None:
    tried = work.off_schedule[: len(DEVIATIONS)]
    for candidate in candidates:
        for at in range(len(tried)):
            tried[at].departure = np.rint(candidate.departure + DEVIATIONS[at] * settings.noise)
        travel(context, settings, work, person, origin, tried)
        change = -_with_activities(context, person, origin, candidate)
        for at in range(len(tried)):
            change += CHANCES[at] * _with_activities(context, person, origin, tried[at])
        candidate.value += change


@inline
def _with_activities(context: Context, person: int, origin: int, candidate: Record) -> float:
    return candidate.value + score_beside(context, person, origin, candidate.departure, candidate.arrival)


@inline
def _expected_loss(candidates: Records, centre: int, noise: float) -> float:
    """The mean loss of the departures round one, each weighted by the stretch of time that it stands for."""
    per_width = 1 / max(REACH * noise, _stretch(candidates, centre))
    total = 0.0
    weights = 1e-9
    for at in range(len(candidates)):
        nearness = max(0.0, 1 - abs(candidates[at].departure - candidates[centre].departure) * per_width)
        weight = nearness * _stretch(candidates, at)
        total += weight * (candidates[at].loss - candidates[centre].loss)
        weights += weight
    return candidates[centre].loss + total / weights


@inline
def _stretch(candidates: Records, at: int) -> float:
    """The time between a candidate's two neighbours."""
    return candidates[min(at + 1, len(candidates) - 1)].departure - candidates[max(at - 1, 0)].departure


@inline
def _loss_near_deadlines(
    context: Context, person: int, origin: int, candidate: Record, noise: float
) -> float:
    """The score that the activities on either side lose to noise, by the three-point Gauss-Hermite rule."""
    lost = 0.0
    for side in range(-1, 2):
        shift = side * np.sqrt(3) * noise
        score = score_beside(context, person, origin, candidate.departure + shift, candidate.arrival + shift)
        lost += score * (-1 / 6 if side else 1 / 3)
    return max(0.0, lost)
