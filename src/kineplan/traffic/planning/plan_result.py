"""What `plan` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kineplan.parallel import Workers, run_tasks
from kineplan.traffic import formats, frames
from kineplan.traffic.base.arrays import Floats, finite_mean
from kineplan.traffic.base.frozen import Frozen
from kineplan.traffic.coevolution.regret import Regret
from kineplan.traffic.formats.matsim.tables import add_tables
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.planning.changes import Changes
from kineplan.traffic.planning.checkpoint import EpochFigures
from kineplan.traffic.planning.empty_road import EmptyRoadDay
from kineplan.traffic.planning.expectation import (
    REPORTING,
    Expectation,
    affordable_days,
    day_seeds,
    expectation,
)
from kineplan.traffic.planning.options import Request
from kineplan.traffic.planning.protection import loss_limit
from kineplan.traffic.simulation.before_and_after import BeforeAndAfter
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.simulator import OFF_SCHEDULE_MINUTES, Simulation

if TYPE_CHECKING:
    import pandas as pd

PLANS_FILE = "output_plans.xml.gz"
REPORTED_DAYS = 8
"""The noisy days over which a finished run's expected figures are taken."""


@dataclass(frozen=True, eq=False, repr=False)
class PlanResult(Frozen, BeforeAndAfter):
    """The given day, the planned day, and how good the plans are. The tables are those of the planned day."""

    before: Day
    after: Day
    expected_before: Expectation
    """The given plans, over days on which people are `jitter` minutes off schedule."""
    expected: Expectation
    """The new plans, over the same days. The search saw none of them."""
    jitter: float
    changes: Changes
    off_schedule: Day
    """The planned day with 5 minutes' noise on every activity's end."""
    bound_score: Floats
    """Each person's best score on empty roads."""
    bound_trip_seconds: Floats
    objective: str
    rows: Floats
    """Those of `history`."""
    optimum: Day | None = None
    """Beside an equilibrium, the best day found for the total score, with any tolls returned."""
    regret: Regret | None = None
    settling: str = ""
    """For an equilibrium, a sentence on whether its search has settled."""
    cut_short: bool = False

    @property
    def persons(self) -> "pd.DataFrame":
        """With each one's expected `gain`, and her largest shift in minutes."""
        return frames.persons(self.after, **self._by_person)

    @property
    def _by_person(self) -> dict[str, Floats]:
        return {"gain": self.changes.gain, "shift_min": self.changes.person_shift / 60}

    @property
    def history(self) -> "pd.DataFrame":
        """The day of each epoch, with the CPU seconds so far. Epoch 0 is the given day."""
        import pandas as pd

        table = pd.DataFrame(self.rows, columns=EpochFigures._fields).rename_axis("epoch")
        return table.astype({"unfinished_trips": int, "drawn": "Int64"})

    @property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`: the planned day's figures, and those to compare them with."""
        others: dict[str, Any] = {
            name: figures for name, figures in self.figures().items() if name != "after"
        }
        if self.regret:
            others |= {"regret": self.regret.mean, "regret_standard_error": self.regret.standard_error}
        others |= {"jitter": self.jitter, "noisy_days": self.expected.days, "changes": self.changes.summary}
        run = {"objective": self.objective, "epochs": len(self.rows) - 1, "interrupted": self.interrupted}
        return {**self.after.summary, **run, **others}

    def figures(self) -> dict[str, dict[str, Any]]:
        days = {"before": self.before, "after": self.after, "off_schedule": self.off_schedule}
        if self.optimum:
            days["optimum"] = self.optimum
        bound = {
            "mean_score": self.after.mean_by_person(self.bound_score),
            "mean_trip_min": finite_mean(self.bound_trip_seconds) / 60,
            "unfinished_trips": int(np.isnan(self.bound_trip_seconds).sum()),
        }
        return {
            "expected_before": self.expected_before.headline,
            "expected": self.expected.headline,
            **{name: day.headline for name, day in days.items()},
            "empty_road": bound,
        }

    @property
    def headline(self) -> str:
        """The answer in a sentence."""
        before = self.expected_before.headline
        after = self.expected.headline
        day = f"With people {self.jitter:g} minutes off schedule" if self.jitter else "On a punctual day"
        score = f"the mean score goes from {before['mean_score']:,.2f} to {after['mean_score']:,.2f}"
        trip = f"the mean trip from {before['mean_trip_min']:,.1f} to {after['mean_trip_min']:,.1f} minutes"
        has_trips = np.isfinite(before["mean_trip_min"] + after["mean_trip_min"])
        return f"{day}, {score}, and {trip}." if has_trips else f"{day}, {score}."

    def __repr__(self) -> str:
        paragraphs = [self.headline, super().__repr__(), "\n".join(self.changes.sentences)]
        if self.settling:
            paragraphs.append(self.settling)
        if self.regret:
            paragraphs.append(f"Regret: {self.regret.mean:.2f} +- {self.regret.standard_error:.2f}")
        if self.interrupted:
            paragraphs.append(
                f"Interrupted after {len(self.rows) - 1} epochs: these are the best plans so far."
            )
        return "\n\n".join(paragraphs)

    def write_files(self, folder: Path) -> None:
        formats.write_plans(self.scenario, self.plans, folder / PLANS_FILE)
        add_tables(self.after, folder, **self._by_person)


def plan_result(
    request: Request,
    given: Scenario,
    scenario: Scenario,
    plans: Plans,
    empty_road: EmptyRoadDay,
    history: list[EpochFigures],
    days: int,
    workers: Workers,
) -> PlanResult:
    """Compare the plans of the `given` scenario with new ones, on a punctual day and on so many noisy `days`.

    The noisy days come first, as they leave nothing in memory.
    """
    seeds = day_seeds(request.seed, REPORTING, affordable_days(scenario, days))
    if request.jitter:
        expected_before = expectation(given, given.plans, request.jitter, seeds, workers)
        expected = expectation(scenario, plans, request.jitter, seeds, workers)
    tasks = [(given, given.plans, 0.0), (scenario, plans, 0.0), (scenario, plans, OFF_SCHEDULE_MINUTES)]
    before, after, off_schedule = run_tasks(_day, request.seed, tasks, executor=workers.pool, threads=1)
    if not request.jitter:
        expected_before = Expectation.of(before)
        expected = Expectation.of(after)
    gain = expected.score - expected_before.score
    limit = loss_limit(scenario, request.max_loss)
    origin, destination = scenario.population.trips
    return PlanResult(
        before=before,
        after=after,
        expected_before=expected_before,
        expected=expected,
        jitter=request.jitter,
        changes=Changes.between(before, after, gain, limit, request.max_shift_seconds),
        off_schedule=off_schedule,
        bound_score=np.maximum(empty_road.score, after.score),
        bound_trip_seconds=empty_road.times.arrival[destination] - empty_road.times.departure[origin],
        objective="system",
        rows=np.array(history),
    )


def _day(seed: int, task: tuple[Scenario, Plans, float]) -> Day:
    scenario, plans, jitter = task
    return Simulation(scenario, plans, seed=seed, jitter=jitter).finish()
