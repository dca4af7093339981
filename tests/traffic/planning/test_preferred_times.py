"""Given times are people's preference, unless the scoring has a time of day for them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kineplan import traffic
from kineplan.traffic.builtin import WORK, daily_tours
from kineplan.traffic.model.parameters import ActivityScoring, Scoring

HOUR = 3600


def without_hours(city):
    kinds = {
        name: ActivityScoring(rule.typical_duration) for name, rule in city.scoring[0].activities.items()
    }
    return replace(city, scoring=(Scoring(kinds),))


def departures(day):
    return day.departure[day.scenario.population.trips[0]]


@settings(max_examples=10)
@given(st.integers(0, 999), st.booleans())
def test_on_free_roads_a_scoring_without_hours_moves_nobody(seed, uniform):
    random = np.random.default_rng(seed)
    network = traffic.grid(3, 1, capacity=1e6).network
    kinds = {name: ActivityScoring(random.uniform(0.5, 14) * HOUR, uniform=uniform) for name in "abc"}
    city = daily_tours(
        "free",
        network,
        kinds,
        ("a", "b", "c", "b", random.choice(["a", "c"])),
        links=random.integers(len(network.link_ids), size=(40, 5)),
        end_time=np.sort(random.integers(0, 23 * HOUR, (40, 5))),
    )
    result = traffic.plan(city, epochs=3, seed=seed)
    assert np.array_equal(result.plans.end_time, city.plans.end_time)
    assert traffic.plan(city, epochs=3, free_times=True).after.mean_score > result.after.mean_score + 1


@pytest.mark.parametrize(
    ("work", "moves"),
    [
        (ActivityScoring(8 * HOUR, opening=0, closing=30 * HOUR), False),
        (ActivityScoring(8 * HOUR, earliest_end=17 * HOUR), False),  # By default, leaving early is free.
        (ActivityScoring(8 * HOUR, latest_start=9 * HOUR), True),
        (WORK, True),
    ],
)
def test_only_hours_that_count_are_a_time_of_day(work, moves):
    city = traffic.synthtown(people=1)
    late = replace(city.plans, end_time=np.array([12.0 * HOUR, 20 * HOUR, np.nan]))
    scoring = Scoring({**city.scoring[0].activities, "w": work})
    after = traffic.plan(replace(city, plans=late, scoring=(scoring,)), epochs=2).after
    assert after.departure[0] < 9 * HOUR if moves else after.departure[0] == 12 * HOUR


def test_a_jam_is_spread_out_but_not_into_the_night():
    city = without_hours(traffic.grid(6, 1200, capacity=30))
    result = traffic.plan(city, epochs=10)
    routes_only = traffic.plan(city, epochs=10, max_shift=0)
    assert result.after.mean_trip_min < 0.5 * routes_only.after.mean_trip_min
    assert np.mean(departures(result.after) < 4 * HOUR) < 0.01


@pytest.mark.parametrize("work", [ActivityScoring(8 * HOUR), WORK])
def test_three_days_stay_three_days(work):
    given = HOUR * np.array([8, 17, 32, 41, 56, 65, np.nan])
    city = daily_tours(
        "days",
        traffic.synthtown(people=1).network,
        {"h": ActivityScoring(14 * HOUR), "w": work},
        tuple("hwhwhwh"),
        links=np.array([[0, 19] * 3 + [0]]),
        end_time=given,
    )
    assert np.array_equal(departures(traffic.plan(city, epochs=5).after) // 86400, given[:-1] // 86400)


def test_a_subpopulation_that_only_reroutes_keeps_its_times_and_modes(bus_town):
    bus_town.work_hours = {"latestStartTime": "09:00:00"}
    bus_town.modes["car"] = {"constant": -50}
    bus_town.strategies(person="ReRoute TimeAllocationMutator SubtourModeChoice", freight="ReRoute")
    for group in "person", "freight":
        bus_town.person("car", "home", 12 * HOUR, "work", 20 * HOUR, "home", subpopulation=group)
    person, freight = (
        trips for _, trips in traffic.plan(bus_town.load(), modes=True).trips.groupby("person")
    )
    assert person.dep_time.min() < 9 * HOUR
    assert "car" not in set(person.main_mode)
    assert list(freight.dep_time) == [12 * HOUR, 20 * HOUR]
    assert set(freight.main_mode) == {"car"}


@pytest.mark.parametrize("name", ["zurich", "melun/config_simple.xml"])
def test_real_cities_without_queues_hardly_change(shared, name):
    result = traffic.plan(shared / "data/matsim" / name, epochs=4)
    before, after = departures(result.before), departures(result.after)
    assert np.nanmedian(abs(after - before)) < 120
    assert np.sum(after < 5 * HOUR) <= np.sum(before < 5 * HOUR) + 20
    assert result.after.mean_trip_min <= result.before.mean_trip_min + 0.001
