"""Runs that stop, and go on."""

import json
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest

from kineplan import InputError, traffic
from kineplan.traffic.planning import checkpoint

CITY = "grid-4-200-30"


@pytest.mark.parametrize("epochs", [0, 1, 6])
def test_a_resumed_run_writes_the_bytes_of_an_unbroken_one(cli, tmp_path, stop_after, epochs):
    command = "plan", CITY, "--epochs", 8, "--out"
    assert cli(*command, tmp_path / "whole").status == 0
    stop_after(epochs)
    stopped = cli(*command, tmp_path / "broken")
    assert (stopped.status, "--resume" in stopped.err) == (130, True)
    assert traffic.load(CITY, plans=tmp_path / "broken/output_plans.xml.gz").plans.end_time.size == 800
    assert cli(*command, tmp_path / "broken", "--resume").status == 0
    whole, resumed = ((tmp_path / name / "output_plans.xml.gz").read_bytes() for name in ("whole", "broken"))
    assert whole == resumed
    assert not (tmp_path / "broken/checkpoint.npz").exists()


@pytest.mark.parametrize("epochs", [4, 9])
def test_epochs_that_pool_their_draws_resume_to_the_same_plans(tmp_path, stop_after, epochs):
    options = traffic.PlannerOptions(small_round=2, good_gain=1e3)
    whole = traffic.plan(CITY, options=options)
    history = whole.history
    resting = history.drawn[1:] == 0
    assert len(history) == 21
    assert 10 < resting.sum() < 18
    assert (history.mean_score.diff()[1:][resting] == 0).all()
    stop_after(epochs)
    with pytest.raises(traffic.Interrupted):
        traffic.plan(CITY, options=options, checkpoint=tmp_path / "saved.npz")
    resumed = traffic.plan(CITY, options=options, checkpoint=tmp_path / "saved.npz", resume=True)
    assert np.array_equal(resumed.after.score, whole.after.score)
    assert resumed.history.drawn.equals(history.drawn)


def test_a_checkpoint_outlasts_new_defaults_but_not_other_options(tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class LaterOptions(traffic.PlannerOptions):
        least_round: float = 0.5

    file = tmp_path / "checkpoint.npz"
    first = traffic.plan(CITY, epochs=2, checkpoint=file)
    with pytest.raises(InputError, match="other input files or options"):
        traffic.plan(CITY, epochs=2, options=LaterOptions(), checkpoint=file, resume=True)
    monkeypatch.setattr(checkpoint, "PlannerOptions", LaterOptions)
    later = traffic.plan(CITY, epochs=2, options=LaterOptions(), checkpoint=file, resume=True)
    assert np.array_equal(later.rows, first.rows)


def test_ctrl_c_leaves_the_best_plans_so_far(stop_after):
    stop_after(3)
    with pytest.raises(traffic.Interrupted) as stop:
        traffic.plan(CITY)
    result = stop.value.result
    assert len(result.history) == 4
    assert result.after.mean_score == result.history.mean_score[result.history.expected_score.idxmax()]


def test_a_checkpoint_of_another_run_or_a_damaged_one_is_refused(tmp_path):
    file = tmp_path / "checkpoint.npz"
    traffic.plan(CITY, epochs=1, checkpoint=file)
    with np.load(file) as saved:
        assert saved["format_version"] == 3
    for scenario, seed in (CITY, 1), ("grid-4-200-31", 0):
        with pytest.raises(InputError, match="other input files or options"):
            traffic.plan(scenario, epochs=1, seed=seed, checkpoint=file, resume=True)
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(InputError, match="damaged"):
        traffic.plan(CITY, epochs=1, checkpoint=file, resume=True)


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def test_an_unfinished_checkpoint_is_never_replaced_unasked(cli, tmp_path, stop_after):
    stop_after(2)
    assert cli("plan", CITY, "--out", tmp_path).status == 130
    before = files(tmp_path)
    run = cli("plan", CITY, "--seed", 1, "--out", tmp_path)
    assert (run.status, "--resume" in run.err) == (2, True)
    with pytest.raises(InputError, match="cut short"):
        traffic.plan(CITY, checkpoint=tmp_path / "checkpoint.npz")
    assert files(tmp_path) == before
    assert cli("simulate", CITY, "--out", tmp_path).status == 0
    assert files(tmp_path)["checkpoint.npz"] == before["checkpoint.npz"]


def test_a_script_that_ran_to_its_end_can_run_again(tmp_path):
    scores = [
        traffic.plan(CITY, epochs=2, checkpoint=tmp_path / "saved.npz").after.mean_score for _ in range(2)
    ]
    assert scores[0] == scores[1]


def test_ctrl_c_spares_a_finished_result_and_marks_its_own(cli, tmp_path, stop_after):
    command = "plan", CITY, "--epochs", 6, "--out", tmp_path
    cli(*command)
    finished = files(tmp_path)
    assert json.loads(finished["summary.json"])["interrupted"] is False
    stop_after(2)
    run = cli(*command, "--seed", 1)
    assert (run.status, "Interrupted after 2 epochs" in run.out) == (130, True)
    assert files(tmp_path).items() > finished.items()
    partial = files(tmp_path / "interrupted")
    assert json.loads(partial["summary.json"])["interrupted"] is True
    assert b"from an interrupted run" in partial["report.html"]
    assert cli(*command, "--seed", 1, "--resume").status == 0
    assert {file.name for file in tmp_path.iterdir()} == finished.keys()


@pytest.mark.parametrize(
    "change", [{"cell_size": 5.0}, {"banned_turns": ((0, 1, 2, 3, 4, 5, 6),)}, {"modes": ["car,bike"] * 48}]
)
def test_any_other_network_is_another_run(tmp_path, change):
    city = traffic.load(CITY)
    traffic.plan(city, epochs=1, checkpoint=tmp_path / "saved.npz")
    other = replace(city, network=replace(city.network, **change))
    with pytest.raises(InputError, match="other input files or options"):
        traffic.plan(other, epochs=1, checkpoint=tmp_path / "saved.npz", resume=True)


def test_a_version_1_checkpoint_goes_on_from_its_plans(shared, tmp_path, stop_after):
    released = shared / "released/0.1.0"
    file = shutil.copyfile(released / "killed/checkpoint.npz", tmp_path / "checkpoint.npz")
    with np.load(file) as saved:
        history = saved["history"]
    with pytest.raises(InputError, match="other input files or options"):
        traffic.plan(CITY, epochs=3000, checkpoint=file, resume=True)
    stop_after(len(history) - 1)
    with pytest.raises(traffic.Interrupted) as stop:
        traffic.plan(released / "scenario", epochs=3000, checkpoint=file, resume=True)
    assert stop.value.result.after.mean_score == pytest.approx(history[:, 0].max(), abs=1e-9)
    result = traffic.plan(released / "scenario", epochs=len(history) + 2, checkpoint=file, resume=True)
    assert np.array_equal(result.rows[: len(history), :5], history)
    assert result.rows[-3:, 0] == pytest.approx(history[-1, 0], abs=0.3)
