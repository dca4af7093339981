import numpy as np
import pytest

from kineplan import InputError
from kineplan.traffic.formats import import_scenario, read_scenario

NET = """<NUMBER OF ZONES> 3
<NUMBER OF NODES> 5
<FIRST THRU NODE> 4\t\t
<NUMBER OF LINKS> 6
<END OF METADATA>

~\tinit_node\tterm_node\tcapacity\tlength\tfree_flow_time\tb\tpower\tspeed\ttoll\tlink_type\t;
\t1\t4\t9000\t0\t0\t0.15\t4\t0\t0\t1\t;
\t4\t5\t3600.5\t4.1\t6\t0.15\t4\t99\t0\t1\t;
\t5\t2\t9000\t0.5\t0\t0.15\t4\t0\t0\t1\t;
\t4\t3\t1800\t2.1\t2\t0.15\t4\t0\t0\t1\t;
\t3\t5\t1800\t2.1\t2\t0.15\t4\t0\t0\t1;
  5 4 1800 4.1 6 0.15 4 0 0 1
"""
TRIPS = """<NUMBER OF ZONES> 3
<TOTAL OD FLOW> 6.0
<END OF METADATA>

Origin \t1
    1 :      0.0;     2 :    3.0;
    3 :      1.0;     9 :    0.0;

Origin 3
2:2;
"""
NODES = "Node\tX\tY\t;\n1\t0\t0\t;\n2\t4500\t0\t;\n3\t2000\t500\t;\n4\t0\t0\t;\n5\t4000\t0\t;\n"


@pytest.fixture
def town(tmp_path):
    def save(**files):
        for kind, text in ({"net": NET, "trips": TRIPS} | files).items():
            (tmp_path / f"Town_{kind}.tntp").write_text(text)
        return tmp_path

    return save


def first_route(scenario):
    return scenario.network.link_ids[scenario.plans.legs.route(0)[1:-1]].tolist()


def test_a_folder_with_coordinates_needs_no_option(town, cli):
    folder = town(node=NODES)
    printed = cli("import", folder, "--out", folder / "out").out
    assert "lengths are taken in km and free-flow times in min" in printed
    assert "Trips in: 6. Trips out: 6." in printed
    scenario = read_scenario(folder / "out")
    network = scenario.network
    assert network.length[:3] == pytest.approx([0, 4100, 500])
    assert network.drive_seconds[:6].tolist() == [0, 360, 0, 120, 120, 360]
    assert (network.capacity[1], network.lanes[1], network.node_x[1]) == (3600.5, 2, 4500)
    assert first_route(scenario) == ["1_4", "4_5", "5_2"]
    ends = network.link_ids[scenario.population.link].reshape(-1, 2).tolist()
    assert ends == [["at_1", "at_2"]] * 3 + [["at_1", "at_3_in"]] + [["at_3", "at_2"]] * 2
    assert set(scenario.plans.end_time[::2] // 3600) == {7}


def test_zones_from_the_first_through_node_on_may_be_passed(town):
    folder = town(net=NET.replace("NODE> 4", "NODE> 3"))
    scenario = import_scenario(folder / "Town_net.tntp", length_unit="km")
    assert (scenario.name, first_route(scenario)) == ("Town", ["1_4", "4_3", "3_5", "5_2"])


def test_units_in_the_original_header(town):
    header = "<ORIGINAL HEADER>~ Tail Head Capacity (veh/h) Length (mi) Free Flow Time (min) Speed (ft/min)\n"
    assert import_scenario(town(net=header + NET)).network.length[1] == pytest.approx(4.1 * 1609.344)
    with pytest.raises(InputError, match="gives the length in mi, not km"):
        import_scenario(town(net=header + NET), length_unit="km")


def test_stated_units_hold_whatever_the_speed(town):
    network = import_scenario(town(), length_unit="m", time_unit="s").network
    np.testing.assert_array_equal((network.length[1], network.drive_seconds[1]), (4.1, 6))


def test_units_are_not_guessed(town):
    with pytest.raises(
        InputError, match=r"km --time-unit min \(52 km/h\) or --length-unit mi --time-unit min"
    ):
        import_scenario(town())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"net": NET[: NET.index("  5 4")]}, "5 links, but <NUMBER OF LINKS> is 6"),
        ({"net": NET.replace("3600.5", "many")}, "line 9: capacity 'many' is not a number"),
        ({"net": NET + "5 1 1800\n"}, "line 14: the row has too few values"),
        ({"net": NET.replace("capacity\tlength", "length\tcapacity")}, "the columns must begin with"),
        ({"net": "1 2 1 1 1\n"}, "every capacity is 1"),
        ({"net": "".join(f"{n} {n + 1} 900 {n} {50 / n}\n" for n in range(1, 101))}, "the longer a link"),
        ({"net": ""}, "no link has both a length and a free-flow time"),
        ({"trips": TRIPS[: TRIPS.index("Origin 3")]}, "add up to 4, but <TOTAL OD FLOW> is 6"),
        ({"trips": TRIPS.replace("2:2", "2 2")}, "line 10: '2 2' is not understood"),
        ({"trips": TRIPS.replace("2:2", "8:2")}, "line 10: destination '8' is no node"),
        ({"node": NODES.replace("000\t", "0\t")}, "--coordinates none"),
        ({"old_net": NET}, "holds both Town_net.tntp and Town_old_net.tntp"),
    ],
)
def test_faults(town, files, message):
    with pytest.raises(InputError, match=message):
        import_scenario(town(**files), length_unit="km")
