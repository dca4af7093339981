"""The iterations of MATSim's search, one at a time."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.errors import InputError
from kineplan.parallel import ONE_THREAD, Workers
from kineplan.traffic.base.arrays import Floats, Offsets
from kineplan.traffic.coevolution import selectors
from kineplan.traffic.coevolution.mean_times import mean_times
from kineplan.traffic.coevolution.memory import Memory
from kineplan.traffic.coevolution.mode_choice import change_subtours, change_trips
from kineplan.traffic.coevolution.mutation import Mutator
from kineplan.traffic.coevolution.rerouting import Router
from kineplan.traffic.coevolution.schedule import STRATEGIES, Schedule, Terms
from kineplan.traffic.model.checks import checked_plans, vouch_for
from kineplan.traffic.model.parameters import ModeScoring, Scoring
from kineplan.traffic.model.replanning import INNOVATIONS, MUTATORS, SELECTORS
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.records.modes import plain_modes
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import Simulation

MOST_PLANS = 50
"""That a person remembers, where the config sets no limit or a higher one."""
SHORTEST_BIN = 60.0
"""Seconds, over which travel times are averaged."""
_REROUTING = [name for name in INNOVATIONS if name != "TimeAllocationMutator"]


class IterationFigures(NamedTuple):
    mean_score: float
    worst_score: float
    """Of each person's remembered plans, as a mean over persons. So are the next two."""
    average_score: float
    best_score: float
    mean_trip_min: float
    unfinished_trips: int
    mode_shares: dict[str, float]


class State(NamedTuple):
    """All that the next iteration depends on. It is replaced whole, so Ctrl-C never finds it half changed."""

    memory: Memory
    day: Day
    """Its plans need not be annotated."""
    history: list[IterationFigures]
    """The figures of the given day, then those of each iteration."""


class Coevolution:
    """A search under way. It has simulated the given day; each `step` is one more iteration.

    Args:
        scenario: Its `replanning` says how to search.
        iterations: How many there are to be, which decides when innovation ends.
        seed: The same seed gives each person the same luck, in any scenario with the same persons.
        max_shift: The most minutes that a departure may move.
        compliance: The share of persons who replan. The others keep their given plans.
        workers: The threads to route on. They change no result.
    """

    def __init__(
        self,
        scenario: Scenario,
        iterations: int,
        *,
        seed: int = 0,
        max_shift: float | None = None,
        compliance: float = 1.0,
        workers: Workers = ONE_THREAD,
    ) -> None:
        if max_shift is not None and not max_shift >= 0:
            raise InputError(f"max_shift must be zero or more minutes, not {max_shift}.")
        if not 0 <= compliance <= 1:
            raise InputError(f"compliance must be a share from 0 to 1, not {compliance}.")
        people = scenario.population
        self.iterations = iterations
        self.seed = seed
        self.schedule = Schedule(scenario.replanning, people.groups, iterations)
        self.given = Simulation(scenario, seed=seed).finish()
        """The day of iteration 0."""
        self._router = Router(scenario, self.schedule.names, workers)
        self.scenario = scenario
        """With the scoring and the tolls of the next iteration."""
        self.notes = self._notes()
        """Where this search differs from the config's."""
        self._skipped = 0
        self._mutator = Mutator(scenario, np.inf if max_shift is None else 60.0 * max_shift)
        self._replans = np.random.default_rng([seed, 0]).permutation(len(people)) < compliance * len(people)
        self._replans &= np.diff(people.first) > 1
        pool = self._router.first_pool()
        self.lasting_trips = len(pool)
        """How many of the pool's first trips must keep their numbers."""
        slots = 1 + min(scenario.replanning.memory or MOST_PLANS, MOST_PLANS)
        memory = Memory.of(people, scenario.plans, pool, slots)
        memory.learn(self.given.score, self.schedule.terms(0))
        self.state = State(memory, self.given, [_figures(memory, self.given)])

    @property
    def iteration(self) -> int:
        """The last that was simulated."""
        return len(self.state.history) - 1

    @property
    def day(self) -> Day:
        """That of the last iteration."""
        memory, day, _ = self.state
        return replace(day, plans=memory.plans())

    @property
    def memory(self) -> Memory:
        return self.state.memory

    def step(self) -> Day:
        """`advance`, and return the day."""
        self.advance()
        return self.day

    def advance(self) -> None:
        """Let everyone replan, simulate the day, and score the plans."""
        iteration = self.iteration + 1
        terms = self.schedule.terms(iteration + self._skipped)
        random = np.random.default_rng([self.seed, iteration, self._skipped])
        memory = self.memory.copy()
        if len(memory.pool) > self.lasting_trips + memory.trip.size:
            memory = memory.packed(self.lasting_trips)
        self._forget(memory, terms, random)
        chance = random.random(len(memory.selected))
        strategy = selectors.drawn(terms.shares.T[:, memory.people.group], chance) * self._replans
        drew = {name: np.flatnonzero(strategy == number) for number, name in enumerate(STRATEGIES)}
        self._select(memory, drew, terms, random)
        if strategy.max() >= len(SELECTORS):
            self._innovate(memory, drew, random)
        plans = memory.plans(annotated=False)
        vouch_for(self.scenario, plans.legs)
        day = Simulation(self.scenario, plans, seed=self.seed).finish()
        memory.learn(day.score, terms)
        self.state = State(memory, day, [*self.state.history, _figures(memory, day)])

    def branch(self) -> "Coevolution":
        """A copy that goes on as if the last iteration with new plans had been this one."""
        branch = copy(self)
        branch._skipped = max(0, self.schedule.last_innovation - self.iteration)
        return branch

    def set_tolls(self, tolls: LinkWindows) -> None:
        """Charge these from the next iteration on.

        A remembered plan keeps its score until it is tried again.
        """
        changed = replace(self.scenario, tolls=tolls)
        checked_plans(changed)
        self.scenario = changed

    def set_scoring(self, scoring: Sequence[Scoring]) -> None:
        """Score by these, one for each group, from the next iteration on.

        A change of a mode's constant goes into the remembered scores at once, for each trip of that main
        mode.
        """
        memory = self.memory
        people = memory.people
        change = np.zeros((len(people.groups), len(memory.pool.modes) + 1))
        for group, pair in enumerate(zip(self.scenario.scoring, scoring, strict=True)):
            for number, mode in enumerate(memory.pool.modes):
                old, new = (each.of_mode(mode) or ModeScoring() for each in pair)
                change[group, number] = new.constant - old.constant
        by_trip = change[people.group[people.person], memory.pool.facts["main_mode"][memory.trip]]
        memory.score += [np.bincount(people.person, row, len(people)) for row in by_trip]
        self.scenario = replace(self.scenario, scoring=tuple(scoring))

    def set_correction(self, utils: Floats) -> None:
        """By person, utils that count with the score of her last day's plan in any choice among plans."""
        self.memory.correction[self.memory.selected, np.arange(len(utils))] = utils

    def _forget(self, memory: Memory, terms: Terms, random: np.random.Generator) -> None:
        """Who has one plan too many forgets one. If that was her selected plan, she selects any other."""
        chances = random.random((2, len(memory.selected)))
        full = np.flatnonzero(memory.known.all(axis=0))
        worth = memory.score[:, full] + memory.correction[:, full]
        remover = self.scenario.replanning.remover
        slot = selectors.forgotten_plan(remover, worth, memory.selected[full], terms.beta, chances[0, full])
        memory.score[slot, full] = np.nan
        lost = full[slot == memory.selected[full]]
        memory.selected[lost] = selectors.any_plan(memory.score[:, lost], chances[1, lost])

    def _select(
        self, memory: Memory, drew: dict[str, Offsets], terms: Terms, random: np.random.Generator
    ) -> None:
        """Who is to try a new plan selects any that she has, to copy it."""
        all_chances = random.random((2, len(memory.selected)))
        all_worth = memory.score + memory.correction
        for name, persons in drew.items():
            if name == "KeepLastSelected" or not len(persons):
                continue
            worth = all_worth.take(persons, axis=1)
            chances = all_chances.take(persons, axis=1)
            if name == "BestScore":
                slot = selectors.best_plan(worth)
            elif name == "ChangeExpBeta":
                slot = selectors.changed_plan(worth, memory.selected[persons], terms.beta, chances)
            elif name == "SelectExpBeta":
                slot = selectors.logit_plan(worth, terms.beta, chances[0])
            elif name == "SelectPathSizeLogit":
                sizes = selectors.path_sizes(self.scenario, memory, persons) ** terms.path_size_beta
                slot = selectors.logit_plan(worth, terms.beta, chances[0], sizes)
            else:
                slot = selectors.any_plan(worth, chances[0])
            memory.selected[persons] = slot

    def _innovate(self, memory: Memory, drew: dict[str, Offsets], random: np.random.Generator) -> None:
        people = memory.people
        replanning = self.scenario.replanning

        def who(names: Sequence[str]) -> Offsets:
            return np.concatenate([drew[name] for name in names])

        chances = random.random((3, len(people)))
        sigma = replanning.routing_randomness
        factors = np.exp(sigma * random.standard_normal(len(people)) - sigma * sigma / 2)
        memory.select_copies(who(INNOVATIONS))
        self._mutator.mutate(memory, who(MUTATORS), random.random((2, len(people.person))))
        activities = memory.activities(who(_REROUTING))
        if not len(activities):
            return
        mode = np.zeros(len(people.person), np.int32)
        mode[activities] = memory.pool.facts["mode"][memory.trip[memory.at(activities)]]
        if len(persons := drew["SubtourModeChoice"]):
            anchors = np.empty(np.diff(people.first).max(), np.int32)
            change_subtours(self._router.subtour_options, persons, chances, mode, anchors)
        for name, single in (("ChangeTripMode", False), ("ChangeSingleTripMode", True)):
            if len(drew[name]):
                change_trips(self._router.trip_options, drew[name], chances, mode, single)
        times = mean_times(self.state.day, max(replanning.bin_seconds, SHORTEST_BIN))
        self._router.reroute(self.scenario, memory, activities, mode[activities], times, factors)

    def _notes(self) -> list[str]:
        scenario = self.scenario
        replanning = scenario.replanning
        notes = []
        if modes := self._router.left_out:
            notes.append(f"Nobody changes to {' or '.join(modes)}, for want of links, a speed or a scoring.")
        if groups := [each for each in scenario.population.groups if not replanning.of_subpopulation(each)]:
            names = " or ".join(repr(each) if each else "persons of no subpopulation" for each in groups)
            notes.append(f"The config has no strategy for {names}, so they keep their plans.")
        if not 0 < replanning.memory <= MOST_PLANS:
            notes.append(f"Each person remembers at most {MOST_PLANS} plans.")
        return notes


def _figures(memory: Memory, day: Day) -> IterationFigures:
    known = memory.known
    average = np.where(known, memory.score, 0).sum(axis=0) / known.sum(axis=0)
    remembered = np.fmin.reduce(memory.score), average, np.fmax.reduce(memory.score)
    worst, mean, best = map(day.mean_by_person, remembered)
    names = plain_modes(memory.pool.modes)
    trips = np.bincount(
        1 + memory.pool.facts["main_mode"][memory.selected_trips()], minlength=1 + len(names)
    )[1:]
    shares = dict.fromkeys(sorted(names), 0.0)
    for name, count in zip(names, trips.tolist(), strict=True):
        shares[name] += count / max(1, len(day.trip_seconds))
    return IterationFigures(
        day.mean_score, worst, mean, best, day.mean_trip_min, day.unfinished_trips, shares
    )
