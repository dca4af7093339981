"""Changes of traffic by street, so that a road of many links is named once."""

from typing import NamedTuple

import numpy as np

from kineplan.report.places import street_name
from kineplan.traffic.base.arrays import Floats, Offsets
from kineplan.traffic.model.network import Network

_LEAST_SHARE = 0.05
"""A link counts only if its change is this share of the largest, or more."""
_ALIKE = 0.2
"""Nameless links in a row are one stretch while their changes differ by at most this share."""


class Street(NamedTuple):
    name: str
    links: Offsets
    peak: int
    """The link whose traffic changes most."""
    car_km: float


def gaining_streets(network: Network, change: Floats, margin: Floats, most: int) -> list[Street]:
    """The streets whose cars rise beyond chance, by the car kilometres that they gain.

    Args:
        network: The links.
        change: In each link's cars. Give its negative for the streets that lose.
        margin: That of each change, or NaN.
        most: How many to return.
    """
    counts = (change >= max(0.5, _LEAST_SHARE * change.max())) & ~(change <= margin)
    links = np.flatnonzero(counts)
    links = links[np.argsort(-change[links], kind="stable")]
    by_name: dict[str, list[int]] = {}
    for link in links.tolist():
        by_name.setdefault(street_name(network, network.link_ids[link]), []).append(link)
    nameless = by_name.pop("", [])
    groups = [*by_name.items(), *(("", stretch) for stretch in _stretches(network, nameless, change))]
    car_km = change * network.length / 1000
    streets = [
        Street(name, np.array(own), own[change[own].argmax()], car_km[own].sum()) for name, own in groups
    ]
    streets = sorted(streets, key=lambda street: -street.car_km)[:most]
    return [street._replace(name=street.name or _stretch_name(network, street.links)) for street in streets]


def _stretch_name(network: Network, links: Offsets) -> str:
    """The ids at its ends, and a street that it meets."""
    first, last = network.link_ids[links[[0, -1]]]
    name = f"links {first} to {last}" if len(links) > 1 else f"link {first}"
    nodes = np.append(network.from_node[links], network.to_node[links])
    meeting = network.link_ids[np.isin(network.from_node, nodes) | np.isin(network.to_node, nodes)]
    street = next(filter(None, (street_name(network, link) for link in meeting)), "")
    return f"{name} (off {street})" if street else name


def _stretches(network: Network, links: list[int], change: Floats) -> list[list[int]]:
    """`links` as chains, each in the order in which it is driven."""
    start = network.from_node
    end = network.to_node
    leaving: dict[int, list[int]] = {}
    entering: dict[int, list[int]] = {}
    for link in links:
        leaving.setdefault(start[link], []).append(link)
        entering.setdefault(end[link], []).append(link)
    free = set(links)

    def follow(link: int, at_node: dict[int, list[int]], ahead: np.ndarray, behind: np.ndarray) -> list[int]:
        chain = []
        while alike := [
            other
            for other in at_node.get(ahead[link], [])
            if other in free
            and ahead[other] != behind[link]
            and abs(change[other] - change[link]) <= _ALIKE * change[link]
        ]:
            link = alike[0]
            free.remove(link)
            chain.append(link)
        return chain

    stretches = []
    for link in links:
        if link in free:
            free.remove(link)
            before = follow(link, entering, start, end)
            stretches.append([*reversed(before), link, *follow(link, leaving, end, start)])
    return stretches
