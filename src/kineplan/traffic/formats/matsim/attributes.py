"""Taking the attributes of an element that a run does not use, and writing them again."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from xml.etree.ElementTree import Element

from kineplan.traffic.formats.xmlfile import LINE, escape
from kineplan.traffic.model.attributes import NO_ATTRIBUTES, STRING, Attributes


def other_attributes(
    element: Element, used: frozenset[str], more: Iterable[tuple[str, str, str]] = ()
) -> Attributes:
    """An element's XML attributes but for those that are `used`, all its <attributes>, and `more`."""
    if not (len(element) or more) and used.issuperset(element.attrib):
        return NO_ATTRIBUTES
    found = [(name, "", value) for name, value in element.items() if name not in used and name[0] != "?"]
    for group in element.findall("attributes"):
        found += [(each.get("name", ""), each.get("class") or STRING, each.text or "") for each in group]
    return _shared((*found, *more))


def used(*names: str) -> frozenset[str]:
    """The XML attributes of an element that are read, or that the version which we write lacks."""
    return frozenset((LINE, *names))


@lru_cache(maxsize=1 << 12)
def _shared(attributes: tuple[tuple[str, str, str], ...]) -> Attributes:
    """Many elements have the same, and then share one object."""
    return Attributes(attributes)


@lru_cache(maxsize=1 << 12)
def as_xml(attributes: Attributes, left_out: Collection[str] = ()) -> tuple[str, str]:
    """The text for an element's opening tag, without the names that are `left_out`, and its <attributes>."""
    in_tag = []
    entries = []
    for name, java_class, value in attributes:
        if java_class:
            entries.append(f"{_opening(name, java_class)}{escape(value)}</attribute>")
        elif name and name not in left_out:
            in_tag.append(f' {name}="{escape(value)}"')
    return "".join(in_tag), f"<attributes>{''.join(entries)}</attributes>" if entries else ""


def element_xml(tag: str, in_tag: str, content: str) -> str:
    return f"<{tag}{in_tag}>{content}</{tag}>" if content else f"<{tag}{in_tag}/>"


@lru_cache(maxsize=1024)
def _opening(name: str, java_class: str) -> str:
    return f'<attribute name="{escape(name)}" class="{escape(java_class)}">'
