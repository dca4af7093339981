"""Runs on a real Dask scheduler and workers, which are processes of their own on 127.0.0.1."""

import json
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import kineplan
from kineplan import InputError, KineplanError, traffic
from kineplan.parallel import Cluster, run_tasks

distributed = pytest.importorskip("distributed", reason='needs the extra "cluster"')

SIR = Path(__file__).parents[1] / "examples" / "kinetics" / "sir.txt"
LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
PATIENCE = 180  # Seconds. Only a failure waits that long.

# Workers load this. It logs each parcel that arrives and is opened, and can kill its worker in a task.
SPY = """
import os
from pathlib import Path
from kineplan import parallel

folder, Parcel = Path(os.environ["DASK_TEMPORARY_DIRECTORY"]), parallel._Parcel
arrive, open_parcel = Parcel.__init__, Parcel.open

def log(event):
    with (folder / "parcels.log").open("a") as file:
        print(event, os.getpid(), file=file)

def arrived(self, *arguments):
    log("arrived")
    arrive(self, *arguments)

def opened(self):
    log("task" if self._opened else "opened")
    if self._opened:
        try:
            (folder / "kill").unlink()
        except FileNotFoundError:
            pass
        else:
            os.kill(os.getpid(), 9)
    return open_parcel(self)

def dask_setup(worker):
    Parcel.__init__, Parcel.open = arrived, opened
"""


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "Dask did not start"
        time.sleep(0.05)
    return value


class Dask:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def start(self, *arguments):
        settings = {
            "DASK_TEMPORARY_DIRECTORY": str(self.folder),
            # It drops copies that no task needs, at moments that would make the counts depend on the load.
            "DASK_DISTRIBUTED__SCHEDULER__ACTIVE_MEMORY_MANAGER__START": "False",
            "OPENBLAS_NUM_THREADS": "1",
        }
        with (self.folder / "dask.log").open("a") as log:
            command = [sys.executable, "-m", "dask", *map(str, arguments), *LOCAL]
            self.processes.append(
                subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | settings)
            )

    def __enter__(self):
        (self.folder / "spy.py").write_text(SPY)
        return self

    def start_scheduler(self):
        file = self.folder / "scheduler.json"
        self.start("scheduler", "--port", 0, "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def keep_workers(self, count):
        for _ in range(count + 1 - sum(process.poll() is None for process in self.processes)):
            options = "--no-nanny", "--nthreads", 1, "--memory-limit", 0, "--death-timeout", PATIENCE
            self.start("worker", self.address, *options, "--preload", self.folder / "spy.py")
        with distributed.Client(self.address, set_as_default=False, timeout=PATIENCE) as client:
            client.wait_for_workers(count, timeout=PATIENCE)
        (self.folder / "parcels.log").write_text("")

    def events(self):
        """How often each (event, worker) stands in the spy's log."""
        return Counter(tuple(line.split()) for line in (self.folder / "parcels.log").read_text().splitlines())

    def __exit__(self, *error):
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Dask(tmp_path_factory.mktemp("dask")) as dask:
        dask.start_scheduler()
        yield dask


@pytest.fixture
def dask(running):
    (running.folder / "kill").unlink(missing_ok=True)
    running.keep_workers(2)
    return running


def results(folder):
    """Every table in a folder, as text, without the columns that hold CPU times."""
    tables = {file.name: pd.read_csv(file, dtype=str) for file in folder.glob("*.csv*")}
    return {name: table.filter(regex="^(?!.*cpu)").to_csv() for name, table in tables.items()}


COMMANDS = {  # Each has over two tasks, so one of two workers gets a second.
    "diff": [
        "diff",
        "synthtown",
        "--demand",
        0.2,
        "--demand",
        0.3,
        "--epochs",
        2,
        "--seeds",
        2,
        "--jitter",
        2,
    ],
    "compare": ["compare", "synthtown", "--method", "baseline,coevolution,skm", "--epochs", 2, "--seeds", 2],
    "kinetics": ["kinetics", "simulate", SIR, "--until", 30, "--runs", 600, "--paths", "--no-figure"],
    "swarm": ["swarm", "run", "firemen", "--episodes", 800, "--steps", 5],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_gives_the_local_result_even_if_a_worker_is_killed(name, dask, cli, tmp_path):
    def run(folder, *options):
        done = cli(*COMMANDS[name], "--seed", 5, "--out", tmp_path / folder, *options)
        assert done.status == 0, done.err
        return results(tmp_path / folder)

    local = run("local")
    assert local
    assert run("cluster", "--scheduler", dask.address) == local
    events = dask.events()
    assert sum(count for (event, _), count in events.items() if event != "arrived") > 2
    assert {count for (event, _), count in events.items() if event != "task"} == {1}

    (dask.folder / "kill").touch()
    assert run("killed", "--scheduler", dask.address) == local
    assert not (dask.folder / "kill").exists()
    wait_for(lambda: sum(process.poll() is None for process in dask.processes) == 2)


def test_a_scenario_reaches_each_worker_once_over_several_calls(dask):
    scenario = traffic.load("synthtown")
    with Cluster(dask.address, timeout=PATIENCE) as cluster:
        for _ in range(3):
            assert list(run_tasks(getattr, scenario, ["name"] * 20, executor=cluster)) == ["synthtown"] * 20
    assert {count for (event, _), count in dask.events().items() if event != "task"} == {1}


def test_large_and_changed_values_arrive_as_they_are(dask):
    shared = {"large": bytes(20_000_000), (len, "key"): 1}
    with Cluster(dask.address, timeout=PATIENCE) as cluster:
        for value in (1, 2):
            shared[len, "key"] = value
            assert list(run_tasks(dict.get, shared, [(len, "key")], executor=cluster)) == [value]
        assert cluster.submit(pow, 2, 5).result() == 32


def test_an_error_in_a_task_comes_back(dask):
    with Cluster(dask.address, timeout=PATIENCE) as cluster, pytest.raises(ZeroDivisionError):
        list(run_tasks(divmod, 1, [1, 0, 2], executor=cluster))


def test_workers_of_another_version_are_refused(dask, monkeypatch):
    monkeypatch.setattr(kineplan, "__version__", "0.0.0")
    with (
        Cluster(dask.address, timeout=PATIENCE) as cluster,
        pytest.raises(KineplanError, match="same version"),
    ):
        list(run_tasks(divmod, 1, [1], executor=cluster))


def test_a_scheduler_with_no_workers_is_named_and_so_is_its_end(tmp_path, caplog):
    def tasks():
        yield 1
        dask.processes[0].kill()

    with Dask(tmp_path) as dask:
        dask.start_scheduler()
        with Cluster(dask.address, timeout=5) as cluster, pytest.raises(KineplanError, match="stopped"):
            list(run_tasks(divmod, 1, tasks(), executor=cluster))
    assert f"dask worker {dask.address}" in caplog.text


def test_a_closed_port_gives_a_clear_error():
    with socket.socket() as held:  # Ours, and not listening.
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(InputError, match=f"No Dask scheduler answers at {address}"):
            Cluster(address, timeout=0.5)
