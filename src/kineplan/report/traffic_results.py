"""The report on any traffic result: its class decides which function lays out the page."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from kineplan.outputs import StrPath
from kineplan.report.calibration import calibration_page
from kineplan.report.comparison import comparison_page
from kineplan.report.day_and_plan import day_page, plain_page, plan_page
from kineplan.report.headlines import sample_note
from kineplan.report.pages import Page
from kineplan.report.run import run_page
from kineplan.report.steering import steer_page
from kineplan.report.tolls import tolls_page
from kineplan.report.tracking import track_page
from kineplan.report.whatif import difference_page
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

_LAYOUTS: dict[type, Callable[[Any], Page]] = {
    Result: plain_page,
    Day: day_page,
    PlanResult: plan_page,
    RunResult: run_page,
    Difference: difference_page,
    TollResult: tolls_page,
    Comparison: comparison_page,
    CalibrationResult: calibration_page,
    TrackResult: track_page,
    SteerResult: steer_page,
}
"""By class of result, the function that lays out its page. Any other class takes that of its nearest base."""


def page(result: Result) -> Page:
    """The report on a traffic result. It shows in a notebook, saves as HTML and gives Matplotlib figures.

    Args:
        result: What `simulate`, `plan` or another function of `kineplan.traffic` returned.
    """
    for kind in type(result).__mro__:
        if kind in _LAYOUTS:
            return _with_sample_note(_LAYOUTS[kind](result), result)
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
