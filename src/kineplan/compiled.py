"""How kernels are compiled: by Numba, cached on disk, and free of the interpreter lock."""

import logging
from collections.abc import Callable
from typing import Any, Literal, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.extending import intrinsic

from kineplan.compile_time import PartCompiler, with_wide_integers
from kineplan.kernel_cache import enable_cache

F = TypeVar("F", bound=Callable[..., object])

# Casts for kernels, where they make plain machine numbers. An unsigned index saves the test for a sign.
int64 = cast(Callable[[Any], int], np.int64)
uint64 = cast(Callable[[Any], int], np.uint64)
float32 = cast(Callable[[Any], float], np.float32)

Switch = Literal[True] | None
"""A flag that the compiler knows: a branch that an argument of None rules out is not compiled."""


def switch(is_on: bool) -> Switch:
    return True if is_on else None


class _FirstCompile(event.Listener):
    """Explains the wait, once, when a kernel is not in the cache."""

    told = False

    def on_start(self, event: Any) -> None:
        if not self.told and event.data["dispatcher"].py_func.__module__.startswith("kineplan."):
            self.told = True
            logging.getLogger("kineplan").info(
                "Compiling kernels. This happens once, and takes some seconds."
            )

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _FirstCompile())


def _compiler(**options: Any) -> Callable[[Any], Any]:
    return cast(Any, numba.njit)(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)


def _cached(dispatcher: Any) -> Any:
    enable_cache(dispatcher)
    return dispatcher


def kernel(function: F) -> F:
    """Compile a function that Python calls."""
    return _cached(_compiler()(function))


def lean_kernel(function: F) -> F:
    """Compile a function that Python calls and that neither makes nor returns an array.

    It counts no references, which in a loop over named tuples of arrays would cost more than the work.
    """
    return _cached(_compiler(_nrt=False)(function))


_PART = {"_nrt": False, "no_cpython_wrapper": True, "pipeline_class": PartCompiler}


def part(function: F) -> F:
    """Compile a piece of a kernel, under the terms of `lean_kernel`. Python cannot call it."""
    return with_wide_integers(_compiler(**_PART, forceinline=False)(function))


def inline(function: F) -> F:
    """Compile a small, hot `part` into each of its callers."""
    return with_wide_integers(_compiler(**_PART, forceinline=True)(function))


@intrinsic
def _prefetch(context: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # To read, to keep, as data.

    return types.void(array, types.int64), generate


prefetch = cast(Callable[[Any, int], None], _prefetch)
"""In a kernel, ask the processor to load `array[position]` ahead of its use. Any position is safe."""
