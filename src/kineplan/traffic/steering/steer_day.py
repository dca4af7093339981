"""`steer`: one day with incidents, simulated three times with the same noise.

- In the open loop, nobody gets advice.
- In the closed loop, the controller sees the probe counts each minute, and may then give advice.
- With full knowledge, the same replanning starts from the true state. That shows what perfect detection
  would be worth.

A fourth day, without the incidents, shows what they cost.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.progress import progress_bar
from kineplan.tables import files_among
from kineplan.traffic.formats import read_incidents
from kineplan.traffic.loading import load
from kineplan.traffic.model.checks import check_windows
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.probes import MINUTE, minutes_between
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.scoring.effects import refuse_idle_incidents
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import Simulation
from kineplan.traffic.steering.controller import Controller
from kineplan.traffic.steering.replanning import Replanner
from kineplan.traffic.steering.steer_result import SteerResult
from kineplan.traffic.steering.true_day import TrueDay
from kineplan.traffic.tracking.ensemble import Ensemble
from kineplan.traffic.tracking.probe_sampling import choose_probes

if TYPE_CHECKING:
    import pandas as pd

EXTRA_SECONDS = 3600.0
"""Control goes on for so long after the last car of the day without advice has arrived."""


def steer(
    scenario: Scenario | StrPath = "synthtown",
    incidents: "LinkWindows | StrPath | pd.DataFrame | None" = None,
    *,
    probe_share: float = 0.1,
    compliance: float = 1.0,
    every: int = 1,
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
    scenario, incidents = _load_incidents(load(scenario), incidents)
    refuse_idle_incidents(scenario, incidents)
    persons = len(scenario.population)
    probes = choose_probes(persons, probe_share, seed)
    follows = np.random.default_rng([seed, 0]).permutation(persons) < compliance * persons
    open_loop = Simulation(scenario.with_incidents(incidents), jitter=jitter, seed=seed).finish()
    first, last = Ensemble([open_loop]).span
    times = minutes_between(first, min(last + EXTRA_SECONDS, scenario.settings.end_time)).tolist()
    # A seed of its own, so that its predictions share no random draw with the true day.
    controller = Controller(scenario, probe_share, follows=follows, jitter=jitter, seed=seed + 2**40)
    informed = Replanner(scenario, follows, jitter=jitter, seed=seed)

    def from_probes(day: TrueDay, now: float, due: bool) -> Plans | None:
        controller.observe(now, day.count(probes))
        return controller.advise() if due else None

    def from_truth(day: TrueDay, now: float, due: bool) -> Plans | None:
        return informed.advise(now, day.situation(now)) if due else None

    with progress_bar("Steering", 2 * len(times), show=progress) as advance:

        def run(advise: Callable[[TrueDay, float, bool], Plans | None]) -> Day:
            day = TrueDay(scenario, incidents, jitter=jitter, seed=seed)
            for now in times:
                day.simulation.advance(now)
                due = now % (every * MINUTE) == 0
                advice = advise(day, now, due)
                if advice is not None:
                    day.follow(advice)
                advance(1)
            return day.simulation.finish()

        closed_loop = run(from_probes)
        full_knowledge = run(from_truth)
    return SteerResult(
        no_incidents=Simulation(scenario, jitter=jitter, seed=seed).finish(),
        open_loop=open_loop,
        closed_loop=closed_loop,
        full_knowledge=full_knowledge,
        incidents=incidents,
        noticed=controller.noticed,
        options={
            "probe_share": probe_share,
            "compliance": compliance,
            "every_min": every,
            "jitter_min": jitter,
        },
    )


def _load_incidents(
    scenario: Scenario, incidents: "LinkWindows | StrPath | pd.DataFrame | None"
) -> tuple[Scenario, LinkWindows]:
    """The scenario, with the incidents' file among its inputs, and the incidents as windows."""
    if incidents is None:
        return scenario, LinkWindows()
    if isinstance(incidents, LinkWindows):
        check_windows(incidents, scenario.network, "incidents", least=0)
        return scenario, incidents
    return scenario.with_inputs(*files_among(incidents)), read_incidents(incidents, scenario.network)
