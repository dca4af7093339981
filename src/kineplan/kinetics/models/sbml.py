"""SBML levels 2 and 3, read with libSBML. What has no exact stochastic meaning is refused by name."""

import math
from typing import Any

import libsbml
from lxml import etree

from kineplan.errors import InputError, errors_at
from kineplan.kinetics.models.definition import Definition, Event, Reaction, written_out
from kineplan.kinetics.models.expressions import Tree, evaluate, names, substitute
from kineplan.kinetics.models.mathml import Formulas

_SCALE = "Say how many molecules make one unit of substance with `scale` (--scale)."


def parse_sbml(text: str, source: str, scale: float | None = None) -> Definition:
    """Read a document. `scale` is the number of molecules in its unit of substance."""
    if scale is not None and not 0 < scale < math.inf:
        raise InputError(f"scale must be positive, not {scale}.")
    with errors_at(source):
        document = _document(text)
        _refuse_unsupported(document)
        return _Reader(document.getModel(), source, scale).definition()


def _document(text: str) -> Any:
    if "<!DOCTYPE" in text:
        raise InputError(
            "it has a DOCTYPE, which SBML does not use and which could expand entities. Remove it."
        )
    try:  # lxml limits the nesting to 256, which libSBML does not.
        parser = etree.XMLParser(resolve_entities=False, no_network=True, encoding="utf-8")
        root = etree.fromstring(text.lstrip().encode(), parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"the XML is cut short, damaged or nested too deep: {error.msg}.") from None
    document = libsbml.readSBMLFromString(etree.tostring(root, encoding="unicode"))
    for issue in map(document.getError, range(document.getNumErrors())):
        if issue.getSeverity() >= libsbml.LIBSBML_SEV_ERROR:
            raise InputError(
                f"not valid SBML, near line {issue.getLine()}: {' '.join(issue.getMessage().split())}"
            )
    if document.getModel() is None or document.getLevel() < 2:
        raise InputError("it holds no model of SBML level 2 or 3.")
    return document


def _refuse_unsupported(document: Any) -> None:
    model = document.getModel()
    packages = [document.getPlugin(i).getPackageName() for i in range(document.getNumPlugins())]
    found = [
        f"the package {name}" for name in packages if name in ("comp", "qual", "fbc", "multi", "spatial")
    ]
    found += [f"the rate rule for {r.getVariable()}" for r in model.getListOfRules() if r.isRate()]
    found += ["an algebraic rule" for rule in model.getListOfRules() if rule.isAlgebraic()]
    found += ["a constraint"] * model.getNumConstraints()
    for item in (model, *model.getListOfSpecies()):
        found += [f"the conversion factor of {item.getId()}"] * item.isSetConversionFactor()
    for reaction in model.getListOfReactions():
        found += [f"the fast reaction {reaction.getId()}"] * reaction.getFast()
    for event in model.getListOfEvents():
        found += [f"the delay of event {event.getId()}"] * event.isSetDelay()
        found += [f"the priority of event {event.getId()}"] * event.isSetPriority()
    if found:
        raise InputError(f"not supported: {'; '.join(list(dict.fromkeys(found))[:10])}.")


class _Reader:
    def __init__(self, model: Any, source: str, scale: float | None) -> None:
        self.model, self.source, self.scale = model, source, scale
        self.formulas = Formulas(model)
        self.species = {item.getId(): item for item in model.getListOfSpecies()}
        self.rules = {}
        for rule in model.getListOfRules():
            with errors_at(f"the rule for {rule.getVariable()}"):
                self.rules[rule.getVariable()] = self.formulas.tree(rule.getMath())
        self.values: dict[str, Tree] = {}  # What each symbol stands for at time 0, in the file's units.
        for item in model.getListOfCompartments():
            self.values[item.getId()] = item.getSize() if item.isSetSize() else 1.0
        self.values |= {item.getId(): item.getValue() for item in model.getListOfParameters()}
        self.constants = [name for name in self.values if name not in self.rules]
        # In a formula, a species stands for its amount or its concentration: its count over this unit.
        self.units = {name: self._unit(item) for name, item in self.species.items()}
        self.meanings = {name: ("/", name, unit) for name, unit in self.units.items() if unit != 1.0}

    def _unit(self, species: Any) -> Tree:
        compartment = self.model.getCompartment(species.getCompartment())
        if compartment is None:
            raise InputError(f"species {species.getId()} is in no compartment of the model.")
        if species.getHasOnlySubstanceUnits() or compartment.getSpatialDimensionsAsDouble() == 0:
            return self.scale or 1.0
        return ("*", self.scale, compartment.getId()) if self.scale else compartment.getId()

    def _counted(self, name: str, tree: Tree) -> Tree:
        """A formula for the value of symbol `name`, as one in counts that gives a count."""
        tree = substitute(tree, self.meanings)
        return ("*", tree, self.units[name]) if name in self.meanings else tree

    def definition(self) -> Definition:
        start = self._start()
        result = Definition(
            initial={name: self._count(name, start) for name in self.species if name not in self.rules},
            parameters={name: start[name] for name in self.constants if not math.isnan(start[name])},
            outputs={name: self._counted(name, tree) for name, tree in self.rules.items()},
        )
        for reaction in self.model.getListOfReactions():
            with errors_at(f"reaction {reaction.getId()}"):
                result.reactions.append(self._reaction(reaction, result.parameters))
        if not result.reactions:
            raise InputError("the model has no reaction.")
        for event in self.model.getListOfEvents():
            with errors_at(f"event {event.getId()}"):
                result.events.append(self._event(event))
        self._refuse_order_dependence(result)
        return result

    def _start(self) -> dict[str, float]:
        formulas = self.values | {"time": 0.0}
        for name, item in self.species.items():
            concentration = item.isSetInitialConcentration()
            amount = ("*", item.getInitialConcentration(), item.getCompartment())
            count = ("*", amount if concentration else item.getInitialAmount(), self.scale or 1.0)
            set_at_all = concentration or item.isSetInitialAmount()
            formulas[name] = ("/", count, self.units[name]) if set_at_all else math.nan
        for item in self.model.getListOfInitialAssignments():
            with errors_at(f"the initial assignment to {item.getSymbol()}"):
                if item.getSymbol() not in formulas:
                    raise InputError("only a species, a parameter or a compartment can have one.")
                formulas[item.getSymbol()] = self.formulas.tree(item.getMath())
        if stray := self.rules.keys() - formulas.keys():
            raise InputError(f"not supported: the rule for {min(stray)}, which sets a stoichiometry.")
        start = {}
        for name, tree in written_out(formulas | self.rules).items():
            if unknown := names(tree):
                raise InputError(f"{name} depends on {min(unknown)}, which is no species or parameter.")
            start[name] = float(evaluate(tree, {}))
        return start

    def _count(self, name: str, start: dict[str, float]) -> float:
        count = start[name] * float(evaluate(self.units[name], start))
        if not math.isfinite(count):
            raise InputError(f"species {name} has no initial amount.")
        if self.scale is None:
            default = "substance" if self.model.getLevel() == 2 else self.model.getSubstanceUnits()
            unit = self.species[name].getSubstanceUnits() or default
            definition = self.model.getUnitDefinition(unit)
            parts = definition.getListOfUnits() if definition else []
            items = all(
                (p.isItem() or p.isDimensionless()) and p.getMultiplier() == 1 and not p.getScale()
                for p in parts
            )
            if not (items if definition else unit in ("", "substance", "item", "dimensionless")):
                label = definition.getName() or unit if definition else unit
                raise InputError(f"species {name} is measured in {label}, which is not a count. {_SCALE}")
            if abs(count - round(count)) > 1e-9 * count:
                raise InputError(f"species {name} starts at {count:g}, which is not a count. {_SCALE}")
        return float(round(count))

    def _reaction(self, reaction: Any, parameters: dict[str, Any]) -> Reaction:
        law, name = reaction.getKineticLaw(), reaction.getId()
        if law is None or not law.isSetMath():
            raise InputError("it has no kinetic law.")
        local = {f"{name}_{p.getId()}": p for p in map(law.getParameter, range(law.getNumParameters()))}
        meanings = dict(self.meanings)
        for label, parameter in local.items():
            while label in parameters or label in self.species or label in self.rules:
                label += "_"
            meanings[parameter.getId()], parameters[label] = label, parameter.getValue()
        rate = substitute(self.formulas.tree(law.getMath()), meanings)
        sides = self._side(reaction.getListOfReactants()), self._side(reaction.getListOfProducts())
        if reaction.getReversible() and self._is_net_rate(substitute(rate, self.rules)):
            raise InputError(
                "it is reversible, with a net rate. Split it into a forward and a backward reaction."
            )
        rate = ("*", self.scale, rate) if self.scale else rate
        return Reaction(name, *sides, rate, False, f"{self.source}: reaction {name}")

    def _is_net_rate(self, tree: Tree) -> bool:
        """Whether a factor is a difference whose second term depends on a species."""
        if not isinstance(tree, tuple):
            return False
        if tree[0] == "-":
            return any(name in self.species for name in names(tree[2]))
        return tree[0] in ("*", "+", "/") and any(
            map(self._is_net_rate, tree[1 : 2 if tree[0] == "/" else None])
        )

    def _side(self, references: Any) -> dict[str, int]:
        side: dict[str, int] = {}
        for reference in references:
            name, count = reference.getSpecies(), reference.getStoichiometry()
            if reference.isSetStoichiometryMath() or not (0 <= count <= 1e9 and count == int(count)):
                raise InputError(f"the stoichiometry of {name} is not a fixed whole number.")
            if name not in self.species:
                raise InputError(f"{name} is not a species.")
            if not (self.species[name].getBoundaryCondition() or self.species[name].getConstant()):
                if name in self.rules:
                    raise InputError(f"it changes {name}, which a rule sets.")
                side[name] = side.get(name, 0) + int(count)
        return side

    def _event(self, event: Any) -> Event:
        trigger = event.getTrigger()
        condition = substitute(self.formulas.tree(trigger and trigger.getMath()), self.meanings)
        assignments = {}
        for item in event.getListOfEventAssignments():
            if self.model.getCompartment(item.getVariable()):
                raise InputError(f"not supported: a change of the compartment {item.getVariable()}.")
            assignments[item.getVariable()] = self._counted(
                item.getVariable(), self.formulas.tree(item.getMath())
            )
        return Event(
            condition, assignments, f"{self.source}: event {event.getId()}", not trigger.getInitialValue()
        )

    def _refuse_order_dependence(self, model: Definition) -> None:
        """Events that trigger together all fire, with the values from before. SBML can say otherwise."""
        outputs = written_out(model.outputs)
        for item, event in zip(self.model.getListOfEvents(), model.events, strict=True):
            sensitive = {
                'persistent="false"': [] if item.getTrigger().getPersistent() else [event.condition],
                'useValuesFromTriggerTime="false"': []
                if item.getUseValuesFromTriggerTime()
                else list(event.assignments.values()),
            }
            for attribute, trees in sensitive.items():
                read = names(substitute(("+", *trees), outputs))
                if read and any(
                    read & other.assignments.keys() for other in model.events if other is not event
                ):
                    raise InputError(
                        f"not supported: {attribute} on event {item.getId()}, as others affect it."
                    )
