import dataclasses
import gzip
import json
import re
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from kineplan import InputError
from kineplan.traffic import formats
from kineplan.traffic.builtin import grid, synthtown
from kineplan.traffic.formats import crs
from kineplan.traffic.formats.matsim import events, tables
from kineplan.traffic.model.link_changes import LinkChanges
from kineplan.traffic.model.parameters import Settings
from kineplan.traffic.model.vehicles import VehicleType
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.simulation.simulator import Simulation

ATTRIBUTES = '<attributes><attribute name="{}" class="java.lang.String">{}</attribute></attributes>'


@pytest.fixture
def rich(town):
    """A town with something of all that a file may hold."""
    town.ban("bc", "cd").set("qsim", endTime="30:00:00", stuckTime=20).edit(
        "plans",
        *('id="ann">', 'id="=A&amp;n">' + ATTRIBUTES.format("subpopulation", "&lt;é")),
        *('selected="yes">', 'selected="yes" score="3" type="t">' + ATTRIBUTES.format("note", "p")),
        *(
            '"08:00:00"/>',
            f'"08:00:00.25" x="1" y="2" z="3" facility="f">{ATTRIBUTES.format("size", "a")}</activity>',
        ),
        *('"car">', '"car" dep_time="7:00" trav_time="1:00">' + ATTRIBUTES.format("routingMode", "car")),
        *("</leg>", '<route type="links" trav_time="1:00" vehicleRefId="v">ab be ec cd</route></leg>'),
        '<activity type="work" link="cd"/>',
        '<activity type="pt interaction" link="cd" max_dur="0:00" start_time="9:00"/><leg mode="pt">'
        '<route type="default_pt" trav_time="0:05" distance="7.5">{"line":"7"}</route></leg>'
        '<activity type="work" link="da"/>',
    )
    window = np.array([1], np.int32), np.array([100.0]), np.array([np.inf]), np.array([0.3])
    return dataclasses.replace(town.read(), tolls=LinkWindows(*window), capacity_factors=LinkWindows(*window))


def test_plans_keep_what_was_read_and_drop_what_is_stale(rich, tmp_path):
    formats.write_plans(rich, dataclasses.replace(rich.plans, duration=[60, np.nan]), tmp_path / "out.xml")
    root = ElementTree.parse(tmp_path / "out.xml").getroot()
    assert [each.text for each in root.iter("attribute")] == ["<é", "p", "a", "car"]
    assert root.find("person").get("id") == "=A&n"
    assert root.find(".//plan").attrib == {"selected": "yes", "type": "t"}
    home, stage, _ = root.iter("activity")
    assert [home.get(name) for name in ("end_time", "z", "facility")] == ["08:00:00.25", "3", "f"]
    assert stage.attrib == {"type": "pt interaction", "link": "cd", "max_dur": "00:00:00"}
    assert root.find(".//leg").attrib == {"mode": "car"}
    car, pt = root.iter("route")
    assert (car.text, car.get("vehicleRefId"), car.get("trav_time")) == ("ab be ec cd", "v", None)
    assert (pt.text, pt.get("type"), pt.get("trav_time")) == ('{"line":"7"}', "default_pt", "0:05")


def contents(part):
    """All that a frozen object holds, in a form that can be compared."""
    if dataclasses.is_dataclass(part):
        return {field.name: contents(getattr(part, field.name)) for field in dataclasses.fields(part)}
    return part.tolist() if isinstance(part, np.ndarray) else part


@pytest.mark.parametrize("rewritten", [False, True])
def test_an_export_reads_back_the_same(rich, tmp_path, rewritten):
    formats.write_scenario(dataclasses.replace(rich, original=None) if rewritten else rich, tmp_path / "out")
    back = formats.read_scenario(tmp_path / "out")
    for part in ("network", "population", "plans", "tolls", "capacity_factors"):
        np.testing.assert_equal(contents(getattr(back, part)), contents(getattr(rich, part)))
    assert back.scoring == rich.scoring
    assert back.settings == dataclasses.replace(rich.settings, current_dialect=not rewritten)


@pytest.mark.parametrize("mobsim", ["qsim", "hermes"])
def test_new_settings_go_where_they_are_read_and_the_others_stay(town, tmp_path, mobsim):
    town.set("controler", mobsim=mobsim).set("qsim", linkDynamics="SeepageQ")
    given = town.set(mobsim, flowCapacityFactor=0.1, endTime="30:00:00").read()
    settings = dataclasses.replace(given.settings, flow_factor=0.125, storage_factor=0.5, end_time=np.inf)
    formats.write_scenario(dataclasses.replace(given, settings=settings), tmp_path / "out")
    assert formats.read_scenario(tmp_path / "out").settings == settings
    assert 'value="SeepageQ"' in (tmp_path / "out/config.xml").read_text()


def test_the_same_plans_give_the_same_bytes(rich, tmp_path):
    for name in ("a.xml.gz", "b.xml.gz"):
        formats.write_plans(rich, rich.plans, tmp_path / name)
    content = (tmp_path / "a.xml.gz").read_bytes()
    assert content == (tmp_path / "b.xml.gz").read_bytes()
    assert content[4:8] == bytes(4)  # The gzip header's time.


def test_nothing_of_the_users_is_replaced(rich, town, tmp_path, cli):
    before = {file: file.read_bytes() for file in town.folder.iterdir()}
    with pytest.raises(InputError, match="is an input"):
        formats.write_plans(rich, rich.plans, town.folder / "plans.xml")
    assert "is not from an export" in cli("export", "synthtown", "--out", town.folder).err
    assert {file: file.read_bytes() for file in town.folder.iterdir()} == before
    assert [cli("export", "--out", tmp_path / "again").status for _ in range(2)] == [0, 0]


def test_persons_can_be_dropped_and_copied(rich, tmp_path):
    scenario = grid(3, 5)
    chosen = formats.select_persons(scenario, [4, 1, 4])
    assert chosen.population.ids.tolist() == ["5", "2", "5_2"]
    np.testing.assert_equal(chosen.plans.legs.route(7), scenario.plans.legs.route(13))
    twice = formats.select_persons(rich, [0, 0])
    formats.write_plans(twice, twice.plans, tmp_path / "out.xml")
    text = (tmp_path / "out.xml").read_text(encoding="utf-8")
    assert (text.count("&lt;é"), len(set(re.findall('vehicleRefId="(.*?)"', text)))) == (2, 2)


def read_events(day, tmp_path):
    formats.write_events(day, tmp_path / "events.xml")
    return [event.attrib for event in ElementTree.parse(tmp_path / "events.xml").getroot()]


def test_the_events_of_a_trip(town, tmp_path):
    seen = read_events(Simulation(town.read()).finish(), tmp_path)
    assert [(float(e["time"]) - 28800, e["type"], e.get("link")) for e in seen] == [
        (0, "actend", "ab"),
        (0, "departure", "ab"),
        (0, "PersonEntersVehicle", None),
        (0, "vehicle enters traffic", "ab"),
        (1, "left link", "ab"),
        (1, "entered link", "bc"),
        (102, "left link", "bc"),
        (102, "entered link", "cd"),
        (252, "vehicle leaves traffic", "cd"),
        (252, "PersonLeavesVehicle", None),
        (252, "arrival", "cd"),
        (252, "actstart", "cd"),
    ]


def test_the_events_of_a_day_that_is_cut_off_add_up(tmp_path, monkeypatch):
    monkeypatch.setattr(events, "_MOMENTS_PER_BLOCK", 100)
    day = Simulation(
        dataclasses.replace(grid(3, 200, capacity=30), settings=Settings(end_time=30000))
    ).finish()
    seen = read_events(day, tmp_path)
    times, count = [float(event["time"]) for event in seen], Counter(event["type"] for event in seen)
    assert times == sorted(times)
    assert count["stuckAndAbort"] == np.isfinite(day.stuck).sum()
    assert count["departure"] - count["arrival"] == count["vehicle aborts"] > 0
    assert count["left link"] + count["arrival"] == (day.left >= 0).sum()


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_matsim_tools_reads_what_we_write(shared, tmp_path):
    import matsim

    scenario = formats.read_scenario(shared / "data/matsim/melun")
    formats.write_plans(scenario, scenario.plans, tmp_path / "plans.xml.gz")
    day = Simulation(scenario).finish()
    formats.write_events(day, tmp_path / "events.xml")
    (tmp_path / "plans.xml").write_bytes(gzip.decompress((tmp_path / "plans.xml.gz").read_bytes()))
    plans = [
        (person.get("id"), len(plan.findall("leg")))
        for person, plan in matsim.plan_reader(tmp_path / "plans.xml", selected_plans_only=True)
    ]
    legs = np.diff(scenario.plans.legs.first[scenario.population.first])
    assert plans == list(zip(scenario.population.ids, legs, strict=True))
    arrivals = list(matsim.event_reader(str(tmp_path / "events.xml"), types="arrival"))
    of_persons = [event for event in arrivals if not event["person"].startswith("pt_")]
    assert len(of_persons) == np.isfinite(day.leg_arrival).sum()


def test_matsim_runs_an_export_with_incidents_and_tolls(referee, tmp_path):
    window = np.array([14], np.int32), np.array([22000.0]), np.array([24000.0])
    scenario = dataclasses.replace(
        synthtown(people=200),
        capacity_factors=LinkWindows(*window, np.array([0.2])),
        tolls=LinkWindows(*window, np.array([1.0])),
    )
    formats.write_scenario(scenario, tmp_path)
    day, verdict = Simulation(scenario).finish(), referee(tmp_path / "config.xml")
    assert verdict["mean_trip_min"] == pytest.approx(day.trip_seconds.mean() / 60, rel=0.01)
    assert verdict["mean_score"] == pytest.approx(np.mean(day.score + day.tolls_paid), abs=0.1)


def test_tables_are_spelt_as_matsim_spells_them(rich, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_ROWS_PER_BLOCK", 1)
    formats.write_tables(Simulation(formats.select_persons(rich, [0, 0])).finish(), tmp_path / "out")
    header, first, _ = (
        gzip.decompress((tmp_path / "out/output_trips.csv.gz").read_bytes()).decode().splitlines()
    )
    assert header.endswith(";end_link;end_x;end_y;first_pt_boarding_stop;last_pt_egress_stop")
    assert first.startswith("'=A&n;1;'=A&n_1;08:00:01;00:10:1")
    assert first.endswith(";00:00:00;3108;2;pt;car;car-pt;home;work;f;ab;1.0;2.0;null;da;0.0;0.0;;")
    assert (
        pd.read_csv(tmp_path / "out/output_persons.csv.gz", sep=";")["subpopulation"].tolist() == ["<é"] * 2
    )
    assert len(list((tmp_path / "out").glob("[!.]*"))) == 8


@pytest.mark.parametrize(
    ("system", "named", "corner"),
    [
        ("GK4", "urn:ogc:def:crs:EPSG::31468", [1000, 0]),
        ("EPSG:3735 in metres", "urn:ogc:def:crs:EPSG::3735", [1000 / 0.3048, 0]),
        ("Atlantis", 'LOCAL_CS["Unknown",UNIT["metre",1]]', [1000, 0]),
        ("WGS84_UTM31N", None, [-1.4797849, 0]),
    ],
)
def test_geojson_says_where_it_is(town, tmp_path, system, named, corner):
    day = Simulation(town.set("global", coordinateSystem=system).read()).finish()
    formats.write_geojson(day, tmp_path / "links.geojson")
    content = json.loads((tmp_path / "links.geojson").read_text())
    assert (content["crs"]["properties"]["name"] if "crs" in content else None) == named
    assert content["features"][0]["geometry"]["coordinates"][1] == pytest.approx(corner, abs=1e-6)
    assert [each["properties"]["mean_seconds"] for each in content["features"][:2]] == [None, 101]


@pytest.mark.parametrize(
    ("longitude", "latitude", "code", "east", "north"),  # As PROJ gives them.
    [(13.4, 52.5, 32633, 391390.731, 5817855.241), (151.2, -33.9, 32756, 333568.941, 6247473.337)],
)
def test_utm(longitude, latitude, code, east, north):
    assert crs.utm_code(longitude, latitude) == code
    x, y = crs.transform(np.array([longitude]), np.array([latitude]), crs.WGS84, code)
    assert (x[0], y[0]) == pytest.approx((east, north), abs=0.002)
    assert np.ravel(crs.transform(x, y, code, crs.WGS84)) == pytest.approx([longitude, latitude], abs=1e-7)


@pytest.mark.parametrize("name", ["vehicle_types", "speed_changes", "lane_changes"])
def test_what_an_export_would_lose_is_refused(town, tmp_path, name):
    halved = LinkChanges(np.zeros(1, np.int32), np.zeros(1), np.array([0.5]), np.zeros(1))
    value = (VehicleType(top_speed=5),) if name == "vehicle_types" else halved
    for scenario in synthtown(), town.read():
        with pytest.raises(InputError, match=f"{name} were set in code"):
            formats.write_scenario(dataclasses.replace(scenario, **{name: value}), tmp_path / "out")
    assert not (tmp_path / "out").exists()
