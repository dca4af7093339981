"""The links that the ledger leaves out, and those that it prices by their load."""

from dataclasses import replace

import numpy as np
import pytest

from kineplan import traffic
from kineplan.traffic.builtin import HOME, WORK, daily_tours, road_network
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.planning.ledger.quiet import links_to_be_quiet, quiet_links
from kineplan.traffic.planning.ledger.sheltered import links_without_queues, mean_waits, sheltered_links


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


def left_out(city):
    return links_without_queues(city, mean_waits(city, traffic.simulate(city).passages))


def test_a_link_stays_in_if_cars_queue_on_it_all_the_same():
    joined = road([600] * 4, np.repeat([0, 1], 200))
    assert list(left_out(joined)[:3]) == [False, False, True]
    spilt = road([600, 600, 60, 600], np.zeros(50, int), length=50)
    assert not left_out(spilt)[1]


def test_a_link_with_an_incident_is_never_left_out():
    incident = LinkWindows(np.array([1], np.int32), np.array([0.0]), np.array([9e4]), np.array([0.5]))
    city = replace(road([600] * 4, np.zeros(5, int)), capacity_factors=incident)
    assert list(sheltered_links(city)) == [False, False, False, True]


def leaving_over(city, seconds):
    """The city with its departures spread evenly over so many seconds."""
    end_time = city.plans.end_time.copy()
    end_time[::2] += np.rint(np.linspace(0, seconds, len(end_time) // 2))
    return replace(city, plans=replace(city.plans, end_time=end_time))


def test_a_link_is_quiet_only_well_below_capacity_and_for_unpunctual_people():
    city = leaving_over(road([4000, 2000, 1100, 4000, 4000], np.zeros(1000, int)), 3600)
    day = traffic.simulate(city)
    waits = mean_waits(city, day.passages)
    assert list(quiet_links(day, waits, noise=300)[:4]) == [True, True, False, True]
    assert list(quiet_links(day, waits, noise=10)[:4]) == [True, False, False, True]
    assert not quiet_links(day, waits, noise=0).any()


def test_a_link_that_others_block_is_not_quiet():
    city = leaving_over(road([4000, 4000, 200, 4000], np.zeros(1000, int), length=50), 3600)
    day = traffic.simulate(city)
    assert not quiet_links(day, mean_waits(city, day.passages), noise=300)[1]


def test_the_first_epoch_keeps_the_entries_of_a_long_bottleneck():
    """By the point-queue model, the last of 1,000 cars in an hour waits 15 minutes at 800, and 90 at 400."""
    city = leaving_over(road([4000, 800, 400, 4000], np.zeros(1000, int)), 3600)
    quiet = links_to_be_quiet(city, city.plans.legs, city.plans.end_time[::2], noise=300)
    assert list(quiet[:3]) == [True, True, False]
