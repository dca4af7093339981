"""From a definition or from matrices to a model's fixed structure, with every name checked on the way."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kineplan.errors import InputError, errors_at
from kineplan.kinetics.models.compiler import Compiler
from kineplan.kinetics.models.definition import Definition, Event, Reaction, in_order, written_out
from kineplan.kinetics.models.expressions import Tree, names, substitute
from kineplan.kinetics.models.intervals import Interval
from kineplan.kinetics.models.network import Network
from kineplan.kinetics.models.time_dependence import TimeUses, time_compared

SHARED_FROM = 16  # An output is shared if it reads this many counts, and this many rates read it.


class TimedEvent(NamedTuple):
    """An event whose whole condition is that `time` has come."""

    time: Tree
    assignments: dict[str, Tree]
    at_start: bool  # Whether it fires if its time is the start.
    watched: bool  # Whether its time may differ between runs, so that kernels watch its condition.


@dataclass(frozen=True)
class Structure:
    """All of a model that new parameters and initial counts leave as it is."""

    network: Network
    species: tuple[str, ...]
    reactions: tuple[str, ...]
    column: dict[str, int]  # Of each species, and of each parameter that is part of the state.
    stoichiometry: sparse.csr_array
    control_species: frozenset[str]
    scale: np.ndarray  # c_v is this number times the value of each formula in `coefficients` that lists v.
    coefficients: list[tuple[Tree, Any]]
    constants: list[Tree]
    definition: Definition | None = None  # As it was written. A model from arrays has `reactants` instead.
    reactants: sparse.csr_array | None = None
    outputs: dict[str, Tree] = field(default_factory=dict)
    watched: list[Event] = field(default_factory=list)  # The events that have a column of the state.
    timed: list[TimedEvent] = field(default_factory=list)
    moments: list[Tree] = field(default_factory=list)
    switches: list[Tree] = field(default_factory=list)
    smooth: dict[Tree, Interval] = field(default_factory=dict)
    shared_readers: dict[str, list[int]] = field(default_factory=dict)
    levels: frozenset[str] = frozenset()

    @property
    def width(self) -> int:
        return self.network.width

    @property
    def from_arrays(self) -> bool:
        return self.definition is None


def from_definition(model: Definition) -> Structure:
    known = _kinds(model)
    outputs = written_out(model.outputs)
    _check_names(model, known)
    assigned = [name for event in model.events for name in event.assignments if name in model.parameters]
    column = {
        name: row for row, name in enumerate(dict.fromkeys([*model.initial, *assigned, *model.per_run]))
    }
    shared, inlined = _sort_outputs(model)
    uses = TimeUses([*model.initial, *shared], [*assigned, *model.per_run])

    watched: list[Event] = []
    on_timeline: list[Event] = []
    timed: list[TimedEvent] = []
    for event in model.events:
        with errors_at(event.place):
            condition = substitute(event.condition, inlined)
            values = {name: substitute(tree, inlined) for name, tree in event.assignments.items()}
            resolved = event._replace(assignments={n: uses.in_formula(tree) for n, tree in values.items()})
            due = _when_due(condition)
            read = names(due[1]) if due else set()
            if due and all(name in model.parameters for name in read):
                plain = {name: substitute(tree, outputs) for name, tree in event.assignments.items()}
                varies = any(name in column for name in read)
                timed.append(TimedEvent(due[1], plain, event.at_start or due[0] == "<", varies))
                if not varies:
                    on_timeline.append(resolved)
                    continue
            watched.append(resolved._replace(condition=uses.in_condition(due or condition)))

    compiler = Compiler(column, len(model.initial), len(model.reactions), watched, model.levels)
    for name, tree in shared.items():
        compiler.share(name, tree)
    for v, reaction in enumerate(model.reactions):
        with errors_at(reaction.place):
            rate = substitute(reaction.rate, inlined)
            counts = sorted(name for name in names(rate) if name in model.initial or name in shared)
            if reaction.mass_action and counts:
                raise InputError(
                    f"the constant after '@' cannot depend on the species {counts[0]!r}. "
                    "Give the whole rate law, reactants included, after '@='."
                )
            compiler.reaction(v, reaction._replace(rate=uses.in_formula(rate)))
    change = _stoichiometry(model.reactions, column, len(model.initial))
    network = compiler.finish(change, on_timeline, uses.alarms)
    return Structure(
        network,
        species=tuple(model.initial),
        reactions=tuple(reaction.name for reaction in model.reactions),
        column=column,
        stoichiometry=change,
        control_species=_control_species(model.control_species, column),
        scale=compiler.scale,
        coefficients=[(tree, np.array(members)) for tree, members in compiler.coefficients.items()],
        constants=list(compiler.programs.constants),
        definition=model,
        outputs=outputs,
        watched=watched,
        timed=timed,
        moments=list(uses.moments),
        switches=list(uses.switches),
        smooth=compiler.smooth,
        shared_readers=dict(compiler.shared_readers),
        levels=frozenset(model.levels),
    )


def _kinds(model: Definition) -> dict[str, str]:
    """What each name is."""
    known = {"time": "the time"}
    groups = {"a species": model.initial, "a parameter": model.parameters, "an output": model.outputs}
    for kind, group in groups.items():
        for name in group:
            if known.setdefault(name, kind) != kind:
                raise InputError(f"{name!r} is both {known[name]} and {kind}. Rename one.")
    return known


def _check_names(model: Definition, known: dict[str, str]) -> None:
    formulas = [(f"Output {name}", tree) for name, tree in model.outputs.items()]
    formulas += [(reaction.place, reaction.rate) for reaction in model.reactions]
    for event in model.events:
        formulas += [(event.place, tree) for tree in (event.condition, *event.assignments.values())]
        for name in event.assignments:
            if name not in model.initial and name not in model.parameters:
                raise InputError(f"{event.place}: {name!r} is not a species or a parameter.")
    for place, tree in formulas:
        if unknown := sorted(name for name in names(tree) if name not in known):
            raise InputError(f"{place}: {unknown[0]!r} is not a species, a parameter or an output.")
    for name, tree in model.formulas.items():
        if unknown := sorted(n for n in names(tree) if n not in model.initial and n not in model.parameters):
            raise InputError(f"The first value of {name} reads {unknown[0]!r}: no species or parameter.")


def _sort_outputs(model: Definition) -> tuple[dict[str, Tree], dict[str, Tree]]:
    """The outputs that are shared, and those that are written out where they are read."""
    ordered = in_order(model.outputs)
    readers = Counter(name for reaction in model.reactions for name in names(reaction.rate))
    for name in reversed(ordered):
        readers.update(dict.fromkeys(names(ordered[name]), readers[name]))
    shared: dict[str, Tree] = {}
    inlined: dict[str, Tree] = {}
    for name, formula in ordered.items():
        tree = substitute(formula, inlined)
        read = names(tree)
        counts = sum(other in model.initial or other in shared for other in read)
        is_shared = min(counts, readers[name]) >= SHARED_FROM and "time" not in read
        (shared if is_shared else inlined)[name] = tree
    return shared, inlined


def _when_due(condition: Tree) -> Tree | None:
    """A condition as `T <= time` or `T < time`, if it has that meaning."""
    if isinstance(condition, tuple) and condition[0] == "==" and "time" in condition[1:]:
        condition = ("<=", condition[2 if condition[1] == "time" else 1], "time")
    comparison = time_compared(condition)
    return comparison if comparison and comparison[2] == "time" else None


def _stoichiometry(reactions: list[Reaction], column: dict[str, int], species: int) -> sparse.csr_array:
    entries = [
        (sign * count, v, column[name])
        for v, reaction in enumerate(reactions)
        for sign, side in ((-1, reaction.reactants), (1, reaction.products))
        for name, count in side.items()
    ]
    amount, *place = np.array(entries, np.int64).reshape(-1, 3).T
    change = sparse.csr_array((amount.astype(float), tuple(place)), (len(reactions), species))
    change.eliminate_zeros()
    return change


def _control_species(listed: Iterable[str], column: dict[str, int]) -> frozenset[str]:
    chosen = frozenset(listed)
    if unknown := sorted(name for name in chosen if name not in column):
        raise InputError(f"The control species {unknown[0]!r} is not a species of the model.")
    return chosen


def from_matrices(
    reactants: Any, products: Any, species: Sequence[str] | None, control_species: Iterable[str]
) -> Structure:
    reactants = _matrix(reactants, "reactants")
    products = _matrix(products, "products")
    reactions, count = reactants.shape
    if products.shape != reactants.shape:
        raise InputError(f"reactants has shape {reactants.shape}, but products has {products.shape}.")
    labels = [f"x{m}" for m in range(count)] if species is None else list(species)
    column = {name: row for row, name in enumerate(labels)}
    if not len(labels) == len(column) == count:
        raise InputError(f"species needs {count} different names, one for each column of the matrices.")
    compiler = Compiler(column, count, reactions)
    compiler.mass_action(reactants)
    change = products - reactants
    change.eliminate_zeros()
    return Structure(
        compiler.finish(change),
        species=tuple(labels),
        reactions=tuple(f"r{v}" for v in range(reactions)),
        column=column,
        stoichiometry=change,
        control_species=_control_species(control_species, column),
        scale=compiler.scale,
        coefficients=[("rates", slice(None))],
        constants=list(compiler.programs.constants),
        reactants=reactants,
    )


def _matrix(values: Any, name: str) -> sparse.csr_array:
    try:
        given = values if sparse.issparse(values) else np.asarray(values)
        matrix = sparse.csr_array(given, dtype=float, copy=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a matrix of numbers: {error}") from None
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(f"{name} needs a row for each reaction and a column for each species.")
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not (np.isfinite(matrix.data) & (matrix.data > 0) & (matrix.data == np.floor(matrix.data))).all():
        raise InputError(f"{name} must hold whole numbers that are not negative.")
    return matrix
