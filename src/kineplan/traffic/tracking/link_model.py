"""One link as a particle sees it: a first-in, first-out queue whose capacity may be reduced.

The same vehicles are probes all day, so a count says who has *stayed*. A particle therefore holds its cars in
a few cohorts by time of entry, each with its number of probes. It draws everything but the probes that enter.
Those follow from the count seen, and their probability is the particle's `fit`. Now and then, or all the time
in some feeds, the probes are instead a fresh sample of the cars (equation 8).

Incidents are too rare to wait for a particle to draw one. Each link has two populations, `NORMAL` and
`REDUCED`, which exchange particles as the two states' probabilities dictate.
"""

from math import exp, lgamma, log, sqrt

import numpy as np

from kineplan.compiled import inline, int64, lean_kernel
from kineplan.traffic.basics import Record, Records
from kineplan.traffic.tracking.particles import (
    CLEARED,
    FELT,
    NORMAL,
    REDUCED,
    UNFELT,
    append,
    deal,
    drop,
    normal,
    poisson,
    redraw,
    uniform,
)

MEAN_DURATION = 7200.0
"""Of an incident, in seconds. It is as likely to end in one minute as in the next."""
MOST_LEFT = 0.5
"""An incident leaves at most this share of the capacity, and more often little than much."""
DRIFT = 0.05 / sqrt(60)
"""Of the logarithm of that share, in a second. It keeps the particles diverse."""
RELAPSE = 1800.0
"""An incident that begins this soon after another is the same one."""
SURGE, SURGE_SECONDS = 0.2, 900.0
"""The logarithm of the inflow differs from the twins' by this much (s.d.), for about so long."""
SURPRISE, LARGEST_CROWD = 1e-3, 5000.0
"""The chance that a step's inflow is nothing like the twins', so that only the probes can tell it."""
LONG_QUEUE = 10
CUT_IN = 0.1
"""The chance that a car which the particle does not know of takes a token first."""
NOTICEABLE = 30.0
"""Seconds of waiting that counts can reveal."""
FRESH_SAMPLE = 0.003, 0.9
"""The chance that the probes are a fresh sample, if they were not at the last count and if they were."""

STEP = np.dtype(
    [
        ("count", "f8"),  # Of probes at the end of the step; NaN if unknown.
        ("inflow", "f8"),
        ("drive", "f8"),
        ("headway", "f8"),  # At full capacity.
        ("blocked", "f8"),  # The seconds that a full link ahead adds to it.
        ("onward", "f8"),  # The share of cars that need a token.
        ("rivals", "f8"),  # The same, while there is no incident: less, where cars come evenly spaced.
        ("switched", "f8", 2),  # Of each population, the share that comes from the other.
    ]
)


@lean_kernel
def advance(
    particles: Records, steps: Records, spare: Records, share: float, start: float, end: float, seed: int
) -> None:
    """Move particles × links × populations through one of `steps` for each link."""
    np.random.seed(seed)  # noqa: NPY002 (Numba's own generator, private to this thread)
    for row in particles:
        for link in range(len(steps)):
            _switch(row[link], steps[link], spare, start)
            for state in range(2):
                particle = row[link, state]
                if state == REDUCED:
                    drift = exp(DRIFT * sqrt(end - start) * normal())
                    particle.factor = min(MOST_LEFT, particle.factor * drift)
                    if particle.incident == UNFELT:  # It counts from when it first holds someone up.
                        particle.start, particle.lost, particle.surplus = start, 0, 0
                    particle.lost += (1 - particle.factor) * (end - start)
                    particle.end = end
                _move(particle, steps[link], share, start, end)


@inline
def _log_factorial(count: int) -> float:
    return lgamma(count + 1) if count > 1 else 0.0


@inline
def _switch(pair: Records, step: Record, spare: Records, now: float) -> None:
    begins, ends = uniform() < step.switched[REDUCED], uniform() < step.switched[NORMAL]
    if begins:
        spare[0] = pair[NORMAL]
    if ends:
        pair[NORMAL] = pair[REDUCED]
        pair[NORMAL].factor = 1
    if begins:
        pair[REDUCED] = spare[0]
        particle = pair[REDUCED]
        particle.factor = 0.002 + MOST_LEFT * uniform() ** 1.5
        if particle.end < now - RELAPSE:
            particle.incident = UNFELT


@inline
def _move(particle: Record, step: Record, share: float, start: float, end: float) -> None:
    memory = exp((start - end) / SURGE_SECONDS)
    particle.surge = memory * particle.surge + SURGE * sqrt(1 - memory**2) * normal()
    inflow = step.inflow * exp(particle.surge - SURGE**2 / 2)
    headway = step.headway / particle.factor + step.blocked
    onward = step.onward if particle.factor < 1 or particle.incident == FELT else step.rivals
    if particle.queued >= LONG_QUEUE and not particle.fresh:
        redraw(particle, DRIFT * sqrt(end - start) * (particle.incident != FELT))
    token = _release(particle, onward, start + particle.debt * headway, headway, end)
    since = start  # Cars that enter after this are still on the link at the end.
    while particle.cohorts == 0 and token < end and since < end - step.drive:
        since = min(since - log(1 - uniform()) / inflow, end - step.drive)
        if since < end - step.drive and uniform() < onward:
            token = max(token, since + step.drive) + headway
    particle.debt = max(0.0, token - end) / headway
    staying = particle.vehicles
    _admit(particle, step, share, inflow * (end - since), since, end)
    if particle.factor < 1:
        particle.surplus += (particle.vehicles - staying - step.inflow * (end - since)) * step.headway
    queued = 0.0
    for cohort in range(particle.cohorts):
        width = particle.latest[cohort] - particle.earliest[cohort] + 1e-3
        queued += particle.cars[cohort] * min(1.0, max(0.0, (end - particle.earliest[cohort]) / width))
    particle.queued = int(queued + uniform())
    particle.held = (particle.debt + queued) * headway > NOTICEABLE
    if particle.factor < 1 and particle.held:
        particle.incident = FELT
    elif particle.factor == 1 and particle.queued == 0 and particle.incident == FELT:
        particle.incident = CLEARED


@inline
def _release(particle: Record, onward: float, token: float, headway: float, end: float) -> float:
    """Let cars leave in order until `end`, and return when the next token comes."""
    while particle.cohorts and token < end:
        cars, earliest, latest = particle.cars[0], particle.earliest[0], particle.latest[0]
        behind = uniform() ** (1 / cars)  # The share of the cohort's span that follows its first car.
        ready = latest - behind * (latest - earliest)
        if ready >= end:
            if earliest < end:
                particle.others[0] *= (latest - end) / (latest - earliest)
                particle.earliest[0] = end
            break
        if uniform() < onward:
            waits = token > ready
            token = max(token, ready) + headway * (1 - CUT_IN * waits)
            if waits and uniform() < CUT_IN:
                continue
        particle.earliest[0], particle.others[0] = ready, behind * particle.others[0]
        particle.probes[0] -= uniform() * cars < particle.probes[0]
        particle.cars[0], particle.vehicles = cars - 1, particle.vehicles - 1
        if cars == 1:
            drop(particle, int64(0))
    return token


@inline
def _admit(particle: Record, step: Record, share: float, expected: float, since: float, end: float) -> None:
    """Add the cars that entered after `since`, of which so many are `expected`, to match the count."""
    mean_others = expected * (1 - share)
    others, probes, fresh = poisson(mean_others), poisson(expected * share), False
    particle.fit = 0
    if step.count >= 0:
        count, cars = int(step.count), particle.vehicles + others + probes
        entered = count
        for cohort in range(particle.cohorts):
            entered -= particle.probes[cohort]
        chance, mean = FRESH_SAMPLE[particle.fresh], expected * share + 1e-9
        usual = unusual = anew = 0.0
        if entered >= 0:
            usual = (1 - chance) * exp(entered * log(mean) - mean - _log_factorial(entered))
            unusual = (1 - chance) * SURPRISE / ((entered + 1) * (entered + 2))
        if count <= cars:
            seen = min(share, 0.95)
            ways = (
                _log_factorial(cars) - _log_factorial(count) - _log_factorial(cars - count) if count else 0.0
            )
            anew = chance * exp(ways + count * log(seen) + (cars - count) * log(1 - seen))
        particle.fit, drawn = log(usual + unusual + anew + 1e-300), uniform() * (usual + unusual + anew)
        particle.fresh = fresh = drawn < anew or entered < 0
        probes = probes if fresh else entered
        if not fresh and drawn < anew + unusual:
            mean_others = min(entered * (1 - share) / share, LARGEST_CROWD)
            others = poisson(mean_others)
    if others + probes:
        last = append(particle, others + probes, since + step.drive, end + step.drive)
        particle.probes[last], particle.others[last] = probes, mean_others
    elif particle.cohorts:
        particle.others[particle.cohorts - 1] += mean_others
    if fresh:
        deal(particle, int(step.count))
