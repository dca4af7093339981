"""`plan(modes=True)`."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from kineplan import traffic
from kineplan.traffic.routing.trips import trips_by_mode

HOUR = 3600
MODES = ("car", "bike", "walk")
LONG_DAY = (
    "home",
    7 * HOUR,
    "work",
    12 * HOUR,
    "lunch",
    13 * HOUR,
    "work",
    17 * HOUR,
    "shop",
    20 * HOUR,
    "home",
)


def is_possible(modes, places, chain_based):
    for vehicle in chain_based:
        parked = places[0]
        for mode, start, end in zip(modes, places, places[1:], strict=False):
            if mode == vehicle:
                if start != parked:
                    return False
                parked = end
        if parked != places[0]:
            return False
    return True


def score_by(city, modes):
    legs = city.plans.legs
    for origin, mode in enumerate(modes):
        legs = legs.with_trips([origin], trips_by_mode(city, [origin], mode, [0]))
    return traffic.simulate(city, replace(city.plans, legs=legs)).mean_score


@pytest.mark.parametrize("seed", range(6))
def test_the_modes_are_the_best_of_all_subtours_by_brute_force(bus_town, seed):
    random = np.random.default_rng(seed)
    for mode in MODES:
        bus_town.modes[mode] = {
            "constant": random.uniform(-3, 0),
            "dailyUtilityConstant": random.uniform(-6, 0),
            "marginalUtilityOfTraveling_util_hr": random.uniform(-12, 0) * (mode != "walk"),
        }
    bus_town.module("subtourModeChoice", modes=",".join(MODES), chainBasedModes="car,bike", coordDistance=10)
    bus_town.person(MODES[seed % 3], *LONG_DAY)
    city = bus_town.load()
    days = [(tour, lunch, lunch, tour, tour) for tour, lunch in product(MODES, MODES)]
    best = max(score_by(city, day) for day in days if is_possible(day, LONG_DAY[::2], MODES[:2]))
    result = traffic.plan(city, modes=True, max_shift=0, jitter=0, epochs=3)
    assert result.after.mean_score == pytest.approx(best, abs=0.06)
    assert is_possible(list(result.trips.main_mode), LONG_DAY[::2], MODES[:2])


def test_a_car_that_leaves_home_comes_back_even_where_single_trips_may_change(bus_town):
    """Driving pays only on the way to work, since a free bus goes back."""
    bus_town.modes["car"] = {"constant": -3}
    bus_town.modes["pt"] = {"constant": 3}
    bus_town.modes["walk"] = {"marginalUtilityOfTraveling_util_hr": -30}
    bus_town.line("back", range(15 * HOUR, 20 * HOUR, 300), there=False)
    bus_town.module("subtourModeChoice", modes="car,pt,walk", probaForRandomSingleTripMode=0.5)
    bus_town.person("walk", "home", 8 * HOUR, "work", 17 * HOUR, "home")
    bus_town.person("walk", "home", 8 * HOUR, "work", 17 * HOUR, "home", carAvail="never")
    bus_town.module("subtourModeChoice", considerCarAvailability="true")
    city = bus_town.load()
    assert list(traffic.plan(city, modes=True).trips.main_mode) == ["car", "car", "walk", "pt"]
    assert set(traffic.plan(city).trips.main_mode) == {"walk"}


def crowded(bus_town):
    bus_town.capacity[1] = 40
    bus_town.places = 10
    bus_town.modes["pt"] = {"constant": -1}
    bus_town.work_hours = {"openingTime": "08:00:00", "latestStartTime": "08:30:00"}
    bus_town.line("there", range(6 * HOUR, 11 * HOUR, 600))
    bus_town.line("back", range(15 * HOUR, 21 * HOUR, 600), there=False)
    bus_town.module("subtourModeChoice", modes="car,pt")
    for number in range(120):
        bus_town.person("car", "home", 7.5 * HOUR + 10 * number, "work", 17 * HOUR, "home")
    return bus_town.load()


def test_a_full_road_puts_some_on_the_bus_and_the_plans_read_back(bus_town, cli, tmp_path):
    city = crowded(bus_town)
    assert cli("plan", bus_town.folder, "--modes", "--epochs", 8, "--out", tmp_path / "out").status == 0
    day = traffic.simulate(traffic.load(bus_town.folder, plans=tmp_path / "out/output_plans.xml.gz"))
    result = traffic.plan(city, modes=True, epochs=8, threads=1)
    assert np.array_equal(day.score, result.after.score)
    assert 0.1 < result.summary["mode_shares"]["pt"] < 1
    assert result.summary["changes"]["mode_changes"] == (result.trips.main_mode == "pt").sum()
    assert result.expected.score.mean() > traffic.plan(city, epochs=8).expected.score.mean() + 1


def test_a_resumed_run_with_modes_writes_the_bytes_of_an_unbroken_one(bus_town, cli, tmp_path, stop_after):
    crowded(bus_town)
    command = "plan", bus_town.folder, "--modes", "--epochs", 6, "--out"
    assert cli(*command, tmp_path / "whole").status == 0
    stop_after(3)
    assert cli(*command, tmp_path / "broken").status == 130
    assert cli(*command, tmp_path / "broken", "--resume").status == 0
    whole, resumed = ((tmp_path / name / "output_plans.xml.gz").read_bytes() for name in ("whole", "broken"))
    assert whole == resumed


def test_matsim_finishes_every_trip_of_a_city_with_new_modes(shared, referee, tmp_path):
    folder = shared / "data/matsim/siouxfalls"
    result = traffic.plan(folder, modes=True, epochs=8)
    result.write(tmp_path / "out")
    verdict = referee(folder / "config.xml", "--plans", tmp_path / "out/output_plans.xml.gz")
    assert verdict["trips"] == len(result.trips)
    assert verdict["mean_score"] == pytest.approx(result.after.mean_score, abs=0.01)
    assert verdict["mean_score"] > 20.25  # MATSim's own search ends at 20.04.
