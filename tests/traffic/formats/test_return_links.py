import gzip
from dataclasses import replace

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from kineplan import traffic
from kineplan.traffic.builtin import road_network
from kineplan.traffic.formats import import_scenario, read_scenario, write_scenario
from kineplan.traffic.formats.matsim.return_links import RETURN_PREFIX, with_return_links
from kineplan.traffic.formats.network_checks import checked
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.model.snapping import nearest_links

PLACES = np.random.default_rng(0).uniform(0, 1000, (6, 2))


def roads(ends):
    start, stop = np.array(ends).T
    return road_network(PLACES, start, stop, length=1500.0, freespeed=10, capacity=900)


def all_links_reach_each_other(network):
    """By brute force, over the turns that are allowed."""
    reaches = network.to_node[:, None] == network.from_node
    for first, second in network.banned_turns:
        reaches[first, second] = False
    reaches = reaches[network.car][:, network.car]
    for _ in range(6):
        reaches = reaches | (reaches @ reaches)
    return reaches.all()


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=12), st.data())
def test_any_network_becomes_connected_and_no_point_moves(ends, data):
    network = roads(ends)
    turns = [tuple(turn) for turn in np.argwhere(network.to_node[:, None] == network.from_node).tolist()]
    if turns:
        network = replace(network, banned_turns=tuple(data.draw(st.sets(st.sampled_from(turns)))))
    mended = with_return_links(network)
    assert all_links_reach_each_other(mended)
    assert (mended is network) == all_links_reach_each_other(network)
    x, y = np.random.default_rng(1).uniform(-500, 1500, (2, 200))
    np.testing.assert_array_equal(nearest_links(mended, x, y)[0], nearest_links(network, x, y)[0])


def test_a_link_with_no_capacity_counts_as_the_file_has_it():
    network = replace(roads([(0, 1), (1, 0), (1, 2)]), capacity=np.array([900, 900, 0]))
    network = checked(network, "network", str, Problems())
    assert not network.car[2]
    assert with_return_links(network) is not network


def test_each_mode_gets_its_own_way_back():
    network = replace(roads([(0, 1), (1, 0)]), modes=np.array(["car,truck", "car"], dtype=object))
    assert set(with_return_links(network, ["car", "truck", "bike"]).modes[2:]) == {"truck"}


def test_an_export_has_return_links_and_reads_back_without(tmp_path):
    links = pd.DataFrame({"from": ["a", "b"], "to": ["b", "c"], "length_m": 1000, "speed_kph": 36})
    scenario = import_scenario(links, pd.DataFrame({"o": ["a"], "d": ["c"]}))
    for folder in (tmp_path / "first", tmp_path / "second"):
        write_scenario(scenario, folder)
        text = gzip.decompress((folder / "network.xml.gz").read_bytes()).decode()
        assert text.count(f'<link id="{RETURN_PREFIX}') == 4
        scenario = read_scenario(folder)
        assert scenario.network.link_ids.tolist() == ["a_b", "b_c", "at_a", "at_c"]
        assert traffic.simulate(scenario).trip_seconds.tolist() == [203]
