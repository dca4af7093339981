"""What any network must satisfy, whichever format it comes in, and putting points on its links."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kineplan.traffic.base.arrays import Flags, Floats, Indices, Objects, objects
from kineplan.traffic.formats.crs import in_degrees
from kineplan.traffic.formats.problems import Place, Problems
from kineplan.traffic.formats.xmlfile import MAX_SECONDS
from kineplan.traffic.model.attributes import NO_ATTRIBUTES
from kineplan.traffic.model.network import Network, without_modes
from kineplan.traffic.model.snapping import nearest_links

NO_LINK = -1
UNKNOWN_LINK = -2
"""A link that could not be found. That is a fault already."""
FAR_METRES = 5000
"""An activity that is farther than this from the nearest road earns a note."""


def number_ids(ids: Objects, place: Place, problems: Problems) -> dict[str, int]:
    """Each id's position. An empty or repeated id is a fault."""
    index = dict(zip(ids[::-1], range(len(ids) - 1, -1, -1), strict=True))
    if len(index) < len(ids):
        again = np.array([index[each] != i for i, each in enumerate(ids)])
        problems.each(again, lambda i: f"{place(i)} is there twice. Give each its own id.")
    problems.each(ids == "", lambda i: f"{place(i)} has no id. Give it one.")
    return index


def look_up(
    ids: Sequence | Objects, index: dict[str, int], what: str, place: Place, problems: Problems
) -> Indices:
    """The position of each of `ids` in `index`; -1, and a fault, for one that is not there."""
    found = np.array([index.get(each, -1) for each in ids], dtype=np.int32)
    problems.each(found < 0, lambda i: f"{place(i)} names the unknown {what} {ids[i]!r}. Add or correct it.")
    return found


def spaceless(ids: Objects) -> Objects:
    """Ids with underscores for spaces, which separate the links of a route."""
    return objects("_".join(each.split()) for each in ids)


def checked(network: Network, source: str, place: Place, problems: Problems) -> Network:
    """Report what would spoil a run. Links that no car could ever leave are closed to cars."""
    car = network.car
    if np.median(network.length) < 0.5 and in_degrees(network):
        fix = "Project the network to a coordinate system in metres, and compute the lengths again."
        problems.fault(f"{source}: the median length, {np.median(network.length):.2g}, is in degrees. {fix}")
    spaced = np.array([len(each.split()) > 1 or each != each.strip() for each in network.link_ids])
    problems.each(car & spaced, lambda i: f"{place(i)} has a space in its id, which breaks routes. Use _.")

    def note(links: Flags, what: str) -> None:
        if links.any():
            problems.notes.append(
                f"{links.sum():,} {what}. The first is {network.link_ids[links.argmax()]!r}."
            )

    instant = car & ((network.length == 0) | np.isinf(network.freespeed))
    note(instant, "car links have no length or an infinite speed; each takes one second to cross")
    stopped = (network.freespeed == 0) | (network.length / MAX_SECONDS > network.freespeed)
    shut = car & (stopped | (network.capacity == 0))
    note(shut, "links have no capacity or no speed, and are closed to cars")
    modes = network.modes.copy()
    modes[shut] = [without_modes(each, ["car"]) for each in modes[shut]]
    attributes = dict(network.attributes.links)
    for link in np.flatnonzero(shut | stopped):  # They are written again as they came.
        given = attributes.get(network.link_ids[link], NO_ATTRIBUTES).with_value("modes", network.modes[link])
        attributes[network.link_ids[link]] = given.with_value("freespeed", str(network.freespeed[link]))
    return replace(
        network,
        modes=modes,
        freespeed=np.where(stopped, np.maximum(network.length, 1) / MAX_SECONDS, network.freespeed),
        capacity=np.minimum(network.capacity, 1e12),
        attributes=replace(network.attributes, links=attributes),
    )


def snap(network: Network, x: Floats, y: Floats, source: str, problems: Problems) -> Indices:
    """The `nearest_links` of points from `source`, which must be in the network's coordinate system."""
    if not network.car.any():
        problems.fault("No link of the network is open to cars. Add car to the modes of the roads.")
        return np.full(len(x), UNKNOWN_LINK, dtype=np.int32)
    links, distance = nearest_links(network, x, y)
    far = int(distance.argmax())
    extent = np.hypot(np.ptp(network.node_x), np.ptp(network.node_y))
    if np.median(distance) > max(extent, 1 if in_degrees(network) else 50_000):
        problems.fault(
            f"{source}: coordinates such as ({x[far]:g}, {y[far]:g}) lie far from the network, which is "
            f"round ({network.node_x.mean():g}, {network.node_y.mean():g}). Use one coordinate system."
        )
    elif distance[far] > FAR_METRES:
        problems.notes.append(
            f"{(distance > FAR_METRES).sum():,} activities lie over {FAR_METRES / 1000:g} km from their "
            f"link; the farthest, at ({x[far]:.0f}, {y[far]:.0f}), {distance[far] / 1000:.1f} km."
        )
    return links
