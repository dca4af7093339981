"""From an SBML model to a `Definition` in counts."""

import logging
import math
from typing import Any

from kineplan.errors import InputError, errors_at
from kineplan.kinetics.models.definition import Definition, Event, Reaction, in_order, written_out
from kineplan.kinetics.models.expressions import Tree, evaluate, names, substitute
from kineplan.kinetics.models.sbml.directions import Directions
from kineplan.kinetics.models.sbml.document import checked_document
from kineplan.kinetics.models.sbml.mathml import Formulas
from kineplan.kinetics.models.sbml.units import find_scale


def parse_sbml(text: str, source: str, scale: float | None = None) -> Definition:
    """Read a document. `scale` is the number of molecules in its unit of substance."""
    if scale is not None and not 0 < scale < math.inf:
        raise InputError(f"scale must be positive, not {scale}.")
    with errors_at(source):
        document = checked_document(text)
        if document.getModel().getNumConstraints():
            logging.getLogger("kineplan").warning("%s has constraints, which are not checked.", source)
        return _Reader(document.getModel(), source, scale).definition()


class _Reader:
    def __init__(self, model: Any, source: str, scale: float | None) -> None:
        self.model = model
        self.source = source
        self.formulas = Formulas(model)
        self.species = {item.getId(): item for item in model.getListOfSpecies()}
        self.laws = {reaction.getId(): reaction for reaction in model.getListOfReactions()}
        self.locals: dict[str, float] = {}  # The parameters of kinetic laws, under their new names.
        self.rules = {}
        for rule in model.getListOfRules():
            with errors_at(f"the rule for {rule.getVariable()}"):
                self.rules[rule.getVariable()] = self.formulas.tree(rule.getMath())
        self.assigned = {
            item.getVariable()
            for event in model.getListOfEvents()
            for item in event.getListOfEventAssignments()
        }
        self.first = self._first_values()
        self.rates = {name: self._rate(reaction) for name, reaction in self.laws.items()}
        self.start = self._evaluate_start()
        self.sides = {name: self._sides(reaction) for name, reaction in self.laws.items()}
        self.counted = {name for sides in self.sides.values() for side in sides for name in side}
        self.scale = float(scale or self._scale())
        # In a formula, a species stands for its amount or its concentration, and a reaction for its rate.
        self.meanings = {
            name: ("/", name, unit) for name in self.species if (unit := self._unit(name)) != 1.0
        }
        self.meanings |= {name: substitute(tree, self.meanings) for name, tree in self.rates.items()}

    def _volume(self, name: str) -> Tree:
        """What the symbol of a species must be multiplied by to give its amount."""
        species = self.species[name]
        compartment = self.model.getCompartment(species.getCompartment())
        if compartment is None:
            raise InputError(f"species {name} is in no compartment of the model.")
        is_amount = species.getHasOnlySubstanceUnits() or compartment.getSpatialDimensionsAsDouble() == 0
        return 1.0 if is_amount else compartment.getId()

    def _unit(self, name: str) -> Tree:
        """The same, to give its count."""
        volume = self._volume(name)
        if self.scale == 1:
            return volume
        return self.scale if volume == 1.0 else ("*", self.scale, volume)

    def _counted(self, name: str, tree: Tree) -> Tree:
        """A formula for the value of symbol `name`, as one in counts that gives a count."""
        tree = substitute(tree, self.meanings)
        return ("*", tree, self._unit(name)) if name in self.species and name in self.meanings else tree

    def _first_values(self) -> dict[str, Tree]:
        """What each symbol stands for at time 0, in the file's units."""
        first: dict[str, Tree] = {}
        for item in self.model.getListOfCompartments():
            first[item.getId()] = item.getSize() if item.isSetSize() else 1.0
        for item in self.model.getListOfParameters():
            first[item.getId()] = item.getValue()
        for name, item in self.species.items():
            volume = self._volume(name)
            if item.isSetInitialConcentration():
                value = item.getInitialConcentration()
                first[name] = ("*", value, item.getCompartment()) if volume == 1.0 else value
            else:
                first[name] = (
                    "/",
                    item.getInitialAmount() if item.isSetInitialAmount() else math.nan,
                    volume,
                )
        for item in self.model.getListOfInitialAssignments():
            with errors_at(f"the initial assignment to {item.getSymbol()}"):
                if item.getSymbol() not in first:
                    raise InputError("only a species, a parameter or a compartment can have one.")
                first[item.getSymbol()] = self.formulas.tree(item.getMath())
        if stray := self.rules.keys() - first.keys():
            raise InputError(f"not supported: the rule for {min(stray)}, which sets a stoichiometry.")
        return first

    def _rate(self, reaction: Any) -> Tree:
        """A kinetic law in the file's units. Its own parameters get names that start with the reaction's."""
        with errors_at(f"reaction {reaction.getId()}"):
            law = reaction.getKineticLaw()
            if law is None or not law.isSetMath():
                raise InputError("it has no kinetic law.")
            renamed = {}
            for parameter in map(law.getParameter, range(law.getNumParameters())):
                label = f"{reaction.getId()}_{parameter.getId()}"
                while label in self.first or label in self.locals or label in self.laws:
                    label += "_"
                renamed[parameter.getId()] = label
                self.locals[label] = parameter.getValue()
            return substitute(self.formulas.tree(law.getMath()), renamed)

    def _evaluate_start(self) -> dict[str, float]:
        start: dict[str, float] = {}
        for name, tree in in_order(
            self.first | self.locals | self.rules | self.rates | {"time": 0.0}
        ).items():
            if unknown := names(tree) - start.keys():
                raise InputError(f"{name} depends on {min(unknown)}, which is no species or parameter.")
            start[name] = float(evaluate(tree, start))
        return start

    def _scale(self) -> float:
        amounts = {name: self._amount(name) for name in self.species if name not in self.rules}
        volumes = [float(evaluate(self._volume(name), self.start)) for name in self.counted]
        return find_scale(self.model, self.source, amounts, self.counted, max(volumes, default=1.0) or 1.0)

    def _amount(self, name: str) -> float:
        amount = self.start[name] * float(evaluate(self._volume(name), self.start))
        if not math.isfinite(amount):
            raise InputError(f"species {name} has no initial amount.")
        return amount

    def definition(self) -> Definition:
        result = Definition(scale=self.scale)
        self._add_values(result)
        result.outputs = {name: self._counted(name, tree) for name, tree in self.rules.items()}
        written = written_out(self.rules | self.rates)
        constants = {name: value for name, value in self.start.items() if name in result.parameters}
        constants = {name: value for name, value in constants.items() if name not in self.assigned}
        directions = Directions(constants, self.species)
        for name in self.laws:
            with errors_at(f"reaction {name}"):
                result.reactions += self._reactions(name, written[name], directions)
        if not result.reactions:
            raise InputError("the model has no reaction.")
        for event in self.model.getListOfEvents():
            with errors_at(f"event {event.getId()}"):
                result.events.append(self._event(event))
        self._refuse_order_dependence(result)
        return result

    def _add_values(self, result: Definition) -> None:
        """Add the species and the parameters. A count is an initial assignment: it follows the volume."""
        at_start = written_out(self.rules | self.rates | {"time": 0.0})
        for name, tree in (self.first | self.locals).items():
            if name in self.rules:
                continue
            if name in self.species:
                self._amount(name)
                result.initial[name] = 0.0
                result.formulas[name] = self._counted(name, substitute(tree, at_start))
            elif not math.isnan(self.start[name]):
                result.parameters[name] = self.start[name]
                if names(tree):
                    result.formulas[name] = self._counted(name, substitute(tree, at_start))
        result.levels = result.initial.keys() - self.counted

    def _reactions(self, name: str, written: Tree, directions: Directions) -> list[Reaction]:
        reaction = self.laws[name]
        left, right = self.sides[name]
        listed = reaction.getListOfReactants(), reaction.getListOfProducts()
        reactants, products = ([item.getSpecies() for item in side] for side in listed)
        forward, backward = directions.split(written, reactants, products, reaction.getReversible())
        place = f"{self.source}: reaction {name}"
        if backward is None:
            return [Reaction(name, left, right, self._in_events(self.rates[name]), False, place)]
        return [
            Reaction(name, left, right, self._in_events(forward), False, place),
            Reaction(f"{name} reversed", right, left, self._in_events(backward), False, place),
        ]

    def _in_events(self, rate: Tree) -> Tree:
        rate = substitute(rate, self.meanings)
        return rate if self.scale == 1 else ("*", self.scale, rate)

    def _sides(self, reaction: Any) -> tuple[dict[str, int], dict[str, int]]:
        with errors_at(f"reaction {reaction.getId()}"):
            return self._side(reaction.getListOfReactants()), self._side(reaction.getListOfProducts())

    def _side(self, references: Any) -> dict[str, int]:
        side: dict[str, int] = {}
        for reference in references:
            name = reference.getSpecies()
            if name not in self.species:
                raise InputError(f"{name} is not a species.")
            if self.species[name].getBoundaryCondition() or self.species[name].getConstant():
                continue
            if name in self.rules:
                raise InputError(f"it changes {name}, which a rule sets.")
            count = reference.getStoichiometry()
            if reference.isSetStoichiometryMath():
                tree = self.formulas.tree(reference.getStoichiometryMath().getMath())
                count = math.nan if names(tree) else float(evaluate(tree, {}))
            if not (0 <= count <= 1e9 and count == int(count)):
                raise InputError(f"the stoichiometry of {name} is not a fixed whole number.")
            side[name] = side.get(name, 0) + int(count)
        return side

    def _event(self, event: Any) -> Event:
        trigger = event.getTrigger()
        condition = substitute(self.formulas.tree(trigger and trigger.getMath()), self.meanings)
        assignments = {}
        for item in event.getListOfEventAssignments():
            name = item.getVariable()
            if self.model.getCompartment(name):
                raise InputError(f"not supported: a change of the compartment {name}.")
            assignments[name] = self._counted(name, self.formulas.tree(item.getMath()))
        return Event(
            condition, assignments, f"{self.source}: event {event.getId()}", not trigger.getInitialValue()
        )

    def _refuse_order_dependence(self, model: Definition) -> None:
        """Events that trigger together all fire, with the values from before. SBML can say otherwise."""
        outputs = written_out(model.outputs)
        for item, event in zip(self.model.getListOfEvents(), model.events, strict=True):
            sensitive: dict[str, list[Tree]] = {}
            if not item.getTrigger().getPersistent():
                sensitive['persistent="false"'] = [event.condition]
            if not item.getUseValuesFromTriggerTime():
                sensitive['useValuesFromTriggerTime="false"'] = list(event.assignments.values())
            if item.isSetPriority():
                sensitive["the priority"] = list(event.assignments)
            for attribute, trees in sensitive.items():
                read = names(substitute(("+", *trees), outputs))
                if read and any(
                    read & other.assignments.keys() for other in model.events if other is not event
                ):
                    raise InputError(
                        f"not supported: {attribute} on event {item.getId()}, as others affect it."
                    )
