"""A page and its sections."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from kineplan.errors import InputError
from kineplan.outputs import StrPath, output_folder
from kineplan.report.charts import Panel, Table, Tiles

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Section:
    """A heading, a few sentences, and panels side by side. `name` is its anchor and that of its figure."""

    name: str
    title: str
    text: str
    panels: Sequence[Panel]

    @property
    def charts(self) -> list[Panel]:
        return [panel for panel in self.panels if not isinstance(panel, Tiles | Table)]


@dataclass(frozen=True, eq=False, repr=False)
class Page:
    """A report. Sections without panels are left out."""

    title: str
    subtitle: str
    sections: Sequence[Section]
    notes: Sequence[str] = ()

    def html(self) -> str:
        """The page as one file, which needs nothing from outside."""
        from kineplan.report.html import render

        return render(self)

    def save(self, path: StrPath) -> None:
        """Write `html()`."""
        path = Path(path)
        with output_folder(path.parent) as scratch:
            (scratch / path.name).write_text(self.html(), encoding="utf-8")

    @property
    def figure_names(self) -> list[str]:
        return [section.name for section in self.sections if section.charts]

    def figure(self, name: str) -> "Figure":
        """The charts of one section, as a Matplotlib figure."""
        from kineplan.report.figures import figure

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
