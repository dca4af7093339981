"""The phases that seek the system optimum: the greatest total score.

Each traveller pays the full marginal cost of her tokens, so what is best for her is best for all. Moves start
wide and cautious, and end few and fine.
"""

from dataclasses import dataclass

import numpy as np

from kineplan.traffic.model.plans import Plans
from kineplan.traffic.planning.choice.context import DrawSettings
from kineplan.traffic.planning.ledger.spillback import is_gridlocked, price_spillback, without_spillback
from kineplan.traffic.planning.priority import worthwhile
from kineplan.traffic.planning.search import Best, Phase, Proposal, Search
from kineplan.traffic.simulation.day import Day

UNFINISHED_TRIP = 1000.0
"""What an unfinished trip costs when days are compared, in utils, whatever the scoring says of it."""


def optimum_phases(epochs: int, empty_road_plans: Plans, *, preliminary: bool = False) -> list[Phase]:
    """The phases of so many epochs. A `preliminary` search only gives another its start."""
    return [
        FillEmptyRoads(range(1), preliminary, epochs, empty_road_plans),
        Improve(range(1, epochs), preliminary, epochs),
    ]


def total_merit(day: Day, before: Day) -> float:
    """The total score, by which days are compared.

    One with more unfinished trips than `before` never wins.
    """
    if day.unfinished_trips > before.unfinished_trips:
        return -np.inf
    return float(day.score.sum() - UNFINISHED_TRIP * day.unfinished_trips)


@dataclass
class _TowardsOptimum(Phase):
    preliminary: bool
    """Whether tolls are mere transfers, and the latest day counts, not the best."""
    all_epochs: int
    """Of these phases together."""

    def judge(self, search: Search, day: Day) -> Best:
        if self.preliminary:
            return super().judge(search, day)
        merit = total_merit(day, search.before)
        if merit > search.progress.merit:
            return Best(day.plans, merit)
        return Best(search.progress.best, search.progress.merit)

    def _settings(self, search: Search, epoch: int) -> DrawSettings:
        options = search.options
        return DrawSettings(
            toll_weight=0.0 if self.preliminary else 1.0,
            noise=search.noise,
            noise_weight=options.noise_weight.at(epoch, self.all_epochs) if search.noise else 0.0,
            temperature=options.temperature.at(epoch, self.all_epochs),
            least_gain=options.least_gain,
            window=options.window.at(epoch, self.all_epochs),
        )

    def _price_spillback(self, search: Search) -> None:
        weight = 2.0 ** min(search.progress.gridlocks, search.options.gridlock_doublings)
        price_spillback(search.planner.keeper.ledger, search.planner.scenario, search.options, weight)


@dataclass
class FillEmptyRoads(_TowardsOptimum):
    """Everyone draws, onto roads that hold only those who do not follow.

    A given gridlock is never inherited.
    """

    empty_road_plans: Plans

    def propose(self, search: Search) -> Proposal:
        planner = search.planner
        settings = self._settings(search, 0)._replace(least_gain=0.0)
        persons, settings, batches = search.round(
            search.before, search.count(1), search.options.first_batch, settings
        )
        self._price_spillback(search)
        if search.follows.all():
            planner.start(self.empty_road_plans, search.empty_road.times)
            planner.keeper.make_room(self.empty_road_plans.legs.route_links)
            if len(planner.scenario.capacity_factors.link):  # Go round incidents before waiting them out.
                planner.draw(
                    persons, DrawSettings(window=0.0, toll_weight=settings.toll_weight), batches, book=False
                )
        else:
            planner.refit(search.before, search.empty_road.times)
        return Proposal(planner.draw(persons, settings, batches, together=True), persons)


@dataclass
class Improve(_TowardsOptimum):
    """Those who lose most draw again. After a gridlock many do, as freely as at first, and may move far."""

    def propose(self, search: Search) -> Proposal:
        options = search.options
        day = search.day_of(search.progress.plans)
        if is_gridlocked(day, options):
            day = without_spillback(day)
            settings = self._settings(search, 0)._replace(window=options.rescue_window)
            round_ = search.round(day, search.count(options.share.first), options.first_batch, settings)
        else:
            count = search.count(options.share.at(search.epoch, self.all_epochs))
            if not self.preliminary:
                count = worthwhile(count, search.progress.history, len(search.follows), options)
            round_ = search.round(day, count, options.batch, self._settings(search, search.epoch))
        self._price_spillback(search)
        search.planner.refit(day, search.empty_road.times)
        return Proposal(search.planner.draw(*round_), round_.persons)
