"""The built-in town with buses, and the export of a timetable that no file holds."""

from dataclasses import fields, replace

import numpy as np
import pytest

from kineplan import traffic
from kineplan.traffic import formats
from kineplan.traffic.model.transit import RouterSettings
from kineplan.traffic.model.vehicles import Fleet, VehicleType


def exported(city, folder):
    formats.write_scenario(city, folder)
    return traffic.load(folder)


def assert_same_timetable(copy, timetable):
    for field in fields(copy):
        if field.name != "fleet":
            np.testing.assert_array_equal(
                getattr(copy, field.name), getattr(timetable, field.name), field.name
            )
    assert copy.fleet.types == timetable.fleet.types
    assert copy.fleet.vehicles == timetable.fleet.vehicles


def test_an_export_has_the_same_day_and_the_same_search(tmp_path):
    town = traffic.load("bustown")
    copy = exported(town, tmp_path / "copy")
    assert np.allclose(traffic.simulate(copy).score, traffic.simulate(town).score)
    assert copy.replanning.strategies == town.replanning.strategies
    assert copy.replanning.subtours == town.replanning.subtours


@pytest.mark.parametrize("name", ["siouxfalls", "pt-tutorial"])
def test_a_published_timetable_is_written_whole(shared, tmp_path, name):
    city = traffic.load(shared / "data/matsim" / name)
    written = exported(replace(city, original=None), tmp_path / "copy")
    assert written.transit_router == city.transit_router
    assert_same_timetable(written.timetable, city.timetable)


def varied(timetable, flow_efficiency):
    """A timetable in which every value that a file may leave out differs from its default somewhere."""
    random = np.random.default_rng(0)
    stops = len(timetable.stop_ids)
    halts = len(timetable.halt_stop)
    tram = VehicleType("tram <1>", 2.5, 11.25, flow_efficiency, 37, 0.5, 0.75, True)
    is_first = np.isin(np.arange(halts), timetable.halts_first)
    is_last = np.roll(is_first, -1)
    vehicles = np.where(random.random(len(timetable.departure_ids)) < 0.1, "", timetable.departure_vehicle)
    return replace(
        timetable,
        stop_x=timetable.stop_x + random.normal(size=stops),
        stop_y=timetable.stop_y + random.normal(size=stops),
        stop_blocks_lane=random.random(stops) < 0.5,
        route_mode=np.resize(["tram & train", "bus"], len(timetable.route_ids)),
        arrival_offset=np.where(
            is_last, timetable.arrival_offset, np.where(is_first, np.nan, timetable.arrival_offset - 70.5)
        ),
        departure_offset=np.where(is_last, np.nan, timetable.departure_offset - 65),
        awaits_departure=random.random(halts) < 0.5,
        allows_boarding=~is_last,
        allows_alighting=~is_first,
        departure_time=timetable.departure_time - 6 * 3600 - 90.25,
        departure_vehicle=vehicles,
        transfer_from=[0, 3],
        transfer_to=[5, 3],
        transfer_seconds=[90.5, 0],
        fleet=Fleet(
            (*timetable.fleet.types, tram), {name: len(name) % 2 for name in timetable.fleet.vehicles}
        ),
    )


@pytest.mark.parametrize("flow_efficiency", [1.0, 1.5])
@pytest.mark.parametrize("from_files", [False, True])
def test_every_field_of_a_timetable_and_its_fleet_survives_an_export(tmp_path, from_files, flow_efficiency):
    town = traffic.load("bustown")
    town = exported(town, tmp_path / "first") if from_files else town
    timetable = varied(town.timetable, flow_efficiency)
    router = RouterSettings(500.0, 50.0, np.inf, 30.0, 2.0)
    settings = replace(town.settings, drives_transit=False, transit_modes=("pt", "tram"))
    copy = exported(
        replace(town, timetable=timetable, transit_router=router, settings=settings), tmp_path / "copy"
    )
    assert_same_timetable(copy.timetable, timetable)
    assert copy.transit_router == router
    assert copy.settings == settings
    assert len(list((tmp_path / "copy").glob("*transit*"))) == 2


def test_matsim_runs_its_plans_and_nobody_without_a_car_drives(referee, tmp_path):
    result = traffic.plan("bustown", modes=True, epochs=3)
    formats.write_scenario(replace(result.scenario, plans=result.plans), tmp_path / "planned")
    verdict = referee(tmp_path / "planned/config.xml")
    assert verdict["trips"] == 6000
    assert verdict["mean_score"] == pytest.approx(result.after.mean_score, abs=0.05)
    assert verdict["mean_trip_min"] == pytest.approx(result.after.mean_trip_min, rel=0.02)
    drivers = result.trips.query("main_mode == 'car'")["person"].astype(int)
    assert result.changes.summary["mode_changes"] > 100
    assert (drivers % 4 != 1).all()
