"""The hidden Markov model of one link, and its forward filter.

A link is in one of a few states. Its capacity is normal or at one of the reduced `FACTORS`, through an
incident or through spillback. Its inflow is as planned, or in a *surge* that no plan foresees.

Given the state, the probes are a process of births and deaths, as in the paper's kinetic model:

- They enter at the ensemble's rate, times a factor that is learnt from those that have entered.
- Each stays for as long as the ensemble's cars do, or else for as long as all cars on the link need to leave
  it. Most of the drive is passed in stages, so nobody leaves at once, and a probe can be overdue. The last
  stage has the rest of the stay, and is left at a constant rate.

So a jam of any length is no evidence of an incident. What is, is that probes leave it too slowly.

Each state carries the means of some quantities, such as the unseen cars. When probability moves between two
states, those are averaged (the "interacting multiple model" filter).
"""

from math import ceil, exp, expm1, lgamma, log, log1p, sqrt

import numpy as np

from kineplan.compiled import inline, lean_kernel, part
from kineplan.traffic.base.arrays import Floats, Record, Records

FACTOR_EDGES = np.array([1, 0.5, 0.38, 0.28, 0.21, 0.155, 0.115, 0.085, 0.065, 0.05, 0.035, 0.02, 0])
FACTORS = np.append(1, (FACTOR_EDGES[1:-1] + FACTOR_EDGES[2:]) / 2)
"""The share of the capacity that is left, by level. Level 0 is normal."""
FACTOR_PRIOR = np.append(0, -np.diff((2 * FACTOR_EDGES[1:]) ** (2 / 3)))
"""An incident leaves at most half of the capacity, and more often little than much."""
PLANNED, SURGE = range(2)
"""The two kinds of inflow."""
OWN, SPILLBACK = range(2)
"""The two causes of a level: the link's own capacity, or a full link ahead. Only the first is an incident."""

(
    CHANCE,  # The probability of the state.
    UNSEEN,  # The cars that are not probes,
    UNSEEN_SQUARED,  # and the mean of their square.
    KEPT,  # The chance that a probe of the last count is still there.
    BORN,  # The probes that are expected to have entered since, and to be still there.
    RESAMPLED,  # The chance that the last count was of a new sample of the cars.
    FELT,  # The probability that an incident has held up a probe, or the cars past a detector.
    HAD,  # That there has been such an incident, or is any now. The next four are multiplied by it.
    START,
    START_SQUARED,
    END,  # The present time, if it goes on.
    LOST,  # The seconds of full capacity that it has cost.
    ENTERED,  # For each kind of inflow, the probes that have entered lately,
    _,
    EXPECTED,  # and how many were expected to.
    _,
) = range(16)
STAGES = 4
"""A probe's stay has so many: some for the drive along the link, and the last for its end and any queue."""
LAST_STAGE = STAGES - 1
KEPT_BY_STAGE = 16
BORN_BY_STAGE = KEPT_BY_STAGE + STAGES
"""Where the quantities begin that split `KEPT` and `BORN` by stage."""
QUANTITIES = BORN_BY_STAGE + STAGES
STATES = (2, 2, len(FACTORS), QUANTITIES)
"""The shape of one link's array: by kind of inflow, cause, level and quantity."""

MEAN_DURATION = 7200.0
"""Of an incident, in seconds. It is as likely to end in one minute as in the next."""
DRIFT_SECONDS = 7200.0
"""The mean time after which an incident goes to a level next to its own."""
SPILLBACK_SECONDS = 600.0
"""While a link ahead may be full, spillback begins, or ends, after so many seconds on average."""
SURGE_SECONDS = 900.0
"""The mean duration of a surge."""
INFLOW_MEMORY = (1800.0, 400.0)
"""By kind of inflow, the seconds for which the probes that have entered tell its rate."""
OUTLIER_CHANCE = (1e-5, 0.02)
"""By kind of inflow, that a count is nothing like the model's."""
VOLUME_OUTLIER_CHANCE = 0.02
"""The same, for a volume."""
VOLUME_WEIGHT = 0.3
"""Of a vehicle past a detector, against a probe that enters, in learning the inflow."""
RESAMPLING_CHANCE = (1e-4, 0.97)
"""That the probes are a new sample, if they were not at the last count and if they were."""
NOTICEABLE_WAIT = 30.0
"""Seconds of waiting that counts can reveal."""
STAGED_SHARE = 0.75
"""The share of the drive that comes before the last stage."""
SUBSTEPS = 4
"""Of a step, in each of which a probe moves on by one stage at most."""
LONGEST_STEP = 120.0
"""A longer time is crossed in steps of at most so many seconds."""

STEP = np.dtype(
    [
        ("count", "f8"),  # Of probes at the end of the step; NaN if unknown.
        ("last_count", "f8"),
        ("inflow", "f8"),  # Cars a second.
        ("inflow_shape", "f8"),  # Of the gamma law of the factor on it.
        ("unseen", "f8"),  # The ensemble's unseen cars, given the last count.
        ("drive", "f8"),  # Seconds from entering to reaching the link's end.
        ("stay", "f8"),  # The ensemble's mean seconds from entering to leaving.
        ("headway", "f8"),  # Seconds between two exits, at full capacity.
        ("blocked", "f8"),  # The seconds that full links ahead add to it, in the ensemble.
        ("longest_block", "f8"),  # The most that they can add.
        ("may_be_blocked", "?"),  # Whether a link ahead may be full.
        ("onward", "f8"),  # The share of cars that drive on, and so use flow capacity.
        ("hazard", "f8"),  # The chance that an incident begins, in a second.
        ("surge_hazard", "f8"),
        ("volume", "f8"),  # Of a detector, in the interval that ends with the step; NaN if there is none.
        ("interval", "f8"),
        ("expected_volume", "f8"),  # At full capacity.
        ("volume_shape", "f8"),  # Of the negative binomial law about that.
    ],
    align=True,
)
"""What one link is given for one step of the filter."""


@lean_kernel
def advance(states: Floats, steps: Records, share: float, start: float, end: float) -> None:
    """Take links from `start` to `end`, in seconds, and weigh their states by what is observed then.

    Args:
        states: An array of the shape `STATES` for each link. They are changed in place.
        steps: A `STEP` for each link.
        share: The share of vehicles that are probes.
        start: When the step begins.
        end: When it ends.
    """
    parts = max(1, ceil((end - start) / LONGEST_STEP))
    seconds = (end - start) / parts
    for link in range(len(steps)):
        step = steps[link]
        own = states[link]
        for number in range(parts):
            _switch(own, step, seconds)
            for kind, cause, level in np.ndindex(STATES[:3]):
                state = own[kind, cause, level]
                if state[CHANCE] == 0:
                    continue
                is_incident = cause == OWN and level > 0
                if is_incident:
                    _prolong_incident(state, FACTORS[level], start + number * seconds, seconds)
                else:
                    _forget_harmless_incidents(state)
                stay = _flow(state, step, kind, cause, _headway(step, cause, level), share, seconds)
                if is_incident and step.last_count and stay > step.stay + NOTICEABLE_WAIT:
                    state[FELT] = 1
        total = 0.0
        for kind, cause, level in np.ndindex(STATES[:3]):
            state = own[kind, cause, level]
            if state[CHANCE] and step.volume >= 0:
                is_incident = cause == OWN and level > 0
                state[CHANCE] *= _observe_volume(state, step, kind, _headway(step, cause, level), is_incident)
            if state[CHANCE] and step.count >= 0:
                state[CHANCE] *= _observe_count(state, step, kind, share)
            total += state[CHANCE]
        for kind, cause, level in np.ndindex(STATES[:3]):
            own[kind, cause, level, CHANCE] /= total


@inline
def _headway(step: Record, cause: int, level: int) -> float:
    """The seconds between two exits."""
    headway = step.headway / FACTORS[level]
    return headway + step.blocked if cause == OWN else min(headway, step.headway + step.longest_block)


@part
def _switch(states: Floats, step: Record, seconds: float) -> None:
    """Let incidents, spillback and surges begin and end."""
    levels = len(FACTORS)
    unblocking = -expm1(-seconds / (SPILLBACK_SECONDS if step.may_be_blocked else LONGEST_STEP))
    blocking = step.may_be_blocked * seconds / SPILLBACK_SECONDS / levels
    for kind in range(2):
        own = states[kind, OWN]
        for level in range(1, levels):
            _move(own[level], own[0], seconds / MEAN_DURATION)
            _move(own[0], own[level], seconds * step.hazard * FACTOR_PRIOR[level])
            if level > 1:
                _move(own[level], own[level - 1], seconds / DRIFT_SECONDS)
                _move(own[level - 1], own[level], seconds / DRIFT_SECONDS)
        for level in range(levels):
            _move(states[kind, SPILLBACK, level], own[0], unblocking)
            _move(own[0], states[kind, SPILLBACK, level], blocking)
    for cause, level in np.ndindex(2, levels):
        planned = states[PLANNED, cause, level]
        _move(states[SURGE, cause, level], planned, seconds / SURGE_SECONDS)
        planned[ENTERED + SURGE] = 0
        planned[EXPECTED + SURGE] = 0
        _move(planned, states[SURGE, cause, level], seconds * step.surge_hazard)


@inline
def _move(source: Floats, target: Floats, share: float) -> None:
    """Move a share of one state's probability to another."""
    moved = source[CHANCE] * share
    if moved == 0:
        return
    source[CHANCE] -= moved
    target[CHANCE] += moved
    weight = moved / target[CHANCE]
    for quantity in range(1, QUANTITIES):
        target[quantity] += weight * (source[quantity] - target[quantity])


@inline
def _prolong_incident(state: Floats, factor: float, now: float, seconds: float) -> None:
    new = 1 - state[HAD]
    state[HAD] = 1
    state[START] += new * now
    state[START_SQUARED] += new * now**2
    state[END] = now + seconds
    state[LOST] += (1 - factor) * seconds


@inline
def _forget_harmless_incidents(state: Floats) -> None:
    felt = min(1.0, state[FELT] / (state[HAD] + 1e-300))
    for quantity in range(HAD, LOST + 1):
        state[quantity] *= felt


@inline
def _inflow_factor(state: Floats, step: Record, kind: int) -> tuple[float, float]:
    """The mean and shape of the gamma law of the factor on the planned inflow or, in a surge, on capacity."""
    prior = step.inflow_shape if kind == PLANNED else 1.0
    shape = prior + state[ENTERED + kind]
    return shape / (prior + state[EXPECTED + kind]), shape


@inline
def _inflow(state: Floats, step: Record, kind: int) -> float:
    factor = _inflow_factor(state, step, kind)[0]
    return factor * step.inflow if kind == PLANNED else factor / step.headway


@part
def _flow(
    state: Floats, step: Record, kind: int, cause: int, exit_headway: float, share: float, seconds: float
) -> float:
    """Let cars enter and leave. Return their mean stay."""
    inflow = _inflow(state, step, kind)
    headway = step.onward * exit_headway
    probes = step.last_count * state[KEPT] + state[BORN]
    unseen = state[UNSEEN]
    if kind == SURGE:
        unseen = max(unseen, probes * (1 - share) / share)
    cars = probes + max(unseen, step.unseen)
    # A car waits for all but itself, and for a part of the headway of the one that has just left.
    usual = max(step.drive + 0.5 * headway * min(1.0, inflow * headway), 1.0)
    usual = max(usual, step.stay if cause == OWN else 0.0)
    stay = max(usual, (cars - 0.6) * headway)
    kept = exp(-seconds / stay)
    beyond_capacity = cars * (1 - kept) + inflow * seconds - seconds / headway
    staying = min(max(inflow * stay * (1 - kept), beyond_capacity), inflow * seconds)
    drive = STAGED_SHARE * step.drive
    if drive * SUBSTEPS >= seconds:
        rest = max(usual - drive, (cars - inflow * drive - 0.6) * headway, 1.0)
        _pass_stages(state, drive, rest, share * inflow, seconds)
    else:
        state[KEPT] *= kept
        state[BORN] = state[BORN] * kept + share * staying
        _put_in_last_stage(state)
    variance = max(0.0, state[UNSEEN_SQUARED] - state[UNSEEN] ** 2)
    variance = variance * kept**2 + unseen * kept * (1 - kept) + (1 - share) * staying
    state[UNSEEN] = unseen * kept + (1 - share) * staying
    state[UNSEEN_SQUARED] = variance + state[UNSEEN] ** 2
    for each in range(2):
        remembered = 1 - seconds / INFLOW_MEMORY[each]
        state[ENTERED + each] *= remembered
        state[EXPECTED + each] *= remembered
    return stay


@inline
def _put_in_last_stage(state: Floats) -> None:
    state[KEPT_BY_STAGE:] = 0
    state[KEPT_BY_STAGE + LAST_STAGE] = state[KEPT]
    state[BORN_BY_STAGE + LAST_STAGE] = state[BORN]


@part
def _pass_stages(state: Floats, drive: float, rest: float, entering: float, seconds: float) -> None:
    """Let probes enter, pass their stages and leave. A short drive has fewer stages.

    Args:
        state: It is changed in place.
        drive: The mean seconds before the last stage. They must be a substep or more.
        rest: The mean seconds in it.
        entering: Probes a second.
        seconds: Of the step.
    """
    substep = seconds / SUBSTEPS
    stages = max(1, min(LAST_STAGE, int(drive / substep)))
    moving_on = stages * substep / drive
    kept = exp(-substep / rest)
    # Of those who reach the last stage in a substep, some leave within it.
    still_there = rest * (1 - kept) / substep
    for total, first in (KEPT, KEPT_BY_STAGE), (BORN, BORN_BY_STAGE):
        last = first + LAST_STAGE
        for _ in range(SUBSTEPS):
            state[last] *= kept
            for stage in range(last - 1, first - 1, -1):
                moved = moving_on * state[stage]
                state[stage] -= moved
                state[stage + 1] += moved * (still_there if stage + 1 == last else 1.0)
            if total == BORN:
                state[last - stages] += entering * substep
        state[total] = 0
        for stage in range(first, last + 1):
            state[total] += state[stage]


@inline
def _restart_stages(state: Floats, new: float) -> None:
    """After a count, of which a share is `new`, all probes are kept ones. They keep their stages."""
    for stage in range(STAGES):
        of_kept = (state[KEPT_BY_STAGE + stage] + 1e-12) / (state[KEPT] + STAGES * 1e-12)
        of_born = (state[BORN_BY_STAGE + stage] + 1e-12) / (state[BORN] + STAGES * 1e-12)
        state[KEPT_BY_STAGE + stage] = (1 - new) * of_kept + new * of_born
        state[BORN_BY_STAGE + stage] = 0
    state[KEPT] = 1
    state[BORN] = 0


@inline
def _log_negative_binomial(count: float, mean: float, shape: float) -> float:
    none = -shape * log1p(mean / shape)
    if count == 0:
        return none
    return none + lgamma(count + shape) - lgamma(shape) - lgamma(count + 1) - count * log1p(shape / mean)


@part
def _observe_count(state: Floats, step: Record, kind: int, share: float) -> float:
    """Return the probability of the count, and begin the time until the next.

    It is that of the probes that stayed (binomial) and those that entered (negative binomial), summed over
    how many stayed. In some feeds, the probes are instead a new sample of the cars each time (equation 8).
    """
    factor, shape = _inflow_factor(state, step, kind)
    born = state[BORN] + 1e-9
    kept = min(max(state[KEPT], 1e-9), 1 - 1e-9)
    before = step.last_count
    middle = before * kept
    reach = 6 * sqrt(middle * (1 - kept)) + 6
    stayed = min(before, step.count, np.floor(middle + reach))
    log_term = _log_negative_binomial(step.count - stayed, born, shape)
    log_term += stayed * log(kept) + (before - stayed) * log1p(-kept)
    if 0 < stayed < before:
        log_term += lgamma(before + 1) - lgamma(stayed + 1) - lgamma(before - stayed + 1)
    term = exp(log_term)
    usual = entered = 0.0
    while term > 0 and stayed >= max(0.0, middle - reach):
        new = step.count - stayed
        usual += term
        entered += term * new
        term *= stayed / (before - stayed + 1) * (1 - kept) / kept
        term *= (new + shape) / (new + 1) * born / (born + shape)
        stayed -= 1
    cars = middle + born + max(state[UNSEEN], step.unseen)
    chance = RESAMPLING_CHANCE[0] + state[RESAMPLED] * (RESAMPLING_CHANCE[1] - RESAMPLING_CHANCE[0])
    resampled = chance * exp(_log_negative_binomial(step.count, share * cars, step.inflow_shape))
    outlier = OUTLIER_CHANCE[kind] / ((abs(step.count - before) + 1) * (abs(step.count - before) + 2))
    total = (1 - chance) * usual + resampled + outlier
    state[ENTERED + kind] += (1 - chance) * entered / total
    state[EXPECTED + kind] += (1 - chance) * usual / total * born / factor
    state[RESAMPLED] = resampled / total
    _restart_stages(state, min(1.0, entered / (usual * step.count)) if usual * step.count > 0 else 1.0)
    return total


@part
def _observe_volume(state: Floats, step: Record, kind: int, headway: float, is_incident: bool) -> float:
    """Return the probability of the volume: of the cars that come, or else of those that can leave."""
    inflow = _inflow(state, step, kind)
    cars = step.last_count * state[KEPT] + state[BORN] + state[UNSEEN]
    queued = state[HAD] * max(0.0, cars - inflow * step.drive)
    on_inflow = _inflow_factor(state, step, PLANNED)[0]
    coming = on_inflow * step.expected_volume + 0.1
    capacity = step.interval / headway
    mean = min(coming + queued, capacity)
    usual = exp(_log_negative_binomial(step.volume, mean, step.volume_shape))
    total = usual + VOLUME_OUTLIER_CHANCE / (1 + max(step.volume, step.expected_volume))
    if coming + queued < capacity:
        state[ENTERED + PLANNED] += VOLUME_WEIGHT * usual / total * step.volume
        state[EXPECTED + PLANNED] += VOLUME_WEIGHT * usual / total * mean / on_inflow
    elif is_incident:
        state[FELT] = 1
    return total
