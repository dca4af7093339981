import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kineplan import InputError, report, traffic
from kineplan.traffic.baselines import methods

QUICK = ["baseline", "coevolution", "skm"]


@pytest.fixture(scope="module")
def synthtown():
    return traffic.compare(epochs={"neural": 15, "skm-rates": 14, "skm": 5}, seeds=1)


def test_the_planner_meets_its_targets_and_wins_on_synthtown(synthtown):
    skm = synthtown.table.loc["skm"]
    assert skm["trip_to_work_min"] <= 15.7 and skm["on_time_ratio"] >= 0.99 and skm["epochs"] <= 5
    assert synthtown.best == "skm"
    assert skm["reward_per_hour"] == skm["mean_score"] / 24


def test_token_rates_clear_the_queues(synthtown):
    rates = synthtown.table.loc["skm-rates"]
    assert rates["trip_to_work_min"] < 15.7 and rates["on_time_ratio"] > 0.99 and rates["mean_score"] > 131.3


def test_the_planner_beats_matsims_score_on_berlin(shared):
    result = traffic.compare(shared / "data/matsim/berlin", epochs={"coevolution": 1, "skm": 4}, seeds=1)
    assert result.table.loc["skm", "mean_score"] > 133.13 + 0.3
    assert list(result.days) == QUICK
    assert all("too large" in result.details.loc[name, "note"] for name in ("neural", "skm-rates"))


def test_the_page_has_both_figures_for_each_method(synthtown):
    page = report.page(synthtown)
    for section in (each for each in page.sections if each.name in ("volumes", "heat")):
        assert {panel.title for panel in section.panels} >= set(synthtown.days)
    assert {"volumes", "heat", "convergence"} <= page.figures().keys()
    assert "The method “skm” does best" in page.html()


@pytest.mark.parametrize(
    ("scores", "epochs"), [([0, 50, 98.9, 99, 100, 90], 3), ([5], 0), ([5, 4, 3], 0), ([-200, -100, -150], 1)]
)
def test_the_rule_for_convergence(scores, epochs):
    assert methods.epochs_to_converge(np.array(scores, float)) == epochs


def test_the_command_writes_means_and_standard_errors(cli, tmp_path):
    done = cli("compare", "grid-4-200-40", "--epochs", 4, "--seed", 7, "--out", tmp_path)
    assert done.status == 0 and "neural did not run" in done.out
    header = "method,trip_to_work_min,on_time_ratio,mean_score,reward_per_hour,epochs,cpu_s,"
    assert (tmp_path / "comparison.csv").read_text().startswith(header)
    table = pd.read_csv(tmp_path / "comparison.csv", index_col="method")
    assert list(table.index) == ["baseline", "coevolution", "neural", "skm-rates", "skm"]
    history = pd.read_csv(tmp_path / "convergence.csv").query("method == 'coevolution'")
    bests = history.groupby("seed")["mean_score"].max()
    assert list(bests.index) == [7, 8, 9] and bests.sem() > 0
    assert table.loc["coevolution", ["mean_score", "mean_score_se"]].tolist() == pytest.approx(
        [bests.mean(), bests.sem()]
    )
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["best_method"] == table["mean_score"].idxmax()
    assert summary["methods"]["neural"]["mean_score"] is None
    assert "too large" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("names", ["Baseline", "neural", "skm, baseline"])
def test_the_command_takes_any_choice_of_methods(cli, tmp_path, names):
    assert cli("compare", "grid-3-50", "--method", names, "--seeds", 1, "--out", tmp_path).status == 0
    assert set(pd.read_csv(tmp_path / "comparison.csv")["method"]) == set(names.lower().split(", "))


def test_threads_change_no_figure():
    options = {"methods": [*QUICK, "skm-rates"], "epochs": 2, "seeds": 2}
    town = traffic.synthtown(people=200)
    with ThreadPoolExecutor(3) as pool:
        one = traffic.compare(town, threads=1, **options)
        three = traffic.compare(town, executor=pool, **options)
    pd.testing.assert_frame_equal(
        *(each.details.drop(columns=["cpu_s", "cpu_s_se"]) for each in (one, three))
    )


def test_a_run_is_charged_for_its_own_thread_alone(monkeypatch):
    def burn(scenario, epochs, seed):
        end = time.thread_time() + 0.1
        while time.thread_time() < end:
            np.sort(np.arange(100_000))
        return methods.SearchResult(scenario.plans, np.zeros(1))

    monkeypatch.setitem(methods.METHODS, "skm", methods.Method(burn, 1))
    monkeypatch.setattr(methods, "_compile", lambda name: None)
    result = traffic.compare(methods="skm", seeds=4, threads=4)
    assert result.table.loc["skm", "cpu_s"] == pytest.approx(0.1, abs=0.05)


def test_without_the_extra_the_row_says_so(monkeypatch):
    monkeypatch.setattr(methods, "find_spec", lambda name: None)
    result = traffic.compare(methods=["baseline", "neural"], seeds=1)
    assert 'extra "baselines"' in repr(result) and list(result.days) == ["baseline"]


def test_unfinished_trips_are_reported():
    town = traffic.synthtown(people=100)
    town = replace(town, settings=replace(town.settings, end_time=6 * 3600 + 60))
    row = traffic.compare(town, methods="baseline", seeds=1).table.loc["baseline"]
    assert row["unfinished_trips"] == 200 and row["on_time_ratio"] == 0 and np.isnan(row["trip_to_work_min"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["matsim"]}, "no method 'matsim'"),
        ({"epochs": {"nn": 3}}, "no method 'nn'"),
        ({"methods": []}, "at least one"),
        ({"epochs": 0}, "epochs must"),
        ({"seeds": 0}, "seeds must"),
        ({"threads": 0}, "threads must"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        traffic.compare(**options)
