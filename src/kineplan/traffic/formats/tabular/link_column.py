"""The column in which a table of counts, probes or incidents names a network's links."""

import numpy as np

from kineplan.tables import Table
from kineplan.traffic.base.arrays import Indices
from kineplan.traffic.formats.network_checks import NO_LINK, spaceless
from kineplan.traffic.model.network import Network

LINK = ("link", "link_id")
"""The names that it may have."""


def link_numbers(table: Table, network: Network) -> Indices:
    """Each row's link. One that the network lacks is reported, and is `NO_LINK`."""
    ids = spaceless(table.ids(LINK, network.link_index))
    links = np.array([network.link_index.get(each, NO_LINK) for each in ids], np.int32)
    table.reject((links == NO_LINK) & (ids != ""), LINK, "is not in the network. Correct or remove it.")
    return links
