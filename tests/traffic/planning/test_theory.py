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
    """People who try times at random do not end just at the cost that the theory gives."""
    city = bottleneck(cars, capacity, early, late)
    cost = early * late / (early + late) * cars / capacity
    assert -traffic.run(city).after.mean_score == pytest.approx(cost, rel=0.15)
    assert -traffic.plan(city, jitter=0, max_loss=np.inf).after.mean_score == pytest.approx(
        cost / 2, rel=0.05
    )


def test_tolls_replace_most_of_the_bottlenecks_queue():
    result = traffic.design_tolls(bottleneck(3000, 1000, 3, 12))
    assert result.gap_closed > 0.6
    assert result.tolled.mean_trip_min < 0.5 * result.equilibrium.mean_trip_min
    assert (result.tolls.end - result.tolls.start >= 300).all()
    assert result.tolls.value.max() == pytest.approx(7.2, rel=0.15)
    assert result.tolls.start[result.tolls.value.argmax()] == pytest.approx(NINE, abs=3600)


def test_tolls_honour_the_largest_shift():
    result = traffic.design_tolls(bottleneck(300, 100, 3, 12), epochs=60, max_shift=10)
    for day in (result.equilibrium, result.tolled, result.optimum):
        assert 0 < np.nanmax(np.abs(day.departure - 8 * 3600)) <= 600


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
    without, with_it = (traffic.run(braess(shortcut), max_shift=0).after for shortcut in (False, True))
    assert without.mean_trip_min == pytest.approx(21.1, abs=0.1)
    assert with_it.mean_trip_min > 1.2 * without.mean_trip_min
    assert traffic.regret(without, max_shift=0).mean < 0.01
    assert traffic.plan(braess(True), max_shift=0).after.mean_trip_min <= without.mean_trip_min + 0.1


def test_regret_is_what_the_best_departure_gains_on_an_empty_road():
    """All leave an hour early, which costs 3. The best of the steps of two minutes is at most one early."""
    assert traffic.regret(traffic.simulate(bottleneck(20, 1e5, 3, 12))).mean == pytest.approx(2.95, abs=0.06)


def test_a_gap_between_two_cars_gives_no_regret():
    """Pairs leave together, so the second waits a minute.

    A gap follows, but not one that she can count on.
    """
    city = bottleneck(400, 60, 0, 0)
    end_time = city.plans.end_time.copy()
    end_time[::2] = 3600 + 240 * (np.arange(400) // 2)
    day = traffic.simulate(city, replace(city.plans, end_time=end_time))
    assert -day.mean_score == pytest.approx(0.05, abs=0.005)
    assert traffic.regret(day, max_shift=4).mean < 0.01
