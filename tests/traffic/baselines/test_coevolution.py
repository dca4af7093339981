from collections import deque
from dataclasses import replace

import numpy as np
import pytest

from kineplan import InputError, traffic
from kineplan.traffic.baselines.coevolution import Strategy, coevolve
from kineplan.traffic.baselines.empty_road import empty_road_plans


def last(days):
    return deque(days, maxlen=1)[0]


def second_links(plans, origins):
    legs = plans.legs
    return legs.route_links[legs.route_first[legs.first[origins]] + 1]


@pytest.mark.parametrize(("name", "score", "minutes"), [("equil", 131.57, 27.0), ("berlin", 133.13, 21.28)])
def test_it_ends_where_matsim_does(shared, name, score, minutes):
    day = last(coevolve(traffic.load(shared / "data/matsim" / name)))
    assert day.mean_score == pytest.approx(score, abs=0.1)
    assert day.mean_trip_min == pytest.approx(minutes, abs=0.4)


def test_the_baseline_queues_as_in_the_paper():
    """2,000 cars pass a link at 410 an hour, so the mean one waits half of that time."""
    town = traffic.synthtown()
    day = traffic.simulate(town, plans := empty_road_plans(town))
    assert len(set(second_links(plans, town.population.first[:-1]))) == 1
    assert day.summary["trip_to_work_min"] == pytest.approx(15 + 60 * 1999 / 410 / 2, abs=0.1)
    np.testing.assert_array_equal(plans.end_time, town.plans.end_time)


def test_random_ties_use_every_fastest_route_and_no_slower_one():
    town = traffic.synthtown(people=900)
    length = town.network.length.copy()
    length[3] += 30
    town = replace(town, network=replace(town.network, length=length))
    cars = np.bincount(second_links(empty_road_plans(town, ties="random"), town.population.first[:-1]))
    assert cars[3] == 0
    assert np.delete(cars, [0, 3]) == pytest.approx(np.full(8, 900 / 8), rel=0.35)
    with pytest.raises(InputError, match="ties"):
        empty_road_plans(town, ties="first")


def test_rerouting_avoids_a_toll():
    town = traffic.synthtown(people=200)
    toll = traffic.LinkWindows(np.arange(1, 9, dtype="i4"), np.zeros(8), np.full(8, 1e5), np.full(8, 50.0))
    day = last(coevolve(replace(town, tolls=toll), 1, strategy=Strategy(reroute=1, mutate=0, innovation=1)))
    assert set(second_links(day.plans, town.population.first[:-1])) == {9}


def test_mutation_shifts_the_times_that_are_set_within_the_range():
    town = traffic.synthtown()
    day = last(coevolve(town, 1, strategy=Strategy(reroute=0, mutate=0.5, mutation_range=600, innovation=1)))
    for new, old in (day.plans.end_time, town.plans.end_time), (day.plans.duration, town.plans.duration):
        np.testing.assert_array_equal(np.isnan(new), np.isnan(old))
        shift = (new - old)[~np.isnan(old)]
        assert 590 < np.abs(shift).max() <= 600
        assert np.mean(shift != 0) == pytest.approx(0.5, abs=0.04)
    np.testing.assert_array_equal(day.plans.legs.route_links, town.plans.legs.route_links)


def test_routes_stay_whole_through_many_iterations():
    city = traffic.grid(5, 300, capacity=60)
    plans = last(coevolve(city, 60)).plans
    people = city.population
    network = city.network
    for leg, origin in enumerate(people.trips[0]):
        route = plans.legs.route(leg)
        assert (route[0], route[-1]) == (people.link[origin], people.link[origin + 1])
        assert (network.to_node[route[:-1]] == network.from_node[route[1:]]).all()
