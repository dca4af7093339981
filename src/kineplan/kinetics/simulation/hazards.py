"""What all kernels share: their arguments, and the evaluation of laws and events for one run or 32."""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel, part
from kineplan.kinetics.models.network import (
    ASSIGN,
    BEGIN,
    DUE,
    END,
    FACTOR,
    FIRED,
    FIRST,
    LAST,
    OFFSET,
    OPCODE,
    REFRESH,
    SECOND,
    SHARE,
    SHARE_END,
    TEST,
    Network,
)
from kineplan.kinetics.simulation import simd
from kineplan.kinetics.simulation.simd import Value, bits, load, store, where

DONE, PAUSED, BAD_RATE, ENDLESS_EVENTS, OVERFLOW = range(5)  # Why a kernel returned.
RUN, STOP, LOGGED = range(3)  # The entries of a cursor, which tells a paused kernel where to go on.
FIRINGS, EXPOSURE = range(2)  # The tallies of a reaction: how often it fired, and ∫ g_v dt.
MAX_CASCADE = 1000
LEAST_SHARE = -1e-9  # A thinned reaction's share of its bound is negative below this, and not just rounded.
ADD, MULTIPLY, SUBTRACT, DIVIDE, MIN, MAX, LESS, AT_MOST, EQUAL, IF, POWER, FLOOR, SQRT, EXP, LOG, SIN = (
    OPCODE.values()
)


class Timeline(NamedTuple):
    """The times at which a run stops to record its state or to take new rates. The first is its start."""

    stops: np.ndarray
    slot: np.ndarray  # Where each stop is recorded, or −1.
    span: np.ndarray  # The row of `rates` and `constants` that holds from each stop on.
    rates: np.ndarray
    constants: np.ndarray
    columns: np.ndarray  # Of the state, to record.
    due_start: np.ndarray  # By stop: the timed events that are due.
    due: np.ndarray


class Batch(NamedTuple):
    """Runs, each with a generator of its own: what one does never depends on the others."""

    states: np.ndarray  # Runs × state. Kernels advance them in place.
    seeds: np.ndarray  # Runs × 4.
    records: np.ndarray  # Runs × slots × columns.
    tallies: np.ndarray  # Runs × intervals between slots × 2 × reactions; no intervals if not wanted.
    handed_over: np.ndarray  # Runs × (time, next stop), where the lanes left a run to leap. Else no rows.


@part
def execute(code: np.ndarray, begin: int, end: int, memory: np.ndarray) -> None:
    simd.keep_apart()
    for i in range(begin, end):
        operation = code[i, 0]
        a = load(memory, code[i, 2])
        b = load(memory, code[i, 3])
        if operation == MULTIPLY:
            value = a * b
        elif operation == ADD:
            value = a + b
        elif operation == SUBTRACT:
            value = a - b
        elif operation == DIVIDE:
            value = a / b
        elif operation == MIN:
            value = where(b < a, b, a)
        elif operation == MAX:
            value = where(a < b, b, a)
        elif operation == LESS:
            value = where(a < b, 1.0, 0.0)
        elif operation == AT_MOST:
            value = where(a <= b, 1.0, 0.0)
        elif operation == EQUAL:
            value = where(a == b, 1.0, 0.0)
        elif operation == IF:
            value = where(a == 0.0, load(memory, code[i, 4]), b)
        elif operation == POWER:
            value = a * a if bits(b == 2.0) == bits(b == b) else simd.power(a, b)
        elif operation == FLOOR:
            value = simd.floor(a)
        elif operation == SQRT:
            value = simd.sqrt(a)
        elif operation == EXP:
            value = simd.exp(a)
        elif operation == LOG:
            value = simd.log(a)
        else:
            value = simd.sin(a)
        store(memory, code[i, 1], value)


@inline
def law(laws: np.ndarray, code: np.ndarray, v: int, memory: np.ndarray) -> Value:
    """g_v(x). A negative one becomes NaN, which the total rate then shows."""
    if laws[v, BEGIN] < laws[v, END]:
        execute(code, laws[v, BEGIN], laws[v, END], memory)
        value = load(memory, laws[v, FIRST])
        return where(value < 0.0, np.nan, value)
    value = mass_action(laws, v, memory)
    return value * load(memory, laws[v, FACTOR]) if laws[v, FACTOR] else value


@inline
def mass_action(laws: np.ndarray, v: int, memory: np.ndarray) -> Value:
    return load(memory, laws[v, FIRST]) * (load(memory, laws[v, SECOND]) - laws[v, OFFSET])


@inline
def is_thinned(laws: np.ndarray, v: int) -> bool:
    return laws[v, END] < laws[v, SHARE_END]


@inline
def true_share(laws: np.ndarray, code: np.ndarray, v: int, memory: np.ndarray) -> Value:
    """The share of a thinned reaction's bound that is its rate, at the time in the row CLOCK."""
    execute(code, laws[v, END], laws[v, SHARE_END], memory)
    return load(memory, laws[v, SHARE])


@inline
def refresh(net: Network, memory: np.ndarray) -> None:
    """Work out the rows that follow from the parameters and the constants, and the shared outputs."""
    if net.triggers[REFRESH] < net.triggers[LAST]:
        execute(net.code, net.triggers[REFRESH], net.triggers[LAST], memory)


@inline
def has_events(net: Network) -> bool:
    """Whether `settle` has anything to watch."""
    return net.triggers[TEST] < net.triggers[ASSIGN]


@part
def settle(code: np.ndarray, triggers: np.ndarray, memory: np.ndarray, lanes: int) -> int:
    """Fire the events whose conditions have turned true, and those that they set off. Count the rounds."""
    for rounds in range(MAX_CASCADE):
        execute(code, triggers[TEST], triggers[ASSIGN], memory)
        if not lanes & ~bits(load(memory, triggers[FIRED]) == 0.0):
            return rounds
        execute(code, triggers[ASSIGN], triggers[LAST], memory)
    return MAX_CASCADE


@inline
def run_timed(net: Network, line: Timeline, stop: int, memory: np.ndarray, assign: int) -> None:
    """Work out the values of the events that are due at a stop (`assign` is 0), or assign them (it is 1)."""
    for i in range(line.due_start[stop], line.due_start[stop + 1]):
        event = line.due[i]
        execute(net.code, net.timed[event, assign], net.timed[event, assign + 1], memory)


@part
def arrive(net: Network, line: Timeline, stop: int, memory: np.ndarray) -> int:
    """Take one run's new constants at a stop, and fire its events. Count the rounds, as `settle` does."""
    if stop == 0 or line.span[stop] != line.span[stop - 1]:
        copy(memory, net.width, line.constants[line.span[stop]])
        refresh(net, memory)
    if line.due_start[stop] < line.due_start[stop + 1]:
        memory[net.triggers[DUE]] = 1.0
        run_timed(net, line, stop, memory, 0)
        execute(net.code, net.triggers[TEST], net.triggers[REFRESH], memory)  # These see the same values.
        run_timed(net, line, stop, memory, 1)
        refresh(net, memory)
    return settle(net.code, net.triggers, memory, 1) if has_events(net) else 0


@inline
def copy(target: np.ndarray, first: int, source: np.ndarray) -> None:
    for i in range(len(source)):
        target[first + i] = source[i]


@inline
def record(line: Timeline, batch: Batch, run: int, stop: int, memory: np.ndarray, tally: np.ndarray) -> None:
    """Write down a run's state at a stop, and its tallies since the last, if that stop is recorded."""
    slot = line.slot[stop]
    if slot < 0:
        return
    for i in range(len(line.columns)):
        batch.records[run, slot, i] = memory[line.columns[i]]
    if slot and batch.tallies.shape[1]:
        reactions = batch.tallies.shape[3]
        for kind in range(2):
            for v in range(reactions):
                batch.tallies[run, slot - 1, kind, v] = tally[kind * reactions + v]
                tally[kind * reactions + v] = 0.0


@lean_kernel
def all_laws(laws: np.ndarray, code: np.ndarray, memory: np.ndarray, values: np.ndarray) -> None:
    """Each g_v, with NaN for a thinned reaction whose true rate is negative or undefined."""
    for v in range(len(values)):
        values[v] = law(laws, code, v, memory)
        if is_thinned(laws, v) and values[v] > 0 and not true_share(laws, code, v, memory) >= LEAST_SHARE:
            values[v] = np.nan
