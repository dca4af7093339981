"""Links whose queues are so slight that their load alone prices them.

In a large population a link's tokens are seconds apart. Below capacity a car then waits for a moment at most,
and nobody is punctual enough to aim at a gap. The ledger keeps no entries for such a *quiet* link.
"""

import numpy as np
from numpy.typing import NDArray

from kineplan.compiled import lean_kernel
from kineplan.traffic.base.arrays import Flags, Floats, Indices
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.model.links import link_parameters
from kineplan.traffic.model.plans import LegArrays, Legs
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.vehicles import vehicle_table
from kineplan.traffic.records.day_record import DayRecord
from kineplan.traffic.routing.ledger import LOAD_STEP, LOAD_STEPS

HEADWAYS_PER_NOISE = 10
"""A quiet link issues at least so many tokens in the time by which people are off schedule."""
HIGHEST_LOAD = 0.7
"""Its flow stays within this share of its capacity,"""
LONGEST_MEAN_WAIT = 1.0
"""and its cars wait for fewer headways than these."""
LONGEST_FIRST_QUEUE = 3600.0
"""Seconds. The first epoch's draws spread a shorter queue by the load alone."""


def quiet_links(day: DayRecord, waits: Floats, noise: float) -> Flags:
    """Those that are quiet on `day`, with these `mean_waits`, for people who are `noise` seconds off."""
    quiet = _without_gaps(day.scenario, noise) & (waits < LONGEST_MEAN_WAIT)
    loads = _loads(day.scenario, day.plans.legs, day.leg_departure, quiet)
    quiet[quiet] = loads.max(axis=1) <= HIGHEST_LOAD
    return quiet


def links_to_be_quiet(scenario: Scenario, legs: Legs, departure: Floats, noise: float) -> Flags:
    """Those that are no bottleneck even if everyone takes her best route and time on empty roads."""
    quiet = _without_gaps(scenario, noise)
    excess = np.cumsum(_loads(scenario, legs, departure, quiet) - 1, axis=1)
    queue = excess - np.minimum(0, np.minimum.accumulate(excess, axis=1))
    quiet[quiet] = queue.max(axis=1) * LOAD_STEP <= LONGEST_FIRST_QUEUE
    return quiet


def _without_gaps(scenario: Scenario, noise: float) -> Flags:
    fast = link_parameters(scenario).headway * HEADWAYS_PER_NOISE <= noise
    fast[scenario.capacity_factors.link] = False
    return fast


def _loads(scenario: Scenario, legs: Legs, departure: Floats, wanted: Flags) -> Floats:
    """For the `wanted` links and by `LOAD_STEP`, the load if no leg is held up after its `departure`."""
    if not wanted.any():
        return np.zeros((0, LOAD_STEPS))
    flows = np.zeros((len(wanted), LOAD_STEPS), np.float32)
    flow_units = vehicle_table(scenario.vehicle_types)["flow_units"][legs.vehicle_type]
    _add_flows(legs.arrays, frozen(departure), flow_units, scenario.network.drive_seconds, wanted, flows)
    return flows[wanted] * link_parameters(scenario).headway[wanted, np.newaxis] / LOAD_STEP


@lean_kernel
def _add_flows(
    legs: LegArrays,
    departure: Floats,
    flow_units: Floats,
    seconds: Indices,
    wanted: Flags,
    flows: NDArray[np.float32],
) -> None:
    for leg in range(len(departure)):
        if np.isnan(departure[leg]):
            continue
        time = int(departure[leg])
        for at in range(legs.route_first[leg], legs.route_first[leg + 1] - 1):
            link = legs.route_links[at]
            if wanted[link]:
                flows[link, time // LOAD_STEP % LOAD_STEPS] += flow_units[leg]
            time += 1 + seconds[legs.route_links[at + 1]]
