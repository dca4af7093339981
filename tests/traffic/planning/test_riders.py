"""Riders get a departure and a connection that they can catch, and cars mind the buses behind them."""

import json
from dataclasses import replace

import numba
import numpy as np
import pytest
from scipy.stats import norm

from kineplan import traffic
from kineplan.parallel import ONE_THREAD
from kineplan.traffic.model.times import Times
from kineplan.traffic.planning.choice.bounds import bounds_round
from kineplan.traffic.planning.choice.planner import Planner
from kineplan.traffic.routing.ledger import quote

HOUR = 3600
WALK = 78
"""Seconds from home to the stop: 50 m, with MATSim's detour and speed."""


def hourly(bus_town):
    bus_town.line("there", range(5 * HOUR, 12 * HOUR, HOUR))
    bus_town.line("back", range(15 * HOUR, 20 * HOUR, HOUR), there=False)
    bus_town.modes["walk"] = {"marginalUtilityOfTraveling_util_hr": -30}


def test_a_punctual_rider_comes_to_the_stop_just_in_time(bus_town):
    hourly(bus_town)
    bus_town.person("pt", "home", 7.4 * HOUR, "work", 16.3 * HOUR, "home")
    result = traffic.plan(bus_town.load(), jitter=0)
    assert result.before.trips.wait_time.min() > 30 * 60
    assert result.trips.wait_time.max() < 60
    assert list(result.trips.main_mode) == ["pt", "pt"]


def test_an_unpunctual_rider_leaves_a_margin_that_weighs_waiting_against_missing(bus_town):
    """A second of margin costs a second of waiting, and saves an hour at the density of being that late."""
    hourly(bus_town)
    bus_town.person("pt", "home", 7.4 * HOUR, "work", 16.3 * HOUR, "home")
    margin = 8 * HOUR - WALK - traffic.plan(bus_town.load()).after.departure[0]
    margins = np.arange(1800)
    best = margins[np.argmin(margins + HOUR * norm.sf(margins / 300))]
    assert margin % HOUR == pytest.approx(best, abs=200)


def test_nobody_is_sent_for_the_last_bus_at_the_last_moment(bus_town):
    hourly(bus_town)
    bus_town.work_hours = {"openingTime": "12:00:00", "closingTime": "23:00:00"}
    for _ in range(20):
        bus_town.person("pt", "home", 10.5 * HOUR, "work", 17.5 * HOUR, "home")
    result = traffic.plan(bus_town.load())
    assert np.median(result.after.departure[1::3]) > 18 * HOUR
    assert all(
        traffic.simulate(result.scenario, result.plans, jitter=5, seed=n).unfinished_trips == 0
        for n in range(5)
    )


def test_a_trip_that_moves_gets_the_line_that_runs_then(bus_town):
    bus_town.scoring_module = "scoring"
    bus_town.work_hours = {"openingTime": "08:00:00", "latestStartTime": "08:30:00"}
    bus_town.line("morning", range(7 * HOUR, 10 * HOUR, 600))
    bus_town.line("noon", range(10 * HOUR, 13 * HOUR, 600))
    bus_town.person("pt", "home", 10.2 * HOUR, "work")
    result = traffic.plan(bus_town.load())
    assert list(result.before.legs.transit_line.dropna()) == ["noon"]
    assert list(result.after.legs.transit_line.dropna()) == ["morning"]
    assert result.after.arrival[1] < 8.6 * HOUR
    legs = result.plans.legs
    hours, minutes, seconds = json.loads(legs.route_attributes[legs.ridden][0].get(""))["boardingTime"].split(
        ":"
    )
    boarded = result.after.transit.boarded[legs.ridden][0]
    assert int(hours) * HOUR + int(minutes) * 60 + int(seconds) == pytest.approx(boarded, abs=5)
    assert result.changes.summary["rerouted_trips"] == 1


def test_riders_are_spread_over_the_seats(bus_town):
    bus_town.places = 5
    bus_town.modes["walk"] = {"marginalUtilityOfTraveling_util_hr": -60}
    bus_town.line("there", range(6 * HOUR, 11 * HOUR, 900))
    for _ in range(30):
        bus_town.person("pt", "home", 7.9 * HOUR, "work")
    result = traffic.plan(bus_town.load(), jitter=0, max_loss=np.inf)
    assert result.before.trips.wait_time.max() > HOUR
    assert result.trips.wait_time.max() < 900


def test_without_vehicles_in_the_simulator_a_moved_ride_takes_the_timetables_time(bus_town):
    hourly(bus_town)
    bus_town.person("pt", "home", 7.4 * HOUR, "work")
    city = bus_town.load()
    after = traffic.plan(replace(city, settings=replace(city.settings, drives_transit=False))).after
    assert after.departure[0] != 7.4 * HOUR
    assert after.leg_arrival[after.plans.legs.ridden] % HOUR == 600


@numba.njit
def quoted_for(ledger, link, ready, size):
    return quote(ledger, link, ready, size)


def harm_ahead_of(day, link, ready):
    """What a standard car and a lorry of three are quoted for harm."""
    planner = Planner(day.scenario, bounds_round(day), ONE_THREAD)
    planner.refit(day, Times._make(map(np.nan_to_num, day.times)))
    return [quoted_for(planner.keeper.ledger, link, float(ready), size).harm for size in (1.0, 3.0)]


def test_a_cars_harm_counts_each_rider_of_the_bus_behind_it_and_a_lorrys_its_size(bus_town):
    bus_town.capacity[1] = 60
    bus_town.line("there", [8 * HOUR])
    for _ in range(20):
        bus_town.person("pt", "home", 7.9 * HOUR, "work")
    day = traffic.simulate(bus_town.load())
    bus_is_ready = day.transit.passages.left[1] - 1
    car, lorry = harm_ahead_of(day, 1, bus_is_ready - 10)
    assert car == pytest.approx(20 * 50 * 12 / HOUR, rel=0.1)  # 20 riders lose 50 seconds each.
    assert lorry == pytest.approx(20 * 170 * 12 / HOUR, rel=0.25)


def test_cars_make_way_for_a_full_bus(bus_town):
    bus_town.capacity[1] = 60
    bus_town.line("there", [8 * HOUR])
    for _ in range(40):
        bus_town.person("pt", "home", 7.9 * HOUR, "work")
    for number in range(10):
        bus_town.person("car", "home", 7.95 * HOUR + 15 * number, "work")
    result = traffic.plan(bus_town.load(), jitter=0)
    on_board = [
        (day.leg_arrival - day.transit.boarded)[day.plans.legs.ridden].mean()
        for day in (result.before, result.after)
    ]
    assert on_board[0] > 600 + 300
    assert on_board[1] < 600 + 90
