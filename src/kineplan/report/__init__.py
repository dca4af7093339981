"""Figures and pages, drawn from result objects. Nothing here computes a new result.

    result = kineplan.traffic.plan("config.xml")
    report.write(result, "planned")  # The command's files, with report.html.
    report.page(result).figure("map").savefig("map.png")

A `Page` is a list of sections, and a section a row of panels (`charts`). A panel only describes its data:
`html` and the scripts in assets/ draw it in a browser, and `figures` draws it with Matplotlib.
"""

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from kineplan.outputs import StrPath
from kineplan.report.pages import Page, Section

if TYPE_CHECKING:
    from kineplan.traffic.results import Result

__all__ = ["REPORT", "Page", "Section", "page", "write"]

REPORT = "report.html"

_PAGES = {
    "Result": "runs:plain_page",
    "Day": "runs:day_page",
    "PlanResult": "runs:plan_page",
    "Difference": "whatif:difference_page",
    "Comparison": "comparison:comparison_page",
    "TrackResult": "tracking:track_page",
    "SteerResult": "steering:steer_page",
}
"""The function that lays out each class of result. They are named, so that a run imports only its own."""


def page(result: "Result") -> Page:
    """The report on a traffic result. It shows in a notebook, saves as HTML and gives Matplotlib figures."""
    for kind in type(result).__mro__:
        if kind.__name__ in _PAGES:
            return resolve_name(f"{__name__}.{_PAGES[kind.__name__]}")(result)
    raise TypeError(f"A report needs a result of kineplan.traffic, not a {type(result).__name__}.")


def write(result: "Result", folder: StrPath, *extras: Callable[[Any, Path], object]) -> None:
    """Write what the command writes: the files of `result.write`, and report.html."""
    result.write(folder, lambda _, scratch: page(result).save(scratch / REPORT), *extras)
