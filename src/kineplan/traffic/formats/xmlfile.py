"""XML in and out, as MATSim spells it. Reading is streamed, fetches nothing and expands no entity."""

import io
import re
from collections.abc import Collection, Generator, Iterable, Iterator
from functools import lru_cache
from math import isnan, nan
from typing import TYPE_CHECKING, Any, NoReturn
from xml.etree.ElementTree import Element, SubElement
from xml.parsers import expat

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath, output_file
from kineplan.tables import parse_time, read_chunks

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 100_000_000_000
MAX_RECORD_BYTES = 20_000_000
MAX_DEPTH = 32
MAX_METRES = 1e12
MAX_SECONDS = 1000 * 3600

DECLARATION = '<?xml version="1.0" encoding="utf-8"?>\n'
UNSET = ("", "null", "undefined")
LINE = "#line"
"""The key under which an element's attributes hold its line number."""
TIME_ADVICE = f"Write HH:MM:SS, with at most {MAX_SECONDS // 3600} hours."

_SPECIAL = re.compile(r'[&<>"\x00-\x1f\ufffe\uffff]')


def stream(
    path: StrPath, roots: Collection[str], records: Collection[str]
) -> tuple[Element, Iterator[Element]]:
    """The root, and each element named in `records` once it is whole. All others gather under the root."""
    elements = _elements(path, roots, records)
    return next(elements), elements


def _elements(path: StrPath, roots: Collection[str], records: Collection[str]) -> Iterator[Element]:
    parser = expat.ParserCreate()
    parser.buffer_text = True
    document = Element("document")
    stack = [document]
    done: list[Element] = []
    text: list[str] = []

    def refuse(cause: str) -> NoReturn:
        raise InputError(f"{path}, line {parser.CurrentLineNumber}: {cause}")

    def start_root(tag: str, attributes: dict) -> None:
        if tag not in roots:
            refuse(f"the file holds <{tag}>, where <{next(iter(roots))}> is expected. Check the path.")
        parser.StartElementHandler = start
        start(tag, attributes)
        done.append(document[0])

    def start(tag: str, attributes: dict) -> None:
        attributes[LINE] = parser.CurrentLineNumber
        stack.append(Element(tag, attributes) if tag in records else SubElement(stack[-1], tag, attributes))
        text.clear()
        if len(stack) > MAX_DEPTH:
            refuse(f"elements are nested deeper than the limit of {MAX_DEPTH}.")

    def end(tag: str) -> None:
        element = stack.pop()
        if text:
            element.text = "".join(text)
            text.clear()
        if tag in records:
            done.append(element)

    def entity(name: str, *_: object) -> None:
        refuse(f"the XML entity {name!r} is not expanded. Write its text in its place.")

    parser.StartElementHandler = start_root
    parser.EndElementHandler = end
    parser.CharacterDataHandler = text.append
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    parser.ProcessingInstructionHandler = lambda target, value: stack[-1].set(f"?{target}", value.strip())
    pending = 0
    try:
        for chunk in read_chunks(path, MAX_BYTES):
            parser.Parse(chunk)
            pending = 0 if done else pending + len(chunk)
            if pending > MAX_RECORD_BYTES:
                refuse(f"one element is over the limit of {MAX_RECORD_BYTES // 10**6} MB.")
            yield from done
            done.clear()
        parser.Parse(b"", True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:  # The last two are unknown encodings.
        inside = f" inside <{stack[-1].tag}>" if len(stack) > 1 else ""
        cause = str(error).split(": line ")[0]
        refuse(f"broken XML{inside}: {cause}. Check that the file is whole, well-formed and saved as UTF-8.")
    yield from done


def whole(path: StrPath) -> Any:
    """A small file as a tree of lxml's, to be changed and written again with its comments and namespaces."""
    from lxml import etree

    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    try:
        return etree.fromstring(b"".join(read_chunks(path, MAX_BYTES)), parser).getroottree()
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path}: broken XML: {error.msg}. Check that the file is whole.") from None


def place(path: StrPath, element: Element) -> str:
    """An element's file and line, to begin a message with."""
    return f"{path}, line {element.get(LINE)}"


def number(text: str | None) -> float:
    """The number in `text`; NaN if there is none."""
    try:
        return float(text or "")
    except ValueError:
        return nan


@lru_cache(maxsize=1 << 18)
def seconds(text: str | None) -> float:
    """A time in seconds; NaN if it is unset. Raises `ValueError` for anything else."""
    if text is None or text.strip() in UNSET:
        return nan
    value = parse_time(text) if isnan(number(text)) else number(text)
    if not 0 <= value <= MAX_SECONDS:
        raise ValueError(f"{text!r} is no time. {TIME_ADVICE}")
    return value


@lru_cache(maxsize=1 << 18)
def clock(time: float) -> str:
    """HH:MM:SS, with any sign and fraction of a second."""
    if time < 0:
        return "-" + clock(-time)
    minutes, rest = divmod(float(time), 60)
    tail = f"{int(rest):02}"
    if rest % 1:
        tail += "." + np.format_float_positional(rest).partition(".")[2]
    return f"{int(minutes // 60):02}:{int(minutes % 60):02}:{tail}"


def with_clocks(table: "pd.DataFrame", *columns: str) -> "pd.DataFrame":
    """`table` with the seconds in these columns as HH:MM:SS. What is not finite is left empty."""
    for name in columns:
        times, which = np.unique(table[name], return_inverse=True)
        texts = [clock(time) if np.isfinite(time) else "" for time in times.tolist()]
        table = table.assign(**{name: np.array(texts, dtype=object)[which]})
    return table


def _reference(match: re.Match[str]) -> str:
    if match[0] not in '&<>"\t\n\r':
        raise InputError(f"{match.string!r} holds a control character, which XML cannot. Remove it.")
    return {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}.get(match[0], f"&#{ord(match[0])};")


def escape(text: str) -> str:
    """`text` as it must stand in an attribute or an element."""
    return _SPECIAL.sub(_reference, text)


def escaped(texts: Iterable[str]) -> np.ndarray:
    """An array of `escape`d texts."""
    return np.array([escape(text) for text in texts], dtype=object)


def doctype(root: str, dtd: str) -> str:
    """The line by which MATSim knows a file's format."""
    return f'<!DOCTYPE {root} SYSTEM "http://www.matsim.org/files/dtd/{dtd}.dtd">\n'


def write_text(path: StrPath, pieces: Iterable[str], inputs: Iterable[StrPath] = ()) -> None:
    """Write a file whole or not at all, compressed if its name says so, and never over one of `inputs`."""
    try:
        write_bytes(path, map(str.encode, pieces), inputs)
    finally:
        if isinstance(pieces, Generator):  # It may be showing a progress bar.
            pieces.close()


def write_bytes(path: StrPath, pieces: Iterable[bytes], inputs: Iterable[StrPath] = ()) -> None:
    from xopen import xopen

    with output_file(path, inputs=inputs) as scratch, xopen(scratch, "wb", threads=0) as raw:
        file = io.BufferedWriter(raw, 1 << 16)  # Each write to a compressor has its cost.
        file.writelines(pieces)
        file.detach()
