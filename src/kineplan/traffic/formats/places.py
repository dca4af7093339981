"""Where activities are: by link, by facility or by coordinates, resolved as MATSim does."""

from math import nan
from pathlib import Path

import numpy as np

from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.network import in_degrees
from kineplan.traffic.formats.population import NO_LINK, UNKNOWN_LINK, Draft
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.scenario import Floats, Indices, Network

FAR_METRES = 5000
"""An activity that is farther than this from the nearest road earns a note."""
_BLOCK = 1 << 18


def nearest_links(network: Network, x: Floats, y: Floats) -> tuple[Indices, Floats]:
    """Each point's link and its distance: of the car links at the nearest node, the closest.

    Of equally close links, the first by id wins. The arithmetic follows MATSim's step by step, because
    rounding decides between the two directions of a street.
    """
    from scipy.spatial import KDTree

    by_id = np.argsort(network.link_ids)
    links = np.repeat(by_id[network.car[by_id]], 2)
    ends = np.column_stack([network.from_node[links[::2]], network.to_node[links[::2]]]).ravel()
    order = np.argsort(ends, kind="stable")
    links = links[order]
    nodes, first, degree = np.unique(ends[order], return_index=True, return_counts=True)
    points, distinct = np.unique(network.node_x[nodes] + 1j * network.node_y[nodes], return_index=True)
    tree = KDTree(np.column_stack([points.real, points.imag]))
    best, distance = np.empty(len(x), dtype=np.int32), np.full(len(x), np.inf)
    for start in range(0, len(x), _BLOCK):
        block = np.arange(start, min(start + _BLOCK, len(x)))
        node = distinct[tree.query(np.column_stack([x[block], y[block]]))[1]]
        for rank in range(degree[node].max()):
            block, node = block[degree[node] > rank], node[degree[node] > rank]
            link = links[first[node] + rank]
            found = _distance(network, link, x[block], y[block])
            closer = found < distance[block]
            best[block[closer]], distance[block[closer]] = link[closer], found[closer]
    return best, distance


def _distance(network: Network, link: np.ndarray, x: Floats, y: Floats) -> Floats:
    x0, y0 = network.node_x[network.from_node[link]], network.node_y[network.from_node[link]]
    x1, y1 = network.node_x[network.to_node[link]], network.node_y[network.to_node[link]]
    dx, dy = x1 - x0, y1 - y0
    square = dx * dx + dy * dy
    along = np.maximum(((x - x0) * dx + (y - y0) * dy) / np.where(square > 0, square, 1), 0)
    dx, dy = np.where(along >= 1, x1, x0 + along * dx) - x, np.where(along >= 1, y1, y0 + along * dy) - y
    return np.sqrt(dx * dx + dy * dy)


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


def read_facilities(path: Path, draft: Draft, network: Network, problems: Problems) -> tuple[Floats, Floats]:
    """Put activities that name no link on their facility's. Return each one's facility's x and y, or NaN."""
    facilities = {
        each.get("id"): (xmlfile.number(each.get("x")), xmlfile.number(each.get("y")), each.get("linkId"))
        for each in xmlfile.stream(path, ["facilities"], ["facility"])[1]
    }
    population, unknown = draft.population, (nan, nan, None)
    ids, link = population.kept.facility, population.link
    x, y = (np.array([facilities.get(each, unknown)[axis] for each in ids], dtype=float) for axis in (0, 1))
    for i in np.flatnonzero((link == NO_LINK) & (ids != "")).tolist():
        if (facility := facilities.get(ids[i])) is None and np.isnan(population.x[i]):
            link[i] = UNKNOWN_LINK
            problems.fault(
                f"{draft.place(i)} names the facility {ids[i]!r}, which {path} lacks. Add it.", path
            )
        elif facility and facility[2]:
            link[i] = network.link_index.get(facility[2], UNKNOWN_LINK)
            if link[i] == UNKNOWN_LINK:
                cause = f"facility {ids[i]!r} is on the unknown link {facility[2]!r}. Correct it."
                problems.fault(f"{path}: {cause}", "facility link")
    known = np.maximum(np.abs(x), np.abs(y)) < xmlfile.MAX_METRES
    return np.where(known, x, nan), np.where(known, y, nan)


def locate(
    draft: Draft, network: Network, facilities: tuple[Floats, Floats] | None, problems: Problems
) -> tuple[Floats, Floats]:
    """Give each activity a link and coordinates. Return the points between which MATSim teleports."""
    population = draft.population
    link, x, y = population.link, population.x.copy(), population.y.copy()
    if facilities:
        x, y = (np.where(np.isnan(site), own, site) for site, own in zip(facilities, (x, y), strict=True))
    nowhere = (link == NO_LINK) & np.isnan(x)
    problems.each(
        nowhere, lambda i: f"{draft.place(i)} has an activity with no place. Give a link, or x and y."
    )
    if (loose := (link == NO_LINK) & ~nowhere).any():
        link[loose] = snap(network, x[loose], y[loose], str(draft.path), problems)
    bare, unplaced = np.isnan(x), np.isnan(population.x)
    start, end = network.from_node[link[bare].clip(0)], network.to_node[link[bare].clip(0)]
    for own, point, nodes in ((population.x, x, network.node_x), (population.y, y, network.node_y)):
        own[unplaced] = point[unplaced]
        own[bare], point[bare] = nodes[end], (nodes[start] + nodes[end]) / 2
    return x, y
