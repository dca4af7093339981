"""MATSim's co-evolutionary search.

Everyone remembers a few plans. After each day, each person does one of three things:

- Most choose among their plans by score (ChangeExpBeta).
- Some copy a plan, and re-route it on that day's mean travel times (ReRoute).
- Some copy a plan, and shift its times at random (TimeAllocationMutator).

In the last iterations nobody tries anything new, so that the choices settle.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Offsets, offsets
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.baselines.plan_memory import PlanMemory
from kineplan.traffic.model.plans import CAR
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import NEVER, LinkWindows, StepFunctions
from kineplan.traffic.routing.filling import router_weights
from kineplan.traffic.routing.graph import road_graph
from kineplan.traffic.routing.ledger import Ledger, empty_ledger
from kineplan.traffic.routing.many_routes import cheapest_routes
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import Simulation

BIN = 900
"""Travel times are averaged over bins of so many seconds."""
BINS = 121
"""The number of bins. The last takes all after 30:00."""


class Strategy(NamedTuple):
    """MATSim's replanning settings."""

    memory: int = 5
    """How many plans a person keeps."""
    reroute: float = 0.1
    """The share of persons who re-route in an iteration."""
    mutate: float = 0.1
    """The share who shift their times."""
    mutation_range: float = 7200.0
    """The largest shift, either way, in seconds."""
    beta: float = 2.0
    """How sharply scores decide the choice among plans."""
    innovation: float = 0.8
    """The share of the iterations in which new plans are made."""


def coevolve(
    scenario: Scenario,
    epochs: int = 200,
    seed: int = 0,
    strategy: Strategy = Strategy(),  # noqa: B008
) -> Iterator[Day]:
    """Yield the given day, then that of each iteration.

    Args:
        scenario: The search starts from its plans.
        epochs: The number of iterations.
        seed: The same seed gives the same days.
        strategy: The replanning settings.
    """
    people = scenario.population
    random = np.random.default_rng(seed)
    day = Simulation(scenario, seed=seed).finish()
    memory = PlanMemory(scenario, strategy.memory, random)
    yield day
    for epoch in range(1, epochs + 1):
        memory.learn(day)
        draw = random.random(len(people))
        if epoch > strategy.innovation * epochs:
            draw += 1  # Above every share, so that nobody tries anything new.
        reroutes = draw < strategy.reroute
        innovates = draw < strategy.reroute + strategy.mutate
        memory.change(~innovates, strategy.beta)
        memory.copy(innovates)
        _reroute(memory, np.flatnonzero(reroutes[day.leg_person] & (day.plans.legs.mode == CAR)), day)
        activities = np.flatnonzero((innovates & ~reroutes)[people.person])
        for times in (memory.times["end_time"], memory.times["duration"]):
            shift = np.trunc(strategy.mutation_range * random.uniform(-1, 1, len(activities)))
            times[memory.at(activities)] = np.maximum(0, times[memory.at(activities)] + shift)
        day = Simulation(scenario, memory.plans(), seed=seed).finish()
        yield day


def _reroute(memory: PlanMemory, legs: Offsets, day: Day) -> None:
    """Give `legs` of the selected plans their cheapest routes on the mean travel times of `day`."""
    if not len(legs):
        return
    scenario = day.scenario
    table = day.plans.legs
    ledger = mean_time_ledger(day)
    groups = scenario.population.group[day.leg_person[legs]]
    for group in np.unique(groups):
        group_legs = legs[groups == group]
        departure = np.nan_to_num(memory.routes["departure"][memory.at_legs(group_legs)], nan=BIN * BINS)
        trips = np.stack([table.start_link[group_legs], table.end_link[group_legs], departure], axis=1)
        found = cheapest_routes(
            road_graph(scenario.network),
            ledger,
            router_weights(scenario.scoring[group], "car"),
            trips,
            threads=1,
        )
        lengths = np.diff(found.first)
        memory.set_routes(group_legs[lengths > 0], lengths[lengths > 0], found.links)


def mean_time_ledger(day: Day) -> Ledger:
    """Roads on which each link holds a car up by the mean delay of those that entered in the same bin.

    Args:
        day: The simulated day whose delays are averaged.
    """
    scenario = day.scenario
    drive = day.scenario.network.drive_seconds
    # Only the links that a car drove from end to end count: not its first, nor its last.
    passages = day.passages.table()
    through = ~(passages["is_first"] | passages["is_last"] | np.isnan(passages["left"]))
    link = passages["link"][through]
    entered = passages["entered"][through].astype(np.int32)
    wait = passages["left"][through] - entered - passages["free_seconds"][through]
    slow = np.bincount(link, wait, len(drive)) > 0
    row_of_link = np.cumsum(slow) * slow  # Links with no delay share row 0, which is dropped.
    cell = row_of_link[link] * BINS + np.minimum(entered // BIN, BINS - 1)
    cells = (slow.sum() + 1) * BINS
    waits = np.bincount(cell, wait, cells)[BINS:]
    cars = np.bincount(cell, minlength=cells)[BINS:]
    delay = np.rint(waits / np.maximum(1, cars)).reshape(-1, BINS)
    # A bin in which nobody entered is not free while the queue of the one before still stands.
    starts = BIN * np.arange(BINS)
    delay = np.maximum.accumulate(delay + starts, axis=1) - starts
    # Each run of bins with the same delay becomes one step.
    row, last = np.nonzero(np.diff(delay, axis=1, append=-1))
    links = np.flatnonzero(slow)[row]
    until = np.where(last == BINS - 1, NEVER, BIN * (last + 1.0) + drive[links])
    ledger = empty_ledger(replace(scenario, capacity_factors=LinkWindows()))
    ledger.links["varies"] |= slow
    first = offsets(np.bincount(links, minlength=len(drive)))
    return ledger._replace(delays=frozen(StepFunctions(first, until, delay[row, last], 0.0)))
