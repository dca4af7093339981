"""The link of a point, as MATSim finds it: of a mode's links at the nearest node, the closest."""

import numpy as np

from kineplan.traffic.base.arrays import Floats, Indices
from kineplan.traffic.model.network import Network

_POINTS_PER_BLOCK = 1 << 18


def nearest_links(network: Network, x: Floats, y: Floats, mode: str = "car") -> tuple[Indices, Floats]:
    """Each point's link, and its distance from that. Of equally close links, the first by id wins."""
    from scipy.spatial import KDTree

    by_id = np.argsort(network.link_ids)
    roads = by_id[network.open_to(mode)[by_id]]
    ends = np.column_stack([network.from_node[roads], network.to_node[roads]]).ravel()
    order = np.argsort(ends, kind="stable")
    links_by_node = np.repeat(roads, 2)[order]
    nodes, first, degree = np.unique(ends[order], return_index=True, return_counts=True)
    points, distinct = np.unique(network.node_x[nodes] + 1j * network.node_y[nodes], return_index=True)
    tree = KDTree(np.column_stack([points.real, points.imag]))
    best = np.empty(len(x), dtype=np.int32)
    distance = np.full(len(x), np.inf)
    for start in range(0, len(x), _POINTS_PER_BLOCK):
        block = np.arange(start, min(start + _POINTS_PER_BLOCK, len(x)))
        node = distinct[tree.query(np.column_stack([x[block], y[block]]))[1]]
        for rank in range(degree[node].max()):
            has_more = degree[node] > rank
            block = block[has_more]
            node = node[has_more]
            link = links_by_node[first[node] + rank]
            found = _distance(network, link, x[block], y[block])
            closer = found < distance[block]
            best[block[closer]] = link[closer]
            distance[block[closer]] = found[closer]
    return best, distance


def _distance(network: Network, link: np.ndarray, x: Floats, y: Floats) -> Floats:
    near_x, near_y = nearest_points(network, link, x, y)
    east = near_x - x
    north = near_y - y
    return np.sqrt(east * east + north * north)


def nearest_points(network: Network, link: np.ndarray, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """For each point, the nearest on its link.

    The arithmetic follows MATSim's step by step: rounding decides between a street's two directions.
    """
    x0 = network.node_x[network.from_node[link]]
    y0 = network.node_y[network.from_node[link]]
    x1 = network.node_x[network.to_node[link]]
    y1 = network.node_y[network.to_node[link]]
    dx = x1 - x0
    dy = y1 - y0
    square = dx * dx + dy * dy
    along = np.maximum(((x - x0) * dx + (y - y0) * dy) / np.where(square > 0, square, 1), 0)
    return np.where(along >= 1, x1, x0 + along * dx), np.where(along >= 1, y1, y0 + along * dy)
