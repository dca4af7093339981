"""Figures and pages, drawn from result objects. Nothing here computes a new result.

    result = kineplan.traffic.plan("config.xml")
    report.write(result, "planned")  # The command's files, with report.html.
    report.page(result).figure("map").savefig("map.png")

A page is a list of sections, and a section a row of panels. A panel only describes its data, so that it can
be drawn in two ways. Each module imports only from those listed before it:

- `charts`: the panels, and the `Section` that holds them.
- `places`: the names of streets, and a map's scale and position. `streets` sums changes by street.
- `markup` and `html` put them into a page, for the scripts in assets/. `figures` draws them with Matplotlib.
- `pages`: the `Page`.
- `sections`, `modes`, `counts`, `gains`, `appraisal` and `headlines`: the parts that several pages share.
- `difference_text`: the answer of `diff` in words.
- `day_and_plan`, `run`, `whatif`, `tolls`, `comparison`, `calibration`, `tracking` and `steering`: the page
  of each kind of result.
- `traffic_results`: `page` and `write`, which choose among those.

`kinetics` and `swarm` draw the results of those packages, under a sentence from `headings`.
"""

from typing import TYPE_CHECKING, Any

from kineplan.report.charts import Section
from kineplan.report.pages import Page

if TYPE_CHECKING:
    from kineplan.report.traffic_results import REPORT, page, write

__all__ = ["REPORT", "Page", "Section", "page", "write"]


def __getattr__(name: str) -> Any:
    """Load the traffic pages only on request, so that kinetics and swarm need not wait for them."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import kineplan.report.traffic_results

    return getattr(kineplan.report.traffic_results, name)
