"""Where scenarios come from: a built-in name or MATSim's files."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic import formats
from kineplan.traffic.builtin import bustown, grid, synthtown
from kineplan.traffic.model.checks import checked_plans
from kineplan.traffic.model.counts import Counts
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.scoring.effects import refuse_idle_tolls

if TYPE_CHECKING:
    import pandas as pd

_GRID = re.compile(r"grid(-\d{1,9}){0,3}")


def load(
    source: Scenario | StrPath = "synthtown",
    *,
    plans: StrPath | None = None,
    tolls: StrPath | None = None,
    counts: "Counts | StrPath | pd.DataFrame | None" = None,
    count_scale: float | None = None,
    download: bool = False,
    threads: int | None = None,
) -> Scenario:
    """Load a scenario, and check it.

    Args:
        source: A MATSim config, a folder that holds one, "synthtown", "bustown",
            "grid[-SIZE[-PEOPLE[-CAPACITY]]]", or a scenario.
        plans: A plans file to use in place of the scenario's own.
        tolls: A road-pricing file to use in place of the scenario's own.
        counts: Traffic counts to use in place of the scenario's own, or what `formats.read_counts` takes.
        count_scale: How many counted vehicles a simulated one stands for. By default as the config says of
            its own counts, or else 1 ÷ the flow factor.
        download: Whether to fetch the inputs that a config names by URL, unless they lie beside it.
        threads: How many to use for the routes that the plans lack; by default all.
    """
    scenario = source if isinstance(source, Scenario) else _built_in(source)
    if scenario is None:
        scenario = formats.read_scenario(Path(str(source)), plans=plans, download=download, threads=threads)
    elif plans is not None:
        scenario = formats.read_plans(scenario, plans, threads=threads)
    if tolls is not None:
        scenario = replace(scenario, tolls=formats.read_tolls(tolls, scenario.network)).with_inputs(
            Path(tolls)
        )
        refuse_idle_tolls(scenario, scenario.tolls)
    if counts is not None or count_scale is not None:
        scenario = _with_counts(scenario, counts, count_scale)
    checked_plans(scenario)
    return scenario


def _with_counts(
    scenario: Scenario, source: "Counts | StrPath | pd.DataFrame | None", scale: float | None
) -> Scenario:
    counts = scenario.counts if source is None else source
    if counts is None:
        raise InputError(f"{scenario.name} has no counts to scale. Give --counts.")
    if not isinstance(counts, Counts):
        counts = formats.read_counts(counts, scenario.network)
    counts = counts.usable(scenario.network, scenario.settings)
    if scale is None:
        scale = counts.scale or (scenario.counts.scale if scenario.counts else None)
    noted = scenario.with_notes(*counts.notes).with_inputs(*counts.inputs)
    return replace(noted, counts=replace(counts, scale=scale, notes=()))


def _built_in(source: StrPath) -> Scenario | None:
    """The scenario of that name, unless a folder of the same name holds a config."""
    name = str(source).lower()
    path = Path(source)
    if not isinstance(source, str) or any(path.glob("*config*.xml*")):
        return None
    if name == "synthtown":
        return synthtown()
    if name == "bustown":
        return bustown()
    if _GRID.fullmatch(name):
        sizes = dict(zip(("size", "people", "capacity"), map(int, name.split("-")[1:]), strict=False))
        return grid(**sizes)
    if not path.exists() and path.name == source and not path.suffix:
        raise InputError(
            f"{source} is no file, no folder and no built-in scenario (synthtown, bustown, grid)."
        )
    return None
