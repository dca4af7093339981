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

from kineplan.compiled import inline, lean_kernel, part
from kineplan.traffic.basics import Record, Records

NORMAL, REDUCED = range(2)
UNFELT, FELT, CLEARED = range(3)
"""Whether an incident has held anybody up, and whether it and its queue have gone since."""
COHORTS = 8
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
CUT_IN = 0.1
"""The chance that a car which the particle does not know of takes a token first."""
NOTICEABLE = 30.0
"""Seconds of waiting that counts can reveal."""
FRESH_SAMPLE = 0.003, 0.9
"""The chance that the probes are a fresh sample, if they were not at the last count and if they were."""

PARTICLE = np.dtype(
    [
        ("fit", "f4"),  # The log-likelihood of the last count.
        ("factor", "f4"),  # The share of the capacity that is left.
        ("start", "f4"),  # Of the last incident. It is at `end`, so far, or ended then.
        ("end", "f4"),
        ("lost", "f4"),  # The seconds of full capacity that it has cost.
        ("debt", "f4"),  # Headways until the next token.
        ("surge", "f4"),
        ("vehicles", "i4"),
        ("queued", "i4"),
        ("cohorts", "i1"),
        ("held", "i1"),  # Whether the next car would wait noticeably.
        ("incident", "i1"),
        ("fresh", "i1"),
        ("earliest", "f4", COHORTS),  # A cohort's cars reach the link's end evenly between these times.
        ("latest", "f4", COHORTS),
        ("cars", "i4", COHORTS),
        ("probes", "i4", COHORTS),
    ]
)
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
                    drift = exp(DRIFT * sqrt(end - start) * _normal())
                    particle.factor = min(MOST_LEFT, particle.factor * drift)
                    particle.lost += (1 - particle.factor) * (end - start)
                    particle.end = end
                _move(particle, steps[link], share, start, end)


@inline
def _uniform() -> float:
    return np.random.random()  # noqa: NPY002


@inline
def _normal() -> float:
    return np.random.standard_normal()  # noqa: NPY002


@part
def _poisson(mean: float) -> int:
    return np.random.poisson(mean)  # noqa: NPY002


@inline
def _switch(pair: Records, step: Record, spare: Records, now: float) -> None:
    begins, ends = _uniform() < step.switched[REDUCED], _uniform() < step.switched[NORMAL]
    if begins:
        spare[0] = pair[NORMAL]
    if ends:
        pair[NORMAL] = pair[REDUCED]
        pair[NORMAL].factor = 1
    if begins:
        pair[REDUCED] = spare[0]
        particle = pair[REDUCED]
        particle.factor = 0.002 + MOST_LEFT * _uniform() ** 1.5
        if particle.incident == UNFELT or particle.end < now - RELAPSE:
            particle.start, particle.lost, particle.incident = now, 0, UNFELT


@inline
def _move(particle: Record, step: Record, share: float, start: float, end: float) -> None:
    memory = exp((start - end) / SURGE_SECONDS)
    particle.surge = memory * particle.surge + SURGE * sqrt(1 - memory**2) * _normal()
    inflow = step.inflow * exp(particle.surge - SURGE**2 / 2)
    headway = step.headway / particle.factor + step.blocked
    onward = step.onward if particle.factor < 1 or particle.incident == FELT else step.rivals
    token = _release(particle, onward, start + particle.debt * headway, headway, end)
    since = start  # Cars that enter after this are still on the link at the end.
    while particle.cohorts == 0 and token < end and since < end - step.drive:
        since = min(since - log(1 - _uniform()) / inflow, end - step.drive)
        if since < end - step.drive and _uniform() < onward:
            token = max(token, since + step.drive) + headway
    particle.debt = max(0.0, token - end) / headway
    _admit(particle, step, share, inflow * (end - since), since, end)
    queued = 0.0
    for cohort in range(particle.cohorts):
        width = particle.latest[cohort] - particle.earliest[cohort] + 1e-3
        queued += particle.cars[cohort] * min(1.0, max(0.0, (end - particle.earliest[cohort]) / width))
    particle.queued = int(queued + _uniform())
    particle.held = (particle.debt + queued) * headway > NOTICEABLE
    if particle.factor < 1 and particle.held:
        particle.incident = FELT
    elif particle.factor == 1 and particle.queued == 0 and particle.incident == FELT:
        particle.incident = CLEARED


@inline
def _release(particle: Record, onward: float, token: float, headway: float, end: float) -> float:
    """Let cars leave in order until `end`, and return when the next token comes."""
    while particle.cohorts and token < end:
        cars, ready = particle.cars[0], float(particle.earliest[0])
        if particle.latest[0] > token:  # The first of so many even draws.
            ready += (particle.latest[0] - ready) * (1 - _uniform() ** (1 / cars))
        particle.earliest[0] = min(ready, max(end, particle.earliest[0]))
        if ready >= end:
            break
        if _uniform() < onward:
            waits = token > ready
            token = max(token, ready) + headway * (1 - CUT_IN * waits)
            if waits and _uniform() < CUT_IN:
                continue
        particle.probes[0] -= _uniform() * cars < particle.probes[0]
        particle.cars[0], particle.vehicles = cars - 1, particle.vehicles - 1
        if cars == 1:
            _drop(particle, np.int64(0))
    return token


@inline
def _admit(particle: Record, step: Record, share: float, expected: float, since: float, end: float) -> None:
    """Add the cars that entered after `since`, of which so many are `expected`, to match the count."""
    others, probes, fresh = _poisson(expected * (1 - share)), _poisson(expected * share), False
    particle.fit = 0
    if step.count >= 0:
        count, cars = int(step.count), particle.vehicles + others + probes
        entered = count
        for cohort in range(particle.cohorts):
            entered -= particle.probes[cohort]
        chance, mean = FRESH_SAMPLE[particle.fresh], expected * share + 1e-9
        same = anew = -1e30
        if entered >= 0:
            same = log(1 - chance) + entered * log(mean) - mean - (lgamma(entered + 1) if entered > 1 else 0)
        if count <= cars:
            seen = min(share, 0.95)
            ways = lgamma(cars + 1) - lgamma(count + 1) - lgamma(cars - count + 1) if count else 0.0
            anew = log(chance) + ways + count * log(seen) + (cars - count) * log(1 - seen)
        particle.fit = fit = max(same, anew) + log(1 + exp(-abs(same - anew)))
        particle.fresh = fresh = _uniform() < exp(anew - fit)
        probes = probes if fresh else entered
    if others + probes:
        _append(particle, others + probes, probes, since + step.drive, end + step.drive)
    if fresh:
        _deal(particle, int(step.count))


@inline
def _append(particle: Record, cars: int, probes: int, earliest: float, latest: float) -> None:
    if particle.cohorts == COHORTS:
        _merge_closest(particle)
    last = particle.cohorts
    particle.earliest[last], particle.latest[last] = earliest, latest
    particle.cars[last], particle.probes[last] = cars, probes
    particle.cohorts, particle.vehicles = last + 1, particle.vehicles + cars


@inline
def _merge_closest(particle: Record) -> None:
    cars, best = particle.cars, 0
    for cohort in range(1, COHORTS - 1):
        if cars[cohort] + cars[cohort + 1] < cars[best] + cars[best + 1]:
            best = cohort
    cars[best] += cars[best + 1]
    particle.probes[best] += particle.probes[best + 1]
    particle.latest[best] = max(particle.latest[best], particle.latest[best + 1])
    _drop(particle, best + 1)


@part
def _drop(particle: Record, gone: int) -> None:
    particle.cohorts -= 1
    for at in range(gone, particle.cohorts):
        particle.earliest[at], particle.latest[at] = particle.earliest[at + 1], particle.latest[at + 1]
        particle.cars[at], particle.probes[at] = particle.cars[at + 1], particle.probes[at + 1]


@inline
def _deal(particle: Record, probes: int) -> None:
    """Make so many of the cars probes, at random."""
    cars = particle.vehicles
    for cohort in range(particle.cohorts):
        particle.probes[cohort] = 0
        for _ in range(particle.cars[cohort]):
            chosen = _uniform() * cars < probes
            particle.probes[cohort] += chosen
            cars, probes = cars - 1, probes - chosen
