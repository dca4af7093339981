"""An output folder holds one run, and nothing of the user's is ever replaced."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import CancelledError
from pathlib import Path
from threading import Event

import pytest

from kineplan import InputError, report, traffic
from kineplan.outputs import output_folder
from kineplan.parallel import run_tasks

EXAMPLES = Path(__file__).parents[1] / "examples"
CITY = "grid-3-60"
COMMANDS = {
    "plan": (["plan", CITY, "--epochs", 1], "output_plans.xml.gz"),
    "simulate": (["simulate", CITY, "--events"], "output_events.xml.gz"),
    "tolls": (["tolls", CITY, "--epochs", 2], "tolls.xml"),
    "compare": (["compare", CITY, "--method", "baseline", "--seeds", 1], "comparison.csv"),
    "diff": (["diff", CITY, "--demand", 1, "--demand", 2, "--epochs", 0], "diff_runs.csv"),
    "steer": (["steer", CITY, "--epochs", 0, "--every", 60], "output_incidents.csv"),
    "export": (["export", CITY], "network.xml.gz"),
    "kinetics": (["kinetics", "simulate", EXAMPLES / "kinetics/sir.txt", "--until", 1], "moments.csv"),
    "swarm": (["swarm", "run", "firemen", "--episodes", 1], "trajectories.csv"),
}
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_foreign_file_is_never_replaced(cli, tmp_path, command):
    arguments, name = COMMANDS[command]
    (tmp_path / name).write_text("mine")
    run = cli(*arguments, "--out", tmp_path)
    assert (run.status, name in run.err) == (2, True)
    assert files(tmp_path) == {name: b"mine"}


def test_one_run_follows_another_and_leaves_nothing_stale(cli, tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/notes.txt").write_text("mine")
    for command in ("simulate", "tolls", "kinetics", "plan", "swarm", "diff"):
        for folder in ("shared", command):
            assert cli(*COMMANDS[command][0], "--out", tmp_path / folder).status == 0
        assert files(tmp_path / "shared").keys() == {*files(tmp_path / command), "notes.txt"}


def test_a_file_that_the_user_has_changed_is_hers(cli, tmp_path):
    cli(*COMMANDS["tolls"][0], "--out", tmp_path)
    (tmp_path / "tolls.xml").write_text("mine")
    assert "has changed since" in cli(*COMMANDS["tolls"][0], "--out", tmp_path).err
    assert cli("simulate", CITY, "--out", tmp_path).status == 0
    assert (tmp_path / "tolls.xml").read_text() == "mine"


def test_matsims_own_output_folder_is_refused(cli, tmp_path):
    (tmp_path / "run7.output_config.xml").write_text("<config/>")
    assert "a run of MATSim's" in cli(*COMMANDS["plan"][0], "--out", tmp_path).err
    with pytest.raises(InputError, match="a run of MATSim's"):
        report.write(traffic.simulate(CITY), tmp_path)
    assert list(files(tmp_path)) == ["run7.output_config.xml"]


def test_what_a_run_reads_stays_and_so_does_an_exported_scenario(cli, tmp_path):
    cli("export", CITY, "--out", tmp_path)
    exported = files(tmp_path)
    cli("plan", tmp_path, "--epochs", 1, "--out", tmp_path)
    plans = tmp_path / "output_plans.xml.gz"
    assert cli("simulate", tmp_path, "--plans", plans, "--out", tmp_path).status == 0
    assert plans.exists()
    assert cli("simulate", CITY, "--out", tmp_path).status == 0
    assert not plans.exists()
    assert files(tmp_path).items() > exported.items()


def test_a_kill_between_two_moves_leaves_every_file_ours(tmp_path, monkeypatch):
    def write(text):
        with output_folder(tmp_path) as scratch:
            for name in "ab":
                (scratch / name).write_text(text)

    def dies_at_b(source, target):
        if target.name == "b":
            raise SystemExit
        os.replace(source, target)  # noqa: PTH105

    write("first")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", dies_at_b)
        write("second")
    write("third")
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text() == "third"


def test_the_folders_of_the_first_release_can_be_used_again(cli, shared, tmp_path):
    released = shared / "released/0.1.0"
    for file in (*(released / "scenario").iterdir(), released / "summary.json"):
        shutil.copyfile(file, tmp_path / file.name)
    (tmp_path / "output_events.xml.gz").write_text("of that run")
    assert cli("simulate", CITY, "--out", tmp_path).status == 0
    assert cli("export", CITY, "--out", tmp_path).status == 0
    assert not {"output_events.xml.gz", "tolls.xml"} & files(tmp_path).keys()


@posix
def test_ctrl_c_reaches_the_tasks_on_other_threads():
    under_way = Event()
    all_given_out = Event()
    ended = []

    def tasks():
        yield from range(10)
        all_given_out.set()  # A pool does not wait for a thread whose start was interrupted.

    def endless(scenario, task):
        try:
            if task == 1:
                under_way.wait()
                all_given_out.wait()
                os.kill(os.getpid(), signal.SIGINT)
            under_way.set()
            traffic.plan(scenario, epochs=100_000, threads=1, progress=False)
        except CancelledError:
            ended.append(task)
            raise

    with pytest.raises(KeyboardInterrupt):
        list(run_tasks(endless, traffic.load(CITY), tasks(), threads=2))
    assert sorted(ended) == [0, 1]


@posix
def test_a_request_too_large_for_the_memory_ends_with_a_message(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_AS, (5 * 10**9, 5 * 10**9))"
    ask = "import numpy; from kineplan import traffic; traffic.simulate = lambda *_, **__: numpy.ones(10**10)"
    command = [sys.executable, "-c", f"{limit}; {ask}; from kineplan.cli import main; main()"]
    done = subprocess.run([*command, "simulate", "--out", tmp_path], capture_output=True, text=True)
    assert (done.returncode, "more memory than there is" in done.stderr) == (2, True)
    assert "Traceback" not in done.stderr
