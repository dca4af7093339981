"""Reweighting everyone's choice among her plans by the counts.

This is conditioning on observations, as in the paper. Given the counts, a plan's odds are its own times the
exponential of a sum: one multiplier for each count that it passes. A multiplier is positive where too few
vehicles are simulated. Cadyts does the same for MATSim.

A multiplier climbs with its count's residual from day to day, and leaks back towards 0. The leak is the doubt
in the count: a residual that chance explains ends in a small multiplier, and does not bend people's days.

The residual is that of everyone's logit choice among her plans, and not the day's. While some try plans at
random, a day has other volumes than the search will have at rest.

Multipliers bring the volumes right on average, but any one day still has the noise of its choices. So on a
few last days people choose in turn, each seeing the residuals that those before her have left.
"""

import numpy as np

from kineplan.compiled import inline, lean_kernel
from kineplan.traffic.base.arrays import Floats, Offsets, offsets
from kineplan.traffic.calibration.logit import logit_chances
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
LAST_DAYS = 8
"""Those on which people choose in turn. They follow the search's iterations."""
BINDING = 1000.0
"""A correction, in utils, that keeps a person to the plan which she chose in turn."""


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
        beta = search.schedule.terms(search.iteration).beta
        _, strength = self._take_day(search)
        chances = logit_chances(memory, beta).ravel()
        volumes = np.bincount(self._row, chances[self._plan], len(self._counts))
        residual = (self._wanted - volumes) / ((self._wanted + volumes) / 2 + FEW_VEHICLES)
        way = strength * residual - self._multipliers
        self._rates = (self._rates * np.where(way * self._way > 0, FASTER, SLOWER)).clip(*RATES)
        self._way = way
        self._multipliers += self._rates * way
        sums = np.bincount(self._plan, self._multipliers[self._row], memory.score.size)
        memory.correction[:] = sums.reshape(memory.score.shape) / beta

    def choose_in_turn(self, search: Coevolution) -> None:
        """Select the next day's plans. One changes only if the counts gain more than its person loses."""
        memory = search.memory
        persons = len(memory.selected)
        volumes, strength = self._take_day(search)
        _choose_in_turn(
            np.random.default_rng([search.seed, search.iteration, 12]).permutation(persons),
            search.schedule.terms(search.iteration).beta * memory.score,
            offsets(np.bincount(self._plan, minlength=memory.score.size)),
            self._row[np.argsort(self._plan, kind="stable")],
            strength / (self._wanted + FEW_VEHICLES),
            volumes - self._wanted,
            memory.selected,
        )
        memory.correction[:] = 0
        search.set_correction(np.full(persons, BINDING))

    def _take_day(self, search: Coevolution) -> tuple[Offsets, float]:
        """Note the counts that the last day's plans passed. Return its volumes, and the strength of one."""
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
        passed_each = max(1, len(leg)) / max(1, len(np.unique(leg)))
        return np.bincount(row, minlength=len(self._counts)), STRENGTH / np.sqrt(passed_each)


@lean_kernel
def _choose_in_turn(
    order: Offsets,
    utility: Floats,
    first: Offsets,
    rows: Offsets,
    weights: Floats,
    surplus: Floats,
    selected: Offsets,
) -> None:
    """Lower the sum of weights × surplus² ÷ 2, less the utilities, by one person's choice at a time.

    Args:
        order: The persons.
        utility: By slot and person; NaN where the slot is free.
        first: By plan, as numbered in the flattened `utility`, where its `rows` begin.
        rows: The counts that the plans pass.
        weights: By count.
        surplus: By count, the simulated vehicles less the counted ones. It is kept up to date.
        selected: By person, a slot. It is changed in place.
    """
    slots, persons = utility.shape
    for person in order:
        plan = selected[person] * persons + person
        for row in rows[first[plan] : first[plan + 1]]:
            surplus[row] -= 1
        present_misfit = _added_misfit(rows[first[plan] : first[plan + 1]], weights, surplus)
        best = utility[selected[person], person] - present_misfit
        for slot in range(slots):
            plan = slot * persons + person
            misfit = _added_misfit(rows[first[plan] : first[plan + 1]], weights, surplus)
            if misfit < present_misfit and utility[slot, person] - misfit > best:
                best = utility[slot, person] - misfit
                selected[person] = slot
        plan = selected[person] * persons + person
        for row in rows[first[plan] : first[plan + 1]]:
            surplus[row] += 1


@inline
def _added_misfit(rows: Offsets, weights: Floats, surplus: Floats) -> float:
    """By one more vehicle at each of these counts."""
    total = 0.0
    for row in rows:
        total += weights[row] * (surplus[row] + 0.5)
    return total
