"""What each link can do, in the units of the queue model. The simulator, planner and tracker share this.

With *holes*, the room that a vehicle frees at a link's end travels back to its start before another can use
it. *Kinematic waves* also limit the flow into a link, to the peak of its fundamental diagram.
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
HOLE_SPEED = 15 / 3.6
"""Metres per second."""


class LinkParameters(NamedTuple):
    """By link, in car units, with the scenario's flow and storage factors applied."""

    flow: Floats
    """What may leave in a second, at full capacity."""
    headway: Floats
    """The seconds between two cars."""
    inflow: Floats
    """What may enter in a second; infinite without kinematic waves."""
    storage: Floats
    """It admits vehicles while it holds less: what fits, and at least what it carries at capacity."""
    added_storage: StepFunctions
    """While its lanes are changed."""
    capacity_factors: StepFunctions
    tolls: StepFunctions


@once_each
def link_parameters(scenario: Scenario) -> LinkParameters:
    network = scenario.network
    flow = np.minimum(network.capacity / 3600 * scenario.settings.flow_factor, MOST_FLOW)
    inflow = _inflow(scenario, flow)
    storage = _storage(scenario, np.arange(len(flow), dtype=np.int32), network.lanes, flow)
    lanes = scenario.lane_changes.windows(network.lanes)
    added = _storage(scenario, lanes.link, lanes.value, flow[lanes.link]) - storage[lanes.link]
    return LinkParameters(
        flow=flow,
        headway=1 / np.maximum(np.minimum(flow, inflow), 1 / LONGEST_HEADWAY),
        inflow=inflow,
        storage=storage,
        added_storage=step_functions(lanes._replace(value=added), len(flow), np.add),
        capacity_factors=step_functions(scenario.capacity_factors, len(flow), np.multiply),
        tolls=step_functions(scenario.tolls, len(flow), np.add),
    )


def _wave_pace(freespeed: Floats) -> Floats:
    """The seconds in which a car goes a metre forward, and its hole a metre back."""
    return 1 / HOLE_SPEED + 1 / freespeed


def _storage(scenario: Scenario, links: Indices, lanes: Floats, flow: Floats) -> Floats:
    network = scenario.network
    settings = scenario.settings
    length = network.length[links]
    speed = network.freespeed[links]
    if settings.dynamics == "kinematicWaves" and settings.inflow_rule == "NR_OF_LANES_FROM_FDIAG":
        lanes = flow * network.cell_size * _wave_pace(speed)
    standing = length * lanes / network.cell_size * settings.storage_factor
    flowing = flow * np.maximum(1, length / speed)
    if settings.dynamics != "queue":
        flowing = np.maximum(flowing, flow * length * _wave_pace(speed))
    return np.clip(np.maximum(standing, flowing), 1e-9, NEVER)


def _inflow(scenario: Scenario, flow: Floats) -> Floats:
    """As in MATSim, the flow factor does not scale the fundamental diagram."""
    network = scenario.network
    settings = scenario.settings
    if settings.dynamics != "kinematicWaves":
        return np.full(len(flow), np.inf)
    if settings.inflow_rule == "NR_OF_LANES_FROM_FDIAG":
        return flow
    lanes = 1.0 if settings.inflow_rule == "MAX_CAP_FOR_ONE_LANE" else network.lanes
    return lanes / network.cell_size / _wave_pace(network.freespeed)
