"""A particle: one guess at a link's capacity and at the cars on it, in a few cohorts by time of entry."""

from math import exp

import numpy as np

from kineplan.compiled import inline, part
from kineplan.traffic.basics import Record

NORMAL, REDUCED = range(2)
UNFELT, FELT, CLEARED = range(3)
"""Whether an incident has held anybody up, and whether it and its queue have gone since."""
COHORTS = 8

PARTICLE = np.dtype(
    [
        ("fit", "f4"),  # The log-likelihood of the last count.
        ("factor", "f4"),  # The share of the capacity that is left.
        ("start", "f4"),  # Of the last incident. It is at `end`, so far, or ended then.
        ("end", "f4"),
        ("lost", "f4"),  # The seconds of full capacity that it has cost.
        ("surplus", "f4"),  # The same, that cars beyond the twins' have taken since it began.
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
        ("others", "f4", COHORTS),  # The mean of the Poisson law of its cars that are no probes.
    ]
)


@inline
def uniform() -> float:
    return np.random.random()  # noqa: NPY002


@inline
def normal() -> float:
    return np.random.standard_normal()  # noqa: NPY002


@part
def poisson(mean: float) -> int:
    return np.random.poisson(mean)  # noqa: NPY002


@inline
def append(particle: Record, cars: int, earliest: float, latest: float) -> int:
    if particle.cohorts == COHORTS:
        _merge_closest(particle)
    last = particle.cohorts
    particle.earliest[last], particle.latest[last], particle.cars[last] = earliest, latest, cars
    particle.cohorts, particle.vehicles = last + 1, particle.vehicles + cars
    return last


@inline
def _merge_closest(particle: Record) -> None:
    cars, best = particle.cars, 0
    for cohort in range(1, COHORTS - 1):
        if cars[cohort] + cars[cohort + 1] < cars[best] + cars[best + 1]:
            best = cohort
    cars[best] += cars[best + 1]
    particle.probes[best] += particle.probes[best + 1]
    particle.others[best] += particle.others[best + 1]
    particle.latest[best] = max(particle.latest[best], particle.latest[best + 1])
    drop(particle, best + 1)


@part
def drop(particle: Record, gone: int) -> None:
    particle.cohorts -= 1
    for at in range(gone, particle.cohorts):
        particle.earliest[at], particle.latest[at] = particle.earliest[at + 1], particle.latest[at + 1]
        particle.cars[at], particle.probes[at] = particle.cars[at + 1], particle.probes[at + 1]
        particle.others[at] = particle.others[at + 1]


@inline
def deal(particle: Record, probes: int) -> None:
    """Make so many of the cars probes, at random."""
    cars = particle.vehicles
    for cohort in range(particle.cohorts):
        particle.probes[cohort] = 0
        for _ in range(particle.cars[cohort]):
            chosen = uniform() * cars < probes
            particle.probes[cohort] += chosen
            cars, probes = cars - 1, probes - chosen
        particle.others[cohort] = particle.cars[cohort] - particle.probes[cohort]


@inline
def redraw(particle: Record, drift: float) -> None:
    """Draw anew the cars that are no probes. No count has depended on those that are still there.

    In a long queue, resampling would else leave all particles with one guess at them. Their mean drifts too.
    """
    scale = exp(drift * normal())
    for cohort in range(particle.cohorts):
        if particle.others[cohort] >= 3:  # A smaller one might come out empty, which no cohort may be.
            particle.others[cohort] *= scale
            cars = max(1, particle.probes[cohort] + poisson(particle.others[cohort]))
            particle.vehicles += cars - particle.cars[cohort]
            particle.cars[cohort] = cars
