"""Setting the links of several networks side by side, matched by id."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Offsets
from kineplan.traffic.model.network import Network

_BY_LINK = ("link_ids", "length", "freespeed", "capacity", "lanes", "modes")
_BY_NODE = ("node_ids", "node_x", "node_y")


class CommonLinks(NamedTuple):
    network: Network
    """For drawing: the first network and the links that others add, open to cars if they are in any."""
    positions: dict[str, Offsets]
    """By name, where each network's links are in it."""

    def spread(self, name: str, values: Floats) -> Floats:
        """One network's `values`, by link along the last axis, on the common links: 0 where it has none."""
        links = len(self.network.link_ids)
        if np.array_equal(self.positions[name], np.arange(links)):
            return values
        common = np.zeros((*values.shape[:-1], links))
        common[..., self.positions[name]] = values
        return common


def common_links(networks: Mapping[str, Network]) -> CommonLinks:
    first = next(iter(networks.values()))
    common = first
    positions = {}
    for name, network in networks.items():
        if network is first:
            positions[name] = np.arange(len(first.link_ids))
        else:
            common, positions[name] = _with_links_of(common, network)
    return CommonLinks(common, positions)


def _with_links_of(common: Network, network: Network) -> tuple[Network, Offsets]:
    """`common` with the links that it lacks, each between nodes of its own; and where all links are in it."""
    position = np.array([common.link_index.get(link, -1) for link in network.link_ids])
    added = np.flatnonzero(position < 0)
    position[added] = len(common.link_ids) + np.arange(len(added))
    ends = np.concatenate([network.from_node[added], network.to_node[added]])
    more = {name: getattr(network, name)[added] for name in _BY_LINK}
    more |= {name: getattr(network, name)[ends] for name in _BY_NODE}
    more["from_node"], more["to_node"] = len(common.node_ids) + np.arange(len(ends)).reshape(2, -1)
    grown = common.extended(**more)
    modes = grown.modes.copy()
    modes[position[network.car]] = network.modes[network.car]
    return replace(grown, modes=modes), position
