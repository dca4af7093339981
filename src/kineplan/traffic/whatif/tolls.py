"""Time-of-day link tolls that move people towards the system optimum.

The prices are adapted during one search (see `prices`), and judged in a fresh one that has them from the
start.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.parallel import ONE_THREAD, thread_pool
from kineplan.progress import progress_bar
from kineplan.traffic import formats
from kineplan.traffic.coevolution.run import Strategies, run, with_strategies
from kineplan.traffic.coevolution.schedule import iterations_to_settle, searchable
from kineplan.traffic.coevolution.search import Coevolution
from kineplan.traffic.loading import load
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.planning.expectation import REPORTING, day_seeds, expectation
from kineplan.traffic.planning.plan import plan
from kineplan.traffic.results import Result
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import OFF_SCHEDULE_MINUTES
from kineplan.traffic.whatif.prices import adapted_tolls, money_per_second

TOLLS_FILE = "tolls.xml"
SHORTEST_INTERVAL = 5
"""Minutes."""
NOISY_DAYS = 10


@dataclass(frozen=True, eq=False, repr=False)
class TollResult(Result):
    """Tolls, and the days that show what they do."""

    tolls: LinkWindows
    """Empty if the prices found did no good."""
    equilibrium: Day
    """What people do with no tolls."""
    tolled: Day
    """What they do under the tolls."""
    optimum: Day
    expected: dict[str, float]
    """For each of these three, the mean score over days off schedule, with payments returned."""
    settled: bool
    """Whether the searches for the first two did."""

    @property
    def scenario(self) -> Scenario:
        return self.equilibrium.scenario

    @property
    def gain(self) -> float:
        """What the tolls add to the `expected` score."""
        return self.expected["tolled"] - self.expected["equilibrium"]

    @property
    def gap_closed(self) -> float:
        """The share of the way from the equilibrium's `expected` score to the optimum's that the tolls go."""
        gap = self.expected["optimum"] - self.expected["equilibrium"]
        return self.gain / gap if gap > 0.005 else np.nan

    @property
    def summary(self) -> dict[str, Any]:
        verdict = {"gain": self.gain, "gap_closed": self.gap_closed, "settled": self.settled}
        return {**self.tolled.summary, **verdict, **self.figures()}

    def figures(self) -> dict[str, dict[str, Any]]:
        days = {"equilibrium": self.equilibrium, "tolled": self.tolled, "optimum": self.optimum}
        return {
            name: {
                "expected_score": self.expected[name],
                "score_tolls_returned": day.score_tolls_returned,
                "mean_trip_min": day.mean_trip_min,
                "unfinished_trips": day.unfinished_trips,
                "mean_toll": day.mean_by_person(day.tolls_paid),
            }
            for name, day in days.items()
        }

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{self.verdict}"

    @property
    def verdict(self) -> str:
        """The result in a few sentences."""
        text = "No tolls were found that do any good, so none are charged."
        if len(self.tolls.link):
            text = f"Off schedule, and with payments returned, the tolls add {self.gain:.2f} to the score."
        if len(self.tolls.link) and not np.isnan(self.gap_closed):
            text += f" That is {self.gap_closed:.0%} of the gap to the optimum."
        return text if self.settled else f"{text} The searches have not settled: give more --epochs."

    def write_files(self, folder: Path) -> None:
        formats.write_tolls(self.tolls, self.scenario.network, folder / TOLLS_FILE)


def design_tolls(
    scenario: Scenario | StrPath = "synthtown",
    *,
    interval: float = SHORTEST_INTERVAL,
    epochs: int | None = None,
    strategies: Strategies = "config",
    max_shift: float | None = None,
    free_times: bool = False,
    max_loss: float | None = None,
    modes: bool = False,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = True,
) -> TollResult:
    """Price the links, and try the prices on people who do as they like.

    That takes three searches and a `plan`.

    Args:
        scenario: A scenario, or what `load` takes. The new tolls replace any that it has.
        interval: The minutes for which each price holds.
        epochs: The iterations of each search. By default the config's, and at least 200.
        strategies: As for `run`, and so are `max_shift`, `threads` and `progress`.
        free_times: For the optimum, as for `plan`. So are `max_loss` and `modes`.
        seed: That of the search in which the prices are adapted. The trial has the next.
    """
    if not SHORTEST_INTERVAL <= interval <= 1440:
        raise InputError(f"interval must be from {SHORTEST_INTERVAL} to 1440 minutes, not {interval}.")
    free = searchable(
        with_strategies(replace(load(scenario, threads=threads), tolls=LinkWindows()), strategies)
    )
    money_per_second(free)
    iterations = iterations_to_settle(free) if epochs is None else epochs
    with thread_pool(threads) as workers:
        search = Coevolution(free, iterations, seed=seed, max_shift=max_shift, workers=workers)
        with progress_bar("Adapting prices", search.schedule.last_innovation, show=progress) as advance:
            tolls = adapted_tolls(search, round(60 * interval), advance)
    del search
    shared: dict[str, Any] = {
        "max_shift": max_shift,
        "seed": seed + 1,
        "threads": threads,
        "progress": progress,
    }
    untolled = run(free, iterations=iterations, **shared)
    tolled = run(replace(free, tolls=tolls), iterations=iterations, **shared) if len(tolls.link) else untolled
    optimum = plan(free, free_times=free_times, max_loss=max_loss, modes=modes, **shared)
    days = {"equilibrium": untolled.after, "tolled": tolled.after, "optimum": optimum.after}
    expected = {name: _expected_score(day) for name, day in days.items()}
    if expected["tolled"] <= expected["equilibrium"]:
        tolls = LinkWindows()
        days["tolled"], expected["tolled"] = days["equilibrium"], expected["equilibrium"]
    if expected["optimum"] < expected["tolled"]:
        days["optimum"], expected["optimum"] = days["tolled"], expected["tolled"]
    return TollResult(tolls, **days, expected=expected, settled=untolled.settled and tolled.settled)


def _expected_score(day: Day) -> float:
    seeds = day_seeds(day.seed, REPORTING, NOISY_DAYS)
    figures = expectation(day.scenario, day.plans, OFF_SCHEDULE_MINUTES, seeds, ONE_THREAD).headline
    return figures.get("score_tolls_returned", figures["mean_score"])
