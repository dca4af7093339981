"""Splitting an SBML kinetic law, which is a net rate, into the rates of its two directions.

A law such as `V * (k1 * A - k2 * B) / (K + A)` is split at its difference. Where a part could itself turn
negative, that much goes to the other direction, so the net rate is always the law as written.
"""

from collections.abc import Collection, Mapping
from typing import Any

from kineplan.kinetics.models.expressions import Tree, evaluate, factors_of, names, product

Parts = tuple[Tree | None, Tree | None]  # What is added and what is subtracted. None is nothing.


class Directions:
    """`constants` has the value of each name that never changes. All other names count as not negative."""

    def __init__(self, constants: Mapping[str, Any], species: Collection[str]) -> None:
        self._constants = constants
        self._species = species

    def split(
        self, law: Tree, reactants: Collection[str], products: Collection[str], reversible: bool
    ) -> Parts:
        """The forward rate, and the backward rate if there is one."""
        if not self._may_be_negative(law):
            return law, None
        forward, backward = self._parts(law)
        # Files often call a net rate irreversible. It shows in that each direction reads its own side.
        made = set(products) - set(reactants)
        both_ways = forward and backward and names(backward) & made and not names(forward) & made
        both_ways = both_ways and not names(backward or 0.0) & (set(reactants) - set(products))
        if not (forward and backward and (reversible or (both_ways and reactants))):
            return _positive(law), _positive(_negated(law))
        if not self._may_be_negative(forward) and not self._may_be_negative(backward):
            return forward, backward
        return (
            ("+", _positive(forward), _positive(_negated(backward))),
            ("+", _positive(backward), _positive(_negated(forward))),
        )

    def _constant(self, tree: Tree) -> float | None:
        read = names(tree)
        return (
            float(evaluate(tree, self._constants)) if all(name in self._constants for name in read) else None
        )

    def _may_be_negative(self, tree: Tree) -> bool:
        if (value := self._constant(tree)) is not None:
            return value < 0
        if not isinstance(tree, tuple):
            return False
        match tree[0]:
            case "*" | "/":
                factors = factors_of(tree)
                if tree[:2] == ("/", 1.0):
                    return self._may_be_negative(tree[2])
                return any(self._may_be_negative(f) and not self._counts_pairs(f, factors) for f in factors)
            case "+" | "min" | "floor":
                return any(map(self._may_be_negative, tree[1:]))
            case "max":
                return all(map(self._may_be_negative, tree[1:]))
            case "if":
                return any(map(self._may_be_negative, tree[2:]))
            case "^":
                return tree[2] != 2.0 and self._may_be_negative(tree[1])
        return tree[0] in ("-", "log", "sin")

    def _counts_pairs(self, factor: Tree, factors: list[Tree]) -> bool:
        """Whether `factor` is the A − 1 of A·(A − 1), or the A − 2 of a triple."""
        if not (isinstance(factor, tuple) and factor[0] == "-" and factor[1] in self._species):
            return False
        lower = factor[1] if factor[2] == 1.0 else ("-", factor[1], 1.0)
        return factor[2] in (1.0, 2.0) and lower in factors

    def _parts(self, tree: Tree) -> Parts:
        if (value := self._constant(tree)) is not None:
            return (None, _negated(tree)) if value < 0 else (tree or None, None)
        if not isinstance(tree, tuple):
            return tree, None
        if tree[0] in ("+", "-"):
            terms = [self._term(operand) for operand in tree[1:]]
            if tree[0] == "-":
                terms[1] = terms[1][::-1]
            return _sum([added for added, _ in terms]), _sum([subtracted for _, subtracted in terms])
        if tree[0] == "if":
            yes, no = self._parts(tree[2]), self._parts(tree[3])
            added, subtracted = (("if", tree[1], a or 0.0, b or 0.0) for a, b in zip(yes, no, strict=True))
            return added, subtracted
        factors = factors_of(tree)
        if len(factors) == 1 or tree[:2] == ("/", 1.0):
            return tree, None
        signed = [self._parts(factor) for factor in factors]
        # Of several differences, the net rate is the one with species on both sides, or else the last.
        differences = [i for i, (added, subtracted) in enumerate(signed) if added and subtracted]
        net = max(reversed(differences), key=lambda i: sum(map(self._reads_species, signed[i])), default=None)
        negative = [added is None and subtracted is not None for added, subtracted in signed]
        others = [signed[i][1] if negative[i] else factor for i, factor in enumerate(factors) if i != net]
        parts: Parts = (product(others), None)
        if net is not None:
            parts = _cancelled([*others, signed[net][0]]), _cancelled([*others, signed[net][1]])
        return parts[::-1] if sum(negative) % 2 else parts

    def _term(self, tree: Tree) -> Parts:
        """A term of a sum. A difference inside it, as in k·(total − A)·B, is no direction of its own."""
        added, subtracted = self._parts(tree)
        is_product = isinstance(tree, tuple) and tree[0] in ("*", "/")
        if is_product and added and subtracted and sum(map(self._reads_species, factors_of(tree))) > 1:
            return tree, None
        if is_product and added and subtracted and not self._reads_species(added):
            return tree, None
        return added, subtracted

    def _reads_species(self, tree: Tree) -> bool:
        return any(name in self._species for name in names(tree))


def _negated(tree: Tree) -> Tree:
    return ("-", 0.0, tree)


def _positive(tree: Tree) -> Tree:
    return ("max", tree, 0.0)


def _sum(terms: list[Tree | None]) -> Tree | None:
    present = [term for term in terms if term is not None]
    return ("+", *present) if len(present) > 1 else next(iter(present), None)


def _cancelled(factors: list[Tree]) -> Tree:
    """A product without its pairs x and 1/x. In S·(1 − P/(S·K)), they would give 0/0 once S runs out."""
    kept = factors_of(product(factors))
    for factor in list(kept):
        if isinstance(factor, str) and factor in kept and ("/", 1.0, factor) in kept:
            kept.remove(factor)
            kept.remove(("/", 1.0, factor))
    return product(kept)
