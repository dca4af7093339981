"""Riders and transit vehicles in a day that is paused, cut short or planned."""

from dataclasses import replace

import numpy as np
import pytest

from kineplan import InputError, traffic


@pytest.fixture(scope="module")
def city(shared):
    folder = shared / "data/matsim/pt-tutorial"
    return traffic.load(folder, plans=folder / "population.xml")


def with_settings(city, **settings):
    return replace(city, settings=replace(city.settings, **settings))


@pytest.mark.parametrize("dynamics", ["queue", "kinematicWaves"])
def test_pausing_and_revising_changes_nothing(city, dynamics):
    city = with_settings(city, dynamics=dynamics)
    paused = traffic.Simulation(city)
    for time in range(6 * 3600, 20 * 3600, 2777):
        paused.advance(time)
        paused.revise(replace(city.plans, legs=replace(city.plans.legs)))
    assert np.array_equal(paused.finish().score, traffic.simulate(city).score)


def test_no_vehicle_carries_more_than_it_has_places(city):
    fleet = city.timetable.fleet
    small = replace(fleet, types=tuple(each._replace(places=3) for each in fleet.types))
    day = traffic.simulate(replace(city, timetable=replace(city.timetable, fleet=small)))
    rides = day.legs.assign(on=day.transit.boarded, off=day.leg_arrival).dropna(subset="on")
    most = [
        max(((own.on <= time) & (own.off > time)).sum() for time in own.on)
        for _, own in rides.groupby("vehicle_id")
    ]
    assert most == [3, 3]
    assert day.unfinished_trips > 0


def test_riders_under_way_at_the_end_are_stuck(city):
    day = traffic.simulate(with_settings(city, end_time=8 * 3600))
    riding = day.plans.legs.ridden & ~np.isnan(day.leg_departure) & np.isnan(day.leg_arrival)
    assert riding.any()
    assert (day.stuck[day.leg_person[riding]] == 8 * 3600).all()


def test_without_vehicles_in_the_simulator_a_ride_takes_the_time_of_its_route(city):
    day = traffic.simulate(with_settings(city, drives_transit=False))
    ridden = city.plans.legs.ridden
    assert np.array_equal((day.leg_arrival - day.leg_departure)[ridden], city.plans.legs.seconds[ridden])


def test_planning_moves_riders_and_keeps_them_on_transit(city):
    result = traffic.plan(city, epochs=3)
    before, after = (day.trips[day.trips.main_mode == "pt"] for day in (result.before, result.after))
    assert after.index.equals(before.index)
    assert after.wait_time.mean() < before.wait_time.mean()
    assert result.after.unfinished_trips == 0
    assert result.after.mean_score > result.before.mean_score


def test_rides_need_their_timetable(city):
    with pytest.raises(InputError, match="ride transit that its timetable lacks"):
        traffic.simulate(replace(city, timetable=None))
