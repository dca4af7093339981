"""What is not planned passes through as it came. A copy of a scenario is the original with its changes."""

import gzip
import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from kineplan import InputError, traffic
from kineplan.traffic import formats

ATTRIBUTE = '<attributes><attribute name="{}" class="java.lang.String">{}</attribute></attributes>'
RIDE = "PT1===1===Blue===out===3"


def root(path):
    content = path.read_bytes()
    return ElementTree.fromstring(gzip.decompress(content) if path.suffix == ".gz" else content)


def planned(cli, town, tmp_path):
    run = cli("plan", town.folder, "--epochs", 2, "--out", tmp_path / "out")
    assert run.status == 0, run.err
    return root(tmp_path / "out/output_plans.xml.gz")


def add_person(town, text):
    return town.edit("plans", "</population>", f"{text}</population>")


def commuter(name, *legs):
    places = ["ab", "cd", "ab"]
    steps = [
        f'<activity type="home" link="{places[i]}" end_time="{8 + i}:00:00"/>{leg}'
        for i, leg in enumerate(legs)
    ]
    steps.append(f'<activity type="work" link="{places[len(legs)]}"/>')
    return f'<person id="{name}"><plan>{"".join(steps)}</plan></person>'


@pytest.mark.parametrize(
    ("version", "given", "written"),
    [
        (4, 'dist="7.5" trav_time="00:05:00"', {"distance": "7.5", "trav_time": "00:05:00"}),
        (5, 'distance="NaN" trav_time="00:05:00"', {"distance": "NaN", "trav_time": "00:05:00"}),
        (6, 'type="experimentalPt1" start_link="ab"', {"type": "experimentalPt1", "start_link": "ab"}),
    ],
)
def test_another_modes_route_passes_through_in_every_version(cli, town, tmp_path, version, given, written):
    add_person(
        town, commuter("bo", f'<leg mode="pt" trav_time="00:05:00"><route {given}>{RIDE}</route></leg>')
    )
    if version < 6:
        town.edit("plans", "<activity", "<act", "population>", "plans>" if version == 4 else "population>")
    leg = planned(cli, town, tmp_path).find("person[@id='bo']//leg")
    assert leg.attrib == {"mode": "pt", "trav_time": "00:05:00"}
    assert (leg[0].attrib, leg[0].text) == (written, RIDE)


def test_an_unrouted_leg_stays_so_unless_matsim_would_then_drop_a_planned_route(cli, town, tmp_path):
    walk = '<leg mode="walk"/>'
    add_person(town, commuter("walker", walk, walk) + commuter("driver", '<leg mode="car"/>', walk))
    plans = planned(cli, town, tmp_path)
    assert plans.findall("person[@id='walker']//route") == []
    assert [route.get("type") for route in plans.findall("person[@id='driver']//route")] == [
        "links",
        "generic",
    ]


def test_persons_with_an_empty_plan_or_none_pass_through(cli, town, tmp_path):
    alone = traffic.plan(town.read(), epochs=2)
    child = f'<person id="child">{ATTRIBUTE.format("age", 3)}<plan selected="yes"/></person>'
    add_person(town, f'<person id="away"/>{commuter("home")}<person id="last"/>')
    town.edit("plans", "<population>", f"<population>{child}")
    plans = planned(cli, town, tmp_path)
    assert [[len(plan) for plan in person.iter("plan")] for person in plans] == [[0], [3], [], [1], []]
    assert plans.find(".//attribute").text == "3"
    result = traffic.plan(town.read(), epochs=2, objective="user")
    assert result.persons.executed_score.isna().tolist() == [True, False, True, False, True]
    assert result.before.mean_score == pytest.approx(
        alone.before.mean_score / 2
    )  # Who stays at home scores 0.
    for command in (
        ["simulate", "--events"],
        ["steer", "--every", 60],
        ["compare", "--method", "coevolution", "--epochs", 2],
    ):
        assert cli(command[0], town.folder, *command[1:], "--out", tmp_path / "other").status == 0
    assert len(traffic.edit(town.folder, demand=2).population) == 10


def test_noted_times_stay_while_they_hold(town, tmp_path):
    city = town.edit(
        "plans", '"cd"', '"cd" start_time="08:05:00"', '"car"', '"car" dep_time="08:00:00"'
    ).read()
    for shift, count in ((0, 1), (60, 0)):
        formats.write_plans(
            city, replace(city.plans, end_time=city.plans.end_time + shift), tmp_path / "out.xml"
        )
        text = (tmp_path / "out.xml").read_text()
        assert (text.count('start_time="08:05:00"'), text.count('dep_time="08:00:00"')) == (count, count)


@pytest.fixture
def full(town):
    """A town with modules, files and attributes that kineplan does not use."""
    (town.folder / "zones").mkdir()
    for name in ("zones/zones.shp", "zones/zones.dbf", "zones/network.xml.gz"):
        (town.folder / name).write_text(name)
    town.set("drt", town.params("zoning", shape="zones/zones.shp"), stopsFile="zones/network.xml.gz", speed=7)
    town.set("planscalcroute", teleportedModeSpeed_bike=10)
    town.write(
        "cars",
        '<vehicleDefinitions><vehicleType id="van"/><vehicle id="ann" type="van"/></vehicleDefinitions>',
    )
    town.set("vehicles", vehiclesFile="cars.xml")
    town.edit("config", "<config>", "<config><!-- Calibrated in May -->")
    town.edit(
        "network",
        '</link>\n<link id="cd"',
        f'{ATTRIBUTE.format("name", "High Street")}</link>\n<link origid="7" id="cd"',
    )
    town.edit("network", 'id="E"', 'id="E" z="12"', "<network>", '<network name="Town">')
    return add_person(town, commuter("bo", '<leg mode="bike"/>'))


@pytest.mark.parametrize(
    "change", [["export"], ["edit", "--change", "ab:lanes=1"], ["edit", "--close", "be"]]
)
def test_a_copy_keeps_all_modules_files_and_attributes(cli, full, tmp_path, change):
    assert cli(change[0], full.folder, *change[1:], "--out", tmp_path / "copy").status == 0
    config = root(tmp_path / "copy/config.xml")
    names = [module.get("name") for module in root(full.folder / "config.xml")]
    assert [module.get("name") for module in config] == names
    assert "<!-- Calibrated in May -->" in (tmp_path / "copy/config.xml").read_text()
    values = {param.get("name"): param.get("value") for param in config.iter("param")}
    assert values["speed"] == "7"
    assert (tmp_path / "copy" / values["stopsFile"]).read_text() == "zones/network.xml.gz"
    assert (tmp_path / "copy" / values["shape"]).with_suffix(".dbf").read_text() == "zones/zones.dbf"
    assert (tmp_path / "copy/cars.xml").read_bytes() == (full.folder / "cars.xml").read_bytes()
    network = root(tmp_path / "copy/network.xml.gz")
    assert network.find(".//link[@id='bc']//attribute").text == "High Street"
    assert (
        network.get("name"),
        network.find(".//*[@id='cd']").get("origid"),
        network.find(".//*[@id='E']").get("z"),
    ) == ("Town", "7", "12")
    assert (
        gzip.decompress((tmp_path / "copy/plans.xml.gz").read_bytes())
        == (full.folder / "plans.xml").read_bytes()
    )
    copy = traffic.load(tmp_path / "copy", plans=full.folder / "plans.xml")
    assert np.array_equal(traffic.simulate(copy).score, traffic.simulate(full.folder).score)


def test_an_edit_in_memory_gives_the_day_of_its_files(town, tmp_path):
    add_person(
        town,
        commuter("bo", '<leg mode="pt"/>') + commuter("cy", '<leg mode="car"><route>ab bc cd</route></leg>'),
    )
    edited = traffic.edit(town.folder, change={"bc": {"speed_kmh": 3.6}})
    formats.write_scenario(edited, tmp_path / "copy")
    seconds = traffic.simulate(edited).trip_seconds
    assert seconds.tolist() == traffic.simulate(tmp_path / "copy").trip_seconds.tolist() == [315, 620, 1152]


def test_copied_persons_get_vehicles_and_attributes_of_their_own(full, tmp_path):
    full.write(
        "people",
        '<objectAttributes><object id="ann"><attribute name="income">9</attribute></object>'
        "</objectAttributes>",
    )
    full.set("plans", inputPersonAttributesFile="people.xml")
    full.edit("plans", 'id="ann">', 'id="ann">' + ATTRIBUTE.format("vehicles", '{"car":"ann"}'))
    formats.write_scenario(traffic.edit(full.folder, demand=2), tmp_path)
    assert [each.get("id") for each in root(tmp_path / "cars.xml").iter("vehicle")] == ["ann", "ann_2"]
    assert root(tmp_path / "people.xml").find("object[@id='ann_2']/attribute").text == "9"
    assert json.loads(root(tmp_path / "plans.xml.gz").find("person[@id='ann_2']//attribute").text) == {
        "car": "ann_2"
    }


def test_settings_and_scoring_that_were_changed_in_python_are_written(town, tmp_path):
    city = town.set("scoring", brainExpBeta=3, performing=5).read()
    city = replace(
        city,
        settings=replace(city.settings, flow_factor=0.5),
        scoring=(replace(city.scoring[0], performing=2),),
    )
    formats.write_scenario(city, tmp_path)
    copy = traffic.load(tmp_path)
    assert (copy.settings, copy.scoring) == (city.settings, city.scoring)
    assert root(tmp_path / "config.xml").find(".//param[@name='brainExpBeta']").get("value") == "3"


def test_a_file_that_changed_after_it_was_read_is_not_copied_as_if_it_had_not(town, tmp_path):
    city = town.read()
    town.edit("network", "1800", "900")
    with pytest.raises(InputError, match=r"network\.xml has changed"):
        formats.write_scenario(city, tmp_path / "copy")


REAL = [
    "berlin",
    "chessboard",
    "equil",
    "freight",
    "melun/config.xml",
    "melun/config_simple.xml",
    "pt-tutorial",
    "siouxfalls",
    "zurich",
    "mixed-traffic/config-with-mode-vehicles.xml",
    "mixed-traffic/config-with-all-vehicles-from-file.xml",
]


@pytest.mark.parametrize("name", REAL)
def test_an_edit_that_changes_nothing_gives_the_same_day_and_notes(shared, tmp_path, name):
    city = traffic.load(shared / "data/matsim" / name)
    link = city.network.link_ids[city.network.car.argmax()]
    formats.write_scenario(traffic.edit(city, change={link: {"capacity_factor": 1}}), tmp_path)
    copy = traffic.load(tmp_path)
    assert copy.notes == city.notes
    assert np.array_equal(traffic.simulate(copy).arrival, traffic.simulate(city).arrival, equal_nan=True)


@pytest.mark.parametrize("name", ["freight", "pt-tutorial"])
def test_matsim_gives_a_rewritten_scenario_the_verdict_of_the_original(shared, referee, tmp_path, name):
    """A cell size that differs by a hair, and a copied population, have both files rewritten."""
    config = shared / "data/matsim" / name / "config.xml"
    city = traffic.load(config)
    city = replace(
        city, network=replace(city.network, cell_size=7.5 - 1e-9), population=replace(city.population)
    )
    formats.write_scenario(city, tmp_path / "copy")
    original, copy = (referee(each) for each in (config, tmp_path / "copy/config.xml"))
    assert (copy["trips"], copy["mean_trip_min"]) == (original["trips"], original["mean_trip_min"])
    assert copy["mean_score"] == pytest.approx(original["mean_score"], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "population", "trips"),
    [
        ("siouxfalls", "plans.xml.gz", 16_822),
        ("pt-tutorial", "0.plans.xml.gz", 2228),
        ("pt-tutorial", "population.xml", 2228),
    ],
)
def test_matsim_finishes_every_trip_of_our_plans_for_a_city_with_transit(
    shared, referee, cli, tmp_path, name, population, trips
):
    folder = shared / "data/matsim" / name
    assert (
        cli("plan", folder, "--plans", folder / population, "--epochs", 5, "--out", tmp_path / "out").status
        == 0
    )
    verdict = referee(folder / "config.xml", "--plans", tmp_path / "out/output_plans.xml.gz")
    assert (verdict["trips"], verdict["stuck"]) == (trips, 0)


def test_the_released_scenario_and_summary_keep_their_meaning(shared, cli, tmp_path):
    released = shared / "released/0.1.0"
    cli("export", released / "scenario", "--out", tmp_path / "copy")
    for scenario in (released / "scenario", tmp_path / "copy"):
        cli("simulate", scenario, "--out", tmp_path / "out")
        old, new = (
            json.loads((folder / "summary.json").read_text()) for folder in (released, tmp_path / "out")
        )
        figures = {name: value for name, value in old.items() if isinstance(value, int | float)}
        assert {name: new[name] for name in figures} == pytest.approx(figures)
