"""Which strategies are in force in each iteration, with what weights, and how sharply people choose."""

from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from math import exp, isnan
from typing import NamedTuple

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.model.replanning import (
    INNOVATIONS,
    REMOVERS,
    SELECTORS,
    STANDARD,
    Annealing,
    Replanning,
    Strategy,
)
from kineplan.traffic.model.scenario import Scenario

STRATEGIES = (*SELECTORS, *INNOVATIONS)
"""A strategy's number is its position here. The first changes nothing."""
USUAL_ITERATIONS = 200
MOST_ITERATIONS = 100_000


class Terms(NamedTuple):
    """What holds in one iteration."""

    shares: Floats
    """By group and strategy, the share of persons who draw it."""
    beta: float
    path_size_beta: float
    learning_rate: float
    averages: bool
    """Whether a plan's score is the mean over its days."""


def stated_iterations(replanning: Replanning) -> int:
    """Those that the config asks for; 0 if it asks for none."""
    return max(0, (replanning.last_iteration or 0) - replanning.first_iteration)


def iterations_to_settle(scenario: Scenario) -> int:
    """The default where a search only serves another command: the config's, and at least the usual number."""
    return max(USUAL_ITERATIONS, stated_iterations(scenario.replanning))


def with_standard_strategies(scenario: Scenario) -> Scenario:
    """The scenario with the search that it would have if its config named no strategy."""
    given = scenario.replanning
    kept = {name: getattr(given, name) for name in ("first_iteration", "last_iteration", "subtours")}
    return replace(
        scenario, replanning=replace(STANDARD, routing_randomness=given.routing_randomness, **kept)
    )


def unknown_strategies(replanning: Replanning) -> list[str]:
    names = [each.name for each in replanning.strategies if each.weight > 0 and each.name not in STRATEGIES]
    return list(dict.fromkeys(names + ([] if replanning.remover in REMOVERS else [replanning.remover])))


def without_strategies(scenario: Scenario, names: Iterable[str]) -> Scenario:
    """The scenario without some of its strategies, and with a note of that."""
    given = scenario.replanning
    known = {each.lower(): each for each in (*(each.name for each in given.strategies), given.remover)}
    dropped = []
    for name in names:
        if name.lower() not in known:
            similar = get_close_matches(name, known.values(), cutoff=0)
            raise InputError(
                f"The config has no strategy {name!r} to leave out. It has {', '.join(similar)}."
            )
        dropped.append(known[name.lower()])
    if not dropped:
        return scenario
    strategies = tuple(
        each._replace(weight=0.0) if each.name in dropped else each for each in given.strategies
    )
    remover = STANDARD.remover if given.remover in dropped else given.remover
    changed = replace(scenario, replanning=replace(given, strategies=strategies, remover=remover))
    return changed.with_notes(f"The search leaves out {' and '.join(dropped)}.")


def searchable(scenario: Scenario) -> Scenario:
    """The scenario for a command that must search whatever the config says. Its notes tell what changed.

    It goes without the unknown strategies. If then nobody ever tries a new plan, it has the standard ones.
    """
    known = without_strategies(scenario, unknown_strategies(scenario.replanning))
    if any(each.name in INNOVATIONS for each in _in_use(known.replanning, known.population.groups)):
        return known
    note = "No known strategy of the config makes new plans, so the search has the standard ones."
    return with_standard_strategies(scenario).with_notes(note)


def _in_use(replanning: Replanning, groups: tuple[str, ...]) -> set[Strategy]:
    return {each for group in groups for each in replanning.of_subpopulation(group) if each.weight > 0}


class Schedule:
    """The terms of each iteration of a run. Iteration 0 is the given day."""

    def __init__(self, replanning: Replanning, groups: tuple[str, ...], iterations: int) -> None:
        if replanning.faults:
            raise InputError(replanning.faults)
        if unknown := unknown_strategies(replanning):
            raise InputError(
                f"The config asks for {' and '.join(unknown)}, which kineplan does not have. Leave that out "
                f"({' '.join(f'--without {name}' for name in unknown)}), or use --strategies standard."
            )
        if not 0 <= iterations <= MOST_ITERATIONS:
            raise InputError(f"iterations must be from 0 to {MOST_ITERATIONS:,}, not {iterations}.")
        self._replanning = replanning
        self._groups = groups
        self._iterations = iterations
        in_use = _in_use(replanning, groups)
        if not in_use:
            raise InputError(
                "No strategy of the config is for a subpopulation that the plans have. Correct their names, "
                "or use --strategies standard."
            )
        self.names = {each.name for each in in_use}
        """The strategies that anyone ever draws."""
        self._innovates_until = int(iterations * min(1, replanning.innovation))
        ends = [
            each.disable_after - replanning.first_iteration for each in in_use if each.name in INNOVATIONS
        ]
        self.last_innovation = int(max(0, min(self._innovates_until, max(ends, default=0))))
        """The last iteration in which anyone tries a new plan."""

    def terms(self, iteration: int) -> Terms:
        given = self._replanning
        values = {
            "BrainExpBeta": given.beta,
            "PathSizeLogitBeta": given.path_size_beta,
            "learningRate": given.learning_rate,
        }
        for each in given.annealing:
            if each.parameter in values:
                values[each.parameter] = self._annealed(each, values[each.parameter], iteration)
        beta, path_size_beta, learning_rate = values.values()
        shares = np.array([self._shares(group, iteration) for group in self._groups])
        averages = given.averaging <= 1 and iteration >= int(given.averaging * self._iterations)
        return Terms(shares, beta, path_size_beta, learning_rate, averages)

    def _shares(self, group: str, iteration: int) -> Floats:
        given = self._replanning
        strategies = given.of_subpopulation(group)
        weights = np.zeros(len(STRATEGIES))
        for each in strategies:
            if each.weight > 0 and given.first_iteration + iteration <= each.disable_after:
                weights[STRATEGIES.index(each.name)] += each.weight
        selecting, innovating = np.split(weights, [len(SELECTORS)])
        innovating *= iteration <= self._innovates_until
        for variable in given.annealing:
            is_hers = strategies and variable.subpopulation == strategies[0].subpopulation
            if variable.parameter == "globalInnovationRate" and is_hers and innovating.any():
                rate = min(1.0, self._annealed(variable, innovating.sum() / weights.sum(), iteration))
                innovating *= rate / innovating.sum()
                selecting *= (1 - rate) / (selecting.sum() or 1)
        if not weights.any():
            weights[0] = 1
        return weights / weights.sum()

    def _annealed(self, variable: Annealing, usual: float, iteration: int) -> float:
        start = usual if isnan(variable.start) else variable.start
        if iteration == 0:
            return start
        span = max(1, self.last_innovation)
        half_life = max(1, int(variable.half_life * (span if variable.half_life <= 1 else 1)))
        match variable.schedule:
            case "linear":
                value = start + (variable.end - start) * iteration / span
            case "geometric":
                value = start * min(variable.shape, 1) ** iteration
            case "exponential":
                value = start * exp(-iteration / half_life)
            case "msa":
                value = start / iteration**variable.shape
            case _:
                steepness = min(700, variable.shape * (iteration - half_life))
                value = variable.end + (start - variable.end) / (1 + exp(steepness))
        return max(value, variable.end)
