"""Gillespie's direct method on one run of up to 32 reactions, with a reaction in each SIMD lane.

Each event must wait for the last, so the time goes to the chain from one choice to the next. Here that chain
stays in vector registers. A rate of up to second order is a constant times two factors, and firing a
reaction adds a fixed vector to each of the two. Any other law is worked out when a species that it reads has
changed. If it reads only one, as a Hill function does, its values are remembered.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from kineplan.compiled import inline, int64, lean_kernel, part
from kineplan.kinetics.models.network import (
    BEGIN,
    CLOCK,
    END,
    FACTOR,
    FIRST,
    OFFSET,
    SECOND,
    SHARE_END,
    Network,
)
from kineplan.kinetics.simulation import hazards, simd
from kineplan.kinetics.simulation.hazards import has_events, law, settle
from kineplan.kinetics.simulation.simd import (
    WIDTH,
    bits,
    count_bits,
    exponential,
    load,
    lowest_bit,
    rows,
    store,
    summed_lane,
    uniform,
    where,
)
from kineplan.kinetics.simulation.sumtree import DRAWN, PICK, WAIT, Run

REMEMBERED = 1 << 14  # The counts up to which a law's values are kept.
NOT_REMEMBERED = WIDTH
CONSTANTS, FIRSTS, SECONDS, RATES = range(4)  # The rows of `vectors`.


class Registers(NamedTuple):
    """A reaction's lane in a vector is `summed_lane(v)`."""

    vectors: np.ndarray
    first_changes: np.ndarray  # By reaction: what it adds to the first factors,
    second_changes: np.ndarray  # to the second factors,
    count_changes: np.ndarray  # and to the counts.
    programs: np.ndarray  # By reaction: a bit for each law with a program that reads what it changes.
    only_species: np.ndarray  # By reaction: the one species that its program reads, or NOT_REMEMBERED.
    remembered: np.ndarray  # At REMEMBERED·v + count: the law of v, or 0 if that is not known yet.
    places: np.ndarray  # By reaction: its present place in that table.
    # At WIDTH·v + k, for the kth bit of `programs[v]`. Decoding the bit would lengthen the chain.
    readers: np.ndarray
    reader_lanes: np.ndarray
    place_changes: np.ndarray


def fits(net: Network, species: int) -> bool:
    """Whether this kernel can run a network."""
    return max(len(net.laws), species) <= WIDTH and not (net.laws[:, END] < net.laws[:, SHARE_END]).any()


def new_registers(net: Network, species: int, steady: bool) -> Registers:
    """`steady` says that the constants inside laws never change."""
    block = rows(4 + 3 * WIDTH)
    programs = net.laws[:, BEGIN] < net.laws[:, END]
    registers = Registers(
        vectors=block[3 * WIDTH :],
        first_changes=block[:WIDTH],
        second_changes=block[WIDTH : 2 * WIDTH],
        count_changes=block[2 * WIDTH : 3 * WIDTH],
        programs=np.zeros(WIDTH, np.int64),
        only_species=np.full(WIDTH, NOT_REMEMBERED, np.uint32),
        remembered=np.zeros(len(net.laws) * REMEMBERED if steady and programs.any() else 0),
        places=np.zeros(WIDTH, np.int64),
        readers=np.zeros(WIDTH * WIDTH, np.uint32),
        reader_lanes=np.zeros(WIDTH * WIDTH),
        place_changes=np.zeros(WIDTH * WIDTH, np.int64),
    )
    _fill(net, registers, species)
    return registers


@lean_kernel
def _fill(net: Network, registers: Registers, species: int) -> None:
    changed = seen = several = 0  # A bit for each species that reactions change, then for each law.
    for m in net.change_species:
        changed |= 1 << m
    for m in range(net.width):
        for j in range(net.reader_start[m], net.reader_start[m + 1]):
            reader = net.readers[j]
            several |= seen & (1 << reader)
            seen |= 1 << reader
            alone = (
                m < species
                and changed >> m & 1
                and len(registers.remembered) > 0
                and not several >> reader & 1
            )
            registers.only_species[reader] = m if alone else NOT_REMEMBERED
    for v in range(len(net.laws)):
        for i in range(net.change_start[v], net.change_start[v + 1]):
            m = net.change_species[i]
            amount = registers.count_changes[v, m] = net.change_amount[i]
            for j in range(net.reader_start[m], net.reader_start[m + 1]):
                reader = int64(net.readers[j])
                if net.laws[reader, BEGIN] < net.laws[reader, END]:
                    registers.programs[v] |= 1 << reader
                    continue
                if net.laws[reader, FIRST] == m:
                    registers.first_changes[v, summed_lane(reader)] = amount
                if net.laws[reader, SECOND] == m:
                    registers.second_changes[v, summed_lane(reader)] = amount
        k = WIDTH * v
        for reader in range(len(net.laws)):
            if registers.programs[v] >> reader & 1:
                m = registers.only_species[reader]
                registers.readers[k] = reader
                registers.reader_lanes[k] = summed_lane(reader)
                registers.place_changes[k] = 0 if m == NOT_REMEMBERED else registers.count_changes[v, m]
                k += 1


@part
def run_to_stop(
    net: Network, run: Run, registers: Registers, rates: np.ndarray, stop: float, limit: int
) -> tuple[int, int]:
    """Fire `limit` reactions, or up to the stop, or until an event fires. Return a status and the count."""
    simd.keep_apart()
    _load_factors(net, run.memory, registers, rates)
    watching = has_events(net)
    fired = 0
    while fired < limit:
        if run.cursor[DRAWN] == WIDTH:
            _draw(run)
            run.cursor[DRAWN] = 0
        drawn = run.cursor[DRAWN]
        programs, total = _fire(run, registers, stop, drawn + 1 if watching else WIDTH)
        fired += run.cursor[DRAWN] - drawn
        if not total < np.inf:
            return hazards.BAD_RATE, fired
        if run.clock[0] == stop:
            break
        while programs:
            _work_out(net, run.memory, registers, lowest_bit(programs))
            programs &= programs - 1
        if watching:
            run.memory[net.triggers[CLOCK]] = run.clock[0]
            rounds = settle(net.code, net.triggers, run.memory, 1)
            if rounds:
                return (hazards.ENDLESS_EVENTS if rounds == hazards.MAX_CASCADE else hazards.DONE), fired
    return hazards.DONE, fired


@inline
def _fire(run: Run, registers: Registers, stop: float, last_draw: int) -> tuple[int, float]:
    """Fire reactions up to the stop or the last draw, or until a law must be worked out.

    It returns a bit for each such law, and the last total rate. It calls nothing: a call spills registers.
    """
    constants = load(registers.vectors, CONSTANTS)
    firsts = load(registers.vectors, FIRSTS)
    seconds = load(registers.vectors, SECONDS)
    now = run.clock[0]
    drawn = run.cursor[DRAWN]
    total = 0.0
    programs = 0
    while drawn < last_draw and not programs:
        each = (constants * seconds) * firsts
        sums, totals = simd.running_sums(each)
        v = count_bits(bits(sums <= totals * run.draws[PICK, uint64(drawn)]))
        total = simd.first_lane(totals)
        if not total < np.inf:
            break
        now += run.draws[WAIT, uint64(drawn)] / abs(total)
        drawn += 1
        if now >= stop:
            now = stop
            break
        store(registers.vectors, RATES, each)
        if v == WIDTH or not registers.vectors[RATES, uint64(summed_lane(v))]:
            continue  # Rounding has picked a reaction that cannot fire.
        firsts = firsts + load(registers.first_changes, v)
        seconds = seconds + load(registers.second_changes, v)
        store(run.first_rows, 0, load(run.first_rows, 0) + load(registers.count_changes, v))
        programs = registers.programs[uint64(v)]
        k = uint64(WIDTH * v)
        while programs:
            reader = registers.readers[k]
            place = registers.places[reader] + registers.place_changes[k]
            if place >= REMEMBERED * (int64(reader) + 1):
                break
            value = registers.remembered[uint64(place)]
            if not value:
                break
            firsts = where(simd.lane_numbers() == registers.reader_lanes[k], value, firsts)
            registers.places[reader] = place
            programs &= programs - 1
            k += uint64(1)
    store(registers.vectors, FIRSTS, firsts)
    store(registers.vectors, SECONDS, seconds)
    run.clock[0] = now
    run.cursor[DRAWN] = drawn
    return programs, total


@inline
def _draw(run: Run) -> None:
    store(run.draws, WAIT, exponential(run.seeds))
    store(run.draws, PICK, uniform(run.seeds))


@inline
def _load_factors(net: Network, memory: np.ndarray, registers: Registers, rates: np.ndarray) -> None:
    laws = net.laws
    vectors = registers.vectors
    for v in range(len(rates)):
        lane = summed_lane(v)
        vectors[CONSTANTS, lane] = rates[v] * memory[laws[v, FACTOR]] if laws[v, FACTOR] else rates[v]
        vectors[SECONDS, lane] = memory[laws[v, SECOND]] - laws[v, OFFSET]
        vectors[FIRSTS, lane] = memory[laws[v, FIRST]]
        if laws[v, BEGIN] < laws[v, END]:
            _work_out(net, memory, registers, v)


@inline
def _work_out(net: Network, memory: np.ndarray, registers: Registers, v: int) -> None:
    value = registers.vectors[FIRSTS, summed_lane(v)] = law(net.laws, net.code, v, memory)
    m = registers.only_species[v]
    count = REMEMBERED if m == NOT_REMEMBERED else int64(memory[m])
    registers.places[v] = REMEMBERED * v + count
    if count < REMEMBERED:
        registers.remembered[registers.places[v]] = value
