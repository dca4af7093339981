"""libSBML's syntax trees as expression trees."""

import math
from functools import reduce
from itertools import pairwise
from typing import Any

import libsbml

from kineplan.errors import InputError
from kineplan.kinetics.models.expressions import MAX_DEPTH, Tree, apply, substitute, within_limits


def _by_type(prefix: str, table: dict[str, Any]) -> dict[int, Any]:
    return {getattr(libsbml, f"AST_{prefix}{name}"): value for name, value in table.items()}


_CONSTANTS = _by_type("CONSTANT_", {"E": math.e, "PI": math.pi, "TRUE": 1.0, "FALSE": 0.0})
_CONSTANTS |= {libsbml.AST_NAME_TIME: "time", libsbml.AST_NAME_AVOGADRO: 6.02214179e23}
_RELATIONS = _by_type(
    "RELATIONAL_", {"LT": "<", "LEQ": "<=", "GT": ">", "GEQ": ">=", "EQ": "==", "NEQ": "!="}
)
_UNARY = _by_type(
    "FUNCTION_", {name.upper(): name for name in ("abs", "floor", "exp", "ln", "sin", "cos", "tan", "tanh")}
)
_UNARY |= {libsbml.AST_FUNCTION_CEILING: "ceil", libsbml.AST_LOGICAL_NOT: "not"}
_BINARY = _by_type("", {"MINUS": "-", "DIVIDE": "/", "POWER": "^", "FUNCTION_POWER": "^"})
_MANY = _by_type("", {"PLUS": ("+", 0.0), "TIMES": ("*", 1.0)})
_MANY |= _by_type("FUNCTION_", {"MIN": ("min", math.nan), "MAX": ("max", math.nan)})
_LOGIC = _by_type("LOGICAL_", {"AND": ("and", 1.0), "OR": ("or", 0.0), "XOR": ("!=", 0.0)})


class Formulas:
    """Converts a model's formulas, with its function definitions written out."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._bodies: dict[str, Tree] = {}

    def tree(self, node: Any) -> Tree:
        if node is None:
            raise InputError("a formula is missing.")
        return within_limits(self._convert(node, 0))

    def _convert(self, node: Any, depth: int) -> Tree:
        kind = node.getType()
        if depth > MAX_DEPTH:
            raise InputError(f"a formula is nested more than {MAX_DEPTH} deep, or a function calls itself.")
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        if node.isNumber():
            return float(node.getValue())
        if kind == libsbml.AST_NAME:
            return node.getName()
        operands = [self._convert(child, depth + 1) for child in _children(node, kind in _MANY)]
        if kind in _MANY:
            return (_MANY[kind][0], *operands) if len(operands) > 1 else (*operands, _MANY[kind][1])[0]
        if kind in _LOGIC:
            return reduce(lambda a, b: apply(_LOGIC[kind][0], a, b), operands, _LOGIC[kind][1])
        if kind in _RELATIONS and len(operands) > 1:
            tests = [apply(_RELATIONS[kind], a, b) for a, b in pairwise(operands)]
            return ("*", *tests) if len(tests) > 1 else tests[0]
        if kind == libsbml.AST_FUNCTION_PIECEWISE:
            tree = operands.pop() if len(operands) % 2 else math.nan
            while operands:
                tree = ("if", operands.pop(), operands.pop(), tree)
            return tree
        if kind == libsbml.AST_FUNCTION:
            return self._call(node.getName(), operands, depth)
        if len(operands) == 1 and kind in _UNARY:
            return apply(_UNARY[kind], *operands)
        if len(operands) == 1 and kind in (libsbml.AST_FUNCTION_SINH, libsbml.AST_FUNCTION_COSH):
            sign = "-" if kind == libsbml.AST_FUNCTION_SINH else "+"
            return ("/", (sign, ("exp", *operands), ("exp", ("-", 0.0, *operands))), 2.0)
        if len(operands) == 2 and kind in (libsbml.AST_FUNCTION_QUOTIENT, libsbml.AST_FUNCTION_REM):
            ratio = ("/", *operands)
            quotient = ("if", ("<", ratio, 0.0), apply("ceil", ratio), ("floor", ratio))
            remainder = ("-", operands[0], ("*", operands[1], quotient))
            return remainder if kind == libsbml.AST_FUNCTION_REM else quotient
        if len(operands) == 1 and kind == libsbml.AST_MINUS:
            return ("-", 0.0, *operands)
        if len(operands) == 2 and kind in _BINARY:
            return (_BINARY[kind], *operands)
        if len(operands) == 2 and kind == libsbml.AST_FUNCTION_ROOT:
            return ("^", operands[1], ("/", 1.0, operands[0]))
        if len(operands) == 2 and kind == libsbml.AST_FUNCTION_LOG:
            return ("/", ("log", operands[1]), ("log", operands[0]))
        name = "delay" if kind == libsbml.AST_FUNCTION_DELAY else node.getName() or node.getOperatorName()
        raise InputError(f"not supported: the function {name} of {len(operands)} argument(s).")

    def _call(self, name: str, operands: list[Tree], depth: int) -> Tree:
        function = self._model.getFunctionDefinition(name)
        if function is None or function.getBody() is None or function.getNumArguments() != len(operands):
            raise InputError(f"no function {name} of {len(operands)} argument(s) is defined.")
        if name not in self._bodies:
            self._bodies[name] = within_limits(self._convert(function.getBody(), depth + 1))
        return substitute(
            self._bodies[name], {function.getArgument(i).getName(): x for i, x in enumerate(operands)}
        )


def _children(node: Any, associative: bool) -> list[Any]:
    """A node's operands. libSBML turns a long sum into a deep chain of pairs, which this flattens again."""
    found = []
    pending = [node]
    while pending:
        item = pending.pop()
        if item is node or (associative and item.getType() == node.getType()):
            pending += map(item.getChild, reversed(range(item.getNumChildren())))
        else:
            found.append(item)
    return found
