"""The EM loop: draw, simulate, refit, and keep the best day seen."""

import time

import numpy as np

from kineplan.traffic.day import Day
from kineplan.traffic.planning.checkpoint import Progress
from kineplan.traffic.planning.ideal import Ideal
from kineplan.traffic.planning.regret import quick_regret
from kineplan.traffic.planning.rounds import Planner
from kineplan.traffic.planning.scarcity import balanced, queue_instead
from kineplan.traffic.planning.schedule import (
    RESCUE,
    Objective,
    Round,
    in_units_of,
    neediest,
    selfish_round,
    system_epochs,
    system_round,
    worthwhile,
)
from kineplan.traffic.planning.spillback import gridlocked, price_spillback, unlocked
from kineplan.traffic.planning.world import Terms
from kineplan.traffic.scenario import Flags, Indices, Plans
from kineplan.traffic.scoring import scoring_rules
from kineplan.traffic.simulation import Simulation

UNFINISHED_TRIP = 1000.0
"""What an unfinished trip costs when days are compared, in utils, whatever the scoring says of it."""
REGRET_MARGIN = 1.5
"""An equilibrium search keeps its latest day whose regret is within this factor of the least."""


class Loop:
    """Runs epochs. `state` is replaced whole after each, so Ctrl-C never finds it half changed."""

    def __init__(
        self,
        planner: Planner,
        before: Day,
        ideal: Ideal,
        follows: Flags,
        objective: Objective,
        epochs: int,
        noise: float,
    ):
        self.planner, self.before, self.ideal, self.follows = planner, before, ideal, follows
        self.objective, self.epochs, self._clock = objective, epochs, time.process_time()
        self.noise = noise
        merit = self._merit(before) if objective == "system" else -np.inf
        self.state = Progress(
            before.plans, before.plans, merit, np.ones(len(follows), np.int32), 0, [_row(before, 0, 0)]
        )
        self._day = before

    def day_of(self, plans: Plans) -> Day:
        if self._day.plans is not plans:
            self._day = self.before  # Frees the last day's memory before the next is made.
            self._day = Simulation(self.before.scenario, plans, seed=self.before.seed).finish()
        return self._day

    def run_epoch(self) -> None:
        state, epoch = self.state, len(self.state.history) - 1
        turn = system_epochs(self.objective, self.epochs)  # Here an equilibrium search turns selfish.
        if self.objective == "user" and epoch and epoch in (turn - 1, turn):
            world = self.planner.observe(self.day_of(state.plans), self.ideal.times)
            move = queue_instead if epoch == turn else balanced
            plans, persons = move(world, self._day, self.follows), np.empty(0, np.int32)
        elif epoch < turn:
            plans, persons = self._draw(system_round(epoch, turn, self.noise), selfish=False)
        else:
            plans, persons = self._draw(selfish_round(epoch - turn - 1, self.epochs - turn - 1), selfish=True)
        day, idle = self.day_of(plans), state.idle + 1
        idle[persons] = 1
        spent, self._clock = time.process_time() - self._clock, time.process_time()
        history = [*state.history, _row(day, len(persons), state.history[-1][-1] + spent)]
        best, merit = self._keep(day, epoch >= turn)
        self.state = Progress(plans, best, merit, idle, state.gridlocks + gridlocked(day), history)

    def _draw(self, round_: Round, *, selfish: bool) -> tuple[Plans, Indices]:
        planner, state, epoch = self.planner, self.state, len(self.state.history) - 1
        day, followers = self.day_of(state.plans), int(self.follows.sum())
        count = int(np.ceil(round_.share * followers))
        if epoch and not selfish and gridlocked(day):
            day, round_ = unlocked(day), RESCUE
            count = int(np.ceil(round_.share * followers))
        elif epoch > 2 and self.objective == "system":
            count = worthwhile(count, state.history, len(self.follows))
        random = np.random.default_rng([self.before.seed, 1 + epoch])
        terms = in_units_of(planner.scenario, round_.terms)._replace(seed=int(random.integers(2**62)))
        persons = neediest(day, self.ideal.score, state.idle * self.follows, count, random)
        batches = int(np.ceil(count / max(1, followers) / round_.batch))
        price_spillback(
            planner.world.ledger.pages, planner.scenario, 0.0 if selfish else 2.0 ** min(state.gridlocks, 6)
        )
        self._count_tolls(selfish or self.objective == "system")
        if epoch == 0 and self.follows.all():
            planner.start(self.ideal.plans, self.ideal.times)
            if len(planner.scenario.capacity_factors.link):  # Go round incidents before waiting them out.
                planner.draw(persons, Terms(reach=0.0), batches, book=False)
        else:
            planner.observe(day, self.ideal.times, relay=0.0 if selfish else 1.0)
        self.ideal = self.ideal._replace(
            plans=self.before.plans
        )  # Its routes are large, and no longer needed.
        return planner.draw(persons, terms, batches, together=epoch == 0), persons

    def _count_tolls(self, counted: bool) -> None:
        """To the optimum that an equilibrium search starts from, tolls are only transfers."""
        world, money = self.planner.world, scoring_rules(self.before.scenario).money
        self.planner.world = world._replace(rules=world.rules._replace(money=money * counted))

    def _keep(self, day: Day, selfish: bool) -> tuple[Plans, float]:
        """The best plans and the best merit, with `day` considered."""
        state = self.state
        if self.objective == "system":
            merit = self._merit(day)
            return day.plans if merit > state.merit else state.best, max(merit, state.merit)
        if not selfish:
            return day.plans, state.merit
        self._count_tolls(True)
        self.planner.observe(day, self.ideal.times, relay=0.0)
        merit = -quick_regret(self.planner, self.follows & np.isnan(day.stuck))
        return day.plans if merit >= REGRET_MARGIN * state.merit else state.best, max(merit, state.merit)

    def _merit(self, day: Day) -> float:
        if day.unfinished_trips > self.before.unfinished_trips:
            return -np.inf
        return float(day.score.sum() - UNFINISHED_TRIP * day.unfinished_trips)


def _row(day: Day, drawn: int, cpu_seconds: float) -> tuple[float, ...]:
    return day.mean_score, day.mean_trip_min, day.unfinished_trips, drawn, cpu_seconds
