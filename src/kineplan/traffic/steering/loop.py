"""One day with incidents, three times: with no advice, steered from probes, and steered from the truth."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.progress import progress_bar
from kineplan.traffic.day import Day
from kineplan.traffic.scenario import LinkWindows, Plans, Scenario
from kineplan.traffic.simulation import Simulation
from kineplan.traffic.sources import load
from kineplan.traffic.steering.controller import CONVICTION, Controller
from kineplan.traffic.steering.replanning import Replanner
from kineplan.traffic.steering.result import SteerResult
from kineplan.traffic.steering.world import TrueDay
from kineplan.traffic.tracking.probes import MINUTE, choose_probes, minutes_between
from kineplan.traffic.tracking.tracker import with_incidents
from kineplan.traffic.tracking.twins import Twins

if TYPE_CHECKING:
    import pandas as pd

AFTERMATH = 3600.0
"""Control goes on for so long after the last car of the day without advice has arrived."""


def steer(
    scenario: Scenario | StrPath = "synthtown",
    incidents: "LinkWindows | StrPath | pd.DataFrame | None" = None,
    *,
    probe_share: float = 0.1,
    compliance: float = 1.0,
    every: int = 2,
    jitter: float = 5.0,
    seed: int = 0,
    progress: bool = True,
) -> SteerResult:
    """Steer a day that sets out from the scenario's plans.

    Args:
        scenario: A scenario, or what `load` takes. Its own capacity changes are known in advance.
        incidents: Losses of capacity that nobody is told of, or what `formats.read_incidents` takes.
        probe_share: The share of persons whose cars are counted, on every link each minute.
        compliance: The share of persons who follow advice.
        every: The minutes between two chances to give advice.
        jitter: The standard deviation, in minutes, of Gaussian noise on every activity's end.
        seed: It decides that noise, who is a probe and who follows.
        progress: Whether to show a progress bar.
    """
    if not 0 <= compliance <= 1:
        raise InputError(f"compliance must be a share from 0 to 1, not {compliance}.")
    if not (1 <= every < np.inf and every == int(every)):
        raise InputError(f"every must be a whole number of minutes, at least 1, not {every}.")
    scenario, incidents = _with_windows(load(scenario), incidents)
    persons = len(scenario.population)
    probes = choose_probes(persons, probe_share, seed)
    follows = np.random.default_rng([seed, 0]).permutation(persons) < compliance * persons
    open_loop = Simulation(with_incidents(scenario, incidents), jitter=jitter, seed=seed).finish()
    first, last = Twins([open_loop]).span
    times = minutes_between(first, min(last + AFTERMATH, scenario.settings.end_time)).tolist()
    # A seed of its own, so that its twin shares no random draw with the true day.
    controller = Controller(scenario, probe_share, follows=follows, jitter=jitter, seed=seed + 2**40)
    oracle, noticed = Replanner(scenario, follows, jitter=jitter, seed=seed), dict[int, float]()

    def from_probes(day: TrueDay, now: float, due: bool) -> Plans | None:
        controller.observe(now, day.count(probes))
        beliefs = controller.watch.beliefs
        for link in beliefs.links[beliefs.suffering >= CONVICTION].tolist():
            noticed.setdefault(link, now)
        return controller.advise() if due else None

    def from_truth(day: TrueDay, now: float, due: bool) -> Plans | None:
        return oracle.advise(now, day.situation(now)) if due else None

    with progress_bar("Steering", 2 * len(times), show=progress) as advance:

        def run(advise: Callable[[TrueDay, float, bool], Plans | None]) -> Day:
            day = TrueDay(scenario, incidents, jitter=jitter, seed=seed)
            for now in times:
                day.simulation.advance(now)
                if advice := advise(day, now, now % (every * MINUTE) == 0):
                    day.follow(advice)
                advance(1)
            return day.simulation.finish()

        closed_loop, full_knowledge = run(from_probes), run(from_truth)
    return SteerResult(
        no_incidents=Simulation(scenario, jitter=jitter, seed=seed).finish(),
        open_loop=open_loop,
        closed_loop=closed_loop,
        full_knowledge=full_knowledge,
        incidents=incidents,
        noticed=noticed,
        options={
            "probe_share": probe_share,
            "compliance": compliance,
            "every_min": every,
            "jitter_min": jitter,
        },
    )


def _with_windows(
    scenario: Scenario, incidents: "LinkWindows | StrPath | pd.DataFrame | None"
) -> tuple[Scenario, LinkWindows]:
    if incidents is None or isinstance(incidents, LinkWindows):
        return scenario, incidents or LinkWindows()
    from kineplan.traffic import formats

    windows = formats.read_incidents(incidents, scenario.network)
    if isinstance(incidents, str | PathLike):
        scenario = replace(scenario, inputs=(*scenario.inputs, Path(incidents).resolve()))
    return scenario, windows
