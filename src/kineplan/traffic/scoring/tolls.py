"""The tolls that a day's cars paid. A car pays on entering a link, so never for its first."""

import numpy as np

from kineplan.compiled import lean_kernel
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.model.links import link_parameters
from kineplan.traffic.model.passages import Passages, entered
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import StepFunctions, look_up


def leg_tolls(scenario: Scenario, passages: Passages) -> Floats:
    """Each leg's tolls, in money."""
    paid = np.zeros(len(passages.leg_departure))
    if len(scenario.tolls.link):
        _charge(passages, link_parameters(scenario).tolls, paid)
    return paid


@lean_kernel
def _charge(passages: Passages, tolls: StepFunctions, paid: Floats) -> None:
    for leg in range(len(paid)):
        for at in range(passages.route_first[leg] + 1, passages.route_first[leg + 1]):
            time = entered(passages, leg, at)
            if not np.isnan(time):
                paid[leg] += look_up(tolls, passages.route_links[at], time)[0]
