"""The kinds of input that trip up transport modellers in other tools."""

import numpy as np
import pandas as pd
import pytest
from xopen import xopen

from kineplan.traffic import formats
from kineplan.traffic.simulation.simulator import Simulation


def test_a_disconnected_network_names_the_person_and_links(town):
    faults = town.edit("network", 'to="C"', 'to="A"').faults()
    assert "line 3: person 'ann' cannot drive from link 'ab' to 'cd'" in faults


def test_activities_snap_to_car_links_only_and_far_ones_are_reported(town):
    town.edit("plans", 'link="cd"', 'x="1600" y="400"')
    assert town.driven() == "ab be ec"
    assert town.edit("network", 'id="ec"', 'id="ec" modes="pt"').driven() == "ab be"
    assert "9.0 km" in town.edit("plans", 'x="1600" y="400"', 'x="1500" y="9500"').read().notes[0]


def test_every_type_with_no_scoring_is_listed_with_the_lines_to_add(town):
    faults = town.edit("plans", '"home"', '"medical"', '"work"', '"gym"').faults()
    assert all(f'<param name="activityType" value="{kind}"/>' in faults for kind in ("medical", "gym"))


def test_times_past_midnight_do_not_wrap(town, tmp_path):
    formats.write_tables(Simulation(town.edit("plans", "08:00:00", "25:00:00").read()).finish(), tmp_path)
    assert pd.read_csv(tmp_path / "output_trips.csv.gz", sep=";")["dep_time"].tolist() == ["25:00:00"]


def test_lengths_in_degrees(town):
    town.edit("network", '"1000"', '"0.01"', '"2000"', '"0.02"', '"1500"', '"0.015"', '"-1000"', '"-0.01"')
    assert "is in degrees. Project" in town.edit("network", '"500"', '"0.005"', '"800"', '"0.008"').faults()


def test_plans_in_another_coordinate_system(town):
    town.edit("plans", 'link="cd"', 'x="1490000" y="6890000"')
    assert "lie far from the network" in town.faults()
    town.set("global", coordinateSystem="EPSG:25833").set("plans", inputCRS="EPSG:3857")
    assert "such as (390351, 5.81724e+06) lie far from the network" in town.faults()


def test_infinite_speeds_take_a_second_and_are_counted(town):
    scenario = town.edit("network", '"800" freespeed="10"', '"800" freespeed="Infinity"').read()
    assert "2 car links have no length or an infinite speed" in scenario.notes[0]
    assert Simulation(scenario).finish().trip_seconds.tolist() == [1 + 1 + 1 + 150]


@pytest.mark.parametrize("shut", ['freespeed="0" capacity="1800"', 'freespeed="10" capacity="0"'])
def test_a_link_that_no_car_could_leave_is_closed(town, shut):
    town.edit("network", '"C" length="1000" freespeed="10" capacity="1800"', f'"C" length="1000" {shut}')
    assert town.driven() == "ab be ec cd"
    assert "closed to cars" in town.read().notes[0]


def test_ids_are_opaque_but_hold_no_spaces(town):
    town.edit("network", '"be"', '"2678-2676"', '"ec"', '"007"').route("ab 2678-2676 007 cd")
    assert town.driven() == "ab 2678-2676 007 cd"
    assert "link 'b c' has a space in its id" in town.edit("network", '"bc"', '"b c"').faults()


def test_unfinished_trips_stay_in_the_table(town, tmp_path):
    formats.write_tables(Simulation(town.set("qsim", endTime="08:01:00").read()).finish(), tmp_path)
    trips = pd.read_csv(tmp_path / "output_trips.csv.gz", sep=";")
    assert (trips["dep_time"].tolist(), trips["trav_time"].isna().tolist()) == (["08:00:00"], [True])


def test_check_prints_the_capacity_factors(town, cli):
    town.set("qsim", flowCapacityFactor=0.01, storageCapacityFactor=0.03)
    assert "flow 0.01, storage 0.03" in cli("check", town.folder).out


@pytest.mark.parametrize("suffix", ["gz", "zst"])
def test_compressed_files(town, suffix):
    plain = town.folder / "network.xml"
    with xopen(f"{plain}.{suffix}", "wb", threads=0) as file:
        file.write(plain.read_bytes())
    plain.unlink()
    assert town.edit("config", "network.xml", f"network.xml.{suffix}").driven() == "ab bc cd"


def test_legs_that_are_not_simulated_are_counted(town, cli):
    town.edit("plans", '"car"', '"walk"', 'link="ab"', 'x="0" y="0"', 'link="cd"', 'x="0" y="100"')
    assert "0 by car, 1 teleported" in cli("check", town.folder).out


def test_no_demand_is_a_fault(town):
    town.edit("plans", '<leg mode="car"></leg>\n<activity type="work" link="cd"/>', "")
    assert "no demand" in town.faults()
    assert "no demand" in town.write("plans", "<population/>").faults()


def test_an_activity_that_never_ends_is_named(town):
    scenario = town.edit("plans", ' end_time="08:00:00"', "").read()
    assert np.isnan(scenario.plans.end_time[0])
    assert "never start. The first is of person 'ann'" in scenario.notes[0]


@pytest.mark.parametrize("following", [["bc"], ["bc", "cd"]])
def test_turn_restrictions_bind_new_and_given_routes(town, following):
    assert town.ban(*following).driven() == "ab be ec cd"
    assert "banned turn after link 'ab'" in town.route("ab bc cd").faults()
