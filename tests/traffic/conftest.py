import json
import shutil
import subprocess
from itertools import count

import numpy as np
import pytest

from kineplan.traffic.builtin import HOME, WORK, daily_tours, road_network
from kineplan.traffic.model.parameters import Settings


@pytest.fixture
def referee(shared, tmp_path):
    """Run one day in real MATSim; return its figures."""
    if not shutil.which("javac"):
        pytest.skip("needs a JDK")
    runs = count()

    def run(config, *options):
        command = [
            shared / "tools/matsim-referee",
            config,
            "--out",
            tmp_path / f"referee{next(runs)}",
            *options,
        ]
        return json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout)

    return run


@pytest.fixture(scope="session")
def street():
    """Make a row of links, driven from the first to the last at 10 m/s by cars that leave at given times."""

    def make(departures, capacity, length=100.0, **settings):
        links = len(capacity)
        nodes = np.arange(links + 1)
        places = np.stack([100.0 * nodes, 0 * nodes], axis=1)
        network = road_network(places, nodes[:-1], nodes[1:], length=length, freespeed=10, capacity=capacity)
        return daily_tours(
            "street",
            network,
            {"home": HOME, "work": WORK},
            ("home", "work"),
            links=np.tile([0, links - 1], (len(departures), 1)),
            end_time=np.stack([departures, np.full(len(departures), np.nan)], axis=1),
            settings=Settings(**settings),
        )

    return make
