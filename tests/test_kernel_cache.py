"""Cached kernels follow their sources, and a machine with nowhere to cache them still runs."""

import subprocess
import sys

import pytest

FILES = {
    "__init__": "",
    "constants": "STEP = 1\n",
    "unrelated": "OTHER = 1\n",
    "parts": """
from kineplan.compiled import inline
from toy.constants import (
    STEP,
)

@inline
def add(x):
    return x + STEP
""",
    "main": """
from kineplan.compiled import kernel
from toy import parts

@kernel
def run(x):
    return parts.add(x)
""",
}
CALL = "from toy.main import run; print(run(10), sum(run.stats.cache_hits.values()))"


@pytest.fixture
def toy(tmp_path):
    (tmp_path / "toy").mkdir()
    for name, text in FILES.items():
        (tmp_path / f"toy/{name}.py").write_text(text)
    return tmp_path / "toy"


def call(toy, before=""):
    """The kernel's result in a new process, and whether it came from the cache."""
    command = [sys.executable, "-B", "-c", before + CALL]
    done = subprocess.run(command, cwd=toy.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result, hits = map(int, done.stdout.split())
    return result, bool(hits)


def test_an_edit_to_an_inlined_function_or_to_its_constant_is_compiled(toy):
    assert call(toy) == (11, False)
    (toy / "unrelated.py").write_text("OTHER = 2\n")
    assert call(toy) == (11, True)
    (toy / "parts.py").write_text(FILES["parts"].replace("x + STEP", "x - STEP"))
    assert call(toy) == (9, False)
    (toy / "constants.py").write_text("STEP = 3\n")
    assert call(toy) == (7, False)


def test_with_no_writable_folder_each_process_compiles(toy):
    """The superuser may write anywhere, so the system's refusal is put in by hand."""
    read_only = """
import os
def refuse(*arguments, **options):
    raise PermissionError
os.makedirs = refuse
"""
    assert call(toy, read_only) == (11, False)
    assert not list(toy.rglob("*.nbi"))
