"""The commands and the code in the docs on reports and what-ifs run as written."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL))


def run_commands(cli, page):
    """Run a page's commands with few epochs and seeds, and return what each printed."""
    brief = {"plan": ["--epochs", 2], "diff": ["--epochs", 2, "--seeds", 2]}
    printed = []
    for _, command, *arguments in map(shlex.split, blocks(page, "sh").splitlines()):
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


def test_the_commands_for_what_ifs(cli):
    assert "change: compliance 0.3" in run_commands(cli, "whatif.md")[-1]


@pytest.mark.parametrize(
    ("page", "file"), [("report.md", "noise.html"), ("whatif.md", "compared/report.html")]
)
def test_the_code(page, file):
    exec(blocks(page, "python"), {})
    assert Path(file).exists()
