"""A disk cache of compiled kernels that follows their sources.

Numba checks only the file that defines a kernel. But machine code also holds the functions, constants and
record types that the kernel took from other files. So here a cached kernel is valid only while its module,
and all that this imports from its own package or from kineplan, directly or not, are unchanged.
"""

import hashlib
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

# The project has no relative imports. Parsing the files in full would slow every start.
_IMPORT = re.compile(r"^\s*(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


def enable_cache(dispatcher: Any) -> None:
    """Keep a Numba function's machine code on disk. With no writable folder, each process compiles anew."""
    if not hasattr(dispatcher, "py_func"):  # With NUMBA_DISABLE_JIT, it is plain Python.
        return
    try:
        on_disk: Any = FunctionCache(dispatcher.py_func)
    except RuntimeError:
        return
    # Numba compares this field before it unpickles a signature, whose classes may have moved since.
    index = on_disk._cache_file
    index._version = (index._version, source_digest(dispatcher.py_func.__module__))
    dispatcher._cache = on_disk


@cache
def source_digest(module: str) -> str:
    """A digest of the source of `module`, and of all that it imports from its package and from kineplan."""
    packages = {module.partition(".")[0], "kineplan"}
    found = set[str]()
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in found and name.partition(".")[0] in packages and _source(name):
            found.add(name)
            pending += _imports(name)
    return hashlib.sha256("\0".join(map(_source, sorted(found))).encode()).hexdigest()


@cache
def _source(module: str) -> str:
    """The text of a module; empty if the name is that of a function, say, or the module has no file."""
    package, *path = module.split(".")
    top = getattr(sys.modules.get(package), "__file__", None)
    if top is None:
        return ""
    stem = Path(top).parent.joinpath(*path)
    candidates = [stem.with_suffix(".py"), stem / "__init__.py"] if path else [Path(top)]
    return next((file.read_text(encoding="utf-8") for file in candidates if file.is_file()), "")


@cache
def _imports(module: str) -> tuple[str, ...]:
    return tuple(_imported_names(_source(module)))


def _imported_names(source: str) -> Iterator[str]:
    for package, names, plain in _IMPORT.findall(source):
        yield package or plain
        yield from (f"{package}.{name}" for name in re.findall(r"\w+", names))
