import gc
import gzip
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kineplan.traffic.builtin import grid
from kineplan.traffic.formats import read_scenario, select_persons, xmlfile
from kineplan.traffic.formats.matsim.steps import Steps
from kineplan.traffic.model.parameters import Settings
from kineplan.traffic.model.snapping import nearest_links


def test_a_missing_route_is_the_fastest_and_a_given_one_is_kept(town):
    assert town.driven() == "ab bc cd"
    assert town.route("ab be ec cd").driven() == "ab be ec cd"
    assert town.read().notes == ()


def test_the_readers_tables_are_freed_without_the_garbage_collector(town):
    town.read()  # Compiling leaves garbage of its own.
    gc.collect()
    gc.disable()
    try:
        town.read()
        assert not any(type(each) is Steps for each in gc.get_objects())
    finally:
        gc.enable()


def test_given_and_missing_routes_mix(town):
    town.route("ab be ec cd").edit(
        "plans", 'link="cd"/>', 'link="cd" max_dur="1:00"/><leg mode="car"/><activity type="home" link="ab"/>'
    )
    assert town.driven() == "ab be ec cd cd da ab"


def test_version_4_lists_nodes(town):
    town.route("B E C").edit("plans", "population", "plans", "<activity", "<act", "end_time", "dur")
    assert town.driven() == "ab be ec cd"
    assert town.read().plans.duration[0] == 8 * 3600


def test_the_selected_plan_is_read_or_else_the_first(town):
    other = '<plan><activity type="work" link="be"/><leg mode="car"/><activity type="work" link="ec"/>'
    town.edit("plans", "<plan ", f"{other}</plan><plan ")
    assert town.driven() == "ab bc cd"
    assert "1 unselected plans" in town.read().notes[0]
    assert town.edit("plans", ' selected="yes"', "").driven() == "be ec"


def test_activities_by_facility_and_by_coordinates(town):
    facilities = '<facility id="f" x="900" y="10"/><facility id="g" x="5" y="6" linkId="ec"/>'
    town.write("sites", f"<facilities>{facilities}</facilities>").set(
        "facilities", inputFacilitiesFile="sites.xml"
    )
    town.edit("plans", 'link="ab"', 'facility="f"', 'link="cd"', 'facility="g"')
    assert town.driven() == "ab be ec"
    assert town.read().population.x.tolist() == [900, 5]
    assert town.edit("plans", 'facility="g"', 'x="1800" y="-190"').driven() == "ab bc cd"


def test_a_file_that_is_not_needed_may_be_missing(town):
    town.set("facilities", inputFacilitiesFile="gone.xml").edit(
        "plans", 'link="ab"', 'link="ab" facility="f"'
    )
    assert town.driven() == "ab bc cd"
    assert "gone.xml is missing" in town.edit("plans", 'link="ab" ', "").faults()


@given(st.floats(-300, 1300), st.floats(-300, 1300))
def test_snapping_against_brute_force(x, y):
    network = grid(3, 1).network
    (link,), (distance,) = nearest_links(network, np.array([x]), np.array([y]))
    along = np.linspace(0, 1, 501)[:, None]
    px, py = (
        a[network.from_node] * (1 - along) + a[network.to_node] * along
        for a in (network.node_x, network.node_y)
    )
    each = np.hypot(px - x, py - y).min(axis=0)
    assert (each[link], distance) == pytest.approx((each.min(), each.min()), abs=0.51)


def test_settings_under_old_and_repeated_modules(town):
    town.set("qsim", flowCapacityFactor=0.1, endTime="30:00").set(
        "qsim", removeStuckVehicles="TRUE", stuckTime=30
    )
    town.edit("config", '"scoring"', '"planCalcScore"').set("planCalcScore", traveling=-9, travelingPt=-3)
    town.edit("network", "01:00:00", "12:00:00")
    scenario = pickle.loads(pickle.dumps(town.read()))
    assert scenario.settings == Settings(
        flow_factor=0.1, end_time=108000, remove_stuck=True, stuck_seconds=30
    )
    assert [scenario.scoring[0].modes[mode].per_hour for mode in ("car", "pt", "walk")] == [-9, -3, -6]
    assert scenario.network.capacity[0] == 150


def test_scoring_by_subpopulation(town):
    sets = (
        town.params("scoringParameters", performing=4),
        town.params("scoringParameters", subpopulation="vans", performing=9),
    )
    town.set("scoring", *sets)
    assert town.read().scoring[0].performing == 4
    attribute = '<attribute name="subpopulation" class="java.lang.String">vans</attribute>'
    town.write("more", f'<objectAttributes><object id="ann">{attribute}</object></objectAttributes>')
    assert town.set("plans", inputPersonAttributesFile="more.xml").read().scoring[0].performing == 9
    town.set("plans", inputPersonAttributesFile="null").edit(
        "plans", "<plan ", f"<attributes>{attribute}</attributes><plan "
    )
    assert (town.read().population.groups, town.read().scoring[0].performing) == (("vans",), 9)


@pytest.mark.parametrize(
    ("mode", "route", "seconds", "metres"),
    [
        ("bike", "", 156, 650),
        ("pt", "", 500, 650),
        ("ride", "", 250, 2500),
        ("other", "", 100, 1000),
        ("walk", '<route type="generic" trav_time="00:01:00" distance="70"/>', 60, 70),
    ],
)
def test_teleported_legs(town, mode, route, seconds, metres):
    other = town.params(
        "teleportedModeParameters", mode="other", teleportedModeSpeed=10, beelineDistanceFactor=2
    )
    town.set("planscalcroute", other, networkModes="car,ride", teleportedModeSpeed_bike=4.16)
    town.set("planscalcroute", accessEgressType="none")
    town.edit("network", "permlanes", 'modes="car, ride" permlanes')
    town.edit(
        "plans", '"car">', f'"{mode}">{route}', '"ab"', '"ab" x="0" y="0"', '"cd"', '"cd" x="300" y="400"'
    )
    legs = town.read().plans.legs
    assert (legs.seconds.tolist(), legs.metres.tolist()) == ([seconds], [metres])


@pytest.mark.parametrize(
    ("module", "params", "named"),
    [
        ("qsim", {"linkDynamics": "SeepageQ"}, "SeepageQ"),
        ("qsim", {"timeStepSize": "00:00:05"}, "timeStepSize"),
        ("qsim", {"useLanes": "true"}, "useLanes"),
        ("controler", {"mobsim": "hermes"}, "hermes"),
        ("transit", {"useTransit": "true"}, "useTransit"),
        ("ptFare", {"applyUpperBound": "true"}, "ptFare"),
        ("qsim", {"mainMode": "car,truck", "linkDynamics": "PassingQ", "timeStepSize": "1"}, None),
    ],
)
def test_settings_that_are_not_modelled_are_named_if_they_apply(town, module, params, named):
    assert [named in note for note in town.set(module, **params).read().notes] == [True] * bool(named)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("config", "plans.xml", "gone.xml", "config.xml, line 3: inputPlansFile gone.xml is missing"),
        ("config", "plans.xml", "network.xml", "holds <network>, where <population> is expected"),
        ("config", "12:00:00", "noon", "line 5: activityTypicalDuration_0 'noon' is no time"),
        ("plans", "</plan>", "", "plans.xml, line 6: broken XML inside <plan>: mismatched tag"),
        ("plans", '"cd"', '"zz"', "line 5: person 'ann' has an activity on the unknown link 'zz'"),
        ("plans", ' link="cd"', "", "line 5: person 'ann' has an activity with no place"),
        ("plans", 'link="cd"', 'x="1,5" y="2"', "line 5: person 'ann' has x='1,5'"),
        ("plans", 'link="cd"', 'x="1e308" y="2"', "line 5: person 'ann' has x='1e308'"),
        ("plans", "08:00:00", "8:75", "line 3: person 'ann' has end_time '8:75' is no time"),
        ("plans", '<leg mode="car"></leg>', "", "line 2: person 'ann' has a broken plan"),
        ("plans", '"car"', '"boat"', "the mode 'boat' has no scoring"),
        ("plans", '"car"', '"other"', "cannot go by other: it has no speed"),
        ("plans", "</leg>", "<route>ab zz cd</route></leg>", "route over the unknown link 'zz'"),
        ("plans", "</leg>", "<route>ab ec cd</route></leg>", "jumps from link 'ab' to 'ec'"),
        ("plans", "</leg>", "<route>ab bc</route></leg>", "to 'bc', but activities on 'ab' and 'cd'"),
        ("network", 'id="cd"', 'id="cd" modes="bus"', "'cd' is closed to cars"),
        ("network", 'id="be"', 'id="bc"', "line 12: link 'bc' is there twice"),
        ("network", 'to="E"', 'to="Z"', "line 12: link 'be' names the unknown node 'Z'"),
        ("network", '"800"', '"-1"', "line 12: link 'be' has length='-1'"),
    ],
)
def test_faults_name_the_place_and_cause(town, file, old, new, message):
    assert message in town.edit(file, old, new).faults()


def test_check_lists_all_faults_at_once(town, cli):
    assert "No faults found" in cli("check", town.folder).out
    town.set("qsim", flowCapacityFactor="0,1").edit(
        "network", '"1000" freespeed="10"', '"1000" freespeed="x"'
    )
    town.route("ab cd").edit("plans", '"work"', '"gym"')
    result = cli("check", town.folder)
    assert result.status == 2
    assert all(text in result.err for text in ("5 faults", "'0,1'", "freespeed='x'", "'gym'", "jumps"))


def test_many_faults_of_a_kind_are_counted(town):
    person = '<person id="{}"><plan><activity type="home" link="zz"/></plan></person>'
    faults = town.edit(
        "plans", "</population>", "".join(map(person.format, range(25))) + "</population>"
    ).faults()
    assert (faults.count("unknown link"), "15 more like it" in faults) == (10, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE p [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><population>&b;</population>', "entity 'a'"),
        ('<!DOCTYPE p [<!ENTITY a SYSTEM "config.xml">]><population>&a;</population>', "entity 'a'"),
        ("<population>" + "<a>" * 100, "nested deeper than the limit of 32"),
        ("<population>" + " " * 2_000_000, "over the limit of 1 MB"),
        ('<?xml version="1.0" encoding="none"?><population/>', "broken XML"),
        ("", "broken XML"),
    ],
    ids=["expansion", "external", "deep", "large", "encoding", "empty"],
)
def test_limits(town, monkeypatch, text, message):
    monkeypatch.setattr(xmlfile, "MAX_RECORD_BYTES", 1_000_000)
    assert message in town.write("plans", text).faults()


def test_a_truncated_archive(town):
    plans = town.folder / "plans.xml"
    plans.write_bytes(gzip.compress(plans.read_bytes())[:-20])
    assert "plans.xml: the archive is cut short" in town.faults()


def test_links_and_teleports_are_those_of_matsim(shared, referee, tmp_path):
    config = shared / "data/matsim/melun/config_simple.xml"
    referee(config)
    cities = (
        read_scenario(config),
        read_scenario(config, plans=tmp_path / "referee0/matsim/output_plans.xml.gz"),
    )
    ours, theirs = (select_persons(city, np.argsort(city.population.ids)).plans.legs for city in cities)
    np.testing.assert_array_equal((ours.start_link, ours.end_link), (theirs.start_link, theirs.end_link))
    np.testing.assert_allclose(ours.metres, theirs.metres)
    np.testing.assert_allclose(ours.seconds, theirs.seconds, atol=2)
    assert np.mean(ours.seconds == theirs.seconds) > 0.999
