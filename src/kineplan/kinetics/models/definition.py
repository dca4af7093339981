"""A model as it was written, before it is compiled: what the text and SBML readers both produce."""

from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from kineplan.errors import InputError
from kineplan.kinetics.models.expressions import Tree, names, substitute


class Reaction(NamedTuple):
    name: str
    reactants: dict[str, int]
    products: dict[str, int]
    rate: Tree
    mass_action: bool  # If so, `rate` is the constant. If not, it is the whole law.
    place: str  # Where it was written, for messages.


class Event(NamedTuple):
    """Assignments that are made whenever `condition` turns true."""

    condition: Tree
    assignments: dict[str, Tree]
    place: str
    at_start: bool = True  # Whether a condition that holds at time 0 counts as turning true.


class PoissonStart(NamedTuple):
    """An initial count that each run draws anew."""

    mean: float


@dataclass
class Definition:
    initial: dict[str, Any] = field(default_factory=dict)  # Of every species, in order.
    parameters: dict[str, Any] = field(default_factory=dict)
    reactions: list[Reaction] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    outputs: dict[str, Tree] = field(default_factory=dict)
    control_species: set[str] = field(default_factory=set)
    # Initial assignments: the species and parameters whose first value follows from those of others.
    formulas: dict[str, Tree] = field(default_factory=dict)
    levels: set[str] = field(default_factory=set)  # Species that no reaction changes, and need not be whole.
    per_run: list[str] = field(default_factory=list)  # Parameters of which each run has its own value.
    scale: float | None = None  # The molecules in an SBML file's unit of substance.


def in_order(formulas: dict[str, Tree]) -> dict[str, Tree]:
    """`formulas`, each after those that it names."""
    order = TopologicalSorter(
        {name: sorted(read for read in names(tree) if read in formulas) for name, tree in formulas.items()}
    )
    try:
        return {name: formulas[name] for name in order.static_order()}
    except CycleError as error:
        raise InputError(f"These are defined in a circle: {' -> '.join(error.args[1][:20])}.") from None


def written_out(formulas: dict[str, Tree]) -> dict[str, Tree]:
    """`formulas`, none of which names another any more."""
    done: dict[str, Tree] = {}
    for name, tree in in_order(formulas).items():
        done[name] = substitute(tree, done)
    return {name: done[name] for name in formulas}
