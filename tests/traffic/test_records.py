from dataclasses import replace

import numpy as np
import pytest

from kineplan import traffic
from kineplan.traffic.builtin import daily_tours, road_network
from kineplan.traffic.model.parameters import ActivityScoring, Settings
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.records.link_totals import link_profile, time_edges
from kineplan.traffic.records.trip_totals import free_trip_seconds, route_counts, trip_counts


def corridor(**changes):
    """One car leaves link 1 at second 100, and drives links 2 and 3 in 200 seconds each."""
    places = [(0, 0), (1, 0), (2, 0), (3, 0)]
    network = road_network(places, [0, 1, 2], [1, 2, 3], length=2000, freespeed=10, capacity=3600)
    tours = {"links": np.array([[0, 2]]), "end_time": [100, np.nan]}
    return replace(daily_tours("line", network, {"a": ActivityScoring(3600)}, ("a", "a"), **tours), **changes)


def shut(start, end):
    return LinkWindows(np.array([1], np.int32), np.array([start]), np.array([end]), np.array([0.0]))


def test_a_car_counts_in_every_interval_that_it_spends_on_a_link():
    profile = link_profile(traffic.simulate(corridor()), np.arange(0.0, 601, 150))
    assert profile.cars.T.tolist() == [[1, 1, 0, 0, 0], [1, 1, 1, 1, 0], [1, 0, 0, 1, 1]]
    assert profile.presence.T.tolist() == [[1, 1, 0, 0, 0], [201, 49, 150, 2, 0], [200, 0, 0, 148, 52]]
    assert not profile.delay.any()


def test_a_car_that_never_gets_out_shows_where_it_stands():
    day = traffic.simulate(corridor(capacity_factors=shut(0.0, np.inf), settings=Settings(end_time=5000)))
    profile = link_profile(day, np.arange(0.0, 6001, 1000))
    assert day.unfinished_trips == 1
    assert profile.delay[0].tolist() == [0, day.stuck[0] - 101 - 201, 0]
    assert profile.cars[0].tolist() == [1, 1, 0]


@pytest.mark.parametrize("seed", range(3))
def test_profiles_add_up_to_the_tables(seed):
    day = traffic.simulate(traffic.grid(4, 600, capacity=120, seed=seed), jitter=5, seed=seed)
    edges = time_edges([day])
    profile = link_profile(day, edges)
    assert profile.delay[0].sum() > 3600
    np.testing.assert_allclose(profile.delay[0] / 3600, day.links["delay_hours"])
    np.testing.assert_allclose(profile.presence[1:].sum(axis=0), profile.presence[0])
    assert profile.presence[0].sum() == day.trip_seconds.sum()
    assert (day.trip_seconds - free_trip_seconds(day)).sum() == profile.delay[0].sum()
    begin, end, under_way = trip_counts(day, edges)
    assert begin.sum() == end.sum() == 1800
    assert under_way.min() == under_way[-1] == 0


def test_routes_are_counted_between_the_busiest_pair_of_links():
    town = traffic.synthtown(people=10)
    links = town.plans.legs.route_links.copy().reshape(10, -1)
    links[:3, 1:3] = 1, 10
    other = traffic.simulate(
        town, replace(town.plans, legs=replace(town.plans.legs, route_links=links.ravel()))
    )
    found = route_counts({"a": traffic.simulate(town), "b": other}, least_share=0.5)
    assert [route.tolist() for route in found.routes] == [[0, 1, 10, 19], [0, 5, 14, 19]]
    assert {name: cars.tolist() for name, cars in found.cars.items()} == {"a": [0, 10], "b": [3, 7]}
    assert route_counts({"b": other}, least_share=0.6) is None


@pytest.mark.parametrize(("end_time", "waits_until"), [(5000, 5000), (np.inf, 86400)])
def test_the_wait_at_a_link_that_never_opens_counts_in_the_table_as_on_the_map(end_time, waits_until):
    city = corridor(capacity_factors=shut(0.0, np.inf), settings=Settings(end_time=end_time))
    day = traffic.simulate(city)
    delay = [0, waits_until - 101 - 201, 0]
    assert (3600 * day.links.delay_hours).tolist() == pytest.approx(delay)
    assert link_profile(day, time_edges([day])).delay[0].tolist() == delay
    changes = traffic.diff({"open": corridor(), "shut": city}, epochs=0, seeds=1).changes("shut")
    assert changes["delay_hours"].mean == pytest.approx(delay[1] / 3600)
