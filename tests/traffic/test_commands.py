"""plan, simulate and tolls, as a user runs them."""

import json
import re
import runpy
from pathlib import Path

import pandas as pd
import pytest

CITY = "grid-4-200-30"


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_plan_writes_what_it_prints_and_simulate_agrees(cli, tmp_path):
    run = cli("plan", CITY, "--epochs", 3, "--events", "--geojson", "--out", tmp_path / "a")
    found = summary(tmp_path / "a")
    assert {file.name.split(".")[0] for file in (tmp_path / "a").glob("[!.]*")} == {
        *(f"output_{name}" for name in ("plans", "trips", "persons", "events", "links")),
        *("output_legs", "output_activities", "output_network", "kineplan", "summary", "report"),
    }
    assert {"mean_trip_min", "trips", "unfinished_trips", "on_time_ratio", "seed", "version"} < found.keys()
    assert re.search(rf"before.*\nafter +{found['mean_score']:.2f}.*\noff_schedule.*\nempty_road", run.out)
    assert pd.read_csv(tmp_path / "a/output_persons.csv.gz", sep=";").executed_score.mean() == pytest.approx(
        found["mean_score"]
    )
    cli("simulate", CITY, "--plans", tmp_path / "a/output_plans.xml.gz", "--out", tmp_path / "b")
    assert summary(tmp_path / "b")["mean_score"] == found["mean_score"]


def test_plan_does_not_write_over_the_plans_that_it_reads(cli, tmp_path):
    cli("plan", CITY, "--epochs", 1, "--out", tmp_path)
    plans = tmp_path / "output_plans.xml.gz"
    before = plans.read_bytes()
    run = cli("plan", CITY, "--plans", plans, "--out", tmp_path)
    assert (run.status, "is an input" in run.err, plans.read_bytes()) == (2, True, before)


def test_written_tolls_give_the_same_equilibrium_when_read(cli, tmp_path):
    city = "grid-3-1500-60"
    assert cli("tolls", city, "--epochs", 60, "--out", tmp_path / "a").status == 0
    options = "--iterations", 60, "--seed", 1, "--tolls", tmp_path / "a/tolls.xml"
    assert cli("run", city, *options, "--out", tmp_path / "b").status == 0
    designed, tried = summary(tmp_path / "a"), summary(tmp_path / "b")
    assert tried["mean_score"] == pytest.approx(designed["mean_score"])
    assert tried["mean_toll"] == pytest.approx(designed["mean_toll"]) and tried["mean_toll"] > 0


@pytest.mark.parametrize(
    ("name", "cause"), [("berlinn", "no built-in"), ("grid-9999", "size"), ("a/b.xml", "b.xml")]
)
def test_a_wrong_scenario_ends_with_a_message(cli, tmp_path, name, cause):
    run = cli("plan", name, "--out", tmp_path)
    assert (run.status, cause in run.err, "Traceback" in run.err) == (2, True, False)


def test_the_example_runs(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(Path(__file__).parents[2] / "examples/traffic/plan_a_city.py")
    assert "off_schedule" in capsys.readouterr().out
    assert (tmp_path / "planned/report.html").exists()
