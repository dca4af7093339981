"""What the files of tolls and of capacity changes share."""

from collections.abc import Callable, Iterator
from math import inf, isfinite, isnan
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.windows import NEVER, LinkWindows, step_functions

Window = tuple[int, float, float, float]
"""A link, a start, an end and a value."""
Reader = Callable[[Path, Network, Problems], LinkWindows]


def link_windows(rows: list[Window]) -> LinkWindows:
    link, start, end, value = np.array(rows, dtype=np.float64).reshape(-1, 4).T.copy()
    return LinkWindows(link.astype(np.int32), start, end, value)


def flattened(windows: LinkWindows, network: Network, combine: np.ufunc) -> Iterator[Window]:
    """The same values in windows that do not overlap, in order, without those that have no effect."""
    table = step_functions(windows, len(network.link_ids), combine)
    for link in np.unique(windows.link).tolist():
        steps = slice(table.first[link], table.first[link + 1])
        ends = table.until[steps].tolist()
        for start, end, value in zip([0.0, *ends], ends, table.value[steps].tolist(), strict=False):
            if value != table.neutral and start < end:
                yield link, start, inf if end >= NEVER else end, value


def read_strictly(reader: Reader, path: Path, network: Network) -> LinkWindows:
    """Read a file that was asked for by name: what it holds and we do not model is a fault too."""
    problems = Problems()
    with problems.carry_on():
        windows = reader(path, network, problems)
    for note in problems.notes:
        problems.fault(f"{path}: {note}")
    problems.stop_if_any()
    return windows


def link_of(path: Path, element: Element, name: str, network: Network, problems: Problems) -> int | None:
    """The link that an attribute names; None, and a fault, if the network has no such link."""
    link = network.link_index.get(element.get(name, ""))
    if link is None:
        cause = f"the link {element.get(name)!r} is not in the network. Correct or remove it."
        problems.fault(f"{xmlfile.place(path, element)}: {cause}", path)
    return link


def time_of(path: Path, element: Element, name: str, default: float) -> float:
    try:
        time = xmlfile.seconds(element.get(name))
    except ValueError as error:
        raise InputError(f"{xmlfile.place(path, element)}: {name} {error}") from None
    return default if isnan(time) else time


def number_of(path: Path, element: Element, name: str) -> float:
    if not isfinite(value := xmlfile.number(element.get(name))):
        raise InputError(
            f"{xmlfile.place(path, element)}: {name}={element.get(name)!r}. Give a number, as in 1.5."
        )
    return value
