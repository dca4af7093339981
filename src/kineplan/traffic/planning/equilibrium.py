"""The phases that seek a user equilibrium: what self-interested drivers would do.

Best responses alone circle round the equilibrium of a bottleneck. So the search starts from the system
optimum, rebuilds its long queues from the prices of their tokens (see `token_prices`), and only then lets
drivers respond.
"""

from dataclasses import dataclass

import numpy as np

from kineplan.traffic.model.plans import Plans
from kineplan.traffic.planning.choice.context import DrawSettings
from kineplan.traffic.planning.ledger.spillback import price_spillback
from kineplan.traffic.planning.optimum import optimum_phases
from kineplan.traffic.planning.options import PlannerOptions
from kineplan.traffic.planning.regret import quick_regret
from kineplan.traffic.planning.search import Best, Phase, Proposal, Search
from kineplan.traffic.planning.token_prices import balanced, queueing_instead
from kineplan.traffic.simulation.day import Day


def equilibrium_phases(epochs: int, empty_road_plans: Plans, options: PlannerOptions) -> list[Phase]:
    selfish_from = min(epochs, max(1, int(options.optimum_share * epochs + 0.7)))
    balance_from = max(1, selfish_from - 1)
    first, improve = optimum_phases(selfish_from, empty_road_plans, preliminary=True)
    improve.epochs = range(1, balance_from)
    return [
        first,
        improve,
        BalancePeaks(range(balance_from, selfish_from)),
        BestResponses(range(selfish_from, epochs)),
    ]


class BalancePeaks(Phase):
    """Each long run of cars moves as a whole, until its early and its late ones weigh the same."""

    def propose(self, search: Search) -> Proposal:
        day = search.day_of(search.progress.plans)
        search.planner.refit(day, search.empty_road.times)
        return Proposal(balanced(search.planner.context, day, search.follows))


@dataclass
class BestResponses(Phase):
    """First, drivers queue for the tokens that the optimum only priced. Then they respond to each other.

    The ledger knows only the harm to the car right behind. Days are judged by their regret.
    """

    _fitted: tuple[Plans, float] | None = None
    """The plans whose day the ledger holds, with their regret."""

    def propose(self, search: Search) -> Proposal:
        day = search.day_of(search.progress.plans)
        options = search.options
        if search.epoch == self.epochs.start:
            search.planner.refit(day, search.empty_road.times)
            return Proposal(queueing_instead(search.planner.context, day, search.follows))
        step = search.epoch - self.epochs.start - 1
        steps = len(self.epochs) - 1
        settings = DrawSettings(
            harm_weight=float(options.follower_weight),
            temperature=options.temperature.last,
            least_gain=options.response_least_gain,
            window=options.response_window.at(step, steps),
        )
        round_ = search.round(
            day, search.count(options.response_share.at(step, steps)), options.batch, settings
        )
        self._fit(search, day)
        self._fitted = None
        return Proposal(search.planner.draw(*round_), round_.persons)

    def judge(self, search: Search, day: Day) -> Best:
        merit = -self._fit(search, day)
        good_enough = merit >= search.options.regret_margin * search.progress.merit
        return Best(day.plans if good_enough else search.progress.best, max(merit, search.progress.merit))

    def _fit(self, search: Search, day: Day) -> float:
        """Fit the ledger to `day` and measure its regret, unless that was the last thing done."""
        if self._fitted is None or self._fitted[0] is not day.plans:
            planner = search.planner
            price_spillback(planner.keeper.ledger, planner.scenario, search.options, weight=0.0)
            planner.refit(day, search.empty_road.times, knock_on=0.0)
            self._fitted = day.plans, quick_regret(planner, search.follows & np.isnan(day.stuck))
        return self._fitted[1]
