"""The built-in town with buses, and the export of a timetable that no file holds."""

from dataclasses import fields, replace

import numpy as np
import pytest

from kineplan import traffic
from kineplan.traffic import formats


def exported(city, folder):
    formats.write_scenario(city, folder)
    return traffic.load(folder)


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
    copy = written.timetable
    for field in fields(copy):
        if field.name != "fleet":
            np.testing.assert_array_equal(getattr(copy, field.name), getattr(city.timetable, field.name))
    assert copy.fleet.types == city.timetable.fleet.types
    assert copy.fleet.vehicles == city.timetable.fleet.vehicles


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
