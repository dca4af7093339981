"""MATSim's network change events: capacities, speeds and lanes that change during the day."""

from collections.abc import Iterator
from math import inf, isnan, nan
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.attributes import as_xml, other_attributes, used
from kineplan.traffic.formats.matsim.schemas import schema_attributes
from kineplan.traffic.formats.matsim.windows import flattened, link_of, number_of, time_of
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.model.link_changes import LinkChanges
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.windows import LinkWindows

_QUANTITIES = ("flowCapacity", "freespeed", "lanes")
LIKELY_FACTOR = 10
"""A capacity that grows by more was probably given by the hour."""


class Changes(NamedTuple):
    """As a scenario's fields of these names."""

    capacity_factors: LinkWindows
    speed_changes: LinkChanges
    lane_changes: LinkChanges


def read_changes(path: Path, network: Network, problems: Problems) -> Changes:
    """Read change events. Each changes the value that holds at its time, until the link's next."""
    rows: dict[str, list[tuple]] = {name: [] for name in _QUANTITIES}
    for event in _events(path):
        links = [link_of(path, each, "refId", network, problems) for each in event.findall("link")]
        for name in _QUANTITIES:
            for change in event.findall(name):
                values = _change(path, event, change)
                rows[name] += [(link, *values) for link in links if link is not None]
    capacities = [row for row in rows["flowCapacity"] if network.capacity[row[0]] > 0]
    factors = _capacity_factors(_in_order(capacities), network, problems)
    return Changes(factors, _in_order(rows["freespeed"]), _in_order(rows["lanes"]))


def change_windows(path: Path, network: Network, problems: Problems) -> LinkWindows:
    """Read change events as incidents, which change nothing but capacities."""
    changes = read_changes(path, network, problems)
    if len(changes.speed_changes.link) or len(changes.lane_changes.link):
        fix = "Name the file as the config's inputChangeEventsFile."
        problems.fault(f"{path}: incidents change only flowCapacity, not freespeed or lanes. {fix}")
    return changes.capacity_factors


def _events(path: Path) -> Iterator[Element]:
    return xmlfile.stream(path, ["networkChangeEvents"], ["networkChangeEvent"])[1]


def _change(path: Path, event: Element, change: Element) -> tuple[float, float, float]:
    """Its time, factor and offset."""
    time = time_of(path, event, "startTime", nan)
    value = number_of(path, change, "value")
    kinds = {"absolute": (0.0, value), "scalefactor": (value, 0.0), "offset": (1.0, value)}
    kind = change.get("type", "").lower()
    if isnan(time) or kind not in kinds:
        cause = "a change needs a startTime, and the type absolute, scaleFactor or offset."
        raise InputError(f"{xmlfile.place(path, event)}: {cause}")
    return time, *kinds[kind]


def _in_order(rows: list[tuple]) -> LinkChanges:
    link, time, factor, offset = (
        np.array(sorted(rows, key=lambda row: row[:2]), float).reshape(-1, 4).T.copy()
    )
    return frozen(LinkChanges(link.astype(np.int32), time, factor, offset))


def _capacity_factors(changes: LinkChanges, network: Network, problems: Problems) -> LinkWindows:
    flows = changes.windows(network.capacity / 3600)
    exact = flows.value * 3600 / network.capacity[flows.link]
    factor = np.array([float(f"{each:.12g}") for each in exact])  # So that a restored capacity is exactly 1.
    if (factor > LIKELY_FACTOR).any():
        at = factor.argmax()
        link = network.link_ids[flows.link[at]]
        problems.notes.append(
            f"A change event gives link {link!r} the flowCapacity {flows.value[at]:g}. "
            f"That is vehicles per second, and {factor[at]:,.0f} times the link's capacity."
        )
    kept = (factor != 1) & (flows.start < flows.end)
    return LinkWindows._make(column[kept] for column in flows._replace(value=factor))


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
    yield f"{xmlfile.DECLARATION}<networkChangeEvents {schema_attributes('networkChangeEvents')}>\n"
    for time, content in sorted(events, key=lambda event: event[0]):
        yield f'<networkChangeEvent startTime="{xmlfile.clock(time)}">{content}</networkChangeEvent>\n'
    yield "</networkChangeEvents>\n"


def _other_changes(path: Path, network: Network) -> Iterator[tuple[float, str]]:
    """The time and content of events for all that a file changes, but for the capacities that we hold."""
    for event in _events(path):
        for link in event.findall("link"):
            number = network.link_index.get(link.get("refId", ""))
            modelled = (
                ("link", "flowCapacity") if number is not None and network.capacity[number] > 0 else ("link",)
            )
            others = [each for each in event if each.tag not in modelled]
            if others:
                parts = (
                    f"<{each.tag}{as_xml(other_attributes(each, used()))[0]}/>" for each in (link, *others)
                )
                yield time_of(path, event, "startTime", 0), "".join(parts)
