"""Scores against the Charypar-Nagel formulas, worked by hand."""

from dataclasses import replace
from math import log

import numpy as np
import pytest

from kineplan.traffic.builtin import daily_tours, road_network
from kineplan.traffic.model.parameters import ActivityScoring, ModeScoring, Scoring
from kineplan.traffic.model.times import Times
from kineplan.traffic.scoring.utility import score_persons

H = 3600.0
FREE_RIDE = {"car": ModeScoring(per_hour=0)}


def hours(arrival, departure):
    """The times of activities that single legs join."""
    arrival = H * np.array(arrival)
    departure = H * np.array(departure)
    return Times(arrival, departure, departure[~np.isnan(departure)], arrival[~np.isnan(arrival)])


def score(rule, arrival, departure, *, night=None, modes=FREE_RIDE, **rates):
    """The score of a day that leaves at 06:00, stays as given, and is back at 20:00."""
    ring = road_network(np.eye(2), [0, 1], [1, 0], length=[1000, 3000], freespeed=10, capacity=1000)
    scoring = Scoring({"night": night or ActivityScoring(scored=False), "stay": rule}, modes, **rates)
    city = daily_tours("", ring, scoring, ("night", "stay", "night"), links=np.array([[0, 1, 0]]), end_time=0)
    times = hours([np.nan, arrival, 20], [6, departure, np.nan])
    return score_persons(city, city.plans.legs, times)[0]


EIGHT = ActivityScoring(8 * H)
OFFICE = EIGHT._replace(opening=7 * H, closing=18 * H, latest_start=9 * H)


@pytest.mark.parametrize(
    ("rule", "arrival", "departure", "rates", "expected"),
    [
        (EIGHT, 8, 16, {}, 48),
        (EIGHT._replace(uniform=True), 8, 16, {}, 60),
        (EIGHT._replace(priority=2), 8, 14, {}, 48 * (0.5 + log(0.75))),
        (EIGHT, 8, 8, {}, -48),
        (EIGHT, 8, 9, {"old_below_zero": True}, 0),
        (OFFICE, 6.5, 19, {"waiting": -2}, 48 * (1 + log(11 / 8)) - 3),
        (OFFICE, 10, 18, {}, 48 - 18),
        (OFFICE, 18.5, 19, {}, -48 - 180),
        (EIGHT._replace(earliest_end=17 * H, minimal_duration=10 * H), 8, 16, {"early_departure": -1}, 45),
    ],
)
def test_an_activity(rule, arrival, departure, rates, expected):
    assert score(rule, arrival, departure, **rates) == pytest.approx(expected)


def test_the_night_is_one_stay():
    assert score(EIGHT, 8, 16, night=ActivityScoring(10 * H)) == pytest.approx(48 + 60)


def test_legs_pay_for_time_distance_and_once_a_day():
    car = ModeScoring(per_hour=-6, per_metre=-0.001, money_per_metre=-0.0005, constant=-1, daily_money=-5)
    expected = 48 - 6 * 6 - 4000 * 0.002 - 2 - 10
    assert score(EIGHT, 8, 16, modes={"car": car}, utility_of_money=2) == pytest.approx(expected)


def test_each_subpopulation_has_its_own_rates(street):
    city = street([8 * H, 8 * H], [36000] * 2)
    people = replace(city.population, group=np.array([0, 1], np.int32), groups=("", "idle"))
    city = replace(city, population=people, scoring=(city.scoring[0], replace(city.scoring[0], performing=0)))
    times = hours([np.nan, 9, np.nan, 9], [8, np.nan, 8, np.nan])
    performing = 72 * (1 + log(8 / 12)) + 48 * (1 + log(9 / 8))
    assert score_persons(city, city.plans.legs, times) == pytest.approx([performing - 6, -6])
