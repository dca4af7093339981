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
from kineplan.traffic.model.windows import AreaTolls, CordonTolls, LinkWindows

_KINDS = {"link": LinkWindows, "distance": LinkWindows, "cordon": CordonTolls, "area": AreaTolls}


def read_tolls(path: StrPath, network: Network) -> LinkWindows:
    """Tolls, as money by link and time.

    Args:
        path: A road-pricing scheme of type "link", "distance", "cordon" or "area".
        network: Whose links it names.
    """
    return read_strictly(toll_windows, Path(path), network)


def write_tolls(
    tolls: LinkWindows, network: Network, path: StrPath, *, inputs: Iterable[StrPath] = ()
) -> None:
    """Write tolls as a road-pricing scheme.

    Args:
        tolls: Money paid on entering a link.
        network: Whose links they are on.
        path: The file to write.
        inputs: Files that it must not replace.
    """
    check_windows(tolls, network, "tolls")
    xmlfile.write_text(path, tolls_xml(tolls, network), inputs)


def toll_windows(path: Path, network: Network, problems: Problems) -> LinkWindows:
    root, elements = xmlfile.stream(path, ["roadpricing"], ["link"])
    kind = root.get("type", "").lower()
    if kind not in _KINDS:
        raise InputError(
            f"{xmlfile.place(path, root)}: the type {kind!r} is unknown. Use one of: {', '.join(_KINDS)}."
        )
    own = {link_of(path, each, "id", network, problems): _prices(path, each) for each in elements}
    shared = _prices(path, root)
    windows = link_windows(
        [
            (link, start, end, amount * (network.length[link] if kind == "distance" else 1))
            for link, prices in own.items()
            if link is not None
            for start, end, amount in prices or shared
        ]
    )
    return _KINDS[kind](*windows)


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
    kind = next(name for name, each in _KINDS.items() if type(tolls) is each)
    yield f'<roadpricing type="{kind}" name="kineplan">\n<links>\n'
    if kind == "area":  # MATSim wants one set of prices for all its links.
        yield from _area_xml(tolls, network)
        return
    for link, windows in groupby(flattened(tolls, network, np.add), key=lambda window: window[0]):
        costs = (_cost(*window[1:]) for window in windows)
        yield f'<link id="{escape(network.link_ids[link])}">\n{"".join(costs)}</link>\n'
    yield "</links>\n</roadpricing>\n"


def _area_xml(tolls: LinkWindows, network: Network) -> Iterator[str]:
    windows = list(flattened(tolls, network, np.add))
    links = dict.fromkeys(window[0] for window in windows)
    prices = dict.fromkeys(window[1:] for window in windows)
    if len(windows) != len(links) * len(prices):
        raise InputError("An area's toll must be the same on all its links.")
    yield from (f'<link id="{escape(network.link_ids[link])}"/>\n' for link in links)
    yield "</links>\n"
    yield from (_cost(*price) for price in prices)
    yield "</roadpricing>\n"


def _cost(start: float, end: float, amount: float) -> str:
    return f'\t<cost start_time="{clock(start)}"{_until(end)} amount="{amount}"/>\n'


def _until(end: float) -> str:
    return f' end_time="{clock(end)}"' if end < inf else ""
