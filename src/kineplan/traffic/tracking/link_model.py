"""The dynamics of a particle: a first-in, first-out queue whose capacity may be reduced.

Cars enter at random, at about the rate that the ensemble of simulated days gives. They drive for the link's
free-flow time and then leave in order, at least one headway apart. The headway is 1 / flow capacity, so an
incident lengthens it.

The same vehicles are probes all day, so a count says who has *stayed*. In a step, a particle draws everything
but the probes that enter. Those follow from the count, and their probability is the particle's likelihood.
Now and then, or all the time in some feeds, the probes are instead a new sample of the cars (equation 8).

Incidents are too rare to wait for a particle to draw one. So each link has two populations of particles,
`NORMAL` and `REDUCED`, which exchange particles as the probabilities of the two states dictate.
"""

from math import exp, lgamma, log, sqrt

import numpy as np

from kineplan.compiled import inline, int64, lean_kernel
from kineplan.traffic.base.arrays import Record, Records
from kineplan.traffic.tracking.particles import (
    CLEARED,
    DELAYING,
    NO_DELAY_YET,
    NORMAL,
    REDUCED,
    append_cohort,
    assign_probes,
    drop_cohort,
    normal,
    poisson,
    redraw_unobserved,
    uniform,
)

MEAN_DURATION = 7200.0
"""Of an incident, in seconds. It is as likely to end in one minute as in the next."""
LARGEST_FACTOR = 0.5
"""An incident leaves at most this share of the capacity, and more often little than much."""
FACTOR_DRIFT = 0.05 / sqrt(60)
"""Of the logarithm of that share, in a second. It keeps the particles diverse."""
SAME_INCIDENT_GAP = 1800.0
"""An incident that begins this soon after another is the same one."""
INFLOW_NOISE = 0.2
"""The standard deviation of the logarithm of a particle's inflow over the ensemble's."""
INFLOW_NOISE_SECONDS = 900.0
"""The correlation time of that noise."""
OUTLIER_CHANCE = 1e-3
"""The chance that a step's inflow is nothing like the ensemble's, so that only the probes can tell it."""
MOST_OUTLIER_CARS = 5000.0
"""The limit on the mean number of unobserved cars that enter in such a step."""
LONG_QUEUE = 10
"""From so many queued cars on, the unobserved ones are drawn anew in each step."""
CUT_IN = 0.1
"""The chance that a car which the particle does not know of leaves ahead of one that waits."""
NOTICEABLE_WAIT = 30.0
"""Seconds of waiting that counts can reveal."""
RESAMPLING_CHANCE = (0.003, 0.9)
"""The chance that the probes are a new sample, if they were not at the last count and if they were."""

STEP = np.dtype(
    [
        ("count", "f8"),  # Of probes at the end of the step; NaN if unknown.
        ("inflow", "f8"),  # Cars a second.
        ("drive", "f8"),  # Seconds from entering to reaching the link's end.
        ("headway", "f8"),  # Seconds between two exits, at full capacity.
        ("blocked", "f8"),  # The seconds that a full link ahead adds to it.
        ("onward", "f8"),  # The share of cars that drive on, and so use flow capacity.
        ("competing", "f8"),  # The same, while there is no incident: less, where cars come evenly spaced.
        ("switched", "f8", 2),  # Of each population, the share that comes from the other.
    ]
)
"""What one link is given for one step of the filter."""


@lean_kernel
def advance(
    particles: Records, steps: Records, spare: Records, share: float, start: float, end: float, seed: int
) -> None:
    """Move all particles through one step, and set their log-likelihoods.

    Args:
        particles: Particles × links × populations. They are changed in place.
        steps: A `STEP` for each link.
        spare: Room for one particle.
        share: The share of vehicles that are probes.
        start: When the step begins, in seconds.
        end: When it ends.
        seed: For the step's random numbers.
    """
    np.random.seed(seed)  # noqa: NPY002 (Numba's own generator, private to this thread)
    for row in particles:
        for link in range(len(steps)):
            _switch(row[link], steps[link], spare, start)
            for state in range(2):
                particle = row[link, state]
                if state == REDUCED:
                    drift = exp(FACTOR_DRIFT * sqrt(end - start) * normal())
                    particle.factor = min(LARGEST_FACTOR, particle.factor * drift)
                    if particle.incident == NO_DELAY_YET:  # It counts from when it first holds someone up.
                        particle.start = start
                        particle.lost = 0
                        particle.surplus = 0
                    particle.lost += (1 - particle.factor) * (end - start)
                    particle.end = end
                _move(particle, steps[link], share, start, end)


@inline
def _log_factorial(count: int) -> float:
    return lgamma(count + 1) if count > 1 else 0.0


@inline
def _switch(pair: Records, step: Record, spare: Records, now: float) -> None:
    """Let an incident begin or end, by copying a particle from one population to the other."""
    begins = uniform() < step.switched[REDUCED]
    ends = uniform() < step.switched[NORMAL]
    if begins:
        spare[0] = pair[NORMAL]
    if ends:
        pair[NORMAL] = pair[REDUCED]
        pair[NORMAL].factor = 1
    if begins:
        pair[REDUCED] = spare[0]
        particle = pair[REDUCED]
        particle.factor = 0.002 + LARGEST_FACTOR * uniform() ** 1.5
        if particle.end < now - SAME_INCIDENT_GAP:
            particle.incident = NO_DELAY_YET


@inline
def _move(particle: Record, step: Record, share: float, start: float, end: float) -> None:
    """One step of one particle: cars leave, cars enter, and the queue is measured."""
    correlation = exp((start - end) / INFLOW_NOISE_SECONDS)
    particle.inflow_noise = (
        correlation * particle.inflow_noise + INFLOW_NOISE * sqrt(1 - correlation**2) * normal()
    )
    inflow = step.inflow * exp(particle.inflow_noise - INFLOW_NOISE**2 / 2)
    headway = step.headway / particle.factor + step.blocked
    onward = step.onward if particle.factor < 1 or particle.incident == DELAYING else step.competing
    if particle.queued >= LONG_QUEUE and not particle.resampled:
        drift = 0.0 if particle.incident == DELAYING else FACTOR_DRIFT * sqrt(end - start)
        redraw_unobserved(particle, drift)
    next_exit = _release(particle, onward, start + particle.headways_to_wait * headway, headway, end)
    since = start  # Cars that enter after this are still on the link at the end.
    # On an empty link, cars may enter and leave within the step.
    while particle.cohorts == 0 and next_exit < end and since < end - step.drive:
        since = min(since - log(1 - uniform()) / inflow, end - step.drive)
        if since < end - step.drive and uniform() < onward:
            next_exit = max(next_exit, since + step.drive) + headway
    particle.headways_to_wait = max(0.0, next_exit - end) / headway
    staying = particle.vehicles
    _admit(particle, step, share, inflow * (end - since), since, end)
    if particle.factor < 1:
        particle.surplus += (particle.vehicles - staying - step.inflow * (end - since)) * step.headway
    queued = 0.0
    for cohort in range(particle.cohorts):
        width = particle.latest[cohort] - particle.earliest[cohort] + 1e-3
        queued += particle.cars[cohort] * min(1.0, max(0.0, (end - particle.earliest[cohort]) / width))
    particle.queued = int(queued + uniform())
    particle.delays = (particle.headways_to_wait + queued) * headway > NOTICEABLE_WAIT
    if particle.factor < 1 and particle.delays:
        particle.incident = DELAYING
    elif particle.factor == 1 and particle.queued == 0 and particle.incident == DELAYING:
        particle.incident = CLEARED


@inline
def _release(particle: Record, onward: float, next_exit: float, headway: float, end: float) -> float:
    """Let cars leave in order until `end`, and return the earliest time of the next exit."""
    while particle.cohorts and next_exit < end:
        cars = particle.cars[0]
        earliest = particle.earliest[0]
        latest = particle.latest[0]
        behind = uniform() ** (1 / cars)  # The share of the cohort's span that follows its first car.
        ready = latest - behind * (latest - earliest)
        if ready >= end:
            if earliest < end:
                particle.others[0] *= (latest - end) / (latest - earliest)
                particle.earliest[0] = end
            break
        if uniform() < onward:
            waits = next_exit > ready
            next_exit = max(next_exit, ready) + headway * (1 - CUT_IN * waits)
            if waits and uniform() < CUT_IN:
                continue
        particle.earliest[0] = ready
        particle.others[0] = behind * particle.others[0]
        was_probe = uniform() * cars < particle.probes[0]
        particle.probes[0] -= was_probe
        particle.cars[0] = cars - 1
        particle.vehicles -= 1
        if cars == 1:
            drop_cohort(particle, int64(0))
    return next_exit


@inline
def _admit(particle: Record, step: Record, share: float, expected: float, since: float, end: float) -> None:
    """Add the cars that entered after `since`, of which so many are `expected`, to match the count.

    A count has three explanations. The probes that it needs entered at the usual rate; or they entered in an
    outlier of the inflow; or the probes are a new sample of all cars. The likelihood is the sum of the three
    probabilities, and one explanation is drawn in proportion.
    """
    mean_others = expected * (1 - share)
    others = poisson(mean_others)
    probes = poisson(expected * share)
    resampled = False
    particle.log_likelihood = 0
    if step.count >= 0:
        count = int(step.count)
        cars = particle.vehicles + others + probes
        entered = count
        for cohort in range(particle.cohorts):
            entered -= particle.probes[cohort]
        chance = RESAMPLING_CHANCE[particle.resampled]
        mean = expected * share + 1e-9
        p_usual = 0.0
        p_outlier = 0.0
        p_resampled = 0.0
        if entered >= 0:
            p_usual = (1 - chance) * exp(entered * log(mean) - mean - _log_factorial(entered))
            p_outlier = (1 - chance) * OUTLIER_CHANCE / ((entered + 1) * (entered + 2))
        if count <= cars:
            seen = min(share, 0.95)
            log_ways = (
                _log_factorial(cars) - _log_factorial(count) - _log_factorial(cars - count) if count else 0.0
            )
            p_resampled = chance * exp(log_ways + count * log(seen) + (cars - count) * log(1 - seen))
        total = p_usual + p_outlier + p_resampled
        particle.log_likelihood = log(total + 1e-300)
        drawn = uniform() * total
        resampled = drawn < p_resampled or entered < 0
        particle.resampled = resampled
        if not resampled:
            probes = entered
        if not resampled and drawn < p_resampled + p_outlier:
            mean_others = min(entered * (1 - share) / share, MOST_OUTLIER_CARS)
            others = poisson(mean_others)
    if others + probes:
        last = append_cohort(particle, others + probes, since + step.drive, end + step.drive)
        particle.probes[last] = probes
        particle.others[last] = mean_others
    elif particle.cohorts:
        particle.others[particle.cohorts - 1] += mean_others
    if resampled:
        assign_probes(particle, int(step.count))
