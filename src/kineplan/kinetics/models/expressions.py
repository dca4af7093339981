"""Arithmetic as users write it, parsed into trees. Nothing here runs a user's text as code.

A tree is a number, a name, or a tuple of an operation and its operands. `+` and `*` take any number of
operands. Comparisons give 0 or 1, and any value but 0 is true.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from kineplan.errors import InputError

Tree = Any
MAX_DEPTH = 100
MAX_TERMS = 100_000
NAME = r"[^\W\d]\w*"

# The operations of a tree, which the kernels know by their position here.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "*": np.multiply,
    "-": np.subtract,
    "/": np.divide,
    "min": np.minimum,
    "max": np.maximum,
    "<": lambda a, b: np.less(a, b) * 1.0,
    "<=": lambda a, b: np.less_equal(a, b) * 1.0,
    "==": lambda a, b: np.equal(a, b) * 1.0,
    "if": lambda test, yes, no: np.where(np.not_equal(test, 0), yes, no),
    "^": np.power,
    "floor": np.floor,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
}
# What is written in terms of those.
_DERIVED: dict[str, Callable[..., Tree]] = {
    ">": lambda a, b: ("<", b, a),
    ">=": lambda a, b: ("<=", b, a),
    "!=": lambda a, b: ("==", ("==", a, b), 0.0),
    "not": lambda a: ("==", a, 0.0),
    "and": lambda a, b: ("if", a, apply("!=", b, 0.0), 0.0),
    "or": lambda a, b: ("if", a, 1.0, apply("!=", b, 0.0)),
    "abs": lambda a: ("max", a, ("-", 0.0, a)),
    "ceil": lambda a: ("-", 0.0, ("floor", ("-", 0.0, a))),
    "pow": lambda a, b: ("^", a, b),
    "ln": lambda a: ("log", a),
    "log10": lambda a: ("/", ("log", a), math.log(10)),
    "cos": lambda a: ("sin", ("+", a, math.pi / 2)),
    "tan": lambda a: ("/", ("sin", a), apply("cos", a)),
    "tanh": lambda a: ("-", 1.0, ("/", 2.0, ("+", 1.0, ("exp", ("*", 2.0, a))))),
}
_UNARY = "abs", "ceil", "floor", "sqrt", "exp", "log", "ln", "log10", "sin", "cos", "tan", "tanh"
FUNCTIONS = dict.fromkeys(_UNARY, 1) | {"pow": 2, "min": 2, "max": 2, "if": 3}
_BINDING = {"or": 1, "and": 2, "+": 5, "-": 5, "*": 6, "/": 6, "^": 8}
_BINDING |= dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), 4)
_TOKEN = re.compile(rf"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|{NAME}|[<>=!]=|\S")
_SPELLINGS = str.maketrans({"−": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">="})


def apply(operation: str, *operands: Tree) -> Tree:
    """The tree of an operation or a function on `operands`."""
    return _DERIVED[operation](*operands) if operation in _DERIVED else (operation, *operands)


def parse(text: str) -> Tree:
    """The tree of an expression such as `k * A^2 / (K + A)`."""
    tokens = ["", *reversed(_TOKEN.findall(text.translate(_SPELLINGS).replace("**", "^")))]
    try:
        if len(tokens) > MAX_TERMS:
            raise InputError(f"it has more than {MAX_TERMS:,} terms")
        tree = _expression(tokens, 0, 0)
        _expect(tokens, "")
        return within_limits(tree)
    except InputError as error:
        raise InputError(f"Cannot read {text.strip()[:80]!r}: {error}.") from None


def _expect(tokens: list[str], wanted: str) -> None:
    if (token := tokens.pop()) != wanted:
        raise InputError(f"{token!r} is out of place" if token else f"{wanted!r} is missing")


def _expression(tokens: list[str], binding: int, depth: int) -> Tree:
    if depth > MAX_DEPTH:
        raise InputError(f"it is nested more than {MAX_DEPTH} deep")
    tree = _operand(tokens, depth + 1)
    while _BINDING.get(symbol := tokens[-1], 0) > binding:
        operands = [tree]
        while tokens[-1] == symbol and (len(operands) == 1 or symbol in "+*"):
            tokens.pop()
            operands.append(_expression(tokens, _BINDING[symbol] - (symbol == "^"), depth + 1))
        if _BINDING[symbol] == _BINDING.get(tokens[-1]) == _BINDING["<"]:
            raise InputError("join two comparisons with 'and'")
        tree = apply(symbol, *operands)
    return tree


def _operand(tokens: list[str], depth: int) -> Tree:
    token = tokens.pop()
    if token == "(":
        tree = _expression(tokens, 0, depth)
        _expect(tokens, ")")
        return tree
    if token in ("+", "-"):
        return (token, 0.0, _expression(tokens, 7, depth))
    if token == "not":
        return apply("not", _expression(tokens, 3, depth))
    if re.match(r"\.?[0-9]", token):
        return float(token)
    if not re.fullmatch(NAME, token):
        raise InputError(f"{token!r} is out of place" if token else "it ends too soon")
    if tokens[-1] != "(":
        return token
    if token not in FUNCTIONS:
        raise InputError(f"{token!r} is not one of the functions {', '.join(FUNCTIONS)}")
    operands: list[Tree] = []
    while tokens[-1] == ("," if operands else "("):
        tokens.pop()
        operands.append(_expression(tokens, 0, depth))
    _expect(tokens, ")")
    if len(operands) != FUNCTIONS[token] and not (token in ("min", "max") and len(operands) > 2):
        raise InputError(f"{token} takes {FUNCTIONS[token]} argument(s), not {len(operands)}")
    return apply(token, *operands)


def within_limits(tree: Tree) -> Tree:
    """`tree`, unless it is too large or too deep when written out."""
    level = [tree]
    terms = 0
    for _ in range(MAX_DEPTH):
        terms += sum(len(node) - 1 for node in level if isinstance(node, tuple))
        if terms > MAX_TERMS:
            raise InputError(f"an expression has more than {MAX_TERMS:,} terms when written out")
        level = [operand for node in level if isinstance(node, tuple) for operand in node[1:]]
        if not level:
            return tree
    raise InputError(f"an expression is nested more than {MAX_DEPTH} deep")


def walk(tree: Tree) -> Iterator[Tree]:
    """`tree` and all its parts."""
    pending = [tree]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, tuple):
            pending += node[1:]


def names(tree: Tree) -> set[str]:
    return {node for node in walk(tree) if isinstance(node, str)}


def factors_of(tree: Tree) -> list[Tree]:
    """The factors of a product or a quotient, with 1/x for each divisor x."""
    if isinstance(tree, tuple) and tree[0] == "*":
        return [factor for operand in tree[1:] for factor in factors_of(operand)]
    if isinstance(tree, tuple) and tree[0] == "/":
        inverses = [1 / x if isinstance(x, float) and x else ("/", 1.0, x) for x in factors_of(tree[2])]
        return factors_of(tree[1]) + inverses
    return [tree]


def product(factors: Sequence[Tree]) -> Tree:
    if len(factors) > 1:
        return ("*", *factors)
    return factors[0] if factors else 1.0


def substitute(tree: Tree, meanings: Mapping[str, Tree]) -> Tree:
    """`tree` with each name in `meanings` replaced, once."""

    def replaced(node: Tree) -> Tree:
        if isinstance(node, tuple):
            return (node[0], *map(replaced, node[1:]))
        return meanings.get(node, node)

    return within_limits(replaced(tree)) if meanings else tree


def evaluate(tree: Tree, values: Mapping[str, Any]) -> Any:
    """The value of `tree`, with NumPy's broadcasting. Faults give NaN or infinity, for the caller to name."""

    def value(node: Tree) -> Any:
        if not isinstance(node, tuple):
            return values[node] if isinstance(node, str) else node
        function = OPERATIONS[node[0]]
        operands = [value(operand) for operand in node[1:]]
        return function(*operands) if len(operands) == 1 or node[0] == "if" else reduce(function, operands)

    if not isinstance(tree, tuple):
        return value(tree)
    with np.errstate(all="ignore"):
        return value(tree)
