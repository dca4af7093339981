"""Interval arithmetic: bounds on an expression, given bounds on some of its names.

The same rules work on arrays, which bounds a function of time over many spans at once, and on trees, which
gives a kernel a formula for a bound that depends on the state. The bounds always hold, and they tighten as
the intervals shrink.
"""

import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from kineplan.kinetics.models.expressions import OPERATIONS, Tree, within_limits

Operate = Callable[..., Any]  # Applies an operation of `OPERATIONS`, given by name, to operands.
# An end of an interval may give NaN where the values inside do not, as in 0·∞. These pass it over.
_ON_ARRAYS: dict[str, Callable[..., Any]] = OPERATIONS | {"min": np.fmin, "max": np.fmax}


class Interval(NamedTuple):
    low: Any
    high: Any

    @property
    def ends(self) -> tuple[Any, ...]:
        return (self.low,) if self.low is self.high else (self.low, self.high)


def array_bounds(tree: Tree, values: Mapping[str, Any]) -> Interval:
    """Bounds on `tree`, where each name stands for a number, an array, or an `Interval` of them."""
    with np.errstate(all="ignore"):
        return _bounds(tree, values.__getitem__, lambda name, *operands: _ON_ARRAYS[name](*operands))


def tree_bounds(tree: Tree, interval_of: Callable[[Tree], Interval | None]) -> Interval:
    """Formulas that bound `tree`. `interval_of` gives those of the parts that are uncertain, else None."""

    def marked(node: Tree) -> Tree:
        if known := interval_of(node):
            return known
        return (node[0], *map(marked, node[1:])) if isinstance(node, tuple) else node

    low, high = _bounds(marked(tree), lambda name: name, lambda *node: node)
    return Interval(within_limits(low), within_limits(high))


def _bounds(tree: Tree, meaning: Callable[[str], Any], operate: Operate) -> Interval:
    if isinstance(tree, str):
        tree = meaning(tree)
        return tree if isinstance(tree, Interval) else Interval(tree, tree)
    if isinstance(tree, Interval):
        return tree
    if not isinstance(tree, tuple):
        return Interval(tree, tree)
    operands = [_bounds(operand, meaning, operate) for operand in tree[1:]]
    if tree[0] in ("+", "*", "min", "max"):
        return reduce(lambda a, b: _apply(operate, tree[0], a, b), operands)
    return _apply(operate, tree[0], *operands)


def _apply(operate: Operate, name: str, *operands: Interval) -> Interval:
    if all(len(operand.ends) == 1 for operand in operands):
        value = operate(name, *(operand.low for operand in operands))
        return Interval(value, value)
    a, b = operands[0], operands[-1]
    match name:
        case "+" | "min" | "max" | "floor" | "exp":
            return Interval(*(operate(name, *ends) for ends in zip(*operands, strict=True)))
        case "sqrt" | "log":
            return Interval(operate(name, operate("max", a.low, 0.0)), operate(name, a.high))
        case "-":
            return Interval(operate("-", a.low, b.high), operate("-", a.high, b.low))
        case "<" | "<=":
            return Interval(operate(name, a.high, b.low), operate(name, a.low, b.high))
        case "==":
            surely = operate("*", operate("<=", a.high, b.low), operate("<=", b.high, a.low))
            return Interval(surely, _overlap(operate, a, b))
        case "*":
            return _hull(operate, [operate("*", x, y) for x in a.ends for y in b.ends])
        case "/":
            corners = _hull(operate, [operate("/", x, y) for x in a.ends for y in b.ends])
            crosses_zero = operate("<", operate("*", b.low, b.high), 0.0)
            return _choose(operate, crosses_zero, Interval(-math.inf, math.inf), corners)
        case "^":
            nearest_zero = operate("min", operate("max", a.low, 0.0), a.high)
            return _hull(operate, [operate("^", x, y) for x in (nearest_zero, *a.ends) for y in b.ends])
        case "sin":
            ends = _hull(operate, [operate("sin", x) for x in a.ends])
            low = operate("if", _passes(operate, a, -math.pi / 2), -1.0, ends.low)
            return Interval(low, operate("if", _passes(operate, a, math.pi / 2), 1.0, ends.high))
    return _branch(operate, *operands)


def _branch(operate: Operate, test: Interval, yes: Interval, no: Interval) -> Interval:
    if len(test.ends) == 1:
        return _choose(operate, test.low, yes, no)
    either = Interval(operate("min", yes.low, no.low), operate("max", yes.high, no.high))
    may_hold = operate("<", test.low, test.high)
    may_fail = _overlap(operate, test, Interval(0.0, 0.0))
    return _choose(operate, may_fail, _choose(operate, may_hold, either, no), yes)


def _choose(operate: Operate, test: Any, yes: Interval, no: Interval) -> Interval:
    return Interval(operate("if", test, yes.low, no.low), operate("if", test, yes.high, no.high))


def _overlap(operate: Operate, a: Interval, b: Interval) -> Any:
    return operate("*", operate("<=", a.low, b.high), operate("<=", b.low, a.high))


def _hull(operate: Operate, values: list[Any]) -> Interval:
    low = reduce(lambda a, b: operate("min", a, b), values)
    high = reduce(lambda a, b: operate("max", a, b), values)
    return Interval(low, high)


def _passes(operate: Operate, angles: Interval, angle: float) -> Any:
    """Whether `angles` holds `angle`, give or take whole turns."""
    turns = [operate("floor", operate("/", operate("-", end, angle), 2 * math.pi)) for end in angles]
    return operate("<", *turns)
