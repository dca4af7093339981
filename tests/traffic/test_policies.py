"""The edits that state a policy: new links, zones, headways and costs."""

import json
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.path import Path

from kineplan import InputError, traffic
from kineplan.traffic import formats
from kineplan.traffic.formats.crs import transform
from kineplan.traffic.formats.polygons import nodes_inside


def zone(path, *rings, **more):
    geometry = {"type": "Polygon", "coordinates": [np.asarray(ring).tolist() for ring in rings]}
    path.write_text(
        json.dumps(
            {"type": "FeatureCollection", "features": [{"type": "Feature", "geometry": geometry}], **more}
        )
    )
    return path


def square(network, share):
    x, y = (
        np.mean(each) + share * np.ptp(each) / 2 * np.array([-1, 1])
        for each in (network.node_x, network.node_y)
    )
    return np.array([(x[0], y[0]), (x[1], y[0]), (x[1], y[1]), (x[0], y[1]), (x[0], y[0])])


@pytest.mark.parametrize("seed", range(3))
def test_nodes_inside_are_those_that_matplotlib_finds(seed, tmp_path):
    network = traffic.grid(12, 2).network
    points = np.column_stack([network.node_x, network.node_y])
    ring = np.random.default_rng(seed).uniform(points.min(axis=0), points.max(axis=0), (9, 2))
    assert np.array_equal(
        nodes_inside(zone(tmp_path / "z", ring), network), Path(ring).contains_points(points)
    )
    with_hole = nodes_inside(zone(tmp_path / "z", square(network, 0.8), square(network, 0.4)), network)
    assert with_hole.sum() == 8 * 8 - 4 * 4


def test_a_zone_in_degrees_is_put_on_a_projected_network(tmp_path):
    network = traffic.grid(6, 2).network
    network = replace(network, node_x=network.node_x + 4e5, node_y=network.node_y + 5.8e6, crs="EPSG:25833")
    ring = square(network, 0.5)
    in_degrees = np.transpose(transform(*ring.T.copy(), 25833, 4326))
    assert nodes_inside(zone(tmp_path / "z", in_degrees), network).sum() == 4
    with pytest.raises(InputError, match=r"no node lies within it.*use its own coordinates"):
        nodes_inside(tmp_path / "z", replace(network, crs=""))


def test_a_cordon_charges_each_entry_and_an_area_each_day(tmp_path):
    city = traffic.grid(6, 150)
    file = zone(tmp_path / "centre.geojson", square(city.network, 0.5))
    inside = nodes_inside(file, city.network)
    passages = (day := traffic.simulate(city)).passages.table()
    passages = passages[~passages["is_first"]]
    starts, ends = (
        inside[city.network.from_node[passages["link"]]],
        inside[city.network.to_node[passages["link"]]],
    )
    person = day.leg_person[passages["leg"]]
    entries = np.bincount(person, ends & ~starts & (passages["entered"] < 12 * 3600), 150)
    cordon = traffic.edit(city, cordon=file, charge=2, hours="0-9, 9:00 to 12:00")
    assert entries.any() and np.array_equal(traffic.simulate(cordon).tolls_paid, 2 * entries)
    formats.write_scenario(traffic.edit(city, area=file, charge=3), tmp_path / "area")
    assert np.array_equal(
        traffic.simulate(tmp_path / "area").tolls_paid, 3 * (np.bincount(person, ends | starts, 150) > 0)
    )


def test_new_links_are_used_and_the_copy_records_its_edits(cli, tmp_path):
    bypass = "--add-link", "a:from=2,to=mid:1,to_x=0,to_y=9000,speed_kmh=200,length=500"
    onward = "--add-link", "b?>:from=mid:1,to=12,freespeed=50,lanes=2,length=500"
    assert cli("edit", "synthtown", *bypass, *onward, "--both-ways", "--out", tmp_path / "a").status == 0
    assert cli("edit", tmp_path / "a", "--mode-cost", "car:per_km=0.25", "--out", tmp_path / "b").status == 0
    city = traffic.load(tmp_path / "b")
    assert city.network.link_ids[-4:].tolist() == ["a", "b?>", "a_back", "b?>_back"]
    assert city.network.capacity[-4:].tolist() == [1800, 3600] * 2
    assert city.scoring[0].modes["car"].money_per_metre == -0.00025
    assert city.edits[1].startswith("Link 'b?>' is new, from node 'mid:1' to '12': 500 m")
    assert city.edits[-1] == "For car, per_km was 0 and is now 0.25."
    assert traffic.run(city, iterations=5).links["vol_car"].iloc[-4] > 100


def test_a_new_link_whose_id_has_a_space_can_be_read_again(tmp_path):
    new = {"ring road": {"from": "1", "to": "9", "speed_kmh": 80}}
    formats.write_scenario(traffic.edit("grid-3-50", add_links=new, both_ways=True), tmp_path)
    assert traffic.load(tmp_path).network.link_ids[-2:].tolist() == ["ring_road", "ring_road_back"]


def test_a_headway_holds_in_each_direction_and_matsim_runs_it(shared, referee, tmp_path):
    city = traffic.load(shared / "data/matsim/pt-tutorial")
    line = city.timetable.line_ids[0]
    edited = traffic.edit(city, headways={line: 4})
    formats.write_scenario(edited, tmp_path / "city")
    timetable = traffic.load(tmp_path / "city").timetable
    assert np.array_equal(timetable.departure_time, edited.timetable.departure_time)
    for route in np.flatnonzero(timetable.line_ids == line):
        old, new = (
            each.departure_time[slice(*each.departures_first[route : route + 2])]
            for each in (city.timetable, timetable)
        )
        assert set(np.diff(new)) == {240} and new[0] == old[0] and old[-1] - 240 < new[-1] <= old[-1]
    minutes = traffic.simulate(tmp_path / "city").mean_trip_min
    assert minutes < traffic.simulate(city).mean_trip_min
    assert referee(tmp_path / "city/config.xml")["mean_trip_min"] == pytest.approx(minutes, rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--add-link", "a:from=2,to=99,speed_kmh=50"], "to '99' is no node"),
        (["--add-link", "a:from=2,to=3"], "needs one of freespeed"),
        (["--add-link", "6:from=2,to=3,speed_kmh=50"], "is taken: '6'"),
        (["--add-link", "a:from=2,to=3,speed=50"], "has no 'speed'"),
        (["--charge", "2"], "need a zone"),
        (["--cordon", "ZONE"], "needs a charge"),
        (["--cordon", "ZONE", "--charge", "1", "--hours", "4-7pm"], "not of the form 07:00-10:00"),
        (["--cordon", "ZONE", "--charge", "1", "--hours", "22:00-06:00"], "Count hours past 24"),
        (["--area", __file__, "--charge", "1"], "is no GeoJSON"),
        (["--headway", "Blue:5"], "has no timetable"),
        (["--headway", "Blue"], "not of the form"),
        (["--mode-cost", "kar:per_km=1"], "no mode 'kar'"),
        (["--mode-cost", "car:per_km=-0.3"], "the money that is paid"),
    ],
)
def test_bad_policies(cli, tmp_path, arguments, message):
    file = zone(tmp_path / "zone", square(traffic.synthtown(people=1).network, 0.5))
    run = cli("edit", *(file if each == "ZONE" else each for each in arguments), "--out", tmp_path / "out")
    assert (run.status, message in run.err) == (2, True), run.err
