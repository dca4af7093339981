"""Tau-leaping, with the step size and the guards of Cao, Gillespie and Petzold (2006).

A leap is short enough that no count which a rate reads is expected to change by more than a small share. A
reaction that is close to using up a species fires singly, at its exact rate. A leap that would still make a
count negative is halved, and where leaps would be no longer than a few events, the steps are exact.
"""

import math
from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel, part
from kineplan.kinetics.models.network import Network
from kineplan.kinetics.simulation import hazards
from kineplan.kinetics.simulation.hazards import (
    RUN,
    STOP,
    Batch,
    Timeline,
    copy,
    has_events,
    law,
    record,
    settle,
)
from kineplan.kinetics.simulation.simd import exponential, uniform

CRITICAL = 10  # Firings that a reaction must have left in order to leap.
FEW_EVENTS = 10
RATE, LEAPS = range(2)
DRIFT, VARIANCE, FOLLOWING = range(3)


class Work(NamedTuple):
    memory: np.ndarray
    clock: np.ndarray
    cursor: np.ndarray
    reactions: np.ndarray
    species: np.ndarray
    tolerance: float


def workspace(net: Network, tolerance: float) -> Work:
    by_reaction, by_species = np.zeros((2, len(net.laws))), np.zeros((3, len(net.reader_start) - 1))
    return Work(np.zeros(net.size), np.zeros(1), np.zeros(3, np.int64), by_reaction, by_species, tolerance)


@lean_kernel
def advance(net: Network, line: Timeline, batch: Batch, work: Work, budget: int) -> int:
    """Take up to `budget` steps, and say why they ended."""
    cursor, width = work.cursor, batch.states.shape[1]
    for _ in range(budget):
        run, stop = cursor[RUN], cursor[STOP]
        if run == len(batch.states):
            return hazards.DONE
        if stop == 0:
            copy(work.memory, 0, batch.states[run])
            work.clock[0] = line.stops[0]
        else:
            status = _step(net, work, line.rates[line.span[stop - 1]], line.stops[stop], batch.seeds[run])
            if status:
                return status
        arrived = work.clock[0] == line.stops[stop]
        if arrived:
            copy(work.memory, width, line.constants[line.span[stop]])
        if has_events(net) and settle(net.code, net.triggers, work.memory, 1) == hazards.MAX_CASCADE:
            return hazards.ENDLESS_EVENTS
        if arrived:
            record(line, batch, run, stop, work.memory, work.memory)
            cursor[STOP] += 1
            if cursor[STOP] == len(line.stops):
                copy(batch.states[run], 0, work.memory[:width])
                cursor[RUN], cursor[STOP] = run + 1, 0
    return hazards.PAUSED


@inline
def _step(net: Network, work: Work, rates: np.ndarray, stop: float, seed: np.ndarray) -> int:
    total, following = 0.0, work.species[FOLLOWING]
    for v in range(len(rates)):
        work.reactions[RATE, v] = rates[v] * law(net.laws, net.code, v, work.memory)
        total += work.reactions[RATE, v]
    if not total < np.inf:
        return hazards.BAD_RATE
    length = _longest_leap(net, work)
    while True:
        singly = 0.0
        for v in range(len(rates)):
            work.reactions[LEAPS, v] *= length * total >= FEW_EVENTS
            singly += work.reactions[RATE, v] * (1 - work.reactions[LEAPS, v])
        wait = exponential(seed) / singly
        step = min(wait, length if singly < total else np.inf, stop - work.clock[0])
        target = uniform(seed) * singly if step == wait else np.inf
        copy(following, 0, work.memory[: len(following)])
        for v in range(len(rates)):
            if work.reactions[LEAPS, v]:
                firings = _poisson(seed, work.reactions[RATE, v] * step)
            else:
                firings = 1.0 if 0 <= target < work.reactions[RATE, v] else 0.0
                target -= work.reactions[RATE, v]
            for i in range(net.change_start[v], net.change_start[v + 1]):
                following[net.change_species[i]] += firings * net.change_amount[i]
        lowest = highest = 0.0
        for m in net.change_species:
            lowest, highest = min(lowest, following[m]), max(highest, following[m])
        if lowest >= 0:
            copy(work.memory, 0, following)
            work.clock[0] = stop if step == stop - work.clock[0] else min(stop, work.clock[0] + step)
            return hazards.DONE if highest <= 2.0**53 else hazards.OVERFLOW
        length = step / 2


@inline
def _longest_leap(net: Network, work: Work) -> float:
    """Mark the reactions that may leap, and return how long they may."""
    for m in range(work.species.shape[1]):
        work.species[DRIFT, m] = work.species[VARIANCE, m] = 0.0
    for v in range(len(net.laws)):
        leaps = True
        for i in range(net.change_start[v], net.change_start[v + 1]):
            leaps &= work.memory[net.change_species[i]] + CRITICAL * net.change_amount[i] >= 0
        work.reactions[LEAPS, v] = leaps
        for i in range(net.change_start[v], net.change_start[v + 1] if leaps else net.change_start[v]):
            flow = work.reactions[RATE, v] * net.change_amount[i]
            work.species[DRIFT, net.change_species[i]] += flow
            work.species[VARIANCE, net.change_species[i]] += flow * net.change_amount[i]
    length = np.inf
    for m in range(work.species.shape[1]):
        if work.species[VARIANCE, m] and (has_events(net) or net.reader_start[m] < net.reader_start[m + 1]):
            room = max(work.tolerance * work.memory[m] / 2, 1.0)  # Half, for rates of the second order.
            length = min(length, room / abs(work.species[DRIFT, m]), room * room / work.species[VARIANCE, m])
            # Near a steady state the drift vanishes, but a leap longer than the turnover time is unstable.
            length = min(length, 2 * room / work.species[VARIANCE, m])
    return length


@part
def _poisson(seed: np.ndarray, mean: float) -> float:
    """By inversion for a small mean, and by Hörmann's transformed rejection (1993) for a large one."""
    if mean < 10:
        count, term = 0.0, math.exp(-mean)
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
        u, v = uniform(seed) - 0.5, uniform(seed)
        edge = 0.5 - abs(u)
        count = np.floor((2 * a / edge + b) * u + mean + 0.43)
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return count
        height = math.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b))
        if count >= 0 and height <= count * math.log(mean) - mean - math.lgamma(count + 1):
            return count
