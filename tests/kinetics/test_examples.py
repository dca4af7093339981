import re
import runpy
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples" / "kinetics"


def run(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_the_lac_operon_is_expressed_only_with_lactose():
    enzyme = run("lac_operon")["enzyme"]
    assert enzyme["with lactose"] > 30 > 0.5 > enzyme["without"]


def test_the_intervention_pays_and_ends():
    policy = run("epidemic")["policy"]
    distancing = policy.parameters["distancing"].values
    assert -policy.reward < -0.5 * policy.rewards[0]
    assert distancing[-1] < 0.05 < 0.3 < distancing[2] < 0.9
    assert policy.after.mean[:, 1].max() < 120 < 250 < policy.before.mean[:, 1].max()


def test_token_synthtown_goes_from_a_jam_to_free_flow():
    found = run("token_synthtown")
    before, after, day = found["before"], found["after"], found["day"]
    assert before.trip_to_work_min > 60
    assert 14.8 < after.trip_to_work_min <= 18
    assert after.on_time_ratio >= 0.89
    assert after.route_shares[0] == pytest.approx([1 / 9] * 9, abs=0.02)
    assert day.trip_seconds[::2].mean() <= 18 * 60


def test_the_tutorial_runs_and_finds_what_made_its_data(tmp_path, monkeypatch):
    page = (EXAMPLES.parents[1] / "docs" / "kinetics-tutorial.md").read_text(encoding="utf-8")
    shutil.copytree(EXAMPLES, tmp_path / "examples" / "kinetics")
    monkeypatch.chdir(tmp_path)
    found = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), found)
    assert found["best"].agree
    assert found["posterior"].mixed
    for name, truth in ("beta", 3.4), ("reported", 0.4):
        low, high = found["posterior"].interval(name, 0.99)
        assert low < truth < high
    assert found["forecast"].times.tolist() == list(range(11, 31))
    assert (tmp_path / "forecast.png").exists()
    assert -found["policy"].reward < -0.9 * found["policy"].rewards[0]
