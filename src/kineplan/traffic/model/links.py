"""What each link can do, in the units of the queue model.

The simulator, planner and tracker share this table.
"""

from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Indices
from kineplan.traffic.base.frozen import once_each
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import NEVER, StepFunctions, step_functions

MOST_FLOW = 1e6
"""Cars a second. An unlimited capacity is taken as this."""
LONGEST_HEADWAY = 3.6e6
"""Seconds. A link with no capacity is taken to let a car out this often, where a finite time is needed."""


class LinkParameters(NamedTuple):
    """By link, with the scenario's flow and storage factors applied."""

    flow: Floats
    """The cars that may leave in a second, at full capacity."""
    headway: Floats
    """The seconds between two of them."""
    storage: Floats
    """How many cars it admits: those that fit, and at least those that it carries at capacity."""
    drive_seconds: Indices
    capacity_factors: StepFunctions
    tolls: StepFunctions


@once_each
def link_parameters(scenario: Scenario) -> LinkParameters:
    network = scenario.network
    settings = scenario.settings
    flow = np.minimum(network.capacity / 3600 * settings.flow_factor, MOST_FLOW)
    standing = network.length * network.lanes / network.cell_size * settings.storage_factor
    flowing = flow * np.maximum(1, network.length / network.freespeed)
    return LinkParameters(
        flow=flow,
        headway=1 / np.maximum(flow, 1 / LONGEST_HEADWAY),
        storage=np.ceil(np.clip(np.maximum(standing, flowing), 1, NEVER)),
        drive_seconds=network.drive_seconds,
        capacity_factors=step_functions(scenario.capacity_factors, len(flow), np.multiply),
        tolls=step_functions(scenario.tolls, len(flow), np.add),
    )
