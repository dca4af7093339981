"""A particle: one hypothesis about a link's capacity and the cars on it.

A particle does not hold each car. It groups them into cohorts: cars that entered in the same interval, and so
reach the link's end between the same two times. Cohorts are kept in order of entry, and the first leaves
first. Each knows how many of its cars are probes. The other cars are called unobserved.

This file has the record and the operations on its cohorts. `link_model` has the dynamics.
"""

from math import exp

import numpy as np

from kineplan.compiled import inline, part
from kineplan.traffic.base.arrays import Record

NORMAL = 0
"""The index of a link's population of particles that have full capacity."""
REDUCED = 1
"""The index of the population that has an incident."""

NO_DELAY_YET = 0
"""A value of the field `incident`: there has been none, or it has not held anybody up."""
DELAYING = 1
"""The incident has held somebody up, and it or its queue is still there."""
CLEARED = 2
"""The incident and its queue have gone."""

COHORTS = 8
"""The most cohorts that a particle holds. To make room, two are merged."""

PARTICLE = np.dtype(
    [
        ("log_likelihood", "f4"),  # Of the last count.
        ("factor", "f4"),  # The share of the capacity that is left.
        ("start", "f4"),  # When the last incident began.
        ("end", "f4"),  # When it ended; the present time if it goes on.
        ("lost", "f4"),  # The seconds of full capacity that it has cost.
        ("surplus", "f4"),  # The seconds of capacity that cars beyond the ensemble's have taken since.
        ("headways_to_wait", "f4"),  # Until the next car may leave.
        ("inflow_noise", "f4"),  # The logarithm of the inflow over the ensemble's.
        ("vehicles", "i4"),
        ("queued", "i4"),  # The vehicles that have reached the link's end.
        ("cohorts", "i1"),  # How many are in use.
        ("delays", "i1"),  # Whether the next car would wait noticeably.
        ("incident", "i1"),  # NO_DELAY_YET, DELAYING or CLEARED.
        ("resampled", "i1"),  # Whether the probes of the last count were a new sample of the cars.
        ("earliest", "f4", COHORTS),  # A cohort's cars reach the link's end evenly between these times.
        ("latest", "f4", COHORTS),
        ("cars", "i4", COHORTS),
        ("probes", "i4", COHORTS),
        ("others", "f4", COHORTS),  # The mean of the Poisson law of its cars that are no probes.
    ]
)


@inline
def uniform() -> float:
    """A draw from [0, 1), by Numba's generator."""
    return np.random.random()  # noqa: NPY002


@inline
def normal() -> float:
    """A standard normal draw."""
    return np.random.standard_normal()  # noqa: NPY002


@part
def poisson(mean: float) -> int:
    """A Poisson draw with this `mean`."""
    return np.random.poisson(mean)  # noqa: NPY002


@inline
def append_cohort(particle: Record, cars: int, earliest: float, latest: float) -> int:
    """Add a cohort behind the others, and return its index.

    Args:
        particle: It is changed in place.
        cars: How many enter.
        earliest: When the first of them may reach the link's end.
        latest: When the last may.
    """
    if particle.cohorts == COHORTS:
        _merge_smallest(particle)
    last = particle.cohorts
    particle.earliest[last] = earliest
    particle.latest[last] = latest
    particle.cars[last] = cars
    particle.cohorts = last + 1
    particle.vehicles = particle.vehicles + cars
    return last


@inline
def _merge_smallest(particle: Record) -> None:
    """Merge the two neighbouring cohorts that have the fewest cars together."""
    cars = particle.cars
    best = 0
    for cohort in range(1, COHORTS - 1):
        if cars[cohort] + cars[cohort + 1] < cars[best] + cars[best + 1]:
            best = cohort
    cars[best] += cars[best + 1]
    particle.probes[best] += particle.probes[best + 1]
    particle.others[best] += particle.others[best + 1]
    particle.latest[best] = max(particle.latest[best], particle.latest[best + 1])
    drop_cohort(particle, best + 1)


@part
def drop_cohort(particle: Record, gone: int) -> None:
    """Remove from `particle` the cohort with the index `gone`, and move those behind it forward."""
    particle.cohorts -= 1
    for at in range(gone, particle.cohorts):
        particle.earliest[at] = particle.earliest[at + 1]
        particle.latest[at] = particle.latest[at + 1]
        particle.cars[at] = particle.cars[at + 1]
        particle.probes[at] = particle.probes[at + 1]
        particle.others[at] = particle.others[at + 1]


@inline
def assign_probes(particle: Record, probes: int) -> None:
    """Choose at random which of the cars of `particle` are the `probes`."""
    cars = particle.vehicles
    for cohort in range(particle.cohorts):
        particle.probes[cohort] = 0
        for _ in range(particle.cars[cohort]):
            chosen = uniform() * cars < probes
            particle.probes[cohort] += chosen
            cars -= 1
            probes -= chosen
        particle.others[cohort] = particle.cars[cohort] - particle.probes[cohort]


@inline
def redraw_unobserved(particle: Record, drift: float) -> None:
    """Draw anew the cars that are no probes. No count has depended on those that are still there.

    In a long queue, resampling would otherwise leave all particles with one guess at them.

    Args:
        particle: It is changed in place.
        drift: The standard deviation by which the logarithm of their mean number moves.
    """
    scale = exp(drift * normal())
    for cohort in range(particle.cohorts):
        if particle.others[cohort] >= 3:  # A smaller one might come out empty, which no cohort may be.
            particle.others[cohort] *= scale
            cars = max(1, particle.probes[cohort] + poisson(particle.others[cohort]))
            particle.vehicles += cars - particle.cars[cohort]
            particle.cars[cohort] = cars
