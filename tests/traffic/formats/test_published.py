"""Scenarios as they are published, and results as MATSim's tools expect them."""

import gzip
import re
import runpy
import threading
from collections import Counter
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kineplan import traffic
from kineplan.traffic import formats


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a folder on this machine. The cache of downloads is a new one."""
    for name in ("XDG_CACHE_HOME", "HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    (tmp_path / "served").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "served")) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield f"http://127.0.0.1:{server.server_port}", tmp_path / "served", requests
        server.shutdown()


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_input_by_url_is_fetched_only_on_request_and_only_once(town, server, cli, tmp_path):
    address, served, requests = server
    town.edit("config", '"plans.xml"', f'"{address}/plans.xml"')
    assert len(traffic.load(town.folder).population) == 1  # It lies beside the config.
    (town.folder / "plans.xml").rename(served / "elsewhere.xml")
    assert "Put plans.xml beside the config, or give --download" in town.faults()
    assert requests == []
    assert "cannot be downloaded: 404" in cli("check", town.folder, "--download").err
    (served / "elsewhere.xml").rename(served / "plans.xml")
    for command in ("check", "export"):
        out = ["--out", tmp_path / "copy"] * (command == "export")
        assert cli(command, town.folder, "--download", *out).status == 0
    assert requests == ["/plans.xml"] * 2
    assert address not in (tmp_path / "copy/config.xml").read_text()


def test_the_output_folder_of_a_run_is_a_scenario(town, tmp_path):
    town.set("controller", runId="base").set("plans", inputCRS="WGS84")
    for name in ("config", "network", "plans"):
        (town.folder / f"{name}.xml").rename(town.folder / f"base.output_{name}.xml")
    (town.folder / "base.output_config_reduced.xml").write_text("<config/>")
    formats.write_scenario(traffic.load(town.folder), tmp_path / "copy")
    assert (
        traffic.simulate(town.folder).trip_seconds
        == traffic.simulate(tmp_path / "copy").trip_seconds
        == [252]
    )


def test_results_have_the_run_id_and_keep_their_plain_names(town, cli, tmp_path):
    town.set("controller", runId="../v1.0")
    assert cli("plan", town.folder, "--epochs", 1, "--events", "--out", tmp_path / "out").status == 0
    names = {file.name for file in (tmp_path / "out").glob("*output_*")}
    tables = {f"output_{name}.csv.gz" for name in ("trips", "legs", "activities", "persons", "links")}
    plain = tables | {f"output_{name}.xml.gz" for name in ("plans", "network", "events")}
    assert names == plain | {f"_v1.0.{name}" for name in plain}


def test_kelheim_is_planned_as_it_is_published(shared):
    result = traffic.plan(shared / "data/matsim/kelheim-style", epochs=2)
    assert result.scenario.settings.dynamics == "kinematicWaves"
    assert set(result.trips.modes[result.trips.main_mode == "car"]) == {"walk-car-walk"}
    assert result.after.mean_score > result.before.mean_score


def test_the_riders_of_melun_ride_its_timetable(shared):
    day = traffic.simulate(shared / "data/matsim/melun/config.xml")
    rides = day.legs.query("mode == 'pt'")
    assert rides.vehicle_id.isin(day.scenario.timetable.fleet.vehicles).mean() > 0.95
    assert [note for note in day.scenario.notes if "modelled" in note] == [
        "The module eqasim is of an extension to MATSim, and is not modelled."
    ]


@pytest.fixture(scope="module")
def tutorial(shared, tmp_path_factory):
    day = traffic.simulate(shared / "data/matsim/pt-tutorial")
    folder = day.write(
        tmp_path_factory.mktemp("out"), lambda day, out: formats.write_events(day, out / "e.xml.gz")
    )
    return day, folder


def test_matsim_tools_computes_the_mode_shares(tutorial):
    import matsim

    # Its package would import an optimiser that this module does not need.
    analysis = runpy.run_path(str(Path(matsim.__file__).parent / "calibration/analysis.py"))
    day, folder = tutorial
    shares = analysis["calc_mode_share"](str(folder)).to_dict()
    assert shares == pytest.approx(day.summary["mode_shares"])
    assert shares == pytest.approx({"car": 0.511, "pt": 0.279, "walk": 0.211}, abs=0.001)  # MATSim's


def test_the_tables_and_the_events_tell_the_same_day(tutorial):
    day, folder = tutorial
    trips, legs, links, activities = (
        pd.read_csv(folder / f"output_{name}.csv.gz", sep=";")
        for name in ("trips", "legs", "links", "activities")
    )
    events = gzip.decompress((folder / "e.xml.gz").read_bytes()).decode()
    kinds = Counter(re.findall('type="(.*?)"', events))
    times = np.array(re.findall('time="(.*?)"', events), float)
    assert (np.diff(times) >= 0).all()
    assert kinds["left link"] == links.vol_car.sum() + links.vol_transit.sum()
    assert links.filter(like="vol_hour").sum(axis=1).equals(links.vol_car)
    assert kinds["PersonEntersVehicle"] == kinds["PersonLeavesVehicle"]
    assert kinds["VehicleArrivesAtFacility"] == kinds["VehicleDepartsAtFacility"] > 0
    assert kinds["waitingForPt"] == legs.transit_line.count() == (legs["mode"] == "pt").sum()
    assert trips.first_pt_boarding_stop.notna().equals(trips.main_mode == "pt")
    waits = [pd.to_timedelta(table.wait_time).sum().total_seconds() for table in (trips, legs)]
    assert waits[0] == waits[1] == np.sum(day.leg_waits) > 0
    assert activities.start_time.count() == activities.end_time.count() == len(trips)


def test_what_is_unknown_is_empty(town):
    day = traffic.simulate(town.set("qsim", endTime="08:01:00").folder)
    assert day.trips[["trav_time", "wait_time", "traveled_distance"]].isna().all(axis=None)
    assert day.legs[["trav_time", "distance", "access_stop_id"]].isna().all(axis=None)


def test_a_version_1_checkpoint_resumes_although_its_trips_have_gained_walks(town, tmp_path):
    town.edit("plans", 'link="ab"', 'link="ab" x="400" y="100"')
    detour = [town.read().network.link_index[link] for link in ("ab", "be", "ec", "cd")]
    times = {"end_time": [50000, np.nan], "duration": [np.nan, np.nan]}
    state = {"merit": 1e9, "idle": np.ones(1, np.int32), "gridlocks": 0, "history": np.zeros((2, 5))}
    np.savez(
        tmp_path / "old.npz", format_version=1, route_first=[0, 4, 4], route_links=detour, **times, **state
    )
    result = traffic.plan(
        town.folder, epochs=1, free_times=True, checkpoint=tmp_path / "old.npz", resume=True
    )
    assert result.trips[["dep_time", "modes", "traveled_distance"]].values.tolist() == [
        [50000, "walk-car", 3230]
    ]
