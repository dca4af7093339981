"""The *scale* of an SBML model: how many molecules make one of its units of substance.

Declared units give it wherever they describe something that can be counted. Most published models were
solved as differential equations, however, for which the volume does not matter, and so they put their
nanomoles in a whole litre, or declare nothing. Such a file does not say how large the system is. It gets the
smallest scale that keeps its initial amounts, and the user is told.
"""

import logging
import math
from typing import Any

import libsbml
import numpy as np

AVOGADRO = 6.02214076e23
MOST_DECLARED = 1e9  # A declared scale that gives larger counts comes from a volume that stands for "any".
LEAST_LARGEST = 100  # A chosen scale makes the largest count at least this, and at most the next.
MOST_LARGEST = 1e6
ROUNDING = 0.01  # Between those, it keeps each amount to within this share.
_IN_MOLECULES = {"mole": AVOGADRO, "avogadro": AVOGADRO, "item": 1.0}


def find_scale(model: Any, source: str, amounts: dict[str, float], counted: set[str], volume: float) -> float:
    """`amounts` are the species' initial ones, of which reactions change those `counted`, within `volume`."""
    declared = {_molecules(model, model.getSpecies(name)) for name in counted or amounts}
    given = np.array([amounts[name] for name in counted if amounts[name] > 0])
    largest = given.max() if len(given) else volume
    unit = declared.pop() if len(declared) == 1 else None
    if unit is None:
        whole = all(abs(amount - round(amount)) <= 1e-9 * amount for amount in amounts.values())
        if whole and largest >= 1e-3:
            return 1.0
        if model.getLevel() == 2 and 10 <= largest * AVOGADRO <= MOST_DECLARED:  # That level's default unit.
            return AVOGADRO
    elif unit == 1 or largest * unit <= MOST_DECLARED:
        return unit
    scale = 10.0 ** math.ceil(math.log10(LEAST_LARGEST / largest) - 1e-9)
    scale = max(scale, 1.0) if largest <= MOST_DECLARED else scale
    while (
        10 * scale * largest <= MOST_LARGEST
        and (abs(np.rint(given * scale) / (given * scale) - 1) > ROUNDING).any()
    ):
        scale *= 10
    cause = f"its units would give {largest * unit:.0e} molecules" if unit else "its amounts are not counts"
    logging.getLogger("kineplan").warning(
        "%s does not say how large the system is: %s. One unit of substance is taken as %g molecule(s), "
        "which sets the size of the noise. To choose another number, pass scale (--scale).",
        source,
        cause,
        scale,
    )
    return scale


def _molecules(model: Any, species: Any) -> float | None:
    """The molecules in the unit that a species declares, or None if that is no number of them."""
    name = species.getSubstanceUnits() or (
        "substance" if model.getLevel() == 2 else model.getSubstanceUnits()
    )
    definition = model.getUnitDefinition(name)
    if definition is None:
        return _IN_MOLECULES.get(name)
    parts = [part for part in definition.getListOfUnits() if not part.isDimensionless()]
    if len(parts) != 1 or parts[0].getExponentAsDouble() != 1:
        return None
    kind = _IN_MOLECULES.get(libsbml.UnitKind_toString(parts[0].getKind()))
    factors = (part.getMultiplier() * 10.0 ** part.getScale() for part in definition.getListOfUnits())
    return kind and kind * math.prod(factors)
