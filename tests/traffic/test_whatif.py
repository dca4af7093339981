import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from kineplan import InputError, report, traffic
from kineplan.parallel import Cluster
from kineplan.traffic import formats
from kineplan.traffic.builtin import road_network
from kineplan.traffic.model.plans import CAR


@pytest.fixture(scope="module")
def town():
    return traffic.synthtown(people=400, flow_factor=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_closed_links_are_routed_round_by_the_shortest_way(seed):
    city = traffic.grid(5, 12, seed=seed)
    network, link = city.network, city.population.link
    closed = np.random.default_rng(seed).choice(
        np.setdiff1d(city.plans.legs.route_links, link), 3, replace=False
    )
    edited = traffic.edit(city, close=network.link_ids[closed])
    open_ = edited.network.car
    assert sorted(closed) == np.flatnonzero(~open_).tolist()
    hops = dijkstra(csr_array((np.ones(open_.sum()), (network.from_node[open_], network.to_node[open_]))))
    for leg in range(len(city.plans.legs)):
        old, new = city.plans.legs.route(leg), edited.plans.legs.route(leg)
        if np.isin(old, closed).any():
            assert open_[new].all()
            assert (new[0], new[-1]) == (old[0], old[-1])
            assert (network.to_node[new[:-1]] == network.from_node[new[1:]]).all()
            assert len(new) - 2 == hops[network.to_node[new[0]], network.from_node[new[-1]]]
        else:
            assert new.tolist() == old.tolist()
    assert network.car.all()


def test_the_planner_keeps_off_closed_links(town):
    result = traffic.plan(traffic.edit(town, close=["2", "6"]), epochs=2)
    assert result.links["vol_car"][[1, 5]].tolist() == [0, 0]
    assert result.after.unfinished_trips == 0


@pytest.mark.parametrize("link", ["22", "1", "20"])
def test_a_closure_with_no_way_round_is_refused(town, link):
    with pytest.raises(
        InputError, match=r"leaves [48]00 car legs with no route.*person '1'.*--move-activities"
    ):
        traffic.edit(town, close=link)


def test_activities_move_only_where_they_are_cut_off(tmp_path):
    city = traffic.grid(4, 200)
    network, old = city.network, city.population.link
    into_corner = np.flatnonzero(network.to_node == 0)
    cut_off = (network.to_node == 0) | (network.from_node == 0)
    edited = traffic.edit(city, close=network.link_ids[into_corner], move_activities=True)
    moved = edited.population.link != old
    assert moved.any()
    assert (moved == cut_off[old]).all()
    formats.write_scenario(edited, tmp_path)
    assert traffic.simulate(tmp_path).unfinished_trips == 0


def test_moved_activities_take_their_teleported_legs_along(shared, tmp_path):
    city = traffic.load(shared / "data/matsim/melun/config_simple.xml")
    legs = city.plans.legs
    link = np.bincount(legs.start_link[(legs.mode == CAR) & (np.roll(legs.mode, 1) > CAR)]).argmax()
    name = city.network.link_ids[link]
    edited = traffic.edit(city, close=name, move_activities=True)
    formats.write_plans(edited, edited.plans, tmp_path / "plans.xml")
    assert f'link="{name}"' not in (tmp_path / "plans.xml").read_text()


def test_changes_and_their_units(town):
    change = {"2": {"lanes": 2}, "3": {"lanes": 2, "capacity": 100}, "4": {"capacity_factor": 0.5}}
    change |= {"5": {"speed_kmh": 36}, "7": {"speed_mph": 100}, "8": {"capacity": 0}}
    network = traffic.edit(town, change=change).network
    assert network.capacity[1:5].tolist() == [7200, 100, 1800, 3600]
    assert network.lanes[1:4].tolist() == [2, 2, 1]
    assert network.freespeed[[4, 6]] == pytest.approx([10, 44.704])
    assert np.flatnonzero(~network.car).tolist() == [7]


def test_a_table_of_changes_as_a_spreadsheet_saves_it(town, tmp_path):
    file = tmp_path / "works.csv"
    file.write_text(
        "Road works\r\n\r\nLink;Capacity Factor;Lanes;Note\r\n2;0,25;;é\r\n3;;2;\r\n4;;;\r\n", "utf-8-sig"
    )
    edited = traffic.edit(town, change=file)
    assert edited.network.capacity[1:3].tolist() == [900, 7200]
    assert file in edited.inputs
    with pytest.raises(InputError, match="no row has a new value"):
        traffic.edit(town, change=pd.DataFrame({"link": ["2"]}))
    with pytest.raises(InputError, match="cannot change 'speed'"):
        traffic.edit(town, change=pd.DataFrame({"link": ["2"], "lanes": [2], "speed": [30]}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Nothing to edit"),
        (["--close", "222"], "no link '222'. Similar ids are '22'"),
        (["--change", "6"], "not of the form"),
        (["--change", "6:lanes=1,5"], "not of the form"),
        (["--change", "6:speed=50"], "cannot change 'speed'"),
        (["--change", "6:capacity=nan"], "capacity must be from 0"),
        (["--change", "6:speed_kmh=0"], "speed_kmh must be from 0.1"),
        (["--change", "6:speed_kmh=50,freespeed=3"], "both freespeed and speed_kmh"),
        (["--change", "6:lanes=2", "--close", "6"], "two different changes"),
        (["--demand", "0"], "demand must leave 1 to"),
        (["--demand", "nan"], "demand must leave 1 to"),
        (["--demand", "1e9"], "demand must leave 1 to"),
    ],
)
def test_bad_edits(cli, tmp_path, arguments, message):
    run = cli("edit", *arguments, "--out", tmp_path / "out")
    assert run.status == 2
    assert message in run.err
    assert not (tmp_path / "out").exists()


def test_the_command_writes_the_edit_and_never_over_its_input(cli, tmp_path):
    (tmp_path / "works.csv").write_text("link,start,end,capacity_factor\n3,08:00,09:00,0.5\n")
    edits = "--change", "2:Lanes=3,speed_kmh=72", "--both-ways", "--incidents", tmp_path / "works.csv"
    assert cli("edit", "grid-3-10", *edits, "--demand", 2, "--out", tmp_path / "a").status == 0
    city = traffic.load(tmp_path / "a")
    assert np.flatnonzero(city.network.capacity == 1800).tolist() == [1, 13]
    assert (city.network.freespeed[1], len(city.population)) == (20, 20)
    assert city.capacity_factors.value.tolist() == [0.5]
    assert "is an input" in cli("edit", tmp_path / "a", "--demand", 2, "--out", tmp_path / "a").err


def test_demand_keeps_its_total_and_grows_by_adding(town):
    ids = [set(traffic.edit(town, demand=factor).population.ids) for factor in (0.1, 0.5, 1, 1.26, 2.5)]
    assert [len(each) for each in ids] == [40, 200, 400, 504, 1000]
    assert ids[0] < ids[1] < ids[2] < ids[3] < ids[4]


def test_changes_are_those_of_separate_runs_with_students_interval(town):
    narrow = traffic.edit(town, change={"15": {"capacity_factor": 0.5}})
    result = traffic.diff({"a": town, "b": narrow}, epochs=0, seeds=4, seed=7, jitter=20)
    a, b = (
        [traffic.simulate(city, jitter=20, seed=seed) for seed in range(7, 11)] for city in (town, narrow)
    )
    interval = stats.ttest_rel(*([day.mean_score for day in days] for days in (b, a))).confidence_interval()
    mean, margin = result.changes("b")["mean_score"]
    assert (mean - margin, mean + margin) == pytest.approx(interval)
    assert interval.high < 0
    delays = [np.mean([day.links["delay_hours"] for day in days], axis=0) for days in (a, b)]
    np.testing.assert_allclose(result.links["delay_hours_change:b"], delays[1] - delays[0], atol=1e-3)
    assert result.days["b"].mean_score == b[0].mean_score
    assert {kind: links.tolist() for kind, links in result.changed_links().items()} == {"Changed": [14]}


def test_the_result_is_the_same_wherever_it_runs(town):
    cases = {"all": town, "half": traffic.Case(town, compliance=0.5)}
    local = traffic.diff(cases, epochs=2, seeds=2, threads=1).runs
    assert local["mean_score"][3] == traffic.plan(town, epochs=2, compliance=0.5, seed=1).after.mean_score
    with ThreadPoolExecutor(3) as pool:
        pd.testing.assert_frame_equal(traffic.diff(cases, epochs=2, seeds=2, executor=pool).runs, local)
    dask = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with dask.LocalCluster(**options) as workers, Cluster(workers.scheduler_address) as cluster:
        pd.testing.assert_frame_equal(traffic.diff(cases, epochs=2, seeds=2, executor=cluster).runs, local)


def test_networks_and_persons_are_matched_by_id(town, tmp_path):
    old = town.network
    places = np.transpose([old.node_x, old.node_y])
    columns = {name: np.append(getattr(old, name)[1], getattr(old, name)) for name in ("length", "capacity")}
    network = road_network(places, [1, *old.from_node], [11, *old.to_node], freespeed=27.78, **columns)
    moved = {name: getattr(town.plans.legs, name) + 1 for name in ("route_links", "start_link", "end_link")}
    bypass = replace(
        town,
        network=replace(network, link_ids=np.array(["=new", *old.link_ids], object)),
        population=replace(town.population, link=town.population.link + 1),
        plans=replace(town.plans, legs=replace(town.plans.legs, **moved)),
    )
    bypass = formats.select_persons(traffic.edit(bypass, close="6"), [9, 4])
    result = traffic.diff({"a": town, "b": bypass}, epochs=0, seeds=1)
    change = result.links.set_index("link")["vol_car_change:b"]
    assert change[["=new", "6", "22"]].tolist() == [2, -400, -398]
    assert {kind: links.tolist() for kind, links in result.changed_links().items()} == {
        "Closed": [5],
        "New": [23],
    }
    assert [each.tolist() for each in result.same_persons("b")] == [[9, 4], [0, 1]]
    report.write(result, tmp_path)
    assert "\n'=new," in (tmp_path / "diff_links.csv").read_text()
    result.write_geojson(tmp_path / "links.json")
    last = json.loads((tmp_path / "links.json").read_text())["features"][-1]
    assert last["geometry"]["coordinates"] == [[-15000, 0], [0, 0]]


def test_a_sweep_from_the_command_line(cli, tmp_path):
    sweep = "--demand", 1, "--demand", 2, "--demand", 3, "--compliance", 0.5, "--epochs", 1, "--seeds", 2
    assert cli("diff", "grid-3-50", *sweep, "--geojson", "--out", tmp_path).status == 0
    cases = json.loads((tmp_path / "summary.json").read_text())["cases"]
    assert list(cases) == ["demand 1", "demand 2", "demand 3"]
    assert [(case["change"]["trips"], case["compliance"]) for case in cases.values()][2] == (300, 0.5)
    assert len(pd.read_csv(tmp_path / "diff_runs.csv")) == 6
    assert (tmp_path / "diff_links.geojson").exists()


def test_two_finished_runs_are_compared_as_they_are(cli, town, tmp_path):
    formats.write_scenario(town, tmp_path / "town")
    scores, plans = [], []
    for share in (0.2, 1):
        result = traffic.plan(town, epochs=1, compliance=share)
        result.write(tmp_path / f"run{share}")
        scores.append(result.after.mean_score)
        plans += ["--plans", tmp_path / f"run{share}/output_plans.xml.gz"]
    assert cli("diff", tmp_path / "town", *plans, "--seeds", 1, "--out", tmp_path).status == 0
    runs = pd.read_csv(tmp_path / "diff_runs.csv")
    assert runs["case"].tolist() == ["run0.2", "run1"]
    assert runs["mean_score"].tolist() == pytest.approx(scores)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["synthtown"], "Give cases that differ"),
        (["synthtown", "synthtown"], "Give cases that differ"),
        (["synthtown", "grid", *["--demand", 1] * 3], "give 1 or 3 of scenario"),
        (["synthtown", "grid", "--epochs", 0, "--compliance", 0.5], "nothing is planned"),
        (["synthtown", "grid", "--seeds", 10**6], "seeds must be from 1"),
    ],
)
def test_bad_comparisons(cli, tmp_path, arguments, message):
    run = cli("diff", *arguments, "--out", tmp_path)
    assert run.status == 2
    assert message in run.err
