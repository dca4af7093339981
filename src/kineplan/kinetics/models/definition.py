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


def written_out(formulas: dict[str, Tree]) -> dict[str, Tree]:
    """`formulas`, none of which names another any more."""
    order = TopologicalSorter(
        {name: sorted(names(tree) & formulas.keys()) for name, tree in formulas.items()}
    )
    done: dict[str, Tree] = {}
    try:
        for name in order.static_order():
            done[name] = substitute(formulas[name], done)
    except CycleError as error:
        raise InputError(f"These are defined in a circle: {' -> '.join(error.args[1][:20])}.") from None
    return {name: done[name] for name in formulas}
