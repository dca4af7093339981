"""Reweighting everyone's choice among her plans by the counts.

This is conditioning on observations, as in the paper. Given the counts, a plan's odds are its own times the
exponential of a sum: one multiplier for each count that it passes. A multiplier is positive where too few
vehicles are simulated. Cadyts does the same for MATSim.

A multiplier climbs with its count's residual from day to day, and leaks back towards 0. The leak is the doubt
in the count: a residual that chance explains ends in a small multiplier, and does not bend people's days.
"""

import numpy as np

from kineplan.traffic.coevolution.search import Coevolution
from kineplan.traffic.model.counts import Counts
from kineplan.traffic.records.count_fit import passes

STRENGTH = 100.0
"""At rest, a multiplier is this times its relative residual, over the root of a trip's number of counts."""
RATES = (0.015, 0.3)
"""The least and the largest share of the way to that value that a multiplier goes in an iteration."""
FASTER = 1.2
"""The factor on a count's rate while its multiplier keeps its direction,"""
SLOWER = 0.5
"""and when that changes. Where many plans are about as good, a fast rate makes the volumes swing."""
FEW_VEHICLES = 3.0
"""Simulated ones. They are added to a volume, so that a small one has no large relative residual."""


class Corrections:
    """The multipliers of some `counts`, which have their scale, through one `search`."""

    def __init__(self, search: Coevolution, counts: Counts) -> None:
        self._counts = counts
        self._links = counts.link_numbers(search.scenario.network)
        self._wanted = counts.volume / counts.scale_under(search.scenario.settings)
        self._multipliers = np.zeros(len(counts))
        self._rates = np.full(len(counts), RATES[0])
        self._way = np.zeros(len(counts))
        # An entry for each count that a remembered plan passed, when it was last carried out.
        self._plan = np.empty(0, np.int64)
        self._row = np.empty(0, np.int64)

    def update(self, search: Coevolution) -> None:
        """Take the last day's volumes into the multipliers, and those into all remembered plans."""
        memory = search.memory
        day = search.state.day
        row, leg = passes(day, self._counts, self._links)
        persons = len(memory.selected)
        selected = memory.selected * persons + np.arange(persons)
        is_old = np.ones(memory.score.size, np.bool_)
        is_old[selected] = False
        kept = is_old[self._plan]
        self._plan = np.append(self._plan[kept], selected[day.leg_person[leg]])
        self._row = np.append(self._row[kept], row)
        simulated = np.bincount(row, minlength=len(self._counts))
        residual = (self._wanted - simulated) / ((self._wanted + simulated) / 2 + FEW_VEHICLES)
        passed_each = max(1, len(leg)) / max(1, len(np.unique(leg)))
        way = STRENGTH * residual / np.sqrt(passed_each) - self._multipliers
        self._rates = (self._rates * np.where(way * self._way > 0, FASTER, SLOWER)).clip(*RATES)
        self._way = way
        self._multipliers += self._rates * way
        sums = np.bincount(self._plan, self._multipliers[self._row], memory.score.size)
        memory.correction[:] = sums.reshape(memory.score.shape) / search.schedule.terms(search.iteration).beta
