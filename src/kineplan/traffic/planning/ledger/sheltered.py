"""Links on which no queue forms, so that the ledger can leave them out.

A link is *sheltered* if only one other leads into it, and that one lets cars through no faster. Cars then
reach its end as far apart as its tokens are. Maps cut their roads into many such links.
"""

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.traffic.base.arrays import Flags, Floats, items_of, offsets, owners
from kineplan.traffic.base.frozen import once_each
from kineplan.traffic.model.links import link_parameters
from kineplan.traffic.model.passages import NOT_LEFT, Passages, reached_end
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.routing.ledger import empty_ledger

TRIFLING_WAIT = 0.05
"""Headways, as a mean over the cars on a link."""


@once_each
def sheltered_links(scenario: Scenario) -> Flags:
    """U-turns are too few to count. A link that changes during the day neither has shelter nor gives it."""
    network = scenario.network
    links = empty_ledger(scenario).links
    roads = np.flatnonzero(network.open_to_any(scenario.settings.main_modes))
    by_end = roads[np.argsort(network.to_node[roads], kind="stable")]
    first_into = offsets(np.bincount(network.to_node[roads], minlength=len(network.node_ids)))
    first, positions = items_of(first_into, network.from_node)
    link = owners(first)
    feeder = by_end[positions]
    leads_on = network.from_node[feeder] != network.to_node[link]
    shelters = leads_on & (links["headway"][feeder] >= links["headway"][link]) & ~links["varies"][feeder]
    feeders, sheltering = (np.bincount(link, each, len(links)) for each in (leads_on, shelters))
    return (feeders == 1) & (sheltering == 1) & ~links["varies"]


def links_without_queues(scenario: Scenario, waits: Floats) -> Flags:
    """The sheltered links on which cars hardly waited, by their `mean_waits`.

    They can wait even there: behind cars that start on the link, behind a bus, or for a full link ahead.
    """
    return sheltered_links(scenario) & (waits <= TRIFLING_WAIT)


def mean_waits(scenario: Scenario, day: Passages) -> Floats:
    """By link, in headways. It is infinite if a car never got off."""
    headway = link_parameters(scenario).headway
    waits = np.zeros((len(headway), 2))
    _add_waits(day, waits)
    seconds, cars = waits.T
    return seconds / (headway * np.maximum(1, cars))


@lean_kernel
def _add_waits(day: Passages, waits: Floats) -> None:
    """By link, the seconds waited and the number of cars."""
    for leg in range(len(day.leg_departure)):
        for at in range(day.route_first[leg], day.route_first[leg + 1] - 1):
            link = day.route_links[at]
            ready = reached_end(day, leg, at)
            if not np.isnan(ready):
                waits[link, 0] += np.inf if day.left[at] == NOT_LEFT else day.left[at] - 1 - ready
                waits[link, 1] += 1
