"""Imports run one way, and the command line starts without the heavy libraries."""

import ast
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "kineplan"
MAY_IMPORT = {  # Besides itself and the shared top-level modules.
    "shared": set(),
    "outputs": set(),
    "tables": set(),
    "kinetics": {"tables"},
    "swarm": {"tables"},
    "traffic": {"tables", "kinetics"},
    "report": {"tables", "kinetics", "swarm", "traffic"},
    "cli": {"tables", "kinetics", "swarm", "traffic", "report"},
}
TRAFFIC_LAYERS = """
    base model scoring routing records frames formats builtin loading results checkpoints simulation
    coevolution planning whatif tokens tracking steering calibration baselines
""".split()  # noqa: SIM905


def imports():
    """(file, dotted name) for every import in the source, also inside functions."""
    for file in sorted(SOURCE.rglob("*.py")):
        place = file.relative_to(SOURCE).as_posix()
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{place} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((place, prefix + alias.name) for alias in node.names)


IMPORTS = list(imports())
OWN = [(file, name.split(".")[1:]) for file, name in IMPORTS if name.startswith("kineplan.")]


def layer(name):
    return name if (SOURCE / name).is_dir() else "shared"


def test_packages_import_only_those_below_them():
    assert len(OWN) > 100
    wrong = [
        (file, name)
        for file, name in OWN
        if layer(name[0]) not in {"shared", "outputs", (own := layer(file.split("/")[0])), *MAY_IMPORT[own]}
        and file != "__main__.py"
    ]
    assert wrong == []


def test_traffics_layers_import_only_those_below_them():
    parts = {path.stem for path in (SOURCE / "traffic").iterdir() if not path.name.startswith("__")}
    assert parts == set(TRAFFIC_LAYERS)
    rank = TRAFFIC_LAYERS.index
    wrong = [
        (file, name)
        for file, name in OWN
        if file.startswith("traffic/") and file != "traffic/__init__.py" and name[0] == "traffic"
        if name[1] not in parts or rank(name[1]) > rank(file.split("/")[1].removesuffix(".py"))
    ]
    assert wrong == []


def test_no_import_circle_even_within_functions():
    def file_of(name):
        for length in range(len(name), 0, -1):
            for candidate in ("/".join(name[:length]) + ".py", "/".join([*name[:length], "__init__.py"])):
                if (SOURCE / candidate).is_file():
                    return candidate
        return "__init__.py"

    graph = TopologicalSorter()
    for file, name in OWN:
        graph.add(file, file_of(name))
    assert len(list(graph.static_order())) > 200  # It raises on a circle, and names its files.


def test_only_the_readers_know_xml():
    users = {file for file, name in IMPORTS if name.split(".")[0] in ("xml", "lxml", "libsbml")}
    allowed = ("traffic/formats/", "kinetics/models/sbml", "kinetics/models/mathml")
    assert {file for file in users if not file.startswith(allowed)} == set()


def test_no_private_name_crosses_modules():
    assert [(file, name) for file, name in OWN if re.match("_[^_]", name[-1])] == []


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    wanted = project["dependencies"] + extras["baselines"] + extras["cluster"]
    declared = {word for requirement in wanted for word in re.findall("[a-z][a-z0-9]+", requirement)}
    imported = {name.split(".")[0] for _, name in IMPORTS}
    assert imported - declared - sys.stdlib_module_names == {"kineplan"}


@pytest.mark.parametrize("command", [[], ["plan"], ["kinetics", "filter"], ["swarm", "run"]], ids=" ".join)
def test_help_loads_no_heavy_library(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "kineplan", *command, "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "Usage" in done.stdout
    assert "kineplan.cli" in loaded
    assert not loaded & {"numpy", "numba", "scipy", "pandas", "matplotlib", "jax", "distributed"}


def test_drawing_a_swarm_or_a_reaction_network_loads_no_traffic():
    script = "import sys, kineplan.report.swarm, kineplan.report.kinetics\n"
    script += "print('kineplan.traffic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"
