"""Tau-leaping, with the step size and the guards of Cao, Gillespie and Petzold (2006).

A leap is short enough that no count which a rate reads is expected to change by more than a small share. A
reaction that is close to using up a species fires singly, at its exact rate, and a leap that would still make
a count negative is halved. A leap costs as much as several events for each reaction. Where it would hold
fewer, the exact kernels run instead, and try again after longer and longer stretches.
"""

import math
from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, part
from kineplan.kinetics.models.network import CLOCK, Network
from kineplan.kinetics.simulation import hazards, simd
from kineplan.kinetics.simulation.hazards import copy, has_events, law
from kineplan.kinetics.simulation.simd import exponential, uniform

CRITICAL = 10  # Firings that a reaction must have left in order to leap.


class Leaps(NamedTuple):
    tolerance: float
    least_events: float  # That a leap must hold to be quicker than the exact kernel.
    stretch: np.ndarray  # The events to simulate exactly when next a leap does not pay.
    rates: np.ndarray  # Of each reaction,
    leaping: np.ndarray  # and whether it leaps.
    drift: np.ndarray  # Of each row of memory, per unit of time,
    variance: np.ndarray
    following: np.ndarray  # and its value after the leap.


def new_leaps(net: Network, tolerance: float, least_events: float) -> Leaps:
    reactions = len(net.laws)
    by_row = np.zeros((3, net.size))
    return Leaps(
        tolerance,
        least_events,
        np.zeros(1, np.int64),
        np.zeros(reactions),
        np.zeros(reactions, bool),
        *by_row,
    )


@part
def plan(net: Network, leaps: Leaps, memory: np.ndarray, rates: np.ndarray, time_left: float) -> float:
    """Mark the reactions that may leap, and return for how long. That is 0 if a leap would not pay."""
    simd.keep_apart()
    for m in range(net.size):
        leaps.drift[m] = leaps.variance[m] = 0.0
    total = singly = 0.0
    for v in range(len(rates)):
        rate = leaps.rates[v] = rates[v] * law(net.laws, net.code, v, memory)
        total += rate
        leaping = True
        for i in range(net.change_start[v], net.change_start[v + 1]):
            leaping &= memory[net.change_species[i]] + CRITICAL * net.change_amount[i] >= 0
        leaps.leaping[v] = leaping
        if not leaping:
            singly += rate
            continue
        for i in range(net.change_start[v], net.change_start[v + 1]):
            flow = rate * net.change_amount[i]
            leaps.drift[net.change_species[i]] += flow
            leaps.variance[net.change_species[i]] += flow * net.change_amount[i]
    length = time_left
    for m in range(net.width):
        variance = leaps.variance[m]
        if variance and (has_events(net) or net.reader_start[m] < net.reader_start[m + 1]):
            room = max(leaps.tolerance * memory[m] / 2, 1.0)  # Half, for rates of the second order.
            # Near a steady state the drift vanishes, but a leap that is a share s of the turnover time
            # makes the variance too large by s/2.
            length = min(length, room / abs(leaps.drift[m]), min(room, 4.0) * room / variance)
    pays = total < np.inf and total * min(length, 1 / singly) >= leaps.least_events
    return length if pays else 0.0


@part
def leap(
    net: Network,
    leaps: Leaps,
    memory: np.ndarray,
    clock: np.ndarray,
    length: float,
    stop: float,
    seed: np.ndarray,
) -> int:
    """Take the leap that `plan` allowed, or its part up to the first single firing. Return a status."""
    simd.keep_apart()
    singly = 0.0
    for v in range(len(leaps.rates)):
        singly += 0.0 if leaps.leaping[v] else leaps.rates[v]
    while True:
        wait = exponential(seed) / singly
        step = min(wait, length)
        target = uniform(seed) * singly if step == wait else np.inf
        copy(leaps.following, 0, memory[: net.size])
        for v in range(len(leaps.rates)):
            if leaps.leaping[v]:
                share = _share(net, leaps, memory, v, clock[0] + step / 2)
                firings = _poisson(seed, leaps.rates[v] * step * share) if share > 0 else 0.0
            else:
                chosen = 0 <= target < leaps.rates[v]
                share = _share(net, leaps, memory, v, clock[0] + step) if chosen else 0.0
                firings = 1.0 if chosen and target < leaps.rates[v] * share else 0.0
                target -= leaps.rates[v]
            if not share >= hazards.LEAST_SHARE:
                return hazards.BAD_RATE
            for i in range(net.change_start[v], net.change_start[v + 1]):
                leaps.following[net.change_species[i]] += firings * net.change_amount[i]
        lowest = highest = 0.0
        for m in net.change_species:
            lowest = min(lowest, leaps.following[m])
            highest = max(highest, leaps.following[m])
        if lowest >= 0:
            copy(memory, 0, leaps.following)
            clock[0] = stop if step == stop - clock[0] else min(stop, clock[0] + step)
            return hazards.DONE if highest <= 2.0**53 else hazards.OVERFLOW
        length = step / 2


@inline
def _share(net: Network, leaps: Leaps, memory: np.ndarray, v: int, time: float) -> float:
    """The share of the planned rate that is the true rate at `time`."""
    if not leaps.rates[v]:
        return 0.0
    if not hazards.is_thinned(net.laws, v):
        return 1.0
    memory[net.triggers[CLOCK]] = time
    return hazards.true_share(net.laws, net.code, v, memory)


@part
def _poisson(seed: np.ndarray, mean: float) -> float:
    """By inversion for a small mean, and by Hörmann's transformed rejection (1993) for a large one."""
    if mean < 10:
        count = 0.0
        term = math.exp(-mean)
        rest = uniform(seed) - term
        while rest > 0 and term > 0:
            count += 1
            term *= mean / count
            rest -= term
        return count
    if mean > 1e12:  # The test below would lose its digits, and the skew is under one in a million.
        normal = math.sqrt(2 * exponential(seed)) * math.cos(2 * math.pi * uniform(seed))
        return np.floor(mean + math.sqrt(mean) * normal + 0.5)
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = 0.02483 * b - 0.059
    while True:
        u = uniform(seed) - 0.5
        v = uniform(seed)
        edge = 0.5 - abs(u)
        count = np.floor((2 * a / edge + b) * u + mean + 0.43)
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return count
        height = math.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b))
        if count >= 0 and height <= count * math.log(mean) - mean - math.lgamma(count + 1):
            return count
