"""Where scenarios come from: a built-in name or MATSim's files."""

import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic import formats
from kineplan.traffic.builtin import grid, synthtown
from kineplan.traffic.scenario import Scenario

_GRID = re.compile(r"grid(-\d{1,9}){0,3}")


def load(
    source: Scenario | StrPath = "synthtown", *, plans: StrPath | None = None, tolls: StrPath | None = None
) -> Scenario:
    """Load a MATSim config, a folder that holds one, "synthtown", or "grid[-SIZE[-PEOPLE[-CAPACITY]]]".

    `plans` and `tolls` are files to use in place of the scenario's own.
    """
    scenario = source if isinstance(source, Scenario) else _built_in(source)
    if scenario is None:
        scenario = formats.read_scenario(Path(str(source)), plans=plans)
    elif plans is not None:
        with TemporaryDirectory() as folder:
            formats.write_scenario(scenario, folder)
            read = formats.read_scenario(folder, plans=plans)
        scenario = replace(read, name=scenario.name, inputs=(*scenario.inputs, Path(plans).resolve()))
    if tolls is not None:
        windows = formats.read_tolls(tolls, scenario.network)
        scenario = replace(scenario, tolls=windows, inputs=(*scenario.inputs, Path(tolls).resolve()))
    return scenario


def _built_in(source: StrPath) -> Scenario | None:
    """The scenario of that name, unless a folder of the same name holds a config."""
    name, path = str(source).lower(), Path(source)
    if not isinstance(source, str) or any(path.glob("*config*.xml*")):
        return None
    if name == "synthtown":
        return synthtown()
    if _GRID.fullmatch(name):
        sizes = dict(zip(("size", "people", "capacity"), map(int, name.split("-")[1:]), strict=False))
        return grid(**sizes)
    if not path.exists() and path.name == source and not path.suffix:
        raise InputError(f"{source} is no file, no folder and no built-in scenario (synthtown, grid).")
    return None
