"""MATSim's co-evolutionary search.

Everyone remembers a few plans. After each day most choose among them by score (ChangeExpBeta). Some copy one
and re-route it on that day's mean travel times (ReRoute), and some copy one and shift its times at random
(TimeAllocationMutator). In the last iterations nobody tries anything new, so that the choices settle.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kineplan.traffic.baselines.memory import Memory
from kineplan.traffic.day import Day
from kineplan.traffic.graph import road_graph
from kineplan.traffic.ledger import Ledger, empty_ledger
from kineplan.traffic.planning.world import LEAST_WORTH
from kineplan.traffic.routing import Taste, cheapest_routes, offsets
from kineplan.traffic.scenario import CAR, Offsets, Scenario
from kineplan.traffic.scoring import scoring_rules
from kineplan.traffic.simulation import Simulation
from kineplan.traffic.timetable import NEVER, Timetable

BIN, BINS = 900, 121
"""Travel times are averaged by quarter of an hour. The last bin takes all after 30:00."""


class Strategy(NamedTuple):
    """MATSim's replanning settings."""

    memory: int = 5
    reroute: float = 0.1
    """The share of persons who re-route in an iteration."""
    mutate: float = 0.1
    """The share who shift their times."""
    mutation_range: float = 7200.0
    """Seconds."""
    beta: float = 2.0
    innovation: float = 0.8
    """The share of the iterations in which new plans are made."""


def coevolve(
    scenario: Scenario,
    epochs: int = 200,
    seed: int = 0,
    strategy: Strategy = Strategy(),  # noqa: B008
) -> Iterator[Day]:
    """Yield the given day, then that of each iteration."""
    people, random = scenario.population, np.random.default_rng(seed)
    memory = Memory(scenario, strategy.memory, random)
    yield (day := Simulation(scenario, seed=seed).finish())
    for epoch in range(1, epochs + 1):
        memory.learn(day)
        lot = random.random(len(people)) + (epoch > strategy.innovation * epochs)
        reroutes, innovates = lot < strategy.reroute, lot < strategy.reroute + strategy.mutate
        memory.change(~innovates, strategy.beta)
        memory.copy(innovates)
        _reroute(memory, np.flatnonzero(reroutes[people.person] & (people.mode == CAR)), day)
        acts = np.flatnonzero((innovates & ~reroutes)[people.person] & ~people.stage)
        for times in (memory.steps["end_time"], memory.steps["duration"]):
            shift = np.trunc(strategy.mutation_range * random.uniform(-1, 1, len(acts)))
            times[memory.at(acts)] = np.maximum(0, times[memory.at(acts)] + shift)
        yield (day := Simulation(scenario, memory.plans(), seed=seed).finish())


def _reroute(memory: Memory, legs: Offsets, day: Day) -> None:
    if not len(legs):
        return
    scenario, people, ledger = day.scenario, day.scenario.population, mean_time_ledger(day)
    groups = people.group[people.person[legs]]
    for group in np.unique(groups):
        some = legs[groups == group]
        departure = np.nan_to_num(memory.steps["departure"][memory.at(some)], nan=BIN * BINS)
        trips = np.stack([people.link[some], people.link[some + 1], departure], axis=1)
        found = cheapest_routes(
            road_graph(scenario.network), ledger, _taste(scenario, group), trips, threads=1
        )
        lengths = np.diff(found.first)
        memory.set_routes(some[lengths > 0], lengths[lengths > 0], found.links)


def _taste(scenario: Scenario, group: int) -> Taste:
    """MATSim's router values time at the rate of travelling plus that of the activity forgone."""
    rules = scoring_rules(scenario)
    car = rules.modes[group, CAR]
    worth = max(LEAST_WORTH, scenario.scoring[group].performing / 3600 - car["per_second"])
    return Taste(money=max(0.0, rules.money[group] / worth), metre=max(0.0, -car["per_metre"] / worth))


def mean_time_ledger(day: Day) -> Ledger:
    """Roads on which each link holds a car up by the mean delay of those that entered in the same bin."""
    scenario, plans, drive = day.scenario, day.plans, day.scenario.network.drive_seconds
    through = day.left >= 0
    driven = np.flatnonzero(np.diff(plans.route_first))
    through[plans.route_first[driven]] = through[plans.route_first[driven + 1] - 1] = False
    at = np.flatnonzero(through)
    link, entered = plans.route_links[at], day.left[at - 1]
    wait = day.left[at] - entered - drive[link] - 1
    slow = np.bincount(link, wait, len(drive)) > 0
    cell = (np.cumsum(slow) * slow)[link] * BINS + np.minimum(entered // BIN, BINS - 1)
    waits, cars = (np.bincount(cell, each, (slow.sum() + 1) * BINS)[BINS:] for each in (wait, None))
    delay = np.rint(waits / np.maximum(1, cars)).reshape(-1, BINS)
    # A bin in which nobody entered is not free while the queue of the one before still stands.
    starts = BIN * np.arange(BINS)
    delay = np.maximum.accumulate(delay + starts, axis=1) - starts
    row, last = np.nonzero(np.diff(delay, axis=1, append=-1))
    links = np.flatnonzero(slow)[row]
    until = np.where(last == BINS - 1, NEVER, BIN * (last + 1.0) + drive[links])
    ledger = empty_ledger(scenario.network, tolls=scenario.tolls)
    ledger.pages["varies"] |= slow
    first = offsets(np.bincount(links, minlength=len(drive)))
    return ledger._replace(delays=Timetable(first, until, delay[row, last], 0.0))
