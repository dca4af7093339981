"""From a definition or from matrices to a model's fixed structure, with every name checked on the way."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kineplan.errors import InputError, errors_at
from kineplan.kinetics.models.definition import Definition, Event, Reaction, written_out
from kineplan.kinetics.models.expressions import Tree, names, substitute
from kineplan.kinetics.models.network import Compiler, Network


class Structure(NamedTuple):
    """All of a model that new parameters and initial counts leave as it is."""

    network: Network
    species: tuple[str, ...]
    reactions: tuple[str, ...]
    columns: tuple[str, ...]
    column: dict[str, int]
    width: int
    control_species: frozenset[str]
    scale: np.ndarray  # c_v is this number times the value of each formula in `coefficients` that lists v.
    coefficients: list[tuple[Tree, Any]]
    constants: list[Tree]
    moments: list[Tree]  # What `time` is compared with.
    outputs: dict[str, Tree]
    held_at_start: list[bool]
    from_arrays: bool


def from_definition(model: Definition) -> Structure:
    known = {"time": "the time"}
    for kind, group in (
        ("a species", model.initial),
        ("a parameter", model.parameters),
        ("an output", model.outputs),
    ):
        for name in group:
            if known.setdefault(name, kind) != kind:
                raise InputError(f"{name!r} is both {known[name]} and {kind}. Rename one.")
    outputs = written_out(model.outputs)
    assigned = [name for event in model.events for name in event.assignments if name in model.parameters]
    column = {name: row for row, name in enumerate(dict.fromkeys([*model.initial, *assigned]))}
    moments: dict[Tree, None] = {}

    def resolved(tree: Tree, place: str, timed: bool = True) -> Tree:
        with errors_at(place):
            tree = substitute(tree, outputs)
            if unknown := sorted(name for name in names(tree) if name not in known):
                raise InputError(f"{unknown[0]!r} is not a species, a parameter or an output.")
            moments.update(dict.fromkeys(_moments(tree, column) if timed else ()))
        return tree

    for name, tree in outputs.items():
        resolved(tree, f"Output {name}", timed=False)
    events = []
    for event in model.events:
        if unknown := [name for name in event.assignments if name not in column]:
            raise InputError(f"{event.place}: {unknown[0]!r} is not a species or a parameter.")
        assignments = {name: resolved(tree, event.place) for name, tree in event.assignments.items()}
        events.append(Event(resolved(event.condition, event.place), assignments, *event[2:]))
    count = len(model.initial)
    compiler = Compiler(column, count, len(model.reactions), events)
    for v, reaction in enumerate(model.reactions):
        rate = resolved(reaction.rate, reaction.place)
        if reaction.mass_action and (found := sorted(name for name in names(rate) if name in model.initial)):
            raise InputError(
                f"{reaction.place}: the constant after '@' cannot depend on the species {found[0]!r}. "
                "Give the whole rate law, reactants included, after '@='."
            )
        compiler.reaction(v, reaction._replace(rate=rate))
    change = _change(model.reactions, column, count)
    reactions = [reaction.name for reaction in model.reactions]
    structure = _structure(compiler, change, reactions, model.control_species)
    return structure._replace(moments=list(moments), outputs=outputs)


def from_matrices(
    reactants: Any, products: Any, species: Sequence[str] | None, control_species: Iterable[str]
) -> Structure:
    reactants, products = _matrix(reactants, "reactants"), _matrix(products, "products")
    reactions, count = reactants.shape
    if products.shape != reactants.shape:
        raise InputError(f"reactants has shape {reactants.shape}, but products has {products.shape}.")
    labels = [f"x{m}" for m in range(count)] if species is None else list(species)
    column = {name: row for row, name in enumerate(labels)}
    if not len(labels) == len(column) == count:
        raise InputError(f"species needs {count} different names, one for each column of the matrices.")
    compiler = Compiler(column, count, reactions, [])
    compiler.mass_action(reactants)
    structure = _structure(
        compiler, products - reactants, [f"r{v}" for v in range(reactions)], control_species
    )
    return structure._replace(coefficients=[("rates", slice(None))], from_arrays=True)


def _structure(
    compiler: Compiler, change: sparse.csr_array, reactions: list[str], control_species: Iterable[str]
) -> Structure:
    change.eliminate_zeros()
    network, columns, controls = compiler.finish(change), tuple(compiler.state), frozenset(control_species)
    if unknown := sorted(name for name in controls if name not in compiler.state):
        raise InputError(f"The control species {unknown[0]!r} is not a species of the model.")
    return Structure(
        network,
        species=columns[: compiler.species],
        reactions=tuple(reactions),
        columns=columns,
        column=compiler.state,
        width=compiler.width,
        control_species=controls,
        scale=compiler.scale,
        coefficients=[(tree, np.array(members)) for tree, members in compiler.coefficients.items()],
        constants=list(compiler.constants),
        moments=[],
        outputs={},
        held_at_start=[not event.at_start for event in compiler.events],
        from_arrays=False,
    )


def _matrix(values: Any, name: str) -> sparse.csr_array:
    try:
        matrix = sparse.csr_array(
            values if sparse.issparse(values) else np.asarray(values), dtype=float, copy=True
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a matrix of numbers: {error}") from None
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(f"{name} needs a row for each reaction and a column for each species.")
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not (np.isfinite(matrix.data) & (matrix.data > 0) & (matrix.data == np.floor(matrix.data))).all():
        raise InputError(f"{name} must hold whole numbers that are not negative.")
    return matrix


def _change(reactions: list[Reaction], column: dict[str, int], species: int) -> sparse.csr_array:
    entries = [
        (sign * count, v, column[name])
        for v, reaction in enumerate(reactions)
        for sign, side in ((-1, reaction.reactants), (1, reaction.products))
        for name, count in side.items()
    ]
    amount, *place = np.array(entries, np.int64).reshape(-1, 3).T
    return sparse.csr_array((amount, tuple(place)), (len(reactions), species))


def _moments(tree: Tree, column: dict[str, int]) -> Iterable[Tree]:
    """What `tree` compares the time with. Exact simulation needs rates that are constant between those."""
    if tree == "time":
        raise InputError(
            "'time' may only be compared (<, <=, >, >=) with a constant. To vary a rate smoothly, give it a "
            "schedule with short steps."
        )
    if isinstance(tree, tuple):
        others = [operand for operand in tree[1:] if operand != "time"]
        compared = tree[0] in ("<", "<=") and len(others) == 1
        if compared and not any(name == "time" or name in column for name in names(others[0])):
            yield others[0]
        else:
            for operand in tree[1:]:
                yield from _moments(operand, column)
