"""A page: a title and sections, which can be saved as HTML or drawn as Matplotlib figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

from kineplan.errors import InputError
from kineplan.outputs import StrPath, output_file
from kineplan.report.charts import Section
from kineplan.report.html import render

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Page:
    """A report. Sections without panels are left out.

    Args:
        title: The heading, and the name of the browser's tab.
        subtitle: A line under the heading.
        sections: In order.
        notes: Remarks to list at the end.
    """

    title: str
    subtitle: str
    sections: Sequence[Section]
    notes: Sequence[str] = ()

    def html(self) -> str:
        """The page as one file, which needs nothing from outside."""
        return render(self.title, self.subtitle, self.sections, self.notes)

    def save(self, path: StrPath) -> None:
        """Write `html()` to the file `path`."""
        with output_file(path) as scratch:
            scratch.write_text(self.html(), encoding="utf-8")

    @property
    def figure_names(self) -> list[str]:
        return [section.name for section in self.sections if section.charts]

    def figure(self, name: str) -> "Figure":
        """The charts of one section, as a Matplotlib figure.

        Args:
            name: One of `figure_names`.
        """
        from kineplan.report.figures import figure  # It loads Matplotlib, which is slow to import.

        if name not in self.figure_names:
            raise InputError(f"This page has no figure {name!r}. It has {', '.join(self.figure_names)}.")
        return figure(next(section for section in self.sections if section.name == name))

    def figures(self) -> dict[str, "Figure"]:
        """All figures, by name."""
        return {name: self.figure(name) for name in self.figure_names}

    def __repr__(self) -> str:
        return f"<Page {self.title!r} with the figures {', '.join(self.figure_names)}>"

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 900px; border: 0"'
        return f'<div><iframe {frame} srcdoc="{escape(self.html())}"></iframe></div>'
