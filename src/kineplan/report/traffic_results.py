"""The report on any traffic result: its class decides which function lays out the page."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from kineplan.outputs import StrPath
from kineplan.report.headlines import sample_note
from kineplan.report.pages import Page
from kineplan.traffic import (
    CalibrationResult,
    Comparison,
    Day,
    Difference,
    PlanResult,
    RunResult,
    SteerResult,
    TollResult,
    TrackResult,
)
from kineplan.traffic.results import Result

REPORT = "report.html"
"""The name of the page in an output folder."""

_LAYOUTS: dict[type, str] = {
    Result: "day_and_plan:plain_page",
    Day: "day_and_plan:day_page",
    PlanResult: "day_and_plan:plan_page",
    RunResult: "run:run_page",
    Difference: "whatif:difference_page",
    TollResult: "tolls:tolls_page",
    Comparison: "comparison:comparison_page",
    CalibrationResult: "calibration:calibration_page",
    TrackResult: "tracking:track_page",
    SteerResult: "steering:steer_page",
}
"""By class of result, the module and the function that lay out its page. Only that module is imported.

A class that is not listed takes the layout of its nearest base class.
"""


def page(result: Result) -> Page:
    """The report on a traffic result. It shows in a notebook, saves as HTML and gives Matplotlib figures.

    Args:
        result: What `simulate`, `plan` or another function of `kineplan.traffic` returned.
    """
    for kind in type(result).__mro__:
        if kind in _LAYOUTS:
            lay_out = resolve_name(f"kineplan.report.{_LAYOUTS[kind]}")
            return _with_sample_note(lay_out(result), result)
    raise TypeError(f"A report needs a result of kineplan.traffic, not a {type(result).__name__}.")


def _with_sample_note(page: Page, result: Result) -> Page:
    answer, *others = page.sections
    text = "\n\n".join([answer.text, *sample_note(result.scenario)])
    return replace(page, sections=[replace(answer, text=text), *others])


def write(result: Result, folder: StrPath, *extras: Callable[[Any, Path], object]) -> Path:
    """Write what the command writes: the files of `result.write`, and report.html. Return their folder.

    Args:
        result: What a function of `kineplan.traffic` returned.
        folder: Where to write.
        *extras: Functions that write further files. Each is given the result and the folder to write in.
    """
    return result.write(folder, lambda _, scratch: page(result).save(scratch / REPORT), *extras)
