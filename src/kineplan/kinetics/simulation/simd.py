"""A Numba type that holds 32 doubles in vector registers, so that a kernel reads like scalar code.

LLVM lowers it to whatever the processor has. Every function here also takes plain doubles: `load` gives a
double from a 1-D array and a vector from a row of a 2-D one, so one rate law serves one run or 32. No
operation is fused or reordered, which keeps results the same on every instruction set.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from kineplan.compiled import inline

WIDTH = 32
Value = Any  # A double, or a vector of them.
intrinsic: Any = extending.intrinsic  # Its stubs give callers the arguments of the typing function.


def rows(count: int, dtype: type = np.float64) -> np.ndarray:
    """Zeroed vectors, each on its own cache lines."""
    spare: np.ndarray = np.zeros(count * WIDTH + 8, dtype)
    first = -spare.__array_interface__["data"][0] % 64 // 8
    return spare[first : first + count * WIDTH].reshape(count, WIDTH)


class _Vector(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(name)


_doubles = _Vector("doubles")
_mask = _Vector("mask")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        element = ir.IntType(1) if kind == _mask else ir.DoubleType()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _widest(*kinds: Any) -> Any:
    return _doubles if any(isinstance(kind, _Vector) for kind in kinds) else types.float64


def _convert(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    if isinstance(kind, _Vector):
        return value
    value = context.cast(builder, value, kind, types.float64)
    if wanted != _doubles:
        return value
    empty = ir.Constant(context.get_value_type(_doubles), None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None))


def _operands(context: Any, builder: Any, kinds: Any, values: Any, wanted: Any) -> list[Any]:
    return [_convert(context, builder, *pair, wanted) for pair in zip(values, kinds, strict=True)]


def _operator(function: Any, result: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    type_callable(function)(lambda context: lambda a, b: result if _widest(a, b) == _doubles else None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args, values, _doubles))

    for kinds in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(function, *kinds)(lower)


def _comparison(symbol: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


_operator(operator.add, _doubles, ir.IRBuilder.fadd)
_operator(operator.sub, _doubles, ir.IRBuilder.fsub)
_operator(operator.mul, _doubles, ir.IRBuilder.fmul)
_operator(operator.truediv, _doubles, ir.IRBuilder.fdiv)
_operator(operator.and_, _mask, ir.IRBuilder.and_)
_operator(operator.lt, _mask, _comparison("<"))
_operator(operator.le, _mask, _comparison("<="))
_operator(operator.eq, _mask, _comparison("=="))


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """Of element `values[1]` of a 1-D array, or of that row of a 2-D one."""
    element = context.get_value_type(kinds[0].dtype)
    row = element if kinds[0].ndim == 1 else ir.VectorType(element, WIDTH)
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    index = context.cast(builder, values[1], kinds[1], types.intp)
    return builder.gep(builder.bitcast(data, row.as_pointer()), [index])


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature.args, values), align=8)

    return (types.float64 if array.ndim == 1 else _doubles)(array, index), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        item = _convert(context, builder, values[2], value, types.float64 if array.ndim == 1 else _doubles)
        builder.store(item, _address(context, builder, signature.args, values), align=8)

    return types.none(array, index, value), emit


@intrinsic
def where(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = _operands(context, builder, signature.args[1:], values[1:], signature.return_type)
        return builder.select(values[0], *choices)

    return _widest(condition, yes, no)(condition, yes, no), emit


@intrinsic
def bits(typing: Any, condition: Any) -> Any:
    """An integer with a bit set for each lane where `condition` holds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packed = builder.bitcast(values[0], ir.IntType(WIDTH)) if condition == _mask else values[0]
        return builder.zext(packed, ir.IntType(64))

    return types.int64(condition), emit


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


@inline
def lowest_bit(word: int) -> int:
    """The position of the lowest bit that is set."""
    return count_bits(~word & (word - 1))


@intrinsic
def lane_numbers(typing: Any) -> Any:
    return _doubles(), lambda context, *_: ir.Constant(context.get_value_type(_doubles), [*range(WIDTH)])


@intrinsic
def keep_apart(typing: Any) -> Any:
    """Have the calling function neither inlined nor unrolled. Both slow down loops of two or three turns."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.function.attributes.discard("alwaysinline")  # Numba hands that down from an inlined caller.
        builder.function.attributes.add("noinline")
        builder.function.attributes.add("optsize")

    return types.none(), emit


def _library(name: str, arity: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, signature.args, values, signature.return_type)
        suffix = f"v{WIDTH}f64" if signature.return_type == _doubles else "f64"
        kind = ir.FunctionType(operands[0].type, [operands[0].type] * arity)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}")
        return builder.call(function, operands)

    if arity == 1:
        return intrinsic(lambda typing, a: (_widest(a)(a), emit))
    return intrinsic(lambda typing, a, b: (_widest(a, b)(a, b), emit))


exp, log, floor, sqrt = (_library(name, 1) for name in ("exp", "log", "floor", "sqrt"))
power = _library("pow", 2)
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1))


@inline
def sin(x: Value) -> Value:
    """By Taylor's series on a quarter turn: the C library's sine is not vectorised."""
    turns = x * (0.5 / math.pi)
    turns = turns - floor(turns + 0.25)
    angle = where(turns < 0.25, turns, 0.5 - turns) * (2 * math.pi)
    total = angle * 0.0
    for coefficient in _SINE_SERIES:
        total = total * (angle * angle) + coefficient
    total = total * angle
    return where(total < -1.0, -1.0, where(1.0 < total, 1.0, total))  # noqa: SIM300 (vectors have no >)


@intrinsic
def running_sums(typing: Any, values: Any) -> Any:
    """The running sums of a vector, and its total in every lane. Term j is in lane `summed_lane(j)`.

    In that order, most of the additions are between registers of eight doubles, and not within one.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pick(a: Any, b: Any, lanes: Any) -> Any:
            lanes = list(lanes)
            return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))

        def joined(a: Any, b: Any, c: Any, d: Any) -> Any:
            return pick(pick(a, b, range(16)), pick(c, d, range(16)), range(WIDTH))

        a, b, c, d = (pick(arguments[0], arguments[0], range(i, i + 8)) for i in range(0, WIDTH, 8))
        two = builder.fadd(a, b)
        three = builder.fadd(two, c)
        total = four = builder.fadd(two, builder.fadd(c, d))
        before = zero = ir.Constant(a.type, [-0.0] * 8)
        for distance in 1, 2, 4:
            partner = pick(total, total, (i ^ distance for i in range(8)))
            earlier = pick(partner, zero, (i if i & distance else i + 8 for i in range(8)))
            before = builder.fadd(before, earlier)
            total = builder.fadd(total, partner)
        sums = joined(*(builder.fadd(before, within) for within in (a, two, three, four)))
        return context.make_tuple(builder, signature.return_type, [sums, joined(*[total] * 4)])

    return types.UniTuple(_doubles, 2)(values), emit


@inline
def summed_lane(term: int) -> int:
    return (term & 3) * 8 + (term >> 2)


@intrinsic
def first_lane(typing: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(arguments[0], ir.IntType(32)(0))

    return types.float64(values), emit


_ONE = 0x3FF << 52  # The bits of 1.0.


def _like(value: Any, element: Any) -> Any:
    return ir.VectorType(element, WIDTH) if isinstance(value.type, ir.VectorType) else element


@intrinsic
def uniform(typing: Any, state: Any) -> Any:
    """A draw from (0, 1) by SFC64, whose four words are the elements or the rows of `state`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = [
            _address(context, builder, (state, types.intp), (values[0], context.get_constant(types.intp, i)))
            for i in range(4)
        ]
        a, b, c, counter = (builder.load(place, align=8) for place in places)
        word = a.type
        output = builder.add(builder.add(a, b), counter)
        following = (
            builder.xor(b, builder.lshr(b, word(11))),
            builder.add(c, builder.shl(c, word(3))),
            builder.add(builder.or_(builder.shl(c, word(24)), builder.lshr(c, word(40))), output),
            builder.add(counter, word(1)),
        )
        for value, place in zip(following, places, strict=True):
            builder.store(value, place, align=8)
        real = _like(a, ir.DoubleType())
        from_one_to_two = builder.or_(builder.lshr(output, word(12)), word(_ONE | 1))
        return builder.fsub(builder.bitcast(from_one_to_two, real), real(1.0))

    return (types.float64 if state.ndim == 1 else _doubles)(state), emit


@intrinsic
def _split(typing: Any, x: Any) -> Any:
    """(m, e) with x = m·2^e and √½ ≤ m < √2."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = _like(values[0], ir.IntType(64))
        real = values[0].type
        raw = builder.bitcast(values[0], word)
        exponent = builder.ashr(builder.sub(raw, word(0x3FE6A09E667F3BCD)), word(52))
        mantissa = builder.bitcast(builder.sub(raw, builder.shl(exponent, word(52))), real)
        narrow = builder.trunc(exponent, _like(raw, ir.IntType(32)))
        return context.make_tuple(builder, signature.return_type, [mantissa, builder.sitofp(narrow, real)])

    return types.UniTuple(x, 2)(x), emit


@inline
def exponential(state: np.ndarray) -> Value:
    """−log(u), to 13 digits, by the series of 2·artanh: the C library's logarithm is not vectorised."""
    mantissa, exponent = _split(uniform(state))
    s = (1.0 - mantissa) / (1.0 + mantissa)
    z = s * s
    zz = z * z
    low = (2.0 + z * (2 / 3)) + zz * (2 / 5 + z * (2 / 7))
    high = (2 / 9 + z * (2 / 11)) + zz * (2 / 13 + z * (2 / 15))
    return s * (low + zz * zz * high) - exponent * math.log(2.0)
