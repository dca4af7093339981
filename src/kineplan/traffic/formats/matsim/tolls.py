"""MATSim's road-pricing file."""

from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from math import inf
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.windows import (
    flattened,
    link_of,
    link_windows,
    number_of,
    read_strictly,
    time_of,
)
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.xmlfile import clock, escape
from kineplan.traffic.model.checks import check_windows
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.windows import LinkWindows

_MODELLED = ("link", "distance")


def read_tolls(path: StrPath, network: Network) -> LinkWindows:
    """Tolls, as money paid on entering a link.

    Args:
        path: A road-pricing scheme of type "link" or "distance".
        network: Whose links it names.
    """
    return read_strictly(toll_windows, Path(path), network)


def write_tolls(
    tolls: LinkWindows, network: Network, path: StrPath, *, inputs: Iterable[StrPath] = ()
) -> None:
    """Write tolls as a scheme of type "link".

    Args:
        tolls: Money paid on entering a link.
        network: Whose links they are on.
        path: The file to write.
        inputs: Files that it must not replace.
    """
    check_windows(tolls, network, "tolls")
    xmlfile.write_text(path, tolls_xml(tolls, network), inputs)


def is_modelled(path: Path) -> bool:
    return xmlfile.stream(path, ["roadpricing"], ["link"])[0].get("type", "").lower() in _MODELLED


def toll_windows(path: Path, network: Network, problems: Problems) -> LinkWindows:
    root, elements = xmlfile.stream(path, ["roadpricing"], ["link"])
    kind = root.get("type", "").lower()
    if kind not in _MODELLED:
        problems.notes.append(f"Tolls of type {kind!r} are not modelled. Use the type link or distance.")
        return LinkWindows()
    own = {link_of(path, each, "id", network, problems): _prices(path, each) for each in elements}
    shared = _prices(path, root)
    return link_windows(
        [
            (link, start, end, amount * (network.length[link] if kind == "distance" else 1))
            for link, prices in own.items()
            if link is not None
            for start, end, amount in prices or shared
        ]
    )


def _prices(path: Path, parent: Element) -> list[tuple[float, float, float]]:
    """The start, end and amount of each <cost>. Where they overlap, the first holds, as in MATSim."""
    costs = []
    for cost in parent.findall("cost"):
        start = time_of(path, cost, "start_time", 0)
        end = time_of(path, cost, "end_time", inf)
        if end < start:
            raise InputError(f"{xmlfile.place(path, cost)}: it ends before it starts. Count hours past 24.")
        costs.append((start, end, number_of(path, cost, "amount")))
    if all(before[1] <= after[0] for before, after in pairwise(costs)):
        return costs
    edges = np.unique([cost[:2] for cost in costs])
    amounts = np.zeros(len(edges) - 1)
    for start, end, amount in reversed(costs):
        amounts[slice(*np.searchsorted(edges, [start, end]))] = amount
    return list(zip(edges.tolist(), edges[1:].tolist(), amounts.tolist(), strict=False))


def tolls_xml(tolls: LinkWindows, network: Network) -> Iterator[str]:
    yield xmlfile.DECLARATION + xmlfile.doctype("roadpricing", "roadpricing_v1")
    yield '<roadpricing type="link" name="kineplan">\n<links>\n'
    for link, windows in groupby(flattened(tolls, network, np.add), key=lambda window: window[0]):
        costs = (
            f'\t<cost start_time="{clock(start)}"{_until(end)} amount="{amount}"/>\n'
            for _, start, end, amount in windows
        )
        yield f'<link id="{escape(network.link_ids[link])}">\n{"".join(costs)}</link>\n'
    yield "</links>\n</roadpricing>\n"


def _until(end: float) -> str:
    return f' end_time="{clock(end)}"' if end < inf else ""
