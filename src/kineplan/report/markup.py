"""The text and the tables of a page as HTML. `Markup.format` and `Markup.join` escape all plain text."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from markupsafe import Markup

from kineplan.report.charts import Panel, Section, Table, Tiles

_SPACE = "\N{NO-BREAK SPACE}"


def sections_markup(sections: Sequence[Section]) -> Markup:
    """Each chart is an empty <figure>, for the scripts to fill."""
    return Markup("\n").join(map(_section, sections))


def notes_markup(notes: Sequence[str]) -> Markup:
    if not notes:
        return Markup()
    return Markup("<h2>Notes on the input</h2>\n<ul>{}</ul>").format(_each("<li>{}</li>", notes))


def json_markup(data: Any) -> Markup:
    """For a <script> element, which only a "<" could end."""
    return Markup(json.dumps(data, separators=(",", ":")).replace("<", r"\u003c"))


def _each(template: str, texts: Iterable[str]) -> Markup:
    return Markup().join(map(Markup(template).format, texts))


def _with_margins_whole(text: str) -> str:
    """So that no line ends in "±"."""
    return text.replace("± ", f"±{_SPACE}")


def _section(section: Section) -> Markup:
    return Markup(
        '<section id="{}">\n<h2>{}</h2>\n{}\n<div class="panels">\n{}\n</div>\n{}</section>'
    ).format(
        section.name,
        section.title,
        _each('<p class="text">{}</p>', _with_margins_whole(section.text).split("\n\n")),
        Markup("\n").join(map(_panel, section.panels)),
        _each('<p class="method">{}</p>\n', filter(None, [section.method])),
    )


def _panel(panel: Panel) -> Markup:
    if isinstance(panel, Tiles):
        tile = Markup('<div><dt>{}</dt><dd class="value">{}</dd><dd>{}</dd></div>')
        tiles = (
            tile.format(label, value, _with_margins_whole(remark)) for label, value, remark in panel.tiles
        )
        return Markup('<dl class="tiles">{}</dl>').format(Markup().join(tiles))
    if isinstance(panel, Table):
        return Markup('<div class="table"><table>\n<thead><tr>{}</tr></thead>\n{}\n</table></div>').format(
            _each('<th scope="col">{}</th>', panel.columns),
            Markup("\n").join(_row(panel, number) for number in range(len(panel.rows))),
        )
    return Markup('<figure class="{}"></figure>').format(type(panel).__name__)


def _row(table: Table, number: int) -> Markup:
    heading, *values = table.rows[number]
    cell = Markup('<td data-column="{}">{}</td>')
    cells = map(cell.format, table.columns[1:], map(_with_margins_whole, values))
    return Markup('<tr{}><th scope="row"{}>{}</th>{}</tr>').format(
        " class=strong" if heading == table.strong else "",
        Markup(' data-links="{}"').format(json.dumps(list(table.links[number]))) if table.links else "",
        heading,
        Markup().join(cells),
    )
