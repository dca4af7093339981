"""Three changes to how Numba compiles kineplan's kernels, which shorten the wait of a first run.

- Numba optimises every function and makes its machine code, and does so again inside each of its callers.
  A piece that Python never calls needs neither until it is part of a kernel.
- It passes a tuple as all of its numbers and pointers, one by one. Ours hold hundreds, which each call
  would spell out.
- It compiles a function again for each width of integer that it is called with, and for each constant.
"""

from typing import Any

from numba.core import codegen, compiler, types
from numba.core.datamodel import default_manager, models


class _Unloaded:
    """Stands for the process's machine code, to a function that has none."""

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _CodeToLink(codegen.JITCodeLibrary):
    """Intermediate code that is only ever linked into other code."""

    @property
    def codegen(self) -> Any:
        return _Unloaded() if self._finalized else self._codegen

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class PartCompiler(compiler.Compiler):
    """Numba's compiler, for a function that only compiled code calls."""

    def compile_extra(self, func: Any) -> Any:
        self.state.library = _CodeToLink(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


def with_wide_integers(dispatcher: Any) -> Any:
    """Have compiled callers pass any signed integer to a function as 64 bits, the width of its arithmetic."""
    if not hasattr(dispatcher, "py_func"):  # With NUMBA_DISABLE_JIT, it is plain Python.
        return dispatcher
    call_template = dispatcher.get_call_template

    def widened(arguments: Any, keywords: Any) -> Any:
        return call_template(tuple(map(_widened, arguments)), keywords)

    dispatcher.get_call_template = widened
    return dispatcher


def _widened(kind: Any) -> Any:
    return types.int64 if types.unliteral(kind) in types.signed_domain else kind


class _WholeTuple(models.TupleModel):
    """A named tuple that is passed as one argument."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value


def _tuple_model(manager: Any, tuple_type: Any) -> Any:
    """Other packages' tuples stay as Numba has them."""
    is_ours = tuple_type.instance_class.__module__.startswith("kineplan.")
    return (_WholeTuple if is_ours else models.TupleModel)(manager, tuple_type)


default_manager.register(types.NamedTuple, _tuple_model)
