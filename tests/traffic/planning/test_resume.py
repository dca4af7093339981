"""Runs that stop, and go on."""

import numpy as np
import pytest

from kineplan import InputError, traffic
from kineplan.traffic.planning.loop import Loop

CITY = "grid-4-200-30"


@pytest.fixture
def stop_after(monkeypatch):
    """Press Ctrl-C once, in the epoch after the given one."""
    run_epoch = Loop.run_epoch

    def arm(epochs):
        def interrupted(loop):
            if len(loop.state.history) > epochs:
                monkeypatch.setattr(Loop, "run_epoch", run_epoch)
                raise KeyboardInterrupt
            run_epoch(loop)

        monkeypatch.setattr(Loop, "run_epoch", interrupted)

    return arm


@pytest.mark.parametrize(("objective", "epochs"), [("system", 0), ("system", 1), ("system", 6), ("user", 5)])
def test_a_resumed_run_writes_the_bytes_of_an_unbroken_one(cli, tmp_path, stop_after, objective, epochs):
    command = "plan", CITY, "--epochs", 8, "--objective", objective, "--out"
    assert cli(*command, tmp_path / "whole").status == 0
    stop_after(epochs)
    stopped = cli(*command, tmp_path / "broken")
    assert (stopped.status, "--resume" in stopped.err) == (130, True)
    assert traffic.load(CITY, plans=tmp_path / "broken/output_plans.xml.gz").plans.end_time.size == 800
    assert cli(*command, tmp_path / "broken", "--resume").status == 0
    whole, resumed = ((tmp_path / name / "output_plans.xml.gz").read_bytes() for name in ("whole", "broken"))
    assert whole == resumed
    assert not (tmp_path / "broken/checkpoint.npz").exists()


def test_ctrl_c_leaves_the_best_plans_so_far(stop_after):
    stop_after(3)
    with pytest.raises(traffic.Interrupted) as stop:
        traffic.plan(CITY)
    result = stop.value.result
    assert len(result.history) == 4
    assert result.after.mean_score == result.history.mean_score.max()


def test_a_checkpoint_of_another_run_or_a_damaged_one_is_refused(tmp_path):
    file = tmp_path / "checkpoint.npz"
    traffic.plan(CITY, epochs=1, checkpoint=file)
    with np.load(file) as saved:
        assert saved["format_version"] == 1
    for scenario, seed in (CITY, 1), ("grid-4-200-31", 0):
        with pytest.raises(InputError, match="other input files or options"):
            traffic.plan(scenario, epochs=1, seed=seed, checkpoint=file, resume=True)
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(InputError, match="damaged"):
        traffic.plan(CITY, epochs=1, checkpoint=file, resume=True)
