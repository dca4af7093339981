"""Where scenarios come from: a built-in name or MATSim's files."""

import re
from dataclasses import replace
from pathlib import Path

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic.builtin import grid, synthtown
from kineplan.traffic.scenario import Scenario

_GRID = re.compile(r"grid(-\d{1,9}){0,3}")


def load(source: Scenario | StrPath = "synthtown", *, plans: StrPath | None = None) -> Scenario:
    """Load a MATSim config, a folder that holds one, "synthtown", or "grid[-SIZE[-PEOPLE[-CAPACITY]]]".

    `plans` is a plans file to use in place of the scenario's own.
    """
    if isinstance(source, Scenario) and plans is None:
        return source
    from kineplan.traffic import formats

    if not isinstance(source, Scenario):
        name, path = str(source).lower(), Path(source)
        built_in = isinstance(source, str) and (name == "synthtown" or _GRID.fullmatch(name))
        # A folder of results may well bear a built-in's name.
        if not built_in or any(path.glob("*config*.xml")):
            if not path.exists() and path.name == str(source) and not path.suffix:
                raise InputError(
                    f"{source} is no file, no folder and no built-in scenario (synthtown, grid)."
                )
            return formats.read_scenario(source, plans=plans)
        sizes = dict(zip(("size", "people", "capacity"), map(int, name.split("-")[1:]), strict=False))
        source = synthtown() if name == "synthtown" else grid(**sizes)
    if plans is None:
        return source
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        formats.write_scenario(source, folder)
        read = formats.read_scenario(folder, plans=plans)
    return replace(read, name=source.name, inputs=(*source.inputs, Path(plans).resolve()))
