"""The commands and the code in the README, the tutorials and the docs on what-ifs run as written."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL))


def run_commands(cli, page, **options):
    """Run a page's commands with few epochs and seeds, and return what each printed."""
    brief = {"plan": ["--epochs", 2], "diff": ["--epochs", 2, "--seeds", 2]} | options
    printed = []
    lines = [line for line in blocks(page, "sh").splitlines() if line.startswith("kineplan ")]
    for _, command, *arguments in (shlex.split(line, comments=True) for line in lines):
        run = cli(command, *arguments, *brief.get(command, []))
        assert run.status == 0, run.err
        printed.append(run.out)
    return printed


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_lima_in_five_commands(cli, shared):
    Path("Lima").symlink_to(shared / "data/gmns/Lima")
    _, checked, _, edited, _ = run_commands(cli, "tutorial.md")
    assert "No faults" in checked
    assert "1,682 car legs" in edited
    trips = pd.read_csv("Lima/demand.csv")["total"].sum()
    assert pd.read_csv("planned/output_trips.csv.gz", sep=";")["trav_time"].count() == trips == 32041
    closed = json.loads(Path("compared/summary.json").read_text())["cases"]["closed"]
    assert (closed["mean"]["trips"], closed["mean"]["unfinished_trips"]) == (trips, 0)
    assert closed["change"]["car_km"] == pytest.approx(2800, rel=0.1)
    road = pd.read_csv("compared/diff_links.csv", index_col="link").loc["100112_100307"]
    assert road["vol_car:town"] > 500
    assert road["vol_car:closed"] == 0
    assert Path("compared/report.html").exists()


def test_from_a_matsim_scenario_to_a_tolls_appraisal(cli, shared):
    page = "toll-tutorial.md"
    Path("siouxfalls").symlink_to(shared / "data/matsim/siouxfalls")
    Path("shares.csv").write_text(blocks(page, "csv"))
    Path("centre.geojson").write_text(blocks(page, "json"))
    brief = {
        "run": ["--iterations", 5],
        "calibrate": ["--iterations", 100],
        "diff": ["--epochs", 40, "--seeds", 1],
    }
    checked, _, _, edited, _ = run_commands(cli, page, **brief)
    assert "No faults" in checked
    assert "on 8 links" in edited
    shares = json.loads(Path("base/summary.json").read_text())["mode_shares"]
    assert shares == pytest.approx({"car": 0.55, "pt": 0.33, "walk": 0.12}, abs=0.015)
    change = json.loads(Path("appraisal/summary.json").read_text())["cases"]["tolled"]["change"]
    assert change["revenue"] == pytest.approx(4370, rel=0.25)
    assert change["share_car"] < 0 < change["share_pt"]
    assert change["user_benefit"] < 0


def test_the_first_screen_of_the_readme(cli):
    run_commands(cli, "../README.md", run=["--iterations", 20], diff=["--epochs", 20, "--seeds", 2])
    change = json.loads(Path("compared/summary.json").read_text())["cases"]["more-buses"]["change"]
    assert change["share_pt"] > 0
    assert all(Path(folder, "report.html").exists() for folder in ("today", "planned", "compared"))


def test_the_commands_for_what_ifs(cli):
    assert "change: compliance 0.3" in run_commands(cli, "whatif.md")[-1]


@pytest.mark.parametrize(
    ("page", "file"), [("report.md", "noise.html"), ("whatif.md", "compared/report.html")]
)
def test_the_code(page, file):
    exec(blocks(page, "python"), {})
    assert Path(file).exists()
