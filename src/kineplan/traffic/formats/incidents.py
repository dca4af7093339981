"""Capacities that change during the day: a table of incidents, or MATSim's network change events."""

from collections.abc import Iterator
from math import inf, isnan, nan
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.tables import read_table
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.network import spaceless
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.windows import (
    flattened,
    link_of,
    link_windows,
    number_of,
    read_strictly,
    time_of,
)
from kineplan.traffic.scenario import LinkWindows, Network

if TYPE_CHECKING:
    import pandas as pd

_LINK, _START, _END = ("link", "link_id"), ("start", "start_time"), ("end", "end_time")
_FACTOR = ("capacity_factor", "factor")
_NAMESPACE = "http://www.matsim.org/files/dtd"


def read_incidents(source: "StrPath | pd.DataFrame", network: Network) -> LinkWindows:
    """The shares of flow capacity that remain.

    `source` is a table with the columns link, start, end and capacity_factor, where an empty end means never,
    or, if its name has ".xml", a file of network change events.
    """
    if isinstance(source, str | Path) and ".xml" in map(str.lower, Path(source).suffixes):
        return read_strictly(change_windows, Path(source), network)
    problems = Problems()
    table = read_table(source, [_LINK, _START, _END, _FACTOR], report=problems.fault, label="incidents")
    ids = table.ids(_LINK, network.link_index)
    link = np.array([network.link_index.get(each, -1) for each in spaceless(ids)], dtype=np.int32)
    table.reject((link < 0) & (ids != ""), _LINK, "is not in the network. Correct or remove it.")
    start, end = table.times(_START), np.nan_to_num(table.times(_END, missing=True), nan=inf)
    table.reject(end <= start, _END, "is not after the start. Count hours past 24 for the next day.")
    factor = table.numbers(_FACTOR, minimum=0)
    table.reject(factor > 10, _FACTOR, "is over 10. Give the share that remains: 0.5 for half, 0 for closed.")
    problems.stop_if_any()
    return LinkWindows(link, start, end, factor)


def change_windows(path: Path, network: Network, problems: Problems) -> LinkWindows:
    """Read change events. Each changes the capacity that holds at its time, until the link's next."""
    changes, others = [], set()
    for event in xmlfile.stream(path, ["networkChangeEvents"], ["networkChangeEvent"])[1]:
        links = [link_of(path, each, "refId", network, problems) for each in event.findall("link")]
        others |= {each.tag for each in event} - {"link", "flowCapacity"}
        for change in event.findall("flowCapacity"):
            time, value = time_of(path, event, "startTime", nan), number_of(path, change, "value")
            kind = change.get("type", "").lower()
            if isnan(time) or kind not in ("absolute", "scalefactor", "offset"):
                cause = "a change needs a startTime, and the type absolute, scaleFactor or offset."
                raise InputError(f"{xmlfile.place(path, event)}: {cause}")
            changes += [(link, time, kind, value) for link in links if link is not None and network.car[link]]
    if others:
        what = " and ".join(sorted(others))
        problems.notes.append(f"{path}: changes of {what} are not modelled, only those of flowCapacity.")
    changes.sort(key=lambda change: change[:2])
    rows, factors = [], dict[int, float]()
    for (link, time, kind, value), after in zip(changes, [*changes[1:], None], strict=False):
        before, share = factors.get(link, 1.0), value * 3600 / network.capacity[link]  # Vehicles a second.
        factor = {"absolute": share, "scalefactor": before * value, "offset": before + share}[kind]
        factors[link] = factor = float(f"{max(factor, 0):.12g}")  # So that a restored capacity is exactly 1.
        end = after[1] if after and after[0] == link else inf
        if factor != 1 and time < end:
            rows.append((link, time, end, factor))
    return link_windows(rows)


def change_events_xml(factors: LinkWindows, network: Network) -> Iterator[str]:
    changes = {}
    for link, start, end, factor in flattened(factors, network, np.multiply):
        changes[start, link], changes[end, link] = factor, 1.0
    yield f'{xmlfile.DECLARATION}<networkChangeEvents xmlns="{_NAMESPACE}"\n'
    yield ' xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"\n'
    yield f' xsi:schemaLocation="{_NAMESPACE} {_NAMESPACE}/networkChangeEvents.xsd">\n'
    for (time, link), factor in sorted(changes.items()):
        if time < inf:
            yield (
                f'<networkChangeEvent startTime="{xmlfile.clock(time)}">'
                f'<link refId="{xmlfile.escape(network.link_ids[link])}"/>'
                f'<flowCapacity type="absolute" value="{factor * float(network.capacity[link]) / 3600}"/>'
                "</networkChangeEvent>\n"
            )
    yield "</networkChangeEvents>\n"
