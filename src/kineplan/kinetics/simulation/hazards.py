"""What all kernels share: their arguments, and the evaluation of laws and triggers for one run or 32."""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel, part
from kineplan.kinetics.models.network import BEGIN, END, FIRST, OFFSET, OPCODE, SECOND, Network
from kineplan.kinetics.simulation import simd
from kineplan.kinetics.simulation.simd import Value, bits, load, store, where

DONE, PAUSED, BAD_RATE, ENDLESS_EVENTS, OVERFLOW = range(5)  # Why a kernel returned.
RUN, STOP, LOGGED = range(3)  # The entries of a cursor, which tells a paused kernel where to go on.
FIRINGS, EXPOSURE = range(2)  # The tallies of a reaction: how often it fired, and ∫ g_v dt.
MAX_CASCADE = 1000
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


class Batch(NamedTuple):
    """Runs, each with a generator of its own: what one does never depends on the others."""

    states: np.ndarray  # Runs × state. Kernels advance them in place.
    seeds: np.ndarray  # Runs × 4.
    records: np.ndarray  # Runs × slots × columns.
    tallies: np.ndarray  # Runs × intervals between slots × 2 × reactions; no intervals if not wanted.


@part
def execute(code: np.ndarray, begin: int, end: int, memory: np.ndarray) -> None:
    simd.keep_apart()
    for i in range(begin, end):
        operation, a, b = code[i, 0], load(memory, code[i, 2]), load(memory, code[i, 3])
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
    return load(memory, laws[v, FIRST]) * (load(memory, laws[v, SECOND]) - laws[v, OFFSET])


@part
def settle(code: np.ndarray, triggers: np.ndarray, memory: np.ndarray, lanes: int) -> int:
    """Fire the events whose conditions have turned true, and those that they set off. Count the rounds."""
    for rounds in range(MAX_CASCADE):
        execute(code, triggers[0], triggers[1], memory)
        if not lanes & ~bits(load(memory, triggers[3]) == 0.0):
            return rounds
        execute(code, triggers[1], triggers[2], memory)
    return MAX_CASCADE


@inline
def has_events(net: Network) -> bool:
    return net.triggers[0] < net.triggers[2]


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
    for v in range(len(values)):
        values[v] = law(laws, code, v, memory)
