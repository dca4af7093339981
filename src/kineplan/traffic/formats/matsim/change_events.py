"""MATSim's network change events: capacities that change during the day."""

from collections.abc import Iterator
from math import inf, isnan, nan
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.attributes import as_xml, other_attributes, used
from kineplan.traffic.formats.matsim.windows import flattened, link_of, link_windows, number_of, time_of
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.windows import LinkWindows

_NAMESPACE = "http://www.matsim.org/files/dtd"


class _Change(NamedTuple):
    link: int
    time: float
    kind: str
    value: float


def change_windows(path: Path, network: Network, problems: Problems) -> LinkWindows:
    """Read change events. Each changes the capacity that holds at its time, until the link's next."""
    changes = sorted(_changes(path, network, problems), key=lambda change: (change.link, change.time))
    windows = []
    factors: dict[int, float] = {}
    for change, following in zip(changes, [*changes[1:], None], strict=False):
        before = factors.get(change.link, 1.0)
        share = change.value * 3600 / network.capacity[change.link]  # The value is in vehicles a second.
        factor = {"absolute": share, "scalefactor": before * change.value, "offset": before + share}[
            change.kind
        ]
        factors[change.link] = factor = float(
            f"{max(factor, 0):.12g}"
        )  # So that a restored capacity is exactly 1.
        end = following.time if following and following.link == change.link else inf
        if factor != 1 and change.time < end:
            windows.append((change.link, change.time, end, factor))
    return link_windows(windows)


def _events(path: Path) -> Iterator[Element]:
    return xmlfile.stream(path, ["networkChangeEvents"], ["networkChangeEvent"])[1]


def _changes(path: Path, network: Network, problems: Problems) -> Iterator[_Change]:
    others = set()
    for event in _events(path):
        links = [link_of(path, each, "refId", network, problems) for each in event.findall("link")]
        others |= {each.tag for each in event} - {"link", "flowCapacity"}
        for change in event.findall("flowCapacity"):
            time = time_of(path, event, "startTime", nan)
            value = number_of(path, change, "value")
            kind = change.get("type", "").lower()
            if isnan(time) or kind not in ("absolute", "scalefactor", "offset"):
                cause = "a change needs a startTime, and the type absolute, scaleFactor or offset."
                raise InputError(f"{xmlfile.place(path, event)}: {cause}")
            yield from (
                _Change(link, time, kind, value) for link in links if link is not None and network.car[link]
            )
    if others:
        what = " and ".join(sorted(others))
        problems.notes.append(
            f"The network's changes of {what} are not modelled, only those of flowCapacity."
        )


def change_events_xml(factors: LinkWindows, network: Network, given: Path | None = None) -> Iterator[str]:
    """The text of a file with these capacities, and with all else that a `given` file changes."""
    changes = {}
    for link, start, end, factor in flattened(factors, network, np.multiply):
        changes[start, link] = factor
        changes[end, link] = 1.0
    events = [*_other_changes(given, network)] if given else []
    for (time, link), factor in sorted(changes.items()):
        if time < inf:
            value = factor * float(network.capacity[link]) / 3600
            link_id = xmlfile.escape(network.link_ids[link])
            events.append((time, f'<link refId="{link_id}"/><flowCapacity type="absolute" value="{value}"/>'))
    yield f'{xmlfile.DECLARATION}<networkChangeEvents xmlns="{_NAMESPACE}"\n'
    yield ' xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"\n'
    yield f' xsi:schemaLocation="{_NAMESPACE} {_NAMESPACE}/networkChangeEvents.xsd">\n'
    for time, content in sorted(events, key=lambda event: event[0]):
        yield f'<networkChangeEvent startTime="{xmlfile.clock(time)}">{content}</networkChangeEvent>\n'
    yield "</networkChangeEvents>\n"


def _other_changes(path: Path, network: Network) -> Iterator[tuple[float, str]]:
    """The time and content of events for all that a file changes, but for the capacities of car links."""
    for event in _events(path):
        for link in event.findall("link"):
            number = network.link_index.get(link.get("refId", ""))
            modelled = ("link", "flowCapacity") if number is not None and network.car[number] else ("link",)
            others = [each for each in event if each.tag not in modelled]
            if others:
                parts = (
                    f"<{each.tag}{as_xml(other_attributes(each, used()))[0]}/>" for each in (link, *others)
                )
                yield time_of(path, event, "startTime", 0), "".join(parts)
