from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kineplan import InputError
from kineplan.traffic.formats import import_scenario, read_incidents, read_scenario, write_scenario
from kineplan.traffic.simulation.simulator import Simulation

NODES = pd.DataFrame({"id": ["a", "b", "c"], "x": [0, 1000, 2000], "y": 0})
LINKS = pd.DataFrame(
    {
        "from": ["a", "b"],
        "to": ["b", "c"],
        "length_km": 1.0,
        "speed (km/h)": 36,
        "capacity": 3600,
        "directed": False,
    }
)


def trips(**columns):
    return pd.DataFrame(
        {"origin": "a", "destination": "c", **columns} if columns else {"o": ["a"], "d": ["c"]}
    )


def test_a_trip_drives_just_the_links_between_its_nodes():
    scenario = import_scenario(LINKS, trips(departure=["8:00"]), NODES)
    network = scenario.network
    assert network.link_ids[scenario.plans.legs.route_links].tolist() == ["at_a", "a_b", "b_c", "at_c"]
    assert network.link_ids[2:4].tolist() == ["a_b_r", "b_c_r"]
    assert (network.length[0], network.freespeed[0], network.lanes[0]) == (1000, 10, 2)
    assert Simulation(scenario).finish().trip_seconds.tolist() == [203]


@pytest.mark.parametrize(("hours", "penalty"), [(0, 0), (-1, 3), (0.5, 6)])
@pytest.mark.parametrize(
    "times",
    [
        {"departure": ["8:00"]},
        {"arrival": ["25:00:10"]},
        {"departure": ["7:00", None], "arrival": [None, "9:00"]},
    ],
)
def test_trips_are_anchored_to_their_times(times, hours, penalty):
    scenario = import_scenario(LINKS, trips(**times), NODES)
    day = Simulation(
        scenario, replace(scenario.plans, end_time=scenario.plans.end_time + 3600 * hours)
    ).finish()
    np.testing.assert_allclose(day.score, -6 * 203 / 3600 - penalty)


@given(st.lists(st.floats(0, 3), min_size=1, max_size=20), st.integers(0, 99))
def test_fractional_demand_keeps_its_total(counts, seed):
    counts = np.array([*counts, 1.0])
    table = trips(volume=counts, departure=10_000 + np.arange(len(counts)))
    scenario = import_scenario(LINKS, table, NODES, seed=seed)
    made = np.bincount(scenario.plans.end_time[::2].astype(int) - 10_000, minlength=len(counts))
    assert made.sum() == round(counts.sum())
    assert np.abs(made - counts).max() < 1.5


def test_profile_and_sample():
    scenario = import_scenario(
        LINKS, trips(trips=[4000]), NODES, profile="7:00-8:00=3, 17:00-18:00", sample=0.1
    )
    assert np.bincount(scenario.plans.end_time[::2].astype(int) // 3600)[[7, 17]].tolist() == [300, 100]
    assert (scenario.settings.flow_factor, scenario.settings.storage_factor) == (0.1, 0.1)
    assert "Trips in: 4,000. Trips out: 400" in scenario.notes[0]


def test_ids_that_pandas_saved_as_floats_are_the_same_ids(tmp_path):
    nodes = NODES.assign(id=[1, 2, 3], zone_id=[3, None, 1])  # The gap makes the zones 3.0 and 1.0.
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    links = LINKS.assign(**{"from": [1.0, 2.0], "to": [2, 3]})
    for source in (nodes, tmp_path / "nodes.csv"):
        scenario = import_scenario(links, pd.DataFrame({"o_zone_id": [3], "d_zone_id": [1]}), source)
        assert scenario.network.link_ids[scenario.plans.legs.route_links].tolist() == [
            "at_1",
            "1_2",
            "2_3",
            "at_3",
        ]


def test_a_row_of_totals_is_no_node():
    nodes = pd.concat([NODES, pd.DataFrame({"id": ["Total"], "x": 3000, "y": 0})])
    with pytest.raises(InputError, match="row of totals"):
        import_scenario(LINKS, trips(), nodes)


def test_zones_use_centroids_or_else_all_their_nodes():
    table = pd.DataFrame({"o_zone_id": ["west"], "d_zone_id": "c", "volume": 50})
    nodes = NODES.assign(zone_id=["west", "west", ""])
    for kinds, origins in ([""] * 3, {"at_a", "at_b"}), (["", "centroid", ""], {"at_b"}):
        scenario = import_scenario(LINKS, table, nodes.assign(node_type=kinds))
        assert set(scenario.network.link_ids[scenario.population.link]) == {*origins, "at_c"}


def test_links_alone_are_laid_out():
    network = import_scenario(LINKS, trips()).network
    np.testing.assert_allclose(network.beelines[:2], 1000, rtol=0.01)


def test_gmns_as_a_spreadsheet_saves_it(tmp_path, cli):
    files = {
        "Link.csv": "Link_ID;from_node_id;to_node_id;length;free_speed;capacity;lanes;allowed_uses\n"
        "=1 2;1;2;0,5;30;900;2;AUTO, bike\nback;2;1;0,5;;;;walk\n",
        "node.csv": "Nodes\n\nnode_id;x_coord;y_coord\n1;0;0\n2;2640;0\n",
        "demand.csv": "o_zone_id;d_zone_id;volume\n1;2;2,5\n;;\n1;1;0,5\n",
        "config.csv": "long_length;speed;crs\nmile;mph;3735\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert "Trips in: 3. Trips out: 3." in cli("import", tmp_path, "--out", tmp_path / "out").out
    network = read_scenario(tmp_path / "out").network
    assert (network.link_ids[0], network.capacity[0], network.modes[:2].tolist()) == (
        "=1_2",
        1800,
        ["car,bike", "walk"],
    )
    assert (network.length[0], network.node_x[1], network.freespeed[0]) == pytest.approx(
        (804.672, 804.672, 13.4112)
    )


def test_an_osmnx_graph_with_trips_by_coordinates():
    nodes = [(n, {"x": 13.4 + 0.01 * n, "y": 52.5}) for n in range(4)]
    main = {"length": 680, "highway": "primary", "lanes": ["4", "6"], "maxspeed": "30 mph", "oneway": False}
    side = {"length": 680, "highway": ["residential", "tertiary"], "oneway": True}
    edges = [(0, 1, main), (1, 0, main), (1, 2, side), (2, 1, side), (3, 2, side)]
    graph = SimpleNamespace(
        graph={"crs": "epsg:4326"},
        nodes=lambda data: nodes,
        edges=lambda data: edges,
        is_directed=lambda: True,
        is_multigraph=lambda: True,
    )
    table = pd.DataFrame({"origin_lon": [13.401], "origin_lat": 52.5, "dest_lon": 13.43, "dest_lat": 52.5})
    scenario = import_scenario(graph, table)
    network = scenario.network
    assert (network.crs, network.capacity.tolist()) == ("EPSG:32633", [3000, 3000, 600, 600, 600])
    assert network.freespeed[[0, 2]] == pytest.approx([13.4112, 30 / 3.6])
    assert network.link_ids[scenario.population.link[1]] in ("1_2", "2_1")  # No road leads to node 3.


def osm_street(**tags):
    """The network of one edge with these tags, and of a plain street beside it."""
    nodes = [(n, {"x": 13.4 + 0.01 * n, "y": 52.5}) for n in range(2)]
    edges = [(0, 1, {"length": 680, "highway": "primary", **tags}), (0, 1, {"length": 680})]
    graph = SimpleNamespace(
        graph={"crs": "epsg:4326"},
        nodes=lambda data: nodes,
        edges=lambda data: edges,
        is_directed=lambda: True,
        is_multigraph=lambda: True,
    )
    return import_scenario(graph, pd.DataFrame({"o": [0], "d": [1]})).network


@pytest.mark.parametrize(
    ("tags", "modes"),
    [
        ({"highway": "construction"}, ""),
        ({"highway": ["primary", "proposed"]}, ""),
        ({"highway": "footway"}, "walk"),
        ({"access": "no"}, ""),
        ({"access": ["yes", "private"]}, ""),
        ({"access": "yes", "motor_vehicle": "agricultural;forestry"}, ""),
        ({"highway": "service", "service": "emergency_access"}, ""),
        ({"access": "no", "motorcar": "yes"}, "car"),
        ({"access": "destination", "motorcar": np.nan}, "car"),
    ],
)
def test_who_may_use_an_osm_way(tags, modes):
    assert osm_street(**tags).modes[0] == modes


@pytest.mark.parametrize(
    ("maxspeed", "kph"),
    [
        ("RO:rural", 90),
        (["RU:urban", "80"], 60),
        ("BE-VLG:rural", 70),
        ("DE:zone:30", 30),
        ("GB:zone20", 32.18688),
        ("GB:nsl_single", 96.56064),
        ("70;50", 50),
        ("signals", 60),
        (np.nan, 60),
    ],
)
def test_osm_speed_limits(maxspeed, kph):
    assert osm_street(maxspeed=maxspeed).freespeed[0] * 3.6 == pytest.approx(kph)


def street_names(network):
    return {link: attributes.get("name") for link, attributes in network.attributes.links.items()}


def test_street_names_reach_the_export(tmp_path):
    write_scenario(import_scenario(LINKS.assign(name=['Rue\x1b "A" & <Bé>', None]), trips(), NODES), tmp_path)
    assert street_names(read_scenario(tmp_path).network) == dict.fromkeys(["a_b", "a_b_r"], 'Rue "A" & <Bé>')
    assert street_names(osm_street(name=["Ring", "Allee"])) == {"0_1": "Allee; Ring"}


AEQUILIBRAE = pd.DataFrame(
    {
        "link_id": [1, 2, 3],
        "a_node": ["a", "c", "a"],
        "b_node": ["b", "b", "c"],
        "direction": [0, -1, 1],
        "distance": [1000, 1000, 2000],
        "modes": ["ctw", "c", "wb"],
        "speed_ab": [36, None, None],
        "speed_ba": [72, 18, None],
        "capacity_ab": [900, None, None],
        "capacity_ba": [1200, 600, None],
    }
)


def test_aequilibrae_has_directions_letters_and_a_column_for_each_way():
    network = import_scenario(AEQUILIBRAE, trips(), NODES, speed_unit="km/h").network
    assert network.link_ids[:4].tolist() == ["1", "2", "3", "1_r"]
    assert (network.node_ids[network.from_node] + network.node_ids[network.to_node])[:4].tolist() == [
        "ab",
        "bc",
        "ac",
        "ba",
    ]
    assert network.modes[:4].tolist() == ["car,pt,walk", "car", "walk,bike", "car,pt,walk"]
    assert network.freespeed[[0, 1, 3]] == pytest.approx([10, 5, 20])
    assert network.capacity[[0, 1, 3]].tolist() == [900, 600, 1200]


@pytest.mark.parametrize(
    ("column", "reverses"),
    [
        ({"Dir": [0.0, 1.0]}, ["a_b_r"]),
        ({"direction": ["one-way", "Both"]}, ["b_c_r"]),
        ({"two_way": ["yes", None]}, ["a_b_r"]),
        ({"direction": ["EB", "east"]}, []),
    ],
)
def test_other_ways_to_say_two_way(column, reverses):
    network = import_scenario(LINKS.drop(columns="directed").assign(**column), trips(), NODES).network
    assert network.link_ids[2:-2].tolist() == reverses


@pytest.mark.parametrize("times", [[730, 1730], [2530, 45], ["7:30", 815], [450, 495], [7.5, 25.25]])
def test_times_that_need_not_be_seconds_are_refused(times):
    with pytest.raises(InputError, match=r"departure '.*' could be (hours and )?minutes or seconds"):
        import_scenario(LINKS, trips(departure=times), NODES)


def test_an_incident_s_start_and_end_are_in_one_unit():
    network = import_scenario(LINKS, trips(), NODES).network
    incident = pd.DataFrame({"link": ["a_b"], "start": 730, "end": 900, "factor": 0.5})
    with pytest.raises(InputError, match="start '730' could be hours and minutes or seconds"):
        read_incidents(incident, network)
    assert read_incidents(incident.assign(end=7200), network).start.tolist() == [730]
    assert read_incidents(incident.assign(start="730 s", end="900 s"), network).end.tolist() == [900]


@pytest.mark.parametrize(
    ("links", "table", "options", "message"),
    [
        (LINKS.assign(length_km=1000), trips(), {}, "1000 times the distances.*--length-unit m"),
        (LINKS.assign(length_km=["far", 1]), trips(), {}, "row 0: length_km 'far' is not a number"),
        (LINKS, trips(), {"length_unit": "mi"}, "Give the unit once"),
        (LINKS, trips(), {"speed_unit": "knots"}, "'knots' is unknown"),
        (LINKS.rename(columns={"speed (km/h)": "speed"}), trips(), {}, "Give --speed-unit"),
        (LINKS.rename(columns={"capacity": "capacity/day"}), trips(), {}, "'capacity/day' is not understood"),
        (
            LINKS.assign(to=["b", "z"]),
            trips(volume=[-1, 2]),
            {},
            "(?s)2 faults.*at least 0.*unknown node 'z'",
        ),
        (LINKS, trips(origin=["a", "q"]), {}, "trips, row 1: origin 'q' is no node"),
        (
            LINKS.assign(directed=True),
            trips(origin=["c"], destination="a"),
            {},
            "row 0: the trip cannot drive",
        ),
        (LINKS, trips(volume=[0.1]), {}, "makes 0.1 trips"),
        (LINKS, trips(volume=[1e12]), {}, "from 1 to 50,000,000"),
        (AEQUILIBRAE.assign(direction=2), trips(), {"speed_unit": "kph"}, "direction '2' is unknown"),
        (AEQUILIBRAE.assign(direction="1-"), trips(), {"speed_unit": "kph"}, "direction '1-' is unknown"),
        (AEQUILIBRAE.assign(direction=0), trips(), {"speed_unit": "kph"}, "row 1: speed_ab '' is not a"),
        (AEQUILIBRAE.drop(columns="capacity_ba"), trips(), {"speed_unit": "kph"}, "'capacity_ab' is for one"),
        (
            LINKS.drop(columns="directed").assign(to=["b", "a"], direction=[0, 1]),
            trips(),
            {},
            "row 0: direction '0' repeats the row for the opposite way",
        ),
        (LINKS, trips(), {"day": "monday"}, "link_tod.csv, and there is none"),
        (LINKS, trips(), {"time_unit": "min"}, "--time-unit is for"),
        (LINKS, trips(), {"profile": "4:00-7:00 pm"}, "profile '4:00-7:00 pm' is not understood"),
        (LINKS, trips(), {"profile": "7-9"}, "profile '7-9' is not understood"),
    ],
)
def test_faults(links, table, options, message):
    with pytest.raises(InputError, match=message):
        import_scenario(links, table, NODES, **options)


def test_lima(shared, cli, referee, tmp_path):
    lima = shared / "data/gmns/Lima"
    assert "give --length-unit ft" in cli("import", lima, "--out", tmp_path).err
    assert (
        "Trips in: 32,041. Trips out: 32,041."
        in cli("import", lima, "--length-unit", "ft", "--out", tmp_path).out
    )
    scenario = read_scenario(tmp_path)
    verdict = referee(tmp_path / "config.xml")
    day = Simulation(scenario).finish()
    assert (verdict["trips"], verdict["stuck"]) == (32041, 0)
    assert verdict["mean_score"] == pytest.approx(day.score.mean(), abs=0.001)
