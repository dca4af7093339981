"""Fitting the modes' constants to their shares, within one search.

By hand, one runs the search, adds the logarithm of target ÷ share to each constant, and runs it again. Here
that step is taken after every iteration, and goes at once into the scores of all remembered plans.

The share that counts is the one at which the search comes to rest. An iteration's own is not that, since some
persons then try modes at random. So the share is that of everyone's logit choice among her plans. Now and
then a branch of the search is taken to its rest, which shows by how much that is off.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.calibration.logit import logit_chances
from kineplan.traffic.coevolution.search import Coevolution
from kineplan.traffic.model.choices import mode_rules
from kineplan.traffic.model.parameters import ModeScoring, Scoring
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.records.modes import main_legs, plain_modes

GAIN = 0.4
"""The share of the step that would close the gap, if everyone were undecided."""
LARGEST_CHANGE = 20.0
"""Of a constant, in utils. A share that needs more cannot be reached."""
CHECKS = (0.5, 0.7, 0.9)
"""When a branch is taken to its rest, as shares of the iterations with new plans."""
LONGEST_BRANCH = 60
"""In iterations."""
FEW_TRIPS = 1e-3
"""A share that is added to all, so that one of 0 has a logarithm."""


def checked_targets(scenario: Scenario, shares: Mapping[str, float]) -> dict[str, float]:
    """`shares` by the scenario's names of the modes. Raises an `InputError` if a search cannot fit them."""
    if not scenario.replanning.changes_modes:
        raise InputError(
            "No strategy of the config changes modes, so no constant can change their shares. "
            "Add one, such as SubtourModeChoice."
        )
    legs = scenario.plans.legs
    choices = mode_rules(scenario).modes
    in_use = np.array(plain_modes(legs.modes))[legs.mode[main_legs(legs)]]
    known = {mode.lower(): str(mode) for mode in (*np.unique(in_use), *choices)}
    for mode in shares:
        if mode.lower() not in known:
            raise InputError(f"Nobody can go by {mode!r}. The modes are {', '.join(known.values())}.")
    targets = {known[mode.lower()]: share for mode, share in shares.items()}
    if not set(targets) & set(choices):
        raise InputError(f"The config lets nobody choose those modes, but only {', '.join(choices)}.")
    others = sorted(set(known.values()) - set(targets))
    total = sum(targets.values())
    if total < 1 - 1e-9 and not others:
        raise InputError(f"The mode shares add up to {total:.0%}, and there is no other mode for the rest.")
    if total > 1 - 1e-9 and others:
        raise InputError(f"The mode shares leave nothing for {', '.join(others)}. Add a row for each.")
    return targets


class Constants:
    """Keeps the changes of the constants, through one search or several.

    Only differences between constants matter. Those of the modes that have no target stay as they are or, if
    all have one, that of walking or else of the car.

    Args:
        scenario: With the constants to start from.
        targets: From `checked_targets`.
    """

    def __init__(self, scenario: Scenario, targets: Mapping[str, float]) -> None:
        self._given = scenario.scoring
        self._modes = list(targets)
        self._targets = np.array([*targets.values(), max(0.0, 1 - sum(targets.values()))])
        choices = mode_rules(scenario).modes
        self._moves = np.array([mode in choices for mode in self._modes])
        self._fixed = len(self._modes)
        if set(choices) <= set(self._modes):
            self._fixed = self._modes.index(next(m for m in ("walk", "car", *choices) if m in choices))
        self._changes = np.zeros(len(self._modes))
        self._bias = np.zeros(len(self._targets))
        self._trips_each = len(scenario.population.trips[0]) / len(scenario.population)

    @property
    def changes(self) -> dict[str, float]:
        """By mode, the utils that have been added to its constant."""
        return dict(zip(self._modes, self._changes.round(3).tolist(), strict=True))

    def update(self, search: Coevolution) -> None:
        """Take a step, after an iteration. Once nobody tries new plans, the constants stay."""
        last = search.schedule.last_innovation
        if search.iteration > last:
            return
        beta = search.schedule.terms(search.iteration).beta
        shares = self._logit_shares(search, beta)
        if search.iteration in [round(last * share) for share in CHECKS]:
            self._bias = self._shares_at_rest(search) - shares
        gaps = np.log((self._targets + FEW_TRIPS) / (shares + self._bias + FEW_TRIPS).clip(FEW_TRIPS))
        step = GAIN / (beta * self._trips_each) * (gaps[:-1] - gaps[self._fixed]).clip(-1, 1)
        self._changes = (self._changes + step * self._moves).clip(-LARGEST_CHANGE, LARGEST_CHANGE)
        search.set_scoring([self._changed(scoring) for scoring in self._given])

    def _changed(self, scoring: Scoring) -> Scoring:
        modes = dict(scoring.modes)
        for mode, change in self.changes.items():
            rates: ModeScoring | None = scoring.of_mode(mode)
            if rates is not None and change:
                modes[mode] = rates._replace(constant=round(rates.constant + change, 6))
        return replace(scoring, modes=modes)

    def _logit_shares(self, search: Coevolution, beta: float) -> Floats:
        """By target, and last for all other modes together."""
        memory = search.memory
        chances = logit_chances(memory, beta)
        trips = memory.people.trips[0]
        main_mode = memory.pool.facts["main_mode"][memory.trip[:, trips]]
        names = plain_modes(memory.pool.modes)
        target = np.array(
            [self._modes.index(name) if name in self._modes else len(self._modes) for name in names]
        )
        weights = chances[:, memory.people.person[trips]]
        return np.bincount(target[main_mode].ravel(), weights.ravel(), len(self._targets)) / len(trips)

    def _shares_at_rest(self, search: Coevolution) -> Floats:
        branch = search.branch()
        for _ in range(min(LONGEST_BRANCH, search.iterations - search.schedule.last_innovation)):
            branch.advance()
        by_mode = branch.state.history[-1].mode_shares
        shares = [by_mode.get(mode, 0.0) for mode in self._modes]
        return np.array([*shares, 1 - sum(shares)])
