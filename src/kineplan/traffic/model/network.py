"""The network: nodes, one-way links, and the turns that cars may not make."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kineplan.traffic.base.arrays import Flags, Floats, Indices, Objects
from kineplan.traffic.base.frozen import Frozen, derived, frozen
from kineplan.traffic.model.attributes import NO_ATTRIBUTES, Attributes


@dataclass(frozen=True, eq=False, repr=False)
class NetworkAttributes:
    """What a network's file says besides. Nodes and links go by id, and those with nothing are left out."""

    network: Attributes = NO_ATTRIBUTES
    all_links: Attributes = NO_ATTRIBUTES
    nodes: dict[str, Attributes] = field(default_factory=dict)
    links: dict[str, Attributes] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Network(Frozen):
    """Nodes and one-way links."""

    node_ids: Objects
    node_x: Floats
    node_y: Floats
    link_ids: Objects
    from_node: Indices
    to_node: Indices
    length: Floats
    freespeed: Floats
    """Metres per second. May be infinite."""
    capacity: Floats
    """Vehicles per hour, before the flow factor."""
    lanes: Floats
    modes: Objects
    """Each link's modes, joined by commas."""
    banned_turns: tuple[tuple[int, ...], ...] = ()
    """Sequences of two or more links that a car may not drive."""
    cell_size: float = 7.5
    """The length of lane that a standing car takes."""
    crs: str = ""
    """The coordinate system, as declared. Empty if none is."""
    attributes: NetworkAttributes = field(default_factory=NetworkAttributes)

    def extended(self, **rows: ArrayLike) -> "Network":
        """This network with more nodes or links. `rows` go by column; a plain value serves each new link."""
        links = np.size(rows.get("link_ids", ()))
        grown: dict[str, Any] = {
            name: np.append(getattr(self, name), more if np.ndim(more) else np.full(links, more))
            for name, more in rows.items()
        }
        return replace(self, **grown)

    def open_to(self, mode: str) -> Flags:
        """Which links a mode may use."""
        if mode not in self._open_to:
            admits = {modes: mode in modes.split(",") for modes in set(self.modes)}
            self._open_to[mode] = frozen(np.array([admits[modes] for modes in self.modes], dtype=np.bool_))
        return self._open_to[mode]

    def open_to_any(self, modes: Sequence[str]) -> Flags:
        return np.any([self.open_to(mode) for mode in modes], axis=0)

    @cached_property
    def _open_to(self) -> dict[str, Flags]:
        return {}

    @derived
    def car(self) -> Flags:
        """Which links are open to cars."""
        return self.open_to("car")

    @cached_property
    def link_index(self) -> dict[str, int]:
        """Each link's number, by its id."""
        return {link: number for number, link in enumerate(self.link_ids)}

    @derived
    def drive_seconds(self) -> Indices:
        """Whole seconds to drive each link's length. Crossing the node at its end takes one more."""
        return np.floor(self.length / self.freespeed).astype(np.int32)

    @derived
    def free_seconds(self) -> Floats:
        """The time from entering each link to entering the next, on the empty road."""
        return self.drive_seconds.astype(float) + 1

    @derived
    def beelines(self) -> Floats:
        """The distance between each link's nodes, in the unit of the coordinates."""
        east = self.node_x[self.to_node] - self.node_x[self.from_node]
        north = self.node_y[self.to_node] - self.node_y[self.from_node]
        return np.hypot(east, north)


def without_modes(modes: str, closed: Sequence[str]) -> str:
    """A link's modes, once it is closed to some."""
    return ",".join(mode for mode in modes.split(",") if mode not in closed)


def connected_core(network: Network) -> Network:
    """The network with just the car links of its largest part in which every node reaches every other."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    nodes = len(network.node_ids)
    ends = network.from_node[network.car], network.to_node[network.car]
    roads = csr_array((np.ones(network.car.sum()), ends), (nodes, nodes))
    part = connected_components(roads, connection="strong")[1]
    inside = part == np.bincount(part).argmax()
    keep = network.car & inside[network.from_node] & inside[network.to_node]
    return replace(network, modes=np.where(keep, network.modes, "")) if keep.any() else network
