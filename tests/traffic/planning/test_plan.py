"""What `plan` promises, whatever the scenario."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kineplan import InputError, traffic
from kineplan.traffic.builtin import HOME, daily_tours, road_network
from kineplan.traffic.model.parameters import ActivityScoring, ModeScoring, Scoring, Settings
from kineplan.traffic.planning.choice import planner
from kineplan.traffic.planning.ledger import keeper


@pytest.fixture(scope="module")
def city():
    return traffic.grid(5, 500, capacity=40)


def same(plans, other):
    arrays = (
        (each.end_time, each.duration, each.legs.route_first, each.legs.route_links)
        for each in (plans, other)
    )
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(*arrays, strict=True))


def test_synthtown_reaches_the_empty_road_on_all_nine_routes():
    result = traffic.plan(epochs=5)
    assert result.summary["trip_to_work_min"] <= 15.7
    assert result.after.on_time_ratio >= 0.99
    assert result.after.mean_score == pytest.approx(131.89, abs=0.04)
    assert (result.links.vol_car[1:10] > 0).all()


def test_the_bound_is_the_best_lone_day():
    """Home (12 h typical) and work (8 h) share what 54 minutes on the road leave, in the ratio 12 to 8."""
    left = 24 - (900 + 2340) / 3600
    best = 72 * (1 + np.log(0.6 * left / 12)) + 48 * (1 + np.log(0.4 * left / 8)) - 6 * (24 - left)
    assert traffic.plan(traffic.synthtown(people=50), epochs=1).bound_score == pytest.approx(best, abs=0.005)


@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from([15, 60, 900]), st.sampled_from([None, 0, 10]), st.booleans())
def test_plans_are_valid_within_their_bounds_and_never_worse(seed, capacity, max_shift, early_end):
    city = traffic.grid(4, 120, capacity=capacity, seed=seed)
    city = replace(city, settings=Settings(end_time=19 * 3600 if early_end else np.inf))
    result = traffic.plan(city, epochs=3, max_shift=max_shift, seed=seed)
    before, after, network, plans = result.before, result.after, city.network, result.plans
    assert after.unfinished_trips <= before.unfinished_trips
    assert after.mean_score >= before.mean_score or after.unfinished_trips < before.unfinished_trips
    for leg, origin in enumerate(city.population.trips[0]):
        route = plans.legs.route(leg)
        assert (route[0], route[-1]) == tuple(city.population.link[origin : origin + 2])
        assert (network.to_node[route[:-1]] == network.from_node[route[1:]]).all()
    if max_shift == 0:
        assert same(replace(plans, legs=city.plans.legs), city.plans)
    elif max_shift:
        assert np.nanmax(abs(plans.end_time - before.departure)) <= 60 * max_shift


def test_leaving_a_trip_unfinished_is_no_gain(street):
    """With no penalty for being stuck, an unfinished trip would save its cost."""
    city = street([0] * 40, [36000, 100, 36000], end_time=1500)
    scoring = Scoring(
        {"home": ActivityScoring(scored=False), "work": ActivityScoring(3600, opening=9000)},
        modes={"car": city.scoring[0].modes["car"]._replace(per_hour=0, constant=-50)},
        performing=0,
        late_arrival=0,
    )
    assert traffic.plan(replace(city, scoring=(scoring,)), epochs=4).after.unfinished_trips == 0


def test_with_free_times_a_departure_that_nothing_holds_stays(city):
    unscored = Scoring(dict.fromkeys(city.population.kinds, ActivityScoring(scored=False)))
    result = traffic.plan(replace(city, scoring=(unscored,)), epochs=3, free_times=True)
    assert same(replace(result.plans, legs=city.plans.legs), city.plans)
    assert result.after.mean_trip_min < result.before.mean_trip_min


def test_those_who_do_not_comply_keep_their_plans(city):
    result = traffic.plan(city, epochs=3, compliance=0.3)
    assert np.isnan(result.plans.duration[1::4]).sum() == 150
    assert same(traffic.plan(city, epochs=2, compliance=0).plans, city.plans)


def test_plans_go_round_an_incident():
    closed = traffic.LinkWindows(
        np.arange(1, 6, dtype=np.int32), np.zeros(5), np.full(5, 43200.0), np.zeros(5)
    )
    result = traffic.plan(replace(traffic.synthtown(), capacity_factors=closed), epochs=8)
    assert result.links.vol_car[1:6].sum() == 0
    assert result.after.mean_score > 131.7


@pytest.mark.parametrize("objective", ["system", "user"])
def test_threads_change_nothing(monkeypatch, objective):
    monkeypatch.setattr(keeper, "PASSAGES_PER_SHARD", 100)
    monkeypatch.setattr(planner, "FEWEST_PER_TASK", 1)
    monkeypatch.setattr(planner, "MOST_PER_TASK", 2)
    city = traffic.grid(6, 2500, capacity=150)
    one, three = (traffic.plan(city, epochs=4, objective=objective, assess=False, threads=n) for n in (1, 3))
    assert same(one.plans, three.plans)
    assert not same(one.plans, traffic.plan(city, epochs=4, objective=objective, assess=False, seed=1).plans)


@pytest.mark.parametrize(
    "option",
    [
        {"epochs": 0},
        {"objective": "both"},
        {"max_shift": -1},
        {"max_loss": np.nan},
        {"compliance": 2},
        {"jitter": np.nan},
        {"seed": -1},
    ],
)
def test_bad_options_are_named(city, option):
    with pytest.raises(InputError, match=next(iter(option))):
        traffic.plan(city, **option)


@pytest.mark.parametrize("stuck", [{"stuck_seconds": 3600}, {"stuck_seconds": 100, "remove_stuck": True}])
def test_plans_keep_queues_within_short_links(stuck):
    """Links hold three cars, and the given day locks. Point queues alone would not see it."""
    limits = Settings(flow_factor=0.1, storage_factor=0.04, end_time=30 * 3600, **stuck)
    result = traffic.plan(replace(traffic.grid(8, 2500), settings=limits), epochs=6)
    assert result.before.unfinished_trips > 3000
    assert result.after.unfinished_trips == 0
    assert result.after.mean_score > 0.9 * result.bound_score.mean()


def test_the_scale_of_the_scoring_hardly_matters(city):
    tenth = replace(city.scoring[0], performing=0.6, late_arrival=-1.8, modes={"car": ModeScoring(-0.6)})
    usual, small = (traffic.plan(each, epochs=8).after for each in (city, replace(city, scoring=(tenth,))))
    assert 10 * small.mean_score == pytest.approx(usual.mean_score, abs=0.1)


def test_everyone_leaves_a_route_that_is_all_but_closed():
    result = traffic.plan(traffic.edit(traffic.synthtown(), change={"6": {"capacity": 0.01}}), epochs=8)
    assert result.before.unfinished_trips > 3900
    assert result.after.unfinished_trips == 0
    assert result.after.mean_score == pytest.approx(131.88, abs=0.1)


def test_time_is_worth_something_on_the_way_to_an_activity_that_is_left_at_once():
    """Driving costs only by distance. The way through the village is shorter, and an hour slower."""
    places = [(0, 0), (1, 0), (2, 0), (3, 0), (4, 0)]
    network = road_network(
        places,
        [0, 1, 1, 2, 3],
        [1, 2, 2, 3, 4],
        length=[1, 4000, 3600, 1, 1],
        freespeed=[1, 40, 1, 1, 1],
        capacity=3600,
    )
    kinds = {"home": HOME, "stop": ActivityScoring(600), "work": ActivityScoring(8 * 3600)}
    scoring = Scoring(kinds, modes={"car": ModeScoring(per_hour=0, per_metre=-1e-3)})
    city = daily_tours(
        "stop", network, scoring, tuple(kinds), links=np.array([[0, 3, 4]]), end_time=[28800, 0, np.nan]
    )
    assert list(traffic.plan(city, max_shift=0).plans.legs.route(0)) == [0, 1, 3]
