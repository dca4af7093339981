"""What a name, a number or a time means, as people spell them."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import islice
from math import nan

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"}
NO_TEXT = MISSING - {"none"}
"""The same in a column of text, where "none" says something."""
FLAGS = dict.fromkeys(["true", "yes", "y", "t", "1", "1.0"], 1) | dict.fromkeys(
    ["false", "no", "n", "f", "0", "0.0"], 0
)
_NUMBER = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{group} '’]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?")
    for mark, group in (".,", ",.")
}
_CLOCK = re.compile(r"(\d+)(?:[:h]([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?)?(?:([ap])\.?m\.?)?")
_SPAN = re.compile(r"(\d+(?:\.\d+)?)(h|min|s)")


def loose(name: str) -> str:
    """A name without what people vary in it: letter case, accents, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\u0300-\u036f\u200b\ufeff-]", "", unicodedata.normalize("NFKD", name)).casefold()


def parse_time(text: str) -> float:
    """The seconds in 8:30, 25:00:00, 8:30 pm, 8h30, 1.5 h, 90 min or 600 s; NaN for anything else."""
    text = "".join(text.lower().split())
    if span := _SPAN.fullmatch(text):
        return float(span[1]) * {"h": 3600, "min": 60, "s": 1}[span[2]]
    clock = _CLOCK.fullmatch(text)
    if not clock or not (clock[2] or clock[4]) or (clock[4] and float(clock[1]) > 12):
        return nan
    hours = float(clock[1]) % 12 + 12 * (clock[4] == "p") if clock[4] else float(clock[1])
    return hours * 3600 + int(clock[2] or 0) * 60 + float((clock[3] or "0").replace(",", "."))


def parse_period(text: str, *, bare_hours: bool = False) -> tuple[float, float]:
    """The start and the end in 07:00-10:00 or 4 pm to 7 pm; NaN for one that is not understood.

    The start in 4:00-7:00 pm could be in the morning or in the afternoon, so it is NaN too.
    With `bare_hours`, 7-10 is 07:00-10:00.
    """
    parts = [part.strip() for part in re.split("[-–]|to", text.lower())]
    if len(parts) != 2:
        return nan, nan
    first, last = (f"{part}:00" if bare_hours and re.fullmatch(r"\d\d?", part) else part for part in parts)
    end = parse_time(last)
    could_be_afternoon = "p" in last and parse_time(first) < parse_time(f"{first} pm") < end
    return nan if could_be_afternoon else parse_time(first), end


def readings_of(cell: str) -> dict[str, float]:
    """The number in `cell` under each decimal mark that gives one."""
    cell = " ".join(cell.replace("−", "-").split())
    return {
        mark: float(re.sub(rf"[^\d{mark}eE+-]", "", cell).replace(",", "."))
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(cell) and re.match(r"[^eE]*\d", cell)
    }


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The one decimal mark that the clear numbers among `cells` use."""
    marked = islice((cell for cell in cells if "." in cell or "," in cell), 10_000)
    marks = {mark for readings in map(readings_of, marked) if len(readings) == 1 for mark in readings}
    return marks.pop() if len(marks) == 1 else None


def unescape(cell: str) -> str:
    """A cell's text, without the apostrophe that keeps a spreadsheet from running it."""
    cell = unicodedata.normalize("NFC", cell.strip())
    return cell[1:] if cell[:2] in ("'=", "'+", "'-", "'@") else cell
