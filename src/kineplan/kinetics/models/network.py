"""A model's structure as flat tables, which the same compiled kernels run for every model.

The rate of reaction v is c_v(t)·g_v(x), equation 4. NumPy works out c_v, which holds all factors that do not
depend on the state, once for each span of time. The kernels work out g_v in a *memory* whose rows are the
state, then the constants of that span, then scratch. Up to order two, g_v is a product of two rows. Anything
else first runs a short program, whose instructions are (operation, target row, three operand rows).
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kineplan.errors import InputError
from kineplan.kinetics.models.definition import Event, Reaction
from kineplan.kinetics.models.expressions import OPERATIONS, Tree, apply, names, walk

MAX_ORDER = 20
OPCODE = {name: code for code, name in enumerate(OPERATIONS)}
FIRST, SECOND, OFFSET, BEGIN, END = range(5)  # g = row FIRST × (row SECOND − OFFSET), after code[BEGIN:END].


class Network(NamedTuple):
    """What the kernels know of a model."""

    laws: np.ndarray
    code: np.ndarray
    change_start: np.ndarray  # By reaction: the species that it changes, and by how much.
    change_species: np.ndarray
    change_amount: np.ndarray
    reader_start: np.ndarray  # By row of the state: the reactions whose rate depends on it.
    readers: np.ndarray
    triggers: np.ndarray  # code[a:b] tests the events' conditions and sets row d; code[b:c] assigns.
    size: int  # Rows of memory.


class Compiler:
    """Gathers laws and events, then lays out the memory. `state` gives the row of each name that varies."""

    def __init__(self, state: dict[str, int], species: int, reactions: int, events: Sequence[Event]) -> None:
        self.state, self.species, self.events = state, species, events
        self.width = len(state) + len(events)  # Each event remembers whether its condition held.
        self.constants: dict[Tree, int] = {1.0: self.width}
        self.coefficients: dict[Tree, list[int]] = defaultdict(list)
        self.scale = np.ones(reactions)
        self.laws = np.zeros((reactions, 5), np.int64)
        self.laws[:, :OFFSET] = self.width
        self.code: list[tuple[int, ...]] = []
        self.reads: list[np.ndarray] = []
        self.scratch = self.most_scratch = 0  # Scratch rows count down from −1 until `finish`.

    def mass_action(self, reactants: sparse.csr_array) -> None:
        """Set the laws of all reactions at once, from a reactions × species matrix."""
        order, start = reactants.sum(axis=1), reactants.indptr
        simple = np.flatnonzero((order == 1) | (order == 2))
        self.laws[simple, FIRST] = reactants.indices[start[simple]]
        pairs = np.flatnonzero(order == 2)
        self.laws[pairs, SECOND] = reactants.indices[start[pairs + 1] - 1]
        alike = pairs[self.laws[pairs, FIRST] == self.laws[pairs, SECOND]]
        self.laws[alike, OFFSET], self.scale[alike] = 1, 0.5
        self.reads.append(np.column_stack(reactants.nonzero()))
        species = list(self.state)
        for v in np.flatnonzero(order > 2).tolist():
            span = slice(start[v], start[v + 1])
            terms = zip(reactants.indices[span], reactants.data[span], strict=True)
            self.reaction(v, Reaction("", {species[m]: int(n) for m, n in terms}, {}, 1.0, True, ""))

    def reaction(self, v: int, reaction: Reaction) -> None:
        factors = _factors(reaction.rate)
        for name, count in reaction.reactants.items():
            if reaction.mass_action:
                if count > MAX_ORDER:
                    raise InputError(f"Mass action takes at most {MAX_ORDER} of one species, not {count}.")
                factors += [name, *(("-", name, float(k)) for k in range(1, count))]
                self.scale[v] /= math.factorial(count)
            elif (used := count - reaction.products.get(name, 0)) > 0 and not _vanishes(factors, name, used):
                factors = [("if", ("<", name, float(used)), 0.0, _product(self._split(v, factors)))]
        factors = self._split(v, factors)
        read = {self.state[name] for name in names(("*", *factors)) if name in self.state}
        self.reads.append(np.array([(v, row) for row in read], np.int64).reshape(-1, 2))
        self.scratch, begin = 0, len(self.code)
        counts = [self.state.get(factor, self.species) < self.species for factor in factors]
        if len(factors) == 2 and counts[0] and factors[1] == ("-", factors[0], 1.0):
            factors, self.laws[v, OFFSET] = [factors[0]] * 2, 1
        elif len(factors) > 2 or not all(counts):  # A program, even for a lone parameter: it checks the sign.
            factors = [_product(factors if isinstance(factors[0], tuple) or factors[1:] else [*factors, 1.0])]
        self.laws[v, : len(factors)] = [self._emit(factor) for factor in factors]
        self.laws[v, BEGIN:] = begin, len(self.code)

    def _split(self, v: int, factors: list[Tree]) -> list[Tree]:
        """Move the factors that do not depend on the state into c_v, and return the others."""
        fixed = [factor for factor in factors if not self._varies(factor)]
        self.scale[v] *= math.prod(factor for factor in fixed if isinstance(factor, float))
        if fixed := [factor for factor in fixed if not isinstance(factor, float)]:
            self.coefficients[_product(fixed)].append(v)
        varying: list[Tree] = []
        for factor in filter(self._varies, factors):
            divides = varying and isinstance(factor, tuple) and factor[:2] == ("/", 1.0)
            varying.append(("/", varying.pop(), factor[2]) if divides else factor)
        return varying

    def _varies(self, tree: Tree) -> bool:
        return any(isinstance(node, str) and node in self.state for node in walk(tree))

    def _emit(self, tree: Tree) -> int:
        """Append the code for `tree`, and return the row that then holds its value."""
        if not self._varies(tree):
            return self.constants.setdefault(tree, self.width + len(self.constants))
        if isinstance(tree, str):
            return self.state[tree]
        operation, first, *others = tree[0], *map(self._emit, tree[1:])
        if operation in ("+", "*", "min", "max"):
            while len(others) > 1:
                first = self._instruction(operation, first, others.pop(0))
        return self._instruction(operation, first, *others)

    def _instruction(self, operation: str, *operands: int, target: int | None = None) -> int:
        if target is None:
            self.scratch += 1
            self.most_scratch = max(self.most_scratch, self.scratch)
            target = -self.scratch
        self.code.append((OPCODE[operation], target, *operands, 0, 0)[:5])
        return target

    def _triggers(self) -> list[int]:
        self.scratch, begin = 0, len(self.code)
        fired, rising = self._emit(0.0), []
        for held, event in enumerate(self.events, len(self.state)):
            holds = self._emit(apply("!=", event.condition, 0.0))
            rising.append(self._instruction("<", held, holds))
            self._instruction("*", holds, self.width, target=held)
            fired = self._instruction("+", fired, rising[-1])
        middle, assignments = len(self.code), []
        for rises, event in zip(rising, self.events, strict=True):
            for name, tree in event.assignments.items():
                whole = ("max", 0.0, ("floor", ("+", tree, 0.5)))
                value = self._emit(whole if self.state[name] < self.species else ("*", tree, 1.0))
                assignments.append((rises, value, self.state[name]))
        for rises, value, row in assignments:
            self._instruction("if", rises, value, row, target=row)
        return [begin, middle, len(self.code), fired]

    def finish(self, change: sparse.csr_array) -> Network:
        """The tables, given each reaction's net change of each species."""
        triggers = self._triggers() if self.events else [0, 0, 0, 0]
        size = self.width + len(self.constants) + self.most_scratch
        reaction, row = np.concatenate(self.reads).T
        readers = sparse.csr_array((np.ones(len(row)), (row, reaction)), (self.width, len(self.laws)))

        def table(values: object) -> np.ndarray:
            signed = np.asarray(values, np.int64)
            return np.where(signed < 0, signed + size, signed).astype(np.uint32)

        return Network(
            table(self.laws),
            table(self.code).reshape(-1, 5),
            table(change.indptr),
            table(change.indices),
            change.data.astype(float),
            table(readers.indptr),
            table(readers.indices),
            table(triggers),
            size,
        )


def _factors(tree: Tree) -> list[Tree]:
    if isinstance(tree, tuple) and tree[0] == "*":
        return [factor for operand in tree[1:] for factor in _factors(operand)]
    if isinstance(tree, tuple) and tree[0] == "/":
        return [*_factors(tree[1]), *(_inverse(factor) for factor in _factors(tree[2]))]
    return [tree]


def _product(factors: list[Tree]) -> Tree:
    return ("*", *factors) if len(factors) > 1 else factors[0] if factors else 1.0


def _inverse(factor: Tree) -> Tree:
    return 1 / factor if isinstance(factor, float) and factor else ("/", 1.0, factor)


def _vanishes(factors: list[Tree], name: str, used: int) -> bool:
    """Whether a law is plainly zero while there are fewer than `used` of species `name`."""
    divides = any(isinstance(f, tuple) and f[0] == "/" and name in names(f) for f in factors)  # 0/0 is NaN.
    return not divides and name in factors and all(("-", name, float(k)) in factors for k in range(1, used))
