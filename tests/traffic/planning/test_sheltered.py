"""The links that the ledger leaves out."""

from dataclasses import replace

import numpy as np
import pytest

from kineplan import traffic
from kineplan.traffic.builtin import HOME, WORK, daily_tours, road_network
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.planning.ledger.sheltered import links_without_queues, sheltered_links


def road(capacity, starts, length=5000):
    """A row of links, which cars join at 07:00 on the links `starts` and drive to its end."""
    count = len(capacity)
    places = [(length * node, 0) for node in range(count + 1)]
    network = road_network(
        places, range(count), range(1, count + 1), length=length, freespeed=10, capacity=capacity
    )
    links = np.stack([starts, np.full(len(starts), count - 1)], axis=1)
    kinds = {"home": HOME, "work": WORK}
    return daily_tours("road", network, kinds, ("home", "work"), links=links, end_time=[7 * 3600, np.nan])


@pytest.mark.parametrize("seed", range(5))
def test_nobody_waits_on_a_sheltered_link_in_the_simulator(seed):
    capacity = np.random.default_rng(seed).choice([300, 600, 1200], 12)
    city = road(capacity, np.zeros(200, int))
    sheltered = sheltered_links(city)
    assert list(sheltered) == [False, *(np.diff(capacity) >= 0)]
    day = traffic.simulate(city)
    assert day.links["delay_hours"][sheltered].max() * 3600 / 200 <= 1  # The clock has whole seconds.
    assert day.links["delay_hours"].sum() > 1


def test_a_link_stays_in_if_cars_queue_on_it_all_the_same():
    joined = road([600] * 4, np.repeat([0, 1], 200))
    assert list(links_without_queues(joined, traffic.simulate(joined).passages)[:3]) == [False, False, True]
    spilt = road([600, 600, 60, 600], np.zeros(50, int), length=50)
    assert not links_without_queues(spilt, traffic.simulate(spilt).passages)[1]


def test_a_link_with_an_incident_is_never_left_out():
    incident = LinkWindows(np.array([1], np.int32), np.array([0.0]), np.array([9e4]), np.array([0.5]))
    city = replace(road([600] * 4, np.zeros(5, int)), capacity_factors=incident)
    assert list(sheltered_links(city)) == [False, False, False, True]
