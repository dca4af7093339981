"""Parsing an SBML document safely, and refusing the constructs that cannot be simulated."""

from typing import Any

import libsbml
from lxml import etree

from kineplan.errors import InputError


def checked_document(text: str) -> Any:
    """libSBML's document, which owns all parts of the model and must outlive them."""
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
    _refuse_unsupported(document)
    return document


def _refuse_unsupported(document: Any) -> None:
    model = document.getModel()
    packages = [document.getPlugin(i).getPackageName() for i in range(document.getNumPlugins())]
    found = [
        f"the package {name}" for name in packages if name in ("comp", "qual", "fbc", "multi", "spatial")
    ]
    found += [f"the rate rule for {r.getVariable()}" for r in model.getListOfRules() if r.isRate()]
    found += ["an algebraic rule" for rule in model.getListOfRules() if rule.isAlgebraic()]
    for item in (model, *model.getListOfSpecies()):
        found += [f"the conversion factor of {item.getId()}"] * item.isSetConversionFactor()
    for reaction in model.getListOfReactions():
        found += [f"the fast reaction {reaction.getId()}"] * reaction.getFast()
    for event in model.getListOfEvents():
        delay = event.getDelay().getMath() if event.isSetDelay() else None
        if delay is not None and not (delay.isNumber() and delay.getValue() == 0):
            found.append(f"the delay of event {event.getId()}")
    if found:
        raise InputError(f"not supported: {'; '.join(list(dict.fromkeys(found))[:10])}.")
