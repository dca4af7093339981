"""The tolls that a day's vehicles paid. A vehicle pays on entering a link, so never for its first."""

import numpy as np

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.base.arrays import Floats, Indices
from kineplan.traffic.model.links import link_parameters
from kineplan.traffic.model.passages import Passages, entered
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import AreaTolls, CordonTolls, StepFunctions, look_up


def leg_tolls(scenario: Scenario, passages: Passages, person: Indices) -> Floats:
    """Each leg's tolls, in money. `person` is by leg."""
    paid = np.zeros(len(passages.leg_departure))
    tolls = scenario.tolls
    if len(tolls.link):
        kind = isinstance(tolls, CordonTolls), isinstance(tolls, AreaTolls)
        _charge(passages, link_parameters(scenario).tolls, *kind, paid)
    if isinstance(tolls, AreaTolls):
        charged = np.flatnonzero(paid)
        paid[charged[np.diff(person[charged], prepend=-1) == 0]] = 0
    return paid


@lean_kernel
def _charge(passages: Passages, tolls: StepFunctions, at_cordon: bool, once: bool, paid: Floats) -> None:
    for leg in range(len(paid)):
        for at in range(passages.route_first[leg] + 1, passages.route_first[leg + 1]):
            is_free = (once and paid[leg] != 0) or (at_cordon and _toll(passages, tolls, leg, at - 1) != 0)
            if not is_free:
                paid[leg] += _toll(passages, tolls, leg, at)


@inline
def _toll(passages: Passages, tolls: StepFunctions, leg: int, at: int) -> float:
    time = entered(passages, leg, at)
    return 0.0 if np.isnan(time) else look_up(tolls, passages.route_links[at], time)[0]
