"""The equilibrium, the optimum and tolls against closed forms."""

from dataclasses import replace

import numpy as np
import pytest

from kineplan import InputError, traffic
from kineplan.traffic.builtin import bottleneck, daily_tours, road_network
from kineplan.traffic.model.parameters import ActivityScoring, Scoring

NINE = 9 * 3600.0


@pytest.mark.parametrize(
    ("cars", "capacity", "early", "late"), [(3000, 1000, 3, 12), (4000, 2000, 3.66, 14.3)]
)
def test_vickreys_bottleneck(cars, capacity, early, late):
    result = traffic.plan(bottleneck(cars, capacity, early, late), objective="user")
    cost = early * late / (early + late) * cars / capacity
    assert -result.after.mean_score == pytest.approx(cost, rel=0.05)
    assert -result.optimum.mean_score == pytest.approx(cost / 2, rel=0.05)
    assert result.regret.mean < 0.05 * cost


def test_tolls_replace_most_of_the_bottlenecks_queue():
    result = traffic.design_tolls(bottleneck(3000, 1000, 3, 12))
    assert result.gap_closed > 0.8
    assert (result.tolls.end - result.tolls.start >= 300).all()
    assert result.tolls.value.max() == pytest.approx(7.2, rel=0.15)
    assert result.tolls.start[result.tolls.value.argmax()] == pytest.approx(NINE, abs=600)


def test_tolls_need_money_to_be_worth_something():
    city = bottleneck(10, 1000, 3, 12)
    with pytest.raises(InputError, match="marginalUtilityOfMoney"):
        traffic.design_tolls(replace(city, scoring=(replace(city.scoring[0], utility_of_money=0),)))


def braess(shortcut):
    """Two ways of 21 minutes, each with a narrow minute and a wide 20. The shortcut joins the narrow ones."""
    rows = [(0, 1, 1, 1e5), (1, 2, 60, 1000), (2, 4, 1200, 1e5), (1, 3, 1200, 1e5), (3, 4, 60, 1000)]
    tail, head, seconds, capacity = np.transpose([*rows, *[(2, 3, 1, 1e5)] * shortcut, (4, 5, 1, 1e5)])
    network = road_network(np.eye(6, 2), tail, head, length=seconds, freespeed=1, capacity=capacity)
    unscored = Scoring(dict.fromkeys(("home", "work"), ActivityScoring(scored=False)))
    network = replace(network, lanes=network.lanes * 1e5)  # Queues take no space.
    links, ends = np.tile([0, len(tail) - 1], (5400, 1)), np.arange(5400)[:, None] * [2, np.nan]
    return daily_tours("braess", network, unscored, ("home", "work"), links=links, end_time=ends)


def test_braess_new_link_harms_the_equilibrium_and_not_the_optimum():
    without, with_it = (traffic.plan(braess(shortcut), objective="user") for shortcut in (False, True))
    assert without.after.mean_trip_min == pytest.approx(21.1, abs=0.5)
    assert with_it.after.mean_trip_min > 1.2 * without.after.mean_trip_min
    assert with_it.optimum.mean_trip_min <= without.optimum.mean_trip_min + 0.1


def test_regret_is_what_trying_every_departure_in_the_simulator_gains():
    city = bottleneck(12, 30, 3, 12)
    departures = NINE - np.random.default_rng(0).choice(900, 12, replace=False)
    end_time = city.plans.end_time.copy()
    end_time[::2] = departures
    city = replace(city, plans=replace(city.plans, end_time=end_time))
    day, gains = traffic.simulate(city), np.zeros(12)
    for person in range(12):
        for minutes in range(-30, 31):
            ends = city.plans.end_time.copy()
            ends[2 * person] += 60 * minutes
            score = traffic.simulate(city, replace(city.plans, end_time=ends)).score[person]
            gains[person] = max(gains[person], score - day.score[person])
    assert traffic.regret(day).mean == pytest.approx(gains.mean(), rel=0.01)
